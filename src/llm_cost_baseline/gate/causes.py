"""Exact decomposition of a run's change in cost into causes.

The differences are applied in a fixed order, and the run is priced after each. The amounts
therefore sum to the change. The interaction of two differences belongs to the later one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import TypeAlias

from llm_cost_baseline.cache.cache_model import SimulatedCall, simulate_run
from llm_cost_baseline.gate import transition as steps
from llm_cost_baseline.gate.defects import find_shortened_shared_prefix
from llm_cost_baseline.gate.run_comparison import CallComparison, RunComparison
from llm_cost_baseline.gate.transition import CallTransition, Step
from llm_cost_baseline.providers.request_fields import get_request_field
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, MIN_TOKEN_INCREASE, Count
from llm_cost_baseline.records.usage import sum_usage_counts
from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.util.grouping import group_by

PriceFunction: TypeAlias = Callable[[Sequence[SimulatedCall]], Decimal]
# The cache defects that can explain each step's amount.
_DEFECT_KINDS = {
    steps.BREAKPOINTS: ("unmarked", "stuck"),
    steps.CONTENT: ("varies", "rewritten", "unmarked", "stuck"),
    steps.MINIMUM: ("short",),
}


def decompose_cost_change(
    run: RunComparison,
    transitions: Sequence[CallTransition],
    new_defects: Sequence[Cause],
    price: PriceFunction,
) -> list[Cause]:
    """Return the causes of the change in `run`, with amounts that sum to it by `price`."""
    edits = [edit.cause for transition in transitions for edit in transition.edits]
    defects = new_defects or find_shortened_shared_prefix(run)
    causes = [cause._replace(usd=Decimal(0)) for cause in (*edits, *defects)]
    edit_steps: list[Step] = list({cause[:2]: None for cause in sorted(edits, key=_get_sort_key)})
    is_short = any(defect.kind == "short" for defect in defects)
    for step, usd, token_change in _iter_step_cost_changes(
        run, transitions, edit_steps, is_short, price
    ):
        if step in edit_steps:
            candidates = [i for i, cause in enumerate(edits) if cause[:2] == step][:1]
        else:
            candidates = _find_cause_indexes_for_step(step, usd, token_change, causes, run)
        if not candidates:
            causes.append(_build_cause_for_step(step, run, transitions)._replace(usd=Decimal(0)))
        amounts = {i: causes[i].usd or Decimal(0) for i in candidates or [len(causes) - 1]}
        index = max(amounts, key=lambda i: abs(amounts[i]))
        causes[index] = causes[index]._replace(usd=amounts[index] + usd)
    # A marker that could be added is a possible saving, unless its absence has raised the cost.
    return [cause for cause in causes if cause.usd or cause.kind not in ("unmarked", "stuck")]


def merge_causes(causes: Iterable[Cause], run_count: int) -> tuple[Cause, ...]:
    """Return each cause once, with its amount for one run and a part's mean size in a call."""
    merged = []
    for group in group_by(causes, lambda c: c[:4] if c.kind == "setting" else c[:2]).values():
        cause = max(group, key=lambda each: each.usd or 0)
        if cause.kind == "part":
            before, after = sum(int(c.before) for c in group), sum(int(c.after) for c in group)
            cause = cause._replace(
                before=round(before / len(group)), after=round(after / len(group))
            )
        amounts = [each.usd for each in group if each.usd is not None]
        merged.append(cause._replace(usd=sum(amounts, Decimal(0)) / run_count if amounts else None))
    merged.sort(key=lambda c: (c.subject != "model", -(c.usd or 0), c.kind == "part", c.subject))
    return tuple(merged)


def _get_sort_key(edit: Cause) -> tuple[bool, bool, bool]:
    """Parts grow before others shrink, so that moved text stays above the cache minimum."""
    is_part = edit.kind == "part"
    return edit[:2] != steps.MODEL, is_part, is_part and int(edit.after) < int(edit.before)


