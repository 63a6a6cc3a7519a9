"""A report shows the branch's own change, at its own line, whatever its base changed."""

import pytest

from support.git import commit_all, run_git


def build_rules(topic, count):
    return "".join(
        f"The {topic} rule {i} asks for {topic} figure {i} first.\n" for i in range(count)
    )


FILES = {
    "shop/__init__.py": "",
    "shop/config.py": """\
TIMEOUT = 5

ROW_COUNT = 20

class Limits:
    batch_size = 1

    retry_count = 2
""",
    "requirements.txt": "anthropic==2.1\n",
    "shop/templates/other.md": "Another prompt, which this feature never sends.\n",
    "shop/templates/rules.md": build_rules("style", 60) + "Be brief.\n{}\nGreet the usre.\n",
    "shop/rows.py": """\
import json

def format_rows(count):
    return json.dumps([{"sku": index, "stock": 3 * index} for index in range(count)], indent=1)
""",
    "shop/agent.py": """\
from pathlib import Path
from unittest.mock import MagicMock

from shop import config
from .rows import format_rows

def answer(*questions):
    size = config.Limits.batch_size
    for start in range(0, len(questions), size):
        send(" ".join(questions[start : start + size]))

def send(question):
    rules = (Path(__file__).parent / "templates" / "rules.md").read_text().format("!? a b")
    messages = [{"role": "user", "content": question}]
    messages += [{"role": "assistant", "content": format_rows(config.ROW_COUNT)}]
    MagicMock().messages.create(
        model="claude-opus-5",
        max_tokens=100,
        system=rules,
        messages=messages,
    )
""",
    "llm-cost.toml": "[features.chat]\nmonthly-runs = 100_000\n",
    ".gitignore": ".pytest_cache\nrun.json\nrunpytest-*\n",
}
TESTS = """
from shop.agent import answer

@pytest.mark.llm_feature("chat")
def test_answer():
    answer("Which boots are in stock?", "And which gloves, in a size for children? " * 30)
"""
RULES = "shop/templates/rules.md"
UNRELATED_EDIT = ("shop/config.py", "TIMEOUT = 5", "TIMEOUT = 9")
RELATED_EDIT = ("shop/agent.py", "max_tokens=100,", "max_tokens=100,\n        timeout=9,")
MORE_ROWS = ("shop/config.py", "ROW_COUNT = 20", "ROW_COUNT = 60")
COMPACT_ROWS = ("shop/rows.py", "indent=1", 'separators=(",", ":")')


def build_rules_edit(line_number, topic, count):
    """Return an edit that inserts `count` lines at `line_number` of the original rules."""
    anchor = f"The style rule {line_number - 1} "
    return RULES, anchor, build_rules(topic, count) + anchor


