"""The findings, edits and causes of one feature that is both in the baseline and in the session."""

import math
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.cache.cache_model import CacheModel
from llm_cost_baseline.gate.causes import decompose_cost_change, merge_causes
from llm_cost_baseline.gate.comparison import FeatureComparison
from llm_cost_baseline.gate.cost_rules import check_cost_rules, check_saving
from llm_cost_baseline.gate.defects import find_new_defects
from llm_cost_baseline.gate.edits import Edit
from llm_cost_baseline.gate.noise import MIN_SAMPLES
from llm_cost_baseline.gate.output_noise import remove_output_noise
from llm_cost_baseline.gate.run_comparison import CallComparison
from llm_cost_baseline.gate.totals import COLD, compute_monthly_usd
from llm_cost_baseline.gate.transition import CallTransition
from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, OUTPUT, OUTPUT_CATEGORIES
from llm_cost_baseline.records.request import INSTRUCTION_KINDS, get_digests
from llm_cost_baseline.records.verdict import Cause, FeatureChange, Finding
from llm_cost_baseline.settings import FeatureLimits

_OUTPUT_CAUSES = ("output", "sampling")
_CACHE_CAUSES = (
    *("varies", "short", "unmarked", "stuck", "rewritten", "markers", "reuse"),
    *("cold-start", "overlap", "unpredicted", "diagnosed"),
)


class FeatureResult(NamedTuple):
    """A feature's change, and the findings that follow from comparing its two sides."""

    change: FeatureChange
    findings: Sequence[Finding]
    # The node id and the possible saving of each cache defect that the baseline lacks.
    new_defects: Sequence[tuple[str, Cause]]


def evaluate_feature(
    comparison: FeatureComparison, model: CacheModel, is_subset: bool
) -> FeatureResult:
    """Apply the rules that compare the two sides, and explain the change in cost."""
    findings = list(check_cost_rules(comparison, is_subset))
    # The change is reported in the cache state that it fails in.
    is_cold = {finding.kind for finding in findings} == {"cold-category"}
    limits, reported = (
        comparison.limits,
        replace(comparison, volume=COLD) if is_cold else comparison,
    )
    if limits.extra_input_tokens or limits.extra_output_tokens:
        reported = replace(reported, has_extra_tokens=True)
    if not any(map(_is_output_finding, findings)):
        reported = remove_output_noise(reported)
    priced = reported.pricing_variants[-1]
    answered = (call.after.call for call in comparison.calls if call.after and call.is_fresh)
    measured_prompts = {
        _get_prompt_key(call)
        for call in answered
        if call.has_measured_output and not call.differs_from_billed_request
    }
    edits: list[tuple[str, Edit]] = []
    run_causes, new_defects, increases = [], [], {}
    for run in (run for run in reported.runs if not run.is_identical):
        transitions = [CallTransition(call, model) for call in run.calls]
        defects = find_new_defects(run, model.rate_card, comparison.volume)
        new_defects += [(run.pair.node_id, cause) for cause in defects]
        causes = decompose_cost_change(
            run, transitions, defects, lambda calls: priced.compute_totals(calls).priced_usd
        )
        run_causes += causes
        increases[run.pair.node_id] = sum(cause.usd or 0 for cause in causes)
        if not run.pair.is_replacement:
            edits += [
                (run.pair.node_id, edit)
                for each in transitions
                for edit in each.edits
                if not _is_measured_elsewhere(edit, each.comparison, measured_prompts)
            ]
    change = _build_feature_change(reported, merge_causes(run_causes, comparison.run_count))
    has_unknown_size = any(e.is_unmeasured and e.cause.detail == "unsized" for _, e in edits)
    change = change._replace(has_unknown_direction=has_unknown_size, is_cold_cache=is_cold)
    if findings and {cause.kind for cause in change.causes} - {*_OUTPUT_CAUSES} == {"cold-start"}:
        # A single cache write that may be chance is reported as one input finding.
        findings = findings[:1] + list(filter(_is_output_finding, findings[1:]))
    tests = tuple(sorted((t for t in increases if increases[t] > 0), key=lambda t: -increases[t]))
    before, after, floor_usd = change.monthly_before, change.monthly_after, limits.floor_monthly_usd
    is_small = before is not None and after is not None and floor_usd and after - before < floor_usd
    findings = [
        finding._replace(
            severity="warn" if is_small and finding.rule != "call-count" else "fail",
            tests=finding.tests or tests,
            causes=_select_causes_for_finding(finding, change.causes),
        )
        for finding in findings
    ]
    if not findings and not has_unknown_size:
        outdated = list(check_saving(comparison, is_subset)) or _check_moved_text(change, limits)
        findings += [finding._replace(causes=change.causes) for finding in outdated]
    findings += (
        *_check_unmeasured_prompt_edits(edits, change),
        *_check_random_miss_unmetered_and_stale_calls(comparison),
    )
    return FeatureResult(change, findings, new_defects)


