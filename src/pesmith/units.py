"""Unit names and their sizes in eV and Å. Every factor comes from ASE, so calculators agree with us."""

from ase import units as ase

from pesmith.errors import InputError, unknown

ENERGY: dict[str, float] = {
    "eV": 1.0,
    "meV": 1e-3,
    "hartree": ase.Hartree,
    "rydberg": ase.Rydberg,
    "kcal/mol": ase.kcal / ase.mol,
    "kJ/mol": ase.kJ / ase.mol,
    "cm-1": ase.invcm,
}
LENGTH: dict[str, float] = {"Å": 1.0, "bohr": ase.Bohr, "nm": 10.0, "pm": 0.01}

_ENERGY_ALIASES = {
    "hartree": ("ha", "eh", "au", "a.u.", "hartrees"),
    "rydberg": ("ry",),
    "kcal/mol": ("kcal", "kcalmol", "kcal mol-1"),
    "kJ/mol": ("kj", "kjmol", "kj mol-1"),
    "cm-1": ("cm^-1", "cm⁻¹", "1/cm", "invcm", "wavenumber", "wavenumbers"),
}
_LENGTH_ALIASES = {"Å": ("a", "aa", "ang", "angstrom", "angstroms", "ångström"), "bohr": ("au", "a.u.", "a0")}


def _name(kind: str, text: str, sizes: dict[str, float], aliases: dict[str, tuple[str, ...]]) -> str:
    for name in sizes:
        if text.strip().lower() in (name.lower(), *aliases.get(name, ())):
            return name
    raise InputError(unknown(f"{kind} unit", text, ["angstrom" if n == "Å" else n for n in sizes]))


def energy_name(text: str) -> str:
    """The standard spelling of an energy unit."""
    return _name("energy", text, ENERGY, _ENERGY_ALIASES)


def length_name(text: str) -> str:
    """The standard spelling of a length unit."""
    return _name("length", text, LENGTH, _LENGTH_ALIASES)


def force_name(text: str) -> str:
    """The standard spelling of a force unit, written as energy/length; 'au' is hartree/bohr."""
    if text.strip().lower() in ("au", "a.u."):
        return "hartree/bohr"
    top, _, bottom = text.rpartition("/")
    if not top:
        raise InputError(f"Unknown force unit {text!r}. Write energy/length, such as hartree/bohr.")
    return f"{energy_name(top)}/{length_name(bottom)}"


def energy(text: str) -> float:
    """The size of an energy unit in eV."""
    return ENERGY[energy_name(text)]


def length(text: str) -> float:
    """The size of a length unit in Å."""
    return LENGTH[length_name(text)]


def force(text: str) -> float:
    """The size of a force unit in eV/Å."""
    top, _, bottom = force_name(text).rpartition("/")
    return ENERGY[top] / LENGTH[bottom]
