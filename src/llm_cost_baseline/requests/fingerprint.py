"""Conversion of a parsed request, which holds text, to a fingerprint of sizes and digests."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.records.parsed_request import STORED_SETTINGS, Block, ParsedRequest
from llm_cost_baseline.records.request import (
    Request,
    sum_digests,
)
from llm_cost_baseline.requests.context_edits import apply_context_edits
from llm_cost_baseline.requests.digests import compute_short_digest
from llm_cost_baseline.requests.masks import (
    CheckoutMask,
    find_volatile_spans,
    mask_spans,
)
from llm_cost_baseline.requests.part_fingerprint import (
    FingerprintedPart,
    fingerprint_block,
    fingerprint_cache_partition,
    get_part_name,
)
from llm_cost_baseline.requests.sizes import estimate_hidden_tokens

# Memory limits: the text whose fingerprints are cached, and the text kept for source search.
_MAX_CACHED_CHARACTERS = _MAX_TEXT_CHARACTERS = 64 * 2**20


class FingerprintedRequest(NamedTuple):
    """A request fingerprint, with a `FingerprintedPart` for each of its parts."""

    request: Request
    fingerprinted_parts: tuple[FingerprintedPart, ...]
    max_output_tokens: int | None = None


class RequestFingerprinter:
    """Fingerprints requests, digesting and sizing each distinct block only once.

    A conversation repeats its history on every turn, and a suite repeats its system prompts.
    """

    def __init__(self, root: Path | None = None) -> None:
        self._checkout_mask = CheckoutMask(root)
        self._part_cache: dict[tuple[Block, str], FingerprintedPart] = {}
        self._cached_character_count = 0
        self._texts_by_digest: dict[str, str] = {}
        self._text_character_count = 0

    def fingerprint_request(self, parsed_request: ParsedRequest) -> FingerprintedRequest:
        parsed_request = apply_context_edits(parsed_request)
        model, blocks = parsed_request.pricing_key.model, parsed_request.blocks
        cache_partitions = (
            ("prompt_cache_key", parsed_request.cache_key),
            ("route", parsed_request.route),
        )
        fingerprinted_parts = [
            fingerprint_cache_partition(name, value) for name, value in cache_partitions if value
        ]
        breakpoints = [
            (len(fingerprinted_parts) + position, block.ttl)
            for position, block in enumerate(blocks, 1)
            if block.ttl
        ]
        system_index, instruction_count, adjacent_result_count = 0, len(fingerprinted_parts), 0
        for block in blocks:
            fingerprinted_parts.append(
                self._part_cache.get((block, model))
                or self._fingerprint_and_cache_block(block, model, system_index)
            )
            if block.section != "messages":
                instruction_count += 1
                system_index += block.section == "system" and block.kind != "schema"
            # Parallel tool calls return their results in any order.
            adjacent_result_count = adjacent_result_count + 1 if block.kind == "tool_result" else 0
            if adjacent_result_count > 1:
                fingerprinted_parts[-adjacent_result_count:] = sorted(
                    fingerprinted_parts[-adjacent_result_count:],
                    key=lambda result: result.part.digest,
                )
        parts = tuple([fingerprinted.part for fingerprinted in fingerprinted_parts])
        request = Request(
            pricing_key=parsed_request.pricing_key,
            caching=parsed_request.caching,
            instructions=parts[:instruction_count],
            messages=parts[instruction_count:],
            breakpoints=tuple(breakpoints),
            settings=fingerprint_settings(tuple(parsed_request.settings.items())),
            hidden_token_count=estimate_hidden_tokens(parsed_request),
        )
        if unedited_blocks := parsed_request.unedited_blocks:
            unedited = self.fingerprint_request(
                parsed_request._replace(
                    blocks=unedited_blocks, unedited_blocks=(), context_edits=()
                )
            )
            offset = sum_digests(unedited.request.messages) - sum_digests(request.messages)
            request = request._replace(unedited_digest_offset=offset)
        return FingerprintedRequest(
            request, tuple(fingerprinted_parts), parsed_request.max_output_tokens
        )

    def _fingerprint_and_cache_block(
        self, block: Block, model: str, system_index: int
    ) -> FingerprintedPart:
        key, block = (block, model), block._replace(text=self._checkout_mask.mask_text(block.text))
        fingerprinted = fingerprint_block(block, model, get_part_name(block, system_index))
        digest = fingerprinted.part.digest
        is_text = not block.media_tokens or block.kind == "tool_result"
        if (
            is_text
            and digest not in self._texts_by_digest
            and self._text_character_count < _MAX_TEXT_CHARACTERS
        ):
            self._texts_by_digest[digest] = block.text
            self._text_character_count += len(block.text)
        fingerprinted = fingerprinted._replace(
            metadata=fingerprinted.metadata._replace(text=self._texts_by_digest.get(digest, ""))
        )
        self._cached_character_count += len(block.text)
        if self._cached_character_count > _MAX_CACHED_CHARACTERS:
            self._part_cache, self._cached_character_count = {}, 0
        self._part_cache[key] = fingerprinted
        return fingerprinted


@lru_cache(maxsize=256)
def fingerprint_settings(settings: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Return `settings` sorted by name, with a digest for each value that is unsafe to store."""
    return tuple(
        sorted((name, _fingerprint_setting_value(name, value)) for name, value in settings)
    )


def _fingerprint_setting_value(name: str, value: str) -> str:
    """Return `value` if the setting `name` is safe to store, otherwise "#" and a digest."""
    if name in STORED_SETTINGS:
        return value
    return f"#{compute_short_digest(mask_spans(value, find_volatile_spans(value)))}"
