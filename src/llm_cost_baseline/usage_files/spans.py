"""Reading OpenTelemetry spans (GenAI or OpenInference conventions) from OTLP or SDK JSON."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from llm_cost_baseline.providers import read_document_usage
from llm_cost_baseline.providers.gemini import count_billed_searches
from llm_cost_baseline.providers.parsing import (
    JsonObject,
    parse_count,
    parse_identifier,
    parse_model_id,
)
from llm_cost_baseline.records.categories import (
    MODALITIES,
)
from llm_cost_baseline.records.usage import Usage
from llm_cost_baseline.usage_files.entries import (
    Aggregate,
    UnsupportedUsageError,
    UsageEntry,
    apply_region,
    find_field_value,
    flag_unknown_write_ttl,
    is_token_counter,
    resolve_provider_and_region,
    validate_token_counters,
)
from llm_cost_baseline.util.model_families import parse_claude_model

# An attribute name is a prefix plus a spelling. The conventions' own names come first.
_COUNTER_PREFIXES = (
    "gen_ai.usage.",
    "gen_ai.aggregated_usage.",
    "llm.token_count.",
    "llm.usage.",
    "anthropic.usage.",
)
_COUNTER_SPELLINGS = {
    "input": "input_tokens prompt_tokens prompt",
    "output": "output_tokens completion_tokens completion",
    "total": "total_tokens total",
    "read": """cache_read.input_tokens prompt_details.cache_read cache_read_input_tokens
        input_tokens.cached details.cache_read_tokens details.cache_read_input_tokens
        details.cached_content_tokens details.cached_tokens details.prompt_cache_hit_tokens""",
    "written": """cache_write.input_tokens cache_creation.input_tokens prompt_details.cache_write
        cache_creation_input_tokens details.cache_write_tokens
        details.cache_creation_input_tokens""",
    "5m": "cache_creation.ephemeral_5m_input_tokens details.ephemeral_5m_input_tokens",
    "1h": "cache_creation.ephemeral_1h_input_tokens details.ephemeral_1h_input_tokens",
    "compaction 1h": "details.compaction_ephemeral_1h_input_tokens",
    "reasoning": """reasoning.output_tokens completion_details.reasoning reasoning_tokens
        details.reasoning_tokens details.thinking_tokens details.thoughts_tokens""",
    **{
        f"{kind} input": f"""prompt_details.{kind} details.input_{kind}_tokens
            details.{kind}_prompt_tokens"""
        for kind in MODALITIES
    },
    **{
        f"{kind} read": f"""details.cache_{kind}_read_tokens details.{kind}_cache_tokens
            details.cached_{kind}_tokens"""
        for kind in MODALITIES
    },
    **{
        f"{kind} output": f"""completion_details.{kind} details.output_{kind}_tokens
            details.{kind}_candidates_tokens details.{kind}_response_tokens"""
        for kind in MODALITIES
    },
    # For Gemini's Interactions API, Pydantic AI leaves these out of the input count.
    "tool input": "details.tool_use_tokens",
    "searches": """details.web_search_requests details.google_search_count web_search_requests
        server_tool_use.web_search_requests""",
    "compaction input": "compaction.input_tokens",
    "compaction output": "compaction.output_tokens",
}
_COUNTER_BY_ATTRIBUTE = {
    prefix + spelling: meaning
    for meaning, spellings in _COUNTER_SPELLINGS.items()
    for spelling in spellings.split()
    for prefix in _COUNTER_PREFIXES
}
# Pydantic AI's subtotals that have no rate of their own, and that its other counts include.
_SUBTOTAL_ATTRIBUTE = re.compile(
    r"gen_ai\.(?:aggregated_)?usage\.details\.(?:"
    r"(?:text|document)_(?:prompt|cache|candidates|response)|(?:[a-z]+_)?tool_use_prompt"
    r"|(?:input|output|cached)_(?:text|document)|tool_use_(?:text|document|audio|image|video)"
    r"|compaction_(?:output|(?:cache_read_|cache_creation_)?input)"
    r")_tokens"
)
# Prefixes of token counts that are not billed.
_UNBILLED_PREFIXES = ("anthropic.message.count_tokens.", "pydantic_ai.cache.")
_MODEL_ATTRIBUTES = (
    *("gen_ai.response.model", "llm.response.model_name", "llm.model_name"),
    *("gen_ai.request.model", "llm.request.model_name", "embedding.model_name"),
)
_PROVIDER_ATTRIBUTES = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
_TIER_ATTRIBUTES = (
    *("anthropic.response.service_tier", "openai.response.service_tier"),
    "gen_ai.openai.response.service_tier",
)
_KIND_ATTRIBUTES = ("gen_ai.operation.name", "openinference.span.kind")
_MODEL_CALL_KINDS = (
    "chat",
    "text_completion",
    "generate_content",
    "embeddings",
    "llm",
    "embedding",
)
_AGGREGATE_KINDS = ("invoke_agent", "invoke_workflow", "execute_tool", "agent", "chain", "tool")
_ERROR_STATUSES = (2, "ERROR", "STATUS_CODE_ERROR", "error")


class Span(NamedTuple):
    """A span's ids, feature and usage, if it has any."""

    trace_id: str
    id: str
    parent_id: str
    feature: str
    # For a span that names no feature and has no ancestor that does.
    default_feature: str
    entry: UsageEntry | None


