"""The implementation of `record_request` and `record_usage`."""

from collections.abc import Mapping
from typing import Any, NoReturn

from llm_cost_baseline.capture.attempt import UNMETERED, current_attempt, import_providers
from llm_cost_baseline.capture.boundary import ErrorBoundary
from llm_cost_baseline.capture.mocks.call_names import CallName
from llm_cost_baseline.capture.mocks.claude_agent_usage import read_agent_usage
from llm_cost_baseline.capture.mocks.mocked_attempt import (
    MockedAttempt,
    get_usage_model,
    to_response_json,
)
from llm_cost_baseline.capture.mocks.request_records import DeferredRequest
from llm_cost_baseline.capture.mocks.sdk_calls import read_sdk_arguments
from llm_cost_baseline.capture.mocks.serialization import UnreadableRequestError
from llm_cost_baseline.capture.mocks.snapshot import get_fields, is_mock, take_snapshot
from llm_cost_baseline.capture.mocks.usage_pairing import (
    get_unpaired_attempts,
    pop_attempt_by_counts_or_model,
)
from llm_cost_baseline.capture.observers import Observer
from llm_cost_baseline.records.usage import PricingKey, Usage, replace_pricing_key
from llm_cost_baseline.util.model_id_redaction import redact_model_id


def record_manual_request(observer: Observer, request: object, model: str, provider: str) -> None:
    """Count `request`, which is an SDK's keyword arguments, a list of messages or a text."""

    def reject_request(_: str) -> NoReturn:
        raise UnreadableRequestError(
            f"record_request() found no prompt in a {type_name}. "
            "Pass the arguments of an SDK's call, a list of messages or a text"
        )

    type_name = type(request).__name__
    with ErrorBoundary():
        is_messages = isinstance(request, list | tuple)
        arguments = (
            {"messages": request} if is_messages else get_fields(_convert_object_to_dict(request))
        )
        text = request if isinstance(request, str) else arguments.get("prompt")
        if isinstance(text, str):
            arguments["messages"] = [{"role": "user", "content": arguments.pop("prompt", text)}]
        if model and not any(take_snapshot(arguments.get(key)) for key in ("model", "modelId")):
            arguments["model"] = model
        deferred = read_sdk_arguments(arguments, CallName("", "", "sdk"), provider)
        deferred = deferred or DeferredRequest(reject_request, model, provider)
        MockedAttempt(observer, deferred).register_with_result(None)


def record_manual_usage(
    observer: Observer, response: object, model: str, provider: str, is_live: bool
) -> None:
    """Count the usage in `response`, as one call with the matching request of the same test."""
    usages = _read_usages(observer, response, model, provider)
    unpaired = get_unpaired_attempts(observer)
    outer = current_attempt.get()
    is_in_test_double = outer is not None and outer.from_test_double and not outer.has_inner_call
    if outer and is_in_test_double and is_live:
        outer.has_inner_call = True
    for usage in usages:
        attempt = MockedAttempt(observer, None)
        attempt.from_test_double, attempt.usage = False, usage
        # A test double spends nothing, so live usage is always a call of its own.
        if len(usages) == 1 and not is_live:
            attempt.model = "" if is_in_test_double else get_usage_model(usage)
            request = (
                None
                if is_in_test_double
                else pop_attempt_by_counts_or_model(unpaired.requests, attempt)
            )
            if request:
                request.move_request_to(attempt)
                attempt.start_time, attempt.response_time = (
                    request.start_time,
                    request.response_time,
                )
            else:
                unpaired.usages.append(attempt)
        attempt.set_origin("live" if is_live else "mocked")
        attempt.close()
        attempt.register_with_observer()


def _read_usages(observer: Observer, response: object, model: str, provider: str) -> list[Usage]:
    usages: list[Usage]
    try:
        document = to_response_json(take_snapshot(_convert_object_to_dict(response)))
        usages = read_agent_usage(document, provider, observer.get_current_scope())
        usages = usages or import_providers().read_document_usage(document, model, provider)
    except Exception:  # `response` can be any object.
        usages = []
    if not usages:
        observer.add_notice(
            f"record_usage() found no usage in a {type(response).__name__}, "
            "so it counts as unmetered."
        )
    return usages or [replace_pricing_key(UNMETERED, PricingKey(redact_model_id(model), provider))]


def _convert_object_to_dict(value: Any) -> Any:
    """Convert a custom mapping or an object with `to_dict`, which the user passed to be read."""
    if is_mock(value) or hasattr(type(value), "model_fields"):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    methods = (getattr(type(value), name, None) for name in ("model_dump", "to_dict"))
    convert = next(filter(None, methods), None)
    return convert(value) if convert else value
