"""The exact Gaussian process by conjugate gradients, for problems too large to factorise.

The matrix is never held: its product with a vector is a prediction at the training points. The last points are left
out of a first solve, which measures the errors and is the start of the second.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import ComputationError
from pesmith.kernels.matrices import Columns
from pesmith.linalg.cholesky import diagonal
from pesmith.linalg.two_level import TwoLevel
from pesmith.regression.exact import Posterior, Variance, condition
from pesmith.regression.expansion import Expansion
from pesmith.regression.model import HeldOut, observe
from pesmith.regression.process import Observations, Process

log = logging.getLogger(__name__)

_HEAD = 2000  # rows
_STRIP = 2400
_LEAST_HEAD = 100
_MOST_HELD = 500
# What the solver may leave of the equations, as a share of the held-out error: in a few steps, and after more.
_TOLERANCES, _FEW_STEPS = (2e-3, 2e-2), 20
_GOOD_ENOUGH = 0.1
_MOST_ITERATIONS = 1000
_PATIENCE = 250


@dataclass(frozen=True)
class Plan:
    """The points in the preconditioner's head and in each strip, and the strips in a group."""

    head: int
    strip: int
    group: int
    dtype: type = np.float32

    @classmethod
    def within(cls, points: int, slots: int, budget: float) -> "Plan | None":
        """None if `budget`, in bytes, is too small for a useful preconditioner."""
        rows = points * slots
        strip = max(1, int(min(_STRIP, rows / 12, np.sqrt(max(budget, 0.0) / 300)) / slots))
        width = strip * slots
        spare = budget - 24 * width**2
        least = max(_LEAST_HEAD, 4 * slots)
        # One group converges in a few steps. A still smaller head would leave too much to single precision.
        for head in (min(_HEAD, rows / 8), max(least, min(_HEAD, rows / 30))):
            if 8 * head * (rows + 2 * head) + 2 * (rows - head) * (rows - head + width) <= spare:
                return cls(max(2, int(head / slots)), strip, points)
        # Failing that, a large head does more than large groups.
        strip = max(1, min(strip, int(0.1 * spare / (4 * rows * slots))))
        head = min(rows / 2, np.sqrt(rows**2 / 16 + 0.85 * max(spare, 0.0) / 16) - rows / 4)
        return cls(int(head / slots), strip, 1) if head >= least else None