def _iter_step_cost_changes(
    run: RunComparison,
    transitions: Sequence[CallTransition],
    edit_steps: Sequence[Step],
    is_short: bool,
    price: PriceFunction,
) -> Iterator[tuple[Step, Decimal, Count]]:
    """Yield each step that changes the cost, with its amount and its change in input tokens."""
    calls, after = run.before_and_after_calls
    usd, final_usd = price(calls), price(after)
    bands = [each.rate_band_tokens for each in transitions if each.comparison.after]
    if any(bands):
        after = [c._replace(rate_band_tokens=band) for c, band in zip(after, bands, strict=True)]
    pinned_usd = price(after) if any(bands) else final_usd
    pending = {step for each in transitions for step in each.steps}
    pending |= {steps.MINIMUM} if is_short else set()
    pending |= {steps.BILLED_READS} if any(call.miss for call in run.calls) else set()
    applied: set[Step] = set() if is_short else {steps.MINIMUM}
    for step in (
        *(steps.REMOVED_CALLS, *edit_steps, steps.BREAKPOINTS, steps.CONTENT, steps.MINIMUM),
        *(steps.ADDED_CALLS, steps.OUTPUT, steps.BILLED_SIZE, steps.BILLED_READS),
    ):
        applied.add(step)
        if step not in pending:
            continue
        pending.remove(step)
        old_calls, old_usd = calls, usd
        calls = _simulate_steps(transitions, applied) if pending else after
        if (usd := price(calls) if pending else pinned_usd) != old_usd:
            yield step, usd - old_usd, _count_input_tokens(calls) - _count_input_tokens(old_calls)
    if final_usd != usd:
        yield steps.RATE_BAND if any(bands) else steps.BILLED_SIZE, final_usd - usd, 0


def _simulate_steps(
    transitions: Sequence[CallTransition], applied: set[Step]
) -> list[SimulatedCall]:
    """Return the run with the `applied` steps taken. A call that is taken as billed stays so."""
    calls = [
        (call, each.comparison)
        for each in transitions
        if (call := each.build_call_with_steps(applied))
    ]
    simulated = zip(calls, simulate_run([call for call, _ in calls]), strict=True)
    return [call if comparison.is_billed else new for (call, comparison), new in simulated]


def _count_input_tokens(calls: Sequence[SimulatedCall]) -> Count:
    return sum(sum_usage_counts(call.steady, INPUT_CATEGORIES) for call in calls)


def _find_cause_indexes_for_step(
    step: Step, usd: Decimal, token_change: Count, causes: Sequence[Cause], run: RunComparison
) -> list[int]:
    """Return the indexes of the known `causes` that the amount of `step` follows from."""
    for kind in _DEFECT_KINDS.get(step, ()) if usd > 0 else ():
        if indexes := [index for index, cause in enumerate(causes) if cause.kind == kind]:
            return indexes
    parts = [index for index, cause in enumerate(causes) if cause.kind == "part"]
    settings = [index for index, cause in enumerate(causes) if cause.kind == "setting"]
    outputs = [i for i in settings if get_request_field(causes[i].subject).effect == "output"]
    if step == steps.OUTPUT:
        return outputs
    if step == steps.BILLED_SIZE and not any(map(_has_gateway_breakpoint_change, run.calls)):
        # The error in an edit's estimated size belongs to the edit, if it is no larger.
        growth = sum(abs(int(causes[i].after) - int(causes[i].before)) for i in parts)
        is_size_error = abs(int(token_change)) <= growth + MIN_TOKEN_INCREASE * len(run.calls)
        return (parts if is_size_error else []) or outputs
    return parts or settings if step in (steps.CONTENT, steps.MINIMUM) else []


def _has_gateway_breakpoint_change(call: CallComparison) -> bool:
    sides = [side.calibration for side in call[:2] if side]
    changes = {bool(c.estimated.breakpoints) - bool(c.billed.breakpoints) for c in sides if c}
    return len(changes) > 1


def _build_cause_for_step(
    step: Step, run: RunComparison, transitions: Sequence[CallTransition]
) -> Cause:
    """Return a cause of its own for the amount of `step`."""
    fresh = [call for call in run.calls if call.is_fresh]
    if step in (steps.REMOVED_CALLS, steps.ADDED_CALLS):
        return Cause("calls")
    if step == steps.RATE_BAND:
        return Cause("long-context", after=max(each.threshold_tokens or 0 for each in transitions))
    if step in (steps.BILLED_SIZE, steps.BILLED_READS):
        reasons = [call.after.call.usage.miss_reason for call in fresh if call.after]
        if reason := next(filter(None, reasons), ""):
            return Cause("diagnosed", detail=reason)
        if step == steps.BILLED_READS or any(map(_has_gateway_breakpoint_change, fresh)):
            return Cause(min((call.miss for call in fresh if call.miss), default="unpredicted"))
        is_edited_usage = any(call.is_billed for call in run.calls) and not fresh
        return Cause("edited-counts" if is_edited_usage else "billed-size")
    if step == steps.OUTPUT:
        return Cause("output")
    return Cause("markers" if step == steps.BREAKPOINTS else "reuse")
