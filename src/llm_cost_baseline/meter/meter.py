"""`Meter`, which attributes each call, from any thread, to the running test or fixture."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from decimal import Decimal

from llm_cost_baseline.capture import native_io
from llm_cost_baseline.capture.attempt import Attempt
from llm_cost_baseline.capture.children.environment import export_capture_variables
from llm_cost_baseline.capture.children.reporter import register_fork_handler
from llm_cost_baseline.capture.children.spool import Spool
from llm_cost_baseline.capture.feature_blocks import escape_surrogates
from llm_cost_baseline.capture.hooks import hooks
from llm_cost_baseline.capture.observers import Observer, SessionSlot, SpendCapReached
from llm_cost_baseline.meter.call_log import CallLog
from llm_cost_baseline.meter.node_ids import NodeIdBuilder
from llm_cost_baseline.meter.session_builder import SessionBuilder
from llm_cost_baseline.meter.spend import SpendCap, SpendCounter, Watchdog
from llm_cost_baseline.project import Project
from llm_cost_baseline.records.session import CassetteUse, NodeOutcome, NodeResult
from llm_cost_baseline.records.totals import Totals
from llm_cost_baseline.requests.call_builder import CallBuilder


class Meter(Observer):
    """A session's observer. It keeps a call log for each test and each wider-scoped fixture."""

    def __init__(
        self,
        project: Project,
        node_ids: NodeIdBuilder,
        max_spend: Decimal | None,
        count_tokens: bool,
    ) -> None:
        self._spool = Spool(capped=max_spend is not None)
        super().__init__(self._spool.directory)
        self.project = project
        self.session_builder = SessionBuilder()
        self.cap: SpendCap | None = None
        if max_spend is not None:
            self.cap = SpendCap(max_spend, project.rate_card, self.spool_directory)
        self.watchdog = Watchdog(self._poll_spend_cap)
        self._node_ids = node_ids
        self._call_builder = CallBuilder(
            count_tokens, project.settings.get_default_model, project.root
        )
        self._spend = SpendCounter(project.rate_card, self.cap)
        # Not a context variable: that is empty in pool threads and stale in long-lived tasks.
        self._running_logs: list[CallLog] = []
        self._open_logs: dict[CallLog, None] = {}  # An ordered set.
        self._logs_outside_tests: dict[str, CallLog] = {}
        # Hooks append here without the lock, so that a user's call never waits for it.
        self._pending: deque[tuple[CallLog, Attempt]] = deque()
        self._lock = threading.RLock()
        self._parsing_thread_id: int | None = None
        self._cleanup = ExitStack()

    def clear_results(self) -> None:
        """Free the session's calls, once they have been reported."""
        self.session_builder.results.clear()
        self._call_builder = CallBuilder()

    def start_capture(self, slot: SessionSlot) -> None:
        self._cleanup.callback(self._spool.remove_directory)
        self._cleanup.callback(export_capture_variables(self.spool_directory))
        slot.observer = self
        self._cleanup.callback(setattr, slot, "observer", None)
        register_fork_handler()
        hooks.acquire()
        self._cleanup.callback(hooks.release)
        if self.cap:
            self.watchdog.start()
            self._cleanup.callback(self.watchdog.stop)

    def stop_capture(self) -> None:
        self._cleanup.close()

    def register_attempt(self, attempt: Attempt) -> None:
        __tracebackhide__ = True
        if self._parsing_thread_id == threading.get_ident():  # Our own request to count tokens.
            attempt.close(discard=True)
            return
        if has_ended := attempt.end_time is not None:
            self._enqueue_attempt(attempt)
        # Only the cap needs the lock and the spool before the request is sent.
        if self.cap and not attempt.from_test_double:
            reason = self.check_spend_cap()
            if reason and self.cap.is_billable_attempt(attempt):
                self.watchdog.schedule_interrupt(reason)
                raise SpendCapReached(reason)
        if not has_ended:
            self._enqueue_attempt(attempt)

    def get_current_scope(self) -> CallLog:
        return self._get_current_log()

    def get_default_model(self, feature: str) -> str:
        return self.project.settings.get_default_model(feature)

    def record_cassette_use(self, cassette: object, path: str) -> None:
        with suppress(OSError):  # The working directory may be gone.
            self._get_current_log().cassettes[native_io.make_absolute(path)] = cassette

    def add_notice(self, text: str) -> None:
        self.session_builder.notices.add(escape_surrogates(text))

    def open_log(
        self, node_id: str, get_feature: Callable[[], str], *, is_fixture_scoped: bool
    ) -> CallLog:
        log = CallLog(
            node_id, get_feature, is_fixture_scoped, self, self._call_builder, self._spend
        )
        self._open_logs[log] = None
        return log

    def start_attributing_calls_to(self, log: CallLog) -> None:
        """Attribute the calls from now on to `log`."""
        with self._lock:
            self._add_pending_and_child_attempts_to_logs()
            self._expire_closed_feature_blocks()
            self._running_logs.append(log)

    def stop_attributing_calls_to(self, log: CallLog) -> None:
        """Stop attributing calls to `log`."""
        with self._lock:
            if log in self._running_logs:
                self._add_pending_and_child_attempts_to_logs()
                self._expire_closed_feature_blocks()
                self._running_logs.remove(log)

    def close_log_and_record_result(
        self,
        log: CallLog,
        outcome: NodeOutcome,
        line: int | None = None,
        cassettes: tuple[CassetteUse, ...] = (),
    ) -> None:
        """Parse the calls of `log`, and add its result and spend to the session."""
        with self._lock:
            if log not in self._open_logs:
                return
            self.stop_attributing_calls_to(log)
            self._move_pending_attempts_to_logs()
            self._parsing_thread_id = threading.get_ident()
            try:
                calls = log.close()
            finally:
                self._parsing_thread_id = None
            del self._open_logs[log]
            result = NodeResult(
                node_id=log.node_id,
                outcome=outcome,
                calls=calls,
                line_number=line,
                is_fixture_scoped=log.is_fixture_scoped,
                cassettes=cassettes,
            )
            self._spool.remove_ended_journals()
            self.session_builder.add_result(result)
            self.session_builder.add_spend(*self._spend.pop_unreported_spend())

    def finish_session(self) -> None:
        """Close every open log and stop capture. An open test or fixture counts as failed."""
        with self._lock:
            self._add_pending_and_child_attempts_to_logs()
            for log in list(self._open_logs):
                is_complete = self._logs_outside_tests.get(log.node_id) is log
                self.close_log_and_record_result(log, "passed" if is_complete else "failed")
            self.session_builder.stop_reason = (
                self.check_spend_cap() or self.session_builder.stop_reason
            )
        self.stop_capture()

    def compute_totals(self, log: CallLog) -> Totals:
        with self._lock:
            self._add_pending_and_child_attempts_to_logs()
            return log.compute_totals(self.project.rate_card)

    def list_refusal_messages(self, log: CallLog) -> list[str]:
        with self._lock:
            self._add_pending_and_child_attempts_to_logs()
            return log.list_refusal_messages()

    def check_spend_cap(self) -> str:
        """Price the calls so far. Return the reason that the spend cap stops the session, or ""."""
        if self.cap is None:
            return ""
        with self._lock:
            self._add_pending_and_child_attempts_to_logs()
            for log in list(self._open_logs):
                log.charge_live_calls()
            return self.cap.sync_spend_and_get_stop_reason()

    def _poll_spend_cap(self) -> None:
        try:
            permission_requests = self._spool.list_permission_requests()
            reason = self.check_spend_cap()
            self._spool.resume_children(permission_requests)
            if reason and permission_requests:
                self.watchdog.schedule_interrupt(reason)
        except (
            Exception
        ) as error:  # pytest would report this thread's exception against the running test.
            self.report_internal_error(error)

    def _get_current_log(self) -> CallLog:
        if running := self._running_logs[-1:]:  # One atomic read, since hooks hold no lock.
            return running[0]
        node_id = self._node_ids.find_importing_node_id()
        if node_id not in self._logs_outside_tests:
            log = self.open_log(node_id, lambda: node_id, is_fixture_scoped=True)
            if (
                self._logs_outside_tests.setdefault(node_id, log) is not log
            ):  # Another thread was first.
                del self._open_logs[log]
        return self._logs_outside_tests[node_id]

    def _enqueue_attempt(self, attempt: Attempt) -> None:
        self._pending.append((self._get_current_log(), attempt))
        # A call log limits its memory use as it grows. If the lock is busy, the next call does it.
        if self._lock.acquire(blocking=False):
            try:
                self._move_pending_attempts_to_logs()
            finally:
                self._lock.release()

    def _move_pending_attempts_to_logs(self) -> None:
        while self._pending:
            log, attempt = self._pending.popleft()
            (log if log in self._open_logs else self._get_current_log()).add_attempt(attempt)

    def _add_pending_and_child_attempts_to_logs(self) -> None:
        """Add pending attempts, and those of child processes, to their logs."""
        self._move_pending_attempts_to_logs()
        for attempt in self._spool.read_new_attempts(self):
            self._get_current_log().add_attempt(attempt)

    def _expire_closed_feature_blocks(self) -> None:
        if self.feature_blocks:
            for block in self.feature_blocks:
                block.is_expired = block.end_time is not None
            self.feature_blocks = [block for block in self.feature_blocks if not block.is_expired]
