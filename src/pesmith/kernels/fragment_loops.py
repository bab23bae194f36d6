"""The chain rule of `rules`, compiled for many small terms on sparse jets. The radial function is not here.

A *link* m joins a feature of the row to one of the column, and δ_m is their difference. Term t has
u_t = -Σ_k w_k δ²_{link k} / 2 over its entries k, and f[0], f[1], ... are the radial function and its derivatives
there, each (rows, blocks, terms, WIDTH). Columns lie in lanes. With S_m = Σ f' w over the entries of link m,

    value = Σ_t f        slopes = ∓Σ_m S_m δ_m t_m        mixed = Σ_m S_m t_m t'_m + Σ_t f'' ∂u_t ∂'u_t

where t and t' are the directions of the row and of the column.
"""

from typing import Any, NamedTuple

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.linalg.lanes import WIDTH, add, compiled, in_lanes, load, rows_of, store, zero


class Sparse(NamedTuple):
    """Jets without their zeros.

    Feature f moves in `slots[starts[f]:starts[f + 1]]`, by the same part of `slopes`. Image a of the kernel moves
    in `reached[bounds[a]:bounds[a + 1]]`. `x` and `slopes` have a row for each point, or lie in lanes.
    """

    x: Array
    slopes: Array
    starts: Indices
    slots: Indices
    bounds: Indices
    reached: Indices
    n: int
    p: int

    @classmethod
    def of(cls, jets: Array, images: Array, lanes: bool) -> "Sparse":
        """`images` (A, F) is 1 where an image has a feature."""
        n, p, size = jets.shape
        moves = np.array(jets.any(axis=0)).T
        moves[:, 0] = False
        features, slots = np.nonzero(moves)
        owners, reached = np.nonzero(images @ moves)
        arrange = in_lanes if lanes else np.array
        starts, bounds = np.searchsorted(features, range(size + 1)), np.searchsorted(owners, range(len(images) + 1))
        x, slopes = (np.ascontiguousarray(arrange(part)) for part in (jets[:, 0], jets[:, slots, features]))
        return cls._make((x, slopes, *(v.astype(np.uint32) for v in (starts, slots, bounds, reached)), n, p))


@compiled
def _differences(terms: Any, x: Array, others: Array, delta: Array) -> None:
    for m in range(len(delta)):
        store(delta, m, x[terms.left[m]] - load(others, terms.right[m]))


@compiled
def exponents(terms: Any, x: Array, others: Array) -> Array:
    """u between features x (n, F) and `others` in lanes."""
    count = len(terms.factors)
    u = rows_of(len(x) * len(others) * count).reshape(len(x), len(others), count, WIDTH)
    squares, starts, links, w = rows_of(len(terms.left)), terms.starts, terms.links, terms.w
    for i in range(len(x)):
        for b in range(len(others)):
            _differences(terms, x[i], others[b], squares)
            squares *= squares
            for t in range(count):
                total = zero()
                for k in range(starts[t], starts[t + 1]):
                    total = total + w[k] * load(squares, links[k])
                store(u, (i * len(others) + b) * count + t, -0.5 * total)
    return u


@compiled
def _slopes(terms: Any, t: int, a: Any, b: Any, ta: Array, tb: Array, delta: Array, du: Array, dv: Array) -> None:
    """The derivatives of u_t along the row's directions, and along the column's."""
    for c in range(a.bounds[terms.rows[t]], a.bounds[terms.rows[t] + 1]):
        store(du, a.reached[c], zero())
    for e in range(b.bounds[terms.columns[t]], b.bounds[terms.columns[t] + 1]):
        store(dv, b.reached[e], zero())
    for k in range(terms.starts[t], terms.starts[t + 1]):
        m = terms.links[k]
        g = terms.w[k] * load(delta, m)
        for c in range(a.starts[terms.left[m]], a.starts[terms.left[m] + 1]):
            add(du, a.slots[c], g * -ta[c])
        for e in range(b.starts[terms.right[m]], b.starts[terms.right[m] + 1]):
            add(dv, b.slots[e], g * load(tb, e))


