"""The outputs of NWChem and Psi4: every geometry, with its energies and gradient.

ASE and cclib fail on most outputs of their present versions, and give MP2's energy for NWChem's CCSD(T).
"""

import re
import warnings
from dataclasses import dataclass, field

import numpy as np

from pesmith import units
from pesmith.arrays import Array
from pesmith.errors import DataError, PesmithWarning
from pesmith.formats.contents import Contents, common_size, gather, select
from pesmith.molecule.dataset import atomic_number

_VALUE = r"[ \t=:]+(-\d+\.\d{6,})"
_ROWS = r"[ \t-]+\n((?:[ \t]*\S.*\n)+)"  # under a rule, up to a blank line
_VARIANTS = re.compile(r"SCS|SOS|VDW|\+T\(|\[T\]|REF|^SCF$")  # printed beside the energy that was asked for
_LEVELS = ("scf", "mp", "cc")
_SAME = 1e-8  # hartree


@dataclass(frozen=True)
class _Program:
    """Patterns. A `geometry` gives its unit and rows, and each of `correlated` a method's name and its energy.

    `searching` marks a job that also computes energies at geometries which it does not print, and `guess` is a
    preparatory calculation. `advice` is for a finished job that lacks its `end`.
    """

    banner: str
    geometry: str
    columns: tuple[int, int]  # of the element and of x
    scf: str
    correlated: tuple[str, ...]
    gradient: str
    failure: str
    end: str
    dipole: str = "(?!)"
    searching: str = "(?!)"
    guess: str = "(?!)"
    advice: str = ""


_PROGRAMS = (
    _Program(
        banner="Northwest Computational Chemistry Package",
        geometry=rf'Geometry "geometry" ->.*\n.*\n\s*Output coordinates in (\S+) .*\n\s*No\..*\n{_ROWS}',
        columns=(1, 3),
        scf=rf"Total (?:SCF|DFT) energy{_VALUE}",
        correlated=(
            rf"Total (?!DFT )(\S+) energy{_VALUE}",
            rf"^ (\S+) total energy / hartree{_VALUE}",
            rf"(Excited state) energy{_VALUE}",
        ),
        gradient=r"ENERGY GRADIENTS\s+atom +coordinates.*\n.*\n((?:[ \t]*\d.*\n)+)",
        failure=r"energy failed|maximum iterations exceeded|Calculation failed to converge",
        end="Total times  cpu:",
        dipole=r" 1   1 0 0 +(\S+).*\n +1   0 1 0 +(\S+).*\n +1   0 0 1 +(\S+)",
        searching=r"NWChem Geometry Optimization|NWChem (?:Finite-difference|Numerical)",
    ),
    _Program(
        banner=r"Psi4: An Open-Source Ab Initio|\*\*\* tstart\(\) called on",  # a script may print only the second
        geometry=rf"Geometry \(in (\w+)\).*\n\s*Center.*\n{_ROWS}",
        columns=(0, 1),
        scf=rf"@(?:\w+-)?C?(?:R|U|RO)(?:HF|KS) Final Energy{_VALUE}",
        correlated=(
            rf"\* (\S+) total energy{_VALUE}",
            rf"^\t(?:DF-|CD-)?(\S+) Total Energy \(a\.u\.\){_VALUE}",
            rf"DF-(MP2) Energies <=.*\n(?:.*\n){{1,8}}?\s*Total Energy{_VALUE}",
            rf"Total (CI|MCSCF) energy{_VALUE}",
            rf"@Final (double-hybrid) DFT total energy{_VALUE}",
        ),
        gradient=rf"-Total [Gg]radient:\n.*\n{_ROWS}",
        failure=r"did not converge|Failed to converge|Wave function not converged|Psi4 encountered an error",
        end="Psi4 exiting successfully",
        guess=r"(?s)// +Guess SCF, .*?(?:Final Energy|\Z)",
        advice=" A Python script prints that line only if it ends with psi4.extras.exit_printing(success=True). "
        "If you know that the job finished, add the line yourself.",
    ),
)


@dataclass
class _Point:
    """One geometry. Its results are in atomic units, by method, in the order in which they were last printed."""

    numbers: list[int]
    positions: Array
    energies: dict[str, float] = field(default_factory=dict)
    gradients: dict[str, Array] = field(default_factory=dict)
    dipole: list[float] | None = None
    failed: bool = False
    ends_in_gradient: bool = False


def _level(method: str) -> str:
    return "scf" if method == "SCF" else "mp" if "MP" in method else "cc" if "CC" in method else "other"


def _highest(methods: list[str]) -> str:
    """Programs work upwards, so of two correlated methods it is the later, unless that is only MP."""
    return max(reversed(methods), key=lambda method: {"scf": 0, "mp": 1}.get(_level(method), 2))


