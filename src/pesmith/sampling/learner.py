"""One level's growing training set, and the surface fitted to it."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import ComputationError, PesmithWarning
from pesmith.molecule.dataset import Dataset
from pesmith.sampling.labeller import Labeller
from pesmith.sampling.level import Level
from pesmith.surface.fitting import fit
from pesmith.surface.learned import LearnedSurface
from pesmith.vibration.well import without_walls

_DESCRIPTORS = ("log", "inverse", "fragments")
_SMALL = 8  # atoms; above this, `fit`'s own choice stands
_REVIEW = 1.3
_PENALTY = 1.0  # of log-likelihood, for each hyperparameter


class Learner:
    """Its batches are kept in the run folder under `plan`, so a run that resumes asks for the very same points.

    `calls` counts them, failed ones too. `model` is the fit, and `surface` the same without its wall, which would
    hide how far off the fit is just beyond the data.
    """

    def __init__(self, labeller: Labeller, level: Level, forces: bool, plan: str, seed: int) -> None:
        self.labeller, self.level, self.forces, self.seed = labeller, level, forces, seed
        self._plan, self._batches, self.calls = f"plan {level.key} {plan}", 0, 0
        self._descriptors: dict[bool, tuple[str, int]] = {}
        self._data: Dataset | None = None
        self.model: LearnedSurface | None = None
        self.surface: LearnedSurface | None = None

    def __len__(self) -> int:
        return len(self._data or ())

    @property
    def data(self) -> Dataset:
        assert self._data is not None
        return self._data

    @property
    def is_correction(self) -> bool:
        return self.surface is not None and self.surface.baseline is not None

    def planned(self, choose: Callable[[], Array]) -> Array:
        name, self._batches = f"{self._plan} {self._batches}", self._batches + 1
        if (positions := self.labeller.store.fact(name)) is None:
            self.labeller.store.set_fact(name, positions := choose().tolist())
        return np.array(positions)

    def add(self, positions: Array) -> None:
        self.calls += len(positions)
        self.include(positions)

    def include(self, positions: Array) -> None:
        batch = self.labeller.label(self.level, positions, self.forces)
        parts = [part for part in (self._data, batch[np.isfinite(np.array(batch.energies))]) if part]
        if sum(map(len, parts)) < max(3, self.calls / 2):
            raise ComputationError(f"Most calculations at {self.level.key} failed. `pesmith show` on the run says why.")
        labels = ([getattr(part, name) for part in parts] for name in ("positions", "energies", "forces", "dipoles"))
        x, energies, forces, dipoles = (None if any(v is None for v in vs) else np.concatenate(vs) for vs in labels)
        self._data = Dataset(batch.numbers, np.asarray(x), energies, forces, dipoles=dipoles)

    def refit(self, baseline: LearnedSurface | None = None) -> None:
        """A `baseline` is used only if it lowers the cross-validation error."""
        with warnings.catch_warnings(action="ignore", category=PesmithWarning):
            fits = [self._likeliest(base) for base in dict.fromkeys([baseline, None])]
        self.model = min(fits, key=lambda surface: surface.record.held_out.errors["energy"]["mae"])
        self.surface = cast(LearnedSurface, without_walls(self.model))

    def _likeliest(self, baseline: LearnedSurface | None) -> LearnedSurface:
        """Every point is dear here, so more descriptors are tried than `fit` would, each time the data have grown."""
        name, size = self._descriptors.get(baseline is None, ("auto", 0))
        if len(self.labeller.numbers) > _SMALL or len(self) < max(_REVIEW * size, 1):
            return fit(self.data, baseline=baseline, seed=self.seed, descriptor=name)
        names = _DESCRIPTORS[: None if len(self.labeller.numbers) > 3 else -1]
        fits = {name: fit(self.data, baseline=baseline, seed=self.seed, descriptor=name) for name in names}

        def score(name: str) -> float:
            model = fits[name].model
            return dict(model.details)["log_likelihood"] - _PENALTY * len(model.hyperparameters)

        self._descriptors[baseline is None] = (name := max(fits, key=score)), len(self)
        return fits[name]

    def lowest(self) -> Array:
        return self.data.positions[np.argmin(np.array(self.data.energies))]

    def covariance(self, positions: Array) -> Array:
        """Of what this level's points can teach, without the baseline's part."""
        assert self.surface is not None
        surface = replace(self.surface, baseline=None)
        if (covariance := surface.covariance(surface.arrange(positions)[0])) is None:
            raise ComputationError("The data have outgrown the memory that error bars need. Loosen --tolerance.")
        return covariance

    def surprise(self, before: LearnedSurface, known: int) -> float:
        """The RMS error of the energies after the first `known`, in the standard deviations that `before` gave them."""
        if not len(fresh := self.data[known:]):
            return np.inf
        found = before.predict(fresh, forces=False)
        return float(np.sqrt(np.mean(((found.energy - fresh.energies) / found.energy_std) ** 2)))
