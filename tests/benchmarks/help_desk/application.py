"""A help desk with five features, which the `billing` benchmark tests and then serves."""

from pathlib import Path

MARKER = {"type": "ephemeral"}
TOOLS = [
    {
        "name": name,
        "description": f"{description} Use it only when the customer has given the number.",
        "input_schema": {"type": "object", "properties": {"number": {"type": "string"}}},
    }
    for name, description in (("find_order", "Look up an order."), ("track", "Locate a parcel."))
]


def read_prompt(name):
    return Path(__file__).with_name(f"{name}.txt").read_text()


def send_message(client, model, system, text, marker=None):
    block = {"type": "text", "text": system} | ({"cache_control": marker} if marker else {})
    messages = [{"role": "user", "content": text}]
    return client.messages.create(model=model, max_tokens=4000, system=[block], messages=messages)


def triage_ticket(client, ticket):
    return send_message(client, "claude-haiku-4-5", read_prompt("queues"), ticket)


def draft_reply(client, ticket):
    return send_message(client, "claude-sonnet-4-6", read_prompt("handbook"), ticket, MARKER)


def summarise_thread(client, thread):
    marker = MARKER | {"ttl": "1h"}
    return send_message(client, "claude-sonnet-4-6", read_prompt("style"), thread, marker)


def answer_question(client, question, tenant):
    system = f"You answer for the shop named {tenant}.\n\n{read_prompt('catalogue')}"
    return send_message(client, "claude-opus-5", system, question, MARKER)


def resolve_order(client, ticket, call_tool):
    system = [{"type": "text", "text": read_prompt("procedures"), "cache_control": MARKER}]
    messages = [{"role": "user", "content": ticket}]
    while True:
        response = client.messages.create(
            model="claude-opus-5",
            max_tokens=4000,
            system=system,
            tools=TOOLS,
            messages=messages,
            cache_control=MARKER,
        )
        if (block := response.content[-1]).type != "tool_use":
            return response
        tool_use = {"type": "tool_use", "id": block.id, "name": block.name, "input": block.input}
        result = {"type": "tool_result", "tool_use_id": block.id, "content": call_tool()}
        messages = [
            *messages,
            {"role": "assistant", "content": [tool_use]},
            {"role": "user", "content": [result]},
        ]
