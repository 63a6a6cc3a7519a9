"""Simulation of both sides of a run, so that only a change in the code or the usage differs."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.cache.cache_model import CacheModel, SimulatedCall, simulate_run
from llm_cost_baseline.cache.calibration import Calibration
from llm_cost_baseline.cache.diagnose import count_cacheable_tokens
from llm_cost_baseline.gate.matching import RunPair, get_request_key
from llm_cost_baseline.gate.normalization import (
    copy_missing_origins,
    copy_sizes_of_unchanged_parts,
    find_repeated_response_edits,
    is_new_response,
)
from llm_cost_baseline.records.call import UNKNOWN_MODEL, Call, CallPair
from llm_cost_baseline.records.categories import (
    CACHE_READ_CATEGORIES,
    INPUT_CATEGORIES,
    Count,
    select_input_counts,
)
from llm_cost_baseline.records.request import Part, get_digests
from llm_cost_baseline.records.usage import sum_usage_counts
from llm_cost_baseline.store.migration import can_store_call, complete_baseline_call

MissReason: TypeAlias = Literal["", "cold-start", "overlap", "unpredicted"]


class CallComparison(NamedTuple):
    """One call before and after. Equal sides are the same object, and a missing side is None."""

    before: SimulatedCall | None
    after: SimulatedCall | None
    # The response is one that the baseline has not seen, so it varies by chance.
    is_fresh: bool = False
    has_same_request: bool = False
    # Both sides are taken as billed, because the simulator cannot explain their difference.
    is_billed: bool = False
    # Why `after` lacks cache reads that the simulator predicts.
    miss: MissReason = ""
    # The output is an estimate, which changed with the feature's measured output.
    has_new_estimate: bool = False


class RunComparison(NamedTuple):
    """One test's calls to one feature, simulated on both sides."""

    pair: RunPair
    calls: Sequence[CallComparison]

    @property
    def before_and_after_calls(self) -> tuple[list[SimulatedCall], list[SimulatedCall]]:
        before = [call.before for call in self.calls if call.before]
        return before, [call.after for call in self.calls if call.after]

    @property
    def is_identical(self) -> bool:
        return all(call.before is call.after for call in self.calls)


def compare_run(
    pair: RunPair, measured: Sequence[SimulatedCall], model: CacheModel
) -> RunComparison:
    """Simulate both sides of `pair`. `measured` holds its current calls, simulated on their own."""
    is_sampled = bool(pair.before and pair.before.sample_count > 1)
    are_fresh = [_has_fresh_response(call_pair, is_sampled) for call_pair in pair.call_pairs]
    if all(map(_has_same_request_and_usage, pair.call_pairs)):
        unchanged = zip(measured, are_fresh, strict=True)
        calls = [CallComparison(c, c, is_fresh, has_same_request=True) for c, is_fresh in unchanged]
        return RunComparison(pair, calls)
    edits = find_repeated_response_edits(pair.call_pairs) if any(are_fresh) else {}
    answered = {get_request_key(c) for p in pair.call_pairs for c in p if c and c.usage.metered}
    stored_calls = pair.before.calls if pair.before else ()
    prepared = []
    for index, (before, after) in enumerate(pair.call_pairs):
        is_fresh = are_fresh[index]
        if before and after:
            prepared.append(_build_call_comparison(before, measured[index], is_fresh, edits, model))
        elif call := before or after:
            is_retried = call.lacks_usage and get_request_key(call) in answered
            if not is_retried and can_store_call(call, stored_calls):
                old = before and model.prepare_call(before, model.calibrate_call(before))
                prepared.append(CallComparison(old, after and measured[index], is_fresh))
    old_calls, new_calls = (
        iter(simulate_run(s)) for s in RunComparison(pair, prepared).before_and_after_calls
    )
    calls = []
    for each in prepared:
        old, new = each.before and next(old_calls), each.after and next(new_calls)
        if not each.is_billed:
            each = each._replace(before=old, after=new)
        calls.append(each._replace(before=each.after) if _has_equal_sides(each) else each)
    return RunComparison(pair, calls)


