"""A weighted sum of kernels: the prediction of every kernel method."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels import Kernel
from pesmith.kernels.fragment_sums import FragmentSum
from pesmith.kernels.fragments import Fragments
from pesmith.kernels.matrices import Columns
from pesmith.kernels.remainder import Quadratic, split_quadratic
from pesmith.linalg import device
from pesmith.records import stored


@stored("expansion")
@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = offset + Σ_je weights[j, e] cov(f(x), slot e of centre j), for jets `centres` (m, p, d)."""

    kernel: Kernel
    centres: Array
    weights: Array
    offset: float = 0.0

    @classmethod
    def of(cls, kernel: Kernel, jets: Array, weights: Array, offset: float) -> "Expansion":
        """The same sum over `jets`, with each point's directions merged into one, since slopes are linear."""
        if jets.shape[1] > 2:
            jets = np.stack([jets[:, 0], cls(kernel, jets, weights).directions], axis=1)
            weights = np.stack([weights[:, 0], np.ones(len(jets))], axis=1)
        return cls(kernel, jets, weights, offset)

    @cached_property
    def _columns(self) -> Columns:
        return Columns.of(self.kernel, self.centres, width=4096)

    @cached_property
    def directions(self) -> Array:
        """(m, d) each centre's directions, weighted and summed."""
        return np.einsum("je,jek->jk", self.weights[:, 1:], self.centres[:, 1:])

    @cached_property
    def compiled(self) -> FragmentSum | None:
        if not isinstance(self.kernel, Fragments):
            return None
        return FragmentSum(self.kernel, self.centres[:, 0], self.weights[:, 0], self.directions)

    @cached_property
    def parts(self) -> tuple["Expansion", Quadratic] | None:
        """Two functions that add up to this one, with less rounding error; None if there is nothing to gain."""
        found = split_quadratic(self.kernel, self.centres[:, 0], self.weights[:, 0], self.directions)
        return found and (replace(self, kernel=found[0]), found[1])

    def evaluate(self, x: Array, gradient: bool = False) -> tuple[Array, Array]:
        """f (n,) at features x (n, d), and its gradient (n, d), which may be left at zero unless asked for."""
        if self.parts:
            (values, slopes), (more, more_slopes) = self.parts[0].evaluate(x, gradient), self.parts[1].evaluate(x)
            return values + more, slopes + gradient * more_slopes
        values, slopes = (
            self.compiled.evaluate(x, gradient)
            if self.compiled and not device.active()
            else self._columns.sums(x[:, None], self.weights, gradient)
        )
        return values + self.offset, slopes

    def hessian_products(self, x: Array, directions: Array) -> Array:
        """The Hessian of f at each x (n, d), times each of that point's `directions` (n, m, d)."""
        jets = np.stack([np.broadcast_to(x[:, None], directions.shape), directions], axis=2)
        return self._columns.sums(jets.reshape(-1, 2, x.shape[1]), self.weights, True)[1].reshape(directions.shape)
