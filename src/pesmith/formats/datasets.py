"""Reading and writing data sets. Formats give raw numbers; keys, units and atom order are settled here."""

import os
import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from ase import units as ase_units
from ase.data import chemical_symbols
from ase.formula import Formula
from numpy.typing import ArrayLike

from pesmith import units
from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, InputError, PesmithWarning, choose, name_frames
from pesmith.files import PathLike, atomic_write
from pesmith.formats import mlatom, sources, xyz
from pesmith.formats.contents import Contents, difference
from pesmith.formats.log_points import HIGHEST, LEVELS
from pesmith.formats.text import naming
from pesmith.molecule.dataset import Dataset, atom_order, atomic_number
from pesmith.molecule.elements import check_order

_ENERGY_KEYS = ("energy", "ref_energy", "energies", "e")
_FORCES_KEYS = ("forces", "ref_forces", "force", "f")
_DIPOLE_KEYS = ("dipole", "ref_dipole", "dipoles", "dipole_moment", "d")
_DIPOLE_UNITS = {"eA": 1.0, "debye": ase_units.Debye, "au": ase_units.Bohr}


def read(
    source: PathLike | Sequence[PathLike],
    *,
    energy_unit: str | None = None,
    length_unit: str | None = None,
    force_unit: str | None = None,
    gradients: bool = False,
    energy_key: str | None = None,
    forces_key: str | None = None,
    dipole_unit: str | None = None,
    dipole_key: str | None = None,
    atoms: str | None = None,
    labels: bool = True,
) -> Dataset:
    """Read one molecule's frames, in eV and Å and in the atom order of the first.

    Parameters
    ----------
    source : a file, or several to be joined. Each may end in a slice: `h2co.npz@-1000:`.
        MLatom's geometries, energies and gradients are one source: `xyz.dat,en.dat,grad.dat`.
    energy_unit, length_unit : the file's units. Energies need one unless the format has its own.
    force_unit : such as "hartree/bohr"; by default the energy unit over the length unit.
    gradients : the file holds gradients, whose sign is to be reversed.
    energy_key, forces_key, dipole_key : the file's names for the labels, where they are not the usual ones.
    dipole_unit : "eA", "debye" or "au". Files in eV and Å are taken to have dipoles in e Å.
    atoms : the elements, as "O,H,H" or "OHH", for files that name none.
    labels : if false, read the geometries alone.
    """
    names = [os.fspath(s) for s in ([source] if isinstance(source, str | os.PathLike) else source)]
    if not names:
        raise InputError("Name at least one data file.")
    elements = None if atoms is None else _elements(atoms)
    parts: list[Dataset] = []
    theories: dict[tuple[tuple[str, str], ...], str] = {}  # each with its first file
    for name in names:
        with naming(name):
            contents = sources.load(name)
            length = _unit(contents, "length", contents.length_unit, length_unit, units.length_name) or "Å"
            energies = forces = dipoles = None
            if labels:
                _require_one_theory(contents, energy_key, name, theories)
                energies, forces = _energies(contents, energy_key), _forces(contents, forces_key, gradients)
                energy = _unit(contents, "energy", contents.energy_unit, energy_unit, units.energy_name)
                if energy is None:
                    raise DataError(f"Give its energy unit with --energy-unit. {contents.hint}".strip())
                energies = energies * units.energy(energy)
                scale = units.force(force_unit or f"{energy}/{length}")
                forces = None if forces is None else forces * scale
                dipoles = _dipoles(contents, dipole_key, dipole_unit, (energy, length) == ("eV", "Å"), name)
                if (energy_key or "").lower() in contents.lower_levels:
                    forces = dipoles = None
            numbers = _numbers(contents, elements)
            target = parts[0].numbers if parts else numbers[0]
            order = _orders(numbers, target, contents.frames, name)[..., None]
            positions = np.take_along_axis(contents.positions, order, 1) * units.length(length)
            forces = None if forces is None else np.take_along_axis(forces, order, 1)
            if not contents.numbers.any():
                lowest = 0 if energies is None else np.nan_to_num(energies, nan=np.inf).argmin()
                check_order(target, positions[lowest])
            parts.append(Dataset(target, positions, energies, forces, contents.frames, dipoles))
    return _join(parts, names)


