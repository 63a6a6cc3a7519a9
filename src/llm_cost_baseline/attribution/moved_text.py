"""Text that the base moved from one part of a request to another. One side made both halves."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import product

from llm_cost_baseline.attribution.part_sizes import MAX_SIZE_ERROR
from llm_cost_baseline.attribution.revision_edits import CodeChanges
from llm_cost_baseline.records.attribution import InheritedChange, build_inherited_change
from llm_cost_baseline.records.verdict import Cause


def find_moved_text(
    feature: str,
    parts: Mapping[Cause, InheritedChange | None],
    base_code: CodeChanges,
    own_code: CodeChanges,
    tolerated_usd: Decimal,
) -> dict[Cause, InheritedChange]:
    """Return the changes for both halves of each move, if one half is the base's.

    `parts` has the causes that no edit of the branch explains, each with any inherited change.
    """
    growths = {cause: int(cause.after) - int(cause.before) for cause in parts}
    savings, increases = ([c for c in parts if sign * growths[c] > 0] for sign in (-1, 1))
    moves: dict[Cause, InheritedChange] = {}
    for saving, increase in product(savings, increases):
        removed, added = -growths[saving], growths[increase]
        traced = [each for each in (parts[saving], parts[increase]) if each]
        if saving in moves or increase in moves or any(each.is_partial for each in traced):
            continue
        is_base_increase = parts[increase] or (
            base_code.builds_part(increase) and not own_code.builds_part(increase)
        )
        whole = build_inherited_change(feature, increase)
        if abs(added - removed) <= MAX_SIZE_ERROR * removed and (traced or is_base_increase):
            change = traced[0] if traced else whole
            moves |= {cause: change._replace(subject=cause.subject) for cause in (saving, increase)}
        elif is_base_increase and removed < added and (increase.usd or 0) > tolerated_usd:
            # The base passed the gate, so it removed as much, and the branch added the difference.
            moves[increase] = whole
            moves[saving] = whole._replace(subject=saving.subject, added_token_count=-added)
    return moves
