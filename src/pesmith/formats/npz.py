"""NumPy archives in the layouts of sGDML (z, R, E, F), rMD17 and PhysNet (N, Z, R, E, F)."""

import io
from collections.abc import Callable
from contextlib import suppress
from zipfile import is_zipfile

import numpy as np

from pesmith import units
from pesmith.errors import DataError, InputError
from pesmith.formats.contents import Contents, common_size, select
from pesmith.formats.unpacking import DAMAGE, require_size

_HINTS = {
    "nuclear_charges": "The published rMD17 sets are in kcal/mol.",
    "Z": "The published PhysNet sets are in eV.",
    "z": "The published sGDML and MD17 sets are in kcal/mol.",
}


def parse(data: bytes, keep: slice) -> Contents:
    if not is_zipfile(io.BytesIO(data)):
        raise DataError("It is not a whole .npz archive. It may have been cut off.")
    arrays = {}
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            require_size(sum(member.file_size for member in archive.zip.infolist()))
            names = list(archive)
            for name in names:
                with suppress(ValueError, MemoryError):  # a pickle, which is never opened, or a header that lies
                    arrays[name] = np.asarray(archive[name])
    except DAMAGE as error:
        raise DataError(f"It cannot be read: {error}.") from None
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "iuf"}
    positions = numeric.pop("R" if "R" in numeric else "coords", np.empty(0))
    if positions.ndim != 3 or positions.shape[2] != 3:
        raise DataError(
            f"It has no plain array R or coords of shape (frames, atoms, 3). Its keys are: {', '.join(names)}."
        )
    count, width, _ = positions.shape
    frames = select(count, keep)

    key = next((name for name in _HINTS if name in numeric), "")
    numbers = numeric.pop(key, np.zeros(width))
    if numbers.shape not in ((width,), (1, width), (count, width)) or (numbers % 1).any():
        raise DataError(f"{key} should hold {width} atomic numbers, once or for each frame.")
    # PhysNet pads every frame to one length and gives the true one in N.
    padded = "N" in numeric and numeric["N"].shape == (count,)
    size = common_size(numeric.pop("N")[frames], frames) if padded else width

    values = {}
    for name, array in numeric.items():
        if array.ndim and len(array) == count:
            values[name] = (array[frames, :size] if array.ndim == 3 else array[frames]).astype(float)
        elif name in ("E", "F", "energies", "forces"):
            raise DataError(f"It holds {count} geometries, but {name} has shape {array.shape}.")
    return Contents(
        frames,
        np.broadcast_to(numbers, (count, width))[frames, :size].astype(np.intp),
        positions[frames, :size].astype(float),
        values,
        _stated(arrays.get("e_unit"), units.energy_name),
        _stated(arrays.get("r_unit"), units.length_name),
        binding=True,
        hint=_HINTS.get(key, ""),
    )


def _stated(field: np.ndarray | None, spell: Callable[[str], str]) -> str | None:
    """The unit in one of sGDML's fields, which are free text and may name none."""
    if field is not None:
        with suppress(InputError):
            return spell("".join(field.astype(str).ravel()))
    return None
