"""The layout of the run file's rows, which pydantic validates."""

from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any, NotRequired, Required

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from llm_cost_baseline.records.attribution import Attribution
from llm_cost_baseline.records.call import FailedResponse
from llm_cost_baseline.records.coverage import PromptCoverage
from llm_cost_baseline.records.exchange import Origin
from llm_cost_baseline.records.request import (
    TextOrigin,
    Volatility,
)
from llm_cost_baseline.records.session import (
    CassetteUse,
    NodeOutcome,
)
from llm_cost_baseline.store.rows import (
    BoundedFloat,
    BoundedInt,
    CallRow,
    LineItemRow,
    Money,
    RequestRow,
)


def _validate_repository_path(name: str) -> str:
    if "\0" in name or any(
        ".." in path.parts or path.anchor for path in (PurePosixPath(name), PureWindowsPath(name))
    ):
        raise ValueError("must be a path inside the repository")
    return name


_RepositoryPath = Annotated[str, AfterValidator(_validate_repository_path)]


class GateInputs(TypedDict):
    """The inputs needed to reproduce a verdict without a checkout of the branch."""

    root: _RepositoryPath
    baseline_name: _RepositoryPath
    baseline: str
    settings: dict[str, Any]
    # The results of `check` for missing tests, which depend on the checkout.
    partial: bool
    test_files: list[str]
    # The base revision's name, and the files that the branch changed.
    branch: NotRequired[tuple[str, list[str]]]


class _TestRow(TypedDict):
    test: str
    outcome: NodeOutcome
    line: BoundedInt | None
    shared: bool
    cassettes: NotRequired[tuple[CassetteUse, ...]]


class _SessionRow(TypedDict):
    id: str
    tests: list[_TestRow]
    not_run: frozenset[str]
    collected_files: frozenset[str]
    filtered: bool
    crashed_workers: tuple[str, ...]
    spent_usd: Money
    live_calls: BoundedInt
    notices: tuple[str, ...]
    prompt_coverage: NotRequired[tuple[PromptCoverage, ...] | None]
    edited_prompts: NotRequired[tuple[PromptCoverage, ...]]
    attribution: NotRequired[Attribution]


class PartRow(TypedDict, total=False):
    part: Required[str]
    content: Required[str]
    origins: tuple[dict[TextOrigin, BoundedInt], BoundedInt, BoundedInt]
    dates: tuple[BoundedInt, BoundedInt]
    exact: BoundedInt
    cuts: list[tuple[BoundedInt, BoundedInt, BoundedInt, Volatility]]
    clock: BoundedInt
    shape: str
    source: str


class _ResponseUsageRow(TypedDict):
    lines: Annotated[list[LineItemRow], Field(min_length=1)]
    metered: bool


class SessionCallRow(CallRow, total=False):
    test: Required[str]
    # The indexes in `runs` and in that session's `tests`.
    at: Required[tuple[BoundedInt, BoundedInt]]
    feature: Required[str]
    origin: Required[Origin]
    reasoning_tokens: BoundedInt
    once: str
    reported_usd: Money
    not_priced: list[str]
    miss_reason: str
    replied: _ResponseUsageRow
    recorded: RequestRow
    echoes: dict[str, tuple[str, ...]]
    counted: BoundedInt
    date: str
    process: str
    started: BoundedFloat
    answered: BoundedFloat
    task: int
    is_loopback: bool
    redrawn: list[str]
    scrubbed: bool
    being_recorded: bool
    stubbed: bool
    stack: tuple[str, ...]
    follows: FailedResponse


# The `CallMetadata` fields that a row stores without conversion, by the row's key.
METADATA_FIELDS = {
    "echoes": "repeated_responses",
    "counted": "exact_token_count",
    "date": "response_date",
    "process": "process_id",
    "started": "start_time",
    "answered": "response_time",
    "task": "task_id",
    "is_loopback": "is_loopback",
    "scrubbed": "is_scrubbed",
    "being_recorded": "is_being_recorded",
    "stubbed": "is_usage_optional",
    "stack": "call_stack",
    "follows": "preceding_failure",
}


class RunFileDocument(TypedDict):
    runs: list[_SessionRow]
    parts: list[PartRow]
    calls: list[SessionCallRow]
    gated_with: GateInputs | None
