"""A spectrum together with the calculations that led to it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pesmith.surface.learned import LearnedSurface
from pesmith.vibration.result import Spectrum


@dataclass(frozen=True)
class Round:
    """After so many `points`: the largest `error_bar` of a level, and how far the last batch moved one, in cm-1."""

    points: int
    error_bar: float
    shift: float | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedSpectrum(Spectrum):
    """`single_points` counts the calls of `level`, whether made now or found in the run folder.

    `model` is where `surface` was saved.
    """

    surface: LearnedSurface
    rounds: tuple[Round, ...]
    level: str
    goal: float
    baseline_points: int = 0
    computed: int = 0
    model: Path | None = None

    def summary(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("level", "baseline_points", "computed")}
        own["model"] = self.model and str(self.model)
        return {**super().summary(), **own, "tolerance": self.goal, "rounds": [asdict(step) for step in self.rounds]}
