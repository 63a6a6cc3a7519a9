"""What runs share, when the evidence is masked values, workers, subsets or the baseline."""

import json
import time
import uuid

import pytest

from support.generated_suites import CHAT_URL
from support.mocked_sessions import build_mocked_call, build_request, build_text_block
from support.sessions import Node, build_node_id, build_session_from_nodes, generate_text

POLICY, DOCUMENT, GLOSSARY = (generate_text(1500, seed) for seed in ("policy", "text", "glossary"))
IDS = [uuid.UUID(int=7**45 + index * 3**70) for index in range(4)]


def build_system_call(*texts, **fields):
    """Return a call whose system blocks are `texts`, with a marker on the last."""
    blocks = [*map(build_text_block, texts[:-1]), build_text_block(texts[-1], "5m")]
    return build_mocked_call(build_request(system=None, **fields) | {"system": blocks})


def build_id_call(index, suffix=""):
    return build_system_call(f"Tenant {IDS[index]}. {POLICY}{suffix}")


def build_document_call(*texts, question):
    """Return a call whose message has `texts`, with a marker on the last, and then `question`."""
    blocks = [*map(build_text_block, texts[:-1]), build_text_block(texts[-1], "5m")]
    content = [*blocks, build_text_block(f"Question {question}?")]
    return build_mocked_call(build_request(messages=[{"role": "user", "content": content}]))


def build_document_calls(*documents):
    return [build_document_call(text, question=index) for index, text in enumerate(documents)]


def build_tool_call(keys):
    """Return a call with a tool whose schema has `keys` in that order."""
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in keys}}
    return build_system_call(POLICY, tools=[{"name": "search", "input_schema": schema}])


def build_chat_call(system, question="Why?"):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return build_mocked_call({"model": "gpt-5", "messages": messages}, CHAT_URL)


def build_suite(*tests, workers="", feature="reply"):
    """Return a session with a call or a list of calls for each test. None is a deselected test."""
    nodes, not_run = [], []
    for index, calls in enumerate(tests):
        node_id = build_node_id(f"test_{index}")
        if calls is None:
            not_run.append(node_id)
            continue
        calls = calls if isinstance(calls, list) else [calls]
        calls = tuple(call._replace(feature=feature or node_id) for call in calls)
        nodes.append(Node(node_id, calls, worker=workers[index : index + 1]))
    return build_session_from_nodes(nodes, not_run=not_run)


def get_outcome(result):
    """Return how the cost changed: "lost" cache reads, a "saving" of over half, or the "same"."""
    if not result.passed:
        return "lost" if "cache-collapse" in result.get_rules() else "failed"
    return "saving" if result.increase_usd < -0.003 else "same"


