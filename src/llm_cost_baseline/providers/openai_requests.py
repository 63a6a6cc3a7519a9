"""Parsers for OpenAI's Chat and Responses requests, on any host."""

import json
from typing import Any

from llm_cost_baseline.providers import anthropic
from llm_cost_baseline.providers.parsing import (
    EMPTY_OBJECT,
    JsonObject,
    dump_compact_json,
    normalize_tier,
    parse_identifier,
    parse_model_id,
    sanitize_setting,
)
from llm_cost_baseline.providers.request_builder import (
    ContentPart,
    RequestBuilder,
    serialize_unless_string,
)
from llm_cost_baseline.providers.request_fields import get_model_default
from llm_cost_baseline.records.parsed_request import Block, ParsedRequest
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.util.model_families import parse_claude_model

# Parameters of both Chat and Responses that the parsers handle explicitly.
_HANDLED_COMMON_KEYS = frozenset(
    {"tools", "tool_choice", "reasoning", "reasoning_effort", "thinking", "output_config", "usage"}
    | {"cache_control", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}
    | {"provider", "providerOptions"}
)
_HANDLED_CHAT_KEYS = _HANDLED_COMMON_KEYS | (
    {"messages", "functions", "function_call", "max_tokens", "max_completion_tokens"}
    | {"n", "response_format", "verbosity", "web_search_options"}
)
# `include` only selects which fields the response contains.
_HANDLED_RESPONSES_KEYS = _HANDLED_COMMON_KEYS | (
    {"include", "input", "instructions", "max_output_tokens", "text", "prompt"}
    | {"previous_response_id", "conversation"}
)
_CLIENT_TOOL_TYPES = (None, "function", "custom", "namespace")


def parse_chat_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    builder = _create_builder(request, default_key)
    for index, function in enumerate(request.get("functions") or ()):
        builder.add_tool(f"functions[{index}]", function)
    if (search := request.get("web_search_options")) is not None:
        builder.add_tool("web_search_options", search, "web_search")
    _add_response_format(builder, "response_format", request.get("response_format"))
    anthropic.add_output_schema(builder, request)
    _add_conversation(builder, "messages", request["messages"])
    builder.add_stored_setting("verbosity", request.get("verbosity"))
    builder.set_choice_count(request.get("n"))
    prompt_keys = builder.add_extra_prompt_fields(request)
    builder.add_remaining_settings(request, _HANDLED_CHAT_KEYS.union(prompt_keys))
    max_output_tokens = request.get("max_completion_tokens") or request.get("max_tokens")
    return _build_parsed_request(builder, request, "chat", max_output_tokens)


def parse_responses_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    builder = _create_builder(request, default_key)
    text = request.get("text") or EMPTY_OBJECT
    _add_response_format(builder, "text.format", text.get("format"))
    if stored_prompt := request.get("prompt"):
        block = Block(
            "system",
            "prompt",
            -1,
            "system",
            "text",
            dump_compact_json(stored_prompt),
            has_unknown_size=True,
        )
        builder.blocks.append(block)
    builder.add_system_prompt("instructions", request.get("instructions"))
    items = request.get("input")
    if type(items) is list:
        _add_conversation(builder, "input", items)
    else:
        builder.add_content("input", 0, "user", items)
    builder.add_stored_setting("verbosity", text.get("verbosity"))
    builder.add_remaining_settings(text, ("format", "verbosity"), "text.")
    prompt_keys = builder.add_extra_prompt_fields(request)
    builder.add_remaining_settings(request, _HANDLED_RESPONSES_KEYS.union(prompt_keys))
    previous_id = request.get("previous_response_id") or request.get("conversation")
    if type(previous_id) is dict:
        previous_id = previous_id.get("id")
    parsed_request = _build_parsed_request(
        builder, request, "responses", request.get("max_output_tokens")
    )
    blocks = parsed_request.blocks
    # The request may override whether the model sees its earlier reasoning.
    context = (request.get("reasoning") or EMPTY_OBJECT).get("context")
    if context == "all_turns":
        blocks = tuple(block._replace(is_from_earlier_turn=False) for block in blocks)
    elif context == "current_turn":
        blocks, unedited_blocks = (
            tuple(block for block in each if not block.is_from_earlier_turn)
            for each in (blocks, parsed_request.unedited_blocks)
        )
        parsed_request = parsed_request._replace(unedited_blocks=unedited_blocks)
    return parsed_request._replace(blocks=blocks, stored_context_id=parse_identifier(previous_id))


