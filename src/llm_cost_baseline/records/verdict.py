"""The gate's result, from which the terminal report, the exit code and the comment are derived."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.records.call import FailedResponse
from llm_cost_baseline.records.categories import Count
from llm_cost_baseline.records.request import PartKind
from llm_cost_baseline.records.totals import Totals

Severity: TypeAlias = Literal["fail", "warn", "off"]
# measure: no baseline. check: gated. update: the baseline was written. diff: two baselines.
Mode: TypeAlias = Literal["measure", "check", "update", "diff"]
# The application's frames, innermost first, such as "app/llm.py:31".
CallStack: TypeAlias = tuple[str, ...]

CauseKind: TypeAlias = Literal[
    # A part changed: `before` and `after` are its tokens in a call, and `detail` one of:
    # "", "twice", "base64", "indented", "escaped", "reordered", "moved", "image", "unsized" or
    # "longer", for an edit that asks for longer responses.
    "part",
    # `subject` went from `before` to `after`. Both are empty where the values are not stored.
    "setting",
    # The number of calls went from `before` to `after`.
    "calls",
    # Cache defects. `subject` is the part where cache reads stop, `after` the number of tokens that
    # could have been read, and `before` the model's minimum cacheable length.
    "varies",  # `detail` is "clock", "frozen", "id", "path", "text" or "order"
    "short",
    "unmarked",  # `detail` is "breakpoint" where the model stopped caching without one
    "stuck",
    "rewritten",
    # Cache markers, or the text that repeats between calls, changed without a defect.
    "markers",
    "reuse",
    # A prompt crossed the long-context threshold of `after` tokens.
    "long-context",
    # Differences that only the billed usage shows.
    "output",  # `before` and `after` are its tokens in a run
    "billed-size",
    "overlap",
    "cold-start",
    "unpredicted",
    "diagnosed",  # `detail` is the provider's miss reason
    "sampling",  # `detail` is "unmeasured" where the baseline has no samples
    "edited-counts",
]

FindingKind: TypeAlias = Literal[
    # Comparisons, which have `before` and `after`.
    "reads-lost",
    "random-misses",
    "hit-rate",
    "output-share",
    "category",
    "cold-category",
    "call-count",
    "unmetered",
    "max-usd",
    "max-monthly-usd",
    "max-calls",  # `subject` is the test with the most
    "max-input-tokens",
    "min-cache-hit-rate",
    "saving",
    # Changes whose effect is not measured.
    "stale",
    "drifted",  # from the recordings, where there is no baseline
    "refused",
    "edited",
    "no-rate",
    "counts-only",
    # The budget `subject` is judged on an unknown amount, or on a lower bound.
    "unverified",
    "lower-bound",
    # `subject` has a line for each feature that the project's budget omits.
    "no-volume",
    # Tests and features that were not compared.
    "silent",
    "crashed",
    "shard-missing",
    "all-skipped",
    "none-matched",
    "no-calls",
    "empty-pattern",
    "unused-feature",
    "new-feature",
    "new-tests",
    "renamed",
    # Text moved between the parts of a request, at about the same cost.
    "moved",
    # `subject` is the location at which the branch reverts an edit of its base.
    "reverted",
    "waste",
    # `subject` has a line for each prompt's source location, and `after` is their tokens.
    "not-covered",
]


class Cause(NamedTuple):
    """One difference from the baseline that explains a cost change."""

    kind: CauseKind
    subject: str = ""
    before: Count | str = ""
    after: Count | str = ""
    detail: str = ""
    # The cost that it adds to one run of the feature, if known.
    usd: Decimal | None = None
    # The 0-based character offset of the volatile value in the part.
    value_offset: int | None = None
    # The part's digest after and before. Equal digests in two features identify the same edit.
    digest: str = ""
    before_digest: str = ""
    # "app/tools.py:31", from the project's root.
    source: str | None = None
    # The part's text as sent and as recorded, for the source search and the terminal only. Empty if
    # unavailable, as for a session loaded from a run file.
    text: str = ""
    before_text: str = ""
    part_kind: PartKind | None = None
    # For added calls and removed cache markers: the stack of each such call.
    call_stacks: tuple[CallStack, ...] = ()
    # The failed response that the added call or the fallback follows.
    trigger: FailedResponse | None = None
    # "file:line" of the branch's few edits to code that the feature's tests depend on.
    edit_locations: tuple[str, ...] = ()

    @property
    def call_sites(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(stack[0] for stack in self.call_stacks))

    @property
    def source_file(self) -> str:
        return (self.source or "").rpartition(":")[0]


class Finding(NamedTuple):
    """One violation of a rule, for one feature or for the whole session."""

    rule: str
    kind: FindingKind
    severity: Severity = "fail"
    # Empty for a finding about the whole session.
    feature: str = ""
    # The node ids of the affected tests.
    tests: tuple[str, ...] = ()
    # The category, models, workers or pattern that it is about.
    subject: str = ""
    # Tokens, calls, shares, or dollars for one run, depending on `kind`. For a budget, `before`
    # is the limit. For a category they are None where a model has no price.
    before: Count | None = None
    after: Count | None = None
    # The counts for one run behind a category's cost or output's share.
    counts: tuple[Count, Count] | None = None
    tolerance: Decimal | None = None
    # Most significant first.
    causes: tuple[Cause, ...] = ()


class FeatureCost(NamedTuple):
    """The cost of one feature. The totals cover all of its runs; a run is one test's calls."""

    run_count: int
    # As billed, or as estimated from the cache that the recording started with.
    billed: Totals
    # With the feature's shared prefix already cached.
    steady: Totals
    # The same, but allowing for an expired cache if the feature has a monthly volume.
    expected: Totals
    monthly_runs: int | None = None
    # None without a volume or a price.
    monthly_usd: Decimal | None = None
    test_only: bool = False

    @property
    def steady_usd(self) -> Decimal | None:
        total = self.steady.total_usd
        return None if total is None else total / self.run_count

    @property
    def expected_usd(self) -> Decimal | None:
        """The cost per test that reports show and `max-usd` judges."""
        total = self.expected.total_usd
        return None if total is None else total / self.run_count


