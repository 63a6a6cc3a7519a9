"""Parsers for Bedrock Converse, and for InvokeModel, which wraps each model's native format."""

import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from llm_cost_baseline.providers import anthropic, openai, openai_requests
from llm_cost_baseline.providers.parsing import (
    EMPTY_OBJECT,
    MALFORMED_DATA_ERRORS,
    Endpoint,
    JsonObject,
    find_last_aws_event,
    normalize_tier,
    parse_count,
    parse_first_and_last_aws_chunks,
    parse_identifier,
    parse_json,
    parse_json_object,
    starts_like_json,
    store_count_by_modality,
)
from llm_cost_baseline.providers.request_builder import (
    ContentPart,
    RequestBuilder,
)
from llm_cost_baseline.providers.text_requests import parse_text_request
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    CACHE_WRITE_1H,
    CACHE_WRITE_5M,
    INPUT,
    OUTPUT,
    Count,
)
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage

_HANDLED_KEYS = frozenset(
    {"system", "messages", "toolConfig", "inferenceConfig", "additionalModelRequestFields"}
    | {"performanceConfig", "additionalModelResponseFieldPaths", "outputConfig"}
)
_METRICS_KEY = "amazon-bedrock-invocationMetrics"
_HEADERS_BY_METRIC = {
    "inputTokenCount": "x-amzn-bedrock-input-token-count",
    "outputTokenCount": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokenCount": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokenCount": "x-amzn-bedrock-cache-write-input-token-count",
}
# The prefix holds an account number. The rest of the ARN identifies the model.
_ARN_PREFIX = re.compile(r"^arn:[^/]*:(?:(?:foundation-model|inference-profile)/|(?=[\w-]+/))")


def strip_arn_prefix(model_id: str) -> str:
    """Return `model_id` URL-decoded and without the ARN prefix that names an account."""
    return _ARN_PREFIX.sub("", unquote(model_id))


def read_converse_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    body = exchange.response_body
    if starts_like_json(body):
        response = parse_json(body)
    else:
        response = find_last_aws_event(b"messageStop", body) | find_last_aws_event(
            b"metadata", body
        )
    return (
        [_fill_response_id(read_response_usage(response, default_key), exchange)]
        if response.get("usage")
        else []
    )


def read_response_usage(response: JsonObject, default_key: PricingKey) -> Usage:
    """Return the usage of a parsed Converse or Nova `response`."""
    usage = response["usage"]
    get = usage.get
    # Nova's own format and the invocation metrics spell the cache counters with "Count".
    write_tokens = parse_count(get("cacheWriteInputTokens", get("cacheWriteInputTokenCount")))
    writes_by_ttl = get("cacheDetails") or ()
    write_1h_tokens = parse_count(
        sum(
            parse_count(part.get("inputTokens"))
            for part in writes_by_ttl
            if part.get("ttl") == "1h"
        )
    )
    counts: dict[str, Count] = {}
    store_count_by_modality(counts, INPUT, parse_count(get("inputTokens")))
    store_count_by_modality(
        counts,
        CACHE_READ,
        parse_count(get("cacheReadInputTokens", get("cacheReadInputTokenCount"))),
    )
    store_count_by_modality(counts, CACHE_WRITE_5M, max(write_tokens - write_1h_tokens, 0))
    store_count_by_modality(counts, CACHE_WRITE_1H, write_1h_tokens)
    store_count_by_modality(counts, OUTPUT, parse_count(get("outputTokens")))
    trace = response.get("trace") or EMPTY_OBJECT
    routed_model = strip_arn_prefix(
        parse_identifier((trace.get("promptRouter") or EMPTY_OBJECT).get("invokedModelId"))
    )
    return Usage(
        (
            LineItem(
                _read_pricing_key(
                    response, default_key._replace(model=routed_model or default_key.model)
                ),
                counts,
            ),
        ),
        metered=get("inputTokens") is not None and get("outputTokens") is not None,
        truncated=response.get("stopReason") == "max_tokens",
        unpriced_items=("guardrails",) if trace.get("guardrail") else (),
    )


