"""Send each new ticket to a queue."""

QUEUES = {
    "delivery": "late, lost or misdirected parcels",
    "returns": "returns, exchanges, faults and repairs",
    "billing": "charges, refunds, prices and discount codes",
    "safety": "any injury, fire, leak or failure of protective equipment",
    "other": "anything else",
}


def choose_queue(client, ticket):
    queues = "\n".join(f"{name}: {meaning}" for name, meaning in QUEUES.items())
    message = client.messages.create(
        model="claude-haiku-5-5",
        max_tokens=10,
        system=f"Answer with the name of the one queue that fits the ticket.\n\n{queues}",
        messages=[{"role": "user", "content": ticket}],
    )
    queue = message.content[0].text.strip().lower()
    return queue if queue in QUEUES else "other"
