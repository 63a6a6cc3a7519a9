"""The texts of a Python module, and the evidence in the surrounding code that each is a prompt."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, cast

from llm_cost_baseline.prompt_coverage.wording import (
    Evidence,
    has_prompt_length,
    is_prompt_name,
    split_name,
)
from llm_cost_baseline.sources.files import SOURCE_SUFFIXES
from llm_cost_baseline.sources.literals import get_string_text, list_child_nodes

_Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_CHAT_ROLES = ("system", "developer", "user", "human", "assistant")
# Calls whose text is for a person or an interpreter. These match the result of `split_name`.
_OTHER_CALL = re.compile(
    r"\b(print|echo|secho|input|confirm|debug|info|warn|warning|error|exception|critical|log"
    r"|compile|execute|add argument|argument parser|option)$"
    r"|^(click|typer|questionary|prompt ask)\b"
)
_OTHER_NAME = re.compile(r"\b(help|epilog|usage|error|warning|pattern|regex|re|sql|html|css)$")
_TOOL_NAME = re.compile(r"\b(tools?|tool spec|tool plain|tool param|function declaration)$")
_TOOL_LIST_NAME = re.compile(r"\b(tools|tool node|functions)\b")
_SCHEMA_KEYS = {"input_schema", "inputSchema", "parameters"}


class CandidateText(NamedTuple):
    """A text in a source file that may be a prompt."""

    text: str
    line: int
    evidence: Evidence
    # The variable that holds it, or the function whose docstring it is.
    name: str = ""
    is_docstring: bool = False


class ModuleTexts:
    """The strings of `module` in file `name`. The pieces of a concatenation are one text."""

    def __init__(self, name: str, module: ast.Module) -> None:
        self._name = name
        self._parents: dict[ast.AST, ast.AST] = {}
        self.texts: list[CandidateText] = []
        # The variables and file names that are used in a prompt.
        self.prompt_references: set[str] = set()
        # The functions that are listed as tools, as (path of a module or package, name).
        self.tool_references: set[tuple[str, str]] = set()
        self._imports: dict[str, tuple[str, str]] = {}
        self._joined_variables: set[str] = set()
        strings, variables, lists = self._traverse(module)
        self._add_texts(strings)
        text_names = {text.name for text in self.texts}
        for node in variables:
            variable = _get_last_name(node)
            is_text = variable.isupper() or variable in text_names
            if is_text and self._find_evidence(node)[0] >= Evidence.WEAK:
                self.prompt_references.add(variable)
        for elements in lists:
            self._add_tool_references(elements)

    def _traverse(
        self, module: ast.Module
    ) -> tuple[dict[ast.expr, str], list[ast.AST], list[ast.List | ast.Tuple]]:
        """Return the strings with their text, the variables that are read, and the lists."""
        strings: dict[ast.expr, str] = {}
        variables: list[ast.AST] = []
        lists: list[ast.List | ast.Tuple] = []
        pending: list[ast.AST] = [module]
        while pending:
            node = pending.pop()
            # A `match` statement with class patterns would double the time of this loop.
            if type(node) is ast.Name:
                if type(node.ctx) is ast.Load:
                    variables.append(node)
                continue
            text = None
            if type(node) is ast.Attribute:
                if type(node.ctx) is ast.Load:
                    variables.append(node)
            elif type(node) is ast.Constant:
                if type(node.value) is str:
                    strings[node] = node.value
                continue
            elif type(node) is ast.Call:
                if type(node.func) is ast.Attribute and node.func.attr == "join":
                    if len(node.args) == 1 and type(node.args[0]) is ast.Name:
                        self._joined_variables.add(node.args[0].id)
                    text = _get_joined_text(node)
            elif type(node) is ast.JoinedStr or type(node) is ast.BinOp:
                text = _get_joined_text(node)
            elif type(node) is ast.List or type(node) is ast.Tuple:
                lists.append(node)
            elif type(node) is ast.ImportFrom:
                self._add_import(node)
            elif type(node) is ast.AugAssign and type(node.target) is ast.Name:
                self._joined_variables.add(node.target.id)
            if text is None:
                children = list_child_nodes(node)
            else:
                strings[cast(ast.expr, node)] = text
                children = list(_iter_interpolated_values(node))
            for child in children:
                self._parents[child] = node
            pending += children
        return strings, variables, lists

    def _add_import(self, node: ast.ImportFrom) -> None:
        package = self._name.split("/")[: -node.level] if node.level else []
        path = "/".join([*package, *filter(None, (node.module or "").split("."))])
        self._imports |= {alias.asname or alias.name: (path, alias.name) for alias in node.names}

    def _add_tool_references(self, node: ast.List | ast.Tuple) -> None:
        if isinstance(self._parents[node], ast.Subscript):  # The arguments of a generic type.
            return
        names = (_get_bound_name(child, parent) for child, parent in self._iter_ancestors(node))
        call_name = _get_call_name(self._parents[node])
        if _TOOL_LIST_NAME.search(split_name(f"{call_name} {next(filter(None, names), '')}")):
            for element in node.elts:
                # The function may be wrapped, as in `Tool(search)`.
                function = (
                    element.args[0] if isinstance(element, ast.Call) and element.args else element
                )
                if isinstance(function, ast.Name):
                    local_function = self._name.removesuffix(".py"), function.id
                    self.tool_references.add(self._imports.get(function.id, local_function))

    def _add_texts(self, strings: dict[ast.expr, str]) -> None:
        pieces_by_variable: dict[tuple[ast.AST | None, str], list[ast.expr]] = {}
        for node in sorted(strings, key=lambda node: (node.lineno, node.col_offset)):
            if variable := self._find_joined_variable(node):
                scope = next(self._iter_definitions(node), None)
                pieces_by_variable.setdefault((scope, variable), []).append(node)
            else:
                self._add_text(node, strings[node])
        for (_, variable), nodes in pieces_by_variable.items():
            # Mark each piece that another block adds as optional, as in a template.
            blocks = [self._parents[self._find_statement(node)] for node in nodes]
            pieces = [
                strings[node] if block is blocks[0] else f"{{% if %}}{strings[node]}{{% endif %}}"
                for node, block in zip(nodes, blocks, strict=True)
            ]
            self._add_text(nodes[0], "{}\n".join(pieces), variable)

    def _find_joined_variable(self, node: ast.AST) -> str:
        """Return the variable that `node` is added to, if its pieces are later concatenated."""
        parent = self._parents[node]
        while isinstance(parent, ast.List | ast.Tuple):
            node, parent = parent, self._parents[parent]
        match parent:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id=variable), attr="append" | "extend")
            ):
                pass
            case _:
                variable = _get_bound_name(node, parent) if isinstance(parent, ast.stmt) else ""
        return variable if variable in self._joined_variables else ""

    def _add_text(self, node: ast.expr, text: str, variable: str = "") -> None:
        if not has_prompt_length(text):
            if text.endswith(SOURCE_SUFFIXES) and self._find_evidence(node)[0] >= Evidence.WEAK:
                self.prompt_references.add(text.rpartition("/")[2])
        elif isinstance(parent := self._parents[node], ast.Expr):
            owner = self._parents[parent]
            evidence = Evidence.STRONG if _is_described_to_model(owner) else Evidence.CONTRARY
            name = getattr(owner, "name", "")
            self.texts.append(CandidateText(text, node.lineno, evidence, name, is_docstring=True))
        else:
            evidence, name = self._find_evidence(node)
            if evidence == Evidence.NONE and any(
                is_prompt_name(definition.name) for definition in self._iter_definitions(node)
            ):
                evidence = Evidence.WEAK
            self.texts.append(CandidateText(text, node.lineno, evidence, variable or name))

    def _find_statement(self, node: ast.AST) -> ast.AST:
        return list(self._iter_ancestors(node))[-1][1]

    def _iter_definitions(self, node: ast.AST) -> Iterator[_Definition]:
        """Yield the functions and classes around `node`, innermost first."""
        while node in self._parents:
            if isinstance(node := self._parents[node], _Definition):
                yield node

    def _iter_ancestors(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Yield each `(child, parent)` from `node` up to its statement."""
        while not isinstance(node, ast.stmt):
            yield node, self._parents[node]
            node = self._parents[node]

    def _find_evidence(self, node: ast.AST) -> tuple[Evidence, str]:
        """Return the evidence of the nearest decisive name or call, and the assigned variable."""
        evidence, name = Evidence.NONE, ""
        for child, parent in self._iter_ancestors(node):
            name = _get_bound_name(child, parent)
            # A keyword's meaning depends on its call. A method's receiver is not its argument.
            call = self._parents[parent] if isinstance(parent, ast.keyword) else parent
            call_name = "" if child is getattr(call, "func", None) else _get_call_name(call)
            if (
                isinstance(parent, ast.Raise | ast.Assert | ast.Compare)
                or _OTHER_CALL.search(split_name(call_name))
                or _OTHER_NAME.search(split_name(name))
            ):
                return Evidence.CONTRARY, name
            if (
                is_prompt_name(name)
                or is_prompt_name(call_name)
                or (name in ("description", "desc") and self._is_in_tool_definition(parent))
            ):
                return Evidence.STRONG, name
            if _is_chat_message(parent):
                evidence = Evidence.WEAK
        return evidence, name

    def _is_in_tool_definition(self, node: ast.AST) -> bool:
        return any(
            _TOOL_NAME.search(split_name(_get_call_name(each)))
            or _get_dict_keys(each) & _SCHEMA_KEYS
            for each in (node, *(parent for _, parent in self._iter_ancestors(node)))
        )


