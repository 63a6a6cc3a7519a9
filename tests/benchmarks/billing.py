"""Monthly totals against the fake provider's bill for synthetic traffic (goal: within 10%)"""

import json
import os
import random
import re
import runpy
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from benchmarks.timing import COMMAND, PYTEST
from support.fake_provider import FakeProvider, ScriptedResponse, build_tool_use, generate_prose

SOURCE = Path(__file__).with_name("help_desk")
PLUGINS = ("-p", "llm_cost_baseline.plugin", "-p", "pytest_recording.plugin")
PROMPT_WORDS = {
    "queues": 300,
    "handbook": 2200,
    "style": 1300,
    "catalogue": 1800,
    "procedures": 3500,
}
# By feature: the share of all runs, and the median words in an input and in a response.
TRAFFIC = {
    "triage": (0.3, 120, 4),
    "reply": (0.3, 150, 180),
    "summary": (0.1, 2000, 250),
    "answer": (0.15, 40, 120),
    "agent": (0.15, 100, 90),
}
TENANT_COUNT = 6
MONTHLY_VOLUMES = (3_000, 60_000, 1_000_000)
# The fake's automatic cache lasts five minutes, so it cannot stand for gpt-5, which keeps 24 hours.
TARGET_MODELS = ("claude-haiku-4-5", "claude-opus-5", "gpt-5-mini")
# Dollars per million input and output tokens, independent of the product's price list.
RATES = {
    "claude-haiku-4-5": (1, 5),
    "claude-sonnet-4-6": (3, 15),
    "claude-opus-5": (5, 25),
    "gpt-5-mini": (0.25, 2),
}
INPUT_MULTIPLIERS = {"input": 1, "cache_read": 0.1, "cache_write_5m": 1.25, "cache_write_1h": 2}
RUN_COUNT = 1500
SECONDS_PER_MONTH = 30 * 86_400
START_TIME = 1_798_761_600


class Production:
    """Serves seeded Poisson traffic on a virtual clock. It is the application's client, too."""

    def __init__(self, application, seed, model=None):
        self.messages, self.log = self, []
        self._application, self._model = application, model
        self._rng, self._provider = random.Random(seed), FakeProvider()

    def serve_traffic(self, monthly_runs):
        """Serve about `RUN_COUNT` runs, and return each feature's bill scaled to a month."""
        self._time, bills = 0, Counter()
        duration = SECONDS_PER_MONTH * RUN_COUNT / monthly_runs
        while (interval := self._rng.expovariate(RUN_COUNT / duration)) < duration - self._time:
            self._time += interval
            self._provider.advance(interval)
            (self._feature,) = self._rng.choices([*TRAFFIC], [row[0] for row in TRAFFIC.values()])
            self._run_feature()
        for record, entry in zip(self.log, self._provider.ledger, strict=True):
            bills[record["feature"]] += compute_billed_usd(entry) * SECONDS_PER_MONTH / duration
        return bills

    def create(self, **request):
        """Send `request` to the fake, on the target model if there is one."""
        request["model"] = self._model or request["model"]
        is_chat, step = request["model"].startswith("gpt"), len(request["messages"]) // 2
        scripted = ScriptedResponse(self._generate_text(TRAFFIC[self._feature][2]))
        block = SimpleNamespace(type="text")
        if "tools" in request and step < self._step_count:
            tool_use = build_tool_use("find_order", number=f"LK-{self._rng.randrange(10**5)}")
            block = SimpleNamespace(**tool_use | {"id": f"toolu_{len(self.log)}"})
            as_text = ScriptedResponse(json.dumps(tool_use))
            scripted = as_text if is_chat else ScriptedResponse(blocks=(tool_use,))
        self._provider.queue_responses(scripted)
        path, body = "/v1/messages", request
        if is_chat:
            path, body = "/v1/chat/completions", convert_to_chat_request(request)
        self._provider.serve_request(path, json.dumps(body))
        usage = self._provider.ledger[len(self.log)].usage
        metadata = {"timestamp": START_TIME + self._time, "feature": self._feature}
        self.log.append(metadata | {"model": request["model"], "usage": usage})
        return SimpleNamespace(content=[block])

    def _run_feature(self):
        application, text = self._application, self._generate_text(TRAFFIC[self._feature][1])
        match self._feature:
            case "triage":
                application["triage_ticket"](self, text)
            case "reply":
                application["draft_reply"](self, text)
            case "summary":
                application["summarise_thread"](self, text)
            case "answer":
                application["answer_question"](self, text, self._rng.randrange(TENANT_COUNT))
            case "agent":
                self._step_count = self._rng.randint(0, 4)
                application["resolve_order"](self, text, lambda: self._generate_text(200))

    def _generate_text(self, median_words):
        word_count = round(median_words * self._rng.lognormvariate(0, 0.5))
        return generate_prose(max(word_count, 1), self._rng.random())


