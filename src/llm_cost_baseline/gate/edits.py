"""The settings and parts in which a call's request differs from the baseline's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.providers.request_fields import get_request_field, is_same_setting
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.request import (
    Part,
    PartMetadata,
    Request,
    get_digests,
)
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.requests.length_requests import has_stated_length_grown
from llm_cost_baseline.util.grouping import group_by

# Fewer words do not make a new instruction, and so do not justify recording again.
MIN_ADDED_WORDS = 5
_TOOL_KINDS = ("tool", "tool_call", "tool_result")
# The most that a new name changes the size of a tool, of its call or of its result.
_NAME_TOKENS = 2


class Edit(NamedTuple):
    """One difference between a call's requests."""

    cause: Cause
    # No response shows its effect on output.
    is_unmeasured: bool = False
    drives_output: bool = False


class AlignedParts(NamedTuple):
    """The part at one position of a request, before and after, with its index on each side."""

    before: Part | None
    after: Part | None
    before_index: int
    after_index: int
    # The name of the edit that inserts, removes or replaces it. Empty if it is kept or moved.
    edit_name: str = ""


def align_parts(before: Request, after: Request) -> list[AlignedParts]:
    """Align the parts of two requests in linear time. A moved part is aligned by position."""
    old, new = before.parts, after.parts
    removed, inserted = (
        _find_unmatched_part_indexes(old, new),
        _find_unmatched_part_indexes(new, old),
    )
    pending_names = Counter(new[index].name for index in inserted)
    aligned, i, j = [], 0, 0
    while i < len(old) or j < len(new):
        is_removed, is_inserted = i in removed, j in inserted
        if is_removed and is_inserted and not _can_be_same_part(old[i], new[j]):
            is_removed, is_inserted = (
                not pending_names[old[i].name],
                bool(pending_names[old[i].name]),
            )
        old_part = old[i] if is_removed or not is_inserted else None
        new_part = new[j] if is_inserted or not is_removed else None
        name = new[j].name if is_inserted else old[i].name if is_removed else ""
        aligned.append(AlignedParts(old_part, new_part, i, j, name))
        pending_names[name] -= is_inserted
        i, j = i + bool(old_part), j + bool(new_part)
    return aligned


def find_setting_edits(
    before: SimulatedCall, after: SimulatedCall, rate_card: RateCard
) -> Iterator[Edit]:
    """Yield each pricing attribute and request setting that differs."""
    requests = [side.prompt.request for side in (before, after) if side.prompt]
    has_requests = len(requests) == 2
    old, new = (
        _format_pricing_key_fields(side.steady.line_items[0].pricing_key, rate_card)
        | dict(requests[index].settings if has_requests else ())
        for index, side in enumerate((before, after))
    )
    call, recorded = after.call, after.call.metadata.recorded_request
    for name in dict.fromkeys((*old, *new)):
        old_value, new_value = old.get(name, ""), new.get(name, "")
        # An unknown host has no provider, and a request without breakpoints has no TTL.
        is_implied = name == "provider" or (name == "ttl" and any(r.breakpoints for r in requests))
        is_same = is_same_setting(name, old_value, new_value, requests)
        if is_same or (is_implied and not (old_value and new_value)):
            continue
        is_unmeasured = call.origin == "mocked" and call.request is not None
        if recorded and call.request:
            sides = [
                _format_pricing_key_fields(r.pricing_key, rate_card) | dict(r.settings)
                for r in (recorded, call.request)
            ]
            is_unmeasured = sides[0].get(name) != sides[1].get(name)
        is_digest = old_value.startswith("#") or new_value.startswith("#")
        cause = Cause("setting", name, *(() if is_digest else (old_value, new_value)))
        effect = get_request_field(name).effect
        # A price that is only a digest is not in the pricing key, so the rates cannot show it.
        is_simulated = effect == "cache" or (effect == "price" and not is_digest)
        drives_output = effect in ("output", "price") and not is_simulated
        yield Edit(cause, is_unmeasured and not is_simulated, drives_output)


