"""The recorded request of each replayed call that differs from its recording."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from llm_cost_baseline.providers import parse_request, read_usage
from llm_cost_baseline.providers.parsing import JobPricingKeys
from llm_cost_baseline.records.exchange import Capture, Exchange
from llm_cost_baseline.requests.cassette_matching import CassetteMatcher, restore_filtered_fields
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from llm_cost_baseline.requests.pending_call import (
    PendingCall,
    compute_response_digest,
)
from llm_cost_baseline.requests.stored_contexts import ContextStore

_log = logging.getLogger("llm_cost_baseline")


class RecordingMatcher:
    """Finds and fingerprints recorded requests. It keeps the last cassette for the next test."""

    def __init__(self, fingerprinter: RequestFingerprinter) -> None:
        # The provider's stored context, as it was recorded.
        self.store = ContextStore(fingerprinter)
        self._cassette: CassetteMatcher | None = None

    def attach_recordings(self, pending_calls: Sequence[PendingCall], jobs: JobPricingKeys) -> None:
        """Attach the matching cassette entry to each call whose request has changed."""
        replays_by_cassette = defaultdict(list)
        for pending in pending_calls:
            if recording := pending.capture.recording:
                replays_by_cassette[recording.cassette_id].append((pending, recording))
        for replays in replays_by_cassette.values():
            changed = {
                call_index: (pending.fingerprint, recording.entry_index)
                for call_index, (pending, recording) in enumerate(replays)
                if pending.fingerprint and pending.capture.exchange.request_body
            }
            if not changed:
                continue
            cassette = self._cassette
            if cassette is None or not all(
                cassette.contains_recording(played) for _, played in replays
            ):
                cassette = self._cassette = CassetteMatcher(replays[0][1], self.store.fingerprinter)
            used_indexes = {
                played.entry_index
                for index, (_, played) in enumerate(replays)
                if index not in changed
            }
            entry_indexes = cassette.match_calls(changed, used_indexes)
            for call_index, (_, played) in changed.items():
                entry_index = entry_indexes.get(call_index, played)
                _log.debug("A call played entry %d and belongs to entry %d", played, entry_index)
                self._attach_recording(
                    replays[call_index][0],
                    cassette.entries[entry_index],
                    entry_index != played,
                    jobs,
                )

    def _attach_recording(
        self, pending: PendingCall, entry: Exchange, is_reassigned: bool, jobs: JobPricingKeys
    ) -> None:
        """Set the recorded request of `pending` from `entry`, and usage if `is_reassigned`."""
        exchange, recording = pending.capture.exchange, pending.capture.recording
        assert recording
        if is_reassigned:
            pending.usage = read_usage(entry, jobs)[0]
            pending.response_digest = compute_response_digest(pending.usage, entry)
        body = restore_filtered_fields(
            entry.request_body, exchange.request_body, recording.get_scrubbed_body()
        )
        headers = recording.request_headers or exchange.request_headers
        parsed_request = parse_request(entry.url, body, headers)
        pending.recorded_fingerprint = self.store.fingerprint_request(parsed_request, pending.usage)
        pending.response_date = entry.response_headers.get("date", "")
        pending.is_scrubbed = (
            pending.recorded_fingerprint is None
            or body != entry.request_body
            or headers != recording.request_headers
        )


def is_identical_to_recording(capture: Capture) -> bool:
    exchange, recording = capture.exchange, capture.recording
    return recording is not None and (
        (recording.request_body, recording.url, recording.request_headers)
        == (exchange.request_body, exchange.url, exchange.request_headers)
    )
