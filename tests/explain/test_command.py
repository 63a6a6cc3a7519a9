"""The text, JSON and HTML output of `llm-cost explain`."""

import random
from decimal import Decimal

import pytest

from llm_cost_baseline.cli import main
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call, FeatureRun
from llm_cost_baseline.records.request import Request
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.store.baseline_writer import format_baseline
from support.explain import ParsedPage, build_call, build_part, format_volume_settings
from support.git import commit_all, run_git

HOSTILE_NAME = '"><script>alert(1)</script> `x` $summary &amp; \x1b[2J\x1f'


def test_features_are_ranked_and_split_by_part_and_category(write_baseline, run_explain):
    write_baseline(
        {"a": [build_call(0), build_call(1)], "b": [build_call()], "c": [build_call()]},
        format_volume_settings(a=10**6, b=10**7),
    )
    document = run_explain("--json")
    assert list(document["features"]) == ["b", "a", "c"]
    assert document["monthly_usd"] == "30250"
    assert document["features"]["a"]["parts"] == [
        {"part": "response", "tokens": 50, "usd": {"output": "1250"}},
        {"part": "system[0]", "tokens": 2000, "usd": {"cache_read": "1000"}},
        {"part": "user message", "tokens": 100, "usd": {"input": "500"}},
    ]
    assert run_explain().startswith("LLM cost: $30,250 a month for 2 features. 1 feature with no")
    assert list(run_explain("a", "--json")["features"]) == ["a"]


@pytest.mark.parametrize("seed", range(10))
def test_the_parts_add_up_to_the_monthly_cost(write_baseline, run_explain, seed):
    choose = random.Random(seed).choice
    calls = [
        build_call(
            index,
            system=choose([600, 2000, 300_000]),
            question_tokens=choose([1, 77, 5000]),
            model=choose(["claude-opus-5", "claude-sonnet-4-5"]),
            sample_share=choose([1, Decimal("0.4")]),
            more=choose([{}, {"web_search": 2}, {"input": 90_000}, {"cache_write_1h": 70}]),
            **choose([{}, {}, {"request": None}]),
        )
        for index in range(6)
    ]
    settings = format_volume_settings(a=choose([10, 3000, 10**6]))
    extra_tokens = choose(["", "extra-input-tokens = 700\nextra-output-tokens = -20"])
    write_baseline({"a": calls}, settings + extra_tokens)
    feature = run_explain("--json")["features"]["a"]
    parts_usd = sum(float(usd) for part in feature["parts"] for usd in part["usd"].values())
    assert parts_usd == pytest.approx(float(feature["monthly_usd"]), rel=1e-4)
    assert sum(map(float, feature["categories"].values())) == pytest.approx(parts_usd)


