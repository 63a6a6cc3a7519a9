"""Parsers for Gemini's Interactions API."""

import re
from collections import Counter

from llm_cost_baseline.providers.gemini import (
    MAPS_FEE,
    add_response_formats,
    count_billed_searches,
    normalize_cache_name,
    read_token_counts,
)
from llm_cost_baseline.providers.openai_requests import set_tool_choice
from llm_cost_baseline.providers.parsing import (
    EMPTY_OBJECT,
    Endpoint,
    JobPricingKeys,
    JsonObject,
    has_token_counts,
    iter_events_containing,
    iter_events_reversed,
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
from llm_cost_baseline.records.categories import WEB_SEARCH
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage

# Interactions have the same counters as generateContent's, under other names.
_INTERACTION_COUNTER_NAMES = {
    "promptTokenCount": "total_input_tokens",
    "cachedContentTokenCount": "total_cached_tokens",
    "toolUsePromptTokenCount": "total_tool_use_tokens",
    "candidatesTokenCount": "total_output_tokens",
    "thoughtsTokenCount": "total_thought_tokens",
    "totalTokenCount": "total_tokens",
    "promptTokensDetails": "input_tokens_by_modality",
    "cacheTokensDetails": "cached_tokens_by_modality",
    "toolUsePromptTokensDetails": "tool_use_tokens_by_modality",
    "candidatesTokensDetails": "output_tokens_by_modality",
}
_BACKGROUND_FLAG = re.compile(rb'"background"\s*:\s*true')
_RUNNING_STATUSES = ("queued", "in_progress")
_HANDLED_INTERACTION_KEYS = frozenset(
    {"input", "system_instruction", "tools", "generation_config", "response_format"}
    | {"previous_interaction_id", "cached_content", "prompt_cache_key"}
)


def read_created_interaction_usage(
    exchange: Exchange, default_key: PricingKey, job_keys: JobPricingKeys
) -> list[Usage]:
    """Return a new interaction's usage, and add a background one to `job_keys`."""
    usages = _read_interaction_body_usage(exchange, default_key)
    if not (usages and usages[0].response_id and _BACKGROUND_FLAG.search(exchange.request_body)):
        return usages
    # Later responses do not state that the interaction ran in the background.
    job_keys[usages[0].response_id] = usages[0].line_items[0].pricing_key
    return [usages[0]._replace(refetchable=True)]


def read_polled_interaction_usage(
    exchange: Exchange, default_key: PricingKey, job_keys: JobPricingKeys
) -> list[Usage]:
    """Return the usage of a finished background interaction. Others were counted on creation."""
    return [
        usage._replace(refetchable=True)
        for usage in _read_interaction_body_usage(exchange, default_key)
        if usage.metered and usage.response_id in job_keys
    ]


def _read_interaction_body_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    body = exchange.response_body
    if starts_like_json(body):
        interaction = parse_json(body)
    else:
        first = next(iter_events_containing(b'"interaction"', body), EMPTY_OBJECT)
        last = next(
            (event for event in iter_events_reversed(b'"usage"', body) if "interaction" in event),
            first,
        )
        interaction = first["interaction"] | last["interaction"]
    is_interaction = (
        has_token_counts(interaction.get("usage")) or interaction.get("object") == "interaction"
    )
    return [read_interaction_usage(interaction, default_key)] if is_interaction else []


def read_interaction_usage(interaction: JsonObject, default_key: PricingKey) -> Usage:
    usage = interaction.get("usage") or EMPTY_OBJECT
    counts = read_token_counts(
        {key: usage.get(alias) for key, alias in _INTERACTION_COUNTER_NAMES.items()}
    )
    model = select_billed_model(default_key, interaction.get("model") or interaction.get("agent"))
    pricing_key = default_key._replace(
        model=model.removeprefix("models/"), tier=normalize_tier(interaction.get("service_tier"))
    )
    grounding: Counter[str] = Counter()
    for tool in usage.get("grounding_tool_count") or ():
        grounding[sanitize_setting(tool.get("type"))] += parse_count(tool.get("count"))
    store_count_by_modality(
        counts,
        WEB_SEARCH,
        count_billed_searches(pricing_key.model, parse_count(grounding.pop("google_search", 0))),
    )
    status = interaction.get("status")
    return Usage(
        (LineItem(pricing_key, counts),),
        unpriced_items=tuple(
            MAPS_FEE if "maps" in tool else f"{tool} grounding" for tool in +grounding
        ),
        metered=bool(usage.get("total_input_tokens")) and status not in _RUNNING_STATUSES,
        reasoning_tokens=parse_optional_count(usage.get("total_thought_tokens")),
        truncated=status == "incomplete",
        response_id=parse_identifier(interaction.get("id")),
    )


def parse_interaction_request(request: JsonObject, default_key: PricingKey) -> ParsedRequest:
    model = parse_model_id(request.get("model") or request.get("agent")).removeprefix("models/")
    builder = RequestBuilder(
        default_key._replace(model=model, tier=normalize_tier(request.get("service_tier"))),
        _parse_interaction_step,
    )
    for index, tool in enumerate(request.get("tools") or ()):
        builder.add_tool(f"tools[{index}]", tool, tool["type"] != "function" and tool["type"])
    add_response_formats(builder, "response_format", request.get("response_format"))
    builder.add_system_prompt("system_instruction", request.get("system_instruction"))
    items = request["input"]
    if type(items) is list and any("content" in item for item in items):
        for turn, step in enumerate(items):
            is_user_turn = step.get("role") == "user" or step.get("type") == "user_input"
            path = f"input[{turn}].content" if "content" in step else f"input[{turn}]"
            builder.add_content(
                path, turn, "user" if is_user_turn else "model", step.get("content", step)
            )
    else:
        builder.add_content("input", 0, "user", items)
    config = request.get("generation_config") or EMPTY_OBJECT
    builder.add_stored_setting("effort", config.get("thinking_level"))
    set_tool_choice(builder, config.get("tool_choice"))
    builder.add_remaining_settings(config, ("thinking_level", "max_output_tokens", "tool_choice"))
    builder.add_remaining_settings(request, _HANDLED_INTERACTION_KEYS)
    previous_id = request.get("previous_interaction_id") or normalize_cache_name(
        request.get("cached_content")
    )
    return builder.build_request(
        "gemini", "automatic", config.get("max_output_tokens"), previous_id=previous_id
    )._replace(cache_key=serialize_unless_string(request.get("prompt_cache_key") or ""))


def _parse_interaction_step(step: JsonObject) -> ContentPart:
    step_type, get = step["type"], step.get
    if step_type.endswith("_call"):
        return ContentPart(
            "tool_use", get("arguments"), get("name") or step_type, get("id"), get("signature")
        )
    if step_type.endswith("_result"):
        return ContentPart(
            "tool_result", get("result"), get("name"), get("call_id"), get("signature")
        )
    if step_type == "thought":
        return ContentPart("thinking", get("summary"), signature=get("signature"))
    return ContentPart("text", step)


ENDPOINTS = (
    Endpoint(
        r"/interactions",
        parse_request=parse_interaction_request,
        read_job_usage=read_created_interaction_usage,
        required_keys=(b'"model"', b'"input"'),
    ),
    Endpoint(
        r"/interactions/[^/]+",
        read_job_usage=read_polled_interaction_usage,
        method="GET",
        runs_model=False,
    ),
    Endpoint(
        r"/interactions/[^/]+/cancel",
        read_job_usage=read_polled_interaction_usage,
        runs_model=False,
    ),
)
