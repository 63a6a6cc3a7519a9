"""`llm-cost log`: show each commit's cost change, and the cumulative change."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from llm_cost_baseline.commands import get_terminal_width_and_colour
from llm_cost_baseline.commands.gate import add_baseline_argument, open_project
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.money import format_decimal
from llm_cost_baseline.records.verdict import FeatureCost
from llm_cost_baseline.report.console import BOLD, DIM, YELLOW, Console
from llm_cost_baseline.report.costs import UNKNOWN, Cost, compute_mean_test_cost, sum_monthly_costs
from llm_cost_baseline.report.escaping import escape_log_line, mark_as_literal, truncate_middle
from llm_cost_baseline.report.history import History, HistoryEntry, Trend, read_baseline_git_history
from llm_cost_baseline.report.tables import Row, Table
from llm_cost_baseline.util import git
from llm_cost_baseline.util.formatting import format_quantity, format_relative_change

_MAX_SUBJECT_LENGTH = 72
_MAX_LISTED_ERRORS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feature", nargs="?", metavar="FEATURE", help="default: all features")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_baseline_argument(parser)


def run_command(arguments: argparse.Namespace) -> int:
    project = open_project(arguments)
    path, feature = project.baseline_path, arguments.feature
    history = read_baseline_git_history(path, project.settings, project.rate_card, feature)
    if not history.entries:
        missing_item = "a baseline" if feature is None else f"a feature {escape_log_line(feature)}"
        # The caveats already cover a shallow clone.
        reason = "" if history.is_shallow else git.format_unknown_revision_hint(path.parent)
        message = f"No commit has {missing_item} in {path}.{reason}"
        raise InputError(" ".join([message, *_describe_history_caveats(history)]))
    if arguments.json:
        print(json.dumps(_build_json_document(history, project.rate_card), indent=2))
    else:
        print(_render_text(history, feature, project.rate_card))
    return 0


def _render_text(history: History, feature: str | None, card: RateCard) -> str:
    console, steps = Console(*get_terminal_width_and_colour()), history.entries
    scope = "the suite" if feature is None else mark_as_literal(feature)
    last = steps[-1]
    overall_change = _format_change_ratio(last.per_test.cumulative_ratio) or "no change"
    monthly_change = _format_change_ratio(last.monthly.cumulative_ratio) or "no change"
    if last.monthly.cost and monthly_change != overall_change:
        overall_change += f" per test, {monthly_change} a month"
    if unknown_count := sum(step.per_test.ratio is None for step in steps):
        overall_change += f" and {format_quantity(unknown_count, 'unknown change')}"
    console.add_paragraph(
        f"LLM cost log: {overall_change} for {scope} over {format_quantity(len(steps), 'commit')} "
        f"since {steps[0].date}.",
        BOLD,
    )
    console.add_blank_line()
    header = ("Commit", "Per test", "Change", "Running total", "Monthly", "Change")
    rows = list(map(_build_commit_table_row, steps))
    # The monthly cost has its own change only if volumes weight the features differently.
    if all(row[-1] in ("", row[2]) for row in rows):
        rows = [(*row[:-1], "") for row in rows]
    # Subjects come last and are not wrapped, as in `git log --oneline`.
    table_console = Console(sys.maxsize, colour=False)
    table_console.add_table(Table(header, rows).drop_empty_columns())
    lines = table_console.get_text().split("\n")
    subjects = [""] * (len(lines) - len(steps)) + [step.subject for step in steps]
    width = max(map(len, lines))
    for line, subject in zip(lines, subjects, strict=True):
        console.add_unwrapped_line(
            f"{line:<{width}}  {truncate_middle(subject, _MAX_SUBJECT_LENGTH)}"
        )
    console.add_blank_line()
    for caveat in _describe_history_caveats(history):
        console.add_paragraph(caveat, YELLOW, hanging_indent=2)
    if any(cost.steady.input_only for cost in steps[-1].features.values()):
        console.add_paragraph("Mocked output is not measured, so those costs are input only.")
    console.add_paragraph(
        "A change compares the tests that both versions have, so a new test is not an increase. "
        '"suite" is the effect of added, removed or renamed tests and features. '
        f"Every version uses the current prices and volumes: "
        f"{card.version}, as of {card.date}.",
        DIM,
    )
    return console.get_text()


def _build_commit_table_row(step: HistoryEntry) -> Row:
    return (
        f"{step.date} {step.commit[:7]}",
        str(step.per_test.cost or "") if step.features else "removed",
        _format_change_cell(step.per_test),
        _format_change_ratio(step.per_test.cumulative_ratio),
        str(step.monthly.cost or ""),
        _format_change_cell(step.monthly),
    )


def _format_change_cell(trend: Trend) -> str:
    """Return the changes whose product is that of the cost beside them: "+8%, suite -50%"."""
    suite_change = _format_change_ratio(round(trend.suite_ratio, 3))
    changes = _format_change_ratio(trend.ratio), suite_change and f"suite {suite_change}"
    return ", ".join(filter(None, changes))


def _format_change_ratio(ratio: Decimal | None) -> str:
    if ratio is None:
        return UNKNOWN
    return "" if ratio == 1 else format_relative_change(1, ratio)


def _describe_history_caveats(history: History) -> Iterable[str]:
    if history.is_shallow:
        yield (
            "This is a shallow clone, so older commits are missing. "
            "Run `git fetch --unshallow` to fetch them."
        )
    if history.has_calls_without_requests:
        yield (
            "Calls stored without requests are priced as they were billed, cache writes included, "
            "so their cost per test can be higher with no change."
        )
    for error in history.read_errors[:_MAX_LISTED_ERRORS]:
        yield f"Skipped: {escape_log_line(error)}"
    if unlisted_errors := history.read_errors[_MAX_LISTED_ERRORS:]:
        yield f"Skipped: {format_quantity(len(unlisted_errors), 'more version')}."


def _build_json_document(history: History, card: RateCard) -> dict[str, Any]:
    commits = [
        {
            "commit": step.commit,
            "date": step.date,
            "subject": step.subject,
            **_serialize_costs(step.included_costs),
            **_serialize_trend(step.per_test, ""),
            **_serialize_trend(step.monthly, "monthly_"),
            "features": {
                feature_name: _serialize_costs([step.features[feature_name]])
                for feature_name in sorted(step.features)
            },
        }
        for step in history.entries
    ]
    return {
        "prices": {"version": card.version, "date": card.date},
        "shallow": history.is_shallow,
        "unreadable": history.read_errors,
        "commits": commits,
    }


def _serialize_costs(costs: Sequence[FeatureCost]) -> dict[str, str | None]:
    steady_costs = [cost._replace(expected=cost.steady) for cost in costs]
    return {
        "steady_usd": _serialize_usd(compute_mean_test_cost(steady_costs) or Cost()),
        "test_usd": _serialize_usd(compute_mean_test_cost(costs) or Cost()),
        "monthly_usd": _serialize_usd(sum_monthly_costs(costs)),
    }


def _serialize_trend(trend: Trend, prefix: str) -> dict[str, float | None]:
    ratios = {
        "change": trend.ratio,
        "suite_change": trend.suite_ratio,
        "running_change": trend.cumulative_ratio,
    }
    return {
        prefix + key: None if ratio is None else round(float(ratio - 1), 6)
        for key, ratio in ratios.items()
    }


def _serialize_usd(cost: Cost | None) -> str | None:
    """Return `cost` as a decimal string, or None if it is missing or incomplete."""
    return format_decimal(round(cost.usd, 10)) if cost and cost.is_complete else None
