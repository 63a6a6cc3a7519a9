"""A mock's arguments give the request that the real SDK sends for them."""

import json
from contextlib import suppress
from operator import attrgetter
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import anthropic
import boto3
import httpx2
import openai
import pydantic
import pytest
from botocore.awsrequest import AWSResponse
from google import genai
from google.genai import types

from llm_cost_baseline import record_request
from llm_cost_baseline.capture.mocks.request_records import PROVIDER_BY_PREFIX
from llm_cost_baseline.providers import parse_request

MESSAGES = [{"role": "user", "content": "Where is my order?"}]
SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "default": None}}}
CACHED = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
CLAUDE = {"model": "claude-sonnet-5", "max_tokens": 9, "messages": MESSAGES}
GPT = {"model": "gpt-5", "messages": MESSAGES}
GEMINI = {"model": "gemini-2.5-pro"}
NOVA = "us.amazon.nova-pro-v1:0"


class Order(pydantic.BaseModel):
    """One order."""

    number: int
    note: str | None = None


def build_conversation(*content):
    return [*MESSAGES, {"role": "assistant", "content": list(content)}, *MESSAGES]


def create_real_client(sdk):
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={})))
    url = "http://127.0.0.1:9"
    if sdk == "gemini":
        return genai.Client(api_key="dummy", http_options={"base_url": url, "httpx_client": http})
    if sdk != "bedrock":
        kind = anthropic.Anthropic if sdk == "anthropic" else openai.OpenAI
        return kind(api_key="dummy", base_url=url, http_client=http)
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    client = session.client("bedrock-runtime", endpoint_url=url)
    response = AWSResponse(url, 200, {}, SimpleNamespace(stream=lambda: iter([b"{}"])))
    client.meta.events.register("before-send.bedrock-runtime.*", lambda **_: response)
    return client


def parse_capture(capture):
    return parse_request(capture.exchange.url, capture.exchange.request_body)


