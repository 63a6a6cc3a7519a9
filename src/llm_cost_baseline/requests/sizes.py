"""Estimation of a request's token count without a tokenizer, billed usage or network access.

An estimate is a weighted sum of *terms*: countable things such as words, digits, messages and a
tool's fields. `sizes.json` holds each model family's weights, in thousandths of a token so that
every machine gets the same sum. `tests/providers/fit.py` fits them to billed usage.
"""

import json
import pkgutil
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from llm_cost_baseline.records.parsed_request import Block, ParsedRequest
from llm_cost_baseline.util.model_families import (
    NEW_TOKENIZER_VERSION,
    parse_claude_model,
    parse_gemini_version,
    parse_gpt_version,
)

_WEIGHT_SCALE = 1000

# Outside ASCII, the first byte of a character determines its script. There are sixteen classes, so
# that a pair fits in one byte. The first class is the default.
_BYTE_CLASSES = {
    "symbol": b"",
    "small": bytes(range(ord("a"), ord("z") + 1)),
    "capital": bytes(range(ord("A"), ord("Z") + 1)),
    "digit": b"0123456789",
    "space": b" \t",
    "newline": b"\r\n",
    "rest of character": bytes(range(0x80, 0xC0)),
    "accented": bytes(range(0xC3, 0xCE)),
    "greek": b"\xce\xcf",
    "cyrillic": bytes(range(0xD0, 0xD5)),
    "arabic": bytes(range(0xD5, 0xE0)),  # and Hebrew
    "indic": b"\xe0\xe1",  # and the scripts of south-east Asia
    "sign": b"\xc2\xe2\xee\xef",
    "han": bytes(range(0xE3, 0xEA)),  # and kana
    "hangul": bytes(range(0xEA, 0xEE)),
    "emoji": bytes(range(0xF0, 0xF5)),
}
# `_classify_byte_pair` defines each of these.
_ASCII_TERMS = (
    *("word", "joined word", "capitalised word", "hump", "capital"),
    *("number", "spaced number", "digit", "small after digit", "capital after digit"),
    *("symbols", "spaced symbols", "symbol", "line", "indent"),
)
SCRIPT_TERMS = tuple(name for name, members in _BYTE_CLASSES.items() if members >= b"\xc0")
_PAIR_TERMS = _ASCII_TERMS + SCRIPT_TERMS
# Sequences of lower-case letters. A longer one is less likely to be a single token.
_RUN_TERMS = {f"{length} letters": b"\1" * length for length in (6, 9, 12, 16)}
# Tokenizers keep long English words whole, and split those of other Latin-script languages. Two
# terms distinguish them: letters that are rare in English (0xC5 is the first byte of the Latin
# Extended-A letters from U+0140), and words that end in a consonant and a, i, o or u.
_COMMON_BYTES = bytes(byte for byte in range(256) if byte not in b"jz\xc5")
# English has "k" in common words such as "check", but rarely before these vowels.
_RARE_PAIRS = (b"ka", b"ko", b"ku")
_VOWEL_TABLE = bytes.maketrans(b"bcdefghjklmnpqrstvwxyziou", b"b" * 22 + b"a" * 3)
_VOWEL_ENDINGS = (b"bba ", b"aba ")
# Vietnamese letters have the first byte of the "indic" class, but add no token to their syllable.
_VIETNAMESE_PREFIXES = (b"\xe1\xba", b"\xe1\xbb")
# tiktoken keeps a lone symbol with the word after it, as in `get_date` and `it's`. After a space or
# another symbol, as in JSON, the word is a token of its own.
_PREFIXED_WORD = bytes(map(_PAIR_TERMS.index, ("symbols", "joined word")))
TEXT_TERMS = (*_PAIR_TERMS, *_RUN_TERMS, "prefixed word", "rare letter", "vowel ending")

