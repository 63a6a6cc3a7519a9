"""Detection of the phrases in a prompt that set the length or depth of a response."""

import pkgutil
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

# A user message has its instructions at either end. Its middle is a document, which asks nothing.
USER_MESSAGE_EDGE_CHARACTERS = 1000
# A stated length may grow by this factor, which is the default tolerance for output.
MAX_STATED_LENGTH_GROWTH = 1.15
_NEGATION = re.compile(r"(not|n't|never|avoid|without)( \w+){0,2} ?$")
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
# A verb or a limit, a number and an adjective, as they precede a unit.
_QUANTITY_PREFIX = re.compile(
    r"\b(?:in|to|under|most|least|than|within|about|around|exactly|max(?:imum)?:?(?:\s+of)?"
    r"|write|give|list|provide|generate|suggest|return|include|produce)\s+(?:an?\s+)?(?:\d+\s?-\s?)?"
    rf"(\d{{1,3}}(?:,?\d{{3}})?|{'|'.join(_NUMBER_WORDS)})[\s-](?:[a-z]+\s)?$"
)
_MAX_QUANTITY_PREFIX_CHARACTERS = 50


class LengthRequests(NamedTuple):
    """What a text asks of a response's length."""

    # The kinds of request for longer responses, less those for shorter ones.
    score: int = 0
    # The longest length that it states, converted to words, or 0.
    word_count: int = 0


def measure_length_requests(text: str, *, is_user_message: bool) -> LengthRequests:
    if is_user_message and len(text) > 2 * USER_MESSAGE_EDGE_CHARACTERS:
        text = f"{text[:USER_MESSAGE_EDGE_CHARACTERS]}\n{text[-USER_MESSAGE_EDGE_CHARACTERS:]}"
    text, score = text.lower(), 0
    for keyword, pattern, sign in _load_phrases():
        if match := _find_phrase(text, keyword, pattern):
            is_negated = _NEGATION.search(text[max(match.start() - 30, 0) : match.start()])
            score += -sign if is_negated else sign
    return LengthRequests(score, max(_iter_stated_word_counts(text), default=0))


def has_stated_length_grown(old_word_count: int, new_word_count: int) -> bool:
    """Return whether both texts state a length, and the new one is significantly longer."""
    return 0 < MAX_STATED_LENGTH_GROWTH * old_word_count < new_word_count


def _iter_stated_word_counts(text: str) -> Iterator[int]:
    """Yield the words of each quantity in lower-case `text`, such as 60 for "in 3 sentences"."""
    for unit, words_per_unit in _load_tables()["units"].items():
        position = -1
        while (position := text.find(unit, position + 1)) >= 0:
            start = max(position - _MAX_QUANTITY_PREFIX_CHARACTERS, 0)
            if match := _QUANTITY_PREFIX.search(text, start, position):
                number = match[1].replace(",", "")
                count = int(number) if number.isdecimal() else _NUMBER_WORDS.index(number) + 1
                yield round(count * words_per_unit)


@cache
def _load_tables() -> dict[str, Any]:
    return tomllib.loads((pkgutil.get_data(__name__, "length_requests.toml") or b"").decode())


def _find_phrase(text: str, keyword: str, pattern: str) -> re.Match[str] | None:
    """Return the first match of `pattern`, searching only the sentences that contain `keyword`."""
    end = 0
    while (index := text.find(keyword, end)) >= 0:
        start, end = max(text.rfind(".", 0, index), 0), text.find(".", index) + 1 or len(text)
        if match := re.compile(pattern).search(text, start, end):
            return match
    return None


@cache
def _load_phrases() -> list[tuple[str, str, int]]:
    return [
        (
            keyword,
            pattern.replace("[ -]", r"[\s-]").replace(" ?", r"\s*").replace(" ", r"\s+"),
            sign,
        )
        for table, sign in (("longer", 1), ("shorter", -1))
        for keyword, pattern in _load_tables()[table].items()
    ]
