"""A file's bytes, unpacked if they are compressed, within limits that are checked before the memory is spent."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from pesmith.errors import DataError

MOST_BYTES = 2**30
MOST_EXPANSION = 100  # numbers as text shrink three- to tenfold
_ANY_EXPANSION = 2**26  # bytes that unpack in a moment, however much they repeat themselves
_SAMPLE = 2**20  # packed bytes that show the rate of expansion
_MARGIN = 1.1  # for the error in that rate
_PIECE = 2**20

DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_SUFFIXES = (".gz", ".bz2", ".xz")
# What opens at which offset, and what to do about it.
_FOREIGN = (
    (257, (b"ustar\0", b"ustar  \0"), "a tar archive. Unpack it with `tar xf`, and name the files you want"),
    (0, (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!"), "a zstd, 7z or rar archive. Unpack it, or use gzip or xz"),
    (0, tuple(_DECOMPRESSORS), "compressed twice. Unpack it once"),
)


class TooLarge(DataError):
    """A file past the limits."""


def require_size(size: float) -> None:
    if size > MOST_BYTES:
        raise TooLarge(f"It holds more than {MOST_BYTES >> 30} GiB. Split it into smaller files.")


def unpack(path: Path) -> tuple[str, bytes]:
    """The name and bytes of the file, or of the one inside it. Compression is known by content, not by name."""
    try:
        require_size(size := path.stat().st_size)
        name, data = _unzip(path) if path.suffix.lower() == ".zip" else _decompress(path, size)
    except DAMAGE as error:
        raise DataError(f"It cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    for offset, signatures, what in _FOREIGN:
        if data.startswith(signatures, offset):
            raise DataError(f"It is {what}.")
    return name, data


def _pieces(stream: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each with the size so far. One read would reserve all the memory that it might need."""
    total = 0
    for piece in iter(partial(stream.read, _PIECE), b""):
        require_size(total := total + len(piece))
        yield piece, total


def _unzip(path: Path) -> tuple[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
        if len(names) != 1:
            raise DataError(f"It holds {len(names)} files, not one. Unpack it and name those you want.")
        require_size(archive.getinfo(names[0]).file_size)
        try:
            with archive.open(names[0]) as stream:
                return Path(names[0]).name, b"".join(piece for piece, _ in _pieces(stream))
        except RuntimeError as error:  # a password, or a compression method that Python lacks
            raise DataError(f"{error}. Unpack it first.") from None


def unpacked_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in _SUFFIXES else path.name


def _decompress(path: Path, size: int) -> tuple[str, bytes]:
    pieces = []
    with path.open("rb") as file:
        opener = next((o for signature, o in _DECOMPRESSORS.items() if file.peek().startswith(signature)), None)
        for piece, total in _pieces(opener(file) if opener else file):
            if opener and file.seekable():
                _require_modest(total, file.tell(), size)
            pieces.append(piece)
    return unpacked_name(path), b"".join(pieces)


def _require_modest(unpacked: int, packed: int, size: int) -> None:
    """These formats do not state their size, so it is judged from the first `packed` bytes of `size`."""
    if unpacked > max(_ANY_EXPANSION, MOST_EXPANSION * packed):
        raise TooLarge(
            f"It unpacks to over {_ANY_EXPANSION >> 20} MiB and over {MOST_EXPANSION} times its size, which only "
            "repeated text does. If that is meant, unpack it first."
        )
    if packed >= _SAMPLE and (whole := unpacked / packed * size) > _MARGIN * MOST_BYTES:
        raise TooLarge(
            f"It would unpack to about {whole / 2**30:.1f} GiB, and a file may hold {MOST_BYTES >> 30} GiB. "
            "Split it into smaller files."
        )
