"""The analysis of how much of each request all runs of its feature send, and so find cached.

Tools and the system prompt are shared until there is evidence against it, and messages only as far
as there is evidence for it. Where too few tests ran to tell, the baseline's boundary holds.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence

from llm_cost_baseline.cache.common_prefixes import CommonPrefix, find_common_prefixes
from llm_cost_baseline.cache.instruction_splits import mark_instruction_splits
from llm_cost_baseline.cache.message_provenance import mark_new_message_inputs
from llm_cost_baseline.cache.occurrence import (
    Occurrence,
    estimate_shared_tokens,
    group_by_baseline_prefix,
)
from llm_cost_baseline.cache.provenance import OriginFinder, mark_new_inputs
from llm_cost_baseline.cache.value_lifetimes import infer_value_lifetimes
from llm_cost_baseline.records.request import Part, Request, get_digests
from llm_cost_baseline.util.grouping import group_by


def mark_shared_prefixes(
    occurrences: Sequence[Occurrence], find_origins: OriginFinder
) -> list[Occurrence]:
    """Return `occurrences` with the shared tokens and the volatility of every part set.

    What the session shows for the first time about unchanged text is also set in `before`.
    """
    occurrences = mark_new_inputs(infer_value_lifetimes(occurrences), find_origins)
    prefixes = find_common_prefixes(occurrences)
    occurrences = mark_instruction_splits(occurrences, prefixes, find_origins)
    observed = [
        _mark_common_prefix(occurrence, prefix) if occurrence.call else occurrence
        for occurrence, prefix in zip(occurrences, prefixes, strict=True)
    ]
    results = mark_new_message_inputs(_inherit_shared_messages(observed), find_origins)
    return list(map(_extend_baseline_sharing, results))


def _mark_common_prefix(occurrence: Occurrence, prefix: CommonPrefix) -> Occurrence:
    request, end = occurrence.request, prefix.part_count
    start, parts = len(request.instructions), list(request.parts)
    parts[start:end] = [part.as_fully_shared() for part in parts[start:end]]
    if prefix.partial and end >= start:
        shared = min(prefix.partial.token_count, parts[end].token_count - 1)
        parts[end] = parts[end]._replace(shared_token_count=shared, common_prefix=prefix.partial)
    elif prefix.partial and request.caching == "automatic":
        parts[end] = parts[end]._replace(common_prefix=prefix.partial)
    if request.messages and _is_moved_instruction(parts[start], occurrence):
        parts[start] = parts[start].as_fully_shared()
    return occurrence.replace_parts(parts)


def _is_moved_instruction(part: Part, occurrence: Occurrence) -> bool:
    """Return whether a new message has the words of a shared system block that is now gone."""
    if (
        not (before := occurrence.before)
        or part.volatility
        or part.digest in get_digests(before.messages)
    ):
        return False
    kept = get_digests(occurrence.request.instructions)
    removed = [old for old in before.instructions if old.digest not in kept]
    return any(old.word_count == part.word_count and not old.volatility for old in removed)


def _inherit_shared_messages(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """Keep what the baseline's tests shared, unless two of them now send their own text there."""
    inherited: dict[int, Request] = {}
    refuted: set[int] = set()
    for group, absent_tests in group_by_baseline_prefix(
        occurrences, _get_first_message_sharing_key
    ):
        inherited |= {each.number: _inherit_shared_prefix(each) for each in group}
        unconfirmed = [
            each for each in group if _is_sharing_only_inherited(each, inherited[each.number])
        ]
        # A value that each process generates once is evidence only within one process.
        by_process = group_by(
            unconfirmed, lambda each: "" if _has_edited_messages(each) else each.process_id
        )
        witnesses = [{each.node_id for each in members} for members in by_process.values()]
        # Each absent test may send the same text as one of them.
        if sum(len(tests) for tests in witnesses if len(tests) > 1) > len(absent_tests):
            refuted.update(each.number for each in unconfirmed)
    results = list(occurrences)
    for number in inherited.keys() - refuted:
        results[number] = results[number]._replace(request=inherited[number])
    return results


def _get_first_message_sharing_key(request: Request) -> Hashable:
    message_key = request.messages[0].get_shared_prefix_key() if request.messages else None
    return None if message_key is None else (get_digests(request.instructions), message_key)


def _has_edited_messages(occurrence: Occurrence) -> bool:
    assert occurrence.before
    return get_digests(occurrence.before.messages) != get_digests(occurrence.request.messages)


def _inherit_shared_prefix(occurrence: Occurrence) -> Request:
    """Return the occurrence's request, sharing at least what its baseline request shared."""
    assert occurrence.before
    messages = list(occurrence.request.messages)
    for index, part in enumerate(_iter_inherited_parts(occurrence.before.messages, messages)):
        messages[index] = max(messages[index], part, key=lambda each: each.shared_token_count)
    return occurrence.request._replace(messages=tuple(messages))


def _iter_inherited_parts(before: Sequence[Part], messages: Sequence[Part]) -> Iterator[Part]:
    """Yield each leading message with the sharing that its counterpart in `before` had."""
    known = {part.digest: part for part in reversed(before)}
    sent_digests = {part.digest for part in messages}
    pending = deque(part for part in before if part.shared_token_count)
    for part in messages:
        if not pending or part.volatility:
            return
        if part.digest not in known and pending[0].digest in sent_digests:
            yield part.as_fully_shared()  # It was inserted ahead of shared text.
            continue
        source = known.get(part.digest, pending.popleft())
        shared = estimate_shared_tokens(source, part)
        yield part._replace(shared_token_count=shared, common_prefix=source.common_prefix)
        if shared < part.token_count:
            return


def _is_sharing_only_inherited(occurrence: Occurrence, inherited: Request) -> bool:
    """Return whether new text or a masked value is shared only because the baseline's was."""
    assert occurrence.before
    for index, part in enumerate(occurrence.request.messages):
        if (shared := inherited.messages[index].shared_token_count) > part.shared_token_count:
            chunks = occurrence.part_metadata[len(inherited.instructions) + index].chunks
            has_value = any(chunk.value_kind and chunk.token_count < shared for chunk in chunks)
            return has_value or part.digest not in get_digests(occurrence.before.messages)
    return False


def _extend_baseline_sharing(occurrence: Occurrence) -> Occurrence:
    """Let `before` share as much unchanged text as the request does: a new test is no saving."""
    if (before := occurrence.before) is None or before.messages == occurrence.request.messages:
        return occurrence
    messages = list(before.messages)
    for index, (old, new) in enumerate(zip(messages, occurrence.request.messages, strict=False)):
        if old.digest != new.digest:
            break
        if new.shared_token_count > old.shared_token_count:
            shared = min(new.shared_token_count, old.token_count)
            messages[index] = old._replace(
                shared_token_count=shared, common_prefix=new.common_prefix
            )
    return occurrence._replace(before=before._replace(messages=tuple(messages)))
