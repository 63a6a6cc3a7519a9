"""The search for the file and line that a cause comes from."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.report.line_patterns import build_search_patterns
from llm_cost_baseline.report.phrases import (
    PHRASE_WORDS,
    Phrase,
    PhraseFinder,
    encode_text,
    iter_phrases,
    split_words,
)
from llm_cost_baseline.sources.files import (
    is_source_file,
    list_source_files,
    read_source_file,
)
from llm_cost_baseline.util import git
from llm_cost_baseline.util.project_root import DEFAULT_BASELINE

# Five phrases are eight words. A shorter match is coincidental, unless it is most of a part.
_MIN_MATCHING_PHRASES = 5
# The most unmatched words (placeholders, keys, code) allowed inside one passage.
_MAX_GAP_WORDS = 12
# Longer lines are data.
_MAX_LINE_BYTES = 1_000

# These often quote a prompt that is defined elsewhere.
_NON_DEFINITION_PATH = re.compile(
    r"(^|/)((tests?|docs?|build|dist|__snapshots__)/|test_|conftest|readme|changelog)|_test\.py$",
    re.IGNORECASE,
)
# These occur in every tool's JSON, so they do not distinguish tools.
_SCHEMA_WORDS = frozenset(
    b"additionalProperties anyOf array boolean default description enum false function "
    b"input_schema integer items name null number object parameters properties required "
    b"strict string title true type".split()
)


def add_source_locations(
    causes: Sequence[Cause], root: Path, base: str | None = None
) -> list[Cause]:
    """Return `causes` with `source` set wherever the location is unambiguous.

    `base` is the commit that the baseline describes, by default the last one that changed it.
    """
    repository = _Repository(root, base)
    searches = {
        _get_search_key(cause): _SourceSearch(cause, repository)
        for cause in causes
        if _needs_source_search(cause)
    }
    # Search the files that git reports as changed first, which usually avoids reading the rest.
    if searches:
        try:
            _add_file_matches_to_searches(searches.values(), repository, repository.changed_files)
        except git.IncompleteCloneError:
            # Without the base's files, an unchanged line could be taken for the edit.
            return list(causes)
    if unresolved := [search for search in searches.values() if not search.has_definitive_match()]:
        _add_file_matches_to_searches(unresolved, repository, repository.iter_unchanged_files())
    sources = {key: search.format_best_location() for key, search in searches.items()}
    return [
        cause._replace(source=cause.source or sources.get(_get_search_key(cause)))
        for cause in causes
    ]


def _needs_source_search(cause: Cause) -> bool:
    return not cause.source and bool(cause.text or build_search_patterns(cause))


def _get_search_key(cause: Cause) -> Cause:
    """Return `cause` without its per-feature amounts, so that one edit is searched for once."""
    after = cause.after if cause.kind == "setting" else ""
    return cause._replace(before="", after=after, usd=None)


class _Repository:
    """The project's source files, and their contents at the base commit."""

    def __init__(self, root: Path, base: str | None) -> None:
        self.root = root
        self._base = base

    @cached_property
    def base_commit(self) -> str | None:
        revision = self._base or git.find_last_commit(self.root / DEFAULT_BASELINE) or "HEAD"
        return git.resolve_commit(self.root, revision)

    @cached_property
    def changed_files(self) -> dict[str, bytes]:
        """The base commit's content of each file that differs from it, by path."""
        if not self.base_commit:
            return {}
        names = list(filter(is_source_file, git.list_changed_files(self.root, self.base_commit)))
        base_contents = git.read_objects(
            self.root, [f"{self.base_commit}:./{name}" for name in names]
        )
        return {name: content or b"" for name, content in zip(names, base_contents, strict=True)}

    @cached_property
    def base_phrases(self) -> set[Phrase]:
        """The phrases of all changed files at the base commit, so that moved text is not new."""
        return {
            phrase
            for content in self.changed_files.values()
            for phrase in iter_phrases(split_words(content))
        }

    def iter_unchanged_files(self) -> Iterator[str]:
        return (name for name in list_source_files(self.root) if name not in self.changed_files)


class _Location(NamedTuple):
    """The location of a match. The most likely one sorts last."""

    is_definition: bool
    is_new: bool
    # The number of matching phrases in the surrounding passage.
    match_count: int
    file: str
    # The line of each word of a phrase, or of a pattern's match.
    lines: tuple[int, ...]


