"""The choices that a user can make about learning. Every default is meant to be left alone."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from pesmith.errors import InputError, choose
from pesmith.linalg.memory import default_budget
from pesmith.regression.tuning import OPTIMISERS

METHODS = ("gpr",)
LIKELIHOODS = ("concentrated", "marginal")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """
    Attributes
    ----------
    method : one of `METHODS`.
    noise : the noise variance as a fraction of the signal variance. By default it is learned.
    likelihood : "concentrated" fits the constant mean; "marginal" holds it at the mean of the labels.
    optimiser : one of `OPTIMISERS`, or None to keep the kernel's hyperparameters as they are.
    memory : the most memory to use, in GB. By default half the machine.
    """

    method: str = "gpr"
    noise: float | None = None
    likelihood: str = "concentrated"
    optimiser: str | None = "lbfgs"
    seed: int = 0
    memory: float | None = None

    def __post_init__(self) -> None:
        self._choose("method", METHODS)
        self._choose("likelihood", LIKELIHOODS)
        self._choose("optimiser", OPTIMISERS)
        self._require("noise", Real, 0, "a number from 0")
        self._require("seed", Integral, 0, "a whole number from 0")
        self._require("memory", Real, 1e-3, "a number of GB, at least 0.001")

    def _choose(self, name: str, choices: tuple[str, ...]) -> None:
        if (value := getattr(self, name)) is not None:
            object.__setattr__(self, name, choose(name, value, choices))

    def _require(self, name: str, kind: Any, least: float, wanted: str) -> None:
        value = getattr(self, name)
        if value is not None and not (isinstance(value, kind) and least <= value < float("inf")):
            raise InputError(f"The option {name} must be {wanted}; got {value!r}.")

    @property
    def budget(self) -> float:
        """Bytes."""
        return default_budget() if self.memory is None else self.memory * 1e9
