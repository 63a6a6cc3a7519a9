"""Whether a hunk's text is in a prompt."""

import pytest

from llm_cost_baseline.sources.diffs import Hunk
from llm_cost_baseline.sources.text_edits import build_phrase_set, build_text_edits

PHRASES = build_phrase_set("Answer in plain English. Greet the customer. Be brief. Sign off.")


@pytest.mark.parametrize(("line", "growth"), [("Greet the customer.", 3), ("Be brief.", None)])
def test_line_without_context_matches_from_three_words(line, growth):
    (edit,) = build_text_edits([Hunk("a.j2", range(2, 3), "", line, "{% include b %}", "")])
    assert edit.measure_growth(PHRASES) == growth


def test_lines_that_are_replaced_one_for_one_are_separate_edits():
    texts = "Greet the user.\nList ten toys.", "Greet the customer.\nList two toys."
    edits = build_text_edits([Hunk("a.md", range(4, 6), *texts, "", "")])
    growths = {edit.hunk.location: edit.measure_growth(PHRASES) for edit in edits}
    assert growths == {"a.md:4": 0, "a.md:5": None}
