"""MidasCpp operator files (.mop): polynomial potentials in normal coordinates, in hartree and atomic units.

Both layouts are read, and the current one is written. A line that is not understood is refused, never skipped.
"""

import re
from collections.abc import Iterator

import numpy as np

from pesmith import units
from pesmith.arrays import Array
from pesmith.errors import DataError
from pesmith.files import PathLike, write_text
from pesmith.formats.text import naming, read_text
from pesmith.vibration.operators import HIGHEST_POWER, MOST_COUPLED, ForceField, Operator
from pesmith.vibration.result import Spectrum

_HARTREE = units.energy("hartree") / units.energy("cm-1")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
_FACTOR = re.compile(r"\(?Q(?:\^(\d{1,3}))?\)?\(([^()]+)\)", re.IGNORECASE)
_OPENINGS = ("#0midasoperator", "#0midasmopinput")
_SECTIONS = ("#1modenames", "#1scalefactors", "#1frequencies", "#1constants", "#1operatorterms")

Line = tuple[int, str]
Term = tuple[Line, float, list[int]]  # the coefficient, and each mode as often as its power


def read_mop(path: PathLike) -> ForceField:
    """The force field, with its modes by rising frequency and scaled by the frequencies of their own q² terms."""
    text = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), read_text(path))
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    with naming(path):
        if not lines:
            raise DataError("It is empty.")
        return _force_field(*(_current if _keyword(lines[0]) in _OPENINGS else _older)(lines))


def write_mop(path: PathLike, field: ForceField, *comments: str) -> None:
    """Modes are named Q0, Q1, ... The kinetic energy is left to the program that reads the file."""
    potential = field.potential
    order = np.lexsort((*potential.factors.T, *(potential.factors.T > 0), np.count_nonzero(potential.factors, axis=1)))
    terms = (
        f"{c / _HARTREE: .16e} " + " ".join(f"Q^{powers[k]}(Q{k})" for k in np.flatnonzero(powers))
        for c, powers in zip(potential.coefficients[order], potential.factors[order], strict=True)
    )
    lines = [
        "#0 MidasOperator",
        *(f"// {line}" for comment in comments for line in comment.splitlines()),
        "#1 ModeNames",
        " ".join(f"Q{k}" for k in range(potential.modes)),
        "#1 ScaleFactors",
        " ".join(f"{scale:.16e}" for scale in np.sqrt(field.frequencies / _HARTREE)),
        "#1 OperatorTerms",
        *terms,
        "#0 MidasOperatorEnd",
    ]
    write_text(path, "\n".join(lines) + "\n")


def export_mop(path: PathLike, spectrum: Spectrum) -> None:
    """Write the force field behind a spectrum, with comments that define its coordinates and their ranges."""
    moving = [f.mode for f in spectrum.fundamentals if not f.frozen]
    comments = [
        f"Potential of {spectrum.formula or 'a force field'}, from pesmith. It has no Coriolis or Watson terms."
    ]
    comments += [
        f"Q{k} is mode {mode}. Keep its scaled coordinate between {low:g} and {high:g}."
        for k, (mode, (low, high)) in enumerate(zip(moving, spectrum.solution.ranges, strict=True))
    ]
    if modes := spectrum.modes:
        comments.append(
            "Each atom: mass (u), position (angstrom), and its part of each unit mass-weighted mode vector."
        )
        atoms = np.column_stack([modes.masses, modes.positions, *modes.vectors[np.array(moving) - 1]])
        comments += [" ".join(f"{value:.9f}" for value in atom) for atom in atoms]
    write_mop(path, spectrum.solution.force_field, *comments)


def _keyword(line: Line) -> str:
    return "".join(line[1].lower().split())


def _fault(line: Line, advice: str) -> DataError:
    return DataError(f"Line {line[0]} reads {line[1][:80]!r}. {advice}")


def _number(word: str, line: Line) -> float:
    if not re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?", word.lower()):
        raise _fault(line, f"Expected a number, not {word[:30]!r}.")
    if not abs(value := float(word.lower().replace("d", "e"))) < 1e30:
        raise _fault(line, "The number is too large.")
    return value


