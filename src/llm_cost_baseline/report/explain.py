"""The sentences and tables of `llm-cost explain`, for the terminal and the page."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    sort_categories,
)
from llm_cost_baseline.records.verdict import FeatureCost
from llm_cost_baseline.report.breakdown import (
    EXPIRED_CACHE,
    FeatureBreakdown,
    PartLabel,
    PromptLayout,
    compute_monthly_totals,
    get_feature_total,
    sum_monthly_costs,
)
from llm_cost_baseline.report.costs import Cost, CostPair, get_cost
from llm_cost_baseline.report.escaping import MAX_NAME_LENGTH, mark_as_literal, truncate_middle
from llm_cost_baseline.report.savings import SavingAdvice
from llm_cost_baseline.report.tables import Row, Table
from llm_cost_baseline.util.formatting import format_count, format_quantity


class ModelComparison(NamedTuple):
    """The model that `--model` names, and the baseline's own costs to compare with."""

    model: str
    assumptions: Sequence[str]
    baseline_costs: Mapping[str, FeatureCost]


def format_saving_title(advice: SavingAdvice) -> str:
    step = f", step {advice.step}" if advice.step else ""
    suffix = "" if advice.is_in_total else " (not in the total)"
    label = mark_words_as_literal(advice.feature_label)
    return f"{format_cost_with_unit(advice.cost)} in {label}{step}{suffix}"


def describe_baseline_cost(before: Cost, after: Cost) -> str:
    """Return a clause that compares `after`, a cost on another model, with `before`."""
    ratio_text = CostPair(before, after).ratio_text
    return f", against {before.sentence_text} now" + (ratio_text and f" ({ratio_text})")


def format_cost_or_size(feature: FeatureBreakdown) -> str:
    """Return the cost of `feature`, followed by its size if none of the cost is known."""
    text, token_count = format_cost_with_unit(feature.total), round(feature.input_tokens_per_test)
    if feature.total.is_complete or feature.total.usd or not token_count:
        return text
    return f"{text}, {format_quantity(token_count, 'input token')} per test"


def format_feature_total(feature: FeatureBreakdown, comparison: ModelComparison | None) -> str:
    text = format_cost_or_size(feature)
    if comparison is None:
        return text
    before = get_feature_total(comparison.baseline_costs[feature.name])
    return text + describe_baseline_cost(before, feature.total)


def format_title(comparison: ModelComparison | None) -> str:
    return f"LLM cost on {mark_as_literal(comparison.model)}" if comparison else "LLM cost"


def summarize_features(
    features: Sequence[FeatureBreakdown], comparison: ModelComparison | None
) -> str:
    production_features = [feature for feature in features if not feature.cost.test_only]
    no_volume_count = sum(not feature.total.is_monthly for feature in production_features)
    sentences = []
    if totals := compute_monthly_totals(features):
        scope = (
            format_quantity(len(production_features) - no_volume_count, "feature")
            if features[1:]
            else mark_words_as_literal(features[0].label)
        )
        before = comparison and sum_monthly_costs(comparison.baseline_costs.values())
        clause = describe_baseline_cost(before, totals[0]) if before else ""
        sentences.append(f"{totals[0].sentence_text} a month for {scope}{clause}.")
        if any(
            feature.cost.steady.input_only
            for feature in production_features
            if feature.total.is_monthly
        ):
            sentences.append("That excludes output that is not measured.")
        if totals[1].usd:
            sentences.append(f"The savings found total {totals[1]} a month.")
    if no_volume_count:
        sentences.append(
            f"{format_quantity(no_volume_count, 'feature')} with "
            "no `monthly-runs` setting, priced per test."
        )
    unpriced_count = sum(bool(feature.cost.steady.unpriced) for feature in features)
    if unpriced_count and features[1:]:
        sentences.append(
            f"{format_quantity(unpriced_count, 'feature')} with a missing rate, ranked by size."
        )
    if test_only_count := len(features) - len(production_features):
        sentences.append(
            f"{format_quantity(test_only_count, 'test-only feature')}, excluded from totals."
        )
    return " ".join(sentences) or "The baseline has no calls."


def format_cost_with_unit(cost: Cost) -> str:
    if not cost.usd and not cost.is_complete:
        return cost.sentence_text
    return f"{cost.sentence_text} {'a month' if cost.is_monthly else 'per test'}"


def mark_words_as_literal(label: str) -> str:
    """Mark each word of `label` as a literal, so that a line can break between words."""
    return " ".join(map(mark_as_literal, truncate_middle(label, MAX_NAME_LENGTH).split(" ")))


def format_breakdown_label(feature: FeatureBreakdown) -> str:
    return mark_words_as_literal(feature.label) + (" (test only)" if feature.cost.test_only else "")


def compute_cost_per_test(feature: FeatureBreakdown) -> Cost:
    return get_cost(feature.cost.expected).divide_by(feature.cost.run_count)


def build_part_table(feature: FeatureBreakdown, max_rows: int | None) -> Table:
    """Return the cost of each part of `feature` by category. Parts past `max_rows` share a row."""
    categories = sort_categories(feature.cost_by_category.keys() - {EXPIRED_CACHE})

    def build_row(title: str, parts: Sequence[PartLabel]) -> Row:
        rows = [feature.parts[part] for part in parts]
        columns = [[amounts[c] for amounts in rows if c in amounts] for c in categories]
        tokens = round(sum(feature.tokens.get(part, 0) for part in parts))
        return (
            title,
            format_count(tokens) if tokens else "",
            *(str(feature.sum_amounts(column)) if column else "" for column in columns),
            str(feature.sum_amounts([usd for amounts in rows for usd in amounts.values()])),
        )

    parts = list(feature.parts)
    rows = [build_row(mark_as_literal(str(part)), [part]) for part in parts[:max_rows]]
    if remaining_parts := parts[len(rows) :]:
        rows.append(build_row(format_quantity(len(remaining_parts), "more part"), remaining_parts))
    # Tokens of different categories are never added up.
    _, _, *sums = build_row("", parts)
    return Table(("Part", "tokens per test", *categories, "cost"), rows, [("all", "", *sums)])


def describe_methodology(card: RateCard) -> str:
    return (
        "A run is one test's calls to a feature. Parts are priced with the shared prefix already "
        f'cached, and "{EXPIRED_CACHE}" is the additional cost when it is not. '
        f"No two savings overlap. Prices: {card.version}, as of {card.date}."
    )


def describe_cache_reads(layout: PromptLayout) -> str:
    read_segments = [segment for segment in layout.segments if segment.category == CACHE_READ]
    total = format_count(sum(segment.tokens for segment in layout.segments))
    if not read_segments:
        return f"None of {total} tokens is read from the cache."
    tokens = format_count(sum(segment.tokens for segment in read_segments))
    last_part = mark_as_literal(read_segments[-1].part.name)
    return f"{tokens} of {total} tokens are read from the cache, ending in {last_part}."
