"""Grouping of findings and changes by cause, so that each edit is reported once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.records.verdict import Cause, FeatureChange, Finding
from llm_cost_baseline.report.costs import Cost, compute_monthly_costs, compute_per_test_costs
from llm_cost_baseline.report.escaping import format_name_list, mark_as_literal
from llm_cost_baseline.report.findings import (
    append_part_detail,
    append_source_location,
    format_cause,
    format_finding_observation,
    get_cause_fix,
    get_finding_fix,
)
from llm_cost_baseline.util.formatting import MIN_SHOWN_USD, format_count, format_quantity

# Token counts are estimates, so one edit can differ slightly in size between prompts.
_RELATIVE_TOLERANCE = Decimal("0.05")
# More tools than this, or more findings without a common cause, are reported as one.
_MAX_LISTED_SEPARATELY = 5
# A part whose cost is below this share of the feature's largest cause is not reported.
_NEGLIGIBLE_SHARE = Decimal("0.01")


class CauseEffect(NamedTuple):
    """One cause in one feature, and the cost that it adds, if known."""

    feature: str
    cause: Cause
    test_count: int = 1
    per_test_usd: Decimal | None = None
    monthly_usd: Decimal | None = None


@dataclass
class CauseGroup:
    """One cause across all features, or the findings of one kind that have no cause."""

    # The first occurrence that has a source location, or else the first occurrence.
    cause: Cause | None = None
    effects: list[CauseEffect] = field(default_factory=list)
    # The findings whose most expensive cause this is.
    findings: list[Finding] = field(default_factory=list)
    # True if any failing finding lists this cause.
    has_failure: bool = False

    @property
    def title(self) -> str:
        """The description and amount: "tool search 412 -> 900 tokens, app.py:31, +$840 a month"."""
        return ", ".join(filter(None, (self.description, self.amount_text)))

    @property
    def description(self) -> str:
        return (
            append_source_location(self._describe_cause(self.cause), self.cause)
            if self.cause
            else ""
        )

    @property
    def fix_text(self) -> str:
        fixes = list(map(get_finding_fix, self.findings))
        # A cause that violates no rule, such as a saving, needs no fix.
        if self.cause and (self.findings or self.has_failure):
            fixes.insert(0, get_cause_fix(self.cause))
        return " ".join(filter(None, dict.fromkeys(fixes)))

    def iter_finding_messages(self) -> Iterator[tuple[Finding, str]]:
        """Yield `(finding, message)` pairs, failures first, merging similar findings."""
        findings_by_kind = defaultdict(list)
        previous_feature = ""
        for finding in sorted(self.findings, key=lambda finding: finding.severity != "fail"):
            findings_by_kind[finding.severity, finding.rule, finding.kind].append(finding)
        for findings in findings_by_kind.values():
            features = {finding.feature: None for finding in findings}
            message = format_finding_observation(findings[0])
            has_equal_messages = all(
                format_finding_observation(other) == message for other in findings[1:]
            )
            if len(features) > (1 if self.cause or has_equal_messages else _MAX_LISTED_SEPARATELY):
                if has_equal_messages:
                    yield findings[0], f"in each of {format_name_list(features)}, {message}"
                else:
                    yield findings[0], f"in {format_name_list(features)}. In the first, {message}"
                previous_feature = ""
                continue
            for finding in findings[:_MAX_LISTED_SEPARATELY]:
                is_new = finding.feature not in ("", previous_feature)
                prefix = f"in {mark_as_literal(finding.feature)}, " if is_new else ""
                yield finding, prefix + format_finding_observation(finding)
                previous_feature = finding.feature

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(test for finding in self.findings for test in finding.tests))

    @property
    def affected_names_text(self) -> str:
        """The affected tests or features that the findings' messages do not name."""
        named_features = {finding.feature for finding in self.findings}
        if tests := [test for test in self.tests if test not in named_features]:
            return f"in {format_name_list(tests, max_count=1 if len(tests) > 2 else 2)}"
        features = {effect.feature: None for effect in self.effects if effect.feature}
        return f"in {format_name_list(features)}" if features.keys() - named_features else ""

    def _describe_cause(self, cause: Cause) -> str:
        causes = [effect.cause for effect in self.effects]
        token_deltas = sorted(map(_get_token_delta, causes))
        if (
            cause.kind != "part"
            or not any(token_deltas)
            or len({(candidate.before, candidate.after) for candidate in causes}) == 1
        ):
            return format_cause(cause)
        amount = f"{token_deltas[0]:+,.0f}"
        if not _is_close(token_deltas[0], token_deltas[-1]):
            amount += f" to {token_deltas[-1]:+,.0f}"
        return append_part_detail(f"{mark_as_literal(cause.subject)} {amount} tokens", cause)

    @property
    def amount_text(self) -> str:
        # Existing waste is not an increase.
        if self.findings and all(finding.kind == "waste" for finding in self.findings):
            return self._format_cost_difference().replace("+", "wastes ", 1)
        return self._format_cost_difference()

    def _format_cost_difference(self) -> str:
        priced_effects = [effect for effect in self.effects if effect.per_test_usd]
        feature_count = len({effect.feature for effect in priced_effects})
        monthly_usd, suite_usd = _sum_effect_costs(priced_effects)
        if abs(monthly_usd) >= MIN_SHOWN_USD:
            volume_count = len(
                {effect.feature for effect in priced_effects if effect.monthly_usd is not None}
            )
            scope = f" in {format_quantity(volume_count, 'feature')}" if feature_count > 1 else ""
            return f"{Cost(monthly_usd, is_monthly=True).signed_text} a month{scope}"
        cost = Cost(suite_usd).divide_by(priced_effects[0].test_count if feature_count == 1 else 1)
        if abs(cost.usd) < MIN_SHOWN_USD:
            return ""
        if feature_count == 1:
            return f"{cost.signed_text} per test"
        return f"{cost.signed_text} over the tests of {format_count(feature_count)} features"


