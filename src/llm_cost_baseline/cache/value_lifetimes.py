"""Inference of how long the masked values in each tool or system block stay the same."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llm_cost_baseline.cache.occurrence import Occurrence, differ_within_process
from llm_cost_baseline.records.categories import CACHE_READ
from llm_cost_baseline.records.request import Chunk, Part, PartMetadata, Volatility
from llm_cost_baseline.util.grouping import group_by


class _Use(NamedTuple):
    """One instruction in one call."""

    occurrence: Occurrence
    part_index: int
    part: Part
    metadata: PartMetadata
    # The part in the baseline's request if its text is unchanged, and else the one that it edits.
    before: Part | None
    replaced: Part | None


def infer_value_lifetimes(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """Return `occurrences` with the volatility and value lifetime of each instruction set."""
    uses = (use for occurrence in occurrences for use in _iter_uses(occurrence))
    results = list(occurrences)
    for group in filter(_may_vary, group_by(uses, lambda use: use.part.digest).values()):
        evidence = _Evidence(group)
        for use in group:
            part = evidence.infer_part_lifetime(use)
            occurrence = results[use.occurrence.number]
            request, before = (
                occurrence.request.replace_part(use.part_index, part),
                occurrence.before,
            )
            if part.value_lifetime == "call":
                # The value is new in every call, whichever calls happened to have equal ones.
                variants = [
                    item for item in request.value_variants if item[0] != use.part_index + 1
                ]
                request = request._replace(value_variants=tuple(variants))
            if before and evidence.was_undetected_in_baseline(use, part):
                parts = [_copy_lifetime(p, part) if p == use.before else p for p in before.parts]
                before = before.replace_parts(parts)
            results[occurrence.number] = occurrence._replace(request=request, before=before)
    return results


def _iter_uses(occurrence: Occurrence) -> Iterator[_Use]:
    old_parts = occurrence.before.instructions if occurrence.before else ()
    by_digest, by_name = {p.digest: p for p in old_parts}, {p.name: p for p in old_parts}
    parts = zip(occurrence.request.instructions, occurrence.part_metadata, strict=False)
    for index, (part, metadata) in enumerate(parts):
        before = by_digest.get(part.digest)
        replaced = None if before else by_name.get(part.name)
        yield _Use(occurrence, index, part, metadata, before, replaced)


def _may_vary(uses: Sequence[_Use]) -> bool:
    """Return whether an instruction has masked values, or JSON keys whose order varies."""
    return (
        uses[0].metadata.has_volatile_values
        or any(use.metadata.checksum != uses[0].metadata.checksum for use in uses)
        or any(use.before and use.before.volatility == "order" for use in uses)
    )


class _Evidence:
    """The values that a session sent behind the masks of one instruction."""

    def __init__(self, uses: Sequence[_Use]) -> None:
        self._uses = uses
        self._variants = {use.metadata.checksum: use.metadata for use in uses}
        sent = {(use.occurrence.node_id, use.metadata.checksum) for use in uses}
        self._test_counts = Counter(checksum for _, checksum in sent)
        self._value_counts = Counter(node_id for node_id, _ in sent)
        self._known_test_count = len({use.occurrence.node_id for use in uses if use.before})
        self._differ = _values_differ(uses)
        is_new = not any(use.before or _is_fixed(use.replaced) for use in uses)
        if is_new and len(sent) == len(self._variants) > 1:
            self._differ = True  # No two tests agree, though each worker may have run only one.
        self._has_constant_ended = _values_differ([use for use in uses if _is_fixed(use.before)])
        # A time that is current for one test and past for another was read once, on first use.
        current = {use.metadata.checksum for use in uses if use.part.volatility}
        self._is_read_once = any(
            use.metadata.checksum in current for use in uses if not use.part.volatility
        )

    def infer_part_lifetime(self, use: _Use) -> Part:
        """Return `use.part` with the lifetime that this session shows, or else the baseline's."""
        part, before = use.part, use.before
        constant = part.as_fully_shared()._replace(value_lifetime="constant")
        was_read_once = before and before.value_lifetime == "process"
        if not self._differ and (self._is_read_once or was_read_once):
            return constant._replace(value_lifetime="process")
        if before and before.volatility in ("clock", "frozen"):
            if part.volatility:
                return self._merge_timestamps(use, before)
            if self._differ:
                return _copy_lifetime(part, before)
        if part.volatility:
            return part
        if _is_fixed(before) and not self._has_constant_ended:
            return constant
        if self._differ:
            return self._end_sharing_at_varying_value(use)
        if self._test_counts[use.metadata.checksum] > 1:
            return constant if use.metadata.has_volatile_values else part
        return self._infer_from_single_test(use)

    def was_undetected_in_baseline(self, use: _Use, part: Part) -> bool:
        """Return whether `part` varied in the baseline too, which had too few tests to show it."""
        if not use.before or use.before.value_lifetime or use.before.volatility:
            return False
        is_one_value_per_test = self._differ and self._value_counts[use.occurrence.node_id] == 1
        # Key order has no mask to be marked constant, but two baseline tests would have shown it.
        is_new_order = part.volatility == "order" and self._known_test_count > 1
        return is_one_value_per_test and not use.part.volatility and not is_new_order

    def _merge_timestamps(self, use: _Use, before: Part) -> Part:
        """Return a part that holds the current time, with what only the baseline shows about it."""
        part, call = use.part, use.occurrence.call
        assert call
        # Text before the timestamp may differ between tests.
        shared = min(part.shared_token_count, before.shared_token_count)
        # Only a session at real speed can show that a timestamp no longer lasts for a test.
        is_reread = call.origin != "replayed" and self._value_counts[use.occurrence.node_id] > 1
        is_kept = before.value_lifetime == "test" and part.volatility == "clock" and not is_reread
        lifetime = "test" if is_kept else part.value_lifetime
        return part._replace(shared_token_count=shared, value_lifetime=lifetime)

    def _infer_from_single_test(self, use: _Use) -> Part:
        """Return a part whose values no other test confirms or contradicts."""
        part, before, replaced = use.part, use.before, use.replaced
        values = [chunk for chunk in use.metadata.chunks if chunk.value_kind]
        if values and len(self._uses) == 1 and _was_read_with_other_value(use):
            return _end_shared_prefix_at(part, values[0], values[0].value_kind)
        if before and before.value_lifetime == "test":
            return _copy_lifetime(part, before)
        if replaced and replaced.volatility in ("id", "path"):
            # An edit does not make an id constant. The nearest value of its kind still varies.
            values = [chunk for chunk in values if chunk.value_kind == replaced.volatility]
            values.sort(key=lambda chunk: abs(chunk.token_count - replaced.shared_token_count))
            return _end_shared_prefix_at(part, values[0], replaced.volatility) if values else part
        return part

    def _end_sharing_at_varying_value(self, use: _Use) -> Part:
        """Return `use.part`, shared up to the first value that another call sends differently."""
        other = next(self._variants[key] for key in self._variants if key != use.metadata.checksum)
        chunk = use.metadata.find_last_matching_chunk({chunk.checksum for chunk in other.chunks})
        fallback: Volatility = "id" if use.metadata.has_volatile_values else "order"
        return _end_shared_prefix_at(use.part, chunk, (chunk and chunk.value_kind) or fallback)