def _block(process: Process, data: Observations, rows: slice, columns: slice) -> Array:
    """Part of the matrix of the kernel less its constant, with the noise."""
    a, b = (data[part.start // data.slots : part.stop // data.slots] for part in (rows, columns))
    matrix = Columns.of(process.observed_kernel.split()[1], b.jets).matrix(a.jets)
    if rows == columns:
        diagonal(matrix)[:] += process.noise_rows(a)
    return matrix


def _expansion(process: Process, data: Observations, alpha: Array) -> Expansion:
    weights = alpha.reshape(-1, data.slots)
    return Expansion.of(process.kernel.split()[1], data.jets[: len(weights)], weights, 0.0)


def _product(process: Process, data: Observations, alpha: Array) -> Array:
    """The leading columns of R times `alpha`. With a fitted mean the values' weights sum to 0, and the constant
    part of the kernel drops out.
    """
    out = observe(_expansion(process, data, alpha), data.jets)
    if process.slack:
        out[:, 1:] += process.slack * _slope_product(process, data, alpha)
    if process.mean is not None:
        out[:, 0] += process.kernel.split()[0] * alpha[:: data.slots].sum()
    out = out.ravel()
    out[: len(alpha)] += process.noise_rows(data)[: len(alpha)] * alpha
    return out


def _slope_product(process: Process, data: Observations, alpha: Array) -> Array:
    return observe(_expansion(process, data, alpha * (1.0 - data.is_value[: len(alpha)])), data.jets)[:, 1:]


def _sizes(errors: Array, slots: int) -> Array:
    """The root mean square of the values, and of any slopes."""
    parts = np.split(errors.reshape(-1, slots), [1], axis=1)
    return np.array([np.sqrt(np.mean(part**2)) for part in parts if part.size]) + 1e-300


def _iterate(
    process: Process, data: Observations, factor: TwoLevel, alpha: Array, residual: Array, scale: Callable[[], Array]
) -> tuple[int, float]:
    """Solve the leading `len(alpha)` equations, updating `alpha`, and `residual` on all the rows.

    A fitted mean takes up the part of the residual that is constant. Returns the iterations, and the size of the
    residual against `scale()`.
    """
    rows, is_value = len(alpha), data.is_value
    along = factor.solve(is_value[:rows])
    along /= along @ is_value[:rows]
    whole = len(factor.strips[-1].blocks) == len(factor.strips)  # one group: quick, or else hopeless
    step, previous, history = np.zeros(rows), np.inf, []
    while True:
        if process.mean is None:
            residual -= residual[: rows : data.slots].mean() * is_value
        history.append(left := float((_sizes(residual[:rows], data.slots) / scale()).max()))
        log.info("Solving for %d observations: step %d, residual %.1e of the error", rows, len(history), left)
        stalled = (
            len(history) - np.argmin(history) > (_FEW_STEPS if whole else _PATIENCE) or len(history) > _MOST_ITERATIONS
        )
        if left < _TOLERANCES[len(history) > _FEW_STEPS] or stalled or not np.isfinite(left):
            return len(history) - 1, left
        if process.mean is None:
            residual -= (along @ residual[:rows]) * is_value
        z = factor.solve(residual[:rows])
        if process.mean is None:
            z -= (z @ is_value[:rows]) * along
        gain = float(residual[:rows] @ z)
        step, previous = z + (gain / previous) * step, gain
        image = _product(process, data, step)
        length = gain / (step @ image[:rows])
        alpha += length * step
        residual -= length * image


def _not_converged(steps: int) -> ComputationError:
    return ComputationError(
        f"The iterative solver did not converge in {steps} steps. Give it more --memory, raise the --noise, "
        "or fit with --method sgpr."
    )


def solve(process: Process, data: Observations, plan: Plan, variance_rows: int) -> tuple[Posterior, int]:
    """The posterior and the iterations taken. The data must be in random order.

    The variance takes only the leading `variance_rows` observations into account, as `condition` may.
    """
    n, p = data.targets.shape
    held = min(_MOST_HELD, max(1, n // 10))
    seen = n - held
    few = condition(process, data[: min(seen, max(3, variance_rows // p))], cross_validate=True)
    assert few.held_out is not None and isinstance(few.variance, Variance)
    process = process.noisier(few.jitter)
    head = min(plan.head, seen)
    edges = [p * i for i in (*range(head, seen, plan.strip), *range(seen, n, plan.strip), n)]
    factor = TwoLevel.of(
        partial(_block, process, data), process.kernel.split()[0], data.is_value, edges, plan.group, plan.dtype
    )

    centre = float(data.targets[:, 0].mean()) if process.mean is None else process.mean
    targets = data.targets.ravel() - centre * data.is_value
    alpha, residual = np.zeros(n * p), targets.copy()
    first, left = _iterate(process, data, factor, alpha[: seen * p], residual, lambda: _sizes(residual[seen * p :], p))
    if not left < _GOOD_ENOUGH:
        raise _not_converged(first)
    errors = np.full((n, p), np.nan)
    errors[seen:] = -residual[seen * p :].reshape(held, p)
    if process.slack:
        errors[seen:, 1:] -= process.slack * _slope_product(process, data, alpha)[seen:]
    sizes = _sizes(errors[seen:], p)
    second, left = _iterate(process, data, factor, alpha, residual, lambda: sizes)
    if not left < _GOOD_ENOUGH:
        raise _not_converged(second)

    mean = _expansion(process, data, alpha)
    offsets = (targets - residual - process.noise_rows(data) * alpha)[::p][:32] - mean.evaluate(data.jets[:32, 0])[0]
    scale = process.variance or max(float(targets @ alpha) / (n * p), 1e-200)
    variance = replace(few.variance, process=replace(few.variance.process, variance=scale))
    variances = np.full(n, np.nan)
    variances[seen:] = variance(data.jets[seen:, 0]) + variance.noise
    ratio = float(np.sqrt(np.mean(errors[seen:, 0] ** 2 / variances[seen:])))
    held_out = HeldOut(errors, variances, few.held_out.curve, "hold-out", ratio or 1.0)
    mean = replace(mean, offset=centre + float(offsets.mean()))
    return Posterior(mean, variance, None, few.jitter, held_out), first + second
