"""Hooks on DSPy's own HTTP client, which writes to sockets directly."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from llm_cost_baseline.capture.attempt import Attempt
from llm_cost_baseline.capture.observers import get_active_observer
from llm_cost_baseline.capture.patches import Installer, build_installer, get_call_argument
from llm_cost_baseline.capture.send_context import (
    PreparedSendContext,
    drop_content_encoding,
    mark_attempt_live,
    record_response_bytes,
)


class _DspySendContext(PreparedSendContext):
    """One request of DSPy's sync or async transport."""

    def tee_response(self, attempt: Attempt, response: Any) -> None:
        attempt.start_response(response.status, drop_content_encoding(dict(response.headers)))
        if not attempt.is_discarded:
            tee = _tee_async_chunks if hasattr(response, "__aiter__") else _tee_chunks
            response._chunks = tee(response._chunks, attempt)


def _tee_chunks(chunks: Any, attempt: Attempt) -> Iterator[bytes]:
    try:
        for chunk in chunks:
            record_response_bytes(attempt, chunk)
            yield chunk
    finally:
        record_response_bytes(attempt, b"", is_last=True)


async def _tee_async_chunks(chunks: Any, attempt: Attempt) -> AsyncIterator[bytes]:
    try:
        async for chunk in chunks:
            record_response_bytes(attempt, chunk)
            yield chunk
    finally:
        record_response_bytes(attempt, b"", is_last=True)


def _capture_send(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    if not (observer := get_active_observer()):
        return wrapped(*args, **kwargs)
    with _DspySendContext(observer, get_call_argument(args, kwargs, 0, "request")) as context:
        return context.record_response(wrapped(*args, **kwargs))


async def _capture_async_send(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    if not (observer := get_active_observer()):
        return await wrapped(*args, **kwargs)
    with _DspySendContext(observer, get_call_argument(args, kwargs, 0, "request")) as context:
        return context.record_response(await wrapped(*args, **kwargs))


INSTALLERS: dict[str, Installer] = {
    "dspy._vendor.lm15.transports._sync": build_installer(
        {"StdlibTransport.stream": _capture_send, "StdlibTransport._read_head": mark_attempt_live}
    ),
    "dspy._vendor.lm15.transports._async": build_installer(
        {
            "StdlibAsyncTransport._do_stream": _capture_async_send,
            "StdlibAsyncTransport._read_head": mark_attempt_live,
        }
    ),
}
