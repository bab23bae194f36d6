"""What the readers of quantum-chemistry outputs share: a geometry's results by method, and the frames made of them."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pesmith import units
from pesmith.arrays import Array
from pesmith.errors import DataError, PesmithWarning
from pesmith.formats.contents import Contents, common_size, gather, select

UNFINISHED = "A calculation in it did not converge or did not finish."
SEVERAL_SCF = "It has several SCF energies for one geometry. Use one level of theory in each job."
HIGHEST = "highest method"  # the setting of a level of theory
FINAL = "final"  # for a method that is not known
LEVELS = ("scf", "mp", "cc")
SAME = 1e-8  # hartree
OTHER_LEVEL = 1e-5  # hartree; more than convergence leaves between two runs at one geometry


@dataclass
class Point:
    """One geometry. Its results are in atomic units, by method, in the order in which they were last printed."""

    numbers: list[int]
    positions: Array
    energies: dict[str, float] = field(default_factory=dict)
    gradients: dict[str, Array] = field(default_factory=dict)
    dipoles: dict[str, Array] = field(default_factory=dict)
    failed: bool = False
    ends_in_gradient: bool = False

    def is_at(self, positions: Array) -> bool:
        return self.positions.shape == positions.shape and np.allclose(self.positions, positions, rtol=0, atol=2e-6)

    def record(self, method: str) -> dict[str, object]:
        """In eV and Å, with the forces and dipole of `method`."""
        hartree, bohr = units.energy("hartree"), units.length("bohr")
        record: dict[str, object] = {_level(m): e * hartree for m, e in self.energies.items() if _level(m) in LEVELS}
        record["energy"] = self.energies.get(method, np.nan) * hartree
        if method in self.gradients:
            record["forces"] = -self.gradients[method] * hartree / bohr
        if method in self.dipoles:
            record["dipole"] = self.dipoles[method] * bohr
        return record


@dataclass(frozen=True)
class Log:
    """`cause` is why any of the `points` failed. `stopped` marks a job that did not finish, even if none did."""

    points: list[Point]
    theory: dict[str, str] = field(default_factory=dict)
    stopped: bool = False
    cause: str = UNFINISHED


def events(text: str, patterns: Iterable[tuple[str, str]]) -> list[tuple[str, re.Match[str]]]:
    """Every match with its pattern's name, in the order of the text."""
    found = [(kind, match) for kind, pattern in patterns for match in re.finditer(pattern, text, re.MULTILINE)]
    return sorted(found, key=lambda event: event[1].start())


def _level(method: str) -> str:
    return "scf" if method == "SCF" else "mp" if "MP" in method else "cc" if "CC" in method else "other"


def highest(points: list[Point]) -> str:
    """Programs work upwards, so of two correlated methods it is the later, unless that is only MP."""
    methods = [method for point in points for method in point.energies]
    return max(reversed(methods), key=lambda method: {"scf": 0, "mp": 1}.get(_level(method), 2))


def contents(log: Log, keep: slice, name: str) -> Contents:
    """ "energy" is that of the highest method, to which the forces belong."""
    points, cause = log.points, log.cause
    if not (sound := [point for point in points if not point.failed]):
        raise DataError(f"{cause} Run it again, or leave this file out.")
    if lost := len(points) - len(sound):
        warnings.warn(f"{name}: left out {lost} of its {len(points)} geometries. {cause}", PesmithWarning, stacklevel=2)
    elif log.stopped:
        warnings.warn(
            f"{name}: a job in it did not finish, so geometries may be missing.", PesmithWarning, stacklevel=2
        )
    method, frames = highest(sound), select(len(sound), keep)
    sound = [sound[frame] for frame in frames]
    common_size([len(point.numbers) for point in sound], frames)
    return Contents(
        frames,
        np.array([point.numbers for point in sound], dtype=np.intp),
        np.array([point.positions for point in sound]),
        gather([point.record(method) for point in sound]),
        "eV",
        "Å",
        binding=True,
        lower_levels=tuple(level for level in LEVELS if level != _level(method)),
        theory=log.theory | ({} if method == FINAL else {HIGHEST: method}),
    )