def _check_moved_text(change: FeatureChange, limits: FeatureLimits) -> list[Finding]:
    """Return a warning if one part's saving, beyond the tolerance, offsets another's increase."""
    tolerated_usd = limits.tolerance["default"] * change.before_usd_per_run
    amounts = [cause.usd or 0 for cause in change.causes if cause.kind == "part"] or [0]
    is_moved = min(max(amounts), -min(amounts)) > tolerated_usd
    return [Finding("baseline-outdated", "moved", "warn")] if is_moved else []


def add_detectable_increase(change: FeatureChange, comparison: FeatureComparison) -> FeatureChange:
    """Return `change` with its sample count and the smallest detectable increase in output."""
    runs = [run.pair.before for run in comparison.runs if run.pair.before]
    sample_count = min((run.sample_count for run in runs if run.spread), default=0)
    if not sample_count or not (output_usd := comparison.before.usd.get(OUTPUT)):
        return change
    limit_usd = max(comparison.compute_noise_usd(OUTPUT), comparison.compute_allowance_usd(OUTPUT))
    return change._replace(
        sample_count=sample_count, detectable_increase=round(limit_usd / output_usd, 2)
    )


def _build_feature_change(comparison: FeatureComparison, causes: Sequence[Cause]) -> FeatureChange:
    before, after, limits = comparison.before, comparison.after, comparison.limits
    causes = [_add_totals_or_reclassify_cause(cause, causes, comparison) for cause in causes]
    if before.total_usd is None or after.total_usd is None:
        causes = [cause._replace(usd=None) for cause in causes]
    is_edited = any(cause.kind in ("part", "setting") for cause in causes)
    has_moved = (before.usd, before.counts) != (after.usd, after.counts)
    change = FeatureChange(
        feature=comparison.feature,
        before=before,
        after=after,
        run_count=comparison.run_count,
        monthly_runs=limits.monthly_runs,
        monthly_before=compute_monthly_usd(before, comparison.run_count, limits.monthly_runs),
        monthly_after=compute_monthly_usd(after, comparison.run_count, limits.monthly_runs),
        changed=is_edited or (has_moved and not comparison.is_within_noise()),
        causes=tuple(causes),
        test_only=limits.test_only,
    )
    return add_detectable_increase(change, comparison)


