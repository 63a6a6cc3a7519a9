"""`PhraseFinder` finds the same phrases with and without its search for substrings."""

import json
import random

import pytest

from llm_cost_baseline.report.phrases import (
    MAX_SUBSTRING_SEARCH_PHRASES,
    PhraseFinder,
    iter_phrases,
    split_words,
)


@pytest.mark.parametrize("word_count", [5, 20, 10 * MAX_SUBSTRING_SEARCH_PHRASES])
def test_the_result_is_the_intersection_of_the_phrases(word_count):
    rng = random.Random(word_count)
    vocabulary = ["a", "an", "refund", "refunds", "café", "返", "品", "boots\n", "x_1"]
    for _ in range(50):
        words = rng.choices(vocabulary, k=word_count)
        phrases = set(iter_phrases(split_words(" ".join(words).encode())))
        text = " ".join([*words[: rng.randrange(6)], *rng.choices(vocabulary, k=3)])
        content = json.dumps(text, ensure_ascii=rng.random() < 0.5).encode()
        expected = phrases.intersection(iter_phrases(split_words(content)))
        assert PhraseFinder(phrases).find_phrases(content) == expected
