"""A whole FEREBUS run: every property of every atom of every system."""

import hashlib
import logging
import warnings
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import ComputationError, DataError, InputError, PesmithWarning, choose
from pesmith.ferebus.config import Config, Settings, System, is_word, read_config
from pesmith.ferebus.consumers import disagreements, portable
from pesmith.ferebus.fitting import Fit, Problem, resolve
from pesmith.files import PathLike, require_writable
from pesmith.formats.ferebus_model import SUFFIX, read_model, render, write_model
from pesmith.formats.ferebus_table import Table, read_table
from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.linalg.memory import default_budget
from pesmith.linalg.processes import process_map, worth_starting
from pesmith.surface.atom_model import AtomModel
from pesmith.surface.atom_sum import frame_fault

log = logging.getLogger(__name__)

OPTIMISERS = ("lbfgs", "pso")

_SEAL = "fingerprint"
_DESCENT_COST = 200  # likelihood evaluations that a descent is worth, roughly


@dataclass(frozen=True)
class Trained:
    """A model that is on the disk.

    Attributes
    ----------
    reused : whether an earlier run had already made it.
    history : the best log-likelihood after each step; empty if there was no search.
    errors : prediction less truth on the validation set, in the model's unit; None without one.
    """

    path: Path
    model: AtomModel
    reused: bool
    history: tuple[float, ...]
    errors: Array | None


@dataclass(frozen=True, eq=False)
class _Job:
    system: System
    atom: str
    property: str
    problem: Problem
    training: Table
    validation: Table | None
    path: Path

    def inputs(self, optimiser: str) -> bytes:
        """Everything that decides the model."""
        table, system = self.training, self.system
        names = (system.name, system.atoms, self.atom, system.frames[self.atom], self.property)
        labels = (table.x.shape, table.x_units, table.units[self.property])
        described = repr((names, labels, self.problem.settings, self.problem.seed, optimiser))
        return described.encode() + table.x.tobytes() + table.column(self.property).tobytes()

    def model(self, fit: Fit) -> AtomModel:
        return AtomModel(
            self.system.name,
            self.atom,
            self.property,
            self.system.frames[self.atom],
            self.system.atoms,
            fit.mean,
            fit.tree,
            fit.nugget,
            self.training.x,
            self.training.column(self.property),
            fit.weights,
            self.training.x_units,
            self.training.units[self.property],
            fit.likelihood,
            self.problem.settings.notes,
        )


def _sealed(model: AtomModel, inputs: bytes) -> AtomModel:
    """`model` with a note that only these inputs and these very numbers give."""
    notes = {key: value for key, value in model.notes.items() if key != _SEAL}
    digest = hashlib.sha256(inputs + render(replace(model, notes=notes)).encode())
    return replace(model, notes={**notes, _SEAL: digest.hexdigest()[:32]})


def _earlier(path: Path) -> AtomModel | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return read_model(path)
    except InputError:
        return None


def _takes_geometries(path: Path) -> bool:
    model = _earlier(path)
    return model is not None and not frame_fault(model.atom, model.frame, model.atoms, model.x.shape[1])


def _finished(job: _Job, optimiser: str) -> AtomModel | None:
    """The model that an earlier run made from the same inputs, if it is there and untouched."""
    model = _earlier(job.path)
    return model if model is not None and model.notes == _sealed(model, job.inputs(optimiser)).notes else None


def _atom_jobs(system: System, atom: str, settings: Settings, folder: Path, seed: int) -> list[_Job]:
    training = read_table(folder / f"{system.name}_{atom}_TRAINING_SET.csv")
    n, d = training.x.shape
    if 8 * n**2 > default_budget():
        raise InputError(
            f"{training.path} has {n} points, whose matrix takes {8 * n**2 / 1e9:.1f} GB: more than half of "
            f"the memory. Keep at most {int((default_budget() / 8) ** 0.5)}."
        )
    beside = folder / f"{system.name}_{atom}_VALIDATION_SET.csv"
    validation = read_table(beside) if beside.exists() else None
    if validation and validation.x.shape[1] != d:
        raise DataError(f"{beside} has {validation.x.shape[1]} features, but the training set has {d}.")
    for name in system.properties or training.columns:
        training.column(name)
        if validation and name in validation.columns:
            validation.column(name)
        if not is_word(name):
            raise DataError(f"{training.path}: the column name {name!r} cannot be part of a file name.")
    if not (names := [name for name in training.columns if name in (system.properties or training.columns)]):
        raise DataError(f"{training.path} has no property to learn. Add a column after the features.")
    problem = Problem(replace(settings, tree=resolve(settings.tree, d)), training.x, seed)
    paths = [folder / f"{system.name}_{name}_{atom}{SUFFIX}" for name in names]
    if system.atoms > 1 and (fault := frame_fault(atom, system.frames[atom], system.atoms, d)):
        message = (
            f"A model of {atom} from {training.path} cannot be used on geometries: {fault}. Correct `natoms`, "
            "`name` or `alf` in [system]. For features that are not a molecule's, set natoms = 1."
        )
        for path in filter(_takes_geometries, paths):
            raise InputError(f"{message} It would replace {path}, which can.")
        warnings.warn(message, PesmithWarning, stacklevel=2)
    return [_Job(system, atom, n, problem, training, validation, p) for n, p in zip(names, paths, strict=True)]


