"""The priced totals of one feature before and after, with the limits that apply to them."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.gate.noise import MIN_SAMPLES, NoiseModel, SampleStatistics
from llm_cost_baseline.gate.run_comparison import CallComparison, RunComparison
from llm_cost_baseline.gate.totals import COLD, Volume, compute_totals, sum_counts
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records import categories
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.categories import OUTPUT, Count, sum_categories
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.usage import sum_usage_counts
from llm_cost_baseline.settings import FeatureLimits

# Claude's rates relative to input. They weight the counts of a model that has no price.
_RELATIVE_RATES = {
    **dict.fromkeys(categories.UNCACHED_CATEGORIES, Decimal(1)),
    **dict.fromkeys(categories.CACHE_READ_CATEGORIES, Decimal("0.1")),
    **dict.fromkeys(categories.CACHE_WRITE_CATEGORIES[:2], Decimal("1.25")),
    **dict.fromkeys(categories.CACHE_WRITE_CATEGORIES[2:], Decimal(2)),
    **dict.fromkeys(categories.OUTPUT_CATEGORIES, Decimal(5)),
    categories.WEB_SEARCH: Decimal(5_000),
    categories.FILE_SEARCH: Decimal(1_000),
    categories.SESSION_HOURS: Decimal(40_000),
}


@dataclass(frozen=True)
class FeatureComparison:
    """One feature at one volume, over the tests that passed and are in the baseline."""

    feature: str
    runs: Sequence[RunComparison]
    limits: FeatureLimits
    rate_card: RateCard
    noise_model: NoiseModel
    volume: Volume
    # The test of each call that missed an automatic cache by chance.
    random_misses: Sequence[str] = ()
    # Costs are counts weighted by `_RELATIVE_RATES`, because a model has no price.
    uses_relative_rates: bool = False
    # Costs include the feature's extra tokens. The rules omit them, so that they hide no increase.
    has_extra_tokens: bool = False

    @cached_property
    def calls(self) -> list[CallComparison]:
        return [call for run in self.runs for call in run.calls]

    @cached_property
    def is_identical(self) -> bool:
        """Whether both sides have the same usage, as in every replay of unchanged code."""
        return all(run.is_identical for run in self.runs)

    @property
    def run_count(self) -> int:
        return len(self.runs)

    @cached_property
    def before(self) -> Totals:
        if self.is_identical:
            return self.after
        return self.compute_totals([call.before for call in self.calls if call.before])

    @cached_property
    def after(self) -> Totals:
        return self.compute_totals([call.after for call in self.calls if call.after])

    @cached_property
    def pricing_variants(self) -> list["FeatureComparison"]:
        """The comparisons that the cost rules check.

        One is in dollars, unless newly unpriced usage appeared. Another is at relative rates, if
        either side has unpriced usage.
        """
        before, after = self.before.unpriced, self.after.unpriced
        in_dollars = [self] if after <= before else []
        return in_dollars + ([replace(self, uses_relative_rates=True)] if before or after else [])

    @property
    def min_reported_increase_usd(self) -> Decimal:
        """The increase below which no rule reports."""
        return self.limits.floor * self.before.priced_usd

    def compute_totals(self, calls: Sequence[SimulatedCall]) -> Totals:
        limits = self.limits if self.has_extra_tokens else None
        totals = compute_totals(calls, self.rate_card, self.volume, limits)
        if not self.uses_relative_rates:
            return totals
        usd = {name: count * _RELATIVE_RATES[name] for name, count in totals.counts.items()}
        return totals._replace(usd=usd, unpriced=frozenset())

    def compute_increase_usd(self, names: Container[str]) -> Count:
        return sum_categories(self.after.usd, names) - sum_categories(self.before.usd, names)

    def sum_counts(self, names: Container[str]) -> tuple[Count, Count]:
        return sum_categories(self.before.counts, names), sum_categories(self.after.counts, names)

    def compute_allowance_usd(self, category: str) -> Decimal:
        """Return the tolerated increase in the cost of `category`, which is at least the floor."""
        tolerated = self.limits.get_tolerance(category) * self.before.usd.get(category, 0)
        return max(tolerated, self.min_reported_increase_usd)

    def compute_noise_usd(self, category: str) -> Decimal:
        """Return the increase in the cost of `category` that sampling noise explains."""
        margin = self.noise_model.compute_noise_margin_from_samples(
            self.collect_sample_statistics(category)
        )
        if category == OUTPUT:
            margin = math.hypot(
                margin, self.noise_model.compute_noise_margin_from_prior(self._unsampled_outputs)
            )
        totals = self.before if category in self.before.usd else self.after
        if not margin or category not in totals.usd:
            return Decimal(0)
        # Estimates follow the measured output, so only the change in that is evidence.
        estimates = [call for call in self.calls if call.has_new_estimate]
        before = sum_counts((c.before for c in estimates if c.before), (category,), COLD)
        after = sum_counts((c.after for c in estimates if c.after), (category,), COLD)
        margin += abs(float(after - before))
        return Decimal(margin) * totals.usd[category] / totals.counts[category]

    def collect_sample_statistics(self, category: str) -> list[SampleStatistics]:
        """Return the statistics of `category` for each run whose baseline has a spread for it."""
        statistics = []
        for run in self.runs:
            if (before := run.pair.before) and category in before.spread:
                calls = [
                    float(sum(c.call.sample_share for c in side))
                    for side in run.before_and_after_calls
                ]
                counts = [
                    float(sum_counts(side, (category,), COLD))
                    for side in run.before_and_after_calls
                ]
                samples = before.sample_count, run.pair.after.sample_count
                statistics.append(
                    SampleStatistics(
                        before.spread[category],
                        samples,
                        (calls[0], calls[1]),
                        (counts[0], counts[1]),
                    )
                )
        return statistics

    def is_within_noise(self) -> bool:
        """Return whether only fresh responses differ, within the noise or the tolerance."""
        if self.is_identical:
            return True
        if any(
            c.before
            and c.after
            and c.before is not c.after
            and not ((c.is_fresh or c.has_new_estimate) and c.has_same_request)
            for c in self.calls
        ):
            return False
        return self.before.calls_without_usage == self.after.calls_without_usage and all(
            abs(Decimal(variant.compute_increase_usd((category,))))
            <= max(variant.compute_allowance_usd(category), variant.compute_noise_usd(category))
            for variant in self.pricing_variants
            for category in {*self.before.counts, *self.after.counts}
        )

    @cached_property
    def _unsampled_outputs(self) -> list[tuple[float, bool]]:
        return [
            (
                float(sum_usage_counts(call.before.steady, (OUTPUT,))),
                _uses_reasoning(call.after.call),
            )
            for run in self.runs
            if (before := run.pair.before)
            and before.sample_count < MIN_SAMPLES
            and not before.spread
            for call in run.calls
            if call.is_fresh and call.before and call.after
        ]


def _uses_reasoning(call: Call) -> bool:
    thinking = call.request.get_setting("thinking") if call.request else ""
    return bool(call.usage.reasoning_tokens) or thinking.startswith(("enabled", "adaptive"))
