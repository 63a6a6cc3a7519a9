"""The table of request fields: it covers the installed SDKs, and decides a change's verdict."""

import json
import pkgutil

import pytest

from llm_cost_baseline.capture.mocks.sdk_requests import API_PARAMETERS, BODY_PARAMETERS
from llm_cost_baseline.providers.request_fields import REQUEST_FIELDS, get_request_field
from support.provider_requests import POLICY
from support.sessions import CapturedCall
from support.wire import CHAT, CONVERSE, GEMINI, MESSAGES, RESPONSES

ANTHROPIC_TYPES, OPENAI_TYPES = "anthropic.types", "openai.types"
RESPONSE_TYPES = "openai.types.beta.response_create_params"
INTERACTION_TYPES = "google.genai._gaos.types.interactions"
# The types of a request's body, with the API that a mock of their method is read as.
BODY_TYPES = {
    f"{ANTHROPIC_TYPES}.message_create_params:MessageCreateParamsStreaming": "messages",
    f"{ANTHROPIC_TYPES}.beta.message_create_params:MessageCreateParamsStreaming": "messages",
    f"{OPENAI_TYPES}.chat.completion_create_params:CompletionCreateParamsStreaming": (
        "chat/completions"
    ),
    f"{OPENAI_TYPES}.responses.response_create_params:ResponseCreateParamsStreaming": "responses",
    f"{RESPONSE_TYPES}:ResponseCreateParamsStreaming": "responses",
    f"{OPENAI_TYPES}.responses:ResponseCompactParams": "responses",
    f"{OPENAI_TYPES}:DecisionCreateParams": "responses",
    f"{OPENAI_TYPES}.completion_create_params:CompletionCreateParamsStreaming": "completions",
    f"{OPENAI_TYPES}:EmbeddingCreateParams": "embeddings",
    f"{INTERACTION_TYPES}.createmodelinteraction:CreateModelInteractionParam": "interactions",
}
# Other types, with the prefix of their fields' names in the table.
PREFIXES_BY_TYPE = dict.fromkeys(BODY_TYPES, "") | {
    f"{ANTHROPIC_TYPES}.beta:BetaOutputConfigParam": "output_config.",
    f"{ANTHROPIC_TYPES}.beta:BetaThinkingConfigEnabledParam": "thinking.",
    f"{ANTHROPIC_TYPES}.beta:BetaThinkingConfigAdaptiveParam": "thinking.",
    f"{RESPONSE_TYPES}:Reasoning": "reasoning.",
    f"{RESPONSE_TYPES}:PromptCacheOptions": "prompt_cache_options.",
    f"{OPENAI_TYPES}.beta:BetaResponseTextConfigParam": "text.",
    f"{OPENAI_TYPES}.image_generate_params:ImageGenerateParamsStreaming": "",
    f"{OPENAI_TYPES}.audio:SpeechCreateParams": "",
    f"{INTERACTION_TYPES}.createagentinteraction:CreateAgentInteractionParam": "",
    f"{INTERACTION_TYPES}.generationconfig:GenerationConfigParam": "",
    "google.genai.types:GenerateContentConfig": "",
    "google.genai.types:GenerationConfig": "",
    "google.genai.types:ThinkingConfig": "thinkingConfig.",
    "google.genai.types:ToolConfig": "toolConfig.",
    "google.genai.types:FunctionCallingConfig": "toolConfig.",
}


def list_field_names(type_name):
    request_type = pkgutil.resolve_name(type_name)
    if hasattr(request_type, "model_fields"):
        return [field.alias for field in request_type.model_fields.values()]
    return list(request_type.__annotations__)


@pytest.mark.parametrize(("type_name", "prefix"), PREFIXES_BY_TYPE.items())
def test_table_has_every_sdk_field(type_name, prefix):
    names = {prefix + name for name in list_field_names(type_name)}
    assert names
    assert names - REQUEST_FIELDS.keys() == set(), "classify these in providers/request_fields.py"


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream", "InvokeModel"])
def test_table_has_every_bedrock_field(operation):
    import botocore.session

    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    members = service.operation_model(operation).input_shape.members
    names = set(members)
    for parent in names & {"inferenceConfig", "toolConfig", "outputConfig"}:
        prefix = "" if parent == "inferenceConfig" else f"{parent}."
        names |= {prefix + name for name in members[parent].members}
    assert names - REQUEST_FIELDS.keys() == set(), "classify these in providers/request_fields.py"


