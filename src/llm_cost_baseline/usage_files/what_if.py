"""What-if scenarios: the same usage on another model, TTL, batch mode or output size."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.explain.count_conversion import CountConverter
from llm_cost_baseline.explain.target_model import can_replace_model, get_unit_price, replace_model
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    CACHE_WRITE_1H,
    CACHE_WRITE_5M,
    INPUT,
    OUTPUT_CATEGORIES,
    SESSION_HOURS,
    Count,
    get_cache_write_category,
)
from llm_cost_baseline.records.money import EXACT
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.usage_files.entries import UsageEntry
from llm_cost_baseline.util.formatting import format_percent, format_quantity

TTLS = ("5m", "1h")

_SELECTABLE_WRITE_CATEGORIES = (CACHE_WRITE_5M, CACHE_WRITE_1H)


class WhatIf(NamedTuple):
    """The what-if options: a different model, TTL, batch mode or output size."""

    model: str = ""
    ttl: str = ""
    batch: bool = False
    output_scale: Decimal | None = None

    def __str__(self) -> str:
        changes = (
            self.model and f"on {self.model}",
            self.ttl and f"with a {self.ttl} cache",
            self.batch and "in batches",
            self.output_scale is not None and f"with {self.output_scale:f}x the output",
        )
        return ", ".join(change for change in changes if change)


class WhatIfScenario:
    """Applies `WhatIf` options to usage, with one rate card."""

    def __init__(self, what_if: WhatIf, card: RateCard) -> None:
        self.what_if = what_if
        self._card = card
        self._converted_keys: dict[tuple[PricingKey, bool], tuple[PricingKey, bool]] = {}
        self._count_converters: dict[tuple[PricingKey, bool], CountConverter] = {}

    def convert_usage(self, entry: UsageEntry) -> Usage:
        """Return the usage of `entry` under the what-if options."""
        usage = entry.usage
        call_count = entry.aggregate.call_count if entry.aggregate else 1
        # An agent session is interactive, so it cannot run in a batch.
        batch = self.what_if.batch and all(
            SESSION_HOURS not in line_item.counts for line_item in usage.line_items
        )
        lines = tuple(
            self._convert_line_item(line_item, batch, call_count) for line_item in usage.line_items
        )
        return usage._replace(line_items=lines, reported_usd=None)

    def _convert_line_item(
        self, line_item: LineItem, batch: bool, call_count: int | None
    ) -> LineItem:
        if (key := (line_item.pricing_key, batch)) not in self._converted_keys:
            pricing_key = self._convert_pricing_key(line_item.pricing_key, batch)
            self._converted_keys[key] = pricing_key, self._can_change_ttl(pricing_key)
            # Usage that names no model did run on the model that --model names.
            if line_item.pricing_key.model not in (pricing_key.model, UNKNOWN_MODEL):
                self._count_converters[key] = CountConverter(
                    line_item.pricing_key, pricing_key, self._card
                )
        if converter := self._count_converters.get(key):
            line_item = line_item._replace(
                counts=converter.convert_counts(line_item.counts, call_count)
            )
        pricing_key, can_change_ttl = self._converted_keys[key]
        scale = self.what_if.output_scale
        counts: dict[str, Count] = {}
        for category, count in line_item.counts.items():
            if can_change_ttl and category in _SELECTABLE_WRITE_CATEGORIES:
                category = get_cache_write_category(self.what_if.ttl)
            elif scale is not None and category in OUTPUT_CATEGORIES:
                count = EXACT.multiply(count, scale)
            counts[category] = counts.get(category, 0) + count
        return LineItem(pricing_key, counts)

    def _convert_pricing_key(self, pricing_key: PricingKey, batch: bool) -> PricingKey:
        if batch:
            pricing_key = pricing_key._replace(batch=True, tier="", speed="")
        model = self.what_if.model
        if model and can_replace_model(self._card, pricing_key, model):
            return replace_model(self._card, pricing_key, model)
        return pricing_key

    def _can_change_ttl(self, pricing_key: PricingKey) -> bool:
        """Return whether a TTL was requested and the model has a write rate for each TTL."""
        rates = (
            get_unit_price(self._card, pricing_key, category)
            for category in _SELECTABLE_WRITE_CATEGORIES
        )
        return bool(self.what_if.ttl) and None not in rates

    def compute_break_even_reads(self) -> dict[str, int]:
        """Return, by model, the fewest cache reads after which a write costs less than no
        caching.
        """
        read_counts = {}
        for pricing_key, can_change_ttl in self._converted_keys.values():
            categories = (INPUT, CACHE_READ, get_cache_write_category(self.what_if.ttl))
            input_price, read_price, write_price = (
                get_unit_price(self._card, pricing_key, category) for category in categories
            )
            if (
                can_change_ttl
                and input_price
                and write_price
                and read_price is not None
                and input_price > read_price
            ):
                read_count = (
                    (write_price - input_price) // (input_price - read_price) + 1
                    if write_price >= input_price
                    else 0
                )
                read_counts[pricing_key.model] = int(read_count)
        return dict(sorted(read_counts.items()))

    def iter_notes(self) -> Iterator[str]:
        original_keys = [pricing_key for pricing_key, _ in self._converted_keys]
        if self.what_if.model:
            yield from self._iter_model_notes()
        if self.what_if.ttl:
            yield from self._iter_ttl_notes()
        if self.what_if.batch:
            yield "Batch results can take a day, and cache hits in a batch are not guaranteed."
            if any(pricing_key.speed or pricing_key.tier for pricing_key in original_keys):
                yield "A batch has no fast mode or service tier, so those premiums are dropped."
            if not all(batch for _, batch in self._converted_keys):
                yield "Agent sessions cannot run in a batch, so they keep their cost."

    def _iter_model_notes(self) -> Iterator[str]:
        model = self.what_if.model
        yield (
            f"The cost on {model} assumes the same prompts and output length: "
            "another model may write more or take more turns."
        )
        yield from sorted(
            {note for converter in self._count_converters.values() for note in converter.notes}
        )
        if any(
            (before.speed, before.tier) != (after.speed, after.tier) and not batch
            for (before, batch), (after, _) in self._converted_keys.items()
        ):
            yield f"{model} has no rate for the original speed or tier, so standard rates apply."
        model_changes = {
            before.model: after.model for (before, _), (after, _) in self._converted_keys.items()
        }
        for before, after in sorted(model_changes.items()):
            if before == after and not after.endswith(model):
                yield f"--model leaves {before} unchanged: exactly one is an embedding model."
        ratios = {
            each.source_key.model: each.token_ratio for each in self._count_converters.values()
        }
        for before, ratio in sorted(ratios.items()):
            if ratio != 1:
                yield (
                    f"Token counts from {before} are rescaled for the tokenizer of {model}: the "
                    f"same text is about {format_percent(abs(ratio - 1))} "
                    f"{'more' if ratio > 1 else 'fewer'} tokens."
                )

    def _iter_ttl_notes(self) -> Iterator[str]:
        ttl = self.what_if.ttl
        for model, read_count in self.compute_break_even_reads().items():
            yield (
                f"Break-even on {model}: a {ttl} cache write pays for itself after "
                f"{format_quantity(read_count, 'read')}."
            )
        for model in sorted(
            {
                pricing_key.model
                for pricing_key, can_change_ttl in self._converted_keys.values()
                if not can_change_ttl
            }
        ):
            yield f"{model} has no choice of cache TTL, so --ttl does not affect it."
        yield (
            "This is the best case: it assumes that every read still comes within five minutes."
            if ttl == "5m"
            else "This is the worst case: it assumes that the longer TTL saves no write."
        )
