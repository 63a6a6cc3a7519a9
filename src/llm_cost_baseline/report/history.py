"""The baseline's git history, with every version priced at the current rates."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.errors import InputError
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.verdicts import compute_feature_costs
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import FeatureRun
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.verdict import FeatureChange, FeatureCost
from llm_cost_baseline.report.costs import (
    Cost,
    CostPair,
    compute_mean_test_cost,
    compute_monthly_costs,
    compute_total_costs,
    sum_monthly_costs,
)
from llm_cost_baseline.settings import Settings
from llm_cost_baseline.store.baseline import MAX_BASELINE_BYTES, parse_baseline
from llm_cost_baseline.util import git
from llm_cost_baseline.util.file_io import MEGABYTE, wrap_input_errors


class Trend(NamedTuple):
    """One commit's value of a cost, and how it follows from the previous commit's."""

    # None without a feature to price.
    cost: Cost | None = None
    # After divided by before, over the tests that both versions have. None if unknown.
    ratio: Decimal | None = Decimal(1)
    # The product of the known ratios so far.
    cumulative_ratio: Decimal = Decimal(1)
    # The rest of the cost's change, which comes from added, removed or renamed tests and features.
    suite_ratio: Decimal = Decimal(1)

    def advance(self, cost: Cost | None, ratio: Decimal | None) -> "Trend":
        """Return the trend at the next commit, which has `cost` and changes the code by `ratio`."""
        suite_ratio = Decimal(1)
        if ratio and cost and self.cost and self.cost.usd:
            suite_ratio = round(cost.usd / self.cost.usd / ratio, 6)
        return Trend(cost, ratio, self.cumulative_ratio * (ratio or 1), suite_ratio)


class HistoryEntry(NamedTuple):
    """One commit that changed the baseline."""

    commit: str
    date: str
    subject: str
    # Every feature in the baseline at this commit.
    features: Mapping[str, FeatureCost]
    # The features that the trends cover.
    included_costs: Sequence[FeatureCost]
    per_test: Trend
    monthly: Trend


class History(NamedTuple):
    """The commits that changed the baseline, oldest first, and any gaps in them."""

    entries: Sequence[HistoryEntry]
    # One message for each unreadable version. Its change is attributed to the next readable one.
    read_errors: Sequence[str]
    is_shallow: bool
    # The steady cost of a call that was stored without its request cannot be computed.
    has_calls_without_requests: bool = False


def read_baseline_git_history(
    path: Path, settings: Settings, card: RateCard, feature: str | None = None
) -> History:
    """Read the git history of the baseline at `path`, for one `feature` or for all.

    The history has no entries if git does not track `path`.
    """
    history_entries: list[HistoryEntry] = []
    read_errors: list[str] = []
    previous: Mapping[str, Mapping[str, FeatureRun]] = {}
    features: dict[str, FeatureCost] = {}
    per_test, monthly, has_calls_without_requests = Trend(), Trend(), False

    def is_included(name: str) -> bool:
        is_apart = settings.is_fixture_row(name) or settings.get_feature_limits(name).test_only
        return name == feature or (feature is None and not is_apart)

    for version, baseline in _iter_baseline_versions(path, read_errors):
        current = {
            name: runs
            for name, runs in baseline.features.items()
            if feature is None or name == settings.get_row_feature(feature)
        }
        # Most commits touch a few features, and only those need pricing again.
        changed_features = {
            name for name in {*previous, *current} if previous.get(name) != current.get(name)
        }
        if not changed_features:
            continue
        before, after = (
            Baseline({n: side[n] for n in sorted(changed_features) if n in side})
            for side in (previous, current)
        )
        has_calls_without_requests |= any(call.request_summary for call in after.iter_calls())
        features = {
            name: cost
            for name, cost in features.items()
            if settings.get_row_feature(name) not in changed_features
        }
        context = GateContext.from_baselines(before, after, settings, card)
        changes = [_get_expected_change(context, n) for n in context.results if is_included(n)]
        changes += [_build_unchanged_feature(n, c) for n, c in features.items() if is_included(n)]
        features, previous = features | compute_feature_costs(after, settings, card), current
        costs = [cost for name, cost in features.items() if is_included(name)]
        per_test = per_test.advance(
            compute_mean_test_cost(costs), _compute_ratio(map(compute_total_costs, changes))
        )
        monthly = monthly.advance(
            sum_monthly_costs(costs), _compute_ratio(map(compute_monthly_costs, changes))
        )
        history_entries.append(
            HistoryEntry(
                version.commit, version.date, version.subject, features, costs, per_test, monthly
            )
        )
    return History(
        history_entries, read_errors, git.is_shallow_clone(path.parent), has_calls_without_requests
    )


def _iter_baseline_versions(
    path: Path, read_errors: list[str]
) -> Iterator[tuple[git.FileVersion, Baseline]]:
    """Yield each readable version of `path`, appending a message to `read_errors` for the
    others.
    """
    versions = git.list_file_versions(path)
    contents = git.read_objects(path.parent, [version.blob for version in versions])
    for version, content in zip(versions, contents, strict=True):
        source = f"{path.name} at {version.commit[:7]}"
        try:
            with wrap_input_errors(source):
                if content is None:
                    raise ValueError("the blob is missing from this clone")
                if len(content) > MAX_BASELINE_BYTES:
                    raise ValueError(f"larger than {MAX_BASELINE_BYTES // MEGABYTE} MB")
                baseline = parse_baseline(content.decode("utf-8-sig"), source)
        except InputError as error:
            read_errors.append(str(error))
        else:
            yield version, baseline


def _get_expected_change(context: GateContext, feature: str) -> FeatureChange:
    """Return the change in the expected cost of `feature`, even if only a cold cache costs more."""
    comparison = replace(context.comparisons[feature], has_extra_tokens=True)
    return context.results[feature].change._replace(
        before=comparison.before, after=comparison.after
    )


def _build_unchanged_feature(feature: str, cost: FeatureCost) -> FeatureChange:
    """Return the priced part of `cost` on both sides. Its unknown part did not change either."""
    totals = Totals(usd=cost.expected.usd)
    return FeatureChange(feature, totals, totals, cost.run_count, cost.monthly_runs)


def _compute_ratio(cost_pairs: Iterable[CostPair | None]) -> Decimal | None:
    """Return the total cost after divided by that before, or None if a change is unknown."""
    pairs = [pair for pair in cost_pairs if pair]
    if not all(pair.difference.is_complete for pair in pairs):
        return None
    before = sum(pair.before.usd for pair in pairs)
    return sum((pair.after.usd for pair in pairs), Decimal(0)) / before if before else Decimal(1)
