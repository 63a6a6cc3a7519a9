"""Billed against predicted cache reads, with allowances for cold starts and chance."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.gate.run_comparison import CallComparison, MissReason, RunComparison
from llm_cost_baseline.providers.cache_rules import get_ttl_seconds
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    CACHE_READ_CATEGORIES,
    CACHE_WRITE_CATEGORIES,
    INPUT,
    INPUT_CATEGORIES,
    Count,
    select_input_counts,
)
from llm_cost_baseline.records.request import get_digests
from llm_cost_baseline.records.usage import Usage, replace_counts, sum_usage_counts
from llm_cost_baseline.util.grouping import group_by

# Automatic caches miss at random: 27 of 73 public calls lost their reads when recorded again.
MAX_RANDOM_MISSES = 4
# A shortfall within this share of the predicted reads, or two cache steps, is simulation error.
_READ_TOLERANCE = 0.1
# This many first writes can come from tests that were recorded one by one, or on two workers.
_MAX_SEPARATE_RECORDINGS = 2


class _Loss(NamedTuple):
    """Predicted cache reads that a fresh response lacks, beyond any allowance."""

    run_index: int
    call_index: int
    token_count: Count
    reason: MissReason
    is_in_automatic_cache: bool


class ColdStarts:
    """Identifies the calls of a session that may have found the provider's cache empty."""

    def __init__(self, calls: Iterable[Call], unexecuted_calls: Iterable[Call]) -> None:
        calls = [call for call in calls if call.request and call.origin != "mocked"]
        readers = [call for call in calls if _count_cache_reads(call.usage)]
        self._readable_prefixes = set(map(_get_prefix_key, (*readers, *unexecuted_calls)))
        self._cold_starts: set[int] = set()
        for (origin, _), group in group_by(calls, _get_cache_entry_key).items():
            find_cold_starts = (
                _find_live_cold_starts if origin == "live" else _find_recorded_cold_starts
            )
            group.sort(key=lambda call: call.metadata.start_time)
            self._cold_starts.update(map(id, find_cold_starts(group)))

    def is_cold_start(self, call: Call) -> bool:
        return id(call) in self._cold_starts

    def is_prefix_read_by_any_call(self, call: Call) -> bool:
        """Return whether a call read the prefix of `call`, or a test that did not run would."""
        return _get_prefix_key(call) in self._readable_prefixes


def apply_lost_cache_reads(
    runs: Sequence[RunComparison], feature_call_count: int, cold_starts: ColdStarts
) -> tuple[list[RunComparison], list[str]]:
    """Return one feature's `runs` with lost reads applied, and the test of each random miss."""
    losses = [
        loss for item in enumerate(runs) for loss in _find_lost_cache_reads(*item, cold_starts)
    ]
    random_misses = [loss for loss in losses if loss.is_in_automatic_cache]
    if len(random_misses) > max(MAX_RANDOM_MISSES, feature_call_count / 2):
        random_misses = []
    calls = [list(run.calls) for run in runs]
    for loss in losses:
        if not (random_misses and loss.is_in_automatic_cache):
            call = calls[loss.run_index][loss.call_index]._replace(miss=loss.reason)
            calls[loss.run_index][loss.call_index] = _charge_lost_reads(call, loss.token_count)
    results = [run._replace(calls=each) for run, each in zip(runs, calls, strict=True)]
    return results, [runs[loss.run_index].pair.node_id for loss in random_misses]