def _points(text: str, program: _Program) -> list[_Point]:
    patterns = [(kind, getattr(program, kind)) for kind in ("geometry", "scf", "gradient", "dipole", "failure")]
    patterns += [("correlated", pattern) for pattern in program.correlated]
    events = [(kind, found) for kind, pattern in patterns for found in re.finditer(pattern, text, re.MULTILINE)]
    searching, (element, x) = re.search(program.searching, text), program.columns
    points: list[_Point] = []
    method, just_printed, displaced = "", False, False
    for kind, found in sorted(events, key=lambda event: event[1].start()):
        if kind == "geometry":
            rows = [line.split() for line in found[2].splitlines()]
            unit = units.length({"angstroms": "Å", "a.u.": "bohr"}.get(found[1], found[1]))
            positions = np.array([row[x : x + 3] for row in rows], dtype=float) * unit
            if not (points and _same_place(points[-1], positions)):
                points.append(_Point([atomic_number(row[element]) for row in rows], positions))
            just_printed, displaced = True, False
        if not points:
            continue
        point = points[-1]
        point.ends_in_gradient &= kind not in ("scf", "correlated")
        if kind == "scf" and not displaced:
            displaced = abs(point.energies.setdefault("SCF", float(found[1])) - float(found[1])) > _SAME
            if displaced and (just_printed or not searching):
                raise DataError("It has several SCF energies for one geometry. Use one level of theory in each job.")
            method, just_printed = method if displaced else "SCF", False
        elif kind == "gradient":
            table = np.array([line.split()[1 + element :] for line in found[1].splitlines()], dtype=float)
            # NWChem prints the geometry with it, which tells a numerical gradient from one on the way to a Hessian.
            if table.shape == point.positions.shape or _same_place(point, table[:, :3] * units.length("bohr")):
                point.gradients[method], point.ends_in_gradient = table[:, -3:], True
        elif kind == "failure":
            point.failed = True
        elif kind == "correlated" and not displaced and not _VARIANTS.search(found[1]):
            method, energy = found[1], float(found[2])
            if abs(point.energies.pop(method, energy) - energy) > _SAME:  # run again with other settings
                point.gradients.pop(method, None)
            point.energies[method] = energy
        elif kind == "dipole" and not displaced:
            point.dipole = list(map(float, found.groups()))
    return points


def _same_place(point: _Point, positions: Array) -> bool:
    return point.positions.shape == positions.shape and np.allclose(point.positions, positions, rtol=0, atol=2e-6)


def _record(point: _Point, highest: str) -> dict[str, object]:
    hartree, bohr = units.energy("hartree"), units.length("bohr")
    record: dict[str, object] = {_level(m): e * hartree for m, e in point.energies.items() if _level(m) in _LEVELS}
    record["energy"] = point.energies.get(highest, np.nan) * hartree
    if highest in point.gradients:
        record["forces"] = -point.gradients[highest] * hartree / bohr
    if highest == "SCF" and point.dipole:
        record["dipole"] = np.multiply(point.dipole, bohr)
    return record


def parse(text: str, keep: slice, name: str) -> Contents | None:
    """None for any other file. "energy" is that of the highest method, to which the forces belong."""
    if (program := next((p for p in _PROGRAMS if re.search(p.banner, text[:100_000])), None)) is None:
        return None
    text = re.sub(program.guess, "", text)
    try:
        points = [point for point in _points(text, program) if point.energies or point.failed]
    except DataError:
        raise
    except (ValueError, IndexError):
        raise DataError("A table of coordinates or gradients in it is cut off or damaged.") from None
    if program.end in text and not points:  # such as a plane-wave calculation
        return None
    # A job that was stopped may have been on its way to a higher level.
    cause = "A calculation in it did not converge or did not finish."
    if program.end not in text and points and not (points[-1].failed or points[-1].ends_in_gradient):
        if not any(point.failed for point in points):
            cause = f"It lacks the line {program.end!r}, so the job may not have finished.{program.advice}"
        points[-1].failed = True
    if not (sound := [point for point in points if not point.failed]):
        raise DataError(f"{cause} Run it again, or leave this file out.")
    if lost := len(points) - len(sound):
        warnings.warn(f"{name}: left out {lost} of its {len(points)} geometries. {cause}", PesmithWarning, stacklevel=2)
    highest = _highest([method for point in sound for method in point.energies])
    frames = select(len(sound), keep)
    sound = [sound[frame] for frame in frames]
    common_size([len(point.numbers) for point in sound], frames)
    return Contents(
        frames,
        np.array([point.numbers for point in sound], dtype=np.intp),
        np.array([point.positions for point in sound]),
        gather([_record(point, highest) for point in sound]),
        "eV",
        "Å",
        binding=True,
        lower_levels=tuple(level for level in _LEVELS if level != _level(highest)),
    )
