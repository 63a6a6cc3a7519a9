"""Reading usage files into deduplicated entries, and reporting any usage that is not read."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BufferedReader
from typing import Any

from llm_cost_baseline.capture import cassettes
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.providers import read_usage
from llm_cost_baseline.providers.parsing import MALFORMED_DATA_ERRORS, JobPricingKeys, JsonObject
from llm_cost_baseline.usage_files import (
    bedrock_logs,
    openrouter_activity,
    reports,
    responses,
    spans,
    spend_logs,
    traces,
)
from llm_cost_baseline.usage_files.csv_rows import NoTokenColumnsError
from llm_cost_baseline.usage_files.documents import (
    InputFile,
    SkippedLines,
    find_input_files,
    parse_documents,
)
from llm_cost_baseline.usage_files.entries import (
    PackedEntry,
    UnsupportedUsageError,
    UsageEntry,
    find_field_value,
    find_token_counters,
    merge_duplicate_entries,
    pack_entry,
    parse_timestamp,
    unpack_entry,
)
from llm_cost_baseline.usage_files.layouts import (
    extract_nested_records,
    flatten_top_level_lists,
    has_model_field,
    is_empty_bucket,
    is_run_file_or_baseline,
)
from llm_cost_baseline.usage_files.multimap import SpillingMultimap
from llm_cost_baseline.usage_files.pagination import PageTracker
from llm_cost_baseline.usage_files.progress import show_progress_bar, track_progress
from llm_cost_baseline.util.file_io import wrap_input_errors
from llm_cost_baseline.util.formatting import format_quantity


@dataclass
class _FileState:
    """The state of reading one file."""

    input_file: InputFile
    # True if it has a record in a supported format, even one without usage.
    is_recognized: bool = False
    # With both, the file is more likely a usage log than test data.
    has_model_field: bool = False
    has_token_field: bool = False
    # The number of API pages read so far.
    page_count: int = 0
    # The number of records that could not be priced, and the first one's error.
    rejected_count: int = 0
    first_error: str = ""

    def reject_record(self, message: str) -> None:
        self.rejected_count += 1
        self.first_error = self.first_error or message

    @property
    def is_usage_file(self) -> bool:
        return self.is_recognized or (self.has_model_field and self.has_token_field)

    def format_error(self) -> str:
        count_suffix = (
            f" ({format_quantity(self.rejected_count, 'record')} skipped)"
            if self.rejected_count > 1
            else ""
        )
        return f"{self.input_file.name}: {self.first_error}{count_suffix}"


class UsageFileReader:
    """Reads the usage files under `paths`, and collects each file's errors and notes."""

    def __init__(self, paths: Iterable[str], card: RateCard, feature_key: str = "") -> None:
        self._input_files_by_path = {path: list(find_input_files(path)) for path in paths}
        self._card = card
        self._feature_key = feature_key
        self._spans_by_trace: SpillingMultimap[spans.Span] = SpillingMultimap()
        self._report_rows: SpillingMultimap[reports.ReportRow] = SpillingMultimap()
        # The start of each export's last period.
        self._last_periods: dict[str, float] = {}
        self._pages = PageTracker()
        self._session_ids: set[str] = set()
        self._first_names: dict[object, str] = {}
        # Errors of discovered files whose token counts may be only test data.
        self._ambiguous_files: dict[str, str] = {}
        self._non_http_files: list[str] = []
        # Identities of the files that contain no record, with their names.
        self._empty_files: dict[object, str] = {}
        self._has_recognized_record = False
        self._has_features = False
        # The files to show, each with the name under which it was read.
        self.listed_files: dict[str, str] = {}
        self.errors_by_file: dict[str, str] = {}
        # An entry for each period in which a usage report states no usage, by start time.
        self.empty_periods: dict[float, UsageEntry] = {}
        self.skipped_lines_by_file: dict[str, SkippedLines] = {}

    def read_entries(self) -> Iterator[UsageEntry]:
        """Yield each call once. Errors and notes are complete only after the last entry."""
        duplicates: SpillingMultimap[PackedEntry] = SpillingMultimap()
        for entry in self._read_entries_with_duplicates():
            if entry.feature:
                self._has_features = True
            if entry.deduplication_key:
                duplicates.add(entry.deduplication_key, pack_entry(entry))
            else:
                yield entry
        for packed_entries in duplicates:
            if len(packed_entries) == 1:
                yield unpack_entry(packed_entries[0])
            else:
                yield merge_duplicate_entries([*map(unpack_entry, packed_entries)])

    def iter_error_messages(self) -> Iterator[str]:
        """Yield the messages to print on standard error."""
        yield from self.errors_by_file.values()
        for name, skipped in self.skipped_lines_by_file.items():
            prefix = "the first is " if skipped.invalid_count > 1 else ""
            location = f"{prefix}line {skipped.first_invalid_line}"
            lines = format_quantity(skipped.invalid_count, "line")
            yield f"{name}: skipped {lines} of truncated or invalid JSON ({location})"
        if self._feature_key and self.listed_files and not self._has_features:
            yield f"--feature-key: no call has a field named {self._feature_key}"

    def iter_notes(self) -> Iterator[str]:
        empty_names = [
            name for name in self._empty_files.values() if name not in self.errors_by_file
        ]
        incomplete_names = list(dict.fromkeys(self._pages.iter_incomplete_files()))
        for names, prefix in (
            (incomplete_names, "The total is partial: pages are missing from the listing in"),
            (self._non_http_files, "Not read: gRPC or WebSocket traffic in"),
            (list(self._ambiguous_files), "Skipped: token counts in an unsupported layout in"),
            (empty_names, "Skipped: no records in"),
        ):
            if names:
                count_suffix = (
                    f" and {format_quantity(len(names) - 1, 'other file')}" if names[1:] else ""
                )
                yield f"{prefix} {names[0]}{count_suffix}."

    def _read_entries_with_duplicates(self) -> Iterator[UsageEntry]:
        size = sum(
            input_file.size
            for input_files in self._input_files_by_path.values()
            for input_file in input_files
        )
        with show_progress_bar(size, "B") as advance:
            for input_files in self._input_files_by_path.values():
                for input_file in input_files:
                    yield from self._read_file_once(input_file, advance)
                if not any(input_file.name in self.listed_files for input_file in input_files):
                    # The directory has no other usage file, so these errors are reported.
                    for input_file in input_files:
                        if message := self._ambiguous_files.pop(input_file.name, ""):
                            self.errors_by_file[input_file.name] = message
        self._reject_paths_without_usage()
        yield from self._extract_span_entries()
        for rows in self._report_rows:
            yield from reports.deduplicate_report_rows(rows, self._last_periods)

    def _reject_paths_without_usage(self) -> None:
        """Mark each path without records as unreadable, or every path if no record is recognized.

        Such input is usually a failed export, so its cost is unknown, not $0.
        """
        for path, input_files in self._input_files_by_path.items():
            if any(
                self._first_names[input_file.identity] in self.errors_by_file
                for input_file in input_files
            ):
                continue
            is_empty = all(input_file.identity in self._empty_files for input_file in input_files)
            if is_empty or not self._has_recognized_record:
                self.errors_by_file[path] = f"{path}: contains no usage records"
                self.listed_files.pop(path, None)

    def _extract_span_entries(self) -> Iterator[UsageEntry]:
        # Where the application opens no span, each tracer's span of a call is a trace of its own.
        rootless_calls: SpillingMultimap[UsageEntry] = SpillingMultimap()
        for trace in self._spans_by_trace:
            if all(span.entry for span in trace):
                for call in traces.extract_trace_calls(trace):
                    rootless_calls.add(traces.get_span_match_key(call), call)
            else:
                yield from traces.assign_missing_response_ids(traces.extract_trace_calls(trace))
        for calls in rootless_calls:
            yield from traces.assign_missing_response_ids(calls)

    def _read_file_once(
        self, input_file: InputFile, advance: Callable[[int], object]
    ) -> Iterator[UsageEntry]:
        if (first_name := self._first_names.get(input_file.identity)) is not None:
            advance(input_file.size)
            if first_name in self._ambiguous_files and not input_file.is_discovered:
                self.errors_by_file[first_name] = self._ambiguous_files.pop(first_name)
            elif first_name in self.listed_files or not (
                input_file.is_discovered or first_name in self.errors_by_file
            ):
                self.listed_files[input_file.name] = first_name
            return
        self._first_names[input_file.identity] = input_file.name
        is_unrelated = False
        try:
            with wrap_input_errors(input_file.name), input_file.open() as file:
                is_unrelated = input_file.is_unrelated_file(file)
                yield from self._read_open_file(input_file, file, advance)
        except InputError as error:
            # Its frames reference the rejected data, in a cycle that Python 3.13 frees late.
            traceback.clear_frames((error.__cause__ or error).__traceback__)
            if not (
                is_unrelated
                or (input_file.is_discovered and isinstance(error.__cause__, NoTokenColumnsError))
            ):
                self.errors_by_file[input_file.name] = str(error)

    def _read_open_file(
        self, input_file: InputFile, file: BufferedReader, advance: Callable[[int], object]
    ) -> Iterator[UsageEntry]:
        skipped, state = SkippedLines(), _FileState(input_file)
        documents = track_progress(
            parse_documents(file, input_file.name, skipped), file, input_file.size, advance
        )
        records = responses.merge_transcript_lines(flatten_top_level_lists(documents))
        is_empty = True
        for record in responses.merge_stream_events(records):
            is_empty = is_empty and not record
            yield from self._read_record_entries(record, state)
        if is_empty and not skipped.transcript_line_count:
            self._empty_files[input_file.identity] = input_file.name
        self._has_recognized_record |= state.is_recognized
        if state.is_recognized or not (input_file.is_discovered or state.rejected_count):
            self.listed_files[input_file.name] = input_file.name
        if state.rejected_count:
            is_error = state.is_usage_file or not input_file.is_discovered
            (self.errors_by_file if is_error else self._ambiguous_files)[input_file.name] = (
                state.format_error()
            )
        if skipped.invalid_count:
            self.skipped_lines_by_file[input_file.name] = skipped

    def _read_record_entries(self, record: Any, state: _FileState) -> Iterator[UsageEntry]:
        """Yield the entries of `record`, whatever its format, and record errors in `state`."""
        file = state.input_file.name
        try:
            entries = self._parse_call_record(record, file)
        except UnsupportedUsageError as error:
            state.has_model_field = state.has_token_field = True
            state.reject_record(str(error))
            return
        if entries is not None:
            state.is_recognized = True
            for entry in entries:
                if not (entry.aggregate and entry.aggregate.grouping):
                    yield entry
                elif not entry.usage.line_items[0].counts:
                    self._store_empty_period(entry)
                elif entry.start:
                    self._store_report_row(
                        reports.ReportRow(entry, export=f"{file} {state.page_count}")
                    )
                else:
                    yield entry
        elif cassettes.is_cassette(record):
            state.is_recognized = True
            yield from self._read_cassette(record, file)
        elif is_run_file_or_baseline(record):
            state.is_recognized = True
            # A list, so that a file that turns out to be invalid adds nothing.
            yield from list(self._read_run_file_or_baseline(record, file))
        elif nested_records := extract_nested_records(record):
            if type(record) is dict:
                state.page_count += "data" in record
                self._pages.add_page(record, len(nested_records), file)
            for nested_record in nested_records:
                yield from self._read_record_entries(nested_record, state)
        elif is_empty_bucket(record):
            state.is_recognized = True
            self._store_empty_period(reports.read_empty_bucket(record))
        elif type(record) is dict and reports.is_cost_row(record):
            state.reject_record(
                "it is a cost report, with no token counts. Export the usage report"
            )
        else:
            state.has_model_field = state.has_model_field or has_model_field(record)
            if counter := next(find_token_counters(record, include_content=True), None):
                name, _ = counter
                state.has_token_field |= "token" in name.lower() or "usage" in name.lower()
                state.reject_record(f"it has token counts in an unsupported layout: {name}")

    def _store_empty_period(self, entry: UsageEntry) -> None:
        if start := parse_timestamp(entry.start):
            self.empty_periods[start] = entry

    def _store_report_row(self, row: reports.ReportRow) -> None:
        """Keep `row` until all files are read, since another export may repeat it."""
        self._last_periods[row.export] = max(row.start, self._last_periods.get(row.export, 0))
        self._report_rows.add(row.key, row)

    def _parse_call_record(self, record: Any, file: str) -> list[UsageEntry] | None:
        """Return the entries of a record for one call or report row, or None for another format.

        Raise `UnsupportedUsageError` if the record cannot be priced.
        """
        try:
            if type(record) is responses.TranscriptLine:
                return responses.read_transcript_line(record, file, self._feature_key)
            if type(record) is responses.ResponseStream:
                entries, record = record.build_entries(file), record.events[0]
            elif type(record) is not dict:
                return None
            elif spans.is_span(record):
                return self._store_span(spans.read_span(record, file, self._feature_key))
            elif spend_logs.is_spend_log(record):
                entries = spend_logs.read_spend_log(record, self._card)
            elif reports.is_openai_row(record):
                entries = reports.read_openai_row(record)
            elif reports.is_anthropic_row(record):
                entries = reports.read_anthropic_row(record)
            elif openrouter_activity.is_activity_row(record):
                entries = openrouter_activity.read_activity_row(record, self._card)
            elif invocation := bedrock_logs.find_invocation_record(record):
                entries, record = bedrock_logs.read_invocation_record(invocation), invocation
            elif not (entries := responses.read_response_record(record)):
                return None
        except UnsupportedUsageError:
            raise
        except MALFORMED_DATA_ERRORS as error:
            reason = error if type(error) is ValueError else "a field has the wrong type"
            raise UnsupportedUsageError(f"it has a malformed record: {reason}") from None
        feature = find_field_value(record, self._feature_key)
        return [entry._replace(file=file, feature=feature) for entry in entries]

    def _store_span(self, span: spans.Span) -> list[UsageEntry]:
        """Keep `span` until its whole trace is read. Return its entries now if it has no id."""
        if not span.id:
            return list(traces.extract_trace_calls([span._replace(parent_id="?")]))
        self._spans_by_trace.add(span.trace_id, span)
        return []

    def _read_cassette(self, cassette: object, file: str) -> Iterator[UsageEntry]:
        if cassettes.has_non_http_interactions(cassette):
            self._non_http_files.append(file)
        jobs: JobPricingKeys = {}
        for exchange in cassettes.iter_exchanges(cassette):
            for usage in read_usage(exchange, jobs):
                yield UsageEntry(
                    usage, deduplication_key=responses.get_deduplication_key(usage), file=file
                )

    def _read_run_file_or_baseline(self, document: JsonObject, file: str) -> Iterator[UsageEntry]:
        """Yield the calls of a run file or baseline. The imports are slow, so they are local."""
        from llm_cost_baseline.cache.cache_model import CacheModel
        from llm_cost_baseline.cache.replay_estimate import add_usage_estimates
        from llm_cost_baseline.pricing.rate_card import RateCard
        from llm_cost_baseline.store.baseline import deserialize_baseline
        from llm_cost_baseline.store.run_file import deserialize_run_file, is_run_file_document

        calls = []
        if is_run_file_document(document):
            for session in deserialize_run_file(document).sessions:
                # A merged run file repeats its shards.
                if session.id not in self._session_ids:
                    self._session_ids.add(session.id)
                    calls += [(c.feature, c) for result in session.results for c in result.calls]
        else:
            # A mocked call has no stored counts.
            model = CacheModel(RateCard(None))
            for feature, runs in deserialize_baseline(document).features.items():
                for run in runs.values():
                    simulated = add_usage_estimates(model.simulate_calls(run.calls))
                    calls += [(feature, each.call) for each in simulated]
        for feature, call in calls:
            yield UsageEntry(
                call.reported_usage,
                deduplication_key=responses.get_deduplication_key(call.usage),
                file=file,
                feature=feature,
                estimated=call.is_reported_as_estimate,
                share=call.sample_share,
            )