def _create_builder(request: JsonObject, default_key: PricingKey) -> RequestBuilder:
    """Return a builder with the pricing key and the tools of `request`."""
    model = default_key.model or parse_model_id(request.get("model")).removeprefix("models/")
    builder = RequestBuilder(
        default_key._replace(model=model, tier=normalize_tier(request.get("service_tier"))),
        _parse_content_part,
    )
    if (request.get("prompt_cache_options") or EMPTY_OBJECT).get("ttl") == "12h":
        builder.default_breakpoint_ttl = "12h"
    for index, tool in enumerate(request.get("tools") or ()):
        tool_type = tool.get("type")
        builder.add_tool(f"tools[{index}]", tool, tool_type not in _CLIENT_TOOL_TYPES and tool_type)
    return builder


def _add_response_format(builder: RequestBuilder, path: str, response_format: Any) -> None:
    if type(response_format) is dict and (
        "json_schema" in response_format or "schema" in response_format
    ):
        builder.add_schema(path, response_format.get("json_schema") or response_format)
    else:
        builder.add_remaining_settings({"response_format": response_format})


def _add_conversation(builder: RequestBuilder, path: str, items: list[JsonObject]) -> None:
    """Add `items`, which are Chat messages or Responses input items, to `builder`."""
    turn = -1
    for index, item in enumerate(items):
        role = item.get("role")
        if turn >= 0 or role not in ("system", "developer"):
            turn += 1
        if role in ("tool", "function"):
            builder.add_content(f"{path}[{index}]", turn, role, item)
        elif role:
            builder.add_message(f"{path}[{index}]", turn, item)
        else:
            role = "tool" if str(item.get("type")).endswith("_output") else "assistant"
            builder.add_content(f"{path}[{index}]", turn, role, item)
            if item.get("type") == "configuration_update":
                _add_configuration_update(builder, item)


def _add_configuration_update(builder: RequestBuilder, item: JsonObject) -> None:
    """Add the settings that `item` changes. Unlike the request's own, they keep the cache."""
    reasoning, text = (item.get(key) or EMPTY_OBJECT for key in ("reasoning", "text"))
    builder.add_stored_setting("message_effort", reasoning.get("effort"))
    builder.add_stored_setting("message_verbosity", text.get("verbosity"))
    builder.add_remaining_settings({"message_reasoning": reasoning.get("experimental")})


