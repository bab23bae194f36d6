"""One property of one atom, as FEREBUS models it: y(x) = m(x) + Σ w_i k(x, X_i), with nothing scaled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.kernels import Kernel
from pesmith.molecule.alf import Frame
from pesmith.regression.exact import condition
from pesmith.regression.expansion import Expansion
from pesmith.regression.model import Spread
from pesmith.regression.process import Observations, Process
from pesmith.surface.calibration import Calibration
from pesmith.surface.domain import out_of_range
from pesmith.surface.kernel_tree import Tree, build_kernel

ENERGY = "iqa"
MEAN_POWERS = {"zero": 0, "constant": 0, "linear": 1, "quadratic": 2}


@dataclass(frozen=True)
class Mean:
    """m(x) = value + Σ_j beta_j (x_j - origin_j)^power. A zero or constant mean has no sum."""

    type: str
    value: float
    beta: tuple[float, ...] = ()
    origin: tuple[float, ...] = ()

    @property
    def power(self) -> int:
        return MEAN_POWERS[self.type]

    def __call__(self, x: Array) -> Array:
        if not self.power:
            return np.full(len(x), self.value)
        return self.value + (x - self.origin) ** self.power @ np.array(self.beta)

    def slopes(self, x: Array) -> Array:
        if not self.power:
            return np.zeros_like(x)
        return self.power * (x - self.origin) ** (self.power - 1) * self.beta


@dataclass(frozen=True, eq=False)
class AtomModel:
    """The contents of a FEREBUS model file.

    Attributes
    ----------
    frame : the atom's local frame, counted from 0.
    x, y, weights : (n, d), (n,) and (n,), with (K + nugget I) weights = y - m(x).
    x_units, y_unit : labels; nothing is converted.
    """

    system: str
    atom: str
    property: str
    frame: Frame
    atoms: int
    mean: Mean
    tree: Tree
    nugget: float
    x: Array
    y: Array
    weights: Array
    x_units: tuple[str, ...]
    y_unit: str
    likelihood: float | None = None
    notes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def is_energy(self) -> bool:
        return self.property.lower() == ENERGY

    @cached_property
    def kernel(self) -> Kernel:
        return build_kernel(self.tree, self.x)

    @cached_property
    def expansion(self) -> Expansion:
        """The prediction less the mean. Large weights cancel, so the kernel's constant part is summed exactly."""
        level, rest = self.kernel.split()
        return Expansion(rest, self.x[:, None], self.weights[:, None], level * math.fsum(self.weights))

    def predict(self, x: Array) -> Array:
        """(n,) the property, in the model's own unit, at features x (n, d)."""
        return self.evaluate(x)[0]

    def evaluate(self, x: Array, gradient: bool = False) -> tuple[Array, Array]:
        """The property (n,) at features x (n, d), and its gradient (n, d), which only counts if asked for."""
        x = np.asarray(x, dtype=float)
        if x.ndim != 2 or x.shape[1] != self.x.shape[1]:
            raise InputError(
                f"The {self.property} model of {self.atom} takes {self.x.shape[1]} features for each point; "
                f"got an array of shape {x.shape}."
            )
        values, slopes = self.expansion.evaluate(x, gradient)
        return values + self.mean(x), slopes + self.mean.slopes(x)

    def is_outside(self, x: Array) -> np.ndarray:
        return out_of_range(x, self.x, 1e-6)

    def std(self, x: Array) -> Array:
        """(n,) the standard deviation of the error at features x (n, d)."""
        variance, calibration = self._error_model
        return calibration(variance(x) + variance.noise)

    @cached_property
    def _error_model(self) -> tuple[Spread, Calibration]:
        """Files hold no signal variance, so the leave-one-out errors set the scale."""
        process = Process(self.kernel, (self.nugget, 0.0), mean=0.0)
        data = Observations.of_values(self.x, self.y - self.mean(self.x))
        found = condition(process, data, cross_validate=len(data) > 1)
        if found.held_out is None:
            return found.variance, Calibration(1.0, 1.0)
        return found.variance, Calibration.fit(found.held_out.errors[:, 0], found.held_out.variances)
