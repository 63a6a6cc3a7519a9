"""A pass is short, and each suggested command has its stated effect."""

from decimal import Decimal

import pytest

from llm_cost_baseline.records.verdict import Cause, FeatureChange, Finding
from llm_cost_baseline.report import markdown, terminal
from llm_cost_baseline.util.formatting import format_usd
from support.sessions import build_call, build_session
from support.verdicts import ACCEPT, CACHED, build_totals, build_verdict


def render_reports(verdict):
    return terminal.render_report(verdict, width=200, colour=False), markdown.render_report(verdict)


def test_pass_has_no_table_and_no_command():
    after = build_totals(input=1900, cache_read=12000, output=232)
    changes = [FeatureChange(feature, CACHED, after, 1) for feature in "ab"]
    for report in render_reports(build_verdict(*changes, accept_command=ACCEPT)):
        assert "2 features cost more within the limits" in report
        assert not any(text in report for text in ("Category", "Cost per test", ACCEPT))


def test_persistent_warning_is_a_footnote_of_a_pass():
    verdict = build_verdict(
        FeatureChange("a", CACHED, CACHED, 1, changed=False),
        findings=(Finding("unpriced", "counts-only", "warn", "a", subject="acme"),),
    )
    for report in render_reports(verdict):
        assert "warn" not in report.lower()
        assert "so only counts are compared." in report.splitlines()[-1]


def test_tiny_amounts_are_not_printed():
    cause = Cause("part", "system[0]", 100, 101, usd=Decimal("0.0000005"))
    before, after = (build_totals(cache_read=count) for count in (100, 101))
    verdict = build_verdict(FeatureChange("a", before, after, 1, causes=(cause,)), mode="diff")
    for report in render_reports(verdict):
        assert "$0.00000" not in report
        assert "+<" not in report


@pytest.mark.parametrize(
    ("amount", "expected_text"),
    [
        ("0", "$0.00"),
        ("0.0000099", "<$0.00001"),
        ("0.00001", "$0.00001"),
        ("3.125e-5", "$0.000031"),
    ],
)
def test_amount_has_at_most_six_decimal_places(amount, expected_text):
    assert format_usd(Decimal(amount)) == expected_text


@pytest.mark.parametrize("batch_features", [{"a"}, {"b"}])
def test_batches_are_mentioned_only_for_a_feature_that_has_one(batch_features):
    before, after = (build_totals(input=count)._replace(input_only=True) for count in (100, 900))
    change = FeatureChange("a", before, after, 1)
    for report in render_reports(build_verdict(change, mode="diff", batch_features=batch_features)):
        assert ("batches" in report) == ("a" in batch_features)


@pytest.mark.parametrize(
    ("tests", "effect"),
    [
        ({"a": build_call(input=100), "b": build_call(input=100)}, "keep the saving"),
        ({name: build_call() for name in "abc"}, "gate the new tests"),
        ({"a": build_call()}, "drop the removed tests"),
    ],
)
def test_update_that_a_pass_suggests_has_its_stated_effect(gate, tests, effect):
    gate.update(build_session({"a": build_call(), "b": build_call()}))
    output = gate.check(build_session(tests)).output
    assert f"To {effect}, update the baseline" in output
    gate.update(build_session(tests), prune="--llm-cost-prune" in output)
    assert ACCEPT not in gate.check(build_session(tests)).output


def test_update_is_not_claimed_to_fix_a_budget(gate):
    gate.configure("[features.reply]\nmax-usd = 0.03")
    assert "(budget will still fail)" in gate.compare(build_call(), build_call(input=9000)).output
    assert ACCEPT not in gate.compare(build_call(input=9000), build_call(input=9000)).output
