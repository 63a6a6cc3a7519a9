"""Runs the gate in process, which is far quicker than pytest.

This is the only helper that passes calls to the product's internals. Its input is the plain data
of `support.sessions`, and its output is what a user sees. Keep both when the internals change.
"""

import json
import tempfile
import time
from functools import cached_property
from pathlib import Path

from llm_cost_baseline.project import Project
from llm_cost_baseline.records.exchange import Capture, Exchange, Recording
from llm_cost_baseline.records.session import NodeResult, SessionResult
from llm_cost_baseline.report import markdown, terminal
from llm_cost_baseline.requests.call_builder import CallBuilder
from support.results import GateResult, sum_input_tokens
from support.sessions import TEST_FILE, build_session

_ORIGINS = {"recording": "live", "refused": "replayed", "test-double": "mocked"}


class Gate:
    """A project directory in which sessions are measured, checked and accepted."""

    def __init__(self, root):
        self.root = root
        self.path = root / "llm-cost-baseline.yaml"
        (root / TEST_FILE).touch()

    def configure(self, toml):
        (self.root / "llm-cost.toml").write_text(toml)

    def measure(self, *sessions):
        """Measure `sessions`, as `pytest --llm-cost` does."""
        return InProcessResult(self.root, sessions, Project.measure)

    def update(self, *sessions, prune=False):
        """Write `sessions` to the baseline, as `pytest --llm-cost-update` does."""
        return InProcessResult(self.root, sessions, Project.update, prune)

    def check(self, *sessions, partial=True):
        """Gate `sessions`, as pytest does or, if `partial` is false, as `llm-cost check` does."""
        return InProcessResult(self.root, sessions, Project.check, partial)

    def compare(self, before, after):
        """Gate one test that makes the calls `after` against a new baseline of `before`."""
        self.path.unlink(missing_ok=True)
        self.update(build_session({"test_a": before}))
        return self.check(build_session({"test_a": after}))

    def list_baseline_tests(self):
        """Return the baseline's test names by feature."""
        return {
            feature: [node_id.partition("::")[2] for node_id in tests]
            for feature, tests in Project.load(self.root).baseline.features.items()
        }


class InProcessResult(GateResult):
    """The result of one gate operation. The run file and report are rendered on first use."""

    def __init__(self, root, sessions, operation, *arguments):
        self._project = Project.load(root)
        self._sessions = [convert_session(session) for session in sessions]
        self._verdict = operation(self._project, self._sessions, *arguments)
        self.exit_code = 0 if self._verdict.passed else 1

    @property
    def causes(self):
        """The causes of every feature's change, with the exact amounts that reports round."""
        return [cause for change in self._verdict.changes for cause in change.causes]

    @property
    def increase_usd(self):
        """The increase in cost per test, summed over the features."""
        changes = self._verdict.changes
        return float(sum(change.priced_increase_usd / change.run_count for change in changes))

    @property
    def input_cost_ratio(self):
        """The cost of the only feature without its output, relative to the baseline's."""
        (change,) = self._verdict.changes
        before, after = (sum_input_tokens(side.usd) for side in (change.before, change.after))
        return float(after / before)

    def save(self, path):
        """Write the run file to `path`."""
        self._project.save_run_file(path, self._sessions, self._verdict)

    @cached_property
    def run_file(self):
        with tempfile.TemporaryDirectory() as directory:
            self.save(path := Path(directory, "run.json"))
            return json.loads(path.read_bytes())

    @cached_property
    def output(self):
        """The terminal report, with no line wrapped."""
        return terminal.render_report(self._verdict, width=1000, colour=False)

    @cached_property
    def comment(self):
        """The Markdown of the pull request's comment."""
        return markdown.render_report(self._verdict)


def convert_session(session):
    """Return the record that the plugin would build from the calls of `session`."""
    call_builder = CallBuilder(get_feature_model=lambda feature: "", root=session.checkout)
    return SessionResult(
        id=session.id,
        results=tuple(
            _convert_node(node, call_builder.create_with_shared_state()) for node in session.nodes
        ),
        not_run=session.not_run,
        collected_files=session.collected_files,
        filtered=session.filtered,
        crashed_workers=session.crashed_workers,
    )


def _convert_node(node, call_builder):
    start_time = node.start_time or time.time()
    for call in node.calls:
        call_builder.add_capture(_build_capture(call))
    calls = (
        call._replace(metadata=call.metadata._replace(process_id=node.worker))
        for call in call_builder.build_and_clear_calls(start_time)
    )
    return NodeResult(
        node.node_id, node.outcome, tuple(calls), is_fixture_scoped=node.is_fixture_scoped
    )


def _build_capture(call):
    return Capture(
        exchange=_build_exchange(call),
        origin=_ORIGINS.get(call.origin, call.origin),
        feature=call.feature,
        start_time=call.start_time or time.time(),
        response_time=call.response_time or time.time(),
        recording=_build_recording(call) if call.origin == "replayed" else None,
        is_being_recorded=call.origin == "recording",
        refused=call.origin == "refused",
        from_test_double=call.origin == "test-double",
    )


def _build_exchange(call):
    headers = {"date": call.response_date} if call.response_date else {}
    return Exchange("POST", call.url, call.request_body, call.status, headers, call.response_body)


def _build_recording(call):
    """Return the cassette entry of a replayed `call`. With no cassette, it equals the call."""
    cassette = call.cassette or (call,)
    entry, entries = cassette[call.cassette_index], [_build_exchange(each) for each in cassette]
    cassette_id = str(id(call.cassette or call))
    return Recording(
        cassette_id, call.cassette_index, entry.request_body, entry.url, lambda: entries, bytes
    )
