"""The usage that reports show for a call whose own billed usage does not describe its request.

No rule reads these estimates: the rules compare simulated cache states.
"""

from collections.abc import Sequence

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.cache.simulate import (
    CachePrompt,
    simulate_both_states,
    simulate_cache,
)
from llm_cost_baseline.records.categories import CACHE_READ
from llm_cost_baseline.records.usage import Usage

# A read that exceeds the simulated one by this factor shows a warm cache, not an inexact size.
_WARM_READ_RATIO = 1.05


def add_usage_estimates(run: Sequence[SimulatedCall]) -> list[SimulatedCall]:
    """Return `run` with the `estimated_usage` of each call set."""
    results = []
    for simulated, estimate in zip(run, _estimate_usages(run), strict=True):
        call = simulated.call
        if estimate is not call.metadata.estimated_usage:
            call = call._replace(metadata=call.metadata._replace(estimated_usage=estimate))
        results.append(simulated if call is simulated.call else simulated._replace(call=call))
    return results


def _estimate_usages(run: Sequence[SimulatedCall]) -> list[Usage | None]:
    """Return an estimate for each call of `run`, or None where the billed usage applies.

    A replayed call is estimated from the cache state that its recording started with.
    """
    estimates = [call.steady if call.call.is_size_only else None for call in run]
    if not any(call.is_estimated or call.call.metadata.regenerated_digests for call in run):
        return estimates
    prompts = {
        index: (call.prompt, recording)
        for index, call in enumerate(run)
        if call.prompt and (recording := _get_recorded_prompt(call))
    }
    # Of equal calls, the one that wrote the cache comes first.
    indexes = sorted(
        prompts, key=lambda i: (len(prompts[i][0].request.messages), _count_billed_reads(run[i]))
    )
    results = simulate_both_states([prompts[index][0] for index in indexes])
    recorded_results = simulate_cache([prompts[index][1] for index in indexes], steady=False)
    for index, (steady, cold), recorded_cold in zip(
        indexes, results, recorded_results, strict=True
    ):
        (prompt, recording), reads = prompts[index], _count_billed_reads(run[index])
        call, unchanged_size = run[index], _count_unchanged_prefix_tokens(recording, prompt)
        has_lost_reads = reads > _WARM_READ_RATIO * max(steady.read_token_count, unchanged_size)
        if not (call.is_estimated or (call.call.metadata.regenerated_digests and has_lost_reads)):
            continue
        result = steady if reads > _WARM_READ_RATIO * recorded_cold.read_token_count else cold
        is_still_readable = result.read_token_count < reads <= _WARM_READ_RATIO * unchanged_size
        if is_still_readable and prompt.breakpoints == recording.breakpoints:
            result = result.increase_reads_to(reads)
        estimates[index] = call.build_usage(result)
    return estimates


def _count_billed_reads(call: SimulatedCall) -> int:
    return round(call.call.usage.line_items[0].counts.get(CACHE_READ, 0))


def _get_recorded_prompt(call: SimulatedCall) -> CachePrompt | None:
    """Return the prompt that `call`'s usage was billed for, assuming that no value varied in it."""
    if call.calibration is None or call.call.estimated:
        return None
    prompt = call.calibration.billed
    request = call.call.metadata.recorded_request
    if request is None or len(request.parts) != len(prompt.request.parts):
        request = prompt.request
    parts = [part._replace(volatility="", value_lifetime="") for part in request.parts]
    return prompt._replace(request=request.replace_parts(parts)._replace(value_variants=()))


def _count_unchanged_prefix_tokens(recording: CachePrompt, prompt: CachePrompt) -> int:
    """Return the number of leading tokens of `recording` that `prompt` sends unchanged."""
    recorded, request = recording.request, prompt.request
    if (recorded.pricing_key, recorded.settings) != (request.pricing_key, request.settings):
        return 0
    end = min((position - 1 for position, _ in request.value_variants), default=None)
    position = 0
    for recorded_part, part in zip(recorded.parts, request.parts[:end], strict=False):
        if recorded_part.digest != part.digest or part.volatility:
            break
        position += 1
    return recording.offsets[position]
