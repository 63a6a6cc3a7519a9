"""The text that `llm-cost compare` prints."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import partial
from pathlib import Path

from llm_cost_baseline.pricing.accumulator import combine_totals
from llm_cost_baseline.production.differences import describe_differences
from llm_cost_baseline.production.period import DAYS_PER_MONTH
from llm_cost_baseline.production.settings_fit import FeatureFit
from llm_cost_baseline.production.usage_index import CallSummary, UsageComparison
from llm_cost_baseline.records.categories import (
    INPUT_CATEGORIES,
    sort_categories,
)
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.report.console import BOLD, YELLOW, Console
from llm_cost_baseline.report.costs import get_cost
from llm_cost_baseline.report.escaping import mark_as_literal
from llm_cost_baseline.report.tables import ABSENT, Row, Table, format_share_cell
from llm_cost_baseline.settings import Settings
from llm_cost_baseline.util.formatting import format_count, format_percent, format_quantity

_BARE_TOML_KEY = re.compile(r"[A-Za-z0-9_-]+")


def format_headline(total: Totals, is_call_count_known: bool, days: Decimal | None) -> str:
    cost = get_cost(total)
    headline = f"Production: {cost}"
    if is_call_count_known:
        headline += f" for {format_quantity(total.calls, 'call')}"
    if days:
        monthly_cost = cost._replace(usd=cost.usd * DAYS_PER_MONTH / days, is_monthly=True)
        headline += f" in {_format_duration(days)}, or {monthly_cost} a month"
    return headline


def _format_duration(days: Decimal) -> str:
    for unit, units_per_day in (("day", 1), ("hour", 24), ("minute", 24 * 60)):
        if (amount := round(days * units_per_day, 1)) >= 1:
            return format_quantity(amount, unit)
    return "under a minute"


def _sort_by_cost_descending(comparisons: Iterable[UsageComparison]) -> list[UsageComparison]:
    return sorted(
        comparisons,
        key=lambda comparison: (-comparison.production.totals.priced_usd, comparison.name),
    )


def write_comparisons(
    console: Console, settings: Settings, comparisons: list[UsageComparison]
) -> None:
    for name, feature, tests, production in _sort_by_cost_descending(comparisons):
        if tests is None:
            continue
        console.add_blank_line()
        console.add_paragraph(
            f"{name}: {get_cost(production.totals)} in production", BOLD, hanging_indent=2
        )
        console.add_table(_build_comparison_table(tests, production), indent=2)
        limits = settings.get_feature_limits(feature)
        differences = list(
            describe_differences(tests, production, limits, by_feature=bool(feature))
        )
        for difference in differences:
            console.add_paragraph(
                f"Unlike production: {difference}.", YELLOW, indent=2, hanging_indent=2
            )
        if not production.is_call_count_known:
            console.add_paragraph(
                "The files have no call counts, so only shares are compared.", indent=2
            )
        elif not tests.is_output_measured:
            console.add_paragraph("The tests are mocked, so only input is compared.", indent=2)
        elif not differences:
            console.add_paragraph("The tests are like production.", indent=2)


def _build_comparison_table(tests: CallSummary, production: CallSummary) -> Table:
    rows: list[Row] = []

    def add_row(label: str, get_value: Callable[[CallSummary], object], needs_output: bool) -> None:
        is_measured = tests.is_output_measured or not needs_output
        rows.append(
            (label, str(get_value(tests)) if is_measured else ABSENT, str(get_value(production)))
        )

    if production.is_call_count_known:
        for category in sort_categories([*tests.totals.counts, *production.totals.counts]):
            add_row(
                category,
                partial(_format_count_per_call, category),
                category not in INPUT_CATEGORIES,
            )
        add_row("cost", lambda summary: summary.cost_per_call, needs_output=True)
    add_row(
        "cache hit rate",
        lambda summary: format_share_cell(summary.totals.cache_hit_rate),
        needs_output=False,
    )
    add_row(
        "output share",
        lambda summary: format_share_cell(summary.totals.output_share),
        needs_output=True,
    )
    return Table(
        ("Per call" if production.is_call_count_known else "", "Tests", "Production"), rows
    )


def _format_count_per_call(category: str, summary: CallSummary) -> str:
    return format_count(summary.compute_tokens_per_call([category]))


def write_untested_spend(
    console: Console, comparisons: list[UsageComparison], total: Totals
) -> None:
    uncovered = _sort_by_cost_descending(
        comparison for comparison in comparisons if comparison.tests is None
    )
    if not uncovered:
        return
    spend = combine_totals(comparison.production.totals for comparison in uncovered)
    title = f"No test covers {get_cost(spend)} of production's spend"
    if total.total_usd:
        title += f" ({format_percent(spend.priced_usd / total.total_usd)})"
    rows: list[Row] = [
        (comparison.name, str(get_cost(comparison.production.totals))) for comparison in uncovered
    ]
    console.add_blank_line()
    console.add_paragraph(f"{title}:", BOLD, hanging_indent=2)
    console.add_table(Table(("Feature or model", "Cost"), rows), indent=2)


def write_fitted_settings(
    console: Console, root: Path, fits: Mapping[str, FeatureFit | None], days: Decimal | None
) -> None:
    """Write the settings in `fits` as TOML for the project in `root`, then what they miss."""
    known_fits = {feature: fit for feature, fit in fits.items() if fit}
    console.add_blank_line()
    if known_fits:
        console.add_paragraph("Settings that bring the monthly costs to production's:", BOLD)
        if days is None:
            caveat = "The files lack ISO or Unix timestamps, so a period of one month is assumed."
            console.add_paragraph(
                f"{caveat} Pass --days to set the period.", YELLOW, hanging_indent=2
            )
        elif round(days, 1) < 1:
            console.add_paragraph(
                "They are based on less than a day, which may not be typical.", YELLOW
            )
    settings_path = root / "llm-cost.toml"
    omit_tool_prefix = settings_path.exists() and b"[tool." not in settings_path.read_bytes()
    prefix = "" if omit_tool_prefix else "tool.llm-cost."
    for feature, fit in known_fits.items():
        console.add_command(f"[{prefix}features.{_format_toml_key(feature)}]")
        for name, value in fit.values.items():
            console.add_command(f"{name.replace('_', '-')} = {value:_}")
    for feature, fit in known_fits.items():
        if fit.unmatched_costs:
            tests, production = fit.unmatched_costs
            console.add_paragraph(
                f"{mark_as_literal(feature)} then costs {tests} a month, and {production} in "
                "production, because its tests send a longer cached prefix or pay other fees.",
                YELLOW,
                hanging_indent=2,
            )
    if unknown_features := [feature for feature in fits if feature not in known_fits]:
        console.add_paragraph(
            f"No volume for {', '.join(unknown_features)}: no production calls match. "
            "Features that share a model need --feature-key.",
            hanging_indent=2,
        )


def _format_toml_key(name: str) -> str:
    if _BARE_TOML_KEY.fullmatch(name):
        return name
    # Use TOML escapes for characters that a terminal or a CI log would interpret.
    quoted = json.dumps(name, ensure_ascii=False)
    return "".join(c if c.isprintable() and c != "#" else f"\\U{ord(c):08x}" for c in quoted)
