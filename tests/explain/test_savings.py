"""Applying each suggested edit must reduce the simulated provider's bill by the predicted
amount.
"""

import json
import math
import random
import uuid
from decimal import Decimal
from functools import partial

import pytest

from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.usage import LineItem, PricingKey
from support.fake_provider import (
    FakeProvider,
    ScriptedResponse,
    build_anthropic_usage,
    generate_prose,
)

CLAUDE, GPT = "claude-sonnet-4-5", "gpt-4.1"
SECONDS_PER_MONTH = 365 * 86_400 / 12
HIGH_VOLUME, MEDIUM_VOLUME, LOW_VOLUME = 300_000, 3_000, 100
SYSTEM_PROMPT, MANUAL = generate_prose(2500, seed=1001), generate_prose(2000, seed=1002)


def build_text_block(content, ttl=None):
    cache_control = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": content} | cache_control


def build_user_message(*blocks):
    return {"role": "user", "content": list(blocks)}


def build_request(system, *messages, **fields):
    return {"model": CLAUDE, "max_tokens": 500, "system": system, "messages": messages} | fields


def generate_question(customer, turn=0, words=30):
    return generate_prose(words, seed=customer * 10 + turn)


def build_single_turn_run(customer, ttl=None, last_ttl=None, system_prompt=SYSTEM_PROMPT, words=30):
    return [
        build_request(
            [build_text_block(system_prompt, ttl)],
            build_user_message(
                build_text_block(generate_question(customer, words=words), last_ttl)
            ),
        )
    ]


def build_conversation_run(customer, ttl="5m", last_ttl=None, rewrites_history=False):
    requests, history = [], []
    for turn in range(5):
        question_text = generate_question(customer, turn, 400)
        sent = list(history)
        if rewrites_history and turn:
            sent[0] = build_user_message(
                build_text_block(f"{generate_question(customer, 0, 400)} Turn {turn}.")
            )
        requests.append(
            build_request(
                [build_text_block(SYSTEM_PROMPT, ttl)],
                *sent,
                build_user_message(build_text_block(question_text, last_ttl)),
            )
        )
        history += [
            build_user_message(build_text_block(question_text)),
            {"role": "assistant", "content": generate_question(customer, 9)},
        ]
    return requests


def build_volatile_prefix_run(customer, value="<now>", is_moved=False, ttl="5m"):
    if is_moved:
        return [
            build_request(
                [build_text_block(SYSTEM_PROMPT, "5m")],
                build_user_message(build_text_block(f"{generate_question(customer)} {value}")),
            )
        ]
    return [
        build_request(
            [build_text_block(f"Now: {value}\n\n{SYSTEM_PROMPT}", ttl)],
            build_user_message(build_text_block(generate_question(customer))),
        )
    ]


def build_openai_timestamp_run(customer, is_moved=False):
    system, question_text = (
        (SYSTEM_PROMPT, "<now>") if is_moved else (f"Now: <now>\n\n{SYSTEM_PROMPT}", "")
    )
    turns = [
        {"role": "system", "content": system},
        build_user_message(build_text_block(f"{generate_question(customer)} {question_text}")),
    ]
    return [{"model": GPT, "messages": turns}]


def build_profile_run(customer, is_moved=False, ttl=None):
    system = [
        build_text_block(generate_question(customer, 5, 200)),
        build_text_block(SYSTEM_PROMPT, ttl),
    ]
    return [
        build_request(
            system[::-1] if is_moved else system,
            build_user_message(build_text_block(generate_question(customer))),
        )
    ]


def build_question_first_run(customer, is_moved=False):
    question_text = build_text_block(generate_question(customer))
    return [
        build_request(
            [],
            build_user_message(build_text_block(MANUAL, "5m"), question_text)
            if is_moved
            else build_user_message(question_text, build_text_block(MANUAL)),
        )
    ]


def build_single_block_run(customer, is_split=False):
    blocks = build_text_block(f"{MANUAL}\n\n", "5m"), build_text_block(generate_question(customer))
    return [
        build_request(
            [],
            build_user_message(*blocks)
            if is_split
            else build_user_message(build_text_block("".join(b["text"] for b in blocks))),
        )
    ]


def build_document_run(customer, ttl=None):
    document = build_text_block(generate_prose(2000, seed=5000 + customer), ttl)
    return [
        build_request(
            [], build_user_message(document, build_text_block(generate_question(customer, turn)))
        )
        for turn in range(4)
    ]


