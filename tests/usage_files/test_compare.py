import json
import random
import re
import shutil
import tomllib
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import anthropic
import httpx2
import pytest

from llm_cost_baseline.cli import main
from llm_cost_baseline.gate.verdicts import compute_feature_costs
from llm_cost_baseline.project import Project
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call, FeatureRun
from llm_cost_baseline.records.request import Part, Request
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.store.baseline_writer import format_baseline
from support.fake_provider import FakeProvider, generate_prose
from support.mocked_sessions import build_mocked_call, build_request
from support.record_example import EXAMPLE, select_response
from support.sessions import build_call, build_session
from support.usage_files import (
    build_anthropic_row,
    build_message,
    build_openai_row,
    write_file,
    write_json_lines,
)

START, HOUR, DAY = 1_798_761_600, 3600, 86_400
# Format 1, whose counts are used without cache simulation.
BASELINE = """
format: 1
features:
  reply:
    test_a.py::test_reply:
      calls:
      - {model: claude-opus-5, counts: {input: 800, cache_read: 9200, output: 200}}
      - {model: claude-opus-5, counts: {input: 800, cache_read: 9200, output: 200}}
  triage:
    test_a.py::test_triage:
      calls:
      - {model: claude-haiku-4-5, counts: {input: 100, output: 2}}
"""


@pytest.fixture
def run_compare(capsys):
    write_file("llm-cost-baseline.yaml", BASELINE)

    def run_command(records, *options):
        path = records if type(records) is str else write_json_lines("log.jsonl", *records)
        exit_code = main(["compare", path, *options])
        stdout, stderr = capsys.readouterr()
        settings_toml = "\n".join(re.findall(r"^ *(?:\[.*\]|[a-z-]+ = .*)$", stdout, re.MULTILINE))
        features = tomllib.loads(settings_toml).get("features", {})
        volumes = {name: table["monthly-runs"] for name, table in features.items()}
        text = " ".join(stdout.split())
        return SimpleNamespace(
            exit_code=exit_code,
            stdout=stdout,
            stderr=stderr,
            text=text,
            volumes=volumes,
            features=features,
            toml=settings_toml,
        )

    return run_command


def build_hourly_log(input=800, read=9200, output=200, model="claude-opus-5", **fields):
    response = build_message(input, read, 0, output, model=model)
    return [response | {"timestamp": START + hour * HOUR} | fields for hour in range(24)]


def test_matching_usage_reports_no_difference(run_compare):
    result = run_compare(build_hourly_log())
    assert (result.exit_code, result.stderr) == (0, "")
    assert "for 24 calls in 1 day" in result.text
    assert "cache_read 9,200 9,200" in result.text
    assert "The tests are like production." in result.text
    assert result.volumes == {"reply": 360}
    assert "No volume for triage" in result.text


@pytest.mark.parametrize(
    ("production", "sentence", "is_expected"),
    [
        (build_hourly_log(5900, 4100), "tests read 92% from the cache, production 41%", True),
        (build_hourly_log(1900, 8100), "from the cache", True),
        (build_hourly_log(1700, 8300), "from the cache", False),
        (build_hourly_log(output=260), "tests receive 200 tokens per call, production 260", True),
        (build_hourly_log(output=240), "receive", False),
        (
            build_hourly_log(1600, 18_400),
            "tests send 10,000 tokens per call, production 20,000",
            True,
        ),
        (build_hourly_log(100, 0, 12, "claude-haiku-4-5-20251001"), "receive 2 tokens", True),
        (build_hourly_log(100, 0, 11, "claude-haiku-4-5-20251001"), "receive", False),
        (
            build_hourly_log(5900, 4100),
            "a call costs $0.0136 in tests, $0.03655 in production",
            True,
        ),
    ],
)
def test_difference_is_reported_without_failing(run_compare, production, sentence, is_expected):
    result = run_compare(production)
    assert (result.exit_code, sentence in result.text) == (0, is_expected)


