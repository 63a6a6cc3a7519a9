"""Parsers of provider wire formats: billed usage from responses, and prompts from requests.

These entry points do not raise on malformed input.

To add a provider, write one module and list it in `registry.py`. Its `ENDPOINTS` pair a path with a
usage parser and a function that splits requests into parts. Index into the response as if it were
well formed: a missing key or a corrupt counter becomes a call without usage. Its request fields go
in `request_fields.py`, its caching in `cache_rules.py`, and rates that genai-prices lacks in
pricing/overlay.toml, each with its source. Test it through its real client in tests/providers.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from llm_cost_baseline.providers import agent_sessions, batches, bedrock, format_detection
from llm_cost_baseline.providers.parsing import (
    EMPTY_OBJECT,
    MALFORMED_DATA_ERRORS,
    Endpoint,
    JobPricingKeys,
    JsonObject,
    build_unmetered_usage,
    dump_compact_json,
    iter_events_containing,
    normalize_tier,
    parse_first_and_last_aws_chunks,
    parse_identifier,
    parse_json_object,
    sanitize_setting,
)
from llm_cost_baseline.providers.registry import find_endpoint, infer_pricing_key
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.categories import CACHE_WRITE_1H, CACHE_WRITE_5M
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.util.model_id_redaction import redact_model_id
from llm_cost_baseline.util.redaction import redact_request

_PRICE_HEADER = re.compile(
    r"x-amzn-bedrock-(performanceconfig-latency|service-tier)|x-vertex-ai-llm-.*request-type",
    re.IGNORECASE,
)
_EXPLICIT_TTL = re.compile(rb'"ephemeral_(?:5m|1h)_input_tokens"\s*:\s*\d|"ttl"\s*:\s*"(?:5m|1h)"')
_MULTIPART_MODEL_FIELD = re.compile(rb'name="model"\r\n\r\n([\w./:@-]{1,256})\r\n')


def may_report_usage(method: str, url: str) -> bool:
    """Return whether the response may report usage. Any POST may, to cover new endpoints."""
    endpoint = find_endpoint(method, url)
    return endpoint is not None and any(
        (endpoint.read_usage, endpoint.read_job_usage, endpoint.parse_submitted)
    )


def is_model_endpoint(method: str, url: str) -> bool:
    """Return whether the endpoint has a known format, so responses of any size are kept."""
    return (
        may_report_usage(method, url)
        and find_endpoint(method, url) is not format_detection.FALLBACK_POST_ENDPOINT
    )


def read_usage(exchange: Exchange, job_keys: JobPricingKeys | None = None) -> list[Usage]:
    """Return the usage of each model call in `exchange`: usually one, many for batch results.

    An agent session's events and a background interaction's result depend on an earlier response.
    For those, pass the same `job_keys` dictionary with every exchange of a test or file.
    """
    endpoint = _find_endpoint_unless_failed(exchange)
    if endpoint is None:
        return []
    if endpoint is format_detection.FALLBACK_POST_ENDPOINT and not format_detection.find_usage_key(
        exchange.response_body
    ):
        return []
    default_key = infer_pricing_key(exchange.url)
    try:
        usages = _read_endpoint_usage(
            endpoint, exchange, default_key, {} if job_keys is None else job_keys
        )
    except MALFORMED_DATA_ERRORS:
        usages = []
    if not usages and _may_have_been_billed(endpoint, exchange, default_key):
        usages = [build_unmetered_usage(default_key)]
    if all(line_item.pricing_key.model for usage in usages for line_item in usage.line_items):
        return usages
    requested_model = _read_requested_model(exchange.request_body) or UNKNOWN_MODEL
    return [fill_missing_model(usage, requested_model) for usage in usages]


def parse_submitted_requests(exchange: Exchange) -> dict[str, ParsedRequest]:
    """Return the requests that `exchange` stores at the provider for later use.

    Batch requests are keyed by the request id that their results carry. Cached content is keyed by
    the cache name that later requests refer to.
    """
    endpoint = _find_endpoint_unless_failed(exchange)
    if endpoint is None or endpoint.parse_submitted is None:
        return {}
    try:
        return endpoint.parse_submitted(exchange, infer_pricing_key(exchange.url))
    except MALFORMED_DATA_ERRORS:
        return {}


def select_pricing_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the request `headers` that affect pricing or caching, with lower-case names."""
    return {name.lower(): value for name, value in headers.items() if _PRICE_HEADER.fullmatch(name)}


def parse_request(
    url: str, request_body: bytes, headers: Mapping[str, str] = EMPTY_OBJECT
) -> ParsedRequest | None:
    """Return the parsed request, or None if `url` has no parser or the body is malformed.

    The model is empty if neither `url` nor `request_body` names one.
    """
    endpoint = find_endpoint("POST", url)
    if endpoint is None or endpoint.parse_request is None:
        return None
    request = parse_json_object(request_body)
    try:
        parsed_request = (
            endpoint.parse_request(redact_request(request), infer_pricing_key(url))
            if request
            else None
        )
    except MALFORMED_DATA_ERRORS:
        return None
    if parsed_request is None or not (parsed_request.blocks or parsed_request.pricing_key.model):
        return None
    if headers and (service_tier := _read_tier_from_headers(select_pricing_headers(headers))):
        return parsed_request._replace(
            pricing_key=parsed_request.pricing_key._replace(tier=service_tier)
        )
    return parsed_request


