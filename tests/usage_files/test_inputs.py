import io
import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call, FeatureRun
from llm_cost_baseline.records.session import NodeResult, SessionResult
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.records.verdict import Verdict
from llm_cost_baseline.store.baseline_writer import format_baseline
from llm_cost_baseline.store.run_file_writer import write_run_file
from support.usage_files import (
    WEB_SEARCH_MESSAGE,
    build_message,
    write_cassette,
    write_file,
    write_json_lines,
)

USAGE = Usage((LineItem(PricingKey("claude-opus-5", "anthropic"), {"input": 1000}),))


def save_runs(name, *ids):
    calls = (Call(USAGE, "reply"), Call(USAGE, "triage", estimated=True))
    runs = [
        SessionResult(run_id, (NodeResult(f"test_{run_id}", "passed", calls),)) for run_id in ids
    ]
    write_run_file(Path(name), runs, Verdict("measure", "", ""), None, str, {})


def test_json_output_has_documented_keys(run_price):
    write_cassette("reply.yaml", build_message(1842, 0, 12000, 232))
    totals = {
        "calls": 1,
        "calls_without_usage": 0,
        "estimated": False,
        "counts": {"input": 1842, "cache_write_5m": 12000, "output": 232},
        "usd": {"input": "0.00921", "cache_write_5m": "0.075", "output": "0.0058"},
        "total_usd": "0.09001",
    }
    report = run_price("./reply.yaml", "--json").json
    assert (report["files"], report["total"]) == ({"./reply.yaml": totals}, totals)


def test_reused_ids_are_separate_calls(run_price):
    write_cassette("a.yaml", build_message(1), build_message(1))
    write_json_lines("b.jsonl", build_message(1), build_message(1))
    write_file("c.json", json.dumps([build_message(1), build_message(1)], indent=2))
    assert run_price("a.yaml", "b.jsonl", "c.json", "--json").json["total"]["calls"] == 6


def test_batch_results_count_once_at_batch_rates(run_price):
    lines = (
        {"custom_id": "a", "result": {"type": "succeeded", "message": WEB_SEARCH_MESSAGE}},
        {"custom_id": "b", "result": {"type": "expired"}},
    )
    total = run_price(
        write_json_lines("a.jsonl", *lines), write_json_lines("b.jsonl", *lines), "--json"
    ).json["total"]
    assert (total["calls"], total["total_usd"]) == (1, "0.110483875")


