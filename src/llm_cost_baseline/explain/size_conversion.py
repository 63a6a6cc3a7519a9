"""Conversion of token counts from one model's tokenizer and request layout to another's.

A baseline stores a part's tokens and words, not its text. So `requests.sizes` sizes two samples of
each kind of part on both models, one of prose and one of data, and a part is converted as the
mixture of the two that has its tokens per word.
"""

import json
from functools import lru_cache
from typing import NamedTuple

from llm_cost_baseline.providers.media import estimate_media
from llm_cost_baseline.records.parsed_request import Block, BlockKind, ParsedRequest, Section
from llm_cost_baseline.records.request import Part, PartKind, Request
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from llm_cost_baseline.requests.sizes import (
    estimate_block_tokens,
    estimate_hidden_tokens,
    estimate_text_tokens,
)

# The samples repeat, so that rounding to whole tokens does not affect a ratio.
_PROSE = 10 * (
    "You answer questions for the customers of an online shop. Read the whole conversation before "
    "you reply, and use only the information that it contains. If a delivery is more than 5 days "
    "late, apologise and offer a replacement or a refund.\n"
    "Never promise a date that the carrier has not confirmed. When you are not sure what the "
    "customer needs, ask one short question and wait for the answer.\n\n"
)
_DATA = json.dumps(
    [
        {"order_id": f"A-{1041 + 37 * index}", "status": "in transit", "total": 19.5 * index}
        | {"updated": "2025-03-14", "note": "Left at the depot", "tags": ["gift", "express"]}
        for index in range(20)
    ]
)
_FIELDS = {
    f"{name}_{suffix}": schema
    for suffix in ("before", "after", "filter", "default")
    for name, schema in {
        "customer": {"type": "string", "description": "The full name"},
        "limit": {"type": "integer"},
        "status": {"type": "string", "enum": ["open", "closed"]},
    }.items()
}
# A definition's prose is in its fields, whose syntax only some models render as JSON.
_DESCRIBED_FIELDS = {
    f"field_{index}": {"type": "string", "description": sentence}
    for index, sentence in enumerate(_PROSE.split(". "))
}
# The section, kind and role of the block that each kind of part comes from.
_BLOCK_FIELDS: dict[PartKind, tuple[Section, BlockKind, str]] = {
    "tool": ("tools", "tool", ""),
    "schema": ("system", "schema", ""),
    "system": ("system", "text", "system"),
    "response_text": ("messages", "text", "assistant"),
    "tool_call": ("messages", "tool_use", "assistant"),
    "tool_result": ("messages", "tool_result", "user"),
    "user_text": ("messages", "text", "user"),
}
_IMAGE = {"type": "image", "source": {"type": "url", "url": "image.png"}}
_DOCUMENT = {"type": "document", "source": {"type": "url", "url": "document.pdf"}}
# A document with more tokens per word is a file, whose words are only those of its reference.
_MAX_TEXT_TOKENS_PER_WORD = 10


class _SampleSizes(NamedTuple):
    """The tokens of one kind of part on one model."""

    framing_tokens: int
    prose_tokens_per_word: float
    data_tokens_per_word: float


@lru_cache(maxsize=256)
def compute_text_token_ratio(source_model: str, target_model: str) -> float:
    """Return the tokens of prose on `target_model` for each token on `source_model`."""
    return estimate_text_tokens(_PROSE, target_model) / estimate_text_tokens(_PROSE, source_model)


def is_media_part(part: Part) -> bool:
    """Return whether the size of `part` comes from an image or a file instead of from text."""
    is_file = part.token_count > _MAX_TEXT_TOKENS_PER_WORD * part.word_count
    return part.kind == "image" or (part.kind == "other" and is_file)


