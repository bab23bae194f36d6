"""The minimum and its normal modes, from single points; and a guess at the modes from none."""

import logging

import numpy as np
from ase.data import covalent_radii

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError
from pesmith.molecule.modes import Modes, involutions, normal_modes
from pesmith.sampling.labeller import Labeller
from pesmith.sampling.level import Level

log = logging.getLogger(__name__)

_STEP = 0.004  # Å, of a finite difference
_LONGEST = 0.15  # Å, of an optimisation step
_FORCE = 2e-4  # eV/Å


def guess_hessian(numbers: Indices, positions: Array) -> Array:
    """Springs between near atoms, and a weak one on every atom for the bends, in eV/Å²."""
    vectors = positions[:, None] - positions
    r = np.linalg.norm(vectors, axis=2) + np.eye(len(numbers))
    radii = covalent_radii[numbers]
    stiffness = 32.0 * np.minimum(((radii[:, None] + radii) / r) ** 5, 3.0) / r**2
    blocks = -stiffness[:, :, None, None] * vectors[..., None] * vectors[..., None, :]
    np.einsum("aaij->aij", blocks)[:] = 2.5 * np.eye(3) - blocks.sum(axis=1)
    return blocks.transpose(0, 2, 1, 3).reshape(positions.size, positions.size)


def symmetrise(positions: Array, masses: Array, hessian: Array) -> tuple[Array, Array]:
    """Make a nearly symmetric geometry and its Hessian exactly so, so that equivalent points coincide."""
    x = positions - masses @ positions / masses.sum()
    operations = involutions(x, masses)
    for _ in range(40):
        for k, (matrix, images) in enumerate(operations):
            # The old matrix decides what a planar or linear geometry leaves open.
            left, _, right = np.linalg.svd(x.T @ x[images] + 1e-5 * matrix)
            operations[k] = (turn := left @ right), images
            x = (x + (x @ turn)[images.argsort()]) / 2
            whole = np.kron(np.eye(len(x))[images], turn)
            hessian = (hessian + whole.T @ hessian @ whole) / 2
    return x, hessian


def _energies(labeller: Labeller, level: Level, positions: Array, forces: bool) -> tuple[Array, Array | None]:
    found = labeller.label(level, positions, forces, is_sample=False)
    assert found.energies is not None
    if np.isnan(found.energies).any():
        raise ComputationError(f"A calculation at {level.key} failed near the given geometry. `pesmith show` says why.")
    return found.energies, found.forces


def _directions(x: Array, hessian: Array) -> Array:
    """(M, 3N) orthonormal internal directions. Being adapted to the symmetry, many of their points are equivalent."""
    return normal_modes(x, hessian, np.ones(len(x))).vectors.reshape(-1, x.size)


def _gradient(labeller: Labeller, level: Level, x: Array, directions: Array, forces: bool) -> Array:
    if forces:
        return -np.asarray(_energies(labeller, level, x[None], True)[1]).ravel()
    steps = 0.25 * _STEP * directions.reshape(-1, *x.shape)
    ahead, behind = np.split(_energies(labeller, level, np.concatenate([x + steps, x - steps]), False)[0], 2)
    return (ahead - behind) / (0.5 * _STEP) @ directions


def _hessian(labeller: Labeller, level: Level, x: Array, directions: Array, forces: bool) -> Array:
    steps = _STEP * directions.reshape(-1, *x.shape)
    if forces:
        ahead, behind = np.split(
            np.asarray(_energies(labeller, level, np.concatenate([x + steps, x - steps]), True)[1]), 2
        )
        inner = (behind - ahead).reshape(len(steps), -1) @ directions.T / (2 * _STEP)
    else:
        i, j = np.triu_indices(len(steps))
        both = steps[i] + steps[j]
        energies = _energies(labeller, level, np.concatenate([x[None], x + both, x - both]), False)[0]
        inner = np.zeros((len(steps),) * 2)
        inner[i, j] = inner[j, i] = (energies[1:] - energies[0]).reshape(2, -1).sum(axis=0) / _STEP**2
        inner = (inner - (inner.diagonal()[:, None] + inner.diagonal()) / 4) / 2
    return directions.T @ (inner + inner.T) @ directions / 2


def find_reference(labeller: Labeller, level: Level, start: Array, masses: Array, forces: bool) -> Modes:
    """BFGS from `start`, then a Hessian by central differences: of gradients if `forces`, or else of energies."""
    guess = guess_hessian(labeller.numbers, start)
    x, hessian = symmetrise(start, masses, guess)
    step, last = np.zeros(x.size), np.zeros(x.size)
    for iteration in range(200):
        directions = _directions(x, guess_hessian(labeller.numbers, x))
        gradient = directions.T @ (directions @ _gradient(labeller, level, x, directions, forces))
        log.info("Optimising the geometry: step %d, largest force %.1e eV/Å", iteration, abs(gradient).max())
        if abs(gradient).max() < _FORCE:
            break
        if step @ (change := gradient - last) > 0:
            image = hessian @ step
            hessian = hessian + np.outer(change, change) / (step @ change) - np.outer(image, image) / (step @ image)
        step = -directions.T @ np.linalg.solve(directions @ hessian @ directions.T, directions @ gradient)
        step *= min(1.0, _LONGEST / abs(step).max())
        x, last = x + step.reshape(x.shape), gradient
    else:
        raise ComputationError("The geometry did not converge in 200 steps. Start nearer to a minimum.")
    x, guess = symmetrise(x, masses, guess_hessian(labeller.numbers, x))
    modes = normal_modes(*symmetrise(x, masses, _hessian(labeller, level, x, _directions(x, guess), forces)), masses)
    if modes.frequencies[0] < 20.0:
        raise ComputationError(
            f"The optimised geometry is a saddle point or is flat: its lowest frequency is {modes.frequencies[0]:.0f} "
            "cm-1, where a minus means imaginary. Start from a geometry with less symmetry, nearer to a minimum."
        )
    return modes
