"""Extraction of the string literals of Python, YAML, JSON and TOML files.

Any other file, such as Markdown or a template, is one literal.
"""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

import yaml

from llm_cost_baseline.sources.words import Words, split_words

# An "identifier" is a name that a tool's schema may repeat: of a function, class or parameter.
LiteralKind: TypeAlias = Literal["string", "docstring", "number", "key", "identifier", "file"]

# Jinja and Mustache, `str.format`, `string.Template` and `%` formatting.
# The search is fast only if each alternative starts with a literal character.
_FORMAT_FIELD = r"\{[\w.\[\]]*(?:[!:][^{}\s]*)?\}"
PLACEHOLDER = re.compile(
    r"\{\{[^{}\n]*\}\}|\{%[^%]*%\}|\{#[^#]*#\}"
    rf"|{_FORMAT_FIELD}|\${_FORMAT_FIELD}"
    r"|\$[a-zA-Z_]\w*|%(?:\(\w+\))?[-.\d]*[sdrf]"
)
_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\\n]|\\.)*+")(?P<colon>\s*:)?|-?\d[\d.]*')
_TOML_TOKEN = re.compile(
    r"#.*|^[ \t]*\[+(?P<table>[\w.-]+)\]+[ \t\r]*$|(?P<key>[\w.-]+)[ \t]*=|(?P<number>\d[\d.]*)"
    r'|(?P<string>"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{3,5}|"(?:[^"\\\n]|\\.)*+"'
    r"|'''[\s\S]*?'{3,5}|'[^'\n]*')|[\w.-]+",
    re.MULTILINE,
)
_IDENTIFIER_FIELDS: dict[type[ast.AST], str] = {
    ast.FunctionDef: "name",
    ast.AsyncFunctionDef: "name",
    ast.ClassDef: "name",
    ast.arg: "arg",
    ast.keyword: "arg",
}


class SourceLiteral(NamedTuple):
    """A decoded string in a file. An interpolated Python expression appears as "{}"."""

    text: str
    # The 1-based line where it starts.
    line: int
    kind: LiteralKind = "string"
    # In a data file, the dotted path of the keys that lead to it.
    key_path: str = ""


def extract_literals(name: str, content: str) -> list[SourceLiteral]:
    """Return the literals in `content` of file `name`. With invalid syntax it is one literal."""
    suffix = name.lower().rpartition(".")[2]
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError, yaml.YAMLError):
        if suffix == "py":
            return list(_iter_python_literals(parse_python(content)))
        if suffix in ("yaml", "yml"):
            return list(_iter_yaml_literals(content))
        if suffix in ("json", "jsonl"):
            return list(_iter_json_literals(content))
        if suffix == "toml":
            return list(_iter_toml_literals(content))
    return [SourceLiteral(content, 1, "file")]


def split_fragments(text: str) -> list[Words]:
    """Return the words of each piece of `text` before, between and after its placeholders."""
    return [split_words(piece) for piece in PLACEHOLDER.split(text)]


def parse_python(content: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Such as an invalid escape sequence.
        return ast.parse(content)


def get_string_text(node: ast.AST) -> str | None:
    """Return the text of `node` if it is a string or an f-string, else None."""
    if isinstance(node, ast.JoinedStr):
        return "".join(get_string_text(value) or "{}" for value in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def list_child_nodes(node: ast.AST) -> list[ast.AST]:
    """Return `ast.iter_child_nodes(node)` without operators and contexts, in half the time."""
    children = []
    for field in node._fields:
        value = None if field in {"ctx", "op", "ops"} else getattr(node, field)
        if isinstance(value, ast.AST):
            children.append(value)
        elif value and type(value) is list:
            children += [item for item in value if isinstance(item, ast.AST)]
    return children


def _iter_python_literals(module: ast.Module) -> Iterator[SourceLiteral]:
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        if type(node) is ast.Name:
            if type(node.ctx) is ast.Store:
                yield SourceLiteral(node.id, node.lineno, "identifier")
        elif type(node) is ast.Constant:
            if type(node.value) is str:
                yield SourceLiteral(node.value, node.lineno)
            elif type(node.value) in (int, float):
                yield SourceLiteral(str(node.value), node.lineno, "number")
        elif type(node) is ast.Expr and (text := get_string_text(node.value)):
            yield SourceLiteral(text, node.lineno, "docstring")
        elif type(node) is ast.JoinedStr:
            yield SourceLiteral(get_string_text(node) or "", node.lineno)
            pending += [each.value for each in node.values if type(each) is ast.FormattedValue]
        else:
            if (field := _IDENTIFIER_FIELDS.get(type(node))) and (name := getattr(node, field)):
                yield SourceLiteral(name, getattr(node, "lineno", 1), "identifier")
            pending += list_child_nodes(node)


def _iter_yaml_literals(content: str) -> Iterator[SourceLiteral]:
    # For each open collection: its current key, and its number of nodes if it is a mapping.
    keys: list[str] = []
    node_counts: list[int | None] = []
    # Events, unlike nodes, need no recursion and expand no aliases.
    for event in yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        is_key = False
        if isinstance(event, yaml.NodeEvent) and keys and (count := node_counts[-1]) is not None:
            is_key, node_counts[-1] = count % 2 == 0, count + 1
        if isinstance(event, yaml.CollectionStartEvent):
            keys.append("")
            node_counts.append(0 if isinstance(event, yaml.MappingStartEvent) else None)
        elif isinstance(event, yaml.CollectionEndEvent):
            del keys[-1], node_counts[-1]
        elif isinstance(event, yaml.ScalarEvent) and event.start_mark:
            if is_key:
                keys[-1] = event.value
            line, key_path = event.start_mark.line + 1, ".".join(filter(None, keys))
            yield SourceLiteral(event.value, line, "key" if is_key else "string", key_path)


def _iter_json_literals(content: str) -> Iterator[SourceLiteral]:
    key = ""
    for line, token in _iter_tokens_with_lines(_JSON_TOKEN, content):
        if not token["string"]:
            yield SourceLiteral(token[0], line, "number", key)
        elif token["colon"]:
            yield SourceLiteral(key := json.loads(token["string"]), line, "key")
        else:
            yield SourceLiteral(json.loads(token["string"]), line, "string", key)


def _iter_toml_literals(content: str) -> Iterator[SourceLiteral]:
    # tomllib reports no line numbers, so it only decodes each string.
    table = key = ""
    for line, token in _iter_tokens_with_lines(_TOML_TOKEN, content):
        if token["string"]:
            text = tomllib.loads(f"value = {token['string']}")["value"]
            yield SourceLiteral(text, line, "string", f"{table}.{key}".lstrip("."))
        elif token["number"]:
            yield SourceLiteral(token[0], line, "number")
        elif name := token["table"] or token["key"]:
            table, key = token["table"] or table, token["key"] or ""
            yield from (SourceLiteral(part, line, "key") for part in name.split("."))


def _iter_tokens_with_lines(
    pattern: re.Pattern[str], content: str
) -> Iterator[tuple[int, re.Match[str]]]:
    line, position = 1, 0
    for token in pattern.finditer(content):
        line += content.count("\n", position, token.start())
        position = token.start()
        yield line, token
