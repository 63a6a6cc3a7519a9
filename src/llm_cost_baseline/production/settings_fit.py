"""The settings that bring each feature's monthly cost to production's."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Container, Sequence
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.gate.output_estimate import bills_output
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.totals import compute_feature_cost
from llm_cost_baseline.production.period import DAYS_PER_MONTH
from llm_cost_baseline.production.usage_index import UsageIndex
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.categories import (
    CATEGORIES,
    INPUT,
    INPUT_CATEGORIES,
    OUTPUT,
    OUTPUT_CATEGORIES,
    sum_categories,
)
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.usage import PricingKey, sum_usage_counts
from llm_cost_baseline.report.costs import Cost
from llm_cost_baseline.settings import FeatureSettings

# Input or output that differs by less than this share of production's cost needs no setting.
_MIN_COST_SHARE = Decimal("0.02")
# A larger share that remains with the settings is reported.
_MAX_COST_SHARE = Decimal("0.05")
# The bound of the search for a setting's value.
_MAX_VALUE = 10**7
# Fees count with the input, because no setting of their own describes them.
_NON_OUTPUT_CATEGORIES = tuple(name for name in CATEGORIES if name not in OUTPUT_CATEGORIES)


class FeatureFit(NamedTuple):
    """The settings of one feature, by the names of `FeatureSettings`' fields."""

    values: dict[str, int]
    # The monthly costs with the settings and in production, if they still differ.
    unmatched_costs: tuple[Cost, Cost] | None


def fit_settings(
    context: GateContext, tests: UsageIndex, production: UsageIndex, days: Decimal | None
) -> dict[str, FeatureFit | None]:
    """Return the settings of each feature in `tests`, or None where no production call matches."""
    features = sorted(f for f in tests.models_by_feature if not context.settings.is_fixture_row(f))
    feature_counts = Counter(model for f in features for model in tests.models_by_feature[f])
    fits: dict[str, FeatureFit | None] = dict.fromkeys(features)
    for feature in features:
        models = tests.models_by_feature[feature]
        tested, observed = tests.summarize_feature(feature), production.summarize_feature(feature)
        if observed is None:
            models = {model for model in models - {UNKNOWN_MODEL} if feature_counts[model] == 1}
            tested = tests.summarize_models(models, [feature])
            observed = production.summarize_models(models, [""])
        if not tested or not observed:
            continue
        # Unlike its cost, a prompt's size does not depend on the cache.
        test_amount, production_amount = (
            side.totals.calls
            if observed.is_call_count_known
            else sum_categories(side.totals.counts, INPUT_CATEGORIES)
            for side in (tested, observed)
        )
        if test_amount and production_amount:
            scale = Decimal(production_amount) / test_amount
            target = _Target(observed.totals, scale, models, tests.get_model_id)
            fits[feature] = _FeatureFitter(context, feature, target, days).fit()
    return fits


class _Target(NamedTuple):
    """Production's usage, which stands for `scale` times the tests' calls to `models`."""

    totals: Totals
    scale: Decimal
    models: Container[str]
    get_model_id: Callable[[PricingKey], str]


