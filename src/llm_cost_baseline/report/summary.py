"""A report's sections and headline, shared by the terminal and Markdown renderers."""

from llm_cost_baseline.records.verdict import Finding, Verdict
from llm_cost_baseline.report import notes
from llm_cost_baseline.report.costs import (
    get_cost,
)
from llm_cost_baseline.report.escaping import (
    mark_as_literal,
    render_plain_text,
)
from llm_cost_baseline.report.section import (
    INPUT_ONLY,
    RULE_PHRASES,
    Section,
    describe_direction,
    describe_unmeasured_output,
    format_parenthetical,
    has_cost_or_count_change,
)
from llm_cost_baseline.report.tables import sum_billed_totals
from llm_cost_baseline.util.formatting import format_quantity

ACCEPTED_HEADING = "Accepted in this pull request"
_INCOMPLETE = "check incomplete"
_NO_CALLS = "no model call was seen."


class Summary:
    """The sections, headline and notes of the report for one verdict."""

    def __init__(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._has_no_calls = verdict.mode != "diff" and not verdict.features
        findings = tuple(f for f in verdict.findings if not notes.is_footnote_finding(f, verdict))
        if (
            self._has_no_calls
            and verdict.mode != "check"
            and not (findings or verdict.is_incomplete)
        ):
            findings = (Finding("calls-vanished", "no-calls", severity="warn"),)
        # An unchanged feature's cost is needed only in a total, or if it violates its budget.
        has_total = len(verdict.changes) > 1 or verdict.accepted_changes
        changes = verdict.list_all_changes() if has_total or verdict.failures else verdict.changes
        self.current = Section(changes, findings)
        accepted = {change.feature for change in verdict.accepted_changes}
        unchanged = [
            change._replace(changed=False)
            for change in changes
            if accepted and change.feature not in accepted and change.before
        ]
        self.accepted = Section([*verdict.accepted_changes, *unchanged])

    def build_headline(self) -> tuple[str, str]:
        """Return the headline as `(outcome, detail)`."""
        verdict = self._verdict
        outcome, detail = self._describe_outcome()
        warnings = [fact for group in self.current.groups for fact in group.iter_finding_messages()]
        if warnings and not verdict.failures and not self._has_no_calls:
            detail += f" {format_quantity(len(warnings), 'warning')}."
        if verdict.failed_tests:
            failed = format_quantity(len(verdict.failed_tests), "baseline test")
            prefix = "" if outcome == _INCOMPLETE else "The result is incomplete: "
            detail += f" {prefix}{failed} failed."
        return f"LLM cost {outcome}:", detail

    def _describe_outcome(self) -> tuple[str, str]:
        verdict = self._verdict
        if verdict.mode == "measure":
            return "measured", self._describe_measured_cost()
        if verdict.mode == "update":
            fallback = "no cost changed." if verdict.is_baseline_changed else "nothing changed."
            fallback = _NO_CALLS if self._has_no_calls else fallback
            detail = self.current.describe_changes() or fallback
            if verdict.is_incomplete:
                return "update incomplete", f"{detail} Only the tests that passed were merged."
            if (self._has_no_calls or verdict.failed_tests) and not verdict.is_baseline_changed:
                return "baseline unchanged", detail
            return "baseline updated", detail
        if verdict.mode == "diff":
            return "diff", self.current.describe_changes() or "the baselines cost the same."
        if verdict.failures:
            return "check failed", self._describe_failure()
        if verdict.failed_tests:
            return _INCOMPLETE, "no rule failed in the tests that passed."
        if not (verdict.unchanged_features or any(change.before for change in verdict.changes)):
            return "check skipped", "no selected test was compared with the baseline."
        if increase := self.accepted.format_increase():
            accepted = self.accepted.describe_changes(include_monthly=False)
            return f"up {increase}", f"{accepted} The new baseline accepts it, so the check passed."
        if accepted := self.accepted.describe_changes():
            return "check passed", f"in the new baseline, {accepted}"
        is_more_expensive = any(
            describe_direction(change) == "costs more" for change in self.current.production_changes
        )
        qualifier = " within the limits" if is_more_expensive else ""
        return "check passed", self.current.describe_changes(
            qualifier
        ) or self._describe_no_change()

    def _describe_measured_cost(self) -> str:
        features = self._verdict.features
        if self._has_no_calls:
            return _NO_CALLS
        total = sum_billed_totals(features)
        feature_count = sum(not cost.test_only for cost in features.values())
        cost = get_cost(total).sentence_text + format_parenthetical(
            "estimated" if total.estimated else "", describe_unmeasured_output(total)
        )
        return (
            f"{format_quantity(total.calls, 'call')} in "
            f"{format_quantity(feature_count, 'feature')}, cost {cost}."
        )

    def _describe_failure(self) -> str:
        section = self.current
        failed_features = [feature for feature in section.failures if feature]
        first_failure = next(iter(section.failures.values()))
        if first_failure.kind == "no-calls":
            return _NO_CALLS
        subject = mark_as_literal(first_failure.feature) if first_failure.feature else "the session"
        sentence = f"{subject} {RULE_PHRASES.get(first_failure.rule, 'violated a rule')}"
        if first_failure.feature in self._verdict.features_with_only_test_edits:
            sentence += " after a change to its tests"
        if other_count := len(set(failed_features) - {first_failure.feature}):
            sentence += f", and {format_quantity(other_count, 'more feature')} failed"
            failed_groups = [group for group in section.groups if group.has_failure]
            if len(failed_groups) == 1 and failed_groups[0].cause:
                sentence = (
                    f"{format_quantity(len(failed_features), 'feature')} failed from one cause"
                )
        # A saving in another feature must not hide the failure's amount.
        section = Section([c for c in section.changes if c.feature in failed_features])
        if section.total:
            return f"{sentence}. Together, {section.format_costs()}."
        if [change.feature for change in section.production_changes] == [first_failure.feature]:
            return f"{sentence}, {section.format_costs()}."
        return f"{sentence}."

    def _describe_no_change(self) -> str:
        changes, unchanged = self._verdict.changes, self._verdict.unchanged_features
        is_exact = all(
            get_cost(change.before).usd == get_cost(change.after).usd for change in changes
        )
        output_notes = {
            describe_unmeasured_output(change.before, change.after) for change in changes
        }
        output_notes |= {INPUT_ONLY * is_input_only for is_input_only in unchanged.values()}
        suffix = format_parenthetical(INPUT_ONLY) if output_notes == {INPUT_ONLY} else ""
        qualifier = "" if is_exact else "significant "
        features = format_quantity(len(changes) + len(unchanged), "feature")
        return f"no {qualifier}change in {features}{suffix}."

    @property
    def needs_pull_request_comment(self) -> bool:
        """Whether the verdict warrants a new pull request comment. Most warnings do not."""
        verdict = self._verdict
        has_change = (
            any(map(has_cost_or_count_change, self.current.changes)) or self.accepted.changes
        )
        is_outdated = any(finding.rule == "baseline-outdated" for finding in verdict.findings)
        return verdict.mode == "measure" or not verdict.passed or bool(has_change) or is_outdated

    def shows_tables(self, section: Section) -> bool:
        """Return whether `section` has tables. A pass has them only for an accepted increase."""
        if not self._verdict.is_passed_check:
            return bool(section.changes)
        return section is self.accepted and bool(section.format_increase())

    @property
    def has_accepted_section(self) -> bool:
        return bool(self.accepted.groups) or self.shows_tables(self.accepted)

    def build_notes(self) -> list[str]:
        return notes.build_notes(self._verdict, [*self.current.changes, *self.accepted.changes])

    def build_footnote(self) -> str:
        return notes.build_footnote(self._verdict, [*self.current.changes, *self.accepted.changes])


def format_one_line_summary(verdict: Verdict) -> str:
    """Return the headline of `verdict` and its main cause as one plain-text line."""
    summary = Summary(verdict)
    is_accepted = summary.accepted.changes and not verdict.failures
    groups = (summary.accepted if is_accepted else summary.current).groups
    cause = f" Cause: {groups[0].title}." if groups and groups[0].title else ""
    return render_plain_text(" ".join(summary.build_headline()) + cause)