def _get_joined_text(node: ast.AST) -> str | None:
    """Return the text of a string, of a sum with strings, or of `"".join` on a list of them."""
    if (text := get_string_text(node)) is not None:
        return text
    separator, operands = _split_concatenation(node)
    texts = [get_string_text(operand) for operand in operands]
    return separator.join("{}" if text is None else text for text in texts) if any(texts) else None


def _split_concatenation(node: ast.AST) -> tuple[str, list[ast.expr]]:
    """Return the separator and the operands of `node`, which are empty for no concatenation."""
    match node:
        case ast.Call(
            func=ast.Attribute(value=ast.Constant(value=str(separator)), attr="join"),
            args=[ast.List(elts=operands) | ast.Tuple(elts=operands)],
        ):
            return separator, operands
    operands = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        operands.append(node.right)
        if not (isinstance(node.left, ast.BinOp) and isinstance(node.left.op, ast.Add)):
            operands.append(node.left)
        node = node.left
    return "", operands[::-1]


def _iter_interpolated_values(node: ast.AST) -> Iterator[ast.AST]:
    operands: list[ast.AST] = [*_split_concatenation(node)[1]] or [node]
    for operand in operands:
        if isinstance(operand, ast.JoinedStr):
            yield from (value for value in operand.values if isinstance(value, ast.FormattedValue))
        elif not isinstance(operand, ast.Constant):
            yield operand


