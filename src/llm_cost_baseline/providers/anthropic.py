"""Parsers for Anthropic Messages, on any platform, and the legacy text completions."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, groupby
from operator import itemgetter

from llm_cost_baseline.providers.parsing import (
    CODE_EXECUTION_FEE,
    EMPTY_OBJECT,
    Endpoint,
    JsonObject,
    has_token_counts,
    iter_events_containing,
    normalize_tier,
    parse_count,
    parse_identifier,
    parse_json,
    parse_model_id,
    parse_optional_count,
    sanitize_setting,
    select_billed_model,
    starts_like_json,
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
    WEB_SEARCH,
    Count,
)
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.parsed_request import ClearThinking, ClearToolUses, ParsedRequest
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.util.model_families import parse_claude_model

# A refusal in these categories is free if it comes before any output. It still reports usage.
# https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing
FREE_REFUSAL_CATEGORIES = (None, "cryptanalysis", "cyber", "general_harms")

_INCONCLUSIVE_MISS_REASONS = ("previous_message_not_found", "unavailable")
_ATTEMPT_TYPES = ("message", "fallback_message")
_ITERATION_TYPES = (*_ATTEMPT_TYPES, "advisor_message", "compaction")
_HANDLED_KEYS = frozenset(
    {"tools", "system", "messages", "cache_control", "max_tokens", "speed", "inference_geo"}
    | {"thinking", "output_config", "output_format", "tool_choice", "thread"}
)
# The defaults of the `clear_tool_uses` edit.
_DEFAULT_CLEARING_TRIGGER = {"type": "input_tokens", "value": 100_000}
_DEFAULT_KEPT_TOOL_USES = {"value": 3}

# Interned to save memory: a transcript can hold a million calls with a few distinct keys.
_intern_pricing_key = lru_cache(maxsize=256)(PricingKey)


def read_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage in a JSON or streamed Messages response."""
    body = exchange.response_body
    if starts_like_json(body):
        message = parse_json(body)
        return (
            [read_message_usage(message, default_key)]
            if has_token_counts(message.get("usage"))
            else []
        )
    fallbacks = (
        event for event in iter_events_containing(b'"fallback"', body) if "content_block" in event
    )
    events = chain(iter_events_containing(b'"usage"', body), fallbacks)
    return read_stream_usage(events, default_key)


def read_stream_usage(events: Iterable[JsonObject], default_key: PricingKey) -> list[Usage]:
    """Return the usage of a streamed message, unmetered if `events` lack the output count."""
    message: JsonObject = {}
    usage: JsonObject = {}
    fallbacks: list[JsonObject] = []
    is_finished = False
    for event in events:
        match event.get("type"):
            case "message_start":
                message = event["message"]
                usage = dict(message.get("usage") or EMPTY_OBJECT)
            case "content_block_start" if event["content_block"].get("type") == "fallback":
                fallbacks.append(event["content_block"])
            case "message_delta":
                message |= event.get("delta") or EMPTY_OBJECT
                # Counts are cumulative. A null keeps the earlier value.
                usage_delta = event.get("usage") or EMPTY_OBJECT
                usage |= {key: value for key, value in usage_delta.items() if value is not None}
                is_finished = is_finished or usage_delta.get("output_tokens") is not None
    if not (usage or message):
        return []
    if fallbacks:
        message["model"] = fallbacks[-1]["to"]["model"]
    billed_usage = read_message_usage(message | {"usage": usage, "content": fallbacks}, default_key)
    return [billed_usage if is_finished else billed_usage._replace(metered=False)]


