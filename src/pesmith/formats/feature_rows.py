"""Plain tables as rows to learn from: which columns are the features, and which is the target."""

import os
import re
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
    """x (n, d) and y (n,), as they stand in the table. `places` count from 0, as in a slice.

    `words` are the columns of text that were passed over in choosing the features.
    """

    features: tuple[str, ...]
    target: str
    x: Array
    y: Array
    places: Indices
    words: tuple[str, ...]


def _bare(name: str) -> str:
    """Without its unit, as in "Energy (eV)", "E [eV]" or "E/eV"."""
    return re.split(r"[(\[/]", name)[0].strip().lower()


def _choose(table: Columns, target: str | None, features: Sequence[str] | None) -> tuple[str, tuple[str, ...]]:
    names = [name for name in table.numeric() if name.lower() not in _COUNTERS]
    # Beside FEREBUS's f1, f2, ... stand other results, which would give the target away.
    numbered = [name for name in names if is_feature(name) and name != target]
    if names[:1] == numbered[:1] and (len(numbered) > 1 or {"iqa", "q00"} & set(map(_bare, names))):
        features = features or numbered
    features = features or []
    if not target:
        if not (others := [name for name in names if name not in features]):
            raise DataError("It has no column of numbers to learn. Name one with --target.")
        # Even if it is empty, since no other column should then take its place unnoticed.
        usual = [name for name in table.cells if _bare(name) in _TARGETS and name not in features]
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
    parts, words, guessed = [], [], not (target and features)
    for name in names:
        path, keep = split_slice(name)
        table = read_columns(path, features or ())
        with naming(name):
            if not features:
                words = table.words()
            if not (target and features) or target in features:
                target, features = _choose(table, target, features)
            places = select(len(table), keep)
            try:
                y = table.matrix([target], places)[:, 0] if labels else np.full(len(places), np.nan)
                parts.append((table.matrix(features, places), y, places))
            except DataError as error:
                raise DataError(f"{error}{guessed * ' --target and --features choose the columns to use.'}") from None
    assert target and features
    x, y, places = map(np.concatenate, zip(*parts, strict=True))
    return Rows(tuple(features), target, x, y, places, tuple(words))