class FeatureChange(NamedTuple):
    """One feature's expected totals before and after, over the tests that both sides have."""

    feature: str
    before: Totals | None  # None for a new feature
    after: Totals | None  # None for a removed one
    # How many tests the totals cover.
    run_count: int
    monthly_runs: int | None = None
    # These include runs that find the cache expired. None without a volume, a side or a price.
    monthly_before: Decimal | None = None
    monthly_after: Decimal | None = None
    # False when the sides are equal, or differ by no more than noise.
    changed: bool = True
    # Most significant first.
    causes: tuple[Cause, ...] = ()
    # A changed part has an unknown size, so the cost may have increased or decreased.
    has_unknown_direction: bool = False
    # Listed, and left out of totals.
    test_only: bool = False
    # Between two baselines: tests that only one of them has.
    tests_added: int = 0
    tests_removed: int = 0
    # The whole feature's monthly cost before and after, if added or removed tests move it.
    monthly_rebase: tuple[Decimal, Decimal] | None = None
    # The baseline's number of samples, and the smallest relative output increase that they detect.
    sample_count: int = 1
    detectable_increase: Decimal | None = None
    # The totals are those of an empty cache, because only that state costs more.
    is_cold_cache: bool = False

    @property
    def before_usd_per_run(self) -> Decimal:
        return self.before.priced_usd / self.run_count if self.before else Decimal(0)

    @property
    def priced_increase_usd(self) -> Decimal:
        before, after = (side.priced_usd if side else 0 for side in (self.before, self.after))
        return Decimal(after - before)