def read_message_usage(message: JsonObject, default_key: PricingKey) -> Usage:
    """Return the usage of a complete `message`, including iterations and tool fees."""
    usage = message["usage"]
    get = usage.get
    pricing_key = read_pricing_key(
        select_billed_model(default_key, message.get("model")), usage, default_key
    )
    counts = read_token_counts(usage)
    stop_reason = message.get("stop_reason")
    not_priced: tuple[str, ...] = ()
    if iterations := get("iterations"):
        line_items = _read_iteration_line_items(message, pricing_key, counts.get(CACHE_WRITE_1H, 0))
        if any(iteration.get("type") not in _ITERATION_TYPES for iteration in iterations):
            not_priced = ("any fee for an unknown kind of iteration",)
    elif stop_reason == "refusal" and _is_free_refusal(message.get("stop_details"), counts):
        line_items = (LineItem(pricing_key, {}),)
    else:
        line_items = (LineItem(pricing_key, counts),)
    tool_counts = get("server_tool_use") or EMPTY_OBJECT
    if search_count := parse_count(tool_counts.get("web_search_requests")):
        line_items = (
            LineItem(line_items[0].pricing_key, {**line_items[0].counts, WEB_SEARCH: search_count}),
            *line_items[1:],
        )
    if message.get("container") or tool_counts.get("code_execution_requests"):
        not_priced += (CODE_EXECUTION_FEE,)
    details = get("output_tokens_details") or EMPTY_OBJECT
    cache_miss = (message.get("diagnostics") or EMPTY_OBJECT).get(
        "cache_miss_reason"
    ) or EMPTY_OBJECT
    reason = sanitize_setting(cache_miss.get("type"))
    return Usage(
        line_items=line_items,
        metered=get("input_tokens") is not None and get("output_tokens") is not None,
        reasoning_tokens=parse_optional_count(details.get("thinking_tokens")),
        truncated=stop_reason == "max_tokens",
        response_id=parse_identifier(message.get("id")),
        unpriced_items=not_priced,
        miss_reason="" if reason in _INCONCLUSIVE_MISS_REASONS else reason,
    )


def read_pricing_key(model: str, source: JsonObject, default_key: PricingKey) -> PricingKey:
    """Return the pricing key in `source`, a request or a usage object with the same fields."""
    service_tier = normalize_tier(source.get("service_tier"))
    is_batch = service_tier == "batch"
    return _intern_pricing_key(
        model,
        default_key.provider,
        "" if is_batch else service_tier,
        is_batch or default_key.batch,
        "us" if source.get("inference_geo") in ("us", "US") else default_key.region,
        "fast" if source.get("speed") == "fast" else "",
    )


def read_token_counts(usage: JsonObject, max_1h_write_tokens: Count = 0) -> dict[str, Count]:
    """Return the token counts in `usage`, by category.

    If `usage` has no split by TTL, up to `max_1h_write_tokens` of its writes count as 1h.
    """
    get = usage.get
    counts: dict[str, Count] = {}
    if tokens := parse_count(get("input_tokens")):
        counts[INPUT] = tokens
    if tokens := parse_count(get("cache_read_input_tokens")):
        counts[CACHE_READ] = tokens
    write_tokens = parse_count(get("cache_creation_input_tokens"))
    if writes_by_ttl := get("cache_creation"):
        write_1h_tokens: Count = parse_count(writes_by_ttl.get("ephemeral_1h_input_tokens"))
        # A stream reports the split only at its start. Later server tool writes are all 5m.
        write_5m_tokens = max(
            parse_count(writes_by_ttl.get("ephemeral_5m_input_tokens")),
            write_tokens - write_1h_tokens,
        )
    else:
        write_1h_tokens = min(write_tokens, max_1h_write_tokens)
        write_5m_tokens = write_tokens - write_1h_tokens
    if write_5m_tokens:
        counts[CACHE_WRITE_5M] = write_5m_tokens
    if write_1h_tokens:
        counts[CACHE_WRITE_1H] = write_1h_tokens
    if tokens := parse_count(get("output_tokens")):
        counts[OUTPUT] = tokens
    return counts


