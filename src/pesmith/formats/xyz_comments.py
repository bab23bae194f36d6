"""The values on the comment lines of XYZ files."""

import re

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError
from pesmith.formats.contents import gather

_NUMBER = r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf)"
_END = r"(?=[,;]?(?:\s|$))"  # so that a decimal comma never passes for the end of a number
_LEADING = re.compile(rf"({_NUMBER}){_END}", re.IGNORECASE)
_NAMED = re.compile(rf"\b([a-z]\w*)(?:\s*[=:]\s*|\s+)({_NUMBER}){_END}", re.IGNORECASE)


def plain(comments: list[str]) -> dict[str, Array]:
    """Numbers with a name (`E = -17.1`, `energy: -5.07`), and the number that opens the line.

    The opening number is the energy, unless the line names one or it looks like a frame counter.
    """
    values: dict[str, Array] = {}
    for i, comment in enumerate(comments):
        leading = _LEADING.match(comment)
        pairs = _NAMED.findall(comment, leading.end() if leading else 0)
        for name, number in [("first", leading[1]), *pairs] if leading else pairs:
            if name not in values:
                values[name] = np.full(len(comments), np.nan)
            values[name][i] = float(number)
    named = any(name.lower() in ("e", "energy") for name in values)
    if "first" in values and not named:
        numbers = (_LEADING.match(comment) for comment in comments)
        if not all(number[1].isdigit() for number in numbers if number):
            values["energy"] = values.pop("first")
    return values


def extended(comments: list[str], frames: Indices) -> tuple[dict[str, Array], list[str], list[bool]]:
    """The values, and for each frame its `Properties` layout and whether it is periodic."""
    from ase.io.extxyz import key_val_str_to_dict

    records, layouts, periodic = [], [], []
    for frame, comment in zip(frames, comments, strict=True):
        try:
            record = key_val_str_to_dict(comment) if comment else {}
        except (ValueError, IndexError):
            raise DataError(
                f"The comment line of frame {frame} is not a list of key=value: {comment[:100]!r}."
            ) from None
        reserved = [key for key in record if key.lower() in ("properties", "lattice", "pbc")]
        header = {key.lower(): record.pop(key) for key in reserved}
        layouts.append(str(header.get("properties", "")))
        periodic.append(bool(np.any(header.get("pbc", "lattice" in header))))
        records.append(record)
    return gather(records), layouts, periodic
