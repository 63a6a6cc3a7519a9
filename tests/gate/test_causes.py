"""The causes of a change: which are named, and the amount of each."""

import json
import textwrap

import pytest

from support.fake_provider import generate_prose
from support.generated_suites import CHAT_URL
from support.mocked_sessions import build_request, build_text_block, check_mocked_change
from support.sessions import CapturedCall, generate_text

PROMPT = "Sort each ticket by urgency.\nName the team that owns it.\n\nKeep a neutral tone."


def get_amounts(result):
    """Return the dollars per test of each cause, by its subject or else its kind."""
    return {cause.subject or cause.kind: float(cause.usd) for cause in result.causes}


class TestLongContext:
    @pytest.fixture
    def check_sizes(self, gate):
        def check_sizes(*word_counts):
            """Gate a change in size. A word is one token."""
            sides = [
                {"test_a": build_request(model="gpt-5.4", messages=[message])}
                for message in ({"role": "user", "content": "a " * n} for n in word_counts)
            ]
            return check_mocked_change(gate, *sides, url=CHAT_URL)

        gate.configure("price-date = 2027-01-02")
        return check_sizes

    @pytest.mark.parametrize("word_counts", [(250_000, 290_000), (290_000, 250_000)])
    def test_threshold_is_a_cause_in_both_directions(self, check_sizes, word_counts):
        result = check_sizes(*word_counts)
        (part,) = (cause for cause in result.causes if cause.kind == "part")
        old_rate, new_rate = (5e-6 if n > 272_000 else 2.5e-6 for n in (part.before, part.after))
        assert old_rate != new_rate
        expected = {
            "user message": (part.after - part.before) * old_rate,
            "long-context": part.after * (new_rate - old_rate),
        }
        assert get_amounts(result) == pytest.approx(expected, rel=0.01)
        assert result.passed == (new_rate < old_rate)

    def test_growth_above_the_threshold_has_one_cause(self, check_sizes):
        assert get_amounts(check_sizes(320_000, 350_000)).keys() == {"user message"}


@pytest.mark.parametrize("summary_count", [2, 3])
def test_repeated_compaction_names_no_edit_of_a_system_prompt_or_ttl(gate, summary_count):
    def build_requests(count):
        plan = generate_prose(900, 1)
        steps = [build_request(index, system=plan, ttl="1h") for index in range(3)]
        summaries = [build_request(-1 - i, 700, system="Summarize.") for i in range(count)]
        return {"test_a": [*summaries[::-1], *steps]}

    result = check_mocked_change(gate, build_requests(1), build_requests(summary_count))
    assert result.get_rules() >= {"call-count", "category-cost"}
    assert [cause[:4] for cause in result.causes] == [("calls", "", 4, 3 + summary_count)]


def test_call_replaced_by_two_unrelated_calls_is_no_edit(gate):
    before = build_request(0, system=generate_prose(900, 1), ttl="1h")
    after = [build_request(index, 900, model="claude-fable-5") for index in (1, 2)]
    result = check_mocked_change(gate, {"test_a": before}, {"test_a": after})
    assert {cause.kind for cause in result.causes} == {"calls"}


def test_tool_result_in_a_cached_conversation_is_the_whole_change(gate):
    def build_requests(indent):
        messages, requests = build_request()["messages"], []
        for step in range(3):
            rows = json.dumps([{"step": step, "row": row} for row in range(60)], indent=indent)
            call = {"type": "tool_use", "id": f"toolu_{step}", "name": "scan", "input": {}}
            result = {"type": "tool_result", "tool_use_id": f"toolu_{step}", "content": rows}
            messages = [*messages, {"role": "assistant", "content": [call]}]
            messages.append({"role": "user", "content": [result]})
            requests.append(build_request(messages=messages, cache_control={"type": "ephemeral"}))
        return {"test_a": requests}

    result = check_mocked_change(gate, build_requests(None), build_requests(4))
    assert get_amounts(result) == {"result of scan": pytest.approx(result.increase_usd)}
    assert result.increase_usd > 0


@pytest.mark.parametrize(
    ("edited", "is_reordered"),
    [
        (f"\n{PROMPT}", False),
        (PROMPT.replace("\n", "\r\n"), False),
        (PROMPT.replace(" ", "\t"), False),
        (PROMPT.replace("\n\n", "\n"), False),
        (textwrap.indent(PROMPT, "    "), False),
        (textwrap.fill(PROMPT, 20), False),
        ("\n".join(PROMPT.split("\n")[::-1]), True),
    ],
    ids=["leading", "crlf", "tabs", "blank-line", "indented", "wrapped", "reversed"],
)
def test_whitespace_edit_is_not_a_reordering(gate, edited, is_reordered):
    before, after = ({"test_a": build_request(0, 900, system=text)} for text in (PROMPT, edited))
    result = check_mocked_change(gate, before, after)
    assert result.passed
    assert [cause.detail == "reordered" for cause in result.causes] == [is_reordered]


