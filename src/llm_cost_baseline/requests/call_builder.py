"""Conversion of a test's captured traffic to `Call` records."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from llm_cost_baseline.providers import parse_request, parse_submitted_requests, read_usage
from llm_cost_baseline.providers.cache_rules import get_cache_rules
from llm_cost_baseline.providers.parsing import JobPricingKeys
from llm_cost_baseline.records.call import (
    UNKNOWN_MODEL,
    Call,
    FailedResponse,
)
from llm_cost_baseline.records.exchange import Capture, Exchange
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.usage import LineItem, Usage
from llm_cost_baseline.requests.call_context import CallSiteResolver, FailureTracker
from llm_cost_baseline.requests.call_records import build_calls
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from llm_cost_baseline.requests.pending_call import (
    PendingCall,
    compute_response_digest,
    has_reached_output_limit,
)
from llm_cost_baseline.requests.recorded_requests import RecordingMatcher, is_identical_to_recording
from llm_cost_baseline.requests.response_reuse import ResponseIndex
from llm_cost_baseline.requests.stored_contexts import ContextStore
from llm_cost_baseline.requests.token_counter import TokenCounter

_LOOPBACK = re.compile(r"\w+://(?:localhost|127\.[\d.]+|\[::1\]|testserver)[:/]")
_CACHE_COUNTER = re.compile(rb'"\w*cache\w*"\s*:')
# The APIs whose responses have cache counters even when they are zero.
_APIS_WITH_CACHE_COUNTERS = ("messages", "chat", "responses")
_EMPTY_EXCHANGE = Exchange("", "", b"", None, {}, b"")


class CallBuilder:
    """Fingerprints one test's requests, and compares each with its recording."""

    def __init__(
        self,
        count_tokens: bool = False,
        get_feature_model: Callable[[str], str] = str,
        root: Path | None = None,
    ) -> None:
        self.notices: list[str] = []
        self._counter = TokenCounter(self.notices) if count_tokens else None
        self._get_feature_model = get_feature_model
        self._call_sites = CallSiteResolver(root)
        self._fingerprinter = RequestFingerprinter(root)
        # Shared between tests, because a wider-scoped fixture may store context that they use.
        self._store = ContextStore(self._fingerprinter)
        self._recordings = RecordingMatcher(self._fingerprinter)
        self._reset_test_state()

    def _reset_test_state(self) -> None:
        self._pending_calls: list[PendingCall] = []
        self._batched_calls: dict[str, PendingCall] = {}
        self._jobs: JobPricingKeys = {}
        self._response_index = ResponseIndex()
        self._failures = FailureTracker()

    def create_with_shared_state(self) -> "CallBuilder":
        """Return a builder for another test or fixture that shares this one's session state."""
        other = object.__new__(CallBuilder)
        vars(other).update(vars(self))
        other._reset_test_state()
        return other

    def add_capture(self, capture: Capture) -> list[Usage]:
        """Add the calls in `capture`, and return their usage."""
        exchange, recording = capture.exchange, capture.recording
        recorded_exchange = exchange
        if recording and recording.request_body not in (b"", exchange.request_body):
            # Details that a response omits, such as a cache write's TTL, come from the recorded
            # request.
            recorded_exchange = exchange._replace(request_body=recording.request_body)
        usages = [capture.usage] if capture.usage else read_usage(recorded_exchange, self._jobs)
        if not usages:
            self._failures.record_error(capture)
            self._add_submitted_requests(capture, recorded_exchange)
        for usage in usages:
            if batched := self._batched_calls.pop(usage.batch_request_key, None):
                batched.usage, batched.response_digest = (
                    usage,
                    compute_response_digest(usage, exchange),
                )
                batched.capture = batched.capture._replace(from_test_double=False)
            else:
                self._add_call(capture, usage, is_only_usage=len(usages) == 1)
        return usages

    def build_and_clear_calls(self, test_start_time: float) -> tuple[Call, ...]:
        """Return and clear the calls added so far, for a test that began at `test_start_time`."""
        pending_calls = self._pending_calls
        self._recordings.attach_recordings(pending_calls, self._jobs)
        self._reset_test_state()
        return build_calls(pending_calls, test_start_time, self._call_sites, self._counter)

    def _add_call(self, capture: Capture, usage: Usage, *, is_only_usage: bool) -> None:
        exchange, recording = capture.exchange, capture.recording
        parsed_request = None
        if is_only_usage and exchange.request_body:
            parsed_request = parse_request(
                exchange.url, exchange.request_body, exchange.request_headers
            )
        if parsed_request and parsed_request.pricing_key.model in ("", UNKNOWN_MODEL):
            parsed_request = _reparse_with_model(
                parsed_request, exchange, self._get_feature_model(capture.feature)
            )
        fingerprint = self._store.fingerprint_request(parsed_request, usage)
        is_loopback = bool(_LOOPBACK.match(exchange.url))
        response_digest, date = (
            compute_response_digest(usage, exchange),
            exchange.response_headers.get("date", ""),
        )
        repeated_responses: Mapping[str, tuple[str, ...]] = {}
        if fingerprint and capture.origin != "mocked":
            repeated_responses = self._response_index.find_repeated_responses(
                fingerprint.fingerprinted_parts
            )
            self._response_index.add_response(response_digest, exchange.response_body)
        truncation = None
        if fingerprint and has_reached_output_limit(fingerprint, usage):
            key, limit = fingerprint.request.pricing_key, fingerprint.max_output_tokens
            truncation = FailedResponse(0, key, limit)
        preceding_failure = self._failures.record_response(capture, truncation)
        if not recording or fingerprint is None or is_identical_to_recording(capture):
            capture = capture._replace(exchange=_EMPTY_EXCHANGE)
        if parsed_request and fingerprint and parsed_request.stored_context_id and recording:
            # The stored context may have changed, even if the request has not.
            capture = capture._replace(exchange=exchange)
        elif fingerprint and usage.response_id in self._store.contexts and recording:
            context = self._store.contexts[usage.response_id]
            self._recordings.store.contexts[usage.response_id] = context
        self._pending_calls.append(
            PendingCall(
                capture,
                usage,
                response_digest,
                fingerprint,
                is_loopback,
                repeated_responses,
                response_date=date,
                preceding_failure=preceding_failure,
                is_from_mock_server=is_loopback
                and _lacks_cache_counters(parsed_request, exchange, usage),
            )
        )

    def _add_submitted_requests(self, capture: Capture, recorded_exchange: Exchange) -> None:
        """Add the requests that the provider stores: a batch, or explicitly cached content."""
        submitted = parse_submitted_requests(capture.exchange)
        recorded = (
            parse_submitted_requests(recorded_exchange) if submitted and capture.recording else {}
        )
        for key, parsed_request in submitted.items():
            fingerprint = self._fingerprinter.fingerprint_request(parsed_request)
            recorded_fingerprint = (
                self._fingerprinter.fingerprint_request(recorded[key]) if key in recorded else None
            )
            if parsed_request.pricing_key.batch:
                empty_usage = Usage((LineItem(parsed_request.pricing_key, {}),), metered=False)
                batch_capture = capture._replace(
                    exchange=_EMPTY_EXCHANGE, recording=None, from_test_double=True
                )
                self._batched_calls[key] = PendingCall(
                    batch_capture,
                    empty_usage,
                    "",
                    fingerprint,
                    recorded_fingerprint=recorded_fingerprint,
                )
                self._pending_calls.append(self._batched_calls[key])
            else:
                self._store.add_cached_content(key, fingerprint)
                self._recordings.store.add_cached_content(key, recorded_fingerprint or fingerprint)


def _reparse_with_model(
    parsed_request: ParsedRequest, exchange: Exchange, model: str
) -> ParsedRequest:
    """Parse a test double's request again with `model`, which it did not name.

    The model determines how breakpoints and images are parsed.
    """
    if not model:
        return parsed_request
    body = json.dumps(json.loads(exchange.request_body) | {"model": model}).encode()
    reparsed = parse_request(exchange.url, body, exchange.request_headers) or parsed_request
    return reparsed._replace(pricing_key=reparsed.pricing_key._replace(model=model))


def _lacks_cache_counters(
    parsed_request: ParsedRequest | None, exchange: Exchange, usage: Usage
) -> bool:
    """Return whether the response has usage without the cache counters that its model reports."""
    if not (parsed_request and usage.metered and parsed_request.api in _APIS_WITH_CACHE_COUNTERS):
        return False
    rules = get_cache_rules(parsed_request.pricing_key.model, "automatic")
    is_json_text = "eventstream" not in exchange.response_headers.get("content-type", "")
    has_counters = _CACHE_COUNTER.search(exchange.response_body)
    return rules.caching != "none" and is_json_text and not has_counters
