"""Parsers for generateContent and embeddings, on the Gemini API and Vertex."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from llm_cost_baseline.providers.parsing import (
    EMPTY_OBJECT,
    Endpoint,
    JsonObject,
    find_last_event,
    normalize_tier,
    parse_count,
    parse_identifier,
    parse_json,
    parse_model_id,
    parse_optional_count,
    sanitize_setting,
    select_billed_model,
    starts_like_json,
    store_count_by_modality,
)
from llm_cost_baseline.providers.request_builder import (
    ContentPart,
    RequestBuilder,
    serialize_unless_string,
)
from llm_cost_baseline.providers.text_requests import remove_message_framing
from llm_cost_baseline.records.categories import CACHE_READ, INPUT, OUTPUT, WEB_SEARCH, Count
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.util.model_families import parse_gemini_version
from llm_cost_baseline.util.redaction import redact_request

# Google's older clients ask for enums as numbers.
_MODALITIES = {2: "image", 3: "video", 4: "audio"}
_TRAFFIC_TYPES = {0: "", 1: "", 2: "provisioned_throughput", 3: "priority", 4: "flex"}
_TRUNCATION_REASONS = ("MAX_TOKENS", 2)

MAPS_FEE = "Maps grounding"
_STREAM_USAGE_KEYS = (
    b'"groundingChunks"',
    b'"webSearchQueries"',
    b'"finishReason"',
    b'"promptTokenCount"',
)
_HANDLED_KEYS = frozenset(
    {"contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "cachedContent"}
)
_SCHEMA_KEYS = ("responseSchema", "responseJsonSchema", "ResponseJsonSchema")
_HANDLED_CONFIG_KEYS = (
    "thinkingConfig",
    "maxOutputTokens",
    "candidateCount",
    "responseFormat",
    *_SCHEMA_KEYS,
)


def read_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage in a JSON or streamed generateContent or embedding response."""
    body = exchange.response_body
    if starts_like_json(body):
        document = parse_json(body)
        response = _merge_chunks(document) if type(document) is list else document
        return [] if "error" in response else [read_response_usage(response, default_key)]
    chunks = list(
        filter(None, (find_last_event(substring, body) for substring in _STREAM_USAGE_KEYS))
    )
    return read_stream_usage(chunks, default_key) if chunks else []


def read_stream_usage(chunks: Sequence[JsonObject], default_key: PricingKey) -> list[Usage]:
    """Return the usage in `chunks`, unmetered if the stream ended early."""
    response = _merge_chunks([convert_keys_to_camel(chunk) for chunk in chunks])
    usage = read_response_usage(response, default_key)
    block_reason = (response.get("promptFeedback") or EMPTY_OBJECT).get("blockReason")
    is_finished = block_reason or any(
        candidate.get("finishReason") for candidate in response["candidates"]
    )
    return [usage if is_finished else usage._replace(metered=False)]


def _merge_chunks(chunks: list[JsonObject]) -> JsonObject:
    """Merge `chunks` into one response, keeping the last usage that has a prompt count."""
    response = {key: value for chunk in chunks for key, value in chunk.items()}
    response["candidates"] = [candidate for chunk in chunks for candidate in _get_candidates(chunk)]
    for chunk in chunks:
        if convert_keys_to_camel(chunk.get("usageMetadata")).get("promptTokenCount") is not None:
            response["usageMetadata"] = chunk["usageMetadata"]
            # An error after some output does not make that output free.
            response.pop("error", None)
    return response


def read_response_usage(response: JsonObject, default_key: PricingKey) -> Usage:
    response = convert_keys_to_camel(response)
    usage = convert_keys_to_camel(response.get("usageMetadata"))
    counts = read_token_counts(usage)
    candidates = _get_candidates(response)
    grounding = [
        convert_keys_to_camel(candidate.get("groundingMetadata")) for candidate in candidates
    ]
    traffic_type = usage.get("trafficType", 0)
    pricing_key = default_key._replace(
        model=select_billed_model(default_key, response.get("modelVersion")).removeprefix(
            "models/"
        ),
        tier=normalize_tier(usage.get("serviceTier"))
        or normalize_tier(_TRAFFIC_TYPES.get(traffic_type, traffic_type)),
    )
    queries = {query for metadata in grounding for query in metadata.get("webSearchQueries") or ()}
    store_count_by_modality(
        counts, WEB_SEARCH, count_billed_searches(pricing_key.model, len(queries - {""}))
    )
    sources = (source for metadata in grounding for source in metadata.get("groundingChunks") or ())
    has_maps_widget = any(metadata.get("googleMapsWidgetContextToken") for metadata in grounding)
    uses_maps = has_maps_widget or any(source.get("maps") for source in sources)
    return Usage(
        (LineItem(pricing_key, counts),),
        unpriced_items=(MAPS_FEE,) if uses_maps else (),
        metered=parse_count(usage.get("promptTokenCount")) > 0,
        reasoning_tokens=parse_optional_count(usage.get("thoughtsTokenCount")),
        truncated=any(
            candidate.get("finishReason") in _TRUNCATION_REASONS for candidate in candidates
        ),
        response_id=parse_identifier(response.get("responseId")),
    )


