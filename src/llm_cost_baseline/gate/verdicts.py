"""Construction of the `Verdict` for each mode, with sorted findings and changes."""

import logging
from collections.abc import Iterable, Iterator
from decimal import Decimal

from llm_cost_baseline.gate.call_context import add_call_context
from llm_cost_baseline.gate.feature_result import add_detectable_increase
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.rules import apply_advisory_rules, apply_rules
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.verdict import (
    Cause,
    FeatureChange,
    FeatureCost,
    Finding,
    Mode,
    Verdict,
)
from llm_cost_baseline.settings import DEFAULT_SEVERITY, Settings
from llm_cost_baseline.util.formatting import format_quantity

_log = logging.getLogger("llm_cost_baseline")
_RULE_ORDER = {rule: index for index, rule in enumerate(DEFAULT_SEVERITY)}


def build_measure_verdict(context: GateContext) -> Verdict:
    findings = apply_advisory_rules(context, check_drift=True)
    return _build_verdict(context, "measure", (), findings)._replace(new_tests=())


def build_check_verdict(context: GateContext, allow_partial: bool, update_command: str) -> Verdict:
    verdict = _build_verdict(
        context, "check", _iter_feature_changes(context), apply_rules(context, allow_partial)
    )

    def add_context(feature: str, cause: Cause) -> Cause:
        pairs = [pair for pair in context.pairs[feature] if pair.before is not None]
        return add_call_context(cause, pairs)

    accept_command = update_command + (" --llm-cost-prune" if verdict.removed_tests else "")
    verdict = verdict.map_causes(add_context)._replace(
        accept_command=accept_command, unchanged_features=_describe_unchanged_features(context)
    )
    pairs = (pair for run in context.matching.run_pairs for pair in run.call_pairs)
    if any(before and before.request_summary for before, _ in pairs):
        notice = f"The baseline has no request sizes yet. `{update_command}` adds them."
        return verdict._replace(notices=(*verdict.notices, notice))
    return verdict


def build_update_verdict(context: GateContext, updated: Baseline) -> Verdict:
    diff = build_diff_verdict(context.baseline, updated, context.settings, context.rate_card)
    verdict = _build_verdict(
        context, "update", diff.changes, apply_advisory_rules(context, check_drift=False)
    )
    notices = verdict.notices
    if unpruned_tests := set(verdict.removed_tests) - set(diff.removed_tests):
        description = format_quantity(len(unpruned_tests), "removed test")
        notices += (f"The baseline still holds {description}. --llm-cost-prune drops those.",)
    return verdict._replace(removed_tests=diff.removed_tests, notices=notices)


def compute_feature_costs(
    baseline: Baseline, settings: Settings, rate_card: RateCard
) -> dict[str, FeatureCost]:
    return dict(GateContext.from_baselines(Baseline(), baseline, settings, rate_card).costs)


def build_diff_verdict(
    before: Baseline, after: Baseline, settings: Settings, rate_card: RateCard
) -> Verdict:
    """Return the differences between the baselines `before` and `after`."""
    context = GateContext.from_baselines(before, after, settings, rate_card)
    removed = before.select_tests(set(context.matching.get_tests_with_status("removed")))
    changes = {change.feature: change for change in _iter_feature_changes(context)}
    for feature in context.comparisons:
        added_count = sum(run.pair.before is None for run in context.runs[feature])
        removed_count = len(removed.features.get(feature, ()))
        changed = changes[feature].changed or bool(added_count or removed_count)
        changes[feature] = changes[feature]._replace(
            changed=changed, tests_added=added_count, tests_removed=removed_count
        )
    for feature, cost in compute_feature_costs(removed, settings, rate_card).items():
        change = _build_new_feature_change(feature, cost)._replace(after=None, monthly_after=None)
        changes.setdefault(
            feature, change._replace(before=cost.expected, monthly_before=cost.monthly_usd)
        )
    # Compute the smallest increase that a later single sample could detect.
    sampled = {
        name: runs for name, runs in after.features.items() if any(r.spread for r in runs.values())
    }
    single = {
        name: {t: r._replace(sample_count=1) for t, r in sampled[name].items()} for name in sampled
    }
    next_check = GateContext.from_baselines(
        Baseline(sampled), Baseline(single), settings, rate_card
    )
    for feature in next_check.comparisons.keys() & changes.keys():
        changes[feature] = add_detectable_increase(
            changes[feature], next_check.comparisons[feature]
        )
    return _build_verdict(context, "diff", changes.values(), ())


def _iter_feature_changes(context: GateContext) -> Iterator[FeatureChange]:
    for feature in context.changed_features:
        runs = context.runs[feature]
        if feature in context.results:
            yield _add_monthly_rebase(context, context.results[feature].change)
        elif new_runs := [run for run in runs if context.has_passed(run.pair.node_id)]:
            yield _build_new_feature_change(feature, context.compute_cost(feature, new_runs))


