"""One property of one atom, as FEREBUS models it: y(x) = m(x) + Σ w_i k(x, X_i), with nothing scaled."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.kernels import RBF, Constant, Features, Kernel, Linear, Periodic, Product, Sum, grammar
from pesmith.kernels.cyclic import CyclicRBF
from pesmith.molecule.alf import Frame
from pesmith.regression.exact import condition
from pesmith.regression.expansion import Expansion
from pesmith.regression.model import Spread
from pesmith.regression.process import Observations, Process
from pesmith.surface.calibration import Calibration

ENERGY = "iqa"
KERNEL_TYPES = ("rbf", "rbf-cyclic", "periodic", "linear", "constant")
MEAN_POWERS = {"zero": 0, "constant": 0, "linear": 1, "quadratic": 2}


@dataclass(frozen=True)
class Leaf:
    """A named kernel on the features `dims`, counted from 0.

    `values` are its parameters as a model file gives them: theta = 1 / 2l² for each feature, c = l² for a
    linear kernel, or a constant's one value. Before training they may be empty.
    """

    name: str
    type: str
    dims: tuple[int, ...] = ()
    values: tuple[float, ...] = ()


@dataclass(frozen=True)
class Branch:
    sign: str
    parts: tuple["Tree", ...]


Tree = Leaf | Branch


def parse_tree(text: str, leaf: Callable[[grammar.Token], Leaf]) -> Tree:
    """The tree of an expression in FEREBUS's grammar. `leaf` says what each name or number stands for."""

    def build(node: grammar.Node) -> Tree:
        if isinstance(node, grammar.Operation):
            return Branch(node.token.text, tuple(map(build, node.operands)))
        if isinstance(node, grammar.Name) and text[node.token.start + len(node.token.text) :].lstrip()[:1] in (
            "(",
            "[",
        ):
            grammar.fault(text, node.token, "A name takes no brackets here; its own table holds its settings.")
        return leaf(node.token)

    return build(grammar.parse(text))


def leaves(tree: Tree) -> Iterator[Leaf]:
    """From left to right, which is the order of the kernel's `theta`."""
    if isinstance(tree, Leaf):
        yield tree
    else:
        for part in tree.parts:
            yield from leaves(part)


def map_leaves(tree: Tree, change: Callable[[Leaf], Leaf]) -> Tree:
    if isinstance(tree, Leaf):
        return change(tree)
    return Branch(tree.sign, tuple(map_leaves(part, change) for part in tree.parts))


def composition(tree: Tree) -> str:
    """The expression as FEREBUS brackets it: products from the right, sums from the left."""
    if isinstance(tree, Leaf):
        return tree.name
    parts = [composition(part) for part in tree.parts]
    if tree.sign == "+":
        return reduce(lambda left, right: f"({left}+{right})", parts)
    return reduce(lambda right, left: f"({left}*{right})", reversed(parts))


class _SignedConstant(Constant):
    """FEREBUS's search lets a constant go below zero. Such a kernel can be evaluated, but not tuned."""

    def __post_init__(self) -> None:
        pass

    @property
    def theta(self) -> Array:
        return np.zeros(1)


def build_kernel(tree: Tree, x: Array) -> Kernel:
    """The kernel, adapted to the features x (n, d). Leaves without values take starting ones from x."""
    if isinstance(tree, Branch):
        return (Sum if tree.sign == "+" else Product)(tuple(build_kernel(part, x) for part in tree.parts))
    if tree.type == "constant":
        return (Constant if tree.values[0] > 0 else _SignedConstant)(tree.values[0])
    values = np.clip(tree.values, 1e-300, 1e300)
    lengths = np.sqrt(values if tree.type == "linear" else 0.5 / values) if tree.values else None
    if tree.type == "rbf-cyclic":
        return CyclicRBF(lengths, tree.dims, angles=range(2, x.shape[1], 3)).adapt(Features.plain(x))
    kind = {"rbf": RBF, "periodic": Periodic, "linear": Linear}[tree.type]
    return kind(lengths, tree.dims).adapt(Features.plain(x))


