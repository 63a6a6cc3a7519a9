"""Hooks on aiohttp."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import wrapt

from llm_cost_baseline.capture.attempt import Attempt, current_attempt, encode_body
from llm_cost_baseline.capture.cassettes import normalize_headers
from llm_cost_baseline.capture.observers import Observer, get_active_observer
from llm_cost_baseline.capture.patches import Installer, build_installer, get_call_argument
from llm_cost_baseline.capture.send_context import (
    SendContext,
    mark_attempt_live,
    record_response_bytes,
)

_READ_METHODS = ("read", "readany", "readchunk", "readexactly", "readline", "readuntil")
_ITERATOR_METHODS = ("iter_any", "iter_chunked", "iter_chunks")


class _AiohttpTee(wrapt.ObjectProxy):  # type: ignore[type-arg]  # Generic only since wrapt 2.
    """A proxy for a response's `StreamReader` that copies the bytes read from it."""

    def __init__(self, reader: Any, attempt: Attempt) -> None:
        super().__init__(reader)
        self._self_attempt = attempt

    def __getattr__(self, name: str) -> Any:
        if name in _READ_METHODS:
            return functools.partial(self._read_and_record, getattr(self.__wrapped__, name))
        if name in _ITERATOR_METHODS:
            # aiohttp's own iterators, made to read through this object.
            return functools.partial(getattr(type(self.__wrapped__), name), self)
        return getattr(self.__wrapped__, name)

    def __aiter__(self) -> Any:
        return type(self.__wrapped__).__aiter__(self)

    def read_nowait(self, *args: Any, **kwargs: Any) -> Any:
        return self._record_read_result(self.__wrapped__.read_nowait(*args, **kwargs))

    async def _read_and_record(self, read: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._record_read_result(await read(*args, **kwargs))

    def _record_read_result(self, result: Any) -> Any:
        chunk = result[0] if isinstance(result, tuple) else result
        record_response_bytes(self._self_attempt, chunk, is_last=self.__wrapped__.at_eof())
        return result


class _AiohttpSendContext(SendContext):
    """One request of aiohttp. Recorders replace `_request`, so the public methods are hooked."""

    def __init__(self, observer: Observer, session: Any, method: str, url: str, options: Any):
        super().__init__(observer)
        self._session = session
        self._method_and_url = method.upper(), url
        self._options = options

    def get_method_and_url(self) -> tuple[str, str]:
        return self._method_and_url

    def get_request_body(self) -> bytes:
        if (document := self._options.get("json")) is not None:
            return encode_body(self._session.json_serialize(document))
        data = self._options.get("data")
        return encode_body(data) if isinstance(data, str | bytes | bytearray) else b""

    def get_request_headers(self) -> Mapping[str, str]:
        request_headers = self._options.get("headers") or {}
        if isinstance(request_headers, Iterator):  # Reading it would exhaust it for aiohttp.
            request_headers = {}
        return normalize_headers(self._session.headers) | normalize_headers(dict(request_headers))

    def tee_response(self, attempt: Attempt, response: Any) -> None:
        attempt.start_response(response.status, response.headers)
        # A recorder has read the whole body already.
        if (body := getattr(response, "_body", None)) is not None:
            attempt.add_response_chunk(encode_body(body))
            attempt.close()
        elif not attempt.is_discarded:
            response.content = _AiohttpTee(response.content, attempt)

    def get_error_status(self, error: BaseException) -> int | None:
        return getattr(error, "status", None)


async def _await_in_context(pending: Any, context: SendContext) -> Any:
    __tracebackhide__ = True
    try:
        with context:
            return context.record_response(await pending)
    finally:
        pending.close()  # A refused call was never awaited.


def _capture_aiohttp_request(
    fixed_method: str, wrapped: Any, session: Any, args: Any, kwargs: Any
) -> Any:
    pending = wrapped(*args, **kwargs)
    if not (observer := get_active_observer()):
        return pending
    try:
        url = str(
            session._build_url(get_call_argument(args, kwargs, 0 if fixed_method else 1, "url"))
        )
        outer = current_attempt.get()
        if (
            outer
            and outer.end_time is None
            and urlsplit(outer.url).hostname == urlsplit(url).hostname
        ):
            return pending  # aiohttp is the transport of an httpx call that is already captured.
        method = fixed_method or get_call_argument(args, kwargs, 0, "method")
        context = _AiohttpSendContext(observer, session, method, url, kwargs)
    except (TypeError, ValueError, AssertionError):
        return pending  # aiohttp reports the bad URL itself.
    return type(pending)(_await_in_context(pending, context))


INSTALLERS: dict[str, Installer] = {
    "aiohttp.client": build_installer(
        {
            f"ClientSession.{name}": functools.partial(_capture_aiohttp_request, fixed_method)
            for name, fixed_method in (("request", ""), ("get", "GET"), ("post", "POST"))
        }
    ),
    "aiohttp.client_reqrep": build_installer({"ClientResponse.start": mark_attempt_live}),
}
