"""Pairing of the session's calls with the baseline's, within each matched test."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from llm_cost_baseline.records.call import Call, CallPair, FeatureRun
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, OUTPUT_CATEGORIES
from llm_cost_baseline.records.request import get_digests, sum_part_tokens
from llm_cost_baseline.records.usage import sum_usage_counts
from llm_cost_baseline.store.migration import can_store_call

Item = TypeVar("Item")
EMPTY_RUN = FeatureRun(())


class RunPair(NamedTuple):
    """One test's calls to one feature, before and after."""

    node_id: str
    feature: str
    # None for a test that is new or did not pass. The calls to compare are in `call_pairs`.
    before: FeatureRun | None
    after: FeatureRun
    # Those that have an `after` come first, in the order of `after.calls`.
    call_pairs: tuple[CallPair, ...]
    # The test replaces a removed one, so their differences are not edits.
    is_replacement: bool = False

    @property
    def is_fixture_scoped(self) -> bool:
        return self.after.is_fixture_scoped or bool(self.before and self.before.is_fixture_scoped)


class _FeatureCall(NamedTuple):
    feature: str
    number: int
    call: Call


def pop_pairs_with_equal_keys(
    old_items: list[Item], new_items: list[Item], get_key: Callable[[Item], Hashable]
) -> list[tuple[Item, Item]]:
    """Remove and return the pairs of items that have equal keys. A key of None matches nothing."""
    if not old_items or not new_items:
        return []
    queues: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(old_items):
        queues[get_key(item)].append(index)
    queues.pop(None, None)
    keys = enumerate(map(get_key, new_items))
    matches = {index: queue.popleft() for index, key in keys if (queue := queues.get(key))}
    pairs = [(old_items[old], new_items[new]) for new, old in matches.items()]
    matched = set(matches.values())
    old_items[:] = [item for index, item in enumerate(old_items) if index not in matched]
    new_items[:] = [item for index, item in enumerate(new_items) if index not in matches]
    return pairs


def get_request_key(call: Call) -> Hashable:
    return call.request and call.request.get_identity_key()


def get_conversation_key(call: Call) -> Hashable:
    return (call.request and get_digests(call.request.messages)) or None


def get_instructions_key(call: Call) -> Hashable:
    return (call.request and get_digests(call.request.instructions)) or None


def get_turn_key(call: Call) -> Hashable:
    return call.request and (get_digests(call.request.instructions), len(call.request.messages))


def get_billed_totals_key(call: Call) -> Hashable:
    """Return the billed totals, which identify a replayed call even without its request."""
    sides = INPUT_CATEGORIES, OUTPUT_CATEGORIES
    totals = tuple(sum_usage_counts(call.usage, categories) for categories in sides)
    return totals if call.has_billed_input else None


def estimate_input_tokens(call: Call) -> float:
    if call.request and not call.has_billed_input:
        return sum_part_tokens(call.request.parts)
    return float(sum_usage_counts(call.usage, INPUT_CATEGORIES))


def _get_structure_key(call: Call) -> Hashable:
    request = call.request
    return request and (request.pricing_key, request.settings, *(p.name for p in request.parts))


def _get_output_key(call: Call) -> Hashable:
    output = sum_usage_counts(call.usage, OUTPUT_CATEGORIES)
    return (output, call.usage.line_items[0].pricing_key) if call.has_billed_input else None


# The evidence that two calls are the same, from the strongest to the weakest.
_CALL_KEYS: tuple[Callable[[Call], Hashable], ...] = (
    lambda call: call.request and (get_request_key(call), call.response_digest),
    get_request_key,
    get_conversation_key,
    lambda call: call.response_digest or None,
    get_turn_key,
    get_billed_totals_key,
    get_instructions_key,
    _get_structure_key,
    _get_output_key,
)


def pair_runs_by_feature(
    node_id: str,
    before: Mapping[str, FeatureRun] | None,
    after: Mapping[str, FeatureRun],
    is_replacement: bool = False,
) -> Iterator[RunPair]:
    """Yield one test's runs by their current feature, so that renaming a feature is no change."""
    # Most tests make the very calls that they made before, which needs no search.
    if before and _has_same_calls(before, after):
        for feature, run in after.items():
            same_calls = tuple(map(CallPair, before[feature].calls, run.calls))
            yield RunPair(node_id, feature, before[feature], run, same_calls, is_replacement)
        return
    old_calls, new_calls = (
        [_FeatureCall(name, *item) for name, run in runs.items() for item in enumerate(run.calls)]
        for runs in (before or {}, after)
    )
    before_runs, matched = dict(before or {}), {}
    for old, new in _match_calls(old_calls, new_calls):
        matched[new.feature, new.number] = old.call
        before_runs.setdefault(new.feature, before_runs[old.feature])
    call_pairs = {
        feature: [CallPair(matched.get((feature, i)), call) for i, call in enumerate(run.calls)]
        for feature, run in after.items()
    }
    new_feature = next((feature for feature in after if feature not in (before or ())), None)
    for old in old_calls:
        feature = old.feature if old.feature in after else new_feature or old.feature
        call_pairs.setdefault(feature, []).append(CallPair(old.call, None))
    for feature, pairs in call_pairs.items():
        before_run = None if before is None else before_runs.get(feature, EMPTY_RUN)
        after_run = after.get(feature, EMPTY_RUN)
        yield RunPair(node_id, feature, before_run, after_run, tuple(pairs), is_replacement)


def _has_same_calls(before: Mapping[str, FeatureRun], after: Mapping[str, FeatureRun]) -> bool:
    """Return whether both have the same requests and responses, in the same features and order."""
    if list(before) != list(after):
        return False
    for old_run, new_run in zip(before.values(), after.values(), strict=True):
        if len(old_run.calls) != len(new_run.calls):
            return False
        for old, new in zip(old_run.calls, new_run.calls, strict=True):
            if _get_exchange_key(old) != _get_exchange_key(new):
                return False
            if not can_store_call(new, old_run.calls):
                return False
    return True


def _get_exchange_key(call: Call) -> Hashable:
    request_key = get_request_key(call) or get_billed_totals_key(call)
    return call.response_digest, call.usage.metered or call.is_size_only, request_key


def _match_calls(
    old_calls: list[_FeatureCall], new_calls: list[_FeatureCall]
) -> Iterator[tuple[_FeatureCall, _FeatureCall]]:
    """Yield matching calls, and leave in `old_calls` those that the test no longer makes."""
    stored_calls = [old.call for old in old_calls]
    new_calls = [new for new in new_calls if can_store_call(new.call, stored_calls)]
    if max(len(old_calls), len(new_calls)) > 1:
        for calls in (old_calls, new_calls):
            # Of equal calls, one that timed out is the extra one.
            calls.sort(key=lambda each: (each.call.lacks_usage, -estimate_input_tokens(each.call)))
        for get_key in _CALL_KEYS:
            for is_within_feature in (True, False):
                yield from pop_pairs_with_equal_keys(
                    old_calls, new_calls, _build_feature_key_function(get_key, is_within_feature)
                )
    # Without evidence, calls are edits of each other only if none was added or removed.
    if len(old_calls) == len(new_calls):
        yield from pop_pairs_with_equal_keys(old_calls, new_calls, lambda each: each.feature)
        yield from pop_pairs_with_equal_keys(old_calls, new_calls, lambda each: True)


def _build_feature_key_function(
    get_key: Callable[[Call], Hashable], is_within_feature: bool
) -> Callable[[_FeatureCall], Hashable]:
    return lambda each: (key := get_key(each.call)) and (is_within_feature and each.feature, key)
