"""The kernels' own tiles, traced by JAX and looped over on the device.

Hyperparameters are arguments of the compiled functions and all tiles have one shape, so nothing is compiled again as
a search moves or a batch changes size.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.algebra import Sum, Wrapper
from pesmith.kernels.base import Gradient, Kernel, Want, weighted_sum
from pesmith.kernels.fragments import Fragments
from pesmith.linalg import device
from pesmith.linalg.held import Held, bare, dressed, upload

_TILE = {"cpu": 1 << 19, "gpu": 1 << 25}  # elements, images included
_BATCHES = (8, 256)  # the sizes to which predictions are padded
_FIXED = ("period", "periods", "order")  # numbers that decide what is computed


@dataclass(frozen=True)
class _Fixed:
    """An array as part of a compilation's key."""

    content: bytes
    dtype: Any
    shape: tuple[int, ...]


def take_apart(value: Any, numbers: list[Any], name: str = "") -> Any:
    """The structure of a kernel, which can be hashed. Its real numbers go into `numbers`."""
    if is_dataclass(value):
        parts = tuple((f.name, take_apart(getattr(value, f.name), numbers, f.name)) for f in fields(value))
        return type(value), parts + ((("size", value.size),) if isinstance(value, Kernel) else ())
    if isinstance(value, tuple | list):
        return tuple, tuple(take_apart(item, numbers, name) for item in value)
    if name not in _FIXED and isinstance(value, float | np.ndarray) and np.asarray(value).dtype == float:
        numbers.append(np.asarray(value))
        return float, len(numbers) - 1
    return _Fixed(value.tobytes(), value.dtype, value.shape) if isinstance(value, np.ndarray) else value


def put_together(structure: Any, numbers: list[Any]) -> Any:
    if isinstance(structure, _Fixed):
        return np.frombuffer(structure.content, structure.dtype).reshape(structure.shape)
    if not isinstance(structure, tuple):
        return structure
    kind, parts = structure
    if kind is float:
        return Held(numbers[parts])
    if kind is tuple:
        return tuple(put_together(part, numbers) for part in parts)
    made = object.__new__(kind)  # a constructor would check numbers that are not known yet
    vars(made).update((name, put_together(part, numbers)) for name, part in parts)
    return made


def _traceable(kernel: Kernel, jets: Array) -> tuple[Kernel, Callable[[Array], Array]]:
    """`Fragments` is compiled for the CPU, so plain kernels take its place. Also the map of their gradient."""
    if isinstance(kernel, Fragments):
        return kernel.as_sum(jets[:, 0].mean(axis=0))
    if isinstance(kernel, Wrapper) and kernel.lanes > 1:
        inner, back = _traceable(kernel.kernel, jets)
        return replace(kernel, kernel=inner), lambda theta: np.append(back(theta[: inner.size]), theta[inner.size :])
    return kernel, lambda theta: theta


def _copies(kernel: Kernel) -> int:
    """How many values are alive for each element of a tile."""
    if isinstance(kernel, Sum):
        return sum(map(_copies, kernel.parts))
    if isinstance(kernel, Wrapper) and kernel.images == kernel.kernel.images:
        return _copies(kernel.kernel)
    return int(np.prod(kernel.images))