@compiled
def assemble(terms: Any, a: Any, b: Any, f: tuple[Array, Array, Array]) -> Array:
    """The tile, with its columns padded to whole lanes."""
    blocks, count, size = len(b.x), len(terms.factors), len(terms.left)
    values = np.empty((a.n, a.p, b.p, blocks * WIDTH))
    out, delta, sums, du, dv = rows_of(a.p * b.p), rows_of(size), rows_of(size), rows_of(a.p), rows_of(b.p)
    for pair in range(a.n * blocks):
        i, block = divmod(pair, blocks)
        ta, tb = a.slopes[i], b.slopes[block]
        _differences(terms, a.x[i], b.x[block], delta)
        out[:], sums[:] = 0.0, 0.0
        for t in range(count):
            here, factor = pair * count + t, terms.factors[t]
            add(out, 0, factor * load(f[0], here))
            first = factor * load(f[1], here)
            for k in range(terms.starts[t], terms.starts[t + 1]):
                add(sums, terms.links[k], terms.w[k] * first)
            if a.p > 1 and b.p > 1:
                _slopes(terms, t, a, b, ta, tb, delta, du, dv)
                second = factor * load(f[2], here)
                low, high = b.bounds[terms.columns[t]], b.bounds[terms.columns[t] + 1]
                for c in range(a.bounds[terms.rows[t]], a.bounds[terms.rows[t] + 1]):
                    row, along = a.reached[c] * b.p, second * load(du, a.reached[c])
                    for e in range(low, high):
                        slot = b.reached[e]
                        add(out, row + slot, along * load(dv, slot))
        for m in range(size):
            total = load(sums, m)
            g, low, high = total * load(delta, m), b.starts[terms.right[m]], b.starts[terms.right[m] + 1]
            for e in range(low, high):
                add(out, b.slots[e], g * load(tb, e))
            for c in range(a.starts[terms.left[m]], a.starts[terms.left[m] + 1]):
                row, along = a.slots[c] * b.p, total * ta[c]
                add(out, row, g * -ta[c])
                for e in range(low, high):
                    add(out, row + b.slots[e], along * load(tb, e))
        for k in range(len(out)):
            store(values, (i * len(out) + k) * blocks + block, load(out, k))
    return values


@compiled
def reverse(terms: Any, a: Any, b: Any, f: Array, weights: Array, scales: int) -> tuple[Array, Array, Array]:
    """Given padded `weights` on the tile: those on f, f' and f''; on log w, summed by owner; and on the rows."""
    blocks, count, size = len(b.x), len(terms.factors), len(terms.left)
    on_f, on_w, inputs = np.zeros((3, a.n, blocks, count, WIDTH)), rows_of(scales), np.zeros(a.x.shape)
    given, delta, on_delta = rows_of(a.p * b.p), rows_of(size), rows_of(size)
    on_slopes, on_sums, stride = rows_of(size), rows_of(size), a.n * blocks * count
    du, dv, on_du, on_dv = rows_of(a.p), rows_of(b.p), rows_of(a.p), rows_of(b.p)
    mixed_too = a.p > 1 and b.p > 1
    for pair in range(a.n * blocks):
        i, block = divmod(pair, blocks)
        ta, tb = a.slopes[i], b.slopes[block]
        _differences(terms, a.x[i], b.x[block], delta)
        for k in range(len(given)):
            store(given, k, load(weights, (i * len(given) + k) * blocks + block))
        for m in range(size):
            slopes, mixed, low, high = zero(), zero(), b.starts[terms.right[m]], b.starts[terms.right[m] + 1]
            for e in range(low, high):
                slopes = slopes + load(given, b.slots[e]) * load(tb, e)
            for c in range(a.starts[terms.left[m]], a.starts[terms.left[m] + 1]):
                row, along = a.slots[c] * b.p, zero()
                for e in range(low, high):
                    along = along + load(given, row + b.slots[e]) * load(tb, e)
                slopes, mixed = slopes - load(given, row) * ta[c], mixed + along * ta[c]
            store(on_slopes, m, slopes)
            store(on_sums, m, mixed + slopes * load(delta, m))
            store(on_delta, m, zero())
        for t in range(count):
            here, factor = pair * count + t, terms.factors[t]
            h0, h1, h2 = factor * load(given, 0), zero(), zero()
            for k in range(terms.starts[t], terms.starts[t + 1]):
                h1 = h1 + terms.w[k] * load(on_sums, terms.links[k])
            if mixed_too:
                _slopes(terms, t, a, b, ta, tb, delta, du, dv)
            low, high = b.bounds[terms.columns[t]], b.bounds[terms.columns[t] + 1]
            for e in range(low, high):
                store(on_dv, b.reached[e], zero())
            for c in range(a.bounds[terms.rows[t]], a.bounds[terms.rows[t] + 1]):
                row, along, total = a.reached[c] * b.p, load(du, a.reached[c]), zero()
                for e in range(low, high):
                    slot = b.reached[e]
                    weight = load(given, row + slot)
                    total = total + weight * load(dv, slot)
                    add(on_dv, slot, weight * along)
                store(on_du, a.reached[c], total)
                h2 = h2 + total * along
            h1, h2 = factor * h1, factor * h2
            store(on_f, here, h0)
            store(on_f, stride + here, h1)
            store(on_f, 2 * stride + here, h2)
            first, second = load(f, stride + here), load(f, 2 * stride + here)
            on_u = h0 * first + h1 * second + h2 * load(f, 3 * stride + here)
            first, second = factor * first, factor * second
            for k in range(terms.starts[t], terms.starts[t + 1]):
                m, on_row, on_column = terms.links[k], zero(), zero()
                for c in range(a.starts[terms.left[m]], a.starts[terms.left[m] + 1]):
                    on_row = on_row + load(on_du, a.slots[c]) * ta[c]
                for e in range(b.starts[terms.right[m]], b.starts[terms.right[m] + 1]):
                    on_column = on_column + load(on_dv, b.slots[e]) * load(tb, e)
                d, on_g = load(delta, m), second * (on_column - on_row)
                add(on_w, terms.owners[k], terms.w[k] * (d * (on_g - 0.5 * d * on_u) + first * load(on_sums, m)))
                add(on_delta, m, terms.w[k] * (on_g - d * on_u + first * load(on_slopes, m)))
        for m in range(size):
            inputs[i, terms.left[m]] += on_delta[m].sum()
    return on_f, on_w.sum(axis=1), inputs


