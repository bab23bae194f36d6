"""ORCA's outputs: every geometry, with its final energy.

Of a scan or of several jobs, ASE gives one frame: the last geometry, with the first gradient.
"""

import re
import warnings

import numpy as np

from pesmith.errors import DataError, PesmithWarning
from pesmith.formats.contents import difference
from pesmith.formats.log_points import FINAL, OTHER_LEVEL, Log, Point, events
from pesmith.molecule.dataset import atomic_number

BANNER = "* O   R   C   A *"
_MP2_GRADIENT = r"The final MP2 gradient\n((?: *\d+:.*\n)+)\s"
_VECTOR = r",? *(-?\d+\.\d+)" * 3
_PATTERNS = {
    "geometry": r"CARTESIAN COORDINATES \(ANGSTROEM\)\n-+\n((?: *\S.*\n)+)\n",
    "charge": r"Total Charge +Charge +\.+ +(-?\d+)",
    "energy": r"FINAL SINGLE POINT ENERGY +(-?\d+\.\d+)(.*)\n",
    "gradient": r"CARTESIAN GRADIENT(?: \(NUMERICAL\))?\n-+\n+((?: *\d+ +\S+ +:.*\n)+)\n",
    "converged": "FINAL ENERGY EVALUATION AT THE STATIONARY POINT",
    "origin": rf"(?:origin for moment calculation is .*= \(|Position of electric origin +\.+){_VECTOR}",
    "dipole": rf"Total Dipole Moment +:{_VECTOR}",
}
_THEORY = {
    "number of basis functions": r"Basis Dimension +Dim +\.+ +(\d+)",
    "charge": _PATTERNS["charge"],
    "multiplicity": r"Multiplicity +Mult +\.+ +(\d+)",
    "functional": r"(?:Functional +(?:Exchange|Correlation|name)|Fraction HF Exchange +ScalHFX) +\.+ +(\S+)",
    "correlated method": r"\n(?:E\()?(MP2(?= TOTAL ENERGY)|MP3(?=\))|CCSD(?:\(T\))?(?=\)))",
}
_END = "ORCA TERMINATED NORMALLY"


def _theory(job: str) -> dict[str, str]:
    """Nothing, if the job printed no settings."""
    stated = {name: " + ".join(dict.fromkeys(re.findall(mark, job))) for name, mark in _THEORY.items()}
    return {name: value or "none" for name, value in stated.items()} if stated["number of basis functions"] else {}


def _extend(points: list[Point], text: str) -> bool:
    """Add one run of the program. Returns whether a geometry had energies at two levels; the later is kept."""
    charge, origin, mixed, closing, known, finished = 0, np.zeros(3), False, [], len(points), _END in text
    # MP2's own table is not known to hold the gradient of a dispersion correction.
    patterns = _PATTERNS | ({} if "Dispersion correction" in text else {"MP2 gradient": _MP2_GRADIENT})
    for kind, found in events(text, patterns.items()):
        if kind == "geometry":
            rows = [line.split() for line in found[1].splitlines()]
            positions = np.array([row[1:4] for row in rows], dtype=float)
            if not (points and points[-1].is_at(positions)):
                points.append(Point([atomic_number(re.sub(r"\W.*", "", row[0])) for row in rows], positions))
            points[-1].failed |= not (finished and points[-1].energies)  # until its energy comes
        if not points:
            continue
        point = points[-1]
        if kind == "energy":
            if abs(point.energies.get(FINAL, energy := float(found[1])) - energy) > OTHER_LEVEL:
                point.gradients, mixed = {}, True
            point.energies[FINAL], point.failed = energy, bool(re.search("not.*converged", found[2]))
        elif kind in ("gradient", "MP2 gradient"):  # any after the first are of other states
            table = np.array([line.split()[-3:] for line in found[1].splitlines()], dtype=float)
            point.gradients.setdefault(FINAL, table)
        elif kind == "converged" and point.gradients:
            closing.append(len(points))
        elif kind == "charge":
            charge = int(found[1])
        elif kind == "origin":
            origin = np.array(found.groups(), dtype=float)
        elif kind == "dipole":
            point.dipoles[FINAL] = np.array(found.groups(), dtype=float) + charge * origin
    if not finished and len(points) > known + 1 and points[-2].gradients and not points[-1].gradients:
        points[-1].failed = True
    # An optimisation closes with an energy alone, a hair from its last step, which would keep a fit from using forces.
    points[:] = [point for i, point in enumerate(points) if point.gradients or i not in closing]
    return mixed


def read(text: str, name: str) -> Log | None:
    """None for any other file."""
    if BANNER not in text[:100_000]:
        return None
    runs = text.split(BANNER)[1:]
    points: list[Point] = []
    mixed = sum(_extend(points, run) for run in runs)
    if _END in text and not any(point.energies for point in points):
        return None
    jobs = [job for run in runs for job in re.split(r"\$ +JOB NUMBER", run) if "FINAL SINGLE POINT ENERGY" in job]
    theories = [theory for theory in map(_theory, jobs) if theory] or [{}]
    if len(points) > 1 and (mixed or any(difference(theory, theories[0]) for theory in theories)):
        raise DataError("Its jobs are at several levels of theory. Use one level of theory in each file.")
    if mixed:
        warnings.warn(f"{name}: its jobs give several energies, and the last was taken.", PesmithWarning, stacklevel=2)
    return Log(points, theories[-1], not all(_END in run for run in runs))
