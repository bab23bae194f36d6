"""The features that one kernel looks at, with periodic ones laid on a circle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.records import stored


@stored("coordinates")
@dataclass(frozen=True, eq=False)
class Coordinates:
    """A map from d features to D coordinates. A periodic feature becomes its cosine; its sine goes last.

    Attributes
    ----------
    dims : (m,) the active features.
    periods : (m,) their periods, or 0.
    groups : (m,) which length scale each one takes.
    origin : (D,) subtracted from the coordinates, so that squared distances lose no digits.
    """

    dims: Indices
    periods: Array
    groups: Indices
    origin: Array

    @cached_property
    def _circles(self) -> Indices:
        return np.flatnonzero(self.periods)

    @cached_property
    def owners(self) -> Indices:
        """(D,) which length scale each coordinate takes."""
        return np.concatenate([self.groups, self.groups[self._circles]])

    def __call__(self, jets: Array) -> Array:
        z = jets.take(self.dims, axis=2)
        if len(self._circles):
            cosine, sine, turn = self._angles(jets)
            z[:, :, self._circles] = np.concatenate([cosine, -sine * turn], axis=1)
            z = np.concatenate([z, np.concatenate([sine, cosine * turn], axis=1)], axis=2)
        z[:, 0] -= self.origin
        return z

    def back(self, jets: Array, weights: Array) -> Array:
        """The weights on the features (n, d), given those on the mapped jets (n, p, D)."""
        m = len(self.dims)
        out = np.zeros((len(jets), jets.shape[2]), like=jets)
        out[:, self.dims] = weights[:, 0, :m]
        if len(self._circles):
            cosine, sine, turn = self._angles(jets)
            on_cosine, on_sine = weights[:, :, self._circles], weights[:, :, m:]
            on_angle = (cosine * on_sine[:, :1] - sine * on_cosine[:, :1])[:, 0]
            on_angle -= ((cosine * on_cosine[:, 1:] + sine * on_sine[:, 1:]) * turn).sum(axis=1)
            out[:, self.dims[self._circles]] = on_angle * (2 * np.pi / self.periods[self._circles])
        return out

    def _angles(self, jets: Array) -> tuple[Array, Array, Array]:
        angles = jets[:, :, self.dims[self._circles]] * (2 * np.pi / self.periods[self._circles])
        return np.cos(angles[:, :1]), np.sin(angles[:, :1]), angles[:, 1:]
