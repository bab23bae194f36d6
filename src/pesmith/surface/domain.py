"""The region that the training data cover, by a test cheap enough for every step of a trajectory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.molecule.descriptors import Distances
from pesmith.records import stored
from pesmith.surface.wall import pooled_range

_LANDMARKS = 1000
_MARGIN = 0.25  # of a distance's range


@stored("domain")
@dataclass(frozen=True, eq=False)
class Domain:
    """Works on the logarithms of all distances, whatever the surface's own descriptor.

    A geometry is outside if one distance leaves its range by a quarter of that range; if it is half as far
    again from the `landmarks` as any training frame is; or if its energy is under `lowest`.

    With `classes`, distances are sorted within each class, which stands in for a search over the permutations.
    """

    descriptor: Distances
    centre: Array
    half_range: Array
    landmarks: Array
    reach: float
    lowest: float
    classes: Indices | None = None

    @classmethod
    def of(
        cls, numbers: Indices, positions: Array, energies: Array, permutations: Indices, classes: Indices | None = None
    ) -> "Domain":
        descriptor = Distances("log", numbers, permutations if classes is None else permutations[:1])
        x = descriptor.features(positions)
        low, high = pooled_range(x, descriptor.orbits if classes is None else classes)
        centre, half_range = (low + high) / 2, np.maximum((high - low) / 2, 1e-3)
        if classes is not None:
            half_range *= 1.0 + 16.0 / len(x)  # a few frames understate at least one of hundreds of ranges
        scaled = _sorted((x - centre) / half_range, classes)
        landmarks = scaled[:: -(-len(x) // _LANDMARKS)]
        # Thermal samples lie well above the minimum, which is still among them.
        lowest = float(energies.min() - 0.5 * np.ptp(energies))
        gaps = cls(descriptor, centre, half_range, landmarks, 0.0, lowest)._gaps(scaled, besides_itself=True)
        return cls(descriptor, centre, half_range, landmarks, 1.5 * float(gaps.max()), lowest, classes)

    def excludes(self, positions: Array, energies: Array) -> np.ndarray:
        scaled = (self.descriptor.features(positions) - self.centre) / self.half_range
        out_of_range = np.abs(scaled).max(axis=1) > 1.0 + 2.0 * _MARGIN
        return out_of_range | (energies < self.lowest) | (self._gaps(_sorted(scaled, self.classes)) > self.reach)

    @cached_property
    def _targets(self) -> tuple[Array, Array]:
        return np.ascontiguousarray(-2.0 * self.landmarks.T), np.square(self.landmarks).sum(axis=1)

    def _gaps(self, scaled: Array, besides_itself: bool = False) -> Array:
        """The distance from each frame, in its nearest image, to the nearest landmark."""
        targets, norms = self._targets
        columns = self.descriptor.columns
        step = max(1, 200 // len(columns))
        gaps = []
        for start in range(0, len(scaled), step):
            frames = scaled[start : start + step]
            products = frames[:, columns].reshape(-1, columns.shape[1]) @ targets
            squares = products.reshape(len(frames), len(columns), -1).min(axis=1)
            squares += norms + np.square(frames).sum(axis=1, keepdims=True)
            if besides_itself:
                squares[squares < 1e-10] = np.inf
            gaps.append(squares.min(axis=1))
        return np.sqrt(np.abs(np.nan_to_num(np.concatenate(gaps), posinf=0.0)))


def out_of_range(x: Array, training: Array, slack: float = 0.0) -> np.ndarray:
    """Whether any feature of x (n, d) leaves its range in `training` by a quarter of that range, plus `slack`."""
    low, high = training.min(axis=0), training.max(axis=0)
    return (np.abs(x - (low + high) / 2) > (0.5 + _MARGIN) * (high - low) + slack).any(axis=1)


def _sorted(scaled: Array, classes: Indices | None) -> Array:
    if classes is None:
        return scaled
    return np.sort(np.clip(scaled, -4.0, 4.0) + 10.0 * classes) - 10.0 * np.sort(classes)
