"""A hunk as words, and the number of words that it adds to a prompt."""

import re
from collections.abc import Container, Iterable
from os.path import commonprefix
from typing import NamedTuple

from llm_cost_baseline.sources.diffs import Hunk
from llm_cost_baseline.sources.words import PHRASE_WORD_COUNT, Words, iter_phrases, split_words

_COMMENT_LINE = re.compile(r"^#.*", re.MULTILINE)
# Fewer words occur in any prompt.
_MIN_WHOLE_EDIT_WORDS = 3
_POSITIVE_INTEGER = re.compile(r"[1-9][0-9]{0,8}")


class TextEdit(NamedTuple):
    """The words that a hunk replaces, and one phrase on each side of them."""

    hunk: Hunk
    removed: Words
    added: Words
    preceding: Words
    following: Words
    # All the words of the added lines.
    line_words: Words

    @classmethod
    def from_hunk(cls, hunk: Hunk) -> "TextEdit":
        texts = hunk.removed_text, hunk.added_text, hunk.preceding_text, hunk.following_text
        removed, added, preceding, following = (
            split_words(_COMMENT_LINE.sub("", text) if hunk.file.endswith(".py") else text)
            for text in texts
        )
        start = _count_common_words(removed, added)
        suffix_length = _count_common_words(removed[start:][::-1], added[start:][::-1])
        end = len(added) - suffix_length
        return cls(
            hunk,
            removed[start : len(removed) - suffix_length],
            added[start:end],
            (preceding + added[:start])[-PHRASE_WORD_COUNT:],
            (added[end:] + following)[:PHRASE_WORD_COUNT],
            added,
        )

    def count_added_words_in(self, phrases: Container[Words]) -> int:
        """Return how many of the added words are in a prompt that has `phrases`."""
        if self.added in phrases or self.line_words in phrases:
            return len(self.added)  # Too short for a phrase, and whole.
        start, covered = len(self.preceding), set[int]()
        for index, phrase in enumerate(iter_phrases(self.preceding + self.added + self.following)):
            if phrase in phrases:
                covered.update(range(index, index + PHRASE_WORD_COUNT))
        return len(covered.intersection(range(start, start + len(self.added))))

    def measure_growth(self, phrases: Container[Words]) -> int | None:
        """Return the net words added to a prompt that has `phrases`, or None for another text."""
        added_count = self.count_added_words_in(phrases)
        is_adjacent = self.preceding in phrases or self.following in phrases
        # An edit without words, such as new line breaks, is in the prompt if its lines are.
        if added_count or (not self.added and is_adjacent):
            return added_count - len(self.removed)
        return None

    def is_inside(self, phrases: Container[Words]) -> bool:
        """Return whether a prompt that has `phrases` continues on both sides of the edit."""
        return self.preceding in phrases and self.following in phrases

    def list_number_ratios(self) -> list[float]:
        """Return new over old for each changed integer, or [] if any other word changed."""
        if len(self.removed) != len(self.added):
            return []
        pairs = [
            (old, new) for old, new in zip(self.removed, self.added, strict=True) if old != new
        ]
        if not all(_POSITIVE_INTEGER.fullmatch(word) for pair in pairs for word in pair):
            return []
        return [int(new) / int(old) for old, new in pairs]

    def list_old_phrases(self) -> list[Words]:
        return list(iter_phrases(self.preceding + self.removed + self.following))


def build_phrase_set(text: str) -> set[Words]:
    """Return the phrases of `text`, and the shorter word sequences that can match a whole edit."""
    words = split_words(text)
    lengths = range(_MIN_WHOLE_EDIT_WORDS, PHRASE_WORD_COUNT + 1)
    return {words[i : i + n] for n in lengths for i in range(len(words) - n + 1)}


def build_text_edits(hunks: Iterable[Hunk]) -> list[TextEdit]:
    """Return an edit for each hunk, or for each of its lines if it replaces them one for one."""
    edits = []
    for hunk in hunks:
        removed, added = hunk.removed_text.split("\n"), hunk.added_text.split("\n")
        if len(removed) != len(added) or hunk.file.endswith(".py"):
            edits.append(TextEdit.from_hunk(hunk))
            continue
        lines = [hunk.preceding_text, *added, hunk.following_text]
        for index, texts in enumerate(zip(removed, added, lines, lines[2:], strict=False)):
            line_numbers = hunk.line_numbers[index : index + 1]
            edits.append(TextEdit.from_hunk(Hunk(hunk.file, line_numbers, *texts)))
    return edits


def _count_common_words(first: Words, second: Words) -> int:
    return len(commonprefix([first, second]))  # noqa: RUF071 (words, not paths)
