import gzip
import json
from pathlib import Path

import pytest

from support.usage_files import (
    build_anthropic_row,
    build_openai_row,
    build_spend_log_row,
    write_file,
    write_json_lines,
)

USAGE = build_spend_log_row()["metadata"]["usage_object"]


@pytest.fixture
def price_rows(run_price):
    def get_total(*rows):
        result = run_price(write_json_lines("rows.jsonl", *rows), "--json")
        assert (result.exit_code, result.stderr) == (0, "")
        return result.json["total"]

    return get_total


@pytest.mark.parametrize(
    "rows",
    [
        [build_spend_log_row()],
        [{"data": [build_spend_log_row()], "total": 1}],
        [build_spend_log_row(metadata=json.dumps({"usage_object": USAGE}))],
        [build_spend_log_row(metadata={"additional_usage_values": USAGE})],
        [build_spend_log_row(metadata={}, response={"usage": USAGE})],
        [build_spend_log_row(), build_spend_log_row()],
        [
            build_spend_log_row(),
            build_spend_log_row("r1_cache_hit", cache_hit="True"),
            build_spend_log_row("r2", cache_hit=True),
        ],
        [
            build_spend_log_row(),
            build_spend_log_row(
                "r2", spend=0, prompt_tokens=0, completion_tokens=0, total_tokens=0
            ),
        ],
    ],
)
def test_spend_log_counts_each_call_to_a_provider(price_rows, rows):
    result_json = price_rows(*rows)
    assert (result_json["calls"], result_json["total_usd"]) == (1, "0.015625")


def test_spend_log_is_priced_at_provider_rates(price_rows):
    row = build_spend_log_row(
        model="bedrock/us.anthropic.claude-opus-5", custom_llm_provider="bedrock"
    )
    assert price_rows(row)["total_usd"] == "0.0171875"


@pytest.mark.parametrize(
    ("spend", "exit_code"), [(0.015625, 2), (0.043, 2), (0.045, 0), (0.055, 0)]
)
def test_spend_log_without_cache_counts_must_agree_with_its_spend(run_price, spend, exit_code):
    assert (
        run_price(
            write_json_lines("a.jsonl", build_spend_log_row(metadata=None, spend=spend))
        ).exit_code
        == exit_code
    )


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"team_id": "triage"}, "team_id"),
        ({"request_tags": '["triage", "User-Agent: x"]'}, "request_tags"),
        ({"request_tags": ["env:live", "feature:triage"]}, "feature"),
        ({"metadata": {"usage_object": USAGE, "requester": {"feature": "triage"}}}, "feature"),
        ({"metadata": json.dumps({"usage_object": USAGE, "job": "triage"})}, "metadata.job"),
    ],
)
def test_feature_key_is_found_in_columns_tags_and_metadata(run_price, fields, key):
    write_json_lines("a.jsonl", build_spend_log_row(**fields))
    assert list(run_price("a.jsonl", "--feature-key", key, "--json").json["features"]) == ["triage"]


@pytest.mark.parametrize(
    ("row", "expected_usd"),
    [
        (build_anthropic_row(), "0.015625"),
        (build_anthropic_row(service_tier="batch"), "0.0078125"),
        (build_anthropic_row(server_tool_use={"web_search_requests": 2}), "0.035625"),
        (build_anthropic_row(cache_creation={"ephemeral_1h_input_tokens": 900}), "0.019"),
        (build_anthropic_row(model=None), None),
        (build_openai_row(), "0.625"),
        (build_openai_row(batch=True), "0.317"),
        (build_openai_row(service_tier="flex"), "0.317"),
        (build_openai_row(model=None), None),
    ],
)
def test_rows_cost_the_same_alone_and_in_pages(price_rows, row, expected_usd):
    page = {"data": [{"results": []}, {"results": [row]}], "has_more": False}
    assert price_rows(row)["total_usd"] == price_rows(page)["total_usd"] == expected_usd


