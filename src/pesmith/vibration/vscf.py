"""The vibrational self-consistent field: the best product of one function (a modal) for each mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError
from pesmith.vibration.operators import Operator

_SPACING = 0.25


@dataclass(frozen=True, eq=False)
class Grid:
    """The sine discrete variable representation between walls at `low` and `high`."""

    low: float
    high: float

    @cached_property
    def points(self) -> Array:
        return np.linspace(self.low, self.high, max(34, round((self.high - self.low) / _SPACING)))[1:-1]

    @property
    def spacing(self) -> float:
        return float(self.points[1] - self.points[0])

    def functions(self, q: Array) -> Array:
        """(len(q), n) the basis functions at any coordinates; zero beyond the walls."""
        return self._sines(np.clip(q, self.low, self.high)) @ self._sines(self.points).T * np.sqrt(self.spacing)

    def matrices(self, degree: int) -> Array:
        """(degree + 5, n, n) indexed by factor: the powers of q from the front, the derivatives from the back."""
        powers = self.points ** np.arange(degree + 1)[:, None]
        return np.concatenate([powers[:, :, None] * np.eye(len(self.points)), self._derivatives])

    def _sines(self, q: Array) -> Array:
        width = self.high - self.low
        return np.sqrt(2 / width) * np.sin(np.outer(q - self.low, np.arange(1, len(self.points) + 1)) * np.pi / width)

    @cached_property
    def _derivatives(self) -> Array:
        """DD, DQ, QD and D."""
        width, j = self.high - self.low, np.arange(1, len(self.points) + 1)
        i, turn = j[:, None], self._sines(self.points) * np.sqrt(self.spacing)
        d = turn @ ((i + j) % 2 * 4 * i * j / (width * (i**2 - j**2 + (i == j)))) @ turn.T
        mixed, half = d * (self.points[:, None] + self.points) / 2, np.eye(len(j)) / 2
        return np.array([-(turn * (j * np.pi / width) ** 2) @ turn.T, mixed + half, mixed - half, d])


@dataclass(frozen=True, eq=False)
class Vscf:
    """For each mode its grid, its modals (n, n) as columns on that grid, and their energies. `energy` is <H>."""

    energy: float
    grids: tuple[Grid, ...]
    modals: tuple[Array, ...]
    modal_energies: tuple[Array, ...]

    def functions(self, mode: int, q: Array) -> Array:
        """(len(q), n) the modals of one mode at any coordinates."""
        return self.grids[mode].functions(q) @ self.modals[mode]

    def density(self, mode: int, q: Array, states: int = 1) -> Array:
        """The mean probability density of the lowest `states` modals."""
        return np.square(self.functions(mode, q)[:, :states]).mean(axis=1)


def solve_vscf(hamiltonian: Operator, ranges: Array, occupation: Sequence[int] | Indices | None = None) -> Vscf:
    """Within (M, 2) `ranges`, for the state with `occupation` quanta in each mode; by default the ground state."""
    size, factors = hamiltonian.modes, hamiltonian.factors
    occupied = np.zeros(size, dtype=np.intp) if occupation is None else occupation
    grids = tuple(Grid(*ends) for ends in ranges.tolist())
    matrices = [grid.matrices(int(factors.max(initial=0))) for grid in grids]
    kinds = len(matrices[0])
    # Each term's few factors, as places in the table of their mean values; place 0 holds a 1.
    involved = np.argsort(factors == 0, axis=1, kind="stable")[:, : hamiltonian.order]
    places = involved * kinds + np.take_along_axis(factors, involved, 1).astype(np.intp) % kinds
    terms = [np.flatnonzero(column) for column in factors.T]
    others = [np.where(involved[t] == mode, 0, places[t]).T for mode, t in enumerate(terms)]
    means = np.zeros((size, kinds))
    means[:, 0] = 1.0
    modals, energies, last = [np.empty(0)] * size, [np.empty(0)] * size, np.inf
    for _ in range(300):
        for mode, t in enumerate(terms):
            strengths = hamiltonian.coefficients[t] * means.ravel()[others[mode]].prod(axis=0)
            field = np.bincount(factors[t, mode] % kinds, strengths, kinds)
            energies[mode], vectors = np.linalg.eigh(np.tensordot(field, matrices[mode], 1))
            # The outermost lobe is positive, so that like Hamiltonians have like modals.
            lobe = np.argmax(abs(vectors[::-1]) > 0.2 * abs(vectors).max(axis=0), axis=0)
            modals[mode] = vectors * np.sign(vectors[-1 - lobe, np.arange(len(lobe))])
            means[mode] = matrices[mode] @ modals[mode][:, occupied[mode]] @ modals[mode][:, occupied[mode]]
        energy = float(hamiltonian.coefficients @ means.ravel()[places].prod(axis=1))
        if abs(energy - last) < 1e-7 + 1e-12 * abs(energy):
            return Vscf(energy, grids, tuple(modals), tuple(energies))
        last = energy
    raise ComputationError(
        "The self-consistent field does not settle: the modes are too strongly coupled. "
        "Freeze the softest with --freeze."
    )
