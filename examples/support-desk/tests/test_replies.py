import pytest
from support_desk.replies import draft_reply

pytestmark = [pytest.mark.vcr, pytest.mark.llm_feature("draft-reply")]


def test_boots_can_be_exchanged(client):
    ticket = "The boots I got three weeks ago pinch. I only wore them indoors. Can I go up a size?"
    assert "free" in draft_reply(client, "Amara", ticket)


def test_a_pending_charge_is_explained(client):
    ticket = "My bank shows two charges of $118 for yesterday's order, one of them pending."
    assert "5 working days" in draft_reply(client, "Tomas", ticket)


def test_a_broken_pole_is_under_guarantee(client):
    ticket = "A pole on my two-year-old Larkfield tent split at the joint. What can I do?"
    assert "guarantee" in draft_reply(client, "Priya", ticket)


def test_a_leaking_stove_is_escalated(client):
    ticket = "My new stove hisses and smells of gas even when the valve is closed."
    assert "team lead" in draft_reply(client, "Jonas", ticket)
