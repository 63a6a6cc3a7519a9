"""Each rule at its threshold, and the changes that must pass."""

import pytest

from support.sessions import build_call, build_session, build_timed_out_call

WEB_SEARCH = {
    "settings": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
    "usage_fields": {"server_tool_use": {"web_search_requests": 1}},
}
US_INFERENCE = {"inference_geo": "us"}


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (build_call(read=0, write=12000), {"cache-collapse", "cache-share", "category-cost"}),
        (build_call(input=100, read=0), {"cache-collapse"}),
        (build_call(1851, output=410), {"output-share", "category-cost"}),
        (build_call(3842, 10000), {"cache-share", "category-cost"}),
        (build_call(input=1935), {"category-cost"}),
        (build_call(output=267), {"category-cost"}),
        (build_call(**WEB_SEARCH), {"category-cost"}),
        (build_call(model="claude-fable-5"), {"category-cost"}),
        (build_call(settings=US_INFERENCE, usage_fields=US_INFERENCE), {"category-cost"}),
        ([build_call(), build_call()], {"category-cost"}),
        (build_call(model="acme-new"), {"unpriced"}),
        (build_call(usage_fields={"service_tier": "platinum"}), {"unpriced"}),
        (build_call(output=1, metered=False), {"unmetered"}),
        ([], {"calls-vanished"}),
        (build_call(input=1934), set()),
        (build_call(output=266), set()),
        (build_call(input=10), set()),
        (build_call(42, 13800), set()),
        (build_call(model="claude-sonnet-5"), set()),
    ],
)
def test_change_fails_the_expected_rules(gate, after, expected):
    assert gate.compare(build_call(), after).get_rules() == expected


@pytest.mark.parametrize(("input_count", "warns"), [(900, True), (960, False)])
def test_saving_in_input_warns_beside_a_large_output(gate, input_count, warns):
    before, after = (build_call(n, read=0, output=400) for n in (1000, input_count))
    findings = gate.compare(before, after).findings
    assert any(finding["rule"] == "baseline-outdated" for finding in findings) == warns


def test_increase_under_the_floor_is_ignored(gate):
    assert gate.compare(build_call(input=10), build_call(input=30)).passed
    assert not gate.compare(build_call(input=10), build_call(input=60)).passed


def test_collapse_message_gives_the_lost_reads(gate):
    result = gate.compare(build_call(), build_call(read=0, write=12000))
    assert result.get_message("cache-collapse").startswith("cache reads 12,000 -> 0 tokens")


def test_one_test_losing_its_reads_is_a_collapse(gate):
    gate.update(build_session({"test_a": build_call(), "test_b": build_call()}))
    result = gate.check(build_session({"test_a": build_call(), "test_b": build_call(read=0)}))
    assert result.failures[0]["tests"] == ["test_it.py::test_b"]


def test_changed_setting_is_the_only_cause(gate):
    after = build_call(output=900, settings={"output_config": {"effort": "max"}})
    message = gate.compare(build_call(), after).get_message("output-share")
    assert message.endswith("(232 -> 900 tokens). effort default -> max.")


def test_dated_model_id_equals_its_alias(gate):
    result = gate.compare(
        build_call(model="claude-haiku-4-5-20251001"), build_call(model="claude-haiku-4-5")
    )
    assert "passed: no change" in result.output


@pytest.mark.parametrize(("tokens", "passes"), [(19, True), (20, False)])
def test_increase_under_ten_tokens_per_call_passes(gate, tokens, passes):
    tiny = {"read": 0, "output": 1}
    assert gate.compare(build_call(10, **tiny), build_call(tokens, **tiny)).passed == passes


def test_ten_token_allowance_covers_neither_a_higher_rate_nor_one_call_of_many(gate):
    tiny = {"read": 0, "output": 1}
    before = build_call(10, **tiny)
    assert not gate.compare(before, build_call(10, **tiny, model="claude-fable-5")).passed
    others = [build_call(10, **tiny, question=index) for index in range(20)]
    assert not gate.compare([before, *others], [build_call(100, **tiny), *others]).passed