def _has_same_request_and_usage(pair: CallPair) -> bool:
    before, after = pair
    if not before or not after or before.estimated or after.differs_from_billed_request:
        return False
    if (before.request, before.sample_share) != (after.request, after.sample_share):
        return False
    if before.is_size_only and after.is_size_only and after.request:
        return before.usage.line_items[0].pricing_key == after.request.pricing_key
    is_same_source = (before.origin == "mocked") == (after.origin == "mocked")
    return is_same_source and before.usage.line_items == after.usage.line_items


def _has_equal_sides(call: CallComparison) -> bool:
    """Return whether both sides have the same request, response and simulated usage."""
    if not call.before or not call.after or not call.has_same_request or call.is_fresh:
        return False
    return call.before.has_same_usage(call.after)


def _has_fresh_response(pair: CallPair, is_sampled: bool) -> bool:
    """Return whether the current call's response is live, or from a new recording."""
    before, after = pair
    if not before or not after:
        return bool(after and after.origin != "mocked")
    if after.origin != "replayed" or after.refused:
        return after.origin == "live"
    if before.request_summary or after.request_summary:
        return (
            before.usage.line_items != after.usage.line_items
            and not after.differs_from_billed_request
        )
    return is_sampled or is_new_response(before, after)


def _build_call_comparison(
    before: Call, after: SimulatedCall, is_fresh: bool, edits: Mapping[str, Part], model: CacheModel
) -> CallComparison:
    """Return both sides of a call, with data that only one side has copied to the other."""
    call, request = after.call, after.call.request
    if not request:
        return _compare_billed_usage(model.simulate_calls([before])[0], after, is_fresh)
    borrowed = complete_baseline_call(before, call)
    if not borrowed or not borrowed.request or _differs_only_by_added_model(borrowed, call):
        return CallComparison(after, after, is_fresh, has_same_request=True)
    old_request = copy_sizes_of_unchanged_parts(borrowed.request, request)
    old_request = copy_missing_origins(old_request, request)
    before = borrowed._replace(request=old_request)
    calibration = model.calibrate_call(before)
    if is_fresh and calibration and edits:
        old_request = old_request.replace_parts([edits.get(p.digest, p) for p in old_request.parts])
    is_same = old_request.get_identity_key() == request.get_identity_key()
    before = before._replace(request=old_request)
    if is_same and not is_fresh and _has_edited_usage(before, call):
        return _compare_billed_usage(model.prepare_call(before, calibration), after, is_fresh)
    if request.pricing_key.model == UNKNOWN_MODEL and old_request.caching == "marked":
        # The baseline's markers show that this test double's provider caches only what is marked.
        call = call._replace(request=request._replace(caching="marked"))
    if after.calibration is None:
        after = model.prepare_call(call, calibration)
    elif calibration is None or _should_use_after_calibration(
        before, calibration, after, is_same and not is_fresh
    ):
        calibration = after.calibration
    old = _infer_sharing_from_billed_reads(model.prepare_call(before, calibration), after, model)
    return CallComparison(*_fill_unmeasured_output(old, after, is_same), is_fresh, is_same)


def _differs_only_by_added_model(before: Call, after: Call) -> bool:
    """Return whether a test double's request is unchanged, except that it now names a model."""
    assert before.request
    assert after.request
    lacked_model = (
        before.request.pricing_key.model == UNKNOWN_MODEL != after.request.pricing_key.model
    )
    is_same_text = get_digests(before.request.parts) == get_digests(after.request.parts)
    return lacked_model and after.origin == "mocked" and is_same_text


