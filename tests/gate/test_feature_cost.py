"""A feature's cost: estimated output, fixture rows, extra tokens and changes in its tests."""

import json
from decimal import Decimal

import pytest

from support.fake_provider import generate_prose
from support.mocked_sessions import build_mocked_call, build_request
from support.sessions import build_call, build_session

# Claude Opus 5's rates, in dollars per token.
INPUT_RATE, OUTPUT_RATE = Decimal("5e-6"), Decimal("25e-6")
EMBEDDINGS_URL = "https://api.openai.com/v1/embeddings"


def build_billed_call(output=400, **fields):
    return build_call(**{"input": 200, "read": 0, "output": output, **fields})


def build_mocked_copy(call):
    return build_mocked_call(json.loads(call.request_body))


def build_mixed_session(output=400, mocked_count=4, origin="replayed"):
    call = build_billed_call(output, origin=origin)
    mocked = {f"test_mocked_{index}": build_mocked_copy(call) for index in range(mocked_count)}
    return build_session({"test_billed": call, **mocked})


def get_test_usd(result, feature="reply"):
    return Decimal(result.features[feature]["steady_usd"])


class TestEstimatedOutput:
    @pytest.mark.parametrize("mocked_count", [0, 1, 9])
    def test_mocked_copies_keep_the_cost(self, gate, mocked_count):
        result = gate.measure(build_mixed_session(mocked_count=mocked_count))
        assert get_test_usd(result) == 200 * INPUT_RATE + 400 * OUTPUT_RATE
        assert result.features["reply"]["counts"]["output"] == 400
        assert result.features["reply"]["output_measured"] == (mocked_count == 0)

    def test_output_tokens_applies_only_to_unmeasured_calls(self, gate):
        gate.configure("[features.reply]\noutput-tokens = 100")
        result = gate.measure(build_mixed_session(mocked_count=1))
        assert get_test_usd(result) == 200 * INPUT_RATE + 250 * OUTPUT_RATE

    def test_counts_written_in_a_mock_are_not_a_measurement(self, gate):
        tests = {"test_a": build_billed_call(), "test_b": build_billed_call(30, origin="mocked")}
        assert get_test_usd(gate.measure(build_session(tests))) == Decimal("0.011")

    @pytest.mark.parametrize("router_fields", [{"model": "claude-haiku-4-5"}, {"read": 600}])
    def test_each_model_and_prompt_has_its_own_mean(self, gate, router_fields):
        calls = [build_billed_call(5, question="route", **router_fields), build_billed_call()]
        tests = {"test_a": calls, "test_b": [build_mocked_copy(calls[1])]}
        expected = gate.measure(build_session(tests | {"test_b": calls[1]}))
        assert get_test_usd(gate.measure(build_session(tests))) == get_test_usd(expected)

    def test_embedding_gets_no_output(self, gate):
        request = {"model": "text-embedding-3-small", "input": generate_prose(50)}
        session = build_session({"test_a": build_mocked_call(request, EMBEDDINGS_URL)})
        expected = get_test_usd(gate.measure(session))
        gate.configure("[features.reply]\noutput-tokens = 100\nextra-output-tokens = 100")
        assert get_test_usd(gate.measure(session)) == expected

    def test_longer_measured_output_raises_the_mocked_tests_too(self, gate):
        gate.configure("[features.reply]\nmonthly-runs = 1_000_000")
        gate.update(build_mixed_session())
        result = gate.check(build_mixed_session(output=800))
        assert "category-cost" in result.get_rules()
        assert "+$10,000 a month" in result.output
        assert sum(cause.usd for cause in result.causes) == 400 * OUTPUT_RATE

    @pytest.mark.parametrize("mocked_count", [0, 9])
    @pytest.mark.parametrize(("output", "passes"), [(650, True), (750, False)])
    def test_mocked_tests_keep_the_noise_threshold(self, gate, mocked_count, output, passes):
        gate.update(build_mixed_session(400, mocked_count, "live"))
        result = gate.check(build_mixed_session(output, mocked_count, "live"))
        assert (result.passed, "no significant change" in result.output) == (passes, passes)

    def test_new_measured_test_is_no_increase(self, gate):
        mocked = {"test_a": build_mocked_copy(build_billed_call())}
        gate.update(build_session(mocked))
        session = build_session(mocked | {"test_new": build_billed_call(9000, question="new")})
        assert gate.check(session).findings == []

    def test_subset_of_mocked_tests_uses_the_baseline_output(self, gate):
        gate.update(build_mixed_session(mocked_count=1))
        mocked = {"test_mocked_0": build_mocked_copy(build_billed_call())}
        result = gate.check(build_session(mocked, not_run=["test_billed"]))
        assert (result.findings, get_test_usd(result)) == ([], Decimal("0.011"))

    def test_estimate_is_not_stored(self, gate):
        gate.update(build_mixed_session())
        expected = gate.path.read_text()
        gate.configure("[features.reply]\noutput-tokens = 77\nextra-input-tokens = 500")
        gate.update(build_mixed_session())
        assert gate.path.read_text() == expected


