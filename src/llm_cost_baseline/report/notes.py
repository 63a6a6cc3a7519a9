"""The notes and the footnote below a report's causes.

`changes` are the features that the report shows.
"""

from collections.abc import Iterator, Sequence

from llm_cost_baseline.records.simulation import DEFAULT_RESPONSE_NOTICE
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.records.verdict import FeatureChange, Finding, Verdict
from llm_cost_baseline.report.costs import (
    ESTIMATE_PREFIX,
    LOWER_BOUND_PREFIX,
    Cost,
    describe_monthly_rebases,
    get_cost,
)
from llm_cost_baseline.report.escaping import (
    MAX_MESSAGE_LENGTH,
    escape_log_line,
    format_name_list,
    mark_as_literal,
    truncate_middle,
)
from llm_cost_baseline.report.findings import format_finding_observation
from llm_cost_baseline.util.formatting import format_percent, format_quantity

# These describe the project and not the branch, so they would recur in every pull request.
_PERSISTENT_WARNING_KINDS = (
    "counts-only",
    "empty-pattern",
    "unused-feature",
    "lower-bound",
    "no-volume",
)
_MAX_FOOTNOTE_FINDINGS = 5


def is_footnote_finding(finding: Finding, verdict: Verdict) -> bool:
    """Return whether `finding` is stated in the footnote, instead of as a warning."""
    return verdict.is_passed_check and finding.kind in _PERSISTENT_WARNING_KINDS


def build_notes(verdict: Verdict, changes: Sequence[FeatureChange]) -> list[str]:
    """Return notes on excluded tests, missing data and noise, then the verdict's notices."""
    notices = [
        escape_log_line(truncate_middle(notice, MAX_MESSAGE_LENGTH))
        for notice in verdict.notices
        if not notice.startswith(DEFAULT_RESPONSE_NOTICE)
    ]
    return [
        *_iter_branch_notes(verdict),
        *_iter_replaced_test_notes(verdict),
        *_iter_excluded_test_notes(verdict),
        *describe_monthly_rebases([*verdict.changes, *verdict.accepted_changes]),
        *_iter_missing_data_notes(verdict, changes),
        *_iter_default_response_notes(verdict),
        *_iter_noise_notes(verdict),
        *notices,
    ]


def _iter_branch_notes(verdict: Verdict) -> Iterator[str]:
    if features := verdict.features_with_only_test_edits:
        yield (
            f"For {format_name_list(features)}, this branch changes only tests, so it does not "
            "change production's cost."
        )
    if features := verdict.features_failing_with_inherited:
        yield (
            f"The failure of {format_name_list(features)} includes changes that "
            f"{mark_as_literal(verdict.base_name)} already has. They count until the baseline is "
            "updated."
        )
    if features := verdict.features_edited_on_both_sides:
        causes = (c for each in verdict.changes if each.feature in features for c in each.causes)
        risk = ", and may hide an increase" * any((cause.usd or 0) < 0 for cause in causes)
        yield (
            f"{mark_as_literal(verdict.base_name)} also edited the code of "
            f"{format_name_list(features)} after the baseline, so that change may be inherited"
            f"{risk}."
        )
    if features := verdict.features_with_untraced_savings:
        yield (
            f"A saving in {format_name_list(features)} is not counted, because "
            f"{mark_as_literal(verdict.base_name)} also edited that code after the baseline, and "
            "may have made it."
        )
    if verdict.inherited_names:
        yield (
            f"Changes inherited from {mark_as_literal(verdict.base_name)}, which the baseline "
            f"lacks: {format_name_list(verdict.inherited_names)}"
        )


def _iter_replaced_test_notes(verdict: Verdict) -> Iterator[str]:
    failing_tests = {test for finding in verdict.failures for test in finding.tests}
    # A test that only moved to another file has the name that the report shows.
    renamed = [
        new
        for new, old in verdict.replaced_tests.items()
        if new.rpartition("::")[2] != old.rpartition("::")[2]
    ]
    if tests := sorted(failing_tests.intersection(renamed)):
        replaced = [verdict.replaced_tests[test] for test in tests]
        yield (
            f"{format_name_list(tests)} {'is' if len(tests) == 1 else 'are'} new, and compared "
            f"with the removed {format_name_list(replaced)}."
        )


def _iter_excluded_test_notes(verdict: Verdict) -> Iterator[str]:
    # In a baseline that has just been written, every test of a new feature is new.
    is_first_baseline = verdict.mode != "check" and not any(
        change.before for change in verdict.changes
    )
    for tests, noun, suffix in (
        (verdict.failed_tests, "baseline test", " failed, so the result is incomplete"),
        (
            () if is_first_baseline else verdict.new_tests,
            "new test",
            _get_new_test_suffix(verdict),
        ),
        (verdict.removed_tests, "removed test", ""),
    ):
        if tests:
            yield f"{format_quantity(len(tests), noun)}{suffix}: {format_name_list(tests)}"