def write(path: PathLike, dataset: Dataset, **per_frame_values: ArrayLike) -> None:
    """Write extended XYZ in eV and Å, atomically and without rounding. Each keyword is one number a frame."""
    scalars = {} if dataset.energies is None else {"energy": dataset.energies}
    for name, values in per_frame_values.items():
        if name in scalars or not name.isidentifier() or np.shape(values) != (len(dataset),):
            raise InputError(f"{name!r} must be a new key, of one word, with one number for each frame.")
        scalars[name] = np.asarray(values, dtype=float)
    with atomic_write(path) as stream:
        stream.writelines(frame.encode() for frame in xyz.render(dataset, scalars))


def _require_one_theory(
    contents: Contents, energy_key: str | None, name: str, theories: dict[tuple[tuple[str, str], ...], str]
) -> None:
    """With a key, a lower level's energies may be taken from the outputs of a higher."""
    lower = (energy_key or "").lower() in LEVELS
    own = {setting: value for setting, value in contents.theory.items() if not (lower and setting == HIGHEST)}
    for theory, other in theories.items():
        if unlike := difference(own, dict(theory)):
            raise DataError(f"Its level of theory is not that of {other}: {unlike}. A surface needs one level.")
    theories.setdefault(tuple(own.items()), name)


def _unit(
    contents: Contents, kind: str, own: str | None, option: str | None, spell: Callable[[str], str]
) -> str | None:
    if option is None:
        return own
    if contents.binding and own not in (None, spell(option)):
        raise DataError(f"Its {kind} unit is {own}, which contradicts --{kind}-unit {option}. Drop the option.")
    return spell(option)


def _keys(contents: Contents) -> str:
    names = list(contents.values)
    listed = ", ".join(names[:40]) + ", ..." * (len(names) > 40)
    return f"Its keys are: {listed}." if names else "It has no keys at all."


def _find(contents: Contents, key: str | None, usual: Sequence[str], option: str) -> str | None:
    """The file's spelling of `key`, or else of one of the usual keys."""
    if key in contents.values:
        return key
    wanted = usual if key is None else [key.lower()]
    found = [name for name in contents.values if name.lower() in wanted]
    if len(found) > 1:
        raise DataError(f"It has both {' and '.join(found)}. Choose one with {option}.")
    if key is not None and not found:
        raise DataError(f"It has no key {key!r} ({option}). {_keys(contents)}")
    return found[0] if found else None


def _energies(contents: Contents, key: str | None) -> Array:
    # ASE's calculators use "energies" for the share of each atom.
    shares = np.size(contents.values.get("energies", ())) > len(contents.frames)
    usual = [name for name in _ENERGY_KEYS if not (shares and name == "energies")]
    found = _find(contents, key, usual, "--energy-key")
    if found is None:
        advice = " Name the right one with --energy-key." if contents.values else f" {mlatom.ADVICE}"
        raise DataError(f"No energies were found. {_keys(contents)}{advice}")
    if contents.values[found].size != len(contents.frames):
        raise DataError(f"{found} is not one number a frame (--energy-key). {_keys(contents)}")
    return contents.values[found].ravel()


def _forces(contents: Contents, key: str | None, gradients: bool) -> Array | None:
    found = _find(contents, key, _FORCES_KEYS, "--forces-key")
    shape = contents.positions.shape
    if found is None:
        vectors = [name for name, values in contents.values.items() if values.shape == shape]
        if any(re.search("forc|grad", name.lower()) for name in vectors):
            raise DataError(
                f"Its forces are under none of the usual keys. {_keys(contents)} "
                "Name the right one with --forces-key, and add --gradients if it holds gradients."
            )
        return None
    if contents.values[found].shape != shape:
        raise DataError(f"{found} is not three numbers an atom (--forces-key). {_keys(contents)}")
    return -contents.values[found] if gradients or contents.gradients else contents.values[found]


