"""ORCA's outputs: every geometry, with its final energy.

Of a scan or of several jobs, ASE gives one frame: the last geometry, with the first gradient.
"""

import re

import numpy as np

from pesmith.errors import DataError
from pesmith.formats.log_points import UNFINISHED, Point, events
from pesmith.molecule.dataset import atomic_number

_VECTOR = r",? *(-?\d+\.\d+)" * 3
_PATTERNS = {
    "geometry": r"CARTESIAN COORDINATES \(ANGSTROEM\)\n-+\n((?: *\S.*\n)+)\n",
    "charge": r"Total Charge +Charge +\.+ +(-?\d+)",
    "energy": r"FINAL SINGLE POINT ENERGY +(-?\d+\.\d+)(.*)\n",
    "gradient": r"CARTESIAN GRADIENT(?: \(NUMERICAL\))?\n-+\n+((?: *\d+ +\S+ +:.*\n)+)\n",
    "origin": rf"(?:origin for moment calculation is .*= \(|Position of electric origin +\.+){_VECTOR}",
    "dipole": rf"Total Dipole Moment +:{_VECTOR}",
}
_FINAL = "final"  # with correlation and dispersion, whatever the method
_OTHER_LEVEL = 1e-5  # hartree


def read(text: str) -> tuple[list[Point], str] | None:
    """The points, and why any of them failed. None for any other file."""
    if "* O   R   C   A *" not in text[:100_000]:
        return None
    points: list[Point] = []
    finished = "ORCA TERMINATED NORMALLY" in text
    charge, origin, mixed = 0, np.zeros(3), False
    for kind, found in events(text, _PATTERNS.items()):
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
            if abs(point.energies.get(_FINAL, energy := float(found[1])) - energy) > _OTHER_LEVEL:
                point.gradients, mixed = {}, True
            point.energies[_FINAL], point.failed = energy, bool(re.search("not.*converged", found[2]))
        elif kind == "gradient":  # any after the first are of other states
            table = np.array([line.split()[-3:] for line in found[1].splitlines()], dtype=float)
            point.gradients.setdefault(_FINAL, table)
        elif kind == "charge":
            charge = int(found[1])
        elif kind == "origin":
            origin = np.array(found.groups(), dtype=float)
        elif kind == "dipole":
            point.dipoles[_FINAL] = np.array(found.groups(), dtype=float) + charge * origin
    if mixed and len(points) > 1:
        raise DataError("It has several final energies for one geometry. Use one level of theory in each file.")
    if finished and not any(point.energies for point in points):
        return None
    return points, UNFINISHED
