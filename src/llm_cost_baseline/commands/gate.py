"""`llm-cost check`, `update`, `comment` and `diff`: the gate, for run files and baselines."""

import argparse
import os
from pathlib import Path

from llm_cost_baseline.commands import expand_globs, get_terminal_width_and_colour
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.gate.verdicts import build_diff_verdict
from llm_cost_baseline.github.base_commit import read_local_branch_changes
from llm_cost_baseline.github.publish import add_changes_since_base, publish_verdict
from llm_cost_baseline.project import Project
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.session import SessionResult, merge_session_coverage
from llm_cost_baseline.records.verdict import Verdict
from llm_cost_baseline.report import markdown, terminal
from llm_cost_baseline.store.baseline import MAX_BASELINE_BYTES, parse_baseline
from llm_cost_baseline.store.run_file import read_run_file
from llm_cost_baseline.store.run_file_schema import GateInputs
from llm_cost_baseline.util import git
from llm_cost_baseline.util.file_io import (
    decode_text,
    read_text,
    wrap_input_errors,
    write_atomically,
)
from llm_cost_baseline.util.project_root import (
    DEFAULT_BASELINE,
    find_project_root,
    find_repository_root,
)


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    add_argument = parser.add_argument
    if command == "diff":
        add_argument("old", metavar="OLD", help="a baseline file or a git revision")
        add_argument("new", metavar="NEW", nargs="?", help="default: the working copy's baseline")
        add_argument(
            "--markdown",
            nargs="?",
            const="-",
            metavar="PATH",
            help="print the report as Markdown, or write it to PATH",
        )
    else:
        add_argument("runs", nargs="+", metavar="RUN", help="a file written by --llm-cost-save")
    add_baseline_argument(parser)
    if command in ("check", "comment"):
        add_argument(
            "--partial", action="store_true", help="allow baseline tests that no session executed"
        )
        add_argument("--base", metavar="REV", help="show baseline changes since this git revision")
    if command == "check":
        add_argument("--save", type=Path, metavar="PATH", help="write the merged run file")
        add_argument("--markdown", type=Path, metavar="PATH", help="write the report as Markdown")
    if command == "comment":
        add_argument("--dry-run", action="store_true", help="print the comment, write nothing")
        add_argument("--key", help="distinguishes this comment from those of other jobs")
    if command == "update":
        add_argument("--prune", action="store_true", help="drop the entries of removed tests")
    handlers = {
        "check": _run_check_command,
        "update": _run_update_command,
        "comment": _run_comment_command,
        "diff": _run_diff_command,
    }
    parser.set_defaults(run=handlers[command])


def add_baseline_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="PATH",
        help=f"default: {DEFAULT_BASELINE} in the project root",
    )


def open_project(arguments: argparse.Namespace) -> Project:
    return Project.load(find_project_root(Path.cwd()), arguments.baseline)


def _run_check_command(arguments: argparse.Namespace) -> int:
    project = open_project(arguments)
    sessions = _add_edited_prompts(_read_saved_sessions(arguments), project, arguments.base)
    verdict = add_changes_since_base(
        project.check(
            sessions, arguments.partial, lambda: read_local_branch_changes(project, arguments.base)
        ),
        project,
        arguments.base,
    )
    _print_verdict(verdict)
    if arguments.save:
        project.save_run_file(arguments.save, sessions, verdict, arguments.partial)
    publish_verdict(verdict, project, comment=False, markdown=arguments.markdown, write_line=print)
    return 0 if verdict.passed else 1


def _run_update_command(arguments: argparse.Namespace) -> int:
    _print_verdict(open_project(arguments).update(_read_saved_sessions(arguments), arguments.prune))
    return 0


