"""All git queries.

Outside a repository, or without git, a query returns None or an empty result. If a shallow or
partial clone lacks the data for a query, it raises `IncompleteCloneError`.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.errors import InputError

_LOG_ENTRY = re.compile(r"\0(\w+) (\S+) (.*)\n+:\d+ \d+ \w+ (\w+)")


class IncompleteCloneError(InputError):
    """The clone lacks commits or objects that a query needs. The message says what to fetch."""


class FileVersion(NamedTuple):
    """A file's blob id at one commit."""

    commit: str
    date: str
    subject: str
    blob: str


def resolve_commit(directory: Path, revision: str) -> str | None:
    """Return the commit id that `revision` names, or None if it is unknown."""
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return _read_output_line(directory, *arguments)


def format_unknown_revision_hint(directory: Path) -> str:
    """Return why a valid revision may be unknown in `directory`, after a space, or ""."""
    if not shutil.which("git"):
        return " git is not installed."
    if not _read_output_line(directory, "rev-parse", "--git-dir"):
        return f" git finds no usable repository at {directory}."
    if is_shallow_clone(directory):
        return " This is a shallow clone: fetch that branch, or run `git fetch --unshallow`."
    return ""


def find_merge_base(directory: Path, revision: str) -> str:
    """Return the merge base of `revision` and HEAD, or `revision` if they share no history.

    Raise `InputError` if `revision` is unknown, or a shallow clone may lack the merge base.
    """
    if not (commit := resolve_commit(directory, revision)):
        raise InputError(
            f"{revision} is not a git revision here.{format_unknown_revision_hint(directory)}"
        )
    merge_base = _read_output_line(directory, "merge-base", commit, "HEAD")
    # A pull request's merge commit names its base as a parent, even in a clone of depth 1.
    if (
        merge_base == commit
        or not is_shallow_clone(directory)
        or commit in read_parent_commits(directory, "HEAD")
    ):
        return merge_base or commit
    if not merge_base or _may_lack_newer_merge_base(directory, commit, merge_base):
        raise IncompleteCloneError(
            f"This shallow clone lacks the history to find the merge base of {revision} and HEAD. "
            "Run `git fetch --unshallow`, or set `fetch-depth: 0` on actions/checkout."
        )
    return merge_base


def _may_lack_newer_merge_base(directory: Path, commit: str, merge_base: str) -> bool:
    """Return whether the history of `commit` or HEAD is truncated later than `merge_base`."""
    if merge_base == resolve_commit(directory, "HEAD"):
        return False
    log_line = _read_output_line(directory, "rev-list", "--timestamp", "-1", merge_base) or "0"
    options = ("--max-parents=0", f"--max-age={log_line.split()[0]}")
    roots = _read_output_line(directory, "rev-list", *options, f"{commit}...HEAD") or ""
    return any(read_parent_commits(directory, root) for root in roots.split())


def read_parent_commits(directory: Path, commit: str) -> list[str]:
    """Return the parent ids in the header of `commit`, even those that a shallow clone lacks."""
    content = _run_git(directory, "cat-file", "commit", "--end-of-options", commit) or b""
    headers = content.partition(b"\n\n")[0].splitlines()
    return [line.split()[1].decode() for line in headers if line.startswith(b"parent ")]


def find_last_commit(path: Path, commit: str = "HEAD") -> str | None:
    """Return the id of the newest commit up to `commit` that changed `path`, or None."""
    return _read_output_line(path.parent, "rev-list", "--max-count=1", commit, "--", path.name)


def has_truncated_history(path: Path) -> bool:
    """Return whether a shallow clone may lack the last commit that changed `path`."""
    if not is_shallow_clone(path.parent) or not (commit := find_last_commit(path)):
        return False
    has_parent = resolve_commit(path.parent, f"{commit}^")
    return not has_parent and bool(read_parent_commits(path.parent, commit))


