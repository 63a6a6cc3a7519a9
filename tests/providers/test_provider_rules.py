"""The providers' rules for what a prompt holds and what its cache keeps, on both sides of each."""

import json

import pytest

from llm_cost_baseline.providers.cache_rules import get_cache_rules
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from support.provider_requests import (
    MARKER,
    MP4,
    PDF,
    PNG,
    POLICY,
    THINKING,
    TOOL,
    WAV,
    build_claude_request,
    build_clearing_request,
    build_compacted_request,
    build_converse_messages,
    build_gemini_contents,
    build_text,
    build_tool_turns,
    build_turn,
    encode_base64,
)
from support.sessions import CapturedCall, build_session
from support.wire import CHAT, CONVERSE, GEMINI, MESSAGES, RESPONSES, parse_request_body

GEMINI_2_5 = GEMINI.replace("3.8", "2.5")
USER_MESSAGE = {"role": "user", "content": "Hi"}


def estimate_tokens(url, request):
    parsed_request = parse_request_body(url, **request)
    fingerprint = RequestFingerprinter().fingerprint_request(parsed_request).request
    return fingerprint.hidden_token_count + sum(part.token_count for part in fingerprint.parts)


def build_mocked_call(url, request):
    return CapturedCall(json.dumps(request).encode(), b"", "test-double", url)


@pytest.fixture
def count_reads(gate):
    """A function that returns the cache reads of the last of one test's mocked `requests`."""

    def count_reads(url, *requests):
        session = build_session({"test_a": [build_mocked_call(url, each) for each in requests]})
        return gate.measure(session).run_file["calls"][-1]["counts"].get("cache_read", 0)

    return count_reads


def count_policies(url, request):
    """Return the size of `request` in copies of POLICY."""
    model = {"model": request["model"], "messages": [{"role": "user", "content": POLICY}]}
    return round(estimate_tokens(url, request) / estimate_tokens(CHAT, model))


@pytest.mark.parametrize(("summary", "expected_count"), [("They sent the policy.", 0), (None, 1)])
def test_compaction_replaces_earlier_messages_unless_it_failed(summary, expected_count):
    assert count_policies(MESSAGES, build_compacted_request(summary)) == expected_count


def test_openai_compaction_keeps_the_instructions():
    compaction = {"type": "compaction", "encrypted_content": "c3VtbWFyeQ" * 50}
    items = [{"role": role, "content": POLICY} for role in ("developer", "user", "assistant")]
    request = {"model": "gpt-5.4", "input": [*items, compaction, USER_MESSAGE]}
    assert count_policies(RESPONSES, request) == 1


def build_trigger(kind, value, **options):
    return {"trigger": {"type": kind, "value": value}, **options}


@pytest.mark.parametrize(
    ("edit_options", "expected_count"),
    [
        ({}, 6),
        (build_trigger("input_tokens", 20_000), 3),
        (build_trigger("input_tokens", 50_000), 6),
        (build_trigger("tool_uses", 5), 3),
        (build_trigger("tool_uses", 6), 6),
        (build_trigger("tool_uses", 1, keep={"value": 0}), 0),
        (build_trigger("tool_uses", 1, keep={"value": 9}), 6),
        (build_trigger("tool_uses", 1, exclude_tools=["get_order"]), 6),
        (build_trigger("tool_uses", 1, clear_at_least={"value": 10_000}), 3),
        (build_trigger("tool_uses", 1, clear_at_least={"value": 25_000}), 6),
    ],
)
def test_tool_results_are_cleared_past_the_trigger(edit_options, expected_count):
    assert count_policies(MESSAGES, build_clearing_request(**edit_options)) == expected_count


@pytest.mark.parametrize(
    ("inputs", "is_cleared"), [(True, True), (["get_order"], True), (["other"], False)]
)
def test_tool_inputs_are_cleared_on_request(inputs, is_cleared):
    kept, cleared = (
        estimate_tokens(
            MESSAGES,
            build_clearing_request(**build_trigger("tool_uses", 1, clear_tool_inputs=each)),
        )
        for each in (False, inputs)
    )
    assert (cleared < kept) == is_cleared


