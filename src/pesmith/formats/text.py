"""Text as editors, spreadsheets and Fortran programs write it."""

import csv
import io
import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from pesmith.errors import DataError, InputError

Row = list[str]

MOST_BYTES = 2**30
_PIECE = 2**24
_MOST_TITLES = 50  # lines above a header
_COMMENT = re.compile(r"\s*#(?![A-Z]{1,5}[/!?])")  # but not a spreadsheet's #N/A or #VALUE!


def read_limited(stream: IO[bytes]) -> bytes:
    """In pieces, since one read reserves all the memory that it might need."""
    pieces = list(islice(iter(partial(stream.read, _PIECE), b""), MOST_BYTES // _PIECE + 1))
    require_size(sum(map(len, pieces)))
    return b"".join(pieces)


def require_size(size: int) -> None:
    if size > MOST_BYTES:
        raise DataError(f"It holds more than {MOST_BYTES >> 30} GiB. Split it into smaller files.")


def decode(data: bytes) -> str:
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()


def read_text(path: Path) -> str:
    try:
        require_size(path.stat().st_size)
        with path.open("rb") as stream:
            return decode(read_limited(stream))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except DataError as error:
        raise InputError(f"{path}: {error}") from None


def number(text: str) -> float:
    """A real, as Python or Fortran writes it; NaN for anything else."""
    try:
        return float(text)
    except ValueError:
        # Fortran has D exponents, and drops the letter from those of three digits.
        fortran = re.fullmatch(r"\s*([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:[dD]|(?=[+-]\d{3}))([+-]?\d+)\s*", text)
        return float(f"{fortran[1]}e{fortran[2]}") if fortran else np.nan


def require_whole(text: str, last_column: list[str], what: str) -> None:
    """A number that is cut short is still a number. A missing line end and its few decimals give it away."""
    *others, last = [len(cell.partition(".")[2]) for cell in last_column[-200:]] or [0]
    if len(others) > 2 and not text[-1].isspace() and last < min(others) - 1:
        raise DataError(
            f"The last {what} ends in {last_column[-1][:40]!r} and seems cut off. Mend or remove it; if it is whole, "
            "end the file with a line end."
        )


def _cells(lines: list[str], delimiter: str) -> list[Row]:
    if delimiter == " ":
        return [line.split() for line in lines]
    try:
        return [list(map(str.strip, row)) for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise DataError(f"It is not a CSV file: {error}.") from None


def split_table(text: str, is_header: Callable[[Row, Row], bool]) -> tuple[Row, list[Row]] | None:
    """The header's cells and those of each row below it; None if no line near the top is a header.

    `is_header` is given a line's cells and those of the next.
    Commas, semicolons, tabs or spaces part the cells. Titles, blank rows and lines that start with # are skipped.
    """
    lines = [line for line in text.split("\n") if line.strip(' \t,;"')]
    for at, line in enumerate(lines[:_MOST_TITLES]):
        delimiter = max(" ,;\t", key=lambda mark: line.count(mark) * (mark != " "))
        header, below = (_cells([one.lstrip("# ")[:100_000]], delimiter)[0] for one in [*lines[at : at + 2], ""][:2])
        while header and not header[-1]:  # a separator after the last cell
            header.pop()
        if is_header(header, below):
            rows = _cells([line for line in lines[at + 1 :] if not _COMMENT.match(line)], delimiter)
            break
    else:
        return None
    if not rows:
        raise DataError("It has a header but no data.")
    for i, row in enumerate(rows):
        if len(row) < len(header) or any(row[len(header) :]):
            raise DataError(f"Its data row {i + 1} has {len(row)} values, but the header {len(header)}.")
        del row[len(header) :]
    # Spreadsheets that write decimal commas part the cells by semicolons.
    if delimiter == ";" and not any("." in cell for row in rows for cell in row):
        rows = [[cell.replace(",", ".") for cell in row] for row in rows]
    require_whole(text, [row[-1] for row in rows], "row")
    return header, rows
