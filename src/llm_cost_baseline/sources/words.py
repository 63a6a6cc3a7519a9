"""Splitting of text into lower-case words, without punctuation and backslash escapes.

A prompt has the same words however it is quoted, wrapped, indented or encoded as JSON.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import AnyStr, NamedTuple, TypeAlias

Words: TypeAlias = tuple[str, ...]

# A shorter run of equal words is coincidental, unless it is a whole literal.
PHRASE_WORD_COUNT = 5

_ESCAPE = re.compile(r"\\\\*+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
_ESCAPE_BYTES = re.compile(_ESCAPE.pattern.encode())
# Thai, Japanese and Chinese have no spaces, so each of their letters counts as a word.
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED_SCRIPTS}]+|[^\W_]")


class LocatedWord(NamedTuple):
    """A word, and its character offsets in the original text."""

    word: str
    start: int
    end: int
    # The normalized text between the previous word and this one.
    separator: str


def split_words(text: str) -> Words:
    text = _normalize_text(text)
    if text.isascii():  # Several times faster than the regular expression.
        return tuple(text.encode().translate(_build_translation_table(b"")).decode().split())
    return tuple(_WORD.findall(text))


def locate_words(text: str) -> list[LocatedWord]:
    """Return the words of `split_words(text)` with their offsets in `text`."""
    offsets: list[int] = []
    position = 0
    for escape in _ESCAPE.finditer(text):
        offsets += range(position, escape.start() + 1)
        position = escape.end()
    offsets += range(position, len(text) + 1)
    normalized_text = _normalize_text(text)
    words, previous_end = [], 0
    for match in _WORD.finditer(normalized_text):
        start, end = match.span()
        separator = normalized_text[previous_end:start]
        words.append(LocatedWord(match[0], offsets[start], offsets[end], separator))
        previous_end = end
    return words


def blank_punctuation(content: bytes, delimiters: bytes) -> bytes:
    """Return the words of the UTF-8 `content` with whitespace between them, at a high speed.

    Each of the ASCII characters `delimiters` becomes a tab, and other punctuation a space.
    """
    if b"\\" in content:
        content = _ESCAPE_BYTES.sub(lambda escape: _decode_escape_bytes(escape[0]), content)
    content = content.translate(_build_translation_table(delimiters))
    if content.isascii():
        return content
    # Splitting at tabs first confines the slow regular expression to the pieces that need it.
    return b"\t".join(
        piece if piece.isascii() else _blank_non_ascii_punctuation(piece)
        for piece in content.split(b"\t")
    )


def iter_phrases(words: Sequence[AnyStr]) -> Iterator[tuple[AnyStr, ...]]:
    """Yield each run of PHRASE_WORD_COUNT consecutive `words`."""
    return zip(*(words[start:] for start in range(PHRASE_WORD_COUNT)), strict=False)


def _normalize_text(text: str) -> str:
    """Return `text` in lower case, with its backslash escapes decoded."""
    # U+0130 is the only letter whose lower case is longer, which would shift offsets.
    return _ESCAPE.sub(_decode_escape, text).replace("\u0130", "i").lower()


def _decode_escape(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code, 16)) if code else "\n"


@lru_cache(maxsize=4096)
def _decode_escape_bytes(escape: bytes) -> bytes:
    return _ESCAPE.sub(_decode_escape, escape.decode()).encode(errors="replace")


def _blank_non_ascii_punctuation(content: bytes) -> bytes:
    return " ".join(split_words(content.decode(errors="replace"))).encode()


@cache
def _build_translation_table(delimiters: bytes) -> bytes:
    return bytes(
        byte if byte > 127 or chr(byte).isalnum() else 9 if byte in delimiters else 32
        for byte in range(256)
    ).lower()
