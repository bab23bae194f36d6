"""Static n-mode grids: g[m,n,l] has m, n and l evenly spaced displaced points an axis in its 1-, 2- and 3-mode cuts."""

import re
from itertools import combinations, pairwise
from math import comb

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import InputError

MOST_POINTS = 5_000_000


def parse_grid(name: str, coupling: int | None) -> tuple[int, ...]:
    """The points an axis at each order, from "g8" or "g[16,8,4]". The last count serves any higher order."""
    found = re.fullmatch(r"g?\[?(\d{1,3}(?:,\d{1,3}){0,11})\]?", str(name).lower().replace(" ", ""))
    counts = [int(count) for count in found[1].split(",")] if found else [0]
    if any(count < 2 or count % 2 for count in counts) or any(a % b for a, b in pairwise(counts)):
        raise InputError(
            f"Cannot use the grid {name!r}. Write g8 or g[16,8,4]: even counts, each dividing the one before."
        )
    order = coupling or (len(counts) if len(counts) > 1 else 3)
    return tuple(counts[min(k, len(counts) - 1)] for k in range(min(order, 64)))


def grid_size(modes: int, counts: tuple[int, ...]) -> int:
    return 1 + sum(comb(modes, k) * count**k for k, count in enumerate(counts, 1))


def require_size(modes: int, counts: tuple[int, ...]) -> None:
    if (size := grid_size(modes, counts)) > MOST_POINTS:
        raise InputError(f"This grid has {size:,} points; the limit is {MOST_POINTS:,}. Lower --coupling or --grid.")


def grid_points(modes: int, counts: tuple[int, ...], quanta: int = 10) -> Array:
    """(n, M) dimensionless coordinates, out to the harmonic turning points of the state with `quanta`."""
    require_size(modes, counts)
    parts = [np.zeros((1, modes))]
    for k, count in enumerate(counts[:modes], 1):
        # Fractions first, so that a point has the same bytes in every grid that holds it.
        nodes = np.delete(np.arange(-count // 2, count // 2 + 1), count // 2) / (count // 2) * np.sqrt(2 * quanta + 1)
        product = nodes[np.indices((count,) * k).reshape(k, -1).T]
        for cut in combinations(range(modes), k):
            parts.append(np.zeros((len(product), modes)))
            parts[-1][:, cut] = product
    return np.concatenate(parts)
