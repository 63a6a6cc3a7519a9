"""The lines that differ between two versions of the project's files, apart from moves."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from llm_cost_baseline.sources.definitions import (
    SIDE_EFFECT,
    Definition,
    find_member_names,
    is_registered,
    overlaps,
    parse_definitions,
)
from llm_cost_baseline.sources.files import decode_source, read_source_file
from llm_cost_baseline.util import git

_CONTEXT_LINE_COUNT = 4
# In the result of `ast.dump`.
_DEFINED_NAME = re.compile(r"Def\(name='(\w+)'|id='(\w+)', ctx=Store|arg\(arg='(\w+)'")
_USED_NAME = re.compile(r"\b(?:id|attr|name|arg)='(\w+)'")


class Hunk(NamedTuple):
    """Consecutive lines of one file that were replaced, inserted or deleted."""

    file: str
    # The 1-based numbers of the added lines in the newer version.
    line_numbers: range
    removed_text: str
    added_text: str
    # The lines around it in the newer version.
    preceding_text: str
    following_text: str
    # The Python definitions that it changes. None for another file, or code that any may call.
    definition_names: frozenset[str] | None = None
    # The members of a class that it changes, or SIDE_EFFECT for code that is used without its name.
    member_names: frozenset[str] = frozenset([SIDE_EFFECT])

    @property
    def location(self) -> str:
        """Such as "app.py:3", or "app.py:3-9" for several lines."""
        end = f"-{self.line_numbers[-1]}" if len(self.line_numbers) > 1 else ""
        return f"{self.file}:{self.line_numbers.start}{end}"


class _FileVersion:
    """One file in one revision."""

    def __init__(self, name: str, content: bytes | None) -> None:
        self.name, self._content = name, content or b""
        self.lines = decode_source(self._content).rstrip().split("\n") if content else []
        self.lines = [line.rstrip() for line in self.lines]

    @cached_property
    def definitions(self) -> dict[Definition, str] | None:
        """Each Python statement with its syntax tree as text, which omits comments and layout."""
        parsed = parse_definitions(self._content) if self.name.endswith(".py") else None
        with suppress(RecursionError):  # Such as hundreds of strings joined with `+`.
            return None if parsed is None else {each: ast.dump(each.node) for each in parsed}
        return None


def read_hunks(
    root: Path, names: Sequence[str], old_commit: str, new_commit: str | None = None
) -> list[Hunk]:
    """Return the hunks of the files `names`. `new_commit` defaults to the working tree.

    A renamed file is compared with its old version. Python code that only moved or was formatted
    has no hunk. Raise `IncompleteCloneError` if the clone lacks a version.
    """

    def read_versions(commit: str | None) -> dict[str, _FileVersion]:
        contents: Iterator[bytes | None] = (read_source_file(root, name) for name in names)
        if commit:
            contents = git.read_objects(root, [f"{commit}:./{name}" for name in names])
        return dict(zip(names, map(_FileVersion, names, contents), strict=True))

    old, new = read_versions(old_commit), read_versions(new_commit)
    renames = _find_renames(old, new)
    pairs = [(old[renames.get(n, n)], new[n]) for n in names if n not in renames.values()]
    edited = {
        definition
        for side in (0, 1)
        for definition in _find_edited_definitions([p if side else p[::-1] for p in pairs])
    }
    renamed = _find_renamed_definitions(pairs)
    return [hunk for versions in pairs for hunk in _iter_hunks(*versions, edited, renamed)]


def _find_renames(
    old: Mapping[str, _FileVersion], new: Mapping[str, _FileVersion]
) -> dict[str, str]:
    """Return, for each added file, the deleted file that had most of its lines."""
    deleted = {line: name for name in old if not new[name].lines for line in old[name].lines}
    renames: dict[str, str] = {}
    for name in (name for name in new if not old[name].lines):
        lines = list(filter(None, new[name].lines))
        for source, count in Counter(filter(None, map(deleted.get, lines))).most_common(1):
            renames |= {name: source} if 2 * count > len(lines) else {}
    return renames


def _find_edited_definitions(
    pairs: Sequence[tuple[_FileVersion, _FileVersion]],
) -> Iterator[Definition]:
    """Yield the definitions in each pair's second version that are neither kept nor moved."""
    trees = [[set((version.definitions or {}).values()) for version in pair] for pair in pairs]
    moved_trees = {tree for others, own in trees for tree in others - own}
    moved_modules = {
        PurePosixPath(version.name).stem
        for pair, (others, own) in zip(pairs, trees, strict=True)
        for version in pair
        if pair[0].name != pair[1].name or not moved_trees.isdisjoint(own - others)
    }
    for (_, version), (kept_trees, _) in zip(pairs, trees, strict=True):
        for definition, tree in (version.definitions or {}).items():
            module = getattr(definition.node, "module", None) or ""
            is_moved = tree in moved_trees or module.rpartition(".")[2] in moved_modules
            if tree not in kept_trees and not is_moved:
                yield definition


def _find_renamed_definitions(
    pairs: Sequence[tuple[_FileVersion, _FileVersion]],
) -> set[Definition]:
    """Return the definitions that differ only by names which the same change defines anew."""
    old, new = (
        {each: tree for pair in pairs for each, tree in (pair[side].definitions or {}).items()}
        for side in (0, 1)
    )
    old_names, new_names = (
        {"".join(match) for tree in side.values() for match in _DEFINED_NAME.findall(tree)}
        for side in (old, new)
    )

    def select_equal_definitions(masked_names: Collection[str]) -> set[Definition]:
        def mask_name(match: re.Match[str]) -> str:
            return "" if match[1] in masked_names else match[0]

        trees = {each: _USED_NAME.sub(mask_name, tree) for each, tree in (old | new).items()}
        common_trees = {trees[each] for each in old} & {trees[each] for each in new}
        return {each for each, tree in trees.items() if tree in common_trees}

    replaced_names = old_names ^ new_names
    # A use of a definition that was edited as well as renamed is an edit too.
    edited = (old | new).keys() - select_equal_definitions(replaced_names)
    return select_equal_definitions(replaced_names.difference(*(each.names for each in edited)))


def _iter_hunks(
    old: _FileVersion,
    new: _FileVersion,
    edited: Collection[Definition],
    renamed: Collection[Definition],
) -> Iterator[Hunk]:
    opcodes = SequenceMatcher(None, old.lines, new.lines).get_opcodes()
    for _, old_start, old_end, start, end in (each for each in opcodes if each[0] != "equal"):
        names, members = None, {SIDE_EFFECT}
        if old.definitions is not None and new.definitions is not None:
            sides = (old, range(old_start + 1, old_end + 1)), (new, range(start + 1, end + 1))
            definitions = {
                definition: line_numbers
                for version, line_numbers in sides
                for definition in version.definitions or ()
                if overlaps(definition, line_numbers) and definition in edited
            }
            if not definitions:
                continue
            if not any(map(is_registered, definitions)):
                names = frozenset(
                    n for each in definitions if each not in renamed for n in each.names
                )
                members = {
                    name for each in definitions.items() for name in find_member_names(*each)
                }
        texts = (
            old.lines[old_start:old_end],
            new.lines[start:end],
            new.lines[max(start - _CONTEXT_LINE_COUNT, 0) : start],
            new.lines[end : end + _CONTEXT_LINE_COUNT],
        )
        removed, added, preceding, following = ("\n".join(map(str.strip, t)) for t in texts)
        yield Hunk(
            new.name,
            range(start + 1, end + 1),
            removed,
            added,
            preceding,
            following,
            names,
            frozenset(members),
        )
