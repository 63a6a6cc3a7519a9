"""Conversion of billed counts to another model's tokenizer and cache categories."""

from collections.abc import Sequence
from decimal import Decimal

from llm_cost_baseline.explain.size_conversion import compute_text_token_ratio
from llm_cost_baseline.explain.target_model import resolve_model_id
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.providers.cache_rules import TTL_SECONDS, get_cache_rules
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    CACHE_READ_CATEGORIES,
    CACHE_WRITE_CATEGORIES,
    CACHED_CATEGORIES,
    INPUT,
    INPUT_CATEGORIES,
    OUTPUT,
    UNCACHED_CATEGORIES,
    Count,
    Counts,
    get_cache_write_category,
    sum_categories,
)
from llm_cost_baseline.records.usage import PricingKey

_READS_AS_INPUT = dict(zip(CACHE_READ_CATEGORIES, UNCACHED_CATEGORIES, strict=True))
_WRITES_AS_INPUT = dict.fromkeys(CACHE_WRITE_CATEGORIES, INPUT)
_TEXT_CATEGORIES = frozenset({INPUT, CACHE_READ, *CACHE_WRITE_CATEGORIES, OUTPUT})
_TTLS_BY_WRITE_CATEGORY = {get_cache_write_category(ttl): ttl for ttl in TTL_SECONDS}


class CountConverter:
    """Applies the tokenizer and cache rules of `target` to counts that `source` was billed."""

    def __init__(self, source: PricingKey, target: PricingKey, card: RateCard) -> None:
        self.source_key, self.target_key = source, target
        self.source_model = resolve_model_id(card, source)
        self.target_model = resolve_model_id(card, target)
        self._source_rules = get_cache_rules(self.source_model, "automatic")
        self._target_rules = get_cache_rules(self.target_model, "automatic")
        # Rounded, because models that share a tokenizer have slightly different fitted weights.
        ratio = compute_text_token_ratio(self.source_model, self.target_model)
        self.token_ratio = round(Decimal(ratio), 2)
        rates = card.get_model_rates(target).bands[0].rates
        self._has_cache = CACHE_READ in rates or not rates
        ttls = [_TTLS_BY_WRITE_CATEGORY[name] for name in CACHE_WRITE_CATEGORIES if name in rates]
        self._write_mapping = (
            _WRITES_AS_INPUT
            if self._target_rules.caching == "automatic" or not ttls
            else {
                category: get_cache_write_category(
                    select_covering_ttl(_TTLS_BY_WRITE_CATEGORY[category], ttls)
                )
                for category in CACHE_WRITE_CATEGORIES
            }
        )
        # The assumptions behind the counts returned so far.
        self.notes: set[str] = set()

    def convert_counts(self, counts: Counts, call_count: int | None) -> Counts:
        """Return `counts`, the sum of `call_count` calls, as the target would bill them."""
        if self.token_ratio != 1:
            counts = {
                category: round(count * self.token_ratio) if category in _TEXT_CATEGORIES else count
                for category, count in counts.items()
            }
        if not sum_categories(counts, CACHED_CATEGORIES):
            return counts
        mapping = self._select_category_mapping(counts, call_count)
        converted_counts: dict[str, Count] = {}
        for category, count in counts.items():
            category = mapping.get(category, category)
            converted_counts[category] = converted_counts.get(category, 0) + count
        return converted_counts

    def _select_category_mapping(self, counts: Counts, call_count: int | None) -> dict[str, str]:
        """Return the new category of each category that changes, and add the reason to `notes`."""
        source, target, name = self._source_rules, self._target_rules, self.target_key.model
        if not self._has_cache:
            self.notes.add(f"{name} has no cache rate, so cached tokens are priced as input.")
            return _READS_AS_INPUT | _WRITES_AS_INPUT
        if target.caching == "marked" and source.caching != "marked":
            self.notes.add(
                f"{name} reads its cache only at breakpoints. The cost assumes that requests set "
                "them, and leaves out the premium for the first writes."
            )
        minimum = target.min_prefix_tokens
        source_minimum = 0 if source.caching == "none" else source.min_prefix_tokens
        if target.caching == "none" or source_minimum * self.token_ratio >= minimum:
            return self._write_mapping

        def is_below_minimum(categories: tuple[str, ...]) -> bool:
            return sum_categories(counts, categories) < minimum * (call_count or 1)

        # A miss of an automatic cache is uncached input, so an aggregate's mean read is too low.
        is_prefix_known = call_count == 1 or source.caching == "marked"
        prefix = f"{name} has a cache minimum of {minimum:,} tokens"
        dropped_note = f"{prefix}, so shorter prefixes are not read from its cache."
        if is_below_minimum(CACHED_CATEGORIES if is_prefix_known else INPUT_CATEGORIES):
            self.notes.add(dropped_note)
            return _READS_AS_INPUT | _WRITES_AS_INPUT
        if call_count != 1:
            self.notes.add(
                f"{prefix}. Aggregated calls may include shorter prefixes, and cost more."
            )
        elif CACHE_READ in counts and is_below_minimum(CACHE_READ_CATEGORIES):
            # The call's longer prefix is still cached, so the tokens that it read are written too.
            self.notes.add(dropped_note)
            write_category = next(filter(counts.get, reversed(CACHE_WRITE_CATEGORIES)), "")
            read_mapping = {CACHE_READ: self._write_mapping.get(write_category, INPUT)}
            return _READS_AS_INPUT | read_mapping | self._write_mapping
        return self._write_mapping


def select_covering_ttl(ttl: str, available_ttls: Sequence[str]) -> str:
    """Return the first of the ascending `available_ttls` that covers `ttl`, or else the last."""
    candidates = (each for each in available_ttls if TTL_SECONDS[each] >= TTL_SECONDS[ttl])
    return next(candidates, available_ttls[-1])
