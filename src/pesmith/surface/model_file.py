"""The model file: a NumPy archive of plain arrays, with a JSON header that says how they fit together."""

import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from pesmith import __version__
from pesmith.errors import InputError
from pesmith.files import PathLike, atomic_write
from pesmith.molecule import shapes  # noqa: F401
from pesmith.records import flatten, rebuild
from pesmith.regression import exact, mixture, network, sparse  # noqa: F401  (registers the classes that a file may name)
from pesmith.surface import grid_fit  # noqa: F401
from pesmith.surface.base import Surface
from pesmith.surface.learned import LearnedSurface

FORMAT = 1
_HEADER = "pesmith-model"

Record = TypeVar("Record")


def _storable(surface: LearnedSurface) -> LearnedSurface:
    """A baseline that pesmith did not fit stays outside the file, and must be given again."""
    if (baseline := surface.baseline) is None:
        return surface
    inner = _storable(baseline.surface) if isinstance(baseline.surface, LearnedSurface) else None
    return replace(surface, baseline=replace(baseline, surface=inner))


def write_model(path: PathLike, surface: Surface) -> None:
    if not isinstance(surface, LearnedSurface):
        raise InputError("Only a surface that pesmith fitted can be saved as a model file.")
    write_archive(path, "surface", _storable(surface))


def is_model_file(path: PathLike, root: str = "surface") -> bool:
    """Whether the file starts as one with this `root` does, even if it has been cut off."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as stream:
        start = stream.read(64)
    return start.startswith(b"PK") and start[30:].startswith(f"{root}.".encode())


def read_model(path: PathLike) -> Surface:
    return read_archive(path, "surface", LearnedSurface, "a pesmith model. Make one with `pesmith fit`")


def write_archive(path: PathLike, root: str, record: object) -> None:
    """`root` names the kind of `record`, and starts the name of each of its arrays."""
    arrays: dict[str, np.ndarray] = {}
    header = {"format": FORMAT, "version": __version__, root: flatten(record, arrays, root)}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with atomic_write(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def read_archive(path: PathLike, root: str, kind: type[Record], wanted: str) -> Record:
    """`wanted` ends the message for a file of another kind."""
    try:
        if Path(path).stat().st_size and not is_model_file(path, root):
            raise InputError(f"{path} is not {wanted}.")
        with Path(path).open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            header = json.loads(archive[_HEADER].tobytes())
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path} has model format {header['format']}, from pesmith {header['version']}; this is "
                    f"pesmith {__version__}, which reads formats up to {FORMAT}. Upgrade pesmith."
                )
            if not isinstance(record := rebuild(header[root], archive), kind):
                raise TypeError(f"not a {root}")
            return record
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{path} is cut off or damaged. Copy it again, or fit it again.") from None
