"""Active learning for a spectrum: each batch is chosen to shrink the error bars of the levels most.

No point is spent on an optimisation or a Hessian. The first are drawn round the given geometry with guessed force
constants, and the minimum and its modes then come from the surface itself.
"""

import logging
import warnings
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import ComputationError, PesmithWarning
from pesmith.molecule.modes import Modes, atomic_masses, normal_modes
from pesmith.regression.gpr import NESTED
from pesmith.sampling import design
from pesmith.sampling.design import Probe
from pesmith.sampling.learner import Learner
from pesmith.sampling.reference import guess_hessian
from pesmith.sampling.result import LearnedSpectrum, Round
from pesmith.surface.assessment import Z95
from pesmith.vibration.matrix import TooLarge
from pesmith.vibration.result import Spectrum
from pesmith.vibration.spectrum import spectrum
from pesmith.vibration.well import WAVENUMBER, find_minimum

log = logging.getLogger(__name__)

# Standard deviations in the error bar that must come under the tolerance. A fit's own points flatter its calibration.
_FLATTERED = 2.58
_FEW_MODES = 6
_GROWTH = 0.15  # of the points so far, in a batch
_CANDIDATES = 900  # values
_NUDGE = 0.3  # in q. Energies this far from a candidate along each mode stand for its gradient.
_SOFTEST = 100.0  # cm-1; softer modes are sampled as if they had this frequency
_SURPRISE = 2.0  # RMS of the fresh points' errors, in their own standard deviations
_NEAR = 15.0  # goals. From here on, the surface is good enough for anharmonic densities.
_WIDTHS = (0.6, 2.0)  # of the candidates, against the ground state's
_REFUSALS, _LOST = 3, 12
_CHEAP_SHARE = 0.4  # of the tolerance, for the baseline's surface


@dataclass(frozen=True)
class Goal:
    """`options` go to `spectrum`. `budget` is the most calls of the target level."""

    tolerance: float
    budget: int
    seed: int
    options: dict[str, Any]


def _tamed(modes: Modes) -> Modes:
    return replace(modes, frequencies=np.maximum(np.abs(modes.frequencies), _SOFTEST))


def _scatter(modes: Modes, count: int, seed: int, widths: tuple[float, float]) -> Array:
    scales = np.random.default_rng(seed).uniform(*widths, (count, 1))
    return scales * design.gaussian(count, len(modes), seed)


