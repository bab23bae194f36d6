"""A dipole surface that turns, reflects and permutes with the molecule.

    μ(x) = Σ_a q_a(x) (x_a - c) + Q c

c is the centroid and Q the total charge. Each q_a is a Gaussian process in the logarithms of the distances, and an
exchange of like atoms exchanges their q. Only μ is observed, so the kernel between two frames is a 3 by 3 block.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import PesmithWarning
from pesmith.linalg.cholesky import Cholesky, factorise_with_jitter
from pesmith.linalg.threads import serial_blas
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.descriptors import Distances
from pesmith.molecule.duplicates import match
from pesmith.molecule.symmetry import Symmetry
from pesmith.records import stored

_FEWEST, _TUNING, _MOST = 5, 80, 500  # frames
_CEILING, _KNEE = 1.0, 0.2  # eV an atom, above the lowest frame
_PAIRS = 1_500_000  # of frames, times the order of the group
_LENGTHS = (1.0, 2.5, 6.0, 15.0, 40.0)  # in spreads of the features
_NOISES = 10.0 ** np.arange(-13, 0.5, 0.5)
_CHARGES = np.arange(-4, 5)


@stored("dipole-surface")
@dataclass(frozen=True, eq=False)
class DipoleSurface:
    """`centres` (m, F) are the features of every image of the training frames, and `weights` (m, N) their charges.

    `error` is the RMS length of the leave-one-out error, in e Å, weighted towards low energies.
    """

    descriptor: Distances
    length: float
    centres: Array
    weights: Array
    charge: int
    error: float

    def __call__(self, positions: Array) -> Array:
        """(n, 3) in e Å, about the origin, at (n, N, 3) positions in Å."""
        x, step = self.descriptor.features(positions), 1 + 200_000 // len(self.centres)
        charges = [_kernel(x[i : i + step], self.centres, self.length) @ self.weights for i in range(0, len(x), step)]
        return np.einsum("na,nax->nx", np.concatenate(charges), _arms(positions)) + self.charge * positions.mean(axis=1)


def fit_dipoles(training: Dataset, symmetry: Symmetry, seed: int) -> DipoleSurface | None:
    """None if the data have no dipoles; or, with a warning, if those they have cannot be learned."""
    if training.dipoles is None:
        return None
    known = np.flatnonzero((np.abs(training.dipoles) < 1e6).all(axis=1))
    if len(known) < _FEWEST or not training.dipoles[known].any():
        _warn(f"The dipoles were not learned: they are all zero, or fewer than {_FEWEST} frames have one.")
        return None
    most = min(_MOST, int(np.sqrt(_PAIRS / len(symmetry.permutations))))
    heights = np.zeros(len(training)) if training.energies is None else training.energies - training.energies.min()
    heights = heights / len(training.numbers)
    chosen = _choose(training, heights, known, most, seed)
    # High frames are hard to fit and matter little, so they get more noise. `trust` scales their rows.
    trust = 1 / (1 + (np.minimum(heights[chosen], _CEILING) / _KNEE) ** 4)
    positions, dipoles = training.positions[chosen], training.dipoles[chosen]
    descriptor = Distances("log", training.numbers, symmetry.permutations)
    with serial_blas():
        length, noise, charge = _tune(descriptor, positions[:_TUNING], dipoles[:_TUNING], trust[:_TUNING])
        targets = dipoles - charge * positions.mean(axis=1)
        matrix = _matrix(descriptor, positions, length, trust)
        identity = np.eye(len(matrix))
        factor, _ = factorise_with_jitter(lambda jitter: Cholesky.of(matrix + (noise + jitter) * identity), noise)
        alpha = factor.back_substitute(factor.whiten((trust[:, None] * targets).ravel())).reshape(-1, 3)
        errors = np.linalg.solve(factor.into_inverse_blocks(3), alpha[:, :, None])
    error, sizes = float(np.linalg.norm(errors) / np.linalg.norm(trust)), np.linalg.norm(targets, axis=1)
    size = float(np.sqrt(np.mean(sizes**2)))
    if not error < 0.4 * size:
        _warn(
            f"The dipoles were not learned: the held-out error is {error:.2g} e Å, against dipoles of {size:.2g} e Å. "
            "Check that each is in the axes of its positions; some programs reorient the molecule."
        )
        return None
    if error > 0.3 * sizes.std():
        _warn(f"The held-out error of the dipoles, {error:.2g} e Å, is near their spread: intensities will be rough.")
    charges = np.einsum("nax,nx->na", _arms(positions), trust[:, None] * alpha)
    centres = np.concatenate([descriptor.features(positions[:, p]) for p in symmetry.permutations])
    weights = np.concatenate([charges[:, p] for p in symmetry.permutations])
    return DipoleSurface(descriptor, length, centres, weights, charge, error)


def _choose(training: Dataset, heights: Array, known: Indices, most: int, seed: int) -> Indices:
    """Distinct frames, in random order, from where a spectrum needs them: a grid's corners lie 100 eV up."""
    low = known[heights[known] <= max(_CEILING, np.sort(heights[known])[:_TUNING][-1])]
    # A draw without replacement, with Boltzmann weights.
    rng = np.random.default_rng(seed)
    drawn = low[np.argsort(heights[low] / _KNEE - rng.gumbel(size=len(low)))[: 4 * most]]
    first = np.unique(match(training[drawn], training[drawn]).index, return_index=True)[1]
    return rng.permutation(drawn[np.sort(first)[:most]])


