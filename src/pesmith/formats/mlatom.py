"""MLatom's separate files: geometries in XYZ, one energy a line, and gradients in XYZ's layout without the elements."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError
from pesmith.formats import xyz
from pesmith.formats.contents import Contents, select
from pesmith.formats.text import number, require_whole

ADVICE = "Labels in files of their own are joined by commas: GEOMETRIES,ENERGIES,GRADIENTS."


def parse(texts: Sequence[str], keep: slice) -> Contents:
    """From the geometries, the energies and perhaps the gradients."""
    if len(texts) > 3:
        raise DataError(f"It names {len(texts)} files. {ADVICE}")
    # The whole of each file is read, since only equal counts show that they belong together.
    geometries = _whole(texts[0], "geometries")
    count, values = len(geometries.frames), {"energy": _energies(texts[1])}
    if len(texts) == 3:
        values["forces"] = _whole(texts[2], "gradients").positions
        if (size := values["forces"].shape[1]) != geometries.positions.shape[1]:
            raise DataError(f"The geometries have {geometries.positions.shape[1]} atoms, but the gradients {size}.")
    for name, array in zip(("energies", "gradients"), values.values(), strict=False):
        if len(array) != count:
            raise DataError(f"There are {count} geometries, but {len(array)} {name}.")
    frames = select(count, keep)
    return replace(
        geometries,
        frames=frames,
        numbers=geometries.numbers[frames],
        positions=geometries.positions[frames],
        values={name: array[frames] for name, array in values.items()},
        energy_unit=None,
        hint="MLatom's files are in hartree, as a rule.",
        gradients=True,
    )


def _whole(text: str, name: str) -> Contents:
    try:
        return xyz.parse(text, slice(None))
    except DataError as error:
        message = str(error).replace("leave it out with FILE@:-1", "remove that frame from all the files")
        raise DataError(f"In the {name}: {message}") from None


def _energies(text: str) -> Array:
    energies = []
    for at, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            energies.append(number(line))
            if np.isnan(energies[-1]) and line.lower() != "nan":
                raise DataError(f"Line {at} of the energies reads {line[:60]!r}, not one number. {ADVICE}")
    require_whole(text, text.split(), "line of the energies")
    return np.array(energies)
