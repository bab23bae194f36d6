"""The three jobs that fill a run folder: `compute`, `sample` and `spectrum` from a geometry."""

import hashlib
import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from pesmith.arrays import Array
from pesmith.errors import ComputationError, DataError, InputError, PesmithWarning, unknown
from pesmith.files import PathLike
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.modes import Modes, atomic_masses, normal_modes
from pesmith.molecule.scales import check_lengths
from pesmith.sampling import grids
from pesmith.sampling.active import Goal, learn_spectrum
from pesmith.sampling.adga import Adga
from pesmith.sampling.labeller import Labeller, Tally
from pesmith.sampling.learner import Learner
from pesmith.sampling.level import Level
from pesmith.sampling.levels import FileLevel, parse_level
from pesmith.sampling.reference import find_reference, guess_hessian
from pesmith.sampling.result import LearnedSpectrum
from pesmith.sampling.thermal import sample_thermal
from pesmith.vibration.result import Spectrum
from pesmith.vibration.spectrum import moving_modes, require_options
from pesmith.vibration.spectrum import spectrum as spectrum_of_surface
from pesmith.vibration.well import WAVENUMBER

_LEVEL_OPTIONS = ("charge", "spin", "all_electron", "scf_cycles")
_POOL_OPTIONS = ("workers", "cluster", "retry")


@dataclass(frozen=True)
class Run:
    """`data` holds the points that succeeded. `tally` counts those asked for, and `setup` those for the modes."""

    data: Dataset
    level: str
    tally: Tally
    setup: Tally | None = None

    def summary(self) -> dict[str, Any]:
        return {"level": self.level, **vars(self.tally), "setup": self.setup and vars(self.setup)}


def _geometries(given: Any) -> Dataset:
    frames = [given] if isinstance(given, Atoms) else given
    if isinstance(frames, list | tuple) and frames and all(isinstance(atoms, Atoms) for atoms in frames):
        if any(atoms.pbc.any() or not np.array_equal(atoms.numbers, frames[0].numbers) for atoms in frames):
            raise DataError("The geometries must be of one free molecule, in one atom order.")
        given = Dataset(frames[0].numbers, [atoms.positions for atoms in frames])
    if not isinstance(given, Dataset) or not len(given) or len(given.numbers) < 2:
        raise DataError("Give the geometries of two atoms or more, as a Dataset, Atoms or a list of Atoms.")
    return given


def _start(geometry: Any) -> tuple[Dataset, Array]:
    data = _geometries(geometry)
    if len(data) > 1:
        raise DataError(f"Give one geometry to start from, not {len(data)}. FILE@0 takes the first.")
    if not np.isfinite(data.positions).all():
        raise DataError("The positions are not finite.")
    check_lengths(data.numbers, data.positions, np.zeros(1))
    return data, data.positions[0]


def _require(name: str, value: Any, least: float, kind: Any = Integral) -> None:
    if value is not None and not (isinstance(value, kind) and least <= value < np.inf):
        raise InputError(
            f"--{name} must be {'a whole' if kind is Integral else 'a'} number from {least}; got {value!r}."
        )


@contextmanager
def _opened(folder: PathLike | None, data: Dataset, names: list[Any], options: dict[str, Any]) -> Iterator[Any]:
    """A labeller, then the level of each of `names`. Every level is checked before the folder is touched."""
    for name in options.keys() - {*_LEVEL_OPTIONS, *_POOL_OPTIONS}:
        raise InputError(f"Unknown option {name!r}.")
    settings = {name: options[name] for name in _LEVEL_OPTIONS if name in options}
    levels = [name and parse_level(name, **settings) for name in names]
    if (settings.get("charge") or settings.get("spin")) and not hasattr(levels[0], "charge"):
        raise InputError(f"--charge and --spin mean nothing to the level {names[0]}. Drop them.")
    for level in filter(None, levels):
        level.check(data.numbers, data.positions[0])
    pool = {name: options[name] for name in _POOL_OPTIONS if name in options}
    with Labeller(folder, data.numbers, **pool) as labeller:
        labeller.store.set_fact("level", levels[0].key)
        yield labeller, *levels
        for key, tally in labeller.tallies.items():
            if tally.failed:
                message = f"{tally.failed} of {tally.points} points failed at {key}. --retry tries them again."
                warnings.warn(message, PesmithWarning, stacklevel=4)