@pytest.mark.parametrize(
    ("model", "keep", "expected_count"),
    [
        ("claude-opus-4-6", None, 3),
        ("claude-opus-4-6", {"type": "thinking_turns", "value": 1}, 1),
        ("claude-haiku-4-5", None, 0),
        ("claude-haiku-4-5", {"type": "thinking_turns", "value": 2}, 2),
        ("claude-haiku-4-5", "all", 3),
        ("claude-haiku-4-5", {"type": "all"}, 3),
    ],
)
def test_thinking_is_billed_for_the_turns_that_are_kept(model, keep, expected_count):
    question = build_turn("user", "Hi")
    edits = {"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}
    with_thinking, without_thinking = (
        estimate_tokens(
            MESSAGES,
            build_claude_request(
                *[question, build_turn("assistant", *blocks, "Done")] * 3,
                question,
                model=model,
                context_management=edits,
            ),
        )
        for blocks in ([THINKING], [])
    )
    assert with_thinking - without_thinking == pytest.approx(370 * expected_count, rel=0.1)


@pytest.mark.parametrize(
    ("clear_at", "later_turns", "expected_count"),
    [("next_user_message", 1, 0), ("next_user_message", 0, 1), ("never", 1, 1)],
)
def test_system_message_is_hidden_after_its_turn(clear_at, later_turns, expected_count):
    request = build_claude_request(
        build_turn("user", "Hi"),
        build_turn("system", POLICY, clear_at=clear_at),
        *[build_turn("assistant", "Done"), build_turn("user", "Next")] * later_turns,
    )
    assert count_policies(MESSAGES, request) == expected_count


@pytest.mark.parametrize(("kind", "expected_count"), [("tool_addition", 1), ("tool_removal", 0)])
def test_tool_addition_loads_a_deferred_definition(kind, expected_count):
    deferred = TOOL | {"name": "get_policy", "description": POLICY, "defer_loading": True}
    change = {"type": kind, "tool": {"type": "tool_reference", "name": "get_policy"}}
    request = build_claude_request(
        build_turn("user", "Hi"), build_turn("system", change), tools=[TOOL, deferred]
    )
    assert count_policies(MESSAGES, request) == expected_count


@pytest.mark.parametrize(
    ("toolset", "configs", "expected_tokens"),
    [
        ("browser", {}, 6610),
        ("browser", {"read_console": {"enabled": True}, "find": {"enabled": True}}, 6830),
        ("browser", {"read_console": {"enabled": False}}, 6610),
        ("computer", {}, 4520),
        ("computer", {"zoom": {"enabled": False}}, 4110),
    ],
)
def test_toolset_has_its_documented_size(toolset, configs, expected_tokens):
    tools = [{"type": f"{toolset}_toolset_20260801", "configs": configs}]
    request = build_claude_request(model="claude-opus-5", tools=tools)
    assert estimate_tokens(MESSAGES, request) == pytest.approx(expected_tokens, abs=15)


@pytest.mark.parametrize(
    ("url", "data", "resolution", "options", "expected_tokens"),
    [
        (GEMINI, MP4, "", {}, 60 * (70 + 25)),
        (GEMINI, MP4, "HIGH", {}, 60 * (280 + 25)),
        (GEMINI, MP4, "", {"videoMetadata": {"fps": 9}}, 60 * (9 * 70 + 25)),
        (GEMINI, MP4, "", {"video_metadata": {"start_offset": "10s", "end_offset": "20s"}}, 950),
        (GEMINI, MP4, "", {"videoMetadata": {"contentLayers": ["FRAMES"]}}, 60 * 70),
        (GEMINI_2_5, MP4, "", {}, 60 * (258 + 32)),
        (GEMINI_2_5, MP4, "LOW", {}, 60 * (64 + 32)),
        (GEMINI, WAV, "", {}, 60 * 25),
        (GEMINI_2_5, WAV, "", {"audioMetadata": {"endOffset": "10s"}}, 10 * 32),
        (GEMINI, PDF, "LOW", {}, 3 * 280),
        (GEMINI, PDF, "LOW", {"mediaResolution": {"level": "MEDIA_RESOLUTION_HIGH"}}, 3 * 1120),
        (GEMINI, PDF, "", {"documentMetadata": {"startPage": 2, "endPage": 9}}, 2 * 520),
        (GEMINI_2_5, PDF, "LOW", {}, 3 * 64),
        (GEMINI_2_5, PNG, "LOW", {}, 64),
        (GEMINI_2_5, PNG, "HIGH", {}, 258),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value)[-30:],
)
def test_gemini_media_follow_their_options(url, data, resolution, options, expected_tokens):
    mime_type = {MP4: "video/mp4", WAV: "audio/wav", PDF: "application/pdf", PNG: "image/png"}[data]
    parsed_request = parse_request_body(
        url,
        contents=build_gemini_contents(data, mime_type, **options),
        generationConfig={"mediaResolution": resolution and f"MEDIA_RESOLUTION_{resolution}"},
    )
    assert parsed_request.blocks[0].media_tokens == expected_tokens


def test_linked_video_has_unknown_size_and_scales_with_its_frame_rate():
    part = {"fileData": {"fileUri": "https://youtu.be/x"}}
    metadata = {"fps": 2, "startOffset": "100s", "endOffset": "400s"}
    contents = [{"parts": [part, part | {"videoMetadata": metadata}]}]
    blocks = parse_request_body(GEMINI, contents=contents).blocks
    assert [(block.media_tokens, block.has_unknown_size) for block in blocks] == [
        (60 * 95, True),
        (300 * 165, True),
    ]


@pytest.mark.parametrize("has_citations", [False, True])
def test_converse_bills_page_images_only_with_citations(has_citations):
    messages = build_converse_messages(citations={"enabled": has_citations})
    tokens = parse_request_body(CONVERSE, messages=messages).blocks[0].media_tokens
    assert tokens == 9 + 3 * 4784 * has_citations


@pytest.mark.parametrize(
    ("model", "detail", "page_tokens"),
    [
        ("gpt-5.4", "auto", 25),
        ("gpt-5.4", "high", 1000),
        ("gpt-5.6", "auto", 1000),
        ("gpt-5.6", "low", 25),
    ],
)
def test_responses_file_follows_its_detail(model, detail, page_tokens):
    data = f"data:application/pdf;base64,{encode_base64(PDF)}"
    items = [build_turn("user", {"type": "input_file", "file_data": data, "detail": detail})]
    block = parse_request_body(RESPONSES, model=model, input=items).blocks[0]
    assert block.media_tokens == 9 + 3 * page_tokens


@pytest.mark.parametrize(
    ("url", "chunk_count", "is_billed"),
    [(GEMINI_2_5, 1, False), (GEMINI_2_5, 2, True), (GEMINI, 1, True)],
)
def test_gemini_2_5_bills_only_a_streamed_signature(url, chunk_count, is_billed):
    signature = encode_base64((b"\x0a\xac\x02" + bytes(300)) * chunk_count)
    contents = [{"role": "model", "parts": [{"text": "Done", "thoughtSignature": signature}]}]
    assert (estimate_tokens(url, {"contents": contents}) > 30) == is_billed


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/decisions", {"input": "Hi", "questions": [{"instructions": POLICY}]}),
        ("/v2/chat", {"messages": [USER_MESSAGE], "documents": [{"data": {"text": POLICY}}]}),
        ("/v1/chat", {"message": "Hi", "preamble": POLICY}),
        ("/v2/embed", {"texts": [POLICY]}),
        ("/api/generate", {"prompt": "Hi", "system": POLICY}),
        (
            "/api/chat",
            {"messages": [{"role": "user", "content": POLICY, "images": ["QUJD" * 9000]}]},
        ),
        ("/gateway", {"system": POLICY, "messages": [USER_MESSAGE]}),
        ("/gateway", {"contents": [{"parts": [{"text": POLICY}]}]}),
        ("/v1/completions", {"prompt": "Hi", "suffix": POLICY}),
    ],
)
def test_prompt_is_read_on_any_endpoint(path, fields):
    assert count_policies(f"https://example.test{path}", {"model": "any", **fields}) == 1


