"""Serialization of calls in run files, and of the values that baselines have too."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypeVar, cast

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from llm_cost_baseline.records.call import Call, CallMetadata, RequestSummary
from llm_cost_baseline.records.categories import (
    CATEGORIES,
    MAX_COUNT,
    Count,
    Counts,
    to_json_number,
)
from llm_cost_baseline.records.request import (
    Caching,
    Part,
    Request,
)
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.util.model_id_redaction import redact_model_id

FORMAT_VERSION = 3
# The limit on parts over all of a file's calls. A short range can refer to thousands of parts.
MAX_PARTS = 20_000_000
FORBID_EXTRA_KEYS = ConfigDict(extra="forbid")

Row: TypeAlias = dict[str, Any]
Item = TypeVar("Item")
BoundedInt = Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT)]
BoundedFloat = Annotated[float, Field(strict=True, ge=0, le=MAX_COUNT)]
Money = Annotated[Decimal, Field(ge=0, le=MAX_COUNT, decimal_places=40)]
Category = Literal[CATEGORIES]  # type: ignore[valid-type]
CountsRow = dict[Category, BoundedFloat]
# Not strict, because it is a mapping key and so a string in JSON.
Position = Annotated[int, Field(ge=1)]
Ttl = Literal["5m", "30m", "1h", "12h", "stored"]

_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_NO_METADATA = CallMetadata()


class PricingKeyRow(TypedDict, total=False):
    provider: str
    tier: str
    batch: bool
    region: str
    speed: str


@with_config(FORBID_EXTRA_KEYS)
class PartialPricingKeyRow(PricingKeyRow, total=False):
    model: str


@with_config(FORBID_EXTRA_KEYS)
class LineItemRow(PricingKeyRow):
    """A serialized `LineItem`."""

    model: str
    counts: CountsRow


class RequestRow(TypedDict, total=False):
    """A serialized `Request`. `sends` lists its parts by reference."""

    sends: str
    asked: PartialPricingKeyRow
    caching: Caching
    markers: dict[Position, Ttl]
    settings: dict[str, str]
    hidden: BoundedInt
    distinct_values: dict[Position, BoundedInt]
    repeated_tokens: BoundedInt
    format_2_digest_offset: int
    from_format_2: bool


@with_config(FORBID_EXTRA_KEYS)
class RequestSummaryRow(TypedDict):
    """A serialized `RequestSummary`."""

    volatile_prefix: bool
    settings: NotRequired[dict[str, str]]
    shared_tokens: NotRequired[BoundedInt]
    cold_counts: NotRequired[CountsRow]


@with_config(FORBID_EXTRA_KEYS)
class CallRow(LineItemRow, RequestRow, total=False):
    """A call's request and usage."""

    also: list[LineItemRow]
    reply: str
    unmetered: bool
    estimated: bool
    mocked: bool
    sized: bool
    refused: bool
    share: Annotated[BoundedFloat, Field(gt=0, le=1)]
    request_summary: RequestSummaryRow


def read_format_version(document: object, file_kind: str) -> int:
    """Return the format number of `document`. Raise ValueError if it is missing or too new."""
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"not a {file_kind}: it has no format number")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it has format {version}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade pytest-llm-cost-baseline to a newer release."
        )
    return version


def drop_empty_values(values: Mapping[str, object]) -> Row:
    return {name: value for name, value in values.items() if value}


def sort_items(mapping: Mapping[Any, Any] | None) -> tuple[tuple[Any, Any], ...]:
    return tuple(sorted(mapping.items())) if mapping else ()


def to_exact_count(number: float) -> Count:
    """Convert `number` to an int if it is whole, otherwise to the Decimal with the same digits."""
    return int(number) if number == int(number) else Decimal(repr(number))


def enumerate_occurrences(items: Iterable[Item]) -> Iterator[tuple[Item, int]]:
    """Yield each item with the number of equal items before it.

    Repeated parts then get separate numbers, so that they do not break a range.
    """
    counts: dict[Item, int] = {}
    for item in items:
        counts[item] = counts.get(item, -1) + 1
        yield item, counts[item]