def _describe_unchanged_features(context: GateContext) -> dict[str, bool]:
    """Return, for each unchanged feature, whether its cost is that of its input alone."""
    return {
        feature: context.settings.get_feature_limits(feature).output_tokens is None
        and all(call.is_size_only for pair in context.pairs[feature] for call in pair.after.calls)
        for feature in sorted(context.unchanged_features)
    }


def _add_monthly_rebase(context: GateContext, change: FeatureChange) -> FeatureChange:
    """Add the whole feature's monthly costs, if tests were added to it or removed from it."""
    stored, runs = context.get_baseline_runs(change.feature), context.runs[change.feature]
    statuses = context.matching.unmatched_statuses
    has_other_tests = any(statuses.get(test) == "removed" for test in stored) or any(
        not (run.pair.before and run.pair.before.calls and run.calls)
        for run in runs
        if context.has_passed(run.pair.node_id)
    )
    if not (change.monthly_runs and stored and has_other_tests):
        return change
    baseline = Baseline({change.feature: stored})
    before = compute_feature_costs(baseline, context.settings, context.rate_card)[change.feature]
    after = context.compute_cost(change.feature, context.select_accepted_runs(change.feature))
    if before.monthly_usd is None or after.monthly_usd is None:
        return change
    return change._replace(monthly_rebase=(before.monthly_usd, after.monthly_usd))


def _build_new_feature_change(feature: str, cost: FeatureCost) -> FeatureChange:
    change = FeatureChange(feature, None, cost.expected, cost.run_count, cost.monthly_runs)
    return change._replace(monthly_after=cost.monthly_usd, test_only=cost.test_only)


def _build_verdict(
    context: GateContext, mode: Mode, changes: Iterable[FeatureChange], findings: Iterable[Finding]
) -> Verdict:
    matching, session, findings = context.matching, context.session, list(findings)
    for finding in findings:
        _log.debug(
            "%s: %s by %s (%s)", finding.feature, finding.severity, finding.rule, finding.kind
        )
    failing = {finding.feature for finding in findings if finding.severity == "fail"}
    changes = sorted(
        changes, key=lambda c: (c.feature not in failing, -abs(c.priced_increase_usd), c.feature)
    )
    ranks = {change.feature: index for index, change in enumerate(changes)}
    findings.sort(
        key=lambda f: (f.severity != "fail", ranks.get(f.feature, -1), _RULE_ORDER[f.rule])
    )
    failed = {
        *matching.get_tests_with_status("failed"),
        *(matching.baseline_ids.keys() & session.failed),
    }
    if not failed and session.failed and mode != "measure" and not context.costs:
        failed |= session.failed  # Their failure may explain the missing calls.
    known = {pair.node_id for pair in matching.run_pairs if pair.before is not None}
    passed = {pair.node_id for pair in matching.run_pairs if context.has_passed(pair.node_id)}
    shards = session.session_results
    return Verdict(
        mode=mode,
        prices_version=context.rate_card.version,
        prices_date=context.rate_card.date,
        changes=tuple(changes),
        findings=tuple(findings),
        features=context.costs if shards else {},
        batch_features=frozenset(
            pair.feature
            for pair in matching.run_pairs
            for call in pair.after.calls
            if call.is_size_only and call.usage.line_items[0].pricing_key.batch
        ),
        new_tests=tuple(sorted(passed - known)),
        removed_tests=matching.get_tests_with_status("removed"),
        replaced_tests={
            pair.node_id: matching.baseline_ids[pair.node_id]
            for pair in matching.run_pairs
            if pair.is_replacement
        },
        not_run_tests=matching.get_tests_with_status("absent", "skipped"),
        failed_tests=tuple(sorted(failed)),
        test_line_numbers={
            t: line for t, each in session.samples.items() if (line := each[0].line_number)
        },
        spent_usd=sum((shard.spent_usd for shard in shards), Decimal(0)),
        live_calls=sum(shard.live_calls for shard in shards),
        notices=tuple(dict.fromkeys(notice for shard in shards for notice in shard.notices)),
        assumptions=tuple(_iter_pricing_assumptions(context)) if shards and mode != "check" else (),
    )


def _iter_pricing_assumptions(context: GateContext) -> Iterator[str]:
    usages = [call.steady for runs in context.runs.values() for run in runs for call in run.calls]
    pricing_keys = {item.pricing_key for usage in usages for item in usage.line_items}
    yield from sorted(
        {note for key in pricing_keys for note in context.rate_card.get_pricing_notes(key)}
    )
    if unpriced_items := sorted({name for usage in usages for name in usage.unpriced_items}):
        yield f"Not priced, because responses report no quantity: {', '.join(unpriced_items)}."
