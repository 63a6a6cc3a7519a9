"""The tests' and production's calls, summed by feature and by model, and matched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.gate.output_estimate import bills_output
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.pricing.accumulator import combine_totals
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.categories import (
    OUTPUT_CATEGORIES,
    sum_categories,
)
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.report.costs import Cost, get_cost
from llm_cost_baseline.usage_files.aggregation import (
    Subtotal,
    split_entry_by_model,
)
from llm_cost_baseline.usage_files.entries import UsageEntry


class CallSummary(NamedTuple):
    """The totals of a subset of the tests' or production's calls."""

    totals: Totals
    is_call_count_known: bool
    is_output_measured: bool
    models: frozenset[str]

    def compute_tokens_per_call(self, categories: Iterable[str]) -> Decimal:
        return Decimal(sum_categories(self.totals.counts, tuple(categories))) / self.totals.calls

    @property
    def cost_per_call(self) -> Cost:
        cost = get_cost(self.totals)
        return cost._replace(usd=cost.usd / self.totals.calls)


class UsageIndex:
    """The tests' or production's calls, by feature and model. "" means no feature."""

    def __init__(self, rate_card: RateCard) -> None:
        self._card = rate_card
        self._subtotals_by_feature: defaultdict[str, Subtotal] = defaultdict(
            lambda: Subtotal(rate_card)
        )
        self._subtotals_by_feature_and_model: defaultdict[tuple[str, str], Subtotal] = defaultdict(
            lambda: Subtotal(rate_card)
        )
        self.models_by_feature: defaultdict[str, set[str]] = defaultdict(set)
        # Features whose output is not measured, because all their calls are mocked.
        self.input_only_features: set[str] = set()

    def add_entry(self, entry: UsageEntry) -> None:
        self._subtotals_by_feature[entry.feature].add_entry(entry)
        for model_entry in split_entry_by_model(entry).values():
            model = self.get_model_id(model_entry.usage.line_items[0].pricing_key)
            self._subtotals_by_feature_and_model[entry.feature, model].add_entry(model_entry)
            self.models_by_feature[entry.feature].add(model)

    def get_model_id(self, pricing_key: PricingKey) -> str:
        """Return one name for a dated model id and its alias."""
        return self._card.get_matched_model_id(pricing_key) or pricing_key.model

    def summarize_feature(self, feature: str) -> CallSummary | None:
        if feature not in self._subtotals_by_feature:
            return None
        return self._combine_subtotals(
            [self._subtotals_by_feature[feature]], self.models_by_feature[feature], [feature]
        )

    def summarize_models(self, models: set[str], features: Iterable[str]) -> CallSummary | None:
        keys = [(feature, model) for feature in features for model in models]
        keys = [key for key in keys if key in self._subtotals_by_feature_and_model]
        subtotals = [self._subtotals_by_feature_and_model[key] for key in keys]
        return (
            self._combine_subtotals(subtotals, models, [feature for feature, _ in keys])
            if subtotals
            else None
        )

    def _combine_subtotals(
        self, subtotals: list[Subtotal], models: set[str], features: list[str]
    ) -> CallSummary:
        totals = [subtotal.compute_totals() for subtotal in subtotals]
        measured = combine_totals(
            each
            for each, feature in zip(totals, features, strict=True)
            if feature not in self.input_only_features
        )
        return CallSummary(
            totals=_extrapolate_output(combine_totals(totals), measured),
            is_call_count_known=all(subtotal.is_call_count_known for subtotal in subtotals),
            is_output_measured=bool(measured.calls),
            models=frozenset(models),
        )


def _extrapolate_output(totals: Totals, measured: Totals) -> Totals:
    """Return `totals` with the output per call of its `measured` calls."""
    if measured.calls in (0, totals.calls):
        return totals
    scale = Decimal(totals.calls) / measured.calls
    counts = {c: n * scale for c, n in measured.counts.items() if c in OUTPUT_CATEGORIES}
    usd = {c: n * scale for c, n in measured.usd.items() if c in OUTPUT_CATEGORIES}
    return totals._replace(counts={**totals.counts, **counts}, usd={**totals.usd, **usd})


def index_baseline_usage(context: GateContext) -> UsageIndex:
    """Return the steady-cache usage of the baseline's features that production runs."""
    tests = UsageIndex(context.rate_card)
    for feature, runs in context.runs.items():
        if context.settings.get_feature_limits(feature).test_only:
            continue
        for call in (call for run in runs for call in run.calls):
            share = call.call.sample_share
            tests.add_entry(
                UsageEntry(call.steady, feature=feature, estimated=call.is_estimated, share=share)
            )
            if call.is_input_only and bills_output(call, context.rate_card):
                tests.input_only_features.add(feature)
    return tests


class UsageComparison(NamedTuple):
    """The production usage of one feature or model, and its tests' usage, if any."""

    name: str
    feature: str
    tests: CallSummary | None
    production: CallSummary


def match_production_to_tests(
    tests: UsageIndex, production: UsageIndex
) -> Iterator[UsageComparison]:
    """Yield a comparison for each production feature, and by model for calls without one."""
    for feature in filter(None, production.models_by_feature):
        if production_summary := production.summarize_feature(feature):
            yield UsageComparison(
                feature, feature, tests.summarize_feature(feature), production_summary
            )
    for model in production.models_by_feature.get("", ()):
        name = f"{model} (no feature)" if len(production.models_by_feature) > 1 else model
        if production_summary := production.summarize_models({model}, [""]):
            test_summary = tests.summarize_models({model}, tests.models_by_feature)
            if model == UNKNOWN_MODEL:
                # A report that is not grouped by model is compared with all tests.
                name = "All models"
                test_summary = tests.summarize_models(
                    set().union(*tests.models_by_feature.values()), tests.models_by_feature
                )
            yield UsageComparison(name, "", test_summary, production_summary)
