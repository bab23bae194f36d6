"""A feed-forward network, with its gradient written out so that it needs no JAX once it is trained.

The same functions run on NumPy, where a complex step gives Hessians, and on JAX for training.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.linalg import device
from pesmith.records import stored

_BATCH = 1 << 20  # activations of one layer held at once


def _elu(z: Any, xp: Any, alpha: float = 1.0, scale: float = 1.0) -> tuple[Any, Any]:
    positive = z.real > 0
    decay = alpha * xp.exp(xp.where(positive, 0.0, z))
    return scale * xp.where(positive, z, decay - alpha), scale * xp.where(positive, 1.0, decay)


def _sigmoid(z: Any, xp: Any) -> tuple[Any, Any]:
    value = 0.5 + 0.5 * xp.tanh(0.5 * z)
    return value, value * (1.0 - value)


def _softplus(z: Any, xp: Any) -> tuple[Any, Any]:
    size = xp.where(z.real > 0, z, -z)
    return 0.5 * (z + size) + xp.log(1.0 + xp.exp(-size)), _sigmoid(z, xp)[0]


# Each gives its value and its slope.
ACTIVATIONS: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "elu": _elu,
    "selu": lambda z, xp: _elu(z, xp, 1.6732632423543772, 1.0507009873554805),
    "sigmoid": _sigmoid,
    "relu": lambda z, xp: (xp.where(z.real > 0, z, 0.0), xp.where(z.real > 0, 1.0, 0.0)),
    "softplus": _softplus,
}


@stored("network-inputs")
@dataclass(frozen=True, eq=False)
class Inputs:
    """From F features to the D inputs of each of G images.

    `picks` (G, D) says which feature each input takes. Where `frequency` is not 0 the input is the sine of
    frequency × feature + phase, so a periodic feature makes two. Last, `centre` and `spread` standardise them.
    """

    picks: Indices
    frequency: Array
    phase: Array
    centre: Any = 0.0
    spread: Any = 1.0

    def __call__(self, x: Any) -> tuple[Any, Any]:
        """(n, G, D) the inputs, and their slopes by their features."""
        taken = x[:, self.picks]
        angle, periodic = taken * self.frequency + self.phase, self.frequency != 0
        values, slopes = (
            np.where(periodic, np.sin(angle), taken),
            np.where(periodic, self.frequency * np.cos(angle), 1.0),
        )
        return (values - self.centre) / self.spread, slopes / self.spread


def propagate(layers: Sequence[Any], activation: str, inputs: Any, gradient: bool, xp: Any = np) -> tuple[Any, Any]:
    """The mean output over the images of `inputs` (n, G, D), and on request its gradient by them."""
    h, slopes = inputs.reshape(-1, inputs.shape[2]), []
    for weights, bias in layers[:-1]:
        h, slope = ACTIVATIONS[activation](h @ weights + bias, xp)
        slopes.append(slope)
    last, bias = layers[-1]
    values = (h @ last + bias).reshape(inputs.shape[:2]).mean(axis=1)
    if not gradient:
        return values, None
    back = last.T
    for (weights, _), slope in zip(layers[-2::-1], slopes[::-1], strict=True):
        back = (back * slope) @ weights.T
    return values, back.reshape(inputs.shape) / inputs.shape[1]


def polynomial(coefficients: Array, inputs: Array) -> tuple[Array, Array]:
    """The same for a polynomial: symmetric `coefficients` (D + 1, ..., D + 1), contracted with (inputs, 1)."""
    a = np.concatenate([inputs, np.ones((*inputs.shape[:2], 1))], axis=2)
    rest = np.broadcast_to(coefficients, inputs.shape[:2] + coefficients.shape)
    for _ in range(coefficients.ndim - 1):
        rest = np.einsum("ng...k,ngk->ng...", rest, a)
    return (rest * a).sum(axis=2).mean(axis=1), rest[:, :, :-1] * coefficients.ndim / inputs.shape[1]


@stored("network")
@dataclass(frozen=True, eq=False)
class Network:
    """f = offset + scale × the mean output over images, plus any polynomial `trend`.

    `layers` are pairs of weights and biases.
    """

    inputs: Inputs
    layers: tuple[tuple[Array, Array], ...]
    activation: str
    offset: float
    scale: float
    trend: Array | None = None

    def evaluate(self, x: Array, gradient: bool = False) -> tuple[Array, Array]:
        if device.active() and not np.iscomplexobj(x):
            from pesmith.kernels.device_tiles import call

            values, slopes = call(Network._batch, self, x)
            return values, slopes
        step = max(1, _BATCH // (len(self.inputs.picks) * len(self.layers[0][1])))
        parts = [self._batch(x[start : start + step], gradient) for start in range(0, len(x), step)]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _batch(self, x: Array, gradient: bool = True) -> tuple[Array, Array]:
        (inputs, by_feature), slopes = self.inputs(x), np.zeros_like(x)
        values, by_input = propagate(self.layers, self.activation, inputs, gradient)
        base, base_slopes = (0.0, 0.0) if self.trend is None else polynomial(self.trend, inputs)
        if gradient:
            by_input = self.scale * by_input + base_slopes
            np.add.at(slopes.T, self.inputs.picks, (by_input * by_feature).transpose(1, 2, 0))
        return self.offset + (self.scale * values + base), slopes

    def hessian_products(self, x: Array, directions: Array) -> Array:
        stepped = (x[:, None] + 1e-30j * directions).reshape(-1, x.shape[1])
        return 1e30 * self.evaluate(stepped, True)[1].imag.reshape(directions.shape)
