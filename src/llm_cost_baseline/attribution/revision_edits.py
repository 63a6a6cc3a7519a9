"""The edits of one revision range that can explain a cause: by their text, or as code."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.sources.definitions import SIDE_EFFECT
from llm_cost_baseline.sources.dependencies import Dependencies
from llm_cost_baseline.sources.diffs import Hunk
from llm_cost_baseline.sources.history import FileChanges
from llm_cost_baseline.sources.text_edits import TextEdit
from llm_cost_baseline.sources.words import Words

# Sizes from word counts are estimates. Matching this share of a change explains all of it.
_MIN_EXPLAINED_SHARE = 0.8
_MARKER = re.compile(r"cache_control|cachePoint|prompt_cache_breakpoint")
# Words of the code that builds each kind of part.
_BUILDER_WORDS = {
    "tool": re.compile(r"tools", re.IGNORECASE),
    "system": re.compile(r"system|instructions", re.IGNORECASE),
    "user_text": re.compile(r"""["']user["']|HumanMessage"""),
    "tool_result": re.compile(r"tool_result|tool_call_id|function_call_output|ToolMessage"),
}
_REQUIREMENTS_FILE = re.compile(r"(requirements|constraints)[^/]*$|\.lock$|pyproject\.toml$")
_VERSION_SPECIFIER = re.compile(r"[=<>~]=\s*\d|\^\d")


class CodeChanges(NamedTuple):
    """What one side changed in a feature's dependencies, other than the text of its requests."""

    edits: Sequence[TextEdit]
    opaque_files: Collection[str]

    def __bool__(self) -> bool:
        return bool(self.edits or self.opaque_files)

    def builds_part(self, cause: Cause) -> bool:
        """Return whether any edit is in or next to code that builds a part like that of `cause`."""
        return any(_builds_part(edit, cause) for edit in self.edits)


class RevisionEdits:
    """The `edits` in one side's `changes`. `causes` are all of the session's."""

    def __init__(
        self,
        changes: FileChanges,
        edits: Sequence[TextEdit],
        causes: Collection[Cause],
        get_phrases: Callable[[str], Collection[Words]],
        later_changed_files: Collection[str] = (),
    ) -> None:
        self._later_changed_files = later_changed_files
        self.changes, self._get_phrases = changes, get_phrases
        self.edits = edits
        self._code_edits = [edit for edit in self.edits if not self._is_explained(edit, causes)]

    def find_text_edits(self, cause: Cause) -> list[TextEdit]:
        """Return the edits that change the text, the value or the marker that `cause` is about."""
        phrases = self._get_phrases(cause.text) if cause.kind == "part" else ()
        return [
            edit
            for edit in self.edits
            if edit.measure_growth(phrases) is not None or _mentions(edit, cause)
        ]

    def find_code_changes(
        self, dependencies: Dependencies, causes: Collection[Cause], cassettes: Collection[str]
    ) -> CodeChanges:
        """Return the changes to a feature's `dependencies`, apart from the text of its `causes`."""
        names = {name for _, name in dependencies.symbols}
        has_tool_cause = any(cause.part_kind in ("tool", "tool_result") for cause in causes)
        edits = [
            edit
            for edit in self._code_edits
            if is_dependency(edit.hunk, dependencies)
            # A decorator may register a tool that no code names.
            or (
                has_tool_cause and edit.hunk.file.endswith(".py") and not edit.hunk.definition_names
            )
            # A template that another includes is not named, but has the prompt's text.
            or (
                dependencies.names_directory_of(edit.hunk.file) and self._is_in_prompt(edit, causes)
            )
            # A later change may have moved the definition to another file.
            or (
                edit.hunk.file in self._later_changed_files
                and not names.isdisjoint(edit.hunk.definition_names or ())
            )
        ]
        opaque_files = {
            file
            for file in self.changes.opaque_files
            if file in cassettes
            or (file.startswith("../") and file.endswith(".py"))
            or dependencies.names_file(file)
            or dependencies.names_directory_of(file)
        }
        return CodeChanges(edits, opaque_files)

    @cached_property
    def has_new_requirements(self) -> bool:
        """Whether a lock file or the version of a required package changed."""
        hunks = (hunk for hunk in self.changes.hunks if is_requirements_file(hunk.file))
        return any(map(is_requirements_file, self.changes.opaque_files)) or any(
            _VERSION_SPECIFIER.search(hunk.removed_text + hunk.added_text) for hunk in hunks
        )

    def _is_in_prompt(self, edit: TextEdit, causes: Iterable[Cause]) -> bool:
        """Return whether the lines around `edit` are in a part of `causes`, or that is unknown."""
        texts = [cause.text for cause in causes if cause.text]
        return not texts or any(
            words in self._get_phrases(text)
            for text in texts
            for words in (edit.preceding, edit.following)
        )

    def _is_explained(self, edit: TextEdit, causes: Iterable[Cause]) -> bool:
        """Return whether `edit` only changes the text or the value of one of `causes`."""
        for cause in causes:
            if cause.kind == "setting" and len(edit.hunk.line_numbers) <= 1:
                if _mentions(edit, cause):
                    return True
            elif (
                cause.kind == "part"
                and edit.measure_growth(phrases := self._get_phrases(cause.text)) is not None
                and edit.count_added_words_in(phrases) >= _MIN_EXPLAINED_SHARE * len(edit.added)
            ):
                return True
        return False


