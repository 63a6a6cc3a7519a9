"""The end of a session: the verdict, its files and its report. Not used in an xdist worker."""

from collections.abc import Callable, Generator, Iterator
from typing import Any, Literal

import pytest

from llm_cost_baseline.capture.observers import logger
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.github.base_commit import read_local_branch_changes
from llm_cost_baseline.github.publish import publish_verdict
from llm_cost_baseline.meter.meter import Meter
from llm_cost_baseline.plugin.coverage_reporter import CoverageReporter
from llm_cost_baseline.plugin.options import PluginOptions
from llm_cost_baseline.project import Project
from llm_cost_baseline.records.money import use_default_precision
from llm_cost_baseline.records.session import SessionResult
from llm_cost_baseline.records.verdict import Verdict
from llm_cost_baseline.report import terminal
from llm_cost_baseline.report.escaping import escape_log_line
from llm_cost_baseline.report.findings import describe_finding
from llm_cost_baseline.report.suggestions import is_fixed_by_update
from llm_cost_baseline.report.summary import format_one_line_summary
from llm_cost_baseline.sources.branch import BranchChanges

_EXIT_CODES_WITHOUT_VERDICT = (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)


class GatePlugin:
    """The pytest plugin that computes the verdict after the tests, then saves and reports it."""

    def __init__(self, project: Project, options: PluginOptions, meter: Meter) -> None:
        self._project = project
        self._options = options
        self._meter = meter
        self._was_interrupted = False
        self._verdict: Verdict | None = None
        self._coverage = CoverageReporter(project, options.mode, options.base, options.coverage)
        self._output_lines: list[str] = []
        self._errors: list[str] = []

    def pytest_keyboard_interrupt(self) -> None:
        self._was_interrupted = True

    # First, because JUnit XML is written in this hook too.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._meter.finish_session()
        if session.exitstatus in _EXIT_CODES_WITHOUT_VERDICT:
            return
        stopped_early = bool(self._was_interrupted or session.shouldfail or session.shouldstop)
        session_result = self._meter.session_builder.build_session(stopped_early=stopped_early)
        if stop_reason := self._meter.session_builder.stop_reason:
            is_update = self._options.mode == "update"
            self._errors.append(stop_reason + " The baseline was not changed." * is_update)
        self._run_and_record_errors(lambda: self._coverage.measure_session(session_result))
        session_result = self._coverage.add_results(session_result)
        self._run_and_record_errors(
            lambda: self._compute_verdict(
                session_result, may_write=not stop_reason, stopped_early=stopped_early
            )
        )
        if verdict := self._verdict:
            self._save_and_publish(session_result, verdict)
        with use_default_precision():
            report_gate_failure(session, self._verdict, self._errors)
        if not session.config.pluginmanager.has_plugin("terminalreporter"):
            for line in self._output_lines:
                print(line)

    # Outermost, to come after pytest's own summary of failures.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if self._verdict:
            writer = terminalreporter.config.get_terminal_writer()
            with use_default_precision():
                text = terminal.render_report(
                    self._verdict, width=writer.fullwidth, colour=writer.hasmarkup
                )
            text += self._coverage.render_report(
                width=writer.fullwidth,
                colour=writer.hasmarkup,
                verbose=terminalreporter.verbosity > 0,
            )
            terminalreporter.write_sep("=", "llm-cost")
            # pytest escapes a whole message, newlines too, if one character cannot be encoded.
            for line in (*text.splitlines(), *self._output_lines):
                terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        # pytest runs several garbage collections next, and each would scan every call's records.
        self._project.release_memory()
        self._meter.clear_results()

    def _compute_verdict(
        self, session_result: SessionResult, *, may_write: bool, stopped_early: bool
    ) -> None:
        mode = self._options.mode
        if mode == "check":
            self._verdict = self._project.check([session_result], True, self._read_branch)
        elif mode == "update" and may_write:
            self._run_and_record_errors(
                lambda: self._update_baseline(session_result, stopped_early)
            )
        # Without a check or an update, still report and save the measurement.
        self._verdict = self._verdict or self._project.measure(
            [session_result], stopped_early=stopped_early
        )

    def _read_branch(self) -> BranchChanges | None:
        return read_local_branch_changes(self._project, self._options.base)

    def _update_baseline(self, session_result: SessionResult, stopped_early: bool) -> None:
        self._verdict = self._project.update(
            [session_result], prune=self._options.prune, stopped_early=stopped_early
        )

    def _save_and_publish(self, session_result: SessionResult, verdict: Verdict) -> None:
        if path := self._options.save:
            self._run_and_record_errors(
                lambda: self._project.save_run_file(
                    path, [session_result], verdict, True, self._read_branch
                )
            )
        self._run_and_record_errors(lambda: self._publish_verdict(verdict))

    def _publish_verdict(self, verdict: Verdict) -> None:
        self._verdict = publish_verdict(
            verdict,
            self._project,
            comment=self._options.comment,
            markdown=self._options.markdown,
            base=self._options.base,
            write_line=self._output_lines.append,
        )

    def _run_and_record_errors(self, step: Callable[[], None]) -> None:
        """Call `step`, and record any exception as an error that fails the session."""
        try:
            with use_default_precision():
                step()
        except InputError as error:
            self._errors.append(f"llm-cost: {error}")
        except Exception as error:
            logger.debug("The session could not be checked or reported.", exc_info=error)
            self._errors.append(
                f"llm-cost: an internal error ({type(error).__name__}) left this session "
                "unchecked. LLM_COST_DEBUG=1 shows the traceback."
            )


