"""Atomic local frames (ALF): a molecule as one of its atoms sees it.

A frame is three atoms, counted from 0: the origin, one on the x axis and one in the xy plane; a diatomic
has the first two. The 3N - 6 features are the distances to those two and the angle between them, then the
distance, polar angle and azimuth of every other atom in order. They are in bohr and radians.
"""

import numpy as np
from ase.data import atomic_masses_common, chemical_symbols, covalent_radii

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, choose, name_frames

Frame = tuple[int, ...]

BOHR = 0.529177210903  # Å; ichor's value, which is newer than ASE's
RULES = ("sequence", "priority")

# ichor's radius (Å) and most bonds for each element. Others take ASE's radius and have no limit.
_BONDING = {
    1: (0.37, 1),
    6: (0.77, 4),
    7: (0.75, 5),
    8: (0.73, 6),
    9: (0.71, 7),
    15: (1.06, 5),
    16: (1.02, 6),
    17: (0.99, 7),
}
_TINY = 1e-24  # keeps slopes finite for an atom exactly on the z axis


def choose_frames(numbers: Indices, positions: Array, rule: str = "sequence") -> list[Frame]:
    """A frame for each atom of one geometry (N, 3), in Å, by ichor's `sequence` or `priority` rule."""
    rule, count = choose("frame rule", rule, RULES), len(numbers)
    if count < 2:
        raise DataError("A local frame needs at least two atoms.")
    if count == 2:
        return [(0, 1), (1, 0)]
    if rule == "sequence":
        return [(0, 1, 2), *((i, i - 1, i + 1) for i in range(1, count - 1)), (count - 1, count - 3, count - 2)]
    bonds, masses = _bonds(numbers, positions), atomic_masses_common[numbers]

    def best(atom: int, *taken: int) -> int | None:
        candidates = np.setdiff1d(np.flatnonzero(bonds[atom]), taken)
        return _heaviest(candidates, bonds, masses) if len(candidates) else None

    frames: list[Frame] = []
    for atom in range(count):
        axis = best(atom)
        plane = None if axis is None else best(atom, axis) if bonds[atom].sum() > 1 else best(axis, atom)
        if axis is None or plane is None:
            raise DataError(
                f"Atom {chemical_symbols[numbers[atom]]}{atom + 1} is not joined to two others, so the "
                "priority rule gives it no frame. Use the sequence rule."
            )
        frames.append((atom, axis, plane))
    return frames


def _bonds(numbers: Indices, positions: Array) -> Indices:
    radii, limits = np.transpose([_BONDING.get(z, (covalent_radii[z], len(numbers))) for z in numbers])
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    bonds = (distances < 1.25 * (radii[:, None] + radii)) & ~np.eye(len(numbers), dtype=bool)
    for atom, limit in enumerate(limits.astype(int)):
        partners = np.flatnonzero(bonds[atom])
        longest = partners[np.argsort(distances[atom, partners], kind="stable")[limit:]]
        bonds[atom, longest] = bonds[longest, atom] = False
    return bonds.astype(np.intp)


def _heaviest(candidates: Indices, bonds: Indices, masses: Array) -> int:
    """The first candidate to lead alone in the mass within 0, 1, 2, ... bonds of it; else the first leader.

    An atom counts once for each path that reaches it in its own shell.
    """
    shells = np.eye(len(masses))[candidates]
    reached = shells.copy()
    while True:
        scores = (reached @ masses).round(6)
        leaders = candidates[scores == scores.max()]
        shells = (shells @ bonds) * (reached == 0)
        if len(leaders) == 1 or not shells.any():
            return int(leaders[0])
        reached += shells


def _local(positions: Array, frame: Frame) -> tuple[list[int], Array, Array]:
    """The other atoms in the features' order, their (n, N - 1, 3) places in the frame, and its (n, 3, 3) axes."""
    others = [*frame[1:], *(atom for atom in range(positions.shape[1]) if atom not in frame)]
    offsets = (positions[:, others] - positions[:, frame[:1]]) / BOHR
    normal = np.cross(offsets[:, 0], offsets[:, 1])
    lengths, area = np.linalg.norm(offsets[:, :2], axis=2), np.linalg.norm(normal, axis=1)
    if (straight := area <= 1e-9 * lengths.prod(axis=1)).any():
        raise DataError(
            f"Atoms {', '.join(str(atom + 1) for atom in frame)} (counted from 1) lie on a line in "
            f"{name_frames(np.flatnonzero(straight))}, so they define no local frame. Bend or drop those."
        )
    x, z = offsets[:, 0] / lengths[:, :1], normal / area[:, None]
    axes = np.stack([x, np.cross(z, x), z], axis=1)
    return others, offsets @ axes.transpose(0, 2, 1), axes


def _kept(atoms: int) -> Indices:
    """Which of the other atoms' spherical coordinates are features. The angle is the second atom's azimuth."""
    return np.array([0, 3, 5, *range(6, 3 * (atoms - 1))])


def features(positions: Array, frame: Frame) -> Array:
    """(n, 3N - 6) features of geometries (n, N, 3) in Å; (n, 1) for a diatomic."""
    if positions.shape[1] == 2:
        return np.linalg.norm(positions[:, :1] - positions[:, 1:], axis=2) / BOHR
    x, y, z = _local(positions, frame)[1].transpose(2, 0, 1)
    flat = np.hypot(x, y)
    spherical = np.stack([np.hypot(flat, z), np.arctan2(flat, z), np.arctan2(y, x)], axis=2)
    return spherical.reshape(len(positions), -1)[:, _kept(positions.shape[1])]


def pull_back(positions: Array, frame: Frame, slopes: Array) -> Array:
    """(n, N, 3) the gradient, per Å, of a function whose gradient by the features is `slopes` (n, d)."""
    n, atoms, _ = positions.shape
    if atoms == 2:
        bonds = positions - positions[:, ::-1]
        return slopes[:, :, None] * bonds / np.linalg.norm(bonds, axis=2, keepdims=True) / BOHR
    others, local, axes = _local(positions, frame)
    spherical = np.zeros((n, 3 * (atoms - 1)))
    spherical[:, _kept(atoms)] = slopes
    on_r, on_polar, on_azimuth = spherical.reshape(n, -1, 3).transpose(2, 0, 1)
    x, y, z = local.transpose(2, 0, 1)
    flat, r = np.sqrt(x**2 + y**2 + _TINY), np.linalg.norm(local, axis=2)
    outward, around = on_r / r + on_polar * z / (flat * r**2), on_azimuth / flat**2
    upward = on_r * z / r - on_polar * flat / r**2
    pull = np.stack([outward * x - around * y, outward * y + around * x, upward], axis=2)
    # Moving the two atoms that define the frame also turns it, against the torque of all the rest.
    torque = np.cross(local, pull).sum(axis=1)
    roll = torque[:, 0] / y[:, 1]
    pull[:, 0, 1] -= torque[:, 2] / x[:, 0]
    pull[:, 0, 2] += (torque[:, 1] + roll * x[:, 1]) / x[:, 0]
    pull[:, 1, 2] -= roll
    gradient = np.zeros_like(positions)
    gradient[:, others] = pull @ axes / BOHR
    gradient[:, frame[0]] = -gradient.sum(axis=1)
    return gradient
