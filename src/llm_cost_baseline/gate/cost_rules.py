"""The cost rules: those that compare a feature's totals before and after."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.cache.simulate import CacheResult
from llm_cost_baseline.gate.comparison import FeatureComparison
from llm_cost_baseline.gate.output_estimate import bills_output, lacks_measured_output
from llm_cost_baseline.gate.run_comparison import CallComparison, RunComparison
from llm_cost_baseline.gate.totals import COLD, STEADY, sum_counts
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    CACHE_READ_CATEGORIES,
    INPUT,
    INPUT_CATEGORIES,
    MIN_TOKEN_INCREASE,
    OUTPUT_CATEGORIES,
    TOKEN_CATEGORIES,
    Count,
    select_input_counts,
    sort_categories,
    sum_categories,
)
from llm_cost_baseline.records.usage import replace_counts, sum_usage_counts
from llm_cost_baseline.records.verdict import Finding, FindingKind

# Losing this fraction of a shared prefix's cache reads is a collapse, whatever it costs.
COLLAPSED_SHARE = Decimal(1) / 3


def check_cost_rules(comparison: FeatureComparison, is_subset: bool) -> Iterator[Finding]:
    """Yield the findings of the cost rules. `is_subset` is true if some tests did not run."""
    if comparison.is_identical:
        return
    yield from _check_cache_collapse(comparison, is_subset)
    for rule in (_check_cache_hit_rate_drop, _check_output_share_increase, _check_category_cost):
        findings = (list(rule(variant)) for variant in comparison.pricing_variants)
        yield from next(filter(None, findings), ())
    yield from _check_added_unmeasured_calls(comparison)


def check_saving(comparison: FeatureComparison, is_subset: bool) -> Iterator[Finding]:
    """Yield a finding if the feature costs less by more than the tolerance and the noise."""
    before, after = comparison.before.total_usd, comparison.after.total_usd
    # In a subset, a missing call may have moved to a test that did not run.
    if not before or not after or (is_subset and not all(c.after for c in comparison.calls)):
        return
    if all(call.has_same_request for call in comparison.calls):
        return  # The code did not cause it, so the next run may not repeat it.
    # A saving in input can hide a later increase in input, however large the output is.
    groups = INPUT_CATEGORIES, comparison.before.usd.keys() - set(INPUT_CATEGORIES)
    if before - after > comparison.min_reported_increase_usd and any(
        _is_saving_significant(comparison, categories) for categories in groups
    ):
        costs = _divide_by_run_count(comparison, before, after)
        yield Finding("baseline-outdated", "saving", before=costs[0], after=costs[1])


def _is_saving_significant(comparison: FeatureComparison, categories: Container[str]) -> bool:
    """Return whether `categories` together cost less by more than their tolerance and noise."""
    costs = {name: usd for name, usd in comparison.before.usd.items() if name in categories}
    tolerated_usd = sum(comparison.limits.get_tolerance(name) * costs[name] for name in costs)
    noise_usd = sum(map(comparison.compute_noise_usd, costs))
    return -comparison.compute_increase_usd(categories) > max(tolerated_usd, noise_usd)


def _check_cache_collapse(comparison: FeatureComparison, is_subset: bool) -> Iterator[Finding]:
    collapsed = []
    for run in (run for run in comparison.runs if not run.is_identical):
        # In a subset, a missing call may have moved to a test that did not run.
        checked_run = run._replace(
            calls=[call for call in run.calls if call.after or not is_subset]
        )
        if _has_cache_collapsed(checked_run) and _did_caching_reduce_cost(
            checked_run.before_and_after_calls[0], comparison
        ):
            collapsed.append(checked_run)
    if collapsed:
        before, after = (
            sum(
                sum_counts(run.before_and_after_calls[side], CACHE_READ_CATEGORIES, STEADY)
                for run in collapsed
            )
            for side in (0, 1)
        )
        tests = tuple(run.pair.node_id for run in collapsed)
        yield Finding("cache-collapse", "reads-lost", tests=tests, before=before, after=after)


def _has_cache_collapsed(run: RunComparison) -> bool:
    """Return whether `run` lost all cache reads, or `COLLAPSED_SHARE` of its shared prefix's."""
    old_reads, new_reads = (
        sum_counts(s, CACHE_READ_CATEGORIES, STEADY) for s in run.before_and_after_calls
    )
    old_input, new_input = (
        sum_counts(side, INPUT_CATEGORIES, STEADY) for side in run.before_and_after_calls
    )
    if new_reads >= old_reads or not new_input or not new_reads:
        return bool(old_reads and new_input and not new_reads)
    old_cold, new_cold = (
        sum_counts(side, CACHE_READ_CATEGORIES, COLD) for side in run.before_and_after_calls
    )
    # The tokens that were cached before the run began, are still sent, and are no longer read.
    shared_reads, lost_reads = old_reads - old_cold, old_reads - new_reads
    lost = min(
        shared_reads - (new_reads - new_cold), lost_reads, new_input - old_input + lost_reads
    )
    has_same_calls = all(call.before and call.after for call in run.calls)
    return has_same_calls and shared_reads > 0 and lost >= COLLAPSED_SHARE * shared_reads


