"""Detection of features that repeat their baseline exactly, and so need no simulation."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from llm_cost_baseline.gate.matching import RunPair
from llm_cost_baseline.pricing.accumulator import CostAccumulator
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call

_get_request_fields = attrgetter(
    "pricing_key", "caching", "settings", "breakpoints", "value_variants", "overlap_token_count"
)
_get_part_fields = attrgetter("digest", "volatility", "value_lifetime")


def find_unchanged_features(
    pairs_by_feature: Mapping[str, Sequence[RunPair]], baseline: Baseline, rate_card: RateCard
) -> Iterator[str]:
    """Yield the priced features whose tests make the baseline's calls and get its responses."""
    fixed_digests = _find_fixed_digests(pairs_by_feature)
    for feature, pairs in pairs_by_feature.items():
        if all(_is_unchanged_run(pair, baseline, fixed_digests) for pair in pairs):
            accumulator = CostAccumulator(rate_card)
            for pair in pairs:
                for call in pair.after.calls:
                    accumulator.add_usage(call.usage)
            if not accumulator.compute_totals().unpriced:
                yield feature


def _find_fixed_digests(pairs_by_feature: Mapping[str, Sequence[RunPair]]) -> set[str]:
    """Return the digests of the parts that have one text in the session, and no masked value.

    A digest hides masked values and key order, which may now vary and so end a shared prefix.
    """
    variants = {
        (part.digest, metadata.checksum): metadata
        for pairs in pairs_by_feature.values()
        for pair in pairs
        for call in pair.after.calls
        if call.request
        for part, metadata in zip(call.request.parts, call.metadata.part_metadata, strict=False)
    }
    seen, varying = set(), set()
    for (digest, _), metadata in variants.items():
        if digest in seen or metadata.has_volatile_values:
            varying.add(digest)
        seen.add(digest)
    return seen - varying


def _is_unchanged_run(pair: RunPair, baseline: Baseline, fixed_digests: set[str]) -> bool:
    stored = baseline.features.get(pair.feature, {}).get(pair.node_id)
    if stored is None or stored is not pair.before or pair.is_replacement:
        return False
    return stored.sample_count == pair.after.sample_count == 1 and all(
        before and after and _is_unchanged_call(before, after, fixed_digests)
        for before, after in pair.call_pairs
    )


def _is_unchanged_call(before: Call, after: Call, fixed_digests: set[str]) -> bool:
    old, new = before.request, after.request
    if not old or not new or old.is_outdated or before.origin != after.origin or after.refused:
        return False
    if before.estimated or after.differs_from_billed_request:
        return False
    if after.origin != "mocked" and before.response_digest != after.response_digest:
        return False
    old_items, new_items = before.usage.line_items, after.usage.line_items
    if before.is_size_only and after.is_size_only:
        has_same_usage = old_items[0].pricing_key == new_items[0].pricing_key
    else:
        has_same_usage = old_items == new_items
    return (
        has_same_usage
        and before.lacks_usage == after.lacks_usage
        and _get_request_fields(old) == _get_request_fields(new)
        and list(map(_get_part_fields, old.parts)) == list(map(_get_part_fields, new.parts))
        and fixed_digests.issuperset([p.digest for p in old.parts if p.shared_token_count])
    )