def test_openai_categories_are_disjoint(price_rows):
    parts = {
        "input_cache_write_tokens": 5000,
        "input_cache_write_12h_tokens": 2000,
        "input_uncached_tokens": 95_000,
        "input_text_tokens": 94_000,
        "input_audio_tokens": 1000,
        "input_cached_audio_tokens": 500,
    }
    result_json = price_rows(build_openai_row(**parts))
    assert result_json["calls"] == 200
    assert result_json["counts"] == {
        **{"input": 94_000, "input_audio": 1000, "cache_read": 899_500, "cache_read_audio": 500},
        **{"cache_write_30m": 3000, "cache_write_12h": 2000, "output": 10_000},
    }


@pytest.mark.parametrize(
    ("window", "expected_usd"),
    [(None, "3"), ("0-200k", "3"), ("≤ 200k", "3"), ("200k-1M", "15"), ("> 200k", "15")],
)
def test_only_a_stated_window_selects_long_context_rates(price_rows, window, expected_usd):
    counts = {"cache_read_input_tokens": 0, "cache_creation": None, "output_tokens": 0}
    row = build_anthropic_row(model="claude-haiku-5-5", uncached_input_tokens=30_000_000, **counts)
    assert price_rows(row | {"context_window": window})["total_usd"] == expected_usd


def test_aggregate_size_does_not_select_what_if_rates(run_price):
    write_json_lines("a.jsonl", build_openai_row(num_model_requests=1))
    result_json = run_price("a.jsonl", "--model", "claude-haiku-5-5", "--json").json
    assert result_json["actual"]["total"]["total_usd"] == "0.625"
    # The standard rates give $0.024 for the original counts, and the new tokenizer has 40% more.
    assert float(result_json["total"]["total_usd"]) == pytest.approx(0.024 * 1.4, rel=0.04)


def test_rows_without_call_count_give_lower_bound(run_price):
    assert (
        "for at least 2 calls"
        in run_price(write_json_lines("a.jsonl", *[build_anthropic_row()] * 2)).text
    )
    assert (
        "for 70 calls"
        in run_price(write_json_lines("a.jsonl", build_anthropic_row(requests=70))).text
    )


def build_report_page(**outputs):
    """Return a page with one bucket for each keyword, such as `day3=output_tokens`."""
    buckets = [
        {
            "starting_at": f"2027-01-0{day[3]}T00:00:00Z",
            "results": [build_anthropic_row(output_tokens=n)],
        }
        for day, n in outputs.items()
    ]
    return {"data": buckets}


@pytest.mark.parametrize("in_one_file", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "output"),
    [
        (build_report_page(day1=1, day2=20), build_report_page(day2=20, day3=300), 321),
        # The first page was fetched before its last day ended.
        (build_report_page(day1=1, day2=10), build_report_page(day2=20, day3=300), 321),
        # A completed day's usage cannot grow, so these are two accounts.
        (build_report_page(day1=1, day2=20), build_report_page(day1=300), 321),
    ],
)
def test_overlapping_pages_count_once(run_price, first, second, output, in_one_file):
    for pages in ((first, second), (second, first)):
        parts = [pages] if in_one_file else [[page] for page in pages]
        files = [write_json_lines(f"{number}.jsonl", *part) for number, part in enumerate(parts)]
        assert run_price(*files, "--json").json["total"]["counts"]["output"] == output


def test_equal_rows_of_two_workspaces_both_count(price_rows):
    rows = [build_openai_row(start_time=1798761600, project_id=name) for name in "aab"]
    assert price_rows(*rows)["calls"] == 400


HEADER = (
    "usage_date_utc,model_version,workspace,usage_type,context_window,usage_input_tokens_no_cache,"
    "usage_input_tokens_cache_write_5m,usage_input_tokens_cache_write_1h,"
    "usage_input_tokens_cache_read,usage_output_tokens,web_search_count,speed"
)
ROW = "2027-01-01,claude-opus-5,Desk,standard,≤ 200k,105,7345,0,7123,6039,1,"
CONSOLE_CSV = f"{HEADER}\n{ROW}\n"
SEMICOLON_CSV = CONSOLE_CSV.replace(",", ";")


