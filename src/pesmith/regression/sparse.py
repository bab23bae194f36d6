"""A Gaussian process seen through inducing points (Titsias, AISTATS 2009), streamed over the data.

With Kuu = L Lᵀ, V = L⁻¹ Kuf, Q = VᵀV and noise Λ, the bound on the log-likelihood is

    F = log N(y | mean, σ² (Q + Λ)) - tr(Λ⁻¹ (K - Q)) / 2

Everything goes through B = I + V Λ⁻¹ Vᵀ = C Cᵀ. Its rows are graded as V's are, so it keeps the digits that the
normal equations, Kuu + Kuf Λ⁻¹ Kfu, would lose.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.base import Tile, Want
from pesmith.kernels.matrices import Columns, by_batch, diagonal_tiles, prior_variance, square
from pesmith.linalg.cholesky import Cholesky, diagonal, factorise_with_jitter, symmetric
from pesmith.linalg.routines import blas
from pesmith.linalg.threads import threads_for
from pesmith.records import stored
from pesmith.regression.exact import Posterior
from pesmith.regression.expansion import Expansion
from pesmith.regression.likelihood import Evaluation
from pesmith.regression.model import HeldOut
from pesmith.regression.process import Observations, Process

log = logging.getLogger(__name__)

_CHUNK = 1 << 22  # elements of V made at once
_KEPT = 1 << 24  # and kept between passes
# Kuu's jitter, as a fraction of its diagonal. A gradient divides rounding errors by it, so a search needs more.
SEARCH_JITTER, _FINAL_JITTER = 1e-12, 2e-15


@dataclass(frozen=True)
class _Chunk:
    """Some points, with V (m, rows) in Fortran order, their noises, and K - Q on the diagonal."""

    data: Observations
    v: Array
    noise: Array
    unexplained: Array


class _System:
    """`process` solved on `data` through `inducing` jets. `weights` are in the whitened basis V."""

    def __init__(self, process: Process, data: Observations, inducing: Array, jitter: float) -> None:
        self.process, self.data, self.inducing, self.jitter = process, data, inducing, jitter
        self.columns = Columns.of(process.kernel, inducing)
        kuu = square(process.kernel, inducing).matrix(inducing, upper=True)
        diagonal(kuu)[:] *= 1.0 + jitter
        self.outer, size = Cholesky.of(kuu), len(kuu)
        self.kept = list(self._make_chunks()) if size * data.targets.size <= _KEPT else None
        self.mean = float(data.targets[:, 0].mean()) if process.mean is None else process.mean

        self.b, right, self.trace = np.eye(size, order="F"), np.zeros((size, 2)), 0.0
        for chunk in self.chunks():
            self.b = blas.dsyrk(1.0, chunk.v / np.sqrt(chunk.noise), 1.0, self.b, lower=1, overwrite_c=1)
            right += blas.dgemm(1.0, chunk.v, self._sides(chunk) / chunk.noise[:, None])
            self.trace += float((chunk.unexplained / chunk.noise).sum())
        self.inner = Cholesky.of(self.b.T.copy())
        both = self.inner.back_substitute(self.inner.whiten(right))

        # Summing squared residuals takes a second pass, but subtracts no large numbers.
        products = both.T @ both
        left = np.concatenate([self._sides(c) - blas.dgemm(1.0, c.v, both, trans_a=1) for c in self.chunks()])
        noise = process.noise_rows(data)
        products += left.T @ (left / noise[:, None])
        shift = products[0, 1] / products[1, 1] if process.mean is None else 0.0
        self.mean += float(shift)
        self.weights, self.residual = both @ [1.0, -shift], left @ [1.0, -shift]
        self.basis, self.basis_norm = both[:, 1], float(np.sqrt(products[1, 1]))
        misfit, rows = float(self.weights @ self.weights + self.residual @ (self.residual / noise)), len(noise)
        self.variance = max(misfit / rows, 1e-200) if process.variance is None else process.variance
        logs = self.inner.log_determinant + np.log(noise).sum() + rows * np.log(2 * np.pi * self.variance)
        self.bound = -0.5 * float(misfit / self.variance + logs + self.trace)

    def _sides(self, chunk: _Chunk) -> Array:
        is_value = chunk.data.is_value
        return np.column_stack([chunk.data.targets.ravel() - self.mean * is_value, is_value])

    def _make_chunks(self) -> Iterator[_Chunk]:
        step = max(1, _CHUNK // (len(self.outer.lower) * self.data.slots))
        for start in range(0, len(self.data), step):
            part = self.data[start : start + step]
            if len(self.data) > 8 * step:
                log.info("Streaming: point %d of %d", start, len(self.data))
            v = self.outer.whiten(self.columns.matrix(part.jets).T)
            unexplained = prior_variance(self.process.kernel, part.jets).ravel() - np.einsum("ki,ki->i", v, v)
            yield _Chunk(part, v, self.process.noise_rows(part), np.maximum(unexplained, 0.0))

    def chunks(self) -> Iterator[_Chunk]:
        return self._make_chunks() if self.kept is None else iter(self.kept)

    def with_residuals(self) -> Iterator[tuple[_Chunk, Array]]:
        start = 0
        for chunk in self.chunks():
            yield chunk, self.residual[start : (start := start + len(chunk.noise))]


def bound_gradient(process: Process, data: Observations, inducing: Array, move: bool = False) -> Evaluation:
    """F and its derivatives; with `move`, also by the features of the inducing points.

    With w = L⁻ᵀ `weights` and α = Λ⁻¹ `residual`:

        dF/dKuf = w αᵀ / σ² + L⁻ᵀ (I - B⁻¹) V Λ⁻¹        dF/dKuu = -(w wᵀ / σ² + L⁻ᵀ (B - 2 I + B⁻¹) L⁻¹) / 2
    """
    system, kernel = _System(process, data, inducing, SEARCH_JITTER), process.kernel
    outer, want = system.outer, Want.THETA | Want.INPUTS if move else Want.THETA
    w, identity = outer.back_substitute(system.weights), np.eye(len(system.b))
    inverse, b = symmetric(system.inner.into_inverse()), symmetric(system.b.T)
    on_kuu = outer.back_substitute(outer.back_substitute(b - 2.0 * identity + inverse).T)
    on_kuu = -0.5 * (on_kuu + np.outer(w, w) / system.variance)
    diagonal(on_kuu)[:] *= 1.0 + SEARCH_JITTER
    theta, inputs = system.columns.gradient(inducing, on_kuu, want)
    inputs, by_noise, shrink = 2.0 * inputs, [], (identity - inverse).T
    for chunk, residual in system.with_residuals():
        alpha, jets = residual / chunk.noise, chunk.data.jets
        shrunk = blas.dgemm(1.0, shrink, chunk.v)
        # k - q + vᵀB⁻¹v
        spread = chunk.unexplained + np.einsum("ki,ki->i", chunk.v, chunk.v - shrunk)
        by_noise.append(0.5 * (alpha**2 / system.variance - 1.0 / chunk.noise + spread / chunk.noise**2))
        shrunk /= chunk.noise
        on_kuf = blas.dger(1.0 / system.variance, w, alpha, a=outer.back_substitute(shrunk), overwrite_a=1)
        theta += system.columns.gradient(jets, on_kuf.T).theta
        theta += _diagonal_gradient(process, jets, -0.5 / chunk.noise)
        if move:
            inputs += Columns.of(kernel, jets).gradient(inducing, on_kuf, Want.INPUTS).inputs
    return Evaluation(system.bound, theta, np.concatenate(by_noise), inputs if move else None)


def _diagonal_gradient(process: Process, jets: Array, weights: Array) -> Array:
    by_slot = weights.reshape(jets.shape[:2])

    def contract(block: slice, tile: Tile) -> Array:
        spread = np.zeros(tile.values.shape)
        np.einsum("icci->ic", spread)[:] = by_slot[block]
        return tile.back(spread, Want.THETA).theta

    return np.sum(diagonal_tiles(process.kernel, jets, contract), axis=0)


@stored("sparse-variance")
@dataclass(frozen=True, eq=False)
class SparseVariance:
    """var = σ² (k(x, x) - |v|² + |C⁻¹ v|² + (1 - basis·v)² / `basis_norm`²), with v = L⁻¹ k(Z, x).

    `outer` and `inner` are L and C, packed. The last term is that of a fitted mean; a given one has no `basis`.
    """

    process: Process
    inducing: Array
    outer: Array
    inner: Array
    basis: Array | None
    basis_norm: float

    @cached_property
    def _solver(self) -> tuple[Columns, Cholesky, Cholesky]:
        return Columns.of(self.process.kernel, self.inducing), Cholesky.unpack(self.outer), Cholesky.unpack(self.inner)

    def _factors(self, x: Array) -> tuple[Array, Array]:
        """v, and the rows whose squares are added."""
        columns, outer, inner = self._solver
        v = outer.whiten(columns.matrix(x[:, None]).T)
        of_mean = np.zeros(len(x)) if self.basis is None else (1.0 - self.basis @ v) / self.basis_norm
        return v, np.vstack([inner.whiten(v), of_mean])

    def __call__(self, x: Array) -> Array:
        return (self.process.variance or 1.0) * by_batch(self._unexplained, x, 4096)

    def _unexplained(self, x: Array) -> Array:
        v, added = self._factors(x)
        left = prior_variance(self.process.kernel, x[:, None])[:, 0] - np.square(v).sum(axis=0)
        return np.maximum(left, 0.0) + np.square(added).sum(axis=0)

    def covariance(self, x: Array) -> Array:
        v, added = self._factors(x)
        prior = Columns.of(self.process.kernel, x[:, None]).matrix(x[:, None])
        return (self.process.variance or 1.0) * np.asarray(prior - v.T @ v + added.T @ added)

    @property
    def noise(self) -> float:
        return (self.process.variance or 1.0) * self.process.noise[0]


def condition(process: Process, data: Observations, inducing: Array, cross_validate: bool = False) -> Posterior:
    """The variational posterior, in memory that grows only with the inducing points."""
    scale = prior_variance(process.kernel, inducing[:1, :1]).item()
    log.info("Solving for %d observations through %d inducing points", data.targets.size, len(inducing))

    def attempt(jitter: float) -> _System:
        # Rounding in V acts as a noise of this size, whatever the labels' own.
        floor = (_FINAL_JITTER + jitter) * scale
        noise = (max(process.noise[0], floor), max(process.noise[1], floor))
        return _System(replace(process, noise=noise), data, inducing, _FINAL_JITTER + jitter)

    with threads_for(len(inducing) * inducing.shape[1]):
        system, jitter = factorise_with_jitter(attempt, least=5 * _FINAL_JITTER)
        variance = SparseVariance(
            replace(system.process, mean=system.mean, variance=system.variance),
            inducing,
            system.outer.pack(),
            system.inner.pack(),
            system.basis if process.mean is None else None,
            system.basis_norm,
        )
        weights = system.outer.back_substitute(system.weights).reshape(len(inducing), -1)
        held_out = _hold_out(system, process.mean is None) if cross_validate else None
    return Posterior(
        Expansion.of(process.kernel, inducing, weights, system.mean), variance, system.bound, jitter, held_out
    )


def _hold_out(system: _System, fitted_mean: bool) -> HeldOut:
    """Leave out each point's labels, but no inducing point: the fit is then linear, with leverage Vᵀ B⁻¹ V / Λ."""
    p, errors, variances = system.data.slots, [], []
    for chunk, residual in system.with_residuals():
        of_mean = fitted_mean * (chunk.data.is_value - system.basis @ chunk.v) / system.basis_norm
        root = np.sqrt(chunk.noise).reshape(-1, p)
        g = np.vstack([system.inner.whiten(chunk.v), of_mean]).T.reshape(len(root), p, -1) / root[:, :, None]
        values, vectors = np.linalg.eigh(np.eye(p) - g @ g.transpose(0, 2, 1))
        growth = (vectors / np.maximum(values, 1e-13)[:, None]) @ vectors.transpose(0, 2, 1)
        errors.append(-root * np.einsum("ice,ie->ic", growth, residual.reshape(-1, p) / root))
        variances.append(root[:, 0] ** 2 * growth[:, 0, 0] + chunk.unexplained[::p])
    return HeldOut(np.asarray(np.concatenate(errors)), system.variance * np.concatenate(variances), np.empty((0, 2)))
