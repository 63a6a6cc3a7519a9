import base64
import json
import random

import pytest

from llm_cost_baseline.providers import parse_request, read_usage
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, sum_categories
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from llm_cost_baseline.requests.sizes import (
    estimate_block_tokens,
    estimate_hidden_tokens,
    estimate_text_tokens,
    get_tokenizer_family,
)
from support.cassettes import read_cassette
from support.wire import CHAT, GEMINI, MESSAGES, RESPONSES, parse_request_body

PROSE = (
    "When a parcel arrives damaged, ask for a photograph and offer a refund within five days.\n\n"
)
ROWS = [{"id": n * 37, "name": "blue tent", "price": n + 0.5, "sold": False} for n in range(40)]
RANDOM_BYTES = random.Random(0).randbytes(1500)
SAMPLES = {
    "prose": PROSE * 20,
    "code": "def total(lines):\n    return sum(line.price * line.count for line in lines)\n" * 20,
    "compact": json.dumps(ROWS, separators=(",", ":")),
    "indented": json.dumps(ROWS, indent=2),
    "base64": base64.b64encode(RANDOM_BYTES).decode(),
    "hex": RANDOM_BYTES.hex(),
    "chinese": "如果包裹在运输过程中损坏，请客户提供照片，我们会在五天内退款。" * 20,  # noqa: RUF001
    "russian": "Если посылка пришла повреждённой, попросите фотографию и предложите возврат. " * 20,
}
# As counted by tiktoken's o200k_base.
TOKENIZER_COUNTS = {
    "prose": 360,
    "code": 340,
    "compact": 774,
    "indented": 1374,
    "base64": 1366,
    "hex": 1712,
    "chinese": 401,
    "russian": 421,
}
# Each text, and its count in o200k_base.
LANGUAGE_SAMPLES = {
    "english": ("Carefully summarize important information, including complete descriptions.", 10),
    "polish": ("Jeśli przesyłka dotrze uszkodzona, poproś o zdjęcie i zaproponuj zwrot.", 28),
    "indonesian": (
        "Jika paket tiba dalam keadaan rusak, mintalah foto dan tawarkan penggantian.",
        18,
    ),
    "vietnamese": ("Nếu bưu kiện bị hư hỏng, hãy yêu cầu ảnh chụp và đề nghị hoàn tiền.", 23),
}
TOOL = {"name": "find", "description": "Finds an order.", "input_schema": {"type": "object"}}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
# One model for each way of rendering a tool.
LAYOUT_MODELS = {"claude-haiku-4-5", "gpt-4", "gpt-4-turbo", "gpt-4o"}
LAYOUT_MODELS |= {"gemini-2.5-flash", "gemini-3.8-flash"}


def estimate_total_tokens(parsed_request):
    model = parsed_request.pricing_key.model
    return estimate_hidden_tokens(parsed_request) + sum(
        estimate_block_tokens(block, model) for block in parsed_request.blocks
    )


def estimate_user_request_tokens(url, model, **parameters):
    messages = [{"role": "user", "content": "hi"}]
    return estimate_total_tokens(
        parse_request_body(url, **{"model": model, "messages": messages, **parameters})
    )


@pytest.mark.parametrize("kind", SAMPLES)
def test_text_is_near_a_real_tokenizers_count(kind):
    assert estimate_text_tokens(SAMPLES[kind], "gpt-4o") == pytest.approx(
        TOKENIZER_COUNTS[kind], rel=0.15
    )


def test_paragraph_estimates_are_additive():
    rng = random.Random(0)
    for _ in range(100):
        first, second = (
            text[: rng.randrange(300)] for text in rng.sample(list(SAMPLES.values()), 2)
        )
        separate_tokens = estimate_text_tokens(first, "claude-opus-5") + estimate_text_tokens(
            second, "claude-opus-5"
        )
        assert (
            separate_tokens
            <= estimate_text_tokens(f"{first}\n\n{second}", "claude-opus-5") + 0.01
            <= separate_tokens + 2
        )


