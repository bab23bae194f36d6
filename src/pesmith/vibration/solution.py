"""From a potential to converged levels: the ranges, the expansion, the modals and the space all grow together."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.vibration.expansion import Function, count_points, expand
from pesmith.vibration.matrix import TooLarge
from pesmith.vibration.operators import ForceField, Operator
from pesmith.vibration.ranges import find_ranges
from pesmith.vibration.targets import Targets
from pesmith.vibration.vci import Collapse, States, seed, solve_vci
from pesmith.vibration.vscf import solve_vscf
from pesmith.vibration.wavefunctions import Wavefunctions

log = logging.getLogger(__name__)

_STAGES = 4
_SHARE = 0.4  # of the tolerance, for the VCI space
_MOST_POINTS = 3_000_000  # in a stage beyond the second


@dataclass(frozen=True, eq=False)
class Solution:
    """`changes` estimate, for each state, what is left of the errors of the expansion, the basis and the space.

    `has_holes` says that a state fell into one when the space grew further; these are the levels from before that.
    """

    force_field: ForceField
    hamiltonian: Operator
    ranges: Array
    states: States
    wavefunctions: Wavefunctions
    changes: Array
    has_holes: bool = False


def solve(
    force_field: ForceField,
    ranges: Array,
    targets: Targets,
    flips: Indices,
    tolerance: float = 1.0,
    others: Sequence[Operator] = (),
    start: Solution | None = None,
    spare_modals: int = 8,
    ceiling: float = np.inf,
) -> Solution:
    """VSCF and VCI on one polynomial, plus `others` such as the Watson terms, within (M, 2) `ranges`.

    `flips` (G, M) are reversals of sign that leave the Hamiltonian alone. With a `start` for the same modes, targets
    and flips, the work is a fraction, and each state keeps its place. `ceiling` is that of `solve_vci`.
    """
    hamiltonian = force_field.hamiltonian(*others)
    field = solve_vscf(hamiltonian, ranges)
    counts = np.minimum(targets.quanta + 1 + spare_modals, 32)
    if start is None:
        states = seed(field, counts, targets.configurations, flips)
    else:
        states = replace(start.states, field=field, counts=np.maximum(counts, start.states.counts))
    states = solve_vci(hamiltonian, states, _SHARE * tolerance, targets.effort, ceiling, targets.bath)
    wavefunctions = Wavefunctions.of(states)
    doubts = np.concatenate([block.doubts for block in states.blocks])
    changes = np.max([states.changes, doubts, wavefunctions.basis_errors(force_field.frequencies)], axis=0)
    return Solution(force_field, hamiltonian, ranges, states, wavefunctions, changes)


def solve_force_field(force_field: ForceField, targets: Targets, tolerance: float = 1.0) -> Solution:
    """A given polynomial. The basis widens only if it must, since a polynomial may have holes far out."""
    flips, omega = force_field.potential.flips(), force_field.frequencies

    def stage(n: int, start: Solution | None, confined: bool = False) -> Solution:
        ranges = find_ranges(force_field.potential, omega, targets.quanta + 1, 8 + 3 * n, flips)
        ceiling = _ceiling(omega, targets, n) if confined else np.inf
        return solve(force_field, ranges, targets, flips, tolerance / 2, (), start, 10 + 4 * n, ceiling)

    try:
        return _climb(stage, targets, _SHARE * tolerance, compare=False)
    except Collapse:
        return replace(_climb(partial(stage, confined=True), targets, tolerance, compare=True), has_holes=True)


def solve_function(
    energy: Function,
    frequencies: Array,
    flips: Indices,
    targets: Targets,
    tolerance: float = 1.0,
    others: Sequence[Operator] = (),
    coupling: int | None = None,
) -> Solution:
    """Any `energy` in cm-1. Each stage refines the expansion and, unless `coupling` is given, raises its order."""
    size = len(frequencies)
    highest = coupling or (6 if size <= 7 else 5 if size <= 12 else 4 if size <= 18 else 3)

    def stage(n: int, start: Solution | None, lead: int = 0) -> Solution:
        order = min(coupling or 3 + n, highest, size)
        if n > 1 and count_points(size, order, n) > _MOST_POINTS:
            raise TooLarge
        n += lead
        log.info("Expanding the surface to %d-mode coupling", order)
        ranges = find_ranges(energy, frequencies, targets.quanta + 1, 5 + n, flips)
        field = ForceField(frequencies, expand(energy, ranges, order, n, flips)[0])
        ceiling = _ceiling(frequencies, targets, n)
        return solve(field, ranges, targets, flips, tolerance, others, start, 7 + 2 * n, ceiling)

    if size <= 3:  # so few modes cost nothing, but the finer stages also reach further from the data
        with suppress(Collapse):
            return _climb(partial(stage, lead=2), targets, tolerance, compare=True)
    return _climb(stage, targets, tolerance, compare=True)


def _ceiling(frequencies: Array, targets: Targets, stage: int) -> float:
    """Five quanta of the stiffest mode above the highest target, and two more for each stage."""
    return float((targets.configurations @ frequencies).max() + (5 + 2 * stage) * frequencies.max())


def _climb(
    stage: Callable[[int, Solution | None], Solution], targets: Targets, tolerance: float, compare: bool
) -> Solution:
    """Take stages until the changes are small. With `compare`, they include the difference from the stage before."""
    last: Solution | None = None
    best: Solution | None = None
    least, failure = np.inf, None
    for n in range(_STAGES):
        try:
            found = stage(n, last)
        except TooLarge:
            if best is None:
                raise
            break
        except Collapse as error:  # a truncated expansion can have holes that the next one lacks
            if best is not None:
                return replace(best, has_holes=True)
            if not compare:
                raise
            failure = error
            continue
        previous, last = last, found
        if compare:
            if previous is None:
                continue
            found = replace(found, changes=np.maximum(found.changes, abs(found.states.levels - previous.states.levels)))
        worst = found.changes[targets.effort(found.states) >= 1].max()
        log.info("Stage %d: levels change by up to %.2g cm-1", n + 1, worst)
        if best is None or worst < least or found.force_field.potential.order > best.force_field.potential.order:
            best, least = found, worst
        if worst < tolerance or best is not found:
            break
    if best is None:
        assert failure is not None
        raise failure
    return best
