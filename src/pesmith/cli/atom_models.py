"""`show`, `predict` and `test` for what is not a surface: a FEREBUS model of any property, and CSVs of features."""

import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pesmith.cli.running import say, say_json
from pesmith.cli.table_models import deliver, require_csv
from pesmith.errors import InputError

if TYPE_CHECKING:
    from pesmith.surface.atom_model import AtomModel


def takes(model: str, data: str) -> bool:
    """Whether `predict` and `test` belong here, and not to the surface that `pesmith.load` would give."""
    from pesmith.formats.ferebus_model import read_model
    from pesmith.formats.ferebus_table import is_table
    from pesmith.formats.models import holds_atom_models

    if not holds_atom_models(model):
        return False
    with warnings.catch_warnings(action="ignore"):
        return is_table(data) or not (Path(model).is_dir() or read_model(model).is_energy)


def show(path: str, as_json: bool) -> None:
    from pesmith.formats.ferebus_model import model_files, read_model
    from pesmith.report import ferebus_tables as tables
    from pesmith.surface.atom_sum import AtomSum

    models = {file: read_model(file) for file in model_files(path)}
    note = "The iqa models make one molecular surface."
    try:
        if not (energies := [model for model in models.values() if model.is_energy]):
            raise InputError("There is no iqa model.")
        AtomSum(energies)
    except InputError as error:
        note = f"Not a molecular surface. {error}"
    if as_json:
        facts = [tables.model_facts(*pair) for pair in models.items()]
        say_json({**_summary(max(models.values(), key=lambda m: len(m.x))), "models": facts, "notes": [note]})
    elif Path(path).is_dir():
        say(f"{tables.describe_models(list(models.values()))}\n\n{note}")
    else:
        say(tables.describe_model(*models.values()))


def _summary(model: "AtomModel") -> dict[str, Any]:
    return {"method": "ferebus", "solver": "exact", "n_train": len(model.x)}


def _one_model(path: str) -> "AtomModel":
    from pesmith.formats.ferebus_model import read_model

    if Path(path).is_dir():
        raise InputError(f"A CSV file holds the features of one atom. Name one .model file in {path}, or geometries.")
    return read_model(path)


def _features_in(path: str, model: "AtomModel") -> Any:
    """The table in `path`. Every atom has as many features, so only its name can tell that it is another's."""
    import re

    from pesmith.formats.ferebus_table import read_table

    named = re.search(r"_([A-Z][a-z]?\d+)_(?:[A-Z]+_)+SET\.", Path(path).name)
    if named and named[1].lower() != model.atom.lower():
        raise InputError(f"{path} holds the features of {named[1]}, but the model is of {model.atom}.")
    return read_table(path)


def predict(path: str, source: str, output: Path | None, unit: str | None, as_json: bool, reading: Any) -> None:
    import numpy as np

    import pesmith
    from pesmith.formats.ferebus_table import is_table
    from pesmith.report.ferebus_tables import shown_unit
    from pesmith.report.value_tables import describe_values
    from pesmith.surface.atom_sum import energy_unit, local_features
    from pesmith.tabular import Values

    model = _one_model(path)
    require_csv(output, f"one atom's {model.property}")
    if is_table(source):
        x = _features_in(source, model).x
        rows = np.arange(len(x))
    else:
        data = pesmith.read(source, labels=False, **reading)
        x, rows = local_features(model, data), data.frames
    found = Values(model.predict(x), model.std(x), model.is_outside(x))
    facts = deliver(rows, found, output)
    if as_json:
        if model.is_energy:
            size = energy_unit(model)
            facts |= {"energy": (size * found.values).tolist(), "energy_std": (size * found.std).tolist()}
        say_json({"property": model.property, "unit": model.y_unit, **facts})
    elif output:
        say(f"Wrote {len(x)} values of {model.property} ({model.y_unit}) to {output}")
    else:
        factor, name = shown_unit(model, unit) if unit else (1.0, model.y_unit)
        say(describe_values(rows, found, f"{model.property} of {model.atom} ({name})", factor))


def test(path: str, source: str, unit: str | None, as_json: bool) -> None:
    from pesmith.formats.ferebus_table import is_table
    from pesmith.report.ferebus_tables import shown_unit
    from pesmith.report.value_tables import describe_errors
    from pesmith.surface.atom_sum import energy_unit
    from pesmith.tabular import ValueErrors, warn_if_trained_on

    began, model = time.perf_counter(), _one_model(path)
    if not is_table(source):
        raise InputError(f"A model of {model.property} is tested on a CSV file of features with that column.")
    data = _features_in(source, model)
    labels = data.column(model.property)
    errors, std = model.predict(data.x) - labels, model.std(data.x)
    warn_if_trained_on(data.x.round(9), model.x.round(9), range(len(labels)))

    def times(factor: float) -> ValueErrors:
        return ValueErrors("test", factor * labels, factor * errors, factor * std)

    if as_json:
        key, factor = ("energy", energy_unit(model)) if model.is_energy else (model.property, 1.0)
        say_json({**_summary(model), **times(factor).as_dict(key), "seconds": time.perf_counter() - began})
    else:
        factor, name = shown_unit(model, unit)
        say(describe_errors(times(factor), f"{model.property} of {model.atom}", name))
