"""The provenance of a request's text: the application's source, the tests, or neither."""

import json
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

from llm_cost_baseline.sources.corpus import Corpus
from llm_cost_baseline.sources.files import (
    DATA_SUFFIXES,
    SOURCE_SUFFIXES,
    FileRole,
    get_file_role,
    list_imported_files,
    list_source_files,
)
from llm_cost_baseline.sources.words import PHRASE_WORD_COUNT, locate_words

TextOrigin: TypeAlias = Literal["application", "test", "unknown"]

# What an SDK or a schema generator adds to a tool definition or an output schema.
_SCHEMA_KEYWORDS = frozenset(
    "$defs $ref $schema additionalProperties allOf anyOf array binary boolean const custom date "
    "date-time default definitions description discriminator duration email enum examples "
    "exclusiveMaximum exclusiveMinimum false format function functionDeclarations input_schema "
    "inputSchema integer items json json_object json_schema mapping maximum maxItems maxLength "
    "minimum minItems minLength multipleOf name null nullable number object oneOf parameters "
    "parametersJsonSchema parameters_json_schema pattern prefixItems properties propertyName "
    "propertyOrdering property_ordering required schema strict string time title toolSpec true "
    "type uniqueItems uri uuid".lower().split()
)
_SCHEMA_KEY = re.compile(r'"(?:properties|parameters\w*|input_?[sS]chema|schema)"\s*:')
# A string, without the prefix of a reference, or a bare value.
_JSON_VALUE = re.compile(r'"(?:#/\$?\w+/)?((?:[^"\\]|\\.)*+)"|[\w.+-]+')
_NUMBER_SEPARATORS = frozenset("-:./")


class TextSpan(NamedTuple):
    """The characters `text[start:end]`, and where the project has them."""

    start: int
    end: int
    origin: TextOrigin


class SourceIndex:
    """A lazy index of the text in the files under `root`.

    `test_files` names test modules that do not follow pytest's naming conventions.
    `changed_files` only speed up the search, because new text is usually in one of them.
    """

    def __init__(
        self, root: Path, test_files: Collection[str] = (), changed_files: Collection[str] = ()
    ) -> None:
        self._changed_files = changed_files
        self.root = root
        self._test_files = test_files
        self._spans_by_text: dict[str, list[TextSpan]] = {}

    def split_text_by_origin(self, text: str) -> list[TextSpan]:
        """Split `text` into consecutive spans by origin. A text without words has no spans.

        The origin is "application" for text found outside the tests, "test" for text found only
        in test code or test data, and otherwise "unknown". Whitespace and punctuation next to
        application text belong to it, and so does the syntax of a JSON schema.
        """
        if text not in self._spans_by_text:
            self._spans_by_text[text] = _merge_spans_by_origin(
                list(self._classify_words(text)), len(text)
            )
        return self._spans_by_text[text]

    @cached_property
    def _names_by_role(self) -> dict[FileRole, list[str]]:
        names: dict[FileRole, list[str]] = {role: [] for role in get_args(FileRole)}
        for name in list_source_files(self.root, (*SOURCE_SUFFIXES, *DATA_SUFFIXES)):
            names["test" if name in self._test_files else get_file_role(name)].append(name)
        return names

    @cached_property
    def _corpora(self) -> dict[FileRole, Corpus]:
        likely_names = {*self._changed_files, *list_imported_files(self.root)}
        likely_names.update(
            name for name in self._names_by_role["application"] if "prompt" in name.lower()
        )
        return {
            role: Corpus(self.root, names, likely_names)
            for role, names in self._names_by_role.items()
        }

    def _classify_words(self, text: str) -> Iterator[TextSpan]:
        if not _is_json_schema(text):
            yield from _WordClassifier(text, self._corpora).classify_words()
            return
        for value in _JSON_VALUE.finditer(text):
            if value[1] is None or value[1].lower() in _SCHEMA_KEYWORDS:
                continue
            offset = value.start(1)
            classifier = _WordClassifier(value[1], self._corpora)
            classifier.match_schema_value()
            for start, end, origin in classifier.classify_words():
                yield TextSpan(offset + start, offset + end, origin)


