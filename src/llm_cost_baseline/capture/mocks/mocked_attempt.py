"""The attempt for a call that a test double received, counted exactly once."""

import inspect
import weakref
from collections.abc import Callable, Coroutine
from contextlib import suppress
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType
from typing import Any

from llm_cost_baseline.capture.attempt import UNMETERED, Attempt, current_attempt, import_providers
from llm_cost_baseline.capture.boundary import ErrorBoundary
from llm_cost_baseline.capture.mocks.request_records import DeferredRequest
from llm_cost_baseline.capture.mocks.serialization import (
    UnreadableRequestError,
    decode_json,
    to_json,
)
from llm_cost_baseline.capture.mocks.snapshot import (
    Json,
    get_fields,
    get_package,
    take_snapshot,
)
from llm_cost_baseline.capture.mocks.usage_pairing import (
    get_unpaired_attempts,
    pop_attempt_by_counts_or_model,
)
from llm_cost_baseline.capture.nesting import (
    get_frame,
    mark_enclosing_attempts_relayed,
    track_lazy_result,
)
from llm_cost_baseline.capture.observers import Observer, get_active_observer
from llm_cost_baseline.capture.refusals import (
    MOCK_REFUSAL_MESSAGE,
    get_error_status,
    is_mock_refusal,
)
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, sum_categories
from llm_cost_baseline.records.exchange import Capture
from llm_cost_baseline.records.usage import Usage

SDK_PACKAGES = frozenset({"aiobotocore", "anthropic", "botocore", "google", "litellm", "openai"})

_USAGE_FIELDS = ("usage", "usage_metadata", "usageMetadata")
# The fields of a response that its usage is read from. A mock's `id` identifies nothing.
_BILLING_FIELDS = (*_USAGE_FIELDS, "type", "object", "service_tier", "model")
_LAZY_TYPES = (GeneratorType, AsyncGeneratorType, CoroutineType)

# Returns the object that holds the canned usage, given a test double's result.
ResponseGetter = Callable[[Any], object]


class MockedAttempt(Attempt):
    """A call to a test double. It holds snapshots, and builds its request when it is captured."""

    from_test_double = True
    # The SDK's retries are above a transport and below a test double, so no call is a retry.
    is_first_try = True

    def __init__(self, observer: Observer, request: DeferredRequest | None) -> None:
        super().__init__("POST", "", b"")
        self.request = request
        self.model = request.model if request else ""
        self._observer = observer
        self._outer = current_attempt.get()
        self._billing_fields: Json = {}

    def __enter__(self) -> None:
        """Make this the current attempt, so that a model call inside the block replaces it."""
        self._token = current_attempt.set(self)

    def __exit__(self, error_type: Any, error: BaseException | None, traceback: Any) -> None:
        # An abandoned coroutine is closed in whichever context collects it.
        if error_type is not GeneratorExit:
            current_attempt.reset(self._token)
        del self._token  # It refers to the context, and so to the user's context variables.
        if self.has_inner_call:
            mark_enclosing_attempts_relayed(self._outer)
        elif error is not None and is_mock_refusal(error):
            self.register_without_response()
        elif error is not None and (status := get_error_status(error)):
            self._register_error_response(status)

    def _register_error_response(self, status: int) -> None:
        """Register a response that is no call, and that may explain a retry or a fallback."""
        with ErrorBoundary():
            if self.request and not self._is_transport_handler():
                self.start_response(status, {})
                self.close()
                self.register_with_observer()

    def register_without_response(self) -> None:
        """Register the call as one that the test double had no response for."""
        self.refusal_message = MOCK_REFUSAL_MESSAGE
        self.register_with_result(None)

    def register_with_result(self, result: Any, get_response: ResponseGetter | None = None) -> None:
        """Register the call, unless a call inside it counts instead.

        `get_response` finds the canned usage in `result`. Without it the usage is ignored.
        """
        __tracebackhide__ = True
        with ErrorBoundary():
            if self.has_inner_call or _is_pending_sdk_call(result) or self._is_transport_handler():
                return
            mark_enclosing_attempts_relayed(self._outer)
            if get_response:
                self._billing_fields = _copy_billing_fields(get_response(result))
            unpaired = get_unpaired_attempts(self._observer)
            if recorded_usage := pop_attempt_by_counts_or_model(unpaired.usages, self):
                self.move_request_to(recorded_usage)
                return
            unpaired.requests.append(self)
            if type(result) in _LAZY_TYPES:
                track_lazy_result(result, self)
            self.set_origin("mocked")
            self.start_response(200, {})
            self.close()
            self.register_with_observer()

    def register_with_observer(self) -> None:
        __tracebackhide__ = True
        self._observer.register_attempt(self)
        self._update_journal()

    def move_request_to(self, recorded_usage: "MockedAttempt") -> None:
        """Give this attempt's request to the attempt of `record_usage`, and discard this one."""
        recorded_usage.request, self.request = self.request, None
        recorded_usage.url, recorded_usage.body = self.url, self.body
        recorded_usage.request_headers = self.request_headers
        recorded_usage.frozen_time, recorded_usage.stack = self.frozen_time, self.stack
        recorded_usage.feature = recorded_usage.feature or self.feature
        if recorded_usage.usage:
            recorded_usage.usage = import_providers().fill_missing_model(
                recorded_usage.usage, self.model
            )
        recorded_usage._update_journal()
        self.is_discarded = True
        self.write_changes_to_journal()

    def read_usage(self) -> Usage | None:
        """Return the usage, parsing the canned response's the first time."""
        fields, self._billing_fields = self._billing_fields, {}
        if fields and not self.usage:
            provider = self.request.provider if self.request else ""
            with suppress(Exception):  # The request counts whatever the response holds.
                usages = import_providers().read_document_usage(
                    to_response_json(fields), self.model, provider
                )
                (usage,) = usages
                if usage.metered and sum_categories(usage.line_items[0].counts, INPUT_CATEGORIES):
                    self.usage = usage
        return self.usage

    def build_capture(self, default_feature: str) -> Capture:
        self._build_request(default_feature)
        return super().build_capture(default_feature)

    def release_buffers(self) -> None:
        super().release_buffers()
        self.request = self._outer = None

    def _build_request(self, default_feature: str) -> None:
        """Build the deferred request. A call whose request cannot be read has no usage."""
        self.read_usage()
        request, self.request = self.request, None
        if request is None:
            return
        default_model = self._observer.get_default_model(self.feature or default_feature)
        try:
            self.url, self.body, self.request_headers = request.build(default_model)
            return
        except UnreadableRequestError as error:
            if self.status and self.status >= 400:
                return
            self._observer.add_notice(f"A mocked call counts as unmetered, because {error}.")
        except Exception as error:
            self._observer.report_internal_error(error)
        if self.from_test_double:
            self.usage = import_providers().fill_missing_model(
                UNMETERED, self.model or default_model
            )

    def _update_journal(self) -> None:
        """In a child process, build and journal the request, which the parent cannot build."""
        if self.write_journal:
            self._build_request("")
            self.write_changes_to_journal()

    def _is_transport_handler(self) -> bool:
        """Return whether a mock transport passed its own request to this test double."""
        outer = self._outer
        if not (outer and self.request and self.request.arguments) or outer.end_time is not None:
            return False
        if outer.from_test_double or not (outer.is_model_endpoint and outer.body.startswith(b"{")):
            return False
        sent, passed = decode_json(outer.body.decode()), self.request.arguments
        keys = ("system", "tools", "messages", "input")
        return all(sent.get(key) == passed.get(key) for key in keys)


