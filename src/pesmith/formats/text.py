"""Text as editors, spreadsheets and Fortran programs write it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pesmith.errors import DataError
from pesmith.files import PathLike
from pesmith.formats.unpacking import unpack

Row = list[str]

SUFFIXES = (".csv", ".tsv", ".dat", ".txt")  # that tables usually have

_MOST_TITLES = 50  # lines above a header
_COMMENT = re.compile(r"\s*#(?![A-Z]{1,5}[/!?])")  # but not a spreadsheet's #N/A or #VALUE!
_WITH_POINT = re.compile(r"[-+]?\d*\.\d+([eEdD][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eEdD][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@contextmanager
def naming(source: PathLike) -> Iterator[None]:
    """Readers say "it"; this says which file."""
    try:
        yield
    except DataError as error:
        error.args = (f"{source}: {error}",)
        raise


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()


def read_text(path: PathLike) -> str:
    with naming(path):
        return decode(unpack(Path(path))[1])


def number(text: str) -> float:
    """A real, as Python or Fortran writes it; NaN for anything else."""
    try:
        return float(text)
    except ValueError:
        if "−" in text:  # as copied from a paper
            return number(text.replace("−", "-"))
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
    rest = (line[0] for line in re.finditer(".+", text) if line[0].strip(' \t,;"'))
    lines = list(islice(rest, _MOST_TITLES + 1))
    for at, line in enumerate(lines[:_MOST_TITLES]):
        delimiter = max(" ,;\t", key=lambda mark: line.count(mark) * (mark != " "))
        pair = [one.lstrip("# ")[:100_000] for one in [*lines[at : at + 2], ""][:2]]
        if delimiter == " " and len(pair[1].split()) == 1:  # a lone column, whose name may have spaces
            delimiter = "\t"
        header, below = (_cells([one], delimiter)[0] for one in pair)
        while header and not header[-1]:  # a separator after the last cell
            header.pop()
        if is_header(header, below):
            rows = _cells([line for line in chain(lines[at + 1 :], rest) if not _COMMENT.match(line)], delimiter)
            break
    else:
        return None
    if not rows:
        raise DataError("It has a header but no data.")
    for i, row in enumerate(rows):
        if len(row) < len(header) or any(row[len(header) :]):
            raise DataError(f"Its data row {i + 1} has {len(row)} values, but the header {len(header)}.")
        del row[len(header) :]
    if delimiter != "," and "," in text:
        rows = _with_points(rows, delimiter)
    require_whole(text, [row[-1] for row in rows], "row")
    return header, rows


def _with_points(rows: list[Row], delimiter: str) -> list[Row]:
    """Decimal commas as points, unless other numbers have points already."""
    commas = set(filter(_WITH_COMMA.fullmatch, chain.from_iterable(rows)))
    if not commas or any(map(_WITH_POINT.fullmatch, chain.from_iterable(rows))):
        return rows
    # Only spreadsheets that write decimal commas part the cells by semicolons.
    if delimiter != ";" and all(map(_THOUSANDS.fullmatch, commas)):
        raise DataError(
            f"The comma in {min(commas)!r} could mark decimals or thousands. Save the table with decimal points and "
            "no mark for thousands."
        )
    return [[cell.replace(",", ".") if cell in commas else cell for cell in row] for row in rows]
