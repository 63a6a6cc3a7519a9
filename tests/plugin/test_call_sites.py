"""An added call or a removed marker is reported with its call site and what triggered it."""

import json
import re

import pytest

from llm_cost_baseline.cli import main
from support.git import commit_all, run_git
from support.sessions import build_call

CLIENT = """\
from unittest.mock import AsyncMock, MagicMock

def build_request(text, is_marked=False):
    marker = {"cache_control": {"type": "ephemeral"}} if is_marked else {}
    system = [{"type": "text", "text": "Name the source of each figure. " * 900, **marker}]
    messages = [{"role": "user", "content": text}]
    return {"model": "claude-opus-5", "max_tokens": 100, "system": system, "messages": messages}

def complete(text, is_marked=False):
    MagicMock().messages.create(**build_request(text, is_marked))

async def complete_async(text):
    await AsyncMock().messages.create(**build_request(text))
"""
# A line that ends with "# site" is absent from the baseline, and one with "# old" from the check.
FLOWS = """\
import asyncio
from client import complete, complete_async

def review():
    complete("Draft a reply.")
    complete("Check the draft.")  # site

def repeat():
    complete("Classify this.")  # site
    complete('Classify this.')

async def gather_drafts():
    await complete_async("Draft a title.")
    await complete_async("Draft a summary.")  # site

def gather():
    asyncio.run(gather_drafts())

def cache():
    complete("Translate this.", is_marked=True)  # old
    complete("Translate this.")  # site
"""
TESTS = """
import flows

@pytest.mark.parametrize("name", ["review", "repeat", "gather", "cache"])
def test_flow(name):
    with feature(name):
        getattr(flows, name)()
"""


def remove_lines(text, suffix):
    return "".join(line for line in text.splitlines(True) if not line.endswith(f"# {suffix}\n"))


def find_sites(output):
    sites = re.findall(
        r"sent from (\w+\.py:\d+(?:(?:,| and) \w+\.py:\d+)*)", " ".join(output.split())
    )
    return set(re.findall(r"\w+\.py:\d+", " ".join(sites)))


@pytest.fixture
def suite(suite):
    (suite.path / ".gitignore").write_text("__pycache__\n.pytest_cache\nrun.json\nrunpytest-*\n")
    (suite.path / "client.py").write_text(CLIENT)
    (suite.path / "flows.py").write_text(remove_lines(FLOWS, "site"))
    suite.write(TESTS)
    suite.run_pytest("--llm-cost-update")
    return suite


def test_edited_line_is_named_in_reports_and_not_in_the_baseline(suite, monkeypatch):
    run_git("init", "-q")
    commit_all()
    (suite.path / "flows.py").write_text(flows := remove_lines(FLOWS, "old"))
    lines = [n for n, line in enumerate(flows.splitlines(), 1) if line.endswith("# site")]
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    options = "--llm-cost-baseline", "--junitxml=junit.xml", "--llm-cost-save=run.json"
    output = suite.run_pytest(*options).stdout.str()
    assert find_sites(output) == {f"flows.py:{line}" for line in lines}
    assert find_sites((suite.path / "junit.xml").read_text()) == find_sites(output)
    assert set(map(int, re.findall(r"::error file=flows.py,line=(\d+)", output))) == set(lines)
    assert '"stack": ["client.py:10", "flows.py:6"]' in (suite.path / "run.json").read_text()
    assert "flows.py" not in suite.baseline.read_text()


def test_frame_that_other_calls_lack_is_named_without_git(suite):
    (suite.path / "flows.py").write_text(remove_lines(FLOWS, "old"))
    output = suite.run_pytest("--llm-cost-baseline", "-k", "review or gather").stdout.str()
    assert find_sites(output) == {"flows.py:6", "flows.py:14"}


def test_no_site_is_named_if_only_tests_changed(suite):
    run_git("init", "-q")
    commit_all()
    suite.write(TESTS + "        flows.review()")
    result = suite.run_pytest("--llm-cost-baseline")
    assert (result.ret, find_sites(result.stdout.str())) == (1, set())


def build_live_call(**fields):
    return build_call(read=0, origin="live", **fields)