@pytest.mark.parametrize(("added_text", "is_renamed"), [("", True), (" or a lost parcel", False)])
def test_tool_with_a_new_name_and_the_same_size_is_one_cause(gate, added_text, is_renamed):
    def build_tests(name, description):
        return {"test_a": build_request(tools=[{"name": name, "description": description}])}

    before = build_tests("find", "Find an order")
    result = check_mocked_change(gate, before, build_tests("search", "Find an order" + added_text))
    assert ("tool search was reworded" in result.output) == is_renamed
    assert ("tool find" in result.output) != is_renamed


def test_halves_of_a_split_cached_block_have_the_sign_of_their_size(gate):
    start, rest = generate_prose(250, 1), generate_prose(1500, 2)
    whole = [build_text_block(f"{start} {rest}", "5m")]
    split = [build_text_block(start), build_text_block(rest, "5m")]
    before, after = ({"test_a": build_request() | {"system": s}} for s in (whole, split))
    causes = check_mocked_change(gate, before, after).causes
    assert {cause.subject: cause.usd > 0 for cause in causes} == {
        "system[0]": False,
        "system[1]": True,
    }


@pytest.mark.parametrize(("moved_word_count", "warns"), [(40, False), (60, True)])
def test_text_that_moves_between_parts_warns_past_the_tolerance(gate, moved_word_count, warns):
    before, after = (
        {"test_a": build_request(0, 500 - count, system=generate_prose(500 + count, 1))}
        for count in (0, moved_word_count)
    )
    assert ("text moved" in check_mocked_change(gate, before, after).output) == warns


def test_inserted_system_block_is_the_only_cause(gate):
    blocks = [build_text_block(generate_prose(600, index), "5m") for index in range(3)]
    before, after = ({"test_a": build_request() | {"system": s}} for s in (blocks[1:], blocks))
    (cause,) = check_mocked_change(gate, before, after).causes
    assert (cause.subject, cause.before) == ("system[0]", 0)


def test_moved_marker_with_mixed_ttls_has_priced_causes(gate):
    def build_mocked_call(*ttls):
        blocks = [
            {"type": "text", "text": generate_text(1500, str(index))}
            | ({"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {})
            for index, ttl in enumerate(ttls)
        ]
        request = {"model": "claude-opus-5", "system": blocks, "messages": []}
        return CapturedCall(json.dumps(request).encode(), b"", "test-double")

    result = gate.compare(build_mocked_call("", "", "5m"), build_mocked_call("1h", "5m", ""))
    assert all(cause.usd is not None for cause in result.causes)
    assert "ttl" in {cause.subject for cause in result.causes}


def test_sorted_tools_are_a_change_of_order_without_advice(gate):
    tools = [{"name": name, "description": name, "input_schema": {}} for name in ("b", "c", "a")]
    before, after = (
        {f"test_{index}": build_request(index, tools=each) for index in range(2)}
        for each in (tools, sorted(tools, key=lambda tool: tool["name"]))
    )
    output = check_mocked_change(gate, before, after).output
    assert "the order of the tools changed, from tool a on" in output
    assert "Fix:" not in output


@pytest.mark.parametrize("test_count", [1, 2])
def test_step_counter_in_a_new_system_block_has_its_cost_on_the_defect(gate, test_count):
    def build_turns(seed, has_counter):
        messages, requests = [], []
        for step in range(4):
            text = generate_prose(400, f"{seed} {step}")
            request = build_request(system=generate_prose(900, "policy"), ttl="5m")
            request["system"] += [build_text_block(f"Step {step} of 8.")] * has_counter
            last = {"role": "user", "content": [build_text_block(text, "5m")]}
            requests.append(request | {"messages": [*messages, last]})
            messages += [{"role": "user", "content": text}, {"role": "assistant", "content": "Ok."}]
        return requests

    before, after = (
        {f"test_{index}": build_turns(index, has_counter) for index in range(test_count)}
        for has_counter in (False, True)
    )
    result = check_mocked_change(gate, before, after)
    amounts = {cause.kind: float(cause.usd) for cause in result.causes}
    assert not result.passed
    assert amounts["varies"] == pytest.approx(result.increase_usd, rel=0.02)
