"""A request fingerprint: settings, and each part's size and digest. It holds no prompt text."""

from collections.abc import Container, Mapping, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.records.usage import PricingKey

Caching: TypeAlias = Literal["marked", "automatic", "none"]
PartKind: TypeAlias = Literal[
    # Instructions. A cache partition is a cache key or a route: it has no tokens.
    "cache_partition",
    "tool",
    "server_tool",
    "schema",
    "system",
    # Messages. Instruction text is a system or developer message within the conversation.
    "user_text",
    "response_text",
    "instruction_text",
    "tool_call",
    "tool_result",
    "thinking",
    "image",
    "other",
]
TOOL_SECTION_KINDS = frozenset({"cache_partition", "tool", "server_tool"})
INSTRUCTION_KINDS = TOOL_SECTION_KINDS | {"schema", "system"}
# The kinds whose text can tell the model how long to make its response.
PROMPT_TEXT_KINDS = frozenset({"system", "instruction_text", "user_text"})
_RESPONSE_KINDS = frozenset({"response_text", "tool_call", "thinking"})
# What makes a part differ between runs. "frozen" is the current time under a frozen clock.
# "input" is test input or a generated value, which is equal in the tests and not in production.
Volatility: TypeAlias = Literal["", "clock", "frozen", "id", "path", "order", "text", "input"]
# How long a part's masked values stay the same. Empty if no session has shown it.
ValueLifetime: TypeAlias = Literal["", "call", "test", "process", "constant"]

# The TTL of the breakpoint after content that the provider stores by name and always reads.
STORED_CONTENT_TTL = "stored"
# Where text was found: in the application's source, only in tests, or in neither. Text in neither
# is "generated" if it is a time or an id.
TextOrigin: TypeAlias = Literal["application", "tests", "generated", "unknown"]


class TextOrigins(NamedTuple):
    """The result of searching the project for a part's text."""

    # The first character offset of each origin that the text has.
    offsets: Mapping[TextOrigin, int]
    # Of the words that are not application text.
    foreign_checksum: int
    text_length: int


class SharedPrefix(NamedTuple):
    """The start of a part that another test sends too."""

    checksum: int
    token_count: int


class Part(NamedTuple):
    """A tool, the output schema, a system block or a message block."""

    kind: PartKind
    # For display: "tool search", "system[0]", "user message", "result of search".
    name: str
    # The digest of the text with volatile values masked. See `requests.digests`.
    digest: str
    token_count: int
    word_count: int
    # The number of leading tokens that every run of the feature sends.
    shared_token_count: int = 0
    # Set on the part at which a request leaves those of all other tests.
    common_prefix: SharedPrefix | None = None
    volatility: Volatility = ""
    value_lifetime: ValueLifetime = ""
    # For an instruction: a digest of its words in order, without whitespace or punctuation.
    word_order_digest: str = ""
    # The part refers to content whose size is not in the request.
    has_unknown_size: bool = False
    # For an instruction or a message's shared text, sorted. None if it was not searched for.
    origins: tuple[TextOrigin, ...] | None = None
    # Its requests for longer responses, less those for shorter ones. None if not known.
    length_score: int | None = 0
    # The longest length of response that it states, in words, or 0.
    requested_word_count: int = 0

    @property
    def is_instruction(self) -> bool:
        return self.kind in INSTRUCTION_KINDS

    @property
    def is_response(self) -> bool:
        return self.kind in _RESPONSE_KINDS

    @property
    def ends_shared_prefix(self) -> bool:
        return self.shared_token_count < self.token_count or bool(self.volatility)

    @property
    def word_set_digest(self) -> str:
        """The digits of an instruction's digest that do not depend on the order of its words."""
        return self.digest[-4:]

    def is_reordering_of(self, other: "Part") -> bool:
        """Return whether both are instructions with the same words in a different order."""
        orders = {self.word_order_digest, other.word_order_digest} - {""}
        words = {(part.word_set_digest, part.word_count) for part in (self, other)}
        return len(orders) == 2 and len(words) == 1

    def get_shared_prefix_key(self) -> int | str | None:
        """Return a key that is equal for messages which share the same leading text."""
        if not self.shared_token_count:
            return None
        return self.common_prefix.checksum if self.common_prefix else self.digest

    def as_fully_shared(self) -> "Part":
        """Return a copy that has no volatility and whose tokens are all shared between runs."""
        if not self.ends_shared_prefix and not self.value_lifetime:
            return self
        return self._replace(volatility="", value_lifetime="", shared_token_count=self.token_count)

    def copy_text(self, source: "Part") -> "Part":
        """Return a copy that identifies the text of `source`, with the same size and sharing."""
        return self._replace(
            digest=source.digest,
            word_count=source.word_count,
            word_order_digest=source.word_order_digest,
            length_score=source.length_score,
            requested_word_count=source.requested_word_count,
        )

    def resize(self, token_count: int) -> "Part":
        """Return a copy with `token_count` tokens. A fully shared part stays fully shared."""
        if token_count == self.token_count:
            return self
        is_whole = self.shared_token_count == self.token_count
        shared = token_count if is_whole else min(self.shared_token_count, token_count)
        return self._replace(token_count=token_count, shared_token_count=shared)