def test_standard_input_is_read(run_price, monkeypatch):
    piped = io.BufferedReader(io.BytesIO(json.dumps(WEB_SEARCH_MESSAGE, indent=2).encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert run_price("-", "--json").json["files"]["-"]["total_usd"] == "0.21096775"


def test_merged_run_file_and_its_shards_count_once(run_price):
    save_runs("runs/1.json", "one")
    save_runs("runs/2.json", "two")
    save_runs("runs/merged.json", "one", "two")
    features = run_price("runs", "--by", "feature", "--json").json["features"]
    assert {
        name: (totals["total_usd"], totals["estimated"]) for name, totals in features.items()
    } == {
        "reply": ("0.01", False),
        "triage": ("0.01", True),
    }


def test_baseline_is_one_run_of_each_test(run_price):
    entry = FeatureRun((Call(USAGE), Call(USAGE, sample_share=Decimal("0.5"))), sample_count=2)
    write_file("baseline.yaml", format_baseline(Baseline({"reply": {"test_reply": entry}})))
    reply = run_price("baseline.yaml", "--by", "feature", "--json").json["features"]["reply"]
    assert (reply["calls"], reply["total_usd"]) == (1.5, "0.0075")


def test_directory_files_are_listed_under_given_path(run_price):
    write_cassette("suite/deep/test_gpt-4.1", build_message(1))
    write_cassette("suite/EMPTY.YML")
    write_json_lines("suite/reply.json", build_message(1))
    write_cassette("suite/node_modules/other.yaml", build_message(1))
    write_file("suite/notes.md", "A cassette:\n\ninteractions:\n- [")
    write_file("suite/package.json", '{"name": "app", "usage": "npm start"}')
    write_file("suite/tsconfig.json", '{\n  // A comment\n  "compilerOptions": {}\n}')
    write_file("suite/deploy.yaml", "kind: Service\n---\nkind: Pod\n")
    write_file("suite/empty.json", "")
    Path("suite/logo.png").write_bytes(b"\x89PNG\0\xff")

    result = run_price("./suite/", "--json")

    assert (result.exit_code, result.stderr) == (0, "")
    assert {
        name.replace(os.sep, "/"): totals["calls"] for name, totals in result.json["files"].items()
    } == {
        "./suite/EMPTY.YML": 0,
        "./suite/deep/test_gpt-4.1": 1,
        "./suite/reply.json": 1,
    }


def test_file_with_two_paths_counts_once(run_price):
    write_cassette("suite/a.yaml", build_message(1))
    Path("suite/loop").symlink_to(Path("suite").resolve(), target_is_directory=True)
    report = run_price("suite", "./suite/a.yaml", "--json").json
    assert report["total"]["calls"] == report["files"]["./suite/a.yaml"]["calls"] == 1


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        ("bad.yaml", "interactions:\n- request: [", "not valid YAML"),
        ("bad.yaml", "{{{", "not valid YAML"),
        ("bad.json", json.dumps(WEB_SEARCH_MESSAGE)[:40], "not valid JSON"),
        ("bad.json", '{"a":' * 100_000, "nested too deeply"),
        ("bad.yaml", "format: 99\nfeatures: {}", "format 99"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("in_directory", [False, True])
def test_unreadable_file_is_named_and_the_rest_are_priced(
    run_price, name, content, expected_error, in_directory
):
    paths = (
        write_file(f"suite/{name}", content),
        write_cassette("suite/good.yaml", WEB_SEARCH_MESSAGE),
    )

    result = run_price(*(["suite"] if in_directory else paths), "--json")

    assert result.exit_code == 2
    assert f"{name}: " in result.stderr
    assert expected_error in result.stderr
    assert result.json["total"]["total_usd"] == "0.21096775"
    assert [Path(name).name for name in result.json["unreadable"]] == [name]


@pytest.mark.parametrize("content", [None, "model,tokens\nopus,12\n"])
def test_missing_or_unsupported_file_prints_no_cost(run_price, content):
    result = run_price(write_file("usage.csv", content) if content else "usage.csv")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("llm-cost: usage.csv: ")


def test_project_settings_apply(run_price):
    write_file("llm-cost.toml", "discount = 0.5")
    assert (
        run_price(write_json_lines("a.json", build_message(1000)), "--json").json["total"][
            "total_usd"
        ]
        == "0.0025"
    )


def test_log_may_wrap_its_responses(run_price):
    write_json_lines(
        "log.jsonl", {"time": 1, "request": {"model": "x"}, "response": WEB_SEARCH_MESSAGE}
    )
    assert run_price("log.jsonl", "--json").json["total"]["total_usd"] == "0.21096775"


CONVERSE_USAGE = {"inputTokens": 1000, "outputTokens": 0}
BEDROCK_MODEL_ID = "global.anthropic.claude-opus-5"


@pytest.mark.parametrize(
    "line",
    [
        {"modelId": BEDROCK_MODEL_ID, "usage": CONVERSE_USAGE},
        {"modelId": BEDROCK_MODEL_ID, "metadata": {"usage": CONVERSE_USAGE}},
        {"request": {"modelId": BEDROCK_MODEL_ID}, "response": {"usage": CONVERSE_USAGE}},
        {"model": "claude-opus-5", "response": {"usage": build_message(1000)["usage"]}},
        {
            "type": "result",
            "usage": build_message(1000)["usage"],
            "modelUsage": {"claude-opus-5": {}},
        },
    ],
)
def test_model_is_read_from_enclosing_record(run_price, line):
    assert (
        run_price(write_json_lines("log.jsonl", line), "--json").json["total"]["total_usd"]
        == "0.005"
    )


def test_malformed_interaction_is_reported_and_others_are_priced(run_price):
    path = Path(write_cassette("a.yaml", build_message(1), build_message(20), build_message(300)))
    cassette = yaml.safe_load(path.read_text())
    cassette["interactions"][1]["response"] = None
    path.write_text(yaml.safe_dump(cassette))

    result = run_price(path, "--json")

    assert (result.exit_code, result.json["unreadable"]) == (2, ["a.yaml"])
    assert "a.yaml: interaction 2: " in result.stderr
    assert result.json["files"]["a.yaml"]["counts"] == {"input": 301}


def test_real_cassette_directory_is_priced(run_price, real_cassettes):
    expected = json.loads((real_cassettes / "expected.json").read_text())
    result = run_price(real_cassettes, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert {name: totals["calls"] for name, totals in result.json["files"].items()} == {
        str(real_cassettes / name): totals["calls"] for name, totals in expected.items()
    }


def test_glob_pattern_is_expanded(run_price):
    write_json_lines("runs/a.json", build_message(1))
    write_json_lines("runs/b.json", build_message(1))
    assert run_price("runs/*.json", "--json").json["total"]["calls"] == 2
    assert "runs/*.yaml: No such file" in run_price("runs/*.yaml").stderr