def find_part_edits(aligned: Sequence[AlignedParts], call: Call) -> Iterator[Edit]:
    """Yield one edit for each name of a part that was inserted, removed or replaced in `call`."""
    groups = group_by([each for each in aligned if each.edit_name], lambda each: each.edit_name)
    moved = [e for e in aligned if e.before and e.after and e.before.digest != e.after.digest]
    if not groups and moved and (part := moved[0].after) and part.is_instruction:
        cause = Cause("part", part.name, part.token_count, part.token_count, "moved")
        yield Edit(attach_part_details(cause, call, moved[0].after_index), is_unmeasured=True)
    old_parts, new_parts = _unzip_aligned_parts(aligned)
    old_counts, new_counts = (Counter(get_digests(parts)) for parts in (old_parts, new_parts))
    for name, group in groups.items():
        removed, inserted = _unzip_aligned_parts(group)
        kept = [e.after for e in aligned if e.after and not e.edit_name and e.after.name == name]
        before, after = (
            sum(p.token_count for p in (*parts, *kept)) for parts in (removed, inserted)
        )
        cause = Cause("part", name, before, after, part_kind=(inserted or removed)[0].kind)
        metadata = PartMetadata()
        if inserted:
            index = next(each.after_index for each in group if each.after)
            cause, metadata = attach_part_details(cause, call, index), call.get_part_metadata(index)
        if removed:
            text = call.metadata.recorded_texts.get(removed[0].digest, "")
            cause = cause._replace(before_digest=removed[0].digest, before_text=text)
        is_copy = len(new_parts) > len(old_parts) and any(
            new_counts[part.digest] > max(old_counts[part.digest], 1) for part in inserted
        )
        cause = cause._replace(detail=_classify_edit(removed, inserted, metadata, is_copy))
        if cause.detail == "reordered":
            # One process's order does not predict the next one's, whatever its response.
            yield Edit(cause, is_unmeasured=True)
        else:
            is_unmeasured = _is_response_older_than_edit(inserted or removed, call)
            if _asks_for_longer_responses(removed, inserted, old_parts, call):
                yield Edit(cause._replace(detail=cause.detail or "longer"), is_unmeasured, True)
            else:
                drives_output = _may_change_response(removed, inserted, old_parts, call)
                yield Edit(cause, is_unmeasured, drives_output)


def attach_part_details(cause: Cause, call: Call, part_index: int) -> Cause:
    """Return `cause` with the digest, text and known source of the part at `part_index`."""
    assert call.request
    part, metadata = call.request.parts[part_index], call.get_part_metadata(part_index)
    source = metadata.source or None
    return cause._replace(
        digest=part.digest, part_kind=part.kind, source=source, text=metadata.text
    )


def _find_unmatched_part_indexes(parts: Sequence[Part], others: Sequence[Part]) -> set[int]:
    """Return the indexes of the `parts` that `others` lack, counting repeated digests."""
    remaining, surplus = Counter([part.digest for part in others]), set()
    for index, part in enumerate(parts):
        remaining[part.digest] -= 1
        if remaining[part.digest] < 0:
            surplus.add(index)
    return surplus


def _can_be_same_part(old: Part, new: Part) -> bool:
    """Return whether `new` can be an edit of `old`. A system block's name holds only its index."""
    # A renamed tool keeps its size, as do its calls and results.
    is_renamed = old.kind in _TOOL_KINDS and abs(old.token_count - new.token_count) <= _NAME_TOKENS
    return old.name == new.name or (old.kind == new.kind and (old.kind == "system" or is_renamed))


def _unzip_aligned_parts(
    aligned: Sequence[AlignedParts],
) -> tuple[tuple[Part, ...], tuple[Part, ...]]:
    before = tuple(each.before for each in aligned if each.before)
    return before, tuple(each.after for each in aligned if each.after)


