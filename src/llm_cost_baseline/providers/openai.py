"""OpenAI's endpoints on any host, and the usage in their responses."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from llm_cost_baseline.providers.openai_requests import (
    parse_chat_request,
    parse_responses_request,
)
from llm_cost_baseline.providers.openai_usage import read_compatible_usage
from llm_cost_baseline.providers.parsing import (
    CODE_EXECUTION_FEE,
    EMPTY_OBJECT,
    Endpoint,
    JsonObject,
    find_last_event,
    has_token_counts,
    iter_events_containing,
    iter_events_reversed,
    parse_count,
    parse_json,
    parse_model_id,
    starts_like_json,
)
from llm_cost_baseline.providers.text_requests import parse_text_request
from llm_cost_baseline.records.categories import FILE_SEARCH, WEB_SEARCH
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.usage import PricingKey, Usage

_UNPRICED_FEES = {
    "code_interpreter_call": CODE_EXECUTION_FEE,
    "image_generation_call": "the image generation tool",
}
_MODEL_KEY = (b'"model"',)


def read_chat_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage in a JSON or streamed chat, completion or embedding response."""
    body = exchange.response_body
    return (
        _read_json_body_usage(body, default_key)
        if starts_like_json(body)
        else _read_stream_body_usage(body, default_key)
    )


def _read_json_body_usage(body: bytes, default_key: PricingKey) -> list[Usage]:
    response = parse_json(body)
    is_model_response = has_token_counts(response.get("usage")) or (
        response.get("choices") and "model" in response
    )
    return [read_completion_usage(response, default_key)] if is_model_response else []


def read_completion_usage(response: JsonObject, default_key: PricingKey) -> Usage:
    truncated = False
    for choice in response.get("choices") or ():
        truncated = truncated or choice.get("finish_reason") == "length"
    uses_search = "-search" in parse_model_id(response.get("model")) or "citations" in response
    return read_compatible_usage(
        response, default_key, truncated, not_priced=("web search fee",) if uses_search else ()
    )


def _read_stream_body_usage(body: bytes, default_key: PricingKey) -> list[Usage]:
    usage_chunk = next(filter(_find_usage_object, iter_events_reversed(b'"usage"', body)), None)
    if usage_chunk is None:
        return read_chat_stream_usage(
            list(islice(iter_events_containing(b'"model"', body), 2)), default_key
        )
    finish_chunk = find_last_event(b'"finish_reason"', body) or EMPTY_OBJECT
    return read_chat_stream_usage(
        [finish_chunk, usage_chunk], default_key, has_done_event=b"[DONE]" in body[-32:]
    )


def read_chat_stream_usage(
    chunks: Sequence[JsonObject], default_key: PricingKey, has_done_event: bool = False
) -> list[Usage]:
    """Return the usage in chat `chunks`, unmetered if it is absent or the stream ended early."""
    usage_chunk = next(filter(_find_usage_object, reversed(chunks)), None)
    if usage_chunk is None:
        # Azure's first chunk has no model.
        first = next((chunk for chunk in chunks if chunk.get("model")), None)
        return [read_compatible_usage(first | {"usage": None}, default_key)] if first else []
    choices = (choice for chunk in chunks for choice in chunk.get("choices") or ())
    finished_choices = [choice for choice in choices if choice.get("finish_reason")]
    billed_usage = read_completion_usage(
        usage_chunk | {"usage": _find_usage_object(usage_chunk), "choices": finished_choices},
        default_key,
    )
    # Some hosts send a running total with every chunk.
    is_finished = has_done_event or finished_choices or not usage_chunk.get("choices")
    return [billed_usage if is_finished else billed_usage._replace(metered=False)]


def _find_usage_object(chunk: JsonObject) -> JsonObject | None:
    """Return the usage object of `chunk`, its Groq extension or one of its choices."""
    containers = (chunk, chunk.get("x_groq") or EMPTY_OBJECT, *(chunk.get("choices") or ()))
    return next(
        (
            container["usage"]
            for container in containers
            if has_token_counts(container.get("usage"))
        ),
        None,
    )


