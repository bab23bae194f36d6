"""Learn a molecule's potential energy surface from quantum-chemistry calculations.

Energies are in eV and lengths in Å throughout.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pesmith.errors import ComputationError, DataError, Error, InputError, PesmithWarning

if TYPE_CHECKING:
    from pesmith.formats.datasets import read
    from pesmith.formats.models import load
    from pesmith.formats.mop import read_mop
    from pesmith.molecule.dataset import Dataset
    from pesmith.report.fit_report import write_report
    from pesmith.report.spectrum_report import write_spectrum_report
    from pesmith.sampling.level_surface import LevelSurface
    from pesmith.sampling.runs import compute, sample, spectrum
    from pesmith.surface.base import Prediction, Surface
    from pesmith.surface.comparison import compare
    from pesmith.surface.fitting import fit
    from pesmith.vibration.result import Spectrum

__version__ = "0.1.0"
__all__ = [
    "ComputationError",
    "DataError",
    "Dataset",
    "Error",
    "InputError",
    "LevelSurface",
    "PesmithWarning",
    "Prediction",
    "Spectrum",
    "Surface",
    "compare",
    "compute",
    "fit",
    "load",
    "read",
    "read_mop",
    "sample",
    "spectrum",
    "write_report",
    "write_spectrum_report",
]

# Imported on first use, so that `pesmith --help` loads no NumPy and the numerical core no ASE.
_HOMES = {
    "Dataset": "molecule.dataset",
    "LevelSurface": "sampling.level_surface",
    "Prediction": "surface.base",
    "Surface": "surface.base",
    "compare": "surface.comparison",
    "compute": "sampling.runs",
    "read_mop": "formats.mop",
    "write_spectrum_report": "report.spectrum_report",
    "Spectrum": "vibration.result",
    "fit": "surface.fitting",
    "load": "formats.models",
    "read": "formats.datasets",
    "sample": "sampling.runs",
    "spectrum": "sampling.runs",
    "write_report": "report.fit_report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pesmith' has no attribute {name!r}")
    return getattr(import_module(f"pesmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
