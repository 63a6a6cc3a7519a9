"""The usage that a provider billed for one call."""

from collections.abc import Container
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.records.categories import Count, Counts, sum_categories


class PricingKey(NamedTuple):
    """The attributes that select a rate. An empty value means the standard one."""

    model: str
    # A genai-prices provider id. Empty behind an unknown host: the model's own provider applies.
    provider: str = ""
    tier: str = ""
    batch: bool = False
    region: str = ""
    speed: str = ""


class LineItem(NamedTuple):
    """The usage of one model within a call. Long-context rates apply per line item."""

    pricing_key: PricingKey
    counts: Counts


class Usage(NamedTuple):
    """The complete billed usage of one call."""

    # Never empty: a call without usage has one line item with no counts.
    line_items: tuple[LineItem, ...]
    # False when the provider may have billed more than `line_items` holds.
    metered: bool = True
    reasoning_tokens: int | None = None
    # The response stopped at the request's output limit.
    truncated: bool = False
    response_id: str = ""
    # The same usage can be fetched again (batch result, polled response, agent session), so only
    # the most complete usage for each `response_id` is counted.
    refetchable: bool = False
    # The cost that the provider itself reported.
    reported_usd: Decimal | None = None
    # Billed items whose quantity is not in the response, such as "code execution time".
    unpriced_items: tuple[str, ...] = ()
    # For a batch result: the key of its request among the batch's submitted requests.
    batch_request_key: str = ""
    # The provider's reason for a cache miss, such as "system_changed".
    miss_reason: str = ""


def sum_usage_counts(usage: Usage, categories: Container[str]) -> Count:
    """Return the total count of `categories` over all line items of `usage`."""
    return sum([sum_categories(item.counts, categories) for item in usage.line_items])


def replace_counts(usage: Usage, categories: Container[str], counts: Counts) -> Usage:
    """Return `usage` with the `categories` of its first line item replaced by `counts`."""
    first_item, *other_items = usage.line_items
    kept_counts = {
        name: count for name, count in first_item.counts.items() if name not in categories
    }
    new_counts = {name: count for name, count in counts.items() if count}
    return usage._replace(
        line_items=(LineItem(first_item.pricing_key, new_counts | kept_counts), *other_items)
    )


def replace_pricing_key(usage: Usage, pricing_key: PricingKey) -> Usage:
    """Return `usage` with `pricing_key` on its first line item."""
    first_item, *other_items = usage.line_items
    if first_item.pricing_key == pricing_key:
        return usage
    return usage._replace(line_items=(LineItem(pricing_key, first_item.counts), *other_items))