def _iter_default_response_notes(verdict: Verdict) -> Iterator[str]:
    tests = sorted(
        notice.removeprefix(DEFAULT_RESPONSE_NOTICE)
        for notice in verdict.notices
        if notice.startswith(DEFAULT_RESPONSE_NOTICE)
    )
    if verdict.mode == "check":
        # The update that stored any other test has already reported it.
        warned_tests = (test for finding in verdict.findings for test in finding.tests)
        tests = sorted({*verdict.new_tests, *warned_tests}.intersection(tests))
    if tests:
        yield (
            f"{format_quantity(len(tests), 'test')} ended on llm_simulator's default response, "
            f"so later calls may be missing: {format_name_list(tests)}"
        )


def _get_new_test_suffix(verdict: Verdict) -> str:
    return ", not compared" if verdict.mode == "check" else ""


def _iter_missing_data_notes(verdict: Verdict, changes: Sequence[FeatureChange]) -> Iterator[str]:
    sides = _list_shown_totals(verdict, changes)
    features = {feature: None for feature, side in sides if side.input_only}
    # The headline of a pass already says that only the input was compared.
    if features and not verdict.is_passed_check:
        has_batches = not features.keys().isdisjoint(verdict.batch_features)
        calls = "mocked calls or unfetched batches" if has_batches else "mocked calls"
        yield f"Output not measured for {calls}: {format_name_list(features)}"
    bound = f"so the cost is unknown or a lower bound ({LOWER_BOUND_PREFIX})"
    if unpriced := {model for _, side in sides for model in side.unpriced}:
        yield f"Unpriced, {bound}: {format_name_list(sorted(unpriced))}"
    if unmetered := {feature: None for feature, side in sides if side.calls_without_usage}:
        yield f"Calls without usage, {bound}: {format_name_list(unmetered)}"


def _list_shown_totals(
    verdict: Verdict, changes: Sequence[FeatureChange]
) -> list[tuple[str, Totals]]:
    if verdict.mode == "measure":
        return [(feature, cost.billed) for feature, cost in verdict.features.items()]
    return [
        (change.feature, side)
        for change in changes
        for side in (change.before, change.after)
        if side
    ]


def _iter_noise_notes(verdict: Verdict) -> Iterator[str]:
    sampled = [
        change for change in verdict.changes if change.changed and change.detectable_increase
    ]
    if sampled and verdict.mode != "check":
        noisiest = max(sampled, key=lambda change: change.detectable_increase or 0)
        yield (
            f"With {format_quantity(noisiest.sample_count, 'sample')}, "
            "output must increase by about "
            f"{format_percent(noisiest.detectable_increase or 0)} to exceed the noise in "
            f"{mark_as_literal(noisiest.feature)}"
            f"{', and by less elsewhere' if len(sampled) > 1 else ''}."
        )


def build_footnote(verdict: Verdict, changes: Sequence[FeatureChange]) -> str:
    """Return the footnote: tests not run, the cost of live calls and the price list version."""
    findings = (finding for finding in verdict.findings if is_footnote_finding(finding, verdict))
    observations = dict.fromkeys(map(format_finding_observation, findings))
    sentences = [text[0].upper() + text[1:] for text in observations][:_MAX_FOOTNOTE_FINDINGS]
    if verdict.not_run_tests:
        sentences.append(f"{format_quantity(len(verdict.not_run_tests), 'baseline test')} not run.")
    if any(side.estimated for _, side in _list_shown_totals(verdict, changes)):
        sentences.append(
            f"{ESTIMATE_PREFIX} is estimated from the request, with no new billed usage."
        )
    if verdict.live_calls:
        # Live calls with a total of zero had no rate or no usage.
        billed = (get_cost(cost.billed) for cost in verdict.features.values())
        is_complete = verdict.spent_usd > 0 and all(cost.is_complete for cost in billed)
        live_cost = Cost(verdict.spent_usd, is_complete).sentence_text
        sentences.append(
            f"Cost of this session: {live_cost} "
            f"({format_quantity(verdict.live_calls, 'live call')})."
        )
    elif verdict.features and verdict.mode != "check":
        sentences.append("Cost of this session: none (no live calls).")
    if verdict.baseline_name and verdict.mode == "update":
        sentences.append(f"Baseline: {mark_as_literal(verdict.baseline_name)}.")
    prices = escape_log_line(
        truncate_middle(f"{verdict.prices_version}, as of {verdict.prices_date}", 200)
    )
    return " ".join([*sentences, f"Prices: {prices}."])
