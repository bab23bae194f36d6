"""Training data for dynamics: run trajectories on the surface so far, and compute the frames it is least sure of."""

import logging

import numpy as np
from ase import units

from pesmith.arrays import Array
from pesmith.molecule.modes import atomic_masses, normal_modes
from pesmith.sampling import design
from pesmith.sampling.learner import Learner
from pesmith.sampling.reference import guess_hessian
from pesmith.surface.base import Surface

log = logging.getLogger(__name__)

_WALKERS, _LOOKS, _STRIDE = 12, 25, 20
_STEP = 0.5 * units.fs
_FRICTION = 0.01 / units.fs


def explore(surface: Surface, starts: Array, masses: Array, temperature: float, rng: np.random.Generator) -> Array:
    """Frames of Langevin (BAOAB) trajectories. A walker starts again where the error bar is several kT."""
    thermal, inertia = units.kB * temperature, masses[:, None]
    x, damping = starts.copy(), np.exp(-_FRICTION * _STEP)
    v, frames = np.sqrt(thermal / inertia) * rng.standard_normal(x.shape), []
    for _ in range(_LOOKS):
        for _ in range(_STRIDE):
            v += _STEP * np.clip(surface.predict(x, std=False).forces, -30.0, 30.0) / inertia
            x += _STEP / 2 * v
            v = damping * v + np.sqrt((1 - damping**2) * thermal / inertia) * rng.standard_normal(x.shape)
            x += _STEP / 2 * v
        std = surface.predict(x, forces=False).energy_std
        # Frames far beyond that are not thermal, and would waste a calculation.
        frames.append(x[std < 0.1 + 10 * thermal])
        lost = std > 0.03 + 3 * thermal
        x[lost], v[lost] = starts[lost], (np.sqrt(thermal / inertia) * rng.standard_normal(x.shape))[lost]
    return np.concatenate(frames)


def sample_thermal(learner: Learner, start: Array, temperature: float, points: int) -> None:
    numbers = learner.labeller.numbers
    masses = atomic_masses(numbers)
    modes = normal_modes(start, guess_hessian(numbers, start), masses)
    widths = np.sqrt(2 * units.kB * temperature / (np.maximum(modes.frequencies, 200.0) * units.invcm))

    def harmonic(count: int) -> Array:
        return modes.geometries(widths * design.gaussian(count, len(modes), learner.seed + learner.calls))

    def uncertain(count: int) -> Array:
        assert learner.surface is not None and learner.model is not None
        rng = np.random.default_rng([learner.seed, learner.calls])
        cool = learner.data.positions[np.argsort(np.array(learner.data.energies))[: max(3, 3 * len(learner) // 4)]]
        if len(frames := explore(learner.model, rng.choice(cool, _WALKERS), masses, temperature, rng)) < count:
            return harmonic(count)
        if (covariance := learner.surface.covariance(learner.surface.arrange(frames)[0])) is None:
            return frames[np.argsort(-learner.surface.predict(frames, forces=False).energy_std)[:count]]
        return frames[design.most_uncertain(covariance, count)]

    first = 10 if learner.forces else 5 * len(modes)
    while (left := points - learner.calls) > 0:
        count = min(max(5, learner.calls // 2), _WALKERS * _LOOKS // 3)
        learner.add(learner.planned(lambda n=count: uncertain(n) if learner.calls else harmonic(first))[:left])  # type: ignore[misc]
        learner.refit()
        log.info("Thermal sampling: %d of %d points", learner.calls, points)
