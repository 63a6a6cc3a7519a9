"""The transfer of results from xdist workers and forked tests to the controlling process."""

import re
from typing import Any

import pytest

from llm_cost_baseline.plugin.tracker import PAYLOAD_ATTRIBUTE, Tracker
from llm_cost_baseline.records.session import NodeResult

_CAP_DIRECTORY_KEY = "llm_cost_cap"
_GROUP_SUFFIX = re.compile(r"@[^\]/]*$")


class WorkerPlugin:
    """An xdist worker's plugin, which sends each test's result with its report."""

    def __init__(self, config: Any, tracker: Tracker) -> None:
        self._output = config.workeroutput
        self._meter = tracker.meter
        if self._meter.cap and _CAP_DIRECTORY_KEY in config.workerinput:
            self._meter.cap.use_shared_directory(config.workerinput[_CAP_DIRECTORY_KEY])

    # As a report is sent, not as it is made: rerun plugins drop some.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._meter.session_builder.results and not hasattr(report, PAYLOAD_ATTRIBUTE):
            setattr(report, PAYLOAD_ATTRIBUTE, self._meter.session_builder.serialize_and_reset())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._meter.finish_session()
        self._output[PAYLOAD_ATTRIBUTE] = self._meter.session_builder.serialize_and_reset()


class ControllerPlugin:
    """The plugin that merges the results of xdist workers and forked tests."""

    def __init__(self, config: pytest.Config, tracker: Tracker) -> None:
        self._config = config
        self._node_ids = tracker.node_ids
        self._cap = tracker.meter.cap
        self._session_builder = tracker.meter.session_builder

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._cap:
            node.workerinput[_CAP_DIRECTORY_KEY] = self._cap.shared_directory

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        # Taken off the report, so that no other plugin writes it anywhere.
        if payload := vars(report).pop(PAYLOAD_ATTRIBUTE, None):
            self._session_builder.merge_worker_payload(payload)
            self._enforce_spend_cap()
        elif report.when == "???":  # The process died in this test.
            self._session_builder.add_result(
                NodeResult(self._convert_pytest_id(report.nodeid), "failed")
            )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if payload := getattr(node, "workeroutput", {}).pop(PAYLOAD_ATTRIBUTE, None):
            self._session_builder.merge_worker_payload(payload)
        if error and not hasattr(node, "workeroutput"):
            self._session_builder.crashed_workers.add(node.gateway.id)

    def _enforce_spend_cap(self) -> None:
        """Stop xdist at the cap, for workers that have no access to its shared directory."""
        if self._cap:
            self._cap.set_stop_reason_at_limit(self._session_builder.spent_usd)
            if self._cap.stop_reason and (
                xdist := self._config.pluginmanager.get_plugin("dsession")
            ):
                xdist.shouldstop = self._cap.stop_reason

    def _convert_pytest_id(self, pytest_id: str) -> str:
        node_id = self._node_ids.convert_pytest_id(pytest_id)
        is_grouped = self._config.getoption("dist", None) == "loadgroup"
        return _GROUP_SUFFIX.sub("", node_id) if is_grouped else node_id
