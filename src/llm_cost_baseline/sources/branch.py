"""The files that the checked-out branch changed since it left its base revision."""

import os
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.errors import InputError
from llm_cost_baseline.sources.files import FileRole, get_file_role
from llm_cost_baseline.util import git
from llm_cost_baseline.util.project_root import find_repository_root


class BranchChanges(NamedTuple):
    """A branch's changed files, by their paths from the project's root."""

    base_name: str
    files: frozenset[str]
    # The merge base. Empty where there is no checkout.
    base_commit: str = ""
    has_updated_baseline: bool = False

    @property
    def roles(self) -> set[FileRole]:
        return set(map(get_file_role, self.files))

    @property
    def has_only_test_changes(self) -> bool:
        return self.roles == {"test"}


def read_branch_changes(
    root: Path, baseline_path: Path, base_commit: str, base_name: str
) -> BranchChanges | None:
    """Return the changes since `base_commit`, or None if the clone lacks its files.

    The whole repository counts, because the application may be outside `root`.
    """
    repository_root = find_repository_root(root).resolve()
    try:
        names = git.list_changed_files(repository_root, base_commit)
    except InputError:
        return None
    paths = {repository_root / name for name in names}
    has_updated_baseline = baseline_path.resolve() in paths
    paths.discard(baseline_path.resolve())
    files = frozenset(Path(os.path.relpath(path, root.resolve())).as_posix() for path in paths)
    return BranchChanges(base_name, files, base_commit, has_updated_baseline)