def _read_iteration_line_items(
    message: JsonObject, pricing_key: PricingKey, max_1h_write_tokens: Count
) -> tuple[LineItem, ...]:
    """Return a line item for each billed iteration of `message`.

    These replace the top-level counts, which omit compaction and other models.
    """
    refusals = _find_refused_iterations(message)
    line_items = []
    for index, iteration in enumerate(message["usage"]["iterations"]):
        counts = read_token_counts(iteration, max_1h_write_tokens)
        if iteration.get("type") in _ATTEMPT_TYPES:
            max_1h_write_tokens = max(max_1h_write_tokens - counts.get(CACHE_WRITE_1H, 0), 0)
        model, refusal = refusals.get(index, ("", None))
        if not counts or (index in refusals and _is_free_refusal(refusal, counts)):
            continue
        model = parse_model_id(iteration.get("model")) or model
        iteration_key = (
            pricing_key
            if model in ("", message.get("model"))
            else pricing_key._replace(model=model)
        )
        # Fast mode is a setting of the main model.
        is_advisor = iteration.get("type") == "advisor_message"
        line_items.append(
            LineItem(iteration_key._replace(speed="") if is_advisor else iteration_key, counts)
        )
    return tuple(line_items) or (LineItem(pricing_key, {}),)


def _find_refused_iterations(message: JsonObject) -> dict[int, tuple[str, JsonObject | None]]:
    """Return the model and refusal details of each refused iteration, by index."""
    attempts = [
        (index, (iteration["type"], iteration.get("model")))
        for index, iteration in enumerate(message["usage"]["iterations"])
        if iteration.get("type") in _ATTEMPT_TYPES
    ]
    last_attempt_indexes = [list(group)[-1][0] for _, group in groupby(attempts, itemgetter(1))]
    # Paired by order, because a fallback block may name its model by an alias.
    fallbacks = [
        (parse_model_id(block["from"]["model"]), block.get("trigger"))
        for block in message.get("content") or ()
        if type(block) is dict and block.get("type") == "fallback"
    ]
    refusals = dict(zip(last_attempt_indexes[:-1], fallbacks, strict=False))
    if attempts and message.get("stop_reason") == "refusal":
        refusals[last_attempt_indexes[-1]] = ("", message.get("stop_details"))
    return refusals


def _is_free_refusal(refusal: JsonObject | None, counts: dict[str, Count]) -> bool:
    return (
        OUTPUT not in counts
        and (refusal or EMPTY_OBJECT).get("category") in FREE_REFUSAL_CATEGORIES
    )


def parse_messages_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    builder = RequestBuilder(
        read_pricing_key(
            default_key.model or parse_model_id(request.get("model")), request, default_key
        ),
        parse_content_part,
    )
    for index, tool in enumerate(request.get("tools") or ()):
        tool_type = tool.get("type")
        builder.add_tool(f"tools[{index}]", tool, tool_type != "custom" and tool_type)
    add_output_schema(builder, request)
    builder.add_system_prompt("system", request.get("system"))
    builder.add_messages("messages", request["messages"])
    builder.add_trailing_breakpoint(request.get("cache_control"))
    add_reasoning_settings(builder, request)
    tool_choice = request.get("tool_choice") or EMPTY_OBJECT
    builder.set_tool_choice(tool_choice.get("type"), tool_choice.get("name"))
    builder.add_remaining_settings(tool_choice, ("type", "name"))
    builder.add_remaining_settings(request, _HANDLED_KEYS)
    previous_message_id = (request.get("thread") or EMPTY_OBJECT).get("previous_message_id")
    return builder.build_request(
        "messages", "marked", request.get("max_tokens"), previous_id=previous_message_id
    )._replace(context_edits=parse_context_edits(request))


