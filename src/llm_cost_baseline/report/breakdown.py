"""The breakdown of a baseline's cost by feature and request part."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.explain.edits import count_part_tokens
from llm_cost_baseline.explain.prompt_groups import CallsByTest, group_by_prompt
from llm_cost_baseline.explain.savings import find_savings
from llm_cost_baseline.gate.causes import merge_causes
from llm_cost_baseline.gate.defects import find_defects
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.totals import compute_totals
from llm_cost_baseline.pricing.rate_card import RateBand, RateCard
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    CACHE_WRITE_CATEGORIES,
    INPUT,
    INPUT_CATEGORIES,
    OUTPUT,
    OUTPUT_CATEGORIES,
    TOKEN_CATEGORIES,
    Count,
    sum_categories,
)
from llm_cost_baseline.records.request import Part
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.usage import sum_usage_counts
from llm_cost_baseline.records.verdict import Cause, FeatureCost
from llm_cost_baseline.report.costs import Cost, get_cost
from llm_cost_baseline.report.escaping import format_name_list
from llm_cost_baseline.report.feature_labels import build_feature_labels
from llm_cost_baseline.report.findings import format_cause, get_cause_fix
from llm_cost_baseline.report.savings import SavingAdvice, describe_savings
from llm_cost_baseline.util.formatting import format_quantity

# Row labels for costs that belong to no request part.
PROVIDER_OVERHEAD, WHOLE_PROMPT, OTHER_INPUT, RESPONSE = (
    "added by the provider",
    "whole prompt",
    "other input",
    "response",
)
EXPIRED_CACHE, EXTRA_TOKENS = "expired cache", "extra tokens setting"
_LABELS_BY_CATEGORY = dict.fromkeys(INPUT_CATEGORIES, OTHER_INPUT) | dict.fromkeys(
    OUTPUT_CATEGORIES, RESPONSE
)
# Expiry never has zero probability. Below this share of the cost it gets no row.
_NEGLIGIBLE_EXPIRY_SHARE = Decimal("0.0001")


class PartLabel(NamedTuple):
    """A row of a breakdown: a part of the requests, or a cost that belongs to none."""

    name: str
    # For a system prompt: its "file:line", if it was found.
    source: str = ""
    # Set only where the name and the source do not tell a feature's prompts apart.
    digest: str = ""

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.source, self.digest and f"digest {self.digest}")))
        return f"{self.name} ({details})" if details else self.name


_PartLabeller: TypeAlias = Callable[[Part], PartLabel]


class Segment(NamedTuple):
    """A token range of one part that is billed in one category."""

    part: PartLabel
    category: str
    tokens: Count
    # The TTL of the cache breakpoint at its end, if there is one.
    breakpoint_ttl: str = ""


class PromptLayout(NamedTuple):
    """The segments, in order, of the longest call that sends one prompt."""

    model: str
    call_count: int
    segments: Sequence[Segment]


class FeatureBreakdown(NamedTuple):
    """One feature's costs and savings: monthly, or per test if it has no volume."""

    name: str
    # For display. It differs from `name` where that is a node id.
    label: str
    cost: FeatureCost
    total: Cost
    # By part, most expensive first, then by category. None means that there is no rate.
    parts: Mapping[PartLabel, Mapping[str, Decimal | None]]
    # By part, in one test.
    tokens: Mapping[PartLabel, Count]
    prompts: Sequence[PromptLayout]
    waste: Sequence[Cause]
    savings: Sequence[SavingAdvice]

    def sum_amounts(self, amounts: Sequence[Decimal | None]) -> Cost:
        """Return the sum of `amounts`, which is a lower bound if any is None."""
        usd = sum(filter(None, amounts), Decimal(0))
        return Cost(usd, None not in amounts, is_monthly=self.total.is_monthly)

    @property
    def cost_by_category(self) -> dict[str, Cost]:
        amounts_by_category = defaultdict(list)
        for amounts in self.parts.values():
            for category, usd in amounts.items():
                amounts_by_category[category].append(usd)
        return {
            category: self.sum_amounts(amounts) for category, amounts in amounts_by_category.items()
        }

    @property
    def input_tokens_per_test(self) -> Count:
        return (
            Decimal(sum_categories(self.cost.steady.counts, INPUT_CATEGORIES)) / self.cost.run_count
        )

    def iter_missing_data_notes(self) -> Iterator[str]:
        """Yield a sentence for each kind of missing data."""
        steady = self.cost.steady
        if steady.unpriced:
            models = format_name_list(sorted(steady.unpriced))
            yield f"No rate for {models}, so that cost is unknown."
        if steady.calls_without_usage:
            yield (
                f"{format_quantity(steady.calls_without_usage, 'call')} "
                "had no usage, and may cost more."
            )
        if steady.input_only:
            yield "Output not measured: mocked calls are priced on their input only."
        elif self.cost.billed.input_only:
            yield "The output of mocked calls is assumed, from `output-tokens` or measured calls."
        if PartLabel(WHOLE_PROMPT) in self.parts:
            yield "Calls with no request in the baseline count as one part, and show no savings."

    def iter_waste_messages(self) -> Iterator[str]:
        for cause in self.waste:
            amount = f", which costs up to {Cost(cause.usd)} per test" if cause.usd else ""
            # For the other kinds, the corresponding saving describes the fix.
            fix_text = f" {get_cause_fix(cause)}" if cause.kind == "short" else ""
            yield f"{format_cause(cause)}{amount}.{fix_text}"