@pytest.mark.parametrize(("type_name", "api"), BODY_TYPES.items())
def test_mocks_read_every_field_that_has_an_effect(type_name, api):
    read_names = {"model", *BODY_PARAMETERS, *API_PARAMETERS.get(api, ())}
    names = [name for name in list_field_names(type_name) if name not in read_names]
    assert [name for name in names if get_request_field(name).effect != "inert"] == []


USER_MESSAGE = {"role": "user", "content": "Hi"}
REQUESTS = {
    MESSAGES: {"model": "claude-opus-5", "system": POLICY, "messages": [USER_MESSAGE]},
    CHAT: {"model": "gpt-5.4", "messages": [USER_MESSAGE]},
    RESPONSES: {"model": "gpt-5.6-terra", "instructions": POLICY, "input": [USER_MESSAGE]},
    GEMINI: {"contents": [{"parts": [{"text": "Hi"}]}]},
    CONVERSE: {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
}
FAILS, WARNS, PASSES = {"stale-recording"}, {"prompt-edited"}, set()


def build_search(**options):
    return {"tools": [{"type": "web_search_20250305", "name": "web_search", **options}]}


def build_advisor(**options):
    tool = {"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5"}
    return {"tools": [tool | options]}


def build_effort_message(effort):
    return {"messages": [USER_MESSAGE, {"role": "system", "output_config": {"effort": effort}}]}


def build_update_item(effort):
    return {"input": [{"type": "configuration_update", "reasoning": {"effort": effort}}]}


@pytest.mark.parametrize(
    ("url", "before", "after", "expected_rules"),
    [
        (MESSAGES, {"stop_sequences": ["END"]}, {}, FAILS),
        (MESSAGES, build_search(max_uses=1), build_search(max_uses=20), FAILS),
        (MESSAGES, build_search(), build_search(blocked_domains=["a.test"]), WARNS),
        (MESSAGES, build_advisor(caching={"type": "ephemeral"}), build_advisor(), FAILS),
        (MESSAGES, build_effort_message("low"), build_effort_message("max"), FAILS),
        (MESSAGES, {}, {"output_config": {"effort": "max"}}, FAILS),
        (MESSAGES, {}, {"output_config": {"effort": "high"}}, PASSES),
        (MESSAGES, {}, {"thinking": {"type": "adaptive", "display": "omitted"}}, PASSES),
        (CHAT, {"stop": "END"}, {}, FAILS),
        (CHAT, {}, {"modalities": ["text", "audio"]}, FAILS),
        (CHAT, {}, {"modalities": ["text"], "best_of": 1}, PASSES),
        (CHAT, {}, {"prediction": {"type": "content", "content": POLICY}}, FAILS),
        (CHAT, {}, {"reasoning_effort": "none", "verbosity": "medium"}, PASSES),
        (CHAT, {"reasoning_effort": "none"}, {}, PASSES),
        (CHAT, {}, {"reasoning_effort": "medium"}, FAILS),
        (CHAT, {}, {"speed": "fast"}, FAILS),
        (CHAT, {}, {"temperature": 0.2}, WARNS),
        (CHAT, {}, {"unlisted_field": 1}, WARNS),
        (CHAT, {}, {"prompt_cache_retention": "24h"}, PASSES),
        (
            CHAT,
            {"model": "claude-sonnet-4-6"},
            {"model": "claude-sonnet-4-6", "reasoning_effort": "high"},
            FAILS,
        ),
        (RESPONSES, {}, {"reasoning": {"mode": "pro"}}, FAILS),
        (RESPONSES, {}, {"reasoning": {"mode": "standard", "summary": "auto"}}, PASSES),
        (RESPONSES, {}, {"multi_agent": {"enabled": True}}, FAILS),
        (RESPONSES, {}, {"multi_agent": {"enabled": False}}, PASSES),
        (RESPONSES, {"max_tool_calls": 2}, {}, FAILS),
        (RESPONSES, build_update_item("low"), build_update_item("max"), FAILS),
        (GEMINI, {}, {"generationConfig": {"responseModalities": ["IMAGE"]}}, FAILS),
        (GEMINI, {}, {"generationConfig": {"responseModalities": ["TEXT"]}}, PASSES),
        (GEMINI, {"generationConfig": {"stopSequences": ["END"]}}, {}, FAILS),
        (CONVERSE, {"inferenceConfig": {"stopSequences": ["END"]}}, {}, FAILS),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_effect_of_a_changed_field_selects_the_rule(gate, url, before, after, expected_rules):
    calls = [
        CapturedCall(json.dumps(REQUESTS[url] | fields).encode(), b"", "test-double", url)
        for fields in (before, after)
    ]
    result = gate.compare(*calls)
    assert (result.get_rules() or result.get_rules("warn") & WARNS) == expected_rules
