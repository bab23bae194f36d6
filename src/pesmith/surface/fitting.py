"""From a dataset to a surface whose errors are known."""

import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from pesmith.errors import DataError, InputError, PesmithWarning
from pesmith.molecule.check import check
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.duplicates import pair_distances
from pesmith.molecule.symmetry import Symmetry, find_symmetry
from pesmith.regression import gpr
from pesmith.regression.process import shuffle
from pesmith.surface.assessment import Assessment, require_test_labels
from pesmith.surface.calibration import Calibration, cross_calibrated
from pesmith.surface.diagnosis import diagnose
from pesmith.surface.domain import Domain
from pesmith.surface.learned import FitRecord, LearnedSurface
from pesmith.surface.options import FitOptions
from pesmith.surface.problem import choose_descriptor, force_errors, pose, slots


def fit(data: Dataset, *, test: Dataset | None = None, **options: Any) -> LearnedSurface:
    """Learn a surface from all of `data`.

    Its held-out errors, in `surface.record.held_out`, are those on `test` if that is given, and otherwise
    come from cross-validation over whole geometries. `options` are the fields of `FitOptions`.
    """
    began, settings = time.perf_counter(), FitOptions.of(options)
    _require_inputs(data, test, settings)
    notes: list[str] = []

    def note(*messages: str) -> None:
        for message in filter(None, messages):
            notes.append(message)
            warnings.warn(message, PesmithWarning, stacklevel=3)

    checked = check(data, forces=settings.forces is not False)
    note(*checked.notes)
    gpr.require_memory(len(checked.data), slots(checked.data), settings)
    symmetry = find_symmetry(data.numbers, checked.data.positions, settings.symmetry)
    note(symmetry.note)
    order = shuffle(pair_distances(checked.data.positions), settings.seed)
    training = _renumbered(checked.data, symmetry)[order]
    assert training.energies is not None

    descriptor = choose_descriptor(training, symmetry, settings)
    trained = gpr.train(pose(training, descriptor, settings), settings)
    assert trained.held_out is not None
    errors, variances = trained.held_out.errors, trained.held_out.variances
    note(*trained.notes, *diagnose(training, errors[:, 0], variances, descriptor))

    back = order.argsort()
    std = cross_calibrated(errors[:, 0], variances)
    assessment = Assessment(
        trained.held_out.kind,
        training[back],
        errors[back, 0],
        std[back],
        force_errors(training[back], errors[back, 1:]),
    )
    curve = np.vstack([trained.held_out.curve, [len(training), assessment.errors["energy"]["rmse"]]])
    surface = LearnedSurface(
        symmetry,
        descriptor,
        trained.model,
        Calibration.fit(errors[:, 0], variances),
        Domain.of(data.numbers, training.positions, training.energies, symmetry.permutations),
        FitRecord(training[back], assessment, curve, tuple(notes), 0.0),
    )
    held_out = assessment if test is None else surface.test(test)
    return replace(surface, record=replace(surface.record, held_out=held_out, seconds=time.perf_counter() - began))


def _require_inputs(data: Dataset, test: Dataset | None, options: FitOptions) -> None:
    if not isinstance(data, Dataset) or not isinstance(test, Dataset | None):
        raise InputError("fit takes Datasets. Make one with pesmith.read(FILE) or pesmith.Dataset(...).")
    if options.forces and data.forces is None:
        raise DataError("Training on forces was asked for, but the data have none.")
    if test is not None:
        if sorted(test.numbers) != sorted(data.numbers):
            raise DataError(f"The training data are of {data.formula}, but the test data of {test.formula}.")
        require_test_labels(test)


def _renumbered(data: Dataset, symmetry: Symmetry) -> Dataset:
    if (orders := symmetry.renumber(data.positions)) is None:
        return data
    index = np.arange(len(data))[:, None], orders
    forces = None if data.forces is None else data.forces[index]
    return Dataset(data.numbers, data.positions[index], data.energies, forces, data.frames)
