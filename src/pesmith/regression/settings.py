"""The choices that a user can make about learning. Every default is meant to be left alone."""

from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from pesmith.errors import InputError, choose
from pesmith.linalg.device import DEVICES, find, usable
from pesmith.linalg.memory import default_budget
from pesmith.regression.network import ACTIVATIONS
from pesmith.regression.tuning import OPTIMISERS

METHODS = ("gpr", "sgpr", "gpmc", "sgpmc", "krr", "svr", "nn")
SOLVERS = ("auto", "cholesky", "iterative")
LIKELIHOODS = ("concentrated", "marginal", "student-t")

# The methods that each option concerns. The other options concern all.
_CONCERNS = {
    "kernel": METHODS[:6],
    "noise": METHODS[:5],
    "likelihood": METHODS[:5],
    "optimiser": METHODS[:6],
    "cv_weight": ("gpr",),
    "solver": ("gpr",),
    "inducing": ("sgpr", "sgpmc"),
    "optimise_inducing": ("sgpr",),
    "draws": ("gpmc", "sgpmc"),
    "candidates": ("krr", "svr"),
    **dict.fromkeys(
        ("activation", "layers", "width", "committee", "steps", "learning_rate", "batch", "trend"), ("nn",)
    ),
}
_LEAST = {"seed": 0, "inducing": 1, "draws": 10, "candidates": 1, "layers": 1, "width": 1, "committee": 2}
_LEAST |= {"steps": 1, "batch": 1}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """
    Attributes
    ----------
    method : one of `METHODS`. By default "gpr" or, if that would not fit in memory, "sgpr".
    noise : the noise variance as a fraction of the signal variance. By default it is learned.
    likelihood : "concentrated" fits the constant mean; "marginal" holds it at the mean of the labels. Both have
        Gaussian noise. "student-t" has heavy tails, and needs a method that samples.
    optimiser : one of `OPTIMISERS`, or None to keep the kernel's hyperparameters as they are.
    cv_weight : from 0 to 1, the share of cross-validation error in what the optimiser minimises.
    memory : the most memory to use, in GB. By default half the machine.
    solver : one of `SOLVERS`. "auto" iterates on fragments that are too many to factorise, or slow to.
    device : "cpu", "gpu", or "jax" for whichever device JAX has.
    inducing : the most inducing points.
    optimise_inducing : whether to move them from their k-means start.
    draws : kept from each of two chains. By default they run until they converge, up to 1600.
    candidates : tried in a randomised search. By default 90 for "krr" and 24 for "svr".
    activation, layers, width : of the hidden layers. By default each is ten times as wide as the input.
    trend : the highest degree of the polynomial under the networks, from 0 (none) to 3.
    committee : the number of networks.
    steps, learning_rate, batch : the most steps of Adam, its first rate, and the most points in a step.
    """

    method: str | None = None
    noise: float | None = None
    likelihood: str = "concentrated"
    optimiser: str | None = "lbfgs"
    cv_weight: float = 0.0
    seed: int = 0
    memory: float | None = None
    device: str = "cpu"
    solver: str = "auto"
    inducing: int = 1000
    optimise_inducing: bool = False
    draws: int | None = None
    candidates: int | None = None
    activation: str = "elu"
    layers: int = 5
    width: int | None = None
    committee: int = 2
    steps: int = 6000
    learning_rate: float = 1e-2
    batch: int = 4096
    trend: int = 3

    def __post_init__(self) -> None:
        spelling = str(self.likelihood).lower().replace("_", "-")
        aliases = {"gaussian": "concentrated", "student": "student-t", "studentt": "student-t"}
        object.__setattr__(self, "likelihood", aliases.get(spelling, spelling))
        self._choose("method", METHODS)
        self._choose("device", DEVICES)
        find(self.device)
        self._choose("likelihood", LIKELIHOODS)
        self._choose("solver", SOLVERS)
        self._choose("optimiser", OPTIMISERS)
        self._choose("activation", tuple(ACTIVATIONS))
        self._require("noise", Real, 0, "a number from 0")
        self._require("cv_weight", Real, 0, "a number from 0 to 1", most=1)
        self._require("memory", Real, 1e-3, "a number of GB, at least 0.001")
        self._require("learning_rate", Real, 1e-12, "a positive number")
        self._require("trend", Integral, 0, "0, 1, 2 or 3", most=3)
        for name, least in _LEAST.items():
            self._require(name, Integral, least, f"a whole number from {least}")

    def _choose(self, name: str, choices: tuple[str, ...]) -> None:
        if (value := getattr(self, name)) is not None:
            object.__setattr__(self, name, choose(name, value, choices))

    def _require(self, name: str, kind: Any, least: float, wanted: str, most: float = 1e18) -> None:
        value = getattr(self, name)
        if value is not None and not (isinstance(value, kind) and least <= value <= most):
            raise InputError(f"The option {name} must be {wanted}; got {value!r}.")

    def idle(self, method: str) -> dict[str, tuple[str, ...]]:
        """The options that are set but mean nothing to `method`, each with the methods that it does concern."""
        concerns = _CONCERNS | ({"likelihood": ("gpmc", "sgpmc")} if self.likelihood == "student-t" else {})
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        return {name: concerns[name] for name in changed if method not in concerns.get(name, METHODS)}

    def require_meaningful(self) -> None:
        for name, methods in self.idle(self.method or "gpr").items():
            raise InputError(
                f"The option {name}={getattr(self, name)!r} means nothing to the method {self.method or 'gpr'}. "
                f"Drop it, or choose --method {' or '.join(methods)}."
            )

    def for_method(self, method: str) -> Self:
        """These settings with `method`, less the options that do not concern it."""
        idle = self.idle(method)
        return replace(self, method=method, **{f.name: f.default for f in fields(self) if f.name in idle})  # type: ignore[arg-type]

    @property
    def budget(self) -> float:
        """Bytes."""
        return usable(find(self.device), default_budget() if self.memory is None else self.memory * 1e9)