def count_billed_searches(model: str, query_count: int) -> int:
    """Return the billed search count: `query_count`, or at most 1 before Gemini 3."""
    version = parse_gemini_version(model)
    return min(query_count, 1) if version and version < (3, 0) else query_count


def read_token_counts(usage: JsonObject) -> dict[str, Count]:
    """Return the token counts in `usage`, by category.

    The prompt count includes cached tokens. Tool results and thoughts have separate counters.
    """
    get = usage.get
    cached_tokens = parse_count(get("cachedContentTokenCount"))
    prompt_tokens = parse_count(get("promptTokenCount"))
    tool_tokens = parse_count(get("toolUsePromptTokenCount"))
    output_tokens = parse_count(get("candidatesTokenCount")) or parse_count(
        get("responseTokenCount")
    )
    thought_tokens = parse_count(get("thoughtsTokenCount"))
    if not prompt_tokens:
        # Every request has a prompt, so the other counters cannot be trusted either.
        return {}
    if cached_tokens > prompt_tokens:
        raise ValueError("more cached tokens than prompt tokens")
    if thought_tokens > output_tokens or prompt_tokens + tool_tokens + output_tokens != parse_count(
        get("totalTokenCount")
    ):
        output_tokens += thought_tokens
    cached_by_modality = _sum_tokens_by_modality(get("cacheTokensDetails"))
    uncached_by_modality = _sum_tokens_by_modality(
        get("promptTokensDetails"), get("toolUsePromptTokensDetails")
    )
    uncached_by_modality = {
        key: max(tokens - cached_by_modality.get(key, 0), 0)
        for key, tokens in uncached_by_modality.items()
    }
    counts: dict[str, Count] = {}
    store_count_by_modality(
        counts, INPUT, prompt_tokens - cached_tokens + tool_tokens, uncached_by_modality
    )
    store_count_by_modality(counts, CACHE_READ, cached_tokens, cached_by_modality)
    store_count_by_modality(
        counts,
        OUTPUT,
        output_tokens,
        _sum_tokens_by_modality(get("candidatesTokensDetails"), get("responseTokensDetails")),
    )
    return counts


def _sum_tokens_by_modality(*details: list[JsonObject] | None) -> dict[str, int]:
    tokens: dict[str, int] = {}
    for entry in (convert_keys_to_camel(entry) for entries in details for entry in entries or ()):
        modality = sanitize_setting(
            _MODALITIES.get(entry.get("modality", 0), entry.get("modality"))
        )
        tokens[modality] = tokens.get(modality, 0) + parse_count(
            entry.get("tokenCount", entry.get("tokens"))
        )
    return tokens


def _get_candidates(response: JsonObject) -> list[JsonObject]:
    return [convert_keys_to_camel(candidate) for candidate in response.get("candidates") or ()]


def read_prediction_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the summed usage of a Vertex text embedding response's predictions."""
    predictions = parse_json(exchange.response_body)["predictions"]
    tokens = sum(
        parse_count(prediction["embeddings"]["statistics"]["token_count"])
        for prediction in predictions
    )
    return [Usage((LineItem(default_key, {INPUT: parse_count(tokens)}),))] if tokens else []


def parse_generate_content_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    request = convert_keys_to_camel(request)
    builder = RequestBuilder(
        default_key._replace(tier=normalize_tier(request.get("serviceTier"))), _parse_content_part
    )
    for index, tool in enumerate(_ensure_list(request.get("tools"))):
        for key, value in convert_keys_to_camel(tool).items():
            if key == "functionDeclarations":
                for function_index, function in enumerate(value or ()):
                    builder.add_tool(f"tools[{index}].{key}[{function_index}]", function)
            elif value is not None:
                builder.add_tool(f"tools[{index}].{key}", {key: value}, key)
    config = convert_keys_to_camel(request.get("generationConfig"))
    for key in _SCHEMA_KEYS:
        builder.add_schema(f"generationConfig.{key}", config.get(key))
    add_response_formats(builder, "generationConfig.responseFormat", config.get("responseFormat"))
    builder.default_image_detail = sanitize_setting(config.get("mediaResolution"))
    system = request.get("systemInstruction") or EMPTY_OBJECT
    builder.add_system_prompt("systemInstruction.parts", system.get("parts"))
    builder.add_messages("contents", _ensure_list(request["contents"]), "parts")
    thinking = convert_keys_to_camel(config.get("thinkingConfig"))
    builder.add_stored_setting("effort", thinking.get("thinkingLevel"))
    if (budget := thinking.get("thinkingBudget")) is not None:
        builder.add_stored_setting(
            "thinking", {0: "disabled", -1: "adaptive"}.get(budget, f"enabled:{budget}")
        )
    builder.add_remaining_settings(thinking, ("thinkingLevel", "thinkingBudget"), "thinkingConfig.")
    builder.set_choice_count(config.get("candidateCount"))
    builder.add_remaining_settings(config, _HANDLED_CONFIG_KEYS, "generationConfig.")
    tool_config = convert_keys_to_camel(request.get("toolConfig"))
    calling_config = convert_keys_to_camel(tool_config.pop("functionCallingConfig", None))
    forced_tool = None
    if (
        sanitize_setting(calling_config.get("mode")) == "any"
        and len(calling_config.get("allowedFunctionNames") or ()) == 1
    ):
        (forced_tool,) = calling_config.pop("allowedFunctionNames")
    builder.set_tool_choice(calling_config.pop("mode", None), forced_tool)
    builder.add_remaining_settings(calling_config | tool_config, (), "toolConfig.")
    builder.add_remaining_settings(request, _HANDLED_KEYS)
    max_output_tokens = config.get("maxOutputTokens")
    return builder.build_request(
        "gemini",
        "automatic",
        max_output_tokens,
        previous_id=normalize_cache_name(request.get("cachedContent")),
    )


