"""Each budget at its limit, in subsets, on several workers, and with unknown amounts."""

import pytest

from llm_cost_baseline.errors import InputError
from llm_cost_baseline.settings import load_settings
from support.mocked_sessions import build_mocked_call, build_request
from support.sessions import build_call, build_session, build_timed_out_call

VOLUME = "[features.reply]\nmonthly-runs = 1000\n"
TWO_VOLUMES = f"{VOLUME}[features.triage]\nmonthly-runs = 2000\n"


def build_cent_call(cents=1, **fields):
    """Return a call of 1,000 input tokens that costs `cents`."""
    return build_call(1000, 0, 0, 400 * cents - 200, **fields)


def build_two_features(**fields):
    return {"test_a": build_cent_call(), "test_b": build_cent_call(3, feature="triage", **fields)}


def check_unchanged(gate, settings, tests):
    gate.configure(settings)
    gate.update(build_session(tests))
    return gate.check(build_session(tests))


@pytest.mark.parametrize(
    ("key", "limit", "expected_message"),
    [
        ("max-monthly-usd", 25, "the feature costs $25 a month, over max-monthly-usd $24."),
        ("max-calls", 2, "test_it.py::test_b makes 2 calls, over max-calls 1."),
        ("max-input-tokens", 1000, "1,000 tokens in a request, over max-input-tokens 999 in 2"),
    ],
)
def test_feature_budget_fails_above_its_limit(gate, key, limit, expected_message):
    tests = {"test_a": build_cent_call(), "test_b": [build_cent_call(2, question=2)] * 2}
    assert check_unchanged(gate, f"{VOLUME}{key} = {limit}", tests).findings == []
    result = check_unchanged(gate, f"{VOLUME}{key} = {limit - 1}", tests)
    assert result.get_rules() == {"budget"}
    assert expected_message in result.get_message("budget")
    assert "--llm-cost-update" not in result.output
    assert gate.measure(build_session(tests)).get_rules("warn") == {"budget"}


def test_request_size_includes_cached_tokens(gate):
    result = check_unchanged(gate, f"{VOLUME}max-input-tokens = 13_000", {"test_a": build_call()})
    assert "sends 13,842 tokens" in result.get_message("budget")


@pytest.mark.parametrize("budget", ["max-calls = 1", "max-input-tokens = 999", "max-usd = 0.01"])
def test_new_test_is_judged(gate, budget):
    tests = {"test_a": build_call(500, 0, 0, 10)}
    assert check_unchanged(gate, VOLUME + budget, tests).passed
    session = build_session(tests | {"test_new": [build_cent_call(question=2)] * 2})
    assert gate.check(session).get_rules() == {"budget"}


class TestProjectBudget:
    @pytest.mark.parametrize(("limit", "passes"), [(70, True), (69, False)])
    def test_has_one_verdict_for_subsets_and_shards(self, gate, limit, passes):
        tests = build_two_features()
        whole = check_unchanged(gate, f"max-monthly-usd = {limit}\n{TWO_VOLUMES}", tests)
        shards = [build_session({t: tests[t]}, not_run=tests.keys() - {t}) for t in tests]
        results = [whole, *map(gate.check, shards), gate.check(*shards, partial=False)]
        expected = "" if passes else "all features cost $70 a month, over max-monthly-usd $69."
        assert {(r.passed, r.get_message("budget")) for r in results} == {(passes, expected)}

    def test_is_not_inherited_by_features(self, gate):
        result = check_unchanged(gate, f"max-monthly-usd = 1\n{TWO_VOLUMES}", build_two_features())
        assert len(result.findings) == 1

    def test_omits_test_only_features(self, gate):
        settings = f"max-monthly-usd = 10\n{TWO_VOLUMES}test-only = true"
        assert check_unchanged(gate, settings, build_two_features()).findings == []

    def test_names_features_without_a_volume(self, gate):
        result = check_unchanged(gate, f"max-monthly-usd = 10\n{VOLUME}", build_two_features())
        assert result.passed
        assert "without monthly-runs: triage." in result.get_message("budget")

    def test_fails_with_an_unpriced_feature_that_did_not_run(self, gate):
        tests = build_two_features(model="acme")
        assert not check_unchanged(gate, f"max-monthly-usd = 999\n{TWO_VOLUMES}", tests).passed
        result = gate.check(build_session({"test_a": tests["test_a"]}, not_run=["test_b"]))
        assert "max-monthly-usd cannot be verified" in result.get_message("budget")