@pytest.fixture
def run_gate(suite, monkeypatch):
    """A function that merges `base_edits`, applies `branch_edits`, and returns the report."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    run_git("init", "-q")
    for name, text in FILES.items():
        (suite.path / name).parent.mkdir(parents=True, exist_ok=True)
        (suite.path / name).write_text(text)
    suite.write(TESTS)
    suite.run_pytest("--llm-cost-update")
    commit_all()

    def apply_edits(edits):
        for name, *texts in edits:
            path = suite.path / name
            if len(texts) == 1:
                path.rename(suite.path / texts[0])
            else:
                assert texts[0] in path.read_text()
                path.write_text(path.read_text().replace(*texts))

    def run_gate(base_edits, branch_edits, options=("--llm-cost-base=base",)):
        apply_edits(base_edits)
        run_git("commit", "--allow-empty", "-qam", "Merge")
        run_git("branch", "--force", "base")
        apply_edits(branch_edits)
        output = suite.run_pytest("--llm-cost-baseline", *options).stdout.str()
        return " ".join(output[output.index("LLM cost") :].split())

    return run_gate


MOVED_TEMPLATE = [(RULES, "shop/templates/style.md"), ("shop/agent.py", "rules.md", "style.md")]
MOVED_MODULE = [("shop/rows.py", "shop/tables.py"), ("shop/agent.py", ".rows", ".tables")]


@pytest.mark.parametrize(
    ("base_edit", "branch_edits"),
    [
        (build_rules_edit(5, "tone", 1), MOVED_TEMPLATE),
        (build_rules_edit(5, "tone", 1), [RELATED_EDIT]),
        ((RULES, " asks for style figure 7 ", "\nasks for style figure 7 "), [RELATED_EDIT]),
        (COMPACT_ROWS, [UNRELATED_EDIT]),
        (COMPACT_ROWS, MOVED_MODULE),
        (COMPACT_ROWS, [("shop/agent.py", "def answer", "# The entry point.\ndef answer")]),
        (COMPACT_ROWS, [("shop/config.py", "retry_count = 2", "retry_count = 3")]),
        (COMPACT_ROWS, [("requirements.txt", "2.1", "2.2")]),
        (COMPACT_ROWS, [("shop/templates/other.md", "never", "does not")]),
        (("shop/config.py", "batch_size = 1", "batch_size = 2"), [UNRELATED_EDIT]),
        ((RULES, "usre", "user"), [RELATED_EDIT]),
        ((RULES, build_rules("style", 3), ""), [RELATED_EDIT]),
        (COMPACT_ROWS, [("shop/agent.py", "send(", "send_message(")]),
    ],
    ids=[
        *("moved-template", "text", "line-break", "code", "moved-module", "comment", "member"),
        *("requirement", "template", "batch", "short-line", "removed-text", "renamed-function"),
    ],
)
def test_branch_without_effect_has_no_change(run_gate, base_edit, branch_edits):
    report = run_gate([base_edit], branch_edits)
    assert report.startswith("LLM cost check passed: no change in 1 feature")
    assert "inherited from base, which the baseline lacks: chat" in report
    assert "WARN" not in report


@pytest.mark.parametrize("own_edit", [MORE_ROWS, build_rules_edit(40, "tax", 30)])
def test_inherited_edit_of_another_part_is_no_cause(run_gate, own_edit):
    report = run_gate(
        [("test_it.py", "in a size for children", "in a size for adults")], [own_edit]
    )
    assert report.startswith("LLM cost check failed")
    assert "user message" not in report


@pytest.mark.parametrize(("padding_words", "has_own_change"), [(25, False), (60, True)])
def test_code_may_hide_a_third_of_an_inherited_text_edit(run_gate, padding_words, has_own_change):
    """The base removes 110 words, whose size is an estimate, and the branch's code adds others."""
    padding = ("shop/agent.py", "system=rules,", f'system=rules + " so" * {padding_words},')
    removed = build_rules("style", 15).removeprefix(build_rules("style", 5))
    report = run_gate([(RULES, removed, "")], [padding])
    assert ("no change" not in report) == has_own_change


def test_caller_of_a_renamed_and_edited_function_is_named(run_gate):
    report = run_gate(
        [],
        [
            ("shop/rows.py", "format_rows(count)", "dump_rows(count, indent=8)"),
            ("shop/rows.py", "indent=1", "indent=indent"),
            ("shop/agent.py", "format_rows", "dump_rows"),
            ("shop/rows.py", "range(count)", "range(2 * count)"),
        ],
    )
    assert "after the edits at shop/agent.py:15, shop/rows.py:3-4" in report


def test_part_that_both_sides_edit_has_the_line_and_size_of_the_branch(run_gate):
    report = run_gate([build_rules_edit(5, "tone", 2)], [build_rules_edit(40, "tax", 30)])
    assert f"{RULES}:42" in report
    before, after = report.partition("system[0] ")[2].replace(",", "").split()[:3:2]
    assert int(after) / int(before) == pytest.approx(92.6 / 62.6, rel=0.02)
    assert "The failure of" not in report


@pytest.mark.parametrize(("count", "fails"), [(1, False), (4, True)])
def test_inherited_increase_counts_towards_the_tolerance(run_gate, count, fails):
    report = run_gate([build_rules_edit(5, "tone", 3)], [build_rules_edit(40, "tax", count)])
    assert report.startswith("LLM cost check failed") == fails
    assert ("The failure of chat includes changes that base already has" in report) == fails


