"""From a name such as `h2co.xyz.gz@:100` to the contents of that file."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from pesmith.errors import DataError, install_advice
from pesmith.files import PathLike
from pesmith.formats import ase_files, logs, mlatom, npz, outputs, tables, xyz
from pesmith.formats.contents import Contents
from pesmith.formats.text import SUFFIXES, decode, naming
from pesmith.formats.unpacking import unpack, unpacked_name


def load(source: str) -> Contents:
    path, keep = split_slice(source)
    if path.is_dir() or "#" in str(path):
        from pesmith.formats import run_folder

        if (run := run_folder.split_level(path))[0].is_dir():
            return run_folder.parse(*run, keep)
    if len(paths := files_of(source)) == 1:
        return _parse(*_read(paths[0]), keep)
    texts = []
    for part in paths:
        with naming(part):
            texts.append(decode(_read(part)[1]))
    return mlatom.parse(texts, keep)


def _parse(name: str, data: bytes, keep: slice) -> Contents:
    suffix = Path(name).suffix.lower()
    if suffix == ".npz":
        return npz.parse(data, keep)
    if suffix in (".xlsx", ".xls", ".ods"):
        raise DataError("It is a spreadsheet. Save the sheet as CSV.")
    text = decode(data)
    if suffix in (".xyz", ".extxyz") or xyz.looks_like(text):
        return xyz.parse(text, keep)
    if "\0" in text:
        return ase_files.parse(data, keep, name)
    # Names settle little: Psi4 calls its output output.dat, and people call their tables anything.
    if (found := logs.parse(text, keep, name)) is not None:
        return found
    fault = None
    try:
        table = tables.columns(text)
    except DataError as error:
        table, fault = None, error
    if table is not None:
        return tables.parse(table, keep)
    if tables.is_all_numbers(text) or (suffix == ".csv" and not fault):
        raise tables.NoHeader(f"A table needs a line that names its columns, above rows of numbers. {mlatom.ADVICE}")
    try:
        return _parse_other(name, data, text, keep)
    except ase_files.Unreadable:
        if fault and suffix in SUFFIXES:
            raise fault from None
        raise


def _parse_other(name: str, data: bytes, text: str, keep: slice) -> Contents:
    """ASE comes first, since it also gives the forces."""
    try:
        return ase_files.parse(data, keep, name)
    except ase_files.Unreadable as error:
        if find_spec("cclib") is None:
            advice = f"For more programs' outputs, add cclib. {install_advice('cclib')}"
            raise ase_files.Unreadable(f"{error} {advice}") from None
        if (found := outputs.parse(text, keep, name)) is None:
            raise
        return found


def is_operator_file(path: PathLike) -> bool:
    return unpacked_name(Path(path)).lower().endswith((".mop", ".mop.zip"))


def files_of(source: str) -> list[Path]:
    """The file that `source` names; or several, if it joins them by commas."""
    path = split_slice(source)[0]
    return (
        [path]
        if os.path.lexists(path)
        else [Path(part).expanduser() for part in str(path).split(",") if part] or [path]
    )


def _read(path: Path) -> tuple[str, bytes]:
    name, data = unpack(path)
    if not data or data.isspace():
        raise DataError("It is empty.")
    return name, data


def split_slice(source: str) -> tuple[Path, slice]:
    """The path and the slice. An @ that no slice follows is part of the name."""
    match = re.fullmatch(r"(.+)@(-?\d+|(?:-?\d+)?(?::(?:-?\d+)?){1,2})", source)
    if not match:
        return Path(source), slice(None)
    bounds = [int(part) if part else None for part in match[2].split(":")]
    if len(bounds) == 1:
        bounds.append(int(match[2]) + 1 or None)
    if bounds[2:] == [0]:
        raise DataError("The step of a slice cannot be 0.")
    return Path(match[1]), slice(*bounds)