@pytest.mark.parametrize("key", ["max-usd", "max-monthly-usd"])
class TestUnknownCost:
    def test_unpriced_model_fails(self, gate, key):
        tests = {"test_a": [build_cent_call(), build_cent_call(model="acme")]}
        result = check_unchanged(gate, f"{VOLUME}{key} = 999", tests)
        assert result.get_rules() == {"budget"}
        assert f"{key} cannot be verified" in result.get_message("budget")

    def test_unmeasured_output_warns_until_it_is_set(self, gate, key):
        tests = {"test_a": build_mocked_call(build_request())}
        result = check_unchanged(gate, f"{VOLUME}{key} = 99", tests)
        assert (result.passed, result.get_rules("warn")) == (True, {"budget"})
        assert not check_unchanged(gate, f"{VOLUME}{key} = 99\noutput-tokens = 9", tests).findings
        settings = f"{VOLUME}{key} = 99\noutput-tokens = 9_000_000"
        assert check_unchanged(gate, settings, tests).get_rules() == {"budget"}


def test_count_budgets_need_no_price(gate):
    tests = {"test_a": build_cent_call(model="acme")}
    assert check_unchanged(gate, f"{VOLUME}max-calls = 1\nmax-input-tokens = 1000", tests).passed
    assert not check_unchanged(gate, f"{VOLUME}max-input-tokens = 999", tests).passed


def test_request_without_usage_is_judged_on_its_estimated_size(gate):
    tests = {"test_a": build_timed_out_call(build_cent_call())}
    assert check_unchanged(gate, f"{VOLUME}max-input-tokens = 1100", tests).passed
    assert not check_unchanged(gate, f"{VOLUME}max-input-tokens = 900", tests).passed


def test_request_of_unknown_size_fails(gate):
    content = [{"type": "document", "source": {"type": "file", "file_id": "file_1"}}]
    call = build_mocked_call(build_request(messages=[{"role": "user", "content": content}]))
    result = check_unchanged(gate, f"{VOLUME}max-input-tokens = 999_999", {"test_a": call})
    assert "max-input-tokens cannot be verified" in result.get_message("budget")
    assert not result.passed


def test_memoised_call_counts_once_on_any_workers(gate):
    memoised = build_cent_call(9, question="catalogue")
    tests = {"test_a": [memoised], "test_b": [build_cent_call()]}
    assert check_unchanged(gate, f"{VOLUME}max-monthly-usd = 50\nmax-calls = 1", tests).passed
    repeated = {"test_b": [memoised, *tests["test_b"]]}
    assert gate.check(build_session(tests | repeated).replace_node(1, worker="1")).passed
    assert gate.check(build_session(repeated, not_run=["test_a"])).passed
    assert "max-calls" in gate.check(build_session(tests | repeated)).get_message("budget")


def test_renamed_feature_does_not_escape_its_budget(gate):
    gate.configure(f"{VOLUME}max-usd = 1")
    result = gate.compare(build_cent_call(), build_cent_call(feature="triage"))
    assert result.get_rules() == {"budget"}
    assert "rename its table" in result.get_message("budget")


def test_feature_of_another_suite_only_warns(gate):
    result = check_unchanged(gate, f"{TWO_VOLUMES}max-usd = 1", {"test_a": build_cent_call()})
    assert (result.passed, result.get_rules("warn")) == (True, {"budget"})


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ("[features.a]\nmax-monthly-usd = 5", "features.a: max-monthly-usd requires monthly-runs"),
        ("max-monthly-usd = 5", "requires monthly-runs in at least one feature"),
        ("max-calls = 5", "'max-calls' belongs in a feature's table"),
        ("[features.a]\nmax-calls = -1", "max-calls: Input should be greater than or equal to 0"),
        ("[features.a]\nmax-calls = true", "max-calls: Input should be a valid integer"),
        ("[features.a]\nmax-input-tokens = 1.5", "max-input-tokens: Input should be a valid int"),
        ("[features.a]\noutput-tokens = -1", "output-tokens: Input should be greater"),
    ],
)
def test_invalid_budget_names_the_file_and_key(gate, settings, expected_message):
    gate.configure(settings)
    with pytest.raises(InputError, match=rf"llm-cost\.toml.*{expected_message}"):
        load_settings(gate.root)
