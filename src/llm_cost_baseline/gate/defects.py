"""Cache defects as causes: where a run stops reading the cache, and what a repair would save."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.cache.diagnose import CacheDefect, find_cache_defects
from llm_cost_baseline.cache.simulate import CachePrompt, simulate_cache
from llm_cost_baseline.gate.edits import attach_part_details
from llm_cost_baseline.gate.run_comparison import RunComparison
from llm_cost_baseline.gate.totals import STEADY, Volume, compute_totals, sum_counts
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.categories import CACHE_READ_CATEGORIES, CACHED_CATEGORIES
from llm_cost_baseline.records.request import get_turn_order_key
from llm_cost_baseline.records.verdict import Cause


def find_defects(
    run: Sequence[SimulatedCall], rate_card: RateCard, volume: Volume = STEADY
) -> Iterator[tuple[Cause, int]]:
    """Yield each defect of `run` with its repair's saving at `volume`, and its number of calls."""
    calls = [(call, call.prompt) for call in run if call.prompt]
    calls.sort(key=lambda item: get_turn_order_key(item[1].request))
    for defect in find_cache_defects([prompt for _, prompt in calls]):
        costs: list[Decimal | None] = []
        for side, results in enumerate((defect.before, defect.after)):
            prompts, cold_results = [prompt for _, prompt in calls], results
            if defect.prompts and volume is not STEADY:
                prompts = list(defect.prompts[side])
                cold_results = simulate_cache(prompts, steady=False)
            repaired = [
                call._replace(
                    prompt=prompt, steady=call.build_usage(steady), cold=call.build_usage(cold)
                )
                for (call, _), prompt, steady, cold in zip(
                    calls, prompts, results, cold_results, strict=True
                )
            ]
            costs.append(compute_totals(repaired, rate_card, volume).total_usd)
        saving = None if costs[0] is None or costs[1] is None else costs[0] - costs[1]
        call, prompt = calls[defect.call_indexes[0]]
        yield (
            _build_cause_for_defect(defect, call.call, prompt)._replace(usd=saving),
            len(defect.call_indexes),
        )


def find_new_defects(
    run: RunComparison, rate_card: RateCard, volume: Volume = STEADY
) -> list[Cause]:
    """Return the defects of the current run that the baseline's run had in fewer calls."""
    before, after = run.before_and_after_calls
    if not sum_counts([*before, *after], CACHED_CATEGORIES, STEADY):
        return []
    if not (defects := list(find_defects(after, rate_card, volume))):
        return []
    known = {_get_defect_key(cause): count for cause, count in find_defects(before, rate_card)}
    added_count = max(len(after) - len(before), 0)
    old_digests = {p.digest for c in before if c.prompt for p in c.prompt.request.instructions}
    return [
        # A known tool that is not at the same index in every call has only moved.
        cause._replace(detail="order")
        if (cause.detail, cause.part_kind) == ("text", "tool") and cause.digest in old_digests
        else cause
        for cause, count in defects
        if count > known.get(_get_defect_key(cause), -added_count) + added_count
    ]


def find_shortened_shared_prefix(run: RunComparison) -> list[Cause]:
    """Return a cause if a message that differs between tests now precedes most of a shared one."""
    for before, after in (call[:2] for call in run.calls):
        if not before or not after or not before.prompt or not after.prompt:
            continue
        (index, shared), request = after.prompt.measure_shared_prefix(), after.prompt.request
        old_reads, new_reads = (
            sum_counts([c], CACHE_READ_CATEGORIES, STEADY) for c in (before, after)
        )
        old_shared = min(before.prompt.measure_shared_prefix()[1], after.prompt.offsets[-1])
        # Shorter instructions lower the reads too, and lose nothing.
        old_start, start = (
            p.offsets[len(p.request.instructions)] for p in (before.prompt, after.prompt)
        )
        lost = int(min(old_shared - shared, old_reads - new_reads)) - max(old_start - start, 0)
        shared_messages = sum(part.shared_token_count for part in before.prompt.request.messages)
        if (
            len(request.instructions) <= index < len(request.parts)
            and 2 * lost > shared_messages > 0
        ):
            part, offset = (
                request.parts[index],
                after.call.get_part_metadata(index).timestamp_offset,
            )
            cause = Cause(
                "varies", part.name, "", lost, part.volatility or "text", value_offset=offset
            )
            return [attach_part_details(cause, after.call, index)]
    return []


def _get_defect_key(cause: Cause) -> tuple[str, str]:
    return cause.kind, cause.subject if cause.kind == "varies" else ""


def _build_cause_for_defect(defect: CacheDefect, call: Call, prompt: CachePrompt) -> Cause:
    part, metadata = (
        prompt.request.parts[defect.part_index],
        call.get_part_metadata(defect.part_index),
    )
    sizes = prompt.rules.min_prefix_tokens, defect.lost_read_token_count
    cause = attach_part_details(Cause(defect.kind, part.name, *sizes), call, defect.part_index)
    if defect.kind != "varies":
        is_implicit = defect.kind == "unmarked" and prompt.rules.implicit_ttl
        return cause._replace(detail="breakpoint" if is_implicit else "")
    values = (
        c for c in metadata.chunks if c.value_kind and c.token_count >= part.shared_token_count
    )
    value, offset = next(values, None), metadata.timestamp_offset
    detail = part.volatility or (value.value_kind if value else "order")
    if offset is None and value and detail != "text":
        offset = value.value_offset
    return cause._replace(detail=detail, value_offset=offset)
