"""Queries on a project's files and their history, each made at most once in a session."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from llm_cost_baseline.records.request import Part, PartMetadata, TextOrigins
from llm_cost_baseline.records.verdict import Verdict
from llm_cost_baseline.report.cause_locations import iter_causes, locate_causes
from llm_cost_baseline.sources.branch import BranchChanges
from llm_cost_baseline.util import git
from llm_cost_baseline.util.project_root import find_repository_root

if TYPE_CHECKING:
    from llm_cost_baseline.sources.index import SourceIndex


class Checkout:
    """The working tree at `root`."""

    def __init__(self, root: Path, baseline_path: Path, *, is_present: bool = True) -> None:
        self._root, self._baseline_path = root, baseline_path
        # False where the root is only a name in a run file, which a fork may have written.
        self.is_present = is_present
        # By digest, the origins of each part's text that was searched for.
        self.origins: dict[str, TextOrigins] = {}

    def has_file(self, file: str) -> bool:
        return os.path.exists(self._root / file)  # noqa: PTH110 (false for any name, never an error)

    def defines_function(self, file: str, function: str) -> bool:
        with suppress(OSError):
            text = (self._root / file).read_bytes() if self.is_present else b""
            return bool(re.search(rb"\bdef %s\(" % re.escape(function.encode()), text))
        return False

    def get_repository_relative_path(self, path: Path) -> str:
        """Return `path` from the repository's root, or "" if it is outside the repository."""
        repository_root, path = find_repository_root(self._root).resolve(), path.resolve()
        is_inside = path.is_relative_to(repository_root)
        return path.relative_to(repository_root).as_posix() if is_inside else ""

    def find_origins(self, part: Part, metadata: PartMetadata) -> TextOrigins | None:
        """Search the project for a part's text. A run file has the result instead of the text."""
        if metadata.origins or not metadata.text:
            return metadata.origins
        if part.digest not in self.origins:
            from llm_cost_baseline.requests.text_origins import find_text_origins

            self.origins[part.digest] = find_text_origins(metadata.text, self._source_index)
        return self.origins[part.digest]

    def add_source_locations(self, verdict: Verdict, branch: BranchChanges | None) -> Verdict:
        """Return `verdict` with its causes located in the edits of `branch`, where it has a base.

        Other causes are located in the edits since the baseline's last commit.
        """
        if all(cause.source for cause in iter_causes(verdict)) or not self.is_present:
            return verdict
        is_check, features = verdict.mode == "check", None
        if is_check and branch and branch.base_commit and not branch.has_updated_baseline:
            verdict = locate_causes(verdict, self._root, branch.base_commit, branch.files)
            if not (features := verdict.features_failing_with_inherited):
                return verdict
        changed_files = self._changed_files if is_check else None
        return locate_causes(verdict, self._root, self._baseline_commit, changed_files, features)

    @cached_property
    def _source_index(self) -> "SourceIndex":
        from llm_cost_baseline.sources.index import SourceIndex

        return SourceIndex(self._root, changed_files=self._changed_files or ())

    @cached_property
    def _baseline_commit(self) -> str | None:
        return git.find_last_commit(self._baseline_path) if self.is_present else None

    @cached_property
    def _changed_files(self) -> set[str] | None:
        """The files that differ from the baseline's last commit, or None without one."""
        with suppress(git.IncompleteCloneError):
            if self._baseline_commit:
                return set(git.list_changed_files(self._root, self._baseline_commit))
        return None
