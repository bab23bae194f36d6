"""Learning one column of a plain table from the others. Nothing is converted: results are in the table's units."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, InputError, PesmithWarning, name_frames
from pesmith.files import PathLike
from pesmith.formats.feature_rows import Rows, Source, read_rows
from pesmith.records import stored
from pesmith.regression.model import Model
from pesmith.surface.assessment import coverage, statistics
from pesmith.surface.calibration import Calibration, cross_calibrated
from pesmith.surface.diagnosis import Labels, diagnose_labels
from pesmith.surface.domain import out_of_range
from pesmith.surface.model_file import read_archive, write_archive
from pesmith.surface.options import FitOptions


@dataclass(frozen=True)
class Values:
    """(n,) predictions, their standard deviations, and whether each lies outside the training data."""

    values: Array
    std: Array
    outside: np.ndarray


@stored("value-errors")
@dataclass(frozen=True, eq=False)
class ValueErrors:
    """(n,) labels, the predictions less those, and their error bars, which are NaN where they are not known.

    `kind` is "test", or the kind of cross-validation.
    """

    kind: str
    labels: Array
    errors: Array
    std: Array

    @property
    def coverage95(self) -> float | None:
        return coverage(self.errors, self.std)

    def as_dict(self, name: str) -> dict[str, Any]:
        errors = {name: statistics(self.errors)}
        return {"validation": self.kind, "n_test": len(self.errors), "coverage95": self.coverage95, "errors": errors}


def warn_if_trained_on(x: Array, training: Array, places: Indices | range) -> None:
    known = set(map(tuple, training.tolist()))
    if len(seen := np.asarray(places)[[tuple(row) in known for row in x.tolist()]]):
        message = f"The model was trained on test {name_frames(seen)}, so these errors flatter it."
        warnings.warn(message, PesmithWarning, stacklevel=3)


@stored("table-model")
@dataclass(frozen=True, eq=False)
class TableModel:
    """The column `target` as a function of the columns `features`, which were x (n, d) in training."""

    features: tuple[str, ...]
    target: str
    x: Array
    model: Model
    calibration: Calibration
    held_out: ValueErrors
    notes: tuple[str, ...]
    seconds: float

    def read(self, source: Source, labels: bool = True) -> Rows:
        """This model's columns of a table, found by name."""
        return read_rows(source, self.target, self.features, labels)

    def predict(self, x: ArrayLike) -> Values:
        """At x (n, d). A row is outside if a feature leaves its training range by a quarter of that range."""
        x = np.asarray(x, dtype=float)
        if x.ndim != 2 or x.shape[1] != len(self.features) or not np.isfinite(x).all():
            raise InputError(f"Give rows of finite values of {', '.join(self.features)}; got the shape {x.shape}.")
        variance, outside = self.model.variance, out_of_range(x, self.x)
        return Values(self.model.mean.evaluate(x)[0], self.calibration(variance(x) + variance.noise), outside)

    def test(self, rows: Rows) -> ValueErrors:
        warn_if_trained_on(rows.x, self.x, rows.places)
        found = self.predict(rows.x)
        return ValueErrors("test", rows.y, found.values - rows.y, found.std)

    def summary(self) -> dict[str, Any]:
        """What `pesmith fit --json` prints."""
        return {
            "method": self.model.method,
            "solver": self.model.solver,
            "target": self.target,
            "features": list(self.features),
            "n_train": len(self.x),
            "seconds": self.seconds,
            **self.held_out.as_dict(self.target),
            **dict(self.model.details),
            "hyperparameters": dict(self.model.hyperparameters),
            "notes": list(self.notes),
        }

    def save(self, path: PathLike) -> None:
        write_archive(path, "table", self)


def load_table_model(path: PathLike) -> TableModel:
    return read_archive(path, "table", TableModel, "a model of a table. Make one with `pesmith fit TABLE`")


def fit_table(
    source: Source,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    test: Source | None = None,
    **options: Any,
) -> TableModel:
    """Learn a column of a table. Its held-out errors are those on the table `test`, or else from cross-validation.

    Parameters
    ----------
    source : a table, or several to be joined. Each may end in a slice.
    target : by default the column energy, E or iqa, or else the last.
    features : by default FEREBUS's f1, f2, ..., or else all the other columns of numbers but a row counter.
    options : those of `pesmith.fit` that do not concern a molecule.
    """
    from pesmith.regression import methods

    began, settings = time.perf_counter(), FitOptions.of(options)
    for name in filter(options.get, ("descriptor", "symmetry", "forces")):
        raise InputError(f"The option {name} means nothing to a table of features. Drop it.")
    settings.require_meaningful()
    rows = read_rows(source, target, features)
    tested = None if test is None else read_rows(test, rows.target, rows.features)
    distinct = np.sort(np.unique(np.column_stack([rows.x, rows.y]), axis=0, return_index=True)[1])
    x, y = rows.x[distinct], rows.y[distinct]
    if len(np.unique(x, axis=0)) < 3 or not np.ptp(y):
        raise DataError(f"There is nothing to learn: {rows.target} must vary, over at least 3 distinct rows.")

    method, reason = methods.choose_method(len(x), 1, settings)
    problem, order = methods.pose_plain(x, y, settings.kernel, list(rows.features), method, settings.seed)
    trained = methods.train(problem, method, settings)
    held = trained.held_out
    assert held is not None

    notes, judged = [reason, *trained.notes], np.isfinite(held.errors[:, 0])
    if copies := len(rows.y) - len(y):
        notes.append(f"Left out copies of rows ({copies}), which would make the held-out errors look too small.")
    if rows.words:
        notes.append(f"Left out the columns of text: {', '.join(rows.words)}. If one matters, code it as numbers.")
    places = rows.places[distinct][order]
    if trained.outliers is None:
        plain = methods.pose_plain(x, y, FitOptions().kernel, list(rows.features), "gpr", settings.seed)[0]
        faults = "a feature were missing", "these features do not determine them: check --target and --features"
        notes.append(diagnose_labels(Labels(y[order], places, "values", "", *faults), plain, held.errors[:, 0])[1])
    elif len(trained.outliers):
        judged[trained.outliers] = False
        outliers = name_frames(np.sort(places[trained.outliers]), most=100)
        notes.append(f"Taken for outliers, and left out of the cross-validation errors: {outliers}.")
    for note in (notes := list(filter(None, notes))):
        warnings.warn(note, PesmithWarning, stacklevel=2)
    errors, variances = held.errors[judged, 0], held.variances[judged]
    held_out = ValueErrors(held.kind, y[order][judged], errors, cross_calibrated(errors, variances, scale=held.scale))
    calibration = Calibration.fit(errors, variances, held.scale)
    model = TableModel(rows.features, rows.target, x, trained.model, calibration, held_out, tuple(notes), 0.0)
    return replace(model, held_out=model.test(tested) if tested else held_out, seconds=time.perf_counter() - began)
