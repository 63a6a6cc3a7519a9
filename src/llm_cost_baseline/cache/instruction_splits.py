"""Detection of tools and system prompts whose text is different in every run.

Instructions that differ by application text are fixed variants, each cached. Other text counts as
per-run when it splits a prefix that the baseline's calls had in common, or when every test of a
feature has its own.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from llm_cost_baseline.cache.common_prefixes import CommonPrefix, find_common_prefixes
from llm_cost_baseline.cache.occurrence import (
    MIN_TESTS_FOR_PER_TEST_TEXT,
    Occurrence,
    differ_within_process,
    estimate_shared_tokens,
    group_by_baseline_prefix,
)
from llm_cost_baseline.cache.provenance import OriginFinder
from llm_cost_baseline.records.request import Part, Request, get_digests, sum_part_tokens
from llm_cost_baseline.util.grouping import group_by


class _Split(NamedTuple):
    """The part of a request at which sharing ends, and the tokens of it that are shared."""

    occurrence: Occurrence
    part_index: int
    token_count: int


def mark_instruction_splits(
    occurrences: Sequence[Occurrence],
    prefixes: Sequence[CommonPrefix],
    find_origins: OriginFinder,
) -> list[Occurrence]:
    """Return `occurrences` with "text" volatility on each instruction at which sharing ends."""
    features, results = group_by(occurrences, lambda each: each.feature).values(), list(occurrences)
    splits: list[_Split] = []
    for group, _ in group_by_baseline_prefix(occurrences, _get_shared_instructions_key):
        splits += _find_baseline_group_splits(group, find_origins)
    for group in features:
        splits += _drop_fixed_variants(_find_earlier_splits(group, prefixes), find_origins)
    for occurrence, index, size in splits:
        request = _end_shared_prefix_at(results[occurrence.number].request, index, size)
        results[occurrence.number] = occurrence._replace(request=request)
    for branch in (each for group in features for each in _find_per_test_splits(group, prefixes)):
        splits = [split for split in branch if not _is_settled(results[split.occurrence.number])]
        for occurrence, index, size in _drop_fixed_variants(splits, find_origins):
            request = _end_shared_prefix_at(occurrence.request, index, size)
            before = occurrence.before and _copy_split(request, index, occurrence.before)
            results[occurrence.number] = occurrence._replace(request=request, before=before)
    return results


def _drop_fixed_variants(splits: list[_Split], find_origins: OriginFinder) -> list[_Split]:
    """Return no splits if their parts differ by application text alone, and not by order."""
    foreign_texts: set[Hashable] = set()
    for occurrence, index, _ in splits:
        part, metadata = occurrence.request.instructions[index], occurrence.part_metadata[index]
        if "application" not in (part.origins or ()):
            return splits
        if part.origins == ("application",):
            foreign_texts.add(0)
        else:
            origins = find_origins(part, metadata)
            foreign_texts.add(origins.foreign_checksum if origins else part.digest)
    group = [split.occurrence for split in splits]
    if len({get_digests(each.request.instructions) for each in group}) == 1:
        return [] if foreign_texts == {0} else splits
    return [] if len(foreign_texts) == 1 and _differ_in_words(group) else splits


def _has_unchanged_instructions(occurrence: Occurrence) -> bool:
    old_digests = occurrence.before and get_digests(occurrence.before.instructions)
    return old_digests == get_digests(occurrence.request.instructions)


def _is_settled(occurrence: Occurrence) -> bool:
    """Return whether a request has a split, or unchanged instructions that were searched for."""
    if _find_split_index(occurrence.request) is not None:
        return True
    old_parts = occurrence.before.instructions if occurrence.before else ()
    return _has_unchanged_instructions(occurrence) and all(p.origins is not None for p in old_parts)


def _find_baseline_group_splits(
    group: Sequence[Occurrence], find_origins: OriginFinder
) -> list[_Split]:
    """Return the splits of calls that had one prefix: where they now differ, or the baseline's."""
    befores = [each.before for each in group if each.before]
    variants = group_by(group, lambda each: get_digests(each.request.instructions))
    old_variants = {get_digests(before.instructions) for before in befores}
    index = _find_split_index(befores[0])
    if len(variants) > 1 and not variants.keys() <= old_variants:
        splits = _drop_fixed_variants(list(_split_at_first_difference(variants)), find_origins)
        if index is not None:
            return splits
        edited = [split for split in splits if not _has_unchanged_instructions(split.occurrence)]
        return edited if _differ_beyond_order(group) else []
    if index is None or len(variants) == 1 < len(old_variants):
        return []
    splits = []
    for occurrence, before in zip(group, befores, strict=True):
        source, parts = before.instructions[index], occurrence.request.instructions
        if (match := _find_matching_part_index(source, index, parts)) < len(parts):
            splits.append(_Split(occurrence, match, estimate_shared_tokens(source, parts[match])))
    return splits


