import pytest
from support_desk.triage import choose_queue

pytestmark = [pytest.mark.vcr, pytest.mark.llm_feature("triage")]

TICKETS = {
    "delivery": "Tracking has not moved since last week and I leave on Friday.",
    "billing": "I forgot to enter my discount code. Can you still apply it?",
    "safety": "The buckle on my harness came open while I was being lowered.",
}


@pytest.mark.parametrize("queue", TICKETS)
def test_a_ticket_reaches_its_queue(client, queue):
    assert choose_queue(client, TICKETS[queue]) == queue
