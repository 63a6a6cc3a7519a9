"""Migration of stored calls that lack facts which only the current session can supply.

These functions are all that the gate knows of earlier formats.
"""

from collections.abc import Sequence

from llm_cost_baseline.records.call import Call, CallPair
from llm_cost_baseline.store.format1_requests import (
    attach_recorded_request,
    copy_request_if_counts_differ,
)
from llm_cost_baseline.store.format2_requests import upgrade_request


def can_store_call(call: Call, stored_calls: Sequence[Call]) -> bool:
    """Return whether the format of one run's `stored_calls` has a row for a call like `call`."""
    return not (
        call.metadata.is_usage_optional and stored_calls and stored_calls[0].request_summary
    )


def attach_recorded_requests(pairs: Sequence[CallPair]) -> tuple[CallPair, ...]:
    """Return one run's `pairs`, with the cassettes' requests where the baseline has none."""
    return tuple(map(attach_recorded_request, pairs))


def complete_baseline_call(before: Call, after: Call) -> Call | None:
    """Return `before` with the request that this release would have stored for it.

    Return None if it has no request, and its counts do not differ from those of `after`.
    """
    assert after.request
    if not before.request:
        return copy_request_if_counts_differ(before, after)
    if not before.request.is_outdated or after.request.is_outdated:
        return before
    request = upgrade_request(before.request, after.request, is_mocked=before.origin == "mocked")
    return before._replace(request=request)


def replace_outdated_request(before: Call, after: Call | None) -> Call:
    """Return `before` with the request of `after`, if its own is missing or outdated."""
    is_outdated = before.request is None or before.request.is_outdated
    if is_outdated and after and after.request:
        return before._replace(request=after.request, request_summary=None)
    return before
