"""Selected vibrational configuration interaction, in products of ground-state VSCF modals.

Each symmetry block starts from one configuration for each state. Every round diagonalises, estimates by second-order
perturbation theory what each configuration outside would add, and takes in those above a falling threshold. The
estimates for the rest are added to the energies.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError
from pesmith.linalg.threads import thread_map
from pesmith.vibration.davidson import lowest_eigenpairs
from pesmith.vibration.matrix import Elements, ModalOperator, TooLarge, keys_of
from pesmith.vibration.operators import Operator
from pesmith.vibration.vscf import Vscf

log = logging.getLogger(__name__)

_FIRST, _FALL = 5.0, 5.0  # the threshold on a configuration's share of an energy, in cm-1, and its fall each round
_BLUR = 50.0  # cm-1
_SMALL = 2000  # configurations that cost too little to stop at
_MOST = 400_000  # configurations
_MOST_COEFFICIENTS = 12_000_000  # in one block: the eigensolver holds some fifteen times as many


class Collapse(ComputationError):
    """A state has fallen into a hole of the potential."""


@dataclass(frozen=True, eq=False)
class Block:
    """k states of one symmetry, in n configurations (n, M) by falling `weights`. `vectors` is (n, k).

    A state keeps its column from round to round. `energies` include every perturbative estimate, and `corrections`
    are those for configurations that the space may yet take in. `doubts` are what a bath may hide.
    """

    configurations: np.ndarray
    weights: Array
    vectors: Array
    energies: Array
    corrections: Array
    doubts: Array

    def widened(self, configurations: np.ndarray, weights: Array) -> "Block":
        weights = np.concatenate([self.weights, weights])
        order = np.argsort(-weights, kind="stable")
        vectors = np.pad(self.vectors, ((0, len(configurations)), (0, 0)))[order]
        both = np.concatenate([self.configurations, configurations])
        return replace(self, configurations=both[order], weights=weights[order], vectors=vectors)


@dataclass(frozen=True, eq=False)
class States:
    """The states of every block in a row. The order means nothing, but a warm start keeps it.

    `changes` estimate what a larger space would still do to each excitation energy, and to the lowest total energy.
    """

    field: Vscf
    counts: Indices
    blocks: tuple[Block, ...]
    changes: Array
    threshold: float

    @cached_property
    def energies(self) -> Array:
        return np.concatenate([block.energies for block in self.blocks])

    @property
    def ground(self) -> int:
        return int(self.energies.argmin())

    @property
    def levels(self) -> Array:
        """Excitation energies; for the ground state its own energy."""
        return _levels(self.energies, self.ground)

    @property
    def size(self) -> int:
        return sum(len(block.configurations) for block in self.blocks)

    @cached_property
    def fundamental_weights(self) -> Array:
        """(states, M) the weight in each state of one quantum in each mode."""
        parts = []
        for block in self.blocks:
            single = block.configurations.sum(axis=1) == 1
            parts.append(np.square(block.vectors[single]).T @ block.configurations[single])
        return np.concatenate(parts)


Importance = Callable[[States], Array]
Test = Callable[[np.ndarray], np.ndarray]  # of (n, M) configurations


def _levels(energies: Array, ground: int) -> Array:
    return energies - energies[ground] * (np.arange(len(energies)) != ground)


def seed(field: Vscf, counts: Indices, configurations: Indices, flips: Indices) -> States:
    """A start for `solve_vci`: one state for each of (k, M) `configurations`, in the lowest `counts` modals.

    The Hamiltonian must be unchanged by the (G, M) `flips` of sign.
    """
    species = np.unique(configurations @ (flips.T < 0) % 2, axis=0, return_inverse=True)[1].ravel()
    blocks = []
    for kind in range(species.max() + 1):
        own = configurations[species == kind].astype(np.uint8)
        k = len(own)
        blocks.append(Block(own, np.ones(k), np.eye(k), _unperturbed(field, own), np.full(k, np.inf), np.zeros(k)))
    return States(field, counts, tuple(blocks), np.full(len(species), np.inf), _FIRST)


def solve_vci(
    hamiltonian: Operator,
    start: States,
    tolerance: float,
    importance: Importance | None = None,
    ceiling: float = np.inf,
    in_bath: Test | None = None,
) -> States:
    """Grow the space until the `changes` are under `tolerance`, in cm-1, or memory forbids.

    `start` comes from `seed`, or is the solution for a like Hamiltonian of the same symmetry, with its `field` and
    `counts` replaced by the new ones. `importance` gives each state a number up to 1; only those at 1 must converge.
    Configurations whose modal energies are above `ceiling` stay outside, which keeps the states out of distant holes.
    So do those `in_bath`, which lie among the states themselves: each would be one more state to solve for.
    """
    operator = ModalOperator.of(hamiltonian, start.field, start.counts)
    states, blocks = start, start.blocks
    repeats = 2 * int(np.isfinite(start.changes).all())  # rounds in which a warm start adapts at its own threshold
    thresholds = start.threshold / _FALL ** np.maximum(np.arange(30) - repeats, 0)
    limits = np.cumsum([len(block.energies) for block in blocks])[:-1]
    shares = np.ones(len(start.energies)) if importance is None else importance(start)
    for round_, (threshold, following) in enumerate(pairwise(thresholds.tolist())):
        tasks = list(zip(blocks, np.split(shares, limits), strict=True))
        try:
            results = thread_map(partial(_round, operator, start.field, threshold, following, ceiling, in_bath), tasks)
        except TooLarge:
            if round_ < 2:
                raise
            break
        found = replace(start, blocks=tuple(result[0] for result in results), threshold=threshold)
        _require_bound(found)
        corrections = _levels(np.concatenate([block.corrections for block in found.blocks]), found.ground)
        moved = abs(found.levels - _levels(states.energies, found.ground))
        if round_ <= repeats:
            moved = np.maximum(moved * (round_ > 0), start.changes)
        states = replace(found, changes=np.maximum(moved, 0.1 * abs(corrections)))
        shares = shares if importance is None else importance(states)
        worst = states.changes[shares >= 1].max()
        if np.isfinite(worst):
            log.info("VCI in %d configurations: levels move by up to %.2g cm-1", states.size, worst)
        if round_ and worst < tolerance * (1e-3 if states.size < _SMALL else 1):
            break
        blocks = tuple(block.widened(*additions) for block, *additions in results)
        if sum(len(b.weights) for b in blocks) > _MOST or max(b.vectors.size for b in blocks) > _MOST_COEFFICIENTS:
            if round_ < 2:  # a warm start has yet to adapt, so its changes mean nothing
                raise TooLarge
            break
    return states


def _unperturbed(field: Vscf, configurations: np.ndarray) -> Array:
    steps = ((e - e[0])[n] for e, n in zip(field.modal_energies, configurations.T, strict=True))
    return sum(steps, np.full(len(configurations), field.energy))


def _round(
    operator: ModalOperator,
    field: Vscf,
    threshold: float,
    following: float,
    ceiling: float,
    in_bath: Test | None,
    task: tuple[Block, Array],
) -> tuple[Block, np.ndarray, Array]:
    """The block solved, and the configurations to add for the `following` threshold, with their likely weights."""
    block, shares = task
    # Couplings are neglected well below those that could pass the threshold across a typical gap of 10,000 cm-1.
    scales, least = np.sqrt(shares), np.sqrt(threshold)
    elements = Elements(operator, block.configurations, 0.3 * least / np.maximum(block.weights, 1e-9))
    values, vectors = lowest_eigenpairs(elements.matrix(), block.vectors, min(10 * least, 3.0) / scales)
    order = linear_sum_assignment(np.square(block.vectors.T @ vectors), maximize=True)[1]
    energies, vectors = values[order] + operator.constant, vectors[:, order]

    (corrections, totals, doubts), candidates, amplitudes = np.zeros((3, len(order))), [], []
    for s, vector in enumerate(vectors.T):
        sums, origins = elements.apply(vector, least / scales[s])
        outside, couplings = elements.reached(origins), abs(sums[len(vector) :])
        heights = _unperturbed(field, outside)
        gaps, bath = heights - energies[s], in_bath(outside) if in_bath else np.zeros(len(outside), dtype=bool)
        allowed = (heights < field.energy + ceiling) & ~bath
        # The shift of two levels, which stays finite at a resonance.
        mixings = 2 * couplings / (abs(gaps) + np.hypot(gaps, 2 * couplings) + 1e-300)
        shifts = -np.sign(gaps) * mixings * couplings
        # The bath's levels are not known well enough to say on which side of a state a near one lies.
        blurred = shifts[bath] / (1 + (gaps[bath] / _BLUR) ** 2)
        shifts[bath], doubts[s] = shifts[bath] - blurred, np.linalg.norm(blurred)
        corrections[s], totals[s] = shifts @ allowed, shifts.sum()
        chosen = allowed & (mixings * np.maximum(couplings, 1000 * mixings) * shares[s] > following)
        candidates.append(outside[chosen])
        amplitudes.append(mixings[chosen] * scales[s])
    new, weights = np.concatenate(candidates), np.concatenate(amplitudes)
    order = np.argsort(-weights, kind="stable")
    distinct = order[np.unique(keys_of(new[order]), return_index=True)[1]]
    leading = abs(vectors * scales).max(axis=1)
    solved = Block(block.configurations, leading, vectors, energies + totals, corrections, doubts)
    return solved.widened(new[:0], weights[:0]), new[distinct], weights[distinct]


def _require_bound(states: States) -> None:
    """The lowest state must be the one that the VSCF ground state describes."""
    block = min(states.blocks, key=lambda block: block.energies.min())
    weight = np.square(block.vectors[~block.configurations.any(axis=1), block.energies.argmin()]).sum()
    if not weight > 0.4:
        raise Collapse(
            f"The lowest state has a weight of only {weight:.2f} on the ground state of this well: the potential has "
            "a hole or a second well within reach, or its modes are too strongly coupled. Freeze the softest modes "
            "with --freeze, change --coupling, or add data at large displacements."
        )
