"""Which texts are prompts, and which of them count as sent."""

import json

import pytest

from llm_cost_baseline.prompt_coverage.discovery import (
    extract_texts,
    find_prompts,
    hash_text_phrases,
    select_related_files,
)
from llm_cost_baseline.prompt_coverage.measurement import CoverageMeasurement
from llm_cost_baseline.prompt_coverage.wording import MIN_PROMPT_WORD_COUNT
from llm_cost_baseline.records.session import NodeResult, SessionResult

# Neither has wording that is typical of a prompt. Only the second has a directive.
PLAIN = "Parcels go back to the warehouse in Leeds within thirty days of their purchase."
DIRECTIVE = f"{PLAIN} Never promise more."
ROLE = f"You are a support agent. {PLAIN}"


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")


def assert_related_files_give_same_prompts(root, files, name, sent_phrases):
    texts = {name: extract_texts(name, files[name])}
    related, everything = (
        [prompt for prompt in find_prompts(root, names, sent_phrases) if prompt.file == name]
        for names in (select_related_files(root, files, texts, sent_phrases), files)
    )
    assert related == everything


def list_sources(root, files, results=()):
    write_files(root, files)
    measurement = CoverageMeasurement(root, SessionResult("id", results))
    return [prompt.source for prompt in measurement.list_all_prompts()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", f"TEXT = {ROLE!r}"),
        ("a.py", f"systemPrompt = dedent({PLAIN!r}).strip()"),
        ("a.py", f"print(client.messages.create(system=[{{'text': {PLAIN!r}}}]))"),
        ("a.py", f"Agent(instructions=f'{{name}} {PLAIN}')"),
        ("a.py", f"send([{{'role': 'user', 'content': {DIRECTIVE!r}}}])"),
        ("a.py", f"ChatPromptTemplate.from_messages([('human', {PLAIN!r})])"),
        ("a.py", f"def build_prompt(): return {DIRECTIVE!r}"),
        ("a.py", f"POLICY = {DIRECTIVE!r}\ncreate(system=f'{{POLICY}}')"),
        ("a.py", f"@mcp.tool()\ndef f(): {PLAIN!r}"),
        ("a.py", f"def f(): {PLAIN!r}\nAgent(tools=[f])"),
        ("a.py", f"T = {{'name': 'f', 'description': {PLAIN!r}, 'input_schema': {{}}}}"),
        ("a.py", "prompt = '你是一个客服助手请简短回答客户的问题'"),
        ("a.py", "prompt = 'Name one two three four ' + x + ' five six seven eight nine ten more'"),
        (
            "a.py",
            "x = ['You are a clerk who counts.', 'Count one two three four.']\n"
            "if y: x.append('Then count five six seven.')\nsend(' '.join(x))",
        ),
        ("a.py", f"def f(): {PLAIN!r}\nTOOLS = (f,)"),
        ("a.py", f"TEXT = '# Agent instructions: {PLAIN}'"),
        ("app/docs/a.py", f"TEXT = {ROLE!r}"),
        ("prompts/changelog.md", PLAIN),
        ("a.prompty", PLAIN),
        ("templates/reply.j2", ROLE),
        ("a.yaml", f"system_prompt: |\n  {PLAIN}"),
        ("agents.yaml", f"clerk: {{backstory: {PLAIN}}}"),
        ("a.toml", f"reply.system = '''{PLAIN}'''"),
        ("a.json", json.dumps({"prompt": PLAIN})),
    ],
)
def test_each_kind_of_prompt_is_listed_once(tmp_path, name, content):
    line = 2 if content.startswith("@") else 1
    assert list_sources(tmp_path, {name: content}) == [f"{name}:{line}"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", f"NOTICE = {DIRECTIVE!r}  # not a prompt"),
        ("a.py", f"def build_prompt(): {ROLE!r}"),
        ("a.py", f"def build_prompt(): raise ValueError({DIRECTIVE!r})"),
        ("a.py", f"logger.warning({ROLE!r})"),
        ("a.py", f"add_argument('--prompt', help={DIRECTIVE!r})"),
        ("a.py", f"click.option('--name', prompt={DIRECTIVE!r})"),
        ("a.py", f"prompt_query = 'SELECT {PLAIN}'"),
        ("a.py", f"prompt = {ROLE!r} ("),
        ("a.py", f"def prompt_user(): return '[bold]Note[/bold] {DIRECTIVE}'"),
        ("a.py", f"Message('system', 'Error: {DIRECTIVE}')"),
        ("a.py", f"class Spec: {PLAIN!r}\ntools: dict[str, Spec] = {{}}"),
        ("prompts/README.md", ROLE),
        ("docs/prompts.md", ROLE),
        ("AGENTS.md", ROLE),
        (".github/prompts/review.md", ROLE),
        ("tests/prompts/reply.txt", ROLE),
        ("app/reply_test.py", f"prompt = {ROLE!r}"),
        ("templates/email.j2", DIRECTIVE),
        ("pyproject.toml", f"description = {DIRECTIVE!r}"),
    ],
)
def test_other_text_is_not_listed(tmp_path, name, content):
    assert list_sources(tmp_path, {name: content}) == []


