"""Word-sequence search in the literals of a set of files.

Parsing every file would be slow. A search of the raw words selects the few files that may hold a
sequence, and only those are parsed.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from llm_cost_baseline.sources.file_search import FileSearch
from llm_cost_baseline.sources.files import decode_source, read_source_file
from llm_cost_baseline.sources.literals import extract_literals, split_fragments
from llm_cost_baseline.sources.words import PHRASE_WORD_COUNT, Words, iter_phrases, split_words

# One interpolated value causes about this many phrases that no file has. More suggest a text from
# outside the project, and one pass for all its phrases is faster if they are this many.
MAX_SINGLE_PHRASE_MISSES = 7
MIN_BATCH_PHRASE_COUNT = 100

_FileQuery: TypeAlias = Callable[[FileSearch, Words], Iterator[str]]


class Corpus:
    """The literals of the files `names` under `root`.

    Those in `likely_names` are searched first, and the others are read only if that fails.
    """

    def __init__(self, root: Path, names: Sequence[str], likely_names: Container[str]) -> None:
        self._root = root
        self._searches = (
            FileSearch(root, [name for name in names if name in likely_names]),
            FileSearch(root, [name for name in names if name not in likely_names]),
        )
        self._results: dict[tuple[_FileQuery | FileSearch, Words], bool] = {}
        # From the parsed files. A fragment is a literal, or its text between two placeholders.
        self._literal_words_by_file: dict[str, bytes] = {}
        self._phrases: set[Words] = set()
        self._short_fragments: set[Words] = set()
        self._identifiers: set[Words] = set()

    def find_phrase_word_indexes(self, words: Words) -> set[int]:
        """Return the index of each of `words` that is inside a phrase of some literal."""
        indexes: set[int] = set()
        phrases = [
            (phrase, range(start, start + PHRASE_WORD_COUNT))
            for start, phrase in enumerate(iter_phrases(words))
        ]
        for search in self._searches:
            miss_count = 0
            for phrase, span in phrases:
                if indexes.issuperset(span):
                    continue
                if phrase in self._phrases or self._search_for_words(search, phrase):
                    indexes.update(span)
                elif (miss_count := miss_count + 1) == MAX_SINGLE_PHRASE_MISSES:
                    self._search_for_many_phrases(search, {each for each, _ in phrases})
            # Comments can split a phrase in the raw file, which a later phrase has then had parsed.
            indexes.update(*(span for phrase, span in phrases if phrase in self._phrases))
        return indexes

    def has_fragment(self, words: Words) -> bool:
        """Return whether `words`, shorter than a phrase, are a whole fragment."""
        return self._parse_files_until_found(
            words, self._short_fragments, FileSearch.iter_files_with_fragment
        )

    def has_identifier(self, words: Words) -> bool:
        """Return whether `words` spell the name of a function, class, parameter or variable."""
        return self._parse_files_until_found(
            words, self._identifiers, FileSearch.iter_files_with_identifier
        )

    def has_words(self, words: Words, *, in_likely_files: bool = False) -> bool:
        """Return whether any literal contains the sequence `words`."""
        searches = self._searches[:1] if in_likely_files else self._searches
        return any(self._search_for_words(search, words) for search in searches)

    def _search_for_words(self, search: FileSearch, words: Words) -> bool:
        if (search, words) not in self._results:
            sequence = _join_words(words)
            self._results[search, words] = any(
                sequence in self._parse_file(name)
                for name in search.iter_files_with_sequence(words)
            )
        return self._results[search, words]

    def _search_for_many_phrases(self, search: FileSearch, phrases: set[Words]) -> None:
        """Store the results for `phrases` after one pass, unless single searches are faster."""
        phrases = {each for each in phrases - self._phrases if (search, each) not in self._results}
        if len(phrases) >= MIN_BATCH_PHRASE_COUNT:
            for name, matches in search.iter_file_phrases(phrases):
                if not matches <= self._phrases:
                    self._parse_file(name)
            self._results |= {(search, phrase): phrase in self._phrases for phrase in phrases}

    def _parse_files_until_found(
        self, words: Words, parsed_values: set[Words], query: _FileQuery
    ) -> bool:
        """Parse the files that `query` selects until `words` are in `parsed_values`."""
        if words not in parsed_values and (query, words) not in self._results:
            names = (name for search in self._searches for name in query(search, words))
            self._results[query, words] = any(
                words in parsed_values for _ in map(self._parse_file, names)
            )
        return words in parsed_values

    def _parse_file(self, name: str) -> bytes:
        """Index the literals of a file once, and return their words with a line for each."""
        if name in self._literal_words_by_file:
            return self._literal_words_by_file[name]
        lines = []
        literals = extract_literals(name, decode_source(read_source_file(self._root, name)))
        for text, kind in {(literal.text, literal.kind) for literal in literals}:
            words = split_words(text)
            if kind == "identifier":
                self._identifiers.add(words)
                continue
            lines.append(_join_words(words))
            # The placeholders' names are included, because the literal may be sent unformatted.
            self._phrases.update(iter_phrases(words))
            if len(words) < PHRASE_WORD_COUNT:
                self._short_fragments.add(words)
            self._short_fragments.update(
                fragment for fragment in split_fragments(text) if len(fragment) < PHRASE_WORD_COUNT
            )
        return self._literal_words_by_file.setdefault(name, b"\n".join(lines))


def _join_words(words: Words) -> bytes:
    return f" {' '.join(words)} ".encode()