def build_breakdowns(
    context: GateContext, names: Sequence[str], sources: Mapping[str, str]
) -> list[FeatureBreakdown]:
    """Return a breakdown of each feature in `names`. `sources` has prompts' locations by digest.

    Features with a volume come first and test-only ones last, each most expensive first.
    """
    labels = build_feature_labels(names)
    features = [_build_breakdown(context, name, labels[name], sources) for name in names]
    return _rank_features(features)


def _rank_features(features: Sequence[FeatureBreakdown]) -> list[FeatureBreakdown]:
    """Sort `features` by cost, with tokens that have no rate at the mean rate of the others."""
    totals = [feature.cost.steady for feature in features]
    unpriced_counts = {feature.name: _count_unpriced_tokens(feature) for feature in features}
    token_count = sum(sum_categories(each.counts, TOKEN_CATEGORIES) for each in totals)
    priced_count = token_count - sum(unpriced_counts[f.name] * f.cost.run_count for f in features)
    priced_usd = sum(each.priced_usd for each in totals)
    usd_per_token = priced_usd / Decimal(priced_count) if priced_usd and priced_count > 0 else 1

    def get_sort_key(feature: FeatureBreakdown) -> tuple[bool, bool, Count, str]:
        volume = feature.cost.monthly_runs
        assumed_usd = (
            unpriced_counts[feature.name] * usd_per_token * (1 if volume is None else volume)
        )
        return (
            feature.cost.test_only,
            volume is None,
            -feature.total.usd - assumed_usd,
            feature.name,
        )

    return sorted(features, key=get_sort_key)


def _count_unpriced_tokens(feature: FeatureBreakdown) -> Count:
    """Return the tokens per test of the parts whose cost is not fully known."""
    parts = feature.parts.items()
    return sum([feature.tokens.get(part, 0) for part, usd in parts if None in usd.values()])


def rank_savings(features: Sequence[FeatureBreakdown]) -> list[SavingAdvice]:
    """Return the savings of all `features`, largest first, with uncounted ones last."""
    savings = [advice for feature in features for advice in feature.savings]
    return sorted(
        savings,
        key=lambda advice: (not advice.is_in_total, not advice.cost.is_monthly, -advice.cost.usd),
    )


def get_feature_total(cost: FeatureCost) -> Cost:
    """Return the cost of a feature for a month, or for one test if it has no volume."""
    per_test = get_cost(cost.steady).divide_by(cost.run_count)
    if cost.monthly_runs is None:
        return per_test
    usd = per_test.usd * cost.monthly_runs if cost.monthly_usd is None else cost.monthly_usd
    return per_test._replace(usd=usd, is_monthly=True)


def sum_monthly_costs(costs: Iterable[FeatureCost]) -> Cost | None:
    """Return the monthly cost of the production features with a volume, or None without any."""
    totals = [get_feature_total(cost) for cost in costs if not cost.test_only]
    if not (totals := [total for total in totals if total.is_monthly]):
        return None
    usd = sum((total.usd for total in totals), Decimal(0))
    return Cost(usd, all(total.is_complete for total in totals), is_monthly=True)