def build_tool_run(customer, sizes=(1000, 1500, 1200), has_tool_call=True):
    tools = [
        {
            "name": f"t{index}",
            "description": generate_prose(words, seed=index),
            "input_schema": {"type": "object"},
        }
        for index, words in enumerate(sizes)
    ]
    call = {"type": "tool_use", "id": "a", "name": "t0", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": generate_question(customer, 1)}
    tool_messages = [
        {"role": "assistant", "content": [call]},
        build_user_message(result),
    ] * has_tool_call
    return [
        build_request(
            [build_text_block("Help.", "5m")],
            build_user_message(build_text_block(generate_question(customer))),
            *tool_messages,
            tools=tools,
        )
    ]


def simulate_monthly_cost(app, volume, runs=60):
    """Return the monthly cost of `app` at `volume`, as billed by the simulated provider.

    The intervals between runs are quantiles of the exponential distribution, so it is
    deterministic.
    """
    provider, card, usd = FakeProvider(response_words=20), RateCard(None), Decimal(0)
    intervals = [-math.log((n + 0.5) / runs) * SECONDS_PER_MONTH / volume for n in range(runs)]
    for index, interval in enumerate([0, *intervals]):
        provider.advance(interval)
        for turn, sent in enumerate(app(100 + index)):
            body = json.dumps(sent).replace("<now>", f"2027-01-04T10:{index:02}:{turn:02}")
            path = "/v1/chat/completions" if sent["model"] == GPT else "/v1/messages"
            response, _ = provider.serve_request(
                path, body.replace("<id>", str(uuid.UUID(int=index)))
            )
            assert response.status == 200
            if index:
                line = LineItem(PricingKey(sent["model"]), provider.ledger[-1].counts)
                usd += sum(card.price_line_item(line).values())
    return float(usd * volume / runs)


# The application, its volume, and each step's actions, expected text and edited application.
CASES = {
    "no marker": (
        build_single_turn_run,
        HIGH_VOLUME,
        [("mark", "on system[0].", partial(build_single_turn_run, ttl="5m"))],
    ),
    "a marker on the question": (
        partial(build_single_turn_run, ttl="5m", last_ttl="5m", words=1500),
        HIGH_VOLUME,
        [
            (
                "unmark",
                "from the last message block",
                partial(build_single_turn_run, ttl="5m", words=1500),
            )
        ],
    ),
    "only the question is marked": (
        partial(build_single_turn_run, last_ttl="5m", words=1500),
        HIGH_VOLUME,
        [("mark unmark", "on system[0].", partial(build_single_turn_run, ttl="5m", words=1500))],
    ),
    "too few runs to cache": (
        partial(build_single_turn_run, ttl="5m"),
        LOW_VOLUME,
        [("unmark", "system[0]", build_single_turn_run)],
    ),
    "runs come minutes apart": (
        partial(build_single_turn_run, ttl="5m"),
        MEDIUM_VOLUME,
        [("ttl", "to `1h`", partial(build_single_turn_run, ttl="1h"))],
    ),
    "only a 1h marker saves cost": (
        build_single_turn_run,
        MEDIUM_VOLUME // 2,
        [("mark ttl", "to `1h`", partial(build_single_turn_run, ttl="1h"))],
    ),
    "a 1h TTL is unnecessary between turns": (
        partial(build_conversation_run, ttl="1h", last_ttl="1h"),
        HIGH_VOLUME,
        [("ttl", "to `5m`", partial(build_conversation_run, ttl="5m", last_ttl="5m"))],
    ),
    "an unmarked conversation": (
        partial(build_conversation_run, ttl=None),
        MEDIUM_VOLUME,
        [
            (
                "mark",
                "system[0] and the last message block",
                partial(build_conversation_run, last_ttl="5m"),
            ),
            (
                "ttl",
                "on system[0] to `1h`",
                partial(build_conversation_run, ttl="1h", last_ttl="5m"),
            ),
        ],
    ),
    "a rewritten history": (
        partial(build_conversation_run, last_ttl="5m", rewrites_history=True),
        HIGH_VOLUME,
        [
            (
                "append",
                "user message (message block 1)",
                partial(build_conversation_run, last_ttl="5m"),
            )
        ],
    ),
    "a timestamp": (
        build_volatile_prefix_run,
        HIGH_VOLUME,
        [("steady", "current time", partial(build_volatile_prefix_run, is_moved=True))],
    ),
    "an id and no marker": (
        partial(build_volatile_prefix_run, value="<id>", ttl=None),
        HIGH_VOLUME,
        [
            (
                "steady mark",
                "generated id",
                partial(build_volatile_prefix_run, value="<id>", is_moved=True),
            )
        ],
    ),
    "a timestamp in an automatic cache": (
        build_openai_timestamp_run,
        HIGH_VOLUME,
        [("steady", "system[0]", partial(build_openai_timestamp_run, is_moved=True))],
    ),
    "a profile first": (
        build_profile_run,
        HIGH_VOLUME,
        [
            (
                "move mark",
                "system[0] after system[1]",
                partial(build_profile_run, is_moved=True, ttl="5m"),
            )
        ],
    ),
    "a profile before the marker": (
        partial(build_profile_run, ttl="5m"),
        HIGH_VOLUME,
        [
            (
                "move",
                "system[0] after system[1]",
                partial(build_profile_run, is_moved=True, ttl="5m"),
            )
        ],
    ),
    "the question first": (
        build_question_first_run,
        HIGH_VOLUME,
        [
            (
                "move mark",
                "block 1) after user message (message block 2)",
                partial(build_question_first_run, is_moved=True),
            )
        ],
    ),
    "one string": (
        build_single_block_run,
        HIGH_VOLUME,
        [("split mark", "two blocks", partial(build_single_block_run, is_split=True))],
    ),
    "questions on one document": (
        build_document_run,
        HIGH_VOLUME,
        [("mark", "on user message (message block 1).", partial(build_document_run, ttl="5m"))],
    ),
    "unused tools": (
        build_tool_run,
        HIGH_VOLUME,
        [("drop-tools", "tool t1 and tool t2", partial(build_tool_run, sizes=(1000,)))],
    ),
    "a large tool": (
        partial(build_tool_run, sizes=(100, 4000), has_tool_call=False),
        HIGH_VOLUME,
        [
            (
                "halve-tools",
                "Shorten tool t1 to",
                partial(build_tool_run, sizes=(100, 2000), has_tool_call=False),
            )
        ],
    ),
}


@pytest.mark.parametrize(("app", "volume", "steps"), CASES.values(), ids=CASES)
def test_cost_decreases_by_the_predicted_saving(record_baseline, run_explain, app, volume, steps):
    record_baseline(app, volume)
    savings = sorted(run_explain("--json")["savings"], key=lambda saving: saving["step"])
    assert [" ".join(saving["actions"]) for saving in savings] == [step[0] for step in steps]
    monthly_usd = simulate_monthly_cost(app, volume)
    for saving, (_, expected_text, edited_app) in zip(savings, steps, strict=True):
        assert expected_text in saving["change"]
        before, monthly_usd = monthly_usd, simulate_monthly_cost(edited_app, volume)
        assert float(saving["usd"]) == pytest.approx(before - monthly_usd, rel=0.1)


@pytest.mark.parametrize(
    ("app", "volume"),
    [
        (partial(build_single_turn_run, ttl="5m"), HIGH_VOLUME),
        (partial(build_single_turn_run, ttl="1h"), MEDIUM_VOLUME),
        (build_single_turn_run, LOW_VOLUME),
        (partial(build_single_turn_run, ttl="5m"), 0),
        (partial(build_conversation_run, last_ttl="5m"), HIGH_VOLUME),
        (partial(build_profile_run, is_moved=True, ttl="5m"), HIGH_VOLUME),
        (partial(build_single_turn_run, system_prompt=generate_prose(200)), HIGH_VOLUME),
        (lambda _: build_single_turn_run(0, ttl="5m", words=1500), HIGH_VOLUME),
        (
            lambda n: build_single_turn_run(n, system_prompt=generate_prose(2000, seed=900 + n)),
            HIGH_VOLUME,
        ),
        (
            lambda n: build_single_turn_run(
                n, ttl="5m", system_prompt=generate_prose(2000, seed=900 + n)
            ),
            MEDIUM_VOLUME,
        ),
    ],
    ids=[
        "high volume",
        "medium volume",
        "low volume",
        "unused",
        "conversation",
        "profile last",
        "far under the minimum",
        "tests ask the same question",
        "a system prompt for each customer",
        "each test has its own marked prompt",
    ],
)
def test_no_saving_is_suggested_when_no_edit_reduces_cost(
    record_baseline, run_explain, app, volume
):
    record_baseline(app, volume)
    assert run_explain("--json")["savings"] == []


def test_total_saving_equals_baseline_decrease_after_all_edits(record_baseline, run_explain):
    record_baseline(partial(build_conversation_run, ttl=None), MEDIUM_VOLUME)
    before = run_explain("--json")
    record_baseline(partial(build_conversation_run, ttl="1h", last_ttl="5m"), MEDIUM_VOLUME)
    reduction_usd = float(before["monthly_usd"]) - float(run_explain("--json")["monthly_usd"])
    assert float(before["monthly_savings_usd"]) == pytest.approx(reduction_usd, rel=0.01)


def test_speculative_saving_is_excluded_from_the_total(record_baseline, run_explain):
    record_baseline(partial(build_profile_run, ttl="5m"), HIGH_VOLUME)
    assert run_explain("--json")["monthly_savings_usd"] == "0"
    assert "(not in the total)" in run_explain()


def test_without_a_volume_a_saving_is_per_test(record_baseline, run_explain):
    record_baseline(build_single_turn_run, test_count=1)
    document = run_explain("--json")
    (saving,) = document["savings"]
    reduction_usd = simulate_monthly_cost(
        build_single_turn_run, HIGH_VOLUME
    ) - simulate_monthly_cost(partial(build_single_turn_run, ttl="5m"), HIGH_VOLUME)
    assert "one test cannot show" in saving["assumes"]
    assert (saving["per"], document["monthly_usd"]) == ("test", None)
    assert float(saving["usd"]) == pytest.approx(reduction_usd / HIGH_VOLUME, rel=0.1)
    assert [each["kind"] for each in document["features"]["app"]["waste"]] == ["unmarked"]


def test_breakpoint_without_billed_caching_suggests_deliver(record_baseline, run_explain):
    record_baseline(
        partial(build_single_turn_run, ttl="5m"),
        HIGH_VOLUME,
        responses=[ScriptedResponse(usage=build_anthropic_usage(3400, 0, 0, 20))] * 3,
    )
    (saving,) = run_explain("--json")["savings"]
    reduction_usd = simulate_monthly_cost(
        build_single_turn_run, HIGH_VOLUME
    ) - simulate_monthly_cost(partial(build_single_turn_run, ttl="5m"), HIGH_VOLUME)
    assert saving["actions"] == ["deliver"]
    assert float(saving["usd"]) == pytest.approx(reduction_usd, rel=0.1)


def test_fifth_breakpoint_is_never_suggested(record_baseline, run_explain):
    def build_run(customer):
        system = [build_text_block(generate_prose(1200, seed=seed), "5m") for seed in range(4)]
        return [each | {"system": system} for each in build_conversation_run(customer)]

    record_baseline(build_run, HIGH_VOLUME)
    (saving,) = run_explain("--json")["savings"]
    assert sorted(saving["actions"]) == ["mark", "unmark"]


def test_each_prompt_of_a_feature_has_its_own_plan(record_baseline, run_explain):
    record_baseline(
        lambda n: (
            build_single_turn_run(n, ttl="5m") + build_single_turn_run(n, system_prompt=MANUAL)
        ),
        HIGH_VOLUME,
    )
    (saving,) = run_explain("--json")["savings"]
    assert saving["change"].startswith(
        f"For the calls to {CLAUDE} with system[0] (runs.json:1, digest "
    )


@pytest.mark.parametrize(
    ("volume", "changes"),
    [(HIGH_VOLUME, ["prompt_cache_breakpoint", "`explicit`"]), (600, ["ttl` to `12h`"])],
)
def test_openai_savings_name_openai_options(record_baseline, run_explain, volume, changes):
    def build_run(customer):
        turns = [
            {"role": "system", "content": SYSTEM_PROMPT},
            build_user_message(build_text_block(generate_question(customer, words=800))),
        ]
        return [{"model": "gpt-6.1-terra", "messages": turns}]

    details = {"cached_tokens": 0, "cache_write_tokens": 3600}
    billed = {"prompt_tokens": 3600, "completion_tokens": 9, "prompt_tokens_details": details}
    record_baseline(build_run, volume, responses=[ScriptedResponse(usage=billed)] * 3)
    output = run_explain()
    assert all(change in output for change in changes)


def test_shuffled_tools_suggest_sort(record_baseline, run_explain):
    def build_ordered_run(customer):
        return build_tool_run(customer, sizes=range(100, 112), has_tool_call=False)

    def build_shuffled_run(customer):
        (sent,) = build_ordered_run(customer)
        return [sent | {"tools": random.Random(customer).sample(sent["tools"], k=12)}]

    record_baseline(build_ordered_run, HIGH_VOLUME)
    record_baseline(build_shuffled_run, HIGH_VOLUME)
    saving = run_explain("--json")["savings"][0]
    reduction_usd = simulate_monthly_cost(build_shuffled_run, HIGH_VOLUME) - simulate_monthly_cost(
        build_ordered_run, HIGH_VOLUME
    )
    assert saving["actions"] == ["sort"]
    assert float(saving["usd"]) == pytest.approx(reduction_usd, rel=0.1)


def test_breakpoint_under_the_minimum_is_reported_as_waste(record_baseline, run_explain):
    record_baseline(
        partial(build_single_turn_run, ttl="5m", system_prompt=generate_prose(600)), HIGH_VOLUME
    )
    assert "under the model's minimum of 1,024 tokens" in run_explain()
    assert run_explain("--json")["savings"] == []
