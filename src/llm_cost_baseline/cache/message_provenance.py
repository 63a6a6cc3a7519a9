"""Detection of test input and generated values that newly enter the messages that tests share.

A prompt may be in the first user message. Unlike a system prompt, such a message is expected to
hold test input, so only the text that the tests share is judged.
"""

from collections.abc import Hashable, Mapping, Sequence

from llm_cost_baseline.cache.occurrence import Occurrence
from llm_cost_baseline.cache.provenance import OriginFinder
from llm_cost_baseline.providers.cache_rules import SMALLEST_CACHED_PREFIX_TOKENS
from llm_cost_baseline.records.request import Part, Request, TextOrigin, get_digests

# The token offset of each origin in a message's shared text, by `Part.get_shared_prefix_key`.
_OffsetsByPrefix = dict[Hashable, dict[TextOrigin, int]]


def mark_new_message_inputs(
    occurrences: Sequence[Occurrence], find_origins: OriginFinder
) -> list[Occurrence]:
    """Return `occurrences` with the origins of shared messages, and any "input" volatility."""
    searched: _OffsetsByPrefix = {}
    return [_mark_request(o, find_origins, searched) if o.call else o for o in occurrences]


def _mark_request(
    occurrence: Occurrence, find_origins: OriginFinder, searched: _OffsetsByPrefix
) -> Occurrence:
    request, before = occurrence.request, occurrence.before
    old_messages, shared_messages = before.messages if before else (), _list_shared(request)
    was_input = next((part for part in old_messages if part.volatility == "input"), None)
    if not shared_messages and not was_input:
        return occurrence
    old_shared, messages = _list_shared(before) if before else [], list(request.messages)
    if was_input and was_input.digest in get_digests(request.messages):
        # An unchanged part needs no search, and nothing after it is read.
        stored = {part.digest: part for part in old_messages if part.origins is not None}
        messages = [stored.get(part.digest, part) for part in messages]
        return occurrence.replace_parts((*request.instructions, *messages))
    known = {part.get_shared_prefix_key(): part.origins for part in old_shared}
    for index, part in enumerate(shared_messages):
        key = part.get_shared_prefix_key()
        metadata = occurrence.part_metadata[len(request.instructions) + index]
        needs_search = known.get(key) is None and key not in searched
        if needs_search and (origins := find_origins(part, metadata)):
            searched[key] = _select_shared_offsets(part, origins.offsets, origins.text_length)
        found = tuple(sorted(searched[key])) if key in searched else None
        messages[index] = part._replace(origins=known.get(key) or found)
    new_origins = _select_new_origins(messages, old_shared, was_input is not None)
    # A marked block is read whole. Elsewhere the offset is only an estimate of what is lost.
    max_position = sum(part.shared_token_count for part in old_shared) / 2
    position, old_digests = 0, get_digests(old_messages)
    for index, part in enumerate(shared_messages):
        offsets = searched.get(part.get_shared_prefix_key(), {})
        offset = min((offsets[origin] for origin in new_origins & offsets.keys()), default=None)
        if offset is not None and part.digest not in old_digests:
            if was_input or request.caching == "marked" or position + offset < max_position:
                messages[index] = messages[index]._replace(
                    volatility="input", shared_token_count=offset
                )
            break
        position += part.token_count
    return occurrence.replace_parts((*request.instructions, *messages))


def _list_shared(request: Request) -> list[Part]:
    """Return the leading messages that runs share, or none if they are too short to cache."""
    shared = []
    for part in request.messages:
        shared += [part] if part.shared_token_count and not part.volatility else []
        if part.ends_shared_prefix:
            break
    token_count = sum(part.shared_token_count for part in shared)
    return shared if token_count >= SMALLEST_CACHED_PREFIX_TOKENS else []


def _select_shared_offsets(
    part: Part, offsets: Mapping[TextOrigin, int], text_length: int
) -> dict[TextOrigin, int]:
    """Convert character `offsets` to tokens, and keep those that are surely in the shared text."""
    end = part.shared_token_count / 2 if part.ends_shared_prefix else part.token_count
    scaled = {name: part.token_count * n // (text_length or 1) for name, n in offsets.items()}
    return {name: offset for name, offset in scaled.items() if offset < end}


def _select_new_origins(
    messages: Sequence[Part], old_shared: Sequence[Part], was_input: bool
) -> set[TextOrigin]:
    """Return the origins that end sharing: those that the baseline's shared messages lacked."""
    is_comparable = old_shared and all(part.origins is not None for part in old_shared)
    if not any("application" in (part.origins or ()) for part in messages):
        return set()
    new_origins: set[TextOrigin] = {"generated", "tests"} if was_input or is_comparable else set()
    return new_origins.difference(*(part.origins or () for part in old_shared))
