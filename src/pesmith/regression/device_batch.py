"""The likelihoods of many processes at once, as a swarm needs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.device_tiles import prepare, traced_matrix
from pesmith.linalg import device
from pesmith.linalg.cholesky import Cholesky, diagonal, factorise_unchecked
from pesmith.linalg.held import Held, bare, upload
from pesmith.regression.likelihood import right_sides, solve
from pesmith.regression.process import Observations, Process

_BATCH_BYTES = 8e9


@dataclass(frozen=True)
class _Solved:
    """All that `solve` asks of a factor."""

    whitened: Array
    log_determinant: float

    def whiten(self, _: Array) -> Array:
        return self.whitened


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _factorise_all(structure: Any, shape: Any, by_hand: bool, size: int, each: Any, jets: Any, sides: Any) -> Any:
    def one(own: Any) -> Any:
        numbers, level, noise = own
        matrix: Any = Held(traced_matrix(structure, shape, numbers, jets, jets))
        diagonal(matrix)[:] += Held(noise)
        lower = factorise_unchecked(matrix, Held(level), Held(sides[:, 1]), by_hand)[0]  # type: ignore[arg-type]
        return bare((Cholesky(lower).whiten(Held(sides)), 2.0 * np.log(lower.diagonal()).sum()))  # type: ignore[arg-type]

    return jax.lax.map(one, each, batch_size=size)


def log_likelihoods(processes: Sequence[Process], data: Observations) -> Array:
    """The processes may differ only in their hyperparameters. NaN marks a singular matrix."""
    levels, kernels = zip(*(process.observed_kernel.split() for process in processes), strict=True)
    prepared = [prepare(kernel, data.jets, data.jets) for kernel in kernels]
    numbers = [np.stack(values) for values in zip(*(own[2] for own in prepared), strict=True)]
    each = numbers, np.array(levels), np.array([process.noise_rows(data) for process in processes])
    size = int(np.clip(device.usable(device.active(), _BATCH_BYTES) / (16 * data.targets.size**2), 1, len(processes)))
    sides = right_sides(processes[0], data)[1]
    found = _factorise_all(*prepared[0][:2], levels[0] > 0, size, each, upload(data.jets), sides)
    factors: Any = map(_Solved, *map(np.asarray, found))
    return np.array(
        [solve(process, data, factor).log_likelihood for process, factor in zip(processes, factors, strict=True)]
    )