class _SourceSearch:
    """The candidate source locations for one cause."""

    def __init__(self, cause: Cause, repository: _Repository) -> None:
        self._cause = cause
        self._repository = repository
        self._ordered_phrases = list(iter_phrases(split_words(encode_text(cause.text))))
        self._recorded_phrases = set(iter_phrases(split_words(encode_text(cause.before_text))))
        self.phrases = {
            phrase for phrase in self._ordered_phrases if not _SCHEMA_WORDS.issuperset(phrase[1:])
        }
        self.patterns = build_search_patterns(cause)
        self._phrase_locations: defaultdict[Phrase, list[_Location]] = defaultdict(list)
        self._pattern_locations: list[list[_Location]] = [[] for _ in self.patterns]

    def add_phrase_matches(self, file: str, words: list[bytes], lines: list[int]) -> None:
        matches = [
            (word_index, phrase)
            for word_index, phrase in enumerate(iter_phrases(words))
            if phrase in self.phrases
        ]
        is_definition, is_changed = (
            not _NON_DEFINITION_PATH.search(file),
            file in self._repository.changed_files,
        )
        for passage in _group_into_passages(matches):
            new_phrases = {phrase for phrase in passage if self._is_new_phrase(phrase, is_changed)}
            # A short match is sufficient if it is new and covers most of its lines.
            min_count = min(_MIN_MATCHING_PHRASES, len(self.phrases) / 2)
            if len(passage) < min_count and not (
                new_phrases and _is_majority_of_its_lines(passage, lines)
            ):
                continue
            for phrase, word_index in passage.items():
                span = tuple(lines[word_index : word_index + PHRASE_WORDS])
                location = _Location(is_definition, phrase in new_phrases, len(passage), file, span)
                self._phrase_locations[phrase].append(location)

    def add_pattern_matches(self, file: str, content: bytes) -> None:
        base_content = self._repository.changed_files.get(file)
        # A line that git shows to be unchanged did not change a setting.
        only_new = self._cause.kind == "setting" and self._repository.base_commit
        for (substring, pattern, suffixes), locations in zip(
            self.patterns, self._pattern_locations, strict=True
        ):
            if substring not in content or not file.lower().endswith(suffixes):
                continue
            for line_number, line in enumerate(content.splitlines(), 1):
                if substring in line and len(line) < _MAX_LINE_BYTES and pattern.search(line):
                    is_new = base_content is not None and line.strip() not in base_content
                    if is_new or not only_new:
                        location = _Location(
                            not _NON_DEFINITION_PATH.search(file), is_new, 0, file, (line_number,)
                        )
                        locations.append(location)

    def has_definitive_match(self) -> bool:
        """Return whether the best match is new text in a file that is not a test or a doc."""
        location = self._find_best_location()
        return bool(location and location.is_new and location.is_definition)

    def format_best_location(self) -> str | None:
        """Return the best match as "file:line", or None if there is no unambiguous match."""
        location = self._find_best_location()
        return location and f"{location.file}:{location.lines[0]}"

    def _find_best_location(self) -> _Location | None:
        by_pattern = _select_likeliest_location(next(filter(None, self._pattern_locations), []))
        if self._cause.value_offset is not None:
            # The part's first line may be in another file, far from the value.
            return by_pattern or self._find_first_phrase_location(only_new=True)
        return (
            self._find_first_phrase_location(only_new=True)
            or by_pattern
            or self._find_first_phrase_location(only_new=False)
        )

    def _find_first_phrase_location(self, *, only_new: bool) -> _Location | None:
        copies = self._find_files_with_copies()
        for index, phrase in enumerate(self._ordered_phrases):
            locations = [
                match
                for match in self._phrase_locations.get(phrase, ())
                if match.file not in copies
            ]
            if not locations or (only_new and not max(locations).is_new):
                continue
            location = _select_likeliest_location(locations)
            if location and only_new and self._is_after_unchanged_phrase(index):
                # The phrase spans the start of the edit, so only its last word is new.
                return location._replace(lines=location.lines[-1:])
            return location
        return None

    def _find_files_with_copies(self) -> set[str]:
        """Return the tests and docs that mostly repeat a definition, or supply its input."""
        scores: Counter[str] = Counter()
        for locations in self._phrase_locations.values():
            is_defined = max(locations).is_definition
            for location in locations:
                if not location.is_definition:
                    scores[location.file] += 1 if is_defined else -1
        return set(scores if self._cause.detail == "input" else +scores)

    def _is_after_unchanged_phrase(self, index: int) -> bool:
        return index > 0 and not self._is_new_phrase(
            self._ordered_phrases[index - 1], is_changed=True
        )

    def _is_new_phrase(self, phrase: Phrase, is_changed: bool) -> bool:
        if phrase in self._recorded_phrases:
            return False
        if is_changed and self._repository.changed_files:
            return phrase not in self._repository.base_phrases
        return bool(self._recorded_phrases) or is_changed


def _add_file_matches_to_searches(
    searches: Iterable[_SourceSearch], repository: _Repository, files: Iterable[str]
) -> None:
    """Read each of `files` once, and add its matches to all `searches`.

    Line numbers are computed only for the files that contain a target phrase.
    """
    searches = list(searches)
    finder = PhraseFinder({phrase for search in searches for phrase in search.phrases})
    pattern_searches = [search for search in searches if search.patterns]
    for file in files:
        content = read_source_file(repository.root, file)
        for search in pattern_searches:
            search.add_pattern_matches(file, content)
        if not (matches := finder.find_phrases(content)):
            continue
        words, lines = [], []
        for line_number, line in enumerate(content.splitlines(), 1):
            words += (line_words := split_words(line))
            lines += [line_number] * len(line_words)
        for search in searches:
            if not search.phrases.isdisjoint(matches):
                search.add_phrase_matches(file, words, lines)


def _group_into_passages(matches: list[tuple[int, Phrase]]) -> Iterator[dict[Phrase, int]]:
    """Yield each group of nearby `matches`, as the first word index of each phrase."""
    passage: dict[Phrase, int] = {}
    previous_index = 0
    for index, phrase in matches:
        if passage and index - previous_index > _MAX_GAP_WORDS:
            yield passage
            passage = {}
        passage.setdefault(phrase, index)
        previous_index = index
    yield passage


def _is_majority_of_its_lines(passage: dict[Phrase, int], lines: list[int]) -> bool:
    first, last = min(passage.values()), max(passage.values()) + PHRASE_WORDS - 1
    line_word_count = bisect_right(lines, lines[last]) - bisect_left(lines, lines[first])
    return last - first + 1 > line_word_count / 2


def _select_likeliest_location(locations: list[_Location]) -> _Location | None:
    """Return the most likely of `locations`, or None if there is none or a tie."""
    best_score = max((location[:3] for location in locations), default=None)
    best = [location for location in locations if location[:3] == best_score]
    return best[0] if len(best) == 1 else None
