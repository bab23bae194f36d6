"""FEREBUS's configs, models and features, as plain facts and as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pesmith import units
from pesmith.ferebus import Config, Trained, choose_frames, features
from pesmith.molecule.dataset import Dataset
from pesmith.regression.swarm import Adaptive, Random
from pesmith.report.tables import figure, table
from pesmith.surface.assessment import statistics
from pesmith.surface.atom_model import AtomModel
from pesmith.surface.atom_sum import energy_unit
from pesmith.surface.kernel_tree import Tree, composition, leaves

RESULT_HEADING = ["model", "points", "log-likelihood", "RMSE", "largest", "unit"]


def _from_one(indices: Sequence[int]) -> str:
    return " ".join(str(i + 1) for i in indices)


def _kernel(tree: Tree) -> str:
    parts = (f"{k.name}: {k.type}" + f" on {_from_one(k.dims)}" * bool(k.dims) for k in leaves(tree))
    return f"{composition(tree)}, with {'; '.join(parts)}"


def shown_unit(model: AtomModel, unit: str | None = None) -> tuple[float, str]:
    """The factor that takes an error of `model` to the unit it is shown in, and that unit: kJ/mol for energies."""
    if not model.is_energy:
        return 1.0, "as in the CSV" if model.y_unit == "unknown" else model.y_unit
    try:
        size = energy_unit(model)
    except ValueError:  # units are free labels
        return 1.0, model.y_unit
    return size / units.energy(unit or "kJ/mol"), units.energy_name(unit or "kJ/mol")


def describe_config(config: Config) -> str:
    settings, swarm = config.settings, config.settings.swarm
    rows = []
    for system in config.systems:
        rows += [
            ("System", f"{system.name}, {system.atoms} atom{'s' * (system.atoms > 1)}"),
            ("Atoms", ", ".join(f"{name} (ALF {_from_one(frame)})" for name, frame in system.frames.items())),
            ("Properties", " ".join(system.properties or ["every column"])),
        ]
    if isinstance(rule := swarm.coefficients, Random | Adaptive):
        rates = f"{type(rule).__name__.lower()} rates, {'individual' if swarm.individual else 'unified'}"
    else:
        rates = "inertia {:g}, learning rates {:g} and {:g}".format(*rule)
    stop = swarm.stopping
    rows += [
        ("Kernel", _kernel(settings.tree)),
        ("Mean", settings.mean),
        ("Likelihood", settings.likelihood),
        ("Nugget", "optimised" if settings.optimise_noise else f"{settings.noise:g}"),
        ("Swarm", f"{swarm.size} particles from {settings.search[0]:g} to {settings.search[1]:g}; {rates}"),
        ("", f"{'global' if swarm.forced is None else 'forced'} updates; at most {swarm.iterations} iterations"),
        *([("", f"stops when {stop.stall_iterations} change the best by {stop.tolerance:g} or less")] if stop else []),
    ]
    return table(rows, "<<")


def model_facts(path: Path, model: AtomModel) -> dict[str, Any]:
    """What a model file says, with atoms and features counted from 1 as they are there."""
    return {
        "file": str(path),
        "system": model.system,
        "atom": model.atom,
        "property": model.property,
        "unit": model.y_unit,
        "alf": [atom + 1 for atom in model.frame],
        "n_train": len(model.x),
        "n_features": model.x.shape[1],
        "mean": model.mean.type,
        "kernel": composition(model.tree),
        "kernels": {
            leaf.name: {"type": leaf.type, "active_dimensions": [j + 1 for j in leaf.dims], "values": leaf.values}
            for leaf in leaves(model.tree)
        },
        "nugget": model.nugget,
        "likelihood": model.likelihood,
        "notes": dict(model.notes),
    }


def _likelihood(model: AtomModel) -> str:
    return "-" if model.likelihood is None else f"{model.likelihood:.4f}"


def describe_model(model: AtomModel) -> str:
    rows = [
        ("Model", f"{model.property} ({model.y_unit}) of atom {model.atom} in {model.system}"),
        ("ALF", f"{_from_one(model.frame)}, of {model.atoms} atoms"),
        ("Trained on", f"{len(model.x)} points of {model.x.shape[1]} features"),
        ("Mean", model.mean.type + f", {model.mean.value:.8g}" * (model.mean.type == "constant")),
        ("Kernel", composition(model.tree)),
        ("Nugget", f"{model.nugget:g}"),
        ("Log-likelihood", _likelihood(model)),
        *model.notes.items(),
    ]
    values = [
        (leaf.name, leaf.type, dim, figure(value, 4))
        for leaf in leaves(model.tree)
        for dim, value in zip(_from_one(leaf.dims).split() or [""], leaf.values, strict=True)
    ]
    return f"{table(rows, '<<')}\n\n{table([('kernel', 'type', 'feature', 'theta, c or value'), *values], '<<>>')}"


def describe_models(models: Sequence[AtomModel]) -> str:
    rows = [
        (m.system, m.atom, m.property, _from_one(m.frame), str(len(m.x)), composition(m.tree), _likelihood(m))
        for m in models
    ]
    return table([("system", "atom", "property", "ALF", "points", "kernel", "log-likelihood"), *rows], "<<<<><>")


def result_row(trained: Trained) -> list[str]:
    """The cells under `RESULT_HEADING`. The last three are empty without a validation set."""
    row = [trained.path.name, str(len(trained.model.x)), _likelihood(trained.model)]
    if trained.errors is None:
        return [*row, "", "", ""]
    factor, unit = shown_unit(trained.model)
    errors = statistics(factor * trained.errors)
    return [*row, figure(errors["rmse"]), figure(errors["max"]), unit]


def describe_result(trained: Trained) -> str:
    name, points, likelihood, rmse, largest, unit = result_row(trained)
    errors = f"; validation RMSE {rmse}, largest error {largest} ({unit})" * bool(rmse)
    return f"{name}: {points} points, log-likelihood {likelihood}{errors}" + "; already trained" * trained.reused


def frame_facts(data: Dataset, rule: str) -> dict[str, Any]:
    """Each atom's local frame, chosen on the first geometry, and its features in every geometry."""
    frames = choose_frames(data.numbers, data.positions[0], rule)
    atoms = {
        f"{symbol}{frame[0] + 1}": {"alf": [i + 1 for i in frame], "features": features(data.positions, frame).tolist()}
        for symbol, frame in zip(data.symbols, frames, strict=True)
    }
    return {"rule": rule.lower(), "frames": data.frames.tolist(), "atoms": atoms}


def describe_frames(facts: dict[str, Any]) -> str:
    rows = [
        [name, " ".join(map(str, atom["alf"])), str(frame), *(f"{value:.10f}" for value in x)]
        for name, atom in facts["atoms"].items()
        for frame, x in zip(facts["frames"], atom["features"], strict=True)
    ]
    heading = ["atom", "ALF", "frame", *(f"f{j + 1}" for j in range(len(rows[0]) - 3))]
    body = table([heading, *rows], "<<" + ">" * (len(heading) - 2))
    return f"Atomic local frames by the {facts['rule']} rule; features in bohr and radians\n{body}"