def compute_monthly_totals(features: Sequence[FeatureBreakdown]) -> tuple[Cost, Cost] | None:
    """Return the monthly cost and savings of the production `features` with a volume, or None."""
    if (total := sum_monthly_costs(feature.cost for feature in features)) is None:
        return None
    savings = (advice for feature in features for advice in feature.savings if advice.is_in_total)
    saved_usd = sum((advice.cost.usd for advice in savings if advice.cost.is_monthly), Decimal(0))
    return total, Cost(saved_usd, is_monthly=True)


def _build_breakdown(
    context: GateContext, feature: str, label: str, sources: Mapping[str, str]
) -> FeatureBreakdown:
    cost = context.compute_cost(feature, context.runs[feature])
    tests = [run.calls for run in context.runs[feature]]
    scale = Decimal(1 if cost.monthly_runs is None else cost.monthly_runs) / cost.run_count
    label_part = _build_part_labeller(tests, sources)
    parts, tokens = _sum_cost_and_tokens_by_part(
        [call for test in tests for call in test], label_part, context.rate_card, scale
    )
    limits = context.settings.get_feature_limits(feature)
    if limits.extra_input_tokens or limits.extra_output_tokens:
        _add_extra_tokens_row(parts, tokens, cost.steady, scale)
    total, steady_usd = get_feature_total(cost), cost.steady.priced_usd * scale
    if abs(total.usd - steady_usd) > steady_usd * _NEGLIGIBLE_EXPIRY_SHARE:
        parts[PartLabel(EXPIRED_CACHE)] = {EXPIRED_CACHE: total.usd - steady_usd}

    def compute_cost(calls: Sequence[SimulatedCall]) -> Decimal | None:
        usd = compute_totals(calls, context.rate_card, cost.monthly_runs).total_usd
        return None if usd is None else usd * scale

    defect_causes = [cause for test in tests for cause, _ in find_defects(test, context.rate_card)]
    layouts = sorted(
        (_build_prompt_layout(group, label_part) for group in group_by_prompt(tests)),
        key=lambda layout: -layout.call_count,
    )
    plans = find_savings(tests, context.get_model(feature), compute_cost)
    return FeatureBreakdown(
        name=feature,
        label=label,
        cost=cost,
        total=total,
        parts=dict(
            sorted(
                parts.items(),
                key=lambda row: (-sum(filter(None, row[1].values())), -tokens.get(row[0], 0)),
            )
        ),
        tokens={part: Decimal(count) / cost.run_count for part, count in tokens.items()},
        prompts=[layout for layout in layouts if layout.segments],
        waste=[
            cause
            for cause in merge_causes(defect_causes, cost.run_count)
            if cause.usd is None or cause.usd > 0
        ],
        savings=describe_savings(
            feature,
            label,
            cost,
            plans,
            (lambda part: str(label_part(part))) if layouts[1:] else None,
        ),
    )


def _build_part_labeller(tests: CallsByTest, sources: Mapping[str, str]) -> _PartLabeller:
    """Return a function that gives each distinct system prompt of `tests` a label of its own.

    The versions of a prompt that differs in every test share one.
    """
    parts_by_test = [
        {
            part
            for call in test
            if call.prompt
            for part in call.prompt.request.instructions
            if part.kind == "system"
        }
        for test in tests
    ]
    test_counts = Counter(
        digest for parts in parts_by_test for digest in {part.digest for part in parts}
    )

    def build_full_label(part: Part) -> PartLabel:
        is_per_test = part.volatility in ("text", "input") and test_counts[part.digest] == 1
        return PartLabel(
            part.name, sources.get(part.digest, ""), "" if is_per_test else part.digest
        )

    full_labels = {build_full_label(part) for parts in parts_by_test for part in parts}
    label_counts = Counter(label._replace(digest="") for label in full_labels)

    def label_part(part: Part) -> PartLabel:
        if part.kind != "system":
            return PartLabel(part.name)
        label = build_full_label(part)
        short_label = label._replace(digest="")
        return label if label_counts[short_label] > 1 else short_label

    return label_part


