"""Time added to a call of a framework's fake model, which needs the `frameworks` extra"""

import importlib.util
import operator
import os
import statistics
from functools import partial

from benchmarks.timing import compute_paired_median, measure_mean_seconds, run_interleaved
from llm_cost_baseline.requests.call_builder import CallBuilder
from support.capture_recorder import record_captures
from support.environment import OFFLINE_FRAMEWORK_VARIABLES
from support.fake_provider import generate_prose

MODEL = "claude-opus-5"
QUESTION = "Where is my order?"
REPEAT_COUNT = 10


def prepare_langchain(system):
    from langchain_core.language_models import FakeListChatModel

    model = FakeListChatModel(responses=["Shipped."])
    return lambda: model.invoke([("system", system), ("human", QUESTION)])


def prepare_pydantic_ai(system):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(), instructions=system)
    return lambda: agent.run_sync(QUESTION)


def prepare_litellm(system):
    import litellm

    messages = [{"role": "system", "content": system}, {"role": "user", "content": QUESTION}]
    return lambda: litellm.completion(f"anthropic/{MODEL}", messages, mock_response="Shipped.")


WORKLOADS = {
    "langchain_core": prepare_langchain,
    "pydantic_ai": prepare_pydantic_ai,
    "litellm": prepare_litellm,
}


def measure_without_capture(prepare_workload):
    return measure_mean_seconds(prepare_workload(), REPEAT_COUNT)


def measure_with_capture(prepare_workload, call_builder):
    """Return the seconds for one call, with the building and parsing of its request."""
    with record_captures() as recorder:
        recorder.get_default_model = lambda feature: MODEL
        workload = prepare_workload()  # A fake is hooked when it is created.

        def run_test():
            for _ in range(REPEAT_COUNT):
                workload()
            for capture in recorder.captures:
                call_builder.add_capture(capture)
            calls = call_builder.build_and_clear_calls(test_start_time=0)
            models = [call.request.pricing_key.model for call in calls]
            assert models == [MODEL] * REPEAT_COUNT, models

        return measure_mean_seconds(run_test, 1) / REPEAT_COUNT


def run_benchmark(directory):
    os.environ.update(OFFLINE_FRAMEWORK_VARIABLES)
    for package, prepare_workload in WORKLOADS.items():
        if not importlib.util.find_spec(package):
            yield f"{package} is not installed"
            continue
        for kilobytes in (10, 100):
            prepare = partial(prepare_workload, generate_prose(20_000)[: kilobytes * 1000])
            variants = {
                "bare": partial(measure_without_capture, prepare),
                "captured": partial(measure_with_capture, prepare, CallBuilder()),
            }
            timings = run_interleaved(variants, 5)
            added_ms = compute_paired_median(timings, "captured", "bare", operator.sub) * 1000
            bare_ms = statistics.median(timings["bare"]) * 1000
            yield f"{package}, {kilobytes} KB: {bare_ms:.1f} ms, {added_ms:+.1f} ms"
