"""Which states to solve for, and how much each of them matters."""

import heapq
from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.vibration.vci import States

MOST_STATES = 1000
_MOST_QUANTA = 24


@dataclass(frozen=True, eq=False)
class Targets:
    """`configurations` (k, M) seed the states: the `count` that are wanted, and some above that may come down.

    If `every` one of the `count` must converge, nothing else does. Otherwise the ground state and the fundamentals
    must, with their partners in resonance, and the others are treated more roughly.
    """

    configurations: Indices
    count: int
    every: bool

    @classmethod
    def of(cls, frequencies: Array, states: int | None = None) -> "Targets":
        """The lowest `states`; by default all up to the highest fundamental, and at least three for each mode."""
        size = len(frequencies)
        found: list[tuple[int, ...]] = []
        queue, count, ceiling = [(0.0, (0,) * size, 0)], states or 3 * size + 1, np.inf
        while queue[0][0] <= ceiling:
            energy, quanta, first = heapq.heappop(queue)
            found.append(quanta)
            if not states and energy <= frequencies.max() + 1e-6:
                count = max(count, len(found))
            if len(found) == count:
                ceiling = 1.06 * max(energy, 0 if states else frequencies.max()) + 0.1 * frequencies.min()
            if count > MOST_STATES or max(quanta) > _MOST_QUANTA:
                raise InputError(
                    f"{f'--states {states}' if states else 'Reaching the highest fundamental'} takes more than "
                    f"{MOST_STATES} states, or {_MOST_QUANTA} quanta in one mode. Ask for fewer with --states, or "
                    "hold the softest modes still with --freeze."
                )
            for mode in range(first, size):
                raised = (*quanta[:mode], quanta[mode] + 1, *quanta[mode + 1 :])
                heapq.heappush(queue, (energy + frequencies[mode], raised, mode))
        return cls(np.array(found), count, bool(states))

    @property
    def quanta(self) -> Indices:
        """(M,) the most in each mode."""
        return np.maximum(self.configurations.max(axis=0), 1)

    def importance(self, states: States) -> Array:
        rank = states.energies.argsort().argsort()
        if self.every:
            return np.where(rank < self.count, 1.0, 0.05)
        rest = 0.2 if len(rank) < 40 else 2 / len(rank)
        return np.where(rank == 0, 1.0, np.clip(5 * states.fundamental_weights.sum(axis=1), rest, 1.0))
