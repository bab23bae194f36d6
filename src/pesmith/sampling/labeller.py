"""Labels for any geometries: from the store where it has them or their images, and otherwise from workers."""

import logging
import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError, DataError, InputError, PesmithWarning, name_frames
from pesmith.files import PathLike
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.duplicates import Matches, match, pair_distances
from pesmith.sampling.level import Labels, Level, SetupError
from pesmith.sampling.levels import FileLevel
from pesmith.sampling.store import Point, Store
from pesmith.sampling.workers import DaskPool, LocalPool, Outcome, Pool, run

log = logging.getLogger(__name__)

# A level that fails inexplicably so often before its first success is taken to be set up wrongly.
_STRIKES = 3
# In Å. Two geometries share a result only if no force could make their energies differ by 0.01 cm-1.
_SAME = 1e-7


class Waiting(ComputationError):
    """Geometries at a `FileLevel` wait for the user."""

    def __init__(self, level: str, geometries: Dataset) -> None:
        super().__init__(f"{len(geometries)} geometries wait for results at {level}.")
        self.level, self.geometries = level, geometries


@dataclass
class Tally:
    """Of the geometries asked for at one level: `points` = `computed` + `reused` + `failed`."""

    points: int = 0
    computed: int = 0
    reused: int = 0
    failed: int = 0


def _match(data: Dataset, known: Dataset) -> Matches:
    """Geometries with the very same bytes first, and then images under rotation, reflection and exchange."""
    n, atoms, _ = data.positions.shape
    rows = {geometry.tobytes(): i for i, geometry in reversed(list(enumerate(known.positions)))}
    index = np.array([rows.get(geometry.tobytes(), -1) for geometry in data.positions], dtype=np.intp)
    found = Matches(index, np.tile(np.arange(atoms), (n, 1)), np.tile(np.eye(3), (n, 1, 1)))
    if len(known) and len(rest := np.flatnonzero(index < 0)):
        images = _exact(data[rest], known)
        found.index[rest], found.order[rest], found.rotation[rest] = images.index, images.order, images.rotation
    return found


def _exact(data: Dataset, known: Dataset) -> Matches:
    found = match(data, known)
    gaps = data.positions - found.carry(known.positions)
    found.index[np.abs(gaps - gaps.mean(axis=1, keepdims=True)).max(axis=(1, 2)) > _SAME] = -1
    return found


