"""Writing of the run file: a verdict's summary for scripts, and every call for `llm-cost`."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, TypeAlias

from llm_cost_baseline.pricing.accumulator import serialize_totals
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.money import format_decimal
from llm_cost_baseline.records.request import (
    Part,
    PartMetadata,
    Request,
)
from llm_cost_baseline.records.session import (
    SessionResult,
    merge_session_coverage,
)
from llm_cost_baseline.records.usage import Usage
from llm_cost_baseline.records.verdict import Finding, Verdict
from llm_cost_baseline.store.parts import serialize_part_description
from llm_cost_baseline.store.rows import (
    FORMAT_VERSION,
    Row,
    drop_empty_values,
    enumerate_occurrences,
    format_ranges,
    serialize_call,
    serialize_line_item,
    serialize_request,
)
from llm_cost_baseline.store.run_file_schema import (
    METADATA_FIELDS,
    GateInputs,
)
from llm_cost_baseline.util.file_io import write_atomically

PartAnnotator: TypeAlias = Callable[[Part, PartMetadata], PartMetadata]


def write_run_file(
    path: Path,
    sessions: Sequence[SessionResult],
    verdict: Verdict,
    gate_inputs: GateInputs | None,
    describe_finding: Callable[[Finding], str],
    annotate_part: PartAnnotator,
) -> None:
    """Write `sessions` and `verdict` to `path` atomically, as JSON.

    `annotate_part` adds the metadata that a later check cannot find without the prompt text.
    """
    parts = _PartTable(annotate_part)
    document = {
        "format": FORMAT_VERSION,
        "passed": verdict.passed,
        "prices": {"version": verdict.prices_version, "date": verdict.prices_date},
        "features": dict(_serialize_features(verdict)),
        "findings": [
            {
                "rule": finding.rule,
                "severity": finding.severity,
                "feature": finding.feature,
                "message": describe_finding(finding),
                "tests": finding.tests,
            }
            for finding in verdict.findings
        ],
        "failed_tests": verdict.failed_tests,
        "spent_usd": f"{verdict.spent_usd:f}",
        "calls": [
            {
                "test": result.node_id,
                "at": (session_index, test_index),
                **_serialize_session_call(call, parts),
            }
            for session_index, session in enumerate(sessions)
            for test_index, result in enumerate(session.results)
            for call in result.calls
        ],
        "parts": parts.rows,
        "runs": [_serialize_session(session) for session in sessions],
        "gated_with": gate_inputs,
    }
    if (prompts := merge_session_coverage(sessions)) is not None:
        document["prompt_coverage"] = [prompt._asdict() for prompt in prompts]
    write_atomically(path, f"{json.dumps(document)}\n".encode())


def _serialize_features(verdict: Verdict) -> Iterator[tuple[str, Row]]:
    causes = {change.feature: change.causes for change in verdict.changes}
    for feature, cost in verdict.features.items():
        steady_usd, monthly_usd = cost.steady_usd, cost.monthly_usd
        changes = [
            {
                "part": cause.subject,
                "before": cause.before,
                "after": cause.after,
                "source": cause.source,
            }
            for cause in causes.get(feature, ())
            if cause.kind == "part"
        ]
        yield (
            feature,
            serialize_totals(cost.billed)
            | {
                "output_measured": not cost.billed.input_only,
                "steady_usd": None if steady_usd is None else format_decimal(round(steady_usd, 12)),
                "monthly_usd": None if monthly_usd is None else f"{monthly_usd:.2f}",
                "changes": changes,
            },
        )


class _PartTable:
    """The table of distinct parts. It keeps file size linear in a conversation's length."""

    def __init__(self, annotate_part: PartAnnotator) -> None:
        self.rows: list[Row] = []
        self._numbers: dict[object, int] = {}
        self._annotate_part = annotate_part

    def add_request_parts(
        self, request: Request, metadata_by_part: Sequence[PartMetadata] = ()
    ) -> str:
        """Add the new parts of `request` to the table, and return its `sends` references."""
        numbers = []
        for occurrence, part_metadata in zip(
            enumerate_occurrences(request.parts),
            metadata_by_part or repeat(PartMetadata()),
            strict=False,
        ):
            if (occurrence, part_metadata.checksum) not in self._numbers:
                self.rows.append(self._serialize_part(occurrence[0], part_metadata))
            numbers.append(
                self._numbers.setdefault((occurrence, part_metadata.checksum), len(self.rows))
            )
        return ", ".join(format_ranges(numbers))

    def _serialize_part(self, part: Part, part_metadata: PartMetadata) -> Row:
        part_metadata = self._annotate_part(part, part_metadata)
        row = {
            "exact": part_metadata.checksum,
            "cuts": part_metadata.chunks,
            "shape": part_metadata.encoding,
            "source": part_metadata.source,
            "origins": part_metadata.origins,
            "dates": part_metadata.dates,
        }
        clock = (
            {}
            if part_metadata.timestamp_offset is None
            else {"clock": part_metadata.timestamp_offset}
        )
        return {
            "part": part.name,
            "content": serialize_part_description(part),
            **drop_empty_values(row),
            **clock,
        }


def _serialize_session_call(call: Call, parts: _PartTable) -> Row:
    """Return the row of `call`, with the session's metadata."""
    usage, metadata = call.usage, call.metadata
    row = serialize_call(
        call, parts.add_request_parts(call.request, metadata.part_metadata) if call.request else ""
    )
    row |= {"feature": call.feature, "origin": call.origin}
    if usage.reasoning_tokens is not None:
        row["reasoning_tokens"] = usage.reasoning_tokens
    if metadata.recorded_request:
        pricing_key = call.reported_usage.line_items[0].pricing_key
        row["recorded"] = serialize_request(
            metadata.recorded_request,
            pricing_key,
            parts.add_request_parts(metadata.recorded_request),
        )
    optional = {
        "once": usage.refetchable and usage.response_id,
        "reported_usd": usage.reported_usd is not None and f"{usage.reported_usd:f}",
        "not_priced": list(usage.unpriced_items),
        "miss_reason": usage.miss_reason,
        "replied": metadata.estimated_usage and _serialize_response_usage(usage),
        "redrawn": sorted(metadata.regenerated_digests),
    }
    optional |= {key: getattr(metadata, field) for key, field in METADATA_FIELDS.items()}
    return row | drop_empty_values(optional)


def _serialize_response_usage(usage: Usage) -> Row:
    return {
        "lines": [serialize_line_item(item) for item in usage.line_items],
        "metered": usage.metered,
    }


def _serialize_session(session: SessionResult) -> dict[str, Any]:
    fields = session._asdict()
    del fields["results"]
    return fields | {
        "not_run": sorted(session.not_run),
        "collected_files": sorted(session.collected_files),
        "spent_usd": f"{session.spent_usd:f}",
        "tests": [
            {
                "test": test.node_id,
                "outcome": test.outcome,
                "line": test.line_number,
                "shared": test.is_fixture_scoped,
                "cassettes": test.cassettes,
            }
            for test in session.results
        ],
    }
