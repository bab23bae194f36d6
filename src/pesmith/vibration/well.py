"""One minimum of a surface, seen along its normal modes, and the checks that it can be treated alone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from pesmith import units
from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError
from pesmith.molecule.modes import Modes, normal_modes
from pesmith.surface.base import Surface
from pesmith.surface.learned import LearnedSurface

WAVENUMBER = units.energy("cm-1")

_LONGEST = 0.1  # Å, of an atom in one step of the optimisation
_FORCE = 5e-4  # eV/Å, or 1e-5 hartree/bohr
_SOFTEST = 10.0  # cm-1
_STRIDE = 0.3  # in q, of the search for other wells
_NEAR = 5.0  # in q; the density of a fundamental is 1e-9 of its peak there
_SPLITTING = 2.0  # cm-1
_CURVED = 4.0  # quanta gained by relaxing at q = 2; acetylene's bend gains 1.5, and methanol's torsion 8


@dataclass(frozen=True, eq=False)
class Well:
    """`modes` are those that move, and `labels` their numbers among all modes, from 1. `zero` is in eV."""

    surface: Surface
    modes: Modes
    labels: Indices
    zero: float

    def energy(self, q: Array) -> Array:
        """(n,) in cm-1 above the minimum. Refuses a hole within reach of the lowest states."""
        energies = self._evaluate(q, False)[0]
        if (holes := (energies < -2.0) & (np.linalg.norm(q, axis=1) < _NEAR)).any():
            deepest = np.where(holes, energies, 0).argmin()
            place = ", ".join(f"q{k} = {x:.1f}" for k, x in zip(self.labels, q[deepest], strict=True) if abs(x) > 0.3)
            raise ComputationError(
                f"The surface has a hole, or a deeper well, {-energies[deepest]:.0f} cm-1 below this minimum at "
                f"{place}. Add training data there, begin in the other well with --start, or --freeze those modes."
            )
        return energies

    def dipole(self, q: Array) -> Array:
        """(n, 3) in e Å."""
        dipoles = self.surface.dipoles(self.modes.geometries(q))
        assert dipoles is not None
        return dipoles

    def is_outside(self, q: Array) -> np.ndarray:
        return self.surface.is_outside(self.modes.geometries(q), self.energy(q) * WAVENUMBER + self.zero)

    def require_alone(self) -> None:
        """Refuse a well that leaks: one whose fundamentals would tunnel through a barrier, or pass over it.

        Each mode is pushed both ways while the others relax, since straight lines miss the barriers of torsions.
        The splitting is estimated as (ω/π) exp(-2S), with S the WKB action up to the top. A path that bends far
        from its straight line is refused too: no expansion in these coordinates converges along it.
        """
        omega, size = self.modes.frequencies, len(self.modes)
        one_sided = self.modes.flips.min(axis=0) < 0
        mode, sign = np.array([(k, s) for k in range(size) for s in (1, -1)[: 2 - one_sided[k]]]).T
        q: Array = np.zeros((len(mode), size))
        top, action = np.zeros((2, len(mode)))
        for distance in np.arange(_STRIDE, 12.0, _STRIDE):
            pushed = np.where(np.arange(size) == mode[:, None], (sign * distance)[:, None], q)
            relaxed, heights = self._relax(pushed, mode)
            q, length = relaxed, np.sqrt(np.square(relaxed - q) @ (1 / omega))
            # A squeezed bond buckles, and the path then belongs to the bend.
            leading, top = omega[(q**2 / omega).argmax(axis=1)], np.maximum(top, heights)
            action += length * np.sqrt(2 * np.maximum(top - 1.5 * leading, 0))
            going = leading / np.pi * np.exp(-2 * action) > _SPLITTING
            if (over := going & (heights < top - 1.0)).any():
                raise self._leak(top[over].min(), q[over][[top[over].argmin()]])
            if np.isclose(distance, 7 * _STRIDE):
                self._require_straight(sign[:, None] * distance * np.eye(size)[mode], heights, mode)
            if not going.any():
                return
            mode, sign, q, top, action = (values[going] for values in (mode, sign, q, top, action))
        raise self._leak(top[0], q[:1])

    def _require_straight(self, q: Array, relaxed: Array, mode: Indices) -> None:
        gains = (self._evaluate(q, False)[0] - relaxed) / self.modes.frequencies[mode]
        if len(curved := np.unique(mode[gains > _CURVED])):
            raise ComputationError(
                f"Mode {self.labels[curved[0]]} ({self.modes.frequencies[curved[0]]:.0f} cm-1) is a torsion or another "
                "wide, curved motion, which straight-line normal coordinates cannot describe. Hold it still with "
                f"--freeze {','.join(map(str, self.labels[curved]))} to get the other modes."
            )

    def _leak(self, barrier: float, q: Array) -> ComputationError:
        mode = (q[0] ** 2 / self.modes.frequencies).argmax()
        label, geometry = self.labels[mode], self.modes.geometries(q)
        unsure = self.surface.is_outside(geometry, self.surface.evaluate(geometry, False)[0])[0]
        return ComputationError(
            f"Mode {label} ({self.modes.frequencies[mode]:.0f} cm-1) leads over a barrier of only {barrier:.0f} cm-1. "
            "One well cannot describe an inversion, a torsion or a transfer like this. "
            f"Hold it still with --freeze {label} to get the other modes."
            + " The barrier lies outside the data, so it may instead be a hole that more data would mend."
            * int(unsure)
        )

    def _evaluate(self, q: Array, forces: bool) -> tuple[Array, Array | None]:
        energies, pulls = self.surface.evaluate(self.modes.geometries(q), forces)
        if not np.isfinite(energies).all():
            raise ComputationError("The surface is not finite at some geometries that the vibrations reach.")
        return (energies - self.zero) / WAVENUMBER, pulls

    def _relax(self, q: Array, held: Indices) -> tuple[Array, Array]:
        """Each of (n, M) points, minimised over all modes but its `held` one; and its energy."""
        steps = (np.arange(q.shape[1]) != held[:, None]) * np.sqrt(1000.0 / self.modes.frequencies)

        def total(x: Array) -> tuple[float, Array]:
            energies, forces = self._evaluate(q + steps * x.reshape(q.shape), True)
            assert forces is not None
            slopes = -np.tensordot(forces, self.modes.displacements, ((1, 2), (1, 2))) / WAVENUMBER
            return energies.sum() / 1000.0, (steps * slopes).ravel() / 1000.0

        options = {"maxiter": 15, "gtol": 0.02}
        found = minimize(
            total, np.zeros(q.size), jac=True, method="L-BFGS-B", bounds=[(-2, 2)] * q.size, options=options
        )
        relaxed = q + steps * found.x.reshape(q.shape)
        return relaxed, self._evaluate(relaxed, False)[0]


def without_walls(surface: Surface) -> Surface:
    """The learned function alone. A wall guards trajectories, but would shift levels by more than their error bars."""
    if not isinstance(surface, LearnedSurface):
        return surface
    if (baseline := surface.baseline) is not None and baseline.surface is not None:
        baseline = replace(baseline, surface=without_walls(baseline.surface))
    return replace(surface, wall=None, baseline=baseline)


def find_minimum(surface: Surface, start: Array, masses: Array) -> tuple[Modes, float]:
    """The modes and the energy, in eV, at the minimum below (N, 3) `start`. Newton's method, which leaves saddles."""
    positions, force = start - masses @ start / masses.sum(), np.inf
    for _ in range(300):
        (energy,), forces = surface.evaluate(positions[None], True)
        assert forces is not None
        force, before = abs(forces).max(), force
        modes = normal_modes(positions, surface.second_derivatives(positions[None])[0], masses)
        along = np.tensordot(modes.displacements, forces[0], 2) / WAVENUMBER / abs(modes.frequencies)
        along += np.where(along < 0, -0.5, 0.5) * (modes.frequencies < -_SOFTEST)
        step = np.tensordot(along, modes.displacements, 1)
        if (length := np.linalg.norm(step, axis=1).max()) < 1e-7:
            break
        trials = modes.positions + step * min(1.0, _LONGEST / length) * 0.5 ** np.arange(5)[:, None, None]
        energies = surface.evaluate(trials, False)[0]
        # So near the minimum, rounding hides the fall in energy, and the force is the better guide.
        by_energy = length > 1e-3 and energies.min() < energy
        stalled = force >= before and (force < _FORCE or length > 1e-3)
        if (stalled and not by_energy) or (length < 1e-5 and force < _FORCE / 100):
            break
        positions = trials[energies.argmin() if by_energy else 0]
    if surface.is_outside(modes.positions[None], np.array([energy]))[0]:
        raise ComputationError(
            "The optimisation ended outside the training data, in a hole or at a minimum that they do not cover. "
            "Add data round the minimum, or give another geometry with --start."
        )
    if not force < _FORCE:
        raise ComputationError(
            f"No minimum was found: forces of {force:.2g} eV/Å remain. The surface may be rough; fit it "
            "to more data, or give another geometry with --start."
        )
    return modes, float(energy)