class _Outlook:
    """What one level's points leave unknown about the `probe`'s levels, and the batch that would teach most."""

    def __init__(self, learner: Learner, modes: Modes, probe: Probe, seed: int) -> None:
        self.learner, self.weights, size = learner, probe.weights, len(probe.positions)
        self.block = 1 + len(modes) * learner.forces
        q = _scatter(modes, max(_CANDIDATES // self.block, len(learner)), seed, _WIDTHS)
        nudged = q[:, None] + _NUDGE * np.vstack([np.zeros(len(modes)), np.eye(len(modes))])[: self.block]
        self.candidates = modes.geometries(q)
        points = np.concatenate([probe.positions, modes.geometries(nudged.reshape(-1, len(modes)))])
        self.covariance = learner.covariance(points)
        self.std = probe.std(self.covariance[:size, :size])

    def batch(self, goal: float, most: int) -> Array:
        fewest = 2 if self.learner.forces else 3 if len(self.learner) < 30 else 4
        count = min(most, max(fewest, round(_GROWTH * len(self.learner))))
        return self.candidates[design.choose(self.covariance, self.weights, self.block, count, 0.9 * goal, fewest)]


class _Search:
    """The state of one level's active learning. `cheap` is the finished search of its baseline."""

    def __init__(self, learner: Learner, start: Array, goal: Goal, cheap: "_Search | None" = None) -> None:
        self.learner, self.goal, self.cheap = learner, goal, cheap
        numbers = learner.labeller.numbers
        self.masses = atomic_masses(numbers, goal.options.get("isotopes"))
        self.modes: Modes = (
            cheap.modes if cheap else _tamed(normal_modes(start, guess_hessian(numbers, start), self.masses))
        )
        self.found: Spectrum | None = None
        self.rounds: list[Round] = []
        self.lost = self.refusals = 0

    @property
    def seed(self) -> int:
        return 100_003 * self.goal.seed + self.learner.calls

    @property
    def width(self) -> float:
        """Under nested cross-validation: a 95% interval for each of a few levels, or 99% for all of many at once."""
        if self.learner.model is None or self.learner.model.record.held_out.kind != NESTED:
            return _FLATTERED
        return Z95 if len(self.modes) <= _FEW_MODES else NormalDist().inv_cdf(1 - 0.005 / len(self.modes))

    @property
    def wanted(self) -> float:
        """The standard deviation to reach, in eV."""
        return self.goal.tolerance * WAVENUMBER / self.width

    @property
    def left(self) -> int:
        return self.goal.budget - self.learner.calls

    def _add(self, choose: Any) -> None:
        positions = self.learner.planned(choose)[: self.left]
        self.learner.add(positions)
        if self.cheap is not None:
            self.cheap.learner.include(positions)
            self.cheap.learner.refit()
        self.learner.refit(self.cheap.learner.model if self.cheap else None)

    def _explore(self) -> None:
        """Points that need no surface, round the best geometry known."""
        size = len(self.modes)
        # Enough for a quadratic, given the symmetry; a correction needs little more than a plane.
        count = (
            2 * size + 2 if self.cheap else int((size + 1) * (size + 2) / 2 / np.sqrt(len(self.modes.flips))) + 2 * size
        )
        count = max(5, int(1.5 * count / (size + 1))) if self.learner.forces else max(8, count)
        first = not self.learner.calls
        if not first:
            count, lowest = max(3, count // 2), self.learner.lowest()
            self.modes = _tamed(normal_modes(lowest, guess_hessian(self.learner.labeller.numbers, lowest), self.masses))
        self._add(
            lambda: self.modes.geometries(
                _scatter(self.modes, count, self.seed, (0.5, 1.3)) * (np.arange(count) >= first)[:, None]
            )
        )

    def _locate(self) -> bool:
        assert self.learner.surface is not None
        try:
            self.modes = _tamed(find_minimum(self.learner.surface, self.modes.positions, self.masses)[0])
        except ComputationError:
            self.lost += 1
            if self.lost > _LOST or self.left <= 0:
                raise ComputationError(
                    f"No minimum was found near the given geometry in {self.learner.calls} points at "
                    f"{self.learner.level.key}. Start from an optimised geometry, or raise --budget."
                ) from None
            return False
        return True

    def _probe(self) -> Probe:
        if self.found is not None:
            return design.spectrum_probe(self.found, self.goal.options.get("states"), self.seed)
        frozen = self.goal.options.get("freeze", ())
        return design.harmonic_probe(self.modes[[k for k in range(len(self.modes)) if k + 1 not in frozen]], self.seed)

    def _solve(self, tolerance: float) -> Spectrum | None:
        """A refusal may be due to a hole that wider data would mend, so it is final only if it persists."""
        assert self.learner.surface is not None
        try:
            with warnings.catch_warnings(action="ignore", category=PesmithWarning):
                options = {**self.goal.options, "start": self.modes.positions, "tolerance": tolerance}
                return spectrum(self.learner.surface, **options)
        except ComputationError as error:
            self.refusals += 1
            if self.refusals >= _REFUSALS or self.left <= 0 or isinstance(error, TooLarge):
                raise ComputationError(f"After {self.learner.calls} points: {error}") from None
        wide = self.modes.geometries(_scatter(self.modes, 1000, self.seed, (1.0, 2.2)))
        count = max(4, round(2 * _GROWTH * len(self.learner)))
        self._add(lambda: wide[design.most_uncertain(self.learner.covariance(wide), count)])
        return None

    def refine(self, probe: Probe, modes: Modes) -> Array:
        """Bring the error bars of another search's levels under this one's goal, and return them."""
        while (outlook := _Outlook(self.learner, modes, probe, self.seed)).std.max() > self.wanted and self.left > 0:
            self._add(partial(outlook.batch, self.wanted, self.left))
        return outlook.std

    def _look(self) -> tuple[Probe, _Outlook, float]:
        """With the largest standard deviation of a level, the baseline's part included."""
        probe = self._probe()
        below: Array = np.zeros(1)
        if self.cheap is not None and self.learner.is_correction:
            known = len(self.cheap.learner)
            below = self.cheap.refine(probe, self.modes)
            if len(self.cheap.learner) > known:
                self.learner.refit(self.cheap.learner.model)
        outlook = _Outlook(self.learner, self.modes, probe, self.seed)
        return probe, outlook, float(np.hypot(outlook.std, below).max())

    def run(self, final: bool = True) -> Spectrum | None:
        """Without `final`, stops as soon as the harmonic densities' error bars are small enough."""
        learner, goal, surprise, shift = self.learner, self.goal, np.inf, np.inf
        self._explore()
        while True:
            if not self._locate():
                self._explore()
                continue
            probe, outlook, std = self._look()
            if final and self.found is None and std < _NEAR * self.wanted and self.left > 0:
                self.found = self._solve(4 * goal.tolerance)
                continue
            self._record(std, shift)
            if not final and (std < self.wanted or self.left <= 0):
                return None
            met = (
                surprise < _SURPRISE
                and shift < 2 * goal.tolerance * WAVENUMBER
                and std * max(1.0, surprise) < self.wanted
            )
            if met or self.left <= 0:
                if (found := self._solve(goal.tolerance / 2)) is None:
                    continue
                # The final wavefunctions may have a resonance that the earlier ones lacked.
                self.found, bar = found, self.width * max(f.std or 0.0 for f in found.fundamentals)
                if (met := met and bar < 1.3 * goal.tolerance) or self.left <= 0:
                    return self._finish(found, met)
                probe, outlook, std = self._look()
            before, known = learner.surface, len(learner)
            share = np.sqrt(1 - _CHEAP_SHARE**2) if learner.is_correction else 1.0
            self._add(partial(outlook.batch, share * self.wanted, self.left))
            assert before is not None and learner.surface is not None
            surprise = learner.surprise(before, known)
            changes = learner.surface.evaluate(probe.positions, False)[0] - before.evaluate(probe.positions, False)[0]
            shift = float(np.abs(probe.weights @ changes).max())

    def _record(self, std: float, shift: float) -> None:
        self.rounds.append(
            Round(self.learner.calls, self.width * std / WAVENUMBER, None if np.isinf(shift) else shift / WAVENUMBER)
        )
        bar = self.rounds[-1].error_bar
        log.info(
            "%s, %d points: error bars up to %.3g cm-1",
            self.learner.level.key,
            self.learner.calls,
            bar,
            extra={"keep": True},
        )

    def _finish(self, found: Spectrum, met: bool) -> Spectrum:
        notes = list(found.notes)
        if not met:
            notes.append(
                f"The budget of {self.goal.budget} points ran out before the tolerance was confirmed: error bars "
                f"are up to {self.rounds[-1].error_bar:.2g} cm-1. Run again with a larger --budget."
            )
        if self.cheap is not None and not self.learner.is_correction:
            notes.append("The baseline did not lower the errors, so it was not used.")
        return replace(found, notes=tuple(notes), converged=found.converged and met)


def learn_spectrum(target: Learner, cheap: Learner | None, start: Array, goal: Goal) -> LearnedSpectrum:
    """A `cheap` level is learned first, and `target` then as a correction to it."""
    below = None
    if cheap is not None:
        below = _Search(cheap, start, replace(goal, tolerance=_CHEAP_SHARE * goal.tolerance, budget=20 * goal.budget))
        below.run(final=False)
    search = _Search(target, start, goal, below)
    found = search.run()
    assert found is not None and target.model is not None
    return LearnedSpectrum(
        **vars(replace(found, single_points=target.calls)),
        surface=target.model,
        rounds=tuple(search.rounds),
        level=target.level.key,
        goal=goal.tolerance,
        baseline_points=len(cheap or ()),
        computed=target.labeller.tally(target.level).computed,
    )
