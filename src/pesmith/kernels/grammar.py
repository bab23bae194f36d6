"""The syntax of kernel expressions. Nothing here knows what a name means.

sum     = product {"+" product}
product = atom {"*" atom}
atom    = "+" atom | number | "(" sum ")" | name ["[" dims "]"] ["(" [argument {"," argument}] ")"]
dims    = range {"," range}            range = integer [":" integer]
argument = name "=" number | sum
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from pesmith.errors import InputError

MAX_LENGTH = 4000
MAX_DEPTH = 50
MAX_DIMENSION = 100_000

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<name>[A-Za-z][A-Za-z0-9_]*)|(?P<sign>\S)"
)


class Token(NamedTuple):
    kind: str
    text: str
    start: int


@dataclass(frozen=True)
class Number:
    token: Token

    @property
    def value(self) -> float:
        return float(self.token.text)


@dataclass(frozen=True)
class Name:
    token: Token
    dims: tuple[int, ...] | None = None
    arguments: tuple["Node", ...] = ()
    keywords: dict[Token, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Operation:
    """`token` is the first "+" or "*" between the operands."""

    token: Token
    operands: tuple["Node", ...]


Node = Number | Name | Operation


def fault(text: str, token: Token, message: str) -> NoReturn:
    """Raise `message`, with the expression and a mark under `token`."""
    line = re.sub(r"\s", " ", text)
    mark = " " * token.start + "^" * max(1, len(token.text))
    raise InputError(f"Bad kernel expression. {message}\n    {line}\n    {mark}")


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The kernel expression has {len(text)} characters; the limit is {MAX_LENGTH}.")
    parser = _Parser(text)
    tree = parser.sum(0)
    parser.expect("end", "'+', '*' or the end")
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        tokens = [Token(m[0] if m["sign"] else str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.ahead = [Token("end", "", len(text.rstrip())), *reversed(tokens)]

    def accept(self, kind: str) -> Token | None:
        return self.ahead.pop() if self.ahead[-1].kind == kind else None

    def expect(self, kind: str, wanted: str) -> Token:
        found = self.ahead[-1]
        if found.kind in ("-", "/"):
            fault(self.text, found, "Kernels can be added and multiplied, but not subtracted or divided.")
        return self.accept(kind) or fault(self.text, found, f"Expected {wanted} here.")

    def sum(self, depth: int, signs: str = "+*") -> Node:
        """A chain joined by the first of `signs`, of operands that bind more tightly."""
        operands: list[Node] = []
        joints: list[Token] = []
        while True:
            operands.append(self.sum(depth, signs[1:]) if signs[1:] else self.atom(depth))
            if not (joint := self.accept(signs[0])):
                return Operation(joints[0], tuple(operands)) if joints else operands[0]
            joints.append(joint)

    def atom(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            fault(self.text, self.ahead[-1], f"Brackets may be nested {MAX_DEPTH} deep at most.")
        while self.accept("+"):
            pass
        if number := self.accept("number"):
            return Number(number)
        if self.accept("("):
            inside = self.sum(depth + 1)
            self.expect(")", "')'")
            return inside
        name = self.expect("name", "a kernel name, a number or '('")
        dims = self.dims() if self.accept("[") else None
        return Name(name, dims, *self.arguments(depth)) if self.accept("(") else Name(name, dims)

    def dims(self) -> tuple[int, ...]:
        dims: list[int] = []
        while True:
            first = self.integer()
            dims += range(first, self.integer()) if self.accept(":") else [first]
            if len(dims) > MAX_DIMENSION:
                fault(self.text, self.ahead[-1], f"At most {MAX_DIMENSION} dimensions can be listed.")
            if not self.accept(","):
                self.expect("]", "',' or ']'")
                return tuple(dims)

    def integer(self) -> int:
        token = self.expect("number", "a feature's number")
        if not token.text.isdigit() or int(token.text) > MAX_DIMENSION:
            fault(self.text, token, f"A feature's number is a whole number from 0 to {MAX_DIMENSION}.")
        return int(token.text)

    def arguments(self, depth: int) -> tuple[tuple[Node, ...], dict[Token, float]]:
        positional: list[Node] = []
        keywords: dict[Token, float] = {}
        while not self.accept(")"):
            if positional or keywords:
                self.expect(",", "',' or ')'")
            if len(self.ahead) > 1 and self.ahead[-2].kind == "=":
                key = self.expect("name", "a setting's name")
                self.accept("=")
                keywords[key] = float(self.expect("number", "a positive number").text)
            else:
                positional.append(self.sum(depth + 1))
        return tuple(positional), keywords
