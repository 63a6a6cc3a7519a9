"""Extraction of the texts that source files build, with the names that they interpolate.

No code is run, and a name is looked up regardless of its scope. So a template may have values that
the application never builds, and only a comparison with a digest shows which one it sends.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from llm_cost_baseline.sources.literals import PLACEHOLDER, extract_literals, parse_python

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
_FILE_NAME = re.compile(r"[\w./-]{1,200}")


class Template(NamedTuple):
    """A concatenation of literal texts and interpolations."""

    segments: tuple["str | Alternatives", ...]
    # "file:line".
    source: str


# The possible values of an expression. A string is the name of a definition.
Alternatives: TypeAlias = tuple[Template | str, ...]


class TemplateIndex:
    """The templates of the files added so far, and the values that each name is given."""

    def __init__(self) -> None:
        self.templates_by_file: dict[str, list[Template]] = {}
        # By the name of a variable, parameter, function, key or file.
        self.definitions: defaultdict[str, list[Template | str]] = defaultdict(list)

    def add_file(self, name: str, content: str) -> None:
        """Add the templates in `content` of file `name`. Invalid Python has none."""
        templates = self.templates_by_file[name] = []
        if name.endswith(".py"):
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                _PythonScanner(name, templates, self.definitions).scan_module(parse_python(content))
            return
        path = PurePosixPath(name)
        for literal in extract_literals(name, content):
            if literal.kind not in ("file", "string"):
                continue
            found = list(_iter_text_templates(literal.text, f"{name}:{literal.line}"))
            templates += found
            keys = (path.name, path.stem) if literal.kind == "file" else (literal.key_path,)
            for key in keys:
                self.definitions[key if literal.kind == "file" else key.split(".")[-1]] += found


def _iter_text_templates(text: str, source: str) -> Iterator[Template]:
    """Yield `text` as it is, and as a template if it has placeholders."""
    yield Template((text,), source)
    if placeholders := PLACEHOLDER.findall(text):
        first_piece, *pieces = PLACEHOLDER.split(text)
        segments: list[str | Alternatives] = [first_piece]
        for placeholder, piece in zip(placeholders, pieces, strict=True):
            segments += [tuple(_IDENTIFIER.findall(placeholder)), piece]
        yield Template(tuple(segments), source)


class _PythonScanner:
    """Adds the templates and definitions of the module in file `name` to the given collections."""

    def __init__(
        self,
        name: str,
        templates: list[Template],
        definitions: defaultdict[str, list[Template | str]],
    ) -> None:
        self._name, self._templates, self._definitions = name, templates, definitions
        self._values: dict[ast.AST, Alternatives] = {}

    def scan_module(self, module: ast.Module) -> None:
        pending: list[tuple[ast.AST, str]] = [(module, "")]
        while pending:
            node, function_name = pending.pop()
            match node:
                case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) if node.value:
                    self._define_name(_get_last_name(target), node.value)
                case ast.Return(value=ast.expr() as value):
                    self._define_name(function_name, value)
                case ast.keyword(arg=str(keyword)):
                    self._define_name(keyword, node.value)
                case ast.Dict():
                    for key, item in zip(node.keys, node.values, strict=True):
                        self._define_name(_get_last_name(key), item)
                case ast.Call():
                    for index, argument in enumerate(node.args):
                        self._define_name(f"{_get_last_name(node.func)}#{index}", argument)
                    self._evaluate_expression(node)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    function_name = node.name
                    self._define_parameters(node.name, node.args)
                case ast.Name() | ast.Constant():
                    continue
            pending += [(child, function_name) for child in ast.iter_child_nodes(node)]

    def _define_name(self, name: str, value: ast.AST) -> None:
        if alternatives := self._evaluate_expression(value):
            self._definitions[name] += alternatives

    def _define_parameters(self, function_name: str, arguments: ast.arguments) -> None:
        """Give each positional parameter its default, and the arguments of the function's calls."""
        names = [each.arg for each in arguments.args if each.arg not in ("self", "cls")]
        for index, name in enumerate(names):
            self._definitions[name].append(f"{function_name}#{index}")
        for name, default in zip(reversed(names), reversed(arguments.defaults), strict=False):
            self._define_name(name, default)

    def _evaluate_expression(self, node: ast.AST) -> Alternatives:
        if node not in self._values:
            self._values[node] = tuple(self._iter_alternatives(node))
        return self._values[node]

    def _iter_alternatives(self, node: ast.AST) -> Iterator[Template | str]:
        match node:
            case ast.Constant(value=str() | int() as value):
                text = str(value)
                found = list(_iter_text_templates(text, f"{self._name}:{node.lineno}"))
                self._templates += found
                yield from found
            case ast.JoinedStr():
                yield self._add_concatenation(node, node.values)
            case ast.BinOp(op=ast.Add()):
                yield self._add_concatenation(node, reversed([*_iter_addends_backwards(node)]))
            case ast.Call(
                func=ast.Attribute(attr="join", value=separator),
                args=[ast.List(elts=items) | ast.Tuple(elts=items)],
            ):
                operands = [operand for item in items for operand in (separator, item)]
                yield self._add_concatenation(node, operands[1:])
            case ast.Name() | ast.Attribute():
                yield _get_last_name(node)
            case ast.Call() | ast.BinOp() | ast.Subscript():
                # Most calls on a text return nearly that text, or read the file that it names.
                function = getattr(node, "func", None)
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.Constant) and _FILE_NAME.fullmatch(str(child.value)):
                        yield PurePosixPath(str(child.value)).name
                    elif not isinstance(child, ast.keyword):
                        yield from self._evaluate_expression(child)
                if isinstance(function, ast.Attribute):
                    yield from self._evaluate_expression(function.value)
            case ast.FormattedValue() | ast.IfExp() | ast.BoolOp() | ast.List() | ast.Tuple():
                for child in ast.iter_child_nodes(node):
                    yield from self._evaluate_expression(child)

    def _add_concatenation(self, node: ast.expr, operands: Iterable[ast.expr]) -> Template:
        segments = tuple(
            operand.value
            if isinstance(operand, ast.Constant) and isinstance(operand.value, str)
            else self._evaluate_expression(operand)
            for operand in operands
        )
        self._templates.append(template := Template(segments, f"{self._name}:{node.lineno}"))
        return template


def _iter_addends_backwards(node: ast.expr) -> Iterator[ast.expr]:
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        yield node.right
        node = node.left
    yield node


def _get_last_name(node: ast.AST | None) -> str:
    """Return the variable, attribute or string key that `node` ends in, or ""."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
    return ""
