"""Bonds, angles and dihedrals: their values and slopes, and the choice of a Z-matrix.

A coordinate is a kind and a chain of two to four atoms. With unit vectors e1, e2, e3 along the chain, angles
a and b at its inner atoms and dihedral t, the kinds are

    r, angle, dihedral     in Å and radians
    cos                    cos a = -e1.e2
    twist_cos              sin a sin b cos t = (e1.e2)(e2.e3) - e1.e3
    twist_sin              sin a sin b sin t = e1.(e2 x e3)

The last three stay smooth where atoms line up, which an angle and a dihedral do not.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.molecule.bonds import spanning_tree

Coordinate = tuple[str, tuple[int, ...]]

CHIRAL = ("dihedral", "twist_sin")  # the kinds whose sign a reflection changes

_BENT = np.sin(np.radians(20))  # an angle that comes nearer than this to 0 or 180 degrees counts as straight
_ENDS = 8  # atoms tried as the far end of each dihedral
_TINY = 1e-24  # keeps slopes finite where an angle that was bent in the data is exactly straight


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(-1, keepdims=True)


def _links(chains: Array) -> tuple[Array, Array]:
    """The lengths (m - 1, ..., 1) and unit vectors (m - 1, ..., 3) of the links in (..., m, 3) chains."""
    vectors = np.moveaxis(np.diff(chains, axis=-2), -2, 0)
    lengths = np.sqrt(_dot(vectors, vectors))
    return lengths, vectors / lengths


def _sine(e: Array) -> Array:
    normal = np.cross(e[0], e[1])
    return np.sqrt(_dot(normal, normal) + _TINY)


def _twist(e: Array) -> tuple[Array, Array]:
    return _dot(e[0], e[1]) * _dot(e[1], e[2]) - _dot(e[0], e[2]), _dot(e[0], np.cross(e[1], e[2]))


def values(kind: str, chains: Array) -> Array:
    """The coordinate of each of (..., m, 3) chains of atoms, of shape (...)."""
    lengths, e = _links(chains)
    if kind == "r":
        return lengths[0, ..., 0]
    if kind in ("angle", "cos"):
        cosine = -_dot(e[0], e[1])
        return (cosine if kind == "cos" else np.arctan2(_sine(e), cosine))[..., 0]
    x, y = _twist(e)
    return (np.arctan2(y, x) if kind == "dihedral" else x if kind == "twist_cos" else y)[..., 0]


def slopes(kind: str, chains: Array) -> Array:
    """The gradient of `values` with respect to each atom, (..., m, 3). Analytic in complex `chains` too."""
    lengths, e = _links(chains)
    if kind == "r":
        by_link = e
    else:
        by_unit = _unit_slopes(kind, e)
        by_link = (by_unit - e * _dot(e, by_unit)) / lengths
    return np.moveaxis(-np.diff(by_link, axis=0, prepend=0, append=0), 0, -2)


def _unit_slopes(kind: str, e: Array) -> Array:
    """The gradient with respect to each unit vector, but for a part along that vector."""
    if kind in ("angle", "cos"):
        return -e[::-1] if kind == "cos" else e[::-1] / _sine(e)
    a, b = _dot(e[0], e[1]), _dot(e[1], e[2])
    dx = np.stack([b * e[1] - e[2], b * e[0] + a * e[2], a * e[1] - e[0]])
    dy = np.cross(e[[1, 2, 0]], e[[2, 0, 1]])
    if kind != "dihedral":
        return dx if kind == "twist_cos" else dy
    x, y = _twist(e)
    return (x * dy - y * dx) / (x**2 + y**2 + _TINY)


def z_matrix(numbers: Indices, positions: Array, permutations: Indices) -> list[Coordinate]:
    """Coordinates that fix the shape of (n, N, 3) frames, and are smooth at them and their permuted images.

    Each atom is placed by a bond, an angle and a dihedral to atoms before it: 3N - 6 in all. An angle that
    comes within 20 degrees of straight gives way to its cosine, and its dihedral to the two twists. If every
    earlier atom can lie on the dihedral's axis, as in a linear molecule, twists to up to three are kept.
    """

    @cache
    def clearance(*chain: int) -> float:
        """The smallest sine that an angle has in any frame and image."""
        images = np.unique(permutations[:, chain], axis=0)
        return min(float(_sine(_links(positions[:, image])[1]).min()) for image in images)

    # Heavy atoms come first, so that the coordinates follow the backbone.
    tree = spanning_tree(numbers, positions)
    neighbours = [sorted(np.flatnonzero(row).tolist(), key=lambda a: -numbers[a]) for row in tree]
    order = _placing_order(neighbours, clearance)
    coordinates: list[Coordinate] = []
    for count, atom in enumerate(order[1:], 1):
        placed = order[:count]
        parent = next(a for a in placed if tree[atom, a])
        coordinates.append(("r", (atom, parent)))
        if count == 1:
            continue
        pivots = [a for a in placed if tree[parent, a]]
        pivot = next((a for a in pivots if clearance(atom, parent, a) > _BENT), pivots[0])
        axis = (atom, parent, pivot)
        bent = clearance(*axis) > _BENT
        coordinates.append(("angle" if bent else "cos", axis))
        # Measuring from a sibling leaves one soft torsion about each bond, and the others stiff.
        ends = sorted((a for a in placed if a not in axis), key=lambda a: (~tree[parent, a], ~tree[pivot, a]))
        off_axis = {a: max(clearance(parent, pivot, a), clearance(pivot, parent, a)) for a in ends[:_ENDS]}
        clear = [a for a in off_axis if off_axis[a] > _BENT]
        if bent and clear:
            coordinates.append(("dihedral", (*axis, clear[0])))
        else:
            ends = clear[:1] or sorted(off_axis, key=off_axis.__getitem__, reverse=True)[:3]
            coordinates += [(kind, (*axis, a)) for a in ends for kind in ("twist_cos", "twist_sin")]
    return coordinates


def _placing_order(neighbours: list[list[int]], clearance: Callable[..., float]) -> list[int]:
    """The atoms of a tree, breadth first from a bent angle if there is one, to give later atoms a plane."""
    centres = sorted(range(len(neighbours)), key=lambda a: -len(neighbours[a]))
    corners = ([c, a, b] for c in centres for a, b in combinations(neighbours[c], 2) if clearance(a, c, b) > _BENT)
    order = next(corners, centres[:1])
    for atom in order:
        order += [a for a in neighbours[atom] if a not in order]
    return order
