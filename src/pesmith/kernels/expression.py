"""Kernels from expressions such as "matern52 * periodic[5] + linear"."""

from collections.abc import Callable
from typing import Any

from pesmith.errors import InputError, unknown
from pesmith.kernels.additive import Additive
from pesmith.kernels.algebra import Constant, Product, Scaled, Sum
from pesmith.kernels.base import Kernel
from pesmith.kernels.bilinear import Linear
from pesmith.kernels.grammar import Name, Node, Number, Token, fault, parse
from pesmith.kernels.radial import RBF, Matern32, Matern52, Periodic, RationalQuadratic

# Each name's class, and the settings that an expression may give it.
_KERNELS: dict[str, tuple[Callable[..., Kernel], tuple[str, ...]]] = {
    "rbf": (RBF, ("length_scale",)),
    "matern32": (Matern32, ("length_scale",)),
    "matern52": (Matern52, ("length_scale",)),
    "rq": (RationalQuadratic, ("length_scale", "alpha")),
    "periodic": (Periodic, ("length_scale", "period")),
    "linear": (Linear, ("length_scale",)),
    "constant": (Constant, ("value",)),
    "additive": (Additive, ("order",)),
}
_ALIASES = {"se": "rbf", "squared_exponential": "rbf", "rational_quadratic": "rq"}


def parse_kernel(kernel: str | Kernel) -> Kernel:
    """The kernel that an expression describes. A kernel is returned as it is.

    Every term of a sum gets a learned weight. A number is the starting value of one.
    """
    if isinstance(kernel, Kernel):
        return kernel
    if not isinstance(kernel, str):
        raise InputError(f"A kernel is an expression or one of pesmith.kernels, not {type(kernel).__name__}.")
    return _build(parse(kernel), kernel)


def _build(node: Node, text: str) -> Kernel:
    if isinstance(node, Number):
        return _construct(text, node.token, Constant, node.value)
    if isinstance(node, Name):
        return _named(node, text)
    parts = [_build(operand, text) for operand in node.operands]
    if node.token.text == "+":
        return Sum.of(*(p if isinstance(p, Constant | Scaled | Sum) else Scaled(p) for p in parts))
    factors = [part for part in parts if not isinstance(part, Constant)] or [parts.pop()]
    product = Product.of(*factors)
    for part in parts:
        product = Scaled(product, part.value) if isinstance(part, Constant) else product
    return product


def _named(node: Name, text: str) -> Kernel:
    name = _ALIASES.get(node.token.text.lower(), node.token.text.lower())
    if name not in _KERNELS:
        fault(text, node.token, unknown("kernel", node.token.text, _KERNELS))
    make, allowed = _KERNELS[name]
    for key in node.keywords:
        if key.text not in allowed:
            fault(text, key, unknown(f"setting of {name}", key.text, allowed))
    settings: dict[str, Any] = {key.text: value for key, value in node.keywords.items()}
    if node.dims is not None:
        if "length_scale" not in allowed:
            fault(text, node.token, f"{name} takes no active dimensions.")
        settings["active_dims"] = node.dims
    if name == "additive" and len(node.arguments) != 1:
        fault(text, node.token, "additive takes one kernel, as in additive(matern52, order=2).")
    if name != "additive" and node.arguments:
        fault(text, node.arguments[0].token, f"Name each setting, as in {name}({allowed[-1]}=2).")
    return _construct(text, node.token, make, *(_build(a, text) for a in node.arguments), **settings)


def _construct(text: str, token: Token, make: Callable[..., Kernel], *args: Any, **settings: Any) -> Kernel:
    try:
        return make(*args, **settings)
    except InputError as error:
        message = str(error)
    return fault(text, token, message)
