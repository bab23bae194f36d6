"""Explaining a poor fit by faults in the labels. A suspicion counts only if a small refit bears it out."""

from collections.abc import Callable

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import name_frames
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.descriptors import Descriptor
from pesmith.regression import gpr
from pesmith.regression.model import Trained
from pesmith.surface.calibration import Calibration
from pesmith.surface.options import FitOptions
from pesmith.surface.problem import pose

_SAMPLE = 400
_FEWEST = 20

Refit = Callable[[np.ndarray, Array], Trained]


def diagnose(data: Dataset, errors: Array, variances: Array, descriptor: Descriptor) -> list[str]:
    """Notes on labels that look wrong, from the held-out energy `errors` of the shuffled `data`."""
    if len(data) < _FEWEST:
        return []
    options = FitOptions()

    def refit(frames: np.ndarray, energies: Array) -> Trained:
        sample = Dataset(data.numbers, data.positions[frames], energies[frames])
        return gpr.train(pose(sample, descriptor, options), options)

    return _two_groups(data, errors, refit) or _outliers(data, errors, variances, refit, descriptor)


def _errors(trained: Trained) -> Array:
    assert trained.held_out is not None
    return trained.held_out.errors[:, 0]


def _split(values: Array) -> tuple[np.ndarray, float, float]:
    """Two clusters: which values are in the upper, the gap between them, and the variance that explains."""
    upper = values > np.median(values)
    for _ in range(20):
        if upper.all() or not upper.any():
            return upper, 0.0, 0.0
        high, low = values[upper].mean(), values[~upper].mean()
        upper = values > (high + low) / 2
    return upper, high - low, (high - low) ** 2 * upper.mean() * (1 - upper.mean()) / values.var()


def _two_groups(data: Dataset, errors: Array, refit: Refit) -> list[str]:
    assert data.energies is not None
    sample = np.arange(min(len(data), _SAMPLE))
    high, gap, explained = _split(-errors[sample])
    # Two clusters explain 64% of the variance of normal errors.
    if explained < 0.7 or not 0.1 <= high.mean() <= 0.9:
        return []
    for _ in range(6):
        left = _errors(refit(sample, data.energies[sample] - gap * high))
        high, gap, explained = _split(gap * high - left)
    if explained < 0.98 or left.std() > errors[sample].std() / 4:
        return []
    high = np.append(high, _split(-errors)[0][len(sample) :])
    return [
        f"The energies fall into two groups, {gap:.2g} eV apart, as if two methods or two zeros of energy were "
        f"mixed. The higher group is {name_frames(np.sort(data.frames[high]))}; the lower is "
        f"{name_frames(np.sort(data.frames[~high]))}. Fit one group alone."
    ]


def _outliers(data: Dataset, errors: Array, variances: Array, refit: Refit, descriptor: Descriptor) -> list[str]:
    assert data.energies is not None
    z = np.abs(errors) / np.sqrt(np.where(variances > 0, variances, np.nanmedian(variances)))
    suspect = z > 7.0 * np.median(z)
    if not suspect.any():
        return []
    clean = refit(np.flatnonzero(~suspect)[:_SAMPLE], data.energies)
    assert clean.held_out is not None
    x, model = descriptor.features(data.positions[suspect]), clean.model
    excess = data.energies[suspect] - model.mean.evaluate(x)[0]
    std = Calibration.fit(_errors(clean), clean.held_out.variances)(model.variance(x) + model.variance.noise)
    # Far beyond both the error bar and the usual error, and on the side that the first fit said.
    wrong = (np.abs(excess) > np.maximum(12.0 * std, 10.0 * _errors(clean).std())) & (excess * errors[suspect] < 0)
    if not wrong.any():
        return []
    return [
        f"The energies of {name_frames(np.sort(data.frames[suspect][wrong]), most=100)} disagree with all the others, "
        f"by {np.abs(excess[wrong]).min():.2g} eV or more, as unconverged calculations would. They spoil the fit: "
        "check or remove them."
    ]
