"""Validation of a loaded baseline document, and its conversion to records."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, NamedTuple, NotRequired, Required, cast

from pydantic import Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call, FeatureRun, Spread
from llm_cost_baseline.records.request import Caching, Part, Request
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.store.parts import parse_part
from llm_cost_baseline.store.rows import (
    FORBID_EXTRA_KEYS,
    BoundedFloat,
    BoundedInt,
    Category,
    CountsRow,
    LineItemRow,
    PartCounter,
    PartialPricingKeyRow,
    Position,
    PricingKeyRow,
    RequestSummaryRow,
    Row,
    Ttl,
    build_request,
    deserialize_counts,
    deserialize_line_item,
    deserialize_pricing_key,
    deserialize_request_summary,
    to_exact_count,
)

EARLIER_CALL_PREFIX = "from call "
_MESSAGE_RANGE = re.compile(r"messages? (\d{1,9})(?:-(\d{1,9}))?")


@with_config(FORBID_EXTRA_KEYS)
class _PromptPartRow(TypedDict):
    part: str
    content: str
    cache_marker: NotRequired[Ttl]


@with_config(FORBID_EXTRA_KEYS)
class _RequestRow(PricingKeyRow, total=False):
    model: Required[str]
    caching: Caching
    settings: dict[str, str]
    tools: str
    system: str
    opening_messages: str
    last_message_cache_marker: Ttl
    provider_added_tokens: BoundedInt
    from_format_2: bool


@with_config(FORBID_EXTRA_KEYS)
class _CallRow(TypedDict, total=False):
    request: str
    request_summary: RequestSummaryRow
    messages: list[Annotated[dict[str, str], Field(min_length=1, max_length=1)]]
    cache_markers: dict[Position, Ttl]
    distinct_values: dict[Position, BoundedInt]
    repeated_tokens: BoundedInt
    counts: CountsRow
    billed_as: PartialPricingKeyRow
    also_billed: list[LineItemRow]
    response: str
    estimated: bool
    recorded_input_tokens: BoundedFloat
    mocked: bool
    pending: bool
    refused: bool
    unmetered: bool
    share_of_samples: Annotated[BoundedFloat, Field(gt=0, le=1)]


@with_config(FORBID_EXTRA_KEYS)
class _SpreadRow(TypedDict):
    standard_deviation: BoundedFloat
    degrees_of_freedom: Annotated[BoundedFloat, Field(ge=2)]
    deviation_per_call: NotRequired[BoundedFloat]


@with_config(FORBID_EXTRA_KEYS)
class _RunRow(TypedDict, total=False):
    fixture: bool
    samples: Annotated[BoundedInt, Field(ge=1)]
    spread: dict[Category, _SpreadRow]
    calls: Required[Annotated[list[_CallRow], Field(min_length=1)]]


@with_config(FORBID_EXTRA_KEYS)
class _FileRow(TypedDict):
    digests: Annotated[str, Field(pattern=r"^[0-9a-f]{6}( [0-9a-f]{6})*$")]


@with_config(FORBID_EXTRA_KEYS)
class _Document(TypedDict):
    format: int
    prompts: NotRequired[dict[str, list[_PromptPartRow]]]
    requests: NotRequired[dict[str, _RequestRow]]
    features: dict[str, dict[str, _RunRow]]
    tests_without_calls: NotRequired[dict[str, _FileRow]]


PROMPT_KEYS = ("tools", "system", "opening_messages")


class _Template(NamedTuple):
    """What the calls that name one request have in common."""

    request: Request
    last_message_ttl: str
    names: Mapping[str, str]


def read_baseline_document(document: Row) -> Baseline:
    """Validate a `document` of the current format, and return its baseline."""
    features = document.get("features")
    for runs in features.values() if isinstance(features, dict) else ():
        for node_id, run in runs.items() if isinstance(runs, dict) else ():
            runs[node_id] = {"calls": run} if isinstance(run, list) else run
    validated = _get_validator().validate_python(document)
    counter, prompts = PartCounter(), validated.get("prompts", {})
    templates = {
        name: _read_template(name, cast(Row, row), prompts, counter)
        for name, row in validated.get("requests", {}).items()
    }
    return Baseline(
        features={
            feature: {test: _read_run(run, templates, counter) for test, run in runs.items()}
            for feature, runs in validated["features"].items()
        },
        tests_without_calls={
            file: frozenset(row["digests"].split())
            for file, row in validated.get("tests_without_calls", {}).items()
        },
        stored_names={
            (feature, test, index): templates[call["request"]].names
            for feature, runs in validated["features"].items()
            for test, run in runs.items()
            for index, call in enumerate(run["calls"])
            if "request" in call
        },
    )


def _read_template(
    name: str, row: Row, prompts: Mapping[str, Sequence[_PromptPartRow]], counter: PartCounter
) -> _Template:
    names = {key: row[key] for key in PROMPT_KEYS if key in row}
    if missing := set(names.values()).difference(prompts):
        raise ValueError(
            f"request {name[:100]!r} names {min(missing)[:100]!r}, which is not listed"
        )
    entries = [entry for prompt_name in names.values() for entry in prompts[prompt_name]]
    counter.add_and_check_limit(len(entries))
    request = build_request(
        deserialize_pricing_key(row),
        [parse_part(entry["part"], entry["content"]) for entry in entries],
        {i: entry["cache_marker"] for i, entry in enumerate(entries, 1) if "cache_marker" in entry},
        row,
        row.get("provider_added_tokens", 0),
    )
    return _Template(request, row.get("last_message_cache_marker", ""), names | {"request": name})


def _read_run(row: _RunRow, templates: Mapping[str, _Template], counter: PartCounter) -> FeatureRun:
    calls, messages_by_call = [], list[list[Part]]()
    for call_row in row["calls"]:
        messages_by_call.append(_read_messages(call_row, messages_by_call, counter))
        request = None
        if (name := call_row.get("request")) is not None:
            if name not in templates:
                raise ValueError(f"a call names request {name[:100]!r}, which is not listed")
            counter.add_and_check_limit(len(templates[name].request.parts))
            request = _read_request(call_row, templates[name], messages_by_call[-1])
        calls.append(_read_call(call_row, request))
    spread = {
        category: Spread(
            each["standard_deviation"],
            each["degrees_of_freedom"],
            each.get("deviation_per_call", 0),
        )
        for category, each in row.get("spread", {}).items()
    }
    return FeatureRun(tuple(calls), row.get("samples", 1), spread, row.get("fixture", False))


def _read_messages(
    row: _CallRow, earlier: Sequence[list[Part]], counter: PartCounter
) -> list[Part]:
    """Return the messages that `row` lists. `earlier` has those of the run's earlier calls."""
    messages = []
    for entry in row.get("messages", ()):
        ((name, description),) = entry.items()
        if name.startswith(EARLIER_CALL_PREFIX):
            number, match = (
                name.removeprefix(EARLIER_CALL_PREFIX),
                _MESSAGE_RANGE.fullmatch(description),
            )
            source = (
                earlier[int(number) - 1]
                if number.isdecimal() and 0 < int(number) <= len(earlier)
                else []
            )
            if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= len(source):
                raise ValueError(
                    f"a call repeats {description[:100]!r} {name[:100]}, which is not listed"
                )
            parts = source[int(match[1]) - 1 : int(match[2] or match[1])]
        else:
            parts = [parse_part(name, description)]
        counter.add_and_check_limit(len(parts))
        messages += parts
    return messages


