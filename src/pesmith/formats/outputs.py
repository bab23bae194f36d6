"""Other quantum-chemistry outputs, through cclib: the geometries and their energies.

Gradients are left out, because cclib passes on each program's own sign and axes.
"""

import io
import logging
import warnings
from typing import Any

import numpy as np

from pesmith import units
from pesmith.errors import DataError, PesmithWarning
from pesmith.formats.contents import Contents, select

# cclib never marks these as having ended normally.
_SILENT_ON_SUCCESS = ("FChk", "GAMESSDAT", "Molcas", "NBO", "Psi3")


def parse(text: str, keep: slice, name: str) -> Contents | None:
    """None if cclib knows no program that writes this. "energy" is the highest level; each also has its own key."""
    from cclib.io.ccio import guess_filetype
    from cclib.parser.utils import convertor

    try:
        parser: Any = guess_filetype(io.StringIO(text))
        if parser is None:
            return None
        found: Any = parser(io.StringIO(text), loglevel=logging.CRITICAL).parse()
    except Exception as error:  # cclib's parsers share no error class
        raise DataError(f"cclib cannot read it ({type(error).__name__}: {error}). It may be cut off.") from None
    if not np.size(getattr(found, "atomcoords", ())) or not hasattr(found, "atomnos"):
        raise DataError("cclib finds no geometry in it. Save the geometry and its energy as XYZ.")
    values: dict[str, Any] = {}
    for level in ("scf", "mp", "cc"):
        if len(energies := np.asarray(getattr(found, f"{level}energies", ()))):
            # Back through cclib's own hartree, which is not ASE's.
            highest = convertor(energies.reshape(len(energies), -1)[:, -1], "eV", "hartree") * units.energy("hartree")
            values[level] = values["energy"] = highest
    positions = found.atomcoords
    if parser.__name__ == "XTB":  # which prints only the last geometry of an optimisation
        values = {key: energies[-1:] for key, energies in values.items()}
    count = len(values.get("energy", positions))
    if len(positions) == count + 1 > 1 and np.allclose(positions[-1], positions[-2], rtol=0, atol=1e-6):
        positions = positions[:-1]  # an optimisation prints its last geometry again
    if len(positions) != count:
        raise DataError(
            f"cclib finds {len(positions)} geometries but {count} energies in it, which cannot be paired. "
            "Use outputs of single points or of finished optimisations."
        )
    if parser.__name__ not in _SILENT_ON_SUCCESS and not found.metadata.get("success", True):
        # The last energy may be unconverged, or of a lower level than was asked for.
        if not (count := count - 1):
            raise DataError("Its calculation did not end normally. Run it again, or leave this file out.")
        message = f"{name}: the calculation did not end normally, so its last geometry was left out."
        warnings.warn(message, PesmithWarning, stacklevel=2)
    if hasattr(found, "dispersionenergies"):
        message = f"{name}: some programs' SCF energies lack the dispersion correction. Compare one with the output."
        warnings.warn(message, PesmithWarning, stacklevel=2)
    frames = select(count, keep)
    values = {key: energies[frames] for key, energies in values.items() if len(energies) == len(positions)}
    numbers = np.tile(found.atomnos, (len(frames), 1)).astype(np.intp)
    return Contents(frames, numbers, positions[frames], values, "eV", "Å", binding=True)
