"""HTTP traffic, captured in a test or read from a cassette. It is never written to a file."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.records.usage import Usage

Origin: TypeAlias = Literal["live", "replayed", "mocked"]
# An absolute path and a line number.
StackFrame: TypeAlias = tuple[str, int]


class Exchange(NamedTuple):
    """One HTTP request and its response."""

    method: str  # upper case
    url: str
    request_body: bytes  # empty if there was no body, or the recorder did not store it
    status: int | None  # None when the request was sent and no response arrived
    response_headers: Mapping[str, str]  # lower-case names
    response_body: bytes  # decompressed; a stream may be truncated
    # Lower-case names, and only those that `providers.price_headers` keeps.
    request_headers: Mapping[str, str] = {}


class Recording(NamedTuple):
    """The cassette entry that supplied a replayed call's response."""

    # Equal for calls replayed from the same cassette.
    cassette_id: str
    entry_index: int
    # The recorded request's body. Empty if the recorder did not store it.
    request_body: bytes
    url: str
    # Returns all of the cassette's entries. Needed only if a request differs from its recording.
    load_entries: Callable[[], Sequence[Exchange]]
    # Returns the sent body after the recorder's filters, to distinguish scrubbing from an edit.
    get_scrubbed_body: Callable[[], bytes]
    # As in `Exchange`. A recorder may have filtered them out.
    request_headers: Mapping[str, str] = {}


class Capture(NamedTuple):
    """One attempt at a model call, captured during a test."""

    exchange: Exchange
    origin: Origin
    feature: str
    # Real time in seconds since the epoch, even if the test patches the clock.
    start_time: float
    response_time: float  # when the response began
    # The caller: 0 for the main thread, otherwise the id of the thread or async task.
    task_id: int = 0
    recording: Recording | None = None
    # Usage that was passed in directly, without HTTP traffic.
    usage: Usage | None = None
    # A recorder is saving this live call for later sessions to replay.
    is_being_recorded: bool = False
    # The cassette had no response for this request.
    refused: bool = False
    # A test double replaced the SDK, so `exchange` is built from the call's arguments.
    from_test_double: bool = False
    # The value of `time.time()` in the code under test, if the test froze or shifted the clock.
    frozen_time: float | None = None
    # The frames outside installed packages, innermost first.
    stack: tuple[StackFrame, ...] = ()
