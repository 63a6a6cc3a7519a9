"""Priced totals of simulated calls, in a cache state or at a monthly volume."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import TypeAlias

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.pricing.accumulator import CostAccumulator
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.providers.cache_rules import get_ttl_seconds
from llm_cost_baseline.records.call import merge_refetched_calls
from llm_cost_baseline.records.categories import INPUT, OUTPUT, Count
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.usage import Usage, replace_counts, sum_usage_counts
from llm_cost_baseline.records.verdict import FeatureCost
from llm_cost_baseline.settings import FeatureLimits

# Runs per month, which decides how often a run finds the cache expired. None is never.
Volume: TypeAlias = int | None
STEADY, COLD = None, 0
_SECONDS_PER_MONTH = 365 * 86_400 // 12


def compute_totals(
    calls: Iterable[SimulatedCall],
    rate_card: RateCard,
    volume: Volume,
    limits: FeatureLimits | None = None,
) -> Totals:
    """Return the expected counts and costs of `calls` at `volume`, with `limits`' extra tokens."""
    accumulator, is_input_only = CostAccumulator(rate_card), False
    has_extra_tokens = bool(limits and (limits.extra_input_tokens or limits.extra_output_tokens))
    for call in calls:
        is_input_only |= call.is_input_only
        for usage, weight in _iter_weighted_usages(call, volume):
            accumulator.add_usage(
                _add_extra_tokens(usage, limits) if limits and has_extra_tokens else usage,
                call.is_estimated or has_extra_tokens,
                weight,
                prompt_tokens=call.rate_band_tokens,
            )
    return accumulator.compute_totals()._replace(input_only=is_input_only)


def sum_counts(calls: Iterable[SimulatedCall], categories: Container[str], volume: Volume) -> Count:
    """Return the expected count of `categories` in `calls` at `volume`."""
    usages = (item for call in calls for item in _iter_weighted_usages(call, volume))
    return sum([weight * sum_usage_counts(usage, categories) for usage, weight in usages])


def compute_monthly_usd(totals: Totals, run_count: int, monthly_runs: int | None) -> Decimal | None:
    """Scale `totals`, which cover `run_count` runs, to a month. Return None if that is unknown."""
    usd = totals.total_usd
    return None if monthly_runs is None or usd is None else usd * monthly_runs / run_count


def compute_feature_cost(
    calls: Sequence[SimulatedCall], run_count: int, limits: FeatureLimits, rate_card: RateCard
) -> FeatureCost:
    """Return the cost of a feature whose `run_count` runs make `calls`, for every report."""
    simulated = {id(call.call): call for call in calls}
    # Several tests may have fetched the same usage.
    if len(unique := merge_refetched_calls(call.call for call in calls)) < len(calls):
        calls = [simulated.get(id(c)) or SimulatedCall(c, c.usage, c.usage) for c in unique]
    billed = [
        call._replace(
            steady=call.call.reported_usage,
            is_estimated=call.call.is_reported_as_estimate,
            is_input_only=call.call.is_size_only,
        )
        for call in calls
    ]
    steady, volume = compute_totals(calls, rate_card, STEADY, limits), limits.monthly_runs
    expected = steady if volume is None else compute_totals(calls, rate_card, volume, limits)
    return FeatureCost(
        run_count=run_count,
        billed=compute_totals(billed, rate_card, STEADY),
        steady=steady,
        expected=expected,
        monthly_runs=volume,
        monthly_usd=compute_monthly_usd(expected, run_count, volume),
        test_only=limits.test_only,
    )


def _add_extra_tokens(usage: Usage, limits: FeatureLimits) -> Usage:
    """Return `usage` with the extra tokens of `limits`. A call without output gets none."""
    counts = usage.line_items[0].counts
    extra = {INPUT: limits.extra_input_tokens}
    extra |= {OUTPUT: limits.extra_output_tokens} if OUTPUT in counts else {}
    return replace_counts(usage, extra, {c: max(counts.get(c, 0) + n, 0) for c, n in extra.items()})


def _iter_weighted_usages(call: SimulatedCall, volume: Volume) -> Iterator[tuple[Usage, Count]]:
    """Yield the call's usage in each cache state, weighted by that state's probability.

    Runs arrive as a Poisson process, and one finds the cache expired if none came within the TTL.
    """
    share = call.call.sample_share
    if not volume or call.cold is call.steady:
        yield call.steady if volume is None else call.cold, share
        return
    ttl_seconds = get_ttl_seconds(
        call.prompt and call.prompt.request, call.prompt and call.prompt.breakpoints
    )
    runs_per_ttl = (
        volume
        * ttl_seconds
        / _SECONDS_PER_MONTH
        / (call.prompt.partition_count if call.prompt else 1)
    )
    expiry_probability = Decimal(f"{math.exp(-runs_per_ttl):.9f}")
    yield call.steady, share * (1 - expiry_probability)
    yield call.cold, share * expiry_probability