# Keys of a JSON schema whose values the model reads, and the term for the syntax around each value.
_SCHEMA_TEXT_TERMS = {"name": "name", "description": "description", "title": "title"}
_SCHEMA_TEXT_TERMS |= dict.fromkeys(("enum", "const", "default", "examples", "pattern"), "value")
_SCHEMA_TEXT_TERMS |= {"required": "required"}
# The keys that a model omits when it renders a definition: (at any depth, at the schema's root).
# OpenAI renders a tool as a TypeScript type (https://github.com/openai/harmony), and Gemini 3 bills
# what Gemma 4's chat template renders. The rest is inferred from billed usage. A family that is
# absent renders the whole JSON.
_CONSTRAINT_KEYS = {"required", "additionalProperties"}
_OPENAI_OMITTED_KEYS = {"tool": (_CONSTRAINT_KEYS, {"type"}), "schema": (_CONSTRAINT_KEYS, set())}
_OMITTED_KEYS: Mapping[str, Mapping[str, tuple[set[str], set[str]]]] = {
    **dict.fromkeys(("gpt-4", "gpt-4o", "gpt-5"), _OPENAI_OMITTED_KEYS),
    "gemini-2.5": {"tool": ({*_CONSTRAINT_KEYS, "title"}, {"description"})},
    "gemini-3": {"tool": ({"additionalProperties", "title"}, {"description"})},
}
# OpenAI's models of June 2023 render less (https://github.com/hmarr/openai-chat-tokens).
_JUNE_2023_MODEL = re.compile(r"gpt-4(?:-32k)?$|-0613")
_JUNE_2023_OMITTED_KEYS = {*_CONSTRAINT_KEYS, "title"}, {"type", "description"}
_DEFINITION_KINDS = ("tool", "schema")
# Models whose chat template or hidden prompt differs from the rest of their family's.
_TEMPLATE_NAMES = re.compile(r"nova-2|gpt-oss|(?<!o)llama|deepseek|qwen|glm|minimax")
_SERVER_TOOLS = re.compile(
    "web_search|web_fetch|file_search|tool_search|code_execution|advisor|bash|str_replace"
    "|browser_toolset|computer_toolset|computer"
)
# The members of the browser toolset that are off by default. See Anthropic's pricing page.
_OPTIONAL_TOOLSET_MEMBERS = ("file_upload", "javascript_exec", "read_console", "read_network")
# Gemini before 2.5 bills a schema only in its own format, not in these keys' JSON Schema.
_JSON_SCHEMA_KEYS = ("parametersJsonSchema", "parameters_json_schema")
_MEMBER_OVERRIDE = re.compile(r'"(\w+)":\{[^{}]*"enabled":(true|false)')
_FORCED_TOOL_CHOICES = ("required", "tool:")


def estimate_text_tokens(text: str, model: str) -> float:
    return _sum_term_token_weights(count_text_terms(text), model) / _WEIGHT_SCALE


def estimate_block_tokens(block: Block, model: str) -> int:
    """Return the estimated token count of `block`, including its framing and media."""
    return (
        max(
            round(_sum_term_token_weights(count_block_terms(block, model), model) / _WEIGHT_SCALE),
            0,
        )
        + block.media_tokens
    )


def estimate_hidden_tokens(parsed_request: ParsedRequest) -> int:
    """Return the tokens billed beyond the blocks: framing, and prompts that the provider adds."""
    return max(
        round(
            _sum_term_token_weights(
                count_hidden_terms(parsed_request), parsed_request.pricing_key.model
            )
            / _WEIGHT_SCALE
        ),
        0,
    )


@lru_cache(maxsize=256)
def get_tokenizer_family(model: str) -> str:
    """Return the family of `model`. A family shares a tokenizer and a request layout."""
    if claude_model := parse_claude_model(model):
        return "claude-4.7" if claude_model.version >= NEW_TOKENIZER_VERSION else "claude"
    if "claude" in model:
        return "claude" if re.search(r"claude-(?:instant|v?2)", model) else "claude-4.7"
    if version := parse_gemini_version(model):
        return "gemini-3" if version >= (3, 0) else "gemini-2.5" if version >= (2, 5) else "gemini"
    if re.search(r"gpt-(?:3|4(?![o.]))|text-embedding-(?:3|ada)", model):
        return "gpt-4"
    if re.search(r"gpt-4|\bo\d\b", model):
        return "gpt-4o"
    if re.search(r"gpt-|codex", model):
        return "gpt-5"
    return "nova" if "nova" in model else "other"