def _add_extra_tokens_row(
    parts: dict[PartLabel, dict[str, Decimal | None]],
    tokens: dict[PartLabel, Count],
    steady: Totals,
    scale: Decimal,
) -> None:
    """Add a row for what `steady` has beyond `parts`, which the feature's extra tokens cause."""
    row: dict[str, Decimal | None] = {}
    for category in (INPUT, OUTPUT):
        amounts = [usd[category] or 0 for usd in parts.values() if category in usd]
        if extra_usd := round(steady.usd.get(category, 0) * scale - sum(amounts), 12):
            row[category] = extra_usd
    if row:
        label = PartLabel(EXTRA_TOKENS)
        tokens[label] = sum_categories(steady.counts, TOKEN_CATEGORIES) - sum(tokens.values())
        parts[label] = row


def _iter_input_segments(call: SimulatedCall, label_part: _PartLabeller) -> Iterator[Segment]:
    """Yield the segments of a call's input in order: cache reads, cache writes, then uncached."""
    remaining_counts = {
        c: n for c, n in call.steady.line_items[0].counts.items() if c in INPUT_CATEGORIES
    }
    sizes: list[tuple[PartLabel, Count, str]] = []
    if prompt := call.prompt:
        breakpoints, offsets = dict(prompt.breakpoints), prompt.offsets
        sizes.append(
            (
                PartLabel(PROVIDER_OVERHEAD),
                offsets[1] - count_part_tokens(prompt, 0) if offsets[1:] else 0,
                "",
            )
        )
        for index, part in enumerate(prompt.request.parts):
            sizes.append(
                (label_part(part), count_part_tokens(prompt, index), breakpoints.get(index + 1, ""))
            )
    categories = [
        category
        for category in (CACHE_READ, *reversed(CACHE_WRITE_CATEGORIES), INPUT)
        if category in remaining_counts
    ]
    for label, size, ttl in sizes:
        while size and categories:
            token_count = min(size, remaining_counts[category := categories[0]])
            size, remaining_counts[category] = (
                size - token_count,
                remaining_counts[category] - token_count,
            )
            yield Segment(label, category, token_count, "" if size else ttl)
            categories = categories if remaining_counts[category] else categories[1:]
    yield from (
        Segment(PartLabel(OTHER_INPUT if prompt else WHOLE_PROMPT), c, n)
        for c, n in remaining_counts.items()
        if n
    )


def _sum_cost_and_tokens_by_part(
    calls: Sequence[SimulatedCall], label_part: _PartLabeller, card: RateCard, scale: Decimal
) -> tuple[dict[PartLabel, dict[str, Decimal | None]], dict[PartLabel, Count]]:
    """Return the cost of `calls` times `scale` by part and category, and their tokens by part."""
    counts: defaultdict[tuple[PartLabel, str, RateBand], Count] = defaultdict(int)
    for call in calls:
        for index, line in enumerate(call.steady.line_items):
            band, segments = (
                card.select_rate_band(line),
                [] if index else list(_iter_input_segments(call, label_part)),
            )
            for category, count in line.counts.items():
                if index or category not in INPUT_CATEGORIES:
                    segments.append(
                        Segment(
                            PartLabel(_LABELS_BY_CATEGORY.get(category, category)), category, count
                        )
                    )
            for part, category, count, _ in segments:
                counts[part, category, band] += count * call.call.sample_share
    parts: defaultdict[PartLabel, dict[str, Decimal | None]] = defaultdict(dict)
    tokens: defaultdict[PartLabel, Count] = defaultdict(int)
    for (part, category, band), count in counts.items():
        rate, subtotal = band.usd_per_unit.get(category), parts[part].get(category, Decimal(0))
        is_known = rate is not None and subtotal is not None
        parts[part][category] = (subtotal or 0) + count * (rate or 0) * scale if is_known else None
        tokens[part] += count * (category in TOKEN_CATEGORIES)
    return dict(parts), tokens


def _build_prompt_layout(tests: CallsByTest, label_part: _PartLabeller) -> PromptLayout:
    calls = [call for test in tests for call in test]
    longest = max(calls, key=lambda call: sum_usage_counts(call.steady, INPUT_CATEGORIES))
    return PromptLayout(
        longest.steady.line_items[0].pricing_key.model,
        len(calls),
        list(_iter_input_segments(longest, label_part)),
    )
