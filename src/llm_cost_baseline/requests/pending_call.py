"""The state of a captured call until its test finishes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from llm_cost_baseline.records.call import (
    FailedResponse,
)
from llm_cost_baseline.records.categories import OUTPUT_CATEGORIES
from llm_cost_baseline.records.exchange import Capture, Exchange
from llm_cost_baseline.records.usage import Usage, sum_usage_counts
from llm_cost_baseline.requests.digests import compute_short_digest
from llm_cost_baseline.requests.fingerprint import FingerprintedRequest


@dataclass(slots=True)
class PendingCall:
    """The mutable state of one call until its test finishes."""

    capture: Capture
    usage: Usage
    response_digest: str
    fingerprint: FingerprintedRequest | None
    is_loopback: bool = False
    repeated_responses: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The request in the call's recording, and the Date header of the recorded response.
    recorded_fingerprint: FingerprintedRequest | None = None
    response_date: str = ""
    is_scrubbed: bool = False
    is_from_mock_server: bool = False
    preceding_failure: FailedResponse | None = None


def compute_response_digest(usage: Usage, exchange: Exchange) -> str:
    """Return a digest of the response's id, or else of its body and its Date header."""
    if usage.response_id:
        return compute_short_digest(usage.response_id)
    if not exchange.response_body:
        return ""
    # Digits are removed, so that editing a response's counts does not change its digest.
    body_digest = compute_short_digest(exchange.response_body.translate(None, b"0123456789"))
    date = exchange.response_headers.get("date")
    return f"{body_digest}+{compute_short_digest(date)}" if date else body_digest


def has_reached_output_limit(fingerprint: FingerprintedRequest, usage: Usage) -> bool:
    limit = fingerprint.max_output_tokens
    is_exceeded = limit is not None and sum_usage_counts(usage, OUTPUT_CATEGORIES) > limit
    return usage.truncated or is_exceeded
