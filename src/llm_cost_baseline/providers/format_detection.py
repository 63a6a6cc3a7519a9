"""Detection of a body's format from its structure, where the URL does not identify it."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llm_cost_baseline.providers import (
    anthropic,
    bedrock,
    gemini,
    gemini_interactions,
    openai,
    openai_requests,
)
from llm_cost_baseline.providers.parsing import (
    EMPTY_OBJECT,
    MALFORMED_DATA_ERRORS,
    Endpoint,
    JsonObject,
    build_unmetered_usage,
    has_token_counts,
    iter_events_reversed,
    parse_json_object,
    parse_model_id,
    select_billed_model,
    starts_like_json,
)
from llm_cost_baseline.providers.text_requests import parse_text_request
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.usage import PricingKey, Usage

UsageReader: TypeAlias = Callable[[JsonObject, PricingKey], Usage]

# Anthropic's "input_tokens" excludes cached tokens. With any of these keys, it includes them.
_CACHE_INCLUSIVE_KEYS = frozenset(
    {"total_tokens", "input_tokens_details", "input_token_details"}
    | {"cache_read_tokens", "cache_write_tokens", "cached_input_tokens", "cache_write_input_tokens"}
)
_GEMINI_COUNTERS = frozenset({"promptTokenCount", "prompt_token_count"})
_READERS_BY_OBJECT_TYPE: dict[str, UsageReader] = {
    "chat.completion": openai.read_completion_usage,
    "text_completion": openai.read_completion_usage,
    "response": openai.read_response_usage,
}
_QUOTED_USAGE_KEYS = (b'"usage"', b'"usageMetadata"', b'"billed_units"', b'"prompt_eval_count"')
_USAGE_KEYS = frozenset({"usage", "usageMetadata", "meta", "prompt_eval_count"})
# Keys under which wrappers and stream events nest the response.
_WRAPPER_KEYS = ("response", "result", "data", "delta", "message")


def read_any_format_usage(document: JsonObject, default_key: PricingKey) -> list[Usage]:
    """Return the usage in a response or bare usage object of any known format, or []."""
    usage = document.get("usage")
    reader = None
    try:
        if type(usage) is dict:
            reader = _select_usage_reader(usage, document)
        else:
            reader = _select_reader_without_usage_key(document)
        return [reader(document, default_key)] if reader else []
    except MALFORMED_DATA_ERRORS:
        pricing_key = default_key._replace(
            model=select_billed_model(default_key, document.get("model"))
        )
        return [build_unmetered_usage(pricing_key)] if reader else []


def _select_usage_reader(usage: JsonObject, response: JsonObject) -> UsageReader | None:
    """Return the reader for the format of `usage`, or None if it is unknown."""
    if "prompt_tokens" in usage:
        return openai.read_completion_usage
    if response.get("type") == "message" and "model" in response:
        return anthropic.read_message_usage
    if "input_tokens" in usage:
        if "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage:
            return anthropic.read_message_usage
        if (
            "output" in response
            or "service_tier" in response
            or not _CACHE_INCLUSIVE_KEYS.isdisjoint(usage)
        ):
            return _read_cache_inclusive_usage
        return anthropic.read_message_usage
    if "inputTokens" in usage:
        return bedrock.read_response_usage
    if "total_input_tokens" in usage:
        return gemini_interactions.read_interaction_usage
    return (
        _read_cohere_usage
        if "input_tokens" in (usage.get("billed_units") or EMPTY_OBJECT)
        else None
    )


def _select_reader_without_usage_key(document: JsonObject) -> UsageReader | None:
    if not _GEMINI_COUNTERS.isdisjoint(document):
        return lambda usage, default_key: gemini.read_response_usage(
            {"usageMetadata": usage}, default_key
        )
    # An input count alone is a token-counting response, or an embedding's if it has a total.
    is_input_only = "input_tokens" in document and "output_tokens" not in document
    if not is_input_only and (reader := _select_usage_reader(document, EMPTY_OBJECT)):
        return lambda usage, default_key: reader(
            {"usage": usage, "model": usage.get("model")}, default_key
        )
    if type(document.get("usageMetadata") or document.get("usage_metadata")) is dict:
        usage = document.get("usageMetadata") or document["usage_metadata"]
        if "input_tokens" in usage:
            return _read_langchain_usage
        return gemini.read_response_usage if not _GEMINI_COUNTERS.isdisjoint(usage) else None
    if "input_tokens" in (
        (document.get("meta") or EMPTY_OBJECT).get("billed_units") or EMPTY_OBJECT
    ):
        return _read_cohere_usage
    if "prompt_eval_count" in document:
        return _read_ollama_usage
    if document.get("type") == "message" and "model" in document:
        return anthropic.read_message_usage
    return _READERS_BY_OBJECT_TYPE.get(str(document.get("object")))


def _read_cache_inclusive_usage(response: JsonObject, default_key: PricingKey) -> Usage:
    """Return the usage of a `response` whose input count includes cached tokens."""
    has_output_items = type(response.get("output")) is list
    return (openai.read_response_usage if has_output_items else openai.read_completion_usage)(
        response, default_key
    )


def _read_langchain_usage(message: JsonObject, default_key: PricingKey) -> Usage:
    model = (message.get("response_metadata") or EMPTY_OBJECT).get("model_name")
    response = {"usage": message["usage_metadata"], "model": model, "id": message.get("id")}
    return openai.read_completion_usage(response, default_key)


def _read_ollama_usage(response: JsonObject, default_key: PricingKey) -> Usage:
    usage = {
        "input_tokens": response["prompt_eval_count"],
        "output_tokens": response.get("eval_count", 0),
    }
    return anthropic.read_message_usage(
        {"usage": usage, "model": response.get("model")}, default_key
    )


def _read_cohere_usage(response: JsonObject, default_key: PricingKey) -> Usage:
    billed_units = (response.get("usage") or response["meta"])["billed_units"]
    response_id = response.get("id") or response.get("response_id")
    return anthropic.read_message_usage(
        {"usage": {"output_tokens": 0, **billed_units}, "id": response_id}, default_key
    )


def read_stream_usage(events: Sequence[JsonObject], default_key: PricingKey) -> list[Usage]:
    """Return the usage in `events`, in the format of the first recognized event."""
    for event in events:
        event_type = str(event.get("type"))
        if event_type in ("message_start", "message_delta"):
            return anthropic.read_stream_usage(events, default_key)
        if event_type.startswith("response."):
            return openai.read_response_events_usage(events, default_key)
        if "choices" in event:
            return openai.read_chat_stream_usage(events, default_key)
        if not event.keys().isdisjoint(("candidates", "usageMetadata", "usage_metadata")):
            return gemini.read_stream_usage(events, default_key)
    return []


def find_usage_key(body: bytes) -> bytes | None:
    """Return the first quoted usage key that `body` contains, or None."""
    return next((usage_key for usage_key in _QUOTED_USAGE_KEYS if usage_key in body), None)


def read_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage in a response of unknown format, which may be nested in a wrapper."""
    body = exchange.response_body
    usage_key = find_usage_key(body)
    if usage_key is None:
        return []
    if not starts_like_json(body) and b'"message_start"' in body:
        return anthropic.read_usage(exchange, default_key)
    response = parse_json_object(body) or next(iter_events_reversed(usage_key, body), {})
    for candidate in (response, *map(response.get, _WRAPPER_KEYS)):
        if type(candidate) is not dict or _USAGE_KEYS.isdisjoint(candidate):
            continue
        if usages := read_any_format_usage(candidate, default_key):
            return usages
        if has_token_counts(candidate.get("usage")):
            return [
                build_unmetered_usage(
                    default_key._replace(
                        model=select_billed_model(default_key, candidate.get("model"))
                    )
                )
            ]
    return []


