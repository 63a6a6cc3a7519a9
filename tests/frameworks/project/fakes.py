"""Tests of the frameworks' fakes. They run in a subprocess, since frameworks import slowly."""

import asyncio
import gc
import json
import pickle
import weakref
from types import FunctionType
from unittest.mock import MagicMock

import pytest

from llm_cost_baseline.meter.call_log import CallLog
from llm_cost_baseline.providers import parse_request

MESSAGES = [{"role": "user", "content": "Where is order 7?"}]
MARKED = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]


def get_bodies(recorder):
    exchanges = [capture.exchange for capture in recorder.captures]
    assert all(parse_request(exchange.url, exchange.request_body) for exchange in exchanges)
    assert all(capture.from_test_double for capture in recorder.captures)
    return [json.loads(exchange.request_body) for exchange in exchanges]


def find_order(number: int) -> str:
    """Look up an order."""
    return "On its way."


async def collect_chunks(stream):
    return [chunk async for chunk in stream]


@pytest.mark.parametrize("name", ["FakeListChatModel", "GenericFakeChatModel", "FakeChatModel"])
def test_langchain_fakes_count_once_however_they_are_called(recorder, name):
    from langchain_core.language_models import fake_chat_models

    model = getattr(fake_chat_models, name)(responses=["Soon."], messages=iter(["Soon."] * 6))
    prompt = [("system", MARKED), *MESSAGES]
    model.invoke(prompt)
    asyncio.run(model.ainvoke(prompt))
    list(model.stream(prompt))
    asyncio.run(collect_chunks(model.astream(prompt)))
    model.batch([prompt, prompt])
    assert (
        get_bodies(recorder)
        == [{"model": "", "messages": [{"role": "system", "content": MARKED}, *MESSAGES]}] * 6
    )


