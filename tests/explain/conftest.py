import json

import pytest

from llm_cost_baseline.cli import main
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import FeatureRun
from llm_cost_baseline.store.baseline_writer import format_baseline
from support.fake_provider import FakeProvider
from support.suite import Suite

SUITE_SOURCE = """
import datetime, json, pathlib, uuid, httpx2

RUNS = json.loads(pathlib.Path("runs.json").read_text())

@pytest.mark.parametrize("number", range(len(RUNS)))
def test_run(number):
    with feature("app"), httpx2.Client(verify=False) as client:
        for request in RUNS[number]:
            body = json.dumps(request).replace("<now>", datetime.datetime.now().isoformat())
            path = "/v1/chat/completions" if "gpt" in request["model"] else "/v1/messages"
            client.post(URL + path, json=json.loads(body.replace("<id>", str(uuid.uuid4()))))
"""


@pytest.fixture
def run_explain(capsys):
    def explain(*arguments):
        capsys.readouterr()
        assert main(["explain", *arguments]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else " ".join(output.split())

    return explain


@pytest.fixture
def write_baseline(gate):
    def write(features, settings=""):
        baseline = {
            feature: {f"test_it.py::t{n}": FeatureRun((each,)) for n, each in enumerate(calls)}
            for feature, calls in features.items()
        }
        gate.path.write_text(format_baseline(Baseline(baseline)), encoding="utf-8")
        gate.configure(settings)

    return write


@pytest.fixture
def record_baseline(pytester, monkeypatch):
    """Return a function that writes the baseline of `app`, which maps a customer to requests."""
    with FakeProvider(response_words=20) as provider:
        suite = Suite(pytester, monkeypatch, provider)
        suite.write(SUITE_SOURCE)

        def record(app, volume=None, test_count=3, responses=()):
            table = f"[tool.llm-cost.features.app]\nmonthly-runs = {volume}"
            suite.configure("" if volume is None else table)
            (suite.path / "runs.json").write_text(json.dumps([app(n) for n in range(test_count)]))
            provider.queue_responses(*responses)
            suite.run_pytest("--llm-cost-update").assert_outcomes(passed=test_count)

        yield record
