"""The numeric examples in docs/rules.md give the documented results."""

from pathlib import Path

import pytest

from support.sessions import build_call, build_session, build_timed_out_call

RULES_PAGE = (Path(__file__).parents[2] / "docs/rules.md").read_text(encoding="utf-8")


def build_uncached_call(input=1000, output=100, **fields):
    return build_call(input, 0, 0, output, **fields)


def build_mocked_calls(call_count):
    return [build_uncached_call(question=i, origin="test-double") for i in range(call_count)]


CALL = build_uncached_call()
CACHED_CALL = build_call(1000, 9000, 0, 100)
# By rule: the calls before, the calls after, and the page's description of the change.
EXAMPLES = {
    "cache-collapse": (
        CACHED_CALL,
        build_uncached_call(10_000),
        "Cache reads fall from 9,000 tokens to 0.",
    ),
    "cache-share": (
        CACHED_CALL,
        build_call(3000, 9000, 0, 100),
        "The rate falls from 90% to 75%.",
    ),
    "output-share": (
        CALL,
        build_uncached_call(output=200, origin="live"),
        "Output grows from 100 to 200 tokens, and its share from 33% to 50%.",
    ),
    "category-cost": (
        CALL,
        build_uncached_call(1060),
        "Input grows from 1,000 to 1,060 tokens.",
    ),
    "call-count": (build_mocked_calls(6), build_mocked_calls(9), "6 mocked calls become 9."),
    "unpriced": (
        CALL,
        build_uncached_call(model="acme-new", origin="live"),
        "1 call moves to the unlisted `acme-new`.",
    ),
    "unmetered": (
        [CALL],
        [build_timed_out_call(CALL), CALL],
        "Timeouts rise from 0 to 1.",
    ),
    "calls-vanished": ([CALL, CALL], [], "A test's 2 calls become 0."),
    "stale-recording": (
        build_uncached_call(origin="test-double"),
        build_uncached_call(
            origin="test-double", settings={"thinking": {"type": "enabled", "budget_tokens": 2000}}
        ),
        "A mocked call gains a thinking budget of 2,000 tokens.",
    ),
    "prompt-edited": (
        build_uncached_call(origin="test-double"),
        build_uncached_call(1020, origin="test-double"),
        "A mocked message grows from 1,000 to 1,020 tokens.",
    ),
    "baseline-outdated": (
        build_uncached_call(origin="test-double"),
        build_uncached_call(700, origin="test-double"),
        "A mocked message shrinks from 1,000 to 700 tokens.",
    ),
}


def get_severity(result, rule):
    findings = result.run_file["findings"]
    return next((finding["severity"] for finding in findings if finding["rule"] == rule), None)


def assert_example_is_documented(result, rule, description):
    row = next(line for line in RULES_PAGE.splitlines() if line.startswith(f"| `{rule}` |"))
    assert row.startswith(f"| `{rule}` | {get_severity(result, rule)} |"), result.output
    assert description in row


@pytest.mark.parametrize("rule", EXAMPLES)
def test_each_changed_call_triggers_its_rule(gate, rule):
    before, after, description = EXAMPLES[rule]
    assert_example_is_documented(gate.compare(before, after), rule, description)


def test_an_increase_within_the_tolerance_passes(gate):
    assert gate.compare(CALL, build_uncached_call(1040)).exit_code == 0
    assert "1,040 would pass." in RULES_PAGE


def test_the_budget_example(gate):
    gate.configure("[features.reply]\nmax-usd = 0.005\n")
    result = gate.compare(CALL, CALL)
    assert result.run_file["features"]["reply"]["steady_usd"] == "0.0075"
    assert_example_is_documented(result, "budget", "A run costs $0.0075, and `max-usd` is 0.005.")


def test_the_new_feature_example(gate):
    gate.update(build_session({"test_a": CALL}))
    added_call = build_uncached_call(300, question="new", feature="triage")
    result = gate.check(build_session({"test_a": CALL, "test_b": added_call}))
    assert_example_is_documented(result, "new-feature", "The baseline has 1 of 2 features.")


def test_the_cache_waste_example(gate):
    settings = {"system": "Answer every question about parcels with care. " * 500}
    calls = {
        f"test_{i}": build_uncached_call(50, question=i, settings=settings, origin="test-double")
        for i in range(3)
    }
    result = gate.measure(build_session(calls))
    assert_example_is_documented(
        result, "cache-waste", "3 tests send Claude one 3,500-word system prompt with no marker."
    )
