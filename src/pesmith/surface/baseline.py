"""The cheap level under a learned correction: its labels, a surface, or both."""

from dataclasses import dataclass, replace

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError, InputError, name_frames
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.duplicates import match
from pesmith.records import stored
from pesmith.surface.base import Surface

# With this many cheap points for each costly one, the cheap level gets a surface of its own.
MANY = 2
_SAME_LEVEL = 0.02  # eV


def look_up(data: Dataset, labels: Dataset) -> Dataset:
    """`data` with the labels of the same geometries in `labels`, however turned or numbered; NaN where none match."""
    if labels.energies is None:
        raise DataError("The baseline has no energies.")
    return match(data, labels).label(data, replace(labels, dipoles=None))


def require_labels(data: Dataset | None, kind: str, labels: Dataset) -> None:
    if data is not None and (lacking := np.isnan(np.array(look_up(data, labels).energies))).any():
        raise DataError(
            f"The baseline has no energy at the geometry of {kind} {data.name(lacking)}. Geometries "
            f"are matched to 1e-5 Å, in any orientation. Add those, or give {MANY} times as many cheap points as "
            "costly ones, so that the baseline can be fitted too."
        )


def require_same_molecule(data: Dataset, source: Dataset | Surface) -> None:
    if not isinstance(source, Dataset | Surface):
        raise InputError(
            "A baseline is a Dataset or a surface. Use pesmith.read, pesmith.load or pesmith.LevelSurface."
        )
    if sorted(source.numbers) != sorted(data.numbers):
        theirs = Dataset(source.numbers, np.empty((0, len(source.numbers), 3))).formula
        raise DataError(f"The data are of {data.formula}, but the baseline is of {theirs}.")


@stored("baseline")
@dataclass(frozen=True, eq=False)
class Baseline:
    """`labels` serve where they have the geometry, and `surface` elsewhere. Either may be None.

    `reference` holds the cheap energies of the training frames, by which another source is recognised. `name` is
    that of a level which was computed on demand.
    """

    reference: Dataset
    surface: Surface | None
    labels: Dataset | None = None
    name: str = ""

    def with_source(self, source: Dataset | Surface) -> "Baseline":
        """Refuses a source at another level, which would give wrong totals without a sign."""
        require_same_molecule(self.reference, source)
        ours = self.reference.energies
        assert ours is not None
        if isinstance(source, Surface):
            lowest = ours.argsort()[:3]
            found = source.predict(self.reference[lowest], forces=False)
            gap = np.nanmin(np.abs(found.energy - ours[lowest]) - 5.0 * np.nan_to_num(found.energy_std))
        else:
            gap = self._gap(source, ours)
        if gap > _SAME_LEVEL:
            raise DataError(
                f"This baseline is not the one that the surface was trained on: its energies differ by {gap:.3g} eV. "
                "Give the same level of theory, in the right unit."
            )
        return replace(self, surface=source) if isinstance(source, Surface) else replace(self, labels=source)

    def _gap(self, labels: Dataset, ours: Array) -> float:
        theirs = look_up(self.reference, labels).energies
        assert theirs is not None and labels.energies is not None
        if np.isfinite(theirs).any():
            return float(np.nanmedian(np.abs(theirs - ours)))
        # With no geometry in common, the lowest of the new energies should still be within reach of ours.
        lowest, reach = np.nanmin(labels.energies), np.ptp(ours)
        if self.surface is not None:
            found = self.surface.predict(labels[np.nanargmin(labels.energies)], forces=False)
            return float(abs(found.energy[0] - lowest) - 10.0 * found.energy_std[0])
        return float(max(ours.min() - reach - lowest, lowest - ours.max() - 2.0 * reach))

    def _frames(self, positions: Array) -> Dataset:
        return Dataset(self.reference.numbers, positions)

    def _labelled(self, positions: Array) -> tuple[Array, Array | None]:
        if self.labels is None:
            return np.full(len(positions), np.nan), None
        found = look_up(self._frames(positions), self.labels)
        return np.array(found.energies), None if found.forces is None else found.forces.copy()

    def require_surface(self, purpose: str) -> Surface:
        if self.surface is None:
            source = f"--baseline '{self.name}'" if self.name else "--baseline, as energies at the same geometries"
            raise InputError(
                f"This surface is a correction to a cheaper level, which it does not contain, so it cannot give "
                f"{purpose}. predict and test take that level with {source} (in Python, baseline=). For a surface "
                f"that needs nothing, as spectra do, fit on a model or {MANY} times as many cheap points."
            )
        return self.surface

    def evaluate(self, positions: Array, forces: bool) -> tuple[Array, Array | None]:
        """Forces are None if only labels are at hand, and they have none."""
        energies, known = self._labelled(positions)
        lacking = np.isnan(energies)
        if lacking.any():
            where = f"energies at {name_frames(np.flatnonzero(lacking))} of those asked for"
            self.require_surface("total energies" if self.labels is None else where)
        if self.surface is None:
            return energies, known if forces else None
        known = np.full(positions.shape, np.nan) if known is None else known
        if (needed := lacking | (forces & np.isnan(known).any(axis=(1, 2)))).any():
            found = self.surface.predict(self._frames(positions[needed]), forces=forces, std=False)
            energies[lacking] = found.energy[lacking[needed]]
            if forces:
                known[needed] = found.forces
        return energies, known if forces else None

    def variance(self, positions: Array) -> Array:
        variances = np.zeros(len(positions))
        if (lacking := np.isnan(self._labelled(positions)[0])).any():
            found = self.require_surface("error bars").predict(self._frames(positions[lacking]), forces=False)
            variances[lacking] = np.nan_to_num(found.energy_std) ** 2
        return variances

    def hessian(self, positions: Array) -> Array:
        return self.require_surface("Hessians").hessian(self._frames(positions))

    def arranged(self, positions: Array, purpose: str) -> tuple[Surface, Array]:
        """The surface, and `positions` in its atom order."""
        surface = self.require_surface(purpose)
        return surface, surface.arrange(self._frames(positions))[0]
