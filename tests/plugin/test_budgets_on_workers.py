"""Budgets in a suite with a memoised call and a module's fixture, which each worker repeats."""

import json

from support.suite import XDIST

SOURCE = """
import functools

pytestmark = pytest.mark.llm_feature("reply")

@functools.cache
def load_catalogue():
    return ask("Summarise the catalogue. " * 2000)

@pytest.fixture(scope="module", autouse=True)
def index():
    with feature("reply"):
        ask("Index the handbook. " * 2000)

@pytest.mark.parametrize("number", range(4))
def test_reply(number):
    load_catalogue()
    ask(f"Where is order {number}?")
"""


def test_monthly_budget_has_one_verdict_on_any_workers(suite):
    settings = "[tool.llm-cost.features.reply]\nmonthly-runs = 1000\n"
    suite.write(SOURCE)
    suite.configure(settings)
    suite.measure("--llm-cost-update")
    monthly_usd = float(
        json.loads((suite.path / "run.json").read_text())["features"]["reply"]["monthly_usd"]
    )
    suite.configure(f"{settings}max-monthly-usd = {monthly_usd * 1.01:.2f}")
    assert suite.run_pytest("--llm-cost-baseline", *XDIST, in_subprocess=True).ret == 0
    assert suite.run_pytest("--llm-cost-baseline", "-k", "3").ret == 0
    suite.configure(f"{settings}max-monthly-usd = {monthly_usd * 0.99:.2f}")
    result = suite.run_pytest("--llm-cost-baseline", "-k", "3")
    assert (result.ret, "violated its budget" in result.stdout.str()) == (1, True)