# These run at every step of a trajectory. Numba reads a plain tuple of arguments faster than a named one.


@compiled
def sum_forward(terms: Any, x: Array, centres: Array, directions: Array) -> tuple[Array, Array]:
    """u and s of `fragment_sums`, each (blocks, terms, WIDTH)."""
    _, _, starts, links, _, left, right, w, factors = terms
    count, products = len(factors), rows_of(2 * len(left))
    u = rows_of(len(centres) * count).reshape(len(centres), count, WIDTH)
    s = rows_of(len(centres) * count).reshape(u.shape)
    for b in range(len(centres)):
        centre, direction = centres[b], directions[b]
        for m in range(len(left)):
            delta = x[left[m]] - load(centre, right[m])
            store(products, 2 * m, -0.5 * delta * delta)
            store(products, 2 * m + 1, delta * load(direction, right[m]))
        for t in range(count):
            exponent, slope = zero(), zero()
            for k in range(starts[t], starts[t + 1]):
                exponent = exponent + w[k] * load(products, 2 * links[k])
                slope = slope + w[k] * load(products, 2 * links[k] + 1)
            store(u, b * count + t, exponent)
            store(s, b * count + t, slope)
    return u, s


@compiled
def sum_value(factors: Array, weights: Array, s: Array, f: Array, slope: Array) -> float:
    """The sum of `fragment_sums`, from the radial function and its `slope`."""
    count, total = len(factors), rows_of(1)
    for b in range(len(weights)):
        weight, part = load(weights, b), zero()
        for t in range(count):
            here = b * count + t
            part = part + factors[t] * (weight * load(f, here) + load(s, here) * load(slope, here))
        add(total, 0, part)
    return total.sum()


@compiled
def sum_back(
    terms: Any, x: Array, centres: Array, weights: Array, directions: Array, s: Array, f: Any, gradient: Array
) -> None:
    """Add the gradient of that sum to `gradient`."""
    _, _, starts, links, _, left, right, w, factors = terms
    count, on_products, totals = len(factors), rows_of(2 * len(left)), rows_of(len(x))
    for b in range(len(centres)):
        centre, direction, weight = centres[b], directions[b], load(weights, b)
        for t in range(count):
            here = b * count + t
            slope, on_s = factors[t] * load(s, here), factors[t] * load(f[1], here)
            on_u = weight * on_s + slope * load(f[2], here)
            for k in range(starts[t], starts[t + 1]):
                add(on_products, 2 * links[k], w[k] * on_u)
                add(on_products, 2 * links[k] + 1, w[k] * on_s)
        for m in range(len(left)):
            along = load(direction, right[m]) * load(on_products, 2 * m + 1)
            add(totals, left[m], along - (x[left[m]] - load(centre, right[m])) * load(on_products, 2 * m))
            store(on_products, 2 * m, zero())
            store(on_products, 2 * m + 1, zero())
    gradient += totals.sum(axis=1)
