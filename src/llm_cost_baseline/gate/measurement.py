"""Measurement of the session's runs: what they share, and their simulated usage."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from llm_cost_baseline.cache.cache_model import CacheModel, SimulatedCall, simulate_run
from llm_cost_baseline.cache.occurrence import Occurrence
from llm_cost_baseline.cache.provenance import OriginFinder
from llm_cost_baseline.cache.replay_estimate import add_usage_estimates
from llm_cost_baseline.cache.sharing import mark_shared_prefixes
from llm_cost_baseline.gate.matching import RunPair
from llm_cost_baseline.gate.normalization import copy_sizes_of_unchanged_parts, is_new_response
from llm_cost_baseline.records.call import Call, CallPair
from llm_cost_baseline.store.migration import attach_recorded_requests

_log = logging.getLogger("llm_cost_baseline")


class MeasuredRun(NamedTuple):
    """A run pair, with its current calls simulated on their own billed usage."""

    pair: RunPair
    calls: Sequence[SimulatedCall]


def mark_run_sharing(
    pairs: Sequence[RunPair], unexecuted: Sequence[RunPair], find_origins: OriginFinder
) -> list[RunPair]:
    """Return `pairs` with the shared prefix of each request marked, on both sides.

    `unexecuted` holds the baseline's runs for the tests that did not run.
    """
    call_pairs = [attach_recorded_requests(pair.call_pairs) for pair in pairs]
    occurrences: list[Occurrence] = []
    for pair, calls in zip(pairs, call_pairs, strict=True):
        for before, after in calls:
            if after and after.request:
                old = before.request if before else None
                if old:
                    # What an earlier release counted as shared is inherited at today's size.
                    old = copy_sizes_of_unchanged_parts(old, after.request)
                if old and pair.is_replacement:
                    # Another test has its own messages, but may send the same instructions.
                    old = old._replace(messages=())
                number = len(occurrences)
                occurrences.append(Occurrence(number, *pair[:2], after.request, old, after))
    for pair in unexecuted:
        for request in filter(None, (call.request for call in pair.after.calls)):
            occurrences.append(Occurrence(len(occurrences), *pair[:2], request, request))
    marked = iter(mark_shared_prefixes(occurrences, find_origins))
    results = []
    for pair, calls in zip(pairs, call_pairs, strict=True):
        calls = tuple(_apply_marks(c, next(marked)) if c[1] and c[1].request else c for c in calls)
        after_run = pair.after._replace(calls=tuple(call for _, call in calls if call))
        results.append(pair._replace(after=after_run, call_pairs=calls))
    return results


def _apply_marks(pair: CallPair, marked: Occurrence) -> CallPair:
    before, after = pair
    if before and before.request and (old := marked.before) and old is not before.request:
        messages = old.messages or before.request.messages
        before = before._replace(request=old._replace(messages=messages))
    return CallPair(before, after and after._replace(request=marked.request))


def measure_run(pair: RunPair, model: CacheModel) -> MeasuredRun:
    """Return the current calls of `pair`, calibrated and simulated, with their usage estimates."""
    prepared = []
    for before, after in pair.call_pairs:
        if after and before and _has_only_baseline_request(before, after):
            call = after._replace(metadata=after.metadata._replace(recorded_request=before.request))
            prepared.append(model.prepare_call(call, model.calibrate_call(before)))
        elif after:
            prepared.append(model.prepare_call(after, model.calibrate_call(after)))
    calls = add_usage_estimates(simulate_run(prepared))
    for each in calls if _log.isEnabledFor(logging.DEBUG) else ():
        items = each.call.reported_usage.line_items[0], each.steady.line_items[0].counts
        _log.debug("%s: billed or estimated %s, steady %s", pair.node_id, *items)
    return MeasuredRun(pair, calls)


def _has_only_baseline_request(before: Call, after: Call) -> bool:
    """Return whether the recorder scrubbed the request, so that only the baseline shows an edit."""
    if not after.metadata.is_scrubbed or not before.request or not after.request:
        return False
    is_edited = (
        before.estimated or before.request.get_identity_key() != after.request.get_identity_key()
    )
    return is_edited and before.has_billed_input and not is_new_response(before, after)