def read_file_at_commit(path: Path, commit: str) -> bytes | None:
    """Return the content of `path` at `commit`, or None if it does not exist there.

    Raise `IncompleteCloneError` if it may exist and git cannot read it.
    """
    content = _run_git(path.parent, "cat-file", "blob", f"{commit}:./{path.name}")
    if (
        content is None
        and resolve_commit(path.parent, commit)
        and _run_git(path.parent, "ls-tree", commit, "--", path.name) != b""
    ):
        raise _build_missing_object_error(f"{path.name} at {commit[:7]}")
    return content


def read_objects(directory: Path, object_names: Sequence[str]) -> Iterator[bytes | None]:
    """Yield the content of each of `object_names` (an id or COMMIT:./PATH), or None if missing.

    Raise `IncompleteCloneError` if a partial clone fails to fetch one.
    """
    if not object_names:
        return
    # Read from a file, because a pipe could deadlock with both processes blocked on a write.
    with tempfile.TemporaryFile() as request_file:
        request_file.write(os.fsencode("".join(f"{name}\n" for name in object_names)))
        request_file.seek(0)
        command = ["git", "cat-file", "--batch=%(objectsize)"]
        with subprocess.Popen(
            command,
            cwd=directory,
            stdin=request_file,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            assert process.stdout
            for name in object_names:
                if not (size := process.stdout.readline().strip()):
                    raise _build_missing_object_error(f"the object {name}")
                yield process.stdout.read(int(size) + 1)[:-1] if size.isdigit() else None


def list_file_versions(path: Path) -> list[FileVersion]:
    """Return the versions of `path`, oldest first, following renames.

    Only first parents are followed, so a merged branch counts as one commit.
    """
    options = ("--first-parent", "-m", "--follow", "--raw", "--no-abbrev", "--no-show-signature")
    format_options = ("--format=%x00%H %cs %s", "--encoding=UTF-8", "--no-color", "--root")
    log = _run_git(path.parent, "log", *options, *format_options, "--", path.name)
    if log is None and resolve_commit(path.parent, "HEAD"):
        raise _build_missing_object_error(f"the history of {path.name}")
    entries = _LOG_ENTRY.findall((log or b"").decode(errors="replace"))
    # A deletion's blob is all zeros.
    return [FileVersion(*fields) for fields in reversed(entries) if fields[-1].strip("0")]


def is_shallow_clone(directory: Path) -> bool:
    return _read_output_line(directory, "rev-parse", "--is-shallow-repository") == "true"


def list_unignored_files(directory: Path) -> list[str]:
    """Return the tracked and untracked files under `directory` that git does not ignore."""
    return _split_paths(
        _run_git(directory, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    )


def list_changed_files(directory: Path, commit: str, new_commit: str | None = None) -> list[str]:
    """Return the files under `directory` that were edited, added or deleted since `commit`.

    They are compared with `new_commit`, or else with the working tree.
    """
    options = ("-z", "--name-only", "--no-renames", "--relative")
    edited_files = _run_git(directory, "diff", *options, *filter(None, (commit, new_commit)), "--")
    if edited_files is None and resolve_commit(directory, commit):
        raise _build_missing_object_error(f"the files at {commit[:7]}")
    if new_commit:
        return _split_paths(edited_files)
    untracked_files = _run_git(directory, "ls-files", "-z", "--others", "--exclude-standard")
    return [*_split_paths(edited_files), *_split_paths(untracked_files)]


def _build_missing_object_error(description: str) -> IncompleteCloneError:
    return IncompleteCloneError(
        f"git cannot read {description}. In a partial clone, make the remote reachable, "
        "or run `git fetch --refetch --no-filter` while it is."
    )


def _split_paths(output: bytes | None) -> list[str]:
    return os.fsdecode(output or b"").split("\0")[:-1]


def _read_output_line(directory: Path, *arguments: str) -> str | None:
    return os.fsdecode(_run_git(directory, *arguments) or b"").strip() or None


def _run_git(directory: Path, *arguments: str) -> bytes | None:
    """Return the standard output of `git *arguments` in `directory`, or None if it fails."""
    command = ["git", "--literal-pathspecs", *arguments]
    try:
        process = subprocess.run(
            command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True
        )
    except (OSError, ValueError):
        return None
    return None if process.returncode else process.stdout
