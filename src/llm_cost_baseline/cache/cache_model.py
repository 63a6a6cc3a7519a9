"""Simulation of each call's input counts, in the steady and the cold cache state."""

from collections.abc import Collection, Sequence
from copy import copy
from itertools import accumulate
from typing import NamedTuple

from llm_cost_baseline.cache.calibration import (
    Calibration,
    apply_calibration,
    fit_calibration,
    get_served_key,
)
from llm_cost_baseline.cache.simulate import CachePrompt, CacheResult, simulate_both_states
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.providers.cache_rules import (
    AUTOMATIC_CACHE,
    NO_CACHE,
    CacheRules,
    apply_cache_options,
    get_cache_rules,
)
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.categories import (
    CACHE_READ,
    INPUT,
    INPUT_CATEGORIES,
    OUTPUT_CATEGORIES,
    Count,
    Counts,
    select_input_counts,
)
from llm_cost_baseline.records.request import Part, Request, get_turn_order_key
from llm_cost_baseline.records.usage import (
    LineItem,
    PricingKey,
    Usage,
    replace_counts,
    replace_pricing_key,
)


class SimulatedCall(NamedTuple):
    """A call with its usage in both cache states. `call.usage` stays as it was billed."""

    call: Call
    # With the prefix that the feature's runs share already cached, and with an empty cache.
    steady: Usage
    cold: Usage
    # None for a call without a request, whose usage is taken as billed.
    prompt: CachePrompt | None = None
    calibration: Calibration | None = None
    # No response was billed for exactly this request.
    is_estimated: bool = False
    is_input_only: bool = False
    # The prompt size that selects long-context rates, if not the call's own.
    rate_band_tokens: int | None = None

    def build_usage(self, result: CacheResult) -> Usage:
        """Return the call's usage with `result` and the calibration's remainder as its input."""
        counts: dict[str, Count] = dict(result.counts)
        for category, count in self.calibration.remainder.items() if self.calibration else ():
            counts[category] = counts.get(category, 0) + count
        return replace_counts(self.steady, INPUT_CATEGORIES, counts)

    @property
    def output_counts(self) -> Counts:
        counts = self.steady.line_items[0].counts
        return {name: count for name, count in counts.items() if name in OUTPUT_CATEGORIES}

    def replace_output(self, counts: Counts) -> "SimulatedCall":
        """Return the call with `counts` as its output in both cache states."""
        steady = replace_counts(self.steady, OUTPUT_CATEGORIES, counts)
        is_same = self.cold is self.steady
        cold = steady if is_same else replace_counts(self.cold, OUTPUT_CATEGORIES, counts)
        return self._replace(steady=steady, cold=cold)

    def has_same_usage(self, other: "SimulatedCall") -> bool:
        """Return whether both calls cost the same in each cache state."""
        own_key, other_key = (
            (c.steady.line_items, c.cold.line_items, c.steady.metered, c.call.sample_share)
            for c in (self, other)
        )
        return own_key == other_key


