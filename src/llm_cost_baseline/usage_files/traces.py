"""Deduplication of the calls in a trace, where several spans can report one call."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from llm_cost_baseline.records.categories import (
    INPUT_CATEGORIES,
    UNCACHED_CATEGORIES,
    Count,
    sum_categories,
)
from llm_cost_baseline.records.usage import sum_usage_counts
from llm_cost_baseline.usage_files.entries import (
    UsageEntry,
    merge_duplicate_entries,
    parse_timestamp,
)
from llm_cost_baseline.usage_files.spans import Span


def extract_trace_calls(trace: Sequence[Span]) -> Iterator[UsageEntry]:
    """Yield the calls in `trace`, omitting spans that only repeat their descendants' usage."""
    spans = {span.id: span for span in trace}
    children = defaultdict(list)
    for span in spans.values():
        children[span.parent_id].append(span)
    top_down_spans = [span for span in spans.values() if span.parent_id not in spans]
    for span in top_down_spans:
        top_down_spans += children.pop(span.id, ())
    # The remaining spans form a parent cycle, but their calls were still billed.
    top_down_spans += [
        span for parent in children.keys() & spans.keys() for span in children[parent]
    ]
    features: dict[str, str] = {}
    for span in top_down_spans:
        features[span.id] = span.feature or features.get(span.parent_id) or span.default_feature
    descendant_calls: defaultdict[str, list[UsageEntry]] = defaultdict(list)
    for span in reversed(top_down_spans):
        calls = descendant_calls.pop(span.id, [])
        if span.entry:
            calls = _add_parent_unless_duplicate(
                span.entry._replace(feature=features[span.id]), calls
            )
        descendant_calls[span.parent_id] += calls
    for calls in descendant_calls.values():
        yield from calls


def _add_parent_unless_duplicate(
    parent: UsageEntry, descendants: list[UsageEntry]
) -> list[UsageEntry]:
    """Return the calls of a span and its descendants, omitting `parent` if it duplicates them."""
    if not any(call.usage.metered for call in descendants):
        return [parent] if parent.usage.metered or not descendants else descendants
    if parent.aggregate or not parent.usage.metered:
        return descendants
    prompt_tokens = _sum_tokens([parent], INPUT_CATEGORIES)
    # A tracer without cache support reports only the uncached input.
    input_variants = (INPUT_CATEGORIES, UNCACHED_CATEGORIES)
    for candidate in descendants:
        candidate_counts = [_sum_tokens([candidate], categories) for categories in input_variants]
        # Pydantic AI adds a compaction's input to the call's.
        if prompt_tokens in (
            *candidate_counts,
            sum_usage_counts(candidate.usage, INPUT_CATEGORIES),
        ):
            best = merge_duplicate_entries([candidate, parent])._replace(
                deduplication_key=candidate.deduplication_key or parent.deduplication_key,
                feature=candidate.feature,
            )
            return [best if call is candidate else call for call in descendants]
    distinct = list({call.deduplication_key or id(call): call for call in descendants}.values())
    return (
        descendants
        if prompt_tokens in [_sum_tokens(distinct, categories) for categories in input_variants]
        else [*descendants, parent]
    )


def get_span_match_key(call: UsageEntry) -> str:
    """Return a key that is equal for two spans of one call, and for few other calls."""
    hour = (parse_timestamp(call.end) or 0) // 3600
    return f"{_sum_tokens([call], INPUT_CATEGORIES)} {hour}"


def assign_missing_response_ids(calls: Iterable[UsageEntry]) -> Iterator[UsageEntry]:
    """Yield `calls`, giving each without an id that of an overlapping call of the same size.

    OpenInference records no id, and its span of a stream is a sibling of the SDK's span.
    """
    intervals_by_match_key = defaultdict(list)
    calls_without_id = []
    for call in calls:
        if not call.deduplication_key:
            calls_without_id.append(call)
            continue
        intervals_by_match_key[get_span_match_key(call)].append(
            (*_get_time_interval(call), call.deduplication_key)
        )
        yield call
    for intervals in intervals_by_match_key.values():
        intervals.sort()
    for call in calls_without_id:
        start, end = _get_time_interval(call)
        candidates = intervals_by_match_key[get_span_match_key(call)] if start else []
        index = bisect(candidates, (start,))
        nearest = candidates[index : index + 1] + candidates[max(index - 1, 0) : index]
        keys = (
            key
            for other_start, other_end, key in nearest
            if other_start <= end and start <= other_end
        )
        yield call._replace(deduplication_key=next(keys, ""))


def _get_time_interval(call: UsageEntry) -> tuple[float, float]:
    start = parse_timestamp(call.start) or 0
    return start, parse_timestamp(call.end) or start


def _sum_tokens(calls: list[UsageEntry], categories: Sequence[str]) -> Count:
    # A compaction comes before the call's own line, and other tracers leave it out.
    return sum(sum_categories(call.usage.line_items[-1].counts, categories) for call in calls)
