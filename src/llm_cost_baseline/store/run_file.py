"""Reading of the run file, in every released format."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

from pydantic import TypeAdapter
from pydantic_core import from_json

from llm_cost_baseline.records.call import Call, CallMetadata
from llm_cost_baseline.records.request import (
    Chunk,
    Part,
    PartMetadata,
    TextOrigins,
)
from llm_cost_baseline.records.session import (
    NodeResult,
    SessionResult,
)
from llm_cost_baseline.store.format1 import migrate_format_1_run_file
from llm_cost_baseline.store.format2 import migrate_format_2_run_file
from llm_cost_baseline.store.parts import parse_part
from llm_cost_baseline.store.rows import (
    PartCounter,
    Row,
    deserialize_call,
    deserialize_line_item,
    deserialize_pricing_key,
    deserialize_request,
    read_format_version,
    resolve_references,
)
from llm_cost_baseline.store.run_file_schema import (
    METADATA_FIELDS,
    GateInputs,
    PartRow,
    RunFileDocument,
    SessionCallRow,
)
from llm_cost_baseline.util.file_io import MEGABYTE, read_text, wrap_input_errors

MAX_RUN_FILE_BYTES = 256 * MEGABYTE


class RunFile(NamedTuple):
    """The sessions that a run file holds."""

    sessions: tuple[SessionResult, ...]
    gate_inputs: GateInputs | None


def is_run_file_document(document: object) -> bool:
    return isinstance(document, dict) and {"format", "features", "findings"} <= document.keys()


def read_run_file(path: Path) -> RunFile:
    text = read_text(path, MAX_RUN_FILE_BYTES)
    with wrap_input_errors(f"{path} is not valid JSON"):
        document = from_json(text)
    with wrap_input_errors(path):
        return deserialize_run_file(document)


def deserialize_run_file(document: Any) -> RunFile:
    """Validate a loaded JSON `document` of any released format, and return its contents."""
    version = read_format_version(document, "run file")
    for migrate in (migrate_format_1_run_file, migrate_format_2_run_file)[version - 1 :]:
        document = migrate(document)
    validated = _get_document_validator().validate_python(document)
    parts, counter = (
        [_deserialize_part(row) for row in validated["parts"]],
        PartCounter(),
    )
    calls: defaultdict[tuple[int, int], list[Call]] = defaultdict(list)
    for row in validated["calls"]:
        calls[row["at"]].append(
            _deserialize_session_call(
                row, lambda sends: resolve_references(sends, parts, {}, counter)
            )
        )
    sessions = []
    for session_index, session in enumerate(validated["runs"]):
        fields: Row = dict(session)
        del fields["tests"]
        results = tuple(
            NodeResult(
                node_id=test["test"],
                outcome=test["outcome"],
                calls=tuple(calls.pop((session_index, test_index), ())),
                line_number=test["line"],
                is_fixture_scoped=test["shared"],
                cassettes=test.get("cassettes", ()),
            )
            for test_index, test in enumerate(session["tests"])
        )
        sessions.append(SessionResult(results=results, **fields))
    if calls:
        raise ValueError("it has calls that belong to none of its tests")
    return RunFile(tuple(sessions), validated["gated_with"])


def _deserialize_part(row: PartRow) -> tuple[Part, PartMetadata]:
    return parse_part(row["part"], row["content"]), PartMetadata(
        checksum=row.get("exact", 0),
        chunks=tuple(map(Chunk._make, row.get("cuts", ()))),
        timestamp_offset=row.get("clock"),
        encoding=row.get("shape", ""),
        source=row.get("source", ""),
        origins=TextOrigins(*row["origins"]) if "origins" in row else None,
        dates=row.get("dates"),
    )


def _deserialize_session_call(
    validated_row: SessionCallRow, get_parts: Callable[[str], list[tuple[Part, PartMetadata]]]
) -> Call:
    """Return the call in `validated_row`, with the session's metadata."""
    row = cast(Row, validated_row)
    sent_parts = get_parts(row["sends"]) if "sends" in row else []
    metadata = CallMetadata(
        part_metadata=tuple([part_metadata for _, part_metadata in sent_parts]),
        regenerated_digests=frozenset(row.get("redrawn", ())),
        **{field: row[key] for key, field in METADATA_FIELDS.items() if key in row},
    )
    if recorded := row.get("recorded"):
        parts = [part for part, _ in get_parts(recorded.get("sends", ""))]
        request = deserialize_request(recorded, deserialize_pricing_key(row), parts)
        metadata = metadata._replace(recorded_request=request)
    call = deserialize_call(validated_row, [part for part, _ in sent_parts], metadata)
    if not (response_usage := row.get("replied")):
        return call
    line_items = tuple(map(deserialize_line_item, response_usage["lines"]))
    return call._replace(
        usage=call.usage._replace(line_items=line_items, metered=response_usage["metered"]),
        estimated=False,
        metadata=metadata._replace(estimated_usage=call.usage),
    )


@cache
def _get_document_validator() -> TypeAdapter[RunFileDocument]:
    return TypeAdapter(RunFileDocument)
