"""A saving that the base revision has, and the baseline lacks, offsets no increase."""

import json
import shutil

import pytest

from llm_cost_baseline.cli import main
from support.git import commit_all, run_git


def build_rules(topic, count):
    return "".join(
        f"The {topic} rule {i} asks for {topic} figure {i} first.\n" for i in range(count)
    )


APP = f'''\
import datetime
from unittest.mock import MagicMock

MODEL = "claude-opus-5"
EXAMPLE_COUNT = 100
RULES = """
{build_rules("style", 100)}"""
TIMEOUT = 5
QUESTION = """
{build_rules("billing", 40)}"""

def send(question, stamp="", marker={{}}):
    examples = [{{"role": "user", "content": "One sample of a good reply here. " * EXAMPLE_COUNT}}]
    MagicMock().messages.create(
        model=MODEL,
        max_tokens=100,
        system=[{{"type": "text", "text": RULES + stamp, **marker}}],
        messages=[*examples, {{"role": "assistant", "content": question}}],
    )

def answer():
    send(QUESTION)
    send("Check the reply.")
'''
TESTS = """
import flow

@pytest.mark.llm_feature("chat")
def test_answer():
    flow.answer()
"""
GATE = ("--llm-cost-baseline", "--llm-cost-base=base")
# Each edit is the text to find in the application, and its replacement.
SHORTER_RULES = (build_rules("style", 100), build_rules("style", 30))
LONGER_RULES = ("The style rule 0 ", build_rules("tone", 60) + "The style rule 0 ")
LONGER_QUESTION = ("The billing rule 0 ", build_rules("tax", 70) + "The billing rule 0 ")
CHEAPER_MODEL = ("claude-opus-5", "claude-haiku-4-5")
LOWER_TIMEOUT = ("TIMEOUT = 5", "TIMEOUT = 2")
FEWER_EXAMPLES = ("EXAMPLE_COUNT = 100", "EXAMPLE_COUNT = 10")
REMOVED_CALL = ('    send("Check the reply.")\n', "")
UNRELATED_EDIT = ("TIMEOUT = 5", "TIMEOUT = 9")


def edit_application(suite, *edits):
    path = suite.path / "flow.py"
    for old_text, new_text in edits:
        assert old_text in path.read_text()
        path.write_text(path.read_text().replace(old_text, new_text))


def merge_edits(suite, *edits):
    edit_application(suite, *edits)
    commit_all()
    run_git("branch", "--force", "base")