SALES, LEGAL, BILLING = (f"You advise the {name} team." for name in ("sales", "legal", "billing"))
PARAGRAPHS = "\n\n".join(generate_text(100, index) for index in range(20))
CHANGES = {
    "a second test shows that an id always varied": (
        build_suite(build_id_call(0)),
        build_suite(build_id_call(1), build_id_call(2)),
        "same",
    ),
    "an id now differs between the calls of the only test": (
        build_suite([build_id_call(0)] * 2),
        build_suite([build_id_call(1), build_id_call(2)]),
        "lost",
    ),
    "a new test has another constant id": (
        build_suite(build_id_call(0), build_id_call(0)),
        build_suite(build_id_call(0), build_id_call(0), build_id_call(1)),
        "same",
    ),
    "one test does not show that an id is now constant": (
        build_suite(build_id_call(0), build_id_call(1)),
        build_suite(build_id_call(2), None),
        "same",
    ),
    "an edit does not make an id constant": (
        build_suite(build_id_call(0), build_id_call(1)),
        build_suite(build_id_call(2, " Thanks."), None),
        "same",
    ),
    "two tests show that an id is now constant": (
        build_suite(build_id_call(0), build_id_call(1)),
        build_suite(build_id_call(2), build_id_call(2)),
        "saving",
    ),
    "workers with one test each show that a new id varies": (
        build_suite(build_id_call(0), build_id_call(1), workers="ab"),
        build_suite(build_id_call(2), build_id_call(2)),
        "saving",
    ),
    "workers with two tests each show that an id is per process": (
        build_suite(*map(build_id_call, (0, 0, 1, 1)), workers="aabb"),
        build_suite(*map(build_id_call, range(4))),
        "lost",
    ),
    "a second test shows that key order always varied": (
        build_suite(build_tool_call("ab")),
        build_suite(build_tool_call("ab"), build_tool_call("ba")),
        "same",
    ),
    "two tests no longer agree on key order": (
        build_suite(build_tool_call("ab"), build_tool_call("ab")),
        build_suite(build_tool_call("ab"), build_tool_call("ba")),
        "lost",
    ),
    "one test does not show that keys are now sorted": (
        build_suite(build_tool_call("ab"), build_tool_call("ba")),
        build_suite(build_tool_call("ab"), None),
        "same",
    ),
    "two tests show that keys are now sorted": (
        build_suite(build_tool_call("ab"), build_tool_call("ba")),
        build_suite(build_tool_call("ab"), build_tool_call("ab")),
        "saving",
    ),
    "tests without a named feature no longer agree": (
        build_suite(*[build_system_call(POLICY)] * 2, feature=""),
        build_suite(*(build_system_call(f"{t} {POLICY}") for t in (SALES, LEGAL)), feature=""),
        "lost",
    ),
    "a third test shows that the prompts always differed": (
        build_suite(*(build_system_call(f"{t} {POLICY}") for t in (SALES, LEGAL))),
        build_suite(*(build_system_call(f"{t} {POLICY}") for t in (SALES, LEGAL, BILLING))),
        "same",
    ),
    "an edit with a third test shows that the prompts always differed": (
        build_suite(*(build_system_call(f"{t} {POLICY}") for t in (SALES, LEGAL))),
        build_suite(*(build_system_call(f"{t} {POLICY} Thanks.") for t in (SALES, LEGAL, BILLING))),
        "same",
    ),
    "one of three variants gets its own first block": (
        build_suite(*(build_system_call(POLICY, t) for t in (SALES, SALES, LEGAL))),
        build_suite(*[build_system_call(POLICY, SALES)] * 2, build_system_call(LEGAL, POLICY)),
        "same",
    ),
    "one test does not show that per-test text is now fixed": (
        build_suite(*(build_system_call(f"{t} {POLICY}") for t in (SALES, LEGAL, BILLING))),
        build_suite(build_system_call(f"{SALES} {POLICY} Thanks."), None, None),
        "same",
    ),
    "all tests show that per-test text is now fixed": (
        build_suite(*(build_system_call(f"{t} {POLICY}") for t in (SALES, LEGAL, BILLING))),
        build_suite(*[build_system_call(f"{SALES} {POLICY}")] * 3),
        "saving",
    ),
    "variants move their difference to the start of an automatic cache": (
        build_suite(*(build_chat_call(f"{PARAGRAPHS}\n\n{t}") for t in (SALES, LEGAL))),
        build_suite(*(build_chat_call(f"{t}\n\n{PARAGRAPHS}") for t in (SALES, LEGAL))),
        "lost",
    ),
    "a typo is fixed in one of two variants": (
        build_suite(*(build_chat_call(f"{PARAGRAPHS}\n\n{t}") for t in (SALES, LEGAL))),
        build_suite(build_chat_call(f"A {PARAGRAPHS}\n\n{SALES}"), None),
        "same",
    ),
    "text that differs between tests is appended in an automatic cache": (
        build_suite(*(build_chat_call(f"{PARAGRAPHS}\n\n", t) for t in (SALES, LEGAL))),
        build_suite(*(build_chat_call(f"{PARAGRAPHS}\n\n{t}", t) for t in (SALES, LEGAL))),
        "same",
    ),
    "a system prompt moves to a marked message": (
        build_suite(
            build_system_call(POLICY, messages=[{"role": "user", "content": "Question 0?"}])
        ),
        build_suite(build_document_call(POLICY, question=0)),
        "same",
    ),
    "a subset inserts a block before a shared document": (
        build_suite(*build_document_calls(DOCUMENT, DOCUMENT)),
        build_suite(build_document_call("Read this.", DOCUMENT, question=0), None),
        "same",
    ),
    "two of six tests send their own document": (
        build_suite(*build_document_calls(*[DOCUMENT] * 6)),
        build_suite(
            *build_document_calls(f"{SALES} {DOCUMENT}", f"{LEGAL} {DOCUMENT}", *[DOCUMENT] * 4)
        ),
        "lost",
    ),
    "a second test shows that a document was always shared": (
        build_suite(*build_document_calls(DOCUMENT)),
        build_suite(*build_document_calls(DOCUMENT, DOCUMENT)),
        "same",
    ),
}


@pytest.mark.parametrize(("before", "after", "expected"), CHANGES.values(), ids=CHANGES)
def test_outcome_follows_the_evidence_and_can_be_accepted(gate, before, after, expected):
    gate.update(before)
    assert gate.check(before).passed
    assert get_outcome(gate.check(after)) == expected
    gate.update(after)
    assert get_outcome(gate.check(after)) == "same"


def test_time_that_is_read_on_first_use_stays_cached_in_a_subset(gate):
    def build_timed_suite(test_count):
        now = time.time()
        call = build_system_call(f"Started at {now:.6f}. {POLICY}")._replace(start_time=now + 1)
        session = build_suite(*[call] * test_count, *[None] * (2 - test_count))
        for index in range(test_count):
            session = session.replace_node(index, start_time=now - 0.5 + index)
        return session

    assert "cache_read" in gate.update(build_timed_suite(2)).features["reply"]["counts"]
    assert get_outcome(gate.check(build_timed_suite(1))) == "same"


@pytest.mark.parametrize(
    ("category", "fails"),
    [("cache_read_input_tokens", True), ("cache_creation_input_tokens", False)],
)
def test_only_call_loses_its_prefix_if_the_recording_read_another_id(gate, category, fails):
    usage = {"input_tokens": 60, "output_tokens": 5, category: 1530}
    response = {"id": "msg_1", "type": "message", "model": "claude-opus-5", "usage": usage}
    response |= {"content": [], "stop_reason": "end_turn"}
    recorded = build_id_call(0)._replace(
        origin="replayed", response_body=json.dumps(response).encode()
    )
    replayed = recorded._replace(request_body=build_id_call(1).request_body, cassette=(recorded,))
    assert gate.compare(recorded, replayed).passed != fails


@pytest.mark.parametrize(("days", "fails"), [((1, 1, 1), False), ((1, 1, 2), True)])
def test_new_date_loses_the_prefix_if_it_differs_between_tests(gate, days, fails):
    gate.update(build_suite(*[build_system_call(POLICY)] * 3))
    calls = (build_system_call(f"Customer since 2020-01-0{day}. {POLICY}") for day in days)
    assert gate.check(build_suite(*calls)).passed != fails
