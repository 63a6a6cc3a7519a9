"""Baselines and run files that a release of format 2 or 3 wrote still open whole and still gate.

These tests use only pytest and the `llm-cost` command.
"""

import json
import shutil
from collections import Counter

import pytest
import yaml

from llm_cost_baseline.cli import main
from support.desk_suite import GATE, UPDATE, preload_modules
from support.fake_provider import FakeProvider
from support.frozen_files import (
    BASELINE_OPTIONS,
    REGRESSIONS,
    get_frozen_directory,
    record_cassettes,
    write_project,
)

FEATURES = {
    "current-time",
    "fixtures",
    "repeated-responses",
    "shared-document",
    "shared-example",
    "tenants",
    "tools",
    "volatile-values",
}
EXPECTED_RULES = {
    "lost-cache": "cache-collapse",
    "longer-prompt": "category-cost",
    "more-expensive-model": "category-cost",
}

FROZEN_BASELINES = [
    path
    for format_version in (2, 3)
    for name in BASELINE_OPTIONS
    if (path := get_frozen_directory(format_version) / f"{name}.yaml").exists()
]

pytestmark = pytest.mark.parametrize(
    "frozen_path", FROZEN_BASELINES, ids=lambda path: f"{path.parent.name}-{path.stem}"
)


@pytest.fixture
def name(frozen_path):
    return frozen_path.stem


@pytest.fixture(scope="module")
def provider():
    preload_modules()
    with FakeProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def cassette_directory(provider, tmp_path_factory):
    directory = tmp_path_factory.mktemp("recording")
    record_cassettes(directory, provider)
    return directory / "cassettes"


@pytest.fixture
def baseline(name, frozen_path, pytester, provider):
    """The path of a copy of the frozen baseline, in a checkout of its project."""
    write_project(pytester.path, provider, BASELINE_OPTIONS[name])
    return shutil.copy(frozen_path, pytester.path / "llm-cost-baseline.yaml")


@pytest.fixture
def run_pytest(name, baseline, pytester, provider, cassette_directory, monkeypatch):
    """A function that runs the suite with `edit` applied, and returns exit code and run file."""
    shutil.copytree(cassette_directory, pytester.path / "cassettes")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "llm_cost_baseline.plugin")

    def run_pytest(*arguments, edit=None):
        provider.clear_cache()
        write_project(pytester.path, provider, BASELINE_OPTIONS[name] | (edit or {}))
        result = pytester.runpytest_inprocess(
            "--assert=plain", "--llm-cost-save=run.json", *arguments
        )
        return result.ret, read_json(pytester.path / "run.json")

    return run_pytest


@pytest.fixture
def price_by_feature(capsys):
    def price_by_feature(path):
        capsys.readouterr()
        assert main(["price", str(path), "--by", "feature", "--json"]) == 0
        return json.loads(capsys.readouterr().out)["features"]

    return price_by_feature


def read_json(path):
    return json.loads(path.read_text())


def get_cached_features(name):
    """Return the features whose prefix is cached between runs, according to baseline `name`."""
    # Each sample had its own `BUILD_ID`, so that baseline stores the prompt as varying.
    return FEATURES - {"volatile-values"} if name == "sampled" else FEATURES


def find_failing_features(run_file, rule):
    failures = [finding for finding in run_file["findings"] if finding["severity"] == "fail"]
    rows = {finding["feature"] for finding in failures if finding["rule"] == rule}
    return {row.removesuffix(" (fixtures)") for row in rows}


def get_run_file_path(frozen_path, outcome):
    return frozen_path.with_name(f"{frozen_path.stem}-{outcome}.json")


def assert_has_frozen_calls(frozen_path, priced_features):
    """Assert that `priced_features` has each call and each billed count of the frozen baseline."""
    stored = yaml.safe_load(frozen_path.read_text())["features"]
    assert priced_features.keys() == stored.keys() == FEATURES
    for feature, entries in stored.items():
        runs = [entries[test] for test in entries.keys() - {"prompts"}]
        calls = [call for run in runs for call in (run if isinstance(run, list) else run["calls"])]
        assert priced_features[feature]["calls"] == len(calls)
        if not frozen_path.name.startswith("mocked"):
            counts = sum((Counter(call["counts"]) for call in calls), Counter())
            assert priced_features[feature]["counts"] == pytest.approx(dict(counts))


def test_baseline_opens_with_every_call(frozen_path, baseline, price_by_feature):
    assert_has_frozen_calls(frozen_path, price_by_feature(baseline))


def test_unchanged_code_passes_without_findings(run_pytest):
    exit_code, run_file = run_pytest(GATE)
    assert (exit_code, run_file["findings"]) == (0, [])
    assert run_file["features"].keys() == FEATURES | {"fixtures (fixtures)"}


@pytest.mark.parametrize("regression", REGRESSIONS)
def test_regression_fails_in_every_feature(name, run_pytest, regression):
    exit_code, run_file = run_pytest(GATE, edit=REGRESSIONS[regression])
    assert exit_code == 1
    failing_features = find_failing_features(run_file, EXPECTED_RULES[regression])
    assert failing_features >= (
        get_cached_features(name) if regression == "lost-cache" else FEATURES
    )


def test_update_of_one_test_keeps_every_other_entry(
    name, frozen_path, baseline, run_pytest, price_by_feature
):
    """A new test forces the update to rewrite the file, in the current format."""
    new_test = "import app\ndef test_new(): app.MagicMock().messages.create("
    new_test += "model='claude-opus-5', max_tokens=9, messages=[{'role': 'user', 'content': 'Hi'}])"
    baseline.with_name("test_new.py").write_text(new_test)
    assert run_pytest(UPDATE, "test_new.py")[0] == 0

    priced_features = price_by_feature(baseline)
    (new_feature,) = priced_features.keys() - FEATURES
    del priced_features[new_feature]
    assert_has_frozen_calls(frozen_path, priced_features)
    exit_code, run_file = run_pytest(GATE)
    assert (exit_code, run_file["findings"]) == (0, [])
    _, run_file = run_pytest(GATE, edit=REGRESSIONS["lost-cache"])
    assert find_failing_features(run_file, "cache-collapse") >= get_cached_features(name)


@pytest.mark.parametrize("outcome", ["passing", "failing"])
def test_check_repeats_the_verdict_of_a_run_file(frozen_path, baseline, outcome):
    path = get_run_file_path(frozen_path, outcome)
    assert main(["check", str(path), "--save", "merged.json"]) == (outcome == "failing")
    frozen, merged = read_json(path), read_json(baseline.with_name("merged.json"))
    assert find_failing_features(merged, "cache-collapse") == find_failing_features(
        frozen, "cache-collapse"
    )
    assert Counter(call["test"] for call in merged["calls"]) == Counter(
        call["test"] for call in frozen["calls"]
    )


def test_update_accepts_a_failing_run_file(frozen_path, run_pytest):
    path = str(get_run_file_path(frozen_path, "failing"))
    assert main(["update", path]) == 0
    assert main(["check", path]) == 0
    assert run_pytest(GATE, edit=REGRESSIONS["lost-cache"])[0] == 0


def test_update_creates_a_baseline_from_a_run_file(frozen_path, baseline):
    baseline.unlink()
    passing, failing = (get_run_file_path(frozen_path, each) for each in ("passing", "failing"))
    assert main(["update", str(passing)]) == 0
    assert [main(["check", str(path)]) for path in (passing, failing)] == [0, 1]