def _warn(message: str) -> None:
    warnings.warn(message, PesmithWarning, stacklevel=3)


def _arms(positions: Array) -> Array:
    return positions - positions.mean(axis=1, keepdims=True)


def _kernel(x: Array, y: Array, length: float) -> Array:
    from scipy.spatial.distance import cdist  # slow to import, and a prediction of energies has no use for it

    return 1.0 / np.square(1.0 + cdist(x, y, "sqeuclidean") / length**2)


def _matrix(descriptor: Distances, positions: Array, length: float, trust: Array) -> Array:
    """(3n, 3n): the sum over exchanges p of k(x, p x') Σ_a r_a r'_pa, with each frame's r times its trust."""
    n, x = len(positions), descriptor.features(positions)
    arms = (trust[:, None, None] * _arms(positions)).transpose(0, 2, 1).reshape(3 * n, -1)
    matrix = np.zeros((n, 3, 3 * n))
    for p, columns in zip(descriptor.permutations, descriptor.columns, strict=True):
        scalars = np.repeat(_kernel(x, x[:, columns], length), 3, axis=1)
        matrix += (arms @ arms[:, p].T).reshape(matrix.shape) * scalars[:, None]
    return matrix.reshape(3 * n, 3 * n)


def _tune(descriptor: Distances, positions: Array, dipoles: Array, trust: Array) -> tuple[float, float, int]:
    """The length scale, noise and total charge of greatest likelihood, with the signal variance profiled out."""
    spread = max(float(np.linalg.norm(descriptor.features(positions).std(axis=0))), 1e-3)
    targets = (dipoles.ravel() - _CHARGES[:, None] * positions.mean(axis=1).ravel()) * np.repeat(trust, 3)
    # Symmetry leaves some components no freedom: across a plane, along a mirror's normal, between copies. That these
    # fit exactly tells of the charge alone; counted with the rest, they would drive the noise to zero.
    values, vectors = np.linalg.eigh(_matrix(descriptor, positions, 0.02 * spread, trust))
    free = values > 1e-10 * values.mean()
    leftover = np.square(targets @ vectors[:, ~free]).sum(axis=1) + 1e-10 * np.square(dipoles).sum() + 1e-300
    # Frames that all have one centre say nothing of the charge, so it must earn its place.
    prior = np.count_nonzero(~free) * np.log(leftover) + 0.5 * len(values) * (_CHARGES != 0)
    basis, found = vectors[:, free], []
    for length in spread * np.array(_LENGTHS):
        values, vectors = np.linalg.eigh(basis.T @ _matrix(descriptor, positions, length, trust) @ basis)
        noises = _NOISES * values.mean()
        variances = np.abs(values) + noises[:, None]
        misfit = np.square(targets @ basis @ vectors) @ (1.0 / variances.T)
        costs = len(values) * np.log(misfit + 1e-300) + np.log(variances).sum(axis=1) + prior[:, None]
        charge, noise = np.unravel_index(costs.argmin(), costs.shape)
        found.append((costs.min(), float(length), float(noises[noise]), int(_CHARGES[charge])))
    return min(found)[1:]
