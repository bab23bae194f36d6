"""The likelihood of a Gaussian process, and its gradient.

With R = K + noise, r = y - mean, α = R⁻¹ r and signal variance σ², over N observations:

    log L = -rᵀα / 2σ² - log|R| / 2 - N log(2πσ²) / 2
    d log L = Σ_ij W_ij dR_ij / 2,        W = ααᵀ / σ² - R⁻¹

A mean or variance at its optimum adds nothing to the gradient.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels import Kernel
from pesmith.kernels.matrices import square
from pesmith.linalg.cholesky import Cholesky, add_outer, diagonal, symmetric
from pesmith.regression.process import Observations, Process


@dataclass(frozen=True)
class Solution:
    """A process solved on its data. `residual` is L⁻¹ (y - mean) and `basis` is L⁻¹ `is_value`."""

    mean: float
    variance: float
    log_likelihood: float
    residual: Array
    basis: Array


class Evaluation(NamedTuple):
    """The log-likelihood, with its derivatives by the observed kernel's `theta` and by each row's noise.

    A sparse bound may add those by the features of its inducing points.
    """

    value: float
    theta: Array
    noise: Array
    inducing: Array | None = None


def factorise(kernel: Kernel, data: Observations, noise: Array, workspace: Array | None = None) -> Cholesky:
    """The factor of R, for each row's `noise`. `workspace` is an (N, N) array to overwrite."""
    level, rest = kernel.split()
    matrix = square(rest, data.jets).matrix(data.jets, workspace, upper=True)
    diagonal(matrix)[:] += noise
    return Cholesky.of(matrix, level, data.is_value)


def right_sides(process: Process, data: Observations) -> tuple[float, Array]:
    """A first mean, and (N, 2) the targets less that mean beside `is_value`."""
    # Total energies are huge beside their spread, so the offset goes before any product is taken.
    mean = float(data.targets[:, 0].mean()) if process.mean is None else process.mean
    return mean, np.stack([data.targets.ravel() - mean * data.is_value, data.is_value]).T


def solve(process: Process, data: Observations, factor: Cholesky) -> Solution:
    mean, sides = right_sides(process, data)
    residual, basis = factor.whiten(sides).T
    if process.mean is None:
        shift = float(basis @ residual / (basis @ basis))
        mean, residual = mean + shift, residual - shift * basis
    misfit, rows = float(residual @ residual), len(residual)
    variance = max(misfit / rows, 1e-200) if process.variance is None else process.variance
    value = -0.5 * (misfit / variance + factor.log_determinant + rows * np.log(2 * np.pi * variance))
    return Solution(mean, variance, float(value), residual, basis)


def log_likelihood(process: Process, data: Observations, workspace: Array | None = None) -> float:
    factor = factorise(process.observed_kernel, data, process.noise_rows(data), workspace)
    return solve(process, data, factor).log_likelihood


def log_likelihood_gradient(process: Process, data: Observations, workspace: Array | None = None) -> Evaluation:
    factor = factorise(process.observed_kernel, data, process.noise_rows(data), workspace)
    solution = solve(process, data, factor)
    alpha = factor.back_substitute(solution.residual)
    minus_w = factor.into_inverse()
    add_outer(minus_w, -1.0 / solution.variance, alpha)
    return _pass_back(solution.log_likelihood, process, data, minus_w)


def _pass_back(value: float, process: Process, data: Observations, minus_w: Array) -> Evaluation:
    # One triangle stands for both, so its diagonal counts half.
    diagonal(minus_w)[:] *= 0.5
    theta = square(process.observed_kernel, data.jets).gradient(data.jets, minus_w, upper=True).theta
    return Evaluation(value, -theta, -minus_w.diagonal())


def hybrid_gradient(process: Process, data: Observations, weight: float) -> Evaluation:
    """(1 - `weight`) log L - `weight` N log(S / n) / 2, where S sums the squared leave-one-out errors of values.

    With Q = R⁻¹ less its part along a fitted mean, leaving out point b gives the residuals e_b = Q_bb⁻¹ α_b.
    With g_b = e_b0 Q_bb⁻¹[0], dS = 2 Σ_b (Q g_b)ᵀ dR (Q e_b - α).
    """
    n, p = data.targets.shape
    factor = factorise(process.observed_kernel, data, process.noise_rows(data))
    solution = solve(process, data, factor)
    alpha, along_mean = (factor.back_substitute(v) for v in (solution.residual, solution.basis))
    inverse = np.asarray(symmetric(factor.into_inverse()))
    q = inverse - (process.mean is None) * np.outer(along_mean, along_mean) / (solution.basis @ solution.basis)
    covariances = np.linalg.inv(np.einsum("icie->ice", q.reshape(n, p, n, p)))
    e = np.einsum("ice,ie->ic", covariances, alpha.reshape(n, p))
    q_g, q_e = (np.einsum("kic,ic->ki", q.reshape(-1, n, p), v) for v in (e[:, :1] * covariances[:, 0], e))
    squares = float(e[:, 0] @ e[:, 0]) + 1e-300
    half = (weight * n * p / squares) * q_g @ (q_e - alpha[:, None]).T
    minus_w = half + half.T + (1 - weight) * (inverse - np.outer(alpha, alpha) / solution.variance)
    value = (1 - weight) * solution.log_likelihood - 0.5 * weight * n * p * np.log(squares / n)
    return _pass_back(float(value), process, data, minus_w)
