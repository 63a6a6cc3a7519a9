"""The verdict on a branch: the base's changes set apart, and its own edits named."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from llm_cost_baseline.attribution.inheritance import InheritanceFinder
from llm_cost_baseline.attribution.rebasing import is_cheaper_before, is_saving, rebase_comparisons
from llm_cost_baseline.attribution.reverts import find_reverted_changes
from llm_cost_baseline.attribution.revision_edits import is_requirements_file
from llm_cost_baseline.gate.comparison import FeatureComparison
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.records.attribution import (
    Attribution,
    InheritedChange,
    build_inherited_change,
)
from llm_cost_baseline.records.session import get_node_file
from llm_cost_baseline.records.verdict import Cause, FeatureChange, Finding, Verdict
from llm_cost_baseline.sources.branch import BranchChanges
from llm_cost_baseline.sources.dependencies import Dependencies, DependencyGraph
from llm_cost_baseline.sources.history import read_change_history
from llm_cost_baseline.util import git
from llm_cost_baseline.util.lazy_mapping import LazyMapping

# A longer list of edits does not narrow the search.
MAX_EDIT_LOCATIONS = 3
# Warnings that ask for an update or a repair, which is not this branch's job if it inherits them.
_NEW_TEST_WARNING_KINDS = ("new-feature", "new-tests", "waste")
_RESPONSE_CAUSES = ("output", "sampling", "billed-size", "cold-start")
_SHALLOW_CLONE_NOTICE = (
    "This shallow clone lacks the commits since the baseline's, which show source lines and "
    "inherited changes. Run `git fetch --unshallow`, or set `fetch-depth: 0` on actions/checkout."
)


def search_history(
    context: GateContext,
    verdict: Verdict,
    root: Path,
    baseline_path: Path,
    branch: BranchChanges | None,
) -> tuple[Attribution, str]:
    """Return who made the changes in `verdict`, and what to fetch if the clone may hide that."""
    dependencies = _map_feature_dependencies(context, root)

    test_files = set(map(get_node_file, (*verdict.new_tests, *verdict.removed_tests)))

    @cache
    def merge_dependencies() -> Dependencies:
        used = [dependencies[change.feature] for change in verdict.changes if change.causes]
        return Dependencies(
            frozenset().union(*(each.symbols for each in used)),
            frozenset().union(*(each.words for each in used)),
        )

    def is_used(file: str) -> bool:
        return (
            file in test_files
            or is_requirements_file(file)
            or merge_dependencies().may_use_file(file)
        )

    try:
        history = read_change_history(
            root, baseline_path, branch, is_used if verdict.has_differences else None
        )
    except git.IncompleteCloneError as error:
        return (
            Attribution(),
            f"Inherited changes are not set apart. {error}" * verdict.has_differences,
        )
    attribution = Attribution()
    if history:
        attribution = InheritanceFinder(context, verdict, history, dependencies).find_attribution()
        reverts = find_reverted_changes(context, history, dependencies)
        attribution = attribution._replace(
            inherited_changes=(*attribution.inherited_changes, *reverts)
        )
    is_incomplete = _depends_on_history(verdict) and git.has_truncated_history(baseline_path)
    return attribution, _SHALLOW_CLONE_NOTICE * is_incomplete


def _map_feature_dependencies(context: GateContext, root: Path) -> Mapping[str, Dependencies]:
    """Return what the compared tests of each feature depend on, computed on demand."""
    get_graph = cache(lambda: DependencyGraph(root))

    def find_dependencies(feature: str) -> Dependencies:
        pairs = [pair for pair in context.pairs[feature] if pair.before is not None]
        calls = (call for pair in pairs for call in pair.after.calls)
        frames = {frame for call in calls for frame in call.metadata.call_stack}
        return get_graph().find_dependencies((pair.node_id for pair in pairs), frames)

    return LazyMapping(context.pairs, find_dependencies)


def _depends_on_history(verdict: Verdict) -> bool:
    """Return whether a failure may be inherited, or a saving may offset an increase."""
    failing = (cause for finding in verdict.failures for cause in finding.causes)
    return any(cause.kind in ("part", "setting") for cause in failing) or any(
        is_saving(cause) for change in verdict.changes if change.changed for cause in change.causes
    )


def merge_attributions(attributions: Sequence[Attribution]) -> Attribution:
    """Return one record for each cause and feature. That of the last attribution is kept."""
    changes = {change[:4]: change for each in attributions for change in each.inherited_changes}
    edits = {edits.feature: edits for each in attributions for edits in each.feature_edits}
    return Attribution(tuple(sorted(changes.values())), tuple(sorted(edits.values())))


def attribute_verdict(
    context: GateContext,
    original: Verdict,
    build_verdict: Callable[[GateContext], Verdict],
    attribution: Attribution,
    branch: BranchChanges | None,
) -> Verdict:
    """Return the verdict on the branch's own changes. No failure of `original` is removed.

    An inherited increase is shown only in a feature that would pass without it.
    """
    inherited, verdict = set(attribution.inherited_changes), original
    if branch and branch.roles <= {"documentation"}:
        inherited |= {
            build_inherited_change(change.feature, cause)
            for change in original.changes
            for cause in change.causes
            if cause.kind in ("part", "setting", "calls") and not cause.trigger
            if cause.source_file not in branch.files
        }
    if own := rebase_comparisons(context, inherited):
        verdict = build_verdict(context.replace_comparisons(own))
    inherited_features = set(own)
    if unoffset := _find_offset_failures(context, verdict, build_verdict, inherited):
        own |= unoffset
        verdict = build_verdict(context.replace_comparisons(own))
    if drifted := {finding.feature for finding in _subtract_failures(original.failures, verdict)}:
        kept = {
            name: comparison
            for name, comparison in own.items()
            if name not in drifted or is_cheaper_before(comparison, context.comparisons[name])
        }
        verdict = build_verdict(context.replace_comparisons(kept))
        findings = (*verdict.findings, *_subtract_failures(original.failures, verdict))
        verdict = verdict._replace(
            findings=tuple(sorted(findings, key=lambda finding: finding.severity != "fail")),
            features_failing_with_inherited=tuple(sorted(drifted - {""})),
        )
    reverts = [
        Finding("baseline-outdated", "reverted", "warn", change.feature, subject=change.subject)
        for change in sorted(inherited)
        # With "fail", every saving is in the baseline.
        if change.kind == "reverted"
        and context.settings.get_feature_limits(change.feature).rules["baseline-outdated"] == "warn"
    ]
    verdict = verdict._replace(findings=(*verdict.findings, *reverts))
    verdict = _add_edit_locations(verdict, attribution)
    if not branch:
        return verdict
    tests = {change.subject for change in inherited if change.kind == "test"}
    renamed = {change.feature for change in inherited if change.kind == "name"}
    verdict = _remove_inherited_warnings(context, verdict, tests, renamed)
    test_edited = {edits.feature for edits in attribution.feature_edits if edits.are_all_in_tests}
    test_edited |= {change.feature for change in verdict.changes if branch.has_only_test_changes}
    test_edited -= {*verdict.features_failing_with_inherited}
    # The base passed the gate, so it can have made only a change that passes.
    ambiguous = {edits.feature for edits in attribution.feature_edits if edits.may_be_inherited}
    ambiguous &= {c.feature for c in verdict.changes if any(each.usd != 0 for each in c.causes)}
    ambiguous -= {finding.feature for finding in verdict.failures}
    return verdict._replace(
        features_edited_on_both_sides=tuple(sorted(ambiguous)),
        features_with_untraced_savings=tuple(sorted(unoffset)),
        changes=tuple(
            _remove_monthly_costs(change) if change.feature in test_edited else change
            for change in verdict.changes
        ),
        base_name=branch.base_name,
        inherited_names=(*sorted({*inherited_features, *renamed}), *sorted(tests)),
        features_with_only_test_edits=tuple(
            c.feature for c in verdict.changes if c.changed and c.feature in test_edited
        ),
    )


def _find_offset_failures(
    context: GateContext,
    verdict: Verdict,
    build_verdict: Callable[[GateContext], Verdict],
    inherited: Collection[InheritedChange],
) -> dict[str, FeatureComparison]:
    """Return a comparison without its untraced savings for each feature that needs them to pass."""
    features = {change.feature for change in inherited if change.kind == "untraced"}
    features -= {finding.feature for finding in verdict.failures}
    changes = [
        change._replace(kind="part") if change.kind == "untraced" else change
        for change in inherited
        if change.feature in features
    ]
    if not (comparisons := rebase_comparisons(context, changes)):
        return {}
    failures = build_verdict(context.replace_comparisons(comparisons)).failures
    return {f.feature: comparisons[f.feature] for f in failures if f.feature in comparisons}


def _subtract_failures(failures: Iterable[Finding], verdict: Verdict) -> list[Finding]:
    """Return the `failures` that `verdict` does not have."""
    keys = {(finding.feature, finding.rule, finding.subject) for finding in verdict.failures}
    return [each for each in failures if (each.feature, each.rule, each.subject) not in keys]


def _add_edit_locations(verdict: Verdict, attribution: Attribution) -> Verdict:
    """Give each cause the few edits that can have made it, for a report that lacks its line."""
    feature_edits = {
        edits.feature: edits
        for edits in attribution.feature_edits
        if edits.feature not in verdict.features_failing_with_inherited
    }

    def add_locations(feature: str, cause: Cause) -> Cause:
        edits = feature_edits.get(feature)
        if not edits or cause.kind in _RESPONSE_CAUSES:
            return cause
        if cause.kind == "part" and cause.subject in edits.text_subjects:
            return cause._replace(
                source=dict(edits.part_locations).get(cause.subject, cause.source)
            )
        is_short = len(edits.code_locations) <= MAX_EDIT_LOCATIONS
        return cause._replace(edit_locations=edits.code_locations) if is_short else cause

    return verdict.map_causes(add_locations)


def _remove_inherited_warnings(
    context: GateContext,
    verdict: Verdict,
    tests: Collection[str],
    renamed_features: Collection[str],
) -> Verdict:
    """Return `verdict` without the warnings about inherited `tests` and `renamed_features`."""
    removed = [
        finding
        for finding in verdict.findings
        if finding.severity == "warn"
        if (finding.kind == "renamed" and finding.feature in renamed_features)
        or (finding.kind in _NEW_TEST_WARNING_KINDS and set(finding.tests).issubset(tests))
    ]
    unreported = {finding.feature for finding in removed if finding.kind == "new-feature"}
    unreported -= {finding.feature for finding in verdict.failures}
    new_tests, removed_tests = (
        tuple(test for test in each if test not in tests)
        for each in (verdict.new_tests, verdict.removed_tests)
    )

    def remove_inherited_rebase(change: FeatureChange) -> FeatureChange:
        node_ids = {pair.node_id for pair in context.pairs[change.feature]}
        node_ids.update(context.get_baseline_runs(change.feature))
        has_own_test = not node_ids.isdisjoint((*new_tests, *removed_tests))
        is_inherited = not has_own_test and not node_ids.isdisjoint(tests)
        return change._replace(monthly_rebase=None) if is_inherited else change

    changes = (remove_inherited_rebase(c) for c in verdict.changes if c.feature not in unreported)
    return verdict._replace(
        changes=tuple(changes),
        findings=tuple(finding for finding in verdict.findings if finding not in removed),
        new_tests=new_tests,
        removed_tests=removed_tests,
    )


def _remove_monthly_costs(change: FeatureChange) -> FeatureChange:
    return change._replace(monthly_runs=None, monthly_before=None, monthly_after=None)