def parse_context_edits(request: JsonObject) -> tuple[ClearToolUses | ClearThinking, ...]:
    """Return the edits in the `context_management` of `request` that clear part of the prompt."""
    management = request.get("context_management")
    edits: list[ClearToolUses | ClearThinking] = []
    # OpenAI's parameter of the same name is a list.
    for edit in management.get("edits") or () if type(management) is dict else ():
        keep = edit.get("keep")
        if edit["type"].startswith("clear_thinking") and keep:
            edits.append(
                ClearThinking(None if keep == "all" else parse_optional_count(keep.get("value")))
            )
        elif edit["type"].startswith("clear_tool_uses"):
            trigger = edit.get("trigger") or _DEFAULT_CLEARING_TRIGGER
            inputs = edit.get("clear_tool_inputs")
            edits.append(
                ClearToolUses(
                    parse_count(trigger["value"]),
                    trigger["type"] == "tool_uses",
                    parse_count((keep or _DEFAULT_KEPT_TOOL_USES)["value"]),
                    parse_count((edit.get("clear_at_least") or EMPTY_OBJECT).get("value")),
                    tuple(edit.get("exclude_tools") or ()),
                    None if inputs is True else tuple(inputs or ()),
                )
            )
    return tuple(edits)


def add_output_schema(builder: RequestBuilder, request: JsonObject) -> None:
    builder.add_schema(
        "output_config.format", (request.get("output_config") or EMPTY_OBJECT).get("format")
    )
    builder.add_schema("output_format", request.get("output_format"))


def add_reasoning_settings(builder: RequestBuilder, request: JsonObject) -> None:
    """Add the thinking and effort settings of `request` to `builder`."""
    thinking = request.get("thinking") or EMPTY_OBJECT
    claude_model = parse_claude_model(builder.pricing_key.model)
    is_off_by_default = claude_model is not None and claude_model.version < (5, 0)
    if not (is_off_by_default and thinking.get("type") == "disabled"):
        builder.add_stored_setting("thinking", thinking.get("type"), thinking.get("budget_tokens"))
    builder.add_remaining_settings(thinking, ("type", "budget_tokens"), "thinking.")
    output_config = request.get("output_config") or EMPTY_OBJECT
    # Kept even where it may be the default, which differs from model to model.
    builder.add_stored_setting("effort", output_config.get("effort"))
    builder.add_remaining_settings(output_config, ("effort", "format"), "output_config.")


def parse_content_part(part: JsonObject) -> ContentPart:
    part_type, get = part["type"], part.get
    if part_type.endswith("tool_use"):
        return ContentPart("tool_use", get("input"), get("name"), get("id"))
    if part_type.endswith("tool_result"):
        return ContentPart("tool_result", get("content"), None, get("tool_use_id"))
    if part_type.endswith("thinking"):
        return ContentPart("thinking", get("thinking"), signature=get("signature") or get("data"))
    # A compaction that failed has no content, and changes nothing.
    if part_type == "compaction" and get("content"):
        added_tools = [_get_added_tool(change) for change in get("tool_changes") or ()]
        summary = [get("content"), *filter(None, added_tools)]
        return ContentPart("text", part, billed_content=summary, replaces_history=True)
    return ContentPart("text", part, billed_content=_get_added_tool(part))


def _get_added_tool(part: JsonObject) -> JsonObject | None:
    """Return the tool that `part` adds, as a tool search would return it, or None."""
    if part["type"] != "tool_addition":
        return None
    tool: JsonObject = part["tool"]
    is_reference = tool.get("type") == "tool_reference"
    return tool | {"tool_name": tool.get("name")} if is_reference else tool


ENDPOINTS = (
    Endpoint(r"/messages/count_tokens|/count-tokens:rawPredict", runs_model=False),
    Endpoint(
        r"/messages", read_usage, parse_messages_request, required_keys=(b'"model"', b'"messages"')
    ),
    Endpoint(
        r"/v1/complete", read_usage, parse_text_request, required_keys=(b'"max_tokens_to_sample"',)
    ),
    Endpoint(
        r"/anthropic/models/[^/]+:(?:rawPredict|streamRawPredict)",
        read_usage,
        parse_messages_request,
    ),
)
