"""Reconciliation of a format 1 call, which has counts but no request, with a current one.

The call is given the request that its counts most likely belong to. What else differs then shows
as a difference in billed usage.
"""

from llm_cost_baseline.records.call import Call, CallPair, RequestSummary
from llm_cost_baseline.records.categories import (
    CACHE_READ_CATEGORIES,
    CACHED_CATEGORIES,
    INPUT_CATEGORIES,
    MIN_TOKEN_INCREASE,
)
from llm_cost_baseline.records.request import Request, sum_part_tokens
from llm_cost_baseline.records.usage import Usage, sum_usage_counts

_TEXT_KINDS = ("tool", "system", "user_text", "response_text", "tool_call", "tool_result")
# The error of a stored estimate, as a share of its difference from the recorded usage.
_STORED_ESTIMATE_ERROR = 0.5


def attach_recorded_request(pair: CallPair) -> CallPair:
    """Give a billed `before` the request in the cassette, if the current request differs."""
    before, after = pair
    if not before or before.request or before.estimated or not after or not after.request:
        return pair
    if (recorded := after.metadata.recorded_request) is None or after.origin == "mocked":
        return pair
    summary = before.request_summary or RequestSummary()
    # A recording does not show that its timestamp was the current time.
    timestamps = {part.name: part for part in after.request.parts if part.value_lifetime == "call"}
    parts = [
        part._replace(volatility=now.volatility, value_lifetime="call", shared_token_count=0)
        if (now := timestamps.get(part.name))
        and (now.digest == part.digest or summary.has_volatile_prefix)
        else part
        for part in recorded.parts
    ]
    request = recorded.replace_parts(parts)
    request = request._replace(overlap_token_count=after.request.overlap_token_count)
    return CallPair(before._replace(request=request, request_summary=summary), after)


def copy_request_if_counts_differ(before: Call, after: Call) -> Call | None:
    """Return `before` with the request of `after`, or None if its counts show no difference."""
    after_usage = after.reported_usage
    request, summary = after.request, before.request_summary or RequestSummary()
    assert request
    if after.origin == "mocked" or (
        before.estimated and _is_same_estimate(before, after, after_usage)
    ):
        return None
    has_lost_reads = sum_usage_counts(before.usage, CACHE_READ_CATEGORIES) and not sum_usage_counts(
        after_usage, CACHE_READ_CATEGORIES
    )
    # A prefix that was cached between runs had no value that varies.
    was_fixed = {"clock", "frozen"} if not summary.has_volatile_prefix else set()
    was_fixed |= {"id", "path", "order"} if was_fixed and has_lost_reads else set()
    instructions = [
        p.as_fully_shared() if p.volatility in was_fixed else p for p in request.instructions
    ]
    request = request._replace(instructions=tuple(instructions))
    if "id" in was_fixed:
        request = request._replace(value_variants=())
    ttl = dict(summary.settings).get("ttl")
    if ttl in ("5m", "1h") and request.breakpoints and ttl != request.get_setting("ttl"):
        request = request._replace(
            breakpoints=tuple((position, ttl) for position, _ in request.breakpoints),
            settings=tuple(sorted((dict(request.settings) | {"ttl": ttl}).items())),
        )
    return before._replace(request=request, request_summary=summary)


def _is_same_estimate(before: Call, after: Call, after_usage: Usage) -> bool:
    """Return whether two estimates of a replayed call differ by no more than their methods do."""
    assert after.request
    usages = after.usage, before.usage, after_usage
    was_cached, is_cached = (bool(sum_usage_counts(u, CACHED_CATEGORIES)) for u in usages[1:])
    models = {usage.line_items[0].pricing_key for usage in usages[1:]}
    is_volatile = any(part.value_lifetime == "call" for part in after.request.instructions)
    has_lost_prefix = (
        is_volatile and before.request_summary and not before.request_summary.has_volatile_prefix
    )
    if (
        not after.differs_from_billed_request
        or was_cached != is_cached
        or len(models) > 1
        or has_lost_prefix
    ):
        return False
    billed, old, new = (float(sum_usage_counts(usage, INPUT_CATEGORIES)) for usage in usages)
    recorded = after.metadata.recorded_request or after.request
    # A stored estimate sized only text, and scaled content that a server tool fetched with it.
    allowance = abs(_count_non_text_tokens(after.request) - _count_non_text_tokens(recorded))
    fetched = max(billed - recorded.hidden_token_count - sum_part_tokens(recorded.parts), 0)
    error = abs(old - billed) * (_STORED_ESTIMATE_ERROR + fetched / (billed or 1))
    return new - old <= allowance + error + MIN_TOKEN_INCREASE


def _count_non_text_tokens(request: Request) -> int:
    sizes = [part.token_count for part in request.parts if part.kind not in _TEXT_KINDS]
    return request.hidden_token_count + sum(sizes)
