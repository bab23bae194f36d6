"""A surface's errors on frames that it was not trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError, name_frames
from pesmith.molecule.dataset import Dataset
from pesmith.records import stored

Z95 = 1.959963984540054


def require_test_labels(data: Dataset) -> Array:
    """The energies of `data`, which must all be there."""
    if data.energies is None or not len(data):
        raise DataError("The test data have no energies to compare with.")
    if not (finite := np.isfinite(data.energies) & np.isfinite(data.positions).all(axis=(1, 2))).all():
        raise DataError(f"Numbers are missing or not finite in test {name_frames(data.frames[~finite])}.")
    return data.energies


def _statistics(errors: Array) -> dict[str, float]:
    sizes = np.abs(errors[np.isfinite(errors)])
    return {"mae": float(sizes.mean()), "rmse": float(np.sqrt(np.mean(sizes**2))), "max": float(sizes.max())}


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
        errors = {"energy": _statistics(self.energy_errors)}
        if self.force_errors is not None and np.isfinite(self.force_errors).any():
            errors["forces"] = _statistics(self.force_errors)
        return errors

    @property
    def coverage95(self) -> float | None:
        """The share of labels inside their 95% intervals."""
        known = np.isfinite(self.energy_std)
        inside = np.abs(self.energy_errors[known]) <= Z95 * self.energy_std[known]
        return float(inside.mean()) if known.any() else None

    def as_dict(self) -> dict[str, Any]:
        return {
            "validation": self.kind,
            "n_test": len(self.data),
            "coverage95": self.coverage95,
            "errors": self.errors,
        }
