"""Splitting of text into phrases of four words, without punctuation and escapes.

A prompt has the same phrases however it is quoted, wrapped or indented, and on both sides of a
placeholder.
"""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import TypeAlias

Phrase: TypeAlias = tuple[bytes, ...]

PHRASE_WORDS = 4
# With more phrases, searching for their words takes longer than splitting the content.
MAX_SUBSTRING_SEARCH_PHRASES = 100

_ESCAPE = re.compile(rb"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_THREE_BYTE_CHARACTER = re.compile(rb"([\xe0-\xef][\x80-\xbf]{2})")
_PUNCTUATION_TO_SPACE = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)


def encode_text(text: str) -> bytes:
    return text.encode(errors="replace")


def split_words(content: bytes) -> list[bytes]:
    content = _ESCAPE.sub(_decode_escape, content.removeprefix(b"\xef\xbb\xbf"))
    for prefixed_quote in (b' f"', b" f'", b' r"', b" r'"):
        content = content.replace(prefixed_quote, b" ")
    if not content.isascii():
        content = b" ".join(_THREE_BYTE_CHARACTER.split(content))
    return content.translate(_PUNCTUATION_TO_SPACE).split()


class PhraseFinder:
    """A search for `phrases` in many files, most of which have none."""

    def __init__(self, phrases: Collection[Phrase]) -> None:
        self._phrases = set(phrases)
        # A file may escape other characters. The longest word is the likeliest to be absent.
        self._ascii_words = [
            sorted(filter(bytes.isascii, phrase), key=len, reverse=True) for phrase in phrases
        ]

    def find_phrases(self, content: bytes) -> set[Phrase]:
        has_word = cache(content.__contains__)
        if len(self._phrases) <= MAX_SUBSTRING_SEARCH_PHRASES and not any(
            all(map(has_word, words)) for words in self._ascii_words
        ):
            return set()
        return self._phrases.intersection(iter_phrases(split_words(content)))


def _decode_escape(escape: re.Match[bytes]) -> bytes:
    code = escape[1] or escape[2]
    return encode_text(chr(int(code, 16))) if code else b" "


def iter_phrases(words: list[bytes]) -> Iterator[Phrase]:
    return zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False)