def _sum_term_token_weights(terms: Mapping[str, int], model: str) -> int:
    weights = _load_token_weights()[get_tokenizer_family(model)]
    return sum([count * weights.get(term, 0) for term, count in terms.items()])


@cache
def _load_token_weights() -> Mapping[str, Mapping[str, int]]:
    # Loaded through the import system, which a test's fake file system does not affect.
    weights: dict[str, dict[str, int]] = json.loads(pkgutil.get_data(__name__, "sizes.json") or "")
    return weights


def count_text_terms(text: str) -> dict[str, int]:
    """Return the count of each term in `text`.

    Tokenizers split where the character class changes, so most terms are pairs of classes.
    """
    class_table, term_table, ignored_pairs = _build_translation_tables()
    data = (" " + text).encode(errors="replace")
    classes = data.translate(class_table)
    # Shifting the whole text as one integer pairs each byte's class with the previous byte's.
    number = int.from_bytes(classes)
    term_indexes = (
        (number | number >> 4).to_bytes(len(classes))[1:].translate(term_table, ignored_pairs)
    )
    term_names = _ASCII_TERMS if text.isascii() else _PAIR_TERMS
    terms = {term: term_indexes.count(index) for index, term in enumerate(term_names)}
    terms["prefixed word"] = term_indexes.count(_PREFIXED_WORD)
    terms["joined word"] -= terms["prefixed word"]
    if "indic" in terms:
        terms["indic"] -= sum(map(data.count, _VIETNAMESE_PREFIXES))
    terms["rare letter"] = len(data.translate(None, _COMMON_BYTES)) + sum(
        map(data.count, _RARE_PAIRS)
    )
    terms["vowel ending"] = sum(map(data.translate(_VOWEL_TABLE).count, _VOWEL_ENDINGS))
    return terms | {term: classes.count(sequence) for term, sequence in _RUN_TERMS.items()}


@cache
def _build_translation_tables() -> tuple[bytes, bytes, bytes]:
    """Return `translate` tables: each byte's class, each pair's term, and ignored pairs."""
    class_table = bytearray(256)
    for index, members in enumerate(_BYTE_CLASSES.values()):
        for byte in members:
            class_table[byte] = index
    terms = [
        _classify_byte_pair(previous, current)
        for previous in _BYTE_CLASSES
        for current in _BYTE_CLASSES
    ]
    term_table = bytes(_PAIR_TERMS.index(term) if term else 0 for term in terms)
    return (
        bytes(class_table),
        term_table,
        bytes(pair for pair, term in enumerate(terms) if not term),
    )


def _classify_byte_pair(previous_class: str, current_class: str) -> str:
    """Return the term for a byte of `current_class` after `previous_class`, if any."""
    match previous_class, current_class:
        case "space" | "newline", "small":
            return "word"
        case "space" | "newline", "capital":
            return "capitalised word"
        case "symbol", "small" | "capital":
            return "joined word"
        case "small", "capital":
            return "hump"
        case "digit", "small":
            return "small after digit"
        case "digit", "capital":
            return "capital after digit"
        case "capital", "capital":
            return "capital"
        case "digit", "digit":
            return "digit"
        case "space", "digit":
            return "spaced number"
        case _, "digit":
            return "number"
        case "symbol", "symbol":
            return "symbol"
        case "space", "symbol":
            return "spaced symbols"
        case _, "symbol":
            return "symbols"
        case "newline", "space":
            return "indent"
        case _, "newline" if previous_class not in ("newline", "symbol"):
            return "line"
    return current_class if current_class in SCRIPT_TERMS else ""


