"""The values on the comment lines of XYZ files."""

import re

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError
from pesmith.formats.text import number

_NUMBER = r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf)"
_END = r"(?=[,;]?(?:\s|$))"  # so that a decimal comma never passes for the end of a number
_LEADING = re.compile(rf"({_NUMBER}){_END}", re.IGNORECASE)
_NAMED = re.compile(rf"\b([a-z]\w*)(?:\s*[=:]\s*|\s+)({_NUMBER}){_END}", re.IGNORECASE)
_QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_PAIR = re.compile(rf"""([^\s="]++|{_QUOTED})(?:\s*+=\s*+({_QUOTED}|'[^']*+'|\{{[^{{}}]*+\}}|\[[^=]*\]|\S*))?""")
_SEPARATORS = str.maketrans("[],", "   ")
_LONGEST = 100_000


def plain(comments: list[str]) -> dict[str, Array]:
    """Numbers with a name (`E = -17.1`, `energy: -5.07`), and the number that opens the line.

    The opening number is the energy, unless the line names one or it looks like a frame counter.
    """
    values: dict[str, Array] = {}
    for i, comment in enumerate(comments):
        leading = _LEADING.match(comment)
        pairs = _NAMED.findall(comment, leading.end() if leading else 0)
        for name, word in [("first", leading[1]), *pairs] if leading else pairs:
            if name not in values:
                values[name] = np.full(len(comments), np.nan)
            values[name][i] = float(word)
    named = any(name.lower() in ("e", "energy") for name in values)
    if "first" in values and not named:
        openings = (_LEADING.match(comment) for comment in comments)
        if not all(opening[1].isdigit() for opening in openings if opening):
            values["energy"] = values.pop("first")
    return values


def extended(comments: list[str], frames: Indices) -> tuple[dict[str, Array], list[str], list[bool]]:
    """The values, and for each frame its `Properties` layout and whether it is periodic."""
    records = [_record(comment, frame) for frame, comment in zip(frames.tolist(), comments, strict=True)]
    keys = dict.fromkeys(key for record in records for key in record)
    layouts, boxed, flags = ([""] * len(records) for _ in range(3))
    values = {}
    for key in keys:
        cells = [record.get(key, "") for record in records]
        if (reserved := {"properties": layouts, "lattice": boxed, "pbc": flags}.get(key.lower())) is None:
            values[key] = _column(cells)
        else:
            reserved[:] = [cell or before for cell, before in zip(cells, reserved, strict=True)]
    periodic = {flag: re.search("[tT1]", flag) is not None for flag in set(flags)}
    return values, layouts, [periodic[flag] if flag else bool(box) for flag, box in zip(flags, boxed, strict=True)]


def _record(comment: str, frame: int) -> dict[str, str]:
    """ASE's parser would do, but takes half a second to import and most of the time of reading."""
    if len(comment) > _LONGEST:
        raise DataError(f"The comment line of frame {frame} has more than {_LONGEST:,} characters.")
    return {key.strip('"'): value.strip("\"'{}") for key, value in _PAIR.findall(comment)}


def _column(cells: list[str]) -> Array:
    """(n,) or (n, k), as the first numbers among `cells` are; NaN where a frame has none, or another count."""
    rows = [cell.translate(_SEPARATORS).split() if " " in cell or "[" in cell else [cell] for cell in cells]
    width = next((len(row) for row in rows if row and not np.isnan(number(row[0]))), 1)
    blank = ["nan"] * width
    words = [word for row in rows for word in (row if len(row) == width else blank)]
    return np.fromiter(map(number, words), float, len(words)).reshape((-1, width) if width > 1 else -1)