def with_theta(tree: Tree, theta: Array) -> Tree:
    """`tree` with the values that the `theta` of its `build_kernel` stands for."""
    rest = iter(np.exp(theta).tolist())

    def fill(leaf: Leaf) -> Leaf:
        if leaf.type == "constant":
            return replace(leaf, values=(next(rest),))
        squares = [next(rest) ** 2 for _ in leaf.dims]
        return replace(leaf, values=tuple(s if leaf.type == "linear" else 0.5 / s for s in squares))

    return map_leaves(tree, fill)


@dataclass(frozen=True)
class Mean:
    """m(x) = value + Σ_j beta_j (x_j - origin_j)^power. A zero or constant mean has no sum."""

    type: str
    value: float
    beta: tuple[float, ...] = ()
    origin: tuple[float, ...] = ()

    @property
    def power(self) -> int:
        return MEAN_POWERS[self.type]

    def __call__(self, x: Array) -> Array:
        if not self.power:
            return np.full(len(x), self.value)
        return self.value + (x - self.origin) ** self.power @ np.array(self.beta)

    def slopes(self, x: Array) -> Array:
        if not self.power:
            return np.zeros_like(x)
        return self.power * (x - self.origin) ** (self.power - 1) * self.beta


@dataclass(frozen=True, eq=False)
class AtomModel:
    """The contents of a FEREBUS model file.

    Attributes
    ----------
    frame : the atom's local frame, counted from 0.
    x, y, weights : (n, d), (n,) and (n,), with (K + nugget I) weights = y - m(x).
    x_units, y_unit : labels; nothing is converted.
    """

    system: str
    atom: str
    property: str
    frame: Frame
    atoms: int
    mean: Mean
    tree: Tree
    nugget: float
    x: Array
    y: Array
    weights: Array
    x_units: tuple[str, ...]
    y_unit: str
    likelihood: float | None = None
    notes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def is_energy(self) -> bool:
        return self.property.lower() == ENERGY

    @cached_property
    def kernel(self) -> Kernel:
        return build_kernel(self.tree, self.x)

    @cached_property
    def expansion(self) -> Expansion:
        """The prediction less the mean. Large weights cancel, so the kernel's constant part is summed exactly."""
        level, rest = self.kernel.split()
        return Expansion(rest, self.x[:, None], self.weights[:, None], level * math.fsum(self.weights))

    def predict(self, x: Array) -> Array:
        """(n,) the property, in the model's own unit, at features x (n, d)."""
        return self.evaluate(x)[0]

    def evaluate(self, x: Array, gradient: bool = False) -> tuple[Array, Array]:
        """The property (n,) at features x (n, d), and its gradient (n, d), which only counts if asked for."""
        x = np.asarray(x, dtype=float)
        if x.ndim != 2 or x.shape[1] != self.x.shape[1]:
            raise InputError(
                f"The {self.property} model of {self.atom} takes {self.x.shape[1]} features for each point; "
                f"got an array of shape {x.shape}."
            )
        values, slopes = self.expansion.evaluate(x, gradient)
        return values + self.mean(x), slopes + self.mean.slopes(x)

    def is_outside(self, x: Array) -> np.ndarray:
        """Whether any feature of x (n, d) leaves its training range by a quarter of that range."""
        low, high = self.x.min(axis=0), self.x.max(axis=0)
        return (np.abs(x - (low + high) / 2) > 0.75 * (high - low) + 1e-6).any(axis=1)

    def std(self, x: Array) -> Array:
        """(n,) the standard deviation of the error at features x (n, d)."""
        variance, calibration = self._error_model
        return calibration(variance(x) + variance.noise)

    @cached_property
    def _error_model(self) -> tuple[Spread, Calibration]:
        """Files hold no signal variance, so the leave-one-out errors set the scale."""
        process = Process(self.kernel, (self.nugget, 0.0), mean=0.0)
        data = Observations.of_values(self.x, self.y - self.mean(self.x))
        found = condition(process, data, cross_validate=len(data) > 1)
        if found.held_out is None:
            return found.variance, Calibration(1.0, 1.0)
        return found.variance, Calibration.fit(found.held_out.errors[:, 0], found.held_out.variances)
