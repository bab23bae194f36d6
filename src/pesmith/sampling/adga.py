"""The adaptive density-guided approach (Sparta, Toffoli and Christiansen, Theor. Chem. Acc. 123, 413, 2009).

Each cut is covered by boxes. A box is halved while the integral over it of the bar potential, weighted by the VSCF
density, still changes from one fit to the next. A mode's range grows while density lies beyond it.
"""

import logging
from collections.abc import Callable
from itertools import combinations, product
from math import comb

import numpy as np

from pesmith import units
from pesmith.arrays import Array
from pesmith.errors import ComputationError
from pesmith.molecule.modes import Modes
from pesmith.vibration.expansion import Cut, fit_bar
from pesmith.vibration.operators import ForceField, Operator
from pesmith.vibration.vscf import solve_vscf

log = logging.getLogger(__name__)

RELATIVE, ABSOLUTE = 1e-2, 1e-6 * units.energy("hartree") / units.energy("cm-1")
_BEYOND = 1e-3  # of the density
_MODALS = 4
_FIRST_END, _GROWTH, _FARTHEST = np.sqrt(5.0), 1.25, 12.0
_DEGREES = {1: 12, 2: 10}  # and 8 for more modes
_ITERATIONS, _MOST_POINTS = 60, 500_000


class Adga:
    """`energy` gives cm-1, or NaN for a failed point, at (n, M) dimensionless coordinates."""

    def __init__(self, energy: Callable[[Array], Array], modes: Modes) -> None:
        self.energy, self.modes = energy, modes
        self.ends = np.tile([-_FIRST_END, _FIRST_END], (len(modes), 1))
        self.boxes: dict[Cut, Array] = {}  # (b, k, 2)
        self.values: dict[Cut, dict[tuple[float, ...], float]] = {}
        self.fits: dict[Cut, Operator] = {}

    def run(self, coupling: int) -> ForceField:
        for order in range(1, min(coupling, len(self.modes)) + 1):
            for cut in combinations(range(len(self.modes)), order):
                self.boxes[cut] = self._orthants(cut)
            for iteration in range(_ITERATIONS):
                log.info("ADGA, %d-mode cuts: pass %d, %d points", order, iteration + 1, self.count)
                if not self._pass():
                    break
            else:
                raise ComputationError(f"ADGA did not converge in {_ITERATIONS} passes. The energies may be noisy.")
        return self._field()

    @property
    def count(self) -> int:
        return sum(map(len, self.values.values()))

    def _field(self) -> ForceField:
        return ForceField(self.modes.frequencies, Operator.sum(list(self.fits.values())))

    def _orthants(self, cut: Cut, given: dict[int, tuple[float, float]] | None = None) -> Array:
        halves = {m: [(self.ends[m, 0], 0.0), (0.0, self.ends[m, 1])] for m in cut}
        return np.array(list(product(*([given[m]] if given and m in given else halves[m] for m in cut))))

    def _pass(self) -> bool:
        """Whether anything was refined."""
        self._fill()
        before, self.fits = self.fits, {cut: self._fit(cut) for cut in self.boxes}
        field = solve_vscf(self._field().hamiltonian(), _GROWTH * self.ends)
        axes = [np.linspace(low, high, 801) for low, high in _GROWTH * self.ends]
        moments = []
        for mode, q in enumerate(axes):
            integrand = field.density(mode, q, _MODALS)[:, None] * np.vander(q, _DEGREES[1] + 1, True)
            moments.append((np.cumsum(integrand, axis=0) - integrand / 2) * (q[1] - q[0]))

        def integrals(cut: Cut, fit: Operator) -> Array:
            terms = np.tile(fit.coefficients, (len(self.boxes[cut]), 1))
            for mode, edges in zip(cut, self.boxes[cut].transpose(1, 0, 2), strict=True):
                ends = np.array([np.interp(edges, axes[mode], column) for column in moments[mode].T])
                terms *= (ends[:, :, 1] - ends[:, :, 0]).T[:, fit.factors[:, mode]]
            return terms.sum(axis=1)

        refined = False
        for cut, boxes in self.boxes.items():
            failing = np.ones(len(boxes), dtype=bool)
            if cut in before:
                new = integrals(cut, self.fits[cut])
                failing = np.abs(new - integrals(cut, before[cut])) > np.maximum(RELATIVE * np.abs(new), ABSOLUTE)
            self.boxes[cut], refined = (
                np.concatenate([boxes[~failing], _halved(boxes[failing])]),
                refined or bool(failing.any()),
            )
        for mode, (q, cumulative) in enumerate(zip(axes, moments, strict=True)):
            inside = np.interp(self.ends[mode], q, cumulative[:, 0])
            beyond = np.array([inside[0], cumulative[-1, 0] - inside[1]])
            # Mirror-image sides must not part company over rounding.
            for side in np.flatnonzero(beyond.round(9) > _BEYOND).tolist():
                self._grow(mode, side)
                refined = True
        return refined

    def _grow(self, mode: int, side: int) -> None:
        old = self.ends[mode, side]
        if abs(old) * _GROWTH > _FARTHEST:
            raise ComputationError(f"The density of mode {mode + 1} is not confined: there is no single well along it.")
        self.ends[mode, side] = old * _GROWTH
        low, high = sorted((old, old * _GROWTH))
        for cut in [cut for cut in self.boxes if mode in cut]:
            self.boxes[cut] = np.concatenate([self.boxes[cut], self._orthants(cut, {mode: (low, high)})])

    def _fill(self) -> None:
        """Compute every corner of every box, with its projections on the lower cuts."""
        wanted: dict[tuple[Cut, tuple[float, ...]], None] = {}
        for cut, boxes in self.boxes.items():
            for corner in {corner for box in boxes.tolist() for corner in product(*box) if all(corner)}:
                for places in _subsets(len(cut)):
                    wanted[tuple(cut[i] for i in places), tuple(corner[i] for i in places)] = None
        missing = sorted((cut, point) for cut, point in wanted if point not in self.values.get(cut, {}))
        if self.count + len(missing) > _MOST_POINTS:
            raise ComputationError(f"ADGA wants more than {_MOST_POINTS:,} points. Lower --coupling.")
        q = np.zeros((len(missing), len(self.modes)))
        for row, (cut, point) in zip(q, missing, strict=True):
            row[list(cut)] = point
        for (cut, point), value in zip(missing, self.energy(q) if missing else (), strict=True):
            self.values.setdefault(cut, {})[point] = value

    def _fit(self, cut: Cut) -> Operator:
        k, points = len(cut), list(self.values[cut])
        bars = np.zeros(len(points))
        for places in _subsets(k):
            lower = self.values[tuple(cut[i] for i in places)]
            bars += (-1) ** (k - len(places)) * np.array([lower[tuple(p[i] for i in places)] for p in points])
        if not (known := np.isfinite(bars)).any():
            raise ComputationError(f"Every calculation failed on the cut of modes {[m + 1 for m in cut]}.")
        degree = max(d for d in range(k, max(k, _DEGREES.get(k, 8)) + 1) if d == k or comb(d, k) <= known.sum())
        return fit_bar(cut, np.array(points)[known], bars[known, None], degree, self.modes.flips)[0]


def _subsets(size: int) -> list[tuple[int, ...]]:
    return [places for k in range(size + 1) for places in combinations(range(size), k)]


def _halved(boxes: Array) -> Array:
    for axis in range(boxes.shape[1]):
        lower, upper = boxes.copy(), boxes.copy()
        lower[:, axis, 1] = upper[:, axis, 0] = boxes[:, axis].mean(axis=1)
        boxes = np.concatenate([lower, upper])
    return boxes
