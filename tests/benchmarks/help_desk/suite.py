"""The help desk's tests: mocked, simulated and recorded, with shorter inputs than production's."""

import os
from unittest.mock import MagicMock

import anthropic
import application
import pytest

TICKETS = [
    "My parcel is late, and the tracking page has shown nothing new since Monday.",
    "I was charged twice for one order. Please refund the second payment.",
    "The lamp arrived with a cracked base. Can you send a replacement?",
]


@pytest.fixture
def client():
    return anthropic.Anthropic(base_url=os.environ["PROVIDER_URL"], api_key="dummy")


@pytest.mark.llm_feature("triage")
@pytest.mark.parametrize("index", range(3))
def test_triage(index):
    assert application.triage_ticket(MagicMock(), TICKETS[index])


@pytest.mark.llm_feature("reply")
@pytest.mark.parametrize("index", range(3))
def test_mocked_reply(index):
    assert application.draft_reply(MagicMock(), f"Urgent: {TICKETS[index]}")


@pytest.mark.vcr
@pytest.mark.llm_feature("reply")
@pytest.mark.parametrize("index", range(2))
def test_recorded_reply(client, index):
    assert application.draft_reply(client, TICKETS[index]).content


@pytest.mark.vcr
@pytest.mark.llm_feature("summary")
@pytest.mark.parametrize("index", range(2))
def test_summary(client, index):
    assert application.summarise_thread(client, " ".join(TICKETS[index:] * 9)).content


@pytest.mark.llm_feature("answer")
@pytest.mark.parametrize(("index", "tenant"), enumerate(["Alder Goods", "Birch Home", "Cedar Kit"]))
def test_answer(llm_simulator, client, index, tenant):
    assert application.answer_question(client, TICKETS[index], tenant).content


@pytest.mark.llm_feature("agent")
@pytest.mark.parametrize("step_count", [1, 2])
def test_agent(llm_simulator, client, step_count):
    for name in ["find_order", "track"][:step_count]:
        llm_simulator.add_tool_call(name, {"number": "LK-20417"})
    application.resolve_order(client, TICKETS[step_count], lambda: "It left the depot on Monday.")
    assert len(llm_simulator.requests) == step_count + 1