class Labeller:
    """Owns a run folder and a pool of workers, which starts when it is first needed."""

    def __init__(
        self,
        folder: PathLike | None,
        numbers: Indices,
        workers: int | None = None,
        cluster: str | None = None,
        retry: bool = False,
    ) -> None:
        if workers is not None and not (isinstance(workers, int) and workers >= 1):
            raise InputError(f"--workers must be a whole number from 1; got {workers!r}.")
        self.store, self.numbers = Store(folder, numbers), numbers
        self.tallies: dict[str, Tally] = {}
        self._workers, self._cluster, self._retry = workers, cluster, retry
        self._pool: Pool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_workers()
        self.store.close()

    def stop_workers(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None

    def tally(self, level: Level) -> Tally:
        return self.tallies.setdefault(level.key, Tally())

    def label(
        self, level: Level, positions: Array, forces: bool, is_sample: bool = True, images: bool = True
    ) -> Dataset:
        """The labels of (n, N, 3) geometries, with NaN energies where the calculation failed.

        With `images`, those that symmetry gave are stored as samples too.
        """
        self._require_unchanged(level)
        data = Dataset(self.numbers, positions)
        distances = pair_distances(data.positions)
        if not (sound := ((distances > 0.01) & (distances < 1e6)).all(axis=1)).all():
            raise DataError(
                f"Positions are not finite, or two atoms coincide, in {name_frames(np.flatnonzero(~sound))}."
            )
        found = _match(data, known := self._usable(level, forces))
        lacking = np.flatnonzero(found.index < 0)
        if len(lacking) and not self._retry:
            lacking = lacking[_match(data[lacking], self.store.failed(level.key)).index < 0]
        twins = _exact(missing := data[lacking], missing).index if len(lacking) else lacking
        groups = np.where(twins < 0, len(twins) + np.arange(len(twins)), twins)
        new = lacking[np.sort(np.unique(groups, return_index=True)[1])]
        if len(new):
            self._compute(level, data.positions[new], forces, is_sample)
            found = _match(data, known := self._usable(level, forces))

        labelled = found.label(data, known)
        labelled = labelled if forces else replace(labelled, forces=None)
        if labelled.dipoles is not None:
            labelled = replace(labelled, dipoles=labelled.dipoles + self._dipole_shifts(level, data, known, found))
        done = found.index >= 0
        if is_sample and images:
            self.store.add(
                (Point(level.key, data.positions[i], _labels(labelled, i)) for i in np.flatnonzero(done)), True
            )
        tally, computed = self.tally(level), int(done[new].sum())
        tally.points, tally.computed = tally.points + len(data), tally.computed + computed
        tally.reused, tally.failed = tally.reused + int(done.sum()) - computed, tally.failed + int((~done).sum())
        return labelled

    def _require_unchanged(self, level: Level) -> None:
        name, now = f"settings {level.key}", level.settings
        before = self.store.fact(name)
        if before not in (None, now) and len(self.store.finished(level.key)):
            raise SetupError(
                f"{level.key} was {before} when {self.store.folder} was filled, and is now {now}. One level must be "
                "one method: give the new calculator another name, or choose another folder."
            )
        if before != now:
            self.store.set_fact(name, now)

    def _dipole_shifts(self, level: Level, data: Dataset, known: Dataset, found: Matches) -> Array:
        """An ion's dipole depends on the origin. If the charge is not known, a shifted image has no dipole."""
        turned = np.einsum("ni,nij->nj", known.positions[found.index].mean(axis=1), found.rotation)
        shifts = data.positions.mean(axis=1) - turned
        return np.where(
            np.abs(shifts).max(axis=1, keepdims=True) < 1e-6, 0.0, getattr(level, "charge", np.nan) * shifts
        )

    def _usable(self, level: Level, forces: bool) -> Dataset:
        return self.store.points(level.key, "forces IS NOT NULL") if forces else self.store.finished(level.key)

    def _compute(self, level: Level, positions: Array, forces: bool, is_sample: bool) -> None:
        level.check(self.numbers, positions[0])
        if forces and not level.has_forces:
            raise SetupError(f"The level {level.key} has no gradients. Add --no-forces.")
        # Rows are made now, so that their order does not depend on which worker is quickest.
        self.store.add((Point(level.key, geometry) for geometry in positions), is_sample)
        self.store.reserve(level.passes, positions)
        if isinstance(level, FileLevel) and self.store.folder:
            raise Waiting(level.key, Dataset(self.numbers, positions))
        if self._pool is None:
            self._pool = DaskPool(self._cluster, self._workers) if self._cluster else LocalPool(self._workers)
        proven = any(counts["level"] == level.key and counts["finished"] for counts in self.store.counts())
        held: dict[int, Outcome] = {}
        finished = 0
        try:
            for arrived in run(self._pool, level, self.numbers, positions, forces):
                held, finished = held | arrived, finished + len(arrived)
                proven = proven or not all(outcome.unexplained for outcome in arrived.values())
                if proven:
                    self.store.add((p for i in held for p in _points(level, positions[i], held[i])), is_sample)
                    self.store.release(level.passes, positions[[i for i in held if held[i].failure]])
                    held = {}
                elif len(held) >= min(_STRIKES, len(positions)):
                    raise SetupError(
                        f"Every point at {level.key} fails. The first: {next(iter(held.values())).failure}"
                    )
                log.info("%s: %d of %d points", level.key, finished, len(positions))
        except BaseException:
            self.stop_workers()
            raise

    def take_results(self, level: Level, results: Dataset) -> None:
        """Store labels computed elsewhere, under the geometries that waited for them. They replace earlier ones."""
        if results.energies is None or not np.isfinite(results.energies).any():
            raise DataError(f"The results for {level.key} have no energies.")
        results, known = results[np.isfinite(results.energies)], self.store.points(level.key)
        places = match(results, known).index
        if (places < 0).all() and len(waiting := self.store.waiting(level.key)):
            ours, theirs = (np.sort(pair_distances(part.positions[:200])) for part in (waiting, results))
            raise DataError(
                f"None of these results is at one of the {len(waiting)} geometries that wait: the nearest is "
                f"{np.abs(ours[:, None] - theirs).max(axis=2).min():.1e} Å off. Keep six decimals, and check the unit."
            )
        filed, new = match(known, results).label(known, results), results[places < 0]
        before, after = np.array(known.energies), np.array(filed.energies)
        changed = np.abs(after - before) > 1e-7
        if known.forces is not None and filed.forces is not None:
            changed |= (np.abs(filed.forces - known.forces) > 1e-3).any(axis=(1, 2))
        if changed.any():
            message = f"These results replace {changed.sum()} different ones at {level.key}."
            warnings.warn(message, PesmithWarning, stacklevel=3)
            self.store.forget(level.key, known.positions[changed])
        for part, rows, is_sample in ((filed, np.isfinite(after), False), (new, np.ones(len(new)), True)):
            points = (Point(level.key, part.positions[i], _labels(part, i), seconds=0.0) for i in np.flatnonzero(rows))
            self.store.add(points, is_sample)
        tally = self.tally(level)
        tally.points, tally.reused = len(results), int((np.isfinite(before) & ~changed)[places[places >= 0]].sum())
        tally.computed = tally.points - tally.reused


def _labels(data: Dataset, i: int | np.integer) -> Labels:
    assert data.energies is not None
    forces, dipole = (None if v is None or np.isnan(v[i]).any() else v[i] for v in (data.forces, data.dipoles))
    return Labels(float(data.energies[i]), forces, dipole)


def _points(level: Level, geometry: Array, outcome: Outcome) -> list[Point]:
    own = Point(level.key, geometry, outcome.results.get(level.key), outcome.failure, outcome.seconds)
    return [own, *(Point(key, geometry, labels) for key, labels in outcome.results.items() if key != level.key)]
