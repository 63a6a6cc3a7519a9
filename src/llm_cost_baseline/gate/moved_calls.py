"""Pairing of calls that moved between tests, which is no increase.

A memoised call belongs to whichever test runs first in each process, and a fixture's to its scope.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from llm_cost_baseline.gate.matching import (
    EMPTY_RUN,
    RunPair,
    get_conversation_key,
    get_request_key,
    get_turn_key,
    pop_pairs_with_equal_keys,
)
from llm_cost_baseline.gate.test_matching import MatchResult
from llm_cost_baseline.records.baseline import RunsByTest
from llm_cost_baseline.records.call import Call, CallPair

# The indexes of a run pair and of one of its call pairs.
_Location: TypeAlias = tuple[int, int]


class _Unmatched(NamedTuple):
    """A call that only one side of its test has."""

    location: _Location
    node_id: str
    call: Call


def _get_word_count_key(call: Call) -> Hashable:
    return call.request and (get_turn_key(call), sum(p.word_count for p in call.request.messages))


_MOVE_KEYS = (get_request_key, get_conversation_key, _get_word_count_key)


def pair_moved_calls(matching: MatchResult, known: RunsByTest) -> MatchResult:
    """Return `matching` with each moved call paired with its baseline call."""
    lost, gained = [], []
    for run_index, pair in enumerate(matching.run_pairs):
        for index, (before, after) in enumerate(pair.call_pairs):
            if before and not after:
                lost.append(_Unmatched((run_index, index), pair.node_id, before))
            elif after and not before and (pair.before or pair.after.is_fixture_scoped):
                gained.append(_Unmatched((run_index, index), pair.node_id, after))
    if not lost and not gained:
        return matching
    moves: dict[_Location, Call | None] = {}
    for get_key in _MOVE_KEYS:
        for old, new in _pop_pairs_with_equal_call_keys(lost, gained, get_key):
            moves |= {old.location: None, new.location: old.call}
    matching = _apply_moves(matching, moves)
    moves = dict.fromkeys(_find_calls_made_elsewhere(lost, matching.run_pairs) if lost else ())
    moves |= _match_calls_of_other_tests(gained, matching, known) if gained else ()
    matching = _apply_moves(matching, moves)
    run_pairs = (
        pair._replace(call_pairs=tuple(filter(any, pair.call_pairs))) for pair in matching.run_pairs
    )
    return matching._replace(run_pairs=[pair for pair in run_pairs if pair.call_pairs])


def _apply_moves(matching: MatchResult, moves: Mapping[_Location, Call | None]) -> MatchResult:
    """Return `matching` with a new baseline call, or none, at each location in `moves`."""
    run_pairs = list(matching.run_pairs)
    for run_index in {run_index for run_index, _ in moves}:
        pair = run_pairs[run_index]
        call_pairs = [
            CallPair(moves.get((run_index, index), before), after)
            for index, (before, after) in enumerate(pair.call_pairs)
        ]
        before_run = pair.before or EMPTY_RUN
        run_pairs[run_index] = pair._replace(before=before_run, call_pairs=tuple(call_pairs))
    return matching._replace(run_pairs=run_pairs)


def _pop_pairs_with_equal_call_keys(
    lost: list[_Unmatched], gained: list[_Unmatched], get_key: Callable[[Call], Hashable]
) -> list[tuple[_Unmatched, _Unmatched]]:
    return pop_pairs_with_equal_keys(lost, gained, lambda unmatched: get_key(unmatched.call))


def _find_calls_made_elsewhere(
    lost: Sequence[_Unmatched], run_pairs: Sequence[RunPair]
) -> Iterator[_Location]:
    """Yield the lost calls that only other tests still make, or a wider fixture makes for all."""
    senders = defaultdict(set)
    for pair in run_pairs:
        # An edited call is still the baseline's call.
        for call in (call for each in pair.call_pairs if each.after for call in each if call):
            senders[get_request_key(call)].add(pair.node_id)
            if pair.after.is_fixture_scoped:
                senders[get_conversation_key(call)].add(pair.node_id)
    for location, node_id, call in lost:
        tests = [senders[key] for key in (get_request_key(call), get_conversation_key(call)) if key]
        if any(node_ids and node_id not in node_ids for node_ids in tests):
            yield location


def _match_calls_of_other_tests(
    gained: Sequence[_Unmatched], matching: MatchResult, known: RunsByTest
) -> Iterator[tuple[_Location, Call]]:
    """Yield the calls of tests that did not run, ran in another process, or were fixtures."""
    sources: dict[Hashable, Call] = {}
    processes: defaultdict[Hashable, set[str]] = defaultdict(set)
    fixture_calls = {}
    for test, status in matching.unmatched_statuses.items():
        for run in known[test].values():
            for call in run.calls:
                for get_key in (get_request_key,) if status == "removed" else _MOVE_KEYS:
                    sources.setdefault((get_key, get_key(call)), call)
                if status == "removed" and run.is_fixture_scoped:
                    fixture_calls[get_conversation_key(call)] = call
    for before, after in (each for pair in matching.run_pairs for each in pair.call_pairs):
        if before and after:
            sources.setdefault((get_request_key, get_request_key(after)), before)
            processes[get_request_key, get_request_key(after)].add(after.metadata.process_id)
    for location, _, call in gained:
        keys = [(get_key, key) for get_key in _MOVE_KEYS if (key := get_key(call))]
        source = next(filter(sources.__contains__, keys), None)
        if source and call.metadata.process_id not in processes[source]:
            processes[source].add(call.metadata.process_id)
            yield location, sources[source]
        elif (key := get_conversation_key(call)) and key in fixture_calls:
            yield location, fixture_calls[key]
