"""A pytest plugin that stops LLM cost regressions in CI.

PYTEST_DONT_REWRITE: application code may import this package before pytest does.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llm_cost_baseline.capture.features import feature
    from llm_cost_baseline.records.simulation import ToolCall

__all__ = ["ToolCall", "feature", "record_request", "record_usage"]


def record_request(request: object, *, model: str = "", provider: str = "") -> None:
    """Record a request that the application's own test double receives, where no hook sees it.

    `request` is the keyword arguments of an SDK's call, a list of messages, or a prompt's text.
    `model` and `provider` are defaults for values that it lacks. Does nothing when capture is off.
    """
    from llm_cost_baseline.capture.observers import get_active_observer

    if observer := get_active_observer():
        from llm_cost_baseline.capture.mocks.manual_calls import record_manual_request

        record_manual_request(observer, request, model, provider)


def record_usage(usage: object, *, model: str = "", provider: str = "", live: bool = False) -> None:
    """Record a call that the plugin cannot capture, such as one over gRPC or by an agent SDK.

    `usage` is an SDK's response or usage object, or the same as a dict. `model` and `provider`
    are defaults for values that it lacks, and `live` marks a billed call. Does nothing when capture
    is off.
    """
    from llm_cost_baseline.capture.observers import get_active_observer

    if observer := get_active_observer():
        from llm_cost_baseline.capture.mocks.manual_calls import record_manual_usage

        record_manual_usage(observer, usage, model, provider, live)


def __getattr__(name: str) -> object:
    """Import `feature` on first access, because every pytest start imports this package."""
    if name == "ToolCall":
        from llm_cost_baseline.records.simulation import ToolCall

        return ToolCall
    if name != "feature":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from llm_cost_baseline.capture.features import feature

    return feature
