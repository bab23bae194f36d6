"""A Gaussian process before it has seen data, and the data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.kernels import Kernel
from pesmith.kernels.slack import Slack
from pesmith.records import stored


@dataclass(frozen=True)
class Observations:
    """`targets` (n, p) holds the function at each of the `jets` (n, p, d), then its slope along each direction.

    `scatter` (n,) multiplies the noise variance at each point.
    """

    jets: Array
    targets: Array
    scatter: Array | None = None

    @classmethod
    def of_values(cls, x: Array, y: Array) -> "Observations":
        return cls(x[:, None], y[:, None])

    def __len__(self) -> int:
        return len(self.jets)

    def __getitem__(self, points: Any) -> "Observations":
        return Observations(
            self.jets[points], self.targets[points], None if self.scatter is None else self.scatter[points]
        )

    def first_rows(self, rows: float) -> "Observations":
        """The leading points that hold about so many observations, but at least 20 points."""
        return self[: max(20, int(rows / self.slots))]

    @property
    def slots(self) -> int:
        """p, the observations at each point."""
        return self.targets.shape[1]

    @cached_property
    def is_value(self) -> Array:
        """(n p,) 1 for a value and 0 for a slope: what a constant mean adds to each row."""
        return np.tile(np.eye(self.slots)[0], len(self))


def shuffle(x: Array, seed: int) -> Indices:
    """A random order of the points x (n, d), but for a central one first: factorisations pivot on it."""
    order = np.random.default_rng(seed).permutation(len(x))
    centre = np.square((x[order] - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)).sum(axis=1).argmin()
    order[[0, centre]] = order[[centre, 0]]
    return order


@stored("process")
@dataclass(frozen=True, eq=False)
class Process:
    """Observations are normal, with a constant mean and the covariance variance × (kernel + noise).

    Attributes
    ----------
    noise : the noise variance of a value and of a slope, as fractions of `variance`.
    mean, variance : None leaves each to its closed-form optimum. With both, the likelihood is the
        concentrated one.
    slack : the variance of a smooth error in the slopes, as a fraction of theirs.
    """

    kernel: Kernel
    noise: tuple[float, float] = (1e-6, 1e-6)
    mean: float | None = None
    variance: float | None = None
    slack: float = 0.0

    @property
    def observed_kernel(self) -> Kernel:
        """The kernel between two observations, as opposed to one observation and the function."""
        return Slack(self.kernel, self.slack) if self.slack else self.kernel

    def noisier(self, jitter: float) -> "Process":
        return replace(self, noise=(self.noise[0] + jitter, self.noise[1] + jitter))

    def noise_rows(self, data: Observations) -> Array:
        """(n p,) the noise of each row."""
        noise = np.where(data.is_value, *self.noise)
        return noise if data.scatter is None else noise * np.repeat(data.scatter, data.slots)
