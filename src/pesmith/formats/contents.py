"""What every data format's reader returns: a file's numbers as they stand, before keys and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, name_frames


@dataclass(frozen=True)
class Contents:
    """n frames of N atoms, in the file's own units and atom orders.

    Attributes
    ----------
    frames : (n,) where each stood in the file.
    numbers : (n, N) atomic numbers; 0 where the file names no element.
    positions : (n, N, 3).
    values : everything else by the file's name for it, each (n, ...), NaN in frames that lack it.
    energy_unit, length_unit : the file's units, if it has any.
    binding : whether the file states those units, so that no option may contradict them.
    hint : what to tell a user who has to give the energy unit.
    gradients : whether the format holds gradients in the place of forces.
    lower_levels : the keys of energies that the forces and dipoles do not belong to.
    theory : what the file states of its level of theory, such as {"charge": "0"}.
    """

    frames: Indices
    numbers: Indices
    positions: Array
    values: Mapping[str, Array]
    energy_unit: str | None = None
    length_unit: str | None = None
    binding: bool = False
    hint: str = ""
    gradients: bool = False
    lower_levels: tuple[str, ...] = ()
    theory: Mapping[str, str] = field(default_factory=dict)


def difference(theory: Mapping[str, str], other: Mapping[str, str]) -> str:
    """The first setting that both levels of theory state and do not share, in words; or ""."""
    unlike = (name for name in theory if other.get(name, theory[name]) != theory[name])
    return next((f"the {name} is {theory[name]}, not {other[name]}" for name in unlike), "")


def select(count: int, keep: slice) -> Indices:
    """The frames that a slice takes from a file of `count`."""
    frames = np.array(range(count)[keep], dtype=np.intp)
    if not count:
        raise DataError("It holds no frames.")
    if not len(frames):
        raise DataError(f"The slice takes none of its {count} frames. Frames count from 0.")
    return frames


def common_size(sizes: Sequence[int] | Indices, frames: Indices) -> int:
    """The number of atoms, which every frame must share."""
    other = np.not_equal(sizes, sizes[0])
    if other.any():
        raise DataError(
            f"Frame {frames[0]} has {sizes[0]} atoms, unlike {name_frames(frames[other])}. "
            "A surface describes one molecule: split the file, or take a slice such as FILE@:100."
        )
    return int(sizes[0])


def refuse_periodic(periodic: Sequence[bool], frames: Indices) -> None:
    if any(periodic):
        raise DataError(
            f"There is a periodic cell in {name_frames(frames[np.array(periodic)])}; pesmith fits isolated "
            'molecules. If the cell is only a box round a whole molecule, save it with pbc="F F F".'
        )


def gather(records: Sequence[Mapping[str, object]]) -> dict[str, Array]:
    """Named values of each frame as one array a name; NaN where a frame has no such number or array."""
    values = {}
    for name in dict.fromkeys(name for record in records for name in record):
        given = {i: np.asarray(record[name]) for i, record in enumerate(records) if name in record}
        numeric = {i: value for i, value in given.items() if value.dtype.kind in "iuf"}
        shape = next(iter(numeric.values())).shape if numeric else ()
        values[name] = np.full((len(records), *shape), np.nan)
        for i, value in numeric.items():
            if value.shape == shape:
                values[name][i] = value
    return values
