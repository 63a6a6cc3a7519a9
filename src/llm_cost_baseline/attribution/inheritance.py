"""Which causes come from the base revision, by the edits that git shows on each side.

A cause is inherited only on evidence. If both sides could have made it, an increase is the
branch's, and a part's saving is "untraced".
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from llm_cost_baseline.attribution.moved_text import find_moved_text
from llm_cost_baseline.attribution.part_sizes import (
    find_inherited_count,
    measure_inherited_text,
    measure_remaining_change,
    scales_with_edited_number,
)
from llm_cost_baseline.attribution.rebasing import is_saving
from llm_cost_baseline.attribution.revision_edits import (
    CodeChanges,
    RevisionEdits,
    count_net_matches,
)
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.records.attribution import (
    Attribution,
    FeatureEdits,
    InheritedChange,
    build_inherited_change,
)
from llm_cost_baseline.records.verdict import Cause, FeatureChange, Verdict
from llm_cost_baseline.requests.length_requests import (
    has_stated_length_grown,
    measure_length_requests,
)
from llm_cost_baseline.sources.dependencies import Dependencies, get_node_symbol
from llm_cost_baseline.sources.diffs import Hunk
from llm_cost_baseline.sources.files import get_file_role
from llm_cost_baseline.sources.history import ChangeHistory
from llm_cost_baseline.sources.text_edits import TextEdit, build_phrase_set, build_text_edits
from llm_cost_baseline.sources.words import Words

_IMPORTS = re.compile(r"(?:\s*+(?:from \S+ )?import (?>\([^)]*\)|.*))++\s*")
_CALL = re.compile(r"\w\(")
_QUOTED_VALUE = re.compile(r"""(?:["']|[=:]\s*)(\w[\w.:/@-]*)""")


class InheritanceFinder:
    """Finds who made each cause in the `verdict` of a checked session."""

    def __init__(
        self,
        context: GateContext,
        verdict: Verdict,
        history: ChangeHistory,
        dependencies: Mapping[str, Dependencies],
    ) -> None:
        self._context, self._verdict, self._history = context, verdict, history
        self._dependencies = dependencies
        self._own_text_edits = build_text_edits(history.branch.hunks)
        self._get_phrases = cache(self._build_phrases)
        causes = {cause for change in verdict.changes for cause in change.causes}
        self._base = RevisionEdits(
            history.base,
            build_text_edits(history.base.hunks),
            causes,
            self._get_phrases,
            history.branch.files,
        )
        self._own = RevisionEdits(history.branch, self._own_text_edits, causes, self._get_phrases)

    def find_attribution(self) -> Attribution:
        inherited, feature_edits = set(self._iter_inherited_tests_and_names()), []
        for change in (change for change in self._verdict.changes if change.causes):
            base_code, own_code = self._find_code_changes(change)
            own_text = {cause: self._own.find_text_edits(cause) for cause in change.causes}
            text_edits = [edit for edits in own_text.values() for edit in edits]
            inherited.update(self._iter_inherited_causes(change, base_code, own_code, text_edits))
            files = {edit.hunk.file for edit in (*text_edits, *own_code.edits)}
            roles = set(map(get_file_role, (*files, *own_code.opaque_files)))
            # A removed setting has no line that the source search can find.
            settings = [e for c in own_text if c.kind == "setting" for e in own_text[c]]
            has_unassigned_cause = any(
                not edits and build_inherited_change(change.feature, cause) not in inherited
                for cause, edits in own_text.items()
            )
            feature_edits.append(
                FeatureEdits(
                    change.feature,
                    are_all_in_tests=roles == {"test"},
                    code_locations=_list_application_locations(own_code.edits or settings),
                    part_locations=tuple(self._iter_part_locations(own_text)),
                    text_subjects=tuple(
                        c.subject for c in own_text if own_text[c] and c.kind == "part"
                    ),
                    may_be_inherited=bool(base_code and own_code and has_unassigned_cause),
                )
            )
        return Attribution(tuple(sorted(inherited)), tuple(feature_edits))

    def _iter_part_locations(
        self, text_edits: Mapping[Cause, Sequence[TextEdit]]
    ) -> Iterator[tuple[str, str]]:
        """Yield the line that shortened a part or asks for longer responses, where there is one.

        The source search finds added text, and so misses both.
        """
        for cause, edits in text_edits.items():
            if cause.detail == "longer":
                edits = [edit for edit in edits if _asks_for_longer_responses(edit.hunk)]
            elif cause.kind == "part" and int(cause.after) < int(cause.before):
                edits = [edit for edit in edits if len(edit.added) < len(edit.removed)]
            else:
                continue
            if edits:
                hunk = min(edits, key=lambda edit: len(edit.added) - len(edit.removed)).hunk
                if len(hunk.line_numbers) <= 1:
                    yield cause.subject, hunk.location

    def _find_code_changes(self, change: FeatureChange) -> tuple[CodeChanges, CodeChanges]:
        """Return what the base and the branch changed in the dependencies of a feature."""
        feature = change.feature
        arguments = self._dependencies[feature], change.causes, self._list_cassettes(feature)
        base, own = (side.find_code_changes(*arguments) for side in (self._base, self._own))
        # A new version of a package rarely changes a request, so it is blamed only for a failure.
        if self._own.has_new_requirements and self._has_failure(feature):
            own = own._replace(opaque_files={*own.opaque_files, "requirements"})
        return base, own

    def _has_failure(self, feature: str) -> bool:
        return any(finding.feature == feature for finding in self._verdict.failures)

    def _list_cassettes(self, feature: str) -> set[str]:
        samples = self._context.session.samples
        results = (r for pair in self._context.pairs[feature] for r in samples[pair.node_id])
        return {use.path for result in results for use in result.cassettes}

    def _iter_inherited_causes(
        self,
        change: FeatureChange,
        base_code: CodeChanges,
        own_code: CodeChanges,
        own_text_edits: Sequence[TextEdit],
    ) -> Iterator[InheritedChange]:
        feature, history = change.feature, self._history
        # A failure is blamed on a base whose history is missing only on evidence.
        is_unknown = history.is_truncated and not self._has_failure(feature)
        has_base_update = self._base.has_new_requirements and not self._own.has_new_requirements
        has_base_code = bool(base_code) or has_base_update or is_unknown
        has_base_text = any(map(self._base.find_text_edits, change.causes))
        if not own_code and not own_text_edits and (has_base_code or has_base_text):
            yield from (build_inherited_change(feature, c) for c in change.causes if not c.trigger)
        else:
            found = {
                cause: self._find_inherited_change(
                    build_inherited_change(feature, cause), cause, base_code, own_code
                )
                for cause in change.causes
            }
            yield from self._complete_changes(change, found, base_code, own_code)
        pairs = self._context.pairs[feature]
        has_base_removal, has_own_removal = (
            any(count_net_matches(edit, _CALL) < 0 for edit in side.edits)
            for side in (base_code, own_code)
        )
        has_removed_call = any(not after for pair in pairs for _, after in pair.call_pairs)
        if has_removed_call and has_base_removal and not has_own_removal:
            yield InheritedChange(feature, "removed calls")
        cassettes = self._list_cassettes(feature)
        if cassettes & history.base.files and not cassettes & history.branch.files:
            yield InheritedChange(feature, "output")

    def _complete_changes(
        self,
        change: FeatureChange,
        found: Mapping[Cause, InheritedChange | None],
        base_code: CodeChanges,
        own_code: CodeChanges,
    ) -> Iterator[InheritedChange]:
        """Yield the `found` changes, with the other half of any text that the base moved."""
        own_causes = [
            cause
            for cause in found
            if self._own.find_text_edits(cause)
            or (cause.kind == "part" and scales_with_edited_number(cause, own_code.edits))
        ]
        # Without an increase that is surely the branch's, all may be one change of either side.
        has_own_increase = not all(map(is_saving, own_causes))
        traced = {
            cause: each if each and (each.kind != "untraced" or has_own_increase) else None
            for cause, each in found.items()
        }
        if base_code:
            parts = {c: traced[c] for c in found if c.kind == "part" and c not in own_causes}
            tolerance = self._context.settings.get_feature_limits(change.feature).tolerance
            tolerated_usd = tolerance["default"] * change.before_usd_per_run
            traced |= find_moved_text(change.feature, parts, base_code, own_code, tolerated_usd)
        yield from filter(None, traced.values())

    def _find_inherited_change(
        self, whole: InheritedChange, cause: Cause, base_code: CodeChanges, own_code: CodeChanges
    ) -> InheritedChange | None:
        """Return the share of `cause` that is inherited, in a feature that both sides changed."""
        if cause.kind not in ("part", "setting", "calls", "markers") or cause.trigger:
            return None
        base, own = (side.find_text_edits(cause) for side in (self._base, self._own))
        phrases = self._get_phrases(cause.text) if cause.kind == "part" else ()
        if own and phrases and cause.before and base_code and not own_code:
            return measure_remaining_change(whole, cause, phrases, own)
        if base and phrases and cause.before and (own or own_code):
            return measure_inherited_text(whole, cause, phrases, base, own, bool(own_code))
        if base and own and cause.subject == "model":
            model = _find_base_model(cause, base, own)
            return whole._replace(model=model) if model else None
        if base or own:
            return None if own else whole
        history = self._history
        if cause.source_file in history.base.files - history.branch.files:
            return whole
        if base_code and not own_code:
            # The branch's text edits to other parts may still change how many calls are made.
            return whole if cause.kind != "calls" or (cause.usd or 0) < 0 else None
        if cause.kind != "part":
            return None
        is_built_by_base, is_built_by_branch = (
            side.builds_part(cause) for side in (base_code, own_code)
        )
        if is_built_by_base and not is_built_by_branch and is_saving(cause):
            return whole
        if scales_with_edited_number(cause, own_code.edits):
            return None
        if inherited := find_inherited_count(whole, cause, base_code.edits, own_code.edits):
            return inherited
        is_untraced = base_code and is_saving(cause) and is_built_by_base == is_built_by_branch
        return whole._replace(kind="untraced") if is_untraced else None

    def _iter_inherited_tests_and_names(self) -> Iterator[InheritedChange]:
        """Yield the new tests, removed tests and feature names that the branch did not write."""
        base, branch, _ = self._history
        own_symbols = {(h.file, name) for h in branch.hunks for name in h.definition_names or ()}
        own_files = {hunk.file for hunk in branch.hunks if hunk.definition_names is None}
        for test in (*self._verdict.new_tests, *self._verdict.removed_tests):
            file, name = get_node_symbol(test)
            if file in base.files - own_files and (file, name) not in own_symbols:
                yield InheritedChange("", "test", test)
        for finding in (f for f in self._verdict.findings if f.kind == "renamed"):
            pattern = re.compile(rf"(?<![\w-]){re.escape(finding.feature)}(?![\w-])")
            if all(count_net_matches(e, pattern) <= 0 for e in self._own.edits):
                yield InheritedChange(finding.feature, "name")

    def _build_phrases(self, text: str) -> set[Words]:
        """Return the phrases of `text`, with those that the branch removed from it."""
        phrases = build_phrase_set(text)
        edits = [e for e in self._own_text_edits if e.measure_growth(phrases) is not None]
        return phrases.union(*(edit.list_old_phrases() for edit in edits))


def _asks_for_longer_responses(hunk: Hunk) -> bool:
    texts = hunk.removed_text, hunk.added_text
    old, new = (measure_length_requests(text, is_user_message=False) for text in texts)
    return new.score > old.score or has_stated_length_grown(old.word_count, new.word_count)


def _list_application_locations(edits: Sequence[TextEdit]) -> tuple[str, ...]:
    """Return the location of each edit outside the tests. An import is listed only if alone."""
    hunks = [edit.hunk for edit in edits if get_file_role(edit.hunk.file) != "test"]
    code = [h for h in hunks if not _IMPORTS.fullmatch(h.added_text or h.removed_text)]
    return tuple(dict.fromkeys(hunk.location for hunk in code or hunks))


def _find_base_model(
    cause: Cause, base_edits: Sequence[TextEdit], own_edits: Sequence[TextEdit]
) -> str:
    """Return the model that the base set and the branch replaced, or "" if that is ambiguous."""
    added = {v for edit in base_edits for v in _QUOTED_VALUE.findall(edit.hunk.added_text)}
    removed = {v for edit in own_edits for v in _QUOTED_VALUE.findall(edit.hunk.removed_text)}
    kept = {v for edit in own_edits for v in _QUOTED_VALUE.findall(edit.hunk.added_text)}
    models = (added & removed) - kept - {cause.before}
    return models.pop() if len(models) == 1 else ""