def test_langchain_tools_that_a_fake_drops_are_kept(recorder):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, ToolMessage

    class FakeToolModel(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    tool_request = AIMessage(
        "", tool_calls=[{"id": "a", "name": "find_order", "args": {"number": 7}}]
    )
    model = FakeToolModel(messages=iter([AIMessage("Soon.", usage_metadata=usage)]))
    model.bind_tools([find_order]).invoke(
        [*MESSAGES, tool_request, ToolMessage("Sent.", tool_call_id="a")]
    )
    [body] = get_bodies(recorder)
    assert body["tools"][0]["function"]["description"] == "Look up an order."
    assert body["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"number":7}'
    assert body["messages"][2] == {"role": "tool", "content": "Sent.", "tool_call_id": "a"}
    assert recorder.counts == [{"input": 11, "output": 7}]


def test_langchain_messages_given_to_a_mock_are_captured(recorder):
    from langchain_core.messages import HumanMessage

    MagicMock().invoke([HumanMessage(MESSAGES[0]["content"])])
    MagicMock().invoke({"messages": [HumanMessage("To a graph.")]})
    assert get_bodies(recorder) == [{"model": "", "messages": MESSAGES}]


@pytest.mark.parametrize("streamed", [False, True])
def test_pydantic_ai_test_model(recorder, streamed):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    settings = {"anthropic_cache_instructions": "1h"}
    agent = Agent(
        TestModel(), instructions="Be brief.", tools=[find_order], model_settings=settings
    )

    async def stream():
        async with agent.run_stream("Where is order 7?") as result:
            await result.get_output()

    asyncio.run(stream() if streamed else agent.run("Where is order 7?"))
    first, second = get_bodies(recorder)
    assert first["system"][-1]["text"].endswith("Be brief.")
    assert first["system"][-1]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert first["tools"][0]["description"] == "Look up an order."
    assert [each["role"] for each in second["messages"]] == ["user", "assistant", "user"]
    assert first["model"] == ""
    assert [capture.usage for capture in recorder.captures] == [None, None]


def test_pydantic_ai_function_model_with_an_output_schema(recorder):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    model = FunctionModel(lambda *_: ModelResponse([TextPart('{"number": 7}')]))
    agent = Agent(model, system_prompt="Be brief.", output_type=NativeOutput(find_order))
    assert asyncio.run(agent.run("Where is order 7?")).output == "On its way."
    [body] = get_bodies(recorder)
    assert "number" in body["response_format"]["json_schema"]["schema"]["properties"]
    assert [message["role"] for message in body["messages"]] == ["system", "user"]


@pytest.mark.parametrize("stream", [False, True])
def test_litellm_mock_response(recorder, stream):
    import litellm

    tools = [{"type": "function", "function": {"name": "find_order", "parameters": {}}}]
    request = {"messages": MESSAGES, "tools": tools, "max_tokens": 9, "stream": stream}
    options = {"model": "anthropic/claude-sonnet-4-5", "mock_response": "Soon.", "api_key": "dummy"}
    litellm.completion(**request, **options)
    asyncio.run(litellm.acompletion(**request, **options))
    with pytest.raises(litellm.RateLimitError):
        litellm.completion(**request, **options | {"mock_response": "litellm.RateLimitError"})
    sync_body, async_body, *_ = get_bodies(recorder)
    # Each wrapped function that the error passes through reports it, and none is a call.
    assert {capture.exchange.status for capture in recorder.captures[2:]} == {429}
    assert len(recorder.usages) == 2
    assert sync_body == async_body
    assert (sync_body["model"], sync_body["max_tokens"]) == ("claude-sonnet-4-5", 9)
    assert sync_body["tools"][0]["name"] == "find_order"
    assert "api.anthropic.com" in recorder.captures[0].exchange.url
    assert recorder.captures[0].usage is None


def test_litellm_mock_response_for_other_apis(recorder):
    import litellm

    litellm.embedding(model="text-embedding-3-small", input=["Hi"], mock_response=[0.5])
    litellm.responses(model="openai/gpt-5", input="Hi", instructions="Brief.", mock_response="Hi")
    assert get_bodies(recorder) == [
        {"model": "text-embedding-3-small", "input": ["Hi"]},
        {"model": "gpt-5", "input": "Hi", "instructions": "Brief."},
    ]


def test_litellm_replaced_by_a_function_or_spied_on(recorder, monkeypatch):
    import litellm

    real = litellm.completion
    monkeypatch.setattr(litellm, "completion", lambda *a, **k: real(*a, **k, mock_response="Hi"))
    litellm.completion("gpt-5", MESSAGES)
    monkeypatch.setattr("litellm.completion", lambda *_, **__: litellm.ModelResponse())
    litellm.completion("gpt-5", MESSAGES)
    assert get_bodies(recorder) == [{"model": "gpt-5", "messages": MESSAGES}] * 2


def test_litellm_functions_can_be_pickled(recorder):
    import litellm

    assert pickle.loads(pickle.dumps(litellm.completion)) == litellm.completion


def test_langchain_fakes_are_recognized_by_type(recorder):
    from langchain_anthropic import ChatAnthropic
    from langchain_core.language_models import SimpleChatModel

    class Canned(SimpleChatModel):
        _llm_type = "canned"

        def _call(self, *_, **__):
            return "Soon."

        def bind_tools(self, tools, **_):
            return self.model_copy()

    class MockingbirdChat(ChatAnthropic):
        pass

    model = Canned()
    model.bind_tools([find_order]).invoke(MESSAGES)
    model.invoke(MESSAGES)
    assert ["tools" in body for body in get_bodies(recorder)] == [True, False]
    MockingbirdChat(model="claude-sonnet-4-6", api_key="dummy")
    assert type(vars(ChatAnthropic)["_generate"]) is FunctionType


def test_langchain_custom_model_that_posts_a_request_is_no_fake(recorder):
    import httpx2
    from langchain_core.language_models import SimpleChatModel

    class Gateway(SimpleChatModel):
        _llm_type = "gateway"

        def _call(self, *_, **__):
            response = httpx2.Response(
                200, json={"usage": {"input_tokens": 11, "output_tokens": 7}}
            )
            client = httpx2.Client(transport=httpx2.MockTransport(lambda _: response))
            return client.post("https://mock.invalid/ask", json={}).text

    Gateway().invoke(MESSAGES)
    assert [capture.from_test_double for capture in recorder.captures] == [False]


def test_langchain_fake_without_a_response_refuses_the_call(recorder):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    with pytest.raises(StopIteration):
        GenericFakeChatModel(messages=iter([])).invoke(MESSAGES)
    assert [capture.refused for capture in recorder.captures] == [True]


def test_langchain_tool_fields_are_kept_without_a_model(recorder):
    from langchain_core.language_models.fake_chat_models import FakeListChatModel

    fields = {"cache_control": {"type": "ephemeral"}, "defer_loading": True}
    search = {"type": "web_search_20250305", "name": "web_search"}
    tool = {"name": "find", "description": "Find.", "input_schema": {"type": "object"}}
    FakeListChatModel(responses=["Soon."]).bind(tools=[tool | fields, search]).invoke(MESSAGES)
    [body] = get_bodies(recorder)
    assert (body["tools"][0].items() >= fields.items(), body["tools"][1]) == (True, search)


def test_langchain_arguments_are_not_kept_alive(recorder):
    from langchain_core.language_models.fake_chat_models import FakeListChatModel
    from langchain_core.messages import HumanMessage

    message, model = HumanMessage("Hi"), FakeListChatModel(responses=["Soon."])
    references = [weakref.ref(each) for each in (message, model, model.invoke([message]))]
    message.content = "Changed"
    del message, model
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert get_bodies(recorder)[0]["messages"] == [{"role": "user", "content": "Hi"}]


def test_pydantic_ai_builder_downloads_nothing(recorder):
    from pydantic_ai import Agent, DocumentUrl
    from pydantic_ai.models.test import TestModel

    recorder.get_default_model = lambda _: "us.anthropic.claude-sonnet-4-6"
    Agent(TestModel()).run_sync(["Summarize.", DocumentUrl("http://document.invalid/terms.pdf")])
    assert "Summarize." in str(get_bodies(recorder))
    assert "sized as an OpenAI chat" in recorder.notices.pop()


def test_pydantic_ai_settings_are_kept_without_a_model(recorder):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    Agent(TestModel(), model_settings={"thinking": "high", "max_tokens": 9}).run_sync("Hi")
    [body] = get_bodies(recorder)
    assert (body["reasoning_effort"], body["max_tokens"]) == ("high", 9)


def test_dspy_dummy_lm(recorder):
    import dspy
    from dspy.utils import DummyLM

    with dspy.context(lm=DummyLM([{"answer": "Soon."}] * 2)):
        predict = dspy.Predict("question -> answer")
        predict(question="Where is order 7?")
        asyncio.run(predict.acall(question="Where is order 7?"))
    sync_body, async_body = get_bodies(recorder)
    assert sync_body == async_body
    assert [message["role"] for message in sync_body["messages"]] == ["system", "user"]
    assert "Where is order 7?" in str(sync_body)


def test_llama_index_mock_llms(recorder):
    from llama_index.core.llms import ChatMessage, MockLLM
    from llama_index.core.llms.mock import MockFunctionCallingLLM
    from llama_index.core.tools import FunctionTool

    text = MESSAGES[0]["content"]
    MockLLM().complete(text)
    list(MockLLM().stream_complete(text))
    asyncio.run(MockLLM().achat([ChatMessage(content=text)]))
    MockFunctionCallingLLM().chat_with_tools([FunctionTool.from_defaults(find_order)], text)
    bodies = get_bodies(recorder)
    assert [text in str(body["messages"]) for body in bodies] == [True] * 4
    assert "Look up an order." in bodies[3]["tools"][0]["function"]["description"]


def test_agents_scripted_model_without_a_step_refuses_the_call(recorder):
    from agents import Agent, RunConfig, Runner
    from agents.testing import ScriptedModel, UnexpectedModelCall

    agent = Agent(name="support", model=ScriptedModel([]))
    with pytest.raises(UnexpectedModelCall):
        Runner.run_sync(agent, "Hi", run_config=RunConfig(tracing_disabled=True))
    assert [capture.refused for capture in recorder.captures] == [True]
    assert get_bodies(recorder)[0]["model"] == ""


def test_langchain_mocked_constructor_names_the_model(recorder):
    import langchain_core  # noqa: F401

    MagicMock().ChatAnthropic(model="claude-sonnet-4-6", max_tokens=9).invoke("Hi")
    MagicMock().init_chat_model("openai:gpt-5").invoke("Hi")
    MagicMock().ChatService(model="gpt-5").invoke("Hi")
    claude_body, gpt_body = get_bodies(recorder)
    assert (claude_body["model"], claude_body["max_tokens"]) == ("claude-sonnet-4-6", 9)
    assert gpt_body["model"] == "gpt-5"


def test_langchain_does_not_take_an_sdks_stream_method(recorder):
    import langchain_core.messages  # noqa: F401

    arguments = {"model": "claude-sonnet-4-6", "messages": MESSAGES, "tools": [{"name": "find"}]}
    MagicMock().messages.stream(**arguments)
    assert get_bodies(recorder) == [arguments]


@pytest.mark.parametrize("is_fixture_scoped", [False, True])
def test_langchain_tools_outlast_only_a_shared_fixture(recorder, is_fixture_scoped):
    from langchain_core.language_models.fake_chat_models import FakeListChatModel

    class FakeToolModel(FakeListChatModel):
        def bind_tools(self, *_, **__):
            return self

    def enter_scope(is_shared):
        log = CallLog("test", str, is_shared, recorder, None, None)
        recorder.get_current_scope = lambda: log

    enter_scope(is_fixture_scoped)
    model = FakeToolModel(responses=["Soon."]).bind_tools([find_order])
    enter_scope(False)
    model.invoke(MESSAGES)
    assert ["tools" in body for body in get_bodies(recorder)] == [is_fixture_scoped]
