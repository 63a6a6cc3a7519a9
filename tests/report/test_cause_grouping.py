"""Each cause is reported once, most expensive first, with amounts that match the tables."""

import re
from decimal import Decimal
from typing import get_args

import pytest

from llm_cost_baseline.records.verdict import Cause, CauseKind, FeatureChange, Finding, FindingKind
from llm_cost_baseline.report import markdown, terminal
from llm_cost_baseline.report.findings import describe_finding
from llm_cost_baseline.report.summary import Summary, format_one_line_summary
from support import verdicts
from support.verdicts import (
    CACHED,
    REWRITTEN,
    build_tool_growth,
    build_verdict,
    build_verdict_from_failures,
)


def render_terminal(verdict):
    return terminal.render_report(verdict, width=300, colour=False)


def extract_cause_titles(verdict):
    cause_titles = re.findall(
        r"^\*\*Cause:\*\* (.*?)(?:<br>|$)", markdown.render_report(verdict), re.MULTILINE
    )
    return [re.sub("[`*]", "", cause) for cause in cause_titles]


def test_cause_title_has_tokens_source_line_and_cost():
    verdict = build_verdict_from_failures(build_tool_growth("reply", monthly_runs=200_000))
    title = "tool search_orders 412 -> 1,900 tokens, app/tools.py:31, +$1,488 a month"
    assert extract_cause_titles(verdict) == [title]
    assert render_terminal(verdict).splitlines()[2] == title
    assert format_one_line_summary(verdict).endswith(f"Cause: {title}.")


def test_one_edit_in_60_features_is_reported_once():
    verdict = verdicts.build_one_edit_verdict(60)
    report = terminal.render_report(verdict, width=80, colour=False)
    assert report.startswith("LLM cost check failed: 60 features failed from one cause.")
    assert report.count("search_orders") == 1
    assert len(report.splitlines()) <= 80
    assert len(markdown.render_report(verdict).encode()) <= 8000
    assert len(extract_cause_titles(verdict)) == 1


@pytest.mark.parametrize(
    ("first_edit", "second_edit", "expected_titles"),
    [
        ({"start": 100}, {"start": 900}, ["tool search_orders +1,488 tokens, app/tools.py:31"]),
        ({"tokens": 100}, {"tokens": 900}, ["tool search_orders +100 to +900 tokens"]),
        ({"source": None}, {"source": None, "tokens": 1490}, ["tool search_orders +1,488 tokens"]),
        ({"source": None, "tokens": 1000}, {"source": None, "tokens": 1100}, ["1,512", "1,412"]),
        ({"source": "a.py:1"}, {"source": "b.py:1", "tokens": 1490}, ["b.py:1", "a.py:1"]),
        ({"digest": "d", "source": None}, {"digest": "d", "subject": "x"}, ["app/tools.py:31"]),
    ],
)
def test_causes_from_the_same_edit_are_grouped(first_edit, second_edit, expected_titles):
    cause_titles = extract_cause_titles(
        build_verdict_from_failures(
            build_tool_growth("a", **first_edit), build_tool_growth("b", **second_edit)
        )
    )
    assert len(cause_titles) == len(expected_titles)
    assert all(title in cause for title, cause in zip(expected_titles, cause_titles, strict=True))


def test_causes_are_sorted_by_monthly_cost_not_per_test_cost():
    low_volume = build_tool_growth("rare", 9000, monthly_runs=10, source="rare.py:1")
    high_volume = build_tool_growth("busy", 500, monthly_runs=10**6, source="busy.py:1")
    report = render_terminal(build_verdict_from_failures(low_volume, high_volume))
    assert report.startswith("LLM cost check failed: busy ")
    assert report.index("\nbusy  ") < report.index("\nrare  ")
    assert [
        "busy.py" in cause
        for cause in extract_cause_titles(build_verdict_from_failures(low_volume, high_volume))
    ] == [
        True,
        False,
    ]


def test_monthly_amounts_of_two_causes_sum_to_the_increase():
    parts = [("tool a", "0.046"), ("tool b", "0.023")]
    causes = tuple(Cause("part", part, 1, 2, usd=Decimal(usd)) for part, usd in parts)
    months = {"monthly_before": Decimal(100), "monthly_after": Decimal(169)}
    verdict = build_verdict(
        FeatureChange("reply", CACHED, REWRITTEN, 1, 1000, causes=causes, **months)
    )
    assert [cause.rpartition(", ")[2] for cause in extract_cause_titles(verdict)] == [
        "+$46 a month",
        "+$23 a month",
    ]
    assert "+$69 a month" in format_one_line_summary(verdict)