def test_references_in_other_files_are_evidence(tmp_path):
    files = {
        "app/main.py": (
            "from .orders import search\nAgent(tools=[search], system=f'{POLICY}')\n"
            "prompt = (HERE / 'texts/returns.md').read_text()"
        ),
        "app/orders.py": f"def search(): {PLAIN!r}",
        "app/unrelated.py": f"def search(): {PLAIN!r}",
        "app/constants.py": f"POLICY = {DIRECTIVE!r}\nBANNER = {DIRECTIVE!r}",
        "app/texts/returns.md": DIRECTIVE,
    }
    expected = ["app/constants.py:1", "app/orders.py:1", "app/texts/returns.md:1"]
    assert sorted(list_sources(tmp_path, files)) == expected
    for name in list(files)[1:]:
        assert_related_files_give_same_prompts(tmp_path, files, name, set())
    texts = {"app/constants.py": extract_texts("app/constants.py", files["app/constants.py"])}
    assert select_related_files(tmp_path, files, texts, set()) == [
        "app/main.py",
        "app/constants.py",
    ]


def test_a_module_with_tests_has_no_prompts_unless_they_are_doctests(tmp_path):
    files = dict.fromkeys(["check_reply.py", "shop.py"], f"prompt = {ROLE!r}")
    results = (
        NodeResult("check_reply.py::check", "passed"),
        NodeResult("shop.py::shop.f", "passed"),
    )
    assert list_sources(tmp_path, files, results) == ["shop.py:1"]


def test_the_minimum_length(tmp_path):
    counts = (MIN_PROMPT_WORD_COUNT - 1, MIN_PROMPT_WORD_COUNT)
    content = "".join(f"prompt = {'word ' * count!r}\n" for count in counts)
    assert list_sources(tmp_path, {"a.py": content}) == ["a.py:2"]


@pytest.mark.parametrize(
    ("files", "sent_text", "expected"),
    [
        ({"a.py": f"NOTE = {PLAIN!r}"}, json.dumps({"a": PLAIN.replace(" ", "\n")}), [True]),
        ({"a.prompt": ROLE}, "You are a support agent. Parcels go", [False]),
        ({"a.prompt": ROLE}, ROLE.partition(" thirty")[0], [True]),
        (
            {"a.prompt": "You are the agent of {{ x }}.{% if y %}" + PLAIN + "{% endif %}"},
            "You are the agent of Acme.",
            [True],
        ),
        (
            {"a.prompt": f"{ROLE} Be formal.", "b.prompt": f"{ROLE} Be casual."},
            f"{ROLE} Be casual.",
            [False, True],
        ),
        (
            {
                "a.prompt": f"{ROLE} Be formal.",
                "b.prompt": "You are a support agent. {% if y %}" + PLAIN + "{% endif %}",
            },
            ROLE,
            [False, True],
        ),
    ],
    ids=[
        "any sent text",
        "a small part",
        "most of it",
        "a skipped block",
        "a variant",
        "a variant's block",
    ],
)
def test_which_prompts_are_covered(tmp_path, files, sent_text, expected):
    write_files(tmp_path, files)
    prompts = sorted(find_prompts(tmp_path, list(files), hash_text_phrases([sent_text])))
    assert [prompt.is_covered for prompt in prompts] == expected
    for name in files:
        assert_related_files_give_same_prompts(
            tmp_path, files, name, hash_text_phrases([sent_text])
        )
