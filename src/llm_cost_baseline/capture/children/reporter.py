"""A child process's observer, which writes its calls to the spool."""

import functools
import os
from collections.abc import Mapping
from contextlib import suppress
from time import sleep
from typing import Any

from llm_cost_baseline.capture import native_io
from llm_cost_baseline.capture.attempt import (
    Attempt,
    extract_pricing_headers,
    import_providers,
    strip_url_credentials,
)
from llm_cost_baseline.capture.children.spool import (
    CALL_SUFFIX,
    CAPPED_FILE,
    NOTICE_SUFFIX,
    PERMISSION_SUFFIX,
    STOP_FILE,
    pickle_value,
)
from llm_cost_baseline.capture.feature_blocks import escape_surrogates
from llm_cost_baseline.capture.observers import (
    Observer,
    SpendCapReached,
    get_active_observer,
    session_slots,
)
from llm_cost_baseline.records.exchange import Exchange, Recording
from llm_cost_baseline.util.redaction import redact_request_body, redact_response_body

_POLL_SECONDS = 0.002
_MAX_POLLS = 5000
# The response's encoding and date, and the counts that Bedrock reports only in headers.
_KEPT_HEADERS = ("content-type", "content-encoding", "date", "x-amzn-bedrock-")
# The attributes of an attempt that its file holds.
_JOURNALED_ATTRIBUTES = (
    *("method", "url", "body", "request_headers", "is_model_endpoint", "feature", "task_id"),
    *("frozen_time", "start_time", "response_time", "end_time", "origin", "status"),
    *("response_headers", "usage", "refusal_message", "has_inner_call", "stack"),
    *("is_being_recorded", "is_discarded", "is_first_try", "from_test_double"),
)
# How many of a cassette's entries this process has written.
_written_entry_counts: dict[tuple[int, str], int] = {}


class ChildReporter(Observer):
    """A child process's observer. It ignores a missing spool, since the session may have ended."""

    def register_attempt(self, attempt: Attempt) -> None:
        with suppress(OSError):
            if attempt.is_model_endpoint and attempt.end_time is None:
                wait_for_spend_cap_check(self.spool_directory)
            start_journal(self.spool_directory, attempt)

    def add_notice(self, text: str) -> None:
        with suppress(OSError):
            write_notice(self.spool_directory, text)


def _replace_observer_after_fork() -> None:
    if observer := get_active_observer():
        # The forked copy never sees the parent's blocks end, so the parent assigns the feature.
        for block in observer.feature_blocks:
            block.is_expired = True
        session_slots[-1].observer = ChildReporter(observer.spool_directory)


@functools.cache
def register_fork_handler() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_replace_observer_after_fork)


def wait_for_spend_cap_check(spool_directory: str) -> None:
    """Under a spend cap, wait until the parent has priced every call so far."""
    if not native_io.file_exists(f"{spool_directory}/{CAPPED_FILE}"):
        return
    request_path = native_io.build_unique_path(spool_directory, PERMISSION_SUFFIX)
    native_io.write_file(request_path, b"")
    for _ in range(_MAX_POLLS):
        if not native_io.file_exists(request_path):
            break
        sleep(_POLL_SECONDS)
    if native_io.file_exists(stop_path := f"{spool_directory}/{STOP_FILE}"):
        raise SpendCapReached(native_io.read_file(stop_path).decode())


def write_notice(spool_directory: str, text: str) -> None:
    native_io.write_file(
        native_io.build_unique_path(spool_directory, NOTICE_SUFFIX),
        escape_surrogates(text).encode(),
    )


def start_journal(spool_directory: str, attempt: Attempt) -> None:
    if attempt.is_model_endpoint:
        _create_journal_file(spool_directory, attempt)
    else:
        attempt.write_journal = functools.partial(_journal_if_usage_reported, spool_directory)


def _journal_if_usage_reported(spool_directory: str, attempt: Attempt, chunk: bytes | None) -> None:
    """Journal an ended call to an unknown endpoint only if it reports usage.

    Other traffic, such as a sign-in, is never written to disk.
    """
    if attempt.end_time is None:
        return
    attempt.write_journal = None
    if attempt.counts_as_model_call and import_providers().read_usage(
        exchange := attempt.build_exchange(), job_keys={}
    ):
        attempt.response_chunks = [redact_response_body(exchange.response_body)]
        with suppress(OSError):
            _create_journal_file(spool_directory, attempt)


def _create_journal_file(spool_directory: str, attempt: Attempt) -> None:
    """Write `attempt` to a new file of pickles: dicts of changed attributes, and response
    chunks.
    """
    path = native_io.build_unique_path(spool_directory, CALL_SUFFIX)
    written: dict[str, Any] = {}
    native_io.write_file(
        path,
        pickle_value(
            _collect_unwritten_attributes(attempt, written)
            | {"response_chunks": attempt.response_chunks}
        ),
    )

    def append_record(attempt: Attempt, chunk: bytes | None) -> None:
        record = pickle_value(
            _collect_unwritten_attributes(attempt, written) if chunk is None else bytes(chunk)
        )
        # The parent removes the file once the call's test is over.
        with suppress(OSError):
            native_io.append_to_file(path, record)

    attempt.write_journal = append_record


def _collect_unwritten_attributes(attempt: Attempt, written: dict[str, Any]) -> dict[str, Any]:
    """Return the redacted attributes that differ from `written`, and update `written`."""
    state = {name: getattr(attempt, name) for name in _JOURNALED_ATTRIBUTES}
    changes = {n: new for n, new in state.items() if n not in written or written[n] is not new}
    written |= changes
    for name, redact in (
        ("url", strip_url_credentials),
        ("body", redact_request_body),
        ("request_headers", extract_pricing_headers),
        ("response_headers", _select_allowed_headers),
    ):
        if name in changes:
            changes[name] = redact(changes[name])
    if attempt.load_recording and attempt.response_time:
        load_recording, attempt.load_recording = attempt.load_recording, None
        changes["recording"] = _serialize_recording(load_recording())
    return changes


def _serialize_recording(recording: Recording) -> tuple[Any, ...]:
    key, entries = (os.getpid(), recording.cassette_id), None
    if recording.entry_index >= _written_entry_counts.get(key, 0):
        entries = [_redact_exchange(entry) for entry in recording.load_entries()]
        _written_entry_counts[key] = len(entries)
    fields = {
        "cassette_id": recording.cassette_id,
        "entry_index": recording.entry_index,
        "request_body": redact_request_body(recording.request_body),
        "url": strip_url_credentials(recording.url),
        "request_headers": dict(recording.request_headers),
    }
    return fields, entries, redact_request_body(recording.get_scrubbed_body())


def _redact_exchange(exchange: Exchange) -> Exchange:
    return exchange._replace(
        url=strip_url_credentials(exchange.url),
        request_body=redact_request_body(exchange.request_body),
        response_headers=_select_allowed_headers(exchange.response_headers),
    )


def _select_allowed_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value for name, value in headers.items() if name.lower().startswith(_KEPT_HEADERS)
    }
