"""The variation of output length between two recordings of one request."""

import base64
import json
import math
from collections import defaultdict
from statistics import NormalDist

from fitting.billed_calls import read_pairs
from fitting.held_out import compute_quantile
from llm_cost_baseline.providers import read_usage
from llm_cost_baseline.records.exchange import Exchange


def has_reasoning_tokens(recording):
    response = (
        recording["response"].encode()
        if "response" in recording
        else base64.b64decode(recording["response_base64"])
    )
    request = json.dumps(recording["request"]).encode()
    usages = read_usage(
        Exchange("POST", recording["url"], request, 200, recording["headers"], response)
    )
    return any(usage.reasoning_tokens for usage in usages)


def run_noise(options):
    """Print the spread of log(new output / old output), and the false-alarm counts it gives."""
    pairs = [
        pair for pair in read_pairs(options.pairs) if pair["old_output"] and pair["new_output"]
    ]
    commits = defaultdict(list)
    for pair in pairs:
        pair["has_reasoning"] = has_reasoning_tokens(pair["old"]) or has_reasoning_tokens(
            pair["new"]
        )
        commits[pair["repo"], pair["new_commit"]].append(pair)
    for name, has_reasoning in (("plain", False), ("reasoning", True)):
        log_ratios = [
            abs(math.log(pair["new_output"] / pair["old_output"]))
            for pair in pairs
            if pair["has_reasoning"] == has_reasoning
        ]
        spread = math.sqrt(sum(ratio**2 for ratio in log_ratios) / len(log_ratios))
        tails = (
            compute_quantile(log_ratios, fraction) / NormalDist().inv_cdf(0.5 + fraction / 2)
            for fraction in (0.9, 0.95, 0.98)
        )
        print(
            f"{name}: {len(log_ratios)} calls, sigma {spread:.2f}; "
            "at the 90th, 95th, 98th percentile:",
            *(f"{sigma:.2f}" for sigma in tails),
        )
    large_commits = [calls for calls in commits.values() if len(calls) >= 10]
    for sigmas in ((0.2, 0.45), (0.22, 0.45), (0.24, 0.5), (0.3, 0.6)):
        failure_count = sum(has_significant_increase([pair], sigmas) for pair in pairs)
        example = has_significant_increase(
            [{"old_output": 232, "new_output": 410, "has_reasoning": False}], sigmas
        )
        print(
            f"sigma {sigmas}: {failure_count} of {len(pairs)} calls and "
            f"{sum(has_significant_increase(calls, sigmas) for calls in large_commits)} "
            f"of {len(large_commits)} large commits fail; "
            f"232 -> 410 fails: {example}"
        )


def has_significant_increase(calls, sigmas):
    """Return whether any of `calls` rose by 50 tokens or more, at a shared 1% false-alarm rate."""
    z = NormalDist().inv_cdf(1 - 0.01 / len(calls))
    return any(
        call["new_output"] - call["old_output"] >= 50
        and math.log(call["new_output"] / call["old_output"]) > z * sigmas[call["has_reasoning"]]
        for call in calls
    )
