"""A record of scalar arithmetic, made by running NumPy code on arrays of `Traced` objects.

That is how descriptors and walls reach compiled code without their formulas being written again.
"""

from typing import Any

import numpy as np

from pesmith.arrays import Indices
from pesmith.surface.program.routines import ABS, ADD, ARCTAN2, DIVIDE, GIVEN, LOG, MULTIPLY, SIN, SQRT, SUBTRACT


class Tape:
    """Node i is an operation on two earlier nodes, or a given number. The first nodes are the inputs."""

    def __init__(self, inputs: int) -> None:
        self.steps = [(GIVEN, 0, 0)] * inputs
        self.numbers = [0.0] * inputs
        self.inputs = np.array([Traced(self, node) for node in range(inputs)], dtype=object)
        self._known: dict[Any, Traced] = {}

    def _add(self, key: Any, step: tuple[int, int, int], number: float) -> "Traced":
        if key not in self._known:
            self._known[key] = Traced(self, len(self.steps))
            self.steps.append(step)
            self.numbers.append(number)
        return self._known[key]

    def node(self, value: Any) -> int:
        return (value if isinstance(value, Traced) else self._add(float(value), (GIVEN, 0, 0), float(value))).node

    def nodes(self, values: Any) -> Indices:
        return np.array([self.node(value) for value in np.ravel(values)], dtype=np.intp)

    def apply(self, operation: int, a: Any, b: Any) -> Any:
        if operation in (ADD, MULTIPLY):
            a, b = (a, b) if isinstance(a, Traced) else (b, a)
            if not isinstance(b, Traced) and b == (operation == MULTIPLY):
                return a
        step = operation, self.node(a), self.node(b)
        return self._add(step, step, 0.0)


def _binary(operation: int, reflected: bool = False) -> Any:
    def method(self: "Traced", other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return self.tape.apply(operation, *((other, self) if reflected else (self, other)))

    return method


def _unary(operation: int) -> Any:
    return lambda self: self.tape.apply(operation, self, self)


class Traced:
    """NumPy's functions, given an array of objects, call the methods of the same names."""

    def __init__(self, tape: Tape, node: int) -> None:
        self.tape, self.node = tape, node

    __add__ = __radd__ = _binary(ADD)
    __mul__ = __rmul__ = _binary(MULTIPLY)
    __sub__, __rsub__ = _binary(SUBTRACT), _binary(SUBTRACT, reflected=True)
    __truediv__, __rtruediv__ = _binary(DIVIDE), _binary(DIVIDE, reflected=True)
    __abs__, sqrt, log, sin, arctan2 = _unary(ABS), _unary(SQRT), _unary(LOG), _unary(SIN), _binary(ARCTAN2)

    def __neg__(self) -> Any:
        return -1.0 * self

    def cos(self) -> Any:
        return (self + np.pi / 2).sin()
