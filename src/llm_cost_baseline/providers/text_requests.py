"""The parser for completion and embedding requests, whose prompt is bare text."""

from typing import Literal

from llm_cost_baseline.providers.media import (
    hash_payload,
)
from llm_cost_baseline.providers.parsing import (
    JsonObject,
    dump_compact_json,
    parse_model_id,
)
from llm_cost_baseline.providers.request_builder import RequestBuilder
from llm_cost_baseline.records.parsed_request import (
    Block,
    ParsedRequest,
)
from llm_cost_baseline.records.usage import PricingKey

_PROMPT_KEYS = ("prompt", "input", "inputText", "texts", "message")
_MAX_OUTPUT_KEYS = ("max_tokens", "max_tokens_to_sample", "max_gen_len", "maxTokens")


def parse_text_request(
    request: JsonObject, default_key: PricingKey, caching: Literal["automatic", "none"] = "none"
) -> ParsedRequest:
    """Parse a completion or embedding `request`, whose prompt is one text or a list."""
    key = next(filter(request.__contains__, _PROMPT_KEYS), "prompt")
    prompt = request[key]
    builder = RequestBuilder(
        default_key._replace(model=default_key.model or parse_model_id(request.get("model")))
    )
    if type(prompt) is list and prompt and type(prompt[0]) is int:
        prompt = [prompt]
    texts = {key: prompt}
    if type(prompt) is list:
        texts = {f"{key}[{index}]": text for index, text in enumerate(prompt)}
    for path, text in texts.items():
        if type(text) is list:
            # A list of token ids gives the exact token count.
            ids_digest, token_count = hash_payload(dump_compact_json(text)), len(text)
            builder.blocks.append(
                Block("messages", path, 0, "user", "document", ids_digest, "", token_count)
            )
        else:
            builder.add_content(path, 0, "user", text)
    builder.set_choice_count(request.get("n"))
    prompt_keys = builder.add_extra_prompt_fields(request)
    builder.add_remaining_settings(request, (key, "n", *prompt_keys, *_MAX_OUTPUT_KEYS))
    max_output_tokens = next((request[key] for key in _MAX_OUTPUT_KEYS if key in request), None)
    return remove_message_framing(builder.build_request("text", caching, max_output_tokens))


def remove_message_framing(parsed_request: ParsedRequest) -> ParsedRequest:
    """Return `parsed_request` without per-message overhead, for prompts of bare text."""
    return parsed_request._replace(
        blocks=tuple(block._replace(is_first_in_message=False) for block in parsed_request.blocks)
    )