@pytest.mark.parametrize("options", [(), ("--llm-cost-base=base",)], ids=["local", "base"])
def test_change_without_edited_text_names_the_edit_that_the_test_depends_on(run_gate, options):
    report = run_gate([], [UNRELATED_EDIT, MORE_ROWS], options)
    assert ", after the edit at shop/config.py:3, +$" in report


@pytest.mark.parametrize(("edit_count", "is_listed"), [(3, True), (4, False)])
def test_only_a_few_edits_are_listed(run_gate, edit_count, is_listed):
    edits = [
        MORE_ROWS,
        RELATED_EDIT,
        ("shop/rows.py", "3 * index", "4 * index"),
        ("shop/agent.py", ".read_text()", '.read_text("utf-8")'),
    ]
    assert ("after the edits at" in run_gate([], edits[:edit_count])) == is_listed


@pytest.mark.parametrize(("edit", "is_test_only"), [(UNRELATED_EDIT, True), (RELATED_EDIT, False)])
def test_longer_test_input_has_no_monthly_amount_beside_an_unrelated_edit(
    run_gate, edit, is_test_only
):
    report = run_gate([], [edit, ("test_it.py", 'in stock?"', 'in stock? " * 80')])
    assert report.startswith("LLM cost check failed")
    assert ("this branch changes only tests" in report) == is_test_only
    assert ("costs more after a change to its tests" in report) == is_test_only
    assert ("a month" not in report) == is_test_only


def test_change_that_either_side_may_have_made_is_reported_as_such(run_gate):
    report = run_gate([COMPACT_ROWS], [RELATED_EDIT])
    assert "base also edited the code of chat after the baseline" in report
    assert "may hide an increase" in report


@pytest.mark.parametrize(("line_count", "fails"), [(1, False), (8, True)])
def test_saving_that_either_side_may_have_made_offsets_nothing(run_gate, line_count, fails):
    report = run_gate([COMPACT_ROWS], [RELATED_EDIT, build_rules_edit(40, "tax", line_count)])
    assert report.startswith("LLM cost check failed") == fails
    assert ("A saving in chat is not counted, because base also edited" in report) == fails
    assert (f"{RULES}:40" in report) or not fails
    assert "Changes inherited" not in report


@pytest.mark.parametrize(
    ("base_edit", "saving"),
    [
        (UNRELATED_EDIT, COMPACT_ROWS),
        (RELATED_EDIT, ("shop/config.py", "ROW_COUNT = 20", "ROW_COUNT = 5")),
    ],
    ids=["only-branch-code", "scaled-by-number"],
)
def test_saving_that_is_traced_to_the_branch_offsets_its_increase(run_gate, base_edit, saving):
    report = run_gate([base_edit], [saving, build_rules_edit(40, "tax", 8)])
    assert report.startswith("LLM cost check passed")


@pytest.mark.parametrize(("line_count", "fails"), [(1, False), (8, True)])
def test_added_text_is_judged_apart_from_the_bases_code_saving_in_that_part(
    run_gate, line_count, fails
):
    shorter = ("shop/agent.py", "system=rules,", "system=rules[1000:],")
    report = run_gate(
        [shorter, build_rules_edit(50, "tone", 1)], [build_rules_edit(40, "tax", line_count)]
    )
    assert report.startswith("LLM cost check failed") == fails
    assert "costs less" not in report


ROWS = "format_rows(config.ROW_COUNT)"
MOVED_ROWS = [
    ("shop/agent.py", f'"content": {ROWS}', '"content": "None"'),
    ("shop/agent.py", "system=rules,", f"system=rules + {ROWS},"),
]


def test_moved_text_warns_in_its_branch_and_is_no_increase_in_the_next(run_gate):
    report = run_gate([], MOVED_ROWS)
    assert "WARN baseline-outdated: text moved between parts" in report
    assert "To store the new layout, update the baseline" in report
    report = run_gate([], [RELATED_EDIT, ("test_it.py", "Which boots", "Which of the boots")])
    assert report.startswith("LLM cost check passed")


