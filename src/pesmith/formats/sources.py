"""From a name such as `h2co.xyz.gz@:100` to the contents of that file."""

import bz2
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pesmith.errors import DataError, install_advice
from pesmith.formats import ase_files, mlatom, npz, outputs, tables, xyz
from pesmith.formats.contents import Contents
from pesmith.formats.text import decode, read_limited, require_size

_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def load(source: str) -> Contents:
    path, keep = split_slice(source)
    if path.is_dir() or "#" in str(path):
        from pesmith.formats import run_folder

        if (run := run_folder.split_level(path))[0].is_dir():
            return run_folder.parse(*run, keep)
    try:
        if len(paths := files_of(source)) > 1:
            return mlatom.parse([decode(_read(part)[1]) for part in paths], keep)
        return _parse(*_read(path), keep)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        failed = getattr(error, "filename", None)
        which = failed if failed and Path(failed) != path else "It"
        raise DataError(f"{which} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _parse(name: str, data: bytes, keep: slice) -> Contents:
    suffix = Path(name).suffix.lower()
    if suffix == ".npz":
        return npz.parse(data, keep)
    text = decode(data)
    if suffix in (".xyz", ".extxyz") or xyz.looks_like(text):
        return xyz.parse(text, keep)
    if suffix in tables.SUFFIXES and (table := tables.columns(text)) is not None:
        return tables.parse(table, keep)
    if suffix == ".csv" or (suffix in tables.SUFFIXES and not re.search(r"[^-+.,;\s\deEdD]", text[:1000])):
        raise DataError(f"A table needs a line that names its columns, above rows of numbers. {mlatom.ADVICE}")
    # ASE comes first, since it also gives the forces.
    try:
        return ase_files.parse(data, keep, name)
    except ase_files.Unreadable as error:
        if find_spec("cclib") is None:
            raise DataError(f"{error} For more programs' outputs, add cclib. {install_advice('cclib')}") from None
        if "\0" in text or (found := outputs.parse(text, keep, name)) is None:
            raise
        return found


def files_of(source: str) -> list[Path]:
    """The file that `source` names; or several, if it joins them by commas."""
    path = split_slice(source)[0]
    return (
        [path]
        if os.path.lexists(path)
        else [Path(part).expanduser() for part in str(path).split(",") if part] or [path]
    )


def _read(path: Path) -> tuple[str, bytes]:
    require_size(path.stat().st_size)
    name, data = _unpack(path)
    if not data or data.isspace():
        raise DataError(f"{path.name} is empty.")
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


def _unpack(path: Path) -> tuple[str, bytes]:
    """The name and bytes of the file, or of the one inside it."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
            if len(names) != 1:
                raise DataError(f"It holds {len(names)} files, not one. Unpack it and name those you want.")
            require_size(archive.getinfo(names[0]).file_size)
            try:
                with archive.open(names[0]) as stream:
                    return Path(names[0]).name, read_limited(stream)
            except RuntimeError as error:  # a password, or a compression method that Python lacks
                raise DataError(f"{error}. Unpack it first.") from None
    if suffix in _DECOMPRESSORS:
        with _DECOMPRESSORS[suffix](path) as stream:
            return path.stem, read_limited(stream)
    with path.open("rb") as stream:
        return path.name, read_limited(stream)