@pytest.fixture
def suite(suite, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    run_git("init", "-q")
    (suite.path / ".gitignore").write_text(".pytest_cache\nrun.json\nrunpytest-*\n")
    (suite.path / "flow.py").write_text(APP)
    suite.write(TESTS)
    suite.run_pytest("--llm-cost-update")
    commit_all()
    return suite


@pytest.mark.parametrize(
    ("saving", "increase"),
    [
        (SHORTER_RULES, LONGER_QUESTION),
        (SHORTER_RULES, LONGER_RULES),
        (CHEAPER_MODEL, LONGER_QUESTION),
        (CHEAPER_MODEL, ("claude-haiku-4-5", "claude-sonnet-4-6")),
        (FEWER_EXAMPLES, LONGER_QUESTION),
        (FEWER_EXAMPLES, ("EXAMPLE_COUNT = 10", "EXAMPLE_COUNT = 90")),
        (FEWER_EXAMPLES, ("send(QUESTION)", "send(QUESTION * 3)")),
        (REMOVED_CALL, ("EXAMPLE_COUNT = 100", "EXAMPLE_COUNT = 160")),
    ],
    ids=[
        "other-part",
        "same-part",
        "model",
        "model-twice",
        "code",
        "same-count",
        "both-code",
        "call",
    ],
)
def test_increase_fails_despite_an_inherited_saving(suite, saving, increase):
    merge_edits(suite, saving)
    edit_application(suite, increase)
    result = suite.run_pytest(*GATE)
    assert result.ret == 1
    assert "FAIL category-cost" in result.stdout.str()
    assert "inherited from base" in result.stdout.str()
    result.stdout.re_match_lines([r"LLM cost check failed: chat costs more, .* -> "])


@pytest.mark.parametrize(
    "saving", [SHORTER_RULES, FEWER_EXAMPLES, REMOVED_CALL], ids=["text", "code", "call"]
)
def test_own_saving_offsets_an_increase(suite, saving):
    merge_edits(suite, LOWER_TIMEOUT)
    edit_application(suite, saving, LONGER_QUESTION)
    result = suite.run_pytest(*GATE)
    assert result.ret == 0
    assert "inherited" not in result.stdout.str()


def test_edit_within_the_tolerance_passes_after_an_inherited_saving(suite):
    merge_edits(suite, SHORTER_RULES)
    edit_application(suite, ("The style rule 0 ", build_rules("tone", 2) + "The style rule 0 "))
    result = suite.run_pytest(*GATE)
    assert result.ret == 0
    assert "costs more within the limits" in result.stdout.str()


def test_unrelated_branch_has_no_change_and_no_warning(suite):
    suite.write(TESTS + TESTS.replace("chat", "search").replace("test_answer", "test_search"))
    merge_edits(suite, SHORTER_RULES)
    edit_application(suite, UNRELATED_EDIT)
    output = " ".join(suite.run_pytest(*GATE).stdout.str().split())
    assert "check passed: no change" in output
    assert "which the baseline lacks: chat, test_it.py::test_search" in output
    assert "WARN" not in output
    assert "--llm-cost-update" not in output


def test_inherited_cache_repair_offsets_nothing(suite):
    marker = ("marker={}", 'marker={"cache_control": {"type": "ephemeral"}}')
    stamp = ('stamp=""', 'stamp=f"The time right now is {datetime.datetime.now()}"')
    edit_application(suite, marker, stamp)
    suite.run_pytest("--llm-cost-update")
    commit_all()
    merge_edits(suite, (stamp[1], 'stamp=""'))
    edit_application(suite, ("The billing rule 0 ", build_rules("tax", 30) + "The billing rule 0 "))
    result = suite.run_pytest(*GATE)
    assert result.ret == 1
    assert "-$" not in result.stdout.str()


@pytest.mark.parametrize("is_gated", [True, False], ids=["fork", "shard"])
def test_run_file_gives_the_same_verdict(suite, monkeypatch, is_gated):
    merge_edits(suite, SHORTER_RULES)
    edit_application(suite, LONGER_RULES)
    head = commit_all()
    if is_gated:
        suite.measure(*GATE)
        suite.baseline.unlink()
        shutil.rmtree(suite.path / ".git")
        assert main(["comment", "--dry-run", "run.json"]) == 1
        return
    side = {"sha": run_git("rev-parse", "base"), "ref": "base", "repo": {"full_name": "a/b"}}
    event = {"pull_request": {"number": 1, "base": side, "head": side | {"sha": head}}}
    (event_path := suite.path / ".git/event.json").write_text(json.dumps(event))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request")
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event_path))
    suite.measure()
    assert main(["check", "run.json"]) == 1


@pytest.mark.parametrize("clone_option", ["--depth=2", "--filter=blob:none"])
def test_incomplete_clone_says_what_to_fetch(suite, tmp_path_factory, monkeypatch, clone_option):
    merge_edits(suite, SHORTER_RULES)
    edit_application(suite, LONGER_QUESTION)
    commit_all()
    run_git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path_factory.mktemp("clone")
    run_git("clone", clone_option, suite.path.as_uri(), str(clone))
    monkeypatch.chdir(clone)
    run_git("remote", "set-url", "origin", (clone / "absent").as_uri())
    output = suite.run_pytest("--llm-cost-baseline", "--llm-cost-base=HEAD~1").stdout.str()
    assert "git fetch" in " ".join(output.split())


def test_gate_works_without_git(suite, monkeypatch):
    edit_application(suite, LONGER_QUESTION)
    monkeypatch.setenv("PATH", "")
    result = suite.run_pytest("--llm-cost-baseline")
    assert result.ret == 1
    assert "FAIL category-cost" in result.stdout.str()
    assert "git" not in result.stdout.str().partition("llm-cost ==")[2]
