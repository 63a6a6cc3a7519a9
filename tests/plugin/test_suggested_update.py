"""The suggested update runs the tests that the check ran."""

import shlex

import pytest

TESTS = """
@pytest.mark.llm
def test_it():
    ask("Hello " * {word_count})
"""


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [("addopts = \"-m 'not llm'\"", ["-m", "llm"]), ('testpaths = ["unit"]', ["test_it.py"])],
    ids=["marker", "path"],
)
def test_update_repeats_a_selection_that_the_defaults_lack(suite, settings, arguments):
    suite.configure(f'markers = ["llm"]\n{settings}')
    suite.pytester.makepyfile(**{"unit/test_unit": "def test_unit(): pass"})
    suite.write(TESTS.format(word_count=100))
    suite.run_pytest(*arguments, "--llm-cost-update")
    suite.write(TESTS.format(word_count=1000))
    result = suite.run_pytest(*arguments, "--llm-cost-baseline")
    assert result.ret == 1
    (command,) = (line for line in result.outlines if "--llm-cost-update" in line)
    suite.run_pytest(*shlex.split(command)[1:])
    assert suite.run_pytest(*arguments, "--llm-cost-baseline").ret == 0