def _split_at_first_difference(
    variants: dict[tuple[str, ...], list[Occurrence]],
) -> Iterator[_Split]:
    """Yield a split for each call, at the first chunk that `variants` do not all have."""
    columns = enumerate(zip(*variants, strict=False))
    index = next((i for i, column in columns if len(set(column)) > 1), min(map(len, variants)))
    groups = [group for digests, group in variants.items() if index < len(digests)]
    checksums = [{c.checksum for c in group[0].part_metadata[index].chunks} for group in groups]
    common = set.intersection(*checksums) if len(checksums) > 1 else set()
    for occurrence in (occurrence for group in groups for occurrence in group):
        chunk = occurrence.part_metadata[index].find_last_matching_chunk(common)
        yield _Split(occurrence, index, chunk.token_count if chunk else 0)


def _find_earlier_splits(
    group: Sequence[Occurrence], prefixes: Sequence[CommonPrefix]
) -> list[_Split]:
    """Return splits for edited variants that now diverge before half of what they had in common."""
    edited = [o for o in group if o.before and not _has_unchanged_instructions(o)]
    originals = [o._replace(request=o.before, call=None) for o in edited if o.before]
    splits = []
    for new, old, old_prefix in zip(
        edited, originals, find_common_prefixes(originals), strict=True
    ):
        prefix, instructions = prefixes[new.number], new.request.instructions
        # Removed text is a saving, and no longer needs to be read.
        removed = max(sum_part_tokens(old.request.instructions) - sum_part_tokens(instructions), 0)
        size = _count_cache_readable_tokens(new.request, prefix) + removed
        old_size = _count_cache_readable_tokens(old.request, old_prefix)
        if prefix.part_count < len(instructions) and 2 * size < old_size:
            splits.append(_split_after_prefix(new, prefix))
    return splits if _differ_beyond_order([split.occurrence for split in splits]) else []


def _find_per_test_splits(
    group: Sequence[Occurrence], prefixes: Sequence[CommonPrefix]
) -> Iterator[list[_Split]]:
    """Yield splits where every test of a feature continues a prefix with its own instruction."""
    diverging = [o for o in group if prefixes[o.number].part_count < len(o.request.instructions)]
    for node, branch in group_by(diverging, lambda o: prefixes[o.number].last_node).items():
        node_ids = {occurrence.node_id for occurrence in branch}
        if len(node_ids) < MIN_TESTS_FOR_PER_TEST_TEXT or not _differ_beyond_order(branch):
            continue
        if all(o.node_id in node_ids for o in group if node in prefixes[o.number].nodes):
            yield [_split_after_prefix(o, prefixes[o.number]) for o in branch if o.call]


def _split_after_prefix(occurrence: Occurrence, prefix: CommonPrefix) -> _Split:
    return _Split(occurrence, prefix.part_count, prefix.partial_token_count)


def _count_cache_readable_tokens(request: Request, prefix: CommonPrefix) -> int:
    """Return the instruction tokens of `request` that can be read after another test wrote them."""
    end = min(prefix.part_count, len(request.instructions))
    if request.breakpoints or request.caching != "automatic":
        end = max((position for position, _ in request.breakpoints if position <= end), default=0)
        return sum_part_tokens(request.instructions[:end])
    partial = prefix.partial_token_count if end < len(request.instructions) else 0
    return sum_part_tokens(request.instructions[:end]) + partial


def _differ_beyond_order(group: Sequence[Occurrence]) -> bool:
    """Return whether instructions differ by more than a set's order, which varies by process."""
    sent = [(o.process_id, get_digests(o.request.instructions)) for o in group if o.call]
    return _differ_in_words(group) or differ_within_process(sent)


def _differ_in_words(group: Sequence[Occurrence]) -> bool:
    return len({frozenset(p.word_set_digest for p in o.request.instructions) for o in group}) > 1


def _find_split_index(request: Request) -> int | None:
    return next((i for i, p in enumerate(request.instructions) if p.volatility == "text"), None)


def _get_shared_instructions_key(request: Request) -> Hashable:
    index = _find_split_index(request)
    return get_digests(request.instructions[:index]), index


def _find_matching_part_index(source: Part, index: int, parts: tuple[Part, ...]) -> int:
    """Return the index of `source` in `parts`, or `index` if the part was edited."""
    digests = get_digests(parts)
    return digests.index(source.digest) if source.digest in digests else index


def _copy_split(request: Request, index: int, before: Request) -> Request:
    """Return `before` with the split of `request`, which the baseline had too few tests to show."""
    source, parts = request.instructions[index], before.instructions
    if not parts or _find_split_index(before) is not None:
        return before
    index = min(_find_matching_part_index(source, index, parts), len(parts) - 1)
    # An edit that brings a volatile value ends sharing however many tests the baseline had.
    is_new_value = source.volatility != "text" and source.digest != parts[index].digest
    if is_new_value or parts[index].origins == ("application",):
        return before
    return _end_shared_prefix_at(before, index, estimate_shared_tokens(source, parts[index]))


def _end_shared_prefix_at(request: Request, index: int, token_count: int) -> Request:
    part = request.instructions[index]
    volatility = part.volatility if part.volatility in ("clock", "frozen", "input") else "text"
    shared = min(token_count, part.shared_token_count)
    return request.replace_part(
        index, part._replace(volatility=volatility, shared_token_count=shared)
    )