class Request(NamedTuple):
    """The fingerprint of a sent request.

    A position counts parts: position 3 ends the third part.
    """

    # The requested key. A line item has the key that was served.
    pricing_key: PricingKey
    caching: Caching
    # The tools, the output schema and the system blocks; then the conversation.
    instructions: tuple[Part, ...] = ()
    messages: tuple[Part, ...] = ()
    # Cache breakpoints, as (position, TTL).
    breakpoints: tuple[tuple[int, str], ...] = ()
    # Sorted. A value that may hold prompt text is "#" and a digest.
    settings: tuple[tuple[str, str], ...] = ()
    # Tokens that the provider adds, such as its prompt for tools.
    hidden_token_count: int = 0
    # Where the request differs from an earlier call of its run only by a masked value, as
    # (position, variant number). The parts' digests are equal, so they cannot show this.
    value_variants: tuple[tuple[int, int], ...] = ()
    # In the first part that is new to the run: the number of leading tokens sent by an earlier
    # call.
    overlap_token_count: int = 0
    # An earlier release read it, and so it may lack fields. `store.migration` completes it.
    is_outdated: bool = False
    # The sum of the message digests before the provider's edits, minus `sum_digests(messages)`.
    unedited_digest_offset: int = 0

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.instructions + self.messages

    def replace_parts(self, parts: Sequence[Part]) -> "Request":
        """Return a copy with `parts`, keeping the number of instructions."""
        instruction_count = len(self.instructions)
        return self._replace(
            instructions=tuple(parts[:instruction_count]), messages=tuple(parts[instruction_count:])
        )

    def replace_part(self, index: int, part: Part) -> "Request":
        parts = self.parts
        return self.replace_parts((*parts[:index], part, *parts[index + 1 :]))

    def get_setting(self, name: str) -> str:
        return dict(self.settings).get(name, "")

    def get_identity_key(self) -> object:
        """Return a key that is equal for requests that differ only in volatile values."""
        return self.pricing_key, self.settings, self.breakpoints, get_digests(self.parts)


class Chunk(NamedTuple):
    """A prefix of a part that ends at a paragraph or a masked value, where texts may diverge."""

    # The checksum and size of the part's text up to the end of the chunk.
    checksum: int
    token_count: int
    # The character offset and kind of the masked value that follows the chunk, if any.
    value_offset: int = 0
    value_kind: Volatility = ""


class PartMetadata(NamedTuple):
    """Session-specific data about a part. It is not stored in baselines."""

    # The checksum of the text as a cache compares it: with only dates and minutes masked.
    checksum: int = 0
    chunks: tuple[Chunk, ...] = ()
    # The character offset of the current time, if the text contains it.
    timestamp_offset: int | None = None
    # "base64", "indented", "escaped" or "image".
    encoding: str = ""
    # Prompt text, for the source search and the terminal. It is never written to a file.
    text: str = ""
    # The source location that the search found. A run file stores it instead of the text.
    source: str = ""
    # The result of the search for the text's origins, which a run file stores too.
    origins: TextOrigins | None = None
    # The offset of the first date or time of day, and a checksum of them all.
    dates: tuple[int, int] | None = None

    @property
    def has_volatile_values(self) -> bool:
        """Whether the text has a masked value that may differ between calls."""
        return any(chunk.value_kind for chunk in self.chunks)

    def find_last_matching_chunk(self, checksums: Container[int]) -> Chunk | None:
        return next((chunk for chunk in reversed(self.chunks) if chunk.checksum in checksums), None)


_get_digest = attrgetter("digest")


def sum_digests(parts: Sequence[Part]) -> int:
    """Return a checksum of `parts` that does not depend on their order."""
    return sum([int(part.digest, 16) for part in parts])


def get_digests(parts: tuple[Part, ...]) -> tuple[str, ...]:
    return tuple(map(_get_digest, parts))


def sum_part_tokens(parts: tuple[Part, ...]) -> int:
    return sum([part.token_count for part in parts])


def get_turn_order_key(request: Request) -> tuple[int, tuple[str, ...]]:
    """Return a sort key that orders a conversation's turns, however the calls were interleaved."""
    return len(request.messages), get_digests(request.parts)