def _get_bound_name(child: ast.AST, parent: ast.AST) -> str:
    """Return the keyword, dict key or variable that `parent` gives to `child`, or ""."""
    match parent:
        case ast.keyword(arg=str(name)):
            return name
        case ast.Dict(keys=keys, values=values):
            key = next(
                (key for key, value in zip(keys, values, strict=True) if value is child), None
            )
            return (key and get_string_text(key)) or ""
        case (
            ast.Assign(targets=[target, *_])
            | ast.AnnAssign(target=target)
            | ast.AugAssign(target=target)
        ):
            if isinstance(target, ast.Subscript):
                return get_string_text(target.slice) or _get_last_name(target.value)
            return _get_last_name(target)
    return ""


def _get_call_name(node: ast.AST) -> str:
    """Return "receiver.function" if `node` is a call, else ""."""
    if not isinstance(node, ast.Call):
        return ""
    receiver = _get_last_name(node.func.value) if isinstance(node.func, ast.Attribute) else ""
    return f"{receiver}.{_get_last_name(node.func)}"


def _get_last_name(node: ast.AST) -> str:
    return getattr(node, "id", "") or getattr(node, "attr", "")


def _get_dict_keys(node: ast.AST) -> set[str | None]:
    return (
        {get_string_text(key) for key in node.keys if key} if isinstance(node, ast.Dict) else set()
    )


def _is_chat_message(node: ast.AST) -> bool:
    """Return whether `node` is a message with a role, or an argument that holds messages."""
    match node:
        case ast.Tuple(elts=[ast.Constant(value=role), _]):
            return role in _CHAT_ROLES
        case ast.Call(args=[ast.Constant(value=role), _, *_]) if role in _CHAT_ROLES:
            return True
        case ast.keyword(arg="messages" | "contents"):
            return True
    call_name = _get_call_name(node)
    return call_name.endswith(("HumanMessage", "UserMessage", ".invoke", ".ainvoke")) or (
        {"role", "content"} <= _get_dict_keys(node)
    )


def _is_described_to_model(node: ast.AST) -> bool:
    """Return whether `node` is a tool or a DSPy signature, whose docstring is sent."""
    if not isinstance(node, _Definition):
        return False
    names = [
        _get_last_name(each.func if isinstance(each, ast.Call) else each)
        for each in (*node.decorator_list, *getattr(node, "bases", ()))
    ]
    return any(name == "Signature" or _TOOL_NAME.search(split_name(name)) for name in names)
