"""Division of the change in a part's size between the edits of the base and of the branch."""

from collections.abc import Collection, Iterable, Sequence
from statistics import median

from llm_cost_baseline.records.attribution import (
    InheritedChange,
)
from llm_cost_baseline.records.categories import MIN_TOKEN_INCREASE
from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.sources.text_edits import TextEdit
from llm_cost_baseline.sources.words import Words, split_words

# A part scales with a count, such as of examples, if it is within this share of its old size.
_MAX_SCALING_ERROR = 0.03
# The error of a size that is estimated from a number of words, as a share of it.
MAX_SIZE_ERROR = 1 / 3


def measure_inherited_text(
    whole: InheritedChange,
    cause: Cause,
    phrases: Collection[Words],
    base_edits: Sequence[TextEdit],
    own_edits: Sequence[TextEdit],
    has_own_code: bool,
) -> InheritedChange | None:
    """Return all of a part's change, or the tokens that the base added or removed, or None."""
    tokens_per_word = int(cause.after) / len(split_words(cause.text))
    growth, base_growth = (
        int(cause.after) - int(cause.before),
        _estimate_growth(cause, phrases, base_edits),
    )
    # Even an edit that keeps the number of words can change the size, by a word or a line break.
    line_count = sum(len(edit.hunk.line_numbers) for edit in base_edits if not edit.added)
    max_error = max(MAX_SIZE_ERROR * abs(base_growth), 2 * tokens_per_word) + line_count
    if not own_edits and abs(growth - base_growth) <= max_error:
        return whole
    # An edit at the part's edge may include other text, so the part's size must confirm it.
    remainder = growth - _estimate_growth(cause, phrases, own_edits)
    inner_growth = _estimate_growth(cause, phrases, (e for e in base_edits if e.is_inside(phrases)))
    # The branch's code may also have changed the part, and then only the base's text is evidence.
    estimates = (remainder, inner_growth) if has_own_code else (remainder,)
    token_count = max((median((0, base_growth, each)) for each in estimates), key=abs)
    return whole._replace(added_token_count=round(token_count)) if round(token_count) else None


def measure_remaining_change(
    whole: InheritedChange, cause: Cause, phrases: Collection[Words], own_edits: Sequence[TextEdit]
) -> InheritedChange | None:
    """Return the tokens of a part's change that the branch's text does not explain, or None."""
    own_growth = _estimate_growth(cause, phrases, own_edits)
    remainder = int(cause.after) - int(cause.before) - own_growth
    max_error = max(MAX_SIZE_ERROR * abs(own_growth), MIN_TOKEN_INCREASE)
    return (
        whole._replace(added_token_count=round(remainder)) if abs(remainder) > max_error else None
    )


def _estimate_growth(cause: Cause, phrases: Collection[Words], edits: Iterable[TextEdit]) -> float:
    """Return the net tokens that `edits` add to the part of `cause`, which has `phrases`."""
    tokens_per_word = int(cause.after) / len(split_words(cause.text))
    return tokens_per_word * sum(edit.measure_growth(phrases) or 0 for edit in edits)


def _is_scaled_by(cause: Cause, ratio: float) -> bool:
    before, after = int(cause.before), int(cause.after)
    return abs(before * ratio - after) < _MAX_SCALING_ERROR * before


def scales_with_edited_number(cause: Cause, edits: Sequence[TextEdit]) -> bool:
    return any(_is_scaled_by(cause, ratio) for edit in edits for ratio in edit.list_number_ratios())


def find_inherited_count(
    whole: InheritedChange,
    cause: Cause,
    base_edits: Sequence[TextEdit],
    own_edits: Sequence[TextEdit],
) -> InheritedChange | None:
    """Return the base's saving, if the part scaled with a number that the base lowered."""
    base, own = (
        [(edit.hunk.file, ratio) for edit in edits for ratio in edit.list_number_ratios()]
        for edits in (base_edits, own_edits)
    )
    for file, ratio in base:
        if ratio > 1 - 2 * _MAX_SCALING_ERROR:
            continue
        if _is_scaled_by(cause, ratio):
            return whole
        if any(_is_scaled_by(cause, ratio * other) for name, other in own if name == file):
            return whole._replace(added_token_count=round(int(cause.before) * (ratio - 1)))
    return None