class _FeatureFitter:
    """Searches for one setting at a time, with the function that reports price the feature by."""

    def __init__(
        self, context: GateContext, feature: str, target: _Target, days: Decimal | None
    ) -> None:
        self._context, self._feature, self._target = context, feature, target
        self._limits = context.settings.get_feature_limits(feature)
        self._periods_per_month = DAYS_PER_MONTH / (days or Decimal(DAYS_PER_MONTH))
        monthly_runs = len(context.runs[feature]) * target.scale * self._periods_per_month
        self._values = {"monthly_runs": round(Decimal(f"{monthly_runs:.3g}"))}

    def fit(self) -> FeatureFit:
        card, values = self._context.rate_card, self._values
        calls = [c for run in self._context.runs[self._feature] for c in run.calls]
        calls = [call for call in calls if bills_output(call, card)]
        # `output-tokens` beside measured calls would dilute an increase in their output.
        if is_unmeasured := bool(calls) and not any(c.call.has_measured_output for c in calls):
            values["output_tokens"] = 1
        calls = self._fit_cache_partitions()
        self._fit_extra_tokens(calls, "extra_input_tokens", INPUT)
        self._fit_extra_tokens(calls, "extra_output_tokens", OUTPUT, is_required=is_unmeasured)
        usd, target_usd = self._compute_totals(calls).total_usd, self._target.totals.total_usd
        if is_unmeasured:
            values["output_tokens"] += values["extra_output_tokens"]
            values["extra_output_tokens"] = 0
        for name in ("extra_input_tokens", "extra_output_tokens"):
            if not values[name] and not getattr(self._limits, name):
                del values[name]
        if usd is None or target_usd is None:
            return FeatureFit(values, None)
        before, after = (
            Cost(amount * self._periods_per_month, is_monthly=True)
            for amount in (usd * self._target.scale, target_usd)
        )
        is_close = abs(before.usd - after.usd) <= _MAX_COST_SHARE * after.usd
        return FeatureFit(values, None if is_close else (before, after))

    def _fit_cache_partitions(self) -> list[SimulatedCall]:
        """Return the calls, with `cache-partitions` if production caches text that tests vary."""

        def compute_hit_rate(**values: int) -> Decimal:
            return self._compute_totals(self._simulate_calls(**values)).cache_hit_rate or Decimal(0)

        target_rate = self._target.totals.cache_hit_rate or 0
        min_rate = compute_hit_rate() + self._limits.cache_share_points / 100
        if target_rate > min_rate and compute_hit_rate(cache_partitions=1) > min_rate:
            self._values["cache_partitions"] = _find_closest_value(
                range(1, _MAX_VALUE),
                lambda count: target_rate - compute_hit_rate(cache_partitions=count),
            )
        return self._simulate_calls()

    def _fit_extra_tokens(
        self, calls: Sequence[SimulatedCall], name: str, category: str, is_required: bool = False
    ) -> None:
        """Set `name`, which adds tokens of `category`, so that they cost what production's do."""
        target, initial = self._target.totals, self._compute_totals(calls)
        is_priced = not (target.unpriced or initial.unpriced)
        input_categories = _NON_OUTPUT_CATEGORIES if is_priced else INPUT_CATEGORIES
        categories = OUTPUT_CATEGORIES if category == OUTPUT else input_categories
        target_amounts = target.usd if is_priced else target.counts

        def compute_excess(token_count: int) -> Decimal:
            totals = self._compute_totals(calls, **{name: token_count})
            amount = sum_categories(totals.usd if is_priced else totals.counts, categories)
            return amount * self._target.scale - sum_categories(target_amounts, categories)

        self._values[name] = 0
        excess, min_excess = compute_excess(0), _MIN_COST_SHARE * sum(target_amounts.values())
        # Extra output has no effect on calls without any.
        if (is_required or abs(excess) > min_excess) and compute_excess(1) != excess:
            largest = max(sum_usage_counts(call.steady, (category,)) for call in calls)
            candidates = range(-math.ceil(largest), _MAX_VALUE)
            self._values[name] = _find_closest_value(candidates, compute_excess)

    def _simulate_calls(self, **values: int) -> list[SimulatedCall]:
        """Return the feature's calls that the target covers, under the fitted and given values."""
        feature, context = self._feature, self._context
        table = context.settings.features.get(feature, FeatureSettings())
        table = table.model_copy(update=self._values | values)
        context = GateContext.from_baselines(
            Baseline(),
            Baseline(
                {feature: {run.pair.node_id: run.pair.after for run in context.runs[feature]}}
            ),
            context.settings.model_copy(update={"features": {feature: table}}),
            context.rate_card,
        )
        calls = (call for run in context.runs[feature] for call in run.calls)
        get_model_id, models = self._target.get_model_id, self._target.models
        return [c for c in calls if get_model_id(c.steady.line_items[0].pricing_key) in models]

    def _compute_totals(self, calls: Sequence[SimulatedCall], **values: int) -> Totals:
        values = self._values | values
        limits = self._limits._replace(
            monthly_runs=values["monthly_runs"],
            extra_input_tokens=values.get("extra_input_tokens", 0),
            extra_output_tokens=values.get("extra_output_tokens", 0),
        )
        return compute_feature_cost(calls, 1, limits, self._context.rate_card).expected


def _find_closest_value(candidates: range, compute_error: Callable[[int], Decimal]) -> int:
    """Return the one of `candidates` whose error is nearest zero. The error must not decrease."""
    index = bisect_left(candidates, Decimal(0), key=compute_error)
    return min(candidates[max(index - 1, 0) : index + 1], key=lambda n: abs(compute_error(n)))