def _did_caching_reduce_cost(calls: Sequence[SimulatedCall], comparison: FeatureComparison) -> bool:
    """Return whether caching made `calls` cheaper at the feature's volume, if it has one."""
    if comparison.volume is None:
        return True
    uncached = []
    for call in calls:
        counts = {INPUT: sum_usage_counts(call.steady, INPUT_CATEGORIES)}
        usage = replace_counts(call.steady, INPUT_CATEGORIES, counts)
        uncached.append(call._replace(steady=usage, cold=usage))
    priced = comparison.pricing_variants[-1]
    cached_usd, uncached_usd = (
        priced.compute_totals(each).priced_usd for each in (calls, uncached)
    )
    return uncached_usd - cached_usd > comparison.limits.floor * cached_usd


def _check_cache_hit_rate_drop(comparison: FeatureComparison) -> Iterator[Finding]:
    before, after = comparison.before.cache_hit_rate, comparison.after.cache_hit_rate
    if (
        before is None
        or after is None
        or (before - after) * 100 <= comparison.limits.cache_share_points
    ):
        return
    noise_usd = sum(
        (comparison.compute_noise_usd(name) ** 2 for name in INPUT_CATEGORIES), Decimal(0)
    )
    if comparison.compute_increase_usd(INPUT_CATEGORIES) > max(
        comparison.min_reported_increase_usd, noise_usd.sqrt()
    ):
        yield Finding("cache-share", "hit-rate", before=before, after=after)


def _check_output_share_increase(comparison: FeatureComparison) -> Iterator[Finding]:
    old_tokens, new_tokens = comparison.sum_counts(OUTPUT_CATEGORIES)
    old_total, new_total = comparison.before.priced_usd, comparison.after.priced_usd
    increase = comparison.compute_increase_usd(OUTPUT_CATEGORIES)
    if (
        not old_total
        or new_tokens <= old_tokens
        or increase <= comparison.min_reported_increase_usd
    ):
        return
    old_usd = sum_categories(comparison.before.usd, OUTPUT_CATEGORIES)
    before, after = old_usd / old_total, (old_usd + increase) / new_total
    # The output's cost, had only the number of its tokens changed.
    grown_usd = old_usd * Decimal(new_tokens) / old_tokens if old_tokens else increase
    points = (min(after, grown_usd / (old_total - old_usd + grown_usd)) - before) * 100
    is_significant = any(
        _is_increase_significant(comparison, category) for category in OUTPUT_CATEGORIES
    )
    if points > comparison.limits.output_share_points and is_significant:
        counts = _divide_by_run_count(comparison, old_tokens, new_tokens)
        yield Finding("output-share", "output-share", before=before, after=after, counts=counts)


def _check_category_cost(comparison: FeatureComparison) -> Iterator[Finding]:
    """Check each category. Without a volume, also check the input with a cold cache."""
    findings = list(_find_category_cost_increases(comparison, "category"))
    # Tokens that only move between input, reads and writes are not reported.
    increase = comparison.compute_increase_usd(INPUT_CATEGORIES)
    input_findings = [finding for finding in findings if finding.subject in INPUT_CATEGORIES]
    if input_findings and increase > comparison.min_reported_increase_usd:
        yield from input_findings
    elif comparison.volume is None:
        runs = [r._replace(calls=list(map(_restore_cold_reads, r.calls))) for r in comparison.runs]
        cold = replace(comparison, runs=runs, volume=COLD)
        cold_increase = cold.compute_increase_usd(INPUT_CATEGORIES) + min(increase, 0)
        if cold_increase > cold.min_reported_increase_usd:
            cold_findings = _find_category_cost_increases(cold, "cold-category")
            yield from (finding for finding in cold_findings if finding.subject in INPUT_CATEGORIES)
    yield from (finding for finding in findings if finding.subject not in INPUT_CATEGORIES)


