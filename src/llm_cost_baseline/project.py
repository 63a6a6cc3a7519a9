"""A project's settings, prices and baseline: the core that the plugin and the command share."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from llm_cost_baseline.checkout import Checkout
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.gate import verdicts
from llm_cost_baseline.gate.exclusion import exclude_baseline_tests, exclude_session_tests
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.gate.test_status import SourceTree
from llm_cost_baseline.gate.update import build_updated_baseline
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.prompt_coverage.rule import add_coverage_results
from llm_cost_baseline.records.attribution import Attribution
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.request import Part, PartMetadata
from llm_cost_baseline.records.session import SessionResult, get_node_file
from llm_cost_baseline.records.verdict import FeatureChange, Verdict
from llm_cost_baseline.report.cause_locations import iter_causes
from llm_cost_baseline.report.findings import describe_finding
from llm_cost_baseline.report.rerecord_commands import build_rerecord_commands, format_shell_command
from llm_cost_baseline.settings import Settings, load_settings
from llm_cost_baseline.sources.branch import BranchChanges
from llm_cost_baseline.store.baseline import (
    MAX_BASELINE_BYTES,
    has_earlier_format,
    lock_baseline,
    parse_baseline,
)
from llm_cost_baseline.store.baseline_writer import format_baseline
from llm_cost_baseline.util.file_io import (
    ensure_writable,
    read_text,
    wrap_input_errors,
    write_atomically,
)
from llm_cost_baseline.util.gc_tuning import reduce_gc_frequency
from llm_cost_baseline.util.project_root import (
    DEFAULT_BASELINE,
    get_relative_path,
)

if TYPE_CHECKING:
    from llm_cost_baseline.store.run_file_schema import GateInputs


class Project:
    """The operations on session results: measure, check against the baseline, update and save."""

    def __init__(self, root: Path, settings: Settings, baseline_path: Path) -> None:
        self.root = root
        self.settings = settings
        self.baseline_path = baseline_path
        self.rate_card = RateCard(settings)
        # The session's own arguments that a suggested update must repeat.
        self.pytest_arguments: Sequence[str] = ()
        # Tests may change the working directory; printed commands are relative to this one.
        self._invocation_directory = Path.cwd()
        self._checkout = Checkout(root, baseline_path)
        self._context: GateContext | None = None
        # What the branch changed, if a check needed it. A run file stores it.
        self._branch: BranchChanges | None = None
        self._attribution = Attribution()

    @classmethod
    def load(cls, root: Path, baseline_path: Path | None = None) -> "Project":
        """Load the settings in `root`. `baseline_path` defaults to the baseline file in `root`."""
        return cls(root, load_settings(root), (baseline_path or root / DEFAULT_BASELINE).absolute())

    @classmethod
    def from_run_file(
        cls, repository_root: Path, gated_with: "GateInputs", run_file_path: Path
    ) -> "Project":
        """Build the project of a branch that is not checked out, from its run file."""
        with wrap_input_errors(f"{run_file_path}: settings"):
            settings = Settings.model_validate(gated_with["settings"])
        project = cls(
            repository_root / gated_with["root"],
            settings,
            repository_root / gated_with["baseline_name"],
        )
        project._checkout = Checkout(project.root, project.baseline_path, is_present=False)
        if branch := gated_with.get("branch"):
            project._branch = BranchChanges(branch[0], frozenset(branch[1]))
        project.baseline_text = gated_with["baseline"]
        project.baseline = parse_baseline(project.baseline_text, f"{run_file_path}: baseline")
        project.existing_baseline_test_files = frozenset(gated_with["test_files"])
        project.baseline_repository_path = gated_with["baseline_name"]
        return project

    @cached_property
    def baseline_text(self) -> str:
        if not self.baseline_path.exists():
            raise InputError(
                f"There is no baseline at {self.baseline_path}. "
                f"Create it with `{self._build_update_command()}`, then commit it."
            )
        return read_text(self.baseline_path, MAX_BASELINE_BYTES)

    @cached_property
    def baseline(self) -> Baseline:
        return parse_baseline(self.baseline_text, self.baseline_path)

    @cached_property
    def baseline_repository_path(self) -> str:
        """The baseline's path relative to the repository root."""
        path = self.baseline_path
        return self._checkout.get_repository_relative_path(path) or path.name

    @cached_property
    def existing_baseline_test_files(self) -> frozenset[str]:
        """The baseline's test files that still exist, which shows a missing shard."""
        files = map(get_node_file, self.baseline.group_runs_by_test())
        return frozenset(
            filter(self._checkout.has_file, {*files, *self.baseline.tests_without_calls})
        )

    def get_nonempty_baseline(self) -> Baseline:
        """Return the baseline. Raise InputError if it is missing, invalid or has no features."""
        if not any(self.baseline.features.values()):
            raise InputError(
                f"The baseline at {self.baseline_path} has no features, so there is nothing to "
                f"compare. Run `{self._build_update_command()}` on tests that call a model."
            )
        return self.baseline

    def release_memory(self) -> None:
        """Drop the references to the parsed baseline and the last comparison."""
        self._context = None
        vars(self).pop("baseline", None)

    def ensure_baseline_updatable(self) -> None:
        """Raise InputError if the baseline file is invalid or cannot be written."""
        self._read_baseline_file()
        ensure_writable(self.baseline_path)

    @reduce_gc_frequency()
    def measure(self, sessions: Sequence[SessionResult], *, stopped_early: bool = False) -> Verdict:
        """Price `sessions` without a baseline. The verdict has no failures."""
        verdict = verdicts.build_measure_verdict(
            self._build_gate_context(Baseline(), sessions, self._checkout.has_file)
        )
        is_incomplete = stopped_early or any(
            session.has_crash_or_collection_error for session in sessions
        )
        return self._add_locations_and_commands(
            verdict._replace(is_incomplete=is_incomplete), sessions
        )

    @reduce_gc_frequency()
    def check(
        self,
        sessions: Sequence[SessionResult],
        partial: bool,
        read_branch: Callable[[], BranchChanges | None] = lambda: None,
    ) -> Verdict:
        """Compare `sessions` with the baseline.

        `partial` allows baseline tests that did not run. `read_branch` is called only if needed.
        """

        @cache
        def get_branch() -> BranchChanges | None:
            self._branch = read_branch() if self._checkout.is_present else self._branch
            return self._branch

        context = self._build_gate_context(
            self.get_nonempty_baseline(),
            sessions,
            self.existing_baseline_test_files.__contains__,
            get_branch,
        )

        def build_verdict(context: GateContext) -> Verdict:
            return verdicts.build_check_verdict(context, partial, self._build_update_command())

        verdict = build_verdict(context)
        stored = [session.attribution for session in sessions]
        # A branch that reverts its base's saving has no difference from the baseline.
        if not (verdict.has_differences or get_branch() or any(map(any, stored))):
            return self._add_locations_and_commands(verdict, sessions)
        # Imported here because an unchanged session does not need them.
        from llm_cost_baseline.attribution import verdicts as attribution

        branch, found, notice = get_branch(), Attribution(), ""
        if self._checkout.is_present:
            found, notice = attribution.search_history(
                context, verdict, self.root, self.baseline_path, branch
            )
        # A run file's attribution is kept, because it was made with the prompts' text.
        self._attribution = attribution.merge_attributions([found, *stored])
        verdict = attribution.attribute_verdict(
            context, verdict, build_verdict, self._attribution, branch
        )
        verdict = verdict._replace(notices=(*verdict.notices, *filter(None, [notice])))
        return self._add_locations_and_commands(verdict, sessions)

    @reduce_gc_frequency()
    def update(
        self, sessions: Sequence[SessionResult], prune: bool, *, stopped_early: bool = False
    ) -> Verdict:
        """Merge the tests that passed in `sessions` into the baseline file.

        Raise InputError and write nothing if the result has no features, or if the session was
        incomplete and no test passed with a model call.
        """
        is_incomplete = stopped_early or any(
            session.has_crash_or_collection_error for session in sessions
        )
        with lock_baseline(self.baseline_path):
            old_text, old_baseline = self._read_baseline_file()
            context = self._build_gate_context(old_baseline, sessions, self._checkout.has_file)
            new_baseline = build_updated_baseline(context, prune)
            has_measured_test = any(
                result.calls and result.outcome == "passed" and not result.is_fixture_scoped
                for session in sessions
                for result in session.results
            )
            if not new_baseline.features or (is_incomplete and not has_measured_test):
                reason = "the session was incomplete, and " if is_incomplete else ""
                raise InputError(
                    f"{self.baseline_path} was not written: "
                    f"{reason}no test passed with a model call."
                )
            self.baseline, self.baseline_text = new_baseline, old_text
            # CRLF line endings or a user's comment alone do not cause a write.
            if new_baseline != old_baseline or has_earlier_format(old_text):
                self.baseline_text = format_baseline(self.baseline)
                write_atomically(self.baseline_path, self.baseline_text.encode())
        verdict = verdicts.build_update_verdict(context, new_baseline)._replace(
            is_incomplete=is_incomplete, is_baseline_changed=self.baseline_text != old_text
        )
        return self._add_locations_and_commands(verdict, sessions)

    def diff_against_base(self, base_baseline_text: str | None) -> tuple[FeatureChange, ...]:
        """Return the features that differ between `base_baseline_text` and the current baseline."""
        base = Baseline()
        if base_baseline_text:
            base = parse_baseline(base_baseline_text, "the base branch's baseline")
        verdict = verdicts.build_diff_verdict(base, self.baseline, self.settings, self.rate_card)
        changes = self._checkout.add_source_locations(verdict, self._branch).changes
        return tuple(change for change in changes if change.changed)

    def save_run_file(
        self,
        path: Path,
        sessions: Sequence[SessionResult],
        verdict: Verdict,
        partial: bool = False,
        read_branch: Callable[[], BranchChanges | None] = lambda: None,
    ) -> None:
        """Write `sessions`, as last evaluated, and `verdict` to the run file at `path`."""
        from llm_cost_baseline.store.run_file_schema import GateInputs
        from llm_cost_baseline.store.run_file_writer import write_run_file

        gated_with, checked_verdict = None, verdict
        if self._context:
            sessions = self._context.build_sessions_with_estimates()
        if verdict.mode in ("check", "update"):
            text = self.baseline_text
            gated_with = GateInputs(
                root=self._checkout.get_repository_relative_path(self.root),
                baseline_name=self.baseline_repository_path,
                # Parsing removes a fixture's hidden parameter and a model id's account or host.
                baseline=format_baseline(self.baseline) if has_earlier_format(text) else text,
                settings=self.settings.model_dump(mode="json", by_alias=True, exclude_unset=True),
                partial=partial,
                test_files=sorted(self.existing_baseline_test_files),
            )
            if self._branch:
                gated_with["branch"] = self._branch.base_name, sorted(self._branch.files)
        elif self.baseline_path.exists():
            # Locate sources now: the prompt text is unavailable when the shard is checked later.
            with suppress(InputError):
                checked_verdict = self.check(sessions, True, read_branch)
        sessions = [session._replace(attribution=self._attribution) for session in sessions]
        sources = {
            cause.digest: cause.source for cause in iter_causes(checked_verdict) if cause.source
        }

        def annotate_part(part: Part, metadata: PartMetadata) -> PartMetadata:
            return metadata._replace(
                source=sources.get(part.digest, metadata.source),
                origins=self._checkout.origins.get(part.digest, metadata.origins),
            )

        write_run_file(path, sessions, verdict, gated_with, describe_finding, annotate_part)

    def _build_gate_context(
        self,
        baseline: Baseline,
        sessions: Sequence[SessionResult],
        file_exists: Callable[[str], bool],
        read_branch: Callable[[], BranchChanges | None] = lambda: None,
    ) -> GateContext:
        source_tree = SourceTree(
            file_exists, self._checkout.defines_function, self._checkout.find_origins, read_branch
        )
        baseline = exclude_baseline_tests(baseline, self.settings)
        sessions = [exclude_session_tests(session, self.settings) for session in sessions]
        self._context = GateContext.from_sessions(
            baseline, sessions, self.settings, self.rate_card, source_tree
        )
        return self._context

    def _read_baseline_file(self) -> tuple[str, Baseline]:
        path = self.baseline_path
        text = read_text(path, MAX_BASELINE_BYTES).strip() if path.exists() else ""
        return text, parse_baseline(text, path) if text else Baseline()

    def _get_invocation_relative_path(self, path: Path) -> str:
        return get_relative_path(self._invocation_directory, path)

    def _build_update_command(self) -> str:
        arguments = ["pytest", *self.pytest_arguments, "--llm-cost-update"]
        if not self._invocation_directory.is_relative_to(self.root):
            arguments.insert(1, self._get_invocation_relative_path(self.root))
        if self.baseline_path != self.root / DEFAULT_BASELINE:
            arguments.append(
                f"--llm-cost-file={self._get_invocation_relative_path(self.baseline_path)}"
            )
        return format_shell_command(arguments)

    def _add_locations_and_commands(
        self, verdict: Verdict, sessions: Sequence[SessionResult]
    ) -> Verdict:
        """Return `verdict` with source locations, re-record commands and the baseline's path."""
        verdict = add_coverage_results(verdict, sessions, self.settings)
        stale_findings = [
            finding for finding in verdict.findings if finding.rule == "stale-recording"
        ]
        stale_tests = {test for finding in stale_findings for test in finding.tests}
        return self._checkout.add_source_locations(verdict, self._branch)._replace(
            rerecord_command=build_rerecord_commands(
                stale_tests, sessions, self.root, self._invocation_directory
            ),
            baseline_name=self._get_invocation_relative_path(self.baseline_path),
        )