def test_suite_total_excludes_test_only_features_and_noise():
    verdict = build_verdict(
        *(FeatureChange(feature, CACHED, REWRITTEN, 1, 1000) for feature in "ab"),
        FeatureChange("judge", CACHED, REWRITTEN, 1, 1000, test_only=True),
        FeatureChange("noisy", CACHED, REWRITTEN, 1, 1000, changed=False),
        mode="diff",
    )
    report = render_terminal(verdict)
    assert "$0.06303 -> $0.201 for all 3 tests (3.2x, +$138 a month)" in report
    assert re.search(r"all 3 tests +\$0.06303 +\$0.201 +3.2x +\+\$138\n", report)
    assert "judge (test only)" in report


def test_monthly_amount_is_omitted_for_changes_without_volume():
    changes = [FeatureChange(feature, CACHED, REWRITTEN, 1) for feature in "ab"]
    high_volume = FeatureChange("busy", CACHED, CACHED, 1, 1000, changed=False)
    assert "month" not in render_terminal(build_verdict(*changes, high_volume))
    more_expensive = high_volume._replace(after=REWRITTEN, changed=True)
    assert "+$69 a month where a volume is set" in render_terminal(
        build_verdict(*changes, more_expensive)
    )


def test_why_column_describes_the_cause():
    row = "| **Failed:** `tool search_orders` 412 -> 1,900 tokens |"
    assert row in markdown.render_report(build_verdict_from_failures(build_tool_growth("reply")))


def test_headline_starts_with_amount_for_accepted_increase_only():
    verdict = verdicts.build_accepted_verdict()
    assert format_one_line_summary(verdict).startswith("LLM cost up $890 a month: ")
    saving = (FeatureChange("draft-reply", REWRITTEN, CACHED, 1),)
    assert format_one_line_summary(verdict._replace(accepted_changes=saving)).startswith(
        "LLM cost check passed"
    )


def test_unchanged_check_omits_pricing_assumptions():
    verdict = verdicts.build_unchanged_verdict()._replace(
        assumptions=("List prices.",), not_run_tests=("t",)
    )
    assert len(terminal.render_report(verdict, width=80, colour=False).splitlines()) == 2
    assert "List prices" not in render_terminal(verdict) + markdown.render_report(
        verdict._replace(mode="update")
    )
    assert "List prices" in render_terminal(verdict._replace(mode="update"))


@pytest.mark.parametrize("mode", ["check", "update", "measure"])
def test_no_calls_finding_is_two_lines(mode):
    findings = (Finding("calls-vanished", "no-calls"),) if mode == "check" else ()
    verdict = build_verdict(mode=mode, findings=findings, accept_command=verdicts.ACCEPT)
    headline, reason, *_ = terminal.render_report(verdict, width=80, colour=False).split("\n\n")
    assert headline.endswith("no model call was seen.")
    assert len(reason.splitlines()) == 2
    assert "record_request()" in reason
    assert verdicts.ACCEPT not in render_terminal(verdict)


def test_node_id_with_spaces_is_not_wrapped():
    test = "tests/test_a.py::test_b[a long question about tents]"
    verdict = build_verdict(findings=(verdicts.build_collapse_finding("reply", "x" * 30, test),))
    assert f"`{test}`" in markdown.render_report(verdict)
    assert test in terminal.render_report(verdict, width=60, colour=False)


@pytest.mark.parametrize("fact", get_args(FindingKind))
def test_every_finding_and_cause_kind_has_a_message(fact):
    causes = [Cause(kind, "system[0]", 1, 2) for kind in get_args(CauseKind)]
    findings = [Finding("budget", fact, before=1, after=2, causes=(cause,)) for cause in causes]
    messages = set(map(describe_finding, findings))
    assert len(messages) == len(causes)
    assert all(message.isprintable() and message.endswith(".") for message in messages)
    assert "None" not in render_terminal(build_verdict(findings=tuple(findings)))


def test_finding_message_names_part_offset_and_model():
    model = Cause("setting", "model", "gpt-5-mini", "gpt-5")
    message = describe_finding(
        verdicts.build_collapse_finding("reply", causes=(verdicts.CLOCK, model))
    )
    for expected_text in ("system[0]", "character 31", "timestamp", "model gpt-5-mini -> gpt-5"):
        assert expected_text in message


def build_failure_with_causes(feature, *causes):
    finding = verdicts.build_collapse_finding(feature, causes=causes)
    return FeatureChange(feature, CACHED, REWRITTEN, 1, causes=causes), (finding,)


