"""Whether text in a cached prefix varies in production, judged by where the project has it."""

import json
import re
import uuid

import pytest

from support.sessions import MARKER, MESSAGES_URL, CapturedCall, build_session, generate_text

POLICY = generate_text(3000, "policy")
CUSTOMER = "Marisol Etxeberria of Quillfeather Logistics"
STEPS = ("Write a first draft of the reply.", "Review the draft for any mistakes.")


def build_mocked_call(system, question="Where is my order?"):
    request = {
        "model": "claude-opus-5",
        "max_tokens": 500,
        "system": [{"type": "text", "text": system, **MARKER}],
        "messages": [{"role": "user", "content": question}],
    }
    return CapturedCall(json.dumps(request).encode(), b"", "test-double", MESSAGES_URL)


@pytest.fixture
def gate(gate):
    (gate.root / "policy.md").write_text(POLICY)
    (gate.root / "app.py").write_text(f"STEPS = {STEPS!r}\nHEADER = 'Customer: {{}}. '")
    (gate.root / "conftest.py").write_text(f"CUSTOMER = {CUSTOMER!r}")
    return gate


@pytest.mark.parametrize("value", [CUSTOMER, uuid.UUID(int=7**45)], ids=["fixture", "uuid"])
def test_new_input_in_cached_prefix_fails_with_one_test(gate, value):
    edited = build_mocked_call(f"Customer: {value}. {POLICY}")
    assert "cache-collapse" in gate.compare(build_mocked_call(POLICY), edited).get_rules()


def build_message_session(layout, prefix="", question="Where is order"):
    """Return three tests that send the policy in their user message, after `prefix`."""
    model, url = "claude-opus-5", MESSAGES_URL
    tests = {}
    for number in range(3):
        blocks = [{"type": "text", "text": text} for text in (POLICY, f"{question} {number}?")]
        if layout == "one text":
            model, url = "gpt-5.4", "https://api.openai.com/v1/chat/completions"
            blocks = f"{prefix}{POLICY}\n\n{question} {number}?"
        elif layout == "own block":
            blocks[0] |= MARKER
            blocks[:0] = [{"type": "text", "text": prefix}] if prefix else []
        else:
            blocks[0] |= {"text": prefix + POLICY, **MARKER}
        request = {"model": model, "messages": [{"role": "user", "content": blocks}]}
        tests[f"test_{number}"] = CapturedCall(
            json.dumps(request).encode(), b"", "test-double", url
        )
    return build_session(tests)


parametrize_by_layout = pytest.mark.parametrize("layout", ["one text", "own block", "marked block"])


@parametrize_by_layout
@pytest.mark.parametrize(
    ("prefix", "fails"), [(f"Customer: {CUSTOMER}. ", True), (STEPS[0], False)]
)
def test_new_input_in_a_shared_message_fails(gate, layout, prefix, fails):
    gate.update(build_message_session(layout))
    result = gate.check(build_message_session(layout, prefix))
    assert ("cache-collapse" in result.get_rules()) == fails
    assert ("holds test input" in result.output) == fails


@parametrize_by_layout
@pytest.mark.parametrize("is_in_first_baseline", [True, False])
def test_accepted_input_in_a_message_survives_edits_to_tests(gate, layout, is_in_first_baseline):
    prefix = f"Customer: {CUSTOMER}. "
    if not is_in_first_baseline:
        gate.update(build_message_session(layout))
    gate.update(build_message_session(layout, prefix))
    accepted = gate.path.read_text()
    gate.update(build_message_session(layout, prefix))
    assert gate.path.read_text() == accepted
    result = gate.check(build_message_session(layout, prefix, "Where is parcel"))
    assert result.exit_code == 0
    assert abs(result.increase_usd) < 0.0001


@parametrize_by_layout
@pytest.mark.parametrize(("partition_count", "exit_code"), [(20, 0), (1_000_000, 1)])
def test_cache_partitions_apply_to_a_message(gate, layout, partition_count, exit_code):
    gate.configure(
        f"[features.reply]\nmonthly-runs = 10_000_000\ncache-partitions = {partition_count}"
    )
    gate.update(build_message_session(layout))
    if layout == "one text" and exit_code:  # OpenAI keeps a prefix for 24 hours.
        gate.configure("[features.reply]\nmonthly-runs = 100\ncache-partitions = 100")
    assert (
        gate.check(build_message_session(layout, f"Customer: {CUSTOMER}. ")).exit_code == exit_code
    )


def test_new_application_text_in_cached_prefix_passes(gate):
    edited = build_mocked_call(f"{STEPS[0]} {POLICY}")
    assert gate.compare(build_mocked_call(POLICY), edited).exit_code == 0


def test_accepted_input_passes_and_survives_a_second_update(gate):
    session = build_session({"test_a": build_mocked_call(f"Customer: {CUSTOMER}. {POLICY}")})
    gate.update(build_session({"test_a": build_mocked_call(POLICY)}))
    gate.update(session)
    accepted = gate.path.read_text()
    assert gate.check(session).exit_code == 0
    gate.update(session)
    assert gate.path.read_text() == accepted


@pytest.mark.parametrize(("partition_count", "exit_code"), [(20, 0), (1_000_000, 1)])
def test_cache_partitions_divide_the_volume(gate, partition_count, exit_code):
    gate.configure(
        f"[features.reply]\nmonthly-runs = 10_000_000\ncache-partitions = {partition_count}"
    )
    edited = build_mocked_call(f"Customer: {CUSTOMER}. {POLICY}")
    assert gate.compare(build_mocked_call(POLICY), edited).exit_code == exit_code


