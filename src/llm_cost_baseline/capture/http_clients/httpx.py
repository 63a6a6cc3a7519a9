"""Hooks on httpx and httpx2, and on their connections."""

import functools
from collections.abc import AsyncIterator, Iterator, Mapping
from types import ModuleType
from typing import Any

from llm_cost_baseline.capture.attempt import Attempt
from llm_cost_baseline.capture.boundary import ErrorBoundary
from llm_cost_baseline.capture.observers import Observer, get_active_observer
from llm_cost_baseline.capture.patches import Installer, Patches, build_installer, get_call_argument
from llm_cost_baseline.capture.send_context import (
    SendContext,
    mark_attempt_live,
    record_response_bytes,
)

# OpenAI accepts no larger batch file.
MAX_UPLOAD_BYTES = 200 * 2**20


class _HttpxTee:
    """A proxy for an httpx stream that copies the bytes read from it."""

    def __init__(self, stream: Any, attempt: Attempt) -> None:
        self._stream = stream
        self._attempt = attempt

    def __getattr__(self, name: str) -> Any:
        # httpx2 reads `elapsed` from the stream.
        return getattr(object.__getattribute__(self, "_stream"), name)


class _SyncTee(_HttpxTee):
    """The tee for a response of `httpx.Client`."""

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            record_response_bytes(self._attempt, chunk)
            yield chunk

    def close(self) -> None:
        record_response_bytes(self._attempt, b"", is_last=True)
        self._stream.close()


class _AsyncTee(_HttpxTee):
    """The tee for a response of `httpx.AsyncClient`."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                record_response_bytes(self._attempt, chunk)
                yield chunk
        finally:
            if hasattr(chunks, "aclose"):
                await chunks.aclose()

    async def aclose(self) -> None:
        record_response_bytes(self._attempt, b"", is_last=True)
        await self._stream.aclose()


class _UploadTee(_HttpxTee):
    """The tee for a streamed request body, such as a form with a file."""

    def __iter__(self) -> Iterator[bytes]:
        buffer = bytearray()
        for chunk in self._stream:
            yield self._copy_chunk(chunk, buffer)
        self._attempt.body = bytes(buffer)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        buffer = bytearray()
        async for chunk in self._stream:
            yield self._copy_chunk(chunk, buffer)
        self._attempt.body = bytes(buffer)

    def _copy_chunk(self, chunk: bytes, buffer: bytearray) -> bytes:
        """Append `chunk` to `buffer`, up to `MAX_UPLOAD_BYTES`, and return `chunk`."""
        with ErrorBoundary(self._attempt):
            if len(buffer) < MAX_UPLOAD_BYTES:
                buffer += chunk
        return chunk


class _HttpxSendContext(SendContext):
    """One `send` of httpx or httpx2."""

    def __init__(
        self, observer: Observer, client: Any, request: Any, tee_class: type, stream_class: type
    ):
        super().__init__(observer)
        self._client = client
        self._request = request
        self._tee_class = tee_class
        # httpx checks that a stream is of its own class, sync or async as the client is.
        self._stream_class = stream_class

    def tee_request(self, attempt: Attempt) -> None:
        request = self._request
        is_upload = attempt.is_model_endpoint and _get_loaded_content(request) is None
        if is_upload and isinstance(request.stream, self._stream_class):
            request.stream = _create_tee_subclass(_UploadTee, self._stream_class)(
                request.stream, attempt
            )

    def __exit__(self, *exc_info: Any) -> None:
        if isinstance(stream := getattr(self._request, "stream", None), _UploadTee):
            self._request.stream = stream._stream
        super().__exit__(*exc_info)

    def get_method_and_url(self) -> tuple[str, str]:
        return self._request.method, str(self._request.url)

    def get_request_body(self) -> bytes:
        return _get_loaded_content(self._request) or b""

    def get_request_headers(self) -> Mapping[bytes, bytes]:
        return dict(self._request.headers.raw)

    def tee_response(self, attempt: Attempt, response: Any) -> None:
        content = _get_loaded_content(response)
        attempt.start_response(response.status_code, response.headers)
        if content is not None:
            attempt.add_response_chunk(content)
            attempt.close()
        elif not attempt.is_discarded:
            response.stream = _create_tee_subclass(self._tee_class, self._stream_class)(
                response.stream, attempt
            )

    def get_error_status(self, error: BaseException) -> int | None:
        return getattr(getattr(error, "response", None), "status_code", None)

    def has_in_memory_transport(self) -> bool:
        transport = getattr(self._client, "_transport", None)
        return type(transport).__name__ in ("MockTransport", "ASGITransport")


def _get_loaded_content(message: Any) -> bytes | None:
    """Return the body of a request or response, or `None` for an unread stream."""
    try:
        content: bytes = message.content
    except RuntimeError:  # RequestNotRead and ResponseNotRead, in either library.
        return None
    return content


@functools.cache
def _create_tee_subclass(tee_class: type, stream_class: type) -> type:
    return type(tee_class.__name__, (tee_class, stream_class), {})


def _install_httpx_hooks(httpx: ModuleType, patches: Patches) -> None:
    def capture_send(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        request = get_call_argument(args, kwargs, 0, "request")
        if request is None or not (observer := get_active_observer()):
            return wrapped(*args, **kwargs)
        with _HttpxSendContext(
            observer, client, request, _SyncTee, httpx.SyncByteStream
        ) as context:
            return context.record_response(wrapped(*args, **kwargs))

    async def capture_async_send(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        request = get_call_argument(args, kwargs, 0, "request")
        if request is None or not (observer := get_active_observer()):
            return await wrapped(*args, **kwargs)
        with _HttpxSendContext(
            observer, client, request, _AsyncTee, httpx.AsyncByteStream
        ) as context:
            return context.record_response(await wrapped(*args, **kwargs))

    patches.add_hook(httpx.Client, "send", capture_send)
    patches.add_hook(httpx.AsyncClient, "send", capture_async_send)


INSTALLERS: dict[str, Installer] = {
    "httpx": _install_httpx_hooks,
    "httpx2": _install_httpx_hooks,
    **{
        f"{package}.{module}": build_installer({method: mark_attempt_live})
        for package in ("httpcore", "httpcore2")
        for module, method in (
            ("_sync.http11", "HTTP11Connection.handle_request"),
            ("_sync.http2", "HTTP2Connection.handle_request"),
            ("_async.http11", "AsyncHTTP11Connection.handle_async_request"),
            ("_async.http2", "AsyncHTTP2Connection.handle_async_request"),
        )
    },
}
