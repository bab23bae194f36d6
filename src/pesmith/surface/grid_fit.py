"""Fitting data that form a complete n-mode grid, exactly and at a cost linear in their number."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import combinations
from math import comb

import numpy as np
from ase.data import atomic_masses_common

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError
from pesmith.linalg.threads import serial_blas
from pesmith.molecule.check import check
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.eckart import NearestNumbering, NormalCoordinates
from pesmith.molecule.grid import Grid, find_grid
from pesmith.molecule.symmetry import find_symmetry
from pesmith.regression.kronecker import Bars, GridMean, GridVariance, fit_bars
from pesmith.regression.model import Model
from pesmith.surface.assessment import Assessment
from pesmith.surface.calibration import Calibration, cross_calibrated
from pesmith.surface.dipoles import fit_dipoles
from pesmith.surface.domain import Domain
from pesmith.surface.learned import FitRecord, LearnedSurface
from pesmith.surface.options import FitOptions

log = logging.getLogger(__name__)

_KEPT = 4000  # frames that are checked, cross-validated and kept in the model file
_FEWEST_NODES = 6
_FREE = ("method", "forces", "seed", "memory", "symmetry", "device")  # any other option asks for an ordinary fit


@dataclass(frozen=True, eq=False)
class CompleteGrid:
    """For each order k, `frames` (C, g, ..., g) says which frame stands at each place on the cuts of k modes.

    `places` (M, g) are those of its nodes among the grid's values.
    """

    grid: Grid
    descriptor: NormalCoordinates
    centre: int
    places: list[Indices]
    frames: list[Indices]

    def cuts(self, order: int) -> Indices:
        return np.array(list(combinations(range(len(self.grid.axes)), order)))

    def lower(self, order: int, axes: tuple[int, ...]) -> tuple[Indices, ...]:
        """The index, into tensors of the order len(axes), of each place's projection on those of its axes."""
        cuts, below = self.cuts(order), len(axes)
        rank = {cut: i for i, cut in enumerate(map(tuple, self.cuts(below).tolist()))}
        nodes = np.array(
            [
                np.searchsorted(low, high)
                for low, high in zip(self.places[below - 1], self.places[order - 1], strict=True)
            ]
        )
        index = [np.array([rank[tuple(cut)] for cut in cuts[:, axes].tolist()]).reshape(-1, *[1] * order)]
        return (
            *index,
            *(nodes[cuts[:, a]].reshape(len(cuts), *(-1 if k == a else 1 for k in range(order))) for a in axes),
        )


def complete_grid(data: Dataset, options: FitOptions) -> CompleteGrid | None:
    """The grid, if the frames are every point of one along all 3N - 6 modes and no option asks for something else."""
    plain = all(getattr(options, f.name) == f.default for f in fields(options) if f.name not in _FREE)
    if not plain or options.method not in (None, "gpr") or data.energies is None:
        return None
    if (data.forces is not None and options.forces is not False) or (grid := find_grid(data)) is None:
        return None
    masses = atomic_masses_common[data.numbers][:, None]
    origin = grid.origin - (masses * grid.origin).sum(axis=0) / masses.sum()
    rigid = np.concatenate([(masses * grid.axes).sum(axis=1), np.cross(masses * origin, grid.axes).sum(axis=1)])
    size, steps = len(grid.axes), grid.steps
    coupling = np.count_nonzero(steps, axis=1)
    if size != origin.size - 6 or np.abs(rigid).max() > 1e-3 or coupling.max() < 2 or (coupling == 0).sum() != 1:
        return None
    places: list[Indices] = []
    frames = []
    for order in range(1, coupling.max() + 1):
        rows = np.flatnonzero(coupling == order)
        modes = np.nonzero(steps[rows])[1].reshape(-1, order)
        spots = grid.places[rows[:, None], modes]
        nodes = [np.flatnonzero(np.bincount(spots[modes == m], minlength=1)) for m in range(size)]
        count = len(nodes[0])
        nested = not places or all(np.isin(own, below).all() for own, below in zip(nodes, places[-1], strict=True))
        if not nested or {len(own) for own in nodes} != {count} or len(rows) != comb(size, order) * count**order:
            return None
        ranks = np.zeros((size, spots.max() + 1), dtype=np.intp)
        np.put_along_axis(ranks, np.array(nodes), np.arange(count), 1)
        table = np.full((comb(size, order), *[count] * order), -1)
        table[np.unique(modes @ size ** np.arange(order)[::-1], return_inverse=True)[1], *ranks[modes, spots].T] = rows
        if (table < 0).any():
            return None
        places.append(np.array(nodes))
        frames.append(table)
    if places[0].shape[1] < _FEWEST_NODES:
        return None
    descriptor = NormalCoordinates("normal modes", data.numbers, np.arange(len(origin))[None], origin, grid.axes)
    return CompleteGrid(grid, descriptor, int(coupling.argmin()), places, frames)