def test_uncovered_spend_is_reported(run_compare):
    records = (
        build_hourly_log(job="reply")
        + build_hourly_log(job="digest")
        + build_hourly_log(0, 0, 1360, "claude-sonnet-5")
    )
    text = run_compare(records, "--feature-key", "job").text
    assert "No test covers $0.6528 of production's spend (66.7%)" in text
    assert "claude-sonnet-5 (no feature) $0.3264 digest $0.3264" in text


def test_untested_model_of_feature_is_reported(run_compare):
    text = run_compare(
        build_hourly_log(model="claude-sonnet-5", job="reply"), "--feature-key=job"
    ).text
    assert "production also calls claude-sonnet-5" in text


def test_features_that_share_a_model_need_a_key(run_compare):
    write_file("llm-cost-baseline.yaml", BASELINE.replace("haiku-4-5", "opus-5"))
    records = build_hourly_log(job="reply") + build_hourly_log(job="triage")
    assert run_compare(records).volumes == {}
    assert run_compare(records, "--feature-key=job", "--days=2").volumes == {
        "reply": 180,
        "triage": 360,
    }


def test_test_only_feature_covers_nothing(run_compare):
    write_file("llm-cost.toml", "[features.reply]\ntest-only = true")
    assert "No test covers" in run_compare(build_hourly_log()).text


def test_mocked_feature_compares_only_input(run_compare):
    usage = Usage((LineItem(PricingKey("claude-opus-5"), {}),), metered=False)
    message = Part("user_text", "user message", "0" * 12, 1000, 700)
    request = Request(PricingKey("claude-opus-5"), "marked", messages=(message,))
    entry = FeatureRun((Call(usage, "reply", "mocked", request, is_size_only=True),))
    baseline = Baseline({"reply": {"test_a.py::test_a": entry}})
    write_file("llm-cost-baseline.yaml", format_baseline(baseline))
    result = run_compare(build_hourly_log(1000, 0))
    assert "output - 200" in result.text
    assert "only input is compared" in result.text
    assert "Unlike" not in result.text
    assert result.features == {"reply": {"monthly-runs": 720, "output-tokens": 200}}


class TestFittedSettings:
    BILLED = build_call(1000, 0, 0, 200)
    MOCKED = build_mocked_call(json.loads(BILLED.request_body))

    @staticmethod
    def write_baseline(gate, tests):
        gate.path.unlink()
        gate.update(build_session(tests))

    @pytest.mark.parametrize("options", [[], ["--feature-key=job"]])
    def test_measured_output_is_compared_beside_mocked_tests(self, run_compare, gate, options):
        self.write_baseline(gate, {"test_a": self.BILLED, "test_b": self.MOCKED})
        result = run_compare(build_hourly_log(1000, 0, 900, job="reply"), *options)
        assert "tests receive 200 tokens per call, production 900" in result.text
        assert result.features == {"reply": {"monthly-runs": 720, "extra-output-tokens": 700}}

    def test_model_is_compared_on_the_features_that_measure_output(self, run_compare, gate):
        mocked = self.MOCKED._replace(feature="triage")
        self.write_baseline(gate, {"test_a": self.BILLED, "test_b": mocked})
        assert "output 200 200" in run_compare(build_hourly_log(1000, 0)).text

    @pytest.mark.parametrize("model", ["claude-opus-5", "acme"])
    @pytest.mark.parametrize(("input", "extra"), [(5000, 4000), (300, -700), (1015, None)])
    def test_input_size_is_fitted(self, run_compare, gate, model, input, extra):
        self.write_baseline(gate, {"test_a": build_call(1000, 0, 0, 200, model=model)})
        result = run_compare(build_hourly_log(input, 0, model=model))
        assert result.features["reply"].get("extra-input-tokens") == extra

    def test_applied_settings_are_printed_again_and_reset_when_unneeded(self, run_compare, gate):
        self.write_baseline(gate, {"test_a": self.MOCKED})
        first = run_compare(build_hourly_log(5000, 0))
        gate.configure(first.toml)
        assert run_compare(build_hourly_log(5000, 0)).features == first.features
        assert run_compare(build_hourly_log(1000, 0)).features["reply"]["extra-input-tokens"] == 0

    def test_feature_with_two_models_is_fitted_in_dollars(self, run_compare, gate):
        calls = [self.MOCKED, build_mocked_call(build_request(model="claude-haiku-4-5"))]
        self.write_baseline(gate, {"test_a": calls})
        log = build_hourly_log(4000, 0, 600) + build_hourly_log(100, 0, 5, "claude-haiku-4-5")
        gate.configure(run_compare(log, "--days=1").toml)
        monthly_usd = gate.measure(build_session({"test_a": calls})).features["reply"][
            "monthly_usd"
        ]
        assert float(monthly_usd) == pytest.approx(720 * (0.035 + 0.000125), rel=0.005)

    @pytest.mark.parametrize(("read", "has_partitions"), [(3000, True), (0, False)])
    def test_prefix_that_production_caches_gets_partitions(
        self, run_compare, gate, read, has_partitions
    ):
        prompts = {name: f"Shop {name}. {generate_prose(2000)}" for name in ("Ash", "Elm", "Oak")}
        requests = {name: build_request(name, system=prompts[name], ttl="5m") for name in prompts}
        self.write_baseline(gate, {name: build_mocked_call(requests[name]) for name in requests})
        result = run_compare(build_hourly_log(6200 - read, read), "--days=0.001")
        assert ("cache-partitions" in result.features["reply"]) == has_partitions

    def test_remaining_difference_is_reported(self, run_compare):
        text = run_compare(build_hourly_log(10, 1000)).text
        assert "reply then costs $6.91 a month, and $4.00 in production" in text
        assert "then costs" not in run_compare(build_hourly_log(5900, 4100)).text


