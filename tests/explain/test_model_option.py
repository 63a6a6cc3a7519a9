"""`llm-cost explain --model` must predict the baseline that the same requests have on the model."""

import json
import random
from functools import partial

import pytest

from llm_cost_baseline.cli import main
from llm_cost_baseline.explain.size_conversion import convert_hidden_tokens, convert_part_tokens
from llm_cost_baseline.providers import parse_request
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import FeatureRun
from llm_cost_baseline.records.request import Part
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from llm_cost_baseline.store.baseline_writer import format_baseline
from support.explain import ParsedPage, build_call, format_volume_settings
from support.fake_provider import generate_prose
from support.fake_provider.tokenizer import WORDS

MODELS = ["claude-haiku-4-5", "claude-opus-5", "gpt-4.1", "gpt-5.6-sol", "gemini-2.5-flash"]
VOLUME = format_volume_settings(a=10**6)


def build_agent_run(model, customer, has_marker=True):
    """Return two turns with a tool and a 2,000-word system prompt, in the format of `model`."""
    system, question = generate_prose(2000, seed=1), generate_prose(60, seed=customer + 2)
    schema = {"type": "object", "properties": {"order": {"type": "string"}}}
    tool = {"name": "find_order", "description": generate_prose(40)}
    turns = [
        {"role": "user", "content": question},
        {"role": "assistant", "content": generate_prose(30, seed=customer + 20)},
        {"role": "user", "content": generate_prose(20, seed=customer + 40)},
    ]
    if "gpt" in model:
        head = [{"role": "system", "content": system}]
        fields = {"tools": [{"type": "function", "function": tool | {"parameters": schema}}]}
    else:
        marker = {"cache_control": {"type": "ephemeral"}} if has_marker else {}
        head, blocks = [], [{"type": "text", "text": system} | marker]
        fields = {"system": blocks, "tools": [tool | {"input_schema": schema}], "max_tokens": 500}
    return [{"model": model, "messages": head + turns[:end]} | fields for end in (1, 3)]


@pytest.mark.parametrize(
    ("models", "has_marker", "tolerance"),
    [
        # The fake has one hidden tool prompt, where these models differ by 140 tokens.
        (["claude-sonnet-4-5", "claude-haiku-4-5", "claude-opus-5"], True, 0.1),
        # The fake counts text alike on both, and real bills show 10% more tokens on Claude.
        (["gpt-4.1", "claude-sonnet-4-5"], False, 0.15),
    ],
)
def test_prediction_matches_a_recording_on_the_model(
    record_baseline, run_explain, models, has_marker, tolerance
):
    recorded, predicted = {}, {}
    for source in models:
        record_baseline(partial(build_agent_run, source, has_marker=has_marker), volume=30_000)
        recorded[source] = float(run_explain("--json")["monthly_usd"])
        for target in models:
            document = run_explain("--json", "--model", target)
            assert float(document["actual"]["monthly_usd"]) == recorded[source]
            predicted[source, target] = float(document["monthly_usd"])
    expected = {pair: recorded[pair[1]] for pair in predicted}
    assert predicted == pytest.approx(expected, rel=tolerance)
    assert {model: predicted[model, model] for model in models} == recorded


def generate_english(word_count, seed=0):
    """Return filler with the word lengths of English, where `generate_prose` has longer ones."""
    weights = [1 / len(word) ** 1.5 for word in WORDS]
    return " ".join(random.Random(seed).choices(WORDS, weights, k=word_count))


def fingerprint_random_request(seed, model):
    rng = random.Random(seed)
    fields = {
        f"field_{index}": {"type": "string", "description": generate_english(rng.randint(1, 20))}
        for index in range(rng.randint(1, 12))
    }
    rows = [
        {"id": rng.randrange(10**5), "note": generate_english(rng.randint(1, 9))} for _ in fields
    ]
    function = {"name": "search", "parameters": {"type": "object", "properties": fields}}
    call = {"name": "search", "arguments": json.dumps({"query": generate_english(5)})}
    body = {
        "model": model,
        "tools": [{"type": "function", "function": function}],
        "tool_choice": rng.choice(["auto", "required"]),
        "messages": [
            {"role": "system", "content": generate_english(rng.randint(100, 900), seed)},
            {"role": "user", "content": generate_english(rng.randint(5, 90), seed + 1)},
            {
                "role": "assistant",
                "tool_calls": [{"id": "a", "type": "function", "function": call}],
            },
            {"role": "tool", "tool_call_id": "a", "content": json.dumps(rows)},
        ],
    }
    parsed = parse_request("http://127.0.0.1/v1/chat/completions", json.dumps(body).encode())
    return RequestFingerprinter().fingerprint_request(parsed).request