def convert_to_chat_request(request):
    """Return the Anthropic `request` with each turn as the text of a Chat Completions message."""
    turns = [{"role": "system", "content": request["system"][0]["text"]}, *request["messages"]]
    messages = [
        turn
        if isinstance(turn["content"], str)
        else turn | {"content": json.dumps(turn["content"])}
        for turn in turns
    ]
    tools = [{"type": "function", "function": tool} for tool in request.get("tools", ())]
    return {"model": request["model"], "messages": messages, "tools": tools}


def compute_billed_usd(entry):
    input_rate, output_rate = RATES[entry.request["model"]]
    rates = {name: input_rate * multiplier for name, multiplier in INPUT_MULTIPLIERS.items()}
    rates["output"] = output_rate
    return sum(count * rates[category] for category, count in entry.counts.items()) / 10**6


def create_project(directory):
    """Write the help desk to `directory`, record its cassettes and write its baseline."""
    shutil.copy(SOURCE / "application.py", directory)
    shutil.copy(SOURCE / "suite.py", directory / "test_help_desk.py")
    (directory / "pytest.ini").touch()
    for name, word_count in PROMPT_WORDS.items():
        (directory / f"{name}.txt").write_text(generate_prose(word_count, name))
    with FakeProvider(response_words=120, spread=0.25) as provider:
        for option in ("--record-mode=once", "--llm-cost-update"):
            run_command(
                [*PYTEST, *PLUGINS, option],
                directory,
                PROVIDER_URL=provider.url,
                PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
            )


def run_command(command, directory, **variables):
    options = {"cwd": directory, "env": os.environ | variables, "stdout": subprocess.PIPE}
    return subprocess.run(command, check=True, text=True, **options).stdout


def format_error(directory, bills, *options):
    """Return the error of `explain` against `bills`, in total and for the worst feature."""
    document = json.loads(run_command([*COMMAND, "explain", "--json", *options], directory))
    errors = {
        feature: float(row["monthly_usd"]) / bills[feature] - 1
        for feature, row in document["features"].items()
    }
    worst = max(errors, key=lambda feature: abs(errors[feature]))
    error = float(document["monthly_usd"]) / bills.total() - 1
    return f"{error:+.1%} of ${bills.total():,.0f} (worst feature: {worst}, {errors[worst]:+.0%})"


def run_benchmark(directory):
    create_project(directory)
    application = runpy.run_path(str(directory / "application.py"))
    settings_path = directory / "llm-cost.toml"
    for monthly_runs in MONTHLY_VOLUMES:
        bills = (sample := Production(application, seed=1)).serve_traffic(monthly_runs)
        (directory / "usage.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in sample.log))
        settings_path.write_text("")
        text = run_command([*COMMAND, "compare", "usage.jsonl", "--feature-key=feature"], directory)
        lines = re.findall(r"^ *(?:\[features\..*|[a-z-]+ = .*)\n", text, re.MULTILINE)
        yield f"{monthly_runs:,} runs a month"
        settings_path.write_text("".join(x for x in lines if re.search(r"\[|monthly-runs", x)))
        yield f"  monthly-runs alone: {format_error(directory, bills)}"
        settings_path.write_text("".join(lines))
        yield f"  all of compare's settings: {format_error(directory, bills)}"
        bills = Production(application, seed=2).serve_traffic(monthly_runs)
        yield f"  another sample of the traffic: {format_error(directory, bills)}"
        for model in TARGET_MODELS:
            bills = Production(application, seed=1, model=model).serve_traffic(monthly_runs)
            yield f"  --model {model}: {format_error(directory, bills, '--model', model)}"
