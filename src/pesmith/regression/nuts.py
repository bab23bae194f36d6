"""The No-U-Turn sampler, from mici, with diagnostics from ArviZ."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from pesmith.arrays import Array
from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.linalg.processes import process_map, worth_starting

log = logging.getLogger(__name__)

CHAINS = 2
Potential = Callable[[Array], tuple[float, Array]]


@dataclass(frozen=True)
class Chains:
    """`draws` (chains, n, d), after warm-up."""

    draws: Array
    divergences: int
    evaluations: int

    def diagnose(self, first: int) -> tuple[float, float]:
        """The largest rank-normalised split R-hat and the least bulk effective sample size of the `first` variables."""
        from arviz_stats.base import array_stats

        draws = self.draws[:, :, :first].transpose(2, 0, 1)
        with np.errstate(all="ignore"):
            r_hat = array_stats.rhat(draws, chain_axis=1, draw_axis=2)
            ess = array_stats.ess(draws, chain_axis=1, draw_axis=2)
        return float(np.nan_to_num(r_hat, nan=np.inf).max()), float(np.nan_to_num(ess).min())


class _Interrupted(BaseException):
    """Carries Ctrl-C through mici."""


def _chain(potential: Potential, start: Array, draws: int, seed: tuple[int, int]) -> tuple[Array, int, int]:
    import mici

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
    sampler = mici.samplers.DynamicMultinomialHMC(
        system, mici.integrators.LeapfrogIntegrator(system), rng, max_tree_depth=5
    )
    first = start + 0.5 * rng.standard_normal(len(start))
    found = sampler.sample_chains(
        max(50, draws // 4),
        draws,
        [first if np.isfinite(at(first.tobytes())[1]) else start],
        adapters=[mici.adapters.DualAveragingStepSizeAdapter(0.7)],
        display_progress=False,
    )
    if not np.isfinite(found.traces["pos"][0]).all():
        raise KeyboardInterrupt
    return np.array(found.traces["pos"][0]), int(np.sum(found.statistics["diverging"][0])), at.cache_info().misses


def sample(potential: Potential, start: Array, draws: int, seed: int, rows: int) -> Chains:
    """Draw from exp(-`potential`), whose variables should have a spread near 1. `rows` says what it costs."""
    processes = min(CHAINS, worth_starting(rows, 10 * draws, CHAINS))
    log.info("Sampling %d chains of %d draws", CHAINS, draws)
    with process_map(partial(_chain, potential, start, draws), processes) as spread:
        try:
            traces, divergences, evaluations = zip(*spread([(seed, chain) for chain in range(CHAINS)]), strict=True)
        except _Interrupted:
            raise KeyboardInterrupt from None
    return Chains(np.array(traces), sum(divergences), sum(evaluations))