class _WordClassifier:
    """The assignment of an origin to each word of one text, strongest evidence first."""

    def __init__(self, text: str, corpora: dict[FileRole, Corpus]) -> None:
        self._located_words = locate_words(text)
        self._words = tuple(located.word for located in self._located_words)
        self._origins: list[TextOrigin] = ["unknown"] * len(self._words)
        self._application, self._tests = corpora["application"], corpora["test"]
        self._documentation = corpora["documentation"]

    def match_schema_value(self) -> None:
        """Assign the whole text if it is an identifier, or a short description from a docstring."""
        if not (words := self._words):
            return
        # The first condition implies the same origin as a full search, without reading every file.
        if (
            self._is_description(in_likely_files=True)
            or self._application.has_identifier(words)
            or (len(words) < PHRASE_WORD_COUNT and self._is_description(in_likely_files=False))
        ):
            self._assign_origin(0, len(words), "application")
        elif self._tests.has_identifier(words) and not self._application.has_words(words):
            self._assign_origin(0, len(words), "test")

    def classify_words(self) -> list[TextSpan]:
        """Return one span for each word."""
        self._match_phrases(self._application, "application")
        self._match_phrases(self._tests, "test")
        # After the tests, because a README often quotes a test's input.
        self._match_phrases(self._documentation, "application")
        for start, end in self._list_unknown_ranges():
            self._match_fragments(start, end)
        for start, end in self._list_unknown_ranges():
            self._match_test_values(start, end)
        return [
            TextSpan(located.start, located.end, origin)
            for located, origin in zip(self._located_words, self._origins, strict=True)
        ]

    def _is_description(self, *, in_likely_files: bool) -> bool:
        """Return whether the text is inside an application's literal, and is no test's value."""
        is_test_value = len(self._words) < PHRASE_WORD_COUNT and self._tests.has_fragment(
            self._words
        )
        return not is_test_value and self._application.has_words(
            self._words, in_likely_files=in_likely_files
        )

    def _assign_origin(self, start: int, end: int, origin: TextOrigin) -> None:
        self._origins[start:end] = [origin] * (end - start)

    def _list_unknown_ranges(self) -> list[tuple[int, int]]:
        ranges, start = [], 0
        for origin, group in groupby(self._origins):
            end = start + len(list(group))
            if origin == "unknown":
                ranges.append((start, end))
            start = end
        return ranges

    def _match_phrases(self, corpus: Corpus, origin: TextOrigin) -> None:
        for start, end in self._list_unknown_ranges():
            # A test's copy of a rendered template has phrases of the template's short fragments.
            if origin == "test" and self._match_only_application_fragments(start, end):
                continue
            for index in corpus.find_phrase_word_indexes(self._words[start:end]):
                self._origins[start + index] = origin

    def _match_only_application_fragments(self, start: int, end: int) -> bool:
        """Assign the range to the application if its short fragments compose all of it."""
        index = start
        while index < end:
            if not (length := self._count_longest_fragment_words(self._application, index, end)):
                return False
            index += length
        self._assign_origin(start, end, "application")
        return True

    def _match_fragments(self, start: int, end: int) -> None:
        """Assign the short literals in a range, except those in a clause with unknown words."""
        index = confirmed_end = start
        while index < end:
            application_length = self._count_longest_fragment_words(self._application, index, end)
            test_length = self._count_longest_fragment_words(self._tests, index, end)
            next_index = index + max(application_length, test_length)
            if next_index == index:
                # A single word that equals some literal is a coincidence inside other prose.
                self._assign_origin(confirmed_end, index, "unknown")
                index = confirmed_end = self._find_clause_end(index, end)
                continue
            is_test = test_length > application_length
            self._assign_origin(index, next_index, "test" if is_test else "application")
            if self._starts_clause(next_index) or next_index - index > 1:
                confirmed_end = next_index
            index = next_index

    def _count_longest_fragment_words(self, corpus: Corpus, start: int, limit: int) -> int:
        """Return the word count of the longest fragment of `corpus` at `start`, or 0."""
        for end in range(min(start + PHRASE_WORD_COUNT - 1, limit), start, -1):
            if not self._continues_number(end) and corpus.has_fragment(self._words[start:end]):
                return end - start
        return 0

    def _match_test_values(self, start: int, end: int) -> None:
        """Assign each short clause that is only inside a test's text, such as a cell of a CSV."""
        while start < end:
            clause_end = self._find_clause_end(start, end)
            first, last = self._strip_application_fragments(start, clause_end)
            for value_start, value_end in dict.fromkeys([(start, clause_end), (first, last)]):
                words = self._words[value_start:value_end]
                if self._tests.has_words(words) and not self._application.has_words(words):
                    self._assign_origin(start, clause_end, "application")
                    self._assign_origin(value_start, value_end, "test")
                    break
            start = clause_end

    def _strip_application_fragments(self, start: int, end: int) -> tuple[int, int]:
        """Return a short range without the fragment at each end, such as "Ada" in "Hello Ada"."""
        if end - start < 2 * PHRASE_WORD_COUNT:
            start += self._count_longest_fragment_words(self._application, start, end - 1)
            suffixes = range(max(start + 1, end - PHRASE_WORD_COUNT + 1), end)
            has_fragment = self._application.has_fragment
            end = next((i for i in suffixes if has_fragment(self._words[i:end])), end)
        return start, end

    def _find_clause_end(self, start: int, limit: int) -> int:
        return next(filter(self._starts_clause, range(start + 1, limit)), limit)

    def _starts_clause(self, index: int) -> bool:
        """Return whether punctuation or a line break precedes word `index`, outside a number."""
        if index == len(self._words):
            return True
        separator = self._located_words[index].separator
        return bool(separator.strip(" ")) and not self._continues_number(index)

    def _continues_number(self, index: int) -> bool:
        """Return whether word `index` is a later field of a date, a time or a decimal number."""
        return (
            index < len(self._words)
            and self._located_words[index].separator in _NUMBER_SEPARATORS
            and self._words[index - 1][-1].isdigit()
            and self._words[index][0].isdigit()
        )


def _is_json_schema(text: str) -> bool:
    """Return whether `text` is a tool definition or an output schema in JSON."""
    try:
        return bool(_SCHEMA_KEY.search(text) and isinstance(json.loads(text), dict | list))
    except (ValueError, RecursionError):
        return False


def _merge_spans_by_origin(word_spans: list[TextSpan], text_length: int) -> list[TextSpan]:
    """Merge `word_spans` of equal origin, and extend them over the text between words."""
    spans: list[TextSpan] = []
    for origin, group in groupby(word_spans, key=lambda span: span.origin):
        words = list(group)
        start = 0
        if spans:
            start = spans[-1].end if origin == "application" else words[0].start
            spans[-1] = spans[-1]._replace(end=start)
        spans.append(TextSpan(start, words[-1].end, origin))
    return [*spans[:-1], spans[-1]._replace(end=text_length)] if spans else []
