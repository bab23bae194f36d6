"""Learn a molecule's potential energy surface from quantum-chemistry calculations.

Energies are in eV and lengths in Å throughout.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pesmith.errors import ComputationError, DataError, Error, InputError, PesmithWarning

if TYPE_CHECKING:
    from pesmith.formats.datasets import read
    from pesmith.formats.models import load
    from pesmith.molecule.dataset import Dataset
    from pesmith.report.fit_report import write_report
    from pesmith.surface.base import Prediction, Surface
    from pesmith.surface.comparison import compare
    from pesmith.surface.fitting import fit
    from pesmith.vibration.spectrum import spectrum

__version__ = "0.1.0"
__all__ = [
    "ComputationError",
    "DataError",
    "Dataset",
    "Error",
    "InputError",
    "PesmithWarning",
    "Prediction",
    "Surface",
    "compare",
    "fit",
    "load",
    "read",
    "spectrum",
    "write_report",
]

# Imported on first use, so that `pesmith --help` loads no NumPy and the numerical core no ASE.
_HOMES = {
    "Dataset": "molecule.dataset",
    "Prediction": "surface.base",
    "Surface": "surface.base",
    "compare": "surface.comparison",
    "fit": "surface.fitting",
    "load": "formats.models",
    "read": "formats.datasets",
    "spectrum": "vibration.spectrum",
    "write_report": "report.fit_report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pesmith' has no attribute {name!r}")
    return getattr(import_module(f"pesmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
