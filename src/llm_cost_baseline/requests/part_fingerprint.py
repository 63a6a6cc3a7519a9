"""Conversion of one block of a request to a part: its name, digest, size and metadata."""

import json
import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from llm_cost_baseline.records.parsed_request import Block
from llm_cost_baseline.records.request import (
    PROMPT_TEXT_KINDS,
    Chunk,
    Part,
    PartKind,
    PartMetadata,
)
from llm_cost_baseline.requests.chunks import (
    MAX_CHUNK_CHARACTERS,
    split_into_chunks,
    split_long_paragraphs,
    split_paragraphs,
)
from llm_cost_baseline.requests.digests import PUNCTUATION, compute_part_digests, encode_utf8
from llm_cost_baseline.requests.length_requests import LengthRequests, measure_length_requests
from llm_cost_baseline.requests.masks import (
    SLOW_CHANGING_KINDS,
    find_volatile_spans,
    mask_spans,
)
from llm_cost_baseline.requests.sizes import estimate_block_tokens
from llm_cost_baseline.requests.timestamps import Timestamp, find_timestamps

_JSON_KINDS = ("tool", "server_tool", "schema", "tool_use")
_JSON_SYNTAX = re.compile(r'[{}\[\]":,]|\\n')
# These scripts have no spaces, and about two characters to a word.
_UNSPACED_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}")
# The symbols other than ASCII punctuation. The leading character set makes the search fast.
_SYMBOL = re.compile(r"[^ -~](?<![\w\s])")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{200}")
_BASE64_PROBE_COUNT = 8
_DEFINITION_NAME_TEMPLATES = {
    "tool": "tool {}",
    "server_tool": "server tool {}",
    "schema": "output schema",
}
_KINDS_BY_BLOCK_KIND: Mapping[str, PartKind] = {
    "tool": "tool",
    "server_tool": "server_tool",
    "schema": "schema",
    "tool_use": "tool_call",
    "tool_result": "tool_result",
    "thinking": "thinking",
    "image": "image",
}
_TEXT_KINDS_BY_ROLE: Mapping[str, PartKind] = {
    "user": "user_text",
    "assistant": "response_text",
    "model": "response_text",
    "system": "instruction_text",
    "developer": "instruction_text",
}
_MESSAGE_NAME_TEMPLATES = {
    "tool_use": "call of {}",
    "tool_result": "result of {}",
    "thinking": "thinking",
}


class FingerprintedPart(NamedTuple):
    """The data that is computed once for each distinct block."""

    part: Part
    metadata: PartMetadata
    timestamps: tuple[Timestamp, ...] = ()
    # A lower bound on the part's token count under any tokenizer.
    min_token_count: int = 0


def _get_part_kind(block: Block) -> PartKind:
    if block.section == "system" and block.kind not in _DEFINITION_NAME_TEMPLATES:
        return "system"
    if block.kind == "text":
        return _TEXT_KINDS_BY_ROLE.get(block.role, "other")
    return _KINDS_BY_BLOCK_KIND.get(block.kind, "other")


def get_part_name(block: Block, system_index: int) -> str:
    if block.kind in _DEFINITION_NAME_TEMPLATES:
        return _DEFINITION_NAME_TEMPLATES[block.kind].format(block.name or "unnamed")
    if block.section == "system":
        return f"system[{system_index}]"
    if block.kind in _MESSAGE_NAME_TEMPLATES:
        return _MESSAGE_NAME_TEMPLATES[block.kind].format(block.name or "a tool")
    role = "assistant" if block.role == "model" else block.role
    if role not in ("user", "assistant", "system", "developer"):
        role = "other"
    return f"{role} {'message' if block.kind == 'text' else block.kind}"


