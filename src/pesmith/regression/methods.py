"""The seven learning methods behind one call."""

import logging
from importlib import import_module

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.kernels import Features, Kernel, parse_kernel
from pesmith.linalg.device import active, on
from pesmith.regression import gpr
from pesmith.regression.model import Problem, Trained
from pesmith.regression.process import Observations, shuffle
from pesmith.regression.settings import Settings

log = logging.getLogger(__name__)

_HOMES = {"gpmc": "mcmc", "sgpmc": "mcmc"}


def choose_method(points: int, slots: int, settings: Settings) -> tuple[str, str]:
    """The method for data of this size, with a note if memory decided it. Refuses one that cannot fit."""
    method, needed = settings.method or "gpr", gpr.memory_needed(points * slots)
    if settings.solver == "iterative":
        return method, ""
    if settings.method is None and settings.solver == "auto" and needed > settings.budget:
        return "sgpr", (
            f"An exact fit would need about {needed / 1e9:.3g} GB and the budget is {settings.budget / 1e9:.3g} GB, "
            "so this is a sparse one (sgpr). --memory sets the budget."
        )
    if method not in ("sgpr", "sgpmc", "nn"):
        gpr.require_memory(points, slots, settings)
    return method, ""


def pose_plain(
    x: Array, y: Array, kernel: str | Kernel, labels: list[str], method: str, seed: int
) -> tuple[Problem, Indices]:
    """The problem of values y (n,) at features x (n, d), and the order into which it shuffles them."""
    order = shuffle(x, seed)
    # Nothing is known of plain features, so the prior only keeps an idle length scale finite. Chains need more.
    width = 3.0 if method in _HOMES else 30.0
    adapted = parse_kernel(kernel).adapt(Features.plain(x))
    return Problem(Observations.of_values(x, y)[order], adapted, labels, prior_width=width), order


def train(problem: Problem, method: str, settings: Settings, cross_validate: bool = True) -> Trained:
    """`method` is what `choose_method` chose."""
    if method == "svr" and problem.data.slots > 1:
        raise InputError("svr cannot train on forces. Add --no-forces, or choose another method.")
    with on(settings.device):
        if active():
            log.info("Compiling for %s; each new size of problem takes a while", active(), extra={"keep": True})
        return import_module(f"pesmith.regression.{_HOMES.get(method, method)}").train(
            problem, settings, cross_validate
        )