def _older(lines: list[Line]) -> tuple[Array, list[Term]]:
    """The squares of the scale factors, and the terms."""
    if not (header := re.fullmatch(r"scalingfrequenciesn_frqs=([1-9]\d{0,3})", _keyword(lines[0]))):
        raise _fault(lines[0], "An operator file opens with '#0 MidasOperator' or 'SCALING FREQUENCIES N_FRQS=...'.")
    size = int(header[1])
    if len(lines) < size + 2 or not _keyword(lines[size + 1]).startswith("dalton_for_midas"):
        raise _fault(lines[: size + 2][-1], f"Expected {size} frequencies, one a line, and then DALTON_FOR_MIDAS.")
    terms = []
    for line in lines[size + 2 :]:
        coefficient, *indices = line[1].split()
        if not indices or not all(i.isdecimal() and len(i) < 5 and 1 <= int(i) <= size for i in indices):
            raise _fault(line, f"Expected a coefficient and then mode numbers from 1 to {size}.")
        terms.append((line, _number(coefficient, line), [int(i) - 1 for i in indices]))
    return np.array([_number(line[1], line) for line in lines[1 : size + 1]]), terms


def _current(lines: list[Line]) -> tuple[Array, list[Term]]:
    """The squares of the scale factors, and the terms."""
    if not re.fullmatch(r"#0midas\w*end", _keyword(lines[-1])):
        raise _fault(lines[-1], "The file should end with '#0 MidasOperatorEnd'. It may have been cut off.")
    sections: dict[str, list[Line]] = {}
    for line in lines[1:-1]:
        if line[1].startswith("#") or not sections:
            if _keyword(line) not in _SECTIONS or _keyword(line) in sections:
                raise _fault(line, "pesmith reads ModeNames, ScaleFactors, Constants and OperatorTerms, once each.")
            section = sections[_keyword(line)] = []
        else:
            section.append(line)
    if "#1frequencies" in sections and "#1scalefactors" not in sections:
        raise DataError("It has Frequencies but no ScaleFactors, so the scale of its coordinates is unclear. Add them.")
    names = [word for _, text in sections.get("#1modenames", []) for word in text.split()]
    if not names or len(set(names)) < len(names):
        raise DataError("It needs a '#1 ModeNames' section that names each mode once.")
    scales = [_number(word, line) for line in sections.get("#1scalefactors", []) for word in line[1].split()]
    if "#1scalefactors" in sections and (len(scales) != len(names) or min(scales) <= 0):
        raise DataError(f"Its {len(names)} modes need as many positive scale factors; it has {len(scales)}.")
    constants = {}
    for line in sections.get("#1constants", []):
        name, *value = line[1].replace("=", " ").split() or [""]
        constants[name] = _number(" ".join(value), line)
    return np.square(scales or np.ones(len(names))), list(_terms(sections.get("#1operatorterms", []), names, constants))


def _terms(lines: list[Line], names: list[str], constants: dict[str, float]) -> Iterator[Term]:
    for line in lines:
        coefficient, *factors = line[1].split()
        modes = []
        for factor in factors:
            if not (found := _FACTOR.fullmatch(factor)) or found[2] not in names:
                raise _fault(line, f"Expected factors such as Q^2({names[0]}), on the modes that ModeNames lists.")
            modes += [names.index(found[2])] * int(found[1] or 1)
        if not factors:
            raise _fault(line, "Expected a coefficient and then its factors.")
        yield line, constants[coefficient] if coefficient in constants else _number(coefficient, line), modes


def _force_field(scales: Array, terms: list[Term]) -> ForceField:
    if not terms or not (scales > 0).all():
        raise DataError("It needs positive scaling frequencies and at least one term.")
    powers = np.array([np.bincount(np.array(modes, dtype=int), minlength=len(scales)) for _, _, modes in terms])
    if (beyond := (powers.max(axis=1) > HIGHEST_POWER) | (np.count_nonzero(powers, axis=1) > MOST_COUPLED)).any():
        raise _fault(terms[beyond.argmax()][0], f"A term may have {MOST_COUPLED} modes and powers to {HIGHEST_POWER}.")
    given = Operator.of(np.array([coefficient for _, coefficient, _ in terms]), powers)
    frequencies = np.sqrt(abs(given.hessian().diagonal()) * scales)
    if not frequencies.all():
        raise DataError(f"Its mode number {frequencies.argmin() + 1} has no harmonic term. These must be listed too.")
    coefficients = _HARTREE * given.coefficients * np.prod((scales / frequencies) ** (given.factors / 2), axis=1)
    order = np.argsort(frequencies, kind="stable")
    return ForceField(_HARTREE * frequencies[order], Operator.of(coefficients, given.factors[:, order]))
