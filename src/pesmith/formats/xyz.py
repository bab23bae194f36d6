"""XYZ files, plain and extended. Both share the frame structure; they differ in the comment line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError
from pesmith.formats import xyz_comments
from pesmith.formats.contents import Contents, common_size, refuse_periodic, select
from pesmith.molecule.dataset import Dataset, atomic_number

_COUNT = re.compile(r"0*[1-9][0-9]{0,8}")
# A pattern that opens with one fixed letter is found ten times as fast.
_FORTRAN_EXPONENTS = [re.compile(rf"{letter}(?<=[\d.]{letter})(?=[+-]?\d+(?![\w.=]))") for letter in "dD"]
_EXTENDED = re.compile(r"properties\s*=|lattice\s*=|pbc\s*=")
_PLAIN_LAYOUTS = {
    3: "pos:R:3",
    4: "species:S:1:pos:R:3",
    6: "pos:R:3:forces:R:3",
    7: "species:S:1:pos:R:3:forces:R:3",
}
_LAYOUT = re.compile(r"(?:[^:]+:[RISL]:[1-9]\d{0,3}:)+", re.IGNORECASE)
_COLUMN_NAMES = {"species": "species", "z": "Z", "pos": "pos", "positions": "pos"}


def looks_like(text: str) -> bool:
    """Whether a file opens as XYZ does, with a count of atoms alone on a line."""
    return re.match(r"\s*\d+[ \t]*\n", text[:1000]) is not None


def parse(text: str, keep: slice) -> Contents:
    if not text.strip():
        raise DataError("It is empty.")
    if "\0" in text:
        raise DataError("It is not plain text. Save it as UTF-8.")
    for pattern in _FORTRAN_EXPONENTS:
        text = pattern.sub("e", text)
    lines = list(map(str.strip, text.rstrip().split("\n")))
    every = list(_starts(lines))
    frames = select(len(every), keep)
    if len(every) - 1 in frames and _cut_off(lines, every, ended=text[-1].isspace()):
        raise DataError(
            f"The last frame, frame {len(every) - 1} at line {every[-1] + 1}, is cut off. "
            "Mend it, or leave it out with FILE@:-1."
        )
    starts = [every[frame] for frame in frames]
    size = common_size([int(lines[start]) for start in starts], frames)
    comments = [lines[start + 1] for start in starts]
    widths = [len(lines[start + 2].split()) for start in starts]
    layouts = [_PLAIN_LAYOUTS.get(width, _PLAIN_LAYOUTS[4]) for width in widths]

    extended = _EXTENDED.search("\n".join(comments).lower()) is not None
    if extended:
        values, declared, periodic = xyz_comments.extended(comments, frames)
        refuse_periodic(periodic, frames)
        layouts = [given or plain for given, plain in zip(declared, layouts, strict=True)]
    else:
        values = xyz_comments.plain(comments)
    numbers, columns = _atoms(lines, np.add.outer(starts, 2 + np.arange(size)), layouts, frames)
    positions = columns.pop("pos")
    hint = "Plain XYZ states none; quantum-chemistry programs mostly write hartree."
    return Contents(frames, numbers, positions, values | columns, "eV" if extended else None, hint=hint)


def _starts(lines: list[str]) -> Iterator[int]:
    """The line on which each frame starts. Blank lines may stand between frames."""
    at = frame = 0
    while at < len(lines):
        if not lines[at]:
            at += 1
            continue
        if not _COUNT.fullmatch(lines[at]):
            raise DataError(
                f"Line {at + 1} should give the number of atoms of frame {frame}, but reads "
                f"{lines[at][:60]!r}. Each frame is that number, one comment line, and one line an atom."
            )
        yield at
        at += int(lines[at]) + 2
        frame += 1


def _cut_off(lines: list[str], starts: list[int], ended: bool) -> bool:
    """Whether the last frame lacks lines, or stops in the middle of its last line."""
    if starts[-1] + int(lines[starts[-1]]) + 2 > len(lines):
        return True
    if ended or len(starts) == 1:
        return False
    rows = [line.split() for line in lines[starts[-1] + 2 :]]
    if len(rows[-1]) < len(rows[0]):
        return True
    # A cut number is still a number; only the file's fixed count of decimals gives it away.
    rows = [line.split() for line in lines[starts[-2] + 2 : starts[-1]]] + rows
    *others, last = [len(row[-1].partition(".")[2]) for row in rows if row]
    return len(set(others)) == 1 and last < others[0]


def _row_type(layout: str, frame: int) -> np.dtype:
    """The NumPy record of an atom's line, from a layout in extended XYZ's `Properties` notation."""
    if _LAYOUT.fullmatch(layout + ":"):
        parts = layout.split(":")
        fields: dict[str, Any] = {
            _COLUMN_NAMES.get(name.lower(), name): ("f8" if kind in "RIri" else "U8", (int(width),))
            for name, kind, width in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        }
        if 3 * len(fields) == len(parts) and fields.get("pos") == ("f8", (3,)):
            return np.dtype([(name, *field) for name, field in fields.items()])
    raise DataError(f"Frame {frame} has Properties={layout[:80]}; expected a list such as {_PLAIN_LAYOUTS[7]}.")


def _table(rows: list[str], dtype: np.dtype) -> np.ndarray | None:
    """One record a row, or None if any row does not fit."""
    try:
        return np.loadtxt(rows, dtype=dtype, comments=None, ndmin=1) if all(rows) else None
    except ValueError:
        return None


def _first_bad(rows: list[str], dtype: np.dtype) -> int:
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _table(rows[low:middle], dtype) is None else (middle, high)
    return low


def _atoms(lines: list[str], places: Indices, layouts: list[str], frames: Indices) -> tuple[Indices, dict[str, Array]]:
    """Atomic numbers (n, N) and numeric columns (n, N, width) from the lines at `places` (n, N)."""
    groups = defaultdict(list)
    for i, layout in enumerate(layouts):
        groups[layout].append(i)
    numbers = np.zeros(places.shape, dtype=np.intp)
    columns: dict[str, Array] = {}
    for layout, members in groups.items():
        dtype = _row_type(layout, frames[members[0]])
        where = places[members].ravel()
        rows = [lines[at] for at in where.tolist()]
        table = _table(rows, dtype)
        if table is None:
            expected = ", ".join(f"{name} ({dtype[name].shape[0]})" for name in dtype.names or ())
            bad = where[_first_bad(rows, dtype)]
            raise _bad_line(lines, bad, places, frames, f"Expected these columns, between spaces: {expected}")
        for name in dtype.names or ():
            column = table[name].reshape(len(members), places.shape[1], -1)
            if name in ("species", "Z"):
                spellings, which = np.unique(column[..., 0], return_inverse=True)
                found = np.array([atomic_number(str(s).removesuffix(".0")) for s in spellings])[which]
                if not found.all():
                    raise _bad_line(lines, where[found.argmin()], places, frames, "It names no element")
                numbers[members] = found
            elif column.dtype.kind == "f":
                whole = columns.setdefault(name, np.full((len(frames), *column.shape[1:]), np.nan))
                if whole.shape[1:] == column.shape[1:]:
                    whole[members] = column
    return numbers, columns


def _bad_line(lines: list[str], at: int, places: Indices, frames: Indices, fault: str) -> DataError:
    frame = frames[(places == at).any(axis=1).argmax()]
    return DataError(f"Line {at + 1}, an atom of frame {frame}, reads {lines[at][:100]!r}. {fault}.")


def render(data: Dataset, scalars: Mapping[str, Array]) -> Iterator[str]:
    """Each frame as extended XYZ, with the shortest decimals that give the same doubles back."""
    table = data.positions if data.forces is None else np.concatenate([data.positions, data.forces], axis=2)
    keys = "".join(f" {name}=%r" for name in scalars) + ' dipole="%r %r %r"' * (data.dipoles is not None)
    labels = [*scalars.values(), *([] if data.dipoles is None else [data.dipoles])]
    atoms = "".join(f"{symbol:<2}" + " %23r" * table.shape[2] + "\n" for symbol in data.symbols)
    layout = _PLAIN_LAYOUTS[1 + table.shape[2]]
    template = f'{len(data.numbers)}\nProperties={layout}{keys} pbc="F F F"\n{atoms}'
    for row in np.column_stack([*labels, table.reshape(len(data), np.prod(table.shape[1:]))]):
        yield template % tuple(row.tolist())
