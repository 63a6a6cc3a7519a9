"""Terminal and Markdown output for costs that are estimated, unknown or incomplete."""

from decimal import Decimal

import pytest

from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.verdict import FeatureChange, Finding
from llm_cost_baseline.report import markdown, terminal
from llm_cost_baseline.report.findings import describe_finding
from llm_cost_baseline.report.summary import format_one_line_summary
from support import verdicts
from support.verdicts import (
    CACHED,
    EXCERPT,
    REWRITTEN,
    build_feature_cost,
    build_totals,
    build_verdict,
)

UNPRICED = CACHED._replace(usd={}, unpriced=frozenset({"acme-new"}))
NO_USAGE = Totals(calls=1, calls_without_usage=1)
PARTLY_METERED = build_totals(2, input=100, output=10)._replace(calls_without_usage=1)


@pytest.fixture(params=["terminal", "markdown"])
def render_report(request):
    if request.param == "markdown":
        return lambda verdict: markdown.render_report(verdict).replace("\\~", "~").replace("`", "")
    return lambda verdict: terminal.render_report(verdict, width=200, colour=False)


@pytest.mark.parametrize("after", [UNPRICED, NO_USAGE, PARTLY_METERED])
def test_an_unknown_cost_is_neither_zero_nor_a_saving(render_report, after):
    report = render_report(
        build_verdict(FeatureChange("reply", CACHED, after, 1, monthly_runs=1000))
    )
    assert "reply has an unknown cost" in report
    assert "$0.00 " not in report
    assert "-$" not in report
    assert "less" not in report


def test_lower_bound_is_labelled(render_report):
    after = REWRITTEN._replace(calls=2, calls_without_usage=1, estimated=True)
    report = render_report(build_verdict(FeatureChange("reply", CACHED, after, 1), mode="diff"))
    assert ">=~" not in report
    assert "$0.02101 -> at least $0.09001 per test" in report
    assert ">=+$0.069" in report
    assert "Calls without usage" in report


def test_unknown_baseline_cost_shows_no_increase(render_report):
    report = render_report(build_verdict(FeatureChange("reply", UNPRICED, CACHED, 1)))
    assert "unknown -> $0.02101" in report
    assert "+$" not in report
    assert "acme-new" in report


def test_a_measured_total_with_an_unpriced_part_is_a_lower_bound(render_report):
    report = render_report(
        build_verdict(
            mode="measure",
            features={"known": build_feature_cost(CACHED), "new": build_feature_cost(UNPRICED)},
        )
    )
    assert "cost at least $0.02101" in report
    assert report.index("new") < report.index("known ")


def test_an_estimate_is_marked_wherever_it_appears(render_report):
    report = render_report(verdicts.build_failing_verdict())
    assert report.count("$0.09001") == report.count("~$0.09001") > 1
    assert "estimated" in format_one_line_summary(verdicts.build_failing_verdict())


@pytest.mark.parametrize(
    "verdict",
    [
        verdicts.build_unchanged_verdict(),
        verdicts.build_failing_verdict(),
        verdicts.build_updated_verdict(),
    ],
)
def test_a_failed_baseline_test_makes_the_result_incomplete(render_report, verdict):
    verdict = verdict._replace(failed_tests=("tests/test_a.py::test_b",))
    assert format_one_line_summary(verdict).count("incomplete") == 1
    assert "incomplete: tests/test_a.py::test_b" in render_report(verdict)
    assert "check passed" not in render_report(verdict)


def test_noise_is_reported_as_no_significant_change(render_report):
    assert "no significant change" in render_report(
        build_verdict(FeatureChange("a", CACHED, REWRITTEN, 1, changed=False))
    )


def test_part_of_unknown_size_makes_the_cost_unknown(render_report):
    report = render_report(
        build_verdict(FeatureChange("reply", CACHED, CACHED, 1, 1000, has_unknown_direction=True))
    )
    assert "reply has an unknown cost, $0.02101 -> unknown per test." in report


def test_mocked_output_is_reported_as_not_measured(render_report):
    before, after = (build_totals(input=count)._replace(input_only=True) for count in (100, 900))
    for verdict in (
        build_verdict(FeatureChange("reply", before, after, 1), mode="diff"),
        build_verdict(mode="measure", features={"reply": build_feature_cost(after)}),
    ):
        report = render_report(verdict)
        assert "input only" in report.splitlines()[0]
        assert report.count("not measured") > 1
        assert "$0.00 " not in report


def test_a_cost_that_has_some_output_is_not_input_only(render_report):
    partial = CACHED._replace(input_only=True)
    first_line = render_report(
        build_verdict(mode="measure", features={"reply": build_feature_cost(partial)})
    ).splitlines()[0]
    assert "(some output not measured)" in first_line


def test_output_that_is_no_longer_measured_is_not_a_saving(render_report):
    mocked = build_totals(input=1842, cache_read=12000)._replace(input_only=True)
    assert "-$" not in render_report(build_verdict(FeatureChange("reply", CACHED, mocked, 1, 1000)))


def test_session_wide_finding_is_reported_first(render_report):
    verdict = verdicts.build_failing_verdict()
    missing_shard = Finding("calls-vanished", "shard-missing", tests=("t.py::t",))
    report = render_report(verdict._replace(findings=(missing_shard, *verdict.findings)))
    assert "the session is missing calls" in report
    assert report.index("a shard seems to be missing") < report.index("system[0]")


def test_cost_of_unpriced_live_calls_is_unknown(render_report):
    verdict = verdicts.build_unchanged_verdict()._replace(live_calls=3, spent_usd=Decimal(0))
    assert "Cost of this session: unknown (3 live calls)." in render_report(verdict)
    partial = verdict._replace(spent_usd=Decimal(1), features={"b": build_feature_cost(UNPRICED)})
    assert "Cost of this session: at least $1.00 (3 live calls)." in render_report(partial)


def test_only_the_terminal_shows_prompt_text():
    verdict = verdicts.build_failing_verdict()
    assert EXCERPT[4:] in terminal.render_report(verdict, width=80, colour=False)
    plain_messages = format_one_line_summary(verdict) + describe_finding(verdict.findings[0])
    assert "Acme" not in plain_messages + markdown.render_report(verdict)
