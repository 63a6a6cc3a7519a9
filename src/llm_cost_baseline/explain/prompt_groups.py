"""Grouping of a feature's calls by the prompt that they send."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from llm_cost_baseline.cache.cache_model import SimulatedCall

CallsByTest: TypeAlias = Sequence[Sequence[SimulatedCall]]


def group_by_prompt(tests: CallsByTest) -> list[CallsByTest]:
    """Group the calls in `tests` by pricing key, caching mode and instructions, then by test."""
    single_test_digests = find_single_test_digests(tests)
    groups: defaultdict[Hashable, dict[int, list[SimulatedCall]]] = defaultdict(dict)
    for test_index, test in enumerate(tests):
        for call in test:
            if request := call.prompt and call.prompt.request:
                constant_digests = _get_constant_system_digests(call) - single_test_digests
                names = {part.name for part in request.instructions}
                key = request.pricing_key, request.caching, frozenset(names | constant_digests)
                groups[key].setdefault(test_index, []).append(call)
    return [list(group.values()) for group in groups.values()]


def _get_constant_system_digests(call: SimulatedCall) -> set[str]:
    parts = call.prompt.request.instructions if call.prompt else ()
    return {part.digest for part in parts if part.kind == "system" and part.volatility != "text"}


def find_single_test_digests(tests: CallsByTest) -> frozenset[str]:
    """Return the digests of the system blocks that only one of several `tests` sends.

    A breakpoint after such a block might never be read.
    """
    digests_by_test = [
        {digest for call in test for digest in _get_constant_system_digests(call)} for test in tests
    ]
    test_counts = Counter(digest for digests in digests_by_test for digest in digests)
    return frozenset(
        digest for digest, count in test_counts.items() if count == 1 < len(digests_by_test)
    )
