"""The context manager that each HTTP client's hook puts around the client's `send`."""

import functools
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from llm_cost_baseline.capture.attempt import (
    Attempt,
    current_attempt,
    encode_body,
    import_providers,
    strip_url_credentials,
)
from llm_cost_baseline.capture.boundary import ErrorBoundary, report_hook_error
from llm_cost_baseline.capture.cassettes import normalize_headers
from llm_cost_baseline.capture.nesting import mark_enclosing_attempts_relayed
from llm_cost_baseline.capture.observers import Observer
from llm_cost_baseline.capture.refusals import (
    MOCK_REFUSAL_MESSAGE,
    format_cassette_miss,
    is_cassette_miss,
    is_mock_refusal,
    iter_error_chain,
)

# Exceptions are matched by class name, since their libraries need not be installed.
_POST_SEND_ERRORS = {"ReadTimeout", "ReadError", "RemoteProtocolError", "ReadTimeoutError"}


class SendContext:
    """A context manager around a client's `send`. It raises nothing but `SpendCapReached`."""

    attempt: Attempt | None = None

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def get_method_and_url(self) -> tuple[str, str]:
        """Return the request's HTTP method and URL."""
        raise NotImplementedError

    def get_request_body(self) -> bytes:
        raise NotImplementedError

    def get_request_headers(self) -> Mapping[Any, Any]:
        raise NotImplementedError

    def tee_response(self, attempt: Attempt, response: Any) -> None:
        """Copy the body of `response` to `attempt` as the user's code reads it."""
        raise NotImplementedError

    def get_error_status(self, error: BaseException) -> int | None:
        """Return the HTTP status for which the client raised `error`, if any."""
        return None

    def has_in_memory_transport(self) -> bool:
        """Return whether the request is delivered without a connection."""
        return False

    def tee_request(self, attempt: Attempt) -> None:
        """Copy a streamed request body to `attempt` as the client sends it."""

    def __enter__(self) -> "SendContext":
        __tracebackhide__ = True
        outer = current_attempt.get()
        try:
            method, url = self.get_method_and_url()
            may_report_usage, is_model_endpoint = _classify_endpoint(method, url)
            if may_report_usage:
                attempt = Attempt(
                    method, url, self.get_request_body(), is_model_endpoint=is_model_endpoint
                )
                attempt.request_headers = self.get_request_headers()
                self._observer.register_attempt(attempt)
                self.attempt = attempt
                mark_enclosing_attempts_relayed(outer, is_model_call=is_model_endpoint)
                self.tee_request(attempt)
        except Exception as error:
            # The fault belongs to this call, not to the one around it.
            self.attempt = report_hook_error(error, self.attempt, is_new_call=not self.attempt)
        self._token = current_attempt.set(self.attempt)
        return self

    def record_response(self, response: Any) -> Any:
        """Start recording `response`, and return it."""
        if self.attempt:
            try:
                self.tee_response(self.attempt, response)
            except Exception as error:
                report_hook_error(error, self.attempt)
                record_response_bytes(self.attempt, b"", is_last=True)
        return response

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # An abandoned coroutine is closed in whatever context collects it.
        if error_type is not GeneratorExit:
            current_attempt.reset(self._token)
        if error and self.attempt:
            with ErrorBoundary(self.attempt):
                self._record_error(self.attempt, error)

    def _record_error(self, attempt: Attempt, error: BaseException) -> None:
        """End `attempt` after `error`. Discard it unless the request may have been received."""
        if is_cassette_miss(error):
            url = strip_url_credentials(attempt.url)
            attempt.refusal_message = format_cassette_miss(error, attempt.method, url)
            attempt.origin = "replayed"
        elif attempt.origin == "mocked" and is_mock_refusal(error):
            attempt.refusal_message = MOCK_REFUSAL_MESSAGE
        if attempt.refusal_message:
            retry_count = normalize_headers(attempt.request_headers).get("x-stainless-retry-count")
            attempt.is_first_try = retry_count == "0"
            attempt.close(discard=not attempt.is_model_endpoint)
            return
        error_names = {type(cause).__name__ for cause in iter_error_chain(error)}
        if status := self.get_error_status(error):
            attempt.start_response(status, {})
        was_cancelled = not isinstance(error, Exception)
        was_delivered = error_names & _POST_SEND_ERRORS or (
            was_cancelled and self.has_in_memory_transport()
        )
        attempt.close(discard=attempt.origin == "mocked" and not was_delivered)


class PreparedSendContext(SendContext):
    """The send of a request object with `method`, `url`, `body` and `headers` attributes."""

    def __init__(self, observer: Observer, request: Any) -> None:
        super().__init__(observer)
        self._request = request

    def get_method_and_url(self) -> tuple[str, str]:
        return self._request.method, self._request.url

    def get_request_body(self) -> bytes:
        return encode_body(self._request.body)

    def get_request_headers(self) -> Mapping[Any, Any]:
        return dict(self._request.headers)


def record_response_bytes(attempt: Attempt, chunk: bytes, *, is_last: bool = False) -> None:
    """Add `chunk` to the response of `attempt`, inside the error boundary."""
    try:  # Cheaper than `ErrorBoundary`, and a stream has thousands of chunks.
        if chunk:
            attempt.add_response_chunk(bytes(chunk))  # A copy, if the client reuses its buffer.
        if is_last:
            attempt.close()
    except Exception as error:
        report_hook_error(error, attempt)


def mark_attempt_live(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Mark the current attempt as live. The hooked methods run only on an open connection."""
    __tracebackhide__ = True
    if (attempt := current_attempt.get()) and attempt.response_time is None:
        attempt.set_origin("live")
    return wrapped(*args, **kwargs)


def drop_content_encoding(headers: Mapping[Any, Any]) -> dict[str, str]:
    """Return normalized `headers` for a response body that the client has decompressed."""
    normalized = normalize_headers(headers)
    normalized.pop("content-encoding", None)
    return normalized


@functools.lru_cache(maxsize=256)
def _classify_endpoint(method: str, url: str) -> tuple[bool, bool]:
    """Return whether the endpoint may report usage, and whether it is a known model endpoint."""
    return import_providers().may_report_usage(method, url), import_providers().is_model_endpoint(
        method, url
    )