def _find_lost_cache_reads(
    run_index: int, run: RunComparison, cold_starts: ColdStarts
) -> Iterator[_Loss]:
    """Yield each call's missing reads, less the larger of two allowances.

    One is the run's cold starts, and the other the reads that the baseline's run missed.
    """
    fresh = {i: call for i, call in enumerate(run.calls) if call.is_fresh and not call.is_billed}
    missing = {i: count for i in fresh if (count := _count_missing_cache_reads(fresh[i].after))}
    if not missing:
        return
    missed_before = {i: _count_missing_cache_reads(call.before) for i, call in fresh.items()}
    misses = {i: after for i in missing if (after := fresh[i].after)}
    first_writes = set(_find_first_writes(misses, run.pair.after.sample_count, cold_starts))
    overlaps = set(_find_new_overlaps(run, first_writes, cold_starts))
    allowed = {
        index
        for index in first_writes - overlaps
        if _has_cold_start_allowance(fresh[index].before, misses[index].call, cold_starts)
    }
    spare = max(sum(missed_before.values()) - sum(missing[index] for index in allowed), 0)
    for index in sorted(
        missing.keys() - allowed, key=lambda i: (not missed_before[i], i not in first_writes)
    ):
        before, after, lost = fresh[index].before, misses[index], missing[index]
        reason: MissReason = "unpredicted"
        covered = min(lost, spare)
        if index in overlaps:
            reason, covered = "overlap", 0
        elif before and missed_before[index] and not _count_cache_reads(before.call.usage):
            covered = lost  # The call never read its prefix, whatever the size of that is now.
        elif index in first_writes and sum_usage_counts(after.call.usage, CACHE_WRITE_CATEGORIES):
            reason = "cold-start"
        spare = max(spare - covered, 0)
        if lost - covered > _READ_TOLERANCE * float(lost):
            assert after.prompt
            is_automatic = after.prompt.rules.caching == "automatic"
            yield _Loss(run_index, index, lost - covered, reason, is_automatic)


def _find_first_writes(
    misses: Mapping[int, SimulatedCall], sample_count: int, cold_starts: ColdStarts
) -> Iterator[int]:
    """Yield the indexes of the `misses` of one run that may have found the cache empty."""
    threads = set()
    for index, (call, *_) in misses.items():
        thread = _get_prefix_key(call), call.metadata.task_id
        if call.origin == "live" and sample_count == 1:
            is_first = cold_starts.is_cold_start(call)
        else:
            # Cassettes and means of samples have no reliable times, so each thread may start cold.
            may_be_cold = call.origin == "live" or cold_starts.is_cold_start(call)
            is_first = may_be_cold and thread not in threads
        threads.add(thread)
        if is_first:
            yield index


def _find_new_overlaps(
    run: RunComparison, first_writes: Collection[int], cold_starts: ColdStarts
) -> Iterator[int]:
    """Yield the indexes of live first writes of a prefix beyond those of a cold baseline run.

    How many concurrent calls miss depends on timing. So while some call reads the prefix, only a
    baseline that wrote it once shows a change.
    """
    old_misses = [c.before for c in run.calls if c.before and _count_missing_cache_reads(c.before)]
    writes = {i: after for i in sorted(first_writes) if (after := run.calls[i].after)}
    live = [index for index in writes if writes[index].call.origin == "live"]
    old_counts = Counter(_get_prefix_key(before.call) for before in old_misses)
    for indexes in group_by(live, lambda index: _get_prefix_key(writes[index].call)).values():
        # The prefix may be edited, so the baseline's is that of the matching calls.
        old_calls = (before.call for index in indexes if (before := run.calls[index].before))
        old_count = max((old_counts[_get_prefix_key(call)] for call in old_calls), default=0)
        is_read = cold_starts.is_prefix_read_by_any_call(writes[indexes[0]].call)
        if old_count == 1 or (old_count and not is_read):
            # The write that the cold state already has is not an extra one.
            indexes.sort(key=lambda index: _count_cache_reads(writes[index].cold))
            yield from indexes[old_count:]


def _has_cold_start_allowance(
    before: SimulatedCall | None, call: Call, cold_starts: ColdStarts
) -> bool:
    """Return whether a first write passes: the prefix is new, or is known to be readable."""
    if not before or before.call.estimated or before.call.request_summary:
        return True
    is_new = _get_prefix_key(before.call) != _get_prefix_key(call)
    return (
        is_new
        or not _count_cache_reads(before.steady)
        or cold_starts.is_prefix_read_by_any_call(call)
    )


