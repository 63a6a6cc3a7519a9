"""Cache simulation: a pure function of the requests, the provider's rules and the cache state."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from llm_cost_baseline.cache.prefix_trie import PrefixTrie
from llm_cost_baseline.providers.cache_rules import CacheRules, get_invalidating_settings
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    CACHE_WRITE_CATEGORIES,
    INPUT,
    get_cache_write_category,
)
from llm_cost_baseline.records.request import STORED_CONTENT_TTL, Request


class CachePrompt(NamedTuple):
    """A request with the cache rules, token offsets and breakpoints that apply to it."""

    request: Request
    rules: CacheRules
    # The cumulative token count at each position, from position 0. The last is the prompt's total.
    offsets: Sequence[int]
    # The breakpoints in effect, as (position, TTL).
    breakpoints: tuple[tuple[int, str], ...]
    # The number of versions of the shared prefix among which production's calls are divided.
    partition_count: int = 1

    @property
    def tokens_to_last_breakpoint(self) -> int:
        """The number of tokens up to the last breakpoint."""
        return self.offsets[self.breakpoints[-1][0]] if self.breakpoints else 0

    def drop_volatile_suffix(self) -> "CachePrompt":
        """Return the prefix that the same code would send again."""
        parts = self.request.parts
        end = next((index for index, part in enumerate(parts) if part.volatility), len(parts))
        breakpoints = tuple(item for item in self.breakpoints if item[0] <= end)
        return self._replace(offsets=self.offsets[: end + 1], breakpoints=breakpoints)

    def measure_shared_prefix(self) -> tuple[int, int]:
        """Return the (complete part count, token count) of the prefix that all runs share."""
        for index, part in enumerate(self.request.parts):
            if part.ends_shared_prefix:
                return index, self.offsets[index] + self.scale_part_tokens(
                    index, part.shared_token_count
                )
        return len(self.offsets) - 1, self.offsets[-1]

    def scale_part_tokens(self, index: int, token_count: int) -> int:
        """Convert `token_count` leading tokens of the part at `index` to the scale of `offsets`."""
        part_size = self.request.parts[index].token_count
        scaled_size = self.offsets[index + 1] - self.offsets[index]
        return scaled_size * min(token_count, part_size) // part_size if part_size else 0


class CacheResult(NamedTuple):
    """The simulated input counts of one call: cache reads, cache writes and uncached input."""

    counts: dict[str, int]
    # The end of the longest prefix that an earlier call of the run sent, and that call's index.
    repeated_position: int = 0
    earlier_call_index: int | None = None

    @property
    def read_token_count(self) -> int:
        return self.counts.get(CACHE_READ, 0)

    def increase_reads_to(self, read_token_count: int) -> "CacheResult":
        """Return a copy with up to `read_token_count` reads, taken from writes, then input."""
        counts, remaining = dict(self.counts), read_token_count - self.read_token_count
        for category in (*CACHE_WRITE_CATEGORIES, INPUT):
            moved = min(remaining, counts.get(category, 0))
            counts[category], remaining = counts.get(category, 0) - moved, remaining - moved
        return self._replace(counts=counts | {CACHE_READ: read_token_count - remaining})


class _TriePath(NamedTuple):
    """A prompt's trie nodes by position, and the longest prefix that an earlier call sent."""

    nodes: Sequence[int]
    repeated_position: int = 0
    earlier_call_index: int | None = None


def simulate_cache(prompts: Sequence[CachePrompt], *, steady: bool) -> list[CacheResult]:
    """Return the cache result of each of one run's `prompts`, sent in order.

    If `steady` is true, the shared prefix is already cached. Otherwise the cache starts empty.
    """
    return _simulate_state(prompts, _insert_prompts(prompts), steady)


def simulate_both_states(
    prompts: Sequence[CachePrompt],
) -> Iterator[tuple[CacheResult, CacheResult]]:
    """Yield the counts of each of one run's `prompts` in the steady and in the cold state."""
    if all(prompt.rules.caching == "marked" and not prompt.breakpoints for prompt in prompts):
        # Nothing is cached, so neither the state nor the other calls matter.
        results = [CacheResult({CACHE_READ: 0, INPUT: prompt.offsets[-1]}) for prompt in prompts]
        return zip(results, results, strict=True)
    paths = _insert_prompts(prompts)
    return zip(
        _simulate_state(prompts, paths, True), _simulate_state(prompts, paths, False), strict=True
    )


def _insert_prompts(prompts: Sequence[CachePrompt]) -> list[_TriePath]:
    if len(prompts) == 1:
        return [_TriePath(range(len(prompts[0].request.parts) + 1))]
    trie, paths = PrefixTrie(), []
    # The latest call that sent each node's prefix.
    senders: dict[int, int] = {}
    for index, prompt in enumerate(prompts):
        nodes = trie.insert(prompt.request.pricing_key.model, _build_part_cache_keys(prompt, index))
        repeated = max(sum(map(senders.__contains__, nodes)) - 1, 0)
        paths.append(_TriePath(nodes, repeated, senders.get(nodes[repeated])))
        senders.update(dict.fromkeys(nodes, index))
    return paths


