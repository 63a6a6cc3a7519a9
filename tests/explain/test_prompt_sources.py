"""`llm-cost explain` lists each distinct system prompt, with a source that is right or absent."""

import json
from pathlib import Path

import pytest

from llm_cost_baseline.explain.prompt_sources import find_prompt_sources
from llm_cost_baseline.providers import parse_request
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from support.explain import ParsedPage, build_call, format_volume_settings
from support.fake_provider import generate_prose

RULES = "You plan each trip, and never book a ticket without asking."
STYLE = "Answer in two sentences at most."


def build_system_part(text):
    body = json.dumps({"model": "claude-opus-5", "system": text, "messages": []}).encode()
    parsed = parse_request("http://127.0.0.1/v1/messages", body)
    return RequestFingerprinter().fingerprint_request(parsed).request.instructions[0]


def build_call_with_system(text, index=0, **part_fields):
    call, part = build_call(index), build_system_part(text)._replace(**part_fields)
    return call._replace(request=call.request._replace(instructions=(part,)))


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "files", "expected_source"),
    [
        (RULES, {"a.py": f"\nSYSTEM = {RULES!r}\nask(system=SYSTEM + '\\n')"}, "a.py:2"),
        (RULES, {"a.py": f'PROMPT = dedent("""\n    {RULES}\n""").strip()'}, "a.py:1"),
        (
            RULES,
            {"prompts/plan.md": RULES + "\n", "a.py": "prompt = load('plan')"},
            "prompts/plan.md:1",
        ),
        (RULES, {"agents.yaml": f"planner:\n  role: x\n  goal: {RULES}"}, "agents.yaml:3"),
        (
            f"{RULES}\n\n{STYLE}",
            {"a.py": f"\n\nSYSTEM = f'{RULES}\\n\\n{{STYLE}}'", "b.py": f"STYLE = {STYLE!r}"},
            "a.py:3",
        ),
        (
            f"{RULES} {STYLE}",
            {
                "a.py": f"END = (HERE / 'style.txt').read_text()\nprompt = {RULES!r} + ' ' + END",
                "style.txt": STYLE,
            },
            "a.py:2",
        ),
        (
            f"{RULES}\n{STYLE}",
            {"a.py": f"def end():\n  return {STYLE!r}\nprompt = '\\n'.join([{RULES!r}, end()])"},
            "a.py:3",
        ),
        (
            f"{RULES} The user is Ada Lovelace.",
            {
                "a.py": f"def build_prompt(user):\n  return f'{RULES} The user is {{user}}.'",
                "test_it.py": "build_prompt('Ada Lovelace')",
            },
            "a.py:2",
        ),
        (
            f"{RULES} You work for Acme.",
            {"plan.j2": RULES + " You work for {{ firm }}.", "a.py": "prompt.render(firm='Acme')"},
            "plan.j2:1",
        ),
        (
            f"{RULES} Today is 2027-03-09.",
            {"a.py": f"prompt = f'{RULES} Today is {{now()}}.'"},
            "a.py:1",
        ),
        (RULES, {"a.py": f"A_PROMPT = {RULES!r}\nB_PROMPT = {RULES!r}"}, "a.py"),
        # Edited, reordered, copied to two files, only in a test or the docs, and invalid syntax.
        (RULES, {"a.py": f"PROMPT = {RULES.replace('never', 'always')!r}"}, None),
        (RULES, {"a.py": f"PROMPT = {' '.join(reversed(RULES.split()))!r}"}, None),
        (RULES, {"a.py": f"PROMPT = {RULES!r}", "b.py": f"PROMPT = {RULES!r}"}, None),
        (RULES, {"test_it.py": f"ask(system={RULES!r})", "a.py": "prompt = f'{system}'"}, None),
        (RULES, {"docs/prompt.md": RULES}, None),
        (RULES, {"a.py": f"PROMPT = {RULES!r}("}, None),
        (RULES, {"a.py": "prompt = prompt + 'a b' + prompt\nprompt = " + "x + " * 900 + "x"}, None),
    ],
)
def test_source_is_right_or_absent(tmp_path, text, files, expected_source):
    write_files(tmp_path, files)
    part = build_system_part(text)
    assert find_prompt_sources(tmp_path, [part], {"test_it.py"}).get(part.digest) == expected_source


@pytest.mark.parametrize(("max_bytes", "expected_count"), [(10, 1), (1000, 2)])
def test_likeliest_files_are_parsed_up_to_a_limit(tmp_path, monkeypatch, max_bytes, expected_count):
    monkeypatch.setattr("llm_cost_baseline.explain.prompt_sources.MAX_PARSED_BYTES", max_bytes)
    write_files(tmp_path, {"notes.txt": RULES, "prompt.txt": STYLE})
    sources = find_prompt_sources(tmp_path, map(build_system_part, (STYLE, RULES)), ())
    assert list(sources.values()) == ["prompt.txt:1", "notes.txt:1"][:expected_count]


def test_example_prompts_are_located_in_the_functions_that_build_them(run_explain, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples" / "support-desk")
    features = run_explain("--json")["features"]
    sources = {
        name: part["source"].partition(":")[0]
        for name in features
        for part in features[name]["parts"]
        if "source" in part
    }
    assert sources == {
        "draft-reply": "support_desk/replies.py",
        "order-agent": "support_desk/agent.py",
    }


def test_five_agents_have_five_rows(write_baseline, run_explain, gate):
    prompts = [generate_prose(900 - 100 * index, seed=index) for index in range(5)]
    write_files(gate.root, {f"agent_{n}.py": f"PROMPT = {prompts[n]!r}" for n in range(3)})
    calls = [build_call_with_system(text, index) for index, text in enumerate(prompts)]
    write_baseline({"crew": calls}, format_volume_settings(crew=10**6))
    unlocated_digests = [build_system_part(text).digest for text in prompts[3:]]
    for options in ([], ["--model", "gpt-4.1"]):
        parts = run_explain("--json", *options)["features"]["crew"]["parts"]
        rows = [part for part in parts if part["part"] == "system[0]"]
        assert sorted(row.get("source") or row["digest"] for row in rows) == sorted(
            ["agent_0.py:1", "agent_1.py:1", "agent_2.py:1", *unlocated_digests]
        )
    for text in (run_explain("--html", "page.html"), ParsedPage(gate.root / "page.html").text):
        assert "system[0] (agent_2.py:1)" in text
        assert f"system[0] (digest {unlocated_digests[0]})" in text


def test_prompt_that_differs_in_every_test_has_one_row(write_baseline, run_explain):
    calls = [build_call_with_system(f"{RULES} User {n}.", n, volatility="text") for n in range(4)]
    write_baseline({"a": calls})
    parts = run_explain("--json")["features"]["a"]["parts"]
    assert [set(part) for part in parts if part["part"] == "system[0]"] == [
        {"part", "tokens", "usd"}
    ]
