"""Finding labels that contradict the rest. A suspicion counts only if a fit without them bears it out."""

import numpy as np

from pesmith.arrays import Array
from pesmith.regression import gpr
from pesmith.regression.model import HeldOut, Problem, Trained
from pesmith.regression.process import Observations
from pesmith.regression.settings import Settings

SAMPLE = 400  # points in a trial fit
FEWEST = 20
_ROUNDS = 12


def trial_fit(problem: Problem, points: np.ndarray, values: Array | None = None) -> tuple[Trained, HeldOut]:
    """A default fit to the values alone at some `points`."""
    data = problem.data
    values = data.targets[:, 0] if values is None else values
    sample = Observations.of_values(data.jets[points, 0], values[points])
    trained = gpr.train(Problem(sample, problem.kernel, problem.labels), Settings())
    assert trained.held_out is not None
    return trained, trained.held_out


def _suspects(held_out: HeldOut) -> np.ndarray:
    """Bad labels swell the noise and hide each other, so the bar is low: at most a tenth of the points pass it."""
    z = np.abs(held_out.errors[:, 0]) / np.sqrt(held_out.variances)
    return z > max(5.0 * np.median(z), np.quantile(z, 0.9))


def find_outliers(problem: Problem, errors: Array | None = None) -> Array:
    """(n,) by how much each value exceeds what the others imply; 0 for all but the outliers.

    `errors` are the held-out errors of a fit to all the points, if there is one.
    """
    data, n = problem.data, len(problem.data)
    if n < FEWEST:
        return np.zeros(n)
    kept = np.arange(min(n, SAMPLE))
    trained, held_out = trial_fit(problem, kept)
    for _ in range(_ROUNDS):
        if not (suspect := _suspects(held_out)).any() or len(kept) < 0.6 * min(n, SAMPLE):
            break
        before = np.median(np.abs(held_out.errors[~suspect, 0]))
        kept = kept[~suspect]
        trained, held_out = trial_fit(problem, kept)
        if np.median(np.abs(held_out.errors[:, 0])) > 0.85 * before:
            break
    rest = np.setdiff1d(np.arange(n), kept)
    if errors is not None:
        # A trial fit sees too few points to accuse one that the whole fit predicts well.
        sizes = np.abs(errors[rest])
        rest = rest[(rest < SAMPLE) | ~(sizes < 3.0 * np.nanmedian(np.abs(errors)))]
    excess = np.zeros(n)
    if not len(rest):
        return excess
    x, model, left = data.jets[rest, 0], trained.model, held_out.errors[:, 0]
    gaps = data.targets[rest, 0] - model.mean.evaluate(x)[0]
    widening = max(1.0, np.quantile(np.abs(left) / np.sqrt(held_out.variances), 0.95) / 2)
    std = widening * np.sqrt(model.variance(x) + model.variance.noise)
    wrong = np.abs(gaps) > np.maximum(15.0 * std, 10.0 * left.std())
    if errors is not None:
        wrong &= (rest < SAMPLE) | ~(-errors[rest] / gaps < 0.5)
    excess[rest[wrong]] = gaps[wrong]
    return excess