def parse_cached_content(exchange: Exchange, default_key: PricingKey) -> dict[str, ParsedRequest]:
    """Return the cached content that `exchange` creates, keyed by its name in the response."""
    request = convert_keys_to_camel(redact_request(parse_json(exchange.request_body)))
    default_key = default_key._replace(model=parse_model_id(request["model"]).rpartition("/")[2])
    prompt = {key: request[key] for key in _HANDLED_KEYS if key in request}
    cache_name = normalize_cache_name(parse_json(exchange.response_body)["name"])
    return {cache_name: parse_generate_content_request({"contents": []} | prompt, default_key)}


def normalize_cache_name(resource: object) -> str:
    """Return the last two segments of `resource`.

    Vertex prefixes the project's number in a response, and its id in a request.
    """
    return "/".join(parse_identifier(resource).split("/")[-2:])


def add_response_formats(builder: RequestBuilder, path: str, formats: Any) -> None:
    """Add each of `formats` as an output schema if it has one, and otherwise as settings."""
    for output in _ensure_list(formats):
        text = output.get("text") or output
        if text.get("schema") or text.get("type") in ("object", "array") or "anyOf" in text:
            builder.add_schema(path, text.get("schema") or text)
        else:
            builder.add_remaining_settings(output, (), f"{path}.")


def parse_embedding_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    builder = RequestBuilder(default_key)
    key = next((key for key in ("requests", "instances") if key in request), None)
    for turn, item in enumerate(request[key] if key else [request]):
        path = f"{key}[{turn}].content" if key else "content"
        content = item["content"]
        builder.add_content(
            path, turn, "user", content if type(content) is str else content["parts"]
        )
        builder.add_remaining_settings(item, ("content",))
    builder.add_remaining_settings(request, ("content", "requests", "instances"))
    return remove_message_framing(builder.build_request("text", "none"))


def _parse_content_part(part: JsonObject) -> ContentPart:
    part = convert_keys_to_camel(part)
    get = part.get
    signature = part.pop("thoughtSignature", None)
    if get("thought"):
        return ContentPart("thinking", get("text"), signature=signature)
    if call := get("functionCall") or get("toolCall"):
        return ContentPart(
            "tool_use", call.get("args"), call.get("name"), call.get("id"), signature
        )
    if result := get("functionResponse") or get("toolResponse"):
        content = [_unwrap_tool_result(result.get("response")), *(result.get("parts") or ())]
        return ContentPart("tool_result", content, result.get("name"), result.get("id"), signature)
    if code := get("executableCode"):
        return ContentPart("tool_use", code.get("code"), "code_execution", signature=signature)
    if code_result := get("codeExecutionResult"):
        return ContentPart(
            "tool_result", code_result.get("output"), "code_execution", signature=signature
        )
    return ContentPart("text", part or "", signature=signature)


def _unwrap_tool_result(response: Any) -> str:
    """Return a tool `response` as text, unwrapping an object that holds only one string."""
    if type(response) is dict and len(response) == 1:
        (value,) = response.values()
        if type(value) is str:
            return value
    return serialize_unless_string(response)


def _ensure_list(value: Any) -> list[JsonObject]:
    """Return `value` as a list. The API accepts a single object in place of a list."""
    return [value] if type(value) is dict else value or []


def convert_keys_to_camel(value: JsonObject | None) -> JsonObject:
    """Return `value` with camelCase keys. The API also accepts the SDK's snake_case."""
    return {_to_camel_case(key): item for key, item in (value or EMPTY_OBJECT).items()}


@lru_cache(maxsize=512)
def _to_camel_case(key: str) -> str:
    first, *rest = key.split("_")
    return first + "".join(map(str.capitalize, rest))


ENDPOINTS = (
    Endpoint(r":(?:countTokens|computeTokens)", runs_model=False),
    Endpoint(r"/cachedContents", parse_submitted=parse_cached_content, runs_model=False),
    Endpoint(
        r":(?:generateContent|streamGenerateContent)", read_usage, parse_generate_content_request
    ),
    Endpoint(r":(?:embedContent|batchEmbedContents)", read_usage, parse_embedding_request),
    Endpoint(
        r"/publishers/google/models/[^/]+:predict", read_prediction_usage, parse_embedding_request
    ),
)
