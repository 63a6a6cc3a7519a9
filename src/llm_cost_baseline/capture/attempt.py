"""`Attempt`, the mutable record of one request and its response, and helpers for its fields."""

import functools
import io
import itertools
import json
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from llm_cost_baseline.capture.call_stacks import capture_call_stack
from llm_cost_baseline.capture.cassettes import normalize_headers
from llm_cost_baseline.capture.compression import decompress
from llm_cost_baseline.capture.feature_blocks import get_current_feature_block
from llm_cost_baseline.records.exchange import Capture, Exchange, Origin, Recording
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.util.clock import get_frozen_time, get_real_time
from llm_cost_baseline.util.redaction import redact_url

# A response from an unknown endpoint is kept only to check it for usage.
MAX_UNKNOWN_RESPONSE_BYTES = 2**20
UNMETERED = Usage((LineItem(PricingKey(""), {}),), metered=False)

_task_ids: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
task_id_counter = itertools.count(1)


class Attempt:
    """One request and its response, filled in during the call and parsed after the test.

    The methods that run inside the user's call only store their arguments.
    """

    origin: Origin = "mocked"
    status: int | None = None
    # Unfiltered, API keys included. Only the pricing headers reach a `Capture`.
    request_headers: Mapping[Any, Any] = {}
    response_headers: Mapping[str, str] = {}
    response_size = 0
    response_time: float | None = None
    end_time: float | None = None
    # Returns the cassette entry that was replayed.
    load_recording: Callable[[], Recording] | None = None
    usage: Usage | None = None
    # A recorder is saving this live call.
    is_being_recorded = False
    # An in-process app made a model call of its own to respond to this one.
    has_inner_call = False
    # Only its type suggests a test double, so any POST request inside it is an inner call.
    may_be_real = False
    # The attempt is not a model call.
    is_discarded = False
    # A test double received the call, so the request is built from its arguments.
    from_test_double = False
    # The SDK's retry-count header is 0.
    is_first_try = False
    # Set if a cassette or a mock had no response for the request.
    refusal_message = ""
    # In a child process, called on each change, with the chunk if the response body grew.
    write_journal: Callable[["Attempt", bytes | None], None] | None = None

    def __init__(
        self, method: str, url: str, body: bytes, *, is_model_endpoint: bool = True
    ) -> None:
        self.method = method
        self.url = url
        self.body = body
        # False for an endpoint of unknown format, whose response may still report usage.
        self.is_model_endpoint = is_model_endpoint
        self.response_chunks: list[bytes] = []
        block = get_current_feature_block()
        self.feature = block.name if block else ""
        self.task_id = _get_current_task_id()
        self.start_time = get_real_time()
        self.frozen_time = get_frozen_time()
        self.stack = capture_call_stack()

    def set_origin(
        self, origin: Origin, load_recording: Callable[[], Recording] | None = None
    ) -> None:
        """Record what responds to the request and, for a replay, how to load its recording."""
        self.origin, self.load_recording = origin, load_recording
        self.write_changes_to_journal()

    def start_response(self, status: int, headers: Mapping[str, str]) -> None:
        """Store `status` and `headers`. Discard a non-JSON response from an unknown endpoint."""
        self.status, self.response_headers, self.response_time = status, headers, get_real_time()
        if self.is_model_endpoint or "json" in headers.get("content-type", ""):
            self.write_changes_to_journal()
        else:
            self.close(discard=True)

    def add_response_chunk(self, chunk: bytes) -> None:
        """Append `chunk` to the response body, unless the attempt has ended."""
        if self.end_time is None:
            self.response_chunks.append(chunk)
            self.response_size += len(chunk)
            if not self.is_model_endpoint and self.response_size > MAX_UNKNOWN_RESPONSE_BYTES:
                self.close(discard=True)
            elif self.write_journal:
                self.write_journal(self, chunk)

    def close(self, *, discard: bool = False) -> None:
        """End the attempt. With `discard`, it does not count as a call."""
        if self.end_time is None:
            self.is_discarded, self.end_time = discard, get_real_time()
            if discard:
                self.release_buffers()
            self.write_changes_to_journal()

    def release_buffers(self) -> None:
        """Drop the bodies, headers and recording, to free their memory."""
        self.body, self.response_chunks, self.load_recording = b"", [], None
        self.request_headers = self.response_headers = {}

    @property
    def counts_as_model_call(self) -> bool:
        """Whether the attempt counts as a model call in its current state."""
        if self.is_discarded or (self.has_inner_call and self.origin == "mocked"):
            return False
        if self.status is None and not self.is_model_endpoint:
            return False
        return (
            self.response_time is not None or self.end_time is not None or self.origin != "mocked"
        )

    @property
    def has_billed_usage(self) -> bool:
        """Whether its counts come from a provider, a recording or `record_usage()`."""
        return self.counts_as_model_call and not self.refusal_message and not self.from_test_double

    def build_exchange(self) -> Exchange:
        """Return the request and the decompressed response as an `Exchange`."""
        headers = {name.lower(): value for name, value in self.response_headers.items()}
        response_body = b"".join(self.response_chunks)
        if encoding := headers.get("content-encoding"):
            response_body = decompress(response_body, encoding)
        return Exchange(
            method=self.method,
            url=self.url,
            request_body=self.body,
            request_headers=extract_pricing_headers(self.request_headers),
            status=self.status,
            response_headers=headers,
            response_body=response_body,
        )

    def build_capture(self, default_feature: str) -> Capture:
        """Return the attempt as an immutable `Capture`."""
        return Capture(
            exchange=self.build_exchange(),
            origin=self.origin,
            feature=self.feature or default_feature,
            start_time=self.start_time,
            response_time=self.response_time or self.end_time or get_real_time(),
            task_id=self.task_id,
            recording=self.load_recording() if self.load_recording else None,
            usage=self.usage,
            is_being_recorded=self.is_being_recorded,
            refused=bool(self.refusal_message),
            from_test_double=self.from_test_double,
            frozen_time=self.frozen_time,
            stack=self.stack,
        )

    def write_changes_to_journal(self) -> None:
        """In a child process, write the changed attributes to the journal."""
        if self.write_journal:
            self.write_journal(self, None)


