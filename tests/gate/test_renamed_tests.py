"""Tests that are renamed while their requests change, and the work that matching them takes."""

import re
import sys

import pytest

from support.fake_provider import generate_prose
from support.mocked_sessions import build_mocked_session, build_request, check_mocked_change

SYSTEM = generate_prose(200, 1)


def check_rename(gate, new_names, system, word_count):
    """Gate a rename of the keys of `new_names`, in which each message gets `word_count` words."""
    kept = {"test_kept": build_request("kept")}
    before = {name: build_request(name, 100, system=system) for name in new_names}
    after = {name: build_request([name], word_count, system=system) for name in new_names.values()}
    return check_mocked_change(gate, before | kept, after | kept, feature=None)


@pytest.mark.parametrize(
    ("new_names", "system"),
    [
        ({"test_sum": "test_sum_of_orders"}, None),
        ({"test_sum_of_orders": "test_sum"}, None),
        ({"test_sum": "test_total"}, None),
        ({"TestA::test_sum": "TestB::test_sum"}, None),
        ({"test_sum": "test_sum[large]"}, None),
        ({"test_sum[a]": "test_total[a]", "test_sum[b]": "test_total[b]"}, None),
        ({"test_old.py::test_sum": "test_new.py::test_sum"}, None),
        ({"test_sum": "test_sum_v2", "test_tag": "test_tag_v2"}, None),
        ({"test_sum": "test_total", "test_tag": "test_label"}, SYSTEM),
    ],
    ids=lambda value: ",".join(value.values()) if isinstance(value, dict) else "",
)
def test_renamed_test_fails_only_if_its_message_grows(gate, new_names, system):
    assert check_rename(gate, new_names, system, word_count=90).passed
    assert check_rename(gate, new_names, system, word_count=900).get_rules() == {"category-cost"}


@pytest.mark.parametrize(("word_count", "is_named"), [(90, False), (900, True)])
def test_failure_names_the_test_that_was_replaced(gate, word_count, is_named):
    output = check_rename(gate, {"test_sum": "test_total"}, None, word_count).output
    note = r"test_total is new, and compared with the removed \S*test_sum\."
    assert bool(re.search(note, " ".join(output.split()))) == is_named


@pytest.mark.parametrize(
    "new_names",
    [{"test_sum": "test_total", "test_tag": "test_label"}, {"test_sum": "test_new.py::test_total"}],
)
def test_unrelated_tests_are_not_paired(gate, new_names):
    assert check_rename(gate, new_names, None, word_count=900).passed


@pytest.mark.parametrize("feature", ["reply", None])
def test_growth_fails_though_each_case_sends_the_old_request_of_the_next(gate, feature):
    before, after = (
        {f"test_top[{k}]": build_request(0, 300 * (k + offset)) for k in (1, 2, 3)}
        for offset in (0, 1)
    )
    assert check_mocked_change(gate, before, after, feature=feature).get_rules() == {
        "category-cost"
    }


def count_executed_lines(function):
    """Return the number of lines of the `gate` and `cache` packages that `function()` executes."""
    line_count = 0

    def count_line(frame, event, argument):
        nonlocal line_count
        line_count += 1
        return count_line

    def select_frame(frame, event, argument):
        package = frame.f_globals.get("__package__")
        is_counted = package in ("llm_cost_baseline.gate", "llm_cost_baseline.cache")
        return count_line if is_counted else None

    previous_tracer = sys.gettrace()
    sys.settrace(select_frame)
    try:
        function()
    finally:
        sys.settrace(previous_tracer)
    return line_count


def build_scaled_suite(shape, size, version):
    """Return `size` requests, which differ in name and text from those of another `version`."""
    requests = [
        build_request([index, version], 5 + index + version, system="Be brief.")
        for index in range(size)
    ]
    if shape == "calls":
        return {"test_a": requests}
    if shape == "moves":
        requests = [build_request(index, 5) for index in range(size)]
        return {f"test_{i}": requests[i : i + 1] * (i % 2 == version) * 2 for i in range(size)}
    template = "test_v{}[{}]" if shape == "cases" else "test_v{}_{}"
    return {template.format(version, index): request for index, request in enumerate(requests)}


@pytest.mark.parametrize(
    ("shape", "feature"),
    [("cases", "reply"), ("functions", None), ("calls", "reply"), ("moves", "reply")],
)
def test_work_grows_linearly_with_the_suite(gate, shape, feature):
    line_counts = []
    for size in (10, 40, 70):
        gate.path.unlink(missing_ok=True)
        before, after = (
            build_mocked_session(build_scaled_suite(shape, size, version), feature=feature)
            for version in (0, 1)
        )
        gate.update(before)
        line_counts.append(count_executed_lines(lambda after=after: gate.check(after)))
    # One line for each pair of tests or calls would add 1,800 to the second difference.
    assert line_counts[2] - 2 * line_counts[1] + line_counts[0] < 1500
