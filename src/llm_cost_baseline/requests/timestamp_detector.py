"""Detection of the current time in a test's requests, and of how long each reading lasts."""

from collections import defaultdict
from typing import NamedTuple

from llm_cost_baseline.records.request import Part, PartMetadata
from llm_cost_baseline.requests.part_fingerprint import FingerprintedPart
from llm_cost_baseline.requests.timestamps import Timestamp, is_current_time

# The longest time between reading the clock and sending the call.
_SENDING_SECONDS = 0.1


class _Reading(NamedTuple):
    timestamp: Timestamp
    is_frozen: bool


class TimestampDetector:
    """Marks the parts of one test's requests that hold the current time."""

    def __init__(self, test_start_time: float, process_start_time: float) -> None:
        self._start_times = test_start_time, process_start_time
        # Both are by the checksum of a part's text.
        self._readings: dict[int, _Reading | None] = {}
        self._send_times: defaultdict[int, list[float]] = defaultdict(list)

    def add_part(
        self, part: FingerprintedPart, send_time: float, frozen_time: float | None
    ) -> None:
        """Record that `part` was sent at `send_time`, while the test saw `frozen_time`."""
        checksum = part.metadata.checksum
        self._send_times[checksum].append(send_time)
        if checksum in self._readings:
            return
        self._readings[checksum] = None
        test_age, process_age = (send_time - start_time for start_time in self._start_times)
        for timestamp in part.timestamps:
            is_frozen = frozen_time is not None and is_current_time(
                timestamp, frozen_time, test_age, test_age
            )
            if is_frozen or is_current_time(timestamp, send_time, test_age, process_age):
                self._readings[checksum] = _Reading(timestamp, is_frozen)
                return

    def mark_current_timestamps(
        self, part: Part, metadata: PartMetadata, was_reused_in_recording: bool
    ) -> tuple[Part, PartMetadata]:
        """Return `part` and `metadata` with any current time marked.

        Calls within one second have the same timestamp by chance. It counts as read once for the
        test only if it outlasted its own resolution.
        """
        if not (reading := self._readings.get(metadata.checksum)):
            return part, metadata
        offset, resolution = reading.timestamp.offset, reading.timestamp.resolution
        send_times = self._send_times[metadata.checksum]
        max_age = resolution + min(2 * resolution, _SENDING_SECONDS)
        is_reused = was_reused_in_recording or max(send_times) - min(send_times) > max_age
        # Nothing after the timestamp can be shared.
        chunks = metadata.chunks
        ends = [
            i
            for i, chunk in enumerate(chunks, 1)
            if chunk.value_kind and chunk.value_offset <= offset
        ]
        chunks = chunks[: max(ends, default=0)]
        marked = part._replace(
            volatility="frozen" if reading.is_frozen else "clock",
            value_lifetime="test"
            if is_reused and part.is_instruction and not reading.is_frozen
            else "call",
            shared_token_count=min(
                part.shared_token_count, chunks[-1].token_count if chunks else 0
            ),
        )
        return marked, metadata._replace(timestamp_offset=offset, chunks=chunks)
