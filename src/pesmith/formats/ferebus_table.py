"""FEREBUS's training and validation sets: CSV files of features f1, f2, ... and properties."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError, InputError, unknown
from pesmith.files import PathLike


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


def read_text(path: Path) -> str:
    """A text file as any editor saves it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", data.decode(encoding, errors="replace"))


def number(text: str) -> float:
    """A real, as Python or Fortran writes it; NaN for anything else."""
    try:
        return float(text)
    except ValueError:
        # Fortran has D exponents, and drops the letter from those of three digits.
        fortran = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+))(?:[dD]|(?=[+-]\d{3}))([+-]?\d+)\s*", text)
        return float(f"{fortran[1]}e{fortran[2]}") if fortran else np.nan


def read_table(path: PathLike) -> Table:
    """A first column that is no feature is an index. A header may give a unit after a slash."""
    path = Path(path)
    try:
        rows = [row for row in csv.reader(io.StringIO(read_text(path)), skipinitialspace=True) if any(row)]
    except csv.Error as error:
        raise DataError(f"{path} is not a CSV file: {error}.") from None
    header = [cell.partition("/") for cell in rows.pop(0)] if rows else []
    names, units = [cell[0].strip() for cell in header], ["_".join(cell[2].split()) for cell in header]
    features = [j for j, name in enumerate(names) if re.fullmatch(r"f\d+", name)]
    if not features:
        raise DataError(
            f"{path} has no feature columns. Its first line must name them f1, f2, ..., with commas between; "
            f"it starts with {','.join(names)[:60]!r}."
        )
    outputs = [j for j in range(1, len(names)) if j not in features and names[j]]
    if twice := [names[j] for j in features + outputs if names[1:].count(names[j]) > (j > 0)]:
        raise DataError(f"{path} has two columns named {twice[0]}. Rename or remove one.")
    if not rows:
        raise DataError(f"{path} has a header but no data.")
    for i, row in enumerate(rows):
        if len(row) != len(names):
            raise DataError(f"{path}: data row {i + 1} has {len(row)} values, but the header {len(names)}.")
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
    """Whether `path` is a CSV file with a feature in its header."""
    path = Path(path)
    if path.suffix.lower() != ".csv" or not path.is_file():
        return False
    return re.match(r'\s*(.*,)?[ "]*f\d+\b', read_text(path)) is not None
