"""The `budget` rule: limits on a feature's or the project's cost, whatever the baseline has."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.gate.measurement import MeasuredRun
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.records.call import merge_refetched_calls
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, Count, sum_categories
from llm_cost_baseline.records.verdict import FeatureCost, Finding, FindingKind
from llm_cost_baseline.settings import matches_test_pattern


def check_feature_budgets(context: GateContext, feature: str) -> Iterator[Finding]:
    """Yield a finding for each budget of `feature` that is exceeded or cannot be verified."""
    limits = context.settings.get_feature_limits(feature)
    runs = context.select_accepted_runs(feature) if limits.has_budget else []
    if not (passed := [run for run in runs if context.has_passed(run.pair.node_id)]):
        return
    cost = context.compute_cost(feature, runs)
    yield from _check_usd_limit("max-usd", limits.max_usd, [cost])
    yield from _check_usd_limit("max-monthly-usd", limits.max_monthly_usd, [cost])
    hit_rate, min_hit_rate = cost.expected.cache_hit_rate, limits.min_cache_hit_rate
    if min_hit_rate is not None and hit_rate is not None and hit_rate < min_hit_rate:
        yield Finding("budget", "min-cache-hit-rate", before=min_hit_rate, after=hit_rate)
    if limits.max_calls is not None:
        call_counts = {
            run.pair.node_id: len(merge_refetched_calls(call.call for call in run.calls))
            for run in passed
        }
        yield from _check_count_limit("max-calls", limits.max_calls, call_counts)
    if limits.max_input_tokens is not None:
        yield from _check_request_sizes(limits.max_input_tokens, passed)


def check_project_budget(context: GateContext) -> Iterator[Finding]:
    """Yield a finding if the features' monthly total exceeds the top-level `max-monthly-usd`."""
    settings = context.settings
    if settings.max_monthly_usd is None or not context.costs:
        return
    costs = {
        feature: context.compute_cost(feature, runs)
        for feature in sorted({*context.runs, *context.baseline.features})
        if not settings.is_fixture_row(feature) and (runs := context.select_accepted_runs(feature))
    }
    costs = {feature: cost for feature, cost in costs.items() if not cost.test_only}
    monthly = [cost for cost in costs.values() if cost.monthly_runs]
    yield from _check_usd_limit("max-monthly-usd", settings.max_monthly_usd, monthly)
    if excluded := [feature for feature, cost in costs.items() if cost.monthly_runs is None]:
        yield Finding("budget", "no-volume", "warn", subject="\n".join(excluded))


def check_unused_settings(context: GateContext) -> Iterator[Finding]:
    """Yield a finding for each `tests` pattern, volume or budget that applies to no call."""
    session, settings = context.session, context.settings
    for feature, table in settings.features.items() if session.has_unfiltered_session else ():
        has_budget = settings.get_feature_limits(feature).has_budget
        finding = Finding("budget", "empty-pattern", feature=feature)
        if not has_budget:
            finding = finding._replace(rule="calls-vanished", severity="warn")
        patterns = [
            pattern
            for pattern in table.tests
            if not any(matches_test_pattern(pattern, test) for test in session.samples)
        ]
        yield from (finding._replace(subject=pattern) for pattern in patterns)
        is_used = feature in context.runs or context.select_accepted_runs(feature)
        if (has_budget or table.monthly_runs) and context.costs and not (patterns or is_used):
            # Another suite may share the settings, so only a feature that this one had can fail.
            tests = context.baseline.features.get(feature, {}).keys()
            is_renamed = not tests.isdisjoint(context.matching.baseline_ids.values())
            yield finding._replace(
                kind="unused-feature", severity=finding.severity if is_renamed else "warn"
            )


def _check_usd_limit(
    kind: FindingKind, limit: Decimal | None, costs: Sequence[FeatureCost]
) -> Iterator[Finding]:
    """Compare the sum of `costs` with `limit`: for one test under "max-usd", or else monthly."""
    if limit is None:
        return
    priced_usd = sum(
        c.expected.priced_usd * (1 if kind == "max-usd" else c.monthly_runs or 0) / c.run_count
        for c in costs
    )
    if priced_usd > limit:
        yield Finding("budget", kind, before=limit, after=priced_usd)
    elif any(cost.expected_usd is None for cost in costs):
        yield Finding("budget", "unverified", subject=kind)
    elif any(cost.expected.input_only or cost.expected.calls_without_usage for cost in costs):
        yield Finding("budget", "lower-bound", "warn", subject=kind)


def _check_count_limit(
    kind: FindingKind, limit: int, counts_by_test: Mapping[str, Count]
) -> Iterator[Finding]:
    tests = [test for test, count in counts_by_test.items() if count > limit]
    if tests := sorted(tests, key=lambda test: -counts_by_test[test]):
        largest = counts_by_test[tests[0]]
        yield Finding(
            "budget", kind, tests=tuple(tests), subject=tests[0], before=limit, after=largest
        )


def _check_request_sizes(limit: int, runs: Sequence[MeasuredRun]) -> Iterator[Finding]:
    sizes = {
        run.pair.node_id: max(
            sum_categories(call.steady.line_items[0].counts, INPUT_CATEGORIES) for call in run.calls
        )
        for run in runs
    }
    yield from _check_count_limit("max-input-tokens", limit, sizes)
    if unknown := tuple(r.pair.node_id for r in runs if any(map(_has_unknown_size, r.calls))):
        yield Finding("budget", "unverified", tests=unknown, subject="max-input-tokens")


def _has_unknown_size(call: SimulatedCall) -> bool:
    if call.prompt is None:
        return call.call.lacks_usage and not call.call.has_billed_input
    return not call.calibration and any(part.has_unknown_size for part in call.prompt.request.parts)
