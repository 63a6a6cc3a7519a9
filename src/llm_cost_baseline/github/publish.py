"""Publishing a verdict as a comment, Markdown file, annotations, job summary and outputs."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from llm_cost_baseline.errors import InputError
from llm_cost_baseline.project import Project
from llm_cost_baseline.records.session import get_node_file
from llm_cost_baseline.records.verdict import Verdict
from llm_cost_baseline.report.causes import split_shown_and_omitted_groups
from llm_cost_baseline.report.costs import compute_total_costs, sum_changes
from llm_cost_baseline.report.escaping import escape_log_line, render_plain_text
from llm_cost_baseline.report.markdown import render_report
from llm_cost_baseline.report.summary import Summary, format_one_line_summary
from llm_cost_baseline.util import git
from llm_cost_baseline.util.file_io import decode_text, wrap_input_errors, write_atomically

# GitHub shows no more than this of each level for a step.
MAX_ANNOTATIONS = 10
_MESSAGE_ESCAPES = str.maketrans({"%": "%25"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def publish_verdict(
    verdict: Verdict,
    project: Project,
    *,
    comment: bool,
    markdown: Path | None,
    write_line: Callable[[str], None],
    key: str | None = None,
    base: str | None = None,
) -> Verdict:
    """Publish `verdict`, and return it with the changes that its branch accepts, if known.

    Only `comment` uses the network. Only an invalid `base` or an unwritable `markdown` raises.
    """

    def write_warning(message: str) -> None:
        if _is_github_actions():
            write_line(_format_workflow_command("warning", message, title="LLM cost"))
        else:
            write_line(escape_log_line(f"Warning: {message}"))

    verdict = add_changes_since_base(verdict, project, base)
    if comment:
        from llm_cost_baseline.github.comment import (
            post_verdict_comment,  # Brings in the HTTP client.
        )

        key = key or os.environ.get("LLM_COST_COMMENT_KEY", "")
        verdict = post_verdict_comment(
            verdict, project, key, write_line, write_warning, fetch_base=not base
        )
    if _is_github_actions():
        for annotation in _iter_annotations(verdict, project.root):
            write_line(annotation)
    try:
        _write_job_summary(verdict)
        _write_step_outputs(verdict)
    except InputError as error:
        write_warning(f"The job summary or outputs were not written. {error}")
    if markdown:
        write_atomically(markdown, render_report(verdict).encode())
    return verdict


def add_changes_since_base(verdict: Verdict, project: Project, base: str | None) -> Verdict:
    """Return `verdict` with the baseline's changes since the branch point with `base`.

    A branch that updates the baseline matches it, so only the base shows the change.
    """
    if not base or verdict.mode != "check":
        return verdict
    content = git.read_file_at_commit(
        project.baseline_path, git.find_merge_base(project.root, base)
    )
    text = decode_text(content, f"{project.baseline_path.name} at {base}")
    return verdict._replace(accepted_changes=project.diff_against_base(text))


def _is_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _iter_annotations(verdict: Verdict, root: Path) -> Iterator[str]:
    """Yield an error annotation for each cause of a failure, on its source line or a test."""
    failed_groups = [group for group in Summary(verdict).current.groups if group.has_failure]
    for group in split_shown_and_omitted_groups(failed_groups, MAX_ANNOTATIONS)[0]:
        path, line = "", ""
        if source := group.cause and next(iter(group.cause.call_sites), group.cause.source):
            path, _, line = source.rpartition(":")
        elif group.tests:
            path, line = (
                get_node_file(group.tests[0]),
                str(verdict.test_line_numbers.get(group.tests[0], "")),
            )
        file = path and _make_workspace_relative(root / path)
        location = {"file": file, "line": line} if file else {}
        facts = [f"{finding.rule}: {fact}" for finding, fact in group.iter_finding_messages()]
        message = " ".join(
            filter(None, [group.title and f"{group.title}.", *facts, group.fix_text])
        )
        rules = ", ".join({f.rule: None for f in group.findings if f.severity == "fail"})
        title = f"LLM cost: {rules}" if rules else "LLM cost"
        yield _format_workflow_command("error", render_plain_text(message), **location, title=title)


def _make_workspace_relative(path: Path) -> str:
    """Return `path` relative to `GITHUB_WORKSPACE`, or "" if it is outside.

    `path` may come from a fork's run file, so it is not resolved on disk.
    """
    normalized_path = Path(os.path.normpath(path))
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", "")).absolute()
    for directory in (workspace, workspace.resolve()):
        if normalized_path.is_relative_to(directory):
            return normalized_path.relative_to(directory).as_posix()
    return ""


def _write_job_summary(verdict: Verdict) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        # The blank line separates the report from the step's earlier output.
        _append_to_file(path, f"\n{render_report(verdict, is_job_summary=True)}")


def _write_step_outputs(verdict: Verdict) -> None:
    if not (path := os.environ.get("GITHUB_OUTPUT")):
        return
    outcome = "failed" if verdict.failures else "passed" if verdict.passed else "incomplete"
    outputs = {
        "verdict": outcome,
        "cost-change-usd": _format_cost_change(verdict),
        "headline": format_one_line_summary(verdict),
    }
    _append_to_file(path, "".join(f"{name}={value}\n" for name, value in outputs.items()))


def _format_cost_change(verdict: Verdict) -> str:
    """Return the USD change for one execution of the compared tests, with accepted changes."""
    changes = [change for change in (*verdict.changes, *verdict.accepted_changes) if change.changed]
    total = compute_total_costs(sum_changes(changes)).difference
    return f"{round(total.usd, 10).normalize():f}" if total.is_complete else "unknown"


def _append_to_file(path: str, text: str) -> None:
    with wrap_input_errors(path), Path(path).open("a", encoding="utf-8") as file:
        file.write(text)


def _format_workflow_command(level: str, message: str, **properties: str) -> str:
    # `printable` leaves no line break to escape.
    formatted_properties = ",".join(
        f"{name}={escape_log_line(value).translate(_PROPERTY_ESCAPES)}"
        for name, value in properties.items()
        if value
    )
    return (
        f"::{level} {formatted_properties}::{escape_log_line(message).translate(_MESSAGE_ESCAPES)}"
    )
