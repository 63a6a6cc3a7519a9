"""The fast searches of a prompt's text give the results of their plain definitions."""

import random
import re

import pytest

from llm_cost_baseline.requests.length_requests import _find_phrase, _load_phrases
from llm_cost_baseline.requests.part_fingerprint import _count_words

SEPARATORS = [*" " * 12, ". ", ".", "\n", ".\n", ", ", "-"]


@pytest.mark.parametrize("phrase", _load_phrases(), ids=lambda phrase: phrase[0])
def test_searching_by_sentence_finds_the_first_match_in_the_text(phrase):
    keyword, pattern, _ = phrase
    words = re.findall(r"[\w']+", re.sub(r"\\[a-z]|\{.*?\}", " ", pattern))
    generator, match_count = random.Random(0), 0
    for _ in range(300):
        tokens = generator.choices([keyword, *words, "reasons", "简洁"], k=40)
        text = "".join(token + generator.choice(SEPARATORS) for token in tokens).rstrip()
        expected, found = re.search(pattern, text), _find_phrase(text, keyword, pattern)
        assert (found and found.span()) == (expected and expected.span()), text
        match_count += bool(expected)
    assert match_count


@pytest.mark.parametrize(
    ("text", "word_count"),
    [
        ("Ship it - today!", 3),
        ("Ship it \N{EM DASH} “today” ! 👍", 3),
        ("café \x00 _ - \x7f au\nlait", 3),
        ("订单在哪里。", 3),
    ],
)
def test_symbols_are_not_words(text, word_count):
    assert _count_words(text) == word_count
