import runpy
import time
from unittest import mock

import freezegun
import pytest
import time_machine

from llm_cost_baseline.util import clock


@pytest.mark.parametrize("freeze", [freezegun.freeze_time, time_machine.travel])
def test_the_clock_is_real_while_time_is_frozen(freeze):
    before = clock.get_real_time()
    with freeze("2001-01-01"):
        assert time.gmtime(time.time()).tm_year in (2000, 2001)
        during = clock.get_real_time()
    assert clock.PROCESS_START <= before <= during <= clock.get_real_time()


FROZEN_TIMESTAMP = 978_307_200


@pytest.mark.parametrize(
    "freeze",
    [
        lambda: freezegun.freeze_time("2001-01-01"),
        lambda: freezegun.freeze_time("2001-01-01", auto_tick_seconds=60),
        lambda: time_machine.travel(FROZEN_TIMESTAMP, tick=False),
        lambda: mock.patch("time.time", return_value=FROZEN_TIMESTAMP),
    ],
)
def test_reading_the_frozen_time_does_not_advance_it(freeze):
    assert clock.get_frozen_time() is None
    with freeze():
        assert clock.get_frozen_time() == clock.get_frozen_time() == time.time() == FROZEN_TIMESTAMP


def test_a_mocked_clock_with_side_effects_is_not_called():
    times = iter([1, 2])
    for fake in (mock.Mock(side_effect=times), lambda: next(times)):
        with mock.patch("time.time", fake):
            assert clock.get_frozen_time() is None
    assert list(times) == [1, 2]


def test_delay_while_the_clock_is_calibrated_does_not_shift_the_time(monkeypatch):
    read_counter, delays = time.perf_counter, [0.5]

    def read_counter_late():
        time.sleep(delays.pop() if delays else 0)
        return read_counter()

    monkeypatch.setattr(time, "perf_counter", read_counter_late)
    get_real_time = runpy.run_path(clock.__file__)["get_real_time"]
    earliest = time.time()
    assert get_real_time() > earliest - 0.25
