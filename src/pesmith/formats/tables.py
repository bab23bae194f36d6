"""Tables with a header and one frame a row: interatomic distances, as PES-Learn's, Cartesians, or any features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import isqrt

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, name_frames, unknown
from pesmith.files import PathLike
from pesmith.formats import xyz
from pesmith.formats.contents import Contents, select
from pesmith.formats.text import naming, number, read_text, split_table

_MISFIT = 1e-3  # of the longest distance
_NUMERIC = re.compile(r"[-+−(]?\.?\d")
_MISSING = ("", "nan", "na", "n/a", "none")
_UNIT = re.compile(
    r"[\[(].*[\])]|[-AÅK°]|[fp]?s|[np]m|Ha|Eh|cm\^?-1|(?i:ang|angstroms?|bohr|deg|degrees?|rad|m?eV|hartrees?|a\.?u\.?"
    r"|k(cal|J)/mol)"
)
_ANGLE = re.compile(r"theta|phi|angle|dihedral|torsion|[θφ]|^a\d")
_AS_THEY_STAND = (
    "To learn one column from the others as they stand, use `pesmith fit --target COLUMN` with no reading options, "
    "or read_features in Python."
)


class NoHeader(DataError):
    """Numbers with nothing to say what they are."""


class NoGeometries(DataError):
    """A sound table, whose columns are features of some other kind."""


@dataclass(frozen=True)
class Columns:
    """A table's cells by the names in its header."""

    cells: dict[str, tuple[str, ...]]

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    def numbers(self, name: str) -> Array:
        """NaN where a cell is empty. A column of nothing but words is all NaN; a word among numbers is a fault."""
        cells = self.cells[name]
        values = np.array(list(map(number, cells)))
        odd = [i for i in np.flatnonzero(np.isnan(values)) if cells[i].lower() not in _MISSING]
        if odd and (np.isfinite(values).any() or _NUMERIC.match(cells[odd[0]])):
            raise DataError(f"{name} is {cells[odd[0]][:40]!r} in data row {odd[0] + 1}, which is not a number.")
        return values

    def numeric(self) -> list[str]:
        """The columns that hold numbers, less the row counter of a table that pandas saved twice."""
        named = (name for name in self.cells if not name.startswith("Unnamed: "))
        return [name for name in named if any(map(_NUMERIC.match, self.cells[name]))]

    def words(self) -> list[str]:
        """The columns that hold text and no numbers."""
        return [name for name, cells in self.cells.items() if any(cells) and not any(map(_NUMERIC.match, cells))]

    def matrix(self, names: Sequence[str], rows: Indices | slice = slice(None)) -> Array:
        """(n, len(names)), all of them finite."""
        for name in names:
            if name not in self.cells:
                raise DataError(unknown("column", name, self.cells))
        values = np.column_stack([self.numbers(name)[rows] for name in names])
        for i, j in np.argwhere(~np.isfinite(values))[:1]:
            row = np.arange(len(self))[rows][i] + 1
            raise DataError(f"{names[j]} is missing or not finite in data row {row}. Mend or remove that row.")
        return values


def _is_header(wanted: Sequence[str], cells: list[str], below: list[str]) -> bool:
    named = len(cells) > 1 and all(cells[1:]) and all(np.isnan(number(cell)) for cell in cells)
    numeric = sum(bool(_NUMERIC.match(cell)) for cell in below)
    if named and not numeric and len(below) == len(cells) < 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in below):
        # Skipping them would let a reader think that they had been heeded.
        raise DataError(f"It has a row of units ({', '.join(below)[:80]}) under the names of its columns. Remove it.")
    if wanted and set(wanted) <= set(cells) and numeric and len(below) >= len(cells):
        return True
    mostly = 2 * numeric >= max(len(cells), len(list(filter(None, below))))
    return named and (mostly or (numeric > 1 and len(below) == len(cells)))


def is_all_numbers(text: str) -> bool:
    """Whether the text opens as a table would that lacks its header."""
    return not re.search(r"[^-+.,;\s\deEdD]", text[:1000])


def columns(text: str, wanted: Sequence[str] = ()) -> Columns | None:
    """None if the text is no table. The `wanted` names mark the header even of a table with one column of numbers."""
    if (table := split_table(text, partial(_is_header, wanted))) is None:
        return None
    header, rows = table
    if len(set(header)) < len(header):
        raise DataError(
            f"It has two columns named {max(header, key=header.count)}. Rename one, or remove any row of units."
        )
    return Columns({name: cells for name, cells in zip(header, zip(*rows, strict=True), strict=True) if name})


def read_columns(path: PathLike, wanted: Sequence[str] = ()) -> Columns:
    text = read_text(path)
    with naming(path):
        if "\0" in text or xyz.looks_like(text) or (table := columns(text, wanted)) is None:
            names = f" ({', '.join(wanted)})" if wanted else ""
            raise NoHeader(f"It has no line that names its columns{names}, above rows of numbers.")
        return table