def parse_any_format_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    """Parse `request` in the format that its keys suggest. Raise LookupError if it has none.

    This covers OpenAI's Decisions, Cohere, Ollama, and gateways with paths of their own.
    """
    model = default_key.model or request["model"]
    if "contents" in request:
        return gemini.parse_generate_content_request(
            request, default_key._replace(model=parse_model_id(model))
        )
    if "messages" in request:
        if "system" in request or any(
            "input_schema" in tool for tool in request.get("tools") or ()
        ):
            return anthropic.parse_messages_request(request, default_key)
        messages = list(map(_move_images_to_content, request["messages"]))
        return openai_requests.parse_chat_request(request | {"messages": messages}, default_key)
    items = request.get("input")
    has_message_items = type(items) is list and any(type(item) is dict for item in items)
    if has_message_items or request.keys() & {"questions", "instructions"}:
        return openai_requests.parse_responses_request(request, default_key)
    return parse_text_request(request, default_key)


def _move_images_to_content(message: JsonObject) -> JsonObject:
    """Return `message` with Ollama's list of base64 `images` as content parts."""
    if images := message.pop("images", None):
        parts = [{"type": "image", "data": image} for image in images]
        message["content"] = [message.get("content") or "", *parts]
    return message


FALLBACK_POST_ENDPOINT = Endpoint("", read_usage, parse_any_format_request, runs_model=False)
ENDPOINTS = (
    # Other publishers' models on Vertex, each in its own format.
    Endpoint(
        r"/publishers/[^/]+/models/[^/]+:(?:rawPredict|streamRawPredict)",
        read_usage,
        parse_any_format_request,
    ),
)