def _plan(config: Config, folder: Path, seed: int) -> list[_Job]:
    """Every model to make. All the input is checked now, so that no fault waits for hours to show."""
    jobs = [
        job
        for system in config.systems
        for atom in system.frames
        for job in _atom_jobs(system, atom, config.settings, folder, seed)
    ]
    seen: set[Path] = set()
    for job in jobs:
        if job.path in seen:
            raise InputError(f"Two models would both be written to {job.path}. Rename a system.")
        seen.add(job.path)
        require_writable(job.path)
    return jobs


def _fit(task: tuple[Problem, Array, list[Array] | None]) -> Fit | None:
    try:
        return task[0].fit(*task[1:])
    except NotPositiveDefinite:
        return None


def _fits(jobs: list[_Job], optimiser: str) -> Generator[Fit | None, None, None]:
    """In order. Several models share the cores between them; a lone one has them all."""
    tasks: list[tuple[Problem, Array, list[Array] | None]] = []
    for problem, group in groupby(jobs, lambda job: job.problem):
        columns = [job.training.column(job.property) for job in group]
        starts = [None] * len(columns) if optimiser == "pso" else problem.starts(columns)
        tasks += [(problem, y, start) for y, start in zip(columns, starts, strict=True)]
    swarm = jobs[0].problem.settings.swarm
    evaluations = swarm.size * (swarm.iterations + 1) if optimiser == "pso" else _DESCENT_COST
    processes = worth_starting(max(len(job.problem.x) for job in jobs), evaluations * len(jobs))
    shared = 1 < processes <= len(jobs)
    with process_map(_fit, processes) if shared else nullcontext(lambda t: map(_fit, t)) as spread:
        yield from spread(tasks)


def iter_train(
    config: Config | PathLike = "ferebus.toml",
    folder: PathLike = ".",
    optimiser: str = "lbfgs",
    seed: int = 0,
    overwrite: bool = False,
) -> Iterator[Trained]:
    """As `train`, yielding each model as soon as it is on the disk."""
    optimiser = choose("optimiser", optimiser, OPTIMISERS)
    if seed < 0:
        raise InputError(f"The seed (--seed) cannot be negative; got {seed}.")
    jobs = _plan(config if isinstance(config, Config) else read_config(config), Path(folder), seed)
    finished = {job: None if overwrite else _finished(job, optimiser) for job in jobs}
    fits = _fits([job for job in jobs if not finished[job]], optimiser)
    said: set[str] = set()
    failed = []
    try:
        for job in jobs:
            model, fit = finished.pop(job), None
            if model is None:
                log.info("Training %s", job.path.name)
                if (fit := next(fits)) is None:
                    failed.append(job.path.name)
                    continue
                model = _sealed(portable(job.model(fit)), job.inputs(optimiser))
            for message in disagreements(model):
                if message not in said:
                    warnings.warn(message, PesmithWarning, stacklevel=2)
                said.add(message)
            if fit:
                write_model(job.path, model)
            yield Trained(job.path, model, fit is None, fit.history if fit else (), _errors(model, job.validation))
    finally:
        fits.close()
    if failed:
        raise ComputationError(
            f"No model was made for {', '.join(failed)}: the kernel matrix is singular wherever the search "
            "went. Remove repeated points, or raise `noise` in [model]."
        )


def _errors(model: AtomModel, validation: Table | None) -> Array | None:
    if validation is None or model.property not in validation.columns:
        return None
    return np.subtract(model.predict(validation.x), validation.column(model.property))


def train(
    config: Config | PathLike = "ferebus.toml",
    folder: PathLike = ".",
    optimiser: str = "lbfgs",
    seed: int = 0,
    overwrite: bool = False,
) -> list[Trained]:
    """Make every model that `config` asks for, from the training sets in `folder` and into it.

    Parameters
    ----------
    optimiser : "lbfgs" follows the likelihood's gradient; "pso" runs the swarm as configured.
    overwrite : train again even those models that an earlier run made from the very same inputs.
    """
    return list(iter_train(config, folder, optimiser, seed, overwrite))