def test_increase_in_the_part_that_the_base_moved_text_from_is_the_cause(run_gate):
    move = [
        ("shop/agent.py", ROWS, "format_rows(config.ROW_COUNT - 19)"),
        ("shop/agent.py", "system=rules,", "system=rules + format_rows(19),"),
    ]
    report = run_gate(move, [("shop/config.py", "ROW_COUNT = 20", "ROW_COUNT = 8 + 22")])
    assert report.startswith("LLM cost check failed")
    before, after = report.partition("assistant message ")[2].split()[:3:2]
    assert int(before) / int(after) == pytest.approx(1 / 11, abs=0.05)
    assert "system[0]" not in report


def test_new_module_that_starts_with_an_import_is_named(suite, run_gate):
    (suite.path / "shop/limits.py").write_text("import os\n\nROWS = int(os.getenv('ROWS', 60))\n")
    edit = ("shop/config.py", "ROW_COUNT = 20", "from .limits import ROWS as ROW_COUNT")
    assert "shop/limits.py:1-3" in run_gate([], [edit])


@pytest.mark.parametrize("name", ["talk", "hat"])
def test_rename_warns_only_in_its_own_branch(run_gate, name):
    rename = [("test_it.py", '"chat"', f'"{name}"'), ("llm-cost.toml", "chat", name)]
    assert "WARN baseline-outdated" in run_gate([], rename)
    assert "WARN" not in run_gate([], [UNRELATED_EDIT])


def test_restored_text_warns_and_text_that_is_removed_again_does_not(run_gate):
    anchor, rules = "The style rule 30 ", build_rules("style", 30)
    report = run_gate([(RULES, rules, "")], [(RULES, anchor, rules + anchor)])
    assert f"WARN baseline-outdated: in chat, the edit at {RULES}:1-30 reverts" in report
    longer = build_rules_edit(5, "tone", 1)
    assert "WARN" not in run_gate([longer], [(RULES, longer[2], longer[1])])


def test_reverted_code_warns_that_a_saving_may_be_lost(run_gate):
    report = run_gate([COMPACT_ROWS], [(COMPACT_ROWS[0], *COMPACT_ROWS[:0:-1])])
    assert "WARN baseline-outdated: in chat, the edit at shop/rows.py:4 reverts" in report
    assert "WARN" not in run_gate([UNRELATED_EDIT], [(UNRELATED_EDIT[0], *UNRELATED_EDIT[:0:-1])])


def test_dropped_length_limit_is_named_beside_a_harmless_edit(run_gate):
    report = run_gate([], [(RULES, "rule 3 asks", "rule 3 calls"), (RULES, "Be brief.\n", "")])
    assert f"drops a request for short ones, {RULES}:61" in report


def test_lost_cache_is_diagnosed_after_an_inherited_tool(suite, run_gate):
    marked = 'system=[{"type": "text", "text": rules, "cache_control": {"type": "ephemeral"}}],'
    run_gate([("shop/agent.py", "system=rules,", marked)], [])
    suite.run_pytest("--llm-cost-update")
    tool = 'tools=[{"name": "find_boots", "input_schema": {"type": "object"}}],'
    stamp = 'rules + str(__import__("time").time_ns()) + __import__("uuid").uuid4().hex,'
    run_git("commit", "-qam", "Cache the rules")
    report = run_gate(
        [("shop/agent.py", "max_tokens=100,", f"max_tokens=100,\n\n        {tool}")],
        [("shop/agent.py", '"text": rules,', f'"text": {stamp}')],
    )
    assert "FAIL cache-collapse" in report


@pytest.mark.parametrize(
    "code",
    ["def build():\n    return " + " + ".join(["build"] * 700), "def broken(:", "\0"],
    ids=["deep", "invalid", "null"],
)
def test_file_that_cannot_be_parsed_leaves_the_verdict(suite, run_gate, code):
    (suite.path / "shop/draft.py").write_text(code)
    assert "after the edit at shop/config.py:3" in run_gate([], [MORE_ROWS])
