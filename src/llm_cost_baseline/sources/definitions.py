"""The top-level statements of a Python file, and the names that they bind."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from llm_cost_baseline.sources.files import decode_source
from llm_cost_baseline.sources.literals import parse_python

# The name of code that takes effect without being referred to, such as `app.include_router(...)`.
SIDE_EFFECT = ""
_NAMED_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Other decorators may register a function, as a route or a tool.
_INERT_DECORATORS = (
    *("cache", "lru_cache", "functools.", "dataclass", "property", "staticmethod", "classmethod"),
    *("pytest.", "patch", "mock."),
)


class Definition(NamedTuple):
    """A top-level statement."""

    node: ast.stmt
    # From 1, with its decorators.
    line_numbers: range
    names: frozenset[str]


def parse_definitions(content: bytes) -> list[Definition] | None:
    """Return the statements in `content`, or None if its syntax is invalid."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return list(map(_build_definition, parse_python(decode_source(content)).body))
    return None


def is_registered(definition: Definition) -> bool:
    """Return whether a decorator may let code that never names `definition` call it."""
    decorators = map(ast.unparse, getattr(definition.node, "decorator_list", ()))
    return any("autouse" in each or not each.startswith(_INERT_DECORATORS) for each in decorators)


def find_member_names(definition: Definition, line_numbers: range) -> set[str]:
    """Return the members of a class at `line_numbers`. SIDE_EFFECT stands for any other code."""
    if not isinstance(node := definition.node, ast.ClassDef) or node.lineno in line_numbers:
        return {SIDE_EFFECT}
    members = [m for m in map(_build_definition, node.body) if overlaps(m, line_numbers)]
    names = {name for member in members for name in member.names}
    is_implicit = any(map(is_registered, members)) or any(
        n.startswith("__") for n in names - {"__doc__"}
    )
    # A base class may use any member, as a model's schema or a framework's hook does. Settings
    # are read by name.
    has_base = any("Settings" not in ast.unparse(base) for base in node.bases)
    return {SIDE_EFFECT} if is_implicit or has_base else names


def overlaps(definition: Definition, line_numbers: range) -> bool:
    lines = definition.line_numbers
    return max(lines.start, line_numbers.start) < min(lines.stop, line_numbers.stop)


def _build_definition(node: ast.stmt) -> Definition:
    first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    line_numbers = range(first_line, (node.end_lineno or node.lineno) + 1)
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    names = frozenset(_iter_bound_names(node)) or {"__doc__" if is_docstring else SIDE_EFFECT}
    return Definition(node, line_numbers, frozenset(names))


def _iter_bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _NAMED_NODES):
        yield node.name
    elif isinstance(node, ast.alias):
        yield SIDE_EFFECT if node.name == "*" else node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _iter_bound_names(child)
