"""One comparison in a report: its changed features, their causes and their costs."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

from llm_cost_baseline.records.categories import OUTPUT_CATEGORIES, sum_categories
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.verdict import FeatureChange, Finding
from llm_cost_baseline.report.causes import (
    CauseGroup,
    group_by_cause,
    merge_and_sort_causes_by_cost,
    select_reported_causes,
)
from llm_cost_baseline.report.costs import (
    compute_monthly_costs,
    compute_per_test_costs,
    compute_total_costs,
    sum_changes,
)
from llm_cost_baseline.report.escaping import (
    mark_as_literal,
)
from llm_cost_baseline.report.findings import format_cause
from llm_cost_baseline.report.tables import format_all_tests_label
from llm_cost_baseline.util.formatting import format_count, format_quantity

INPUT_ONLY = "input only"
RULE_PHRASES = {
    "cache-collapse": "lost its prompt cache",
    "cache-share": "has a lower cache hit rate",
    "output-share": "has a higher output share",
    "category-cost": "costs more",
    "call-count": "makes more calls",
    "unpriced": "uses a model or tier with no price",
    "unmetered": "made calls with unknown usage",
    "calls-vanished": "is missing calls",
    "budget": "violated its budget",
    "stale-recording": "has a change that no response reflects",
    "prompt-edited": "has an edited prompt",
    "baseline-outdated": "has an outdated baseline",
    "new-feature": "has no baseline",
    "cache-waste": "wastes its prompt cache",
    "prompt-not-covered": "does not send a prompt that this branch edits",
}


class Section:
    """One comparison: the session with its baseline, or that baseline with the base branch's."""

    def __init__(self, changes: Sequence[FeatureChange], findings: Sequence[Finding] = ()) -> None:
        self._all_changes = changes = sorted(
            changes, key=_compute_absolute_monthly_change, reverse=True
        )
        rank = {change.feature: index for index, change in enumerate(changes)}
        findings = sorted(findings, key=lambda finding: rank.get(finding.feature, -1))
        self.groups: list[CauseGroup] = group_by_cause(findings, changes)
        # The first failure of each feature that has one.
        self.failures: dict[str, Finding] = {}
        for finding in findings:
            if finding.severity == "fail":
                self.failures.setdefault(finding.feature, finding)
        # The features that get a row: failures first, then by descending monthly change.
        self.changes = sorted(
            (change for change in changes if change.changed or change.feature in self.failures),
            key=lambda change: (change.feature not in self.failures, change.test_only),
        )

    @cached_property
    def production_changes(self) -> list[FeatureChange]:
        """The reported changes, excluding test-only features."""
        return [change for change in self.changes if not change.test_only]

    @cached_property
    def total(self) -> FeatureChange | None:
        """The sum over all features, or None if fewer than two production features are reported."""
        return sum_changes(self._all_changes) if len(self.production_changes) > 1 else None

    def summarize_main_cause(self, change: FeatureChange) -> str:
        """Return a short phrase for the main cause of `change`."""
        failure = self.failures.get(change.feature)
        if causes := select_reported_causes(change) or merge_and_sort_causes_by_cost(
            failure.causes if failure else ()
        ):
            other_count = len(causes) - 1
            return format_cause(causes[0]) + (f", and {other_count} more" if other_count else "")
        if failure:
            return RULE_PHRASES.get(failure.rule, "violated a rule")
        test_counts = {"added": change.tests_added, "removed": change.tests_removed}
        tests = [
            f"{format_quantity(count, 'test')} {action}"
            for action, count in test_counts.items()
            if count
        ]
        if tests and change.before and change.after:
            return ", ".join(tests)
        return describe_direction(change).removeprefix("is ").removeprefix("was ")

    def format_costs(self, *, include_monthly: bool = True) -> str:
        """Return the section's costs: "$0.02 -> ~$0.09 per test (4.5x, +$13,800 a month)"."""
        change = self.total or self.production_changes[0]
        costs = compute_total_costs(change) if self.total else compute_per_test_costs(change)
        if change.before and change.after and str(costs.before) != str(costs.after):
            amounts = f"{costs.before.sentence_text} -> {costs.after.sentence_text}"
        else:
            amounts = (costs.after if change.after else costs.before).sentence_text
        scope = f"for {format_all_tests_label(change)}" if self.total else "per test"
        return f"{amounts} {scope}" + format_parenthetical(
            costs.ratio_text,
            "from an empty cache" if change.is_cold_cache else "",
            self._format_monthly_difference(change) if include_monthly else "",
            "estimated" if costs.after.is_estimated else "",
            describe_unmeasured_output(change.before, change.after),
        )

    def describe_changes(self, qualifier: str = "", *, include_monthly: bool = True) -> str:
        """Return a sentence on which features changed and by how much, or "" if none did."""
        if not self.production_changes:
            return "only test-only features changed." if self.changes else ""
        directions = set(map(describe_direction, self.production_changes))
        if len(self.production_changes) == 1:
            clause = f"{mark_as_literal(self.production_changes[0].feature)} {directions.pop()}"
        else:
            verb = _PLURAL_PHRASES.get(" and ".join(directions), "changed")
            clause = f"{format_quantity(len(self.production_changes), 'feature')} {verb}"
        return f"{clause}{qualifier}, {self.format_costs(include_monthly=include_monthly)}."

    def format_increase(self) -> str:
        """Return the cost increase with its unit, or "" if the cost does not increase."""
        if not self.production_changes:
            return ""
        change = self.total or self.production_changes[0]
        monthly_costs, difference = (
            compute_monthly_costs(change),
            compute_total_costs(change).difference,
        )
        if monthly_costs and monthly_costs.difference.usd > 0:
            return f"{monthly_costs.difference.sentence_text} a month"
        if difference.usd <= 0:
            return ""
        if self.total:
            return f"{difference.sentence_text} for {format_all_tests_label(change)}"
        return f"{difference.divide_by(change.run_count).sentence_text} per test"

    def _format_monthly_difference(self, change: FeatureChange) -> str:
        monthly_costs = compute_monthly_costs(change)
        if not (
            monthly_costs and monthly_costs.difference.is_complete and monthly_costs.difference.usd
        ):
            return ""
        is_partial = any(other.monthly_runs is None for other in self.production_changes)
        scope = " where a volume is set" if is_partial else ""
        return f"{monthly_costs.difference.signed_text} a month{scope}"


