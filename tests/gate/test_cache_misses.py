"""Cache reads that a new response's usage lacks: which are chance, and which are a regression."""

import json

import pytest

from support.generated_suites import GeneratedApp, SuiteRunner
from support.sessions import build_call, build_session


def drop_cache_reads(session, test_indexes, share=1.0):
    """Return `session` with `share` of the cache reads of some tests billed as uncached input."""
    for index in test_indexes:
        (call,) = session.nodes[index].calls
        response = json.loads(call.response_body)
        details = response["usage"]["prompt_tokens_details"]
        details["cached_tokens"] -= int(share * details["cached_tokens"])
        call = call._replace(response_body=json.dumps(response).encode())
        session = session.replace_node(index, calls=(call,))
    return session


@pytest.fixture
def run_with_warm_cache(gate):
    """A function that writes the baseline of `app` and runs it again, both with a warm cache."""

    def run_with_warm_cache(app):
        runner = SuiteRunner()
        runner.run(app, "live")
        gate.update(runner.run(app, "live"))
        return runner.run(app, "live")

    return run_with_warm_cache


@pytest.mark.parametrize(
    ("test_count", "miss_count", "fails"),
    [(6, 4, False), (6, 5, True), (20, 10, False), (20, 11, True)],
)
def test_automatic_cache_may_miss_four_calls_or_half(
    gate, run_with_warm_cache, test_count, miss_count, fails
):
    session = run_with_warm_cache(GeneratedApp(model="gpt-5", test_count=test_count))
    findings = gate.check(drop_cache_reads(session, range(1, 1 + miss_count))).findings
    severities = {each["severity"] for each in findings if each["rule"] == "cache-collapse"}
    assert severities == {"fail" if fails else "warn"}


@pytest.mark.parametrize(("share", "fails"), [(0.05, False), (0.3, True)])
def test_cache_read_may_be_a_tenth_below_the_prediction(gate, run_with_warm_cache, share, fails):
    session = run_with_warm_cache(GeneratedApp(model="gpt-5", test_count=6, handbook_words=8000))
    assert bool(gate.check(drop_cache_reads(session, range(6), share)).get_rules()) == fails


@pytest.mark.parametrize(("cold_test_count", "fails"), [(1, False), (2, False), (5, True)])
def test_a_few_tests_may_be_recorded_again_with_a_cold_cache(gate, cold_test_count, fails):
    app, runner = GeneratedApp(test_count=6, markers=frozenset({"system"})), SuiteRunner()
    gate.update(runner.run(app, "record"))
    for test_index in range(1, 1 + cold_test_count):
        runner.provider.clear_cache()
        assert gate.check(runner.run(app, "record", only=[test_index])).passed
    assert ("cache-collapse" in gate.check(runner.run(app, "replay")).get_rules()) == fails


@pytest.mark.parametrize(("cold_test_count", "fails"), [(2, False), (3, True)])
def test_most_cassettes_may_start_cold_only_if_they_are_at_most_two(gate, cold_test_count, fails):
    """Two workers each write the prefix once. Three writes in a row show a cache that misses."""
    app = GeneratedApp(test_count=cold_test_count + 1, markers=frozenset({"system"}))
    runner = SuiteRunner()
    runner.run(app, "live")
    gate.update(runner.run(app, "record"))
    for test_index in range(cold_test_count):
        runner.provider.clear_cache()
        runner.run(app, "record", only=[test_index])
    runner.run(app, "record", only=[cold_test_count])
    assert ("cache-collapse" in gate.check(runner.run(app, "replay")).get_rules()) == fails


def build_fan_out(write_count, has_later_reader):
    """Return five live calls, of which the first `write_count` overlap and write the prefix."""
    calls = [
        build_call(20, 0, 3000, 5, question=index, start_time=1 + index / 10, response_time=2)
        if index < write_count
        else build_call(20, 3000, 0, 5, question=index, start_time=3, response_time=4)
        for index in range(5)
    ]
    later = build_call(20, 3000, 0, 5, start_time=5, response_time=6)
    tests = {"test_fan_out": calls} | ({"test_later": [later]} if has_later_reader else {})
    return build_session(
        {name: [call._replace(origin="live") for call in each] for name, each in tests.items()}
    )


@pytest.mark.parametrize(
    ("before", "after", "has_later_reader", "fails"),
    [
        (1, 5, True, True),
        (1, 5, False, True),
        (1, 4, False, True),
        (2, 5, False, True),
        (2, 3, True, False),
        (5, 5, True, False),
        (5, 5, False, False),
        (0, 5, True, False),
    ],
)
def test_overlapping_writes_fail_if_a_cold_baseline_had_fewer(
    gate, before, after, has_later_reader, fails
):
    gate.update(build_fan_out(before, has_later_reader))
    result = gate.check(build_fan_out(after, has_later_reader))
    assert result.passed != fails
    assert [cause.kind for cause in result.causes] == ["overlap"] * fails
