"""pytest hooks that tell the meter which test or fixture is running."""

import os
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from llm_cost_baseline.capture.boundary import ErrorBoundary
from llm_cost_baseline.capture.feature_blocks import validate_feature_name
from llm_cost_baseline.capture.hooks import hooks
from llm_cost_baseline.meter.call_log import CallLog
from llm_cost_baseline.meter.meter import Meter
from llm_cost_baseline.meter.node_ids import NodeIdBuilder
from llm_cost_baseline.meter.usage import LlmUsage
from llm_cost_baseline.plugin.cassette_uses import find_managed_cassettes, list_cassette_uses
from llm_cost_baseline.records.session import CassetteUse, NodeOutcome
from llm_cost_baseline.util.clock import get_real_time

# The attribute on which a report carries results to another process. `workeroutput` is lost
# whole in a crash, and `user_properties` end up in JUnit XML.
PAYLOAD_ATTRIBUTE = "llm_cost_parcel"

_NODE_ID = pytest.StashKey[str]()


def get_marked_feature(item: pytest.Item) -> str | None:
    """Return the name in the closest `llm_feature` marker of `item`, if any."""
    if marker := item.get_closest_marker("llm_feature"):
        return validate_feature_name(marker.args[0] if marker.args else marker.kwargs.get("name"))
    return None


class Tracker:
    """A pytest plugin that opens and closes a call log for each test and wider-scoped fixture."""

    def __init__(self, meter: Meter, node_ids: NodeIdBuilder) -> None:
        self.meter = meter
        self.node_ids = node_ids
        self._is_forked = False
        self._pid = os.getpid()
        self._test_log: CallLog | None = None
        self._outcome: NodeOutcome = "failed"
        self._has_failed = False
        self._fixture_refusals: list[str] = []
        # What is known of the cassettes that a recorder's plugin opened for this test, by path.
        self._managed_cassettes: dict[str, CassetteUse] = {}

    def get_node_id(self, item: pytest.Item) -> str:
        # Kept from collection: some xdist versions then add "@group" to the item's own.
        if _NODE_ID not in item.stash:
            item.stash[_NODE_ID] = self.node_ids.get_node_id(item)
        return item.stash[_NODE_ID]

    def create_llm_usage_fixture(self, item: pytest.Item) -> LlmUsage:
        """Return the value of the `llm_usage` fixture for `item`."""
        # `getfixturevalue("llm_usage")` can turn capture on in the middle of a test.
        log = self._test_log or self._open_test_log(item)
        return LlmUsage(lambda: self.meter.compute_totals(log))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.node_ids.queue_parametrized_item(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._open_test_log(item)
        return (yield)

    # Outermost, to see the outcome as xfail and unittest leave it.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if self.meter.cap:
            self.meter.watchdog.cancel_interrupt()  # A long traceback is slow to render.
        report = yield
        if self._test_log is None:
            return report
        if report.failed:
            self._has_failed = True
            self._add_refusal_section(self._test_log, report)
        elif report.when == "call" or (report.when == "setup" and report.skipped):
            # Subtests report first, so the last outcome is the test's own.
            self._outcome = report.outcome
        if report.when == "teardown":
            line = report.location[1]
            outcome = "failed" if self._has_failed else self._outcome
            line = None if line is None or line < 0 else line + 1
            cassettes = list_cassette_uses(
                self._test_log, self.node_ids.root, item.name, self._managed_cassettes
            )
            self.meter.close_log_and_record_result(self._test_log, outcome, line, cassettes)
            self._test_log = None
        if reason := self.meter.check_spend_cap():
            item.session.shouldfail = self.meter.session_builder.stop_reason = reason
        if self._is_forked and report.when == "teardown":
            setattr(report, PAYLOAD_ATTRIBUTE, self.meter.session_builder.serialize_and_reset())
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        """Attribute a wider-scoped fixture's calls to it, not to the first and last tests that use
        it.
        """
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            value = yield
            if fixturedef.argname in ("vcr", "cassette", "vcr_cassette"):
                with ErrorBoundary():
                    self._managed_cassettes |= find_managed_cassettes(fixturedef, request, value)
            return value
        meter = self.meter
        node_id, feature = self.node_ids.build_fixture_id_and_feature(fixturedef, request)
        log = meter.open_log(node_id, lambda: feature, is_fixture_scoped=True)
        outcome: NodeOutcome = "failed"
        # Finalizers run last to first, so these two surround the fixture's own teardown.
        request.addfinalizer(
            lambda: meter.close_log_and_record_result(
                log, outcome, None, list_cassette_uses(log, self.node_ids.root, "", {})
            )
        )
        meter.start_attributing_calls_to(log)
        try:
            value = yield
            outcome = "passed"
            return value
        except (pytest.skip.Exception, pytest.xfail.Exception):
            outcome = "skipped"
            raise
        finally:
            if outcome == "failed":
                self._fixture_refusals += meter.list_refusal_messages(log)
            meter.stop_attributing_calls_to(log)
            if self._test_log:
                self._test_log.start_time = get_real_time()
            request.addfinalizer(lambda: meter.start_attributing_calls_to(log))

    def _open_test_log(self, item: pytest.Item) -> CallLog:
        if os.getpid() != self._pid:  # pytest-forked. The parent keeps what came before.
            self._pid, self._is_forked = os.getpid(), True
            self.meter.session_builder.serialize_and_reset()
        if self._test_log:  # A retry plugin has begun again without a teardown report.
            self.meter.close_log_and_record_result(self._test_log, "failed")
        hooks.restore_feature_hooks()
        node_id = self.get_node_id(item)

        def get_feature() -> str:
            # Read late, since a fixture can add the marker. Collection has refused bad ones.
            with suppress(ValueError):
                if name := get_marked_feature(item):
                    return name
            return self.node_ids.get_default_feature(node_id)

        self._test_log = self.meter.open_log(node_id, get_feature, is_fixture_scoped=False)
        self._outcome, self._has_failed, self._fixture_refusals = "failed", False, []
        self._managed_cassettes = {}
        self.meter.start_attributing_calls_to(self._test_log)
        return self._test_log

    def _add_refusal_section(self, test: CallLog, report: pytest.TestReport) -> None:
        if misses := self._fixture_refusals + self.meter.list_refusal_messages(test):
            title, text = "llm-cost: refused call", "\n".join(misses)
            # As part of the failure it reaches JUnit XML too.
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section(title, text)
            else:
                report.sections.append((title, text))
