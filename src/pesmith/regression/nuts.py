"""The No-U-Turn sampler, from mici, with diagnostics from ArviZ."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from pesmith.arrays import Array
from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.linalg.processes import process_map, worth_starting

log = logging.getLogger(__name__)

CHAINS = 2
R_HAT, ESS = 1.05, 100
_LEG, _MOST_LEGS = 200, 8
Potential = Callable[[Array], tuple[float, Array]]


@dataclass(frozen=True)
class Chains:
    """`draws` (chains, n, d), after warm-up, with the worst diagnostics among the variables that are watched.

    `r_hat` is the rank-normalised split R-hat, and `ess` the bulk effective sample size.
    """

    draws: Array
    divergences: int
    evaluations: int
    r_hat: float
    ess: float

    @property
    def count(self) -> int:
        return self.draws.shape[0] * self.draws.shape[1]

    @property
    def converged(self) -> bool:
        return self.r_hat <= R_HAT and self.ess >= ESS and self.divergences <= 0.02 * self.count


def _diagnose(draws: Array) -> tuple[float, float]:
    from arviz_stats.base import array_stats

    by_variable = draws.transpose(2, 0, 1)
    with np.errstate(all="ignore"):
        r_hat = array_stats.rhat(by_variable, chain_axis=1, draw_axis=2)
        ess = array_stats.ess(by_variable, chain_axis=1, draw_axis=2)
    return float(np.nan_to_num(r_hat, nan=np.inf).max()), float(np.nan_to_num(ess).min())


class _Leg(NamedTuple):
    """A stretch of one chain. Without a `step_size` it warms up first."""

    start: Array
    draws: int
    seed: tuple[int, int, int]
    step_size: float | None = None


class _Interrupted(BaseException):
    """Carries Ctrl-C through mici."""


def _run(potential: Potential, leg: _Leg) -> tuple[Array, float, int, int]:
    """The draws, the step size, and the numbers of divergences and of evaluations."""
    import mici

    start, draws, seed, step_size = leg

    @lru_cache(maxsize=1)
    def at(position: bytes) -> tuple[Array, float]:
        try:
            with np.errstate(all="ignore"):
                value, gradient = potential(np.frombuffer(position))
        except (NotPositiveDefinite, ValueError):  # a leap so far that a hyperparameter overflows
            value, gradient = np.inf, np.zeros(len(start))
        except KeyboardInterrupt:
            raise _Interrupted from None  # mici would catch it, and return half a chain
        if (count := at.cache_info().misses) % 200 == 0:
            log.info("Sampling: chain %d, %d evaluations", seed[1] + 1, count)
        return (gradient, value) if np.isfinite(value + gradient.sum()) else (np.zeros(len(start)), np.inf)

    rng = np.random.default_rng(seed)
    system = mici.systems.EuclideanMetricSystem(
        lambda z: at(z.tobytes())[1], grad_neg_log_dens=lambda z: at(z.tobytes())
    )
    integrator = mici.integrators.LeapfrogIntegrator(system, step_size)
    scattered = start + 0.5 * rng.standard_normal(len(start))
    found = mici.samplers.DynamicMultinomialHMC(system, integrator, rng, max_tree_depth=5).sample_chains(
        0 if step_size else max(50, draws // 4),
        draws,
        [start if step_size or np.isinf(at(scattered.tobytes())[1]) else scattered],
        adapters=[mici.adapters.DualAveragingStepSizeAdapter(0.7)],
        display_progress=False,
    )
    if not np.isfinite(trace := np.array(found.traces["pos"][0])).all():
        raise KeyboardInterrupt
    statistics = {name: values[0] for name, values in found.statistics.items()}
    return trace, statistics["step_size"][-1], int(statistics["diverging"].sum()), at.cache_info().misses


def sample(potential: Potential, size: int, watched: int, draws: int | None, seed: int, rows: int) -> Chains:
    """Draw from exp(-`potential`), whose `size` variables should lie within about 1 of zero.

    By default the chains grow until the first `watched` variables converge. `rows` says what an evaluation costs.
    """
    legs = [_Leg(np.zeros(size), draws or _LEG, (seed, chain, 0)) for chain in range(CHAINS)]
    chains = Chains(np.empty((CHAINS, 0, size)), 0, 0, np.inf, 0.0)
    with process_map(partial(_run, potential), min(CHAINS, worth_starting(rows, 10 * legs[0].draws, CHAINS))) as spread:
        for stage in range(1, 2 if draws else _MOST_LEGS + 1):
            log.info("Sampling %d chains: %d draws so far", CHAINS, chains.count)
            try:
                traces, steps, divergences, evaluations = zip(*spread(legs), strict=True)
            except _Interrupted:
                raise KeyboardInterrupt from None
            joined = np.concatenate([chains.draws, traces], axis=1)
            counts = chains.divergences + sum(divergences), chains.evaluations + sum(evaluations)
            if (chains := Chains(joined, *counts, *_diagnose(joined[:, :, :watched]))).converged:
                break
            legs = [_Leg(traces[i][-1], _LEG, (seed, i, stage), steps[i]) for i in range(CHAINS)]
    return chains