def test_missing_timestamps_assume_one_month(run_compare):
    result = run_compare(build_hourly_log(timestamp="01/02/2027"))
    assert result.volumes == {"reply": 12}
    assert "one month is assumed" in result.text
    assert "less than a day" in run_compare(build_hourly_log()[:6]).text


@pytest.mark.parametrize("days", [1, 3])
@pytest.mark.parametrize("model", ["claude-opus-5", None])
def test_report_without_calls_compares_shares_and_counts_runs_by_tokens(run_compare, days, model):
    row = build_anthropic_row(model=model, uncached_input_tokens=990_100)
    result = run_compare([row | {"usage_date_utc": f"2027-01-0{day + 1}"} for day in range(days)])
    assert "% from the cache, production 1%" in result.text
    assert "Per call" not in result.text
    assert result.volumes == ({"reply": 1500} if model else {})


@pytest.mark.parametrize("name", ["a.b", 'say "hi"', "##[error]", "\x1b[2J", "naïve 🙂"])
def test_any_feature_name_gives_valid_toml(run_compare, name):
    write_file(
        "llm-cost-baseline.yaml",
        BASELINE.replace("  reply:", f"  {json.dumps(name, ensure_ascii=False)}:"),
    )
    result = run_compare(build_hourly_log())
    assert result.volumes == {name: 360}
    assert "\x1b" not in result.stdout


def test_settings_have_tool_prefix_for_pyproject(run_compare):
    Path("llm-cost.toml").unlink()
    assert "[tool.llm-cost.features.reply]" in run_compare(build_hourly_log()).stdout


def test_documented_output_matches_command(run_compare):
    manual = (Path(__file__).parents[2] / "docs" / "bills.md").read_text(encoding="utf-8")
    (expected_output,) = re.findall(
        r"```console\n\$ llm-cost compare log.jsonl\n([^`]*)```", manual
    )
    assert run_compare(build_hourly_log(5900, 4100)).stdout.startswith(
        expected_output.replace("tool.llm-cost.", "")
    )


def test_missing_input_or_baseline_is_reported(run_compare):
    result = run_compare("gone.jsonl")
    assert (result.exit_code, result.stdout) == (2, "")
    Path("llm-cost-baseline.yaml").unlink()
    assert "There is no baseline" in run_compare(build_hourly_log()).stderr