def _simulate_state(
    prompts: Sequence[CachePrompt], paths: Sequence[_TriePath], steady: bool
) -> list[CacheResult]:
    cached_nodes: set[int] = set()
    for prompt, path in zip(prompts, paths, strict=True):
        if steady and (breakpoints := _get_cacheable_breakpoints(prompt)):
            shared_end = prompt.measure_shared_prefix()[0]
            cached_nodes.update([path.nodes[end] for end, _ in breakpoints if end <= shared_end])
    results = []
    for prompt, path in zip(prompts, paths, strict=True):
        if prompt.rules.caching == "marked":
            counts = _simulate_breakpoint_cache(prompt, path.nodes, cached_nodes)
        else:
            counts = _simulate_automatic_cache(prompt, path, steady)
        results.append(CacheResult(counts, path.repeated_position, path.earlier_call_index))
    return results


def _build_part_cache_keys(prompt: CachePrompt, call_index: int) -> list[Hashable]:
    """Return a key for each part. The cache matches two prompts as far as their keys are equal."""
    request, rules = prompt.request, prompt.rules
    # A server tool counts with the system prompt, so the tools before it stay cached.
    edges: list[Hashable] = [
        (call_index,)
        if part.value_lifetime == "call"
        else part.kind == "server_tool" or part.digest
        for part in request.instructions
    ]
    # Thinking that the model strips keeps its digest, and has no tokens.
    edges += [
        part.digest if part.token_count or part.kind != "thinking" else (part.digest,)
        for part in request.messages
    ]
    salts: list[tuple[int, Hashable]] = [(end - 1, n) for end, n in request.value_variants]
    for index, salt in (*salts, *get_invalidating_settings(request, rules)):
        if index < len(edges):
            edges[index] = edges[index], salt
    return edges


def _get_cacheable_breakpoints(prompt: CachePrompt) -> list[tuple[int, str]]:
    """Return the breakpoints whose prefix reaches the model's minimum cacheable length."""
    return [
        (position, ttl)
        for position, ttl in prompt.breakpoints
        if prompt.offsets[position] >= prompt.rules.min_prefix_tokens
    ]


def _simulate_breakpoint_cache(
    prompt: CachePrompt, nodes: Sequence[int], cached_nodes: set[int]
) -> dict[str, int]:
    """Return the input counts of `prompt`, and add the prefixes it writes to `cached_nodes`."""
    breakpoints, offsets = _get_cacheable_breakpoints(prompt), prompt.offsets
    hit_position = max(
        (_find_cache_hit_position(prompt, end, nodes, cached_nodes) for end, _ in breakpoints),
        default=0,
    )
    counted_tokens = offsets[hit_position] if hit_position else 0
    counts = {CACHE_READ: counted_tokens}
    for position, ttl in breakpoints:
        cached_nodes.add(nodes[position])
        if position > hit_position:
            category = get_cache_write_category(ttl)
            counts[category] = counts.get(category, 0) + offsets[position] - counted_tokens
            counted_tokens = offsets[position]
    counts[INPUT] = offsets[-1] - counted_tokens
    return counts


def _find_cache_hit_position(
    prompt: CachePrompt, breakpoint_position: int, nodes: Sequence[int], cached_nodes: set[int]
) -> int:
    """Return the last cached position within the lookback of `breakpoint_position`, or 0."""
    parts, remaining_steps = prompt.request.parts, prompt.rules.lookback_blocks or len(nodes)
    for position in range(breakpoint_position, 0, -1):
        if nodes[position] in cached_nodes:
            return position
        # Adjacent tool calls take one step of the lookback, and so do adjacent results.
        kind = parts[position - 1].kind
        if kind not in ("tool_call", "tool_result") or parts[position - 2].kind != kind:
            remaining_steps -= 1
        if not remaining_steps:
            break
    return 0


def _simulate_automatic_cache(prompt: CachePrompt, path: _TriePath, steady: bool) -> dict[str, int]:
    """Return the input counts of `prompt` on a provider that needs no breakpoints."""
    rules, offsets, repeated_position = prompt.rules, prompt.offsets, path.repeated_position
    read_count = prompt.measure_shared_prefix()[1] if steady else 0
    if path.earlier_call_index is not None:
        common_count = offsets[repeated_position]
        if repeated_position < len(offsets) - 1:
            part = prompt.request.parts[repeated_position]
            leading_token_count = max(
                prompt.request.overlap_token_count,
                part.shared_token_count if part.volatility else 0,
            )
            common_count += prompt.scale_part_tokens(repeated_position, leading_token_count)
        read_count = max(read_count, common_count)
    if rules.caching == "none" or read_count < rules.min_prefix_tokens:
        read_count = 0
    else:
        # Half a step is lost on average. Rounding would turn a small edit into a false increase.
        read_count = max(read_count - rules.read_step_tokens // 2, rules.min_prefix_tokens)
    stored_sizes = [offsets[end] for end, ttl in prompt.breakpoints if ttl == STORED_CONTENT_TTL]
    read_count = max([read_count, *stored_sizes])
    return {CACHE_READ: read_count, INPUT: offsets[-1] - read_count}
