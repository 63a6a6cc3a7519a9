"""The differences between the tests' and production's usage that are worth reporting."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from llm_cost_baseline.production.usage_index import CallSummary
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.categories import (
    INPUT_CATEGORIES,
    OUTPUT_CATEGORIES,
    Count,
)
from llm_cost_baseline.settings import FeatureLimits
from llm_cost_baseline.util.formatting import format_count

# Requests and responses vary, so sizes and costs count as different only above this ratio.
MAX_SIMILAR_RATIO = Decimal("1.25")
# A smaller difference in tokens per call is ignored, whatever the ratio.
MIN_TOKEN_DIFFERENCE = 10


def describe_differences(
    tests: CallSummary, production: CallSummary, limits: FeatureLimits, *, by_feature: bool
) -> Iterator[str]:
    """Yield a phrase for each significant difference between `tests` and `production`."""
    if (
        by_feature
        and (untested_models := sorted(production.models - tests.models))
        and UNKNOWN_MODEL not in tests.models
    ):
        yield f"production also calls {', '.join(untested_models)}"
    test_share, production_share = tests.totals.cache_hit_rate, production.totals.cache_hit_rate
    if (
        _compute_percentage_point_difference(test_share, production_share)
        > limits.cache_share_points
    ):
        yield f"tests read {test_share:.0%} from the cache, production {production_share:.0%}"
    if production.is_call_count_known:
        yield from _describe_size_difference("send", INPUT_CATEGORIES, tests, production)
    if not tests.is_output_measured:
        return
    if production.is_call_count_known:
        yield from _describe_size_difference("receive", OUTPUT_CATEGORIES, tests, production)
        test_cost, production_cost = tests.cost_per_call, production.cost_per_call
        if (
            test_cost.is_complete
            and production_cost.is_complete
            and _is_significantly_different(test_cost.usd, production_cost.usd)
        ):
            yield f"a call costs {test_cost} in tests, {production_cost} in production"
        return
    test_share, production_share = tests.totals.output_share, production.totals.output_share
    if (
        _compute_percentage_point_difference(test_share, production_share)
        > limits.output_share_points
    ):
        yield (
            f"output is {test_share:.0%} of the cost in tests, {production_share:.0%} in production"
        )


def _describe_size_difference(
    verb: str, categories: Iterable[str], tests: CallSummary, production: CallSummary
) -> Iterator[str]:
    test_tokens = tests.compute_tokens_per_call(categories)
    production_tokens = production.compute_tokens_per_call(categories)
    if (
        _is_significantly_different(test_tokens, production_tokens)
        and abs(test_tokens - production_tokens) >= MIN_TOKEN_DIFFERENCE
    ):
        yield (
            f"tests {verb} {format_count(test_tokens)} tokens per call, "
            f"production {format_count(production_tokens)}"
        )


def _compute_percentage_point_difference(first: Decimal | None, second: Decimal | None) -> Decimal:
    return Decimal(0) if first is None or second is None else abs(first - second) * 100


def _is_significantly_different(first: Count, second: Count) -> bool:
    return max(first, second) > min(first, second) * MAX_SIMILAR_RATIO
