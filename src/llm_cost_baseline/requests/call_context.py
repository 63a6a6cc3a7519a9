"""Where the application made a call, and the failed response that preceded it."""

import os
from collections.abc import Iterable
from pathlib import Path

from llm_cost_baseline.providers import parse_request
from llm_cost_baseline.records.call import FailedResponse
from llm_cost_baseline.records.exchange import Capture, StackFrame
from llm_cost_baseline.sources.files import get_file_role

_MAX_CALL_SITES = 8


class CallSiteResolver:
    """Converts captured stacks to the application's lines, by paths from the project's root."""

    def __init__(self, root: Path | None) -> None:
        self._prefixes = [f"{path}{os.sep}" for path in (root, root.resolve())] if root else []
        self._names: dict[str, str] = {}

    def resolve_stack(self, frames: Iterable[StackFrame]) -> tuple[str, ...]:
        """Return "file:line" for the innermost application `frames`, without repeats."""
        sites: dict[str, None] = {}
        for path, line in frames:
            if path not in self._names:
                self._names[path] = self._get_application_file_name(path)
            if self._names[path] and line:
                sites[f"{self._names[path]}:{line}"] = None
        return tuple(sites)[:_MAX_CALL_SITES]

    def _get_application_file_name(self, path: str) -> str:
        """Return the name of `path`, or "" if it is test code or outside the project."""
        path = os.path.normpath(path)
        names = (path.removeprefix(each) for each in self._prefixes if path.startswith(each))
        name = next(names, "").replace(os.sep, "/")
        return name if name.isprintable() and get_file_role(name) != "test" else ""


class FailureTracker:
    """The error or truncated responses of one test, until the call that follows each."""

    def __init__(self) -> None:
        # The last response of each task, with its time. None if that response was complete.
        self._last_responses: dict[int, tuple[float, FailedResponse | None]] = {}
        self._last_task_id = 0

    def record_error(self, capture: Capture) -> None:
        """Record `capture`, which has no usage, if it is a model request with an error status."""
        exchange = capture.exchange
        if not exchange.status or exchange.status < 400 or not exchange.request_body:
            return
        if request := parse_request(exchange.url, exchange.request_body, exchange.request_headers):
            self.record_response(capture, FailedResponse(exchange.status, request.pricing_key))

    def record_response(
        self, capture: Capture, failure: FailedResponse | None
    ) -> FailedResponse | None:
        """Record the `failure` of `capture`, if any, and return the one that preceded it.

        The first call of a task follows the last response of any task, unless they overlap.
        """
        responses = self._last_responses
        task_id = capture.task_id if capture.task_id in responses else self._last_task_id
        response_time, previous = responses.get(task_id, (0, None))
        responses[capture.task_id] = capture.response_time, failure
        self._last_task_id = capture.task_id
        return previous if response_time <= capture.start_time else None