def _subsets(order: int) -> list[tuple[int, ...]]:
    return [axes for k in range(1, order) for axes in combinations(range(order), k)]


def _fit_orders(found: CompleteGrid, heights: Array) -> list[Bars]:
    orders: list[Bars] = []
    for order, (places, frames) in enumerate(zip(found.places, found.frames, strict=True), 1):
        log.info("Fitting the cuts of %d modes", order)
        bars = heights[frames]
        for axes in _subsets(order):
            bars -= orders[len(axes) - 1].values[found.lower(order, axes)]
        nodes = np.array([values[own] for values, own in zip(found.grid.values, places, strict=True)])
        orders.append(fit_bars(found.cuts(order), nodes, bars))
    return orders


def _left_out(found: CompleteGrid, orders: list[Bars], count: int) -> tuple[Array, Array]:
    """(count,) each frame's error and its variance, with one node of one of its modes left out of every cut.

    They are NaN where that node is on the rim, which would test extrapolation.
    """
    errors, variances = np.full((2, count), np.nan)
    own = [[bars.left_out(axis) for axis in range(bars.order)] for bars in orders]
    for order, frames in enumerate(found.frames, 1):
        for axis in range(order):
            both = np.array(own[order - 1][axis])
            for axes in (axes for axes in _subsets(order) if axis in axes):
                both += [part[found.lower(order, axes)] for part in own[len(axes) - 1][axes.index(axis)]]
            np.moveaxis(both, axis + 2, 0)[[0, -1]] = np.nan
            taken = frames % order == axis
            errors[frames[taken]], variances[frames[taken]] = both[:, taken]
    return errors, variances


def learn_grid(data: Dataset, found: CompleteGrid, options: FitOptions, note: Callable[..., None]) -> LearnedSurface:
    assert data.energies is not None
    if not (finite := np.isfinite(data.energies)).all():
        raise DataError(f"The energies are missing or not finite in {data.name(~finite)}. Mend or remove that.")
    chance = np.random.default_rng(options.seed).permutation(len(data))[:_KEPT]
    kept = np.unique(np.concatenate([[found.centre], found.frames[0].ravel(), chance]))
    sample = replace(data[kept], forces=None)
    note(*check(sample).grid_notes)
    with serial_blas():
        orders = _fit_orders(found, data.energies - data.energies[found.centre])
        errors, variances = (values[kept] for values in _left_out(found, orders, len(data)))
    if len(orders) < len(found.grid.axes):
        note(
            f"These data are a grid, so the surface couples at most {len(orders)} of its modes at once, and its errors "
            "are those on the grid's cuts. For a surface in all dimensions, add --descriptor log."
        )
    judged = np.isfinite(errors)
    errors, variances = errors[judged], variances[judged]
    held_out = Assessment("leave-a-node-out", sample[judged], errors, cross_calibrated(errors, variances), None)
    counts = ",".join(str(places.shape[1]) for places in found.places)
    details = {
        "n_train": len(data),
        "grid": f"g[{counts}]",
        "log_likelihood": sum(b.log_likelihood()[0] for b in orders),
    }
    lengths = [
        (f"length scale of mode {m + 1} in cuts of {b.order}", float(v))
        for b in orders
        for m, v in enumerate(b.lengths)
    ]
    mean = GridMean(tuple(orders), float(data.energies[found.centre]))
    symmetry = find_symmetry(data.numbers, found.grid.origin[None], options.symmetry)
    return LearnedSurface(
        NearestNumbering(
            **{f.name: getattr(symmetry, f.name) for f in fields(symmetry)}, origin=found.descriptor.origin
        ),
        found.descriptor,
        Model("gpr", "kronecker", mean, GridVariance(tuple(orders)), tuple(details.items()), tuple(lengths)),
        Calibration.fit(errors, variances),
        Domain.of(data.numbers, sample.positions, data.energies[kept], symmetry.permutations),
        FitRecord(sample, held_out, np.empty((0, 2)), (), 0.0, np.zeros(0, dtype=np.intp)),
        fit_dipoles(sample, symmetry, options.seed),
    )