def _charge_lost_reads(comparison: CallComparison, token_count: Count) -> CallComparison:
    """Charge `token_count` predicted reads as billed. Overlap costs only in a cold cache."""
    after = comparison.after
    assert after
    billed_counts = after.call.usage.line_items[0].counts
    category = next((name for name in CACHE_WRITE_CATEGORIES if name in billed_counts), INPUT)

    def reclassify_reads(usage: Usage, count: Count) -> Usage:
        counts = Counter(select_input_counts(usage.line_items[0].counts))
        moved = max(min(count, counts[CACHE_READ]), 0)
        counts.update({CACHE_READ: -moved, category: moved})
        return replace_counts(usage, INPUT_CATEGORIES, counts)

    cold_count = token_count - (_count_cache_reads(after.steady) - _count_cache_reads(after.cold))
    steady = reclassify_reads(after.steady, 0 if comparison.miss == "overlap" else token_count)
    cold = reclassify_reads(after.cold, cold_count)
    return comparison._replace(after=after._replace(steady=steady, cold=cold))


def _count_missing_cache_reads(call: SimulatedCall | None) -> Count:
    if not call or not call.prompt or call.is_estimated or not call.call.has_billed_input:
        return 0
    predicted = _count_cache_reads(call.steady)
    missing = predicted - _count_cache_reads(call.call.usage)
    error = max(_READ_TOLERANCE * float(predicted), 2 * call.prompt.rules.read_step_tokens)
    return missing if missing > error else 0


def _find_live_cold_starts(calls: Sequence[Call]) -> Iterator[Call]:
    """Yield the calls that were sent before any response to their prefix began, within its TTL."""
    warm_time, last_time = 0.0, -float("inf")
    for call in calls:
        start_time, response_time = call.metadata.start_time, call.metadata.response_time
        if start_time - last_time > get_ttl_seconds(call.request):
            warm_time = response_time
        if start_time <= warm_time:
            warm_time = min(warm_time, response_time)
            yield call
        last_time = start_time


def _find_recorded_cold_starts(calls: Sequence[Call]) -> Sequence[Call]:
    """Return the replayed calls that may have been recorded with a cold cache.

    Cassettes are recorded at different times. But if most calls missed in turn within one TTL,
    only the earliest started cold.
    """
    misses = [call for call in calls if not _count_cache_reads(call.usage)]
    dates = [mktime_tz(date) for c in misses if (date := parsedate_tz(c.metadata.response_date))]
    is_one_session = not dates or max(dates) - min(dates) < get_ttl_seconds(calls[0].request)
    sequential_count = max(Counter(call.metadata.task_id for call in misses).values(), default=0)
    is_systematic = 2 * len(misses) > len(calls) and sequential_count > _MAX_SEPARATE_RECORDINGS
    return misses[:1] if is_one_session and is_systematic else calls


def _get_prefix_key(call: Call) -> Hashable:
    """Return a key that is equal for calls that can warm the cache for each other."""
    if (request := call.request) is None:
        return None
    if request.breakpoints:
        return request.pricing_key.model, get_digests(request.parts[: request.breakpoints[0][0]])
    message_key = None if request.instructions else request.messages[0].get_shared_prefix_key()
    return request.pricing_key.model, get_digests(request.instructions), message_key


def _get_cache_entry_key(call: Call) -> tuple[str, Hashable]:
    """Return the prefix key, for a live call with the values that its worker generated."""
    assert call.request
    breakpoints, is_live = call.request.breakpoints, call.origin == "live"
    end = breakpoints[0][0] if breakpoints else len(call.request.instructions)
    checksums = tuple(part.checksum for part in call.metadata.part_metadata[: end * is_live])
    return call.origin, (_get_prefix_key(call), checksums)


def _count_cache_reads(usage: Usage) -> Count:
    return sum_usage_counts(usage, CACHE_READ_CATEGORIES)