def _restore_cold_reads(call: CallComparison) -> CallComparison:
    """Return `call` with the cold reads that it lost to an edit but still has in the steady state.

    Such a call sends a second fixed prefix, which production caches like the first.
    """
    before, after = call[:2]
    if not before or not after or call.has_same_request or call.miss:
        return call
    old, steady, cold = (u.line_items[0].counts for u in (before.cold, after.steady, after.cold))
    read_count = round(min(old.get(CACHE_READ, 0), steady.get(CACHE_READ, 0)))
    result = CacheResult({name: round(n) for name, n in select_input_counts(cold).items()})
    if read_count <= result.read_token_count:
        return call
    usage = replace_counts(
        after.cold, INPUT_CATEGORIES, result.increase_reads_to(read_count).counts
    )
    return call._replace(after=after._replace(cold=usage))


def _find_category_cost_increases(
    comparison: FeatureComparison, kind: FindingKind
) -> Iterator[Finding]:
    """Yield each category whose cost increase exceeds its allowance and is significant."""
    for category in sort_categories(comparison.after.usd):
        increase = comparison.compute_increase_usd((category,))
        if increase > comparison.compute_allowance_usd(category) and _is_increase_significant(
            comparison, category
        ):
            usd = comparison.after.usd[category]
            before, after = _divide_by_run_count(comparison, usd - increase, usd)
            yield Finding(
                rule="category-cost",
                kind=kind,
                subject=category,
                before=None if comparison.uses_relative_rates else before,
                after=None if comparison.uses_relative_rates else after,
                counts=_divide_by_run_count(comparison, *comparison.sum_counts((category,))),
                tolerance=comparison.limits.get_tolerance(category),
            )


def _is_increase_significant(comparison: FeatureComparison, category: str) -> bool:
    """Return whether the increase in `category` exceeds noise and `MIN_TOKEN_INCREASE` per call.

    An increase in the price per token is always significant, because neither affects it.
    """
    old_count, new_count = comparison.sum_counts((category,))
    old_usd, new_usd = (side.usd.get(category, 0) for side in (comparison.before, comparison.after))
    rate_increase_usd = (
        Decimal(new_usd) * old_count / new_count - old_usd if old_count and new_count else 0
    )
    if rate_increase_usd > comparison.compute_allowance_usd(category):
        return True
    min_increase = MIN_TOKEN_INCREASE * _count_calls_with_increased_usage(comparison, category)
    if category in TOKEN_CATEGORIES and new_count - old_count < min_increase:
        return False
    if new_usd - old_usd > comparison.compute_noise_usd(category):
        return True
    statistics = (
        comparison.collect_sample_statistics(category) if category in OUTPUT_CATEGORIES else []
    )
    return bool(statistics) and comparison.noise_model.has_per_call_increase(statistics)


def _count_calls_with_increased_usage(comparison: FeatureComparison, category: str) -> int:
    """Return how many calls use more of `category`, or 0 if an added call uses it at all."""
    increased_count = 0
    for call in comparison.calls:
        before, after = (
            sum_counts(filter(None, [side]), (category,), comparison.volume) for side in call[:2]
        )
        if after and not call.before:
            return 0
        increased_count += after > before
    return increased_count


def _check_added_unmeasured_calls(comparison: FeatureComparison) -> Iterator[Finding]:
    """Yield a finding if known tests make more calls, and no response shows what they output."""
    counts: list[Count] = [0, 0]
    tests: dict[str, None] = {}
    for run in comparison.runs:
        # A replacement is the same test only if it repeats one of the removed test's requests.
        if run.pair.is_replacement and not any(call.has_same_request for call in run.calls):
            continue
        for call in run.calls:
            for index, side in enumerate(call[:2]):
                if side and bills_output(side, comparison.rate_card):
                    counts[index] += side.call.sample_share
                    if not call.before and lacks_measured_output(side):
                        tests[run.pair.node_id] = None
    before, after = counts
    if tests and after > before * (1 + comparison.limits.tolerance["default"]):
        yield Finding("call-count", "call-count", tests=tuple(tests), before=before, after=after)


def _divide_by_run_count(
    comparison: FeatureComparison, before: Count, after: Count
) -> tuple[Count, Count]:
    return Decimal(before) / comparison.run_count, Decimal(after) / comparison.run_count
