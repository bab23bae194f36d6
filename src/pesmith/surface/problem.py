"""From molecular data to a regression problem, and from its errors back to forces."""

import logging
from dataclasses import replace

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.kernels import Averaged, Features, parse_kernel
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.descriptors import Descriptor, make_descriptor
from pesmith.molecule.frames import internal_directions
from pesmith.molecule.symmetry import Symmetry
from pesmith.regression import gpr
from pesmith.regression.model import Problem
from pesmith.regression.process import Observations
from pesmith.surface.options import FitOptions

log = logging.getLogger(__name__)

_CANDIDATES = ("log", "distance")
_TRIAL_ROWS = 800
_FRAMES = 100  # whose Jacobians are held at once
# In the descriptors' units. Forces tell of a coordinate even where the geometries never move it.
_LEAST_SPREAD = 0.01


def slots(data: Dataset) -> int:
    """The observations in each frame: its energy, and its force along each internal direction."""
    return 1 if data.forces is None else 1 + max(1, 3 * len(data.numbers) - 6)


def observe(data: Dataset, descriptor: Descriptor, directions: Array | None = None) -> Observations:
    """Forces along translations and rotations are zero, and would only make the matrix singular.

    `directions` (n, 3N, 3N - 6) take the place of the internal ones.
    """
    assert data.energies is not None
    x = descriptor.features(data.positions)
    if data.forces is None:
        return Observations.of_values(x, data.energies)
    internal = internal_directions(data.positions)
    slopes = -np.einsum("nk,nkm->nm", data.forces.reshape(len(x), -1), internal)
    if directions is not None:
        slopes = np.einsum("nk,nkm->nm", np.einsum("nkm,nm->nk", internal, slopes), directions)
    directions = internal if directions is None else directions
    jets = np.empty((len(x), 1 + slopes.shape[1], x.shape[1]))
    jets[:, 0] = x
    for part in (slice(start, start + _FRAMES) for start in range(0, len(x), _FRAMES)):
        jets[part, 1:] = (descriptor.jacobian(data.positions[part]) @ directions[part]).transpose(0, 2, 1)
    return Observations(jets, np.column_stack([data.energies, slopes]))


def force_errors(data: Dataset, slope_errors: Array) -> Array | None:
    """Cartesian errors, from those along the internal directions. Any net force in the labels is error too."""
    if data.forces is None:
        return None
    directions, labels = internal_directions(data.positions), data.forces.reshape(len(data), -1)
    predicted = np.einsum("nk,nkm->nm", labels, directions) - slope_errors
    return (np.einsum("nkm,nm->nk", directions, predicted) - labels).reshape(data.forces.shape)


def pose(data: Dataset, descriptor: Descriptor, options: FitOptions) -> Problem:
    """The problem of learning `data`, with its frames in the order given."""
    observations, kernel = observe(data, descriptor), parse_kernel(options.kernel)
    if options.optimise_inducing and descriptor.name == "internal":
        raise InputError("Inducing points cannot be moved in internal coordinates. Choose another --descriptor.")
    if len(descriptor.columns) > 1:
        rows = descriptor.columns if kernel.singles_out_features else descriptor.rows
        kernel = Averaged(kernel, rows, descriptor.columns)
    features = Features(observations.jets[:, 0], descriptor.orbits, descriptor.periods, _LEAST_SPREAD)
    return Problem(
        observations, kernel.adapt(features), list(descriptor.labels), descriptor.columns, descriptor.periods
    )


def choose_descriptor(data: Dataset, symmetry: Symmetry, options: FitOptions) -> Descriptor:
    """The one asked for; for "auto", the candidate under which a sample of the shuffled `data` is likeliest."""

    def make(name: str) -> Descriptor:
        return make_descriptor(name, data.numbers, data.positions, symmetry.permutations)

    if options.descriptor.lower() != "auto":
        return make(options.descriptor)
    # Length scales that the user gave must keep one meaning.
    if options.optimiser is None:
        return make(_CANDIDATES[0])
    log.info("Choosing a descriptor")
    sample, quick = data[: max(20, _TRIAL_ROWS // slots(data))], replace(options, optimiser="lbfgs", cv_weight=0.0)

    def cost(descriptor: Descriptor) -> float:
        return gpr.optimise(gpr.objective_for(pose(sample, descriptor, quick), quick), quick).cost

    return min(map(make, _CANDIDATES), key=cost)
