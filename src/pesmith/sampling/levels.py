"""Levels by name: ASE calculators, xTB, model files, and programs that the user runs by hand."""

import hashlib
import json
import re
import sys
import tempfile
import threading
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import CalculationFailed, CalculatorSetupError, PropertyNotImplementedError

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError, require_extra
from pesmith.sampling.level import Labels, Level, PointFailed, SetupError
from pesmith.sampling.pyscf_level import PyscfLevel
from pesmith.surface.base import Surface
from pesmith.surface.model_file import is_model_file, read_model

_SPELLINGS = {"scf": "hf", "rhf": "hf", "uhf": "hf", "ri-mp2": "df-mp2", "rimp2": "df-mp2", "dfmp2": "df-mp2"}
_ONE_AT_A_TIME = threading.Lock()  # the working folder belongs to the whole process


def _ask(calculator: Any, numbers: Indices, positions: Array, forces: bool) -> Labels:
    atoms = Atoms(numbers, positions, calculator=calculator)
    try:
        # Forces first, so that a program which computes both runs once.
        pulls = atoms.get_forces() if forces else None
        energy = atoms.get_potential_energy()
    except CalculationFailed as error:
        raise PointFailed(str(error) or type(error).__name__) from None
    except (CalculatorSetupError, PropertyNotImplementedError) as error:
        raise SetupError(f"The calculator cannot run: {error}") from None
    dipole = getattr(calculator, "results", {}).get("dipole")
    return Labels(float(energy), pulls, None if dipole is None else np.array(dipole, dtype=float))


@dataclass(frozen=True)
class XtbLevel(Level):
    charge: int = 0
    spin: int = 0

    @property
    def key(self) -> str:
        return "xtb" + f" charge={self.charge}" * bool(self.charge) + f" spin={self.spin}" * bool(self.spin)

    def check(self, numbers: Indices, positions: Array) -> None:
        require_extra("xtb", "The level xtb", "tblite")
        if (numbers.sum() - self.charge - self.spin) % 2 or numbers.max() > 86:
            raise SetupError("xtb needs elements up to radon, and a --charge and --spin that suit the electrons.")

    def label(self, numbers: Indices, positions: Array, forces: bool) -> dict[str, Labels]:
        from tblite.ase import TBLite

        # A new calculator each time, so that no result depends on the geometry before it.
        calculator = TBLite(charge=self.charge, multiplicity=self.spin + 1, accuracy=1e-3, verbosity=0)
        return {self.key: _ask(calculator, numbers, positions, forces)}


@dataclass(frozen=True)
class AseLevel(Level):
    """`factory` in `module` returns a calculator. The module is sought in `folder` first."""

    module: str
    factory: str
    folder: str

    @property
    def key(self) -> str:
        return f"ase:{self.module}:{self.factory}"

    @property
    def settings(self) -> str:
        calculator = _calculator(self)
        given = dict(getattr(calculator, "parameters", None) or {})
        plain = json.dumps(given, sort_keys=True, default=lambda value: getattr(value, "tolist", lambda: "...")())
        return f"{type(calculator).__name__}({plain})"

    @property
    def has_forces(self) -> bool:
        return "forces" in _calculator(self).implemented_properties

    def check(self, numbers: Indices, positions: Array) -> None:
        _calculator(self)

    def label(self, numbers: Indices, positions: Array, forces: bool) -> dict[str, Labels]:
        # Programs that work through files would overwrite each other's in a shared folder.
        with _ONE_AT_A_TIME:
            calculator = _calculator(self)
            with tempfile.TemporaryDirectory(prefix="pesmith-") as scratch, chdir(scratch):
                return {self.key: _ask(calculator, numbers, positions, forces)}


@cache
def _calculator(level: AseLevel) -> Any:
    if level.folder not in sys.path:
        sys.path.insert(0, level.folder)
    try:
        with redirect_stdout(sys.stderr):
            calculator = getattr(import_module(level.module), level.factory)()
    except Exception as error:
        raise SetupError(f"Cannot make the calculator {level.key}: {type(error).__name__}: {error}") from None
    if not hasattr(calculator, "implemented_properties"):
        raise SetupError(f"{level.key} returned {type(calculator).__name__}, not an ASE calculator.")
    return calculator