def fingerprint_block(block: Block, model: str, name: str) -> FingerprintedPart:
    text, is_json = block.text, block.kind in _JSON_KINDS
    spans = find_volatile_spans(text)
    masked_text = mask_spans(text, spans)
    token_count = estimate_block_tokens(block._replace(text=masked_text), model)
    # A block keeps its digest when it moves, so the label leaves out its index.
    label = f"{name.partition('[')[0]}\n{block.media_tokens}\n"
    canonical_text = masked_text
    if is_json or (block.kind == "tool_result" and masked_text.startswith("{")):
        canonical_text = _sort_json_keys(masked_text)
    digest, word_order_digest = compute_part_digests(
        label, canonical_text, is_instruction=block.section != "messages"
    )
    kind, length_requests = _get_part_kind(block), LengthRequests()
    if kind in PROMPT_TEXT_KINDS:
        length_requests = measure_length_requests(text, is_user_message=kind == "user_text")
    part = Part(
        kind=kind,
        length_score=length_requests.score,
        requested_word_count=length_requests.word_count,
        name=name,
        digest=digest,
        word_order_digest=word_order_digest,
        token_count=token_count,
        word_count=_count_words(_JSON_SYNTAX.sub(" ", masked_text) if is_json else masked_text),
        shared_token_count=0 if block.section == "messages" else token_count,
        has_unknown_size=block.has_unknown_size,
    )
    # Dates are masked here too, or a session that spans midnight would look volatile.
    date_spans = [span for span in spans if span.kind in SLOW_CHANGING_KINDS]
    cache_text, dates = mask_spans(text, date_spans), None
    if date_spans and part.is_instruction:
        date_text = "".join(text[start:end] for start, end, _ in date_spans)
        dates = date_spans[0].start, zlib.crc32(encode_utf8(date_text))
    value_spans = [span for span in spans if span.kind not in SLOW_CHANGING_KINDS]
    # Responses and tool results do not start with shared text, so they are not split.
    by_paragraph = (
        block.kind == "text" and not part.is_response and len(text) > MAX_CHUNK_CHARACTERS
    )
    # Only the first messages are split by sentence, because the cost recurs on every turn.
    split_text = split_long_paragraphs if block.message_index <= 1 else split_paragraphs
    tokens_per_character = (token_count - block.media_tokens) / (len(masked_text) or 1)
    chunks = (
        split_into_chunks(text, spans, tokens_per_character, split_text if by_paragraph else None)
        if value_spans or by_paragraph
        else ()
    )
    metadata = PartMetadata(
        checksum=zlib.crc32(encode_utf8(cache_text)),
        chunks=tuple(chunks),
        dates=dates,
        encoding="image" if block.kind == "image" else _detect_wasteful_encoding(text),
    )
    min_token_count = (
        0 if block.kind in ("thinking", "server_tool") else min(token_count, len(text) // 3)
    )
    return FingerprintedPart(part, metadata, find_timestamps(text, value_spans), min_token_count)


def fingerprint_cache_partition(name: str, value: str) -> FingerprintedPart:
    """Return a part with no tokens for a cache key or a route, which partitions the cache."""
    digest, _ = compute_part_digests(
        name, mask_spans(value, find_volatile_spans(value)), is_instruction=False
    )
    part = Part("cache_partition", name, digest, token_count=0, word_count=0)
    checksum = zlib.crc32(encode_utf8(value))
    return FingerprintedPart(
        part,
        PartMetadata(
            checksum, chunks=(Chunk(checksum=0, token_count=0, value_kind="id"),), text=value
        ),
    )


def _sort_json_keys(text: str) -> str:
    """Return `text` with the keys of its JSON object sorted, or unchanged if it has none."""
    head, brace, rest = text.partition("{")
    try:
        # The length is included, so that a change of indentation still changes the digest.
        return f"{head}{len(text)}{json.dumps(json.loads(brace + rest), sort_keys=True)}"
    except (ValueError, RecursionError):
        return text


def _count_words(text: str) -> int:
    if not text.isascii():
        text = _SYMBOL.sub("", _UNSPACED_WORD.sub(" w ", text))
    return len(encode_utf8(text).translate(None, PUNCTUATION).split())


def _detect_wasteful_encoding(text: str) -> str:
    """Return "base64", "indented" or "escaped" if `text` has that encoding, otherwise ""."""
    step = max(len(text) // _BASE64_PROBE_COUNT, 1)
    if any(_BASE64.match(text, start) for start in range(0, len(text) - 200, step)):
        return "base64"
    if '{\n  "' in text or '{\n    "' in text or '{\n\t"' in text:
        return "indented"
    return "escaped" if '\\":' in text or "\\u" in text else ""