_PLURAL_PHRASES = {
    "is new": "are new",
    "was removed": "were removed",
    "costs more": "cost more",
    "costs less": "cost less",
}


def _compute_absolute_monthly_change(change: FeatureChange) -> Decimal:
    monthly_costs = compute_monthly_costs(change)
    return abs(monthly_costs.difference.usd) if monthly_costs else Decimal(0)


def has_cost_or_count_change(change: FeatureChange) -> bool:
    """Return whether `change` alters any count or cost. A rewording, for example, does not."""
    before, after = change.before, change.after
    if change.has_unknown_direction or not (before and after):
        return True
    return (before.counts, before.usd) != (after.counts, after.usd)


def describe_direction(change: FeatureChange) -> str:
    """Return a verb phrase for `change`, such as "costs more" or "is new"."""
    if change.before is None:
        return "is new"
    if change.after is None:
        return "was removed"
    difference = compute_total_costs(change).difference
    if difference.usd > 0:
        return "costs more"
    if not difference.is_complete:
        return "has an unknown cost"
    return "costs less" if difference.usd else "costs the same"


def describe_omitted_groups(groups: Sequence[CauseGroup]) -> str:
    failed_count = sum(group.has_failure for group in groups)
    return (
        f"Not shown: {format_quantity(len(groups), 'more cause')}"
        f"{f', {format_count(failed_count)} failing' if failed_count else ''}."
    )


def describe_unmeasured_output(*sides: Totals | None) -> str:
    """Return a note if some or all calls in `sides` have no measured output, or else ""."""
    input_only_sides = [side for side in sides if side and side.input_only]
    if not input_only_sides:
        return ""
    is_partial = all(sum_categories(side.counts, OUTPUT_CATEGORIES) for side in input_only_sides)
    return "some output not measured" if is_partial else INPUT_ONLY


def format_parenthetical(*notes: str) -> str:
    """Join the non-empty `notes` in parentheses, or return "" if there are none."""
    return f" ({', '.join(filter(None, notes))})" if any(notes) else ""
