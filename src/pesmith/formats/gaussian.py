"""Gaussian's outputs: every geometry of every job, in the axes of the input.

ASE stops after the first job, gives dipoles in other axes than the geometry, and takes a killed job's last energy.
"""

import re
import warnings

import numpy as np
from ase.units import Bohr, Debye

from pesmith.arrays import Array
from pesmith.errors import DataError, PesmithWarning
from pesmith.formats.contents import difference
from pesmith.formats.log_points import HIGHEST, OTHER_LEVEL, SAME, SEVERAL_SCF, Log, Point, events, highest
from pesmith.formats.text import number

_BANNER = r"Entering Gaussian System|This is part of the Gaussian\(R\)"
END = "Normal termination of Gaussian"
_VALUE = r" *(-?\d+\.\d+(?:[DE][-+]\d\d)?)"
_ROWS = r" -+\n((?: +-?\d.*\n)+) -+\n"
_METHODS = {
    "MP2": r"(?:EUMP2 ?|E\(MP2\))=",
    "MP3": "EUMP3=",
    "MP4": r"UMP4\(\w+\)=",
    "MP5": r" MP5 =",
    "double hybrid": r" E2\(\S+\) =.* E\(\S+\) =",
    "CC": r"E\(C(?:ORR|orr)\)=",  # at each iteration, of QCISD too
    "CI": r"E\(CI\)=",
    "CC(T)": r"\n (?:CCSD|QCISD|BD)\(TQ?\)=",
    "excited state": r"Total Energy, E\(\S+\) =",
}
_PATTERNS = {
    "geometry": rf"(Input|Z-Matrix|Standard) orientation:.*\n.*\n.*\n.*\n{_ROWS}",
    "SCF": rf"SCF Done: +E\(\S+\) ={_VALUE}",
    "unconverged": "Convergence criterion not met",
    "unstable": "wavefunction has an .* instability",
    "gradient": rf"Forces \(Hartrees/Bohr\)\n.*\n{_ROWS}",
    "density": r"Population analysis using the (\S+)",
    "dipole": rf"Dipole moment \(field-independent basis, Debye\):\n +X={_VALUE} +Y={_VALUE} +Z={_VALUE}",
    "relaxed dipole": rf"\n Dipole +={_VALUE * 3}",
    **{method: mark + _VALUE for method, mark in _METHODS.items()},
}
_THEORY = {
    "SCF method": r"SCF Done: +E\([RU]O?(\S+)\)",
    "number of basis functions": r"(\d+) basis functions,",
    "charge": r"Charge = *(-?\d+) Multiplicity",
    "multiplicity": r"Multiplicity = *(\d+)",
}
_FEWEST_STEPS = 3  # of a numerical derivative, whose geometries are not printed


def _turned(dipole: Array, standard: Array, positions: Array, charge: int) -> Array:
    """From the axes and origin of the `standard` orientation to those of the `positions`; in e bohr."""
    from scipy.linalg import orthogonal_procrustes

    there, here = standard.mean(axis=0), positions.mean(axis=0)
    rotation = orthogonal_procrustes(standard - there, positions - here)[0]
    return dipole @ rotation + charge * (here - there @ rotation) / Bohr


