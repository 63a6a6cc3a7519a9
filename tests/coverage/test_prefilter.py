"""The tests on a file's bytes skip ordinary modules, and no module with a prompt."""

import pytest

from llm_cost_baseline.prompt_coverage.discovery import find_prompts
from llm_cost_baseline.prompt_coverage.prefilter import may_have_evidence

PLAIN = "Parcels go back to the warehouse in Leeds within thirty days of their purchase."
DIRECTIVES = f"{PLAIN} Never promise more. Keep calm."
# With it, a module is searched for all kinds of evidence.
KEYWORD_COMMENT = "# The file system.\n"

PROMPT_NAMES = (
    "a_prompt Instructions persona backstory preamble rubric fewShots FEW_SHOT_1 expected_output "
    "sys_msg systemText developer_content system _system_2 self.system d['system']"
)
ROLE_STATEMENTS = (
    "You are a clerk.",
    "You're Ada, a clerk.",
    "Your task is simple.",
    "Act as a clerk.",
    "As a shop clerk, you know it.",
    "User: Hello\nAI: Hello",
    "Human: Hello\nAI: Hello",
)
RESPONSE_DIRECTIVES = (
    "Respond only so, Reply with just that, Answer in French, Return as text, Output exactly that, "
    "Go step-by-step, Summarise this, Classify the following, Translate this, Analyze this, "
    "Rewrite this, Check your reply"
)
MODULES_WITH_PROMPT = [
    *(f"{name} = {PLAIN!r}" for name in PROMPT_NAMES.split()),
    *(f"x = {f'{statement} {PLAIN}'!r}" for statement in ROLE_STATEMENTS),
    *(f"x = '{DIRECTIVES} {directive}.'" for directive in RESPONSE_DIRECTIVES.split(", ")),
    *(
        f"send({role!r}, {DIRECTIVES!r})"
        for role in ("system", "developer", "user", "human", "assistant")
    ),
    *(
        f"{call}({DIRECTIVES!r})"
        for call in ("HumanMessage", "UserMessage", "chain.ainvoke", "system", "sys.message")
    ),
    *(f"send({keyword}=[{DIRECTIVES!r}])" for keyword in ("messages", "contents")),
    *(
        f"{call}(description={PLAIN!r})"
        for call in ("Tool", "myTools", "ToolSpec", "ToolParam", "FunctionDeclaration")
    ),
    *(f"x = {{'description': {PLAIN!r}, {key!r}: y}}" for key in ("inputSchema", "parameters")),
    f"x = {{'role': role, 'content': {DIRECTIVES!r}}}",
    f"@agent.tool_plain\ndef f():\n    '''{PLAIN}'''",
    f"class A(dspy.Signature):\n    '''{PLAIN}'''",
    f"def f():\n    '''{PLAIN}'''\nrun(functions=[f])",
    f"def f():\n    '''{PLAIN}'''\nToolNode([f])",
    f"x = ('Act '\n    f'as a clerk. {PLAIN}')",
    f"x = '# Act as a clerk. {PLAIN}'",
    f"x = \\\n    '''Act as a clerk. {PLAIN}'''\ny = 1",
    f"x = {{\n    A:\n    '''Act as a clerk. {PLAIN}'''\n    # Last.\n}}",
    f"x = (\n    '''Act as a clerk. {PLAIN}'''\n    if y\n    else z\n)",
    f"x = (\n    '''Act as a clerk. {PLAIN}'''\n    f'{{y}}'\n)",
]


def list_prompt_files(root, files):
    for name, content in files.items():
        (root / name).write_text(f"{KEYWORD_COMMENT}{content}\n")
    return {prompt.file for prompt in find_prompts(root, list(files), set())}


def test_each_kind_of_evidence_passes(tmp_path):
    files = {f"m{index}.py": content for index, content in enumerate(MODULES_WITH_PROMPT)}
    found = list_prompt_files(tmp_path, files)
    assert [content for name, content in files.items() if name not in found] == []


def test_a_module_without_evidence_is_parsed_for_its_name_or_for_a_reference(tmp_path):
    files = {
        "main.py": "from orders import f\nAgent(tools=[f], system=A.POLICY, prompt=read('b.py'))",
        "a.py": f"class A:\n    POLICY: str = {DIRECTIVES!r}",
        "b.py": f"x = {DIRECTIVES!r}",
        "orders.py": f"if x:\n    def f():\n        '''{PLAIN}'''",
        "prompts.py": f"x = {DIRECTIVES!r}",
        "other.py": f"x = {DIRECTIVES!r}",
    }
    assert list_prompt_files(tmp_path, files) == {"a.py", "b.py", "orders.py", "prompts.py"}


@pytest.mark.parametrize(
    "content",
    [
        "import functools, itertools",
        "x = 1  # You are a system prompt.",
        'def f():\n    """You are a system prompt."""\n    if x:\n        pass\n',
        "class A:\n    x: int\n    r'''The tool's prompt.'''\n",
        "raise OSError('The system is down.')",
    ],
)
def test_an_ordinary_module_is_not_parsed(content):
    assert not may_have_evidence("a.py", content.encode())