_REPORT_NAME = "llm-cost"


def report_gate_failure(
    session: pytest.Session, verdict: Verdict | None, errors: list[str]
) -> None:
    """Report a failed `verdict` or any `errors` in the exit code, the summary and JUnit XML.

    The failure is passed directly to those reporters. Through pytest's hooks it would become a test
    that --lf reruns and pytest-split times.
    """
    check_verdict = verdict if verdict and verdict.mode == "check" else None
    failures = [("run", error) for error in errors]
    lines = list(errors)
    # pytest reports failed tests itself, unless a plugin has reset the exit status.
    if check_verdict and (
        check_verdict.failures or (not check_verdict.passed and session.exitstatus == 0)
    ):
        failures += list(_iter_feature_failure_messages(check_verdict)) or [
            ("run", format_one_line_summary(check_verdict))
        ]
        lines.append(_format_failure_line(check_verdict))
    if not failures:
        return
    if session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    # pytest prints this in red, just above its last line.
    previous_reason = str(session.shouldfail or "")
    if previous_reason and not any(line.startswith(previous_reason) for line in lines):
        lines.insert(0, previous_reason)
    session.shouldfail = "\n".join(lines)
    for plugin in session.config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":
            for name, message in failures:
                _add_junit_failure(plugin, name, message)
    if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
        _add_failure_to_summary_line(reporter)


def _format_failure_line(verdict: Verdict) -> str:
    if not verdict.failures:
        return "LLM cost check incomplete: baseline tests failed"
    first_failure = verdict.failures[0]
    location = f" in {escape_log_line(first_failure.feature)}" if first_failure.feature else ""
    return f"LLM cost check failed: {first_failure.rule}{location}"


def _iter_feature_failure_messages(verdict: Verdict) -> Iterator[tuple[str, str]]:
    messages: dict[str, list[str]] = {}
    for finding in verdict.failures:
        messages.setdefault(finding.feature or "run", []).append(
            f"{finding.rule}: {describe_finding(finding)}"
        )
    unfixed = {f.feature or "run" for f in verdict.failures if not is_fixed_by_update(f)}
    for feature, lines in messages.items():
        if verdict.accept_command and feature not in unfixed:
            lines.append(f"To accept it: {verdict.accept_command}")
        yield feature, "\n".join(lines)


def _add_junit_failure(junit: Any, name: str, message: str) -> None:
    def build_report(when: Literal["call", "teardown"], failure: str | None) -> pytest.TestReport:
        node_id, location = f"{_REPORT_NAME}::gate[{name}]", (_REPORT_NAME, None, name)
        return pytest.TestReport(
            node_id, location, {}, "failed" if failure else "passed", failure, when
        )

    junit.pytest_runtest_logreport(build_report("call", message))
    junit.pytest_runtest_logreport(build_report("teardown", None))


def _add_failure_to_summary_line(reporter: Any) -> None:
    """Add "1 llm-cost gate failed" to pytest's last line, without counting a failed test."""
    reporter.stats[f"{_REPORT_NAME} gate failed"] = [
        pytest.CollectReport(_REPORT_NAME, "failed", None, [])
    ]
    reporter.stats.setdefault("failed", [])
    # Invalidate the reporter's cached color.
    reporter._main_color = None
