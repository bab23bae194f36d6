"""Opening a surface, whatever it is stored as."""

import warnings
from pathlib import Path

from pesmith.errors import InputError, PesmithWarning
from pesmith.files import PathLike
from pesmith.formats import ferebus_model
from pesmith.surface.atom_sum import AtomSum
from pesmith.surface.base import Surface
from pesmith.surface.model_file import is_model_file, read_model


def load(path: PathLike) -> Surface:
    """The surface in a model file or a run folder, or in a folder of FEREBUS's `.model` files, one for each atom.

    A single `.model` file gives the energy of its atom alone.
    """
    if holds_table_model(path):
        raise InputError(
            f"{path} is a model of a table's columns, not of a molecule. It serves `predict`, `test` and `show`, and "
            "opens in Python with pesmith.tabular.load_table_model."
        )
    if not holds_atom_models(path):
        if Path(path).is_dir() or "#" in str(path):
            from pesmith.formats import run_folder

            if (run := run_folder.split_level(Path(path)))[0].is_dir():
                return run_folder.load_surface(*run)
        return read_model(path)
    if Path(path).is_dir():
        return AtomSum(ferebus_model.read_energy_models(path))
    model = ferebus_model.read_model(path)
    surface = AtomSum([model], partial=True)
    message = f"{path} gives the energy of {model.atom} alone. For the molecule's, name a folder with every atom's."
    warnings.warn(message, PesmithWarning, stacklevel=2)
    return surface


def holds_table_model(path: PathLike) -> bool:
    return is_model_file(path, "table")


def holds_atom_models(path: PathLike) -> bool:
    """Whether `path` is one of FEREBUS's `.model` files, or a folder with some."""
    return bool(ferebus_model.model_files(path)) and not is_model_file(path)


def holds_surface(path: PathLike) -> bool:
    """Whether `load`, rather than `read`, is the way to open `path`."""
    return Path(path).suffix.lower() == ".pes" or is_model_file(path) or holds_atom_models(path)