def count_block_terms(block: Block, model: str) -> Mapping[str, int]:
    kind = block.kind
    if block.is_dropped:
        return {}
    if kind in _DEFINITION_KINDS:
        return _count_definition_terms(block, model)
    if kind == "server_tool":
        return _count_server_tool_terms(block)
    if kind == "thinking":
        terms = _count_thinking_terms(block, model)
    elif kind in ("image", "document") and block.media_tokens:
        terms = {kind: 1}
    elif kind == "tool_result" and not parse_claude_model(model):
        # Claude links a result to its call by position. Other models repeat the tool's name.
        terms = count_text_terms(f"{block.name} {block.text}")
    elif kind == "tool_use":
        terms = _count_identifier_terms(block.text)
    else:
        terms = count_text_terms(block.text)
    if kind in ("tool_use", "tool_result"):
        terms[kind] = 1
        if kind == "tool_use":
            terms["argument"] = block.text.count('":')
            terms["parallel calls"] = int(block.is_second_tool_call)
    elif block.is_first_in_message:
        terms["system message" if block.section == "system" else "message"] = 1
        terms["assistant message"] = int(block.role in ("assistant", "model"))
    return terms


def _count_identifier_terms(text: str) -> dict[str, int]:
    """Return the terms of `text`, which has snake-case names. Claude bills their separators."""
    terms = count_text_terms(text)
    terms["underscore"] = text.count("_") - text.count("__")
    return terms


def _count_server_tool_terms(block: Block) -> dict[str, int]:
    """Return the terms of a tool that the provider defines, with a toolset's member overrides."""
    match = _SERVER_TOOLS.search(block.name)
    terms = Counter([f"server tool {match[0]}" if match else "server tool"])
    if match and match[0].endswith("toolset"):
        for member, enabled in _MEMBER_OVERRIDE.findall(block.text):
            change = (enabled == "true") - (member not in _OPTIONAL_TOOLSET_MEMBERS)
            terms["server tool zoom" if member == "zoom" else "server tool member"] += change
    return terms


def _count_thinking_terms(block: Block, model: str) -> dict[str, int]:
    """Return the terms of a thinking block, or none if the model strips it.

    The signature encodes all of the thinking, and the readable text is only a summary.
    """
    readable, _, signature = block.text.rpartition("\n")
    is_stripped = block.is_from_earlier_turn and not _is_earlier_thinking_billed(model)
    is_billed = signature and not is_stripped and not block.has_unbilled_signature
    signature_terms = {"thought": 1, "signature": len(signature)} if is_billed else {}
    if parse_gemini_version(model):
        return count_text_terms(readable) | signature_terms
    if signature_terms or is_stripped:
        return signature_terms
    return count_text_terms(readable)


def _is_earlier_thinking_billed(model: str) -> bool:
    """Return whether `model` bills the thinking of earlier turns again as input."""
    if claude_model := parse_claude_model(model):
        return claude_model.version >= ((4, 5) if claude_model.family == "opus" else (4, 6))
    return (parse_gemini_version(model) or (0, 0)) >= (3, 0) or (
        parse_gpt_version(model) or (0, 0)
    ) >= (5, 6)