def _succeeded(data: Dataset) -> Dataset:
    return data[np.isfinite(np.array(data.energies))]


def _wants_forces(level: Level, forces: bool | None) -> bool:
    return level.forces_pay if forces is None else forces


def _keep_model(labeller: Labeller, learner: Learner) -> Path | None:
    """The folder's first model is model.pes. Those of other levels are numbered."""
    store = labeller.store
    if store.folder is None or learner.model is None:
        return None
    models = store.fact("models") or {}
    name = models.setdefault(learner.level.key, f"model-{len(models) + 1}.pes" if models else "model.pes")
    learner.model.save(store.folder / name)
    store.set_fact("models", models)
    store.set_fact(f"grid {learner.level.key}", False)
    return store.folder / name


def _plan(*settings: Any) -> str:
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]


def compute(
    geometries: Any, level: str | Level, folder: PathLike | None = None, *, forces: bool | None = None, **options: Any
) -> Run:
    """Label `geometries` at `level`, repeating nothing that the run `folder` already holds.

    `forces` are by default computed where they pay. `options` are `charge`, `spin` (unpaired electrons),
    `all_electron`, `scf_cycles`, `workers`, `cluster` and `retry`. At a level "file:NAME", labelled geometries are
    taken as results.
    """
    data = _geometries(geometries)
    with _opened(folder, data, [level], options) as (labeller, target):
        if isinstance(target, FileLevel) and data.energies is not None:
            labeller.take_results(target, data)
            return Run(data, target.key, labeller.tally(target))
        found = labeller.label(target, data.positions, _wants_forces(target, forces))
        return Run(_succeeded(replace(found, frames=data.frames)), target.key, labeller.tally(target))


def sample(
    geometry: Any,
    level: str | Level,
    folder: PathLike | None = None,
    *,
    grid: str | None = None,
    adga: bool = False,
    thermal: float | None = None,
    coupling: int | None = None,
    quanta: int | None = None,
    points: int | None = None,
    modes_from: str | Level | None = None,
    forces: bool | None = None,
    seed: int | None = None,
    **options: Any,
) -> Run:
    """Choose geometries round the minimum near `geometry`, and compute them.

    Give one of: `grid` ("g8", "g[16,8,4]"), which reaches the turning points of `quanta` (10); `adga`; or a `thermal`
    temperature in K, with a number of `points` (200). The first two go to `coupling` modes (3), along the
    modes of the level `modes_from`, by default `level` itself. `options` are those of `compute`.
    """
    if (grid is not None) + bool(adga) + (thermal is not None) != 1:
        raise InputError("Give one of --grid g8, --adga and --thermal KELVIN.")
    idle: dict[str, Any] = {"points": points, "seed": seed}
    if thermal is not None:
        idle = {"coupling": coupling, "modes-from": modes_from}
    for name, value in (idle | ({"quanta": quanta} if grid is None else {})).items():
        if value is not None:
            raise InputError(f"--{name} means nothing to this kind of sampling. Drop it.")
    _require("coupling", coupling, 1)
    _require("quanta", quanta, 1)
    _require("points", points, 5)
    _require("seed", seed, 0)
    _require("thermal", thermal, 1, Real)
    data, start = _start(geometry)
    if counts := grids.parse_grid(grid, coupling) if grid is not None else ():
        grids.require_size(max(1, start.size - 6), counts)
    with _opened(folder, data, [level, modes_from or level], options) as (labeller, target, guide):
        if thermal is not None:
            gradients, seed = _wants_forces(target, forces), seed or 0
            learner = Learner(labeller, target, gradients, _plan(start.tolist(), float(thermal), gradients, seed), seed)
            sample_thermal(learner, start, thermal, points or 200)
            _keep_model(labeller, learner)
            return Run(learner.data, target.key, labeller.tally(target))

        modes = _reference(labeller, guide, start, _wants_forces(guide, forces))
        setup = labeller.tallies.pop(guide.key, Tally())
        labeller.store.set_fact(f"grid {target.key}", True)
        if counts:
            positions = modes.geometries(grids.grid_points(len(modes), counts, quanta or 10))
            found = _succeeded(labeller.label(target, positions, bool(forces)))
            return Run(found, target.key, labeller.tally(target), setup)

        def energy(q: Array) -> Array:
            found = labeller.label(target, modes.geometries(q), bool(forces), images=False)
            return np.array(found.energies) / WAVENUMBER

        Adga(energy, modes).run(coupling or 3)
        return Run(labeller.store.samples(), target.key, labeller.tally(target), setup)


