"""Committed baselines hold these digests. Changing one needs a new format."""

import json
import re

import pytest

from support.frozen_files import get_frozen_directory
from support.generated_suites import ScriptedApp, SuiteRunner
from support.sessions import MARKER

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
SYSTEM_PROMPT = (
    "Be brief. Ticket 0b5f3c1e-7a42-4c1d-9e55-2f6d8a90b7c3 opened 2021-03-04. Größe: 大きい."
)
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"order": "A1"}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": '{"state": "sent"}'}
REQUESTS = {
    "/v1/messages": {
        "model": "claude-opus-5",
        "thinking": {"type": "adaptive"},
        "tools": [{"name": "find", "description": "Finds an order.", "input_schema": SCHEMA}],
        "system": [{"type": "text", "text": SYSTEM_PROMPT} | MARKER],
        "messages": [
            {"role": "user", "content": [IMAGE, {"type": "text", "text": "Where is A1?"}]},
            {"role": "assistant", "content": [CALL]},
            {"role": "user", "content": [RESULT]},
        ],
    },
    "/v1/chat/completions": {
        "model": "gpt-5",
        "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        "messages": [
            {"role": "system", "content": SYSTEM_PROMPT},
            {"role": "user", "content": "Why?"},
        ],
    },
    "/v1/responses": {
        "model": "gpt-6.1-sol",
        "instructions": SYSTEM_PROMPT,
        "input": json.dumps(SCHEMA),
    },
    "/v1beta/models/gemini-2.5-flash:generateContent": {
        "systemInstruction": {"parts": [{"text": SYSTEM_PROMPT}]},
        "contents": [{"role": "user", "parts": [{"text": "See /tmp/pytest-7/a.txt"}]}],
    },
    "/model/amazon.nova-pro-v1:0/converse": {
        "system": [{"text": SYSTEM_PROMPT}, {"cachePoint": {"type": "default"}}],
        "messages": [{"role": "user", "content": [{"text": "How?"}]}],
    },
}


def measure_all_wire_formats():
    """Return a session with one test for each wire format."""
    results = []
    for index, (path, request) in enumerate(REQUESTS.items()):
        script = ScriptedApp(
            lambda request=request: [request], url=f"https://provider.invalid{path}"
        )
        session = SuiteRunner().run(script, "mock")
        results.append(session.nodes[0]._replace(node_id=f"test_it.py::test_{index}"))
    return session._replace(nodes=tuple(results))


def remove_sizes(baseline_text):
    """Remove the estimated token counts, which a check computes again for unchanged text."""
    return re.sub(r"\d+ tokens|tokens: \d+", "", baseline_text)


def test_update_reproduces_frozen_baseline(gate):
    gate.update(measure_all_wire_formats())
    expected = (get_frozen_directory(3) / "parts.yaml").read_text(encoding="utf-8")
    assert remove_sizes(gate.path.read_text(encoding="utf-8")) == remove_sizes(expected)


@pytest.mark.parametrize("format_version", [2, 3])
def test_check_against_frozen_baseline_has_no_findings(gate, format_version):
    gate.path.write_bytes((get_frozen_directory(format_version) / "parts.yaml").read_bytes())
    assert gate.check(measure_all_wire_formats()).findings == []