class TestFixtureRow:
    @staticmethod
    def build_session(test_count, fixture_tokens=10_000, **fields):
        tests = {f"test_{index}": build_billed_call(question=index) for index in range(test_count)}
        fixture = build_billed_call(input=fixture_tokens, question="document")
        session = build_session({"summary": fixture, **tests}, **fields)
        return session.replace_node(0, is_fixture_scoped=True)

    @pytest.mark.parametrize("test_count", [1, 10])
    def test_is_outside_the_per_test_and_monthly_costs(self, gate, test_count):
        gate.configure("[features.reply]\nmonthly-runs = 1000\nmax-usd = 0.011\nmax-calls = 1")
        result = gate.measure(self.build_session(test_count))
        monthly = {name: row["monthly_usd"] for name, row in result.features.items()}
        assert (monthly, result.findings) == ({"reply": "11.00", "reply (fixtures)": None}, [])

    def test_is_the_feature_if_no_test_calls_it(self, gate):
        gate.configure("[features.reply]\nmonthly-runs = 1000")
        assert gate.measure(self.build_session(0)).features["reply"]["monthly_usd"] == "60.00"

    def test_stays_apart_in_a_subset_without_the_tests(self, gate):
        gate.configure("[features.reply]\nmax-usd = 0.011")
        gate.update(self.build_session(1))
        result = gate.check(self.build_session(0, not_run=["test_0"]))
        assert (list(result.features), result.findings) == (["reply (fixtures)"], [])

    def test_is_judged_with_the_tolerance_of_its_feature(self, gate):
        gate.update(self.build_session(20))
        assert list(gate.list_baseline_tests()) == ["reply"]
        failures = gate.check(self.build_session(20, 11_000)).failures
        assert {finding["feature"] for finding in failures} == {"reply (fixtures)"}
        gate.configure("[features.reply]\ntolerance = 0.2")
        assert gate.check(self.build_session(20, 11_000)).passed


class TestExtraTokens:
    SETTINGS = "[features.reply]\nmonthly-runs = 1_000_000\nextra-input-tokens = 9800\n"

    @pytest.mark.parametrize(("extra", "output"), [(100, 500), (-100, 300), (-900, 0)])
    def test_are_added_to_each_call(self, gate, extra, output):
        gate.configure(f"{self.SETTINGS}extra-output-tokens = {extra}")
        result = gate.measure(build_session({"test_a": [build_billed_call()] * 2}))
        assert get_test_usd(result) == 2 * (10_000 * INPUT_RATE + output * OUTPUT_RATE)
        assert result.features["reply"]["counts"] == {"input": 400, "output": 800}

    def test_hide_no_increase(self, gate):
        gate.configure(self.SETTINGS)
        result = gate.compare(build_billed_call(), build_billed_call(input=300))
        assert result.get_rules() == {"category-cost"}
        assert "+$500 a month" in result.output

    def test_take_the_rates_of_a_new_model(self, gate):
        gate.configure(self.SETTINGS)
        result = gate.compare(build_billed_call(model="claude-haiku-4-5"), build_billed_call())
        assert "+$48,000 a month" in result.output
        assert float(sum(cause.usd for cause in result.causes)) == result.increase_usd


def test_added_or_removed_test_reports_the_new_monthly_cost(gate):
    gate.configure("[features.reply]\nmonthly-runs = 1_000_000")
    tests = {"test_a": build_billed_call()}
    more_tests = tests | {"test_b": build_billed_call(input=4200, question="long")}
    gate.update(build_session(tests))
    assert "monthly estimate" not in gate.check(build_session(tests)).output
    for operation in (gate.check, gate.update):
        assert "reply $11,000 -> $21,000" in operation(build_session(more_tests)).output
    assert "reply $21,000 -> $11,000" in gate.check(build_session(tests)).output
    subset = build_session(tests, not_run=["test_b"])
    assert "monthly estimate" not in gate.check(subset).output


def test_renamed_feature_asks_for_an_update(gate):
    result = gate.compare(build_billed_call(), build_billed_call(feature="triage"))
    assert result.passed
    assert "pytest --llm-cost-update" in result.output


def test_second_cached_prefix_does_not_hide_a_longer_ttl(gate):
    policy = generate_prose(2000)
    steps = ("Write a first draft of the reply.", "Review the draft for any mistakes.")
    (gate.root / "prompts.md").write_text("\n\n".join([policy, *steps]))
    before = [build_mocked_call(build_request(system=policy, ttl="5m"))] * 2
    for ttl, passes in (("5m", True), ("1h", False)):
        after = [build_mocked_call(build_request(system=f"{policy} {s}", ttl=ttl)) for s in steps]
        result = gate.compare(before, after)
        assert result.passed == passes, result.output
