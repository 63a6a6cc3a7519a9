"""The results of one pytest session."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.records.attribution import Attribution
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.coverage import PromptCoverage, merge_prompt_coverage

NodeOutcome: TypeAlias = Literal["passed", "failed", "skipped"]


class CassetteUse(NamedTuple):
    """A cassette that a test used, and the options needed to record it again."""

    # Relative to the root directory.
    path: str
    # The recorder's pytest option for the record mode. Plain vcrpy has none.
    record_mode_option: str = ""
    # The record mode, if the test code sets it and so overrides that option.
    fixed_record_mode: str = ""
    # The cassette is named after the test, or the test played all of its entries.
    is_exclusive: bool = False


class NodeResult(NamedTuple):
    """The last attempt of a test, or a collector that failed or was skipped."""

    node_id: str
    # A crashed or interrupted test counts as failed, and an expected failure as skipped.
    outcome: NodeOutcome
    calls: tuple[Call, ...] = ()
    # The 1-based line of the test's definition.
    line_number: int | None = None
    # The node is a wider-scoped fixture or import-time code, which each worker and shard repeats.
    is_fixture_scoped: bool = False
    cassettes: tuple[CassetteUse, ...] = ()


class SessionResult(NamedTuple):
    """The results of one pytest invocation. The field names are keys of the run file."""

    # Unique to the session, so that a file given twice counts once.
    id: str
    results: tuple[NodeResult, ...]
    # Tests that were collected and not executed: deselected, or pending when the session stopped.
    not_run: frozenset[str] = frozenset()
    # Files whose every test is in `results` or `not_run`.
    collected_files: frozenset[str] = frozenset()
    # Paths, -k, -m, --lf or a plugin narrowed the selection, or the session stopped early.
    filtered: bool = False
    crashed_workers: tuple[str, ...] = ()
    # The cost of all live calls, including reruns, failed tests and repeated fixtures.
    spent_usd: Decimal = Decimal(0)
    live_calls: int = 0
    notices: tuple[str, ...] = ()
    # Every prompt in the source, or None if coverage was not measured.
    prompt_coverage: tuple[PromptCoverage, ...] | None = None
    # The prompts that differ from the base revision.
    edited_prompts: tuple[PromptCoverage, ...] = ()
    # Found when the run file was saved, because the search needs the prompts' text.
    attribution: Attribution = Attribution()

    @property
    def has_crash_or_collection_error(self) -> bool:
        """Whether a worker crashed, or a file or directory failed at collection."""
        return bool(self.crashed_workers) or any(
            result.outcome == "failed" and "::" not in result.node_id for result in self.results
        )


def merge_session_coverage(sessions: Sequence[SessionResult]) -> list[PromptCoverage] | None:
    """Return the prompt coverage of all `sessions`, or None unless each of them measured it."""
    if not sessions or any(session.prompt_coverage is None for session in sessions):
        return None
    return merge_prompt_coverage(
        prompt for session in sessions for prompt in session.prompt_coverage or ()
    )


def get_node_file(node_id: str) -> str:
    """Return the file path in `node_id`."""
    return node_id.partition("::")[0]


def strip_parameters(node_id: str) -> str:
    """Return `node_id` without its bracketed parameters."""
    file, separator, rest = node_id.partition("::")
    return file + separator + rest.partition("[")[0]
