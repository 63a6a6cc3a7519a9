"""A simulated call against one that vcrpy replays (goal: no more expensive)"""

import operator
import statistics
from contextlib import contextmanager

import anthropic
import vcr

from benchmarks.timing import compute_paired_median, measure_mean_seconds, run_interleaved
from llm_cost_baseline.simulator.simulation import Simulation
from support.fake_provider import FakeProvider, generate_prose

QUESTION = {"messages": [{"role": "user", "content": "Where is my order?"}]}


def build_forced_tool_options(field_count):
    properties = {f"field_{index}": {"type": "string"} for index in range(field_count)}
    tool = {"name": "save", "input_schema": {"type": "object", "properties": properties}}
    return QUESTION | {"tools": [tool], "tool_choice": {"type": "tool", "name": "save"}}


WORKLOADS = {
    "small call": QUESTION,
    "streamed": QUESTION | {"stream": True},
    "forced tool of 10 fields": build_forced_tool_options(10),
    "forced tool of 100 fields": build_forced_tool_options(100),
    "10 KB request": QUESTION | {"system": generate_prose(20_000)[:10_000]},
    "100 KB request": QUESTION | {"system": generate_prose(20_000)[:100_000]},
}


@contextmanager
def run_simulation():
    simulation = Simulation()
    simulation.start()
    yield
    simulation.stop()


def compare_workload(client, options, call_count, cassette_path):
    """Return the seconds per call of each variant, with the set-up of one test, and their ratio."""

    def run_test(context):
        with context:
            for _ in range(call_count):
                response = client.messages.create(model="claude-opus-5", max_tokens=500, **options)
                if options.get("stream"):
                    list(response)

    run_test(vcr.use_cassette(cassette_path, record_mode="all"))
    contexts = {
        "simulated": run_simulation,
        "replayed": lambda: vcr.use_cassette(cassette_path, record_mode="none"),
    }
    variants = {
        name: lambda create=create: measure_mean_seconds(lambda: run_test(create()), 3) / call_count
        for name, create in contexts.items()
    }
    timings = run_interleaved(variants, 9)
    ratio = compute_paired_median(timings, "simulated", "replayed", operator.truediv)
    return statistics.median(timings["simulated"]), statistics.median(timings["replayed"]), ratio


def run_benchmark(directory):
    # The recorded responses are as short as the simulator's default.
    with FakeProvider(response_words=5) as provider:
        client = anthropic.Anthropic(base_url=provider.url, api_key="dummy")
        for name, options in WORKLOADS.items():
            for call_count in (1, 20):
                cassette_path = directory / f"{name}-{call_count}.yaml"
                simulated, replayed, ratio = compare_workload(
                    client, options, call_count, cassette_path
                )
                yield (
                    f"{name}, {call_count} per test: simulated {simulated * 1e6:,.0f} us, "
                    f"replayed {replayed * 1e6:,.0f} us, {ratio:.2f}x"
                )
