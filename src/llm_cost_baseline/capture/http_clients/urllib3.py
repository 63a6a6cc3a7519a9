"""Hooks on botocore and requests, which both send through urllib3."""

from collections.abc import Iterator
from typing import Any

import wrapt

from llm_cost_baseline.capture.attempt import Attempt, current_attempt
from llm_cost_baseline.capture.observers import get_active_observer
from llm_cost_baseline.capture.patches import Installer, build_installer, get_call_argument
from llm_cost_baseline.capture.send_context import (
    PreparedSendContext,
    drop_content_encoding,
    mark_attempt_live,
    record_response_bytes,
)


class _Urllib3Tee(wrapt.ObjectProxy):  # type: ignore[type-arg]  # Generic only since wrapt 2.
    """A proxy for the urllib3 response that copies the bytes that botocore or requests reads."""

    def __init__(self, raw: Any, attempt: Attempt) -> None:
        super().__init__(raw)
        self._self_attempt = attempt

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        chunk: bytes = self.__wrapped__.read(amt, *args, **kwargs)
        record_response_bytes(
            self._self_attempt, chunk, is_last=amt is None or (amt > 0 and not chunk)
        )
        return chunk

    def readinto(self, buffer: Any) -> int:
        size: int = self.__wrapped__.readinto(buffer)
        record_response_bytes(
            self._self_attempt, bytes(buffer[:size]), is_last=len(buffer) > 0 and not size
        )
        return size

    def readlines(self) -> list[bytes]:
        lines: list[bytes] = self.__wrapped__.readlines()
        record_response_bytes(self._self_attempt, b"".join(lines), is_last=True)
        return lines

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        for chunk in self.__wrapped__.stream(*args, **kwargs):
            record_response_bytes(self._self_attempt, chunk)
            yield chunk
        record_response_bytes(self._self_attempt, b"", is_last=True)

    def close(self) -> None:
        record_response_bytes(self._self_attempt, b"", is_last=True)
        self.__wrapped__.close()


class _BotocoreSendContext(PreparedSendContext):
    """One `send` of botocore, whose own events fire before a streamed body has been read."""

    def tee_response(self, attempt: Attempt, response: Any) -> None:
        attempt.start_response(response.status_code, response.headers)
        if not self._request.stream_output:
            attempt.add_response_chunk(response.content)
            attempt.close()
        elif not attempt.is_discarded:
            response.raw = _Urllib3Tee(response.raw, attempt)


def _capture_botocore_send(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    if not (observer := get_active_observer()):
        return wrapped(*args, **kwargs)
    with _BotocoreSendContext(observer, get_call_argument(args, kwargs, 0, "request")) as context:
        return context.record_response(wrapped(*args, **kwargs))


def _capture_before_send_response(wrapped: Any, emitter: Any, args: Any, kwargs: Any) -> Any:
    """Capture a response from a `before-send` handler, such as moto's, which bypasses `send`."""
    __tracebackhide__ = True
    handler_results = wrapped(*args, **kwargs)
    # aiobotocore's `emit` returns a coroutine instead of a list.
    if (
        get_call_argument(args, kwargs, 0, "event_name").startswith("before-send.")
        and type(handler_results) is list
    ):
        response = next((result for _, result in handler_results if result is not None), None)
        if response is not None and (observer := get_active_observer()):
            with _BotocoreSendContext(observer, kwargs["request"]) as context:
                context.record_response(response)
    return handler_results


class _RequestsSendContext(PreparedSendContext):
    """One `send` of requests."""

    def tee_response(self, attempt: Attempt, response: Any) -> None:
        # Each redirect is a `send` of its own, so only the first response belongs to this one.
        history = vars(response).get("history")
        response = history[0] if history else response
        attempt.start_response(response.status_code, drop_content_encoding(response.headers))
        if type(content := vars(response).get("_content")) is bytes:
            record_response_bytes(attempt, content, is_last=True)
        elif not attempt.is_discarded and hasattr(response.raw, "stream"):
            response.raw = _Urllib3Tee(response.raw, attempt)


def _capture_requests_send(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    request, outer = get_call_argument(args, kwargs, 0, "request"), current_attempt.get()
    url = getattr(request, "url", None)  # requests reports a missing or wrong argument itself.
    is_captured = outer and outer.end_time is None and outer.url == url
    if not (observer := get_active_observer()) or is_captured or not hasattr(request, "body"):
        return wrapped(*args, **kwargs)
    with _RequestsSendContext(observer, request) as context:
        return context.record_response(wrapped(*args, **kwargs))


INSTALLERS: dict[str, Installer] = {
    "botocore.httpsession": build_installer({"URLLib3Session.send": _capture_botocore_send}),
    "botocore.hooks": build_installer({"HierarchicalEmitter.emit": _capture_before_send_response}),
    "requests.sessions": build_installer({"Session.send": _capture_requests_send}),
    # requests-mock keeps the `Session.send` that it saw when imported, which may have no hook.
    "requests_mock.adapter": build_installer({"Adapter.send": _capture_requests_send}),
    "http.client": build_installer({"HTTPResponse.begin": mark_attempt_live}),
}