def _read_pricing_key(source: JsonObject, default_key: PricingKey) -> PricingKey:
    """Return the pricing key in `source`, a request or a response with the same fields."""
    is_optimized = (source.get("performanceConfig") or EMPTY_OBJECT).get("latency") == "optimized"
    service_tier = normalize_tier((source.get("serviceTier") or EMPTY_OBJECT).get("type"))
    return default_key._replace(
        provider=default_key.provider or "aws",
        tier=service_tier or ("optimized" if is_optimized else ""),
    )


def _fill_response_id(usage: Usage, exchange: Exchange) -> Usage:
    """Return `usage` with the request id header as its response id, if it has none."""
    request_id = parse_identifier(exchange.response_headers.get("x-amzn-requestid"))
    return usage._replace(response_id=usage.response_id or request_id)


def read_tier_from_headers(headers: Mapping[str, str]) -> str:
    """Return the service tier in InvokeModel request or response `headers`, or ""."""
    is_optimized = headers.get("x-amzn-bedrock-performanceconfig-latency") == "optimized"
    return normalize_tier(headers.get("x-amzn-bedrock-service-tier")) or (
        "optimized" if is_optimized else ""
    )


def read_invoke_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage of an InvokeModel response.

    The model's native usage takes precedence, since only it splits cache writes by TTL.
    """
    body, headers = exchange.response_body, exchange.response_headers
    if starts_like_json(body):
        response = parse_json_object(body) or EMPTY_OBJECT
        usages = _read_native_usage([response], default_key)
        metrics = _read_header_token_counts(headers) or _read_body_token_counts(response)
    else:
        chunks = parse_first_and_last_aws_chunks(body)
        final_chunks = [chunk.get("metadata") or chunk for chunk in reversed(chunks)]
        usages = anthropic.read_stream_usage(chunks, default_key) or _read_native_usage(
            final_chunks, default_key
        )
        metrics = next(
            (chunk[_METRICS_KEY] for chunk in chunks if _METRICS_KEY in chunk), EMPTY_OBJECT
        )
    if metrics and not any(usage.metered for usage in usages):
        tokens = {
            "inputTokens": metrics.get("inputTokenCount"),
            "outputTokens": metrics.get("outputTokenCount", 0),
        }
        usages = [read_response_usage({"usage": metrics | tokens}, default_key)]
    if service_tier := read_tier_from_headers(headers):
        usages = [_replace_tier(usage, service_tier) for usage in usages]
    return [_fill_response_id(usage, exchange) for usage in usages]


def _read_native_usage(responses: list[JsonObject], default_key: PricingKey) -> list[Usage]:
    """Return the first usage in `responses` in Nova's, OpenAI's or Anthropic's format."""
    for response in responses:
        usage = response.get("usage") or EMPTY_OBJECT
        with suppress(*MALFORMED_DATA_ERRORS):
            if "inputTokens" in usage:
                return [read_response_usage(response, default_key)]
            if "prompt_tokens" in usage:
                return [openai.read_completion_usage(response, default_key)]
            if "input_tokens" in usage:
                return [anthropic.read_message_usage(response, default_key)]
    return []


def _read_header_token_counts(headers: Mapping[str, str]) -> JsonObject:
    return {
        key: int(headers[header]) for key, header in _HEADERS_BY_METRIC.items() if header in headers
    }


def _read_body_token_counts(response: JsonObject) -> JsonObject:
    """Return Llama's or Titan's counters, for recordings whose headers were filtered out."""
    if "prompt_token_count" in response:
        return {
            "inputTokenCount": response["prompt_token_count"],
            "outputTokenCount": response.get("generation_token_count"),
        }
    if "inputTextTokenCount" in response:
        output = sum(parse_count(result["tokenCount"]) for result in response.get("results") or ())
        return {"inputTokenCount": response["inputTextTokenCount"], "outputTokenCount": output}
    return EMPTY_OBJECT


