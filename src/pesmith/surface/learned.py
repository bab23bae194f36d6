"""A surface learned from data: a function of a descriptor's features, with its error bars and its history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.descriptors import Descriptor
from pesmith.molecule.duplicates import match
from pesmith.molecule.symmetry import Symmetry
from pesmith.records import stored
from pesmith.regression.kronecker import GridMean, GridVariance
from pesmith.regression.model import Model
from pesmith.surface.assessment import Assessment
from pesmith.surface.base import Surface
from pesmith.surface.baseline import Baseline
from pesmith.surface.calibration import Calibration
from pesmith.surface.dipoles import DipoleSurface
from pesmith.surface.domain import Domain
from pesmith.surface.wall import Wall


@stored("fit-record")
@dataclass(frozen=True, eq=False)
class FitRecord:
    """How a surface was made and how good it is.

    Attributes
    ----------
    training : the frames it was trained on, with forces if they were used.
    held_out : its errors, on the test frames if there were any and otherwise from cross-validation.
    learning_curve : (m, 2) numbers of training frames, and the RMS energy error with so many, in eV.
    notes : the warnings of the fit.
    outliers : the frames whose energies contradict the rest.
    """

    training: Dataset
    held_out: Assessment
    learning_curve: Array
    notes: tuple[str, ...]
    seconds: float
    outliers: Indices


@stored("learned-surface")
@dataclass(frozen=True, eq=False, repr=False)
class LearnedSurface(Surface):
    symmetry: Symmetry
    descriptor: Descriptor
    model: Model
    calibration: Calibration
    domain: Domain
    record: FitRecord
    dipole: DipoleSurface | None = None
    baseline: Baseline | None = None
    wall: Wall | None = None

    def __repr__(self) -> str:
        training = self.record.training
        return f"Surface({training.formula}, {self.model.method} on {len(training)} frames)"

    @property
    def numbers(self) -> Indices:
        return self.descriptor.numbers

    def summary(self) -> dict[str, Any]:
        """What `pesmith fit --json` prints: the method and the held-out errors, in eV and Å."""
        return {
            "method": self.model.method,
            "solver": self.model.solver,
            "formula": self.record.training.formula,
            "atoms": self.record.training.symbols,
            "n_train": len(self.record.training),
            "trained_on_forces": self.record.training.forces is not None,
            "descriptor": self.descriptor.name,
            "permutations": self.symmetry.order or len(self.symmetry.permutations),
            "baseline": self._describe_baseline(),
            "dipole_error": self.dipole and self.dipole.error,
            "outliers": self.record.outliers.tolist(),
            "seconds": self.record.seconds,
            **self.record.held_out.as_dict(),
            **dict(self.model.details),
            "hyperparameters": dict(self.model.hyperparameters),
            "notes": list(self.record.notes),
        }

    def _describe_baseline(self) -> str | None:
        if self.baseline is None:
            return None
        if (surface := self.baseline.surface) is None:
            return "not included: give it with --baseline"
        facts = surface.summary()
        return facts["method"] + (f" on {facts['n_train']} frames" if facts["n_train"] else "")

    @property
    def is_complete(self) -> bool:
        """Whether it can predict anywhere, without being given a baseline."""
        below = self.baseline and self.baseline.surface
        return self.baseline is None or (isinstance(below, LearnedSurface) and below.is_complete)

    def with_baseline(self, baseline: Dataset | Surface) -> Surface:
        if self.baseline is None:
            return super().with_baseline(baseline)
        return replace(self, baseline=self.baseline.with_source(baseline))

    def evaluate(self, positions: Array, forces: bool) -> tuple[Array, Array | None]:
        energies, slopes = self.model.mean.evaluate(self.descriptor.features(positions), forces)
        own = -self.descriptor.pull(positions, slopes) if forces else None
        if self.wall is not None and (repulsion := self.wall.energy(positions)).any():
            energies, own = energies + repulsion, None if own is None else own - self.wall.gradient(positions)
        if self.baseline is None:
            return energies, own
        cheap, cheap_forces = self.baseline.evaluate(positions, forces)
        return energies + cheap, None if own is None or cheap_forces is None else own + cheap_forces

    def stepper(self) -> Callable[[Array], tuple[float, Array]] | None:
        from pesmith.surface.program.assembly import stepper

        return stepper(self)

    def uncertainty(self, positions: Array) -> Array:
        variance = self.model.variance
        std = self.calibration(variance(self.descriptor.features(positions)) + variance.noise)
        return std if self.baseline is None else np.sqrt(std**2 + self.baseline.variance(positions))

    def covariance(self, positions: Array) -> Array | None:
        if (matrix := self.model.variance.covariance(self.descriptor.features(positions))) is None:
            return None
        factors = self.calibration.factors(matrix.diagonal() + self.model.variance.noise)
        matrix *= np.outer(factors, factors)
        if self.baseline is None:
            return matrix
        surface, arranged = self.baseline.arranged(positions, "covariances")
        return None if (cheap := surface.covariance(arranged)) is None else matrix + cheap

    def mean_covariance(self, positions: Array, densities: Array) -> Array | None:
        if not isinstance(variance := self.model.variance, GridVariance):
            return super().mean_covariance(positions, densities)
        # A grid's errors change sign from node to node, and a sample in all dimensions is too sparse to cancel them.
        return self.calibration.factor**2 * variance.covariance(self.descriptor.features(positions), densities)

    def dipoles(self, positions: Array) -> Array | None:
        if self.dipole is not None:
            return self.dipole(positions)
        if self.baseline is None or self.baseline.surface is None:
            return None
        surface, arranged = self.baseline.arranged(positions, "dipoles")
        return surface.dipoles(arranged)

    def second_derivatives(self, positions: Array) -> Array:
        x, jacobian = self.descriptor.features(positions), self.descriptor.jacobian(positions)
        products = self.model.mean.hessian_products(x, jacobian.transpose(0, 2, 1))
        own = products @ jacobian + self.descriptor.curvature(positions, self.model.mean.evaluate(x, True)[1])
        if self.wall is not None and self.wall.energy(positions).any():
            own += self.wall.hessian(positions)
        return own if self.baseline is None else own + self.baseline.hessian(positions)

    def is_outside(self, positions: Array, energies: Array) -> np.ndarray:
        if self.baseline is not None and isinstance(self.baseline.surface, LearnedSurface):
            # The cheap data mark the region: a correction is small and smooth, and its error bar grows with distance.
            surface, arranged = self.baseline.arranged(positions, "energies")
            correction = self.model.mean.evaluate(self.descriptor.features(positions))[0]
            return surface.is_outside(arranged, energies - correction)
        outside = self.domain.excludes(positions, energies)
        if isinstance(self.model.mean, GridMean):  # a grid's corners reach distances that its cuts do not
            outside |= self.model.mean.excludes(self.descriptor.features(positions))
        return outside if self.wall is None else outside | (self.wall.energy(positions) > 0)

    def _numbering(self, positions: Array) -> Indices | None:
        return self.symmetry.renumber(positions)

    def _trained_on(self, data: Dataset) -> np.ndarray:
        return match(data, self.record.training).index >= 0