@pytest.fixture
def serve_example(monkeypatch):
    """Return a function that runs the example for `hours` and returns its response log."""
    monkeypatch.syspath_prepend(EXAMPLE)
    from support_desk import agent, orders, replies, triage

    def serve(hours, runs):
        rng, provider = random.Random(1), FakeProvider(responder=select_response)
        http_client = httpx2.Client(transport=httpx2.MockTransport(provider.handle))
        client = anthropic.Anthropic(
            base_url="http://127.0.0.1", api_key="dummy", http_client=http_client
        )
        questions = ("LK-20417 never came. Please send another.", "Has LK-20952 left yet?")
        tickets = (
            "Tracking shows nothing new, and I need the tent by the weekend.",
            "My harness broke on a climb, and the buckle has a crack in it.",
        )
        features = {
            "draft-reply": lambda n: replies.draft_reply(
                client,
                rng.choice(["Amara", "Tomas", "Priya", "Jonas"]),
                f"Order {n}: " + "Something went wrong with what I bought. " * 3,
            ),
            "order-agent": lambda n: list(
                agent.stream_answer(client, orders.Orders(), f"{n}. {rng.choice(questions)}")
            ),
            "triage": lambda n: triage.choose_queue(client, rng.choice(tickets)),
        }
        log, now = [], 0
        for number, time in enumerate(sorted(rng.uniform(0, hours * HOUR) for _ in range(runs))):
            provider.advance(time - now)
            now, feature = time, rng.choice(list(features))
            features[feature](number)
            for billed_call in provider.ledger[len(log) :]:
                metadata = {"timestamp": START + time, "feature": feature}
                log.append(
                    metadata | {"model": billed_call.request["model"], "usage": billed_call.usage}
                )
        return log

    return serve


@pytest.mark.parametrize("options", [[], ["--feature-key=feature"]])
def test_volumes_reproduce_example_monthly_cost(run_compare, run_price, serve_example, options):
    shutil.copy(EXAMPLE / "llm-cost-baseline.yaml", ".")
    # Traffic is high enough that random cold starts are rare.
    hours = 2
    result = run_compare(serve_example(hours, runs=450), *options)
    billed = Decimal(run_price("log.jsonl", "--json").json["total"]["total_usd"]) * 30 * 24 / hours

    write_file("llm-cost.toml", f"price-date = 2027-01-02\n{result.toml}")
    project = Project.load(Path.cwd())
    costs = compute_feature_costs(project.baseline, project.settings, project.rate_card)
    monthly = sum(cost.monthly_usd for cost in costs.values())

    assert abs(monthly / billed - 1) < 0.05


def test_production_only_cache_defect_is_reported(run_compare, serve_example, monkeypatch):
    from support_desk import replies

    shutil.copy(EXAMPLE / "llm-cost-baseline.yaml", ".")
    requests, original_prompt = iter(range(1000)), replies.build_system_prompt()
    monkeypatch.setattr(
        replies, "build_system_prompt", lambda: f"Request {next(requests)}. {original_prompt}"
    )

    text = run_compare(serve_example(0.2, runs=40), "--feature-key=feature").text

    assert re.search(r"draft-reply: [^:]*: tests read \d\d% from the cache, production 0%", text)
    assert text.count("from the cache") == 1


@pytest.mark.parametrize(
    "empty_results",
    [[], [build_openai_row(input_tokens=0, input_cached_tokens=0, output_tokens=0)]],
)
def test_periods_without_usage_count_towards_the_duration(run_compare, empty_results):
    buckets = [
        {"start_time": START + day * DAY, "end_time": START + (day + 1) * DAY}
        | {"results": [build_openai_row()] if day == 3 else empty_results}
        for day in range(7)
    ]
    assert "$0.625 for 200 calls in 7 days" in run_compare([{"data": buckets}]).text


def test_headline_has_dated_rates_and_comparisons_have_one_rate_card(run_compare):
    write_file("llm-cost.toml", "")
    row = build_openai_row(model="gpt-5.6-luna", start_time="2026-07-01")
    text = run_compare([row]).text
    assert "Production: $0.25 for" in text
    assert "at which production costs $0.05." in text
