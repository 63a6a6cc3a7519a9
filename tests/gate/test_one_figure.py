"""The rules, budgets, comment, `explain` and `log` give one cost for a generated feature."""

import json
import random
import re
from decimal import Decimal

import pytest

from llm_cost_baseline.cli import main
from support.git import commit_all, run_git
from support.mocked_sessions import build_mocked_call
from support.sessions import build_call, build_session


def generate_settings(rng):
    """Return the TOML of a feature that has a volume, and may have each setting of its cost."""
    values = {"output-tokens": 300, "extra-input-tokens": 2500, "extra-output-tokens": -40}
    lines = [f"{key} = {value}" for key, value in values.items() if rng.random() < 0.4]
    volume = rng.choice([2_000, 20_000, 2_000_000])
    return "\n".join(["[features.reply]", f"monthly-runs = {volume}", *lines, ""])


def generate_session(seed, growth):
    """Return billed and mocked tests and a fixture, with inputs and outputs times `growth`."""
    rng, tests = random.Random(seed), {"index": build_call(9000, 0, question="index")}
    prefix_tokens = rng.choice([0, 6000])
    for test_index in range(rng.randint(1, 5)):
        calls = [
            build_call(
                rng.randint(200, 3000) * growth,
                prefix_tokens,
                output=rng.randint(100, 900) * growth,
                model=rng.choice(["claude-opus-5", "claude-fable-5"]),
                question=(test_index, call_index),
            )
            for call_index in range(rng.randint(1, 2))
        ]
        mocked_calls = [build_mocked_call(json.loads(call.request_body)) for call in calls]
        tests[f"test_{test_index}"] = rng.choice([calls, mocked_calls])
    return build_session(tests).replace_node(0, is_fixture_scoped=True)


@pytest.mark.parametrize("seed", range(12))
def test_every_report_has_the_same_cost(gate, capsys, seed):
    def read_json(command):
        assert main([command, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    def accept_session(session):
        gate.update(session)
        commit_all()
        return Decimal(read_json("explain")["monthly_usd"])

    run_git("init")
    gate.configure(settings := generate_settings(random.Random(seed)))
    before, after = (generate_session(seed, growth) for growth in (1, 3))
    before_usd, result = accept_session(before), gate.check(after)
    after_usd = accept_session(after)

    row = re.search(
        r"a month\D+?\$([\d,.]+)\D+?\$([\d,.]+)", result.comment.partition("per test |")[2]
    )
    shown = [Decimal(amount.replace(",", "")) for amount in row.groups()]
    assert shown == pytest.approx([before_usd, after_usd], abs=Decimal("0.5"))
    assert Decimal(result.features["reply"]["monthly_usd"]) == round(after_usd, 2)

    first, last = read_json("log")["commits"]
    assert [Decimal(commit["monthly_usd"]) for commit in (first, last)] == [before_usd, after_usd]
    ratio = pytest.approx(float(after_usd / before_usd), rel=1e-5)
    assert (1 + last["change"], 1 + last["monthly_change"]) == (ratio, ratio)
    test_usd = Decimal(last["test_usd"])
    cause_usd = sum(cause.usd for cause in result.causes)
    assert cause_usd == pytest.approx(test_usd - Decimal(first["test_usd"]), abs=Decimal("1e-9"))

    for factor, finding_count in ((Decimal("1.0001"), 0), (Decimal("0.9999"), 3)):
        budget = f"max-monthly-usd = {after_usd * factor}\n"
        gate.configure(f"{budget}{settings}{budget}max-usd = {test_usd * factor}")
        assert len(gate.check(after).failures) == finding_count

    # `floor-monthly-usd` is the threshold of the rules that is stated in dollars.
    gate.update(before)
    for factor, passes in ((Decimal("1.0001"), True), (Decimal("0.9999"), False)):
        gate.configure(f"{settings}floor-monthly-usd = {(after_usd - before_usd) * factor}")
        assert ("category-cost" not in gate.check(after).get_rules()) == passes
