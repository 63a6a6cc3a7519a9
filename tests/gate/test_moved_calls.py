"""Calls that move between tests and fixtures, and baseline tests that a session lacks."""

import pytest

from support.mocked_sessions import build_mocked_call, build_request
from support.sessions import TEST_FILE, Node, build_session, build_session_from_nodes

SUMMARY, QUESTION, OTHER = (build_mocked_call(build_request(seed, 400)) for seed in range(3))
EDITED_SUMMARY = build_mocked_call(build_request(0, 400, system="Thanks."))


def build_fixture_session(fixture_calls, test_calls, **fields):
    """Return a session of a module fixture, if it has calls, and two tests."""
    fixture = Node(f"{TEST_FILE}::summary", tuple(fixture_calls), is_fixture_scoped=True)
    tests = [
        Node(f"{TEST_FILE}::test_{index}", (call, *test_calls))
        for index, call in enumerate((QUESTION, OTHER))
    ]
    return build_session_from_nodes([fixture] * bool(fixture_calls) + tests, **fields)


@pytest.mark.parametrize("call", [SUMMARY, EDITED_SUMMARY], ids=["same", "edited"])
def test_call_may_move_from_each_test_to_a_fixture(gate, call):
    gate.update(build_fixture_session([], [SUMMARY]))
    assert gate.check(build_fixture_session([call], [])).passed


@pytest.mark.parametrize(("word_count", "passes"), [(0, True), (400, False)])
def test_call_that_moves_from_a_fixture_to_each_test_is_still_compared(gate, word_count, passes):
    gate.update(build_fixture_session([SUMMARY], []))
    call = build_mocked_call(build_request(0, 400, system="word " * word_count))
    assert gate.check(build_fixture_session([], [call])).passed == passes


@pytest.mark.parametrize(("filtered", "is_kept"), [(True, True), (False, False)])
def test_unused_fixture_is_pruned_only_by_a_session_of_all_tests(gate, filtered, is_kept):
    gate.update(build_fixture_session([SUMMARY], []))
    gate.update(build_fixture_session([], [], filtered=filtered), prune=True)
    assert ("summary" in gate.list_baseline_tests()["reply"]) == is_kept


@pytest.mark.parametrize(
    ("source", "outcomes", "is_kept"),
    [
        ("", {}, False),
        ("", {"test_b[NOTSET]": "skipped"}, True),
        ("if False:\n    def test_b(case): ...", {}, True),
    ],
    ids=["removed", "no-parameters", "conditional"],
)
def test_prune_keeps_a_test_that_is_defined_and_not_collected(gate, source, outcomes, is_kept):
    (gate.root / TEST_FILE).write_text(source)
    gate.update(build_session({"test_a": QUESTION, "test_b[1]": OTHER}))
    gate.update(build_session({"test_a": QUESTION}, outcomes=outcomes), prune=True)
    assert ("test_b[1]" in gate.list_baseline_tests()["reply"]) == is_kept


@pytest.mark.parametrize("skipped", ["test_other.py::test_b", "test_other.py"])
def test_skipped_test_without_calls_stays_known(gate, skipped):
    name = "test_other.py::test_b"
    gate.update(build_session({"test_a": QUESTION, name: []}))
    gate.update(build_session({"test_a": QUESTION}, outcomes={skipped: "skipped"}))
    assert not gate.check(build_session({"test_a": QUESTION, name: OTHER})).passed


@pytest.mark.parametrize(("parameter", "passes"), [("case{}", True), ("{}a", False)])
def test_new_first_case_may_take_the_positional_id_of_a_case_without_calls(gate, parameter, passes):
    first, second = (f"test_b[{parameter.format(index)}]" for index in range(2))
    gate.update(build_session({"test_a": QUESTION, first: []}))
    session = build_session({"test_a": QUESTION, first: OTHER, second: []})
    assert gate.check(session).passed == passes
