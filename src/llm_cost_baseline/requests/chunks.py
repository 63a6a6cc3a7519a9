"""Division of a part's text into chunks, at whose ends two texts may diverge."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from llm_cost_baseline.records.request import (
    Chunk,
    Volatility,
)
from llm_cost_baseline.requests.digests import encode_utf8
from llm_cost_baseline.requests.masks import (
    SLOW_CHANGING_KINDS,
    Span,
    get_placeholder,
)

# A shared prefix ends at the first differing value, which is nearly always among the first few.
_MAX_VALUE_CHUNKS = 32
# Text is chunked by paragraph, and longer paragraphs by line and sentence. This length is about the
# 128 tokens by which automatic caches advance.
MAX_CHUNK_CHARACTERS = 512
_SENTENCE = re.compile(r"[^\n.]*(?:[\n.]|$)")
_VALUE_KINDS: Mapping[str, Volatility] = {"path": "path", "clock": "clock", "epoch": "clock"}


def split_into_chunks(
    text: str,
    spans: Sequence[Span],
    tokens_per_character: float,
    split_text: Callable[[str], Iterable[str]] | None,
) -> Iterator[Chunk]:
    """Yield a chunk at each boundary that `split_text` finds, and before each volatile value."""
    checksum = length = offset = value_count = 0
    for start, end, kind in (*spans, Span(len(text), len(text), "")):
        literal_text = text[offset:start]
        for segment in split_text(literal_text) if split_text else (literal_text,):
            checksum, length = zlib.crc32(encode_utf8(segment), checksum), length + len(segment)
            if split_text and segment.endswith(("\n", ".")):
                yield Chunk(checksum, round(length * tokens_per_character))
        if not kind:
            return
        value, offset = text[start:end], end
        placeholder = get_placeholder(value, kind)
        if (
            kind not in SLOW_CHANGING_KINDS
            and (value_count := value_count + 1) <= _MAX_VALUE_CHUNKS
        ):
            yield Chunk(
                checksum, round(length * tokens_per_character), start, _VALUE_KINDS.get(kind, "id")
            )
        checksum = zlib.crc32(
            encode_utf8(placeholder if kind in SLOW_CHANGING_KINDS else value), checksum
        )
        length += len(placeholder)


def split_paragraphs(text: str) -> list[str]:
    *complete_paragraphs, last = text.split("\n\n")
    return [*(f"{paragraph}\n\n" for paragraph in complete_paragraphs), last]


def split_long_paragraphs(text: str) -> Iterator[str]:
    """Yield each paragraph of `text`, or its sentences if it exceeds `MAX_CHUNK_CHARACTERS`."""
    for paragraph in split_paragraphs(text):
        yield from (
            _SENTENCE.findall(paragraph) if len(paragraph) > MAX_CHUNK_CHARACTERS else (paragraph,)
        )
