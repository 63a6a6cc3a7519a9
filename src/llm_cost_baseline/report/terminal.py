"""The report for a terminal or a CI log. It is the only report that may quote prompt text."""

from os.path import commonprefix

from llm_cost_baseline.records.verdict import Cause, Verdict
from llm_cost_baseline.report.causes import CauseGroup, split_shown_and_omitted_groups
from llm_cost_baseline.report.console import BOLD, DIM, GREEN, RED, YELLOW, Console
from llm_cost_baseline.report.escaping import escape_log_line, mark_as_literal
from llm_cost_baseline.report.section import (
    Section,
    describe_omitted_groups,
    has_cost_or_count_change,
)
from llm_cost_baseline.report.suggestions import suggest_commands
from llm_cost_baseline.report.summary import ACCEPTED_HEADING, Summary
from llm_cost_baseline.report.tables import (
    build_category_table,
    build_feature_table,
    build_usage_table,
)

MAX_CAUSES = 20
MAX_ROWS = 15
MAX_MEASURED_ROWS = 30
# With more changed features than this, their categories are summed into one table.
MAX_CATEGORY_TABLES = 3
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 28, 40


def render_report(verdict: Verdict, *, width: int, colour: bool) -> str:
    """Render `verdict` as text wrapped to `width`, with ANSI styles if `colour` is true."""
    console, summary = Console(width, colour), Summary(verdict)
    console.add_paragraph(" ".join(summary.build_headline()), _get_headline_style(verdict, summary))
    if verdict.mode == "measure" and verdict.features:
        console.add_blank_line()
        console.add_table(build_usage_table(verdict.features, MAX_MEASURED_ROWS))
    _add_section(console, summary.current, summary)
    if summary.has_accepted_section:
        console.add_blank_line()
        console.add_paragraph(ACCEPTED_HEADING, BOLD)
        _add_section(console, summary.accepted, summary)
    if summary.needs_pull_request_comment or summary.current.groups:
        console.add_blank_line()
    # These are the same in every session, so a check omits them.
    assumptions = () if verdict.mode == "check" else map(escape_log_line, verdict.assumptions)
    for note in (*summary.build_notes(), *assumptions):
        console.add_paragraph(note, hanging_indent=2)
    console.add_paragraph(summary.build_footnote(), DIM, hanging_indent=2)
    for introduction, command in suggest_commands(verdict):
        console.add_blank_line()
        console.add_paragraph(introduction)
        console.add_command(command)
    return console.get_text()


def _get_headline_style(verdict: Verdict, summary: Summary) -> str:
    if verdict.mode != "check":
        return BOLD
    if not verdict.passed:
        return RED
    return YELLOW if summary.accepted.format_increase() else GREEN


def _add_section(console: Console, section: Section, summary: Summary) -> None:
    groups, omitted_groups = split_shown_and_omitted_groups(section.groups, MAX_CAUSES)
    for group in groups:
        console.add_blank_line()
        _add_cause_group(console, group)
    if omitted_groups:
        console.add_blank_line()
        console.add_paragraph(describe_omitted_groups(omitted_groups))
    if summary.shows_tables(section):
        _add_tables(console, section)


def _add_tables(console: Console, section: Section) -> None:
    if len(section.changes) > 1:
        console.add_blank_line()
        console.add_table(build_feature_table(section.changes, MAX_ROWS, section.total))
    detailed_changes = list(filter(has_cost_or_count_change, section.changes))
    if section.total and (
        len(detailed_changes) > MAX_CATEGORY_TABLES or not any(c.before for c in detailed_changes)
    ):
        detailed_changes = [section.total]
    for change in detailed_changes[:MAX_CATEGORY_TABLES]:
        console.add_blank_line()
        console.add_paragraph(
            f"{mark_as_literal(change.feature or 'All features')} by category", BOLD
        )
        console.add_table(build_category_table(change), indent=2)


def _add_cause_group(console: Console, group: CauseGroup) -> None:
    console.add_paragraph(group.title, BOLD, hanging_indent=4)
    if group.cause and (excerpt := _extract_prompt_excerpt(group.cause)):
        console.add_paragraph(f"> {mark_as_literal(excerpt)}", DIM, indent=2)
    fix = f"Fix: {group.fix_text}" if group.fix_text else ""
    if group.title:
        console.add_paragraph(fix, indent=2, hanging_indent=2)
    for finding, message in group.iter_finding_messages():
        style = RED if finding.severity == "fail" else YELLOW
        console.add_labelled_paragraph(
            f"{finding.severity.upper()} {finding.rule}:", style, message
        )
    if not group.title:
        console.add_paragraph(fix, indent=2, hanging_indent=2)
    console.add_paragraph(group.affected_names_text, DIM, indent=2, hanging_indent=3)


def _extract_prompt_excerpt(cause: Cause) -> str:
    """Return the prompt text around the volatile value, or the first difference from its
    recording.
    """
    text, offset = cause.text, cause.value_offset
    if offset is None:
        if not (text and cause.before_text):
            return ""
        offset = len(commonprefix([text, cause.before_text]))  # noqa: RUF071 (text, not paths)
    start, end = max(offset - _CHARACTERS_BEFORE, 0), offset + _CHARACTERS_AFTER
    excerpt = " ".join(text[start:end].split())
    return ("..." if start else "") + excerpt + ("..." if end < len(text) else "")