@pytest.mark.parametrize(
    "content",
    [
        CONSOLE_CSV.encode(),
        gzip.compress(CONSOLE_CSV.encode(), mtime=0),
        CONSOLE_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CONSOLE_CSV.replace("\n", "\r").encode("cp1252", "replace"),
        CONSOLE_CSV.replace(",", "\t").encode("utf-16"),
        CONSOLE_CSV.replace("7345", '"7,345"').replace("105", "1.050E+02").encode(),
        CONSOLE_CSV.replace(",0,", ",-,").replace("1,\n", "1\n").encode(),
        (CONSOLE_CSV * 2).encode(),
        f"sep=;\n{SEMICOLON_CSV}".replace("7345", "7.345").replace("7123", "7\xa0123,0").encode(),
        f"Tokens by day,,\n\n{HEADER.upper().replace('_', ' ')}\n,,,\n{ROW}\n".encode(),
        f"{CONSOLE_CSV}Total,,,,,105,7345,0,7123,6039,1,\n{HEADER}\nExported on Monday\n".encode(),
    ],
)
def test_console_csv_variants_are_read(run_price, content):
    Path("Usage.CSV").write_bytes(content)
    result = run_price("Usage.CSV", "--feature-key", "workspace", "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.json["features"]["Desk"] == result.json["total"]
    assert result.json["total"]["total_usd"] == "0.21096775"


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (CONSOLE_CSV.replace("7345", "7.35E+03"), "line 2: usage_input_tokens_cache_write_5m is"),
        (CONSOLE_CSV.replace("7345", "7.000"), "'7.000', which is not an unambiguous integer"),
        (SEMICOLON_CSV.replace("7345", "7,000"), "'7,000', which is not an unambiguous integer"),
        (CONSOLE_CSV.replace("7123", ""), "line 2: usage_input_tokens_cache_read is empty"),
        (CONSOLE_CSV.replace("6039", " "), "line 2: usage_output_tokens is empty"),
        (CONSOLE_CSV.replace("7345", "#####"), "not an unambiguous integer"),
        (CONSOLE_CSV.replace("Desk", "Desk, the") + "x", "line 2: "),
        (CONSOLE_CSV[:-15], "line 2: it has 8 cells"),
        (CONSOLE_CSV.replace("usage_output_tokens", "notes"), "lacks usage_output_tokens"),
        (CONSOLE_CSV.replace("write_1h", "write_5m"), "two columns"),
        ("usage_date_utc,model,cost_usd\n2027-01-01,Opus,3.20\n", "no column of token counts"),
        ("model,input_tokens,output_tokens\ngpt-4o,12,10\n", "unsupported layout"),
    ],
)
def test_invalid_csv_error_names_the_cause(run_price, content, expected_error):
    result = run_price(write_file("usage.csv", content))
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected_error in result.stderr


def test_openai_csv_needs_no_extension(run_price):
    export = (
        "start_time,num_model_requests,model,batch,input_tokens,output_tokens,input_cached_tokens\n"
        "1798761600,,,,,,\n"
        "1798848000,200.0,gpt-5.4,FALSE,1000000.0,10000.0,900000.0\n"
        "1798848000,200.0,gpt-5.4,True,1000000.0,10000.0,900000.0\n"
    )
    total = run_price(write_file("export", export), "--json").json["total"]
    assert (total["calls"], total["total_usd"]) == (400, "0.942")


@pytest.mark.parametrize(
    ("turn", "calls", "expected_usd"),
    [({"requests": 20}, 20, "0.02"), ({"type": "turn.completed"}, 1, "0.02"), ({}, 1, "0.1")],
)
def test_agent_turn_is_an_aggregate(price_rows, turn, calls, expected_usd):
    usage = {"input_tokens": 200_000, "output_tokens": 0}
    result_json = price_rows({"model": "claude-haiku-5-5", "usage": usage} | turn)
    assert (result_json["calls"], result_json["total_usd"]) == (calls, expected_usd)