def test_fixed_variants_in_two_tests_pass(gate):
    gate.update(build_session({f"test_{i}": build_mocked_call(POLICY, i) for i in "ab"}))
    calls = [build_mocked_call(f"{POLICY} {step}", i) for step, i in zip(STEPS, "ab", strict=True)]
    assert gate.check(build_session({"test_a": calls[0], "test_b": calls[1]})).exit_code == 0


@pytest.mark.parametrize(
    ("customers", "exit_code"), [((CUSTOMER, CUSTOMER), 0), ((CUSTOMER, "Ann Vo of Tarn Mills"), 1)]
)
def test_fixed_variants_pass_only_with_the_same_test_input(gate, customers, exit_code):
    def build_variants(customers, steps):
        texts = (
            f"Customer: {c}. {POLICY} {step}" for c, step in zip(customers, steps, strict=True)
        )
        return build_session({f"test_{i}": build_mocked_call(t) for i, t in enumerate(texts)})

    gate.update(build_variants([CUSTOMER] * 2, ["", ""]))
    assert gate.check(build_variants(customers, STEPS)).exit_code == exit_code


def test_edit_of_a_prompt_with_accepted_input_is_no_saving(gate):
    gate.update(build_session({"test_a": build_mocked_call(POLICY)}))
    gate.update(build_session({"test_a": build_mocked_call(f"Customer: {CUSTOMER}. {POLICY}")}))
    edited = build_mocked_call(f"Customer: {CUSTOMER}. {POLICY} {STEPS[0]}")
    assert gate.check(build_session({"test_a": edited})).increase_usd > 0


def test_unchanged_session_reads_no_source_file(gate, monkeypatch):
    session = build_session({"test_a": build_mocked_call(POLICY)})
    gate.update(session)
    monkeypatch.delattr("llm_cost_baseline.sources.index.SourceIndex.split_text_by_origin")
    assert gate.check(session).exit_code == 0


@pytest.mark.parametrize(
    ("before", "after", "is_stale"),
    [
        ("Be brief.", "Be thorough.", True),
        ("Be brief.", "", True),
        ("", "Think step by step.", True),
        ("Do not go into detail.", "Explain in detail.", True),
        ("Be thorough.", "Be brief.", False),
        ("", "Never answer in great detail.", False),
        ("", "Walk me through your reasoning.", True),
        ("", "Explain your answer.", True),
        ("Return a diff.", "Return the complete file.", True),
        ("Answer yes or no, and nothing else.", "Answer the question.", True),
        ("Keep replies under three sentences.", "", True),
        ("Be concise.", "Use few words.", False),
        ("", "Do not explain your answer.", False),
        ("Use 100 words or fewer.", "", True),
        ("Answer in at most 100 words.", "Answer in at most 116 words.", True),
        ("Answer in at most 100 words.", "Answer in at most 114 words.", False),
        ("Answer in at most 1,000 words.", "Answer in at most 50 words.", False),
        ("Reply in two short sentences.", "Reply in 3-5 sentences.", True),
        ("Write 4 sentences.", "Write two paragraphs.", True),
        ("Write 3 bullet points.", "Write 20 bullet points.", True),
        ("Write a 100-word summary.", "Write a 400-word summary.", True),
        ("", "Write 3 bullet points.", False),
        ("Refund within 3 days.", "Refund within 30 days.", False),
        ("The form has 3 pages.", "The form has 30 pages.", False),
        ("Greet the usre.", "Greet the user by name.", False),
    ],
)
def test_request_for_longer_responses_is_stale_behind_a_mock(gate, before, after, is_stale):
    calls = (build_mocked_call(f"{POLICY} {text}") for text in (before, after))
    assert ("stale-recording" in gate.compare(*calls).get_rules()) == is_stale


@pytest.mark.parametrize(("added_token_count", "exit_code"), [(0, 0), (1000, 1)])
def test_fixed_variants_in_one_test_pass_unless_they_grow(gate, added_token_count, exit_code):
    (gate.root / "more.md").write_text(more := generate_text(added_token_count, "more"))
    after = [build_mocked_call(f"{POLICY} {more} {step}") for step in STEPS]
    assert gate.compare([build_mocked_call(POLICY)] * 2, after).exit_code == exit_code


@pytest.mark.parametrize(
    ("blocks", "is_partitioned"),
    [
        ([f"Customer: {CUSTOMER}. {POLICY}"], True),
        ([POLICY], False),
        ([POLICY, f"Customer: {CUSTOMER}."], False),
    ],
    ids=["before-marker", "no-input", "after-marker"],
)
def test_cache_partitions_apply_to_input_in_the_first_baseline(gate, blocks, is_partitioned):
    request = json.loads(build_mocked_call(blocks[0]).request_body)
    request["system"] += [{"type": "text", "text": text} for text in blocks[1:]]
    call = build_mocked_call("")._replace(request_body=json.dumps(request).encode())
    costs = []
    for partition_count in (1, 100_000):
        gate.configure(
            f"[features.reply]\nmonthly-runs = 1_000_000\ncache-partitions = {partition_count}"
        )
        result = gate.compare(call, call)
        assert result.passed
        costs.append(float(result.features["reply"]["monthly_usd"]))
    assert (costs[1] > 5 * costs[0]) == is_partitioned


def test_cache_partitions_pass_against_a_baseline_without_origins(gate):
    gate.configure("[features.reply]\nmonthly-runs = 1_000_000\ncache-partitions = 1000")
    session = build_session({"test_a": build_mocked_call(f"Customer: {CUSTOMER}. {POLICY}")})
    gate.update(session)
    text, count = re.subn(", from application and tests", "", gate.path.read_text())
    gate.path.write_text(text)
    assert count == 1
    assert not gate.check(session).findings