def _replace_tier(usage: Usage, service_tier: str) -> Usage:
    line_items = (
        LineItem(pricing_key._replace(tier=service_tier), counts)
        for pricing_key, counts in usage.line_items
    )
    return usage._replace(line_items=tuple(line_items))


def parse_converse_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    builder = RequestBuilder(_read_pricing_key(request, default_key), _parse_content_part)
    tool_config = request.get("toolConfig") or EMPTY_OBJECT
    for index, tool in enumerate(tool_config.get("tools") or ()):
        builder.add_tool(
            f"toolConfig.tools[{index}]", tool, tool.get("systemTool", EMPTY_OBJECT).get("name")
        )
    output_config = request.get("outputConfig") or EMPTY_OBJECT
    structure = (output_config.get("textFormat") or EMPTY_OBJECT).get("structure") or EMPTY_OBJECT
    if schema := (structure.get("jsonSchema") or EMPTY_OBJECT).get("schema"):
        # The schema is JSON inside a string.
        builder.add_schema("outputConfig.textFormat", parse_json(schema.encode()) or schema)
    model_fields = request.get("additionalModelRequestFields") or EMPTY_OBJECT
    anthropic.add_output_schema(builder, model_fields)
    builder.add_system_prompt("system", request.get("system"))
    # A managed prompt's messages are stored at the provider.
    builder.add_messages("messages", [] if "promptVariables" in request else request["messages"])
    inference_config = request.get("inferenceConfig") or EMPTY_OBJECT
    anthropic.add_reasoning_settings(builder, model_fields)
    builder.add_stored_setting("effort", output_config.get("effort"))
    builder.add_remaining_settings(output_config, ("textFormat", "effort"), "outputConfig.")
    builder.add_remaining_settings(model_fields, ("thinking", "output_config", "output_format"))
    builder.add_remaining_settings(inference_config, ("maxTokens", "max_new_tokens"))
    for kind, choice in (tool_config.get("toolChoice") or EMPTY_OBJECT).items():
        builder.set_tool_choice(kind, choice.get("name"))
    builder.add_remaining_settings(request, _HANDLED_KEYS)
    max_output_tokens = inference_config.get("maxTokens") or inference_config.get("max_new_tokens")
    return builder.build_request("converse", "marked", max_output_tokens)._replace(
        context_edits=anthropic.parse_context_edits(model_fields)
    )


def _parse_content_part(part: JsonObject) -> ContentPart:
    if call := part.get("toolUse"):
        return ContentPart("tool_use", call.get("input"), call.get("name"), call.get("toolUseId"))
    if result := part.get("toolResult"):
        return ContentPart("tool_result", result.get("content"), None, result.get("toolUseId"))
    if reasoning := part.get("reasoningContent"):
        reasoning_text = reasoning.get("reasoningText") or EMPTY_OBJECT
        signature = reasoning_text.get("signature") or reasoning.get("redactedContent")
        return ContentPart("thinking", reasoning_text.get("text"), signature=signature)
    return ContentPart("text", part)


def parse_invoke_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    """Parse an InvokeModel `request` with the parser for its model's native format."""
    if "messages" not in request:
        return parse_text_request(request, default_key)
    if "anthropic_version" in request or "anthropic" in default_key.model:
        return anthropic.parse_messages_request(request, default_key)
    if "nova" in default_key.model or request.keys() & {"schemaVersion", "inferenceConfig"}:
        return parse_converse_request(request, default_key)
    return openai_requests.parse_chat_request(request, default_key)


ENDPOINTS = (
    Endpoint(r"/model/.+/count-tokens", runs_model=False),
    Endpoint(r"/model/.+/converse(?:-stream)?", read_converse_usage, parse_converse_request),
    Endpoint(
        r"/model/.+/invoke(?:-with-response-stream)?", read_invoke_usage, parse_invoke_request
    ),
)
