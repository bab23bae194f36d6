"""A level of theory as a surface, so that it can serve as a baseline."""

import re
from contextlib import ExitStack
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError, InputError, name_frames
from pesmith.files import PathLike
from pesmith.sampling.labeller import Labeller
from pesmith.sampling.level import Level
from pesmith.sampling.levels import parse_level
from pesmith.sampling.store import Store
from pesmith.surface.base import Surface


class LevelSurface(Surface):
    """Every new geometry is a calculation. Results are kept in the run `folder`, or else in memory."""

    def __init__(self, level: str | Level, numbers: Indices, folder: PathLike | None = None) -> None:
        if folder is not None and isinstance(level, str):
            with Store(folder) as store:
                # The baseline is of the run's own ion, unless it says otherwise.
                state = "".join(re.findall(r" (?:charge|spin)=\S+", store.fact("level") or ""))
                level = store.spelling(level) or level + state * (" " not in level and ":" not in level)
        self.level, self._numbers, self._folder = parse_level(level), numbers, folder
        self._memory = Labeller(None, numbers)

    @property
    def numbers(self) -> Indices:
        return self._numbers

    def summary(self) -> dict[str, Any]:
        return {"method": self.level.key, "solver": None, "n_train": 0}

    def evaluate(self, positions: Array, forces: bool) -> tuple[Array, Array | None]:
        with ExitStack() as stack:
            labeller = stack.enter_context(Labeller(self._folder, self.numbers)) if self._folder else self._memory
            stack.callback(labeller.stop_workers)
            found = labeller.label(self.level, positions, forces and self.level.has_forces)
        energies = np.array(found.energies)
        if (failed := np.isnan(energies)).any():
            raise ComputationError(
                f"The calculation at {self.level.key} failed for {name_frames(np.flatnonzero(failed))}."
            )
        return energies, found.forces

    def uncertainty(self, positions: Array) -> Array:
        return np.zeros(len(positions))

    def second_derivatives(self, positions: Array) -> Array:
        raise InputError(
            f"Hessians and spectra would need too many calculations at {self.level.key}. Fit that level first."
        )

    def is_outside(self, positions: Array, energies: Array) -> np.ndarray:
        return np.zeros(len(positions), dtype=bool)