def _run_comment_command(arguments: argparse.Namespace) -> int:
    run_files = {path: read_run_file(path) for path in map(Path, expand_globs(arguments.runs))}
    gate_inputs = {
        path: run_file.gate_inputs for path, run_file in run_files.items() if run_file.gate_inputs
    }
    project = (
        open_project(arguments)
        if arguments.baseline or not gate_inputs
        else _open_project_from_run_files(gate_inputs)
    )
    # A single gated session keeps its `partial` flag. Several files are treated as shards.
    is_partial_session = len(run_files) == 1 and any(
        gated_with["partial"] for gated_with in gate_inputs.values()
    )
    sessions = [session for run_file in run_files.values() for session in run_file.sessions]
    sessions = _add_edited_prompts(sessions, project, arguments.base)
    verdict = project.check(
        sessions,
        arguments.partial or is_partial_session,
        lambda: read_local_branch_changes(project, arguments.base),
    )
    if arguments.dry_run:
        print(
            markdown.render_report(add_changes_since_base(verdict, project, arguments.base)), end=""
        )
    else:
        log_lines: list[str] = []
        verdict = publish_verdict(
            verdict,
            project,
            comment=True,
            markdown=None,
            write_line=log_lines.append,
            key=arguments.key,
            base=arguments.base,
        )
        _print_verdict(verdict)
        print(*log_lines, sep="\n")
    return 0 if verdict.passed else 1


def _open_project_from_run_files(gate_inputs: dict[Path, GateInputs]) -> Project:
    """Open the project that the first run file was gated with, from the checkout if possible."""
    run_file_path, gated_with = next(iter(gate_inputs.items()))
    repository_directory = find_repository_root(find_project_root(Path.cwd()))
    baseline_path = repository_directory / gated_with["baseline_name"]
    # A workflow_run checks out the default branch, if anything, and never the pull request's.
    is_tested_branch = os.environ.get("GITHUB_EVENT_NAME") != "workflow_run"
    with wrap_input_errors(run_file_path):
        is_checked_out = is_tested_branch and baseline_path.is_file()
    if is_checked_out:
        return Project.load(repository_directory / gated_with["root"], baseline_path)
    return Project.from_run_file(repository_directory, gated_with, run_file_path)


def _run_diff_command(arguments: argparse.Namespace) -> int:
    if (arguments.markdown or "").lower().endswith((".yaml", ".yml")):
        raise InputError(f"--markdown would overwrite {arguments.markdown}. Put the option last.")
    project = open_project(arguments)
    before = _load_baseline(arguments.old, project.baseline_path)
    after = (
        _load_baseline(arguments.new, project.baseline_path) if arguments.new else project.baseline
    )
    verdict = build_diff_verdict(before, after, project.settings, project.rate_card)
    if arguments.markdown == "-":
        print(markdown.render_report(verdict), end="")
        return 0
    _print_verdict(verdict)
    if arguments.markdown:
        write_atomically(Path(arguments.markdown), markdown.render_report(verdict).encode())
    return 0


def _load_baseline(source: str, baseline_path: Path) -> Baseline:
    """Load the baseline from `source`, which is a file path or a git revision."""
    path = Path(source)
    if path.exists() and not path.is_dir():
        return parse_baseline(read_text(path, MAX_BASELINE_BYTES), path)
    if not (commit := git.resolve_commit(baseline_path.parent, source)):
        reason = git.format_unknown_revision_hint(baseline_path.parent)
        raise InputError(f"{source} is neither a file nor a git revision.{reason}")
    display_name = f"{baseline_path.name} at {source}"
    text = decode_text(git.read_file_at_commit(baseline_path, commit), display_name)
    # A revision from before the gate was adopted has no baseline: everything is new.
    return Baseline() if text is None else parse_baseline(text, display_name)


def _read_saved_sessions(arguments: argparse.Namespace) -> list[SessionResult]:
    return [
        session
        for path in expand_globs(arguments.runs)
        for session in read_run_file(Path(path)).sessions
    ]


def _add_edited_prompts(
    sessions: list[SessionResult], project: Project, base: str | None
) -> list[SessionResult]:
    """Return `sessions` with the edited prompts, if they have coverage and there is a base."""
    if merge_session_coverage(sessions) is None or not base:
        return sessions
    from llm_cost_baseline.prompt_coverage.measurement import find_edited_texts

    edited = find_edited_texts(project.root, git.find_merge_base(project.root, base))
    sources = {f"{name}:{text.line}" for name, texts in edited.items() for text in texts}
    return [
        session._replace(
            edited_prompts=tuple(
                prompt for prompt in session.prompt_coverage or () if prompt.source in sources
            )
        )
        for session in sessions
    ]


def _print_verdict(verdict: Verdict) -> None:
    width, colour = get_terminal_width_and_colour()
    print(terminal.render_report(verdict, width=width, colour=colour))
