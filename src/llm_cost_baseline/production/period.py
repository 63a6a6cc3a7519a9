"""The period that production's usage files cover."""

import math
from decimal import Decimal

from llm_cost_baseline.usage_files.entries import UsageEntry, parse_timestamp

DAYS_PER_MONTH = 30
_SECONDS_PER_DAY = 86_400


class ObservedPeriod:
    """The time range that production's entries cover."""

    def __init__(self) -> None:
        self._start_seconds, self._end_seconds = math.inf, -math.inf
        self._call_count = 0
        self._open_row_starts: set[float] = set()
        self._all_have_timestamps = True

    def extend_to_include(self, entry: UsageEntry) -> None:
        start = parse_timestamp(entry.start)
        if start is None:
            self._all_have_timestamps = False
            return
        end = parse_timestamp(entry.end) if entry.aggregate else None
        self._start_seconds = min(self._start_seconds, start)
        self._end_seconds = max(self._end_seconds, end or start)
        if not entry.aggregate:
            self._call_count += 1
        elif end is None:
            self._open_row_starts.add(start)

    def compute_days(self) -> Decimal | None:
        """Return the length in days, or None if it is zero or an entry has no timestamp."""
        if not self._all_have_timestamps:
            return None
        seconds = self._end_seconds - self._start_seconds
        # Add one mean interval for the last call, or the last row without an end time.
        timestamp_count = self._call_count + len(self._open_row_starts)
        if timestamp_count > 1:
            seconds *= timestamp_count / (timestamp_count - 1)
        elif self._open_row_starts:
            seconds = _SECONDS_PER_DAY
        return Decimal(seconds) / _SECONDS_PER_DAY if seconds > 0 else None
