"""The text that describes a part of a request in baselines and run files."""

import re
from functools import lru_cache
from typing import cast, get_args

from llm_cost_baseline.records.request import (
    INSTRUCTION_KINDS,
    Part,
    PartKind,
    SharedPrefix,
    TextOrigin,
    ValueLifetime,
    Volatility,
)

_LIFETIME_TEXTS: dict[ValueLifetime, str] = {
    "call": "new value per call",
    "test": "new value per test",
    "process": "new value per process",
    "constant": "constant",
}
_LIFETIMES = {text: lifetime for lifetime, text in _LIFETIME_TEXTS.items()}
_ORIGIN = "|".join(get_args(TextOrigin))
_DESCRIPTION = re.compile(
    r"(?P<tokens>\d{1,12}) tokens, (?P<words>\d{1,12}) words, digest (?P<digest>[0-9a-f]{12})"
    r"(?:, word order (?P<order>[0-9a-f]{4}))?"
    r"(?:, (?P<shared>\d{1,12}|all) tokens shared)?"
    r"(?:, common prefix (?P<prefix>[0-9a-f]{8}) of (?P<prefix_tokens>\d{1,12}) tokens)?"
    rf"(?:, varies by (?P<volatility>{'|'.join(filter(None, get_args(Volatility)))}))?"
    rf"(?:, (?P<lifetime>{'|'.join(_LIFETIMES)}))?"
    rf"(?:, from (?P<origins>nowhere|(?:{_ORIGIN})(?: and (?:{_ORIGIN})){{0,3}}))?"
    r"(?:, asks for length (?P<length>[+-]\d{1,4}|unknown))?"
    r"(?:, asks for (?P<requested_words>\d{1,12}) words)?"
    r"(?P<unknown_size>, size unknown)?"
)
# A file stores only a part's name, which implies its kind. The first matching pattern applies.
_KINDS: tuple[tuple[str, PartKind], ...] = (
    (r"prompt_cache_key|route", "cache_partition"),
    (r"tool .*", "tool"),
    (r"server tool .*", "server_tool"),
    (r"output schema", "schema"),
    (r"system\[\d+\]", "system"),
    (r"call of .*", "tool_call"),
    (r"result of .*", "tool_result"),
    (r"thinking", "thinking"),
    (r"user message", "user_text"),
    (r"assistant message", "response_text"),
    (r"(system|developer) message", "instruction_text"),
    (r".* image", "image"),
)


def serialize_part_description(part: Part) -> str:
    """Return everything about `part` except its name."""
    items = [f"{part.token_count} tokens, {part.word_count} words, digest {part.digest}"]
    if part.word_order_digest:
        items.append(f"word order {part.word_order_digest}")
    if part.shared_token_count != (part.token_count if part.is_instruction else 0):
        is_whole = part.shared_token_count == part.token_count
        items.append(f"{'all' if is_whole else part.shared_token_count} tokens shared")
    if prefix := part.common_prefix:
        items.append(f"common prefix {prefix.checksum:08x} of {prefix.token_count} tokens")
    if part.volatility:
        items.append(f"varies by {part.volatility}")
    if part.value_lifetime:
        items.append(_LIFETIME_TEXTS[part.value_lifetime])
    if part.origins is not None:
        items.append(f"from {' and '.join(part.origins) or 'nowhere'}")
    if part.length_score != 0:
        score = "unknown" if part.length_score is None else f"{part.length_score:+}"
        items.append(f"asks for length {score}")
    if part.requested_word_count:
        items.append(f"asks for {part.requested_word_count} words")
    return ", ".join(items) + ", size unknown" * part.has_unknown_size


# A run file and its baseline describe mostly the same parts.
@lru_cache(maxsize=2**16)
def parse_part(name: str, description: str) -> Part:
    """Parse a `description` from `serialize_part_description`. Raise ValueError if invalid."""
    if not (match := _DESCRIPTION.fullmatch(description)):
        raise ValueError(f"{description[:100]!r} does not describe a part")
    kind, token_count = _parse_kind(name), int(match["tokens"])
    shared = match["shared"] or ("all" if kind in INSTRUCTION_KINDS else "0")
    prefix = None
    if match["prefix"]:
        prefix = SharedPrefix(int(match["prefix"], 16), int(match["prefix_tokens"]))
    return Part(
        kind=kind,
        name=name,
        digest=match["digest"],
        token_count=token_count,
        word_count=int(match["words"]),
        shared_token_count=token_count if shared == "all" else int(shared),
        common_prefix=prefix,
        volatility=cast(Volatility, match["volatility"] or ""),
        value_lifetime=_LIFETIMES.get(match["lifetime"], ""),
        word_order_digest=match["order"] or "",
        origins=tuple(re.findall(_ORIGIN, match["origins"])) if match["origins"] else None,
        length_score=None if match["length"] == "unknown" else int(match["length"] or 0),
        requested_word_count=int(match["requested_words"] or 0),
        has_unknown_size=bool(match["unknown_size"]),
    )


@lru_cache(maxsize=1024)
def _parse_kind(name: str) -> PartKind:
    return next((kind for regex, kind in _KINDS if re.fullmatch(regex, name, re.DOTALL)), "other")