BLOCKS = (
    anthropic.types.TextBlock(type="text", text="Looking."),
    anthropic.types.ToolUseBlock(type="tool_use", id="a", name="f", input={"id": None}),
)
RESPONSE_MESSAGE = openai.types.chat.ChatCompletionMessage(role="assistant", content="Hi")
CALLS = {
    "anthropic": (
        "anthropic.messages.create",
        CLAUDE
        | {"system": CACHED, "tools": [{"name": "find", "input_schema": SCHEMA}]}
        | {"thinking": anthropic.omit, "tool_choice": anthropic.NOT_GIVEN, "timeout": 5}
        | {"extra_body": {"output_config": {"effort": "low"}}},
    ),
    "anthropic objects": (
        "anthropic.beta.messages.create",
        CLAUDE | {"messages": build_conversation(*BLOCKS)},
    ),
    "anthropic schema": ("anthropic.messages.parse", CLAUDE | {"output_format": Order}),
    "chat": (
        "openai.chat.completions.create",
        GPT
        | {"tools": ({"type": "function", "function": {"name": "find", "parameters": SCHEMA}},)}
        | {"reasoning_effort": "high", "temperature": openai.omit},
    ),
    "chat objects": ("openai.chat.completions.create", GPT | {"messages": [RESPONSE_MESSAGE]}),
    "chat schema": ("openai.chat.completions.parse", GPT | {"response_format": Order}),
    "responses": (
        "openai.responses.create",
        {
            "model": "gpt-5",
            "input": MESSAGES,
            "instructions": "Brief.",
            "reasoning": {"effort": "low"},
        },
    ),
    "responses schema": (
        "openai.responses.parse",
        {"model": "gpt-5", "input": "Hi", "text_format": Order},
    ),
    "embeddings": ("openai.embeddings.create", {"model": "text-embedding-3-small", "input": ["a"]}),
    "completions": (
        "openai.completions.create",
        {"model": "gpt-3.5-turbo-instruct", "prompt": "a"},
    ),
    "gemini text": ("gemini.models.generate_content", GEMINI | {"contents": ["One", "Two"]}),
    "gemini objects": (
        "gemini.models.generate_content",
        GEMINI
        | {
            "contents": [
                types.Content(role="user", parts=[types.Part(text="Hi")]),
                types.Part.from_function_call(name="find", args={"order_id": 1}),
                "And now?",
            ],
            "config": types.GenerateContentConfig(
                system_instruction="Be brief.",
                max_output_tokens=9,
                thinking_config=types.ThinkingConfig(thinking_budget=0),
                tools=[types.Tool(function_declarations=[{"name": "find", "description": "Find"}])],
            ),
        },
    ),
    "gemini embeddings": (
        "gemini.models.embed_content",
        {"model": "gemini-embedding-001", "contents": ["One", "Two"]},
    ),
    "converse": (
        "bedrock.converse",
        {
            "modelId": NOVA,
            "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
            "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
            "inferenceConfig": {"maxTokens": 9},
        },
    ),
    "invoke": (
        "bedrock.invoke_model",
        {"modelId": "us.anthropic.claude-sonnet-5", "body": json.dumps({"messages": MESSAGES})},
    ),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_mock_shows_the_request_that_the_sdk_sends(recorder, case):
    path, arguments = CALLS[case]
    sdk, _, method = path.partition(".")
    attrgetter(method)(MagicMock())(**arguments)
    [capture] = recorder.captures
    assert (capture.origin, capture.from_test_double, capture.usage) == (
        "mocked",
        True,
        None,
    )

    client = create_real_client(sdk)
    with suppress(Exception):  # The response is empty.
        attrgetter(method)(client)(**arguments)
    seen, sent = map(parse_capture, recorder.captures)
    assert seen.pricing_key.provider
    assert seen._replace(pricing_key=seen.pricing_key.model) == sent._replace(
        pricing_key=sent.pricing_key.model
    )


@pytest.mark.parametrize("case", [case for case in CALLS if case != "completions"])
def test_a_mock_with_no_name_and_record_request_tell_the_api_from_the_arguments(recorder, case):
    path, arguments = CALLS[case]
    attrgetter(path)(Mock())(**arguments)
    Mock()(**arguments)
    record_request(arguments)
    named, *others = [capture.exchange for capture in recorder.captures]
    assert others == [named, named]


def find_order(number: int) -> str:
    """Look up an order."""


def test_gemini_takes_functions_and_classes(get_bodies):
    config = {"tools": [find_order], "response_schema": list[Order], "http_options": {"timeout": 1}}
    Mock().models.generate_content(**GEMINI, contents="Hi", config=config)
    [body] = get_bodies()
    assert body["tools"][0]["functionDeclarations"][0]["description"] == "Look up an order."
    assert list(body["generationConfig"]) == ["responseSchema"]
    assert "One order." in str(body["generationConfig"])


@pytest.mark.parametrize("prefix", PROVIDER_BY_PREFIX)
def test_litellms_prefix_names_the_provider(recorder, prefix):
    Mock().completion(f"{prefix}/some/model", MESSAGES, api_key="planted", num_retries=2)
    pricing_key = parse_capture(recorder.captures[0]).pricing_key
    assert (pricing_key.provider, pricing_key.model) == (PROVIDER_BY_PREFIX[prefix], "some/model")
    assert b"planted" not in recorder.captures[0].exchange.request_body


def test_a_gateways_model_keeps_its_name_under_another_sdk(recorder):
    Mock().chat.completions.create(model="anthropic/claude-sonnet-5", messages=MESSAGES)
    pricing_key = parse_capture(recorder.captures[0]).pricing_key
    assert (pricing_key.provider, pricing_key.model) == ("", "anthropic/claude-sonnet-5")


def test_the_arguments_are_read_at_the_call(get_bodies):
    messages = [{"role": "user", "content": "One"}]
    Mock(side_effect=lambda **_: messages.append(MESSAGES[0]))(model="gpt-5", messages=messages)
    messages[0]["content"] = "Two"
    assert get_bodies()[0]["messages"] == [{"role": "user", "content": "One"}]


@pytest.mark.parametrize(
    "text", ["Où est 订单 👍?", 'A "quoted"\n\x00 line', "Cut \ud83d"], ids=ascii
)
def test_any_text_and_number_reach_the_body(get_bodies, text):
    arguments = {"model": "gpt-5", "seed": 2**70, "temperature": float("inf")}
    arguments["messages"] = [{"role": "user", "content": text}]
    Mock().chat.completions.create(**arguments)
    assert get_bodies() == [arguments]


def test_mocks_among_the_arguments_give_only_what_the_test_set(recorder, get_bodies):
    unconfigured = MagicMock()
    block = MagicMock(type="text", text="Looking.")
    block.itself = block
    messages = [
        *build_conversation(block, unconfigured.content[0], SimpleNamespace(text="Done.")),
        unconfigured.message,
    ]
    recorded = list(unconfigured.mock_calls)
    Mock().messages.create(model=unconfigured.model, tools=unconfigured.tools, messages=messages)
    parts = [{"type": "text", "text": "Looking."}, {"type": "text", "text": "Done."}]
    assert get_bodies() == [
        {"model": "", "messages": [*build_conversation(*parts), {"role": "assistant"}]}
    ]
    assert parse_capture(recorder.captures[0]).pricing_key.model == ""
    assert unconfigured.mock_calls == recorded


@pytest.mark.parametrize("case", CALLS)
def test_a_mock_passed_as_any_argument_is_not_called(recorder, case):
    path, arguments = CALLS[case]
    for name in arguments:
        unconfigured = MagicMock()
        attrgetter(path)(Mock())(**arguments | {name: unconfigured})
        assert (unconfigured.mock_calls, recorder.notices) == ([], [])


def test_an_iterator_is_not_consumed_and_its_request_is_unmetered(recorder):
    tools = iter([{"name": "find"}])
    Mock()(**GPT, tools=tools)
    [capture] = recorder.captures
    assert (capture.exchange.request_body, capture.usage.metered) == (b"", False)
    assert len(list(tools)) == 1
    assert "list_iterator" in recorder.notices[0]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("messages.count_tokens", CLAUDE),
        ("token_counter", GPT),
        ("completion_cost", GPT),
        ("logger.info", GPT),
        ("cache.get", GPT),
        ("ChatRequest", GPT),
        ("caches.create", GEMINI | {"contents": "Hi"}),
        ("moderations.create", {"model": "omni-moderation-latest", "input": "Hi"}),
        ("audio.speech.create", {"model": "tts-1", "input": "Hi", "voice": "alloy"}),
        ("predict", {"model": "forest", "input": [1, 2]}),
        ("send", {"messages": MESSAGES}),
        ("send", {"model": "Order", "messages": ["Sent", 2]}),
        ("chat", {"model": "gpt-5", "messages": []}),
        ("run", {"input": "text"}),
        ("post", {"url": "https://chat.invalid/v1/messages", "json": {"text": "Hi"}}),
        ("post", {"url": "https://shop.invalid/cars", "json": {"model": "T"}}),
        ("get_model", {"modelId": NOVA}),
    ],
)
def test_a_mock_that_runs_no_model_is_no_call(recorder, name, arguments):
    attrgetter(name)(MagicMock())(**arguments)
    assert (recorder.captures, recorder.notices) == ([], [])


