"""The order and the labels of features in `llm-cost explain`."""

import pytest

from llm_cost_baseline.cli import main
from llm_cost_baseline.report.feature_labels import build_feature_labels
from support.explain import ParsedPage, build_call, format_volume_settings

LONG_NAME = (
    "tests/unit/test_agent.py::TestToolErrors::test_retries_once_when_the_first_call_times_out"
)


def build_unpriced_call(token_count):
    return build_call(model="acme-new", system=token_count, question_tokens=10, output=0)


def test_unpriced_features_rank_by_size_among_priced_ones(write_baseline, run_explain):
    write_baseline(
        {
            "a-tiny-unpriced": [build_unpriced_call(20)],
            "b-small-unpriced": [build_unpriced_call(50)],
            "c-priced": [build_call(system=5000)],
            "d-huge-unpriced": [build_unpriced_call(90_000)],
        }
    )
    assert [name[0] for name in run_explain("--json")["features"]] == [*"dcba"]


def test_suite_without_prices_ranks_by_size_times_volume(write_baseline, run_explain):
    sizes = {"a": 100, "b": 900, "c": 300, "d": 5000}
    features = {name: [build_unpriced_call(size)] for name, size in sizes.items()}
    write_baseline(features, format_volume_settings(a=10, b=10, c=1000))
    assert list(run_explain("--json")["features"]) == [*"cbad"]
    text = run_explain()
    assert "4 features with a missing rate, ranked by size." in text
    assert "b 910 unknown" in text


def test_lower_bound_ranks_by_its_known_amount(write_baseline, run_explain):
    unmetered_call = build_call(system=0, question_tokens=0, output=0, metered=False, request=None)
    write_baseline({"a": [build_call(), unmetered_call], "b": [build_call(output=5000)]})
    assert list(run_explain("--json")["features"]) == ["b", "a"]


def test_unpriced_parts_rank_by_size(write_baseline, run_explain):
    write_baseline({"a": [build_call(model="acme-new", system=600, question_tokens=7000)]})
    parts = run_explain("--json")["features"]["a"]["parts"]
    assert [part["part"] for part in parts] == ["user message", "system[0]", "response"]


@pytest.mark.parametrize(
    "expected_labels",
    [
        {"tests/test_agent.py::TestToolErrors::test_retries": "agent: Tool Errors: retries"},
        {"agent_test.py::AgentTests::testLongReply": "agent: Agent: Long Reply"},
        {"test_.py::test_": "test_: test_", "draft_reply": "draft_reply", "a::b": "a::b"},
        {"unit/test_a.py::test_b": "unit/a: b", "live/test_a.py::test_b": "live/a: b"},
        {"test_a.py::test_b": "test_a.py::test_b", "test_a.py::test__b": "test_a.py::test__b"},
    ],
)
def test_labels_are_readable_and_distinct(expected_labels):
    assert build_feature_labels(list(expected_labels)) == expected_labels


def test_default_name_is_shown_as_words_and_stored_unchanged(write_baseline, run_explain, gate):
    write_baseline({LONG_NAME: [build_call()], "b": [build_call()]})
    assert LONG_NAME in run_explain("--json")["features"]
    for text in (run_explain("--html", "page.html"), ParsedPage(gate.root / "page.html").text):
        assert "agent: Tool Errors: retries once when the first call times out" in text
        assert LONG_NAME in text
    assert "test_<wbr>agent.py::<wbr>Test" in (gate.root / "page.html").read_text()


def test_ranking_table_wraps_between_words(write_baseline, capsys, monkeypatch):
    write_baseline({LONG_NAME: [build_call(output=900)], "b": [build_call()]})
    monkeypatch.setenv("COLUMNS", "44")
    assert main(["explain"]) == 0
    table = capsys.readouterr().out.split("\n\n")[1].splitlines()
    assert max(map(len, table)) <= 44
    words = [word for line in table[2:-1] for word in line.split() if "$" not in word]
    assert " ".join(words) == "agent: Tool Errors: retries once when the first call times out"