def _shape(kernel: Kernel, a: Any, b: Any) -> tuple[int, int]:
    """The points on each side of a tile."""
    pairs = max(1, _TILE.get(device.active().platform, _TILE["gpu"]) // (a.shape[1] * b.shape[1] * _copies(kernel)))
    width = _even(len(b), max(int(np.sqrt(pairs)), pairs // len(a)))
    return _even(len(a), max(1, pairs // width)), width


def _even(n: int, most: int) -> int:
    return -(-n // -(-n // most))


def _blocks(array: Any, size: int, mode: str = "edge", axis: int = 0) -> Any:
    """Padded along `axis` and cut into blocks, which run along a new first axis."""
    widths = [(0, -array.shape[axis] % size if k == axis else 0) for k in range(array.ndim)]
    cut = jnp.pad(array, widths, mode).reshape(*array.shape[:axis], -1, size, *array.shape[axis + 1 :])
    return jnp.moveaxis(cut, axis, 0)


def _tile(kernel: Kernel, a: Any, b: Any) -> Any:
    return kernel.tile(kernel.rows(Held(a)), kernel.columns(Held(b)))  # type: ignore[arg-type]


@partial(jax.jit, static_argnums=(0, 1))
def traced_matrix(structure: Any, shape: tuple[int, int], numbers: Any, a: Any, b: Any) -> Any:
    kernel, columns = put_together(structure, numbers), _blocks(b, shape[1])
    strip = lambda rows: jax.lax.map(lambda block: bare(_tile(kernel, rows, block).values), columns)  # noqa: E731
    tiles = jax.lax.map(strip, _blocks(a, shape[0])).transpose(0, 2, 3, 1, 5, 4)
    return tiles.reshape(np.prod(tiles.shape[:3]), -1)[: len(a) * a.shape[1], : len(b) * b.shape[1]]


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _gradient(structure: Any, shape: Any, want: Want, upper: bool, numbers: Any, a: Any, b: Any, weights: Any) -> Any:
    kernel, columns = put_together(structure, numbers), _blocks(b, shape[1])
    weights = (jnp.triu(weights) if upper else weights).reshape(*a.shape[:2], *b.shape[:2]).transpose(0, 1, 3, 2)

    def strip(given: Any) -> Any:
        def one(pair: Any) -> Any:
            theta, inputs = bare(tuple(_tile(kernel, given[0], pair[0]).back(Held(pair[1]), want)))
            return jnp.asarray(theta), jnp.broadcast_to(inputs, given[0][:, 0].shape)

        return [part.sum(axis=0) for part in jax.lax.map(one, (columns, _blocks(given[1], shape[1], "constant", 3)))]

    theta, inputs = jax.lax.map(strip, (_blocks(a, shape[0]), _blocks(weights, shape[0], "constant")))
    return theta.sum(axis=0), inputs.reshape(-1, a.shape[2])[: len(a)]


@partial(jax.jit, static_argnums=(0, 1, 2))
def _sums(structure: Any, shape: Any, gradient: bool, numbers: Any, a: Any, b: Any, weights: Any) -> Any:
    kernel, columns = put_together(structure, numbers), (_blocks(b, shape[1]), _blocks(weights, shape[1], "constant"))

    def strip(rows: Any) -> Any:
        def one(pair: Any) -> Any:
            values, slopes = bare(weighted_sum(_tile(kernel, rows, pair[0]), Held(pair[1]), gradient))  # type: ignore[arg-type]
            return values, jnp.broadcast_to(slopes, rows[:, 0].shape)

        return [part.sum(axis=0) for part in jax.lax.map(one, columns)]

    values, slopes = jax.lax.map(strip, _blocks(a, shape[0]))
    return values.ravel()[: len(a)], slopes.reshape(-1, a.shape[2])[: len(a)]


def prepare(kernel: Kernel, a: Any, b: Any) -> tuple[Any, tuple[int, int], list[Any], Callable[[Array], Array]]:
    plain, back = _traceable(kernel, b)
    numbers: list[Any] = []
    return take_apart(plain, numbers), _shape(plain, a, b), numbers, back


def matrix(kernel: Kernel, a: Array, b: Array) -> Any:
    return Held(traced_matrix(*prepare(kernel, a, b)[:3], upload(a), upload(b)))


def gradient(kernel: Kernel, a: Array, b: Array, weights: Any, want: Want, upper: bool) -> Gradient:
    structure, shape, numbers, back = prepare(kernel, a, b)
    theta, inputs = _gradient(structure, shape, want, upper, numbers, upload(a), upload(b), bare(weights))
    return Gradient(back(np.array(theta)), np.array(inputs) if Want.INPUTS in want else np.zeros_like(a[:, 0]))


def in_batches(function: Callable[[Any], Any], x: Array) -> list[Array]:
    """The results of `function` on all of x, which it sees only in batches of a few fixed sizes."""
    size = _BATCHES[len(x) > _BATCHES[0]]
    padded = np.concatenate([x, np.repeat(x[-1:], -len(x) % size, axis=0)])
    results = [function(padded[start : start + size]) for start in range(0, len(padded), size)]
    return [np.concatenate([np.asarray(part) for part in parts])[: len(x)] for parts in zip(*results, strict=True)]


def sums(kernel: Kernel, jets: Array, centres: Array, weights: Array, gradient: bool) -> list[Array]:
    structure, shape, numbers, _ = prepare(
        kernel, np.empty((_BATCHES[len(jets) > _BATCHES[0]], jets.shape[1])), centres
    )
    held = jax.device_put(numbers), upload(centres), upload(weights)
    return in_batches(lambda part: _sums(structure, shape, gradient, held[0], part, *held[1:]), jets)


@partial(jax.jit, static_argnums=(0, 1))
def _call(method: Any, structure: Any, numbers: Any, x: Any) -> Any:
    return bare(method(put_together(structure, numbers), dressed(x)))


def call(method: Callable[[Any, Any], Any], owner: Any, x: Array) -> list[Array]:
    """`method(owner, x)` for any record of arrays, such as a network."""
    numbers: list[Any] = []
    structure = take_apart(owner, numbers)
    return in_batches(partial(_call, method, structure, jax.device_put(numbers)), x)