def _reference(labeller: Labeller, level: Level, start: Array, forces: bool) -> Modes:
    """Kept in the folder, so that every later grid shares its points with the earlier ones."""
    name = f"modes {level.key} {_plan(start.tolist())}"
    if (known := labeller.store.fact(name)) is None:
        modes = find_reference(labeller, level, start, atomic_masses(labeller.numbers), forces)
        labeller.store.set_fact(name, known := {key: value.tolist() for key, value in vars(modes).items()})
    return Modes(**{key: np.array(value) for key, value in known.items()})


def spectrum_from_level(
    geometry: Any,
    level: str | Level,
    folder: PathLike | None = None,
    *,
    baseline: str | Level | None = None,
    tolerance: float = 1.0,
    budget: int = 3000,
    forces: bool | None = None,
    seed: int = 0,
    **options: Any,
) -> LearnedSpectrum:
    """Active learning, until the error bars of the levels are within `tolerance` and fresh points confirm it.

    `budget` is the most calls of `level`. `options` are those of `spectrum` and of `compute`.
    """
    _require("budget", budget, 8)
    _require("tolerance", tolerance, 1e-3, Real)
    _require("seed", seed, 0)
    data, start = _start(geometry)
    own: dict[str, Any] = {
        name: options.pop(name) for name in ("states", "coupling", "freeze", "isotopes", "watson") if name in options
    }
    # A mistake in these must not come to light only after the calculations.
    masses = atomic_masses(data.numbers, own.get("isotopes"))
    require_options(own.get("states"), own.get("coupling"), own.get("freeze", ()))
    moving_modes(len(normal_modes(start, guess_hessian(data.numbers, start), masses)), own.get("freeze", ()))
    if baseline is not None and str(baseline).lower() == str(level).lower():
        raise InputError("The baseline must be another, cheaper level.")
    with _opened(folder, data, [level, baseline], options) as (labeller, target, cheap):
        gradients = _wants_forces(target, forces)
        plan = _plan(start.tolist(), target.key, cheap and cheap.key, gradients, seed, sorted(own.items()))
        learner = Learner(labeller, target, gradients, plan, seed)
        below = cheap and Learner(labeller, cheap, cheap.forces_pay, plan, seed)
        try:
            found = learn_spectrum(learner, below, start, Goal(tolerance, budget, seed, own))
        except ComputationError:
            _keep_model(labeller, learner)
            raise
        found = replace(found, model=_keep_model(labeller, learner))
    for note in found.notes:
        warnings.warn(note, PesmithWarning, stacklevel=3)
    return found


def spectrum(source: Any, *, level: str | Level | None = None, **options: Any) -> Spectrum:
    """The anharmonic spectrum of a surface or a force field; or, with a `level`, of the molecule at a geometry.

    For the `options`, see `pesmith.vibration.spectrum.spectrum` and `spectrum_from_level`.
    """
    if level is not None:
        return spectrum_from_level(source, level, **options)
    known = list(inspect.signature(spectrum_of_surface).parameters)[1:]
    for name in options.keys() - set(known):
        raise InputError(unknown("option", name, [*known, "level"]) + " Those for calculations go with a level.")
    return spectrum_of_surface(source, **options)
