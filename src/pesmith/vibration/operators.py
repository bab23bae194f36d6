"""Operators as sums of products of one-mode factors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array, Indices

# A factor p >= 0 is q to that power. These are the others, with d for d/dq.
D, QD, DQ, DD = -1, -2, -3, -4
MOST_COUPLED = 8  # modes in one term
HIGHEST_POWER = 40


@dataclass(frozen=True, eq=False)
class Operator:
    """Σ_t coefficients[t] Π_k (factor `factors[t, k]` of mode k), for T terms and M modes."""

    coefficients: Array
    factors: np.ndarray

    @classmethod
    def of(cls, coefficients: Array, factors: np.ndarray) -> "Operator":
        """The same sum, with like terms merged and zeros dropped."""
        factors = np.ascontiguousarray(factors, dtype=np.int8)
        rows = factors.view(f"V{factors.shape[1]}").ravel()
        _, first, group = np.unique(rows, return_index=True, return_inverse=True)
        sums = np.bincount(group, coefficients, len(first))
        return cls(sums[sums != 0], factors[first[sums != 0]])

    @classmethod
    def sum(cls, parts: Sequence["Operator"]) -> "Operator":
        return cls.of(np.concatenate([p.coefficients for p in parts]), np.concatenate([p.factors for p in parts]))

    @property
    def modes(self) -> int:
        return self.factors.shape[1]

    @property
    def order(self) -> int:
        """The most modes in one term."""
        return int(np.count_nonzero(self.factors, axis=1).max(initial=0))

    def __call__(self, q: Array) -> Array:
        """(n,) the value of a polynomial at (n, M) points."""
        values = []
        for points in np.array_split(q, 1 + len(q) * len(self.factors) // 2_000_000):
            products = np.ones((len(self.factors), len(points)))
            for x, powers in zip(points.T, self.factors.T, strict=True):
                products[powers > 0] *= np.vander(x, int(powers.max(initial=0)) + 1, True).T[powers[powers > 0]]
            values.append(self.coefficients @ products)
        return np.concatenate(values)

    def only(self, kept: Indices, order: int | None = None) -> "Operator":
        """A polynomial's cut along the `kept` modes, without the terms that couple more than `order` of them."""
        counts = np.count_nonzero(self.factors, axis=1)
        terms = (np.count_nonzero(self.factors[:, kept], axis=1) == counts) & (counts <= (order or self.modes))
        return Operator(self.coefficients[terms], self.factors[terms][:, kept])

    def hessian(self) -> Array:
        """(M, M) of a polynomial at the origin."""
        quadratic = self.factors.sum(axis=1) == 2
        powers, coefficients = self.factors[quadratic].astype(float), self.coefficients[quadratic]
        return (powers.T * coefficients) @ powers - np.diag(coefficients @ powers)

    @property
    def _odd(self) -> np.ndarray:
        return np.where(self.factors < 0, self.factors == D, self.factors % 2)

    def flips(self) -> Indices:
        """(G, M) signs: the identity, and generators of every reversal of modes that changes no term."""
        sets = np.eye(self.modes, dtype=np.intp)
        for term in np.unique(self._odd, axis=0):
            if len(broken := np.flatnonzero(sets @ term % 2)):
                sets[broken[1:]] ^= sets[broken[0]]
                sets = np.delete(sets, broken[0], axis=0)
        return np.vstack([np.ones(self.modes, dtype=np.intp), 1 - 2 * sets])

    def symmetrised(self, flips: Indices) -> "Operator":
        """The average over (G, M) reversals of sign, which drops the terms that any of them changes."""
        even = ~(self._odd @ (flips.T < 0).astype(np.intp) % 2).any(axis=1)
        return Operator(self.coefficients[even], self.factors[even])


@dataclass(frozen=True, eq=False)
class ForceField:
    """A polynomial `potential` in cm-1, with the kinetic energy -Σ (ω/2) d²/dq² of (M,) `frequencies` in cm-1."""

    frequencies: Array
    potential: Operator

    def hamiltonian(self, *others: Operator) -> Operator:
        kinetic = Operator(-self.frequencies / 2, DD * np.eye(len(self.frequencies), dtype=np.int8))
        return Operator.sum([kinetic, self.potential, *others])
