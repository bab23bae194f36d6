"""The product and chain rules on tiles, each with its reverse. Tiles have shape (na, pa, pb, nb)."""

from collections.abc import Sequence

import numpy as np

from pesmith.arrays import Array


def order(tile: Array) -> int:
    """How many times the most differentiated element of `tile` is differentiated: 0, 1 or 2."""
    return (tile.shape[1] > 1) + (tile.shape[2] > 1)


def multiply(a: Array, b: Array) -> Array:
    """The tile of a product of two kernels."""
    out = a * b[:, :1, :1]
    if order(a):
        out += b * a[:, :1, :1]
        out[:, 0, 0] *= 0.5
        out[:, 1:, 1:] += a[:, 1:, :1] * b[:, :1, 1:]
        out[:, 1:, 1:] += b[:, 1:, :1] * a[:, :1, 1:]
    return out


def multiply_back(weights: Array, other: Array) -> Array:
    """The weights on one factor, given those on its product with `other`."""
    out = weights * other[:, :1, :1]
    if order(other):
        out[:, 0, 0] = np.einsum("icej,icej->ij", weights, other)
        along_rows, along_columns = _contract_mixed(weights, other)
        out[:, 1:, 0] += along_rows
        out[:, 0, 1:] += along_columns
    return out


def compose(f: Sequence[Array], u: Array) -> Array:
    """The tile of f(u), from f and its derivatives up to `order(u)`, each of shape (na, nb)."""
    if not order(u):
        return f[0][:, None, None]
    out = u * f[1][:, None, None]
    out[:, 0, 0] = f[0]
    if order(u) == 2:
        out[:, 1:, 1:] += (f[2][:, None, None] * u[:, 1:, :1]) * u[:, :1, 1:]
    return out


def compose_back(weights: Array, f: Sequence[Array], u: Array) -> tuple[Array, list[Array]]:
    """The weights on u, and those on each derivative of f. `f` must go one order beyond `compose`'s."""
    out = weights * f[1][:, None, None]
    on_f = [weights[:, 0, 0]]
    if order(u):
        on_f.append(np.einsum("icej,icej->ij", weights, u) - on_f[0] * u[:, 0, 0])
        out[:, 0, 0] += on_f[1] * f[2]
    if order(u) == 2:
        along_rows, along_columns = _contract_mixed(weights, u)
        on_f.append(np.einsum("icj,icj->ij", along_rows, u[:, 1:, 0]))
        out[:, 0, 0] += on_f[2] * f[3]
        out[:, 1:, 0] += f[2][:, None] * along_rows
        out[:, 0, 1:] += f[2][:, None] * along_columns
    return out, on_f


def _contract_mixed(weights: Array, tile: Array) -> tuple[Array, Array]:
    """The weights on mixed second derivatives, summed against the tile's first derivatives on either side."""
    mixed = weights[:, 1:, 1:]
    return (
        np.einsum("icej,iej->icj", mixed, tile[:, 0, 1:]),
        np.einsum("icej,icj->iej", mixed, tile[:, 1:, 0]),
    )