def convert_part_tokens(part: Part, source_model: str, target_model: str) -> float:
    """Return the token count on `target_model` of `part`, which was sized on `source_model`."""
    models = source_model, target_model
    if part.kind == "server_tool":
        block = Block("tools", "", -1, "", "server_tool", "", name=part.name)
        source_tokens, target_tokens = (estimate_block_tokens(block, model) for model in models)
        return max(part.token_count + target_tokens - source_tokens, 0)
    if is_media_part(part):
        sample = _IMAGE if part.kind == "image" else _DOCUMENT
        source_tokens, target_tokens = (estimate_media(sample, model).tokens for model in models)
        return part.token_count * target_tokens / (source_tokens or 1)
    if part.kind in ("thinking", "cache_partition") or not (part.token_count or part.word_count):
        return part.token_count * compute_text_token_ratio(*models)
    kind = part.kind if part.kind in _BLOCK_FIELDS else "user_text"
    source, target = (_measure_samples(kind, model) for model in models)
    if source == target:
        return part.token_count
    content_tokens = max(part.token_count - source.framing_tokens, 0)
    density_range = source.data_tokens_per_word - source.prose_tokens_per_word
    if density_range <= 0:
        # The source does not bill this kind of part, so only the word count shows its size.
        return target.framing_tokens + part.word_count * _interpolate_density(target, 0.5)
    excess_density = content_tokens / (part.word_count or 1) - source.prose_tokens_per_word
    data_share = min(max(excess_density / density_range, 0), 1)
    ratio = _interpolate_density(target, data_share) / _interpolate_density(source, data_share)
    return target.framing_tokens + content_tokens * ratio


def convert_hidden_tokens(request: Request, source_model: str, target_model: str) -> int:
    """Return the tokens that `target_model` adds to `request`, such as its prompt for tools."""
    has_tools = any(part.kind in ("tool", "server_tool") for part in request.instructions)
    blocks = (Block("tools", "", -1, "", "tool", ""),) if has_tools else ()

    def estimate_tokens(model: str, api: str) -> int:
        settings = dict(request.settings)
        return estimate_hidden_tokens(
            ParsedRequest(PricingKey(model), request.caching, blocks, settings, api=api)
        )

    # A baseline does not store the wire format, so it is inferred from the stored count.
    api = min(
        ("chat", "responses", "text"),
        key=lambda api: abs(estimate_tokens(source_model, api) - request.hidden_token_count),
    )
    api = api if request.caching == "none" or api != "text" else "chat"
    growth = estimate_tokens(target_model, api) - estimate_tokens(source_model, api)
    return max(request.hidden_token_count + growth, 0)


def _interpolate_density(sizes: _SampleSizes, data_share: float) -> float:
    """Return the tokens per word of a part in which `data_share` of the words are data."""
    return sizes.prose_tokens_per_word * (1 - data_share) + sizes.data_tokens_per_word * data_share


@lru_cache(maxsize=1024)
def _measure_samples(kind: PartKind, model: str) -> _SampleSizes:
    section, block_kind, role = _BLOCK_FIELDS[kind]
    texts: tuple[str, ...] = ("", _PROSE, _DATA)
    if kind in ("tool", "schema"):
        definitions: tuple[object, ...] = (
            {},
            {"type": "object", "properties": _DESCRIBED_FIELDS},
            {"type": "object", "properties": _FIELDS},
        )
        texts = tuple(map(json.dumps, definitions))
    elif kind == "tool_call":
        texts = ("{}", json.dumps({"text": _PROSE}), _DATA)
    blocks = [
        Block(section, "", 0, role, block_kind, text, is_first_in_message=True) for text in texts
    ]
    request = ParsedRequest(PricingKey(model), "none", tuple(blocks), {})
    fingerprinter = RequestFingerprinter()
    empty, prose, data = (
        fingerprinter.fingerprint_request(request._replace(blocks=(block,))).request.parts[0]
        for block in blocks
    )
    return _SampleSizes(
        empty.token_count,
        (prose.token_count - empty.token_count) / prose.word_count,
        (data.token_count - empty.token_count) / data.word_count,
    )