@pytest.mark.parametrize(
    ("failed_model", "is_fallback"), [("claude-haiku-4-5", True), ("claude-opus-5", False)]
)
def test_model_change_is_a_fallback_only_if_the_old_model_failed(gate, failed_model, is_fallback):
    calls = [build_live_call(model=failed_model, status=404), build_live_call()]
    result = gate.compare(build_live_call(model="claude-haiku-4-5"), calls)
    assert not result.passed
    assert ("after HTTP 404 from claude-haiku-4-5" in result.output) == is_fallback
    assert ("HTTP" in result.output) == is_fallback


def test_error_is_reported_only_with_the_call_that_follows_it(gate):
    first, error, added = (
        build_live_call(),
        build_live_call(status=400),
        build_live_call(question="b"),
    )
    assert "calls 1 -> 2, after HTTP 400" in gate.compare(first, [first, error, added]).output
    assert "HTTP" not in gate.compare(first, [error, first, added]).output


def test_truncation_before_a_retry_is_reported_from_a_run_file(gate, tmp_path, capsys):
    truncated = build_live_call(
        output=100, settings={"max_tokens": 100}, response_fields={"stop_reason": "max_tokens"}
    )
    gate.compare(build_live_call(), [truncated, build_live_call()]).save(tmp_path / "run.json")
    assert main(["check", str(tmp_path / "run.json")]) == 1
    output = " ".join(capsys.readouterr().out.split())
    assert "calls 1 -> 2, after a response truncated at its limit of 100 tokens" in output


FALLBACK_TESTS = """
import anthropic, botocore.exceptions, google.genai.errors, os
from unittest.mock import MagicMock
from client import build_request

METADATA = {"ResponseMetadata": {"HTTPStatusCode": 503}}
ERRORS = {
    "anthropic": anthropic.NotFoundError("", response=MagicMock(status_code=404), body=None),
    "google": google.genai.errors.ClientError(429, {}),
    "botocore": botocore.exceptions.ClientError(METADATA, "Converse"),
    "other": ValueError(500),
}

@pytest.mark.parametrize("name", ERRORS)
def test_fallback(name):
    client, request = MagicMock(), build_request("Draft a reply.")
    if os.path.exists("outage"):
        client.messages.create.side_effect = [ERRORS[name], None]
    with feature(name):
        try:
            client.messages.create(**request | {"model": "claude-haiku-4-5"})
        except Exception:
            client.messages.create(**request)
"""


def test_error_that_a_test_double_raises_is_no_call_and_explains_the_fallback(suite):
    suite.baseline.unlink()
    suite.write(FALLBACK_TESTS)
    suite.run_pytest("--llm-cost-update")
    (suite.path / "outage").touch()
    output = suite.run_pytest("--llm-cost-baseline", "--llm-cost-save=run.json").stdout.str()
    statuses = re.findall(r"after HTTP (\d+) from claude-haiku-4-5", " ".join(output.split()))
    assert set(statuses) == {"404", "429", "503"}
    calls = json.loads((suite.path / "run.json").read_text())["calls"]
    assert [call["model"] for call in calls] == ["claude-opus-5"] * 4


SDK_FLOWS = """\
import asyncio, anthropic

REQUEST = dict(model="claude-opus-5", max_tokens=9, messages=[dict(role="user", content="Hi")])

def stream():
    with anthropic.Anthropic().messages.stream(**REQUEST) as events:
        events.until_done()

async def send_async():
    client = anthropic.AsyncAnthropic()
    await client.messages.create(**REQUEST)
    await asyncio.create_task(client.messages.create(**REQUEST))

def run_loop():
    asyncio.run(send_async())
"""


def test_stack_has_only_the_frames_of_the_calling_task(suite):
    suite.pytester.makepyfile(flows=SDK_FLOWS, child="import app\napp.ask()")
    suite.write("""
        import flows, subprocess, sys

        def test_a_sdk(llm_simulator):
            flows.stream()
            flows.run_loop()

        def test_b_child():
            subprocess.run([sys.executable, "child.py"], check=True)
    """)
    suite.measure()
    calls = json.loads((suite.path / "run.json").read_text())["calls"]
    assert [call.get("stack") for call in calls] == [
        ["flows.py:6"],
        ["flows.py:11"],
        None,
        ["app.py:9", "child.py:2"],
    ]
