"""Detection of a branch that reverts its base's edit, and so sends the baseline's requests again.

The session then shows no difference, although it may cost more than the base. That cannot fail,
because the baseline has already accepted those requests, and no update could accept them again.
"""

from collections.abc import Iterator, Mapping

from llm_cost_baseline.attribution.revision_edits import is_dependency
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.records.attribution import InheritedChange
from llm_cost_baseline.sources.dependencies import Dependencies
from llm_cost_baseline.sources.history import ChangeHistory
from llm_cost_baseline.sources.text_edits import build_phrase_set, build_text_edits


def find_reverted_changes(
    context: GateContext, history: ChangeHistory, dependencies: Mapping[str, Dependencies]
) -> Iterator[InheritedChange]:
    """Yield each feature's last reverted edit, unless that only removes text from a prompt."""
    inverses = {(hunk.file, hunk.added_text, hunk.removed_text) for hunk in history.base.hunks}
    edits = build_text_edits(
        h for h in history.branch.hunks if (h.file, h.removed_text, h.added_text) in inverses
    )
    for feature, pairs in context.pairs.items() if edits else ():
        calls = (call for pair in pairs for call in pair.after.calls)
        texts = {part.text for call in calls for part in call.metadata.part_metadata}
        phrases = set().union(*map(build_phrase_set, texts))
        for edit in reversed(edits):
            growth = edit.measure_growth(phrases)
            if is_dependency(edit.hunk, dependencies[feature]) if growth is None else growth > 0:
                yield InheritedChange(feature, "reverted", edit.hunk.location)
                break
