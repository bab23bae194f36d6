"""Explaining a poor fit by faults in the labels. A suspicion counts only if a small refit bears it out."""

from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import name_frames
from pesmith.molecule.dataset import Dataset
from pesmith.regression.model import Problem
from pesmith.regression.outliers import FEWEST, SAMPLE, find_outliers, trial_fit


@dataclass(frozen=True)
class Labels:
    """(n,) values and their frames, with the words for them. `mixed` and `unrelated` are the likely faults.

    `source` names the frames, if they are geometries.
    """

    values: Array
    frames: Indices
    name: str = "energies"
    unit: str = " eV"
    mixed: str = "two methods or two zeros of energy were mixed"
    unrelated: str = "the energies are not those of these geometries: check that both are in the same order"
    source: Dataset | None = None

    def where(self, index: np.ndarray, most: int = 12) -> str:
        return self.source.name(index, most) if self.source else name_frames(np.sort(self.frames[index]), most)


def diagnose(data: Dataset, problem: Problem, errors: Array) -> tuple[Indices, str]:
    assert data.energies is not None
    return diagnose_labels(Labels(data.energies, data.frames, source=data), problem, errors)


def diagnose_labels(data: Labels, problem: Problem, errors: Array) -> tuple[Indices, str]:
    """The frames that are outliers, and a note on labels that look wrong, or "".

    `problem` is that of the shuffled `data`, and `errors` are held out; NaN where they are not known.
    """
    none = np.zeros(0, dtype=np.intp)
    if len(data.values) < FEWEST:
        return none, _no_better_than_a_constant(data, errors)
    if groups := _two_groups(data, problem, errors):
        return none, groups
    excess = find_outliers(problem, errors)
    if not (wrong := excess != 0).any():
        return none, _no_better_than_a_constant(data, errors)
    frames = np.sort(data.frames[wrong])
    return frames, (
        f"The {data.name} of {data.where(wrong, 100)} disagree with all the others, by "
        f"{np.abs(excess[wrong]).min():.2g}{data.unit} or more, as unconverged calculations would. They spoil the "
        "fit: check or remove them, or fit with --method gpmc --likelihood student-t."
    )


def _no_better_than_a_constant(data: Labels, errors: Array) -> str:
    error, spread = np.sqrt(np.nanmean(errors**2)), data.values.std()
    if not error > 0.75 * spread:
        return ""
    return (
        f"The fit is hardly better than a constant: its held-out error is {error:.2g}{data.unit}, and the {data.name} "
        f"it learned spread over {spread:.2g}{data.unit}. Either the frames are too few, or {data.unrelated}."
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


def _two_groups(data: Labels, problem: Problem, errors: Array) -> str:
    sample = np.arange(min(len(data.values), SAMPLE))
    if np.isnan(errors).any():
        errors = trial_fit(problem, sample)[1].errors[:, 0]
    high, gap, explained = _split(-errors[sample])
    # Two clusters explain 64% of the variance of normal errors.
    if explained < 0.7 or not 0.1 <= high.mean() <= 0.9:
        return ""
    for _ in range(6):
        left = trial_fit(problem, sample, data.values[sample] - gap * high)[1].errors[:, 0]
        high, gap, explained = _split(gap * high - left)
    if explained < 0.98 or left.std() > errors[sample].std() / 4:
        return ""
    high = np.append(high, _split(-errors)[0][len(sample) :])
    return (
        f"The {data.name} fall into two groups, {gap:.2g}{data.unit} apart, as if {data.mixed}. "
        f"The higher group is {data.where(np.flatnonzero(high))}; the lower is "
        f"{data.where(np.flatnonzero(~high))}. Fit one group alone."
    )
