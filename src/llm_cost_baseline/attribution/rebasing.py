"""Application of inherited changes to the before side, which then describes the base revision."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from llm_cost_baseline.cache.cache_model import CacheModel, SimulatedCall, simulate_run
from llm_cost_baseline.gate import transition as steps
from llm_cost_baseline.gate.comparison import FeatureComparison
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.run_comparison import CallComparison, RunComparison
from llm_cost_baseline.gate.transition import CallTransition, Step
from llm_cost_baseline.records.attribution import InheritedChange, build_inherited_change
from llm_cost_baseline.records.request import Part, Request
from llm_cost_baseline.records.usage import PricingKey, replace_pricing_key
from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.util.grouping import group_by

_KINDS_WITHOUT_EFFECT = ("test", "name", "reverted", "untraced")


def rebase_comparisons(
    context: GateContext, changes: Collection[InheritedChange]
) -> dict[str, FeatureComparison]:
    """Return a new comparison for each feature whose before side `changes` alter."""
    comparisons = {}
    changes = [change for change in changes if change.kind not in _KINDS_WITHOUT_EFFECT]
    for feature, inherited in group_by(changes, lambda change: change.feature).items():
        if not (comparison := context.comparisons.get(feature)):
            continue
        causes = context.results[feature].change.causes
        model, runs = context.get_model(feature), comparison.runs
        if causes and {build_inherited_change(feature, c) for c in causes}.issubset(inherited):
            runs = list(map(_copy_after_side, runs))
        else:
            runs = [_apply_to_run(run, inherited, model) for run in runs]
        # A feature that the base no longer calls has nothing left to compare.
        if runs := [run for run in runs if run.calls]:
            comparisons[feature] = replace(comparison, runs=runs)
    return comparisons


def is_saving(cause: Cause) -> bool:
    """Return whether `cause` lowers the cost, or without a price, a count."""
    if cause.usd is not None or isinstance(cause.before, str) or isinstance(cause.after, str):
        return (cause.usd or 0) < 0
    return cause.after < cause.before


def _copy_after_side(run: RunComparison) -> RunComparison:
    calls = [call.after for call in run.calls if call.after]
    return run._replace(calls=[CallComparison(c, c, has_same_request=True) for c in calls])


def is_cheaper_before(adjusted: FeatureComparison, original: FeatureComparison) -> bool:
    """Return whether the inherited changes in `adjusted` are a saving, taken together."""
    is_unpriced = bool(original.before.unpriced)
    new, old = (replace(c, uses_relative_rates=is_unpriced).before for c in (adjusted, original))
    return new.unpriced <= old.unpriced and new.priced_usd < old.priced_usd


def _apply_to_run(
    run: RunComparison, changes: Sequence[InheritedChange], model: CacheModel
) -> RunComparison:
    if run.is_identical:
        return run
    has_removed_calls = any(change.kind in ("calls", "removed calls") for change in changes)
    calls = [
        _apply_to_call(call, changes, model)
        for call in run.calls
        if call.after or not has_removed_calls
    ]
    if any(change.kind == "calls" for change in changes):
        calls = [call._replace(before=call.before or call.after) for call in calls]
    simulated = iter(simulate_run([call.before for call in calls if call.before]))
    results = []
    for call in calls:
        before, after = call.before and next(simulated), call.after
        if before and after and call.has_same_request and before.has_same_usage(after):
            before = after
        results.append(call if call.is_billed else call._replace(before=before))
    return run._replace(calls=results)


def _apply_to_call(
    call: CallComparison, changes: Sequence[InheritedChange], model: CacheModel
) -> CallComparison:
    """Return `call` with the `changes` in its before side, which must be simulated again."""
    if not call.before or not call.after or call.before is call.after:
        return call
    transition = CallTransition(call, model)
    edits = {
        build_inherited_change(changes[0].feature, edit.cause): edit.cause[:2]
        for edit in transition.edits
    }
    applied: set[Step] = {edits[change] for change in changes if change in edits}
    kinds = {change.kind for change in changes}
    applied |= {steps.BREAKPOINTS} if "markers" in kinds else set()
    applied |= {steps.OUTPUT} if "output" in kinds else set()
    new_texts = transition.get_edited_parts(applied)
    if _removes_volatile_value(call, applied):
        # Only the after side knows what is shared now, so revert the branch's edits from there.
        transition = CallTransition(call._replace(before=call.after, after=call.before), model)
        applied = (transition.steps | {steps.ADDED_CALLS}) - applied
        applied -= {steps.CONTENT, steps.BILLED_SIZE}
    before = transition.build_call_with_steps(applied | {steps.MINIMUM})
    assert before
    before = _replace_texts(before, new_texts)
    for change in changes:
        if change.is_partial and change._replace(added_token_count=0, model="") in edits:
            before = _apply_partial_change(before, call.after, change, model)
    old, new = (side.prompt and side.prompt.request for side in (before, call.after))
    before = before._replace(
        call=before.call._replace(
            request=old or before.call.request,
            metadata=before.call.metadata._replace(part_metadata=()),
        )
    )
    is_same = bool(old and new and _get_content_key(old) == _get_content_key(new))
    return call._replace(before=before, has_same_request=call.has_same_request or is_same)


def _replace_texts(call: SimulatedCall, new_texts: Mapping[str, Part]) -> SimulatedCall:
    """Give the parts of `call` the digests in `new_texts`, so that they are no edit."""
    if not call.prompt:
        return call
    request = call.prompt.request
    parts = [part.copy_text(new_texts.get(part.digest, part)) for part in request.parts]
    return call._replace(prompt=call.prompt._replace(request=request.replace_parts(parts)))


def _get_content_key(request: Request) -> object:
    return request.pricing_key, request.settings, [part.token_count for part in request.parts]


def _removes_volatile_value(call: CallComparison, applied: Collection[Step]) -> bool:
    old_names, new_names = (
        {part.name for part in side.prompt.request.parts if part.volatility}
        if side and side.prompt
        else set()
        for side in call[:2]
    )
    return any(("part", name) in applied for name in old_names - new_names)


def _apply_partial_change(
    before: SimulatedCall, after: SimulatedCall, change: InheritedChange, model: CacheModel
) -> SimulatedCall:
    """Return `before` with the base's model, or the base's size of a part that both edited."""
    if not before.prompt or not after.prompt:
        return before
    request, key = before.prompt.request, before.steady.line_items[0].pricing_key
    if change.model:
        key = key._replace(model=change.model)
        request = request._replace(pricing_key=request.pricing_key._replace(model=change.model))
    else:
        parts, kept = list(request.parts), {part.digest for part in after.prompt.request.parts}
        indexes = [
            i for i, p in enumerate(parts) if p.name == change.subject and p.digest not in kept
        ]
        for index in indexes[:1]:
            parts[index] = _grow_part(parts[index], change.added_token_count)
        request = request.replace_parts(parts)
    return _replace_request(before, request, key, model)


def _grow_part(part: Part, token_count: int) -> Part:
    size = max(part.token_count + token_count, 1)
    word_count = round(part.word_count * size / max(part.token_count, 1))
    # Another digest, so that the calibration does not restore the billed size.
    return part.resize(size)._replace(word_count=word_count, digest=part.digest[::-1])


def _replace_request(
    call: SimulatedCall, request: Request, key: PricingKey, model: CacheModel
) -> SimulatedCall:
    usage = replace_pricing_key(call.steady, key)
    prompt = model.build_prompt(request, key, call.calibration)
    return call._replace(steady=usage, cold=usage, prompt=prompt)