def is_span(record: JsonObject) -> bool:
    return type(record.get("attributes")) in (dict, list) and (
        "name" in record or "spanId" in record or "context" in record
    )


def iter_otlp_spans(export: JsonObject) -> Iterator[JsonObject]:
    """Yield the spans of an OTLP export, each with its resource in the SDK's JSON layout."""
    for batch in export["resourceSpans"] or ():
        resource = {
            "attributes": _flatten_attributes((batch.get("resource") or {}).get("attributes"))
        }
        for scope in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
            for span in scope.get("spans") or ():
                yield {"name": "", "attributes": [], **span, "resource": resource}


def read_span(record: JsonObject, file: str, feature_key: str) -> Span:
    attributes = _flatten_attributes(record["attributes"])
    context = record.get("context") or record
    parent = record.get("parentSpanId") or record.get("parent_id") or record.get("parent")
    resource = (record.get("resource") or {}).get("attributes") or {}
    return Span(
        trace_id=str(context.get("traceId") or context.get("trace_id") or ""),
        id=str(context.get("spanId") or context.get("span_id") or ""),
        parent_id=str((parent.get("span_id") if type(parent) is dict else parent) or ""),
        feature=find_field_value(attributes, feature_key),
        default_feature=find_field_value(record, feature_key)
        or find_field_value(resource, feature_key),
        entry=_build_span_entry(record, attributes, file),
    )


