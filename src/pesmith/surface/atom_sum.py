"""A molecule's surface as FFLUX has it: the sum of its atoms' energies, each seen from the atom's own frame."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from pesmith import units
from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, InputError
from pesmith.molecule import alf
from pesmith.molecule.dataset import Dataset, atomic_number
from pesmith.surface.assessment import Assessment
from pesmith.surface.atom_model import ENERGY, AtomModel
from pesmith.surface.base import Surface

_STEP = 1e-4  # Å, of the differences of forces that give a Hessian
_FEATURE_UNITS = ("bohr", "radians", "radian", "rad", "au", "unknown")


def frame_fault(atom: str, frame: alf.Frame, atoms: int, features: int) -> str:
    """Why a model so described could not be used on geometries, or ""."""
    name = re.fullmatch(r"([A-Za-z]+)([0-9]+)", atom)
    if atoms < 2 or features != max(1, 3 * atoms - 6):
        return f"its {features} features are not the 3N - 6 of a molecule of {atoms} atoms"
    if len(set(frame[:atoms])) != min(3, atoms) or max(frame[:atoms]) >= atoms:
        return f"its ALF line does not name {min(3, atoms)} different atoms out of {atoms}"
    if not name or not atomic_numbers.get(name[1].capitalize()) or int(name[2]) != frame[0] + 1:
        return f"its atom is not named by an element and the first number of its ALF line, as in O{frame[0] + 1}"
    return ""


def element(model: AtomModel) -> int:
    """The atomic number of the model's atom. A model whose features are not those of a local frame is refused."""
    fault = frame_fault(model.atom, model.frame, model.atoms, model.x.shape[1])
    if not fault and (other := [unit for unit in model.x_units if unit.lower() not in _FEATURE_UNITS]):
        fault = f"it has features in {other[0]}, not in bohr and radians"
    if not fault:
        return atomic_number(model.atom)
    raise InputError(
        f"The {model.property} model of {model.atom} cannot be used on geometries: {fault}. Correct the file, "
        "or give it a CSV file of features."
    )


def energy_unit(model: AtomModel) -> float:
    """The size in eV of the unit of an `iqa` model."""
    return units.energy("hartree" if model.y_unit == "unknown" else model.y_unit)


def local_features(model: AtomModel, data: Dataset) -> Array:
    """(n, d) the features that `model` takes, for geometries whose atoms are in the order of its training."""
    _require_place(model, data.numbers)
    if not np.isfinite(data.positions).all():
        raise DataError("Some positions are not finite.")
    return alf.features(data.positions, model.frame)


def _require_place(model: AtomModel, numbers: Indices) -> None:
    if element(model) not in numbers[model.frame[0] :][:1] or len(numbers) != model.atoms:
        raise DataError(
            f"This model is of atom {model.atom} among {model.atoms}, but the geometry has the atoms "
            f"{' '.join(chemical_symbols[z] for z in numbers)}. Put them in the order of the training data."
        )


class AtomSum(Surface):
    """The sum of the `iqa` models of all the atoms; with `partial`, one atom's share of it.

    The features change under reflection and when like atoms are exchanged, and so does this surface. Its
    error bars take the atoms' errors as independent. Atoms without a model have the atomic number 0.
    """

    def __init__(self, models: Sequence[AtomModel], partial: bool = False) -> None:
        self.models, self.partial = sorted(models, key=lambda model: model.frame[0]), partial
        if len(molecules := {f"{m.system} ({m.atoms} atoms)" for m in models}) != 1:
            raise InputError(f"The models are of {' and '.join(sorted(molecules))}. Give each its own folder.")
        elements = {}
        for model in self.models:
            if not model.is_energy:
                raise InputError(f"The model of {model.atom} gives {model.property}. A surface needs {ENERGY}.")
            if model.frame[0] in elements:
                raise InputError(f"Two {ENERGY} models have atom {model.frame[0] + 1} as their origin. Remove one.")
            elements[model.frame[0]] = element(model)
        self._numbers = np.array([elements.get(atom, 0) for atom in range(models[0].atoms)])
        self._units = [energy_unit(model) for model in self.models]
        if not partial and len(missing := np.flatnonzero(self._numbers == 0) + 1):
            raise InputError(
                f"There is no {ENERGY} model for atom{'s' * (len(missing) > 1)} {', '.join(map(str, missing))} of "
                f"{models[0].system}. Train the rest, or name one .model file for that atom's energy alone."
            )

    def __repr__(self) -> str:
        return f"Surface({self.models[0].system}, {ENERGY} of {' + '.join(m.atom for m in self.models)})"

    @property
    def numbers(self) -> Indices:
        return self._numbers

    def summary(self) -> dict[str, Any]:
        return {
            "method": "ferebus",
            "solver": "exact",
            "system": self.models[0].system,
            "atoms": [model.atom for model in self.models],
            "n_train": max(len(model.x) for model in self.models),
        }

    def _terms(self, positions: Array) -> Iterator[tuple[AtomModel, float, Array]]:
        for model, unit in zip(self.models, self._units, strict=True):
            yield model, unit, alf.features(positions, model.frame)

    def evaluate(self, positions: Array, forces: bool) -> tuple[Array, Array | None]:
        energies, gradients = np.zeros(len(positions)), np.zeros_like(positions)
        for model, unit, x in self._terms(positions):
            values, slopes = model.evaluate(x, forces)
            energies += unit * values
            if forces:
                gradients += unit * alf.pull_back(positions, model.frame, slopes)
        return energies, -gradients if forces else None

    def uncertainty(self, positions: Array) -> Array:
        return np.linalg.norm([unit * model.std(x) for model, unit, x in self._terms(positions)], axis=0)

    def second_derivatives(self, positions: Array) -> Array:
        steps = _STEP * np.eye(positions[0].size).reshape(-1, *positions.shape[1:])
        hessians = []
        for geometry in positions:
            forces = np.asarray(self.evaluate(geometry + np.concatenate([-steps, steps]), True)[1])
            hessians.append(np.subtract(*forces.reshape(2, len(steps), -1)) / (2 * _STEP))
        return np.array(hessians)

    def is_outside(self, positions: Array, energies: Array) -> np.ndarray:
        return np.any([model.is_outside(x) for model, _, x in self._terms(positions)], axis=0)

    def test(self, data: Dataset, *, baseline: Dataset | Surface | None = None) -> Assessment:
        if self.partial:
            raise InputError(
                f"The energy of {self.models[0].atom} alone cannot be compared with the molecule's. Test it on its "
                "validation CSV, or name a folder with a model for every atom."
            )
        return super().test(data, baseline=baseline)

    def _order(self, numbers: Indices) -> Indices:
        if not self.partial:
            return super()._order(numbers)
        _require_place(self.models[0], numbers)
        return np.arange(len(numbers))
