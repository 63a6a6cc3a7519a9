"""Attachment of source lines and call sites to the causes in a verdict."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from llm_cost_baseline.records.verdict import CallStack, Cause, Verdict
from llm_cost_baseline.sources.files import get_file_role
from llm_cost_baseline.util import git


def iter_causes(verdict: Verdict) -> Iterator[Cause]:
    for change in verdict.changes:
        yield from change.causes
    for finding in verdict.findings:
        yield from finding.causes


def locate_causes(
    verdict: Verdict,
    root: Path,
    base_commit: str | None,
    changed_files: Collection[str] | None,
    features: Collection[str] | None = None,
) -> Verdict:
    """Return `verdict` with the `source` of each cause that can be located under `root`.

    If the `changed_files` since `base_commit` are known, a difference from the baseline is located
    only in those, and a part's change only on an edited line. `features` defaults to all.
    """
    from llm_cost_baseline.report.source_locations import add_source_locations

    all_causes = list(dict.fromkeys(iter_causes(verdict)))
    # A fallback is no edit, and a call site locates a removed marker better than its text does.
    causes = [c for c in all_causes if not (c.source or c.trigger or c.call_stacks)]
    located = dict(zip(causes, add_source_locations(causes, root, base_commit), strict=True))
    if base_commit and changed_files is not None:
        sites = [site for cause in all_causes for stack in cause.call_stacks for site in stack]
        sites += [cause.source for cause in located.values() if cause.source]
        in_changed_files = {site for site in sites if _get_file(site) in changed_files}
        edited = _read_edited_lines(root, base_commit, map(_get_file, in_changed_files))
        for cause in (cause for change in verdict.changes for cause in change.causes):
            allowed = (
                edited if cause.kind == "part" or cause.detail == "input" else in_changed_files
            )
            if located.get(cause, cause).source not in allowed:
                located.pop(cause, None)
        is_test_change = set(map(get_file_role, changed_files)) - {"documentation"} == {"test"}
        for cause in (cause for cause in all_causes if cause.call_stacks):
            stacks = _narrow_stacks(cause.call_stacks, edited, in_changed_files)
            located[cause] = cause._replace(call_stacks=() if is_test_change else stacks)
    return verdict.map_causes(
        lambda name, cause: located.get(cause, cause) if not features or name in features else cause
    )


def _read_edited_lines(root: Path, base_commit: str, files: Iterable[str]) -> set[str]:
    """Return "file:line" for each line that is new since `base_commit`, or follows a deletion."""
    from llm_cost_baseline.sources.diffs import read_hunks

    with suppress(git.IncompleteCloneError):
        return {
            f"{hunk.file}:{line}"
            for hunk in read_hunks(root, sorted(set(files)), base_commit)
            for line in hunk.line_numbers or [hunk.line_numbers.start]
        }
    return set()


def _narrow_stacks(
    stacks: tuple[CallStack, ...], *site_sets: Collection[str]
) -> tuple[CallStack, ...]:
    """Return the frames of `stacks` in the first of `site_sets` that has any, or else all."""
    for sites in site_sets:
        narrowed = (tuple(site for site in stack if site in sites) for stack in stacks)
        if selected := tuple(filter(None, narrowed)):
            return selected
    return stacks


def _get_file(site: str) -> str:
    return site.rpartition(":")[0]
