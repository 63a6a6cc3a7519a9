import pytest

from support.usage_files import (
    WEB_SEARCH_MESSAGE,
    build_anthropic_row,
    build_message,
    write_cassette,
    write_json_lines,
)


@pytest.mark.parametrize(
    ("options", "expected_usd"),
    [
        ("--model claude-sonnet-5", "0.0903871"),
        ("--batch", "0.110483875"),
        ("--ttl 1h", "0.2385115"),
        ("--ttl 5m", "0.21096775"),
        ("--output-scale 0.5", "0.13548025"),
        ("--output-scale 0", "0.05999275"),
        ("--model claude-sonnet-5 --batch --ttl 1h --output-scale 2", "0.0858973"),
        ("--model acme-new", None),
    ],
)
def test_what_if_cost_is_reported_with_actual_cost(run_price, options, expected_usd):
    report = run_price(
        write_cassette("a.yaml", WEB_SEARCH_MESSAGE), "--json", *options.split()
    ).json
    assert report["total"]["total_usd"] == report["files"]["a.yaml"]["total_usd"] == expected_usd
    assert report["actual"]["total"]["total_usd"] == "0.21096775"


@pytest.mark.parametrize(
    ("source", "target", "expected_ratio"),
    [
        ("claude-sonnet-4-6", "claude-opus-5", 1.3),
        ("claude-opus-5", "claude-haiku-4-5", 1 / 1.3),
        ("gpt-4o", "claude-opus-5", 1.4),
        ("claude-sonnet-4-6", "claude-haiku-4-5", 1),
        ("gpt-4o", "gpt-5", 1),
    ],
)
def test_token_counts_are_rescaled_across_tokenizers(run_price, source, target, expected_ratio):
    searches = {"web_search_requests": 10}
    write_json_lines(
        "a.json", build_message(1000, 9000, 0, 500, model=source, server_tool_use=searches)
    )
    report = run_price("a.json", "--model", target, "--json").json
    counts = report["total"]["counts"]
    assert counts.pop("web_search") == 10
    tokens = {"input": 1000, "cache_read": 9000, "output": 500}
    expected_counts = {category: count * expected_ratio for category, count in tokens.items()}
    assert counts == pytest.approx(expected_counts, rel=0 if expected_ratio == 1 else 0.04)
    assert ("are rescaled" in str(report["notes"])) == (expected_ratio != 1)
    assert "output length" in str(report["notes"])


def test_model_of_another_provider_is_priced(run_price):
    write_cassette("a.yaml", build_message(1000, 0, 0, 100, inference_geo="us"))
    total = run_price("a.yaml", "--model", "gpt-4o", "--json").json["total"]
    expected_usd = (total["counts"]["input"] * 2.5 + total["counts"]["output"] * 10) / 10**6
    assert float(total["total_usd"]) == pytest.approx(expected_usd)


def test_long_context_rates_are_chosen_call_by_call(run_price):
    write_json_lines(
        "a.jsonl", build_message(100_000, 0, 0, 1000), build_message(100_001, 0, 0, 1000)
    )
    total = run_price("a.jsonl", "--model", "claude-haiku-5-5", "--json").json["total"]
    assert total["total_usd"] == "0.0630005"


@pytest.mark.parametrize(("ttl", "reads"), [("5m", "1 read."), ("1h", "2 reads.")])
def test_ttl_option_converts_writes_and_reports_break_even(run_price, ttl, reads):
    split = {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 4000}
    write_json_lines("a.json", build_message(write=5000, cache_creation=split))
    counts = run_price("a.json", "--ttl", ttl, "--json").json["total"]["counts"]
    assert counts == {f"cache_write_{ttl}": 5000}
    assert f"pays for itself after {reads}" in run_price("a.json", "--ttl", ttl).text


def test_batch_has_no_fast_mode(run_price):
    write_json_lines("a.json", build_message(1000, speed="fast"))
    report = run_price("a.json", "--batch", "--json").json
    assert (report["actual"]["total"]["total_usd"], report["total"]["total_usd"]) == (
        "0.01",
        "0.0025",
    )


def test_invoice_is_compared_with_the_actual_cost(run_price):
    write_json_lines("a.json", build_message(200_000_000))
    assert "over billed $1,250.00 is 0.8000" in run_price("a.json", "--invoice", "$1,250").text
    invoice = run_price("a.json", "--invoice", "1250", "--batch", "--json").json["invoice"]
    assert invoice == {"usd": "1250", "ratio": "0.800000"}


def test_unknown_cost_has_no_ratio(run_price):
    write_json_lines("a.json", build_message(1000, model="acme-new"))
    assert run_price("a.json", "--invoice", "5", "--json").json["invoice"]["ratio"] is None


