"""Parsing of a model's family and version from its id."""

import re
from functools import lru_cache
from typing import NamedTuple

# Claude 4.7 and later turn the same text into about 30% more tokens.
NEW_TOKENIZER_VERSION = (4, 7)

_VERSION = r"(\d)(?:[-.](\d{1,2}))?(?!\d)"
_FAMILY = "(opus|sonnet|haiku|fable|mythos)"
_FAMILY_FIRST = re.compile(f"claude-{_FAMILY}-{_VERSION}")
_VERSION_FIRST = re.compile(f"claude-{_VERSION}-{_FAMILY}")
_GPT = re.compile(r"gpt-(\d)(?:\.(\d+))?")
_GEMINI = re.compile(r"gemini-(?:(\d+)(?:\.(\d+))?(?!\d))?")
# The version assumed for an id without one, such as "gemini-flash-latest".
_LATEST_GEMINI = "3"


class ClaudeModel(NamedTuple):
    """A Claude model's family and `(major, minor)` version."""

    family: str
    version: tuple[int, int]


@lru_cache(maxsize=256)
def parse_claude_model(model: str) -> ClaudeModel | None:
    """Return the Claude model that `model` names on any platform, or None."""
    if match := _FAMILY_FIRST.search(model):
        family, major, minor = match.groups()
    elif match := _VERSION_FIRST.search(model):
        major, minor, family = match.groups()
    else:
        return None
    return ClaudeModel(family, (int(major), int(minor or 0)))


def parse_gpt_version(model: str) -> tuple[int, int] | None:
    """Return the `(major, minor)` version of a GPT id, or None for another model."""
    match = _GPT.search(model)
    return (int(match[1]), int(match[2] or 0)) if match else None


def parse_gemini_version(model: str) -> tuple[int, int] | None:
    """Return the `(major, minor)` version of a Gemini id, or None for another model."""
    match = _GEMINI.search(model)
    return (int(match[1] or _LATEST_GEMINI), int(match[2] or 0)) if match else None
