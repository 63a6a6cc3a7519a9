"""The project's code and files that a test depends on, found by following names and imports."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias

from llm_cost_baseline.sources.definitions import (
    SIDE_EFFECT,
    Definition,
    is_registered,
    parse_definitions,
)
from llm_cost_baseline.sources.files import list_source_files, read_source_file

# A Python file, and a top-level name in it.
Symbol: TypeAlias = tuple[str, str]


class Dependencies(NamedTuple):
    """What some entry points may use."""

    symbols: frozenset[Symbol]
    # The attributes that they read, and the pieces of their string literals between slashes.
    words: frozenset[str]

    def names_file(self, file: str) -> bool:
        """Return whether a string literal names `file`."""
        return not self.words.isdisjoint((PurePosixPath(file).name, PurePosixPath(file).stem))

    def may_use_file(self, file: str) -> bool:
        if file.endswith(".py"):
            return (file, SIDE_EFFECT) in self.symbols
        return self.names_file(file) or self.names_directory_of(file)

    def names_directory_of(self, file: str) -> bool:
        return (PurePosixPath(file).parent.name or ".") in self.words


class DependencyGraph:
    """Parses the Python files under `root` on demand."""

    def __init__(self, root: Path) -> None:
        # Any directory may be on `sys.path`, so a file is listed under each suffix of its name.
        self._files_by_module: defaultdict[str, list[str]] = defaultdict(list)
        for file in list_source_files(root, (".py",)):
            parts = file.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                self._files_by_module[".".join(parts[start:])].append(file)
        self._root = root
        self._read_definitions = cache(self._parse_file)
        self._find_direct = cache(self._find_direct_dependencies)

    def find_dependencies(self, node_ids: Iterable[str], frames: Iterable[str]) -> Dependencies:
        """Return what the tests `node_ids` and the "file:line" `frames` of their calls may use."""
        pending = [symbol for frame in frames for symbol in self._find_frame_symbols(frame)]
        for node_id in node_ids:
            file, name = get_node_symbol(node_id)
            pending += [(file, name), (file, "pytestmark")]
            pending += [(conftest, SIDE_EFFECT) for conftest in _list_conftests(file)]
        symbols, words = set[Symbol](), set[str]()
        while pending:
            if (symbol := pending.pop()) not in symbols:
                symbols.add(symbol)
                direct = self._find_direct(*symbol)
                pending += direct.symbols
                words |= direct.words
        return Dependencies(frozenset(symbols), frozenset(words))

    def _parse_file(self, file: str) -> dict[str, list[Definition]]:
        definitions = defaultdict(list)
        for definition in parse_definitions(read_source_file(self._root, file)) or ():
            for name in definition.names | ({SIDE_EFFECT} if is_registered(definition) else set()):
                definitions[name].append(definition)
        return dict(definitions)

    def _find_frame_symbols(self, frame: str) -> Iterator[Symbol]:
        file, _, line = frame.rpartition(":")
        for name, definitions in self._read_definitions(file).items() if line.isdigit() else ():
            if any(int(line) in definition.line_numbers for definition in definitions):
                yield file, name

    def _find_direct_dependencies(self, file: str, name: str) -> Dependencies:
        definitions = self._read_definitions(file)
        symbols, words = {(file, SIDE_EFFECT)}, set[str]()
        if name not in definitions:
            return Dependencies(frozenset(symbols), frozenset())
        nodes = [node for definition in definitions[name] for node in ast.walk(definition.node)]
        for node in nodes:
            if isinstance(node, ast.Name):
                symbols.add((file, node.id))
            elif isinstance(node, ast.Attribute):
                words.add(node.attr)
            elif isinstance(node, ast.arg):  # It may be a fixture.
                symbols.update((each, node.arg) for each in (file, *_list_conftests(file)))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                is_top_level = any(node is definition.node for definition in definitions[name])
                symbols.update(self._resolve_import(file, node, name if is_top_level else None))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                words.update(node.value.split("/"))
        defined = (symbol for symbol in symbols if symbol[1] in self._read_definitions(symbol[0]))
        return Dependencies(frozenset((*defined, (file, SIDE_EFFECT))), frozenset(words))

    def _resolve_import(
        self, file: str, node: ast.Import | ast.ImportFrom, bound_name: str | None
    ) -> Iterator[Symbol]:
        """Yield what `node` imports as `bound_name`, or all that it imports for None."""
        package: tuple[str, ...] = ()
        if isinstance(node, ast.ImportFrom):
            package = PurePosixPath(file).parts[: -node.level] if node.level else ()
            package += (node.module,) if node.module else ()
        for alias in node.names:
            if bound_name and bound_name != (alias.asname or alias.name.partition(".")[0]):
                continue
            for source in self._files_by_module.get(".".join(package), ()):
                yield source, alias.name
            # Of a whole module, only the names that the importing file mentions are used.
            module = ".".join(package if alias.name == "*" else (*package, alias.name))
            for source in self._files_by_module.get(module, ()):
                words = set(re.findall(rb"\w+", read_source_file(self._root, file)))
                names = self._read_definitions(source)
                yield from ((source, name) for name in names if name.encode() in words or not name)


def get_node_symbol(node_id: str) -> Symbol:
    """Return the file of `node_id` and its top-level function or class, or else SIDE_EFFECT."""
    file, name, *_ = (*re.split(r"::|\[", node_id), SIDE_EFFECT)
    return file, name


def _list_conftests(file: str) -> list[str]:
    return [f"{directory / 'conftest.py'}" for directory in PurePosixPath(file).parents]