class Verdict(NamedTuple):
    """All of the data that a report shows."""

    mode: Mode
    prices_version: str
    prices_date: str
    # Failing features first, then by the size of the change.
    changes: tuple[FeatureChange, ...] = ()
    # Most significant first. None has the severity "off".
    findings: tuple[Finding, ...] = ()
    # Every test that ran, before any matching with the baseline.
    features: Mapping[str, FeatureCost] = {}
    # How this branch's baseline differs from the base branch's.
    accepted_changes: tuple[FeatureChange, ...] = ()
    # The changed features, and the new or removed tests, that the revision `base_name` already has.
    inherited_names: tuple[str, ...] = ()
    base_name: str = ""
    # Features that would pass without those, and features whose tests alone the branch edits.
    features_failing_with_inherited: tuple[str, ...] = ()
    features_with_only_test_edits: tuple[str, ...] = ()
    # Features with a change that either the base or the branch may have made.
    features_edited_on_both_sides: tuple[str, ...] = ()
    # Features that would pass with a saving that either of them may have made.
    features_with_untraced_savings: tuple[str, ...] = ()
    # Features that submit a batch and do not fetch its results.
    batch_features: frozenset[str] = frozenset()
    new_tests: tuple[str, ...] = ()
    removed_tests: tuple[str, ...] = ()
    # By a new test, the removed test that it is compared with although their requests differ.
    replaced_tests: Mapping[str, str] = {}
    not_run_tests: tuple[str, ...] = ()
    # Baseline tests that failed, which leaves the result incomplete.
    failed_tests: tuple[str, ...] = ()
    # The line of each test's definition, by node id.
    test_line_numbers: Mapping[str, int] = {}
    spent_usd: Decimal = Decimal(0)
    live_calls: int = 0
    # Errors and advice that are specific to this session.
    notices: tuple[str, ...] = ()
    # Pricing assumptions and omissions. Equal in every session, so omitted from pull requests.
    assumptions: tuple[str, ...] = ()
    baseline_name: str = ""
    # Shell commands, already quoted; empty where they do not apply.
    accept_command: str = ""
    rerecord_command: str = ""
    # For "measure" and "update": the session stopped early, or had a collection error or a crash.
    is_incomplete: bool = False
    # For "update": whether the file was written.
    is_baseline_changed: bool = True
    # For "check": the features that repeat the baseline, and whether only their input is measured.
    # `changes` omits them, so that their cost is computed only if it is read from `features`.
    unchanged_features: Mapping[str, bool] = {}

    @property
    def failures(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "fail")

    @property
    def passed(self) -> bool:
        return not self.failures and not self.failed_tests

    @property
    def has_differences(self) -> bool:
        """Whether a request, a response, a test or a feature's name differs from the baseline."""
        is_renamed = any(finding.kind == "renamed" for finding in self.findings)
        has_causes = any(change.causes for change in self.changes)
        return bool(has_causes or is_renamed or self.new_tests or self.removed_tests)

    def list_all_changes(self) -> list[FeatureChange]:
        """Return `changes`, and an entry with equal sides for each unchanged feature."""
        costs = ((name, self.features[name]) for name in self.unchanged_features)
        return [
            *self.changes,
            *(
                FeatureChange(
                    name,
                    cost.expected,
                    cost.expected,
                    cost.run_count,
                    cost.monthly_runs,
                    cost.monthly_usd,
                    cost.monthly_usd,
                    changed=False,
                    test_only=cost.test_only,
                )
                for name, cost in costs
            ),
        ]

    def map_causes(self, function: Callable[[str, Cause], Cause]) -> "Verdict":
        """Return the verdict with each cause replaced by `function(feature, cause)`."""

        def convert_causes(item: FeatureChange | Finding) -> tuple[Cause, ...]:
            return tuple(function(item.feature, cause) for cause in item.causes)

        return self._replace(
            changes=tuple(c._replace(causes=convert_causes(c)) for c in self.changes),
            findings=tuple(f._replace(causes=convert_causes(f)) for f in self.findings),
        )

    @property
    def is_passed_check(self) -> bool:
        return self.mode == "check" and self.passed
