"""Pairing of a test double's request with the `record_usage` call that reports its counts."""

import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

from llm_cost_baseline.capture.observers import Observer
from llm_cost_baseline.util.model_id_redaction import redact_model_id

if TYPE_CHECKING:
    from llm_cost_baseline.capture.mocks.mocked_attempt import MockedAttempt


class UnpairedAttempts:
    """One test's requests that have no `record_usage` call yet, and the reverse."""

    def __init__(self) -> None:
        self.requests: list[MockedAttempt] = []
        self.usages: list[MockedAttempt] = []


_unpaired_attempts: weakref.WeakKeyDictionary[object, UnpairedAttempts] = (
    weakref.WeakKeyDictionary()
)


def get_unpaired_attempts(observer: Observer) -> UnpairedAttempts:
    scope = observer.get_current_scope()
    return _unpaired_attempts.get(scope) or _unpaired_attempts.setdefault(scope, UnpairedAttempts())


def pop_attempt_by_counts_or_model(
    candidates: "list[MockedAttempt]", attempt: "MockedAttempt"
) -> "MockedAttempt | None":
    """Remove and return the candidate with the counts of `attempt`, or the first on its model."""
    while match := _find_attempt_by_counts_or_model(candidates, attempt):
        with suppress(ValueError):  # Another thread took it first.
            candidates.remove(match)
            return match
    return None


def _find_attempt_by_counts_or_model(
    candidates: "list[MockedAttempt]", attempt: "MockedAttempt"
) -> "MockedAttempt | None":
    first_on_model = None
    for candidate in candidates:
        # A request that was parsed early, to free memory, can no longer be moved.
        is_released = candidate.from_test_double and not (candidate.request or candidate.body)
        if candidate.has_inner_call or candidate.refusal_message or is_released:
            continue
        usage, other = attempt.read_usage(), candidate.read_usage()
        counts = usage and usage.line_items[0].counts
        if counts and other and other.line_items[0].counts == counts:
            return candidate
        # A response adds a date to the model's name, and a request may add a route.
        model, other_model = redact_model_id(attempt.model), redact_model_id(candidate.model)
        is_same_model = other_model in model or model in other_model
        if is_same_model and first_on_model is None:
            first_on_model = candidate
    return first_on_model
