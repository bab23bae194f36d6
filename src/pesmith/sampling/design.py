"""Choosing the next geometries from a surface's covariance alone, before any of their energies is known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pesmith.arrays import Array, Indices
from pesmith.molecule.modes import Modes
from pesmith.vibration.response import level_variances, linear_response, sobol
from pesmith.vibration.result import Spectrum
from pesmith.vibration.targets import Targets

_PROBES = 2048


@dataclass(frozen=True)
class Probe:
    """To first order, a change δV of the surface moves the levels by `weights` (L, n) @ δV(`positions`)."""

    positions: Array
    weights: Array

    def std(self, covariance: Array) -> Array:
        return np.sqrt(np.maximum(level_variances(self.weights, covariance), 0.0))


def gaussian(count: int, size: int, seed: int) -> Array:
    """Quasi-random points of the harmonic ground state's density, in dimensionless coordinates."""
    return ndtri(sobol(count, size, seed).clip(1e-9)) / np.sqrt(2)


def harmonic_probe(modes: Modes, seed: int) -> Probe:
    """One quantum in mode k multiplies the ground state's density by 2 q_k²."""
    q = gaussian(_PROBES // 2, len(modes), seed)
    q = np.concatenate([q, -q])
    excited = q.T**2 / np.square(q).sum(axis=0)[:, None]
    return Probe(modes.geometries(q), excited - 1 / len(q))


def spectrum_probe(found: Spectrum, states: int | None, seed: int) -> Probe:
    """From the wavefunctions themselves, with their resonances."""
    assert found.modes is not None
    modes = found.modes[[k for k, fundamental in enumerate(found.fundamentals) if not fundamental.frozen]]
    importance = Targets.of(modes.frequencies, states).importance(found.solution.states)
    response = linear_response(found.solution.wavefunctions, importance, _PROBES, seed)
    return Probe(modes.geometries(response.points), response.weights[importance >= 1])


def choose(covariance: Array, weights: Array, block: int, count: int, enough: float = 0.0, fewest: int = 1) -> Indices:
    """Greedily, the `count` candidates whose results would most lower the variance of the levels.

    `covariance` is between the columns of `weights` and then the candidates, `block` values each. Once `fewest` are
    chosen it stops if every level's standard deviation would be under `enough`.
    """
    n = weights.shape[1]
    cross, own = weights @ covariance[:n, n:], covariance[n:, n:]
    variances = level_variances(weights, covariance[:n, :n])
    size = len(own) // block
    blocks = np.einsum("icie->ice", own.reshape(size, block, size, block)).copy()
    # What rounding and the labels' noise hide cannot be learned.
    floor = (1e-7 * np.median(own.diagonal()) + 1e-14) * np.eye(block)
    factors: Array = np.empty((0, len(own)))
    chosen: list[int] = []
    while len(chosen) < min(count, size) and (len(chosen) < fewest or variances.max() > enough**2):
        values, vectors = np.linalg.eigh(blocks + floor)
        roots = vectors / np.sqrt(np.maximum(values, floor[0, 0]))[:, None]
        gains = np.square(np.einsum("lic,ice->lie", cross.reshape(len(cross), size, block), roots)).sum(axis=2)
        # The worst levels count most, since they decide when to stop.
        scores = np.maximum(variances, 0.0) @ gains
        scores[chosen] = -np.inf
        chosen.append(best := int(scores.argmax()))
        slots = slice(best * block, (best + 1) * block)
        new = roots[best].T @ (own[slots] - factors[:, slots].T @ factors)
        cross, variances = cross - cross[:, slots] @ roots[best] @ new, variances - gains[:, best]
        blocks -= np.einsum("kic,kie->ice", *[new.reshape(block, size, block)] * 2)
        factors = np.vstack([factors, new])
    return np.array(chosen)


def most_uncertain(covariance: Array, count: int) -> Indices:
    """Greedily, the points with the largest variance once those before them are known."""
    from scipy.linalg import lapack

    return lapack.dpstrf(covariance, tol=0.0)[1][:count].astype(np.intp) - 1