def _dipoles(contents: Contents, key: str | None, unit: str | None, in_ase_units: bool, name: str) -> Array | None:
    """In e Å. Unless the user asked for them, a fault in the dipoles only leaves them out."""
    size = _DIPOLE_UNITS[choose("dipole unit", unit or "eA", _DIPOLE_UNITS)]
    shape = (len(contents.frames), 3)
    usual = [k.lower() for k, values in contents.values.items() if k.lower() in _DIPOLE_KEYS and values.shape == shape]
    try:
        if (found := _find(contents, key, usual, "--dipole-key")) is None:
            if unit:
                raise DataError(f"No dipoles were found. {_keys(contents)} Name the right one with --dipole-key.")
            return None
        if contents.values[found].shape != shape:
            raise DataError(f"{found} is not three numbers a frame (--dipole-key). {_keys(contents)}")
        if not (unit or in_ase_units):
            raise DataError("Give the unit of its dipoles with --dipole-unit: eA, debye or au.")
    except DataError as error:
        if key or unit:
            raise
        warnings.warn(f"{name}: the dipoles were left out. {error}", PesmithWarning, stacklevel=3)
        return None
    return contents.values[found] * size


def _elements(text: str) -> Indices:
    words = text.replace(",", " ").split()
    if len(words) == 1 and re.fullmatch(r"([A-Z][a-z]?\d{0,3})+", words[0]):
        words = [s for s, n in re.findall(r"([A-Z][a-z]?)(\d*)", words[0]) for _ in range(int(n or 1))]
    numbers = np.array([atomic_number(word) for word in words], dtype=np.intp)
    if not words or not numbers.all():
        raise InputError(f"--atoms {text} is not a list of elements. Write them in order, such as O,H,H.")
    return numbers


def _numbers(contents: Contents, elements: Indices | None) -> Indices:
    """The atomic numbers of every frame, (n, N), from the file or else from --atoms."""
    numbers = contents.numbers.copy()
    unnamed = ~numbers.any(axis=1)
    if elements is not None:
        if len(elements) != numbers.shape[1]:
            raise DataError(f"It has {numbers.shape[1]} atoms a frame, but --atoms lists {len(elements)}.")
        numbers[unnamed] = elements
    elif unnamed.any():
        raise DataError("It names no elements. List them with --atoms, in the file's own order, with commas between.")
    strange = ((numbers < 1) | (numbers >= len(chemical_symbols))).any(axis=1)
    if strange.any():
        raise DataError(f"An atomic number in {name_frames(contents.frames[strange])} is no element's.")
    if elements is not None and sorted(elements) != sorted(numbers[0]):
        raise DataError(f"It holds {_formula(numbers[0])}, but --atoms gives {_formula(elements)}.")
    return numbers


def _formula(numbers: Indices) -> str:
    return Formula.from_list([chemical_symbols[z] for z in numbers]).format("hill")


def _orders(numbers: Indices, target: Indices, frames: Indices, name: str) -> Indices:
    """For each frame, the atoms to take so that its elements run as in `target`."""
    other = np.ones(len(numbers), dtype=bool)
    if numbers.shape[1] == len(target):
        other = (np.sort(numbers) != np.sort(target)).any(axis=1)
    if other.any():
        raise DataError(
            f"The first frame read is {_formula(target)}, unlike {name_frames(frames[other])} "
            f"({_formula(numbers[other][0])}). A surface describes one molecule: split the data."
        )
    moved = (numbers != target).any(axis=1)
    if moved.any():
        symbols = ",".join(chemical_symbols[z] for z in target)
        message = f"{name}: the atoms of {name_frames(frames[moved])} were put in the order {symbols}."
        warnings.warn(message, PesmithWarning, stacklevel=3)
    return atom_order(numbers, target)


def _join(parts: list[Dataset], names: list[str]) -> Dataset:
    """The parts in a row. Where only some have forces or dipoles, the others get NaN."""
    energies = [part.energies for part in parts if part.energies is not None]
    forces = [np.full(p.positions.shape, np.nan) if p.forces is None else p.forces for p in parts]
    dipoles = [np.full((len(p), 3), np.nan) if p.dipoles is None else p.dipoles for p in parts]
    files = [str(sources.split_slice(name)[0]) for name in names]
    return Dataset(
        parts[0].numbers,
        np.concatenate([part.positions for part in parts]),
        np.concatenate(energies) if energies else None,
        np.concatenate(forces) if any(part.forces is not None for part in parts) else None,
        np.concatenate([part.frames for part in parts]),
        np.concatenate(dipoles) if any(part.dipoles is not None for part in parts) else None,
        np.repeat(np.array(files, dtype=object), list(map(len, parts))) if len(set(files)) > 1 else None,
    )
