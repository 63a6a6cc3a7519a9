"""The builder of parsed requests, shared by all wire formats."""

import json
from collections.abc import Callable, Container
from typing import Any, Literal, NamedTuple

from llm_cost_baseline.providers.gemini_signatures import is_unbilled_signature
from llm_cost_baseline.providers.media import (
    MediaEstimate,
    detect_media_kind,
    estimate_media,
    is_plain_text,
)
from llm_cost_baseline.providers.parsing import (
    JsonObject,
    dump_compact_json,
    parse_identifier,
    sanitize_setting,
)
from llm_cost_baseline.providers.request_fields import get_request_field
from llm_cost_baseline.records.categories import CACHE_WRITE_CATEGORIES, get_cache_write_category
from llm_cost_baseline.records.parsed_request import (
    SERVER_TOOL_LIMITS,
    STORED_SETTINGS,
    Block,
    BlockKind,
    ParsedRequest,
    Section,
)
from llm_cost_baseline.records.usage import PricingKey

# Parameters that `PricingKey` holds.
_PRICING_KEY_PARAMETERS = frozenset({"model", "serviceTier", "service_tier"})
_EMPTY_VALUES: tuple[object, ...] = (None, "", [])
# Keys of a message that hold its content or metadata. Any other key is added as a block.
_STANDARD_MESSAGE_KEYS = frozenset(
    {"role", "content", "parts", "type", "id", "status", "phase", "annotations"}
)
_THINKING_KEYS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
# Parameters that hold more of the prompt, in Decisions, Cohere, Ollama and completion requests.
_EXTRA_PROMPT_KEYS = ("questions", "documents", "preamble", "chat_history", "system", "suffix")
# A search result is sent back encrypted, in base64, and is billed as the text that it holds.
_ENCRYPTED_CHARACTERS_PER_TOKEN = 5


class ContentPart(NamedTuple):
    """One part of a message's content, independent of the wire format."""

    kind: BlockKind
    # A text, a call's arguments, or the parts of a result.
    content: Any
    tool: object = None
    # The id that links a tool result to its call.
    call_id: object = None
    # The signed or encrypted form of the model's thinking, which any kind of part may carry.
    signature: object = None
    unsized: bool = False
    # What the provider puts in the prompt, if that is not `content`.
    billed_content: Any = None
    # A compaction summary, which replaces all earlier messages.
    replaces_history: bool = False


def _wrap_as_text_part(part: JsonObject) -> ContentPart:
    return ContentPart("text", part)


