"""Which states to solve for, and how much each of them matters."""

import heapq
from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.vibration.vci import States

MOST_STATES = 1000
_MOST_QUANTA = 24
_AFFORDABLE, _COMPLETE = 600, 120  # states
_AMONG_BATH = 0.2
_MARGIN = 1.15  # anharmonicity brings many-quantum states far down, where they would push the seeds out


@dataclass(frozen=True, eq=False)
class Bath:
    """The configurations with more than `quanta`, whose harmonic energies are above `low` and up to `high`."""

    frequencies: Array
    quanta: int
    low: float
    high: float

    def __call__(self, configurations: np.ndarray) -> np.ndarray:
        """(n,) which of (n, M) configurations belong to it."""
        energies = configurations @ self.frequencies
        return (energies > self.low) & (energies <= self.high) & (configurations.sum(axis=1) > self.quanta)


@dataclass(frozen=True, eq=False)
class Targets:
    """`configurations` (k, M) seed the states: the `count` that are wanted, and some above that may come down.

    If `every` one of the `count` must converge, nothing else does. Otherwise the ground state and the fundamentals
    must, with their partners in resonance, and the others are treated more roughly.

    Soft modes can put thousands of states below a stiff fundamental. Most are then left to the `bath`.
    """

    configurations: Indices
    count: int
    every: bool
    bath: Bath | None = None

    @classmethod
    def of(cls, frequencies: Array, states: int | None = None) -> "Targets":
        """The lowest `states`; by default those up to the highest fundamental, and at least three for each mode."""
        attempts = [(None, _AFFORDABLE), (4, _AFFORDABLE), (3, MOST_STATES), (2, MOST_STATES)]
        for bright, most in [(None, MOST_STATES)] if states else attempts:
            if found := cls._listed(frequencies, states, bright, most):
                return found
        raise InputError(
            f"{f'--states {states}' if states else 'Reaching the highest fundamental'} takes more than "
            f"{MOST_STATES} states, or {_MOST_QUANTA} quanta in one mode. Ask for fewer with --states, or "
            "hold the softest modes still with --freeze."
        )

    @classmethod
    def _listed(cls, frequencies: Array, states: int | None, bright: int | None, most: int) -> "Targets | None":
        """Above the lowest few, only the states of up to `bright` quanta. None if `most` are not enough."""
        size = len(frequencies)
        found: list[tuple[int, ...]] = []
        queue, count, floor, ceiling = [(0.0, (0,) * size, 0)], states or 3 * size + 1, np.inf, np.inf
        while queue and queue[0][0] <= ceiling:
            energy, quanta, first = heapq.heappop(queue)
            if bright and energy > floor and sum(quanta) > bright:
                continue
            found.append(quanta)
            if len(found) == max(_COMPLETE, 3 * size + 1) or max(quanta) == _MOST_QUANTA:
                floor = min(floor, energy + 1e-6)
            if not states and energy <= frequencies.max() + 1e-6:
                count = max(count, len(found))
            if len(found) == count:
                ceiling = 1.06 * max(energy, 0 if states else frequencies.max()) + 0.1 * frequencies.min()
            if count > most or max(quanta) > _MOST_QUANTA:
                return None
            for mode in range(first, size):
                raised = (*quanta[:mode], quanta[mode] + 1, *quanta[mode + 1 :])
                heapq.heappush(queue, (energy + frequencies[mode], raised, mode))
        bath = Bath(frequencies, bright, floor, _MARGIN * ceiling) if bright else None
        return cls(np.array(found), count, bool(states), bath)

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

    def effort(self, states: States) -> Array:
        """The `importance`, but lower among the bath, whose missing resonances outweigh what more would gain."""
        if self.bath is None:
            return self.importance(states)
        crowded = states.energies - states.energies.min() > self.bath.low
        return self.importance(states) * np.where(crowded, _AMONG_BATH, 1.0)