def test_post_without_a_model_is_not_a_prompt():
    assert parse_request_body("https://example.test/mail", messages=[USER_MESSAGE]) is None


SOURCE = {"type": "text", "media_type": "text/plain", "data": "It was late."}


@pytest.mark.parametrize(
    ("block", "options", "is_read"),
    [
        ({"type": "document", "source": SOURCE, "citations": {"enabled": True}}, {}, False),
        ({"type": "document", "source": SOURCE, "citations": {"enabled": False}}, {}, True),
        ("Next", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, False),
        ("Next", {"output_config": {"effort": "low"}}, False),
        ("Next", {"output_config": {"effort": "high"}}, True),
    ],
)
def test_claude_options_invalidate_cached_messages(count_reads, block, options, is_read):
    question = build_turn("user", build_text(POLICY, **MARKER))
    later_turns = build_turn("assistant", "Done"), build_turn("user", block)
    first = build_claude_request(question, tools=[TOOL])
    second = build_claude_request(question, *later_turns, tools=[TOOL], **options)
    assert bool(count_reads(MESSAGES, first, second)) == is_read


@pytest.mark.parametrize("model", ["gpt-5.5", "gpt-5.6-terra"])
@pytest.mark.parametrize(
    ("options", "is_read"),
    [
        ({"reasoning": {"effort": "high"}}, False),
        ({"reasoning": {"effort": "medium"}}, True),
        ({"text": {"verbosity": "low"}}, False),
        ({"parallel_tool_calls": False}, False),
        ({"tool_choice": "none"}, True),
    ],
)
def test_openai_options_invalidate_the_cache(count_reads, model, options, is_read):
    first = {"model": model, "input": [{"role": "user", "content": POLICY}]}
    second = first | options | {"input": [*first["input"], USER_MESSAGE]}
    assert bool(count_reads(RESPONSES, first, second)) == is_read