def get_usage_model(usage: Usage) -> str:
    model = usage.line_items[0].pricing_key.model
    return "" if model == UNKNOWN_MODEL else model


def call_and_record_test_double(
    read_request: Callable[[], DeferredRequest | None],
    call: Callable[[], Any],
    get_response: ResponseGetter | None = None,
    *,
    is_async: bool = False,
    may_be_real: bool = False,
) -> Any:
    """Return `call()`, and count it as a model call if `read_request` returns a request.

    With `is_async`, the double is an `async def` function, which counts once it has been awaited.
    A coroutine that any other function returns is passed on as it is, and counts at once.
    With `may_be_real`, any POST request inside the call shows that it is no test double.
    """
    __tracebackhide__ = True
    observer = get_active_observer()
    request = observer and read_request()
    if not (observer and request):
        return call()
    attempt = MockedAttempt(observer, request)
    attempt.may_be_real = may_be_real
    with attempt:
        result = call()
    if not (is_async and type(result) is CoroutineType):
        attempt.register_with_result(result, get_response)
        return result
    coroutine: Any = _await_and_record_test_double(attempt, result, get_response)
    # If it is never awaited, Python warns once and prints the test double's name.
    coroutine.__name__, coroutine.__qualname__ = result.__name__, result.__qualname__
    weakref.finalize(coroutine, result.close)
    return coroutine


def is_async_function(function: object) -> bool:
    """Return whether `function` is an `async def` function, without reading a user's attribute."""
    return type(function) is FunctionType and inspect.iscoroutinefunction(function)


def use_result_as_response(result: object) -> object:
    """Return `result`: the `ResponseGetter` of a test double that returns an SDK's response."""
    return result


async def _await_and_record_test_double(
    attempt: MockedAttempt, coroutine: Coroutine[Any, Any, Any], get_response: ResponseGetter | None
) -> Any:
    __tracebackhide__ = True
    with attempt:
        result = await coroutine
    attempt.register_with_result(result, get_response)
    return result


def _is_pending_sdk_call(result: Any) -> bool:
    """Return whether a spy returned a real SDK's lazy call, which the HTTP hooks will capture."""
    result_type = type(result)
    if result_type in _LAZY_TYPES:
        frame = get_frame(result)
        return bool(frame and frame.f_globals.get("__name__", "").partition(".")[0] in SDK_PACKAGES)
    if get_package(result_type) not in SDK_PACKAGES:
        return False
    is_manager = result_type.__name__.endswith(("Manager", "ToolRunner"))
    return is_manager or get_fields(result).get("make_call") is not None


def _copy_billing_fields(response: Any) -> Json:
    if type(response) is list and response:  # The chunks of a stream.
        response = response[-1]
    fields = get_fields(response)
    if fields.keys().isdisjoint(_USAGE_FIELDS):
        return {}
    return {name: take_snapshot(fields[name]) for name in _BILLING_FIELDS if name in fields}


def to_response_json(snapshot: object) -> Any:
    """Return the JSON that an SDK's response was parsed from, where a null is an absent field."""

    def drop_nested_nulls(value: Any) -> Any:
        if type(value) is dict:
            return {key: drop_nested_nulls(item) for key, item in value.items() if item is not None}
        return [drop_nested_nulls(item) for item in value] if type(value) is list else value

    return drop_nested_nulls(to_json(snapshot))
