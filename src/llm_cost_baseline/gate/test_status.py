"""The status of each baseline test that did not pass in the session."""

from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.cache.provenance import OriginFinder
from llm_cost_baseline.gate.merged_session import MergedSession
from llm_cost_baseline.records.call import FeatureRun
from llm_cost_baseline.records.session import get_node_file, strip_parameters
from llm_cost_baseline.sources.branch import BranchChanges

# "absent": no session executed the test, but it still appears to exist. "unused": no test requested
# the fixture.
BaselineTestStatus: TypeAlias = Literal["failed", "skipped", "absent", "removed", "unused"]


class SourceTree(NamedTuple):
    """Queries on the project's files."""

    has_file: Callable[[str], bool]
    # Takes a file path and a function name.
    defines_function: Callable[[str, str], bool] = lambda file, function: False
    find_origins: OriginFinder = lambda part, metadata: metadata.origins
    # Returns None where there is no base revision.
    get_branch_changes: Callable[[], BranchChanges | None] = lambda: None


def classify_missing_tests(
    baseline_tests: Mapping[str, Mapping[str, FeatureRun]],
    session: MergedSession,
    source_tree: SourceTree,
) -> dict[str, BaselineTestStatus]:
    """Return the status of each test in `baseline_tests` that did not pass, by node id."""
    missing = sorted(node_id for node_id in baseline_tests if not session.has_passed(node_id))
    if not missing:
        return {}
    collected = {strip_parameters(node_id) for node_id in (*session.samples, *session.not_run)}
    skipped = {strip_parameters(node_id) for node_id in session.samples} - {
        strip_parameters(node_id) for node_id in session.samples if session.has_passed(node_id)
    }
    collected_names = {
        (get_node_file(function), function.rpartition("::")[2]) for function in collected
    }
    statuses: dict[str, BaselineTestStatus] = {}
    for node_id in missing:
        file, function = get_node_file(node_id), strip_parameters(node_id)
        name = function.rpartition("::")[2]
        if reported_status := _get_reported_status(node_id, session):
            statuses[node_id] = reported_status
        elif any(run.is_fixture_scoped for run in baseline_tests[node_id].values()):
            statuses[node_id] = "unused"
        elif not source_tree.has_file(file):
            statuses[node_id] = "removed"
        elif file not in session.collected_files:
            statuses[node_id] = "absent"
        # An empty list of parameters, or a test that is defined under an `if`.
        elif function in skipped or (
            (file, name) not in collected_names and source_tree.defines_function(file, name)
        ):
            statuses[node_id] = "skipped"
        else:
            statuses[node_id] = "removed"
    # A fixture that no test requested is removed only if every test ran and passed.
    outcomes = {result.outcome for shard in session.session_results for result in shard.results}
    has_all_tests = session.has_unfiltered_session and not {"absent", "skipped"} & {
        *statuses.values()
    }
    if has_all_tests and outcomes <= {"passed"}:
        statuses |= {node_id: "removed" for node_id in missing if statuses[node_id] == "unused"}
    return statuses


def _get_reported_status(node_id: str, session: MergedSession) -> BaselineTestStatus | None:
    """Return the status that the session reported for `node_id` or a parent collector, if any."""
    if node_id in session.not_run:
        return "absent"
    # The outcome of a file, class or directory that failed or was skipped applies to its tests.
    scopes = [node_id.rsplit("::", depth)[0] for depth in range(node_id.count("::") + 1)]
    for scope in (*scopes, *map(str, PurePosixPath(get_node_file(node_id)).parents)):
        if scope in session.samples:
            return "failed" if scope in session.failed else "skipped"
    return None