@pytest.mark.parametrize(
    ("model", "is_read"), [("claude-haiku-4-5", False), ("claude-opus-4-6", True)]
)
def test_stripped_thinking_invalidates_later_blocks(count_reads, model, is_read):
    history = build_tool_turns(1, THINKING, **MARKER)
    later_turns = build_turn("assistant", "Done"), build_turn("user", build_text("Next", **MARKER))
    first = build_claude_request(*history, model=model)
    second = build_claude_request(*history, *later_turns, model=model)
    assert bool(count_reads(MESSAGES, first, second)) == is_read


@pytest.mark.parametrize(
    ("mode", "count", "is_read"),
    [("implicit", 3, True), ("implicit", 4, False), ("explicit", 4, True), ("explicit", 5, False)],
)
def test_openai_writes_only_the_latest_breakpoints(count_reads, mode, count, is_read):
    def build_request(question):
        marker = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        parts = [build_text(text, **marker) for text in [POLICY, *[question] * (count - 1)]]
        items = [build_turn("user", *parts), USER_MESSAGE]
        return {"model": "gpt-5.6-terra", "input": items, "prompt_cache_options": {"mode": mode}}

    assert bool(count_reads(RESPONSES, build_request("Why?"), build_request("How?"))) == is_read


@pytest.mark.parametrize(("mode", "is_read"), [("OFF", False), ("MODE_UNSPECIFIED", True)])
def test_gemini_cache_can_be_turned_off(count_reads, mode, is_read):
    contents = [{"role": "user", "parts": [{"text": POLICY}]}]
    first = {"contents": contents, "cacheControl": {"mode": mode}}
    assert bool(count_reads(GEMINI_2_5, first, first | {"contents": contents * 2})) == is_read


@pytest.mark.parametrize(
    ("provider", "model", "caching"),
    [
        ("deepseek", "deepseek-v4-pro", "automatic"),
        ("", "deepseek-chat", "automatic"),
        ("openrouter", "x-ai/grok-4.5", "automatic"),
        ("together", "deepseek-ai/DeepSeek-V3", "none"),
        ("aws", "deepseek.r1-v1:0", "none"),
        ("", "unknown", "automatic"),
        ("", "llama-3.3", "none"),
        ("", "qwen3-coder-plus", "automatic"),
        ("openrouter", "qwen/qwen3.8-max", "automatic"),
        ("openrouter", "qwen/qwen3-32b", "none"),
    ],
)
def test_automatic_cache_depends_on_the_host(provider, model, caching):
    assert get_cache_rules(model, "automatic", provider).caching == caching


def test_marker_replaces_the_automatic_cache_of_qwen():
    assert get_cache_rules("qwen-plus", "marked").caching == "marked"


@pytest.mark.parametrize(
    ("host", "model", "cache_key", "is_read"),
    [
        ("api.minimax.io", "MiniMax-M2.7", None, True),
        ("api.mistral.ai", "mistral-small-2603", "support", True),
        ("api.mistral.ai", "mistral-small-2603", None, False),
    ],
)
def test_mistral_needs_a_cache_key_and_minimax_does_not(
    count_reads, host, model, cache_key, is_read
):
    first = {"model": model, "messages": [{"role": "user", "content": POLICY}]}
    first["prompt_cache_key"] = cache_key
    second = first | {"messages": [*first["messages"], USER_MESSAGE]}
    assert bool(count_reads(f"https://{host}/v1/chat/completions", first, second)) == is_read


@pytest.mark.parametrize(
    ("model", "default", "other"),
    [("gpt-5.4", "24h", "in_memory"), ("gpt-5-mini", "in_memory", "24h")],
)
def test_stating_the_default_retention_keeps_the_monthly_cost(gate, model, default, other):
    gate.configure("[features.reply]\nmonthly-runs = 1000")

    def get_monthly_usd(retention):
        request = {"model": model, "instructions": POLICY, "input": "Hi"}
        call = build_mocked_call(RESPONSES, request | {"prompt_cache_retention": retention})
        return gate.measure(build_session({"test_a": call})).features["reply"]["monthly_usd"]

    assert get_monthly_usd(None) == get_monthly_usd(default) != get_monthly_usd(other)
