"""The records and helpers of the analysis of what runs share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.request import Part, PartMetadata, Request
from llm_cost_baseline.records.session import strip_parameters
from llm_cost_baseline.util.grouping import group_by

# Two tests with different instructions are as likely to use two fixed prompts.
MIN_TESTS_FOR_PER_TEST_TEXT = 3


class Occurrence(NamedTuple):
    """One request that a test sends, with the same call's request in the baseline."""

    # Its index among all occurrences.
    number: int
    node_id: str
    feature: str
    request: Request
    before: Request | None = None
    # None for a baseline test that did not run, whose `request` is its `before`.
    call: Call | None = None

    @property
    def part_metadata(self) -> Sequence[PartMetadata]:
        return self.call.metadata.part_metadata if self.call else ()

    @property
    def process_id(self) -> str:
        return self.call.metadata.process_id if self.call else ""

    def replace_parts(self, parts: Sequence[Part]) -> "Occurrence":
        """Return an occurrence whose request has `parts`."""
        if tuple(parts) == self.request.parts:
            return self
        return self._replace(request=self.request.replace_parts(parts))


def group_by_baseline_prefix(
    occurrences: Iterable[Occurrence], get_prefix: Callable[[Request], Hashable]
) -> Iterator[tuple[list[Occurrence], set[str]]]:
    """Yield the session's calls that had one prefix in the baseline, and the absent tests that did.

    Each feature is a group. Tests without a named feature also form one group together.
    """
    known = [(each, each.before and get_prefix(each.before)) for each in occurrences]
    for prefix, items in group_by(known, lambda item: item[1]).items():
        members = [occurrence for occurrence, _ in items] if prefix else []
        unnamed = [each for each in members if each.feature == strip_parameters(each.node_id)]
        for group in (*group_by(members, lambda each: each.feature).values(), unnamed):
            if present := [occurrence for occurrence in group if occurrence.call]:
                yield present, {each.node_id for each in group if not each.call}


def differ_within_process(values: Iterable[tuple[str, Hashable]]) -> bool:
    """Return whether one process sent two values, given (process id, value) pairs.

    A value that each process generates once differs between workers, which proves nothing.
    """
    distinct = set(values)
    return len(distinct) > len({process_id for process_id, _ in distinct})


def estimate_shared_tokens(source: Part, edited: Part) -> int:
    """Return how much of `edited` is shared, assuming the edit of `source` that preserves more."""
    shared = source.shared_token_count
    if shared and source.digest != edited.digest:
        shared += max(edited.token_count - source.token_count, 0)
    return min(shared, edited.token_count)
