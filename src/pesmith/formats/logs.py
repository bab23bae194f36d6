"""The outputs of the quantum-chemistry programs that pesmith reads itself."""

from pesmith.errors import DataError
from pesmith.formats import gaussian, nwchem_psi4, orca
from pesmith.formats.contents import Contents
from pesmith.formats.log_points import contents


def parse(text: str, keep: slice, name: str) -> Contents | None:
    """None for any other file."""
    if gaussian.END in text and orca.BANNER in text:
        raise DataError("It holds outputs of both Gaussian and ORCA. Keep each program's in files of their own.")
    try:
        found = nwchem_psi4.read(text) or gaussian.read(text, name) or orca.read(text, name)
    except DataError:
        raise
    except (ValueError, IndexError):
        raise DataError("A table of coordinates or gradients in it is cut off or damaged.") from None
    return None if found is None else contents(found, keep, name)
