"""Merging of shards and repeated sessions into the results of a single session."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.cache.cache_model import CacheModel
from llm_cost_baseline.cache.repeats import sort_and_mark_repeated_prefixes
from llm_cost_baseline.gate.noise import compute_spreads
from llm_cost_baseline.records.call import Call, FeatureRun
from llm_cost_baseline.records.categories import Count, Counts, sort_categories
from llm_cost_baseline.records.session import NodeResult, SessionResult
from llm_cost_baseline.records.usage import LineItem
from llm_cost_baseline.util.grouping import group_by


class MergedSession(NamedTuple):
    """The combined results of all sessions that are checked together."""

    session_results: Sequence[SessionResult]
    # Each test's samples, by node id in sorted order. Only the passing ones, if any passed.
    samples: Mapping[str, Sequence[NodeResult]]
    failed: frozenset[str]
    not_run: frozenset[str]
    collected_files: frozenset[str]

    def has_passed(self, node_id: str) -> bool:
        return node_id in self.samples and self.samples[node_id][0].outcome == "passed"

    @property
    def has_unfiltered_session(self) -> bool:
        return any(not session.filtered for session in self.session_results)


def merge_sessions(sessions: Iterable[SessionResult]) -> MergedSession:
    # Sorted, so that the order of the files on the command line changes nothing.
    unique_sessions = [item[1] for item in sorted({each.id: each for each in sessions}.items())]
    all_results = [result for session in unique_sessions for result in session.results]
    results_by_node = group_by(all_results, lambda result: result.node_id)
    # Every shard repeats a fixture-scoped node, which does not make another sample of the suite.
    sample_count = max(
        (len(results) for results in results_by_node.values() if not results[0].is_fixture_scoped),
        default=1,
    )
    not_run = frozenset(node_id for session in unique_sessions for node_id in session.not_run)
    return MergedSession(
        session_results=unique_sessions,
        samples={
            node_id: _select_passed_or_all_results(results_by_node[node_id])[:sample_count]
            for node_id in sorted(results_by_node)
        },
        failed=frozenset(result.node_id for result in all_results if result.outcome == "failed"),
        not_run=not_run.difference(results_by_node),
        collected_files=frozenset(f for each in unique_sessions for f in each.collected_files),
    )


def _select_passed_or_all_results(results: list[NodeResult]) -> list[NodeResult]:
    """Return the passing `results`, or all if none passed."""
    return [result for result in results if result.outcome == "passed"] or results


def _get_sample_key(calls: Iterable[Call]) -> list[object]:
    """Return the usage, response digest and request of each call, for comparing samples."""
    return [(call.usage.line_items, call.response_digest, call.request) for call in calls]


def build_feature_runs(
    results: Sequence[NodeResult], cache_model: CacheModel
) -> dict[str, FeatureRun]:
    """Return a run for each feature that was called in `results`, the samples of one test."""
    samples = [group_by(result.calls, lambda call: call.feature) for result in results]
    runs = {}
    for feature in dict.fromkeys(feature for sample in samples for feature in sample):
        run = _average_samples([sample.get(feature, []) for sample in samples], cache_model)
        runs[feature] = run._replace(is_fixture_scoped=results[0].is_fixture_scoped)
    return runs


def _average_samples(samples: list[list[Call]], cache_model: CacheModel) -> FeatureRun:
    samples = list(map(sort_and_mark_repeated_prefixes, samples))
    if all(_get_sample_key(sample) == _get_sample_key(samples[0]) for sample in samples[1:]):
        return FeatureRun(tuple(samples[0]))
    call_groups: defaultdict[object, list[Call]] = defaultdict(list)
    for call_index in range(max(map(len, samples))):
        for call in (sample[call_index] for sample in samples if call_index < len(sample)):
            pricing_keys = tuple(item.pricing_key for item in call.usage.line_items)
            call_groups[call_index, pricing_keys, call.usage.metered].append(call)
    # Whether the cache was warm is not noise, and must not widen the spread.
    cold_usages = [
        [simulated.cold for simulated in cache_model.simulate_calls(sample)] for sample in samples
    ]
    calls = tuple(_average_calls(group, len(samples)) for group in call_groups.values())
    return FeatureRun(calls, len(samples), compute_spreads(cold_usages))


def _average_calls(calls: list[Call], sample_count: int) -> Call:
    columns = zip(*(call.usage.line_items for call in calls), strict=True)
    line_items = tuple(
        LineItem(items[0].pricing_key, _average_counts([item.counts for item in items]))
        for items in columns
    )
    usage = calls[0].usage._replace(line_items=line_items)
    sample_share = _round_mean(Decimal(len(calls)) / sample_count)
    return calls[0]._replace(usage=usage, sample_share=sample_share)


def _average_counts(counts: list[Counts]) -> Counts:
    categories = sort_categories(category for each in counts for category in each)
    totals = {
        category: Decimal(sum(each.get(category, 0) for each in counts)) for category in categories
    }
    return {category: _round_mean(total / len(counts)) for category, total in totals.items()}


def _round_mean(mean: Decimal) -> Count:
    rounded = round(mean, 1) if mean >= 100 else Decimal(f"{mean:.4g}")
    return int(rounded) if rounded == int(rounded) else rounded