@pytest.mark.parametrize(("floor", "severity"), [(99, "fail"), (101, "warn")])
def test_increase_under_the_monthly_floor_only_warns(gate, floor, severity):
    gate.configure(f"floor-monthly-usd = {floor}\n[features.reply]\nmonthly-runs = 20_000")
    result = gate.compare(build_call(), build_call(input=2842))
    assert result.get_rules(severity) == {"category-cost"}


def test_monthly_floor_requires_monthly_runs(gate):
    gate.configure("floor-monthly-usd = 1000")
    assert not gate.compare(build_call(), build_call(input=2842)).passed


def test_test_only_feature_is_listed_and_never_fails(gate):
    gate.configure("[features.reply]\ntest-only = true\nmax-usd = 0.001")
    result = gate.compare(build_call(), build_call(input=9999))
    assert result.passed
    assert "only test-only features changed" in result.output
    assert {"budget", "category-cost"} <= result.get_rules("warn")


@pytest.mark.parametrize(("budget", "severity"), [("", "warn"), ("max-usd = 1", "fail")])
def test_unmatched_tests_pattern_is_reported(gate, budget, severity):
    gate.configure(f"[features.other]\ntests = ['tests/gone']\n{budget}")
    (finding,) = gate.compare(build_call(), build_call()).findings
    assert finding["severity"] == severity
    assert "pattern tests/gone matches no test" in finding["message"]
    assert gate.check(build_session({"test_a": build_call()}, filtered=True)).findings == []


def test_change_from_unpriced_to_priced_model_fails(gate):
    assert gate.compare(build_call(model="acme"), build_call()).get_rules() == {"category-cost"}


def test_price_change_causes_no_finding(gate):
    gate.update(build_session({"test_a": build_call()}))
    gate.configure("[prices.claude-opus-5]\noutput = 250")
    assert gate.check(build_session({"test_a": build_call()})).findings == []


def test_known_unpriced_model_is_gated_on_counts(gate):
    unchanged = gate.compare(build_call(model="acme"), build_call(model="acme"))
    assert (unchanged.get_rules(), unchanged.get_rules("warn")) == (set(), {"unpriced"})
    increased = gate.compare(build_call(model="acme"), build_call(model="acme", output=900))
    assert increased.get_rules() == {"category-cost", "output-share"}
    assert "$" not in increased.get_message("category-cost")


def test_unpriced_call_does_not_hide_a_more_expensive_model(gate):
    unpriced = build_call(model="acme")
    result = gate.compare([build_call(), unpriced], [build_call(model="claude-fable-5"), unpriced])
    assert result.get_rules() == {"category-cost"}


def test_newly_reported_usage_is_not_an_increase(gate):
    assert gate.compare(build_timed_out_call(build_call()), build_call()).passed


def test_settings_override_thresholds_and_severities(gate):
    gate.configure("tolerance = 0.5\n[features.reply.rules]\noutput-share = 'warn'")
    result = gate.compare(build_call(), build_call(output=340))
    assert (result.get_rules(), result.get_rules("warn")) == (set(), {"output-share"})


@pytest.mark.parametrize(
    ("setting", "expected_text"),
    [
        ("max-usd = 0.02", "$0.02101, over max-usd $0.02"),
        ("max-usd = 0.0210099", "by <$0.00001"),
        ("min-cache-hit-rate = 0.867", "86.6% is under min-cache-hit-rate 86.7%"),
    ],
)
def test_budget_message_shows_the_excess(gate, setting, expected_text):
    gate.configure(f"[features.reply]\n{setting}")
    assert expected_text in gate.compare(build_call(), build_call()).get_message("budget")


def test_subset_is_within_budget_if_the_whole_feature_is(gate):
    gate.configure("[features.reply]\nmax-usd = 0.03")
    expensive = {"test_expensive": build_call(output=800)}
    gate.update(build_session({"test_cheap": build_call(), **expensive}))
    assert gate.check(build_session(expensive, not_run=["test_cheap"])).passed