def _read_request(row: _CallRow, template: _Template, messages: Sequence[Part]) -> Request:
    request, markers = template.request, row.get("cache_markers", {})
    start = len(request.parts)
    end, variants = start + len(messages), row.get("distinct_values", {})
    if not end or max(markers, default=0) > len(messages) or max(variants, default=0) > end:
        raise ValueError("a call has no parts, or a position beyond its parts")
    breakpoints = [(start + number, ttl) for number, ttl in sorted(markers.items())]
    if template.last_message_ttl and messages:
        breakpoints.append((end, cast(Ttl, template.last_message_ttl)))
    return request._replace(
        messages=(*request.messages, *messages),
        breakpoints=(*request.breakpoints, *breakpoints),
        value_variants=tuple(sorted(variants.items())),
        overlap_token_count=row.get("repeated_tokens", 0),
    )


def _read_call(row: _CallRow, request: Request | None) -> Call:
    billed_as, is_size_only = row.get("billed_as", {}), "counts" not in row
    if request is None and (is_size_only or "model" not in billed_as):
        raise ValueError("a call has neither a request, nor counts with a model")
    pricing_key = request.pricing_key if request else PricingKey("")
    if billed_as:
        pricing_key = deserialize_pricing_key(pricing_key._asdict() | billed_as)
    line_items = [LineItem(pricing_key, deserialize_counts(row.get("counts", {})))]
    line_items += [deserialize_line_item(cast(Row, item)) for item in row.get("also_billed", ())]
    is_mocked = row.get("mocked", is_size_only and not row.get("pending"))
    return Call(
        usage=Usage(tuple(line_items), metered=not row.get("unmetered")),
        origin="mocked" if is_mocked else "replayed",
        request=request,
        response_digest=row.get("response", ""),
        estimated=row.get("estimated", False),
        recorded_token_count=to_exact_count(row.get("recorded_input_tokens", 0)),
        is_size_only=is_size_only,
        refused=row.get("refused", False),
        sample_share=to_exact_count(row.get("share_of_samples", 1)),
        request_summary=deserialize_request_summary(cast(Row, row)),
    )


@cache
def _get_validator() -> TypeAdapter[_Document]:
    return TypeAdapter(_Document)
