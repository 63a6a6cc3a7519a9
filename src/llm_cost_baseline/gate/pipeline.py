"""The stages that turn a baseline and a session into comparisons: match, share, simulate, check."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property

from llm_cost_baseline.cache.cache_model import CacheModel
from llm_cost_baseline.cache.provenance import OriginFinder
from llm_cost_baseline.cache.repeats import sort_and_mark_repeated_prefixes
from llm_cost_baseline.gate.billed_usage import ColdStarts, apply_lost_cache_reads
from llm_cost_baseline.gate.comparison import FeatureComparison
from llm_cost_baseline.gate.feature_result import FeatureResult, evaluate_feature
from llm_cost_baseline.gate.matching import RunPair, get_request_key, pair_runs_by_feature
from llm_cost_baseline.gate.measurement import MeasuredRun, mark_run_sharing, measure_run
from llm_cost_baseline.gate.merged_session import MergedSession, build_feature_runs, merge_sessions
from llm_cost_baseline.gate.moved_calls import pair_moved_calls
from llm_cost_baseline.gate.noise import NoiseModel
from llm_cost_baseline.gate.output_estimate import OutputEstimator, lacks_measured_output
from llm_cost_baseline.gate.run_comparison import compare_run
from llm_cost_baseline.gate.test_matching import MatchResult, match_tests
from llm_cost_baseline.gate.test_status import (
    BaselineTestStatus,
    SourceTree,
    classify_missing_tests,
)
from llm_cost_baseline.gate.totals import compute_feature_cost
from llm_cost_baseline.gate.unchanged_features import find_unchanged_features
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call, FeatureRun, flatten_calls
from llm_cost_baseline.records.categories import CACHE_READ
from llm_cost_baseline.records.session import NodeResult, SessionResult, get_node_file
from llm_cost_baseline.records.verdict import FeatureCost
from llm_cost_baseline.settings import FIXTURE_ROW_SUFFIX, Settings
from llm_cost_baseline.util.grouping import group_by
from llm_cost_baseline.util.lazy_mapping import LazyMapping


class GateContext:
    """A session or a second baseline, matched with a baseline. Later stages run on demand."""

    def __init__(
        self,
        baseline: Baseline,
        session: MergedSession,
        matching: MatchResult,
        model: CacheModel,
        settings: Settings,
        has_unselected_baseline_tests: bool = False,
        find_origins: OriginFinder | None = None,
    ) -> None:
        """`find_origins` is None for a second baseline, whose shared prefixes are marked."""
        self.has_unselected_baseline_tests = has_unselected_baseline_tests
        self.baseline, self.session, self.matching = baseline, session, matching
        self._model, self.rate_card, self.settings = model, model.rate_card, settings
        self._find_origins = find_origins
        known, statuses = baseline.group_runs_by_test(), matching.unmatched_statuses
        unexecuted = [
            pair
            for test in statuses
            for pair in pair_runs_by_feature(test, None, known[test])
            if statuses[test] != "removed"
        ]
        pairs = (*matching.run_pairs, *unexecuted)
        self._tested_features = {pair.feature for pair in pairs if not pair.is_fixture_scoped}
        self._unexecuted_pairs = group_by(unexecuted, self._get_row_name)
        # By feature. The calls of wider fixtures have a row of their own, unless it has no others.
        self.pairs = dict(sorted(group_by(matching.run_pairs, self._get_row_name).items()))
        self._estimators: dict[str, OutputEstimator] = {}
        self._measured_runs = LazyMapping(self.pairs, self._measure_feature)
        self.runs = LazyMapping(
            self.pairs, lambda name: self._add_output_estimates(name, self._measured_runs[name])
        )
        # The cost of each feature over every test that ran, known to the baseline or not.
        self.costs = LazyMapping(
            [name for name in self.pairs if any(pair.after.calls for pair in self.pairs[name])],
            lambda name: self.compute_cost(name, [run for run in self.runs[name] if run.calls]),
        )

    @classmethod
    def from_sessions(
        cls,
        baseline: Baseline,
        sessions: Sequence[SessionResult],
        settings: Settings,
        rate_card: RateCard,
        source_tree: SourceTree,
    ) -> "GateContext":
        session, known = merge_sessions(sessions), baseline.group_runs_by_test()
        calls = [call for each in sessions for result in each.results for call in result.calls]
        model = _build_cache_model(rate_card, [*calls, *baseline.iter_calls()])
        current = {
            test: build_feature_runs(samples, model) for test, samples in session.samples.items()
        }
        statuses = classify_missing_tests(known, session, source_tree)
        passed = list(filter(session.has_passed, current))
        matching = pair_moved_calls(
            match_tests(
                baseline, current, passed, statuses, session.not_run, source_tree.get_branch_changes
            ),
            known,
        )
        unselected_files = baseline.tests_without_calls.keys() - map(get_node_file, session.samples)
        is_subset = (
            "absent" in statuses.values()
            or any(map(baseline.has_test_without_calls, session.not_run))
            or (
                not session.has_unfiltered_session
                and any(map(source_tree.has_file, unselected_files))
            )
        )
        return cls(
            baseline, session, matching, model, settings, is_subset, source_tree.find_origins
        )

    @classmethod
    def from_baselines(
        cls, before: Baseline, after: Baseline, settings: Settings, rate_card: RateCard
    ) -> "GateContext":
        known, current = before.group_runs_by_test(), after.group_runs_by_test()
        statuses: dict[str, BaselineTestStatus] = dict.fromkeys(known.keys() - current, "removed")
        # A test that lost all its calls is still the same test.
        current |= {test: {} for test in known if after.has_test_without_calls(test)}
        model = _build_cache_model(rate_card, [*before.iter_calls(), *after.iter_calls()])
        matching = pair_moved_calls(match_tests(before, current, list(current), statuses), known)
        return cls(before, merge_sessions(()), matching, model, settings)

    def build_sessions_with_estimates(self) -> list[SessionResult]:
        """Return the sessions with each call's estimated usage. Repeated samples stay unchanged."""
        measured = {run.pair[:2]: run.calls for runs in self.runs.values() for run in runs}

        def add_estimates(result: NodeResult) -> NodeResult:
            if not result.calls or self.session.samples[result.node_id] != [result]:
                return result
            calls = [
                call._replace(
                    metadata=call.metadata._replace(
                        estimated_usage=each.call.metadata.estimated_usage
                    )
                )
                for feature, group in group_by(result.calls, lambda call: call.feature).items()
                for call, each in zip(
                    sort_and_mark_repeated_prefixes(group),
                    measured[result.node_id, feature],
                    strict=True,
                )
            ]
            return result._replace(calls=tuple(calls))

        sessions = self.session.session_results
        return [each._replace(results=tuple(map(add_estimates, each.results))) for each in sessions]

    def replace_comparisons(self, comparisons: Mapping[str, FeatureComparison]) -> "GateContext":
        """Return a context in which `comparisons` replace those of their features."""
        context = copy(self)
        context.comparisons = {**self.comparisons, **comparisons}
        context.results = {**self.results, **context._evaluate_features(comparisons)}
        return context

    def get_model(self, feature: str) -> CacheModel:
        """Return the cache model with the `cache-partitions` of `feature`."""
        count = self.settings.get_feature_limits(feature).cache_partitions
        return self._model.with_partitions(count) if count else self._model

    def get_baseline_runs(self, feature: str) -> Mapping[str, FeatureRun]:
        return self.baseline.features.get(self.settings.get_row_feature(feature), {})

    def has_passed(self, node_id: str) -> bool:
        """Return whether the test passed. Every test of a second baseline has."""
        return not self.session.session_results or self.session.has_passed(node_id)

    @cached_property
    def unchanged_features(self) -> frozenset[str]:
        """The features that repeat the baseline. They are simulated only if a cost is needed."""
        if not self.session.session_results:
            return frozenset()
        removed = set(self.matching.get_tests_with_status("removed"))
        features = find_unchanged_features(self.pairs, self.baseline, self.rate_card)
        return frozenset(f for f in features if removed.isdisjoint(self.get_baseline_runs(f)))

    @cached_property
    def changed_features(self) -> list[str]:
        """The session's other features, which may differ from the baseline."""
        return sorted(self.pairs.keys() - self.unchanged_features)

    def compute_cost(self, feature: str, runs: Sequence[MeasuredRun]) -> FeatureCost:
        """Return the cost of `feature` over `runs`."""
        calls = [call for run in runs for call in run.calls]
        limits = self.settings.get_feature_limits(feature)
        return compute_feature_cost(calls, max(len(runs), 1), limits, self.rate_card)

    def select_accepted_runs(self, feature: str) -> list[MeasuredRun]:
        """Return all runs of `feature`, with the baseline's for the tests that did not pass.

        A memoised call that each worker or subset repeats counts as often as in the baseline.
        """
        stored = (
            run for run in self.get_baseline_runs(feature).values() if not run.is_fixture_scoped
        )
        remaining = Counter(filter(None, map(get_request_key, flatten_calls(stored))))
        runs = self._add_output_estimates(feature, self._simulate_unexecuted_runs(feature))
        remaining.subtract(filter(None, (get_request_key(c.call) for r in runs for c in r.calls)))
        passed = [run for run in self.runs.get(feature, ()) if self.has_passed(run.pair.node_id)]
        for pair, calls in sorted(passed, key=lambda run: _has_gained_calls(run.pair)):
            kept = []
            for call, (before, _) in zip(calls, pair.call_pairs, strict=False):
                if (key := before and get_request_key(before)) in remaining:
                    remaining[key] -= 1
                if remaining[key] >= 0 or not _has_gained_calls(pair):
                    kept.append(call)
            runs += [MeasuredRun(pair, kept)] if kept else []
        return runs

    def _get_row_name(self, pair: RunPair) -> str:
        has_own_row = pair.is_fixture_scoped and pair.feature in self._tested_features
        return pair.feature + FIXTURE_ROW_SUFFIX * has_own_row

    @cached_property
    def _marked_pairs(self) -> Mapping[str, Sequence[RunPair]]:
        if self._find_origins is None:
            return self.pairs
        unexecuted = [pair for pairs in self._unexecuted_pairs.values() for pair in pairs]
        pairs = mark_run_sharing(self.matching.run_pairs, unexecuted, self._find_origins)
        return group_by(pairs, self._get_row_name)

    def _measure_feature(self, feature: str) -> list[MeasuredRun]:
        model = self.get_model(feature)
        return [measure_run(pair, model) for pair in self._marked_pairs[feature]]

    def _simulate_unexecuted_runs(self, feature: str) -> list[MeasuredRun]:
        return [
            MeasuredRun(pair, self.get_model(feature).simulate_calls(pair.after.calls))
            for pair in self._unexecuted_pairs.get(feature, ())
        ]

    def _add_output_estimates(self, feature: str, runs: list[MeasuredRun]) -> list[MeasuredRun]:
        if not any(lacks_measured_output(call) for run in runs for call in run.calls):
            return runs
        if feature not in self._estimators:
            measured = self._measured_runs.get(feature, ())
            samples = [run for run in measured if self.has_passed(run.pair.node_id)]
            samples += self._simulate_unexecuted_runs(feature)
            self._estimators[feature] = OutputEstimator(
                (call for run in samples for call in run.calls),
                self.settings.get_feature_limits(feature).output_tokens,
                self.rate_card,
            )
        apply_estimate = self._estimators[feature].apply_to_call
        return [run._replace(calls=list(map(apply_estimate, run.calls))) for run in runs]

    @cached_property
    def comparisons(self) -> Mapping[str, FeatureComparison]:
        comparisons = {name: self._compare_feature(name) for name in self.changed_features}
        return {name: comparison for name, comparison in comparisons.items() if comparison}

    def _compare_feature(self, feature: str) -> FeatureComparison | None:
        """Return both sides of `feature`, or None if the baseline knows none of its tests."""
        model, limits = self.get_model(feature), self.settings.get_feature_limits(feature)
        known = (run for run in self.runs[feature] if run.pair.before is not None)
        runs = [compare_run(*run, model) for run in known]
        runs, misses = [run for run in runs if run.calls], list[str]()
        if not runs:
            return None
        if any(call.is_fresh for run in runs for call in run.calls):
            call_count = len(flatten_calls(self.get_baseline_runs(feature).values()))
            runs, misses = apply_lost_cache_reads(runs, call_count, self._cold_starts)
        if feature in self._estimators:
            runs = self._estimators[feature].apply_to_runs(runs)
        return FeatureComparison(
            feature, runs, limits, self.rate_card, self._noise_model, limits.monthly_runs, misses
        )

    @cached_property
    def _noise_model(self) -> NoiseModel:
        return NoiseModel(self.baseline)

    @cached_property
    def results(self) -> Mapping[str, FeatureResult]:
        return self._evaluate_features(self.comparisons)

    def _evaluate_features(
        self, comparisons: Mapping[str, FeatureComparison]
    ) -> dict[str, FeatureResult]:
        return {
            name: evaluate_feature(each, self.get_model(name), self.has_unselected_baseline_tests)
            for name, each in comparisons.items()
        }

    @cached_property
    def cache_miss_counts_by_part(self) -> Counter[str]:
        """By a part's digest, the number of calls that send it and read nothing from the cache."""
        calls = (call for runs in self.runs.values() for run in runs for call in run.calls)
        unread = [
            call.prompt for call in calls if CACHE_READ not in call.steady.line_items[0].counts
        ]
        return Counter(
            [part.digest for prompt in unread if prompt for part in prompt.request.parts]
        )

    @cached_property
    def _cold_starts(self) -> ColdStarts:
        known = self.baseline.group_runs_by_test()
        unexecuted = [
            run for test in self.matching.unmatched_statuses for run in known[test].values()
        ]
        calls = [call.call for runs in self.runs.values() for run in runs for call in run.calls]
        return ColdStarts(calls, flatten_calls(unexecuted))


def _has_gained_calls(pair: RunPair) -> bool:
    return len(pair.after.calls) > len(pair.before.calls if pair.before else ())


def _build_cache_model(rate_card: RateCard, calls: Sequence[Call]) -> CacheModel:
    items = (call.usage.line_items[0] for call in calls if call.origin != "mocked")
    return CacheModel(
        rate_card, {item.pricing_key.model for item in items if CACHE_READ in item.counts}
    )