def _build_parsed_request(
    builder: RequestBuilder, request: JsonObject, api: str, max_output_tokens: object
) -> ParsedRequest:
    """Add the settings common to Chat and Responses, and return the parsed request."""
    builder.add_trailing_breakpoint(request.get("cache_control"))
    anthropic.add_reasoning_settings(builder, request)
    reasoning = request.get("reasoning") or EMPTY_OBJECT
    effort = request.get("reasoning_effort") or reasoning.get("effort")
    builder.add_stored_setting("effort", effort)
    provider, model = builder.pricing_key.provider, builder.pricing_key.model
    is_claude = parse_claude_model(model) is not None
    if is_claude and effort == get_model_default("effort", provider, model):
        # A gateway turns Claude's thinking on for any effort, so this one is no default.
        builder.add_remaining_settings({"gateway_effort": effort})
    builder.add_remaining_settings(reasoning, ("effort",), "reasoning.")
    set_tool_choice(builder, request.get("tool_choice") or request.get("function_call"))
    options = request.get("prompt_cache_options") or EMPTY_OBJECT
    retention = sanitize_setting(options.get("ttl") or request.get("prompt_cache_retention"))
    if retention in ("in_memory", "in-memory"):
        if get_model_default("ttl", provider, model):
            builder.add_stored_setting("ttl", "in_memory")
    elif retention != "30m":
        builder.add_stored_setting("ttl", retention)
    is_explicit_mode = options.get("mode") == "explicit"
    if is_explicit_mode:
        builder.add_stored_setting("cache_mode", "explicit")
    builder.add_remaining_settings(
        options, ("ttl", "mode", "comparison_response_id"), "prompt_cache_options."
    )
    # OpenRouter chooses among hosts by `provider`, and Vercel's gateway by its own options.
    provider_options = request.get("providerOptions") or EMPTY_OBJECT
    builder.add_remaining_settings(provider_options, ("gateway",), "providerOptions.")
    route = request.get("provider") or provider_options.get("gateway")
    # Claude caches only at breakpoints, in any request format.
    needs_breakpoints = is_explicit_mode or is_claude
    return builder.build_request(
        api, "marked" if needs_breakpoints else "automatic", max_output_tokens
    )._replace(
        cache_key=serialize_unless_string(request.get("prompt_cache_key") or ""),
        route=json.dumps(route, sort_keys=True) if route else "",
        context_edits=anthropic.parse_context_edits(request),
    )


def set_tool_choice(builder: RequestBuilder, choice: Any) -> None:
    if type(choice) is not dict:
        builder.set_tool_choice(choice)
        return
    tool = choice.get("function") or choice.get("custom") or choice
    builder.set_tool_choice(choice.get("type"), tool.get("name"))
    builder.add_remaining_settings(choice, ("type", "name", "function", "custom"), "tool_choice.")


def _parse_content_part(part: JsonObject) -> ContentPart:
    item_type, get = part.get("type") or "", part.get
    if "role" in part:
        return ContentPart("tool_result", get("content"), get("name"), get("tool_call_id"))
    if call := get("function") or get("custom"):
        # Gemini's thought signature is stored beside the tool call.
        google = (get("extra_content") or EMPTY_OBJECT).get("google") or EMPTY_OBJECT
        arguments = call.get("arguments", call.get("input"))
        signature = google.get("thought_signature")
        return ContentPart("tool_use", arguments, call.get("name"), get("id"), signature)
    if item_type == "image_generation_call":
        return ContentPart("text", {"type": "image", "data": get("result")})
    if item_type.endswith("_call"):
        # Server tool calls also contain their output.
        arguments = _drop_item_metadata(part)
        if item_type in ("function_call", "custom_tool_call"):
            arguments = get("arguments", get("input"))
        return ContentPart(
            "tool_use", arguments, get("name") or item_type.removesuffix("_call"), get("call_id")
        )
    if item_type.endswith("_output"):
        return ContentPart(
            "tool_result", get("output", _drop_item_metadata(part)), None, get("call_id")
        )
    if item_type == "reasoning":
        encrypted, plaintext = get("encrypted_content"), get("content") or get("summary")
        return ContentPart(
            "thinking", plaintext, signature=encrypted, unsized=not (encrypted or plaintext)
        )
    if item_type.endswith(("thinking", "tool_use", "tool_result")):
        return anthropic.parse_content_part(part)
    if item_type == "compaction":
        # Anthropic's block, passed through a gateway, has readable content.
        if "content" in part:
            return anthropic.parse_content_part(part)
        return ContentPart("text", part, replaces_history=True)
    if item_type == "item_reference":
        return ContentPart("text", "", unsized=True)
    return ContentPart("text", part)


def _drop_item_metadata(item: JsonObject) -> JsonObject:
    return {key: item[key] for key in item if key not in ("id", "call_id", "status", "type")}