def _values_differ(uses: Sequence[_Use]) -> bool:
    return differ_within_process((use.occurrence.process_id, use.metadata.checksum) for use in uses)


def _is_fixed(part: Part | None) -> bool:
    return part is not None and part.value_lifetime in ("constant", "process")


def _was_read_with_other_value(use: _Use) -> bool:
    """Return whether the recording read the part from the cache with another value than now.

    A single call can only have read a value that was the same in an earlier process.
    """
    call, breakpoints = use.occurrence.call, use.occurrence.request.breakpoints
    assert call
    is_marked = bool(breakpoints) and use.part_index < breakpoints[0][0]
    is_regenerated = use.part.digest in call.metadata.regenerated_digests
    return is_marked and is_regenerated and CACHE_READ in call.usage.line_items[0].counts


def _end_shared_prefix_at(part: Part, chunk: Chunk | None, volatility: Volatility) -> Part:
    token_count = chunk.token_count if chunk else 0
    return part._replace(
        volatility=volatility, value_lifetime="test", shared_token_count=token_count
    )


def _copy_lifetime(part: Part, source: Part) -> Part:
    return part._replace(
        volatility=source.volatility,
        value_lifetime=source.value_lifetime,
        shared_token_count=min(source.shared_token_count, part.token_count),
    )
