"""The call sites and the preceding failed responses of the calls behind a cause."""

from collections.abc import Callable, Iterable, Sequence

from llm_cost_baseline.gate.matching import RunPair, get_conversation_key, get_request_key
from llm_cost_baseline.records.call import Call, CallPair, FailedResponse
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.records.verdict import CallStack, Cause

_MARKER_CAUSES = ("markers", "unmarked", "stuck")


def add_call_context(cause: Cause, runs: Sequence[RunPair]) -> Cause:
    """Return `cause` with the stacks of the calls in `runs` that it is about, and its trigger."""
    if cause.kind == "calls":
        return cause._replace(
            call_stacks=_find_distinct_stacks(runs, _list_added_call_candidates),
            trigger=next(filter(None, map(_find_added_call_trigger, runs)), None),
        )
    if cause.kind in _MARKER_CAUSES:
        return cause._replace(call_stacks=_find_distinct_stacks(runs, _list_calls_losing_markers))
    if cause.kind == "setting" and cause.subject in PricingKey._fields:
        triggers = (_get_fallback_trigger(p, cause.subject) for r in runs for p in r.call_pairs)
        return cause._replace(trigger=next(filter(None, triggers), None))
    return cause


def _find_distinct_stacks(
    runs: Sequence[RunPair], select_calls: Callable[[RunPair], Sequence[Call]]
) -> tuple[CallStack, ...]:
    """Return the stacks of the selected calls, without the frames that other calls share.

    A wrapper that every call goes through does not identify one of them.
    """
    stacks = {call.metadata.call_stack: None for run in runs for call in select_calls(run)}
    other_stacks = {c.metadata.call_stack for run in runs for c in run.after.calls} - stacks.keys()
    shared_sites = {site for stack in other_stacks for site in stack}
    own_stacks = (tuple(s for s in stack if s not in shared_sites) or stack for stack in stacks)
    return tuple(dict.fromkeys(filter(None, own_stacks)))


def _list_added_call_candidates(run: RunPair) -> list[Call]:
    """Return the added calls of `run`, and any with an equal request, which may be the new one."""
    added_calls = _list_added_calls(run)
    keys = set(map(get_request_key, added_calls)) - {None}
    return added_calls + [call for call in run.after.calls if get_request_key(call) in keys]


def _list_added_calls(run: RunPair) -> list[Call]:
    return [after for before, after in run.call_pairs if after and not before]


def _find_added_call_trigger(run: RunPair) -> FailedResponse | None:
    """Return the failed response before an added call, or before a call that repeats one.

    A retry may match the baseline's call, so that the truncated call is the added one.
    """
    added_calls = _list_added_calls(run)
    keys = set(map(get_conversation_key, added_calls)) - {None}
    retries = (call for call in run.after.calls if get_conversation_key(call) in keys)
    return _find_first_failure((*added_calls, *retries))


def _find_first_failure(calls: Iterable[Call]) -> FailedResponse | None:
    return next(filter(None, (call.metadata.preceding_failure for call in calls)), None)


def _list_calls_losing_markers(run: RunPair) -> list[Call]:
    return [
        after
        for before, after in run.call_pairs
        if before and before.request and after and after.request
        if len(after.request.breakpoints) < len(before.request.breakpoints)
    ]


def _get_fallback_trigger(pair: CallPair, field: str) -> FailedResponse | None:
    """Return the failed response to a request that still had the baseline's value of `field`."""
    before, after = pair
    failure = after.metadata.preceding_failure if after else None
    if not (failure and before and before.request and after and after.request):
        return None
    keys = before.request.pricing_key, failure.pricing_key, after.request.pricing_key
    old_value, failed_value, new_value = (getattr(key, field) for key in keys)
    return failure if old_value == failed_value != new_value else None
