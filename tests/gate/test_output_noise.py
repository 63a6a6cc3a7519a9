"""Sampling noise beside an edit is not reported as a change in cost."""

import pytest

from support.sessions import build_call, build_session


def build_live_call(input=1000, output=200, **fields):
    return build_call(input=input, read=0, output=output, origin="live", **fields)


@pytest.mark.parametrize("output", [180, 220])
def test_noise_adds_nothing_to_an_edit(gate, output):
    expected_usd = gate.compare(build_live_call(), build_live_call(1020)).increase_usd
    result = gate.compare(build_live_call(), build_live_call(1020, output))
    assert result.increase_usd == pytest.approx(expected_usd)
    assert [cause.kind for cause in result.causes] == ["part"]


@pytest.mark.parametrize(("output", "sign"), [(2, -1), (4000, 1)])
def test_output_past_the_noise_is_a_change(gate, output, sign):
    gate.update(*(build_session({"a": build_live_call(output=n)}) for n in range(190, 215, 5)))
    result = gate.check(build_session({"a": build_live_call(1020, output)}))
    assert sign * result.increase_usd > 0.004


def test_varying_call_count_is_noise(gate):
    def build_agent_session(call_count, output, input=1000):
        calls = [build_live_call(input, output + i, question=str(i)) for i in range(call_count)]
        return build_session({"a": calls})

    gate.update(*(build_agent_session(n, 200 + i) for i, n in enumerate((2, 4, 3, 2, 4))))
    result = gate.check(build_agent_session(4, 202, input=1002))
    assert result.passed
    assert abs(result.increase_usd) < 0.0001
