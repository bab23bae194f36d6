"""The outputs of the quantum-chemistry programs that pesmith reads itself."""

from pesmith.errors import DataError
from pesmith.formats import gaussian, nwchem_psi4, orca
from pesmith.formats.contents import Contents
from pesmith.formats.log_points import contents


def parse(text: str, keep: slice, name: str) -> Contents | None:
    """None for any other file."""
    try:
        found = nwchem_psi4.read(text) or gaussian.read(text, name) or orca.read(text)
    except DataError:
        raise
    except (ValueError, IndexError):
        raise DataError("A table of coordinates or gradients in it is cut off or damaged.") from None
    return found and contents(found[0], keep, name, found[1])
