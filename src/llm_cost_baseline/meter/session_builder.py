"""The results of a session, collected from its tests and its workers."""

import pickle
import uuid
from dataclasses import dataclass, field
from decimal import Decimal

from llm_cost_baseline.capture.children.spool import pickle_value
from llm_cost_baseline.records.money import EXACT
from llm_cost_baseline.records.session import NodeResult, SessionResult


@dataclass
class SessionBuilder:
    """A session's results so far.

    Each xdist worker sends its own, and the controller merges them.
    """

    results: dict[str, NodeResult] = field(default_factory=dict)
    # Every test that was collected, selected or not, and the files that have no others.
    collected_ids: set[str] = field(default_factory=set)
    fully_collected_files: set[str] = field(default_factory=set)
    notices: set[str] = field(default_factory=set)
    crashed_workers: set[str] = field(default_factory=set)
    is_filtered: bool = False
    spent_usd: Decimal = Decimal(0)
    live_calls: int = 0
    stop_reason: str = ""

    def add_result(self, result: NodeResult) -> None:
        """Store `result`.

        A rerun test keeps its last; a fixture its most complete, in any order.
        """
        earlier = self.results.get(result.node_id)
        if earlier and result.is_fixture_scoped:
            result = max(earlier, result, key=_get_completeness_key)
        self.results[result.node_id] = result

    def add_spend(self, usd: Decimal, calls: int) -> None:
        self.spent_usd = EXACT.add(self.spent_usd, usd)
        self.live_calls += calls

    def serialize_and_reset(self) -> bytes:
        """Return the contents as a pickle that xdist can send, and reset them."""
        payload = pickle_value(self)
        vars(self).update(vars(SessionBuilder()))
        return payload

    def merge_worker_payload(self, payload: bytes) -> None:
        """Add the contents of `payload`, from a worker's `serialize_and_reset()`."""
        # It comes from a worker that this process started.
        other: SessionBuilder = pickle.loads(payload)
        for result in other.results.values():
            self.add_result(result)
        self.collected_ids |= other.collected_ids
        self.fully_collected_files |= other.fully_collected_files
        self.notices |= other.notices
        self.is_filtered |= other.is_filtered
        self.add_spend(other.spent_usd, other.live_calls)
        self.stop_reason = self.stop_reason or other.stop_reason

    def build_session(self, *, stopped_early: bool) -> SessionResult:
        not_run = frozenset(self.collected_ids - self.results.keys())
        return SessionResult(
            id=uuid.uuid4().hex,
            results=tuple(self.results[node_id] for node_id in sorted(self.results)),
            not_run=not_run,
            collected_files=frozenset(self.fully_collected_files),
            filtered=self.is_filtered or stopped_early or bool(not_run),
            crashed_workers=tuple(sorted(self.crashed_workers)),
            spent_usd=self.spent_usd,
            live_calls=self.live_calls,
            notices=tuple(sorted(self.notices)),
        )


def _get_completeness_key(result: NodeResult) -> tuple[bool, int, list[str]]:
    call_keys = [repr((call.usage.line_items, call)) for call in result.calls]
    return result.outcome == "passed", len(call_keys), call_keys
