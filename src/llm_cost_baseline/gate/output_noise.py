"""Removal of sampling noise from a reported change, so that it never shows as a dollar amount."""

from dataclasses import replace
from decimal import Decimal

from llm_cost_baseline.gate.comparison import FeatureComparison
from llm_cost_baseline.gate.run_comparison import CallComparison, RunComparison
from llm_cost_baseline.records.categories import OUTPUT_CATEGORIES


def remove_output_noise(comparison: FeatureComparison) -> FeatureComparison:
    """Return `comparison` with the new responses on both sides, if they differ only by noise.

    The before side is adjusted, so that the after side stays the feature's one cost.
    """
    if not any(call.is_fresh for call in comparison.calls) or comparison.is_within_noise():
        return comparison
    has_noisy_call_count = all(
        abs(Decimal(comparison.compute_increase_usd((name,)))) <= comparison.compute_noise_usd(name)
        for name in {*comparison.before.usd, *comparison.after.usd}
    )
    runs = [
        _equalize_call_count(run) if has_noisy_call_count and _has_varying_call_count(run) else run
        for run in comparison.runs
    ]
    runs = [run._replace(calls=list(map(_equalize_output, run.calls))) for run in runs]
    adjusted = replace(comparison, runs=runs)
    old, new = (each.pricing_variants[-1] for each in (comparison, adjusted))
    is_noise = all(
        abs(new.before.usd.get(name, 0) - old.before.usd.get(name, Decimal(0)))
        <= old.compute_noise_usd(name)
        for name in OUTPUT_CATEGORIES
    )
    return adjusted if is_noise else comparison


def _has_varying_call_count(run: RunComparison) -> bool:
    spreads = run.pair.before.spread.values() if run.pair.before else ()
    return any(spread.per_call for spread in spreads) and any(c.is_fresh for c in run.calls)


def _equalize_call_count(run: RunComparison) -> RunComparison:
    calls = []
    for each in run.calls:
        if after := each.after:
            before = each.before or after
            call = before.call._replace(sample_share=after.call.sample_share)
            calls.append(each._replace(before=before._replace(call=call)))
    return run._replace(calls=calls)


def _equalize_output(call: CallComparison) -> CallComparison:
    before, after = call[:2]
    if not before or not after or before is after or not (call.is_fresh or call.has_new_estimate):
        return call
    return call._replace(before=before.replace_output(after.output_counts))