class RequestBuilder:
    """A builder of one parsed request. Blocks must be added in cache order."""

    def __init__(
        self,
        pricing_key: PricingKey,
        parse_part: Callable[[JsonObject], ContentPart] = _wrap_as_text_part,
    ) -> None:
        self.pricing_key = pricing_key
        self.blocks: list[Block] = []
        self.settings: dict[str, str] = {}
        # For an OpenAI breakpoint that names no TTL.
        self.default_breakpoint_ttl = "30m"
        # For an image that names no detail.
        self.default_image_detail = ""
        self._parse_part = parse_part
        self._has_breakpoint = False
        self._starts_message = False
        self._ttls: set[str] = set()
        self._server_tools: set[str] = set()
        self._deferred_tools: dict[str, JsonObject] = {}
        self._tool_names_by_call_id: dict[object, str] = {}
        self._thinking_indexes: list[int] = []
        # The provider's edits, by block index: new attribute values, or None to omit the block.
        self._block_edits: dict[int, JsonObject | None] = {}
        self._extra_prompt_start: int | None = None
        self._history_start = 0
        # The messages that are shown only until the next user message.
        self._temporary_turns: set[int] = set()

    def add_tool(self, path: str, tool: JsonObject, server_type: object = None) -> None:
        """Add a tool definition. `server_type` is the type of a tool that the provider runs."""
        if "cachePoint" in tool:
            self.add_breakpoint(tool["cachePoint"])
            return
        cache_control = tool.pop("cache_control", None)
        spec = tool.get("function") or tool.get("custom") or tool.get("toolSpec") or tool
        tool_name = parse_identifier(spec.get("name")) or sanitize_setting(server_type)
        if server_type:
            self._server_tools.add(sanitize_setting(server_type))
            self._add_server_tool_limits(tool)
        if tool.get("defer_loading") or spec.get("defer_loading"):
            self._deferred_tools[tool_name] = tool
        else:
            if tool.get("type") == "namespace":
                tool["tools"] = [
                    nested_tool
                    for nested_tool in tool["tools"]
                    if not nested_tool.get("defer_loading")
                ]
            kind: BlockKind = "server_tool" if server_type else "tool"
            # An MCP server supplies its own definitions.
            is_remote = sanitize_setting(server_type).startswith("mcp")
            text = dump_compact_json(tool)
            self.blocks.append(
                Block("tools", path, -1, "", kind, text, name=tool_name, has_unknown_size=is_remote)
            )
        if cache_control is not None:
            self.add_breakpoint(cache_control)

    def _add_server_tool_limits(self, options: JsonObject) -> None:
        """Add a setting for each of `options`, at any depth, that is in `SERVER_TOOL_LIMITS`."""
        for key, value in options.items():
            name = f"tools.{key}"
            if type(value) is dict:
                self._add_server_tool_limits(value)
            elif key in SERVER_TOOL_LIMITS and _is_non_default(name, value):
                self.add_stored_setting(name, self.settings.get(name), value)

    def add_schema(self, path: str, schema: object) -> None:
        """Add the output `schema`. Call this after the tools and before the system prompt."""
        if schema:
            self.blocks.append(
                Block("system", path, -1, "system", "schema", dump_compact_json(schema))
            )

    def add_system_prompt(self, path: str, content: Any) -> None:
        self.add_content(path, -1, "system", content)

    def add_messages(
        self, path: str, messages: list[JsonObject], content_key: str = "content"
    ) -> None:
        for turn, message in enumerate(messages):
            self.add_message(f"{path}[{turn}]", turn, message, content_key)

    def add_message(
        self, path: str, turn: int, message: JsonObject, content_key: str = "content"
    ) -> None:
        role = message.get("role")
        if role != "user" and role != "assistant":
            role = sanitize_setting(role) or "user"
        self.add_content(f"{path}.{content_key}", turn, role, message.get(content_key))
        if _STANDARD_MESSAGE_KEYS.issuperset(message):
            return
        cache_control = message.pop("cache_control", None)
        for extra_key in sorted(message.keys() - _STANDARD_MESSAGE_KEYS):
            value, extra_path = message[extra_key], f"{path}.{extra_key}"
            if value in _EMPTY_VALUES:
                continue
            if extra_key == "tool_calls":
                for index, call in enumerate(value):
                    self._add_part(f"{extra_path}[{index}]", turn, role, call)
            elif extra_key == "function_call":
                self._add_part(extra_path, turn, role, {"function": value})
            elif extra_key in _THINKING_KEYS:
                self._add_thinking(
                    extra_path, turn, role, ContentPart("thinking", serialize_unless_string(value))
                )
            else:
                self._add_part(extra_path, turn, role, serialize_unless_string(value))
            if extra_key == "clear_at":
                self._block_edits[len(self.blocks) - 1] = None
                if value == "next_user_message":
                    self._temporary_turns.add(turn)
            elif extra_key == "output_config":
                self.add_stored_setting("message_effort", value.get("effort"))
        if cache_control is not None:
            self.add_breakpoint(cache_control)

    def add_content(self, path: str, turn: int, role: str, content: Any) -> None:
        """Add one message's `content`: a string, a part or a list.

        `turn` -1 is the system section.
        """
        self._starts_message = True
        if type(content) is list:
            for index, part in enumerate(content):
                self._add_part(f"{path}[{index}]", turn, role, part)
        elif content:
            self._add_part(path, turn, role, content)

    def add_extra_prompt_fields(self, request: JsonObject) -> list[str]:
        """Add the prompt text that `request` holds beside its messages, and return those keys."""
        keys = [key for key in _EXTRA_PROMPT_KEYS if request.get(key)]
        if keys:
            self._extra_prompt_start = len(self.blocks)
            turn = max((block.message_index for block in self.blocks), default=0) + 1
            for key in keys:
                self._add_parsed_part(key, turn, "user", ContentPart("text", request[key]))
        return keys

    def _add_part(self, path: str, turn: int, role: str, part: Any) -> None:
        text = part
        if type(part) is not str:
            # Most parts hold a type and a text, and nothing else.
            text = part.get("text") if len(part) == 2 and "type" in part else None
        if type(text) is str:
            self._append_block(path, turn, role, "text", text)
        elif "cachePoint" in part:
            self.add_breakpoint(part["cachePoint"])
        else:
            cache_control = _pop_breakpoint(part, "cache_control")
            openai_breakpoint = _pop_breakpoint(part, "prompt_cache_breakpoint")
            self._add_parsed_part(path, turn, role, self._parse_part(part))
            if cache_control is not None:
                self.add_breakpoint(cache_control)
            elif openai_breakpoint is not None:
                self._set_ttl(-1, openai_breakpoint, self.default_breakpoint_ttl)

    def _add_parsed_part(self, path: str, turn: int, role: str, part: ContentPart) -> None:
        kind = part.kind
        if kind == "thinking":
            self._add_thinking(path, turn, role, part)
            return
        if part.signature:
            self._add_thinking(
                path, turn, role, ContentPart("thinking", "", signature=part.signature)
            )
        if kind == "tool_use":
            tool = self._tool_names_by_call_id[part.call_id] = parse_identifier(part.tool)
            # Arguments are user data, so they are never interpreted as media.
            self._append_block(
                path, turn, role, kind, f"{tool} {serialize_unless_string(part.content)}", tool
            )
            if [block.kind == kind for block in self.blocks[-3:]] == [False, True, True]:
                self.blocks[-1] = self.blocks[-1]._replace(is_second_tool_call=True)
            return
        tool = ""
        if kind == "tool_result":
            tool = parse_identifier(part.tool) or self._tool_names_by_call_id.get(part.call_id, "")
        elif type(part.content) is dict:
            kind = detect_media_kind(part.content) or kind
            citations = part.content.get("document", part.content).get("citations")
            if type(citations) is dict and citations.get("enabled"):
                # Citations extend the system prompt, whichever document enables them.
                self.settings["citations"] = "true"
        media: list[MediaEstimate] = []
        text = self._extract_text(part.content, media)
        unsized = part.unsized or any(estimate.unsized for estimate in media)
        unedited_tokens = sum(estimate.unedited_tokens for estimate in media)
        if part.replaces_history:
            self._history_start = len(self.blocks)
        self._append_block(path, turn, role, kind, text, tool, unedited_tokens, unsized)
        billed_text = text
        if part.billed_content is not None:
            billed_text = self._extract_text(part.billed_content, media := [])
        tokens = sum(estimate.tokens for estimate in media)
        if tokens != unedited_tokens or billed_text is not text:
            self._block_edits[len(self.blocks) - 1] = {"text": billed_text, "media_tokens": tokens}

    def _add_thinking(self, path: str, turn: int, role: str, part: ContentPart) -> None:
        self._thinking_indexes.append(len(self.blocks))
        text = f"{self._extract_text(part.content, [])}\n{part.signature or ''}"
        # The next block takes the message's framing, which remains if the thinking is stripped.
        starts_message, self._starts_message = self._starts_message, False
        self._append_block(path, turn, role, "thinking", text, unsized=part.unsized)
        self._starts_message = starts_message
        if part.signature and is_unbilled_signature(str(part.signature), self.pricing_key.model):
            self.blocks[-1] = self.blocks[-1]._replace(has_unbilled_signature=True)

    def _append_block(
        self,
        path: str,
        turn: int,
        role: str,
        kind: BlockKind,
        text: str,
        tool: str = "",
        media_tokens: int = 0,
        unsized: bool = False,
    ) -> None:
        section: Section = "system" if turn < 0 else "messages"
        # Positional arguments are faster, and this runs for every block of every turn.
        self.blocks.append(
            Block(
                section,
                path,
                turn,
                role,
                kind,
                text,
                "",
                media_tokens,
                tool,
                unsized,
                self._starts_message,
            )
        )
        self._starts_message = False

    def _extract_text(self, content: Any, media: list[MediaEstimate]) -> str:
        """Return the text of `content`, or else its JSON. Append its media estimates to `media`."""
        if type(content) is str:
            return content
        if type(content) is list:
            return "\n".join([self._extract_text(part, media) for part in content])
        if type(content) is dict:
            if type(content.get("text")) is str:
                return str(content["text"])
            if "json" in content:
                return dump_compact_json(content["json"])
            if detect_media_kind(content) and is_plain_text(content):
                return self._extract_document_text(content.get("document", content), media)
        return (
            ""
            if content is None
            else dump_compact_json(self._replace_media_with_digests(content, media))
        )

    def _extract_document_text(self, document: JsonObject, media: list[MediaEstimate]) -> str:
        source = document["source"]
        body = source.get("data") or source.get("text") or source.get("content")
        parts = [document.get("title"), document.get("context"), body]
        return self._extract_text(list(filter(None, parts)), media)

    def _replace_media_with_digests(self, value: Any, media: list[MediaEstimate]) -> Any:
        """Return `value` with digests for media bytes. Append the estimates to `media`."""
        if type(value) is list:
            return [self._replace_media_with_digests(item, media) for item in value]
        if type(value) is not dict:
            return value
        if detect_media_kind(value) and not is_plain_text(value):
            media.append(estimate_media(value, self.pricing_key.model, self.default_image_detail))
            return media[-1].digested_part
        if value.get("type") == "tool_reference":
            # A deferred tool's definition is billed in the search result that references it.
            return self._deferred_tools.get(parse_identifier(value.get("tool_name")), value)
        if type(encrypted := value.get("encrypted_content")) is str:
            value = value | {"encrypted_content": "sealed"}  # It differs in every response.
            tokens = len(encrypted) // _ENCRYPTED_CHARACTERS_PER_TOKEN
            media.append(MediaEstimate(value, tokens, False, tokens))
        return {key: self._replace_media_with_digests(item, media) for key, item in value.items()}

    def add_breakpoint(self, cache_control: JsonObject, index: int = -1) -> None:
        """Add a cache breakpoint at the end of the block at `index`."""
        if self.blocks:
            self._has_breakpoint = True
            self._set_ttl(index, cache_control, "5m")

    def _set_ttl(self, index: int, cache_control: JsonObject, default_ttl: str) -> None:
        ttl = sanitize_setting(cache_control.get("ttl"))
        if get_cache_write_category(ttl) not in CACHE_WRITE_CATEGORIES:
            ttl = default_ttl
        self._ttls.add(ttl)
        self.blocks[index] = self.blocks[index]._replace(ttl=ttl)

    def add_trailing_breakpoint(self, cache_control: JsonObject | None) -> None:
        """Apply a top-level `cache_control`: add a breakpoint to the last cacheable block."""
        if cache_control is None:
            return
        for index in reversed(range(len(self.blocks))):
            if self.blocks[index].kind != "thinking" and self.blocks[index].text:
                self.add_breakpoint(cache_control, index)
                return

    def add_stored_setting(self, key: str, *values: object) -> None:
        """Add a setting that baselines store in plain text, joining `values` with colons."""
        if text := sanitize_setting(":".join(str(value) for value in values if value is not None)):
            self.settings[key] = text

    def set_tool_choice(self, kind: object, tool: object = None) -> None:
        """Store the tool choice as "none", "required" or "tool:NAME". Omit the default, "auto"."""
        kind = sanitize_setting(kind)
        if tool:
            self.settings["tool_choice"] = f"tool:{sanitize_setting(tool)}"
        elif kind != "auto":
            self.add_stored_setting("tool_choice", "required" if kind == "any" else kind)

    def set_choice_count(self, choice_count: object) -> None:
        """Store the number of responses requested, unless it is the default of 1."""
        if choice_count != 1:
            self.add_stored_setting("n", choice_count)

    def add_remaining_settings(
        self, parameters: JsonObject, handled_keys: Container[str] = (), prefix: str = ""
    ) -> None:
        """Add all `parameters` not in `handled_keys`, so that an unknown one counts as a change."""
        for key, value in parameters.items():
            if key in handled_keys or key in _PRICING_KEY_PARAMETERS:
                continue
            if "inert" in (get_request_field(key).effect, get_request_field(prefix + key).effect):
                continue
            if type(value) is dict:
                value = {
                    nested_key: item
                    for nested_key, item in value.items()
                    if _is_non_default(nested_key, item)
                }
            elif type(value) is float and value.is_integer():
                value = int(value)
            if _is_non_default(key, value) and _is_non_default(prefix + key, value):
                # A parameter that shares a stored setting's name could hold anything.
                label = f"request.{key}" if prefix + key in STORED_SETTINGS else prefix + key
                self.settings[label] = json.dumps(value, sort_keys=True)

    def build_request(
        self,
        api: str,
        caching: Literal["marked", "automatic", "none"],
        max_output: object = None,
        *,
        previous_id: object = None,
    ) -> ParsedRequest:
        """Return the parsed request."""
        if self._ttls:
            self.settings["ttl"] = "+".join(sorted(self._ttls))
        if self._server_tools:
            self.settings["server_tools"] = "+".join(sorted(self._server_tools))
        if self._thinking_indexes:
            self._mark_earlier_turn_thinking()
        blocks = self._apply_provider_edits()
        unedited_blocks = self.blocks[: self._extra_prompt_start]
        return ParsedRequest(
            pricing_key=self.pricing_key,
            caching="marked" if self._has_breakpoint else caching,
            blocks=tuple(blocks),
            settings=self.settings,
            max_output_tokens=max_output if type(max_output) is int else None,
            stored_context_id=parse_identifier(previous_id),
            api=api,
            unedited_blocks=() if blocks == unedited_blocks else tuple(unedited_blocks),
        )

    def _apply_provider_edits(self) -> list[Block]:
        """Return the blocks as the provider puts them in the prompt."""
        if not (self._block_edits or self._history_start):
            return self.blocks
        user_turns = [block.message_index for block in self.blocks if block.role == "user"]
        last_user_turn = max(user_turns, default=-1)
        expired_turns = {turn for turn in self._temporary_turns if turn < last_user_turn}
        blocks = []
        for index, block in enumerate(self.blocks):
            if (attributes := self._block_edits.get(index, {})) is None:
                continue
            is_compacted = index < self._history_start and block.section == "messages"
            is_dropped = is_compacted or block.message_index in expired_turns
            blocks.append(block.as_dropped() if is_dropped else block._replace(**attributes))
        return blocks

    def _mark_earlier_turn_thinking(self) -> None:
        """Flag the thinking blocks before the last user message that is not a tool result."""
        user_turns = (
            block.message_index
            for block in reversed(self.blocks)
            if block.role == "user" and block.kind != "tool_result"
        )
        current_turn = next(user_turns, -1)
        for index in self._thinking_indexes:
            if self.blocks[index].message_index < current_turn:
                self.blocks[index] = self.blocks[index]._replace(
                    is_from_earlier_turn=True, has_unknown_size=False
                )


def serialize_unless_string(value: object) -> str:
    """Return `value` if it is a string, and otherwise its compact JSON."""
    return value if type(value) is str else dump_compact_json(value)


def _is_non_default(key: str, value: object) -> bool:
    return value not in _EMPTY_VALUES and value not in get_request_field(key).default_values


def _pop_breakpoint(part: JsonObject, key: str) -> Any:
    """Remove the cache breakpoints under `key` from `part`, and return the last one.

    A breakpoint inside a tool result is treated as ending where the result ends.
    """
    cache_control = part.pop(key, None)
    nested_parts = part.get("content") or part.get("output")
    if type(nested_parts) is list:
        for nested_part in reversed(nested_parts):
            if type(nested_part) is dict and key in nested_part:
                nested_cache_control = nested_part.pop(key)
                cache_control = nested_cache_control if cache_control is None else cache_control
    return cache_control
