"""C99 and Fortran 2008 from the small part of Python that `surface.program.routines` keeps to."""

import ast
import inspect
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_SYMBOLS |= {ast.Eq: "==", ast.Lt: "<", ast.LtE: "<=", ast.GtE: ">="}
_ELEMENTS = {"Array": "float", "Indices": "int"}
_WIDTH = 120


class Language(ABC):
    """`types` maps the names in the routine at hand to "int", "float", "Array" or "Indices"."""

    comment: str
    subscript: str
    unequal: str
    functions: dict[str, str]
    loop: tuple[str, str]
    branch: tuple[str, str, str, str]
    assignment: str
    allocation: str

    @abstractmethod
    def number(self, value: Any) -> str: ...

    @abstractmethod
    def table(self, name: str, values: np.ndarray) -> str:
        """A constant array, counted from 0."""

    @abstractmethod
    def _enclose(self, name: str, arguments: list[str], own: list[str], body: list[str], result: str) -> list[str]:
        """A routine, given its lines, its `own` variables, and the expression that it returns, if any."""

    def fold(self, line: str) -> str:
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        return "\n".join(textwrap.wrap(line, _WIDTH, subsequent_indent=indent, break_on_hyphens=False))

    def routine(self, function: Callable[..., Any]) -> str:
        tree: Any = ast.parse(inspect.getsource(function)).body[0]
        self.constants = function.__globals__
        self.types = {argument.arg: argument.annotation.id for argument in tree.args.args}
        self.written = {"g"} if "g" in self.types else {"v"}
        arguments, statements = list(self.types), tree.body[1:]
        result = statements.pop().value if isinstance(statements[-1], ast.Return) else None
        body = list(self._block(statements))
        own = [name for name in self.types if name not in arguments]
        lines = self._enclose(tree.name, arguments, own, body, self._expression(result) if result else "")
        about = [self.comment.format(line).rstrip() for line in (inspect.getdoc(function) or "").splitlines()]
        return "\n".join([*about, *map(self.fold, lines)])

    def _block(self, statements: list[Any]) -> Iterator[str]:
        return (f"  {line}" for statement in statements for line in self._statement(statement))

    def _statement(self, node: Any) -> Iterator[str]:
        if isinstance(node, ast.For):
            counter, bounds = ast.unparse(node.target), ["0", *map(self._expression, node.iter.args)]  # type: ignore[attr-defined]
            self.types[counter] = "int"
            yield self.loop[0].format(counter, *bounds[-2:])
            yield from self._block(node.body)
            yield self.loop[1]
        elif isinstance(node, ast.If):
            opening, rest = self.branch[0], [node]
            while len(rest) == 1 and isinstance(rest[0], ast.If):
                yield opening.format(self._expression(rest[0].test))
                yield from self._block(rest[0].body)
                opening, rest = self.branch[1], rest[0].orelse  # type: ignore[assignment]
            yield from [self.branch[2], *self._block(rest)] if rest else []
            yield self.branch[3]
        elif isinstance(node, ast.AugAssign):
            value = self._expression(ast.BinOp(node.target, node.op, node.value))
            yield self.assignment.format(self._expression(node.target), value)
        elif ast.unparse(node.value).startswith("np.zeros"):
            self.types[node.targets[0].id] = "Array"
            yield self.allocation.format(node.targets[0].id, self._expression(node.value.args[0]))
        else:
            if isinstance(node.targets[0], ast.Name):
                self.types.setdefault(node.targets[0].id, self._type(node.value))
            yield self.assignment.format(self._expression(node.targets[0]), self._expression(node.value))

    def _type(self, node: Any) -> str:
        if isinstance(node, ast.BinOp):
            return "int" if self._type(node.left) == self._type(node.right) == "int" else "float"
        if isinstance(node, ast.Subscript):
            return _ELEMENTS[self.types[ast.unparse(node.value)]]
        if isinstance(node, ast.Name):
            return self.types.get(node.id) or type(self.constants[node.id]).__name__
        return type(node.value).__name__ if isinstance(node, ast.Constant) else "float"

    def _expression(self, node: Any) -> str:
        if isinstance(node, ast.Constant):
            return self.number(node.value)
        if isinstance(node, ast.Name):
            return node.id if node.id in self.types else self.number(self.constants[node.id])
        if isinstance(node, ast.Subscript):
            return self.subscript.format(self._expression(node.value), self._expression(node.slice))
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func).removeprefix("math.")
            return f"{self.functions.get(name, name)}({', '.join(map(self._expression, node.args))})"
        if isinstance(node, ast.UnaryOp):
            return f"(-{self._operand(node.operand, 2)})"
        if isinstance(node, ast.Compare):
            symbol = self.unequal if isinstance(node.ops[0], ast.NotEq) else _SYMBOLS[type(node.ops[0])]
            return f"{self._expression(node.left)} {symbol} {self._expression(node.comparators[0])}"
        rank = _rank(node)
        return f"{self._operand(node.left, rank)} {_SYMBOLS[type(node.op)]} {self._operand(node.right, rank + 1)}"

    def _operand(self, node: Any, least: int) -> str:
        return self._expression(node) if _rank(node) >= least else f"({self._expression(node)})"


