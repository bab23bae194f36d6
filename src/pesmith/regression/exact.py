"""Exact Gaussian process regression, with leave-one-out cross-validation in closed form."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.matrices import Columns, by_batch, prior_variance, square
from pesmith.linalg.cholesky import Cholesky, factorise_with_jitter, symmetric
from pesmith.linalg.threads import threads_for
from pesmith.records import stored
from pesmith.regression.expansion import Expansion
from pesmith.regression.likelihood import Solution, factorise, solve
from pesmith.regression.model import HeldOut, ProcessSpread, curve_sizes, observe
from pesmith.regression.process import Observations, Process

log = logging.getLogger(__name__)

_BATCH = 1 << 23  # elements of a cross-covariance matrix held at once


@stored("exact-variance")
@dataclass(frozen=True, eq=False)
class Variance:
    """The variance of the function, given the observations at `jets`.

    var = σ² (k(x, x) - |v|² + (1 - basis·v)² / |basis|²), with v = L⁻¹ k(X, x). The last term is the
    uncertainty of a fitted mean; `basis` is None for a given one. `factor` is L, packed. The first
    observation is eliminated by hand, as it was from L, so that the kernel's constant part cancels exactly.
    """

    process: Process
    jets: Array
    factor: Array
    basis: Array | None
    first_scatter: float = 1.0

    @cached_property
    def _solver(self) -> tuple[float, Columns, Cholesky, Array]:
        """The kernel's constant, the rest of it, L, and the first row of the matrix of that rest."""
        level, rest = self.process.kernel.split()
        columns = Columns.of(rest, self.jets)
        first = np.array(columns.matrix(self.jets[:1, :1]))[0]
        first[0] += self.process.noise[0] * self.first_scatter
        return level, columns, Cholesky.unpack(self.factor), first

    def __call__(self, x: Array) -> Array:
        """(n,) at features x (n, d)."""
        return self._scale * np.maximum(by_batch(self._unexplained, x, _BATCH // self.jets[:, :, 0].size), 0.0)

    def _unexplained(self, x: Array) -> Array:
        a, b, v, of_mean = self._explained(x[:, None])
        prior = prior_variance(self._solver[1].kernel, x[:, None])[:, 0] - 2.0 * a * b
        return prior - np.einsum("ki,ki->i", v, v) + of_mean**2

    def covariance(self, x: Array) -> Array:
        """(n, n) between the function's values at features x (n, d)."""
        a, b, v, of_mean = self._explained(x[:, None])
        prior = symmetric(square(self._solver[1].kernel, x[:, None]).matrix(x[:, None], upper=True))
        prior -= np.vstack([a, b, v, -of_mean]).T @ np.vstack([b, a, v, of_mean])
        return self._scale * np.asarray(prior)

    @property
    def noise(self) -> float:
        """The variance of the noise on a value."""
        return self._scale * self.process.noise[0]

    @property
    def _scale(self) -> float:
        return self.process.variance or 1.0

    def _explained(self, jets: Array) -> tuple[Array, Array, Array, Array]:
        """The `elimination` vectors at `jets`; v, with its first row zeroed; and the term of the mean."""
        level, columns, factor, first = self._solver
        is_value = np.arange(len(first)) % columns.p == 0
        a, b, leading, v = factor.extend(columns.matrix(jets), 1.0, first, is_value, level)
        if self.basis is None:
            return a, b, v, np.zeros(len(jets))
        unexplained = 1.0 - self.basis[0] * leading - np.einsum("k,ki->i", self.basis, v)
        return a, b, v, unexplained / np.linalg.norm(self.basis)


@dataclass(frozen=True)
class Posterior:
    """A fitted process. `jitter` is what had to be added to the noise, in the same measure.

    The iterative solver does not find the likelihood.
    """

    mean: Expansion
    variance: ProcessSpread
    log_likelihood: float | None
    jitter: float
    held_out: HeldOut | None


def condition(
    process: Process, data: Observations, cross_validate: bool = False, variance_rows: int | None = None
) -> Posterior:
    """Condition `process` on `data`, with one N by N matrix in memory.

    With `variance_rows`, the variance takes only that many leading observations into account, which bounds
    its size and cost and can only overstate it. Shuffle the data first; the learning curve needs that too.
    """
    rows, p = data.targets.size, data.slots
    kept = len(data) if variance_rows is None else min(len(data), max(1, variance_rows // p))
    with threads_for(rows):
        log.info("Solving for %d observations", rows)
        workspace, given = np.empty((rows, rows)), process
        factor, jitter = factorise_with_jitter(
            lambda jitter: factorise(given.observed_kernel, data, given.noisier(jitter).noise_rows(data), workspace),
            least=max(3.0 * min(given.noise[:p]), 1e-17 * prior_variance(given.kernel, data.jets[:1, :1]).item()),
        )
        process = given.noisier(jitter)
        solution = solve(process, data, factor)
        alpha = factor.back_substitute(solution.residual).reshape(-1, p)
        variance = Variance(
            replace(process, mean=solution.mean, variance=solution.variance),
            data.jets[:kept].copy(),
            factor.pack(kept * p),
            solution.basis[: kept * p].copy() if process.mean is None else None,
            1.0 if data.scatter is None else float(data.scatter[0]),
        )
        held_out = _hold_out(factor, solution, alpha, variance) if cross_validate else None
    mean = Expansion.of(process.kernel.split()[1], data.jets, alpha, 0.0)
    if held_out is not None and process.slack:
        # The surface's slopes are those of the values: they lack the smooth error that the labels have.
        error = Expansion.of(mean.kernel, data.jets, process.slack * alpha * (np.arange(p) > 0), 0.0)
        held_out.errors[:, 1:] -= observe(error, data.jets)[:, 1:]
    # The mean plus the kernel's constant times Σα, which summing α would give with too few digits.
    few = slice(32)
    offsets = data.targets[few, 0] - process.noise_rows(data[few])[::p] * alpha[few, 0]
    offsets -= mean.evaluate(data.jets[few, 0])[0]
    mean = replace(mean, offset=float(offsets.mean()))
    return Posterior(mean, variance, solution.log_likelihood, jitter, held_out)


def _hold_out(factor: Cholesky, solution: Solution, alpha: Array, variance: Variance) -> HeldOut:
    """Uses up `factor`. The variances are those that `variance` would give, had it not seen the point."""
    n, p = alpha.shape
    log.info("Cross-validating over %d points", n)
    on_host = Cholesky(np.asarray(factor.lower))
    curve = _learning_curve(on_host, solution, p)
    kept = len(variance.jets)
    # A row of L, past the kept columns, holds what the kept observations leave unexplained.
    later = [np.square(on_host.lower[i * p, kept * p : i * p + 1]).sum() for i in range(kept, min(n, kept + 2000))]
    covariances = left_out_covariances(factor, None if variance.basis is None else solution.basis, p)
    own = left_out_covariances(Cholesky.unpack(variance.factor), variance.basis, p) if later else covariances
    variances = np.concatenate([own[:, 0, 0], later, np.full(n - kept - len(later), np.nan)])
    return HeldOut(-np.einsum("ice,ie->ic", covariances, alpha), solution.variance * variances, curve)


def left_out_covariances(factor: Cholesky, basis: Array | None, p: int) -> Array:
    """(n, p, p) Q_bb⁻¹, with Q = R⁻¹ less its part along a fitted mean. Uses up `factor`.

    Leaving out point b gives errors -Q_bb⁻¹ α_b with this covariance: Rasmussen and Williams, Gaussian
    Processes for Machine Learning, Eq. 5.12, for blocks.
    """
    if basis is None:
        return np.linalg.inv(factor.into_inverse_blocks(p))
    along_mean = factor.back_substitute(basis).reshape(-1, p) / np.linalg.norm(basis)
    return np.linalg.inv(factor.into_inverse_blocks(p) - along_mean[:, :, None] * along_mean[:, None, :])


def _learning_curve(factor: Cholesky, solution: Solution, p: int) -> Array:
    """The leading block of L is the factor for the leading points, so smaller fits cost nothing more."""
    n = len(solution.residual) // p
    sizes = curve_sizes(n)
    most = sizes[-1]
    tested = factor.lower[most * p :: p]
    # Column j of L only counts from row j on.
    tested = np.where(np.arange(n * p) <= np.arange(most * p, n * p, p)[:, None], tested, 0.0)
    curve = []
    for size in sizes:
        residual, basis = solution.residual, solution.basis
        shift = basis[: size * p] @ residual[: size * p] / (basis[: size * p] @ basis[: size * p])
        errors = np.einsum("ij,j->i", tested[:, size * p :], (residual - shift * basis)[size * p :])
        curve.append((size, np.sqrt(np.mean(errors**2))))
    return np.array(curve)
