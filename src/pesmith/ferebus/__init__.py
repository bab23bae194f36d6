"""FEREBUS's files in and out: a Gaussian process for each atom and property, for the FFLUX force field."""

from pesmith.ferebus.config import Config, read_config
from pesmith.ferebus.training import Trained, iter_train, train
from pesmith.formats.ferebus_model import read_model, write_model
from pesmith.formats.ferebus_table import read_table
from pesmith.molecule.alf import choose_frames, features

__all__ = [
    "Config",
    "Trained",
    "choose_frames",
    "features",
    "iter_train",
    "read_config",
    "read_model",
    "read_table",
    "train",
    "write_model",
]