def build_part_cause(subject, usd="0.01", before=0):
    part_kind = "tool" if subject.startswith("tool ") else None
    return Cause("part", subject, before, 100, usd=Decimal(usd), part_kind=part_kind)


@pytest.mark.parametrize(
    ("tool_count", "expected_title"), [(5, "tool t0 0 -> 100"), (6, "6 new tools 0 -> 600")]
)
def test_more_than_five_new_tools_are_merged_into_one_cause(tool_count, expected_title):
    cause_titles = extract_cause_titles(
        build_verdict_from_failures(
            build_failure_with_causes(
                "agent", *(build_part_cause(f"tool t{n}") for n in range(tool_count))
            )
        )
    )
    assert cause_titles[0].startswith(expected_title)
    assert len(cause_titles) == (5 if tool_count == 5 else 1)


def test_every_failing_feature_gets_a_cause_before_any_gets_a_second():
    many = build_failure_with_causes("big", *(build_part_cause(f"system[{n}]") for n in range(50)))
    verdict = build_verdict_from_failures(
        many, build_failure_with_causes("small", build_part_cause("user message", "0.0001"))
    )
    assert extract_cause_titles(verdict)[-1].startswith("user message")
    assert "user message" in render_terminal(verdict)


@pytest.mark.parametrize(("usd", "expected_count"), [("0.0009", 1), ("0.0011", 2)])
def test_cause_under_one_percent_of_the_largest_is_omitted(usd, expected_count):
    verdict = build_verdict_from_failures(
        build_failure_with_causes(
            "reply", build_part_cause("system[0]", usd), build_part_cause("system[1]", "0.1")
        )
    )
    assert len(extract_cause_titles(verdict)) == expected_count
    assert render_terminal(verdict).index("system[1]") < render_terminal(verdict).index("FAIL")


def test_part_with_different_sizes_in_two_findings_is_counted_once():
    change, (finding,) = build_failure_with_causes("reply", build_part_cause("user message"))
    other_finding = finding._replace(causes=(build_part_cause("user message", "0.02", before=5),))
    verdict = build_verdict_from_failures((change, (finding, other_finding)))
    assert extract_cause_titles(verdict) == ["user message 0 -> 100 tokens, +$0.01 per test"]


@pytest.mark.parametrize(("usd", "expected_count"), [("0.003", 1), ("0.004", 2)])
def test_length_of_volatile_value_is_not_a_separate_cause(usd, expected_count):
    longer = build_part_cause("system[0]", usd)
    change, findings = build_failure_with_causes("reply", verdicts.CLOCK, longer)
    stale = Finding("stale-recording", "stale", feature="reply", causes=(longer,))
    verdict = build_verdict_from_failures((change, (*findings, stale)))
    assert len(extract_cause_titles(verdict)) == expected_count
    assert "FAIL stale-recording" in render_terminal(verdict)


def test_cause_without_source_uses_the_source_of_its_finding():
    change, findings = build_failure_with_causes("reply", verdicts.CLOCK)
    stored = verdicts.CLOCK._replace(source=None, text="", value_offset=None)
    [cause] = extract_cause_titles(
        build_verdict_from_failures((change._replace(causes=(stored,)), findings))
    )
    assert "app/replies.py:10" in cause


def test_rewording_at_equal_cost_needs_no_comment():
    reworded = FeatureChange("reply", CACHED, CACHED._replace(estimated=True), 1)
    assert not Summary(build_verdict(reworded)).needs_pull_request_comment
    assert Summary(build_verdict(reworded._replace(after=REWRITTEN))).needs_pull_request_comment


def test_unpriced_warnings_are_grouped_by_model_and_counted_in_headline():
    models = {"a": "acme", "b": "acme", "c": "other"}
    findings = [Finding("unpriced", "counts-only", "warn", f, subject=m) for f, m in models.items()]
    features = {"a": verdicts.build_feature_cost(CACHED)}
    report = render_terminal(
        build_verdict(mode="measure", findings=tuple(findings), features=features)
    )
    assert "2 warnings." in report.splitlines()[0]
    assert report.count("WARN") == 2
    assert "in each of a, b, no rate for acme" in report


def test_waste_is_not_formatted_as_an_increase():
    wasted = Cause("unmarked", "system[0]", 1024, 12000, usd=Decimal("0.05"))
    finding = Finding("cache-waste", "waste", "warn", "a", after=wasted.usd, causes=(wasted,))
    [cause] = extract_cause_titles(build_verdict(mode="measure", findings=(finding,)))
    assert cause.endswith(", wastes $0.05 per test")
