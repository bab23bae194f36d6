"""From a name such as `h2co.xyz.gz@:100` to the contents of that file."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pesmith.errors import DataError
from pesmith.formats import ase_files, npz, xyz
from pesmith.formats.contents import Contents

MOST_BYTES = 2**30
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def load(source: str) -> Contents:
    path, keep = split_slice(source)
    if path.is_dir() or "#" in str(path):
        from pesmith.formats import run_folder

        if (run := run_folder.split_level(path))[0].is_dir():
            return run_folder.parse(*run, keep)
    try:
        name, data = _unpack(path)
        if len(data) > MOST_BYTES:
            raise DataError(f"It holds more than {MOST_BYTES >> 30} GiB. Split it into smaller files.")
        if not data.strip():
            raise DataError("It is empty.")
        suffix = Path(name).suffix.lower()
        if suffix in (".xyz", ".extxyz") or xyz.looks_like(data):
            return xyz.parse(data, keep)
        if suffix == ".npz":
            return npz.parse(data, keep)
        return ase_files.parse(data, keep, name)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"It cannot be read: {getattr(error, 'strerror', None) or error}.") from None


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
    """The name and bytes of the file, or of the one inside it; at most one byte past the limit."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
            if len(names) != 1:
                raise DataError(f"It holds {len(names)} files, not one. Unpack it and name those you want.")
            try:
                with archive.open(names[0]) as stream:
                    return Path(names[0]).name, stream.read(MOST_BYTES + 1)
            except RuntimeError as error:  # a password, or a compression method that Python lacks
                raise DataError(f"{error}. Unpack it first.") from None
    if suffix in _DECOMPRESSORS:
        with _DECOMPRESSORS[suffix](path) as stream:
            return path.stem, stream.read(MOST_BYTES + 1)
    with path.open("rb") as stream:
        return path.name, stream.read(MOST_BYTES + 1)
