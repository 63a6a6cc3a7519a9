"""How each family of models caches prompts.

Sources: Anthropic's prompt caching guide (platform.claude.com/docs/en/build-with-claude), OpenAI's
prompt caching guide and its SDK's `prompt_cache_options`, and Gemini's context caching guide
(ai.google.dev/gemini-api/docs/caching). For other vendors: DeepSeek's, MiniMax's, Mistral's and
Alibaba's caching guides, and OpenRouter's
(openrouter.ai/docs/guides/best-practices/prompt-caching).
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from llm_cost_baseline.providers.request_fields import get_effective_setting
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.request import (
    STORED_CONTENT_TTL,
    TOOL_SECTION_KINDS,
    Caching,
    Request,
)
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.util.model_families import (
    parse_claude_model,
    parse_gemini_version,
    parse_gpt_version,
)


class CacheRules(NamedTuple):
    """The conditions under which a provider caches a prefix."""

    # "marked": only prefixes that end at a breakpoint. "automatic": any long prefix, for free.
    caching: Caching
    # The shortest prefix that is cached, in tokens.
    min_prefix_tokens: int = 1024
    # How many blocks are searched back from a breakpoint, its own included. None is no limit.
    lookback_blocks: int | None = None
    # The TTL of a breakpoint that the provider adds to the last message.
    implicit_ttl: str = ""
    # Automatic cache reads are multiples of this token count.
    read_step_tokens: int = 1
    # How many breakpoints a request writes, the implicit one included. The latest ones count.
    max_breakpoints: int | None = None
    # Settings whose change invalidates the cache from the start, the system prompt or the messages.
    prompt_settings: tuple[str, ...] = ()
    system_settings: tuple[str, ...] = ()
    message_settings: tuple[str, ...] = ()


# No model caches a shorter prefix.
SMALLEST_CACHED_PREFIX_TOKENS = 512
NO_CACHE = CacheRules("none")
AUTOMATIC_CACHE = CacheRules("automatic", read_step_tokens=128)
BREAKPOINT_CACHE = CacheRules("marked", lookback_blocks=20)
_CLAUDE_CACHE = BREAKPOINT_CACHE._replace(
    system_settings=("speed", "server_tools", "citations"),
    message_settings=("tool_choice", "disable_parallel_tool_use", "thinking", "effort", "images"),
)
# OpenAI renders these settings in hidden instructions, ahead of the tools.
_GPT_PROMPT_SETTINGS = ("effort", "verbosity", "parallel_tool_calls", "context_management")
_GPT_AUTOMATIC_CACHE = AUTOMATIC_CACHE._replace(prompt_settings=_GPT_PROMPT_SETTINGS)
_GPT_BREAKPOINT_CACHE = CacheRules(
    "marked", implicit_ttl="30m", max_breakpoints=4, prompt_settings=_GPT_PROMPT_SETTINGS
)
_FIRST_GPT_WITH_BREAKPOINTS = (5, 6)
_OPENAI_AUTOMATIC_MODELS = re.compile(r"gpt-(?:4o|4\.|5)|\bo\d\b|codex")
# Other automatic caches, as (pattern for "provider/model", rules). Only a vendor's own API is known
# to cache, directly or through OpenRouter. An unknown host is priced as the vendor's too. Where no
# minimum is documented, OpenAI's is assumed.
_VENDOR_CACHES = (
    (
        r"(?:deepseek|openrouter|)/(?:deepseek/)?deepseek",
        CacheRules("automatic", min_prefix_tokens=64, read_step_tokens=64),
    ),
    (r"(?:x-ai|openrouter|)/(?:x-ai/)?grok", AUTOMATIC_CACHE),
    (r"(?:moonshotai|groq|openrouter|)/(?:moonshotai/)?kimi", AUTOMATIC_CACHE),
    (r"(?:zai|zhipuai|openrouter|)/(?:z-ai/)?glm", AUTOMATIC_CACHE),
    (r"groq/openai/gpt-oss|fireworks/|cerebras/", AUTOMATIC_CACHE),
)
# A pattern for "provider/model" whose automatic cache applies only to a request without
# breakpoints. For Qwen, these are Alibaba's commercial models.
_UNMARKED_CACHE_MODELS = re.compile(
    r"minimax/|(?:openrouter|)/(?:qwen/)?qwen[\d.]*-(?:coder-|vl-)?(?:max|plus|flash|turbo)"
)
# Providers whose automatic cache is enabled by a `prompt_cache_key`.
_KEYED_CACHE_PROVIDERS = ("mistral",)
# Gemini's `cacheControl`, in generateContent and Interactions. Its only mode is "OFF".
_CACHE_OFF_SETTINGS = frozenset({"cacheControl", "cache_control"})

# Pairs of first model version and minimum token count, newest first.
_CLAUDE_MIN_PREFIX_TOKENS = {
    "opus": (((5, 0), 512), ((4, 8), 1024), ((4, 7), 2048), ((4, 5), 4096), ((0, 0), 1024)),
    "sonnet": (((5, 5), 512), ((0, 0), 1024)),
    "haiku": (((5, 0), 512), ((4, 5), 4096), ((0, 0), 2048)),
    "fable": (((0, 0), 512),),
    "mythos": (((0, 0), 512),),
}
_GEMINI_MIN_PREFIX_TOKENS = (((3, 0), 4096), ((2, 5), 2048))

# Seconds until an unread entry expires, by TTL. Automatic caches last about five minutes.
TTL_SECONDS = {"": 300, "5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200, "24h": 86_400}


@lru_cache(maxsize=256)
def get_cache_rules(
    model: str, caching: Caching, provider: str = "", has_cache_key: bool = False
) -> CacheRules:
    """Return the cache rules for `model` at `provider`, given the `caching` mode of the format.

    An unrecognized model caches only at breakpoints. A test double that names no model stands for
    one that caches by prefix, as every major provider's does.
    """
    if caching == "none":
        return NO_CACHE
    if claude_model := parse_claude_model(model):
        minimums = _CLAUDE_MIN_PREFIX_TOKENS[claude_model.family]
        return _CLAUDE_CACHE._replace(
            min_prefix_tokens=next(
                tokens
                for first_version, tokens in minimums
                if claude_model.version >= first_version
            )
        )
    if version := parse_gemini_version(model):
        minimum = next(
            (
                tokens
                for first_version, tokens in _GEMINI_MIN_PREFIX_TOKENS
                if version >= first_version
            ),
            None,
        )
        return CacheRules("automatic", minimum) if minimum else NO_CACHE
    if (parse_gpt_version(model) or (0, 0)) >= _FIRST_GPT_WITH_BREAKPOINTS:
        return _GPT_BREAKPOINT_CACHE
    if _OPENAI_AUTOMATIC_MODELS.search(model):
        return _GPT_AUTOMATIC_CACHE
    for pattern, rules in _VENDOR_CACHES:
        if re.match(pattern, f"{provider}/{model}", re.IGNORECASE):
            return rules
    if caching == "marked":
        return BREAKPOINT_CACHE
    is_automatic = (
        model == UNKNOWN_MODEL
        or _UNMARKED_CACHE_MODELS.match(f"{provider}/{model}")
        or (has_cache_key and provider in _KEYED_CACHE_PROVIDERS)
    )
    return AUTOMATIC_CACHE if is_automatic else NO_CACHE


def apply_cache_options(
    request: Request, rules: CacheRules
) -> tuple[CacheRules, tuple[tuple[int, str], ...]]:
    """Return the rules and the breakpoints, as (position, TTL), in effect for `request`."""
    if rules.caching != "marked":
        is_off = any(name in _CACHE_OFF_SETTINGS for name, _ in request.settings)
        stored = tuple([item for item in request.breakpoints if item[1] == STORED_CONTENT_TTL])
        return NO_CACHE if is_off else rules, stored
    if rules.max_breakpoints is None:
        return rules, request.breakpoints
    if request.get_setting("cache_mode") == "explicit":
        return rules, request.breakpoints[-rules.max_breakpoints :]
    ttl = "12h" if request.get_setting("ttl") == "12h" else rules.implicit_ttl
    explicit = dict(request.breakpoints[1 - rules.max_breakpoints :])
    return rules, tuple(sorted({len(request.parts): ttl, **explicit}.items()))


def get_invalidating_settings(
    request: Request, rules: CacheRules
) -> list[tuple[int, tuple[str, ...]]]:
    """Return (part index, values) for settings whose change invalidates the cache from there."""
    if not (rules.prompt_settings or rules.message_settings):
        return []
    has_images = any(part.kind == "image" for part in request.messages)
    tool_count = sum([part.kind in TOOL_SECTION_KINDS for part in request.instructions])
    values = _get_section_settings(request.pricing_key, request.settings, has_images, rules)
    indexes = 0, tool_count, len(request.instructions)
    return [item for item in zip(indexes, values, strict=True) if item[1]]


@lru_cache(maxsize=256)
def _get_section_settings(
    pricing_key: PricingKey,
    settings: tuple[tuple[str, str], ...],
    has_images: bool,
    rules: CacheRules,
) -> list[tuple[str, ...]]:
    """Return the values of the settings in the cache keys of the tools, system and messages."""
    request = Request(pricing_key, rules.caching, settings=settings)
    derived_values = {"speed": pricing_key.speed, "images": str(has_images)}
    return [
        tuple(derived_values.get(name) or get_effective_setting(request, name) for name in names)
        for names in (rules.prompt_settings, rules.system_settings, rules.message_settings)
    ]


def get_ttl_seconds(
    request: Request | None, breakpoints: Sequence[tuple[int, str]] | None = None
) -> int:
    """Return the TTL of `request`'s first cached prefix, given the `breakpoints` in effect."""
    if request is None:
        return TTL_SECONDS[""]
    breakpoints = breakpoints or request.breakpoints
    ttl = breakpoints[0][1] if breakpoints else get_effective_setting(request, "ttl")
    return TTL_SECONDS.get(ttl, TTL_SECONDS[""])
