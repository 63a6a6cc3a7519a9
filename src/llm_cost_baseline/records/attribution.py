"""Which of a session's changes its branch made. A run file stores this."""

from typing import NamedTuple

from llm_cost_baseline.records.verdict import Cause


class InheritedChange(NamedTuple):
    """A difference from the baseline that the base revision already has."""

    feature: str
    # A cause's kind, "removed calls", "name" for a renamed feature, or "test" for a new or removed
    # test. For "reverted", `subject` is the location at which the branch undoes it. For "untraced",
    # it is a part that either side's code may have shortened.
    kind: str
    subject: str = ""
    # A setting's value in the baseline.
    before: str = ""
    # If the branch changed it again: the net tokens that the base added, or the base's model.
    added_token_count: int = 0
    model: str = ""

    @property
    def is_partial(self) -> bool:
        return bool(self.added_token_count or self.model)


class FeatureEdits(NamedTuple):
    """The branch's edits to the code and files that a feature's tests depend on."""

    feature: str
    are_all_in_tests: bool
    # "file:line" of each edit to the application whose effect its text does not show.
    code_locations: tuple[str, ...]
    # The base edited them too, and a cause could not be traced to either side.
    may_be_inherited: bool
    # The name of each part that one line's edit changed most, and that line.
    part_locations: tuple[tuple[str, str], ...]
    # The subjects of the causes that edited text explains.
    text_subjects: tuple[str, ...]


class Attribution(NamedTuple):
    """The result of comparing a session's causes with the history in git."""

    inherited_changes: tuple[InheritedChange, ...] = ()
    feature_edits: tuple[FeatureEdits, ...] = ()


def build_inherited_change(feature: str, cause: Cause) -> InheritedChange:
    """Return the record which states that all of `cause` is inherited."""
    before = str(cause.before) if cause.kind == "setting" else ""
    return InheritedChange(feature, cause.kind, cause.subject, before)