@pytest.mark.parametrize("character", ["x", "X", "7", "-", "é", "\ud83d"])
def test_repeated_character_has_a_nonzero_estimate(character):
    assert estimate_text_tokens(character * 1000, "gpt-5") > 40


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("us.anthropic.claude-sonnet-4-6-v1:0", "claude"),
        ("anthropic.claude-instant-v1", "claude"),
        ("claude-opus-4-7", "claude-4.7"),
        ("gpt-4-turbo", "gpt-4"),
        ("gpt-4.1-mini", "gpt-4o"),
        ("o3", "gpt-4o"),
        ("openai/gpt-6.1-sol", "gpt-5"),
        ("gemini-2.0-flash", "gemini"),
        ("gemini-flash-latest", "gemini-3"),
        ("amazon.nova-pro-v1:0", "nova"),
        ("", "other"),
    ],
)
def test_model_id_selects_the_tokenizer_family(model, expected):
    assert get_tokenizer_family(model) == expected
    assert estimate_text_tokens(PROSE, model) > 15


def test_claudes_new_tokenizer_gives_more_tokens():
    growth = estimate_text_tokens(PROSE, "claude-opus-4-7") / estimate_text_tokens(
        PROSE, "claude-opus-4-6"
    )
    assert growth == pytest.approx(1.3, abs=0.05)


@pytest.mark.parametrize(
    ("model", "choice", "documented_tokens"),
    [
        ("claude-3-5-haiku-20241022", "any", 340),
        ("claude-sonnet-4-0", "auto", 313),
        ("claude-haiku-4-5", "auto", 496),
        ("claude-opus-5", "any", 406),
    ],
)
def test_claude_tool_prompt_overhead_matches_the_documentation(model, choice, documented_tokens):
    request = {"model": model, "messages": [], "tool_choice": {"type": choice}}
    with_tools, without_tools = (
        estimate_hidden_tokens(parse_request_body(MESSAGES, **request, tools=tools))
        for tools in ([TOOL], [])
    )
    assert with_tools - without_tools == pytest.approx(documented_tokens, abs=4)


def test_gpt_5_has_a_longer_tool_prompt_only_on_chat():
    def estimate_overhead(url, model):
        return estimate_hidden_tokens(
            parse_request_body(url, model=model, messages=[], tools=[{"function": TOOL}])
        )

    assert 70 < estimate_overhead(CHAT, "gpt-5.4") - estimate_overhead(CHAT, "gpt-4o") < 100
    assert (
        abs(estimate_overhead(RESPONSES, "gpt-5.4") - estimate_overhead(RESPONSES, "gpt-4o")) < 15
    )


def test_tool_description_is_sized_as_text():
    longer = TOOL | {"description": TOOL["description"] + " " + PROSE * 10}
    short, long = (
        estimate_user_request_tokens(MESSAGES, "claude-opus-5", tools=[tool])
        for tool in (TOOL, longer)
    )
    escape_tokens = 2 * (PROSE * 10).count("\n")
    expected_tokens = estimate_text_tokens(PROSE * 10, "claude-opus-5") + escape_tokens
    assert long - short == pytest.approx(expected_tokens, abs=3)


def test_a_schema_is_billed_except_by_newer_geminis():
    def estimate_gemini_tokens(model, **config):
        url = GEMINI.replace("gemini-3.8-flash", model)
        return estimate_total_tokens(parse_request_body(url, contents=[], generationConfig=config))

    claude = estimate_user_request_tokens(
        MESSAGES, "claude-haiku-4-5", output_format={"schema": SCHEMA}
    )
    assert claude > estimate_user_request_tokens(MESSAGES, "claude-haiku-4-5") + 100
    assert estimate_gemini_tokens(
        "gemini-2.0-flash", responseSchema=SCHEMA
    ) > estimate_gemini_tokens("gemini-2.0-flash")
    assert estimate_gemini_tokens(
        "gemini-2.5-flash", responseSchema=SCHEMA
    ) == estimate_gemini_tokens("gemini-2.5-flash")


@pytest.mark.parametrize(
    ("model", "is_billed"),
    [
        ("claude-sonnet-4-5", False),
        ("claude-sonnet-4-6", True),
        ("claude-opus-4-1", False),
        ("claude-opus-4-5", True),
        ("gemini-2.5-flash", False),
        ("gemini-3.8-flash", True),
        ("gpt-5.5", False),
        ("gpt-5.6", True),
    ],
)
def test_only_some_models_bill_earlier_thinking(model, is_billed):
    thought = {"type": "thinking", "thinking": "", "signature": "s" * 4000}
    (block,) = parse_request_body(MESSAGES, model=model, messages=[{"content": [thought]}]).blocks

    assert estimate_block_tokens(block, model) > 400
    assert (
        estimate_block_tokens(block._replace(is_from_earlier_turn=True), model) > 400
    ) is is_billed