def read_responses_api_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    body = exchange.response_body
    if starts_like_json(body):
        return read_response_events_usage([{"response": parse_json(body)}], default_key)
    event = find_last_event(b'"usage"', body) or next(
        iter_events_containing(b'"model"', body), EMPTY_OBJECT
    )
    return read_response_events_usage([event], default_key)


def read_response_events_usage(
    events: Sequence[JsonObject], default_key: PricingKey
) -> list[Usage]:
    """Return the usage of the last response object in Responses API `events`."""
    response = next(
        (event["response"] for event in reversed(events) if event.get("response")), EMPTY_OBJECT
    )
    if has_token_counts(response.get("usage")) or response.get("object") == "response":
        return [read_response_usage(response, default_key)]
    return []


def read_polled_response_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage of a finished background response. Others were counted on creation."""
    return [
        usage
        for usage in read_responses_api_usage(exchange, default_key)
        if usage.refetchable and usage.metered
    ]


def read_response_usage(response: JsonObject, default_key: PricingKey) -> Usage:
    """Return the usage of a Responses API `response`, including search fees."""
    item_types = []
    for item in response.get("output") or ():
        item_type = item.get("type")
        # Opening a page, or finding text in it, is not a billed search.
        if item_type != "web_search_call" or (item.get("action") or EMPTY_OBJECT).get("type") in (
            None,
            "search",
        ):
            item_types.append(item_type)
    search_usage = (response.get("tool_usage") or EMPTY_OBJECT).get("web_search")
    fees = {}
    if (
        search_count := parse_count(search_usage.get("num_requests"))
        if search_usage
        else item_types.count("web_search_call")
    ):
        fees[WEB_SEARCH] = search_count
    if search_count := item_types.count("file_search_call"):
        fees[FILE_SEARCH] = search_count
    truncated = (response.get("incomplete_details") or EMPTY_OBJECT).get(
        "reason"
    ) == "max_output_tokens"
    not_priced = tuple(
        [label for item_type, label in _UNPRICED_FEES.items() if item_type in item_types]
    )
    usage = read_compatible_usage(response, default_key, truncated, fees, not_priced)
    is_running = response.get("status") in ("queued", "in_progress")
    return usage._replace(metered=False) if is_running else usage


def _read_media_usage(output_key: str, exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return an image or audio call's usage. Output without details counts as `output_key`."""
    response = find_last_event(b'"usage"', exchange.response_body) or EMPTY_OBJECT
    if not has_token_counts(response.get("usage")):
        return []
    usage: JsonObject = response["usage"]
    if not usage.get("output_tokens_details"):
        usage["output_tokens_details"] = {output_key: usage.get("output_tokens")}
    return [read_compatible_usage(response, default_key)]


ENDPOINTS = (
    # Editing a stored completion's metadata returns its usage again.
    Endpoint(r"/chat/completions/[^/]+|/responses/input_tokens", runs_model=False),
    Endpoint(r"/chat/completions", read_chat_usage, parse_chat_request),
    Endpoint(
        r"/completions",
        read_chat_usage,
        partial(parse_text_request, caching="automatic"),
        required_keys=(b'"model"', b'"prompt"'),
    ),
    Endpoint(
        r"/embeddings", read_chat_usage, parse_text_request, required_keys=(b'"model"', b'"input"')
    ),
    Endpoint(
        r"/responses(?:/compact)?",
        read_responses_api_usage,
        parse_responses_request,
        required_keys=(b'"model"', b'"input"'),
    ),
    Endpoint(r"/responses/[^/]+", read_polled_response_usage, method="GET", runs_model=False),
    Endpoint(r"/responses/[^/]+/cancel", read_polled_response_usage, runs_model=False),
    # Models that bill by the image or the minute are unmetered.
    Endpoint(
        r"/images/(?:generations|edits|variations)",
        partial(_read_media_usage, "image_tokens"),
        parse_text_request,
        required_keys=_MODEL_KEY,
    ),
    Endpoint(
        r"/audio/speech",
        partial(_read_media_usage, "audio_tokens"),
        parse_text_request,
        required_keys=_MODEL_KEY,
    ),
    Endpoint(
        r"/audio/(?:transcriptions|translations)",
        partial(_read_media_usage, "text_tokens"),
        required_keys=_MODEL_KEY,
    ),
)
