"""Conversion of a finished test's pending calls to `Call` records."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence

from llm_cost_baseline.records.call import (
    Call,
    CallMetadata,
    merge_refetched_calls,
)
from llm_cost_baseline.records.categories import INPUT_CATEGORIES
from llm_cost_baseline.records.request import (
    Request,
    get_digests,
    sum_part_tokens,
)
from llm_cost_baseline.records.usage import Usage, sum_usage_counts
from llm_cost_baseline.requests.call_context import CallSiteResolver
from llm_cost_baseline.requests.fingerprint import FingerprintedRequest
from llm_cost_baseline.requests.pending_call import PendingCall, has_reached_output_limit
from llm_cost_baseline.requests.timestamp_detector import TimestampDetector
from llm_cost_baseline.requests.token_counter import TokenCounter
from llm_cost_baseline.util.clock import PROCESS_START

_log = logging.getLogger("llm_cost_baseline")


def build_calls(
    pending_calls: Sequence[PendingCall],
    test_start_time: float,
    call_sites: CallSiteResolver,
    counter: TokenCounter | None,
) -> tuple[Call, ...]:
    """Return the records of `pending_calls`, for a test that began at `test_start_time`."""
    detector = TimestampDetector(test_start_time, PROCESS_START)
    has_timestamps = False
    for pending in pending_calls:
        for fingerprinted in pending.fingerprint.fingerprinted_parts if pending.fingerprint else ():
            if fingerprinted.timestamps:
                capture, has_timestamps = pending.capture, True
                detector.add_part(fingerprinted, capture.start_time, capture.frozen_time)
    reused_digests = _find_reused_timestamp_digests(pending_calls) if has_timestamps else set()
    process_id = f"{PROCESS_START}/{os.getpid()}"
    calls = []
    for pending in pending_calls:
        call = _build_call(pending, process_id, call_sites)
        if fingerprint := pending.fingerprint:
            if has_timestamps and any(each.timestamps for each in fingerprint.fingerprinted_parts):
                call = _mark_current_timestamps(call, detector, reused_digests)
            if pending.recorded_fingerprint:
                call = call._replace(metadata=_add_recording_differences(call, pending, counter))
        calls.append(call)
    return merge_refetched_calls(calls)


def _build_call(pending: PendingCall, process_id: str, call_sites: CallSiteResolver) -> Call:
    capture, fingerprint, usage = pending.capture, pending.fingerprint, pending.usage
    parts = fingerprint.fingerprinted_parts if fingerprint else ()
    metadata = CallMetadata(
        part_metadata=tuple([fingerprinted.metadata for fingerprinted in parts]),
        process_id=process_id,
        start_time=capture.start_time,
        response_time=capture.response_time,
        task_id=capture.task_id,
        call_stack=call_sites.resolve_stack(capture.stack),
        preceding_failure=pending.preceding_failure,
        is_being_recorded=capture.is_being_recorded,
        is_usage_optional=capture.from_test_double,
        is_scrubbed=pending.is_scrubbed,
        repeated_responses=pending.repeated_responses,
        response_date=pending.response_date if capture.origin == "replayed" else "",
        is_loopback=pending.is_loopback and capture.origin != "mocked",
    )
    if fingerprint is None:
        return Call(
            usage,
            capture.feature,
            capture.origin,
            response_digest=pending.response_digest,
            metadata=metadata,
        )
    request = _add_output_limit_setting(fingerprint, usage)
    is_placeholder = _has_placeholder_usage(pending, pending.recorded_fingerprint or fingerprint)
    origin = "mocked" if is_placeholder or pending.is_from_mock_server else capture.origin
    if _log.isEnabledFor(logging.DEBUG):
        _log.debug(
            "%s: %s call to %s, %d parts, about %d tokens%s",
            *(capture.feature, origin, request.pricing_key.model, len(parts)),
            request.hidden_token_count + sum_part_tokens(request.parts),
            ", placeholder counts" * is_placeholder,
        )
    return Call(
        usage=usage,
        feature=capture.feature,
        origin=origin,
        request=request,
        response_digest="" if origin == "mocked" else pending.response_digest,
        is_size_only=is_placeholder
        or capture.refused
        or (capture.from_test_double and not usage.metered),
        refused=capture.refused,
        metadata=metadata,
    )


def _mark_current_timestamps(
    call: Call, detector: TimestampDetector, reused_digests: set[str]
) -> Call:
    assert call.request
    marked = [
        detector.mark_current_timestamps(part, metadata, part.digest in reused_digests)
        for part, metadata in zip(call.request.parts, call.metadata.part_metadata, strict=True)
    ]
    parts, part_metadata = zip(*marked, strict=True)
    return call._replace(
        request=call.request.replace_parts(parts),
        metadata=call.metadata._replace(part_metadata=part_metadata),
    )


def _add_recording_differences(
    call: Call, pending: PendingCall, counter: TokenCounter | None
) -> CallMetadata:
    """Return the metadata of `call`, with the differences between its request and its recording."""
    request, metadata = call.request, call.metadata
    fingerprint, recorded_fingerprint = pending.fingerprint, pending.recorded_fingerprint
    assert request
    assert fingerprint
    assert recorded_fingerprint
    recorded = _add_output_limit_setting(recorded_fingerprint, pending.usage)
    if recorded.get_identity_key() == request.get_identity_key():
        part_pairs = zip(
            fingerprint.fingerprinted_parts,
            recorded_fingerprint.fingerprinted_parts,
            strict=True,
        )
        regenerated = [
            new.part.digest
            for new, old in part_pairs
            if new.metadata.checksum != old.metadata.checksum
        ]
        return metadata._replace(regenerated_digests=frozenset(regenerated))
    sent_digests = set(get_digests(request.parts))
    removed_parts = [
        fingerprinted
        for fingerprinted in recorded_fingerprint.fingerprinted_parts
        if fingerprinted.part.digest not in sent_digests
    ]
    return metadata._replace(
        recorded_request=recorded,
        recorded_texts={
            fingerprinted.part.digest: fingerprinted.metadata.text
            for fingerprinted in removed_parts
        },
        exact_token_count=counter.count_tokens(pending.capture.exchange, request)
        if counter
        else None,
    )


def _has_placeholder_usage(pending: PendingCall, fingerprint: FingerprintedRequest) -> bool:
    """Return whether a mocked or loopback call's input count is implausibly small."""
    is_mock = pending.capture.origin == "mocked"
    if not is_mock and not (pending.is_loopback and pending.usage.metered):
        return False
    min_token_count = sum(
        [fingerprinted.min_token_count for fingerprinted in fingerprint.fingerprinted_parts]
    )
    return (
        not pending.usage.metered
        or 2 * sum_usage_counts(pending.usage, INPUT_CATEGORIES) < min_token_count
    )


def _add_output_limit_setting(fingerprint: FingerprintedRequest, usage: Usage) -> Request:
    """Return the request, with its output limit as a setting if the response reached that limit."""
    request, limit = fingerprint.request, fingerprint.max_output_tokens
    if limit is None or not has_reached_output_limit(fingerprint, usage):
        return request
    return request._replace(settings=tuple(sorted((*request.settings, ("limit", str(limit))))))


def _find_reused_timestamp_digests(pending_calls: Sequence[PendingCall]) -> set[str]:
    """Return the digests of recorded parts whose timestamp was equal across response dates."""
    dates = defaultdict(set)
    for pending in pending_calls:
        for fingerprinted in (
            pending.recorded_fingerprint.fingerprinted_parts
            if pending.recorded_fingerprint and pending.response_date
            else ()
        ):
            if fingerprinted.timestamps:
                dates[fingerprinted.part.digest, fingerprinted.metadata.checksum].add(
                    pending.response_date
                )
    return {digest for (digest, _), part_dates in dates.items() if len(part_dates) > 1}