def group_by_cause(
    findings: Sequence[Finding], changes: Sequence[FeatureChange]
) -> list[CauseGroup]:
    """Group `findings` and `changes` by cause: failures first, then by descending cost.

    A change within the noise is included only if it has a finding.
    """
    grouper = _CauseGrouper({change.feature: change for change in changes})
    for change in changes:
        for cause in select_reported_causes(change):
            grouper.add_cause(change.feature, cause)
    for finding in findings:
        causes = merge_and_sort_causes_by_cost(finding.causes)
        if causes:
            group = grouper.add_cause(finding.feature, causes[0])
        else:
            group = grouper.get_or_create_finding_group(finding)
        group.findings.append(finding)
        if finding.severity == "fail":
            group.has_failure = True
            for cause in causes[1:]:
                if (cause.usd or 0) > _NEGLIGIBLE_SHARE * (causes[0].usd or 0):
                    grouper.add_cause(finding.feature, cause).has_failure = True
    return sorted(grouper.groups, key=_get_group_sort_key)


def select_reported_causes(change: FeatureChange) -> list[Cause]:
    """Return the causes of `change` by descending absolute cost, without negligible ones."""
    causes = sorted(
        merge_and_sort_causes_by_cost(change.causes), key=_get_absolute_usd, reverse=True
    )
    if not (change.changed and causes):
        return []
    min_usd = _NEGLIGIBLE_SHARE * _get_absolute_usd(causes[0])
    causes = [cause for cause in causes if _find_underlying_volatile_cause(cause, causes) is cause]
    return [
        cause
        for cause in causes
        if cause.kind != "part" or cause.usd is None or _get_absolute_usd(cause) >= min_usd
    ]


def _find_underlying_volatile_cause(cause: Cause, causes: Sequence[Cause]) -> Cause:
    """Return the volatile-value cause in `causes` that explains `cause`, or else `cause`.

    A volatile value also makes its part slightly longer, which is not a separate cause.
    """
    for other in causes if cause.kind == "part" else ():
        is_same_part = other.kind == "varies" and other.subject == cause.subject
        if is_same_part and _get_absolute_usd(cause) <= _RELATIVE_TOLERANCE * _get_absolute_usd(
            other
        ):
            return other
    return cause


