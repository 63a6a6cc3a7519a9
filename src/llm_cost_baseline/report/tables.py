"""Tables for the terminal and Markdown reports. Only a first cell may contain user text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

from llm_cost_baseline.records.categories import OUTPUT, OUTPUT_CATEGORIES, sort_categories
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.verdict import FeatureChange, FeatureCost
from llm_cost_baseline.report.costs import (
    ESTIMATE_PREFIX,
    LOWER_BOUND_PREFIX,
    UNKNOWN,
    CostPair,
    compute_monthly_costs,
    compute_per_test_costs,
    compute_total_costs,
    get_cost,
    sum_changes,
    sum_totals,
)
from llm_cost_baseline.report.escaping import mark_as_literal
from llm_cost_baseline.util.formatting import format_count, format_percent, format_quantity

Row: TypeAlias = tuple[str, ...]
ABSENT = "-"
NOT_MEASURED = "not measured"


class Table(NamedTuple):
    """Rows of text cells, independent of the output format."""

    header: Row
    rows: list[Row]
    # Sums and ratios. Their labels contain no user text.
    footer: Sequence[Row] = ()

    def drop_empty_columns(self) -> "Table":
        rows = [*self.rows, *self.footer]
        kept_indexes = [
            index for index, cells in enumerate(zip(*rows, strict=True)) if {*cells} - {"", ABSENT}
        ]
        header, *rows = (
            tuple(row[index] for index in kept_indexes) for row in (self.header, *rows)
        )
        return Table(header, rows[: len(self.rows)], rows[len(self.rows) :])


def build_feature_table(
    changes: Sequence[FeatureChange], max_rows: int, total: FeatureChange | None
) -> Table:
    """Return a table of each feature's cost per test. Features past `max_rows` share one row."""
    rows = [
        _build_feature_row(
            _format_feature_label(change.feature, change.test_only),
            change,
            compute_per_test_costs(change),
        )
        for change in changes[:max_rows]
    ]
    footer = []
    if remaining := changes[max_rows:]:
        combined = sum_changes(remaining)
        label = f"{format_count(len(remaining))} more, on average"
        footer.append(_build_feature_row(label, combined, compute_per_test_costs(combined)))
    if total:
        footer.append(
            _build_feature_row(format_all_tests_label(total), total, compute_total_costs(total))
        )
    header = ("Cost per test", "Before", "After", "Change", "Monthly")
    return Table(header, rows, footer).drop_empty_columns()


def format_all_tests_label(total: FeatureChange) -> str:
    return f"all {format_quantity(total.run_count, 'test')}"


def _format_feature_label(feature: str, test_only: bool) -> str:
    return mark_as_literal(feature) + (" (test only)" if test_only else "")


def _build_feature_row(label: str, change: FeatureChange, costs: CostPair) -> Row:
    *sides, difference = _format_cost_cells(change, costs)
    monthly_costs = None if change.test_only else compute_monthly_costs(change)
    return (
        label,
        *sides,
        costs.ratio_text or difference,
        _format_cost_cells(change, monthly_costs)[-1] if monthly_costs else "",
    )


def build_category_table(change: FeatureChange) -> Table:
    """Return counts and costs by category, before and after.

    They are per test for one feature, and over all tests for a sum of features.
    """
    sides = (change.before, change.after)
    test_count = change.run_count if change.feature else 1
    categories = {category for side in sides if side for category in side.counts}
    if any(side and side.input_only for side in sides):
        categories.add(OUTPUT)
    rows = [
        _build_category_row(change, category, test_count)
        for category in sort_categories(categories)
    ]
    header = ("Category", "Count before", "Count after", "Cost before", "Cost after", "Change")
    return Table(header, rows, list(_iter_footer_rows(change, test_count))).drop_empty_columns()


def _build_category_row(change: FeatureChange, category: str, test_count: int) -> Row:
    sides = (change.before, change.after)
    counts = [_format_count_cell(side, category, test_count) if side else ABSENT for side in sides]
    if NOT_MEASURED in counts:
        return (category, *counts, "", "", "")
    costs = _format_cost_cells(
        change, CostPair(*(get_cost(side, category).divide_by(test_count) for side in sides))
    )
    # An unchanged value comes from the baseline, so it is not marked as an estimate.
    if counts[0] == counts[1].removeprefix(ESTIMATE_PREFIX) and not costs[2]:
        return (category, counts[0], counts[0], costs[0], costs[0], "")
    return (category, *counts, *costs)