def test_estimates_for_real_requests_are_close_to_billed_usage(real_cassettes):
    errors = []
    for path in sorted(real_cassettes.glob("*/*.yaml")):
        for exchange in read_cassette(path):
            parsed_request, usages = (
                parse_request(exchange.url, exchange.request_body),
                read_usage(exchange),
            )
            if (
                parsed_request
                and usages
                and not parsed_request.stored_context_id
                and "server_tools" not in parsed_request.settings
            ):
                billed_tokens = sum_categories(usages[0].line_items[0].counts, INPUT_CATEGORIES)
                if billed_tokens >= 50:
                    errors.append(abs(estimate_total_tokens(parsed_request) / billed_tokens - 1))
    assert sorted(errors)[len(errors) // 2] < 0.08


@pytest.mark.parametrize("language", LANGUAGE_SAMPLES)
def test_long_words_are_sized_for_their_language(language):
    text, token_count = LANGUAGE_SAMPLES[language]
    assert estimate_text_tokens(text, "gpt-4o") == pytest.approx(token_count, rel=0.2)


def estimate_tool_tokens(model, parameters):
    if "gemini" in model:
        tools = [{"functionDeclarations": [{"name": "find", "parameters": parameters}]}]
        url = GEMINI.replace("gemini-3.8-flash", model)
        return estimate_total_tokens(parse_request_body(url, contents=[], tools=tools))
    if "claude" in model:
        tools = [{"name": "find", "input_schema": parameters}]
        return estimate_user_request_tokens(MESSAGES, model, tools=tools)
    tools = [{"type": "function", "function": {"name": "find", "parameters": parameters}}]
    return estimate_user_request_tokens(CHAT, model, tools=tools)


@pytest.mark.parametrize(
    ("addition", "expected_models"),
    [
        ({"required": ["city"]}, {"claude-haiku-4-5", "gemini-3.8-flash"}),
        ({"additionalProperties": False}, {"claude-haiku-4-5"}),
        ({"title": "Order query"}, {"claude-haiku-4-5", "gpt-4o", "gpt-4-turbo"}),
        ({"description": "An order query."}, {"claude-haiku-4-5", "gpt-4o", "gpt-4-turbo"}),
        (
            {"properties": {"city": {"type": "string", "title": "City"}}},
            {"claude-haiku-4-5", "gpt-4o", "gpt-4-turbo"},
        ),
        ({"properties": {"city": {"type": "string", "description": "The city."}}}, LAYOUT_MODELS),
    ],
)
def test_only_rendered_schema_keys_add_tokens(addition, expected_models):
    billing_models = {
        model
        for model in LAYOUT_MODELS
        if estimate_tool_tokens(model, SCHEMA | addition) > estimate_tool_tokens(model, SCHEMA)
    }
    assert billing_models == expected_models


def test_named_tool_choice_includes_the_name():
    def estimate_choice_tokens(name):
        choice = {"type": "function", "function": {"name": name}}
        tools = [{"function": TOOL}]
        return estimate_user_request_tokens(CHAT, "gpt-4o", tools=tools, tool_choice=choice)

    assert estimate_choice_tokens("find_an_order_by_id") >= estimate_choice_tokens("find") + 4


@pytest.mark.parametrize(
    ("model", "expected_saving"), [("claude-sonnet-4-0", 43), ("claude-sonnet-4-5", 0)]
)
def test_disabling_parallel_tool_use_shortens_only_claude_4s_prompt(model, expected_saving):
    parallel_tokens, serial_tokens = (
        estimate_user_request_tokens(MESSAGES, model, tools=[TOOL], tool_choice=choice)
        for choice in ({"type": "any"}, {"type": "any", "disable_parallel_tool_use": True})
    )
    assert parallel_tokens - serial_tokens == pytest.approx(expected_saving, abs=2)


def test_named_tool_choice_adds_no_tokens_on_gemini():
    def estimate_choice_tokens(**calling_config):
        tools = [{"functionDeclarations": [{"name": "find_an_order"}]}]
        tool_config = {"functionCallingConfig": {"mode": "ANY", **calling_config}}
        return estimate_total_tokens(
            parse_request_body(GEMINI, contents=[], tools=tools, toolConfig=tool_config)
        )

    named_tokens = estimate_choice_tokens(allowedFunctionNames=["find_an_order"])
    assert named_tokens == estimate_choice_tokens()


# Each text, and its count in o200k_base.
@pytest.mark.parametrize(
    ("text", "token_count"),
    [("get_order_by_id", 4), ("order.total.amount", 3), ('{"city":"Paris","size":"large"}', 9)],
)
def test_only_a_lone_symbol_merges_with_the_next_word(text, token_count):
    assert estimate_text_tokens(text, "gpt-4o") == pytest.approx(token_count, rel=0.25)


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "gemini-2.5-flash"])
def test_an_underscore_is_a_token_on_claude_and_gemini(model):
    snake_case_tokens, spaced_tokens = (
        estimate_tool_tokens(model, {"properties": {separator.join(["day"] * 11): {}}})
        for separator in "_ "
    )
    assert snake_case_tokens - spaced_tokens == pytest.approx(10, abs=4)


