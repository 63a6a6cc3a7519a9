"""Patterns for the source line of a setting, a tool or an interpolated value."""

import re
from typing import NamedTuple

from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.report.phrases import PHRASE_WORDS, encode_text
from llm_cost_baseline.sources.files import (
    CODE_SUFFIXES,
    SOURCE_SUFFIXES,
)

# The start of a template's literal text, and the delimiters of an interpolated value.
_LITERAL_START = rb"""(?:^|["'}]|\\n|%s|\)s)[^\w\s]*\s*"""
_INTERPOLATION_START = rb"""(?:\{|%[s(]|\$\{?[a-zA-Z]|["']\s*\+)"""
_INTERPOLATION_END = rb"""(?:\}|%s|\)s|\+\s*f?["'])"""


class LinePattern(NamedTuple):
    """A line pattern, for causes that phrase matching cannot locate."""

    # A substring of every matching line, for a fast check before `expression`.
    substring: bytes
    expression: re.Pattern[bytes]
    suffixes: tuple[str, ...]


def build_search_patterns(cause: Cause) -> list[LinePattern]:
    """Return the line patterns for `cause`, most specific first."""

    def compile_pattern(
        text: str, before: bytes, after: bytes, suffixes: tuple[str, ...]
    ) -> LinePattern:
        substring = encode_text(text)
        return LinePattern(substring, re.compile(before + re.escape(substring) + after), suffixes)

    if cause.subject == "prompt_cache_key":
        return [compile_pattern(cause.subject, rb"^[^#]*", rb"""["']?\]?\s*[:=]""", CODE_SUFFIXES)]
    if cause.kind == "setting":
        if not (value := str(cause.after)):
            return []
        # A model name is distinctive. Values such as "high" and "1024" must follow their key.
        key = (
            b""
            if cause.subject == "model"
            else re.escape(encode_text(_get_last_word(cause.subject)))
        )
        if cause.subject == "limit":
            key = rb"(?i:tokens)"  # As in max_tokens, maxOutputTokens or MAX_TOKENS.
        assigned = rb"""^[^#]*%b[^#]*[=:(,]\s*["']?(?:[\w.]+[/:])?""" % key
        return [compile_pattern(value, assigned, rb"(?![\w.-])", CODE_SUFFIXES)]
    if cause.value_offset is not None:
        before, after = cause.text[: cause.value_offset], cause.text[cause.value_offset :]
        patterns = []
        for text in _list_preceding_contexts(before):
            # "time: " alone could be the end of any log message.
            start = _LITERAL_START if len(text.split()) < PHRASE_WORDS else b""
            patterns.append(compile_pattern(text, start, _INTERPOLATION_START, SOURCE_SUFFIXES))
        return patterns + [
            compile_pattern(text, _INTERPOLATION_END, b"", SOURCE_SUFFIXES)
            for text in _list_following_contexts(after)
        ]
    if name := re.fullmatch(r"tool ([\w.-]+)", cause.subject):
        return [
            compile_pattern(
                name[1], rb"""\bname["']?\s*[:=]\s*["']?""", rb"(?![\w.-])", CODE_SUFFIXES
            ),
            compile_pattern(name[1], rb"\bdef ", rb"\(", (".py",)),
        ]
    return []


def _list_preceding_contexts(text: str) -> list[str]:
    """Return the last line of `text` in suffixes of up to six words, longest first.

    The shorter ones match when a preceding word is also an interpolated value.
    """
    line = text.rpartition("\n")[2]
    starts = [word.start() for word in re.finditer(r"\S+", line)]
    return [line[start:] for start in starts[-6:] if _has_minimum_search_length(line[start:])]


def _list_following_contexts(text: str) -> list[str]:
    """Return prefixes of up to six words of the line after the value that starts `text`.

    The value is assumed to end with its last word that contains a digit.
    """
    line = re.sub(r"^\S*\d\w*( \S*\d\w*)*", "", text.partition("\n")[0])
    ends = [word.end() for word in re.finditer(r"\S+", line)]
    return [line[:end] for end in reversed(ends[:6]) if _has_minimum_search_length(line[:end])]


def _has_minimum_search_length(text: str) -> bool:
    return len(text.strip()) >= 4


def _get_last_word(subject: str) -> str:
    return re.split(r"[ .]", subject)[-1]
