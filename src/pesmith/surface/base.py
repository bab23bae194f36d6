"""The one interface of every potential energy surface, however it was made."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms
from numpy.typing import ArrayLike

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, InputError, PesmithWarning, name_frames
from pesmith.files import PathLike
from pesmith.linalg.device import on
from pesmith.molecule.dataset import Dataset, atom_order
from pesmith.molecule.duplicates import pair_distances
from pesmith.surface.assessment import Assessment, require_test_labels

if TYPE_CHECKING:
    from pesmith.surface.calculator import SurfaceCalculator

Geometries = ArrayLike | Atoms | Dataset


@dataclass(frozen=True)
class Prediction:
    """Values at n geometries, in the caller's atom order. For a single geometry the axis n is dropped.

    Attributes
    ----------
    energy : (n,) in eV.
    energy_std : (n,) in eV. About 95% of true energies lie within 1.96 of these. None if not asked for.
    forces : (n, N, 3) in eV/Å. None if not asked for, or if a baseline's labels have none.
    outside : (n,) whether the geometry lies beyond the data, where the surface cannot be trusted.
    """

    energy: Any
    energy_std: Any
    forces: Any
    outside: Any


class Surface(ABC):
    """The energy of one molecule as a function of its geometry.

    Geometries are positions in Å, (N, 3) or (n, N, 3), in the order of `numbers`; or `Atoms`, a list of them
    or a `Dataset`, whose atoms may be in any order. The methods for subclasses take (n, N, 3) in our order.
    """

    @property
    @abstractmethod
    def numbers(self) -> Indices:
        """(N,) atomic numbers."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Plain facts, with at least "method", "solver" and "n_train"."""

    @abstractmethod
    def evaluate(self, positions: Array, forces: bool) -> tuple[Array, Array | None]:
        """Energies and, if asked for, forces."""

    @abstractmethod
    def uncertainty(self, positions: Array) -> Array:
        """The standard deviation of each energy."""

    @abstractmethod
    def second_derivatives(self, positions: Array) -> Array:
        """(n, 3N, 3N)."""

    @abstractmethod
    def is_outside(self, positions: Array, energies: Array) -> np.ndarray:
        """Whether each geometry, with its predicted energy, lies beyond the data."""

    def covariance(self, positions: Array) -> Array | None:
        """(n, n) between the errors of the energies, without the labels' noise; None if it is not known."""
        return None

    def mean_covariance(self, positions: Array, densities: Array) -> Array | None:
        """(L, L) the same, between the mean energies over (L, n) `densities`, whose rows sum to 1."""
        return None if (matrix := self.covariance(positions)) is None else densities @ matrix @ densities.T

    def dipoles(self, positions: Array) -> Array | None:
        """(n, 3) in e Å; None if they were not learned."""
        return None

    def stepper(self) -> Callable[[Array], tuple[float, Array]] | None:
        """A quicker `evaluate` for one geometry (N, 3) after another, if there is one."""
        return None

    def _numbering(self, positions: Array) -> Indices | None:
        """(n, N) orders that number like atoms as the data did, or None if they already are."""
        return None

    def with_baseline(self, baseline: "Dataset | Surface") -> "Surface":
        """This correction on top of `baseline`: the cheap level's labels at the geometries to come, or its surface."""
        raise InputError("This surface was not fitted on a baseline, so it takes none.")

    def predict(
        self,
        geometries: Geometries,
        *,
        forces: bool = True,
        std: bool = True,
        baseline: "Dataset | Surface | None" = None,
        device: str | None = None,
    ) -> Prediction:
        """Energies, their standard deviations and forces. `std=False` is much faster for large models."""
        if device is not None:
            with on(device):
                return self.predict(geometries, forces=forces, std=std, baseline=baseline)
        if baseline is not None:
            return self.with_baseline(baseline).predict(geometries, forces=forces, std=std)
        positions, places, single = self.arrange(geometries)
        energy, force = self.evaluate(positions, forces)
        if force is not None and places is not None:
            force = np.take_along_axis(force, places[:, :, None], axis=1)
        values = (
            energy,
            self.uncertainty(positions) if std else None,
            force,
            self.is_outside(positions, energy),
        )
        return Prediction(*(v[0] if single and v is not None else v for v in values))

    def hessian(self, geometries: Geometries) -> Array:
        """Second derivatives of the energy in eV/Å², (3N, 3N) for each geometry."""
        positions, places, single = self.arrange(geometries)
        hessians = self.second_derivatives(positions)
        if places is not None:
            index = (3 * places[:, :, None] + np.arange(3)).reshape(len(places), -1)
            hessians = hessians[np.arange(len(index))[:, None, None], index[:, :, None], index[:, None, :]]
        hessians = 0.5 * (hessians + hessians.transpose(0, 2, 1))
        return hessians[0] if single else hessians

    def test(self, data: Dataset, *, baseline: "Dataset | Surface | None" = None) -> Assessment:
        """The errors on labelled frames. Forces are judged on the frames that have them."""
        energies = require_test_labels(data)
        if (seen := self._trained_on(data)).any():
            message = f"The surface was trained on test {data.name(seen)}, so these errors flatter it."
            warnings.warn(message, PesmithWarning, stacklevel=2)
        found = self.predict(data, forces=data.forces is not None, baseline=baseline)
        force_errors = None if found.forces is None else found.forces - data.forces
        assessment = Assessment("test", data, found.energy - energies, found.energy_std, force_errors)
        for message in assessment.suspicions():
            warnings.warn(message, PesmithWarning, stacklevel=2)
        return assessment

    def _trained_on(self, data: Dataset) -> np.ndarray:
        return np.zeros(len(data), dtype=bool)

    def calculator(self) -> "SurfaceCalculator":
        """An ASE calculator, which warns when it leaves the data."""
        from pesmith.surface.calculator import SurfaceCalculator

        return SurfaceCalculator(self)

    def save(self, path: PathLike) -> None:
        """Write a model file, which needs nothing else to be used. An old file survives any failure."""
        from pesmith.surface.model_file import write_model

        write_model(path, self)

    def arrange(self, geometries: Geometries) -> tuple[Array, Indices | None, bool]:
        """Positions in our order; where each of the caller's atoms went, if any moved; and whether n is absent."""
        positions, orders, single = self._unpack(geometries)
        if positions.shape[1:] != (len(self.numbers), 3) or not len(positions):
            atoms = len(self.numbers)
            raise DataError(f"Positions must have shape ({atoms}, 3) or (n, {atoms}, 3), not {positions.shape}.")
        distances = pair_distances(positions)
        if not (sound := ((distances > 1e-6) & (distances < 1e100)).all(axis=1)).all():
            frames = geometries.name(~sound) if isinstance(geometries, Dataset) else name_frames(np.flatnonzero(~sound))
            raise DataError(f"Positions are not finite, or two atoms coincide, in {frames}.")
        rows = np.arange(len(positions))[:, None]
        if orders is not None:
            positions = positions[rows, orders]
        if (again := self._numbering(positions)) is not None:
            positions, orders = positions[rows, again], again if orders is None else orders[rows, again]
        return positions, None if orders is None else orders.argsort(axis=1), single

    def _unpack(self, geometries: Any) -> tuple[Array, Indices | None, bool]:
        """(n, N, 3) positions, the (n, N) orders that sort their elements like ours, and whether n is absent."""
        if isinstance(geometries, Dataset):
            order = self._order(geometries.numbers)
            return geometries.positions, np.tile(order, (len(geometries), 1)), False
        single = isinstance(geometries, Atoms)
        frames = [geometries] if single else geometries
        if isinstance(frames, list | tuple) and frames and all(isinstance(a, Atoms) for a in frames):
            if any(atoms.pbc.any() for atoms in frames):
                raise DataError("This is the surface of a free molecule. Set atoms.pbc = False.")
            alike = all(np.array_equal(atoms.numbers, self.numbers) for atoms in frames)
            orders = None if alike else np.array([self._order(atoms.numbers) for atoms in frames])
            return np.array([atoms.positions for atoms in frames]), orders, single
        try:
            positions = np.asarray(geometries, dtype=float)
        except (TypeError, ValueError):
            raise DataError("Geometries must be an array of positions, Atoms or a Dataset.") from None
        return (positions[None], None, True) if positions.ndim == 2 else (positions, None, False)

    def _order(self, numbers: Indices) -> Indices:
        if sorted(numbers) != sorted(self.numbers):
            ours, theirs = (Atoms(z).get_chemical_formula() for z in (self.numbers, numbers))
            raise DataError(f"This is the surface of {ours}; it cannot predict {theirs}.")
        return atom_order(numbers, self.numbers)
