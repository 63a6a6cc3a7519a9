"""The severities of all rules, and the rules that need more than a feature's two sides."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from llm_cost_baseline.gate.budgets import (
    check_feature_budgets,
    check_project_budget,
    check_unused_settings,
)
from llm_cost_baseline.gate.causes import merge_causes
from llm_cost_baseline.gate.defects import find_defects
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.totals import STEADY, compute_totals
from llm_cost_baseline.records.verdict import Finding, Severity

# A saving below this fraction of the feature's cost is not reported.
WASTE_SHARE = Decimal("0.05")
# A prefix below this fraction of the cache minimum saves too little to be worth extending.
_MIN_PREFIX_FRACTION = 0.4


def apply_rules(context: GateContext, allow_partial: bool) -> Iterator[Finding]:
    """Yield the findings of all rules for a session that is checked against a baseline."""
    yield from _assign_severities(context, "", _check_missing_tests(context, allow_partial))
    yield from _check_settings(context, "fail")
    for feature in sorted(context.unchanged_features):
        yield from _assign_severities(context, feature, check_feature_budgets(context, feature))
    for feature in context.changed_features:
        result = context.results.get(feature)
        findings = list(result.findings if result else _check_new_feature(context, feature))
        findings += _check_lost_and_refused_calls(context, feature)
        findings += _check_renamed_feature(context, feature)
        if feature in context.costs:
            reported = {cause[:2] for finding in findings for cause in finding.causes}
            findings += (
                *_check_unpriced_models(context, feature),
                *check_feature_budgets(context, feature),
            )
            waste = _check_cache_waste(context, feature, only_new=True)
            findings += [finding for finding in waste if finding.causes[0][:2] not in reported]
        yield from _assign_severities(context, feature, findings)


def apply_advisory_rules(context: GateContext, *, check_drift: bool) -> Iterator[Finding]:
    """Yield the findings that need no baseline, all as warnings."""
    if not context.costs and context.session.has_unfiltered_session and not context.session.failed:
        yield from _assign_severities(context, "", [Finding("calls-vanished", "no-calls", "warn")])
    yield from _check_settings(context, "warn")
    for feature in context.costs:
        # The rule compares the feature with its baseline, which nothing else here needs.
        cost = context.costs[feature]
        is_priced = not (cost.billed.unpriced or cost.steady.unpriced or cost.expected.unpriced)
        findings = [] if is_priced else list(_check_unpriced_models(context, feature))
        findings += check_feature_budgets(context, feature)
        findings += _check_cache_waste(context, feature, only_new=False)
        drifted = [
            run.pair.node_id
            for run in (context.runs[feature] if check_drift else ())
            if any(call.call.differs_from_billed_request or call.call.refused for call in run.calls)
        ]
        findings += [Finding("stale-recording", "drifted", tests=tuple(drifted))] if drifted else []
        yield from _assign_severities(
            context, feature, (f._replace(severity="warn") for f in findings)
        )


def _assign_severities(
    context: GateContext, feature: str, findings: Iterable[Finding]
) -> Iterator[Finding]:
    """Yield the enabled `findings` with their configured severity. A warning stays a warning."""
    for finding in findings:
        limits = context.settings.get_feature_limits(feature)
        if (severity := limits.rules[finding.rule]) != "off":
            severity = "warn" if finding.severity == "warn" or limits.test_only else severity
            tests = finding.tests or tuple(p.node_id for p in context.pairs.get(feature, ()))
            yield finding._replace(severity=severity, feature=feature, tests=tests)


def _check_settings(context: GateContext, max_severity: Severity) -> Iterator[Finding]:
    for finding in (*check_unused_settings(context), *check_project_budget(context)):
        severity = max_severity if finding.severity == "fail" else finding.severity
        yield from _assign_severities(
            context, finding.feature, [finding._replace(severity=severity)]
        )


def _check_lost_and_refused_calls(context: GateContext, feature: str) -> Iterator[Finding]:
    pairs = [run.pair for run in context.runs[feature] if context.has_passed(run.pair.node_id)]
    samples = context.session.samples
    if silent := tuple(p.node_id for p in pairs if not any(s.calls for s in samples[p.node_id])):
        # In a subset, the calls may have moved to a test that did not run.
        yield Finding(
            "calls-vanished",
            "silent",
            "warn" if context.has_unselected_baseline_tests else "fail",
            tests=silent,
        )
    refused = [
        pair.node_id
        for pair in pairs
        for before, after in pair.call_pairs
        if after and after.refused and not (before and before.refused)
    ]
    if refused:
        yield Finding(
            "stale-recording", "refused", tests=tuple(dict.fromkeys(refused)), after=len(refused)
        )


def _check_unpriced_models(context: GateContext, feature: str) -> Iterator[Finding]:
    comparison = context.comparisons.get(feature)
    new = comparison.after.unpriced - comparison.before.unpriced if comparison else frozenset()
    for run in context.get_baseline_runs(feature).values() if new else ():
        new -= compute_totals(
            context.get_model(feature).simulate_calls(run.calls), context.rate_card, STEADY
        ).unpriced
    if new:
        yield Finding("unpriced", "no-rate", subject=", ".join(sorted(new)))
    if known := context.costs[feature].steady.unpriced - new:
        yield Finding("unpriced", "counts-only", "warn", subject=", ".join(sorted(known)))


def _check_cache_waste(context: GateContext, feature: str, *, only_new: bool) -> Iterator[Finding]:
    cost, rate_card = context.costs[feature], context.rate_card
    defects = [
        (pair.node_id, cause)
        for pair, calls in context.runs[feature]
        if not only_new or (pair.before is None and context.has_passed(pair.node_id))
        for cause, _ in find_defects(calls, rate_card, cost.monthly_runs)
    ]
    if only_new and feature in context.results:
        defects += context.results[feature].new_defects
    causes = merge_causes((cause for _, cause in defects), cost.run_count)
    for cause in {cause.kind: cause for cause in reversed(causes)}.values():
        if not cause.usd or cause.usd <= WASTE_SHARE * cost.expected.priced_usd / cost.run_count:
            continue
        if cause.kind == "short" and int(cause.after) < _MIN_PREFIX_FRACTION * int(cause.before):
            continue
        # A write that nothing in the suite would read may not be read in production either.
        if cause.kind != "unmarked" or context.cache_miss_counts_by_part[cause.digest] > 1:
            tests = tuple(test for test, defect in defects if defect.kind == cause.kind)
            yield Finding("cache-waste", "waste", tests=tests, after=cause.usd, causes=(cause,))


def _check_renamed_feature(context: GateContext, feature: str) -> Iterator[Finding]:
    """Yield a finding if the baseline has the calls of a named `feature` under another name."""
    comparison = context.comparisons.get(feature)
    # A default feature has its test's name, and a renamed test needs no update.
    is_new_name = not context.get_baseline_runs(feature) and "::" not in feature
    has_lost_name = any(name not in context.runs for name in context.baseline.features)
    if is_new_name and has_lost_name and comparison and any(c.before for c in comparison.calls):
        yield Finding("baseline-outdated", "renamed")


def _check_new_feature(context: GateContext, feature: str) -> Iterator[Finding]:
    node_ids = (run.pair.node_id for run in context.runs[feature])
    if tests := tuple(filter(context.has_passed, node_ids)):
        is_known = context.get_baseline_runs(feature)
        yield Finding("new-feature", "new-tests" if is_known else "new-feature", tests=tests)


def _check_missing_tests(context: GateContext, allow_partial: bool) -> Iterator[Finding]:
    """Yield findings if the session measured less than the baseline, so that it cannot pass."""
    session, get_tests, rule = (
        context.session,
        context.matching.get_tests_with_status,
        "calls-vanished",
    )
    if crashed := [worker for each in session.session_results for worker in each.crashed_workers]:
        yield Finding(rule, "crashed", subject=", ".join(crashed))
    if get_tests("absent") and not allow_partial:
        yield Finding(rule, "shard-missing", tests=get_tests("absent"))
    elif context.unchanged_features or context.comparisons or get_tests("failed"):
        return
    elif skipped := get_tests("skipped"):
        yield Finding(rule, "all-skipped", tests=skipped)
    elif allow_partial and not session.has_unfiltered_session and get_tests("absent", "unused"):
        return  # A subset does not fail because the baseline's tests were not selected.
    elif context.costs:
        yield Finding(rule, "none-matched")
    elif not session.failed:
        yield Finding(rule, "no-calls")
