"""The outputs of NWChem and Psi4: every geometry, with its energies and gradient.

ASE and cclib fail on most outputs of their present versions, and give MP2's energy for NWChem's CCSD(T).
"""

import re
from dataclasses import dataclass

import numpy as np

from pesmith import units
from pesmith.errors import DataError
from pesmith.formats.log_points import SAME, SEVERAL_SCF, UNFINISHED, Log, Point, events
from pesmith.molecule.dataset import atomic_number

_VALUE = r"[ \t=:]+(-\d+\.\d{6,})"
_ROWS = r"[ \t-]+\n((?:[ \t]*\S.*\n)+)"  # under a rule, up to a blank line
_VARIANTS = re.compile(r"SCS|SOS|VDW|\+T\(|\[T\]|REF|^SCF$")  # printed beside the energy that was asked for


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


def _points(text: str, program: _Program) -> list[Point]:
    patterns = [(kind, getattr(program, kind)) for kind in ("geometry", "scf", "gradient", "dipole", "failure")]
    patterns += [("correlated", pattern) for pattern in program.correlated]
    searching, (element, x) = re.search(program.searching, text), program.columns
    points: list[Point] = []
    method, just_printed, displaced = "", False, False
    for kind, found in events(text, patterns):
        if kind == "geometry":
            rows = [line.split() for line in found[2].splitlines()]
            unit = units.length({"angstroms": "Å", "a.u.": "bohr"}.get(found[1], found[1]))
            positions = np.array([row[x : x + 3] for row in rows], dtype=float) * unit
            if not (points and points[-1].is_at(positions)):
                points.append(Point([atomic_number(row[element]) for row in rows], positions))
            just_printed, displaced = True, False
        if not points:
            continue
        point = points[-1]
        point.ends_in_gradient &= kind not in ("scf", "correlated")
        if kind == "scf" and not displaced:
            displaced = abs(point.energies.setdefault("SCF", float(found[1])) - float(found[1])) > SAME
            if displaced and (just_printed or not searching):
                raise DataError(SEVERAL_SCF)
            method, just_printed = method if displaced else "SCF", False
        elif kind == "gradient":
            table = np.array([line.split()[1 + element :] for line in found[1].splitlines()], dtype=float)
            # NWChem prints the geometry with it, which tells a numerical gradient from one on the way to a Hessian.
            if table.shape == point.positions.shape or point.is_at(table[:, :3] * units.length("bohr")):
                point.gradients[method], point.ends_in_gradient = table[:, -3:], True
        elif kind == "failure":
            point.failed = True
        elif kind == "correlated" and not displaced and not _VARIANTS.search(found[1]):
            method, energy = found[1], float(found[2])
            if abs(point.energies.pop(method, energy) - energy) > SAME:  # run again with other settings
                point.gradients.pop(method, None)
            point.energies[method] = energy
        elif kind == "dipole" and not displaced:
            point.dipoles["SCF"] = np.array(found.groups(), dtype=float)
    return points


def read(text: str) -> Log | None:
    """None for any other file."""
    if (program := next((p for p in _PROGRAMS if re.search(p.banner, text[:100_000])), None)) is None:
        return None
    text = re.sub(program.guess, "", text)
    points, cause = [point for point in _points(text, program) if point.energies or point.failed], UNFINISHED
    if program.end in text and not points:  # such as a plane-wave calculation
        return None
    # A job that was stopped may have been on its way to a higher level.
    if program.end not in text and points and not (points[-1].failed or points[-1].ends_in_gradient):
        if not any(point.failed for point in points):
            cause = f"It lacks the line {program.end!r}, so the job may not have finished.{program.advice}"
        points[-1].failed = True
    return Log(points, cause=cause)