def _points(text: str) -> list[Point]:
    charge = int(found[1]) if (found := re.search(_THEORY["charge"], text)) else 0
    points: list[Point] = []
    method = density = previous = ""
    has_input = unconverged = replaceable = False
    steps = [0]  # the further SCF energies after each printed geometry
    for kind, found in events(text, _PATTERNS.items()):
        if kind == "geometry":
            # Dummy atoms are -1, and the vectors of a cell -2.
            rows = [row for row in map(str.split, found[2].splitlines()) if not {"-1", "-2"} & set(row[:2])]
            axes = np.array([row[-3:] for row in rows], dtype=float)
            if found[1] != "Standard" or previous != "geometry":
                if not (points and points[-1].is_at(axes)):
                    points.append(Point([int(row[1]) for row in rows], axes))
                has_input, replaceable = found[1] != "Standard", True
                steps.append(0)
        previous = kind
        if points and kind == "SCF" and not replaceable:
            steps[-1] += bool(steps[-1] or abs(number(found[1]) - points[-1].energies["SCF"]) > SAME)
        if not points or steps[-1]:
            continue
        point = points[-1]
        if kind in ("unconverged", "unstable"):
            unconverged, replaceable = kind == "unconverged", replaceable or kind == "unstable"
        elif kind == "SCF" or kind in _METHODS:
            if kind == "SCF":  # SCF=XQC tries again
                point.failed, replaceable, unconverged = unconverged, unconverged, False
            method, point.ends_in_gradient = kind, False
            point.energies.pop(method, None)
            point.energies[method] = number(found[1])
        elif kind == "gradient":
            point.ends_in_gradient = True
            if has_input:
                point.gradients[method] = -np.array([row.split()[-3:] for row in found[1].splitlines()], dtype=float)
        elif kind == "density":
            density = "SCF" if found[1] == "SCF" else method
        elif kind in ("dipole", "relaxed dipole"):
            owner, unit = (density, Debye / Bohr) if kind == "dipole" else (method, 1.0)
            dipole = unit * np.array([number(value) for value in found.groups()])
            point.dipoles[owner] = _turned(dipole, axes, point.positions, charge)
    if any(0 < count < _FEWEST_STEPS for count in steps[: None if END in text else -1]):
        raise DataError(SEVERAL_SCF)
    return points


def _job(text: str) -> Log:
    points, stopped = _points(text), END not in text and bool(re.search("orientation:|Link1:", text))
    if points and stopped and not points[-1].ends_in_gradient:
        points[-1].failed = True  # it may have been on its way to a higher level
    points = [point for point in points if point.energies or point.failed]
    if not (sound := [point for point in points if not point.failed]):
        return Log(points, stopped=stopped)
    theory = {name: found[1] for name, mark in _THEORY.items() if (found := re.search(mark, text))}
    return Log(points, theory | {HIGHEST: highest(sound)}, stopped)


def _agree(first: Point, second: Point) -> bool:
    return all(abs(energy - second.energies.get(m, energy)) < OTHER_LEVEL for m, energy in first.energies.items())


def _at_one_level(jobs: list[Log], theory: dict[str, str]) -> tuple[list[Point], int]:
    """The points at that level, and how many jobs are at others. Frequencies repeat a job's last point."""
    points: list[Point] = []
    others, last, kept = 0, None, True
    for job in (job for job in jobs if job.points):
        first = job.points[0]
        repeated = last if last is not None and not last.failed and last.is_at(first.positions) else None
        if not job.theory:
            points += job.points[repeated is not None :]
            continue
        kept = not difference(job.theory, theory) and (repeated is None or (kept and _agree(repeated, first)))
        others, last = others + (not kept), job.points[-1]
        if kept and repeated is not None:
            repeated.gradients |= first.gradients
            repeated.dipoles |= first.dipoles
            last = last if len(job.points) > 1 else repeated
        if kept:
            points += job.points[repeated is not None :]
    return points, others


def read(text: str, name: str) -> Log | None:
    """None for any other file, and for methods without an SCF energy."""
    if not re.search(_BANNER, text[:100_000]) or "Lengths of translation vectors" in text:
        return None
    if found := re.search("Counterpoise corrected energy|ONIOM: extrapolated energy|After PCM corrections", text):
        raise DataError(f"Its energy is pieced from several calculations ('{found[0]}'). Save it as extended XYZ.")
    jobs = [_job(part) for part in re.split(rf"(?<={END})|(?= Entering Gaussian System)", text)]
    theory = next((job.theory for job in jobs if job.theory), {})
    points, others = _at_one_level(jobs, theory)
    if not points and END in text:
        return None
    if others:
        message = f"{name}: left out {others} of its jobs, which are at another level of theory than the first."
        warnings.warn(message, PesmithWarning, stacklevel=2)
    if any(point.ends_in_gradient and not point.gradients for point in points):
        message = f"{name}: left out forces whose axes Gaussian did not print. It prints them with NoSymm."
        warnings.warn(message, PesmithWarning, stacklevel=2)
    return Log(points, theory, any(job.stopped for job in jobs))
