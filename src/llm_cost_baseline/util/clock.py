"""The real time, unaffected by test doubles for the clock, and the frozen time that a test sees."""

import datetime
import sys
import time
from types import BuiltinFunctionType

# freezegun replaces the clock functions that modules hold as globals, and time-machine replaces the
# wall clock in C. Neither replaces a monotonic clock stored in a tuple.
_MONOTONIC = (time.perf_counter,)
# A process that is descheduled between the two reads gets too small an offset, which would move a
# child's call into an earlier `feature()` block of its parent.
_EPOCH_OFFSET = max(time.time() - time.perf_counter() for _ in range(5))
_EPOCH = datetime.datetime(1970, 1, 1)
# Within this difference, the real time matches the same timestamps in a prompt.
_MAX_CLOCK_SKEW_SECONDS = 1


def get_real_time() -> float:
    """Return the real seconds since the epoch, even while a test freezes the clock."""
    return _EPOCH_OFFSET + _MONOTONIC[0]()


def get_frozen_time() -> float | None:
    """Return the value of `time.time()` if a test has frozen or shifted it, else None."""
    patched_time = _peek_patched_time()
    if (
        isinstance(patched_time, int | float)
        and abs(patched_time - get_real_time()) > _MAX_CLOCK_SKEW_SECONDS
    ):
        return float(patched_time)
    return None


def _peek_patched_time() -> object:
    """Return the value of `time.time()` without advancing or calling a test double, else None."""
    time_function = time.time
    if isinstance(time_function, BuiltinFunctionType):  # Real, or under time-machine.
        return time_function()
    if time_factories := getattr(sys.modules.get("freezegun.api"), "freeze_factories", None):
        time_factory = time_factories[-1]
        frozen_datetime = (
            time_factory.time_to_freeze if hasattr(time_factory, "step_width") else time_factory()
        )
        return (frozen_datetime - _EPOCH).total_seconds()
    if hasattr(time_function, "side_effect"):  # A mock, whose calls a test may count.
        return None if time_function.side_effect else getattr(time_function, "return_value", None)
    return None  # Any other function may advance on each call.


# With an option given, the plugin imports this module before any of the user's code runs.
PROCESS_START = get_real_time()