class CacheModel:
    """Builds the prompts that the simulator takes, with each provider's rules."""

    def __init__(self, rate_card: RateCard, models_with_reads: Collection[str] = ()) -> None:
        self.rate_card = rate_card
        # A model without known rules caches automatically if any billed usage shows a read.
        self._models_with_reads = models_with_reads
        self._partition_count: int | None = None
        self._rules: dict[tuple[PricingKey, str, bool], CacheRules] = {}

    def with_partitions(self, partition_count: int | None) -> "CacheModel":
        """Return a model in which text that varies between tests has `partition_count` values."""
        model = copy(self)
        model._partition_count = partition_count
        return model

    def calibrate_call(self, call: Call) -> Calibration | None:
        """Fit `call`'s billed input to the request that was billed, or return None without one."""
        if call.request is None or not call.has_billed_input:
            return None
        billed_item, recorded_request = call.usage.line_items[0], call.metadata.recorded_request
        billed_prompt = self.build_prompt(recorded_request or call.request, billed_item.pricing_key)
        calibration = fit_calibration(billed_prompt, billed_item)
        if (exact_token_count := call.metadata.exact_token_count) is None:
            return calibration
        pricing_key = get_served_key(calibration, call.request.pricing_key)
        prompt = self.build_prompt(call.request, pricing_key)
        counted_prompt = apply_calibration(calibration, prompt, exact_token_count)
        return Calibration(pricing_key, prompt, counted_prompt, calibration.remainder)

    def prepare_call(self, call: Call, calibration: Calibration | None) -> SimulatedCall:
        """Return `call` with its prompt sized by `calibration`, ready for `simulate_run`."""
        if call.request is None:
            return _simulate_call_without_request(call)
        usage = replace_pricing_key(call.usage, self._select_pricing_key(call, calibration))
        if call.is_size_only:
            usage = replace_counts(usage, OUTPUT_CATEGORIES, {})._replace(metered=True)
        prompt = self.build_prompt(call.request, usage.line_items[0].pricing_key, calibration)
        is_estimated = (
            call.is_size_only or call.origin == "mocked" or call.differs_from_billed_request
        )
        return SimulatedCall(
            call, usage, usage, prompt, calibration, is_estimated, call.is_size_only
        )

    def simulate_calls(self, calls: Sequence[Call]) -> list[SimulatedCall]:
        """Simulate one run, with each call calibrated by its own billed usage."""
        return simulate_run([self.prepare_call(call, self.calibrate_call(call)) for call in calls])

    def build_prompt(
        self,
        request: Request,
        pricing_key: PricingKey,
        calibration: Calibration | None = None,
        *,
        has_minimum: bool = True,
    ) -> CachePrompt:
        """Return `request` as the cache of `pricing_key`'s model receives it."""
        rules, breakpoints = apply_cache_options(
            request, self._get_cache_rules(pricing_key, request)
        )
        rules = rules if has_minimum else rules._replace(min_prefix_tokens=0)
        sizes = [part.token_count for part in request.parts]
        offsets = [0, *list(accumulate(sizes, initial=request.hidden_token_count))[1:]]
        prompt = CachePrompt(request, rules, offsets, breakpoints)
        prompt = apply_calibration(calibration, prompt) if calibration else prompt
        return _partition_prompt(prompt, self._partition_count) if self._partition_count else prompt

    def _select_pricing_key(self, call: Call, calibration: Calibration | None) -> PricingKey:
        """Return the key that `call` is priced at. A mocked response may name any model."""
        assert call.request
        requested, served = call.request.pricing_key, call.usage.line_items[0].pricing_key
        if calibration:
            return get_served_key(calibration, requested)
        is_priced = self.rate_card.get_matched_model_id
        is_mocked = call.origin == "mocked"
        return (
            requested if is_mocked and (is_priced(requested) or not is_priced(served)) else served
        )

    def _get_cache_rules(self, pricing_key: PricingKey, request: Request) -> CacheRules:
        has_cache_key = any(part.name == "prompt_cache_key" for part in request.instructions[:1])
        key = pricing_key, request.caching, has_cache_key
        if key not in self._rules:
            rules = get_cache_rules(
                pricing_key.model, request.caching, pricing_key.provider, has_cache_key
            )
            if rules is NO_CACHE and pricing_key.model in self._models_with_reads:
                rules = AUTOMATIC_CACHE
            usd = self.rate_card.price_line_item(LineItem(pricing_key, {INPUT: 1, CACHE_READ: 1}))
            lacks_cache_rate = usd[INPUT] is not None and usd[CACHE_READ] is None
            self._rules[key] = NO_CACHE if lacks_cache_rate else rules
        return self._rules[key]


def simulate_run(calls: Sequence[SimulatedCall]) -> list[SimulatedCall]:
    """Return the prepared `calls` of one run, with their input simulated in turn order."""
    prompts = {index: call.prompt for index, call in enumerate(calls) if call.prompt}
    indexes = sorted(prompts, key=lambda index: get_turn_order_key(prompts[index].request))
    results = simulate_both_states([prompts[index] for index in indexes])
    simulated = list(calls)
    for index, (steady, cold) in zip(indexes, results, strict=True):
        steady_usage = calls[index].build_usage(steady)
        cold_usage = (
            steady_usage if cold.counts == steady.counts else calls[index].build_usage(cold)
        )
        simulated[index] = calls[index]._replace(steady=steady_usage, cold=cold_usage)
    return simulated


def _partition_prompt(prompt: CachePrompt, partition_count: int) -> CachePrompt:
    """Return `prompt` with `partition_count` cached values of any text that differs by user."""
    request = prompt.request
    is_marked = prompt.rules.caching == "marked"
    end = max(dict(prompt.breakpoints), default=0) if is_marked else None
    cached = request.instructions[:end]
    varying = [part for part in cached if part.volatility in ("id", "text", "input")]
    varying += [part for part in request.messages if part.volatility == "input"]
    origins = {origin for part in cached for origin in part.origins or ()}
    if not varying and not {"application", "tests"} <= origins:
        return prompt
    parts = [_restore_sharing(part) if part in varying else part for part in request.parts]
    return prompt._replace(request=request.replace_parts(parts), partition_count=partition_count)


def _restore_sharing(part: Part) -> Part:
    """Return `part` as tests share it: an instruction whole, a message up to its own text."""
    if part.is_instruction or not part.common_prefix:
        return part.as_fully_shared()
    return part._replace(volatility="", shared_token_count=part.common_prefix.token_count)


def _simulate_call_without_request(call: Call) -> SimulatedCall:
    """Return a call that has no request, with the cache states that its summary implies."""
    steady = cold = call.usage
    if summary := call.request_summary:
        counts = select_input_counts(steady.line_items[0].counts)
        billed = CacheResult({category: round(count) for category, count in counts.items()})
        if summary.shared_token_count > billed.read_token_count:
            shared_counts = billed.increase_reads_to(summary.shared_token_count).counts
            steady = replace_counts(steady, INPUT_CATEGORIES, shared_counts)
        cold = replace_counts(cold, INPUT_CATEGORIES, summary.cold_counts or counts)
    return SimulatedCall(call, steady, cold, is_estimated=call.estimated)
