"""`--llm-cost-coverage`, the share on a first update, and the `prompt-not-covered` rule."""

import json
import textwrap

import pytest

from llm_cost_baseline.cli import main
from llm_cost_baseline.plugin.coverage_reporter import MAX_FIRST_UPDATE_FILE_COUNT
from llm_cost_baseline.report.coverage import MAX_UNSENT_ROWS
from support.git import commit_all, run_git
from support.suite import XDIST

SHOP = '''\
import anthropic
from app import ask
REPLY_PROMPT = """You are the support agent of a shoe shop. Answer the question of {name}
in two sentences, and never promise a refund."""
REVIEW_PROMPT = """You are a reviewer of product descriptions. Point out every claim that the
supplier's sheet does not support, every missing size, and every word that a customer
could misread. List them in order of their importance to a buyer."""

def reply(name):
    ask(REPLY_PROMPT.format(name=name))

def build_review_messages(description):
    return [{"role": "user", "content": REVIEW_PROMPT + description}]

def review(description, model="claude-opus-5"):
    messages = build_review_messages(description)
    anthropic.Anthropic().messages.create(model=model, max_tokens=99, messages=messages)
'''
TESTS = """
    import shop
    TOY_PROMPT = "You are a toy assistant that exists only in this test module, and nowhere else."
    def test_reply(): shop.reply("Ada")
    def test_toy(): ask(TOY_PROMPT)
"""
SHARE = "Prompt coverage: tests send 1 of 2 prompts, 3?% of their tokens."
FAIL_SETTING = '[tool.llm-cost.rules]\nprompt-not-covered = "fail"'


@pytest.fixture
def shop(suite):
    (suite.path / "shop.py").write_text(SHOP)
    (suite.path / "README.md").write_text(SHOP)
    (suite.path / ".gitignore").write_text("__pycache__\n*.json\n")
    suite.write(TESTS)
    return suite


@pytest.fixture
def branch(shop):
    """The shop, with a baseline that is committed on `main`."""
    shop.run_pytest("--llm-cost-update")
    run_git("init", "--initial-branch=main")
    commit_all()
    run_git("checkout", "-b", "edit")
    return shop


def edit_shop(suite, old, new):
    (suite.path / "shop.py").write_text(SHOP.replace(old, new))


def read_run_file(suite, name="run.json"):
    return json.loads((suite.path / name).read_text())


def check_branch(suite, *arguments):
    """Check against `main`, and return the messages of the coverage rule."""
    suite.measure("--llm-cost-base=main", *arguments)
    findings = read_run_file(suite)["findings"]
    return [each["message"] for each in findings if each["rule"] == "prompt-not-covered"]


@pytest.mark.parametrize("workers", [(), XDIST], ids=["serial", "xdist"])
def test_prompts_are_listed_with_the_largest_unsent_first(shop, workers):
    shop.measure("--llm-cost-coverage", *workers)
    shop.result.stdout.fnmatch_lines([SHARE, "shop.py:5 * no", "shop.py:3 * yes"])
    unsent, sent = read_run_file(shop)["prompt_coverage"]
    assert unsent == {"source": "shop.py:5", "tokens": pytest.approx(48, abs=8), "covered": False}
    assert sent == {"source": "shop.py:3", "tokens": pytest.approx(25, abs=5), "covered": True}
    assert "shoe shop" not in (shop.path / "run.json").read_text()


def test_the_starter_test_covers_the_prompt(shop):
    output = shop.run_pytest("--llm-cost-coverage").stdout.str()
    starter = output.partition("start from this test:\n")[2].partition("\n=")[0]
    source = textwrap.dedent(starter).replace("description=...", "description='Red boots'")
    (shop.path / "test_starter.py").write_text(source)
    result = shop.run_pytest("--llm-cost-coverage")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*2 of 2 prompts, 100%*"])
    result.stdout.no_fnmatch_line("*start from this test*")