def _flatten_attributes(attributes: Any, prefix: str = "") -> JsonObject:
    """Return `attributes` by dotted name, from an OTLP list of typed values or a nested object."""
    if type(attributes) is list:
        return {pair["key"]: _unwrap_otlp_value(pair.get("value")) for pair in attributes}
    flat: JsonObject = {}
    for key, value in (attributes or {}).items():
        if type(value) is dict:
            flat |= _flatten_attributes(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _unwrap_otlp_value(typed_value: JsonObject | None) -> object:
    for kind, value in (typed_value or {}).items():
        return (
            [_unwrap_otlp_value(item) for item in value.get("values", ())]
            if kind == "arrayValue"
            else value
        )
    return None


def _get_first_attribute(attributes: JsonObject, keys: Sequence[str]) -> str:
    return parse_identifier(next(filter(None, map(attributes.get, keys)), ""))


def _build_span_entry(record: JsonObject, attributes: JsonObject, file: str) -> UsageEntry | None:
    counts: dict[str, int] = {}
    unknown_attributes = {}
    subtotals = []
    for key, value in attributes.items():
        if counter := _COUNTER_BY_ATTRIBUTE.get(key):
            token_count = parse_count(int(value) if type(value) is str else value)
            counts[counter] = max(token_count, counts.get(counter, 0))
        elif _SUBTOTAL_ATTRIBUTE.fullmatch(key):
            subtotals.append({"tokens": value})
        elif ("usage" in key or is_token_counter(key)) and not key.startswith(_UNBILLED_PREFIXES):
            unknown_attributes[key] = value
    kind = _get_first_attribute(attributes, _KIND_ATTRIBUTES).lower()
    if not counts and not (kind in _MODEL_CALL_KINDS and _is_billable_call(record)):
        validate_token_counters({"usage": [unknown_attributes, *subtotals]}, [])
        return None
    usage = _build_span_usage(counts, attributes, is_embedding=kind.startswith("embedding"))
    validate_token_counters({"usage": [unknown_attributes, *subtotals]}, [usage])
    has_ttl_counts = "5m" in counts or "1h" in counts
    return UsageEntry(
        usage if has_ttl_counts else flag_unknown_write_ttl(usage),
        deduplication_key=parse_identifier(attributes.get("gen_ai.response.id")),
        file=file,
        start=record.get("startTimeUnixNano") or record.get("start_time"),
        end=record.get("endTimeUnixNano") or record.get("end_time"),
        aggregate=Aggregate() if kind in _AGGREGATE_KINDS else None,
        detail_level=len(counts) + has_ttl_counts * len(_COUNTER_SPELLINGS),
    )


def _is_billable_call(record: JsonObject) -> bool:
    """Return False for a failed request or token counting, which some tracers mark as a call."""
    status = record.get("status")
    if type(status) is dict:
        status = status.get("code") or status.get("status_code")
    return status not in _ERROR_STATUSES and "count_tokens" not in str(record.get("name"))


def _build_span_usage(counts: dict[str, int], attributes: JsonObject, is_embedding: bool) -> Usage:
    """Convert `counts` to the provider's response layout, and parse that as usage."""
    model = parse_model_id(_get_first_attribute(attributes, _MODEL_ATTRIBUTES))
    host = resolve_provider_and_region(
        _get_first_attribute(attributes, _PROVIDER_ATTRIBUTES),
        parse_identifier(attributes.get("server.address")),
    )
    get = counts.get
    written_1h = get("1h", 0) + get("compaction 1h", 0)
    read, written = get("read", 0), max(get("written", 0), get("5m", 0) + written_1h)
    prompt = get("input", get("total") if is_embedding else None)
    cached = read + written
    # Contrary to both conventions, some tracers exclude cached tokens from the input.
    if prompt is not None and (
        cached > prompt or get("total") == prompt + cached + get("output", 0)
    ):
        prompt += cached
    if prompt is not None:
        prompt += get("tool input", 0)
    searches = count_billed_searches(model, get("searches", 0))
    fees = {"server_tool_use": {"web_search_requests": searches}} if searches else {}

    def get_modality_counts(side: str) -> JsonObject:
        return {f"{kind}_tokens": get(f"{kind} {side}") for kind in MODALITIES}

    tier = _get_first_attribute(attributes, _TIER_ATTRIBUTES) or None
    if parse_claude_model(model):
        usage: JsonObject = {
            "input_tokens": None if prompt is None else prompt - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_1h_input_tokens": written_1h},
            "output_tokens": get("output"),
            "service_tier": tier,
        }
        response = {
            "type": "message",
            "stop_reason": attributes.get("anthropic.message.stop_reason"),
            "stop_details": {"category": attributes.get("anthropic.message.stop_details.category")},
            "usage": usage | fees | _build_compaction_iterations(counts, usage, cached),
        }
    else:
        inputs = {
            "cached_tokens": read,
            "cache_write_tokens": written,
            "cached_tokens_details": get_modality_counts("read"),
        }
        usage = {
            "prompt_tokens": prompt,
            "prompt_tokens_details": inputs | get_modality_counts("input"),
            "completion_tokens": get("output", 0 if is_embedding else None),
            "completion_tokens_details": {
                "reasoning_tokens": get("reasoning"),
                **get_modality_counts("output"),
            },
            "total_tokens": get("total"),
        }
        response = {"service_tier": tier, "usage": usage | fees}
    (billed_usage,) = read_document_usage(response | {"model": model}, model, host.provider)
    if billed_usage.metered and billed_usage.line_items[0].counts:
        validate_token_counters(
            {"total_tokens": get("total"), "reasoning_tokens": get("reasoning")}, [billed_usage]
        )
    return apply_region(billed_usage, host.region)


def _build_compaction_iterations(
    counts: dict[str, int], usage: JsonObject, cached: int
) -> JsonObject:
    """Return the `iterations` field for a compaction, which is billed in addition to the call."""
    if not counts.get("compaction input"):
        return {}
    if cached:
        raise UnsupportedUsageError(
            "a span does not say how much of a compaction's input was cached"
        )
    compaction = {
        "type": "compaction",
        "input_tokens": counts["compaction input"],
        "output_tokens": counts.get("compaction output"),
    }
    return {"iterations": [compaction, usage | {"type": "message"}]}
