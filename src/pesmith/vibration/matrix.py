"""An operator's matrix elements between products of modals, down to a threshold that suits each configuration."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError
from pesmith.vibration.operators import MOST_COUPLED, Operator
from pesmith.vibration.vscf import Vscf

_MOST_ELEMENTS = 1 << 25  # in any one list


class TooLarge(ComputationError):
    """The matrix would take more memory than is allowed."""

    def __str__(self) -> str:
        return "The vibrational Hamiltonian is too large. Lower --states or --coupling, or use --freeze."


@cache
def _codes(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(2**63), 2**63, (size, 256), dtype=np.int64)


def keys_of(configurations: np.ndarray) -> np.ndarray:
    """(n,) 64-bit hashes of (n, M) configurations."""
    size = configurations.shape[1]
    return _codes(size)[np.arange(size), configurations].sum(axis=1)


def _table(entries: int) -> np.ndarray:
    return np.full(1 << (2 * entries).bit_length(), -1, dtype=np.int32)


def _larger(room: int) -> int:
    if room >= _MOST_ELEMENTS:
        raise TooLarge
    return min(4 * room, _MOST_ELEMENTS)


@dataclass(frozen=True, eq=False)
class ModalOperator:
    """An operator in the lowest `counts` modals of each mode, with its terms gathered by the modes they act on.

    Each factor has its ground-state mean taken out, and moved to a term of fewer modes. That leaves little of the
    couplings, and nothing for a spectator mode in its lowest modal. `matrices` is indexed [mode, ket, bra, factor].
    """

    constant: float
    sets: tuple[tuple[Indices, Indices, Array], ...]  # modes (k,), factors (k, T), coefficients (T,)
    matrices: Array
    counts: Indices

    @classmethod
    def of(cls, operator: Operator, field: Vscf, counts: Indices) -> "ModalOperator":
        degree, most = int(operator.factors.max(initial=0)), int(counts.max())
        matrices = np.zeros((operator.modes, most, most, degree + 5))
        for mode, n in enumerate(counts):
            modals = field.modals[mode][:, :n]
            own = modals.T @ field.grids[mode].matrices(degree) @ modals
            means = own[:, 0, 0]
            matrices[mode, :n, :n] = (own - means[:, None, None] * np.eye(n)).T
            column = operator.factors[:, mode]
            moved = (column != 0) & (abs(means[column]) > 1e-12)
            lowered = operator.factors[moved] * (np.arange(operator.modes) != mode)
            operator = Operator.sum([operator, Operator(operator.coefficients[moved] * means[column[moved]], lowered)])
        supports, group = np.unique(operator.factors != 0, axis=0, return_inverse=True)
        members = np.split(np.argsort(group.ravel(), kind="stable"), np.cumsum(np.bincount(group.ravel()))[:-1])
        constant, sets = 0.0, []
        for modes, terms in zip(map(np.flatnonzero, supports), members, strict=False):
            if len(modes):
                factors = operator.factors[terms][:, modes].T.astype(np.intp) % (degree + 5)
                sets.append((modes.copy(), np.ascontiguousarray(factors), operator.coefficients[terms]))
            else:
                constant = float(operator.coefficients[terms].sum())
        return cls(constant, tuple(sets), matrices, counts.astype(np.intp))


class Elements:
    """The elements of `operator`, less its constant, from (n, M) `configurations` to all others.

    Those from configuration i are kept if they exceed `least[i]`, which must not fall with i.
    """

    def __init__(self, operator: ModalOperator, configurations: np.ndarray, least: Array) -> None:
        self.operator, self.configurations, self.keys = operator, configurations, keys_of(configurations)
        self._reach = 4 * len(configurations) + 50_000
        room = 1 << 23
        while not self._search(least, room):
            room = _larger(room)

    def _search(self, least: Array, room: int) -> bool:
        from pesmith.vibration import loops

        operator, kets = self.operator, self.configurations
        n, codes, peaks = len(kets), _codes(kets.shape[1]), abs(operator.matrices).max(axis=2)
        self.values, self.bras, self.jumps = np.empty(room), np.empty(room, np.int64), np.empty(room, np.int64)
        keys, groups, spans = np.empty(n, np.int64), np.empty(n, np.intp), np.empty((n, 2), np.intp)
        scratch, bra = np.empty((n, 3), np.int32), np.empty(MOST_COUPLED, np.intp)
        links, self.ends, used, listed = [scratch[:0]], [], 0, 0
        for modes, factors, coefficients in operator.sets:
            loops.group(kets, modes, codes, _table(n), keys, groups)
            partial, tails = np.tile(coefficients, (len(modes) + 1, 1)), np.ones(factors.shape)
            terms = (modes, factors, operator.matrices, peaks, operator.counts, partial, tails, bra)
            if (used := loops.columns(kets, least, groups, *terms, spans, self.values, self.bras, used)) < 0:
                return False
            count = loops.link(kets, least, groups, modes, codes, spans, self.values, self.bras, self.jumps, scratch)
            links.append(scratch[:count].copy())
            self.ends.append(used)
            if (listed := listed + count) > _MOST_ELEMENTS:
                raise TooLarge
        self.links = np.concatenate(links)
        return True

    def matrix(self) -> sparse.csr_array:
        """(n, n) among the configurations themselves, for a symmetric operator."""
        from pesmith.vibration import loops

        n, table = len(self.keys), _table(2 * len(self.keys))
        loops.enter(table, self.keys, n)
        room = min(int((self.links[:, 2] - self.links[:, 1]).sum()), _MOST_ELEMENTS)
        where, values = np.empty((2, room), np.int32), np.empty(room)
        if (count := loops.triangle(self.links, self.values, self.jumps, table, self.keys, where, values)) < 0:
            raise TooLarge
        upper = sparse.csr_array((values[:count], tuple(where[:, :count])), shape=(n, n))
        return upper + upper.T - sparse.diags_array(upper.diagonal())

    def apply(self, vector: Array, least: float, also: np.ndarray | None = None) -> tuple[Array, np.ndarray]:
        """The operator times `vector`, from the products above `least`.

        The result runs over the configurations, then those with the keys `also`, then every other one that is
        reached. With it come the origins of those others, for `reached`.
        """
        from pesmith.vibration import loops

        known = self.keys if also is None else np.concatenate([self.keys, also])
        n, vector = len(known), np.ascontiguousarray(vector)
        while True:
            room = n + self._reach
            table, keys, sums = _table(room), np.empty(room, np.int64), np.zeros(room)
            keys[:n], origins = known, np.empty((room, 2), np.int32)
            loops.enter(table, keys, n)
            count = loops.spread(self.links, self.values, self.jumps, vector, least, table, keys, n, sums, origins)
            if count >= 0:
                return sums[:count], origins[n:count]
            self._reach = _larger(self._reach)

    def reached(self, origins: np.ndarray) -> np.ndarray:
        """(m, M) the configurations with these (m, 2) `origins`."""
        size = self.configurations.shape[1]
        modes = np.full((len(self.ends), max(len(s[0]) for s in self.operator.sets)), size)  # padding hits a spare
        for row, (own, _, _) in zip(modes, self.operator.sets, strict=True):
            row[: len(own)] = own
        found = np.zeros((len(origins), size + 1), dtype=np.uint8)
        found[:, :size] = self.configurations[origins[:, 0]]
        modals = self.bras[origins[:, 1]].astype("<i8").view(np.uint8).reshape(-1, 8)[:, : modes.shape[1]]
        np.put_along_axis(found, modes[np.searchsorted(self.ends, origins[:, 1], "right")], modals, axis=1)
        return found[:, :size]
