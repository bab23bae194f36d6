"""Opening a surface, whatever it is stored as."""

from pathlib import Path

from pesmith.files import PathLike
from pesmith.surface.base import Surface
from pesmith.surface.model_file import is_model_file, read_model


def load(path: PathLike) -> Surface:
    """The surface in a model file."""
    return read_model(path)


def holds_surface(path: PathLike) -> bool:
    """Whether `load`, rather than `read`, is the way to open `path`."""
    return Path(path).suffix.lower() == ".pes" or is_model_file(path)
