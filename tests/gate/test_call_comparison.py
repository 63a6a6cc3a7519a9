"""The comparison of two calls when a gateway, a mock or a new response supplies one side."""

import json
import uuid
from email.utils import formatdate

import pytest

from support.generated_suites import CHAT_URL
from support.mocked_sessions import build_mocked_call, build_request, build_text_block
from support.sessions import CapturedCall, build_call, build_session, generate_text


def replace_request(call, **fields):
    """Return `call` with `fields` replaced in its request."""
    return call._replace(request_body=json.dumps(json.loads(call.request_body) | fields).encode())


def replay_with_system(recorded, *blocks):
    return replace_request(recorded, system=blocks)._replace(cassette=(recorded,))


def build_new_call(*counts, **fields):
    """Return a call whose response no other call has."""
    return build_call(*counts, response_fields={"id": uuid.uuid4().hex}, **fields)


def measure_counts(gate, call):
    return gate.measure(build_session({"test_a": call})).features["reply"]["counts"]


class TestBilledCaching:
    def test_markers_that_a_gateway_strips_stay_stripped_after_an_edit(self, gate):
        recorded = build_call(20, 3000)._replace(response_body=build_call(3020, 0).response_body)
        edited = replay_with_system(recorded, build_text_block(generate_text(3100, 0), "5m"))
        assert measure_counts(gate, edited).keys() == {"input", "output"}

    def test_billed_reads_override_the_minimum_prefix(self, gate):
        recorded = build_call(20, 400)
        edited = replay_with_system(recorded, build_text_block(generate_text(410, 0), "5m"))
        assert measure_counts(gate, edited)["input"] == 20

    @pytest.mark.parametrize(("cached_tokens", "passes"), [(0, True), (2944, False)])
    def test_unknown_model_caches_if_it_was_billed_a_read(self, gate, cached_tokens, passes):
        def build_chat_call(header):
            system = {"role": "system", "content": header + generate_text(3000, 0)}
            request = {"model": "acme", "messages": [system, {"role": "user", "content": "Why?"}]}
            usage = {"prompt_tokens": 3010, "completion_tokens": 1}
            usage["prompt_tokens_details"] = {"cached_tokens": cached_tokens}
            response = {"id": "1", "object": "chat.completion", "model": "acme", "usage": usage}
            return CapturedCall(
                *(json.dumps(b).encode() for b in (request, response)), url=CHAT_URL
            )

        recorded = build_chat_call("")
        edited = build_chat_call(f"{uuid.uuid4()} ")._replace(cassette=(recorded,))
        assert ("cache-collapse" not in gate.compare(recorded, edited).get_rules()) == passes

    @pytest.mark.parametrize(("interval_seconds", "passes"), [(10, False), (1000, True)])
    def test_cassettes_recorded_more_than_a_ttl_apart_may_all_be_cold(
        self, gate, interval_seconds, passes
    ):
        def build_recordings(*counts):
            dates = (formatdate(1e9 + index * interval_seconds) for index in range(4))
            calls = [build_new_call(*counts, question=date, response_date=date) for date in dates]
            return build_session({f"test_{i}": c for i, c in enumerate(calls)} | {"test_r": reader})

        reader = build_new_call(20, 900, 0)
        gate.update(build_recordings(20, 900, 0))
        assert gate.check(build_recordings(20, 0, 900)).passed == passes

    @pytest.mark.parametrize(("write_count", "passes"), [(1, True), (3, False)])
    def test_mean_of_samples_may_start_cold_once(self, gate, write_count, passes):
        def build_sample(write_count, output):
            counts = [(0, 900)] * write_count + [(900, 0)] * (4 - write_count)
            calls = [
                build_call(20, *each, output, origin="live", question=index)
                for index, each in enumerate(counts)
            ]
            return build_session({"test_a": calls})

        gate.update(build_sample(0, 50))
        assert gate.check(*(build_sample(write_count, n) for n in (49, 51))).passed == passes

    def test_larger_bill_and_lost_reads_are_separate_causes(self, gate):
        before = build_call(1000, 3000, origin="live")
        after = before._replace(response_body=build_call(1500, 0, 3000).response_body)
        result = gate.compare(before, after)
        assert {cause.kind for cause in result.causes} == {"billed-size", "cold-start"}
        assert float(sum(c.usd for c in result.causes)) == pytest.approx(result.increase_usd)


class TestMocks:
    def test_naming_the_model_is_no_change(self, gate):
        request = build_request(system=generate_text(900, 0), ttl="5m")
        before = build_mocked_call(request | {"model": ""})
        assert gate.compare(before, build_mocked_call(request)).passed

    def test_removing_the_marker_fails_without_a_model(self, gate):
        calls = []
        for ttl in ("5m", None):
            system = {"role": "system", "content": [build_text_block(generate_text(2000, 0), ttl)]}
            messages = [system, {"role": "user", "content": "Why?"}]
            calls.append(build_mocked_call({"messages": messages}, CHAT_URL))
        assert "cache-collapse" in gate.compare(*calls).get_rules()

    @pytest.mark.parametrize(("question", "passes"), [("why", False), ("how", True)])
    def test_mocked_output_counts_only_under_the_same_request(self, gate, question, passes):
        before = build_call(100, 0, 0, 10, origin="mocked")
        after = build_call(100, 0, 0, 900, origin="mocked", question=question)
        assert gate.compare(before, after).passed == passes

    @pytest.mark.parametrize(("before", "after"), [("mocked", "replayed"), ("replayed", "mocked")])
    def test_counts_from_another_source_are_no_edit(self, gate, before, after):
        call = build_call(1000, 0, origin=before)
        response_body = build_call(1400, 0).response_body
        assert gate.compare(call, call._replace(origin=after, response_body=response_body)).passed

    def test_usage_that_is_reported_for_the_first_time_is_no_increase(self, gate):
        before = build_call(100, 0, 0, 1, question=None, metered=False)
        assert gate.compare(before, build_call(100, 0, 0, 500, question=None)).passed


@pytest.mark.parametrize(
    ("query", "result_tokens", "passes"),
    [("boots", 1400, False), ("shoes", 1400, True), ("shoes", 1600, False)],
)
def test_result_of_a_new_tool_call_may_grow_by_half(gate, query, result_tokens, passes):
    def build_turns(query, result_tokens):
        first = build_new_call(20, 0, 0, 30, origin="live")
        tool_call = {"type": "tool_use", "id": "a", "name": "search", "input": {"query": query}}
        result = {"type": "tool_result", "tool_use_id": "a"}
        result["content"] = generate_text(result_tokens, query)
        messages = json.loads(first.request_body)["messages"]
        messages += [{"role": "assistant", "content": [tool_call]}]
        messages += [{"role": "user", "content": [result]}]
        second = build_new_call(result_tokens + 80, 0, 0, 30, origin="live")
        return [first, replace_request(second, messages=messages)]

    result = gate.compare(build_turns("boots", 1000), build_turns(query, result_tokens))
    assert result.passed == passes


@pytest.mark.parametrize(
    ("fields", "is_stored"),
    [({}, False), ({"origin": "recording"}, True), ({"question": "how"}, True)],
)
def test_update_keeps_a_live_sample_unless_it_is_recorded_or_edited(gate, fields, is_stored):
    gate.update(build_session({"test_a": build_call(output=200, origin="live")}))
    before = gate.path.read_text()
    gate.update(build_session({"test_a": build_call(output=210, **{"origin": "live"} | fields)}))
    assert (gate.path.read_text() != before) == is_stored
