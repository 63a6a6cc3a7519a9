"""`llm-cost log`."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from llm_cost_baseline.cli import main
from support.fake_provider import generate_prose
from support.git import commit_all, run_git
from support.mocked_sessions import build_mocked_session, build_request
from support.sessions import build_call, build_session


@pytest.fixture
def commit_baseline(gate):
    """Return a function that commits a baseline with the given output tokens for each test."""
    run_git("init", "-b", "main")

    def update_and_commit(subject="Change", **outputs):
        calls = {
            test: build_call(input=0, read=0, output=count, question=None)
            for test, count in outputs.items()
        }
        gate.update(build_session(calls))
        return commit_all(subject)

    return update_and_commit


@pytest.fixture
def run_log(capsys):
    def run_command(*arguments):
        assert main(["log", *arguments]) == 0
        stdout = capsys.readouterr().out
        return json.loads(stdout) if "--json" in arguments else " ".join(stdout.split())

    return run_command


def get_running_changes(document):
    return [entry["running_change"] for entry in document["commits"]]


def test_running_total_compounds_six_increases(gate, commit_baseline, run_log):
    gate.configure("[features.reply]\nmonthly-runs = 1000")
    commits = [commit_baseline(f"Rise {n}", a=round(10_000 * 1.04**n)) for n in range(7)]
    text = run_log()
    assert text.startswith("LLM cost log: +26.5% for the suite over 7 commits")
    assert f"{commits[2][:7]} $0.2704 +4% +8.2% $270 Rise 2" in text
    first, *_, last = run_log("reply", "--json")["commits"]
    assert (first["steady_usd"], first["monthly_usd"], first["change"]) == ("0.25", "250", 0)
    assert (last["commit"], last["subject"]) == (commits[-1], "Rise 6")
    assert Decimal(last["features"]["reply"]["steady_usd"]) == Decimal("0.316325")


def test_new_test_is_not_an_increase(commit_baseline, run_log):
    commit_baseline(a=100)
    commit_baseline(a=100, b=900)
    commit_baseline(a=200, b=900)
    assert get_running_changes(run_log("--json")) == [0, 0, 0.1]


def test_added_test_has_its_own_share_of_the_column(commit_baseline, run_log):
    commit_baseline(a=1000)
    commit_baseline(a=1080, b=120)
    assert "$0.015 +8%, suite -44.4% +8%" in run_log()
    last = run_log("--json")["commits"][-1]
    assert (1 + last["change"]) * (1 + last["suite_change"]) == pytest.approx(0.6)


def test_monthly_change_is_weighted_by_volume(gate, commit_baseline, run_log):
    gate.configure("[features.rare]\nmonthly-runs = 10\n[features.busy]\nmonthly-runs = 100_000")
    for outputs in ({"rare": 9000, "busy": 1000}, {"rare": 10_300, "busy": 500}):
        calls = {f: build_call(0, 0, 0, n, question=None, feature=f) for f, n in outputs.items()}
        gate.update(build_session(calls))
        commit_all()
    assert run_log().startswith("LLM cost log: +8% per test, -49.9% a month for the suite")
    assert "+8% +8% $1,253 -49.9%" in run_log()


@pytest.mark.parametrize("settings", ["", "[features.reply]\nmonthly-runs = 1440"])
def test_longer_ttl_has_the_change_of_its_column(gate, commit_baseline, run_log, settings):
    gate.configure(settings)
    for ttl in ("5m", "1h"):
        request = build_request(system=generate_prose(2000), ttl=ttl)
        gate.update(build_mocked_session({"test_a": request}))
        commit_all()
    first, last = run_log("--json")["commits"]
    assert 1 + last["change"] == pytest.approx(
        float(last["test_usd"]) / float(first["test_usd"]), 1e-5
    )
    assert (last["change"] < 0, last["suite_change"]) == (bool(settings), 0)


def test_merged_branch_is_one_history_entry(commit_baseline, run_log):
    commit_baseline(a=100)
    run_git("checkout", "-b", "topic")
    commit_baseline(a=500)
    commit_baseline(a=200)
    run_git("checkout", "main")
    run_git("merge", "--no-ff", "topic", "-m", "Merge the topic")
    document = run_log("--json")
    assert get_running_changes(document) == [0, 1]
    assert document["commits"][-1]["subject"] == "Merge the topic"


def test_renamed_baseline_keeps_its_history(gate, commit_baseline, run_log):
    commit_baseline(a=100)
    commit_baseline(a=150)
    (gate.root / "costs").mkdir()
    run_git("mv", gate.path.name, "costs/[live].yaml")
    commit_all()
    assert get_running_changes(run_log("--json", "--baseline", "costs/[live].yaml")) == [0, 0.5]


@pytest.mark.parametrize("content", [b"<<<<<<< HEAD\n", b"\xff", None])
def test_invalid_or_deleted_version_is_skipped(gate, commit_baseline, run_log, content):
    commit_baseline(a=100)
    gate.path.write_bytes(content) if content else gate.path.unlink()
    invalid_commit = commit_all()
    gate.path.unlink(missing_ok=True)
    commit_baseline(a=150)
    assert get_running_changes(run_log("--json")) == [0, 0.5]
    assert (f"Skipped: llm-cost-baseline.yaml at {invalid_commit[:7]}" in run_log()) == bool(
        content
    )


def test_shallow_clone_is_reported(gate, commit_baseline, run_log, monkeypatch):
    commit_baseline(a=100)
    commit_baseline(a=150)
    assert "shallow" not in run_log()
    run_git("clone", "--depth=1", gate.root.as_uri(), "clone")
    monkeypatch.chdir("clone")
    assert "This is a shallow clone" in run_log()
    assert run_log("--json")["shallow"]


def test_unpriced_version_is_unknown(gate, commit_baseline, run_log):
    commit_baseline(a=100)
    gate.update(build_session({"a": build_call(model="acme-new")}))
    commit_all()
    last = run_log("--json")["commits"][-1]
    assert (last["steady_usd"], last["change"]) == (None, None)
    assert "unknown" in run_log().partition(" over ")[0]


def test_git_process_count_is_constant(commit_baseline, run_log, monkeypatch):
    popen_calls, original_popen = [], subprocess.Popen
    for count in range(1, 6):
        commit_baseline(a=100 * count)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: popen_calls.append(a) or original_popen(*a, **k)
    )
    run_log()
    assert len(popen_calls) == 3


def test_empty_history_is_an_error(gate, commit_baseline, capsys):
    assert main(["log"]) == 2
    assert "No commit has a baseline" in capsys.readouterr().err
    commit_baseline(a=100)
    assert main(["log", "repyl"]) == 2
    assert "No commit has a feature repyl" in capsys.readouterr().err


def test_format_migration_is_not_a_cost_change(gate, commit_baseline, run_log):
    gate.path.write_bytes((Path(__file__).parents[1] / "store/format1/plain.yaml").read_bytes())
    commit_all()
    commit_baseline(new=100)
    assert "Calls stored without requests" in run_log()
    assert "format: 3" in gate.path.read_text()
    assert get_running_changes(run_log("--json")) == [0, 0]
