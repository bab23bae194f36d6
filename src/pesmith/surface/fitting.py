"""From a dataset to a surface whose errors are known."""

import logging
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from pesmith.errors import DataError, InputError, PesmithWarning
from pesmith.molecule.check import check
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.duplicates import match
from pesmith.surface.assessment import Assessment, require_test_data
from pesmith.surface.base import Surface
from pesmith.surface.baseline import MANY, Baseline, require_labels, require_same_molecule
from pesmith.surface.grid_fit import complete_grid, learn_grid
from pesmith.surface.learned import LearnedSurface
from pesmith.surface.learning import learn
from pesmith.surface.options import FitOptions

log = logging.getLogger(__name__)


def fit(
    data: Dataset, *, test: Dataset | None = None, baseline: Dataset | Surface | None = None, **options: Any
) -> LearnedSurface:
    """Learn a surface from all of `data`.

    Its held-out errors, in `surface.record.held_out`, are those on `test` if that is given, and otherwise
    come from cross-validation over whole geometries. With a `baseline` at a cheaper level, only the difference
    from that is learned. `options` are the fields of `FitOptions`.
    """
    began, settings = time.perf_counter(), FitOptions.of(options)
    settings.require_meaningful()
    _require_inputs(data, test, settings)
    notes: list[str] = []

    def note(*messages: str) -> None:
        for message in filter(None, messages):
            notes.append(message)
            warnings.warn(message, PesmithWarning, stacklevel=3)

    if settings.method == "svr" and settings.forces is None and data.forces is not None:
        note("svr cannot train on forces, so only the energies were used.")
        settings = replace(settings, forces=False)
    if baseline is None and (grid := complete_grid(data, settings)):
        surface = learn_grid(data, grid, settings, note)
        return _recorded(surface, surface.record.held_out if test is None else surface.test(test), notes, began)
    checked = check(data, forces=settings.forces is not False)
    note(*checked.notes)
    cheap = None
    if baseline is not None:
        cheap = _cheap_level(checked.data, test, baseline, settings)
        if checked.data.forces is not None and cheap.reference.forces is None:
            if settings.forces:
                raise DataError("Training on forces was asked for, but the baseline lacks forces for some frames.")
            note("The baseline lacks forces, so only the energies were used.")
        if isinstance(baseline, Dataset) and isinstance(cheap.surface, LearnedSurface):
            notes.extend(f"Baseline: {message}" for message in cheap.surface.record.notes)
    surface = learn(checked.data, data, cheap, settings, note)

    held_out = surface.record.held_out
    if cheap is not None and isinstance(cheap.surface, LearnedSurface) and isinstance(baseline, Dataset):
        held_out = _with_cheap_errors(held_out, cheap.surface.record.held_out)
    if test is not None:
        held_out = surface.test(test, baseline=baseline if cheap and cheap.surface is None else None)
    return _recorded(surface, held_out, notes, began)


def _recorded(surface: LearnedSurface, held_out: Assessment, notes: list[str], began: float) -> LearnedSurface:
    record = replace(surface.record, held_out=held_out, notes=tuple(notes), seconds=time.perf_counter() - began)
    return replace(surface, record=record)


def _require_inputs(data: Dataset, test: Dataset | None, options: FitOptions) -> None:
    if not isinstance(data, Dataset) or not isinstance(test, Dataset | None):
        raise InputError("fit takes Datasets. Make one with pesmith.read(FILE) or pesmith.Dataset(...).")
    if options.forces and data.forces is None:
        raise DataError("Training on forces was asked for, but the data have none.")
    if test is not None:
        require_test_data(data, test)


def _cheap_level(data: Dataset, test: Dataset | None, source: Dataset | Surface, options: FitOptions) -> Baseline:
    """The baseline, with its labels at every frame of `data` as its reference."""
    require_same_molecule(data, source)
    if isinstance(source, Surface):
        found = Baseline(data, source)
    else:
        # A surface that had seen the test geometries would make the test too easy.
        usable = source if test is None else source[match(source, test).index < 0]
        if len(usable) >= MANY * len(data):
            log.info("Fitting the baseline to %d frames", len(usable))
            shared: dict[str, Any] = {
                "seed": options.seed,
                "memory": options.memory,
                "device": options.device,
                "symmetry": options.symmetry,
            }
            try:
                surface = fit(usable, forces=False if options.forces is False else None, **shared)
            except DataError as error:
                raise DataError(f"In the baseline: {error}") from None
            # Frames that its check left out, for conflicting labels, must not come back as labels.
            found = Baseline(data, surface, source[match(source, surface.record.training).index >= 0])
        else:
            found = Baseline(data, None, source)
            for frames, kind in ((data, "training"), (test, "test")):
                require_labels(frames, kind, source)
    energies, forces = found.evaluate(data.positions, data.forces is not None)
    forces = forces if forces is not None and np.isfinite(forces).all() else None
    reference = Dataset(data.numbers, data.positions, energies, forces, data.frames)
    if found.surface is None:
        try:
            check(reference)
        except DataError as error:
            raise DataError(f"In the baseline: {error}") from None
    _require_alike(data, reference)
    facts = found.surface.summary() if found.surface else {"solver": ""}
    return Baseline(reference, found.surface, name=facts["method"] if facts["solver"] is None else "")


def _require_alike(data: Dataset, cheap: Dataset) -> None:
    assert data.energies is not None and cheap.energies is not None
    if np.ptp(data.energies - cheap.energies) < 1e-5 * data.energies.std():
        raise DataError("The baseline has the same energies as the data, so there is no correction to learn.")
    if not 1 / 3 < (ratio := cheap.energies.std() / data.energies.std()) < 3:
        raise DataError(
            f"The baseline's energies vary {ratio:.3g} times as much as the data's, at the same geometries. "
            "Both files must be in one unit."
        )


def _with_cheap_errors(own: Assessment, cheap: Assessment) -> Assessment:
    """The errors of the whole: at a new geometry, the baseline's surface has not seen it either."""
    found = match(own.data, cheap.data)
    seen, index = found.index >= 0, found.index
    forces = own.force_errors
    if forces is not None and cheap.force_errors is not None:
        forces = forces + seen[:, None, None] * found.carry(cheap.force_errors)
    std = np.hypot(own.energy_std, seen * np.nan_to_num(cheap.energy_std[index]))
    return Assessment(own.kind, own.data, own.energy_errors + seen * cheap.energy_errors[index], std, forces)