def is_requirements_file(name: str) -> bool:
    return bool(_REQUIREMENTS_FILE.search(name))


def count_net_matches(edit: TextEdit, pattern: re.Pattern[str]) -> int:
    """Return the matches of `pattern` that `edit` adds, less those that it removes."""
    return len(pattern.findall(edit.hunk.added_text)) - len(pattern.findall(edit.hunk.removed_text))


def _builds_part(edit: TextEdit, cause: Cause) -> bool:
    """Return whether `edit` is in or next to code that builds a part like that of `cause`."""
    hunk, pattern = edit.hunk, _BUILDER_WORDS.get(cause.part_kind or "")
    if cause.subject.rpartition(" ")[2] in (hunk.definition_names or ()):
        return True  # The tool's own function.
    texts = hunk.preceding_text, hunk.removed_text, hunk.added_text, hunk.following_text
    return pattern is not None and any(map(pattern.search, texts))


def is_dependency(hunk: Hunk, dependencies: Dependencies) -> bool:
    """Return whether `hunk` changes a definition or a file that `dependencies` name."""
    if hunk.definition_names is None:
        is_imported = (hunk.file, SIDE_EFFECT) in dependencies.symbols
        return is_imported if hunk.file.endswith(".py") else dependencies.names_file(hunk.file)
    is_member_used = SIDE_EFFECT in hunk.member_names or hunk.member_names & dependencies.words
    return bool(is_member_used) and any(
        (hunk.file, name) in dependencies.symbols for name in hunk.definition_names
    )


def _mentions(edit: TextEdit, cause: Cause) -> bool:
    """Return whether `edit` adds or removes the value, name or marker that `cause` is about."""
    if cause.kind == "markers":
        return bool(count_net_matches(edit, _MARKER))
    if cause.kind == "setting":
        values = [re.escape(str(value)) for value in (cause.before, cause.after) if value]
        patterns = [rf"""(?:["'/.]|[=:]\s*){value}(?![\w.])""" for value in values]
        patterns = patterns or [re.escape(cause.subject)]
    elif cause.part_kind == "tool" and not (cause.before and cause.after):
        patterns = [rf"\b{re.escape(cause.subject.removeprefix('tool '))}\b"]
    else:
        return False
    return any(count_net_matches(edit, re.compile(pattern)) for pattern in patterns)