def format_ranges(numbers: Iterable[int]) -> list[str]:
    """Return consecutive `numbers` as ranges: 1, 2, 3, 7 gives "1-3" and "7"."""
    ranges: list[list[int]] = []
    for number in numbers:
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    return [str(first) if first == last else f"{first}-{last}" for first, last in ranges]


class PartCounter:
    """Enforces `MAX_PARTS` over the calls of one file."""

    def __init__(self) -> None:
        self._part_count = 0

    def add_and_check_limit(self, count: int) -> None:
        self._part_count += count
        if self._part_count > MAX_PARTS:
            raise ValueError(f"its calls have more than the limit of {MAX_PARTS:,} parts")


def resolve_references(
    sends: str, numbered: Sequence[Item], named: Mapping[str, Sequence[Item]], counter: PartCounter
) -> list[Item]:
    """Return the items for `sends`: names in `named`, and 1-based ranges in `numbered`."""
    items: list[Item] = []
    for reference in sends.split(", "):
        if reference in named:
            referenced = named[reference]
        elif (match := _RANGE.fullmatch(reference)) and (
            1 <= (first := int(match[1])) <= (last := int(match[2] or first)) <= len(numbered)
        ):
            referenced = numbered[first - 1 : last]
        else:
            raise ValueError(f"a call sends {reference[:100]!r}, which is not listed")
        counter.add_and_check_limit(len(referenced))
        items += referenced
    return items


def serialize_call(call: Call, sends: str) -> Row:
    """Return the row of `call`, with its reported usage. `sends` refers to its parts."""
    usage, request, summary = call.reported_usage, call.request, call.request_summary
    first_item, *other_items = usage.line_items
    row = serialize_line_item(first_item)
    if request:
        row |= serialize_request(request, first_item.pricing_key, sends)
    return row | drop_empty_values(
        {
            "also": [serialize_line_item(item) for item in other_items],
            "reply": call.response_digest,
            "unmetered": not usage.metered,
            "estimated": call.is_reported_as_estimate and not call.is_size_only,
            "mocked": call.origin == "mocked",
            "sized": call.is_size_only,
            "refused": call.refused,
            "share": call.sample_share != 1 and to_json_number(call.sample_share),
            "request_summary": summary and serialize_request_summary(summary),
        }
    )


def deserialize_call(
    validated_row: CallRow, parts: Sequence[Part], metadata: CallMetadata = _NO_METADATA
) -> Call:
    """Return the call in `validated_row`, including the fields that only a run file has."""
    row = cast(Row, validated_row)
    first_item = deserialize_line_item(row)
    usage = Usage(
        line_items=(first_item, *map(deserialize_line_item, row.get("also", ()))),
        metered=not row.get("unmetered"),
        reasoning_tokens=row.get("reasoning_tokens"),
        response_id=row.get("once", ""),
        refetchable="once" in row,
        reported_usd=row.get("reported_usd"),
        unpriced_items=tuple(row.get("not_priced", ())),
        miss_reason=row.get("miss_reason", ""),
    )
    return Call(
        usage=usage,
        feature=row.get("feature", ""),
        origin=row.get("origin", "mocked" if row.get("mocked") else "replayed"),
        request=deserialize_request(row, first_item.pricing_key, parts) if parts else None,
        response_digest=row.get("reply", ""),
        estimated=row.get("estimated", False),
        is_size_only=row.get("sized", False),
        refused=row.get("refused", False),
        sample_share=to_exact_count(row["share"]) if "share" in row else 1,
        metadata=metadata,
        request_summary=deserialize_request_summary(row),
    )


def serialize_request(request: Request, served_pricing_key: PricingKey, sends: str) -> Row:
    return drop_empty_values(
        {
            "sends": sends,
            "asked": serialize_key_difference(request.pricing_key, served_pricing_key),
            "caching": request.caching != "marked" and request.caching,
            "markers": dict(request.breakpoints),
            "settings": dict(request.settings),
            "hidden": request.hidden_token_count,
            "distinct_values": dict(request.value_variants),
            "repeated_tokens": request.overlap_token_count,
            "from_format_2": request.is_outdated,
            "format_2_digest_offset": request.unedited_digest_offset,
        }
    )