def build_random_call(rng, model):
    """Return a call with random parts, token counts and cache breakpoints."""

    def build_random_part(name, is_shared):
        tokens, volatility = (
            rng.choice([0, 5, 700, 4000]),
            rng.choice(["", "", "", "clock", "text"]),
        )
        shared = tokens if is_shared and not volatility else rng.choice([0, tokens // 2])
        digest = tokens + rng.randrange(2)
        return build_part(name, digest, tokens, shared_token_count=shared, volatility=volatility)

    instruction_names = [
        "prompt_cache_key",
        "tool a",
        "tool b",
        "output schema",
        "system[0]",
        "system[1]",
    ]
    message_names = ["user message", "thinking", "call of a", "result of a", "user image"]
    instructions = [
        build_random_part(name, True) for name in instruction_names if rng.random() < 0.5
    ]
    messages = [
        build_random_part(name, rng.random() < 0.3) for name in message_names[: rng.randint(1, 5)]
    ]
    positions = range(1, len(instructions + messages) + 1)
    breakpoints = tuple((position, "5m") for position in positions if rng.random() < 0.2)[:4]
    caching = "automatic" if "gpt" in model else "marked"
    request = Request(PricingKey(model), caching, tuple(instructions), tuple(messages), breakpoints)
    counts = rng.choice([{}, {"input": 6000}, {"input": 50, "cache_read": 5000}])
    usage = Usage((LineItem(PricingKey(model), counts),), metered=bool(counts))
    return Call(usage, request=request, is_size_only=not counts)


@pytest.mark.parametrize("model", ["claude-opus-5", "gpt-4.1", "gpt-6.1-terra", "acme-new"])
def test_savings_are_positive_and_never_exceed_the_cost(gate, run_explain, model):
    rng, baseline = random.Random(model), {}
    for feature in range(40):
        calls = [build_random_call(rng, model) for _ in range(3)]
        tests = [rng.choices(calls, k=rng.randint(1, 3)) for _ in range(rng.randint(1, 3))]
        baseline[f"f{feature}"] = {f"t.py::t{n}": FeatureRun(tuple(t)) for n, t in enumerate(tests)}
    gate.path.write_text(format_baseline(Baseline(baseline)))
    gate.configure(
        format_volume_settings(**{name: rng.choice([10, 3000, 10**6]) for name in baseline})
    )
    document = run_explain("--json", "--html", "page.html")
    remaining_usd = {
        name: float(each["monthly_usd"] or 0) for name, each in document["features"].items()
    }
    assert bool(document["savings"]) == (model != "acme-new")
    for saving in document["savings"]:
        remaining_usd[saving["feature"]] -= float(saving["usd"]) * saving["in_total"]
        assert float(saving["usd"]) > 0 <= remaining_usd[saving["feature"]]


def test_cost_of_unpriced_model_is_unknown(write_baseline, run_explain, gate):
    write_baseline(
        {"a": [build_call(model="acme-new")], "b": [build_call()]},
        format_volume_settings(a=10**6, b=10**6),
    )
    document = run_explain("--json")
    assert document["monthly_usd"] is document["features"]["a"]["monthly_usd"] is None
    assert set(document["features"]["a"]["categories"].values()) == {None}
    text = run_explain("--html", "page.html")
    assert text.startswith("LLM cost: at least $2,750 a month")
    assert "a: unknown, 2,100 input tokens per test" in text
    assert "No rate for acme-new" in ParsedPage(gate.root / "page.html").text
    assert "$0.00 " not in run_explain("a")


def test_cost_of_call_without_usage_is_unknown(write_baseline, run_explain):
    unmetered_call = build_call(system=0, question_tokens=0, output=0, metered=False, request=None)
    write_baseline({"a": [unmetered_call]}, format_volume_settings(a=1000))
    assert "a: unknown" in run_explain()
    assert run_explain("--json")["monthly_usd"] is None


def test_a_test_only_feature_is_listed_and_not_counted(write_baseline, run_explain):
    settings = format_volume_settings(a=10**6, judge=10) + "test-only = true"
    write_baseline({"a": [build_call()], "judge": [build_call()]}, settings)
    document = run_explain("--json")
    assert (document["monthly_usd"], document["monthly_savings_usd"]) == ("2750", "0")
    assert "judge (test only)" in run_explain()


def test_mocked_output_is_reported_as_not_measured(write_baseline, run_explain):
    write_baseline(
        {"a": [build_call(output=0, is_size_only=True, origin="mocked")]},
        format_volume_settings(a=10**6),
    )
    assert "Output not measured" in run_explain()
    assert run_explain("--json")["features"]["a"]["output_measured"] is False


def test_a_format_1_row_is_one_part(gate, run_explain):
    row = "{model: claude-opus-5, counts: {input: 1000, output: 10}}"
    gate.path.write_text(f"format: 1\nfeatures:\n  a:\n    test_it.py::t:\n      calls: [{row}]\n")
    parts = run_explain("--json")["features"]["a"]["parts"]
    assert [part["part"] for part in parts] == ["whole prompt", "response"]


def test_empty_baseline_is_reported(write_baseline, run_explain):
    write_baseline({})
    assert "The baseline has no calls." in run_explain("--html", "page.html")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["replies"], "has no feature 'replies'. Did you mean 'reply'?"),
        (["--html", "."], "it is a directory"),
        (["--html", "llm-cost-baseline.yaml"], "is the baseline"),
        (["--baseline", "none.yaml"], "There is no baseline at"),
    ],
)
def test_invalid_argument_exits_2_with_an_error_message(
    write_baseline, capsys, arguments, expected_error
):
    write_baseline({"reply": [build_call()]})
    assert main(["explain", *arguments]) == 2
    assert expected_error in capsys.readouterr().err


def test_large_suite_is_truncated_in_terminal_and_complete_in_html(
    write_baseline, run_explain, gate
):
    write_baseline({f"feature-{n:02}": [build_call(question_tokens=100 - n)] for n in range(60)})
    text = run_explain("--html", "page.html")
    assert "feature-59" not in text
    assert "hold all 60 features" in text
    assert "feature-59" in ParsedPage(gate.root / "page.html").text


def test_the_page_shows_the_cache_and_the_history(write_baseline, run_explain, gate):
    run_git("init", "-b", "main")
    for subject, output in (("Start", 50), ("Say more", 160)):
        write_baseline({"a": [build_call(output=output)]})
        commit_all(subject)
    run_explain("--html", "out/page.html")
    text = ParsedPage(gate.root / "out" / "page.html").text
    assert "2,000 of 2,100 tokens are read from the cache, ending in system[0]." in text
    assert "2.0x over 2 commits" in text
    assert "Say more" in text


def test_page_escapes_names_and_loads_no_resources(write_baseline, run_explain, gate):
    run_git("init", "-b", "main")
    for output in (1, 2):
        tool = build_call(tool=f"tool {HOSTILE_NAME}", output=output)
        write_baseline({HOSTILE_NAME: [tool], "b": [build_call(model=HOSTILE_NAME)]})
        commit_all(HOSTILE_NAME)
    assert "\x1b" not in run_explain("--html", "page.html")
    page = ParsedPage(gate.root / "page.html")
    assert not {"script", "link", "img", "a", "iframe"} & set(page.tags)
    allowed_attributes = "lang charset http-equiv content name class style title aria-hidden open"
    assert page.attributes <= set(allowed_attributes.split())
    assert page.text.count('"><script>alert(1)</script> `x` $summary &amp; \\x1b[2J\\x1f') >= 5
    assert "url(" not in page.text


def test_the_ranking_has_no_monthly_columns_without_a_volume(write_baseline, run_explain):
    write_baseline({"a": [build_call()], "b": [build_call(system=3000)]})
    assert "Monthly" not in run_explain()
