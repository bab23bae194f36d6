"""Scaling a model's own standard deviations so that they match its held-out errors."""

from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array
from pesmith.records import stored
from pesmith.surface.assessment import Z95

_FOLDS = 5


@stored("calibration")
@dataclass(frozen=True)
class Calibration:
    """`factor` multiplies standard deviations. It was measured on variances up to `edge`."""

    factor: float
    edge: float

    @classmethod
    def fit(cls, errors: Array, variances: Array, scale: float = 1.0, flattered: bool = True) -> "Calibration":
        """`scale` is the factor to expect. The errors are `flattered` if their frames set the hyperparameters."""
        known = variances > 0
        if not known.any():
            return cls(1.0, 1.0)
        z = np.abs(errors[known]) / np.sqrt(variances[known])
        # A few frames locate the 95th percentile poorly, so they only move the model's own scale part of the way.
        n = len(z)
        factor = scale * (np.quantile(z, 0.95) / Z95 / scale) ** (n / (n + 30)) * (1 + flattered * 16 / n)
        return cls(float(factor), float(variances[known].max()))

    def factors(self, variances: Array) -> Array:
        """Held-out frames say nothing about far places, so no error bar is narrowed there."""
        beyond = variances / (variances + 100.0 * self.edge)
        return self.factor + max(0.0, 1.0 - self.factor) * beyond

    def __call__(self, variances: Array) -> Array:
        """Standard deviations."""
        return np.sqrt(variances) * self.factors(variances)


def cross_calibrated(errors: Array, variances: Array, scale: float = 1.0, flattered: bool = True) -> Array:
    """Each frame's standard deviation, calibrated without that frame, so that their coverage is a real test."""
    fold = np.arange(len(errors)) % _FOLDS
    std = np.empty(len(errors))
    for k in range(_FOLDS):
        calibration = Calibration.fit(errors[fold != k], variances[fold != k], scale, flattered)
        std[fold == k] = calibration(variances[fold == k])
    return std
