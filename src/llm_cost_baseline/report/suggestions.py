"""The shell commands that a report suggests, each with the effect that it has."""

from llm_cost_baseline.records.verdict import Finding, Verdict

# An update would not fix these failures, or would hide missing calls.
_KINDS_NOT_FIXED_BY_UPDATE = {"not-covered", "no-calls", "crashed", "shard-missing", "all-skipped"}


def suggest_commands(verdict: Verdict) -> list[tuple[str, str]]:
    """Return `(introduction, command)` for each shell command that resolves `verdict`."""
    suggestions = [
        ("To measure the changed requests, record them again:", verdict.rerecord_command),
        (_introduce_update_command(verdict), verdict.accept_command),
    ]
    return [suggestion for suggestion in suggestions if all(suggestion)]


def is_fixed_by_update(finding: Finding) -> bool:
    """Return whether updating the baseline removes `finding`. A budget ignores the baseline."""
    return finding.rule != "budget" and finding.kind not in _KINDS_NOT_FIXED_BY_UPDATE


def _introduce_update_command(verdict: Verdict) -> str:
    """Return what updating the baseline would do, or "" if there is no reason to update it."""
    if verdict.failures:
        if not any(map(is_fixed_by_update, verdict.failures)):
            return ""
        remaining_rules = {f.rule: None for f in verdict.failures if not is_fixed_by_update(f)}
        caveat = f" ({', '.join(remaining_rules)} will still fail)" if remaining_rules else ""
        return f"If the change is intended, accept it and commit the baseline{caveat}:"
    kinds = {finding.kind for finding in verdict.findings}
    is_needed_by_effect = {
        "keep the saving": "saving" in kinds,
        "store the new layout": "moved" in kinds,
        "store the new name": "renamed" in kinds,
        "gate the new tests": verdict.new_tests,
        "drop the removed tests": verdict.removed_tests,
    }
    effects = [effect for effect, is_needed in is_needed_by_effect.items() if is_needed]
    return f"To {' and '.join(effects)}, update the baseline and commit it:" if effects else ""
