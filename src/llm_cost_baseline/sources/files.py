"""Listing, reading and classification of the project's source files.

A file's name is its path relative to the project root, with forward slashes.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Literal, TypeAlias

from llm_cost_baseline.util import git
from llm_cost_baseline.util.file_io import MEGABYTE

# "documentation" includes examples and build output, which also copy the application's text.
FileRole: TypeAlias = Literal["application", "test", "documentation"]

CODE_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
TEMPLATE_SUFFIXES = (
    ".jinja",
    ".jinja2",
    ".j2",
    ".tmpl",
    ".mustache",
    ".hbs",
    ".prompt",
    ".prompty",
)
SOURCE_SUFFIXES = (*CODE_SUFFIXES, *TEMPLATE_SUFFIXES, ".md", ".mdx", ".txt", ".xml")
DATA_SUFFIXES = (".jsonl", ".csv", ".tsv", ".rst", ".html", ".sql", ".diff", ".eml", ".feature")

# Larger files are data.
_MAX_FILE_BYTES = 2 * MEGABYTE
_EXCLUDED_DIRECTORIES = {
    ".git",
    ".hypothesis",
    ".mypy_cache",
    ".nox",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    "__pycache__",
    "cassettes",
    "node_modules",
    "site-packages",
}
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}
# The first bytes of a cassette, a baseline or a run file.
_GENERATED_FILE_HEADER = re.compile(
    rb"""^interactions:|"interactions":|llm-cost-update|"prices": *\{""", re.M
)
# Saved output of pytest or of this plugin, which quotes prompts.
_SAVED_OUTPUT = re.compile(rb"LLM cost (?:check|baseline|measured|up )|= test session starts =")
_TEST_PATH = re.compile(
    r"/(((\w+[_-])?tests|test|test[_-]?data|fixtures|e2e|__snapshots__|__tests__)/"
    r"|(test_[^/]*|[^/]*_test|tests?|conftest)\.py$)",
    re.IGNORECASE,
)
# A Python package may be named "docs", and a prompt may be named "changelog.md".
_DOCUMENTATION_PATH = re.compile(
    r"(docs?|documentation|examples?|build|dist)/|(.*/)?readme(\.[\w-]+)?\.(mdx?|rst|txt)$"
    r"|(?!.*prompt)(.*/)?(docs?/.*|(changelog|contributing|license|code_of_conduct)[^/]*)"
    r"(?<!\.py)$",
    re.IGNORECASE,
)


def list_source_files(root: Path, suffixes: tuple[str, ...] = SOURCE_SUFFIXES) -> list[str]:
    """Return the names of the files under `root` with `suffixes`, except those git ignores."""
    names = git.list_unignored_files(root) or _walk_files(root)
    return sorted({name for name in names if is_source_file(name, suffixes)})


def list_imported_files(root: Path) -> list[str]:
    """Return the names of the modules under `root` that this process has imported."""
    prefix = f"{root}{os.sep}"
    # A subclass may be a lazy module, which any attribute access would load.
    paths = [vars(m).get("__file__") for m in list(sys.modules.values()) if type(m) is ModuleType]
    return [
        path.removeprefix(prefix).replace(os.sep, "/")
        for path in paths
        if isinstance(path, str) and path.startswith(prefix)
    ]


def is_source_file(name: str, suffixes: tuple[str, ...] = SOURCE_SUFFIXES) -> bool:
    """Return whether `name` has one of `suffixes` and is outside caches and installed packages."""
    is_text = name.lower().endswith(suffixes) and name.isprintable()
    return is_text and _EXCLUDED_DIRECTORIES.isdisjoint(name.split("/"))


def read_source_file(root: Path, name: str) -> bytes:
    """Return the content of file `name`, or b"" if it is unreadable, too large or generated."""
    path = f"{root}/{name}"  # pathlib would take as long as the read.
    try:
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_FILE_BYTES:
            return b""
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            content = file.read()
    except OSError:
        return b""
    is_data = name.lower().endswith((".yaml", ".yml", ".json"))
    if is_data and _GENERATED_FILE_HEADER.search(content, 0, 500):
        return b""
    return b"" if name.lower().endswith(".txt") and _SAVED_OUTPUT.search(content) else content


def decode_source(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def get_file_role(name: str) -> FileRole:
    """Return the role that the path `name` has by convention."""
    if _TEST_PATH.search(f"/{name}"):
        return "test"
    return "documentation" if _DOCUMENTATION_PATH.match(name) else "application"


def _walk_files(root: Path) -> Iterator[str]:
    for directory, subdirectories, files in os.walk(root):
        relative_path = Path(directory).relative_to(root).as_posix()
        if relative_path != "." and _ENVIRONMENT_MARKERS.intersection(files + subdirectories):
            subdirectories.clear()
            continue
        subdirectories[:] = set(subdirectories) - _EXCLUDED_DIRECTORIES
        yield from (f"{relative_path}/{file}".removeprefix("./") for file in files)
