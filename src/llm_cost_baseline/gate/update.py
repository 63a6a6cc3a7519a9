"""Merging of a session into the baseline. Tests that did not pass keep their stored runs."""

from collections.abc import Mapping

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.gate.matching import RunPair
from llm_cost_baseline.gate.noise import round_spread
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.run_comparison import RunComparison
from llm_cost_baseline.gate.totals import COLD, sum_counts
from llm_cost_baseline.records.baseline import Baseline, compute_test_digest
from llm_cost_baseline.records.call import Call, CallMetadata, FeatureRun
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, Count
from llm_cost_baseline.records.session import get_node_file
from llm_cost_baseline.records.usage import LineItem, Usage, sum_usage_counts
from llm_cost_baseline.store.migration import replace_outdated_request


def build_updated_baseline(context: GateContext, prune: bool) -> Baseline:
    """Return the baseline with the session's passing tests. `prune` drops removed tests."""
    matching = context.matching
    dropped = {
        *matching.baseline_ids.values(),
        *(matching.get_tests_with_status("removed") if prune else ()),
    }
    features = {
        feature: {
            test: run
            for test, run in runs.items()
            if test not in dropped and not context.has_passed(test)
        }
        for feature, runs in context.baseline.features.items()
    }
    for feature, measured in context.runs.items():
        runs = {
            pair.node_id: pair.after._replace(calls=tuple(map(_build_stored_call, calls)))
            for pair, calls in measured
            if calls and context.has_passed(pair.node_id)
        }
        is_noisy = any(_may_be_noisy(pair) for pair, _ in measured)
        if is_noisy and (comparison := context.comparisons.get(feature)):
            # One more sample within the noise would only churn the file, and let it creep.
            findings = [f for f in context.results[feature].findings if f.kind != "random-misses"]
            is_quiet = not findings and comparison.is_within_noise()
            for run in (run for run in comparison.runs if run.pair.node_id in runs):
                if is_quiet and _is_single_noisy_sample(run):
                    runs[run.pair.node_id] = _get_baseline_run(run)
                else:
                    runs[run.pair.node_id] = _copy_scaled_baseline_spread(
                        run, runs[run.pair.node_id]
                    )
        features.setdefault(measured[0].pair.feature, {}).update(runs)
    return context.baseline._replace(
        features={feature: runs for feature, runs in features.items() if runs},
        tests_without_calls=_update_tests_without_calls(context),
    )


def _build_stored_call(simulated: SimulatedCall) -> Call:
    """Return the call with usage that describes its own request, or none behind a mock."""
    call, usage = simulated.call, simulated.call.reported_usage
    line_items = usage.line_items
    recorded_token_count: Count = 0
    if call.is_size_only:
        line_items = (LineItem(line_items[0].pricing_key, {}),)
    elif call.metadata.estimated_usage:
        recorded_token_count = sum_usage_counts(call.usage, INPUT_CATEGORIES)
    return call._replace(
        usage=Usage(line_items, usage.metered),
        feature="",
        origin="mocked" if call.origin == "mocked" else "replayed",
        estimated=call.is_reported_as_estimate and not call.is_size_only,
        recorded_token_count=recorded_token_count,
        metadata=CallMetadata(),
    )


def _update_tests_without_calls(context: GateContext) -> Mapping[str, frozenset[str]]:
    """Add the passing tests that made no call. A session of all tests also drops removed ones."""
    session, stored = context.session, context.baseline.tests_without_calls
    digests = (
        {} if session.has_unfiltered_session else {file: set(each) for file, each in stored.items()}
    )
    for node_id, samples in session.samples.items():
        file, digest = get_node_file(node_id), compute_test_digest(node_id)
        if any(sample.calls for sample in samples) and session.has_passed(node_id):
            digests.get(file, set()).discard(digest)
        elif session.has_passed(node_id) or digest in stored.get(file, ()):
            digests.setdefault(file, set()).add(digest)
        elif node_id == file and file in stored:  # The file failed or was skipped at collection.
            digests[file] = set(stored[file])
    return {file: frozenset(each) for file, each in digests.items() if each and ".py" in file}


def _may_be_noisy(pair: RunPair) -> bool:
    """Return whether `pair` has a spread or a live call. Other runs are stored uncompared."""
    has_spread = bool(pair.before and pair.before.spread)
    return has_spread or any(call.origin == "live" for call in pair.after.calls)


def _is_single_noisy_sample(run: RunComparison) -> bool:
    """Return whether `run` is one more live sample. A recording or a mean is always stored."""
    pair = run.pair
    if pair.before is None or pair.after.sample_count > 1 or pair.is_replacement:
        return False
    if any(call.metadata.is_being_recorded for call in pair.after.calls):
        return False
    old_calls = [before for before, _ in pair.call_pairs if before]
    has_same_requests = all(
        call.has_same_request for call in run.calls if call.before and call.after
    )
    if not has_same_requests or any(call.is_size_only for call in old_calls):
        return False
    was_billed = all(
        call.request and call.origin != "mocked" and not call.estimated for call in old_calls
    )
    is_live = any(call.origin == "live" for call in pair.after.calls) and all(
        map(all, pair.call_pairs)
    )
    return bool(pair.before.spread) or (is_live and was_billed)


def _get_baseline_run(run: RunComparison) -> FeatureRun:
    """Return the baseline's usage, with the request of each call that was stored without one."""
    assert run.pair.before
    stored = [replace_outdated_request(old, new) for old, new in run.pair.call_pairs if old]
    is_same = len(stored) == len(run.pair.before.calls) and all(
        c in run.pair.before.calls for c in stored
    )
    return run.pair.before if is_same else run.pair.before._replace(calls=tuple(stored))


def _copy_scaled_baseline_spread(run: RunComparison, updated: FeatureRun) -> FeatureRun:
    """Return `updated` with the baseline's spread in proportion, since one run measures none."""
    if updated.spread or run.pair.before is None:
        return updated
    spread = {}
    for category, old in run.pair.before.spread.items():
        before, after = (
            float(sum_counts(side, (category,), COLD)) for side in run.before_and_after_calls
        )
        if before and after:
            scale = after / before
            spread[category] = round_spread(
                old._replace(sd=old.sd * scale, per_call=old.per_call * scale)
            )
    return updated._replace(spread=spread)