def test_a_long_list_is_complete_only_when_verbose(suite):
    count = MAX_UNSENT_ROWS + 1
    text = "Describe product number {} to a customer who has never been in the shop."
    prompts = "".join(f"prompt = {text.format(index)!r}\n" for index in range(count))
    (suite.path / "catalog.py").write_text(prompts)
    output = suite.run_pytest("--llm-cost-coverage").stdout
    output.fnmatch_lines(["Not shown: 1 smaller prompt.*", "*def test_entry_point(llm_simulator):"])
    output = suite.run_pytest("--llm-cost-coverage", "-v").stdout
    assert sum(line.startswith("catalog.py:") for line in output.lines) == count


def test_only_a_first_update_gives_the_share(shop):
    shop.run_pytest("--llm-cost-update").stdout.fnmatch_lines([SHARE, "*--llm-cost-coverage*"])
    for option in ("--llm-cost-update", "--llm-cost-baseline"):
        shop.measure(option)
        shop.result.stdout.no_fnmatch_line("Prompt coverage*")
        assert "prompt_coverage" not in read_run_file(shop)


def test_a_first_update_of_a_large_project_only_names_the_option(shop):
    for index in range(MAX_FIRST_UPDATE_FILE_COUNT):
        (shop.path / f"module_{index}.py").touch()
    stdout = shop.run_pytest("--llm-cost-update").stdout
    stdout.fnmatch_lines(["*--llm-cost-coverage*"])
    stdout.no_fnmatch_line("Prompt coverage*")


def test_an_edit_to_an_unsent_prompt_has_the_configured_severity(branch):
    edit_shop(branch, "every missing size", "every missing size and colour")
    (message,) = check_branch(branch)
    assert "no test sends 1 edited prompt" in message
    assert "shop.py:5" in message
    assert branch.result.ret == 0
    assert branch.run_pytest("--llm-cost-baseline").ret == 0

    branch.configure(FAIL_SETTING)
    assert check_branch(branch) == [message]
    assert branch.result.ret == 1
    branch.result.stdout.no_fnmatch_line("*accept it*")
    assert main(["check", "run.json"]) == 1
    assert check_branch(branch, "-k", "test_toy") == []

    branch.configure(FAIL_SETTING.replace("fail", "off"))
    assert check_branch(branch) == []


def test_a_sent_or_moved_or_rewrapped_prompt_is_no_finding(branch):
    edit_shop(branch, "two sentences", "six sentences")
    assert check_branch(branch) == []
    (branch.path / "reviews.py").write_text(SHOP.replace("every word that", "every\n  word that"))
    (branch.path / "shop.py").write_text("from reviews import reply")
    assert check_branch(branch) == []


def test_shards_are_merged(branch):
    branch.configure(FAIL_SETTING)

    def check_shards():
        for name in ("reply", "toy"):
            branch.run_pytest("--llm-cost-coverage", f"--llm-cost-save={name}.json", "-k", name)
        return main(["check", "reply.json", "toy.json", "--base=main", "--save=run.json"])

    edit_shop(branch, "two sentences", "six sentences")
    assert check_shards() == 0
    assert [each["covered"] for each in read_run_file(branch)["prompt_coverage"]] == [False, True]
    edit_shop(branch, "a buyer", "a first-time buyer")
    assert check_shards() == 1


def test_a_pull_request_supplies_the_base(branch, monkeypatch):
    branch.configure(FAIL_SETTING)
    edit_shop(branch, "a buyer", "a first-time buyer")
    head, base = commit_all(), run_git("rev-parse", "main")
    event = {"pull_request": {"number": 1, "head": {"sha": head}, "base": {"sha": base}}}
    (branch.path / "event.json").write_text(json.dumps(event))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(branch.path / "event.json"))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request")
    branch.run_pytest("--llm-cost-baseline").stdout.fnmatch_lines(["*FAIL prompt-not-covered*"])

    event["pull_request"]["base"]["sha"] = "1" * 40
    (branch.path / "event.json").write_text(json.dumps(event))
    result = branch.run_pytest("--llm-cost-baseline")
    result.stdout.fnmatch_lines(["*prompt-not-covered needs the base revision*"])
    branch.configure("")
    assert branch.run_pytest("--llm-cost-baseline").ret == 0
