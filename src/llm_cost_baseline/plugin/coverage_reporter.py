"""Prompt coverage in a pytest session, measured at its end while the requests' text is known."""

from functools import cache
from typing import TYPE_CHECKING

from llm_cost_baseline.errors import InputError
from llm_cost_baseline.gate.exclusion import exclude_session_tests
from llm_cost_baseline.github.base_commit import find_local_base_commit
from llm_cost_baseline.project import Project
from llm_cost_baseline.prompt_coverage.rule import RULE
from llm_cost_baseline.records.coverage import PromptCoverage
from llm_cost_baseline.records.session import SessionResult
from llm_cost_baseline.report.coverage import render_coverage_report
from llm_cost_baseline.util.gc_tuning import reduce_gc_frequency

if TYPE_CHECKING:
    from llm_cost_baseline.prompt_coverage.measurement import CoverageMeasurement

_FIRST_UPDATE_HINT = "\nTo list the prompts that no test sends, run `pytest --llm-cost-coverage`."
# Coverage parses most files, at about 100 a second. A first update did not ask for that wait.
MAX_FIRST_UPDATE_FILE_COUNT = 1000


class CoverageReporter:
    """The coverage that `is_requested`, a first update or a check against `base` needs."""

    def __init__(self, project: Project, mode: str, base: str | None, is_requested: bool) -> None:
        self._project = project
        self._is_check = mode == "check"
        self._is_first_update = mode == "update" and not project.baseline_path.exists()
        self._base = base
        self._is_requested = is_requested
        self._prompts: tuple[PromptCoverage, ...] | None = None
        self._edited_prompts: tuple[PromptCoverage, ...] = ()
        self._starter_test = ""

    @reduce_gc_frequency()
    def measure_session(self, session: SessionResult) -> None:
        """Compare the requests of `session` with the source. An ordinary check reads no file."""
        root, settings = self._project.root, self._project.settings
        severity = settings.get_feature_limits("").rules[RULE] if self._is_check else "off"

        @cache
        def get_measurement() -> "CoverageMeasurement":
            from llm_cost_baseline.prompt_coverage.measurement import CoverageMeasurement

            return CoverageMeasurement(root, exclude_session_tests(session, settings))

        if self._is_requested or (
            self._is_first_update
            and len(get_measurement().application_files) <= MAX_FIRST_UPDATE_FILE_COUNT
        ):
            self._prompts = get_measurement().list_all_prompts()
        if self._is_requested and (prompt := self._get_largest_unsent_prompt()):
            from llm_cost_baseline.prompt_coverage.starter_test import build_starter_test

            names = get_measurement().application_files
            self._starter_test = build_starter_test(root, names, prompt.source)
        try:
            if severity != "off" and (base_commit := find_local_base_commit(root, self._base)):
                self._edited_prompts = get_measurement().list_edited_prompts(base_commit)
        except InputError as error:
            # A clone without the base must not fail the session for a rule that only warns.
            if severity == "fail":
                raise InputError(f"{RULE} needs the base revision. {error}") from error

    def add_results(self, session: SessionResult) -> SessionResult:
        return session._replace(prompt_coverage=self._prompts, edited_prompts=self._edited_prompts)

    def render_report(self, *, width: int, colour: bool, verbose: bool) -> str:
        """Return the text to append to the terminal report, which may be empty."""
        if not self._is_requested:
            is_skipped = self._is_first_update and self._prompts is None
            return _FIRST_UPDATE_HINT if is_skipped or self._get_largest_unsent_prompt() else ""
        return "\n" + render_coverage_report(
            self._prompts or (), self._starter_test, width=width, colour=colour, verbose=verbose
        )

    def _get_largest_unsent_prompt(self) -> PromptCoverage | None:
        return next((prompt for prompt in self._prompts or () if not prompt.covered), None)
