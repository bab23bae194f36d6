"""A surface's errors on frames that it was not trained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError
from pesmith.molecule.check import force_fault
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.scales import energy_unit_advice
from pesmith.records import stored

Z95 = 1.959963984540054


def require_test_labels(data: Dataset) -> Array:
    """The energies of `data`, which must all be there."""
    if data.energies is None or not len(data):
        raise DataError("The test data have no energies to compare with.")
    if not (finite := np.isfinite(data.energies) & np.isfinite(data.positions).all(axis=(1, 2))).all():
        raise DataError(f"Numbers are missing or not finite in test {data.name(~finite)}.")
    return data.energies


def require_test_data(data: Dataset, test: Dataset) -> None:
    if sorted(test.numbers) != sorted(data.numbers):
        raise DataError(f"The training data are of {data.formula}, but the test data of {test.formula}.")
    require_test_labels(test)


def statistics(errors: Array) -> dict[str, float]:
    sizes = np.abs(errors[np.isfinite(errors)])
    return {"mae": float(sizes.mean()), "rmse": float(np.sqrt(np.mean(sizes**2))), "max": float(sizes.max())}


def coverage(errors: Array, std: Array) -> float | None:
    """The share of `errors` inside their 95% intervals, among those whose `std` is known."""
    known = np.isfinite(std)
    return float(np.mean(np.abs(errors[known]) <= Z95 * std[known])) if known.any() else None


def _factor(labels: Array, predicted: Array, margin: float) -> float | None:
    """The labels as a multiple of the predictions, if they follow them closely and that is far from 1."""
    overlap, size = np.vdot(labels, predicted), np.linalg.norm(predicted)
    if not abs(overlap) > 0.95 * size * np.linalg.norm(labels):
        return None
    factor = float(overlap / size**2)
    return None if 1 / margin < factor < margin else factor


@stored("assessment")
@dataclass(frozen=True, eq=False)
class Assessment:
    """Errors are prediction less label, in eV and eV/Å.

    Attributes
    ----------
    kind : "test", or the kind of cross-validation.
    data : the n frames.
    energy_errors : (n,).
    energy_std : (n,) the error bar of each prediction; NaN where it is not known.
    force_errors : (n, N, 3), or None; NaN for a frame without forces.
    """

    kind: str
    data: Dataset
    energy_errors: Array
    energy_std: Array
    force_errors: Array | None

    @property
    def errors(self) -> dict[str, dict[str, float]]:
        """Mean absolute, root mean square and largest error of "energy" and, if known, of "forces" by component."""
        errors = {"energy": statistics(self.energy_errors)}
        if self.force_errors is not None and np.isfinite(self.force_errors).any():
            errors["forces"] = statistics(self.force_errors)
        return errors

    @property
    def coverage95(self) -> float | None:
        """The share of labels inside their 95% intervals."""
        return coverage(self.energy_errors, self.energy_std)

    def suspicions(self) -> Iterator[str]:
        """Notes on errors that a wrong unit, sign or zero in the labels would explain."""
        labels, errors = require_test_labels(self.data), self.energy_errors
        predicted, offset = labels + errors, float(np.median(errors))
        factor = None
        if len(labels) >= 5:
            factor = _factor(labels - labels.mean(), predicted - predicted.mean(), 3)
        elif abs(predicted).min() > 10:  # total energies, which show the unit even in one frame
            factor = _factor(labels, predicted, 3)
        if factor is not None and factor > 0:
            yield f"The test energies are about {factor:.3g} times the predicted ones. {energy_unit_advice(factor)}"
        elif abs(offset) > max(0.02, 10 * errors.std(), 10 * np.nan_to_num(self.energy_std).mean()):
            yield (
                f"The test energies all lie about {abs(offset):.3g} eV {'below' if offset > 0 else 'above'} the "
                "predicted ones, as if they had another level of theory or another zero."
            )
        if self.force_errors is not None and self.data.forces is not None:
            known = np.isfinite(self.force_errors)
            forces, misses = self.data.forces[known], self.force_errors[known]
            # At a minimum the forces are all noise.
            if abs(misses).max(initial=0) > 0.05 and (factor := _factor(forces, forces + misses, 1.5)) is not None:
                yield f"In the test data: {force_fault(factor)}"

    def as_dict(self) -> dict[str, Any]:
        return {
            "validation": self.kind,
            "n_test": len(self.data),
            "coverage95": self.coverage95,
            "errors": self.errors,
        }