def _get_absolute_usd(cause: Cause) -> Decimal:
    return abs(cause.usd or Decimal(0))


def merge_and_sort_causes_by_cost(causes: Sequence[Cause]) -> list[Cause]:
    """Return `causes` by descending cost, merging many tool changes of one kind into one."""
    causes_by_status = defaultdict(list)
    for cause in causes:
        is_tool = cause.kind == "part" and cause.part_kind == "tool"
        status = "changed" if cause.before and cause.after else "new" if cause.after else "removed"
        causes_by_status[status if is_tool else ""].append(cause)
    ranked = causes_by_status.pop("", [])
    for status, tools in causes_by_status.items():
        ranked += (
            [_merge_tool_causes(tools, status)] if len(tools) > _MAX_LISTED_SEPARATELY else tools
        )
    return sorted(ranked, key=lambda cause: -(cause.usd or 0))


def _merge_tool_causes(tool_causes: list[Cause], status: str) -> Cause:
    costs = [tool.usd for tool in tool_causes if tool.usd is not None]
    return Cause(
        kind="part",
        subject=f"{len(tool_causes)} {status} tools",
        before=sum(int(tool.before) for tool in tool_causes),
        after=sum(int(tool.after) for tool in tool_causes),
        usd=sum(costs, Decimal(0)) if costs else None,
        source=max(tool_causes, key=lambda tool: (bool(tool.source), tool.usd or 0)).source,
    )


def split_shown_and_omitted_groups(
    groups: Sequence[CauseGroup], limit: int
) -> tuple[list[CauseGroup], list[CauseGroup]]:
    """Split `groups` into at most `limit` to show and the rest.

    Each failing feature gets one cause before any feature gets a second.
    """
    first_indexes: dict[str, int] = {}
    for index, group in enumerate(groups):
        for finding in group.findings:
            if finding.severity == "fail":
                first_indexes.setdefault(finding.feature, index)
    indexes = list(dict.fromkeys([*first_indexes.values(), *range(len(groups))]))
    shown, omitted = (sorted(subset) for subset in (indexes[:limit], indexes[limit:]))
    return [groups[index] for index in shown], [groups[index] for index in omitted]


def _get_group_sort_key(group: CauseGroup) -> tuple[bool, bool, Decimal, Decimal]:
    monthly_usd, _ = _sum_effect_costs(group.effects)
    # Compare per test, so that a feature's test count does not affect its rank.
    per_test_usd = sum(
        (effect.per_test_usd for effect in group.effects if effect.per_test_usd), Decimal(0)
    )
    # A session-wide finding makes every amount unreliable, so it comes first.
    is_session_wide = any(not finding.feature for finding in group.findings) and not group.effects
    return not group.has_failure, not is_session_wide, -monthly_usd, -per_test_usd