def _add_totals_or_reclassify_cause(
    cause: Cause, causes: Sequence[Cause], comparison: FeatureComparison
) -> Cause:
    """Return a "calls" or "output" `cause` with the feature's before and after counts.

    An output change that no request edit explains gets the kind "sampling" or "edited-counts"
    instead. Other causes are returned unchanged.
    """
    if cause.kind == "calls":
        return cause._replace(before=comparison.before.calls, after=comparison.after.calls)
    if cause.kind != "output":
        return cause
    if any(other.kind in ("part", "setting", "calls") for other in causes):
        before, after = (
            Decimal(n) / comparison.run_count for n in comparison.sum_counts(OUTPUT_CATEGORIES)
        )
        return cause._replace(before=round(before), after=round(after))
    if not any(call.is_fresh for call in comparison.calls):
        return cause._replace(kind="edited-counts")
    is_unsampled = any(
        r.pair.before and r.pair.before.sample_count < MIN_SAMPLES for r in comparison.runs
    )
    return cause._replace(kind="sampling", detail="unmeasured" if is_unsampled else "")


def _is_output_finding(finding: Finding) -> bool:
    return finding.rule == "output-share" or finding.subject not in ("", *INPUT_CATEGORIES)


def _select_causes_for_finding(finding: Finding, causes: Sequence[Cause]) -> tuple[Cause, ...]:
    """Return the `causes` that are relevant to `finding`."""
    if finding.rule == "call-count":
        return tuple(cause for cause in causes if cause.kind == "calls")
    excluded = _CACHE_CAUSES if _is_output_finding(finding) else _OUTPUT_CAUSES
    selected = [cause for cause in causes if cause.kind not in excluded]
    if finding.rule == "cache-collapse":
        selected.sort(key=lambda cause: cause.kind not in _CACHE_CAUSES)
    return tuple(selected)


def _get_prompt_key(call: Call) -> Hashable:
    request = call.request
    return request and (
        request.pricing_key.model,
        request.settings,
        get_digests(request.instructions),
    )


def _is_measured_elsewhere(
    edit: Edit, call: CallComparison, measured_prompts: Container[Hashable]
) -> bool:
    """Return whether a new response to the same prompt and settings shows a mock's `edit`."""
    if not call.after or call.after.call.origin != "mocked":
        return False
    is_in_prompt = edit.cause.kind == "setting" or edit.cause.part_kind in INSTRUCTION_KINDS
    return is_in_prompt and _get_prompt_key(call.after.call) in measured_prompts


def _check_unmeasured_prompt_edits(
    edits: Sequence[tuple[str, Edit]], change: FeatureChange
) -> Iterator[Finding]:
    """Yield stale-recording and prompt-edited findings, for edits that no response reflects."""
    for finding, drives_output in (
        (Finding("stale-recording", "stale"), True),
        (Finding("prompt-edited", "edited"), False),
    ):
        found = [
            (test, e) for test, e in edits if e.is_unmeasured and e.drives_output == drives_output
        ]
        subjects = {edit.cause[:2] for _, edit in found}
        if found:
            causes = tuple(cause for cause in change.causes if cause[:2] in subjects)
            yield finding._replace(tests=tuple(dict(found)), causes=causes)


def _check_random_miss_unmetered_and_stale_calls(
    comparison: FeatureComparison,
) -> Iterator[Finding]:
    """Yield findings for random cache misses, new calls without usage, and new estimates."""
    if misses := comparison.random_misses:
        tests = tuple(dict.fromkeys(misses))
        yield Finding("cache-collapse", "random-misses", "warn", tests=tests, after=len(misses))
    counts, drifted = {}, []
    for node_id, *_, call_pairs, _ in (run.pair for run in comparison.runs):
        sides = zip(*call_pairs, strict=True)
        counts[node_id] = [
            sum(c.sample_share for c in side if c and c.lacks_usage) for side in sides
        ]
        # A call that was saved as counts alone stores only whether it differs from its recording.
        if any(old and new and new.estimated and not old.estimated for old, new in call_pairs):
            drifted.append(node_id)
    before, after = map(sum, zip(*counts.values(), strict=True))
    if after > math.ceil(before):
        tests = tuple(test for test, (old, new) in counts.items() if new > old)
        yield Finding("unmetered", "unmetered", tests=tests, before=before, after=after)
    if drifted:
        yield Finding("stale-recording", "stale", tests=tuple(drifted))
