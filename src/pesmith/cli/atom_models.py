"""`show`, `predict` and `test` for what is not a surface: a FEREBUS model of any property, and CSVs of features."""

import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pesmith.cli.running import say, say_json
from pesmith.errors import InputError, PesmithWarning, name_frames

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
    from pesmith import units
    from pesmith.files import write_text
    from pesmith.formats.ferebus_table import is_table
    from pesmith.report.tables import figure, table
    from pesmith.surface.atom_sum import energy_unit, local_features

    model = _one_model(path)
    if output and output.suffix.lower() != ".csv":
        raise InputError(f"These are values of one atom's {model.property}, which are written as CSV. Use -o OUT.csv.")
    if is_table(source):
        x = _features_in(source, model).x
        rows = np.arange(len(x))
    else:
        data = pesmith.read(source, labels=False, **reading)
        x, rows = local_features(model, data), data.frames
    values, std, outside = model.predict(x), model.std(x), model.is_outside(x)
    if outside.any():
        message = f"Outside the training data, and not to be trusted: {name_frames(rows[outside])}."
        warnings.warn(message, PesmithWarning, stacklevel=1)
    if output:
        lines = (f"{i},{v},{s},{int(o)}\n" for i, v, s, o in zip(rows, values, std, outside, strict=True))
        write_text(output, "frame,value,std,outside\n" + "".join(lines))
    if as_json:
        found = {"values": values, "std": std, "outside": outside}
        if model.is_energy:
            found |= {"energy": values * energy_unit(model), "energy_std": std * energy_unit(model)}
        say_json({"property": model.property, "unit": model.y_unit, **{k: v.tolist() for k, v in found.items()}})
    elif output:
        say(f"Wrote {len(x)} values of {model.property} ({model.y_unit}) to {output}")
    else:
        factor, name = 1.0, model.y_unit
        if unit and model.is_energy:
            factor, name = energy_unit(model) / units.energy(unit), units.energy_name(unit)
        cells = [
            [str(i), figure(v, 11), figure(s, 2), "outside the data" * bool(o)]
            for i, v, s, o in zip(rows, factor * values, factor * std, outside, strict=True)
        ]
        say(table([["frame", f"{model.property} of {model.atom} ({name})", "std", ""], *cells], ">>><"))


def test(path: str, source: str, unit: str | None, as_json: bool) -> None:
    import numpy as np

    from pesmith.formats.ferebus_table import is_table
    from pesmith.report.ferebus_tables import shown_unit, statistics
    from pesmith.report.tables import figure, table
    from pesmith.surface.assessment import Z95
    from pesmith.surface.atom_sum import energy_unit

    began, model = time.perf_counter(), _one_model(path)
    if not is_table(source):
        raise InputError(f"A model of {model.property} is tested on a CSV file of features with that column.")
    data = _features_in(source, model)
    errors = model.predict(data.x) - data.column(model.property)
    trained = set(map(tuple, model.x.round(9)))
    if seen := [i for i, x in enumerate(data.x.round(9)) if tuple(x) in trained]:
        message = f"The model was trained on test {name_frames(seen)}, so these errors flatter it."
        warnings.warn(message, PesmithWarning, stacklevel=1)
    coverage = float(np.mean(np.abs(errors) <= Z95 * model.std(data.x)))
    if as_json:
        key, factor = ("energy", energy_unit(model)) if model.is_energy else (model.property, 1.0)
        found = {"n_test": len(errors), "coverage95": coverage, "errors": {key: statistics(factor * errors)}}
        say_json({**_summary(model), **found, "seconds": time.perf_counter() - began})
    else:
        factor, name = shown_unit(model, unit)
        row = [f"{model.property} of {model.atom}", *map(figure, statistics(factor * errors).values()), name]
        say(f"Held-out errors ({len(errors)} test points)")
        say(table([["", "MAE", "RMSE", "largest", "unit"], row], "<>>><"))
        say(f"The 95% intervals cover {coverage:.1%} of these values.")