class _CauseGrouper:
    """A builder that assigns the causes that come from one edit to one `CauseGroup`."""

    def __init__(self, changes: dict[str, FeatureChange]) -> None:
        self.groups: list[CauseGroup] = []
        self._changes = changes
        self._groups_by_key: dict[Hashable, CauseGroup] = {}
        self._groups_without_source: defaultdict[Hashable, list[CauseGroup]] = defaultdict(list)

    def get_or_create_finding_group(self, finding: Finding) -> CauseGroup:
        """Return the group for a `finding` that has no cause, creating it if necessary."""
        subject = finding.subject if finding.kind in ("no-rate", "counts-only") else ""
        return self._get_or_create_group([(finding.rule, finding.kind, subject)])

    def add_cause(self, feature: str, cause: Cause) -> CauseGroup:
        """Add the effect of `cause` on `feature` to its group, and return that group."""
        change = self._changes.get(feature)
        cause = _find_underlying_volatile_cause(cause, change.causes if change else ())
        # A change and its findings cite the same cause, which counts once.
        values = (cause.before, cause.after) if cause.kind == "setting" else ()
        effect_key = (feature, cause.kind, cause.subject, values)
        if effect_key not in self._groups_by_key:
            group = self._groups_by_key[effect_key] = self._get_or_create_cause_group(cause)
            group.effects.append(_compute_cause_cost_effect(feature, cause, change))
        group = self._groups_by_key[effect_key]
        # A cause from a baseline diff has no source location, but the session's finding may.
        if group.cause is None or (cause.source and not group.cause.source):
            group.cause = cause
        return group

    def _get_or_create_cause_group(self, cause: Cause) -> CauseGroup:
        kind, location = (cause.kind, cause.detail), cause.call_sites or cause.source
        if cause.kind in ("setting", "calls"):
            return self._get_or_create_group(
                [(*kind, cause.subject, cause.before, cause.after, location, cause.trigger)]
            )
        if cause.kind != "part":
            return self._get_or_create_group([(*kind, location or cause.subject)])
        keys: list[Hashable] = []
        if cause.digest or cause.before_digest:
            keys.append((*kind, cause.digest, cause.before_digest))
        if cause.source:
            return self._get_or_create_group([*keys, (*kind, cause.source)])
        # Without a source location, an equal token delta in the same part identifies one edit.
        candidates = self._groups_without_source[(*kind, cause.subject)]
        for group in candidates:
            if _is_close(_get_token_delta(group.effects[0].cause), _get_token_delta(cause)):
                return group
        candidates.append(self._get_or_create_group(keys))
        return candidates[-1]

    def _get_or_create_group(self, keys: list[Hashable]) -> CauseGroup:
        group = next((self._groups_by_key[key] for key in keys if key in self._groups_by_key), None)
        if group is None:
            self.groups.append(group := CauseGroup())
        self._groups_by_key.update(dict.fromkeys(keys, group))
        return group


def _compute_cause_cost_effect(
    feature: str, cause: Cause, change: FeatureChange | None
) -> CauseEffect:
    if change is None:
        return CauseEffect(feature, cause, per_test_usd=cause.usd)
    if change.test_only or change.has_unknown_direction:
        return CauseEffect(feature, cause)
    difference, monthly_costs = (
        compute_per_test_costs(change).difference,
        compute_monthly_costs(change),
    )
    usd = cause.usd
    if difference.is_complete and change.changed:
        # A cause that accounts for the whole change uses the same amounts as the table.
        is_sole_cause = (
            change.causes == (cause,) if usd is None else _is_close(usd, difference.usd, 0)
        )
        # A defect is shown in place of its own part's small edit, but beside any other cause.
        if is_sole_cause and not any(c.usd for c in change.causes if c.subject != cause.subject):
            return CauseEffect(
                feature,
                cause,
                change.run_count,
                difference.usd,
                monthly_costs and monthly_costs.difference.usd,
            )
    if usd is None or monthly_costs is None:
        return CauseEffect(feature, cause, change.run_count, usd)
    return CauseEffect(feature, cause, change.run_count, usd, usd * (change.monthly_runs or 0))


def _sum_effect_costs(effects: Sequence[CauseEffect]) -> tuple[Decimal, Decimal]:
    """Return the monthly cost of `effects`, and their cost over all tests."""
    return (
        sum((effect.monthly_usd for effect in effects if effect.monthly_usd), Decimal(0)),
        sum(
            (effect.per_test_usd * effect.test_count for effect in effects if effect.per_test_usd),
            Decimal(0),
        ),
    )


def _get_token_delta(cause: Cause) -> Decimal:
    if isinstance(cause.before, str) or isinstance(cause.after, str):
        return Decimal(0)
    return Decimal(cause.after - cause.before)


def _is_close(first: Decimal, second: Decimal, absolute_tolerance: int = 1) -> bool:
    return abs(first - second) <= max(abs(first) * _RELATIVE_TOLERANCE, Decimal(absolute_tolerance))