def deserialize_request(row: Row, served_pricing_key: PricingKey, parts: Sequence[Part]) -> Request:
    markers = row.get("markers", {})
    if max((0, *markers, *row.get("distinct_values", ()))) > len(parts):
        raise ValueError("a call has a position beyond its parts")
    pricing_key = served_pricing_key
    if "asked" in row:
        pricing_key = deserialize_pricing_key(served_pricing_key._asdict() | row["asked"])
    return build_request(pricing_key, parts, markers, row, row.get("hidden", 0))


def build_request(
    pricing_key: PricingKey,
    parts: Sequence[Part],
    markers: Mapping[int, str],
    row: Row,
    hidden_token_count: int = 0,
) -> Request:
    """Return a request with the `caching`, `settings` and other optional fields of `row`."""
    count = 0
    while count < len(parts) and parts[count].is_instruction:
        count += 1
    return Request(
        pricing_key=pricing_key,
        caching=row.get("caching", "marked"),
        instructions=tuple(parts[:count]),
        messages=tuple(parts[count:]),
        breakpoints=sort_items(markers),
        settings=sort_items(row.get("settings")),
        hidden_token_count=hidden_token_count,
        value_variants=sort_items(row.get("distinct_values")),
        overlap_token_count=row.get("repeated_tokens", 0),
        is_outdated=row.get("from_format_2", False),
        unedited_digest_offset=row.get("format_2_digest_offset", 0),
    )


def serialize_key_difference(pricing_key: PricingKey, reference: PricingKey | None) -> Row:
    """Return the fields of `pricing_key` that differ from `reference`, or from the defaults."""
    if reference is None:
        return {"model": pricing_key.model} | drop_empty_values(pricing_key._asdict())
    fields = zip(PricingKey._fields, pricing_key, reference, strict=True)
    return {name: value for name, value, other in fields if value != other}


def serialize_line_item(line_item: LineItem) -> Row:
    row = serialize_key_difference(line_item.pricing_key, None)
    return row | {"counts": serialize_counts(line_item.counts)}


def deserialize_line_item(row: Row) -> LineItem:
    return LineItem(deserialize_pricing_key(row), deserialize_counts(row["counts"]))


def deserialize_pricing_key(row: Row) -> PricingKey:
    """Return the key in `row`. Its model id is redacted, which earlier releases did not do."""
    return _build_pricing_key(*map(row.get, PricingKey._fields))


@lru_cache(maxsize=1024)
def _build_pricing_key(model: str, *values: Any) -> PricingKey:
    fields = zip(PricingKey._fields[1:], values, strict=True)
    return PricingKey(redact_model_id(model), **{name: value for name, value in fields if value})


def serialize_counts(counts: Counts) -> Row:
    return {name: to_json_number(counts[name]) for name in sorted(counts, key=CATEGORIES.index)}


def deserialize_counts(row: Mapping[str, float]) -> Counts:
    return {name: to_exact_count(count) for name, count in row.items() if count}


def serialize_request_summary(summary: RequestSummary) -> Row:
    return {"volatile_prefix": summary.has_volatile_prefix} | drop_empty_values(
        {
            "settings": dict(summary.settings),
            "shared_tokens": summary.shared_token_count,
            "cold_counts": serialize_counts(summary.cold_counts or {}),
        }
    )


def deserialize_request_summary(call_row: Row) -> RequestSummary | None:
    if (row := call_row.get("request_summary")) is None:
        return None
    return RequestSummary(
        settings=sort_items(row.get("settings")),
        shared_token_count=row.get("shared_tokens", 0),
        cold_counts=deserialize_counts(row.get("cold_counts", {})) or None,
        has_volatile_prefix=row["volatile_prefix"],
    )
