"""What a base revision changes: whose edit it is, and which tests are compared."""

import pytest

from support.git import commit_all, run_git

TESTS = """
from pathlib import Path
from unittest.mock import MagicMock

pytestmark = pytest.mark.llm_feature("chat")

def send(*questions):
    for question in questions:
        MagicMock().messages.create(
            model="claude-opus-5",
            max_tokens=100,
            system=Path("prompt.txt").read_text(),
            messages=[{"role": "user", "content": question}],
        )

def test_kept():
    send("What is a leap year?")
"""
PROMPT = "".join(f"Rule {index}: name the source of each figure.\n" for index in range(40))
GATE = ("--llm-cost-baseline", "--llm-cost-base=base")


@pytest.fixture
def suite(suite):
    run_git("init", "-q")
    (suite.path / ".gitignore").write_text("__pycache__\n.pytest_cache\nrun.json\nrunpytest-*\n")
    (suite.path / "prompt.txt").write_text(PROMPT)
    (suite.path / "llm-cost.toml").write_text("[features.chat]\nmonthly-runs = 1_000_000")
    suite.write(TESTS + 'def test_sky():\n    send("Why is the sky blue?")')
    suite.run_pytest("--llm-cost-update")
    start_branch()
    return suite


def start_branch():
    commit_all()
    run_git("branch", "--force", "base")


@pytest.mark.parametrize("is_merged", [True, False])
def test_edit_is_a_cause_only_in_the_branch_that_made_it(suite, is_merged):
    (suite.path / "prompt.txt").write_text(PROMPT + "Greet each customer by their name.\n")
    if is_merged:
        start_branch()
    (suite.path / "helpers.py").write_text("TIMEOUT = 5\n")
    result = suite.run_pytest(*GATE)
    assert result.ret == 0
    assert ("prompt.txt" in result.stdout.str()) != is_merged
    assert ("inherited from base" in result.stdout.str()) == is_merged


def test_inherited_increase_counts_towards_the_tolerance(suite):
    (suite.path / "prompt.txt").write_text(PROMPT * 2)
    start_branch()
    assert suite.run_pytest(*GATE).ret == 1


@pytest.mark.parametrize("edits_application", [True, False])
def test_increase_has_a_monthly_amount_only_if_the_application_changed(suite, edits_application):
    suite.write(TESTS + 'def test_sky():\n    send("Why is the sky blue?" * 50)')
    if edits_application:
        (suite.path / "prompt.txt").write_text(PROMPT + "Be polite.")
    result = suite.run_pytest(*GATE)
    assert result.ret == 1
    assert ("a month" in result.stdout.str()) == edits_application
    assert ("changes only tests" in result.stdout.str()) != edits_application


@pytest.mark.parametrize("edits_application", [True, False])
def test_unrelated_tests_are_compared_only_if_the_application_changed(suite, edits_application):
    suite.write(TESTS + 'def test_cooking():\n    send("Boil an egg.", "Fry an onion.")')
    if edits_application:
        (suite.path / "helpers.py").write_text("TIMEOUT = 5\n")
    assert suite.run_pytest(*GATE).ret == int(edits_application)


@pytest.mark.parametrize(("rule_count", "is_outdated"), [(39, False), (30, True)])
def test_saving_past_the_tolerance_outdates_the_baseline(suite, rule_count, is_outdated):
    (suite.path / "prompt.txt").write_text("".join(PROMPT.splitlines(True)[:rule_count]))
    result = suite.run_pytest(*GATE)
    assert result.ret == 0
    assert ("baseline-outdated" in result.stdout.str()) == is_outdated


def test_renamed_feature_outdates_the_baseline(suite):
    suite.write(TESTS.replace('"chat"', '"support"'))
    assert "baseline-outdated" in suite.run_pytest(*GATE).stdout.str()


def test_cause_is_never_located_in_an_unchanged_file(suite):
    edited = TESTS.replace('Path("prompt.txt").read_text()', 'Path("prompt.txt").read_text() * 2')
    suite.write(edited)
    result = suite.run_pytest(*GATE)
    assert result.ret == 1
    assert "prompt.txt:" not in result.stdout.str()


def test_suggested_update_prunes_only_if_a_test_was_removed(suite):
    (suite.path / "prompt.txt").write_text(PROMPT * 2)
    assert "--llm-cost-prune" not in suite.run_pytest(*GATE).stdout.str()
    suite.write(TESTS)
    assert "--llm-cost-update --llm-cost-prune" in suite.run_pytest(*GATE).stdout.str()


def test_part_is_never_located_on_an_unchanged_line(suite):
    source = TESTS.replace('Path("prompt.txt").read_text()', "rules.PROMPT * rules.COUNT")
    suite.write("import rules" + source)
    (suite.path / "rules.py").write_text(f"PROMPT = {PROMPT.upper()!r}\nCOUNT = 1\n")
    suite.run_pytest("--llm-cost-update")
    start_branch()
    (suite.path / "rules.py").write_text(f"PROMPT = {PROMPT.upper()!r}\nCOUNT = 1 + 2\n")
    result = suite.run_pytest(*GATE)
    assert result.ret == 1
    assert "rules.py:1" not in result.stdout.str()
