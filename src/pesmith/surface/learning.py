"""Learning checked data: symmetry, descriptor, method, and the errors that the method's held-out frames show."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pesmith.molecule.dataset import Dataset
from pesmith.molecule.descriptors import Distances
from pesmith.molecule.duplicates import pair_distances
from pesmith.molecule.grid import find_grid
from pesmith.molecule.symmetry import find_symmetry
from pesmith.regression import methods
from pesmith.regression.process import shuffle
from pesmith.surface.assessment import Assessment
from pesmith.surface.baseline import Baseline
from pesmith.surface.calibration import Calibration, cross_calibrated
from pesmith.surface.diagnosis import diagnose
from pesmith.surface.dipoles import fit_dipoles
from pesmith.surface.domain import Domain
from pesmith.surface.fragment_problem import FragmentProblem, plan_fragments
from pesmith.surface.learned import FitRecord, LearnedSurface
from pesmith.surface.options import FitOptions
from pesmith.surface.problem import choose_descriptor, force_errors, pose, slots
from pesmith.surface.wall import Wall


def learn(
    data: Dataset, unchecked: Dataset, baseline: Baseline | None, options: FitOptions, note: Callable[..., None]
) -> LearnedSurface:
    """The surface, with cross-validation errors. The `baseline`'s reference holds the frames of `data`."""
    labels = data if baseline is None else _difference(data, baseline.reference)
    local = plan_fragments(labels, options)
    method, reason = ("gpr", "") if local else methods.choose_method(len(labels), slots(labels), options)
    symmetry = local or find_symmetry(data.numbers, data.positions, options.symmetry)
    note(reason, symmetry.note)
    data = replace(data, forces=None) if labels.forces is None else data
    if (orders := symmetry.renumber(data.positions)) is not None:
        data, labels = _renumbered(data, orders), _renumbered(labels, orders)
    assert data.energies is not None

    order = shuffle(pair_distances(data.positions), options.seed)
    labels = labels[order]
    fragments = FragmentProblem(labels, symmetry, options.symmetry != "none") if local else None
    descriptor = fragments.descriptor if fragments else choose_descriptor(labels, symmetry, options)
    problem = fragments.problem if fragments else pose(labels, descriptor, options)
    distances = Distances("log", data.numbers, symmetry.permutations)
    if options.optimiser == "basinhopping+adam" and (grid := find_grid(unchecked)):
        problem = replace(problem, one_mode=np.isin(labels.frames, unchecked.frames[grid.coupling <= 1]))
    trained = methods.train(problem, method, options)
    assert trained.held_out is not None
    errors, variances = trained.held_out.errors, trained.held_out.variances
    expected = trained.held_out.scale, trained.held_out.flattered
    note(*trained.notes)
    judged = np.isfinite(errors[:, 0])
    if trained.outliers is None:
        energies = pose(replace(labels, forces=None), distances if fragments else descriptor, FitOptions())
        outliers, finding = diagnose(labels, energies, errors[:, 0])
    else:
        outliers, judged[trained.outliers] = np.sort(labels.frames[trained.outliers]), False
        finding = (
            f"Taken for outliers, such as unconverged calculations: {labels.name(trained.outliers, 100)}. They hardly "
            "affect the surface, and are left out of the cross-validation errors."
        ) * bool(len(outliers))
    note(finding)

    errors, variances, places = errors[judged], variances[judged], order[judged]
    std, back = cross_calibrated(errors[:, 0], variances, *expected), places.argsort()
    held_out = Assessment(
        trained.held_out.kind,
        data[places[back]],
        errors[back, 0],
        std[back],
        (fragments.force_errors if fragments else force_errors)(labels[judged][back], errors[back, 1:]),
    )
    curve = np.vstack([trained.held_out.curve, [len(data), held_out.errors["energy"]["rmse"]]])
    classes = fragments.classes if fragments else None
    # A correction leaves it to its baseline to rise.
    wall = None if baseline else Wall.of(data.numbers, data.positions, distances.orbits if classes is None else classes)
    return LearnedSurface(
        symmetry,
        descriptor,
        trained.model,
        Calibration.fit(errors[:, 0], variances, *expected),
        Domain.of(data.numbers, data.positions[order], data.energies[order], symmetry.permutations, classes),
        FitRecord(data, held_out, curve, (), 0.0, outliers),
        fit_dipoles(data, symmetry, options.seed),
        baseline,
        wall,
    )


def _difference(data: Dataset, cheap: Dataset) -> Dataset:
    assert data.energies is not None and cheap.energies is not None
    forces = None if data.forces is None or cheap.forces is None else data.forces - cheap.forces
    return replace(data, energies=data.energies - cheap.energies, forces=forces)


def _renumbered(data: Dataset, orders: np.ndarray) -> Dataset:
    index = np.arange(len(data))[:, None], orders
    return replace(data, positions=data.positions[index], forces=None if data.forces is None else data.forces[index])