def extract_pricing_headers(headers: Mapping[Any, Any]) -> dict[str, str]:
    """Return the `headers` that affect the price.

    They may be in any client's or recorder's form.
    """
    names = _select_pricing_header_names(tuple(headers))
    return normalize_headers({name: headers[name] for name in names}) if names else {}


@functools.lru_cache(maxsize=64)
def _select_pricing_header_names(names: tuple[object, ...]) -> list[object]:
    # A client sends the same twenty names on every call.
    return [
        name
        for name in names
        if import_providers().select_pricing_headers(normalize_headers({name: ""}))
    ]


def _get_current_task_id() -> int:
    """Return 0 for the main thread, or else a stable id of the current thread or async task."""
    task_or_thread = _get_current_async_task() or threading.current_thread()
    if task_or_thread is threading.main_thread():
        return 0
    return _task_ids.get(task_or_thread) or _task_ids.setdefault(
        task_or_thread, next(task_id_counter)
    )


def _get_current_async_task() -> object:
    for library in ("asyncio", "trio.lowlevel"):
        if module := sys.modules.get(library):
            with suppress(RuntimeError):  # No loop is running.
                return module.current_task()
    return None


@functools.cache
def import_providers() -> Any:
    """Return the `providers` package, imported late because many child processes make no call."""
    from llm_cost_baseline import providers

    return providers


current_attempt: ContextVar[Attempt | None] = ContextVar("llm_cost_attempt", default=None)


def strip_url_credentials(url: str) -> str:
    """Return `url` without its user information and query, either of which can hold a key."""
    return redact_url(url).partition("?")[0]


def encode_body(body: object) -> bytes:
    """Return an in-memory `body` as bytes. A stream is not consumed and gives `b""`."""
    match body:
        case bytes() | bytearray():
            return bytes(body)
        case str():
            return body.encode(errors="replace")
        case dict() | list():
            return json.dumps(body).encode()
        case io.BytesIO():
            return body.getvalue()
    return b""
