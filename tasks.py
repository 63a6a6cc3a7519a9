"""Development tasks. Each sets up its own environment in .venv, and needs only Python.

python tasks.py example [PYTEST ARGS]     run the gate on the examples
python tasks.py test [PYTEST ARGS]        run the tests
python tasks.py lint                      ruff, mypy and the layer contract
python tasks.py install                   install a wheel and a git URL, and gate a new project
python tasks.py oldest                    most tests, on the oldest supported dependencies
python tasks.py frameworks                LangChain, Pydantic AI, LiteLLM and the tracers
python tasks.py bench [SECTION...]        the benchmark
python tasks.py rates                     write the price list from the newest genai-prices
"""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parent.resolve()
PYPROJECT = ROOT / "pyproject.toml"
PRICE_LIST = ROOT / "src/llm_cost_baseline/pricing/price_list.txt"
EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/llm-cost-baseline.yaml"))
PIP_INSTALL = "python -m pip install --quiet --disable-pip-version-check"

# The rest need a newer SDK, vcrpy, pytest-asyncio or pydantic to set themselves up.
OLDEST_PYTEST_ARGUMENTS = """
    tests/capture tests/commands tests/gate tests/github tests/mocks tests/plugin tests/pricing
    tests/providers tests/report tests/settings tests/store tests/usage_files
    --ignore tests/github/test_workflow_files.py --ignore tests/plugin/test_other_plugins.py
    --ignore-glob */test_real_*.py --ignore tests/pricing/test_price_list.py
    --ignore tests/mocks/test_sdk_requests.py --ignore tests/mocks/test_indirect_requests.py
    --ignore tests/usage_files/test_compare.py
    --deselect tests/capture/test_other_clients.py::test_google_genai_sync_and_async[True]
    --deselect tests/capture/test_requests_calls.py::test_a_transport_without_a_response
    --deselect tests/providers/test_request_fields.py::test_table_has_every_sdk_field
    --deselect tests/providers/test_request_fields.py::test_mocks_read_every_field
"""

# Each task's extras, and its commands.
TASKS = {
    "example": (
        "anthropic,recording",
        [f"pytest examples/{name} --llm-cost-baseline" for name in EXAMPLES],
    ),
    "test": ("dev", ["pytest -n auto --dist loadfile"]),
    "lint": ("dev", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "install": ("dev", ["pytest tests/install -m install"]),
    "oldest": ("oldest", [f"pytest -n auto {OLDEST_PYTEST_ARGUMENTS}"]),
    "frameworks": (
        "dev,frameworks",
        ["pytest tests/frameworks tests/simulator tests/mocks tests/usage_files/test_spans.py"],
    ),
    "bench": ("dev,bench", ["python -m benchmarks"]),
    "rates": (
        "rates",
        [f"{PIP_INSTALL} --upgrade genai-prices", "python scripts/generate_price_list.py"],
    ),
}


def run_command(scripts_directory, command, *arguments, **variables):
    """Run `command` from `scripts_directory`, and exit with its exit code if it fails."""
    program, *command_line = command.split()
    variables["PATH"] = f"{scripts_directory}{os.pathsep}{os.environ['PATH']}"
    command_line = [shutil.which(program, path=scripts_directory), *command_line, *arguments]
    if exit_code := subprocess.run(command_line, cwd=ROOT, env=os.environ | variables).returncode:
        sys.exit(exit_code)


def ensure_environment(extras):
    """Create or update the virtual environment for `extras`, and return its scripts directory."""
    directory = ROOT / ".venv" / extras.replace(",", "-")
    scripts_directory = directory / ("Scripts" if os.name == "nt" else "bin")
    installed_pyproject, expected_content = directory / "pyproject.toml", PYPROJECT.read_bytes()
    if not installed_pyproject.exists() or installed_pyproject.read_bytes() != expected_content:
        print(f"Setting up {directory.relative_to(ROOT)}", flush=True)
        venv.create(directory, with_pip=True, symlinks=os.name != "nt")
        run_command(scripts_directory, f"{PIP_INSTALL} --editable .[{extras}]")
        installed_pyproject.write_bytes(expected_content)
    return scripts_directory


def pin_genai_prices():
    """Pin genai-prices in pyproject.toml to the version that the price list was generated from."""
    header = next(line for line in PRICE_LIST.read_bytes().splitlines() if line.startswith(b"{"))
    pin = f"genai-prices=={json.loads(header)['version']}"
    PYPROJECT.write_bytes(re.sub(rb'genai-prices==[^"]+', pin.encode(), PYPROJECT.read_bytes()))
    print(f"The price list is that of {pin}")


def main(name=None, *arguments):
    if name not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[name]
    scripts_directory = ensure_environment(extras)
    variables = {"PYTHONPATH": str(ROOT / "tests")} if name == "bench" else {}
    for command in commands:
        run_command(scripts_directory, command, *arguments, **variables)
    if name == "rates":
        pin_genai_prices()


if __name__ == "__main__":
    main(*sys.argv[1:])
