"""Adjustments of a baseline call that remove differences which the code did not cause."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from llm_cost_baseline.records.call import Call, CallPair
from llm_cost_baseline.records.categories import OUTPUT_CATEGORIES
from llm_cost_baseline.records.request import Part, Request, get_digests
from llm_cost_baseline.records.usage import sum_usage_counts

# How far the estimated size of a response can be from its billed output, which includes reasoning.
_RESPONSE_SIZE_ERROR = 0.5


def is_new_response(before: Call, after: Call) -> bool:
    """Return whether `after` has a response that the baseline has not seen."""
    digests = zip(before.response_digest.split("+"), after.response_digest.split("+"), strict=False)
    return before.origin == "mocked" or all(old != new for old, new in digests)


def copy_sizes_of_unchanged_parts(before: Request, after: Request) -> Request:
    """Return `before` with the current estimate for unchanged text, whichever release sized it."""
    if before.pricing_key.model != after.pricing_key.model:
        return before
    # Settings and later turns decide whether a model bills the same thinking.
    is_same = (before.settings, get_digests(before.parts)) == (
        after.settings,
        get_digests(after.parts),
    )
    current = {p.digest: p for p in after.parts if is_same or p.kind != "thinking"}
    parts = tuple([_rescale_part(part, current.get(part.digest, part)) for part in before.parts])
    if is_same:
        before = before._replace(hidden_token_count=after.hidden_token_count)
        if parts != before.parts:
            before = before._replace(overlap_token_count=after.overlap_token_count)
    return before.replace_parts(parts)


def _rescale_part(part: Part, current: Part) -> Part:
    """Return `part` at the size of `current`, with the same share of it shared between runs."""
    if part.token_count == current.token_count or not part.token_count:
        return part.resize(current.token_count)
    shared = part.shared_token_count * current.token_count // part.token_count
    if part.is_instruction and part.volatility and part.volatility == current.volatility:
        shared = current.shared_token_count
    return part._replace(token_count=current.token_count, shared_token_count=shared)


def copy_missing_origins(before: Request, after: Request) -> Request:
    """Return `before` with the origins of `after` for instructions that were never searched for."""
    origins = {part.name: part.origins for part in after.instructions}
    parts = [
        part._replace(origins=origins.get(part.name)) if part.origins is None else part
        for part in before.instructions
    ]
    return before._replace(instructions=tuple(parts))


def find_repeated_response_edits(call_pairs: Sequence[CallPair]) -> Mapping[str, Part]:
    """Return, by baseline digest, the current parts that differ only as earlier responses did.

    Input that repeats the model's responses varies as they do, and is checked as their output.
    """
    pairs = [(before, after) for before, after in call_pairs if before and after]
    outputs = {
        pair[1].response_digest: [float(sum_usage_counts(c.usage, OUTPUT_CATEGORIES)) for c in pair]
        for pair in pairs
    }
    longest_output = max(map(max, outputs.values()), default=0)
    first_call = min(
        (after for _, after in pairs), key=lambda c: c.metadata.start_time, default=None
    )

    def is_repetition(old: Part, new: Part, call: Call, has_new_tool_call: bool) -> bool:
        growth = new.token_count - old.token_count
        if call is first_call or old.name != new.name:
            return False
        if new.is_response:
            return growth <= longest_output
        digests = call.metadata.repeated_responses.get(new.digest, ())
        if repeated := [outputs[digest] for digest in digests if digest in outputs]:
            error = abs(growth - sum(after - before for before, after in repeated))
            return error <= _RESPONSE_SIZE_ERROR * sum(map(max, repeated))
        is_similar = abs(growth) <= _RESPONSE_SIZE_ERROR * old.token_count
        return has_new_tool_call and new.kind == "tool_result" and is_similar

    versions: defaultdict[str, dict[str, Part]] = defaultdict(dict)
    for before, after in pairs:
        if not before.request or not after.request:
            continue
        has_new_tool_call = False
        for old, new in (
            *zip(before.request.instructions, after.request.instructions, strict=False),
            *zip(before.request.messages, after.request.messages, strict=False),
        ):
            part = new if is_repetition(old, new, after, has_new_tool_call) else old
            versions[old.digest][part.digest] = part
            has_new_tool_call |= old.kind == "tool_call" and old.digest != new.digest
    # A part that has one text in this turn and another in the next was rewritten by the code.
    edits = {digest: parts.popitem()[1] for digest, parts in versions.items() if len(parts) == 1}
    return {digest: part for digest, part in edits.items() if part.digest != digest}