def read_features(path: PathLike, target: str | None = None) -> tuple[Array, Array, list[str]]:
    """X (n, d), y (n,) and the features' names, for `pesmith.estimators`. By default y is the last column.

    The features are all the other columns of numbers. Nothing is converted.
    """
    table = read_columns(path)
    with naming(path):
        if len(names := table.numeric()) < 2:
            raise DataError("It needs at least two columns of numbers.")
        if (target := target or names[-1]) not in names:
            raise DataError(unknown("column", target, names))
        names.remove(target)
        return table.matrix(names), table.matrix([target])[:, 0], names


def _plain(name: str) -> str:
    return name.lower().replace("-", "_")


def _distance_names(names: list[str]) -> list[str]:
    """Those of the distances along the lower triangle, if all are there."""
    count = sum(bool(re.fullmatch(r"r\d+(_\d+)?", name)) for name in names)
    if count == 1 and any(map(_ANGLE.search, names)):  # a diatomic has no angle
        return []
    size = (1 + isqrt(1 + 8 * count)) // 2
    pairs = np.transpose(np.tril_indices(size, -1)) + 1
    for spelling in ("r{k}", "r{j}_{i}", "r{j}{i}", "r{i}_{j}", "r{i}{j}"):
        wanted = [spelling.format(k=k, i=i, j=j) for k, (i, j) in enumerate(pairs)]
        if len(wanted) == count and set(wanted) <= set(names):
            return wanted
    return []


def _vector_names(names: list[str], prefix: str) -> list[str]:
    """x1, y1, z1, x2, ..., or the same from 0, if all are there."""
    first, size = int(f"{prefix}x0" not in names), sum(bool(re.fullmatch(rf"{prefix}x\d+", name)) for name in names)
    wanted = [f"{prefix}{axis}{atom}" for atom, axis in product(range(first, first + size), "xyz")]
    if prefix and (missing := [name for name in wanted if name not in names]):
        raise DataError(f"It has the column {wanted[0]}, but not {missing[0]}. Add the rest, or remove them all.")
    return wanted if set(wanted) <= set(names) else []


def holds_geometries(table: Columns) -> bool:
    names = list(map(_plain, table.cells))
    return bool(_distance_names(names) or _vector_names(names, ""))


def _embed(distances: Array, frames: Indices) -> Array:
    """(n, N, 3) positions with these (n, P) distances, by classical scaling. The mirror image would do as well."""
    if not (sound := ((distances > 0) & (distances < 1e100)).all(axis=1)).all():
        raise DataError(f"A distance is missing or not positive in {name_frames(frames[~sound])}.")
    size = (1 + isqrt(1 + 8 * distances.shape[1])) // 2
    i, j = np.tril_indices(size, -1)
    squares, centring = np.zeros((len(distances), size, size)), np.eye(size) - 1 / size
    squares[:, i, j] = squares[:, j, i] = distances**2
    values, vectors = np.linalg.eigh(-0.5 * centring @ squares @ centring)
    positions = (vectors * np.sqrt(np.maximum(values, 0))[:, None])[:, :, :-4:-1]
    positions = np.pad(positions, ((0, 0), (0, 0), (0, 3 - positions.shape[2])))
    misfit = abs(np.linalg.norm(positions[:, i] - positions[:, j], axis=2) - distances).max(axis=1)
    if (wrong := misfit > _MISFIT * distances.max(axis=1)).any():
        raise DataError(
            f"No geometry has the distances of {name_frames(frames[wrong])}. Columns r0, r1, r2, ... must be those "
            "between atoms 2-1, 3-1, 3-2, 4-1, ...; angles cannot stand among them. " + _AS_THEY_STAND
        )
    return positions


def parse(table: Columns, keep: slice) -> Contents:
    if not holds_geometries(table):
        raise NoGeometries(
            f"Its columns ({', '.join(table.cells)[:200]}) do not give geometries. Name all the distances r0, r1, ... "
            f"or r1_2, r1_3, ..., or the positions x1, y1, z1, .... {_AS_THEY_STAND}"
        )
    frames = select(len(table), keep)
    spelt = {_plain(name): name for name in table.cells}
    values = {name: table.numbers(name)[frames] for name in table.cells}

    def take(names: list[str]) -> Array:
        return np.column_stack([values.pop(spelt[name]) for name in names])

    if cartesians := _vector_names(list(spelt), ""):
        positions, hint = take(cartesians).reshape(len(frames), -1, 3), _AS_THEY_STAND
        for prefix, key in (("f", "forces"), ("g", "gradients")):
            if names := _vector_names(list(spelt), prefix):
                values[key] = take(names).reshape(len(frames), -1, 3)
    else:
        positions = _embed(take(_distance_names(list(spelt))), frames)
        hint = f"PES-Learn's tables are in hartree. {_AS_THEY_STAND}"
    return Contents(frames, np.zeros(positions.shape[:2], dtype=np.intp), positions, values, hint=hint)
