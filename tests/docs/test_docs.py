"""The commands, output and settings in the README and docs match the product."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from llm_cost_baseline.cli import COMMANDS, main
from llm_cost_baseline.project import Project
from llm_cost_baseline.settings import DEFAULT_SEVERITY, FeatureLimits, Settings
from llm_cost_baseline.store.baseline import parse_baseline
from support.git import commit_all, run_git
from support.record_example import EXAMPLE
from support.sessions import build_call
from support.usage_files import build_message, write_json_lines

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
PAGE_TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
ALL_TEXT = "\n".join(PAGE_TEXTS.values())
METADATA = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def find_code_blocks(language, text=ALL_TEXT):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def assert_output_contains(output, documented):
    """Assert that `output` has the `documented` lines in order, except "..." and the
    price version.
    """
    lines = iter(output.splitlines())
    for line in documented.splitlines():
        if line != "..." and "genai-prices" not in line:
            assert any(line in actual for actual in lines), f"{line!r} is not in:\n{output}"


@pytest.mark.parametrize("index", [0, 1], ids=["simulator", "cassettes"])
def test_each_experiment_prints_the_documented_output(pytester, monkeypatch, index):
    readme = PAGE_TEXTS["README.md"]
    experiments = re.findall(r"\((examples/.+?)/(.+?)\), change `(.+?)` to\s`(.+?)`", readme)
    directory, file, old, new = experiments[index]
    example = shutil.copytree(ROOT / directory, pytester.path / "example")
    source = example / file
    source.write_text(source.read_text().replace(old, new))
    monkeypatch.chdir(example)
    monkeypatch.setenv("COLUMNS", "80")
    result = pytester.runpytest_subprocess("--llm-cost-baseline")
    assert_output_contains(result.stdout.str(), find_code_blocks("text", readme)[index])


def test_the_tutorial_prints_the_documented_output(pytester, monkeypatch):
    page = PAGE_TEXTS["tutorial.md"]
    application, test_module = find_code_blocks("python", page)
    commands = find_code_blocks("sh", page)[1:]
    steps = zip(commands, find_code_blocks("text", page), strict=True)
    monkeypatch.setenv("COLUMNS", "80")

    def run_next_step():
        command, documented = next(steps)
        result = pytester.runpytest_subprocess(*shlex.split(command)[1:], "-p", "no:cassetter")
        assert_output_contains(result.stdout.str(), documented)
        return result.ret

    run_git("init")
    (pytester.path / "shop.py").write_text(application)
    assert run_next_step() == pytest.ExitCode.NO_TESTS_COLLECTED

    (pytester.path / "test_shop.py").write_text(test_module)
    pytester.makepyprojecttoml(*find_code_blocks("toml", page))
    assert run_next_step() == pytest.ExitCode.OK
    commit_all()

    ((old, new),) = re.findall(r"change `(.+?)` to `(.+?)`", page)
    (pytester.path / "shop.py").write_text(application.replace(old, new))
    assert run_next_step() == pytest.ExitCode.TESTS_FAILED
    assert next(steps, None) is None


def test_the_manual_is_within_its_word_limit():
    assert len(ALL_TEXT.split()) <= 13_000


def test_the_changelog_starts_with_the_current_version():
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.search(r"^## (\S+)", changelog, re.MULTILINE)[1] == METADATA["version"]


def test_the_readme_shows_the_linted_workflow():
    (workflow,) = find_code_blocks("yaml", PAGE_TEXTS["README.md"])
    assert (ROOT / "examples/workflows/simple.yml").read_text().endswith(workflow)


def write_baseline_and_production_log(root):
    """Write a baseline with a 92% cache hit rate, and a one-day log with 41%."""
    baseline_call = {
        "model": "claude-opus-5",
        "counts": {"input": 800, "cache_read": 9200, "output": 200},
    }
    baseline = {
        "format": 1,
        "features": {"reply": {"test_a.py::test_a": {"calls": [baseline_call] * 2}}},
    }
    (root / "llm-cost-baseline.yaml").write_text(json.dumps(baseline))
    production_response = build_message(5900, 4100, 0, 200)
    write_json_lines(
        root / "log.jsonl",
        *(production_response | {"time": f"2027-01-01T{h:02}:00"} for h in range(24)),
    )


@pytest.mark.parametrize(
    "block", find_code_blocks("console"), ids=lambda block: block.splitlines()[0]
)
def test_each_command_prints_the_documented_output(gate, capsys, monkeypatch, block):
    usage = {
        "input_tokens": 105,
        "cache_read_input_tokens": 7123,
        "cache_creation_input_tokens": 7345,
        "output_tokens": 6039,
        "server_tool_use": {"web_search_requests": 1},
    }
    response = {"type": "message", "model": "claude-opus-5", "content": [], "usage": usage}
    (gate.root / "reply.json").write_text(json.dumps(response))
    if "llm-cost compare" in block:
        write_baseline_and_production_log(gate.root)
    monkeypatch.setenv("COLUMNS", "80")
    command, _, documented = block.partition("\n")
    assert main(shlex.split(command)[2:]) == 0
    assert_output_contains(capsys.readouterr().out, documented)


@pytest.mark.parametrize("block", find_code_blocks("toml"))
def test_each_settings_example_is_valid(gate, block):
    (gate.root / "pyproject.toml").write_text(block)
    parsed_settings = Project.load(gate.root).settings.model_dump(by_alias=True, exclude_unset=True)
    assert parsed_settings.keys() == tomllib.loads(block)["tool"]["llm-cost"].keys()


def test_documented_defaults_match_the_code(gate):
    (gate.root / "pyproject.toml").write_text(
        find_code_blocks("toml", PAGE_TEXTS["settings.md"])[0]
    )
    assert Project.load(gate.root).settings.get_feature_limits("any") == FeatureLimits()


def test_every_rule_and_setting_is_described():
    rules = re.findall(r"^\| `([\w-]+)` \| (fail|warn) \|", PAGE_TEXTS["rules.md"], re.MULTILINE)
    assert rules == list(DEFAULT_SEVERITY.items())
    for field in Settings.model_fields.values():
        assert field.alias in PAGE_TEXTS["settings.md"]


@pytest.fixture(scope="module")
def pytest_help():
    return subprocess.check_output([sys.executable, "-m", "pytest", "--help"], text=True, cwd=ROOT)


def test_the_readme_and_help_use_the_package_description(capsys, pytest_help):
    with pytest.raises(SystemExit):
        main(["--help"])
    for text in (PAGE_TEXTS["README.md"], pytest_help, capsys.readouterr().out):
        assert METADATA["description"].removesuffix(".") in text


def test_documented_options_match_the_help(capsys, pytest_help):
    option = re.compile(r"--llm-cost[\w-]*")
    assert set(option.findall(ALL_TEXT)) == set(option.findall(pytest_help))
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        for name in set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}:
            assert name in ALL_TEXT, f"llm-cost {command} {name}"


def test_file_formats_match_the_documented_examples(gate):
    page = PAGE_TEXTS["file-formats.md"]
    (tests,) = parse_baseline(find_code_blocks("yaml", page)[0], "docs").features.values()
    assert tests.items() <= Project.load(EXAMPLE).baseline.features["draft-reply"].items()

    usage_only = {"feature": "draft-reply", "question": None}
    saved = gate.compare(
        build_call(**usage_only), build_call(read=0, write=12000, **usage_only)
    ).run_file
    documented = json.loads(*find_code_blocks("json", page))
    assert saved["features"] == documented["features"]
    assert saved["findings"][0].keys() == documented["findings"][0].keys()
    assert documented.keys() <= saved.keys()


@pytest.mark.parametrize("name", PAGES)
def test_link_targets_exist(name):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGE_TEXTS[name]):
        path = PAGES[name].parent / target if target else PAGES[name]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert name == "README.md" or f"(docs/{name})" in PAGE_TEXTS["README.md"]
