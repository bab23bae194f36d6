"""The options of a fit: those of the learning method, and those that concern the molecule."""

from dataclasses import dataclass, fields
from typing import Any

from pesmith.errors import InputError, unknown
from pesmith.kernels import Kernel, parse_kernel
from pesmith.molecule.symmetry import MODES
from pesmith.regression.settings import Settings


@dataclass(frozen=True, kw_only=True)
class FitOptions(Settings):
    """
    Attributes
    ----------
    kernel : an expression or a kernel.
    descriptor : "fragments", "log", "inverse", "distance" or "internal". "auto" takes fragments for a plain fit of
        five atoms or more, and otherwise the likelier of log and distance.
    symmetry : "auto", "all" or "none".
    forces : whether to train on forces. By default they are used if the data have them.
    """

    kernel: str | Kernel = "rq"
    descriptor: str = "auto"
    symmetry: str = "auto"
    forces: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choose("symmetry", MODES)
        parse_kernel(self.kernel)

    @classmethod
    def of(cls, options: dict[str, Any]) -> "FitOptions":
        names = [field.name for field in fields(cls)]
        for name in options.keys() - set(names):
            raise InputError(unknown("option", name, names))
        return cls(**options)
