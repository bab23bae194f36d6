"""ORCA's outputs: every geometry, with its final energy.

Of a scan or of several jobs, ASE gives one frame: the last geometry, with the first gradient.
"""

import re
import warnings

import numpy as np

from pesmith.errors import DataError, PesmithWarning
from pesmith.formats.log_points import FINAL, Log, Point, events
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
    "exchange functional": r"Exchange Functional +Exchange +\.+ +(\S+)",
    "correlation functional": r"Correlation Functional +Correlation +\.+ +(\S+)",
    "number of basis functions": r"Basis Dimension +Dim +\.+ +(\d+)",
    "charge": _PATTERNS["charge"],
    "multiplicity": r"Multiplicity +Mult +\.+ +(\d+)",
}
_OTHER_LEVEL = 1e-5  # hartree


def _points(text: str, finished: bool) -> tuple[list[Point], bool]:
    """With whether a geometry has energies at two levels. The later is kept."""
    points: list[Point] = []
    charge, origin, mixed, closing = 0, np.zeros(3), False, []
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
            if abs(point.energies.get(FINAL, energy := float(found[1])) - energy) > _OTHER_LEVEL:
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
    if not finished and len(points) > 1 and points[-2].gradients and not points[-1].gradients:
        points[-1].failed = True
    # An optimisation closes with an energy alone, a hair from its last step, which would keep a fit from using forces.
    return [point for i, point in enumerate(points) if point.gradients or i not in closing], mixed


def read(text: str, name: str) -> Log | None:
    """None for any other file."""
    if BANNER not in text[:100_000]:
        return None
    finished = "ORCA TERMINATED NORMALLY" in text.rpartition(BANNER)[2]
    points, mixed = _points(text, finished)
    if finished and not any(point.energies for point in points):
        return None
    stated = {setting: values for setting, mark in _THEORY.items() if (values := re.findall(mark, text))}
    if len(points) > 1 and (mixed or any(len(set(values)) > 1 for values in stated.values())):
        raise DataError("Its jobs are at several levels of theory. Use one level of theory in each file.")
    if mixed:
        warnings.warn(f"{name}: its jobs give several energies, and the last was taken.", PesmithWarning, stacklevel=2)
    return Log(points, {setting: values[-1] for setting, values in stated.items()}, not finished)
