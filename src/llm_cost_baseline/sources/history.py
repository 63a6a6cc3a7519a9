"""The edits since the baseline's last commit: those of the base revision, and of the branch."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.sources.branch import BranchChanges
from llm_cost_baseline.sources.diffs import Hunk, read_hunks
from llm_cost_baseline.sources.files import get_file_role, is_source_file
from llm_cost_baseline.util import git


class FileChanges(NamedTuple):
    """Changed files other than documentation, and the hunks of those that are source files."""

    files: frozenset[str] = frozenset()
    hunks: tuple[Hunk, ...] = ()

    @property
    def opaque_files(self) -> set[str]:
        """The files whose hunks are not read, such as data, lock files and cassettes."""
        return {name for name in self.files if not _is_readable(name)}


class ChangeHistory(NamedTuple):
    """The base revision's changes that the baseline lacks, and then the branch's."""

    base: FileChanges
    branch: FileChanges
    # A shallow clone lacks the baseline's commit, so the base may have other changes too.
    is_truncated: bool = False


def read_change_history(
    root: Path,
    baseline_path: Path,
    branch: BranchChanges | None,
    is_used: Callable[[str], bool] | None,
) -> ChangeHistory | None:
    """Return the changes since the baseline's last commit, or None if it has none.

    Without a `branch`, all are the branch's. Thousands of files may have changed, so only the
    branch's and those that `is_used` accepts are read, or for None those that both sides changed.
    Raise `IncompleteCloneError` if the clone lacks a file's content.
    """
    has_base = branch is not None and not branch.has_updated_baseline
    base_commit = branch.base_commit if branch and has_base else "HEAD"
    if not (baseline_commit := git.find_last_commit(baseline_path, base_commit)):
        return None
    is_truncated = git.has_truncated_history(baseline_path)
    changed = git.list_changed_files(root, baseline_commit, base_commit if has_base else None)
    own_names = branch.files if branch else frozenset()
    if is_used is None:
        names = own_names = own_names.intersection(changed if has_base else ())
    else:
        names = frozenset(
            name
            for name in changed
            # A deleted file may be the old version of a used one.
            if name in own_names
            or not _is_readable(name)
            or not (root / name).exists()
            or is_used(name)
        )
    if not has_base:
        own = _read_file_changes(root, names, baseline_commit, None)
        return None if is_truncated else ChangeHistory(FileChanges(), own)
    return ChangeHistory(
        _read_file_changes(root, names, baseline_commit, base_commit),
        _read_file_changes(root, own_names, base_commit, None),
        is_truncated,
    )


def _read_file_changes(
    root: Path, names: Iterable[str], old_commit: str, new_commit: str | None
) -> FileChanges:
    files = frozenset(name for name in names if get_file_role(name) != "documentation")
    readable = sorted(filter(_is_readable, files))
    hunks = read_hunks(root, readable, old_commit, new_commit) if readable else ()
    return FileChanges(files, tuple(hunks))


def _is_readable(name: str) -> bool:
    return is_source_file(name) and not name.startswith("../")
