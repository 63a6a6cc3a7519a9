"""Costs for display: estimates are marked, and an unknown cost is never shown as a number."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.pricing.accumulator import combine_totals
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.verdict import FeatureChange, FeatureCost
from llm_cost_baseline.report.escaping import mark_as_literal
from llm_cost_baseline.util.formatting import (
    MIN_SHOWN_USD,
    format_monthly_usd,
    format_relative_change,
    format_usd,
)

ESTIMATE_PREFIX = "~"
LOWER_BOUND_PREFIX = ">="
UNKNOWN = "unknown"
_MAX_LISTED_REBASES = 5


class Cost(NamedTuple):
    """A dollar amount, and whether it is a lower bound, an estimate or monthly."""

    usd: Decimal = Decimal(0)
    # False for a lower bound: some calls had no usage or no rate.
    is_complete: bool = True
    is_estimated: bool = False
    is_monthly: bool = False

    def __str__(self) -> str:
        return self._format_amount(ESTIMATE_PREFIX if self.is_estimated and self.usd else "")

    @property
    def sentence_text(self) -> str:
        """The amount for use in a sentence, with "at least" instead of ">="."""
        return str(self).replace(LOWER_BOUND_PREFIX, "at least ")

    @property
    def signed_text(self) -> str:
        """The amount with its sign, for a difference."""
        return self._format_amount("+" if self.usd > 0 else "")

    def _format_amount(self, prefix: str) -> str:
        amount_text = (format_monthly_usd if self.is_monthly else format_usd)(self.usd)
        if self.is_complete:
            return amount_text if abs(self.usd) < MIN_SHOWN_USD else prefix + amount_text
        bound = LOWER_BOUND_PREFIX + prefix.removeprefix(ESTIMATE_PREFIX)
        return bound + amount_text if self.usd >= MIN_SHOWN_USD else UNKNOWN

    def divide_by(self, test_count: int | Decimal) -> "Cost":
        """Return the cost per test, for `test_count` tests."""
        return self._replace(usd=self.usd / max(test_count, 1))

    def subtract(self, before: "Cost") -> "Cost":
        """Return this cost minus `before`, which is unknown if `before` is a lower bound."""
        if not before.is_complete:
            return Cost(is_complete=False)
        return self._replace(usd=self.usd - before.usd, is_estimated=False)


class CostPair(NamedTuple):
    """A cost before and after a change. The missing side of a new or removed feature is $0."""

    before: Cost
    after: Cost

    @property
    def difference(self) -> Cost:
        return self.after.subtract(self.before)

    @property
    def ratio_text(self) -> str:
        """The relative change, such as "4.3x" or "-50%". Empty if it is zero or unknown."""
        before, after = self.before.usd, self.after.usd
        is_known = self.difference.is_complete and before and after
        return format_relative_change(before, after) if is_known and before != after else ""


def get_cost(totals: Totals | None, category: str | None = None) -> Cost:
    """Return the cost of `totals`, or only that of `category` if it is given."""
    if totals is None:
        return Cost()
    usd = totals.priced_usd if category is None else totals.usd.get(category, Decimal(0))
    return Cost(usd, not (totals.unpriced or totals.calls_without_usage), totals.estimated)


def compute_mean_test_cost(costs: Sequence[FeatureCost]) -> Cost | None:
    """Return the mean cost of one test in `costs`, or None if there is none."""
    totals = sum_totals(cost.expected for cost in costs)
    return get_cost(totals).divide_by(sum(cost.run_count for cost in costs)) if totals else None


def sum_monthly_costs(costs: Sequence[FeatureCost]) -> Cost | None:
    """Return the monthly cost of the `costs` that have a volume, or None if none has."""
    if not (amounts := [cost.monthly_usd for cost in costs if cost.monthly_runs is not None]):
        return None
    usd = sum(filter(None, amounts), Decimal(0))
    return Cost(usd, is_complete=None not in amounts, is_monthly=True)


def compute_total_costs(change: FeatureChange) -> CostPair:
    """Return the cost of all the tests in `change`, before and after."""
    after = get_cost(change.after)
    if change.has_unknown_direction:
        # A part of unknown size may have shrunk, so the remainder is not a lower bound.
        after = Cost(is_complete=False)
    elif change.before and change.after and change.after.input_only > change.before.input_only:
        # Output that is no longer measured is not a saving.
        after = after._replace(is_complete=False)
    return CostPair(get_cost(change.before), after)


def compute_per_test_costs(change: FeatureChange) -> CostPair:
    """Return the mean cost of one test in `change`, before and after."""
    return CostPair(*(side.divide_by(change.run_count) for side in compute_total_costs(change)))


def compute_monthly_costs(change: FeatureChange) -> CostPair | None:
    """Return the monthly cost before and after, or None if the feature has no volume."""
    if change.monthly_runs is None:
        return None

    def scale_to_month(side: Cost, usd: Decimal | None) -> Cost:
        if usd is None or not side.usd:
            usd = side.usd * (change.monthly_runs or 0)
        return side._replace(usd=usd, is_monthly=True)

    before, after = compute_per_test_costs(change)
    return CostPair(
        scale_to_month(before, change.monthly_before), scale_to_month(after, change.monthly_after)
    )


def describe_monthly_rebases(changes: Iterable[FeatureChange]) -> list[str]:
    """Return a note on the features whose monthly cost moves with their set of tests, if any."""
    moves = []
    for change in sorted(changes, key=lambda change: -max(change.monthly_rebase or [0])):
        before, after = map(format_monthly_usd, change.monthly_rebase or [Decimal(0)] * 2)
        if before != after and not change.test_only:
            moves.append(f"{mark_as_literal(change.feature)} {before} -> {after}")
    if len(moves) > _MAX_LISTED_REBASES:
        moves[_MAX_LISTED_REBASES:] = [f"and {len(moves) - _MAX_LISTED_REBASES} more"]
    introduction = "A different set of tests moves the monthly estimate: "
    return [introduction + ", ".join(moves)] if moves else []


def sum_changes(changes: Sequence[FeatureChange]) -> FeatureChange:
    """Combine `changes` into one `Change`, excluding test-only features.

    The monthly amounts cover only the features that have a volume.
    """
    # A feature that differs only by noise contributes the same cost to both sides.
    included_changes = [
        change if change.changed else _replace_after_with_before(change)
        for change in changes
        if not change.test_only
    ]
    monthly_costs = [
        costs for included in included_changes if (costs := compute_monthly_costs(included))
    ]
    if not any(
        included.changed and included.monthly_runs is not None for included in included_changes
    ):
        # A monthly difference of zero would be wrong if the changed features have no volume.
        monthly_costs = []
    return FeatureChange(
        feature="",
        before=sum_totals(included.before for included in included_changes),
        after=sum_totals(included.after for included in included_changes),
        run_count=sum(included.run_count for included in included_changes),
        monthly_runs=sum(included.monthly_runs or 0 for included in included_changes)
        if monthly_costs
        else None,
        monthly_before=sum((costs.before.usd for costs in monthly_costs), Decimal(0)),
        monthly_after=sum((costs.after.usd for costs in monthly_costs), Decimal(0)),
        has_unknown_direction=any(included.has_unknown_direction for included in included_changes),
    )


def _replace_after_with_before(change: FeatureChange) -> FeatureChange:
    return change._replace(
        after=change.before, monthly_after=change.monthly_before, has_unknown_direction=False
    )


def sum_totals(sides: Iterable[Totals | None]) -> Totals | None:
    """Return the sum of `sides`, ignoring None, or None if there is nothing to sum."""
    present_sides = [side for side in sides if side]
    return combine_totals(present_sides) if present_sides else None