def _iter_footer_rows(change: FeatureChange, test_count: int) -> Iterator[Row]:
    if change.feature:
        yield ("per test", "", "", *_format_cost_cells(change, compute_per_test_costs(change)))
    else:
        yield (
            format_all_tests_label(change),
            "",
            "",
            *_format_cost_cells(change, compute_total_costs(change)),
        )
    if monthly_costs := compute_monthly_costs(change):
        yield ("a month", "", "", *_format_cost_cells(change, monthly_costs))
    if not (change.before and change.after):
        return
    formatters: dict[str, Callable[[Totals], str]] = {
        "calls": lambda side: format_count(Decimal(side.calls) / test_count),
        "without usage": lambda side: format_count(Decimal(side.calls_without_usage) / test_count),
        "cache hit rate": lambda side: format_share_cell(side.cache_hit_rate),
        "output share": lambda side: format_share_cell(
            None if side.input_only else side.output_share
        ),
    }
    for label, format_metric in formatters.items():
        if (before := format_metric(change.before)) != (after := format_metric(change.after)):
            yield (label, before, after, "", "", "")


def build_usage_table(features: Mapping[str, FeatureCost], max_rows: int) -> Table:
    """Return the billed usage of the `max_rows` most expensive features, and totals over all."""
    all_totals = sum_totals(cost.billed for cost in features.values()) or Totals()
    categories = sort_categories([*all_totals.counts, *([OUTPUT] if all_totals.input_only else [])])
    total = sum_billed_totals(features)

    def build_row(label: str, totals: Totals) -> Row:
        counts = (_format_count_cell(totals, category) for category in categories)
        return (label, format_count(totals.calls), *counts, str(get_cost(totals)))

    def get_sort_key(feature: str) -> tuple[bool, bool, Decimal, str]:
        # An unknown cost may be the highest, so it sorts first.
        cost = get_cost(features[feature].billed)
        return features[feature].test_only, cost.is_complete, -cost.usd, feature

    shown_features = sorted(features, key=get_sort_key)[:max_rows]
    costs = (
        ""
        if _format_count_cell(total, category) == NOT_MEASURED
        else str(get_cost(total, category))
        for category in categories
    )
    footer = [("cost", "", *costs, str(get_cost(total)))]
    if len(features) > 1:
        feature_count = sum(not cost.test_only for cost in features.values())
        footer.insert(0, build_row(f"all {format_quantity(feature_count, 'feature')}", total))
    return Table(
        ("Feature", "calls", *categories, "cost"),
        [
            build_row(
                _format_feature_label(feature, features[feature].test_only),
                features[feature].billed,
            )
            for feature in shown_features
        ],
        footer,
    )


def sum_billed_totals(features: Mapping[str, FeatureCost]) -> Totals:
    """Return the sum of the billed totals of `features`, excluding test-only ones."""
    return sum_totals(cost.billed for cost in features.values() if not cost.test_only) or Totals()


def _format_cost_cells(change: FeatureChange, costs: CostPair) -> Row:
    difference = costs.difference
    return (
        str(costs.before) if change.before else ABSENT,
        str(costs.after) if change.after else ABSENT,
        difference.signed_text if difference.usd or not difference.is_complete else "",
    )


def _format_count_cell(totals: Totals, category: str, test_count: int = 1) -> str:
    count = Decimal(totals.counts.get(category, 0)) / max(test_count, 1)
    count_text = format_count(count)
    if totals.input_only and category in OUTPUT_CATEGORIES:
        return LOWER_BOUND_PREFIX + count_text if count else NOT_MEASURED
    if totals.calls_without_usage:
        return LOWER_BOUND_PREFIX + count_text if count else UNKNOWN
    return ESTIMATE_PREFIX + count_text if totals.estimated and count else count_text


def format_share_cell(share: Decimal | None) -> str:
    return ABSENT if share is None else format_percent(share)