@dataclass(frozen=True)
class ModelLevel(Level):
    """`digest` tells one fit from the next under the same file name."""

    path: Path
    digest: str

    @property
    def key(self) -> str:
        return f"model:{self.digest}"

    def check(self, numbers: Indices, positions: Array) -> None:
        _surface(self).predict(Atoms(numbers, positions), std=False)

    def label(self, numbers: Indices, positions: Array, forces: bool) -> dict[str, Labels]:
        surface, atoms = _surface(self), Atoms(numbers, positions)
        found, dipoles = surface.predict(atoms, forces=forces, std=False), surface.dipoles(surface.arrange(atoms)[0])
        return {self.key: Labels(float(found.energy), found.forces, None if dipoles is None else dipoles[0])}


@cache
def _surface(level: ModelLevel) -> Surface:
    return read_model(level.path)


@dataclass(frozen=True)
class FileLevel(Level):
    """A program that the user runs: geometries are written out, and its results read back."""

    name: str

    @property
    def key(self) -> str:
        return f"file:{self.name}"

    @property
    def forces_pay(self) -> bool:
        return False

    def check(self, numbers: Indices, positions: Array) -> None:
        pass

    def label(self, numbers: Indices, positions: Array, forces: bool) -> dict[str, Labels]:
        raise SetupError(f"pesmith cannot compute {self.key} itself. Give it a run folder, with -o.")


def names_level(text: str) -> bool:
    """Whether `text`, if no file has that name, is meant as a level."""
    return bool(re.fullmatch(r"(gfn2-)?xtb( .*)?|(ase|file):.+|[^/\\.#]+/[^/\\.@]+", text.strip(), re.IGNORECASE))


def parse_level(
    level: "str | Path | Level",
    charge: int = 0,
    spin: int = 0,
    all_electron: bool = False,
    scf_cycles: int | None = None,
) -> Level:
    """ "ccsd(t)/cc-pvtz", "b3lyp/def2-svp", "xtb", "ase:module:factory", "file:name", or a model file."""
    if isinstance(level, Level):
        return level
    # A level may carry its own settings, as its key does.
    if found := re.fullmatch(
        r"(\S+)(?: charge=([+-]?\d{1,2}))?(?: spin=(\d{1,2}))?( all-electron)?", str(level).strip()
    ):
        level, all_electron = found[1], all_electron or bool(found[4])
        charge, spin = int(found[2]) if found[2] else charge, int(found[3]) if found[3] else spin
    if not isinstance(charge, int) or not isinstance(spin, int) or spin < 0:
        raise InputError("--charge takes a whole number, and --spin the number of unpaired electrons.")
    text = str(level).strip()
    kind, _, rest = text.partition(":")
    if text.lower() in ("xtb", "gfn2-xtb"):
        return XtbLevel(charge, spin)
    if kind.lower() == "file" and rest:
        return FileLevel(rest)
    if kind.lower() == "ase" and rest.count(":") == 1:
        if charge or spin:
            raise InputError(
                "Set the charge and spin of an ASE calculator in its factory, not with --charge or --spin."
            )
        module, factory = rest.split(":")
        return AseLevel(module.removesuffix(".py"), factory, str(Path.cwd()))
    if is_model_file(text):
        return ModelLevel(Path(text).resolve(), hashlib.sha256(Path(text).read_bytes()).hexdigest()[:16])
    # PySCF would read anything else as a file of basis functions, and evaluate parts of it.
    if (found := re.fullmatch(r"([\w(),+*-]+) */ *([\w(),+*-]+)", text.lower())) and not Path(found[2]).exists():
        return PyscfLevel(_SPELLINGS.get(found[1], found[1]), found[2], charge, spin, all_electron, scf_cycles)
    raise InputError(
        f"Cannot use the level {text!r}. Write METHOD/BASIS, as in mp2/cc-pvtz; xtb; ase:MODULE:FACTORY; file:NAME; "
        "or the name of a model file."
    )