def read_document_usage(document: object, model: str = "", provider: str = "") -> list[Usage]:
    """Return the usage in a response, a batch result line or a bare usage object.

    `model` applies if `document` names none.
    """
    if not isinstance(document, dict):
        return []
    default_key = _build_default_key(model, provider)
    try:
        if "usage" not in document:
            return format_detection.read_any_format_usage(
                document, default_key
            ) or batches.read_result_line_usage(document, default_key)
        if document.get("type") in agent_sessions.SESSION_TYPES:
            return agent_sessions.read_session_usage(document, default_key, {})
        # A batch job's usage is the sum of its results, which are priced themselves.
        return (
            []
            if document.get("object") == "batch"
            else format_detection.read_any_format_usage(document, default_key)
        )
    except MALFORMED_DATA_ERRORS:
        return []


@lru_cache(maxsize=256)
def _build_default_key(model: str, provider: str) -> PricingKey:
    return PricingKey(redact_model_id(model) or UNKNOWN_MODEL, provider)


def read_stream_usage(
    events: Sequence[JsonObject], default_key: PricingKey | None = None
) -> list[Usage]:
    """Return the usage of one streamed response, from its parsed `events`."""
    try:
        usages = format_detection.read_stream_usage(events, default_key or PricingKey(""))
    except MALFORMED_DATA_ERRORS:
        usages = [build_unmetered_usage(default_key or PricingKey(""))]
    return [fill_missing_model(usage, UNKNOWN_MODEL) for usage in usages]


def _find_endpoint_unless_failed(exchange: Exchange) -> Endpoint | None:
    """Return the endpoint of `exchange`, or None for an error status, which is not billed."""
    if exchange.status is not None and not 200 <= exchange.status < 300:
        return None
    return find_endpoint(exchange.method, exchange.url)


def _read_endpoint_usage(
    endpoint: Endpoint, exchange: Exchange, default_key: PricingKey, job_keys: JobPricingKeys
) -> list[Usage]:
    if exchange.status is None:
        return []
    if endpoint.read_job_usage:
        return endpoint.read_job_usage(exchange, default_key, job_keys)
    usages = endpoint.read_usage(exchange, default_key) if endpoint.read_usage else []
    return [_apply_requested_ttl_to_writes(usage, exchange) for usage in usages]


def _read_tier_from_headers(headers: Mapping[str, str]) -> str:
    if sanitize_setting(headers.get("x-vertex-ai-llm-request-type")) == "dedicated":
        return "provisioned_throughput"
    return normalize_tier(
        headers.get("x-vertex-ai-llm-shared-request-type")
    ) or bedrock.read_tier_from_headers(headers)


def _may_have_been_billed(endpoint: Endpoint, exchange: Exchange, default_key: PricingKey) -> bool:
    """Return whether a request whose response has no usage may still have been billed."""
    if not endpoint.runs_model:
        return False
    # Streams and some gateways report an error under status 200.
    if any(
        event.get("error")
        for event in iter_events_containing(b'"error"', exchange.response_body[:2000])
    ):
        return False
    if default_key.model or (default_key.provider and not exchange.request_body):
        return True
    return all(key in exchange.request_body for key in endpoint.required_keys)


def _read_requested_model(request_body: bytes) -> str:
    """Return the model named in a JSON or multipart `request_body`, or ""."""
    if request_body.startswith(b"--") and (match := _MULTIPART_MODEL_FIELD.search(request_body)):
        return match[1].decode()
    return parse_identifier(
        (parse_json_object(request_body) or EMPTY_OBJECT).get("model")
    ).removeprefix("models/")


def fill_missing_model(usage: Usage, model: str) -> Usage:
    """Return `usage` with `model` set on each line item that has no model."""
    line_items = (
        LineItem(
            pricing_key._replace(model=redact_model_id(model))
            if pricing_key.model in ("", UNKNOWN_MODEL)
            else pricing_key,
            counts,
        )
        for pricing_key, counts in usage.line_items
    )
    return usage._replace(line_items=tuple(line_items)) if model else usage


def _apply_requested_ttl_to_writes(usage: Usage, exchange: Exchange) -> Usage:
    """Return `usage` with cache writes moved to 1h if only the request states that TTL.

    Gateways and mocks omit a write's TTL, and the usage readers then assume 5m.
    """
    if not any(CACHE_WRITE_5M in line_item.counts for line_item in usage.line_items):
        return usage
    if b'"1h"' not in exchange.request_body or _has_explicit_ttl(exchange.response_body):
        return usage
    parsed_request = parse_request(exchange.url, exchange.request_body)
    if parsed_request is None or not any(block.ttl == "1h" for block in parsed_request.blocks):
        return usage
    # Server tools add writes of their own, which are always 5m.
    if parsed_request.settings["ttl"] != "1h" or "server_tools" in parsed_request.settings:
        return usage._replace(
            unpriced_items=(*usage.unpriced_items, "the premium for 1h cache writes")
        )
    return usage._replace(line_items=tuple(map(_convert_writes_to_1h, usage.line_items)))


def _has_explicit_ttl(response_body: bytes) -> bool:
    return bool(
        _EXPLICIT_TTL.search(response_body)
        or _EXPLICIT_TTL.search(
            dump_compact_json(parse_first_and_last_aws_chunks(response_body)).encode()
        )
    )


def _convert_writes_to_1h(line_item: LineItem) -> LineItem:
    counts = dict(line_item.counts)
    if write_tokens := counts.pop(CACHE_WRITE_5M, 0):
        counts[CACHE_WRITE_1H] = write_tokens
    return LineItem(line_item.pricing_key, counts)
