"""A kernel averaged over rearrangements of its features, which is how symmetry becomes exact."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.kernels.algebra import Wrapper
from pesmith.kernels.base import Features, Gradient, Tile, Want
from pesmith.records import stored


@stored("averaged")
@dataclass(frozen=True, eq=False, repr=False)
class Averaged(Wrapper):
    """The mean of kernel(x[r], x'[c]) over r in `row_images` and c in `column_images`, each (G, d).

    Over a group on both sides this is always a valid kernel. One side is enough where the kernel is
    unchanged when the same member acts on both its arguments. The images of a set of points are stacked
    and treated as more points, so no loop runs over the group.
    """

    row_images: Indices
    column_images: Indices

    def adapt(self, features: Features) -> Self:
        """`features.orbits` and `features.periods` describe the d features of one image."""
        # A few thousand rows are plenty for starting values.
        sample = features.x[:: 1 + len(features.x) * len(self.column_images) // 20_000]
        return super().adapt(replace(features, x=_stack(sample[:, None], self.column_images)[:, 0]))

    @property
    def images(self) -> tuple[int, int]:
        return len(self.row_images), len(self.column_images)

    def rows(self, jets: Array) -> tuple[Any, int]:
        return self.kernel.rows(_stack(jets, self.row_images)), jets.shape[2]

    def columns(self, jets: Array) -> Any:
        return self.kernel.columns(_stack(jets, self.column_images))

    def tile(self, rows: tuple[Any, int], columns: Any) -> Tile:
        inner = self.kernel.tile(rows[0], columns)
        g, h = self.images
        na, pa, pb, nb = inner.values.shape
        stacked = (g, na // g, pa, pb, h, nb // h)

        def back(weights: Array, want: Want) -> Gradient:
            spread = np.broadcast_to(weights[None, :, :, :, None] / (g * h), stacked)
            theta, on_images = inner.back(spread.reshape(inner.values.shape), want)
            inputs = np.zeros((na // g, rows[1]), like=weights)
            if Want.INPUTS in want:
                by_image = on_images.reshape(g, na // g, -1).transpose(0, 2, 1)
                np.add.at(inputs.T, self.row_images, by_image)
            return Gradient(theta, inputs)

        values = np.einsum("gicehj->icej", inner.values.reshape(stacked))
        return Tile(values / (g * h), back)


def _stack(jets: Array, images: Indices) -> Array:
    """(n, p, F) to (G n, p, d), image by image."""
    return jets[:, :, images].transpose(2, 0, 1, 3).reshape(-1, jets.shape[1], images.shape[1])
