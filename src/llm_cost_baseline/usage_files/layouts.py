"""Recognition of the lists, pages and buckets that contain a usage file's records."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from llm_cost_baseline.capture import cassettes
from llm_cost_baseline.providers.parsing import MALFORMED_DATA_ERRORS, JsonObject
from llm_cost_baseline.usage_files import (
    bedrock_logs,
    spans,
)
from llm_cost_baseline.usage_files.entries import (
    find_token_counters,
)

# The keys under which API pages and exports list their records.
_RECORD_LIST_KEYS = ("data", "results", "spans")
_BUCKET_TIME_KEYS = ("starting_at", "ending_at", "start_time", "end_time")
_MODEL_KEY = re.compile(r"(?:.*[._])?model_?(?:name|id|version)?", re.IGNORECASE)


def flatten_top_level_lists(documents: Iterable[Any]) -> Iterator[Any]:
    for document in documents:
        if type(document) is dict or document is None or cassettes.is_cassette(document):
            yield document
        elif type(document) is list:
            yield from document
        else:
            raise ValueError("not a cassette, response, transcript, trace or usage report")


def is_run_file_or_baseline(record: object) -> bool:
    match record:
        case {"format": int(), "features": _}:
            return True
    return False


def is_empty_bucket(record: object) -> bool:
    """Return whether `record` is a usage report's statement that a period had no usage."""
    match record:
        case {"results": [], "starting_at": _} | {"results": [], "start_time": _}:
            return not any(find_token_counters(record, include_content=True))
    return False


def extract_nested_records(record: Any) -> Sequence[Any]:
    """Return the records in a list, an OTLP or CloudWatch export, a page or a time bucket."""
    match record:
        case list():
            return record
        case {"resourceSpans": _}:
            try:
                return list(spans.iter_otlp_spans(record))
            except MALFORMED_DATA_ERRORS:
                raise ValueError("it has a malformed OTLP export") from None
        # A batch job's usage is the sum of its results, which are priced themselves.
        case {"object": "batch"}:
            return [None]
        case dict() if messages := bedrock_logs.list_cloudwatch_messages(record):
            return messages
        case dict():
            times = {key: record[key] for key in _BUCKET_TIME_KEYS if key in record}
            for nested_records in map(record.get, _RECORD_LIST_KEYS):
                is_record_list = type(nested_records) is list and all(
                    type(nested_record) is dict for nested_record in nested_records
                )
                if (
                    nested_records
                    and is_record_list
                    and not _has_counters_only_outside(record, nested_records)
                ):
                    return [times | nested_record for nested_record in nested_records]
    return ()


def _has_counters_only_outside(record: JsonObject, nested_records: list[Any]) -> bool:
    """Return whether `record` has token counters and its list `nested_records` has none."""
    other_fields = {key: value for key, value in record.items() if value is not nested_records}
    has_own_counters = any(find_token_counters(other_fields, include_content=True))
    return has_own_counters and not any(find_token_counters(nested_records, include_content=True))


def has_model_field(value: object) -> bool:
    match value:
        case dict():
            return any(
                (type(item) is str and _MODEL_KEY.fullmatch(str(key))) or has_model_field(item)
                for key, item in value.items()
            )
        case list():
            return any(map(has_model_field, value))
    return False
