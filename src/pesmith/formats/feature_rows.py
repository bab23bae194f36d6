"""Plain tables as rows to learn from: which columns are the features, and which is the target."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, InputError
from pesmith.files import PathLike
from pesmith.formats.contents import select
from pesmith.formats.ferebus_table import is_feature
from pesmith.formats.sources import split_slice
from pesmith.formats.tables import Columns, read_columns
from pesmith.formats.text import naming

Source = PathLike | Sequence[PathLike]

_TARGETS = ("energy", "e", "iqa")
_COUNTERS = ("index", "id", "frame", "row")


@dataclass(frozen=True)
class Rows:
    """x (n, d) and y (n,), as they stand in the table. `places` count from 0, as in a slice."""

    features: tuple[str, ...]
    target: str
    x: Array
    y: Array
    places: Indices


def _choose(table: Columns, target: str | None, features: Sequence[str] | None) -> tuple[str, tuple[str, ...]]:
    names = [name for name in table.numeric() if name.lower() not in _COUNTERS]
    # Beside FEREBUS's f1, f2, ... stand other results, which would give the target away.
    features = features or [name for name in names if is_feature(name) and name != target]
    if not target:
        if not (others := [name for name in names if name not in features]):
            raise DataError("It has no column of numbers to learn. Name one with --target.")
        # Even if it is empty, since no other column should then take its place unnoticed.
        usual = [name for name in table.cells if name.lower() in _TARGETS and name not in features]
        target = (usual or others)[-1]
    if target in features:
        raise InputError(f"{target} cannot be both the target and a feature. Take it out of --features.")
    if not (features := features or [name for name in names if name != target]):
        raise DataError("It needs at least two columns of numbers.")
    return target, tuple(dict.fromkeys(features))


def read_rows(
    source: Source, target: str | None = None, features: Sequence[str] | None = None, labels: bool = True
) -> Rows:
    """One table, or several joined, each with an optional slice. Without `labels`, y is NaN."""
    if not (names := [os.fspath(s) for s in ([source] if isinstance(source, str | os.PathLike) else source)]):
        raise InputError("Name at least one table.")
    parts = []
    for name in names:
        path, keep = split_slice(name)
        table = read_columns(path)
        with naming(name):
            if not (target and features) or target in features:
                target, features = _choose(table, target, features)
            places = select(len(table), keep)
            y = table.matrix([target], places)[:, 0] if labels else np.full(len(places), np.nan)
            parts.append((table.matrix(features, places), y, places))
    assert target and features
    return Rows(tuple(features), target, *map(np.concatenate, zip(*parts, strict=True)))
