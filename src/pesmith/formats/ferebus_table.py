"""FEREBUS's training and validation sets: CSV files of features f1, f2, ... and properties."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError, InputError, PesmithWarning, unknown
from pesmith.files import PathLike
from pesmith.formats.text import SUFFIXES, Row, naming, number, read_text, split_table


@dataclass(frozen=True)
class Table:
    """`x` (n, d) holds the features in column order, and `columns` each property's (n,) values."""

    path: Path
    x: Array
    x_units: tuple[str, ...]
    columns: dict[str, Array]
    units: dict[str, str]

    def column(self, name: str) -> Array:
        if name not in self.columns:
            raise InputError(f"{self.path}: {unknown('property', name, self.columns)}")
        if len(bad := np.flatnonzero(~np.isfinite(self.columns[name]))):
            raise DataError(f"{self.path}: {name} is not a number in data row {bad[0] + 1}. Remove that row.")
        return self.columns[name]


def default_units(features: int) -> tuple[str, ...]:
    return tuple("bohr" if j == 1 or j % 3 == 0 else "radians" for j in range(features))


def default_unit(name: str) -> str:
    return {"iqa": "Ha", "q00": "e"}.get(name, "unknown")


def is_feature(cell: str) -> bool:
    return re.fullmatch(r"[fF]\d{1,9}", cell.partition("/")[0].strip()) is not None


def _split(path: Path) -> tuple[Row, list[Row]] | None:
    text = read_text(path)
    with naming(path):
        return split_table(text, lambda cells, _: any(map(is_feature, cells)))


def read_table(path: PathLike) -> Table:
    """A first column that is no feature is an index. A header may give a unit after a slash."""
    path = Path(path)
    if (table := _split(path)) is None:
        raise DataError(f"{path} has no feature columns. A line above the numbers must name them f1, f2, ....")
    header, rows = [cell.partition("/") for cell in table[0]], table[1]
    names, units = [cell[0].strip() for cell in header], ["_".join(cell[2].split()) for cell in header]
    features = [j for j, name in enumerate(names) if is_feature(name)]
    outputs = [j for j in range(1, len(names)) if j not in features and names[j]]
    if twice := [names[j] for j in features + outputs if names[1:].count(names[j]) > (j > 0)]:
        raise DataError(f"{path} has two columns named {twice[0]}. Rename or remove one.")
    if (numbered := [int(names[j][1:]) for j in features]) != sorted(numbered):
        message = f"{path}: as in FEREBUS, features count in the order of their columns, not of their names. Sort them."
        warnings.warn(message, PesmithWarning, stacklevel=2)
    values = np.array([[number(row[j]) for j in features + outputs] for row in rows])
    x = values[:, : len(features)].copy()
    for i, j in np.argwhere(~np.isfinite(x))[:1]:
        raise DataError(
            f"{path}: {names[features[j]]} is {rows[i][features[j]]!r} in data row {i + 1}, which is not a "
            "number. Remove that row."
        )
    return Table(
        path,
        x,
        tuple(units[j] or unit for j, unit in zip(features, default_units(len(features)), strict=True)),
        {names[j]: y.copy() for j, y in zip(outputs, values.T[len(features) :], strict=True)},
        {names[j]: units[j] or default_unit(names[j]) for j in outputs},
    )


def is_table(path: PathLike) -> bool:
    """Whether `path` is a table with a feature in its header."""
    path = Path(path)
    return any(suffix.lower() in SUFFIXES for suffix in path.suffixes) and path.is_file() and _split(path) is not None