@pytest.mark.parametrize("seed", range(8))
def test_converted_size_is_close_to_the_size_from_the_text(seed):
    requests = {model: fingerprint_random_request(seed, model) for model in MODELS}
    for source, request in requests.items():
        for target, expected in requests.items():
            assert convert_hidden_tokens(request, source, target) == expected.hidden_token_count
            size = sum(convert_part_tokens(part, source, target) for part in request.parts)
            assert size == pytest.approx(sum(p.token_count for p in expected.parts), rel=0.08)


def test_schema_that_the_source_does_not_bill_is_sized_by_its_words():
    schema = Part("schema", "output schema", "0", token_count=0, word_count=200)
    assert convert_part_tokens(schema, "gemini-2.5-flash", "gpt-4.1") > 200
    assert convert_part_tokens(schema._replace(token_count=300), "gpt-4.1", "gemini-3-pro") == 0


def test_image_follows_the_image_rules_of_the_model():
    image = Part("image", "user image", "0", token_count=765, word_count=5)
    assert convert_part_tokens(image, "gpt-4o", "gpt-4o-mini") == pytest.approx(25_501)


@pytest.mark.parametrize(
    ("model", "system_tokens", "expected_category"),
    [
        ("claude-haiku-4-5", 4095, "input"),
        ("claude-haiku-4-5", 4096, "cache_read"),
        ("claude-opus-5", 2000, "cache_read"),
        ("gpt-5.6-sol", 2000, "cache_read"),
        ("gemini-2.5-flash", 1500, "input"),
        ("gemini-2.5-flash", 3000, "cache_read"),
    ],
)
def test_cache_minimum_of_the_model_applies(
    write_baseline, run_explain, model, system_tokens, expected_category
):
    write_baseline({"a": [build_call(system=system_tokens, model="claude-sonnet-4-6")]}, VOLUME)
    document = run_explain("--json", "--model", model)
    parts = {part["part"]: part["usd"] for part in document["features"]["a"]["parts"]}
    assert list(parts["system[0]"]) == [expected_category]
    has_note = "cache minimum" in str(document["what_if"]["assumes"])
    assert has_note == (expected_category == "input")


def test_automatic_cache_needs_a_marker_on_claude(write_baseline, run_explain):
    call = build_call(model="gpt-4.1")
    request = call.request._replace(caching="automatic", breakpoints=())
    write_baseline({"a": [call._replace(request=request)]}, VOLUME)
    document = run_explain("--json", "--model", "claude-sonnet-4-6")
    assert set(document["features"]["a"]["categories"]) == {"input", "output"}
    assert document["savings"][0]["actions"] == ["mark"]
    assert "caches only at markers" in str(document["what_if"]["assumes"])


@pytest.mark.parametrize(
    ("model", "has_expiry"), [("gpt-4o", True), ("gpt-5.6-sol", False), ("claude-opus-4-6", False)]
)
def test_long_ttl_is_kept_only_on_a_model_with_markers(
    write_baseline, run_explain, model, has_expiry
):
    call = build_call(system=9000)
    request = call.request._replace(breakpoints=((1, "1h"),), settings=(("ttl", "1h"),))
    write_baseline({"a": [call._replace(request=request)]}, format_volume_settings(a=10_000))
    categories = run_explain("--json", "--model", model)["features"]["a"]["categories"]
    assert ("expired cache" in categories) == has_expiry