def test_each_line_of_a_description_adds_a_comment_marker():
    multiline_tokens, single_line_tokens = (
        estimate_tool_tokens("gpt-4o", SCHEMA | {"description": separator.join(["Find it."] * 11)})
        for separator in "\n "
    )
    assert multiline_tokens - single_line_tokens == pytest.approx(10, abs=2)


def test_a_descriptions_final_punctuation_merges_with_its_delimiter():
    with_period, without_period = (
        estimate_tool_tokens("gpt-4o", SCHEMA | {"description": text})
        for text in ("Find it.", "Find it")
    )
    assert with_period == without_period


@pytest.mark.parametrize(
    ("url", "tools", "expected_tokens"),
    [(CHAT, [{"function": TOOL}], 4), (CHAT, [], 0), (RESPONSES, [{"function": TOOL}], 0)],
)
def test_chat_adds_a_system_message_for_tools(url, tools, expected_tokens):
    key = "messages" if url == CHAT else "input"
    user, system = ({"role": role, "content": "hi"} for role in ("user", "system"))
    without_system, with_system = (
        estimate_hidden_tokens(
            parse_request_body(url, model="gpt-4o", tools=tools, **{key: messages})
        )
        for messages in ([user], [system, user])
    )
    assert without_system - with_system == expected_tokens


@pytest.mark.parametrize(
    ("model", "template_tokens"),
    [
        ("deepseek-v4-flash", 209),
        ("meta-llama/Llama-3.3-70B-Instruct", 56),
        ("ollama/qwen3", 78),
        ("zai/GLM-4.6", 100),
        ("my-deployment", 11),
    ],
)
def test_open_models_have_their_chat_templates_tool_prompt(model, template_tokens):
    with_tools, without_tools = (
        estimate_hidden_tokens(parse_request_body(CHAT, model=model, messages=[], tools=tools))
        for tools in ([{"function": TOOL}], [])
    )
    assert with_tools - without_tools == template_tokens


@pytest.mark.parametrize(
    ("model", "field_count", "is_billed"),
    [("gemini-2.5-flash", 1, False), ("gemini-2.5-flash", 2, True), ("gemini-3.8-flash", 1, True)],
)
def test_masking_does_not_change_whether_a_signature_is_billed(model, field_count, is_billed):
    # A protobuf field: its tag, the varint 600, and 600 bytes.
    field = b"\x0a\xd8\x04" + RANDOM_BYTES[:600]
    part = {
        "functionCall": {"name": "find", "args": {}},
        "thoughtSignature": base64.urlsafe_b64encode(field * field_count).decode(),
    }
    parsed_request = parse_request_body(
        GEMINI.replace("gemini-3.8-flash", model), contents=[{"role": "model", "parts": [part]}]
    )

    thinking, _ = RequestFingerprinter().fingerprint_request(parsed_request).request.parts

    assert (thinking.token_count > 80) is is_billed
