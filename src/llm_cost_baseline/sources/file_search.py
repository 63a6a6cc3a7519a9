"""Word-sequence search in the raw content of files, which selects the few that need parsing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from llm_cost_baseline.sources.files import decode_source, read_source_file
from llm_cost_baseline.sources.words import Words, blank_punctuation, iter_phrases

# Building the inverted index takes about as long as this many scans for one word.
MAX_SCAN_COUNT = 25
# The limit on the bytes scanned for fragments, which takes a few seconds. Only a long text from
# outside a very large project reaches it, where a match of a few words would be a coincidence.
MAX_FRAGMENT_SCAN_BYTES = 2 * 2**30
# The characters that can end a literal's text: a quote or a placeholder, and in other files also
# the end of a line or of an unquoted scalar.
_QUOTED_DELIMITERS = b"\"'{}%$"
_UNQUOTED_DELIMITERS = _QUOTED_DELIMITERS + b"\n#,:=[]"
# The prefix of an implicitly concatenated f-string is not a word.
_WORD_SEPARATOR = rb"\s++(?:f\t\s*+)*"
# Between a delimiter and the next fragment: nothing, or the rest of a `%` placeholder.
_GAP_BEFORE_FRAGMENT = re.compile(rb" *+|(?: [\w ]{1,40} )?[sdrf] +")
_WORD_END, _FRAGMENT_END = rb"(?!\S)", rb"(?= *+(?:\t|\Z))"
_AFTER_DEFINED_NAME = r"\s*+(?:[-+*/|&%^@<>]*+=|[(\[:,)\]#\\]|in\b)"


class FileSearch:
    """The words of the files `names` under `root`. No file is read before the first query."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self._root = root
        self._names = names
        self._file_ids_by_word: dict[str, frozenset[int]] = {}
        self._scanned_bytes = self._fragment_scan_bytes = 0

    def iter_files_with_sequence(self, words: Words) -> Iterator[str]:
        """Yield the name of each file in which `words` are consecutive."""
        for name, matches in self._iter_file_matches(words, _WORD_END):
            if next(matches, None):
                yield name

    def iter_files_with_fragment(self, words: Words) -> Iterator[str]:
        """Yield the name of each file in which `words` may be a whole fragment of a literal."""
        if self._fragment_scan_bytes > MAX_FRAGMENT_SCAN_BYTES:
            return
        is_number = words[-1].isdigit()  # It needs no quotes.
        scanned_before = self._scanned_bytes
        end = _WORD_END if is_number else _FRAGMENT_END
        for name, matches in self._iter_file_matches(words, end):
            if any(is_number or _follows_delimiter(match) for match in matches):
                self._fragment_scan_bytes += self._scanned_bytes - scanned_before
                scanned_before = self._scanned_bytes
                yield name
        self._fragment_scan_bytes += self._scanned_bytes - scanned_before

    def iter_file_phrases(self, phrases: Collection[Words]) -> Iterator[tuple[str, set[Words]]]:
        """Yield each file that has any of `phrases`, with those it has, in one pass over all."""
        encoded = {tuple(word.encode() for word in phrase): phrase for phrase in phrases}
        # Five consecutive words include one of the file's non-overlapping triples.
        triples = {phrase[start : start + 3] for phrase in encoded for start in range(3)}
        for name, content in zip(self._names, self._contents, strict=True):
            words = content.replace(b" f\t", b" ").split()
            if not triples.isdisjoint(zip(*[iter(words)] * 3, strict=False)) and (
                matches := encoded.keys() & iter_phrases(words)
            ):
                yield name, {encoded[match] for match in matches}

    def iter_files_with_identifier(self, words: Words) -> Iterator[str]:
        """Yield the name of each Python file that may define the identifier with `words`."""
        pattern = re.compile(rf"{'_+'.join(words)}_*+(?!\w){_AFTER_DEFINED_NAME}")
        for name in self.iter_files_with_sequence(words):
            if name.lower().endswith(".py") and (
                not "".join(words).isascii()  # Other scripts have words without a separator.
                or pattern.search(decode_source(read_source_file(self._root, name).lower()))
            ):
                yield name

    def _iter_file_matches(
        self, words: Words, end: bytes
    ) -> Iterator[tuple[str, Iterator[re.Match[bytes]]]]:
        file_ids = self._find_files_with_each_word(words)
        if end == _FRAGMENT_END and len(self._file_ids_by_word) > MAX_SCAN_COUNT:
            # A common word is in every file, but it ends a literal in few.
            file_ids &= self._file_ids_by_final_word.get(words[-1].encode(), set())
        if file_ids:
            first, *others = (word.encode() for word in words)
            # The lookbehind follows the first word, because a literal prefix makes the search fast.
            sequence = _WORD_SEPARATOR.join([rb"%b(?<!\S%b)" % (first, first), *others])
            pattern = re.compile(sequence + end)
            # The smallest first, because a query ends with the first file that parses to a match.
            for file_id in sorted(file_ids, key=lambda each: (len(self._contents[each]), each)):
                self._scanned_bytes += len(self._contents[file_id])
                yield self._names[file_id], pattern.finditer(self._contents[file_id])

    def _find_files_with_each_word(self, words: Words) -> frozenset[int]:
        """Return a superset of the ids of the files that contain all of `words`."""
        known = self._file_ids_by_word
        if len(known) >= MAX_SCAN_COUNT:
            for word in set(words).difference(known):
                known[word] = frozenset(self._inverted_index.get(word.encode(), ()))
        elif not any(len(known[word]) < len(self._names) / 2 for word in words if word in known):
            longest_word = max(words, key=lambda word: (word not in known, len(word)))
            known[longest_word] = known.get(longest_word) or self._scan_for_word(longest_word)
        return frozenset.intersection(*sorted((known[w] for w in words if w in known), key=len))

    def _scan_for_word(self, word: str) -> frozenset[int]:
        substring = word.encode()
        self._scanned_bytes += sum(map(len, self._contents))
        return frozenset(
            file_id for file_id, content in enumerate(self._contents) if substring in content
        )

    @cached_property
    def _contents(self) -> list[bytes]:
        """The words of each file, with a tab for each character that may end a literal."""
        return [
            blank_punctuation(
                read_source_file(self._root, name),
                _QUOTED_DELIMITERS if name.endswith((".py", ".json")) else _UNQUOTED_DELIMITERS,
            )
            for name in self._names
        ]

    @cached_property
    def _inverted_index(self) -> dict[bytes, list[int]]:
        file_ids = defaultdict(list)
        for file_id, content in enumerate(self._contents):
            for word in set(content.split()):
                file_ids[word].append(file_id)
        return file_ids

    @cached_property
    def _file_ids_by_final_word(self) -> dict[bytes, set[int]]:
        """The files in which each word is the last one before a delimiter."""
        file_ids = defaultdict(set)
        for file_id, content in enumerate(self._contents):
            for piece in set(content.split(b"\t")):
                for word in piece.rsplit(maxsplit=1)[-1:]:
                    file_ids[word].add(file_id)
        return file_ids


def _follows_delimiter(match: re.Match[bytes]) -> bool:
    content, start = match.string, match.start()
    return bool(_GAP_BEFORE_FRAGMENT.fullmatch(content, content.rfind(b"\t", 0, start) + 1, start))
