"""The code that a test depends on, by its imports and names."""

import pytest

from llm_cost_baseline.sources.dependencies import DependencyGraph

CONFIG = "USED = 1\nUNUSED = 2\n"


def find_dependencies(root, files, node_ids=("tests/test_a.py::test_a[1]",), frames=()):
    for name, text in {"src/shop/config.py": CONFIG, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return DependencyGraph(root).find_dependencies(node_ids, frames)


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_a.py": "from shop.config import USED as A, UNUSED\ndef test_a(): A"},
        {"tests/test_a.py": "from shop import config\ndef test_a(): config.USED"},
        {"tests/test_a.py": "import shop.config\ndef test_a(): shop.config.USED"},
        {"tests/test_a.py": "from shop.config import *\ndef test_a(): USED"},
        {"tests/test_a.py": "def test_a():\n    from shop.config import USED"},
        {
            "tests/test_a.py": "from shop import USED\ndef test_a(): USED",
            "src/shop/__init__.py": "from .config import USED",
        },
        {
            "tests/test_a.py": "def test_a(limit): pass",
            "conftest.py": "from shop.config import USED\ndef limit(): return USED",
        },
        {
            "tests/test_a.py": "from shop.a.b import B\ndef test_a(): B()",
            "src/shop/a/b.py": "from ..config import USED\nclass B:\n    def run(self): USED",
        },
        {
            "tests/test_a.py": "from tools import TOOLS\ndef test_a(): TOOLS",
            "tools.py": "from shop.config import USED\nTOOLS = []\n@TOOLS.append\ndef find(): USED",
        },
    ],
    ids=["alias", "module", "dotted", "star", "local", "re-export", "fixture", "relative", "tool"],
)
def test_only_the_used_name_is_a_dependency(tmp_path, files):
    symbols = find_dependencies(tmp_path, files).symbols
    assert ("src/shop/config.py", "USED") in symbols
    assert ("src/shop/config.py", "UNUSED") not in symbols


def test_frame_of_a_call_is_an_entry_point(tmp_path):
    files = {"routes.py": "from shop.config import USED\n\ndef chat():\n    USED, 'prompts/a.md'"}
    dependencies = find_dependencies(tmp_path, files, (), ["routes.py:4"])
    assert ("src/shop/config.py", "USED") in dependencies.symbols
    assert dependencies.names_file("shop/prompts/a.md")
    assert not dependencies.names_file("shop/prompts/b.md")
    assert dependencies.names_directory_of("shop/prompts/b.md")
    assert not dependencies.names_directory_of("shop/data/b.md")


def test_invalid_file_and_import_cycle_end_the_search(tmp_path):
    files = {
        "tests/test_a.py": "from one import A\nfrom broken import C\ndef test_a(): A, C",
        "one.py": "from two import B\nA = lambda: B",
        "two.py": "from one import A\nB = lambda: A",
        "broken.py": "C = (",
    }
    assert ("two.py", "B") in find_dependencies(tmp_path, files).symbols