def _format_pricing_key_fields(pricing_key: PricingKey, rate_card: RateCard) -> dict[str, str]:
    """Return `pricing_key` as text. A dated model id and its alias are one model."""
    model = rate_card.get_matched_model_id(pricing_key) or pricing_key.model
    return pricing_key._asdict() | {"model": model, "batch": "yes" if pricing_key.batch else ""}


def _classify_edit(
    removed: Sequence[Part], inserted: Sequence[Part], metadata: PartMetadata, is_copy: bool
) -> str:
    """Return the `detail` of a part's cause."""
    if any(part.has_unknown_size for part in (*removed, *inserted)):
        return "unsized"
    if len(removed) == len(inserted) == 1 and inserted[0].is_reordering_of(removed[0]):
        return "reordered"
    if sum(part.token_count for part in inserted) <= sum(part.token_count for part in removed):
        return ""
    text, half = metadata.text, len(metadata.text) // 2
    if is_copy or (half and text[:half].strip() == text[half:].strip()):
        return "twice"
    return metadata.encoding if removed or metadata.encoding != "image" else ""


def _is_response_older_than_edit(parts: Sequence[Part], call: Call) -> bool:
    """Return whether the response of `call` is for a request without the edit of `parts`."""
    recorded, request = call.metadata.recorded_request, call.request
    if call.origin == "mocked" or call.refused or not recorded or not request:
        return call.origin == "mocked" or call.refused
    old, new = (Counter(get_digests(each.parts)) for each in (recorded, request))
    return any(old[part.digest] != new[part.digest] for part in parts)


def _asks_for_longer_responses(
    removed: Sequence[Part], inserted: Sequence[Part], old_parts: Sequence[Part], call: Call
) -> bool:
    """Return whether an edit raises a stated length, or the length score of `call`'s request."""
    word_counts = (max((p.requested_word_count for p in s), default=0) for s in (removed, inserted))
    if has_stated_length_grown(*word_counts):
        return True
    recorded, request = call.metadata.recorded_request, call.request
    assert request
    # The recording has the score of a part that the baseline stores without one.
    scores = {
        p.digest: p.length_score for p in (*request.parts, *(recorded.parts if recorded else ()))
    }
    old, new = (
        [scores.get(p.digest, p.length_score) for p in parts]
        for parts in (old_parts, request.parts)
    )
    is_scored = None not in old and any(part.length_score != 0 for part in (*removed, *inserted))
    return is_scored and sum(filter(None, new)) > sum(filter(None, old))


def _may_change_response(
    removed: Sequence[Part], inserted: Sequence[Part], old_parts: Sequence[Part], call: Call
) -> bool:
    """Return whether replacing `removed` by `inserted` is likely to change a real response."""
    part, recorded, request = (*removed, *inserted)[0], call.metadata.recorded_request, call.request
    assert request
    if part.name == "server tool advisor":
        return True  # The advisor's own requests and their caching show only in a response.
    unsized_counts = [sum(p.has_unknown_size for p in parts) for parts in (removed, inserted)]
    word_counts = [sum(p.word_count for p in parts) for parts in (removed, inserted)]
    if unsized_counts[1] > unsized_counts[0] or part.kind == "schema":
        return word_counts[0] != word_counts[1] or unsized_counts[1] > unsized_counts[0]
    if (
        recorded is None
        or call.origin == "mocked"
        or part.kind not in ("system", "instruction_text")
    ):
        return False
    # Blocks that were only split or joined still say the same.
    totals = [
        sum(p.word_count for p in parts if p.kind == part.kind)
        for parts in (old_parts, request.parts)
    ]
    is_test_input = any(p.volatility and "tests" in (p.origins or ()) for p in inserted)
    return (
        not is_test_input
        and min(word_counts[1] - word_counts[0], totals[1] - totals[0]) >= MIN_ADDED_WORDS
    )