def _has_edited_usage(before: Call, after: Call) -> bool:
    """Return whether the input counts of a mock or cassette changed under the same request."""
    if before.estimated or before.is_size_only or after.differs_from_billed_request:
        return False
    is_placeholder = after.is_size_only and not (
        before.origin == "mocked" or after.metadata.is_loopback
    )
    is_other_source = (before.origin == "mocked") != (after.origin == "mocked")
    if is_placeholder or (is_other_source and not after.metadata.is_loopback):
        return False
    old, new = (select_input_counts(call.usage.line_items[0].counts) for call in (before, after))
    return before.usage.metered and after.usage.metered and old != new


def _compare_billed_usage(
    before: SimulatedCall, after: SimulatedCall, is_fresh: bool
) -> CallComparison:
    """Compare the billed usage. Live calls are compared from a cold cache, if that is known."""
    is_cold = after.call.origin == "live" and after.call.request_summary
    usages = [side.cold if is_cold else side.call.usage for side in (before, after)]
    if before.call.is_size_only:
        usages[0] = before.steady
    if not usages[0].metered and usages[0].line_items[0][0] == usages[1].line_items[0][0]:
        usages[0] = usages[1]  # Usage that is reported for the first time is no increase.
    old, new = (
        side._replace(steady=usage, cold=usage, is_input_only=False)
        for side, usage in zip((before, after), usages, strict=True)
    )
    return CallComparison(old, new, is_fresh, has_same_request=True, is_billed=True)


def _should_use_after_calibration(
    before: Call, calibration: Calibration, after: SimulatedCall, is_same_call: bool
) -> bool:
    """Return whether the calibration of `after` sizes `before` better than its own does."""
    assert after.calibration
    billed_count = sum_usage_counts(after.call.usage, INPUT_CATEGORIES)
    is_cassette_edited = is_same_call and before.recorded_token_count not in (0, billed_count)
    if before.request_summary or is_cassette_edited:
        return False
    _, estimated, billed, _ = after.calibration
    is_stripped = (
        estimated.breakpoints and not billed.breakpoints and calibration.billed.breakpoints
    )
    return (before.estimated and not is_stripped) or (
        is_same_call and after.call.differs_from_billed_request
    )


def _infer_sharing_from_billed_reads(
    before: SimulatedCall, after: SimulatedCall, model: CacheModel
) -> SimulatedCall:
    """Count a prefix as shared if `before` was billed reads of it that `after` can never get."""
    prompt, call = before.prompt, before.call
    assert prompt
    assert after.prompt
    reads, fixed = _count_billed_reads(call), prompt.drop_volatile_suffix()
    if not reads or not count_cacheable_tokens(fixed):
        return before
    can_read = count_cacheable_tokens(after.prompt.drop_volatile_suffix())
    if can_read or _count_billed_reads(after.call):
        return before
    if sum_usage_counts(simulate_run([before])[0].steady, CACHE_READ_CATEGORIES):
        return before
    end = sum(offset < reads for offset in fixed.offsets[:-1])
    parts = [p.as_fully_shared() if i < end else p for i, p in enumerate(prompt.request.parts)]
    return model.prepare_call(
        call._replace(request=prompt.request.replace_parts(parts)), before.calibration
    )


def _count_billed_reads(call: Call) -> Count:
    reads = sum_usage_counts(call.reported_usage, CACHE_READ_CATEGORIES)
    return reads if call.has_billed_input else 0


def _fill_unmeasured_output(
    before: SimulatedCall, after: SimulatedCall, has_same_request: bool
) -> tuple[SimulatedCall, SimulatedCall]:
    """Give a side whose output is not measured the output of the other side."""
    calls = before.call, after.call
    if all(call.origin == "mocked" and not call.is_size_only for call in calls):
        return before, after if has_same_request else _copy_output_counts(before, after)
    if not after.call.has_measured_output:
        return before, _copy_output_counts(before, after)
    return before if before.call.has_measured_output else _copy_output_counts(after, before), after


def _copy_output_counts(source: SimulatedCall, target: SimulatedCall) -> SimulatedCall:
    return target.replace_output(source.output_counts)._replace(is_input_only=source.is_input_only)
