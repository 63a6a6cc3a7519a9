"""Pytest sessions as plain HTTP requests and responses, independent of the product."""

import functools
import hashlib
import itertools
import json
import random
import uuid
from pathlib import Path
from typing import NamedTuple

from support.fake_provider import build_anthropic_usage

TEST_FILE = "test_it.py"
MESSAGES_URL = "https://provider.invalid/v1/messages"
MARKER = {"cache_control": {"type": "ephemeral"}}

# Estimated sizes on Claude Opus 5, in tokens. A test compares them with the product's estimate.
_WORD_TOKENS, _SIXTH_LETTER_TOKENS = 1.262, 0.148
_SYSTEM_OVERHEAD_TOKENS, _MESSAGE_OVERHEAD_TOKENS, _REQUEST_OVERHEAD_TOKENS = -0.654, 2.184, 4
_SHORT_WORDS = ("the", "order", "late", "send", "reply", "a", "to", "for", "with", "team", "note")


class CapturedCall(NamedTuple):
    """One model call, as HTTP bodies."""

    request_body: bytes
    response_body: bytes
    # "live", "recording" (live, and saved to a cassette), "replayed", "refused" (the cassette had
    # no response), "mocked" (by an HTTP transport) or "test-double" (which replaced the SDK).
    origin: str = "replayed"
    url: str = MESSAGES_URL
    feature: str = "reply"
    # None if no response arrived.
    status: int | None = 200
    response_date: str = ""
    # The recorded calls that a replayed call was answered from, and the index of its own.
    cassette: tuple = ()
    cassette_index: int = 0
    # Seconds since the epoch. By default calls are sequential, and happen when they are gated.
    start_time: float | None = None
    response_time: float | None = None


class Node(NamedTuple):
    """One test, or a file that failed or was skipped at collection."""

    node_id: str
    calls: tuple = ()
    outcome: str = "passed"
    worker: str = "main"
    start_time: float | None = None
    # The node is a fixture with a wider scope than a function.
    is_fixture_scoped: bool = False


class Session(NamedTuple):
    """One pytest invocation."""

    id: str
    nodes: tuple
    not_run: frozenset
    collected_files: frozenset
    filtered: bool
    crashed_workers: tuple = ()
    # The project's directory on the machine that ran the session, which need not exist.
    checkout: Path | None = None

    def replace_node(self, index, **fields):
        """Return a copy in which the node at `index` has `fields` replaced."""
        nodes = list(self.nodes)
        nodes[index] = nodes[index]._replace(**fields)
        return self._replace(nodes=tuple(nodes))


def build_node_id(name):
    return name if ".py" in name else f"{TEST_FILE}::{name}"


def build_session(tests=None, *, outcomes=None, not_run=(), **fields):
    """Return a session. `tests` maps a test's name to its call or calls."""
    tests, outcomes = tests or {}, outcomes or {}
    nodes = [
        Node(
            build_node_id(name),
            (calls,) if isinstance(calls := tests.get(name, ()), CapturedCall) else tuple(calls),
            outcomes.get(name, "passed"),
        )
        for name in {**tests, **outcomes}
    ]
    return build_session_from_nodes(nodes, not_run=not_run, **fields)


def build_session_from_nodes(nodes, *, not_run=(), **fields):
    """Return a session that collected the files of `nodes`, and deselected `not_run`."""
    files = frozenset(node.node_id.partition("::")[0] for node in nodes)
    fields = {"collected_files": files, "filtered": bool(not_run), **fields}
    return Session(uuid.uuid4().hex, tuple(nodes), frozenset(map(build_node_id, not_run)), **fields)


def build_call(
    input=1842,
    read=12000,
    write=0,
    output=232,
    *,
    model="claude-opus-5",
    question="why",
    settings=None,
    usage_fields=None,
    response_fields=None,
    metered=True,
    **fields,
):
    """Return an Anthropic call that is billed these token counts, with a request of that size.

    The request has a marked system prompt of `read + write` tokens, and a message of `input`
    tokens that is seeded by `question`. If `question` is None, the request was not captured.
    `settings`, `usage_fields` and `response_fields` extend the request, usage and response. Equal
    replayed requests get the same response id, so their responses are one recording. If `metered`
    is false, the response is a stream that was abandoned after its first event.
    """
    request_body, request_digest = b"", "0"
    if question is not None:
        encoded_settings = json.dumps((settings or {}) | ({} if metered else {"stream": True}))
        request_body, request_digest = _encode_request(
            model, read + write, input, question, encoded_settings
        )
    is_live = fields.get("origin") in ("live", "recording")
    response = {
        "id": f"msg_{request_digest}{output if is_live else ''}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": generate_text(output, "response")}],
        "stop_reason": "end_turn",
        "usage": build_anthropic_usage(input, read, write, output, **usage_fields or {}),
        **(response_fields or {}),
    }
    if metered:
        return CapturedCall(request_body, json.dumps(response).encode(), **fields)
    event = {"type": "message_start", "message": response | {"content": [], "stop_reason": None}}
    stream = f"event: message_start\ndata: {json.dumps(event)}\n\n"
    return CapturedCall(request_body, stream.encode(), **fields)


def build_timed_out_call(call):
    """Return `call` as a live attempt that got no response."""
    return call._replace(origin="live", status=None, response_body=b"")


@functools.lru_cache(maxsize=256)
def _encode_request(model, system_tokens, input_tokens, question, encoded_settings):
    """Return a request body and its digest."""
    request = {"model": model, "max_tokens": 1_000_000, **json.loads(encoded_settings)}
    overhead = _MESSAGE_OVERHEAD_TOKENS
    if system_tokens:
        size = system_tokens - _SYSTEM_OVERHEAD_TOKENS - _REQUEST_OVERHEAD_TOKENS
        request["system"] = [{"type": "text", "text": generate_text(size, "system"), **MARKER}]
    else:
        overhead += _REQUEST_OVERHEAD_TOKENS
    text = generate_text(input_tokens - overhead, f"question {question}")
    request["messages"] = [{"role": "user", "content": text}]
    body = json.dumps(request).encode()
    return body, hashlib.sha256(body).hexdigest()[:24]


@functools.lru_cache(maxsize=2048)
def generate_text(token_count, seed):
    """Return words determined by `seed`, with an estimated size of `token_count`."""
    word_count = max(int(token_count / _WORD_TOKENS), 1)
    remainder = token_count - word_count * _WORD_TOKENS
    long_word_count = min(max(round(remainder / _SIXTH_LETTER_TOKENS), 0), word_count)
    cycle = itertools.cycle(random.Random(ascii(seed)).choices(_SHORT_WORDS, k=97))
    short_words = itertools.islice(cycle, word_count - long_word_count)
    return " ".join([*short_words, *["parcel"] * long_word_count])
