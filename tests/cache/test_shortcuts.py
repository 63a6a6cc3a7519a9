"""The shortcuts for runs without caching or masked values give the general results."""

import itertools
import random

from llm_cost_baseline.cache import repeats
from llm_cost_baseline.cache.cache_model import CacheModel
from llm_cost_baseline.cache.simulate import simulate_both_states, simulate_cache
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.call import Call, CallMetadata
from llm_cost_baseline.records.request import Chunk, Part, PartMetadata, Request
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage

PRICING_KEYS = {"marked": PricingKey("claude-opus-5"), "automatic": PricingKey("gpt-5")}


def generate_run(seed):
    rng = random.Random(seed)
    caching = rng.choice(["marked", "marked", "automatic"])
    pricing_key, calls = PRICING_KEYS[caching], []
    for _ in range(rng.randint(2, 3)):
        lifetime = "call" if rng.random() < 0.1 else ""
        parts = tuple(
            Part("user_text", "user message", rng.choice("ab"), 2000, 1500, value_lifetime=lifetime)
            for _ in range(rng.randint(1, 2))
        )
        metadata = tuple(PartMetadata(rng.random() < 0.1, (Chunk(1, 1200),)) for _ in parts)
        breakpoints = ((1, "5m"),) if rng.random() < 0.3 else ()
        request = Request(pricing_key, caching, messages=parts, breakpoints=breakpoints)
        usage = Usage((LineItem(pricing_key, {}),))
        calls.append(Call(usage, request=request, metadata=CallMetadata(metadata)))
    return calls


def test_marking_gives_the_same_calls_without_its_shortcut(monkeypatch):
    runs = [generate_run(seed) for seed in range(300)]
    assert set(map(repeats._may_need_marks, runs)) == {False, True}
    actual = list(map(repeats.sort_and_mark_repeated_prefixes, runs))
    monkeypatch.setattr(repeats, "_may_need_marks", lambda calls: True)
    assert actual == list(map(repeats.sort_and_mark_repeated_prefixes, runs))


def test_both_states_have_the_counts_of_separate_simulations():
    model = CacheModel(RateCard(None))
    for seed in range(300):
        requests = [call.request for call in generate_run(seed)]
        prompts = [model.build_prompt(request, request.pricing_key) for request in requests]
        states = [simulate_cache(prompts, steady=steady) for steady in (True, False)]
        actual, expected = (
            [result.counts for result in itertools.chain(*pairs)]
            for pairs in (simulate_both_states(prompts), zip(*states, strict=True))
        )
        assert actual == expected
