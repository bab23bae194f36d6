"""Normal modes from any Hessian, with degenerate modes aligned to the molecule's symmetry."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from ase import units as ase
from ase.data import atomic_masses_common, chemical_symbols
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError

_HBAR = ase._hbar * ase.J * ase.s  # in eV, Å and u
_STRAIGHT = 2e-3  # Å, RMS distance from the axis of a linear molecule
_SYMMETRIC = 1e-3  # Å, between an atom and the image of another
DEGENERATE = 0.5  # cm-1
# Atomic Mass Evaluation values, in u, of the rarer isotopes that spectroscopists use.
_ISOTOPES = {
    "H": (2.014101778, 3.016049281),
    "Li": (6.015122887,),
    "B": (10.01293686,),
    "C": (13.003354835, 14.003241988),
    "N": (15.000108898,),
    "O": (16.999131756, 17.999159612),
    "Si": (28.976494664, 29.97377014),
    "S": (32.971458909, 33.96786701),
    "Cl": (36.96590257,),
    "Br": (80.9162882,),
}


@dataclass(frozen=True, eq=False)
class Modes:
    """M normal modes of N atoms, by rising frequency.

    Attributes
    ----------
    positions : (N, 3) the reference geometry in Å, with its centre of mass at the origin.
    masses : (N,) in u.
    frequencies : (M,) in cm-1; negative for an imaginary one.
    vectors : (M, N, 3) orthonormal, in mass-weighted coordinates.
    flips : (G, M) the signs that symmetry operations give the modes, for those that mix none.
    """

    positions: Array
    masses: Array
    frequencies: Array
    vectors: Array
    flips: Indices

    def __len__(self) -> int:
        return len(self.frequencies)

    def __getitem__(self, kept: Sequence[int] | Indices) -> "Modes":
        """Some of the modes; the others stay at zero."""
        return replace(self, frequencies=self.frequencies[kept], vectors=self.vectors[kept], flips=self.flips[:, kept])

    @property
    def displacements(self) -> Array:
        """(M, N, 3) in Å, for a unit step of each dimensionless coordinate q. The harmonic energy is ω q² / 2."""
        return self.vectors * _HBAR / np.sqrt(np.outer(abs(self.frequencies) * ase.invcm, self.masses))[:, :, None]

    def geometries(self, q: Array) -> Array:
        """(n, N, 3) at (n, M) dimensionless coordinates."""
        return self.positions + np.tensordot(q, self.displacements, 1)

    def rotations(self) -> tuple[Array, Array]:
        """The rotational constants in cm-1, falling, and their axes as rows. A linear molecule has two."""
        moments, axes = _inertia(self.positions, self.masses)
        return _HBAR**2 / (2 * moments * ase.invcm), axes


def atomic_masses(numbers: Indices, isotopes: str | ArrayLike | None = None) -> Array:
    """(N,) in u: the commonest isotopes, but for those named as in "3=D,1=13C,2=17.9992" (atoms count from 1).

    `isotopes` may also be the N masses themselves.
    """
    masses = atomic_masses_common[numbers]
    if isinstance(isotopes, str):
        for item in re.sub(r"\s*=\s*", "=", isotopes).replace(",", " ").split():
            atom, _, name = item.partition("=")
            if not (name and atom.isdecimal() and 1 <= int(atom) <= len(numbers)):
                raise InputError(f"Cannot use the isotope {item!r}. Write 2=D or 1=13C, with atoms 1 to {len(masses)}.")
            masses[int(atom) - 1] = _isotope(int(numbers[int(atom) - 1]), name, item)
    elif isotopes is not None:
        masses = np.asarray(isotopes, dtype=float)
    if masses.shape != (len(numbers),) or not (np.isfinite(masses) & (masses > 0)).all():
        raise InputError(f"The masses must be {len(numbers)} positive numbers, in u.")
    return masses


def _isotope(number: int, name: str, item: str) -> float:
    if re.fullmatch(r"\d+\.\d*", name):
        return float(name)
    symbol = chemical_symbols[number]
    known = {round(mass): mass for mass in (atomic_masses_common[number], *_ISOTOPES.get(symbol, ()))}
    found = re.fullmatch(rf"(\d+)(?:{symbol})?", {"H": "1H", "D": "2H", "T": "3H"}.get(name.upper(), name), re.I)
    if not found or int(found[1]) not in known:
        choices = ", ".join(f"{n}{symbol}" for n in sorted(known))
        raise InputError(f"In {item!r} the atom is {symbol}. Give one of {choices}, or a mass with a decimal point.")
    return float(known[int(found[1])])


def normal_modes(positions: Array, hessian: Array, masses: Array) -> Modes:
    """The 3N - 6 modes (3N - 5 if linear) of a (3N, 3N) Hessian in eV/Å², at (N, 3) positions in Å."""
    positions = positions - masses @ positions / masses.sum()
    roots = np.sqrt(masses)[:, None]
    axes = _inertia(positions, masses)[1]
    rigid = np.array([*(roots * e for e in np.eye(3)), *(roots * np.cross(axis, positions) for axis in axes)])
    basis = np.linalg.svd(rigid.reshape(len(rigid), -1)).Vh[len(rigid) :]
    scales = np.repeat(roots, 3)
    weighted = (hessian + hessian.T) / (2 * np.outer(scales, scales))
    values, vectors = np.linalg.eigh(basis @ weighted @ basis.T)
    vectors = (vectors.T @ basis).reshape(len(values), -1, 3)

    operations = involutions(positions, masses)
    clusters = np.split(np.arange(len(values)), 1 + np.flatnonzero(np.diff(_wavenumbers(values)) > DEGENERATE))
    for operation in operations:
        clusters = [part for cluster in clusters for part in _align(vectors, cluster, operation)]
    flat = vectors.reshape(len(values), -1)
    flat *= np.where(flat @ np.sqrt(1.0 + np.arange(flat.shape[1])) < 0, -1.0, 1.0)[:, None]  # a sign that stays put
    frequencies = _wavenumbers(np.einsum("ki,ij,kj->k", flat, weighted, flat))
    order = np.argsort(frequencies.round(3), kind="stable")
    vectors = flat[order].reshape(vectors.shape)
    characters = np.array([np.ones(len(order)), *(_represent(vectors, op).diagonal() for op in operations)])
    flips = np.unique(np.sign(characters[(abs(characters) > 1 - 1e-6).all(axis=1)]), axis=0).astype(np.intp)
    return Modes(positions, masses, frequencies[order], vectors, flips)


def _wavenumbers(curvatures: Array) -> Array:
    return np.sign(curvatures) * np.sqrt(abs(curvatures)) * _HBAR / ase.invcm


def _inertia(positions: Array, masses: Array) -> tuple[Array, Array]:
    """The principal moments that do not vanish, and their axes as rows."""
    second = np.einsum("a,ai,aj->ij", masses, positions, positions)
    moments, axes = np.linalg.eigh(np.trace(second) * np.eye(3) - second)
    linear = int(moments[0] < masses.min() * len(masses) * _STRAIGHT**2)
    return moments[linear:], axes.T[linear:]


def involutions(positions: Array, masses: Array) -> list[tuple[Array, Indices]]:
    """The mirrors, twofold axes and inversion, each with where it sends the atoms; the most central first."""
    found = []
    for matrix in _candidates(positions, masses, _inertia(positions, masses)[1]):
        gaps = cdist(positions @ matrix, positions) + abs(masses[:, None] - masses)
        if gaps.min(axis=1).max() < _SYMMETRIC and np.allclose(matrix, matrix.T, atol=1e-2):
            found.append((matrix, gaps.argmin(axis=1)))
    commuting = [sum(np.allclose(a @ b, b @ a, atol=1e-2) for b, _ in found) for a, _ in found]
    return [found[i] for i in np.argsort(np.negative(commuting), kind="stable")]


def _candidates(positions: Array, masses: Array, axes: Array) -> Iterator[Array]:
    """Orthogonal matrices that take two chosen atoms to two like them."""
    if len(axes) == 2:
        frame = np.vstack([axes, np.cross(*axes)])
        yield from (frame.T * (2 * np.array(signs) - 1) @ frame for signs in np.ndindex(2, 2, 2))
        return
    areas = np.linalg.norm(np.cross(positions[:, None], positions), axis=2)
    a, b = np.unravel_index(np.argmax(areas > 0.5 * areas.max()), areas.shape)
    source = np.linalg.inv([positions[a], positions[b], np.cross(positions[a], positions[b])])
    for c, d in permutations(range(len(positions)), 2):
        if (masses[c], masses[d]) == (masses[a], masses[b]):
            for hand in (1, -1):
                matrix = source @ [positions[c], positions[d], hand * np.cross(positions[c], positions[d])]
                if abs(matrix @ matrix.T - np.eye(3)).max() < 1e-2:
                    yield matrix


def _represent(vectors: Array, operation: tuple[Array, Indices]) -> Array:
    matrix, images = operation
    return np.einsum("kax,lax->kl", vectors @ matrix, vectors[:, images])


def _align(vectors: Array, cluster: Indices, operation: tuple[Array, Indices]) -> list[Indices]:
    """Turn degenerate `vectors`, in place, into ones that `operation` keeps or reverses; and split them so."""
    signs, turn = np.linalg.eigh(_represent(vectors[cluster], operation))
    if (abs(signs) < 0.99).any() or signs[0] * signs[-1] > 0:
        return [cluster]
    vectors[cluster] = np.tensordot(turn.T, vectors[cluster], 1)
    return [cluster[signs < 0], cluster[signs > 0]]