def _count_definition_terms(block: Block, model: str) -> Mapping[str, int]:
    """Return the terms of a tool definition or an output schema.

    Providers reformat a JSON schema, so its words and its syntax have separate weights.
    """
    kind, family = block.kind, get_tokenizer_family(model)
    is_free_schema = family in ("gemini-2.5", "gemini-3") or (
        family == "gemini" and block.location.endswith("JsonSchema")
    )
    if kind == "schema" and is_free_schema:
        return {}
    counts: defaultdict[str, int] = defaultdict(int)
    words: list[str] = []
    omitted_keys, omitted_root_keys = _get_omitted_keys(model, kind)

    def collect_terms(schema: Any, depth: int) -> None:
        """Add the terms of `schema`, which is inside `depth` objects, to `counts` and `words`."""
        if type(schema) is list:
            for item in schema:
                collect_terms(item, depth)
            return
        if type(schema) is not dict:
            counts["keyword"] += 1
            return
        is_root = not depth and "properties" in schema
        for key, value in schema.items():
            if key in omitted_keys or (is_root and key in omitted_root_keys):
                continue
            if key in ("properties", "$defs", "definitions") and type(value) is dict:
                counts["field"] += len(value)
                counts["nested object" if depth else "object"] += bool(value)
                words.extend(value)
                collect_terms(list(value.values()), depth + 1)
            elif key == "description" and type(value) is str:
                if value:
                    # Tokenizers merge final punctuation with the delimiter after it.
                    counts["delimiter"] += value[-1].isalnum()
                    counts["description"] += 1
                    words.append(value)
            elif key in _SCHEMA_TEXT_TERMS:
                items = [item for item in (value if type(value) is list else [value]) if item != ""]
                counts[_SCHEMA_TEXT_TERMS[key]] += len(items)
                words.extend(map(str, items))
            elif value not in ("function", "json_schema") and key != "strict":
                collect_terms(value, depth)

    try:
        definition = json.loads(block.text)
        if family == "gemini" and kind == "tool":
            definition = {
                key: definition[key] for key in definition if key not in _JSON_SCHEMA_KEYS
            }
        collect_terms(definition, 0)
    except (ValueError, RecursionError):
        return count_text_terms(block.text)
    counts.pop("name", None)
    text = " ".join(words)
    # Each line of a description gets a comment marker, or an escape sequence in JSON.
    counts["line"] = text.count("\n")
    syntax = {f"{kind} {term}": count for term, count in counts.items()}
    return _count_identifier_terms(text) | syntax | {kind: 1}


@lru_cache(maxsize=256)
def _get_omitted_keys(model: str, kind: str) -> tuple[set[str], set[str]]:
    """Return the keys that `model` omits from a `kind` of definition: (at any depth, at root)."""
    family = get_tokenizer_family(model)
    if family == "gpt-4" and _JUNE_2023_MODEL.search(model):
        return _JUNE_2023_OMITTED_KEYS
    return _OMITTED_KEYS.get(family, {}).get(kind, (set(), set()))


def count_hidden_terms(parsed_request: ParsedRequest) -> dict[str, int]:
    if parsed_request.api == "text":
        return {}
    model, settings = parsed_request.pricing_key.model, parsed_request.settings
    generation = _get_hidden_prompt_generation(model, parsed_request.api)
    terms = ["request", f"request on {generation}"]
    name_terms: dict[str, int] = {}
    blocks = parsed_request.blocks
    if blocks and blocks[0].kind in _DEFINITION_KINDS:
        # Chat Completions appends definitions to the system message, and adds one if there is none.
        first_content = next(
            (block for block in blocks if block.kind not in _DEFINITION_KINDS), None
        )
        if first_content and first_content.section == "messages":
            terms.append(f"added system message on {generation}")
    if blocks and blocks[0].section == "tools":
        terms += ["tools", f"tools on {generation}"]
        choice = settings.get("tool_choice", "")
        if choice.startswith(_FORCED_TOOL_CHOICES):
            terms.append(f"forced on {generation}")
        # Gemini constrains its decoding to the named tool, which adds nothing to the prompt.
        if choice.startswith("tool:") and not parse_gemini_version(model):
            terms.append("named tool")
            name_terms = _count_identifier_terms(choice.removeprefix("tool:"))
        if "disable_parallel_tool_use" in settings:
            terms.append(f"one call at a time on {generation}")
    if settings.get("thinking", "").startswith("enabled"):
        terms.append("thinking")
    if "citations" in settings:
        terms.append("citations")
    return dict.fromkeys(terms, 1) | name_terms


@lru_cache(maxsize=256)
def _get_hidden_prompt_generation(model: str, api: str) -> str:
    """Return a name for the group of models that has the same hidden prompts as `model`."""
    if claude_model := parse_claude_model(model):
        if claude_model.version >= (4, 8):
            return "opus 4.8" if claude_model.family == "opus" else "5"
        if claude_model.version >= (4, 5):
            return "4.7" if claude_model.version == (4, 7) else "4.5"
        is_claude_3 = claude_model.version < ((4, 0) if claude_model.family == "haiku" else (3, 5))
        return f"{claude_model.family} 3" if is_claude_3 else "4"
    if match := _TEMPLATE_NAMES.search(model.lower()):
        return match[0]
    return api