@pytest.mark.parametrize(
    "option",
    ["--invoice=0", "--invoice=1,50", "--output-scale=-1", "--output-scale=nan", "--ttl=2h"],
)
def test_invalid_option_value_is_a_usage_error(run_price, option):
    with pytest.raises(SystemExit, match="2"):
        run_price("a.json", option)


def test_model_option_drops_unsupported_speed(run_price):
    write_json_lines("a.json", build_message(1000, speed="fast"))
    text = run_price("a.json", "--model", "claude-sonnet-5").text
    assert "$0.002 for 1 call on claude-sonnet-5, against an actual $0.01" in text
    assert "standard rates apply" in text


@pytest.mark.parametrize(("route", "expected_usd"), [("global", "0.002"), ("us", "0.0022")])
def test_another_model_keeps_the_route_on_bedrock(run_price, route, expected_usd):
    host = "https://bedrock-runtime.us-east-1.amazonaws.com"
    url = f"{host}/model/{route}.anthropic.claude-opus-5/invoke"
    write_cassette("a.yaml", build_message(1000), url=url)
    report = run_price("a.yaml", "--model", "claude-sonnet-5", "--json").json
    assert report["total"]["total_usd"] == expected_usd


@pytest.mark.parametrize(
    ("model", "expected_costs"),
    [
        ("claude-sonnet-5", {"claude-sonnet-5": "0.002", "text-embedding-3-small": "0.02"}),
        ("text-embedding-3-large", {"claude-opus-5": "0.005", "text-embedding-3-large": "0.13"}),
    ],
)
def test_embedding_and_chat_models_are_not_substituted(run_price, model, expected_costs):
    usage = {"prompt_tokens": 10**6, "total_tokens": 10**6}
    write_json_lines(
        "a.jsonl", build_message(1000), {"model": "text-embedding-3-small", "usage": usage}
    )
    report = run_price("a.jsonl", "--model", model, "--by", "model", "--json").json
    assert {
        name: totals["total_usd"] for name, totals in report["models"].items()
    } == expected_costs
    assert sum("is an embedding model" in note for note in report["notes"]) == 1


@pytest.mark.parametrize(
    ("source", "target", "read", "write", "expected_counts"),
    [
        ("claude-sonnet-4-6", "claude-haiku-4-5", 4095, 0, {"input": 4105}),
        ("claude-sonnet-4-6", "claude-haiku-4-5", 4096, 0, {"input": 10, "cache_read": 4096}),
        ("claude-sonnet-4-6", "claude-haiku-4-5", 2000, 500, {"input": 2510}),
        (
            "claude-sonnet-4-6",
            "claude-haiku-4-5",
            2000,
            3000,
            {"input": 10, "cache_write_5m": 5000},
        ),
        # 5,000 tokens of the newer tokenizer are under 4,096 of the older one.
        ("claude-opus-5", "claude-haiku-4-5", 5000, 0, {"input": 3908}),
        ("gpt-4o", "gemini-3.5-flash", 3000, 0, {"input": 3100}),
        ("gpt-5.6-sol", "gpt-4o", 3000, 500, {"input": 510, "cache_read": 3000}),
        ("gpt-5.6-sol", "gpt-4", 3000, 500, {"input": 3580}),
        (None, "claude-haiku-4-5", 2000, 0, {"input": 10, "cache_read": 2000}),
    ],
)
def test_model_option_applies_its_cache_rules(
    run_price, source, target, read, write, expected_counts
):
    write_json_lines("a.json", build_message(10, read, write, model=source))
    report = run_price("a.json", "--model", target, "--json").json
    assert report["total"]["counts"] == pytest.approx(expected_counts, rel=0.03)


def test_model_option_converts_a_ttl_that_the_model_lacks(run_price):
    message = build_message(write=5000, cache_creation={"ephemeral_1h_input_tokens": 5000})
    report = run_price(write_json_lines("a.json", message), "--model", "gpt-5.6-sol", "--json").json
    assert list(report["total"]["usd"]) == ["cache_write_12h"]


@pytest.mark.parametrize(("call_count", "expected_reads"), [(1, 9000), (None, 9000), (3, None)])
def test_cache_minimum_applies_to_the_mean_call_of_a_report_row(
    run_price, call_count, expected_reads
):
    write_json_lines("a.json", build_anthropic_row(requests=call_count, model="claude-sonnet-4-6"))
    report = run_price("a.json", "--model", "claude-haiku-4-5", "--json").json
    assert report["total"]["counts"].get("cache_read") == expected_reads
    assert ("cache minimum of 4,096" in str(report["notes"])) == (call_count != 1)
