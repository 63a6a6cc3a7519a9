"""A request parsed into a provider-independent form. It holds text, so it is never stored."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.records.usage import PricingKey

Section: TypeAlias = Literal["tools", "system", "messages"]
BlockKind: TypeAlias = Literal[
    "text",
    "tool",
    "server_tool",
    "schema",
    "tool_use",
    "tool_result",
    "thinking",
    "image",
    "document",
]

# The options of a server tool that drive its fees, its output or the size of its results.
SERVER_TOOL_LIMITS = (
    *("dynamicThreshold", "max_content_tokens", "max_num_results", "max_tokens", "max_uses"),
    *("model", "quality", "search_context_size", "size", "topK"),
)
# Settings whose values are short words, safe to store and show. Any other may hold prompt text.
STORED_SETTINGS = frozenset(
    {"effort", "thinking", "ttl", "server_tools", "verbosity", "tool_choice", "cache_mode", "n"}
    | {"message_effort", "message_verbosity", *(f"tools.{key}" for key in SERVER_TOOL_LIMITS)}
)


class Block(NamedTuple):
    """One element of a prompt: a tool, the output schema, or a system or message block."""

    section: Section
    # The block's path in the request: "system[0]", "messages[2].content[1]".
    location: str
    # The index of the message that contains the block; -1 in the tools and system sections.
    message_index: int
    role: str
    kind: BlockKind
    # The text, or compact JSON in its original key order. Cache breakpoints are omitted, and image
    # or document bytes are replaced by a digest. For a tool call: the tool's name and the
    # arguments. For thinking: the readable text, a newline and the signature.
    text: str
    # The TTL ("5m", "1h") of the cache breakpoint that ends here, if one does.
    ttl: str = ""
    # Estimated tokens of the images and documents in the block.
    media_tokens: int = 0
    # The tool that a definition, a call or a result belongs to.
    name: str = ""
    # The block refers to content whose size is not in the request, such as a file id or a URL.
    has_unknown_size: bool = False
    # The first block of a message includes the message's framing tokens.
    is_first_in_message: bool = False
    # Thinking or a signature from before the current turn, which some models do not bill.
    is_from_earlier_turn: bool = False
    # The second of a response's tool calls, at which some models wrap all of them.
    is_second_tool_call: bool = False
    # Set by the parser, since masking replaces the signature before the block is sized.
    has_unbilled_signature: bool = False
    # The provider removes the block from the prompt. It stays here, so positions do not shift.
    is_dropped: bool = False

    def as_dropped(self) -> "Block":
        """Return an empty block that takes this one's position."""
        return self._replace(text="", media_tokens=0, has_unknown_size=False, is_dropped=True)


class ClearToolUses(NamedTuple):
    """A context edit that clears the oldest tool results of a long conversation."""

    # The edit applies above this many input tokens, or tool uses if `counts_tool_uses`.
    trigger: int
    counts_tool_uses: bool
    kept_count: int
    min_cleared_tokens: int
    excluded_tools: tuple[str, ...]
    # The tools whose arguments are cleared too. None is all of them.
    cleared_inputs: tuple[str, ...] | None


class ClearThinking(NamedTuple):
    """A context edit that keeps the thinking of the latest assistant turns, or of all for None."""

    kept_turn_count: int | None


class ParsedRequest(NamedTuple):
    """A complete request: its pricing key, prompt blocks and other parameters."""

    # The requested key, which cannot be derived from a replayed response.
    pricing_key: PricingKey
    # "marked": only breakpoints cache. "automatic": the provider caches any long prefix.
    caching: Literal["marked", "automatic", "none"]
    # Tools, the output schema (in the system section), system, then messages.
    blocks: tuple[Block, ...]
    # Other parameters that change the output or the price, defaults left out. See STORED_SETTINGS.
    settings: Mapping[str, str]
    max_output_tokens: int | None = None
    # Requests share a cache only under one `prompt_cache_key`, and one route through a gateway.
    cache_key: str = ""
    route: str = ""
    # The id of stored context that is billed ahead of the messages: a response or a named cache.
    stored_context_id: str = ""
    # The wire format, where it changes the framing: "chat", "responses", "messages", "gemini",
    # "converse", or "text" for bare texts.
    api: str = ""
    # Edits that depend on token counts. `requests.context_edits` applies them to `blocks`.
    context_edits: tuple[ClearToolUses | ClearThinking, ...] = ()
    # Empty, or the blocks without the provider's edits and the media options that resize them.
    unedited_blocks: tuple[Block, ...] = ()