def test_input_outside_the_request_and_calls_without_requests_are_converted(
    write_baseline, run_explain
):
    calls = [
        build_call(model="claude-sonnet-4-6", more={"input": 10_000}, **fields)
        for fields in ({}, {"request": None})
    ]
    unmarked = calls[0].request._replace(settings=(("server_tools", "web_search"),))
    write_baseline({"a": [calls[0]._replace(request=unmarked)], "b": calls[1:]})
    for feature in run_explain("--json", "--model", "claude-opus-5")["features"].values():
        tokens = sum(part["tokens"] for part in feature["parts"])
        assert tokens == pytest.approx(12_050 * 1.3, rel=0.04)


def test_embedding_calls_keep_their_model(write_baseline, run_explain):
    write_baseline({"a": [build_call(model="text-embedding-3-small", system=0, output=0)]}, VOLUME)
    document = run_explain("--json", "--model", "claude-opus-5")
    assert document["monthly_usd"] == document["actual"]["monthly_usd"]
    assert "keep their model" in str(document["what_if"]["assumes"])


def test_alias_has_the_sizes_and_cache_rules_of_its_model(write_baseline, run_explain):
    write_baseline({"a": [build_call()]}, f'aliases = {{ fast = "claude-haiku-4-5" }}\n{VOLUME}')
    alias, model = (run_explain("--json", "--model", name) for name in ("fast", "claude-haiku-4-5"))
    assert alias["features"] == model["features"]


def test_unpriced_source_is_priced_on_the_model(write_baseline, run_explain):
    write_baseline({"a": [build_call(model="acme-new")]}, VOLUME)
    document = run_explain("--json", "--model", "claude-opus-5")
    assert document["actual"]["monthly_usd"] is None
    assert float(document["monthly_usd"]) > 0


def test_every_output_names_the_model_and_the_assumed_output(write_baseline, run_explain, gate):
    write_baseline({"a": [build_call()], "b": [build_call()]}, VOLUME)
    terminal_text = run_explain("--model", "claude-sonnet-5", "--html", "page.html")
    for text in (terminal_text, ParsedPage(gate.root / "page.html").text):
        assert "LLM cost on claude-sonnet-5" in text
        assert "$1,100 a month for 1 feature, against $2,750 now (-60%)" in text
        assert "Output length is assumed" in text
    document = run_explain("b", "--model", "claude-sonnet-5", "--json")
    assert document["what_if"]["assumes"][0].startswith("Output length is assumed")
    assert list(document["actual"]["features"]) == ["b"]


@pytest.mark.parametrize(
    ("model", "expected_error"),
    [
        ("acme-new", '--model: no price for "acme-new"'),
        ("claude-haku-4-5", "Did you mean 'claude-haiku-4-5'?"),
        ("", "--model needs a model id"),
    ],
)
def test_model_without_a_price_exits_2(write_baseline, capsys, model, expected_error):
    write_baseline({"a": [build_call()]})
    assert main(["explain", "--model", model]) == 2
    assert expected_error in capsys.readouterr().err


def test_token_settings_are_rescaled_for_the_model(write_baseline, run_explain):
    call = build_call(model="claude-sonnet-4-6", output=0, is_size_only=True, origin="mocked")
    write_baseline({"a": [call]}, f"{VOLUME}output-tokens = 1000\nextra-input-tokens = 5000")
    parts = run_explain("--json", "--model", "claude-opus-5")["features"]["a"]["parts"]
    tokens = {part["part"]: part["tokens"] for part in parts}
    assert tokens["response"] == pytest.approx(1300, rel=0.04)
    assert tokens["extra tokens setting"] == pytest.approx(6500, rel=0.04)


def test_fixture_row_is_converted_apart_from_its_feature(gate, run_explain):
    runs = {
        "t.py::test": FeatureRun((build_call(),)),
        "t.py::fixture": FeatureRun((build_call(system=9000),), is_fixture_scoped=True),
    }
    gate.path.write_text(format_baseline(Baseline({"a": runs})))
    gate.configure(VOLUME)
    document = run_explain("a", "--json", "--model", "claude-sonnet-5")
    assert (
        list(document["features"]) == list(document["actual"]["features"]) == ["a", "a (fixtures)"]
    )
    assert document["monthly_usd"] == "1100"