def _rank(node: Any) -> int:
    """How tightly an expression binds."""
    return int(isinstance(node.op, ast.Mult | ast.Div)) if isinstance(node, ast.BinOp) else 2


def _lines(words: list[str], each: int) -> list[str]:
    return [", ".join(words[start : start + each]) for start in range(0, len(words), each)]


class C(Language):
    comment, subscript, unequal = "// {}", "{}[{}]", "!="
    functions: dict[str, str] = {}  # noqa: RUF012
    loop = "for ({0} = {1}; {0} < {2}; {0}++) {{", "}"
    branch = "if ({}) {{", "}} else if ({}) {{", "} else {", "}"
    assignment, allocation = "{} = {};", "{} = zeros({});"
    _TYPES = {"int": "int ", "float": "double ", "Array": "double *", "Indices": "int *"}  # noqa: RUF012

    def number(self, value: Any) -> str:
        return repr(value)

    def table(self, name: str, values: np.ndarray) -> str:
        whole = values.dtype.kind != "f"
        body = ",\n".join(_lines(list(map(repr, values.tolist())), 16 if whole else 4))
        return f"static const {'int' if whole else 'double'} {name}[{len(values)}] = {{\n{body}}};"

    def _enclose(self, name: str, arguments: list[str], own: list[str], body: list[str], result: str) -> list[str]:
        fixed = {a: self.types[a] in _ELEMENTS and a not in self.written for a in arguments}
        signature = ", ".join("const " * fixed[a] + self._TYPES[self.types[a]] + a for a in arguments)
        return [
            f"static {'double' if result else 'void'} {name}({signature}) {{",
            *(f"  {self._TYPES[self.types[variable]]}{variable};" for variable in own),
            *body,
            *([f"  double result = {result};"] if result else []),
            *(f"  free({variable});" for variable in own if self.types[variable] == "Array"),
            *(["  return result;"] if result else []),
            "}",
        ]


class Fortran(Language):
    comment, subscript, unequal = "! {}", "{}({})", "/="
    functions = {"fabs": "abs", "copysign": "sign"}  # noqa: RUF012
    loop = "do {0} = {1}, {2} - 1", "end do"
    branch = "if ({}) then", "else if ({}) then", "else", "end if"
    assignment, allocation = "{} = {}", "allocate({}(0:{} - 1), source=0.0_dp)"
    _TYPES = {"int": "integer", "float": "real(dp)", "Array": "real(dp)", "Indices": "integer"}  # noqa: RUF012

    def number(self, value: Any) -> str:
        return repr(value) + "_dp" * isinstance(value, float)

    def fold(self, line: str) -> str:
        return super().fold(line).replace("\n", " &\n")

    def table(self, name: str, values: np.ndarray) -> str:
        # A statement may have 255 continuation lines.
        whole = values.dtype.kind != "f"
        each, words = 14 if whole else 4, list(map(self.number, values.tolist()))
        parts = [f"{'integer' if whole else 'real(dp)'}, save :: {name}(0:{len(words) - 1})"]
        for start in range(0, len(words), 200 * each):
            chunk = words[start : start + 200 * each]
            parts.append(
                f"data {name}({start}:{start + len(chunk) - 1}) / &\n" + ", &\n".join(_lines(chunk, each)) + " /"
            )
        return "\n".join(parts)

    def _enclose(self, name: str, arguments: list[str], own: list[str], body: list[str], result: str) -> list[str]:
        kind = "function" if result else "subroutine"
        lines = [f"{kind} {name}({', '.join(arguments)})"] + [f"  real(dp) :: {name}"] * bool(result)
        for variable in arguments + own:
            is_array, declared = self.types[variable] in _ELEMENTS, self._TYPES[self.types[variable]]
            if variable in arguments:
                intent = "inout" if variable in self.written else "in"
                lines.append(f"  {declared}, intent({intent}) :: {variable}{'(0:*)' * is_array}")
            else:
                lines.append(f"  {declared}{', allocatable' * is_array} :: {variable}{'(:)' * is_array}")
        return [*lines, *body, *([f"  {name} = {result}"] if result else []), f"end {kind} {name}"]