def test_a_mocked_post_and_a_mocked_botocore_call_are_read(recorder):
    Mock().post("https://mock.invalid/v1/chat/completions?key=planted", json=GPT)
    Mock(name="_make_api_call")("Converse", CALLS["converse"][1])
    Mock(name="_make_api_call")("GetObject", {"Key": "a"})
    assert [parse_capture(capture).pricing_key.model for capture in recorder.captures] == [
        "gpt-5",
        NOVA,
    ]
    assert "planted" not in recorder.captures[0].exchange.url


TEXT = MESSAGES[0]["content"]


@pytest.mark.parametrize(
    "value",
    [TEXT, MESSAGES, {"messages": MESSAGES}, {"prompt": TEXT}, SimpleNamespace(messages=MESSAGES)],
)
def test_record_request_takes_text_messages_and_objects(recorder, get_bodies, value):
    record_request(value, model="llama-4", provider="groq")
    assert get_bodies() == [{"model": "llama-4", "messages": MESSAGES}]
    assert parse_capture(recorder.captures[0]).pricing_key.provider == "groq"


def test_a_request_that_cannot_be_read_is_unmetered_not_free(recorder):
    record_request({"question": "Hi"}, model="gpt-5")
    assert [(u.metered, u.line_items[0].pricing_key.model) for u in recorder.usages] == [
        (False, "gpt-5")
    ]
    assert "found no prompt in a dict" in recorder.notices[0]
