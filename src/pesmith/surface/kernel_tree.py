"""A kernel as FEREBUS describes it: sums and products of named leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels import RBF, Constant, Features, Kernel, Linear, Periodic, Product, Sum, grammar
from pesmith.kernels.cyclic import CyclicRBF

KERNEL_TYPES = ("rbf", "rbf-cyclic", "periodic", "linear", "constant")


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
        after = text[node.token.start + len(node.token.text) :].lstrip()
        if isinstance(node, grammar.Name) and after.startswith(("(", "[")):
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
