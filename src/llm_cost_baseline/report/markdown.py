"""The Markdown report for a pull request comment, job summary or file. It has no prompt text."""

from collections.abc import Iterator, Sequence

from llm_cost_baseline.records.verdict import FeatureChange, Verdict
from llm_cost_baseline.report.causes import CauseGroup, split_shown_and_omitted_groups
from llm_cost_baseline.report.escaping import (
    render_bullet_list,
    render_html_code,
    render_markdown_text,
    render_shell_block,
)
from llm_cost_baseline.report.section import Section, describe_omitted_groups
from llm_cost_baseline.report.suggestions import suggest_commands
from llm_cost_baseline.report.summary import ACCEPTED_HEADING, Summary
from llm_cost_baseline.report.tables import (
    Table,
    build_category_table,
    build_feature_table,
    build_usage_table,
)

# GitHub rejects a comment over 65,536 characters. This leaves space for the comment's marker.
MAX_BYTES = 63_000
MAX_COMMAND_BYTES = 16_000
# The features that get a row, in a comment and in a job summary. A summary may hold 1 MiB.
COMMENT_ROWS, SUMMARY_ROWS = 12, 500
_MAX_SUMMARY_BYTES = 900_000
_ROWS_PER_CATEGORY_TABLE = 4


def render_report(verdict: Verdict, *, is_job_summary: bool = False) -> str:
    """Render `verdict` as Markdown, omitting rows until it fits GitHub's size limit.

    `is_job_summary` selects the job summary's higher limits instead of a comment's.
    """
    summary = Summary(verdict)
    max_rows, max_bytes = (
        (SUMMARY_ROWS, _MAX_SUMMARY_BYTES) if is_job_summary else (COMMENT_ROWS, MAX_BYTES)
    )
    while True:
        report = "\n\n".join(filter(None, _iter_report_blocks(verdict, summary, max_rows))) + "\n"
        # Only extremely long names make a report exceed the limit.
        if len(report.encode()) <= max_bytes or not max_rows:
            return report
        max_rows //= 2


def _iter_report_blocks(verdict: Verdict, summary: Summary, max_rows: int) -> Iterator[str]:
    outcome, detail = summary.build_headline()
    yield f"**{render_markdown_text(outcome)}** {render_markdown_text(detail)}"
    if verdict.mode == "measure" and verdict.features:
        yield _render_table(build_usage_table(verdict.features, 2 * max_rows))
    yield from _iter_section_blocks(summary.current, summary, max_rows)
    if summary.has_accepted_section:
        yield f"#### {ACCEPTED_HEADING}"
        yield from _iter_section_blocks(summary.accepted, summary, max_rows)
    yield render_bullet_list(map(render_markdown_text, summary.build_notes()[:max_rows]))
    for introduction, command in suggest_commands(verdict):
        block = render_shell_block(command)
        is_too_long = len(block.encode()) > MAX_COMMAND_BYTES
        yield introduction
        yield "The command is in the test run's log." if is_too_long else block
    yield f"<sub>{render_markdown_text(summary.build_footnote())}</sub>"


def _iter_section_blocks(section: Section, summary: Summary, max_rows: int) -> Iterator[str]:
    groups, omitted_groups = split_shown_and_omitted_groups(section.groups, max_rows)
    yield from map(_render_cause_group, groups)
    if omitted_groups:
        yield describe_omitted_groups(omitted_groups)
    if not summary.shows_tables(section):
        return
    yield _render_table(
        build_feature_table(section.changes, max_rows, section.total),
        [*_iter_cause_cells(section, max_rows)],
    )
    detailed_changes = section.changes[: max_rows // _ROWS_PER_CATEGORY_TABLE + len(groups) // 2]
    is_truncated = len(detailed_changes) < len(section.changes)
    if section.total and is_truncated:
        yield _render_category_details(
            "All features", section.total, is_expanded=bool(section.failures)
        )
    for change in detailed_changes:
        is_open = change.feature in section.failures and not is_truncated
        yield _render_category_details(
            render_html_code(change.feature), change, is_expanded=is_open
        )


def _iter_cause_cells(section: Section, max_rows: int) -> Iterator[str]:
    """Yield the "Why" cell for each row of the feature table."""
    previous_text = ""
    for change in section.changes[:max_rows]:
        cause_text = section.summarize_main_cause(change)
        is_repeat = cause_text == previous_text and change.causes
        yield "**Failed:** " * (change.feature in section.failures) + (
            "as above" if is_repeat else render_markdown_text(cause_text)
        )
        previous_text = cause_text
    if failed_count := sum(
        change.feature in section.failures for change in section.changes[max_rows:]
    ):
        yield f"**{failed_count:,} failed**"


def _render_cause_group(group: CauseGroup) -> str:
    items = [
        f"{'Fails' if finding.severity == 'fail' else 'Warning'} `{finding.rule}`: "
        + render_markdown_text(message)
        for finding, message in group.iter_finding_messages()
    ]
    lines = items
    if group.cause:
        amount = f", **{group.amount_text}**" if group.amount_text else ""
        lines = [f"**Cause:** {render_markdown_text(group.description)}{amount}"]
    if group.fix_text:
        lines.append(f"**Fix:** {render_markdown_text(group.fix_text)}")
    blocks = ["<br>".join(lines), render_bullet_list(items) if group.cause else ""]
    scope = (
        f"<br>Seen {render_markdown_text(group.affected_names_text)}"
        if group.affected_names_text
        else ""
    )
    return "\n\n".join(filter(None, blocks)) + scope


def _render_category_details(title: str, change: FeatureChange, *, is_expanded: bool) -> str:
    opening_tag = f"<details{' open' if is_expanded else ''}><summary>{title} by category</summary>"
    return "\n\n".join([opening_tag, _render_table(build_category_table(change)), "</details>"])


def _render_table(table: Table, cause_cells: Sequence[str] = ()) -> str:
    """Render `table`, with the Markdown `cause_cells` as a last column that starts at the top."""
    header, alignments = [*table.header], [":--", *["--:"] * (len(table.header) - 1)]
    body = [[*map(render_markdown_text, row)] for row in table.rows]
    body += [[f"**{label}**", *map(render_markdown_text, cells)] for label, *cells in table.footer]
    if cause_cells:
        header.append("Why")
        alignments.append(":--")
        for index, row in enumerate(body):
            row.append(cause_cells[index] if index < len(cause_cells) else "")
    lines = (
        " | ".join(cell.replace("|", "\\|") for cell in row) for row in (header, alignments, *body)
    )
    return "\n".join(f"| {line} |" for line in lines)
