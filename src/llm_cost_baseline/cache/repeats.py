"""Differences between the calls of one run that the digests of masked text cannot show."""

from collections import Counter
from collections.abc import Hashable, Sequence

from llm_cost_baseline.cache.prefix_trie import PrefixTrie
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.request import Request, get_turn_order_key


def sort_and_mark_repeated_prefixes(calls: Sequence[Call]) -> list[Call]:
    """Return one run's `calls` in turn order, with `value_variants` and `overlap_token_count`."""
    if len(calls) == 1:
        return list(calls)
    calls = sorted(calls, key=_get_call_order_key)
    if not _may_need_marks(calls):
        return calls
    trie, timestamps = PrefixTrie(), dict[tuple[int, int], object]()
    # By node, the value variants of its prefix.
    prefix_variants: dict[int, tuple[tuple[int, int], ...]] = {}
    # By parent node and digest, the number of children, which differ in their masked values.
    sibling_counts: Counter[tuple[int, str]] = Counter()
    sent_chunks: set[tuple[int, int]] = set()
    marked_calls = []
    for call in calls:
        if request := call.request:
            model, parts, overlaps = request.pricing_key.model, request.parts, []
            nodes = trie.insert(model, _build_trie_keys(call, request, timestamps))
            prefix_variants[nodes[0]] = ()
            for index in range(sum(map(prefix_variants.__contains__, nodes)) - 1, len(parts)):
                parent, number = nodes[index], sibling_counts[nodes[index], parts[index].digest]
                sibling_counts[parent, parts[index].digest] += 1
                variant = ((index + 1, number),) if number else ()
                prefix_variants[nodes[index + 1]] = prefix_variants[parent] + variant
                if request.caching == "automatic":
                    chunks = call.metadata.part_metadata[index].chunks
                    sizes = [c.token_count for c in chunks if (parent, c.checksum) in sent_chunks]
                    overlaps.append(max(sizes, default=0))
                    sent_chunks.update([(parent, chunk.checksum) for chunk in chunks])
            request = request._replace(
                value_variants=prefix_variants[nodes[-1]], overlap_token_count=sum(overlaps[:1])
            )
        marked_calls.append(call if request == call.request else call._replace(request=request))
    has_variants = any(prefix_variants.values())
    return sorted(marked_calls, key=_get_call_order_key) if has_variants else marked_calls


def _may_need_marks(calls: Sequence[Call]) -> bool:
    """Return False if each digest in `calls` has one text, and no cache matches within a part."""
    texts: set[tuple[str, int]] = set()
    for call in calls:
        if not (request := call.request):
            continue
        if request.caching == "automatic" or request.value_variants or request.overlap_token_count:
            return True
        for part, metadata in zip(request.parts, call.metadata.part_metadata, strict=True):
            if part.value_lifetime == "call":
                return True
            texts.add((part.digest, metadata.checksum))
    return len(dict(texts)) < len(texts)


def _get_call_order_key(call: Call) -> tuple[object, ...]:
    """Return a key that does not depend on how concurrent calls were interleaved."""
    request, (pricing_key, counts) = call.request, call.usage.line_items[0]
    turn, variants = (get_turn_order_key(request), request.value_variants) if request else ((), ())
    return turn, pricing_key, call.response_digest, sorted(counts.items()), variants


def _build_trie_keys(
    call: Call, request: Request, timestamps: dict[tuple[int, int], object]
) -> list[Hashable]:
    """Return each part's digest with its masked values. `timestamps` is shared by a run."""
    parts, metadata = request.parts, call.metadata.part_metadata
    keys: list[Hashable] = [(p.digest, m.checksum) for p, m in zip(parts, metadata, strict=True)]
    for index in [i for i, part in enumerate(parts) if part.volatility or part.value_lifetime]:
        part, key = parts[index], (index, metadata[index].checksum)
        if part.value_lifetime == "call" and part.is_instruction:
            keys[index] = part.digest  # The simulator treats it as new in every call.
            continue
        if part.value_lifetime == "call" and not any(p.is_response for p in parts[index:]):
            # A new message has its own timestamp, which it keeps once it is history.
            timestamps[key] = object()
        keys[index] = part.digest, timestamps.get(key, key[1])
    return keys
