"""The gate on whole suites (goals: 1.08x, 1.05x, and 0.5 ms for each mocked test)"""

import operator
import statistics
from functools import partial

from benchmarks.timing import PYTEST, compute_paired_median, measure_process, run_interleaved
from support.fake_provider import FakeProvider

HEADER = """
from unittest.mock import MagicMock
import anthropic
import pytest
from support.fake_provider import generate_prose

TEXT = generate_prose({words}, 1)
SYSTEM = [{{"type": "text", "text": TEXT, "cache_control": {{"type": "ephemeral"}}}}]
client = anthropic.Anthropic(base_url={url!r}, api_key="dummy")
cases = [
    pytest.param(n, marks=pytest.mark.llm_feature(f"f{{n % {features}}}")) for n in range({tests})
]


def run_conversation(client, questions):
    messages = []
    for question in questions:
        messages.append({{"role": "user", "content": question}})
        response = client.messages.create(
            model="claude-opus-5", max_tokens=500, system=SYSTEM, messages=messages
        )
        messages.append({{"role": "assistant", "content": response.content[0].text}})


@pytest.mark.parametrize("n", cases)
"""
REPLAYED = "@pytest.mark.vcr\ndef test_it(n): run_conversation(client, {})"
# Each suite's tests, the words in its system prompt, and its test.
SUITES = {
    "2,000 short calls": (1000, 1000, REPLAYED.format('[f"Where is order {n}?", "And when?"]')),
    "20 turns of 30 to 100 KB": (
        60,
        4000,
        REPLAYED.format("[generate_prose(420, 20 * n + turn) for turn in range(20)]"),
    ),
    "mocked 20 KB requests": (
        2000,
        2700,
        'def test_it(n): run_conversation(MagicMock(), [f"Order {n}?"])',
    ),
}
RECORDER = (*PYTEST, "-p", "pytest_recording.plugin")
GATE = (*RECORDER, "-p", "llm_cost_baseline.plugin")
VARIANTS = {"without": RECORDER, "with": (*GATE, "--llm-cost-baseline")}
FEATURE_COUNT = 50


def record_suite(directory, test_count, word_count, test_source, feature_count=FEATURE_COUNT):
    directory.mkdir()
    (directory / "pytest.ini").write_text("[pytest]\nmarkers = llm_feature\n")
    with FakeProvider() as provider:
        header = HEADER.format(
            words=word_count, url=provider.url, tests=test_count, features=feature_count
        )
        (directory / "test_it.py").write_text(header + test_source)
        measure_command_seconds(directory, *GATE, "--record-mode=once", "--llm-cost-update")


def measure_command_seconds(directory, *command):
    return measure_process(command, directory, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").seconds


def run_benchmark(directory):
    for index, (name, suite) in enumerate(SUITES.items()):
        record_suite(project := directory / str(index), *suite)
        variants = {
            variant: partial(measure_command_seconds, project, *command)
            for variant, command in VARIANTS.items()
        }
        timings = run_interleaved(variants, 5)
        ratio = compute_paired_median(timings, "with", "without", operator.truediv)
        overhead_ms = (
            compute_paired_median(timings, "with", "without", operator.sub) / suite[0] * 1000
        )
        bare_seconds = statistics.median(timings["without"])
        yield f"{name}: {ratio:.3f}x of {bare_seconds:.1f} s, {overhead_ms:+.2f} ms a test"
