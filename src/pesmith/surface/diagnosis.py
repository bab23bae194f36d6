"""Explaining a poor fit by faults in the labels. A suspicion counts only if a small refit bears it out."""

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import name_frames
from pesmith.molecule.dataset import Dataset
from pesmith.regression.model import Problem
from pesmith.regression.outliers import FEWEST, SAMPLE, find_outliers, trial_fit


def diagnose(data: Dataset, problem: Problem, errors: Array) -> tuple[Indices, str]:
    """The frames that are outliers, and a note on labels that look wrong, or "".

    `problem` is that of the shuffled `data`'s energies, and `errors` are held out; NaN where they are not known.
    """
    none = np.zeros(0, dtype=np.intp)
    if len(data) < FEWEST:
        return none, _no_better_than_a_constant(data, errors)
    if groups := _two_groups(data, problem, errors):
        return none, groups
    excess = find_outliers(problem, errors)
    if not (wrong := excess != 0).any():
        return none, _no_better_than_a_constant(data, errors)
    frames = np.sort(data.frames[wrong])
    return frames, (
        f"The energies of {name_frames(frames, most=100)} disagree with all the others, by "
        f"{np.abs(excess[wrong]).min():.2g} eV or more, as unconverged calculations would. They spoil the fit: check "
        "or remove them, or fit with --method gpmc --likelihood student-t."
    )


def _no_better_than_a_constant(data: Dataset, errors: Array) -> str:
    assert data.energies is not None
    error, spread = np.sqrt(np.nanmean(errors**2)), data.energies.std()
    if not error > 0.75 * spread:
        return ""
    return (
        f"The fit is hardly better than a constant: its held-out error is {error:.2g} eV, and the energies it learned "
        f"spread over {spread:.2g} eV. Either the frames are too few, or the energies are not those of these "
        "geometries: check that both are in the same order."
    )


def _split(values: Array) -> tuple[np.ndarray, float, float]:
    """Two clusters: which values are in the upper, the gap between them, and the variance that explains."""
    upper = values > np.median(values)
    for _ in range(20):
        if upper.all() or not upper.any():
            return upper, 0.0, 0.0
        high, low = values[upper].mean(), values[~upper].mean()
        upper = values > (high + low) / 2
    return upper, high - low, (high - low) ** 2 * upper.mean() * (1 - upper.mean()) / values.var()


def _two_groups(data: Dataset, problem: Problem, errors: Array) -> str:
    assert data.energies is not None
    sample = np.arange(min(len(data), SAMPLE))
    if np.isnan(errors).any():
        errors = trial_fit(problem, sample)[1].errors[:, 0]
    high, gap, explained = _split(-errors[sample])
    # Two clusters explain 64% of the variance of normal errors.
    if explained < 0.7 or not 0.1 <= high.mean() <= 0.9:
        return ""
    for _ in range(6):
        left = trial_fit(problem, sample, data.energies[sample] - gap * high)[1].errors[:, 0]
        high, gap, explained = _split(gap * high - left)
    if explained < 0.98 or left.std() > errors[sample].std() / 4:
        return ""
    high, frames = np.append(high, _split(-errors)[0][len(sample) :]), data.frames[: len(errors)]
    return (
        f"The energies fall into two groups, {gap:.2g} eV apart, as if two methods or two zeros of energy were "
        f"mixed. The higher group is {name_frames(np.sort(frames[high]))}; the lower is "
        f"{name_frames(np.sort(frames[~high]))}. Fit one group alone."
    )
