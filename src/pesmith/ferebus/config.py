"""`ferebus.toml`, read strictly: a key that means nothing is a fault, not a default in disguise."""

import math
import re
import tomllib
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from pesmith.errors import InputError, PesmithWarning, choose, unknown
from pesmith.ferebus.consumers import ichor_keyword
from pesmith.files import PathLike
from pesmith.formats.text import read_text
from pesmith.kernels.grammar import Token, fault
from pesmith.molecule.alf import Frame
from pesmith.regression.swarm import Adaptive, Random, RelativeChange, Swarm
from pesmith.surface.atom_model import MEAN_POWERS
from pesmith.surface.kernel_tree import KERNEL_TYPES, Leaf, Tree, leaves, parse_tree

LIKELIHOODS = ("marginal", "concentrated")

_COEFFICIENTS = ("inertia_weight", "cognitive_learning_rate", "social_learning_rate")
_UPDATERS = {
    **dict.fromkeys(("constant", "none"), "constant"),
    **dict.fromkeys(("unified_adaptive", "uapso", "ua"), "unified_adaptive"),
    **dict.fromkeys(("individual_adaptive", "iapso", "ia"), "individual_adaptive"),
    **dict.fromkeys(("random_unified", "random", "ru"), "random_unified"),
    **dict.fromkeys(("random_individual", "ri"), "random_individual"),
}
_ADAPTIVE_TABLES = ("adaptive", *(name for name, full in _UPDATERS.items() if "adaptive" in full))
_ADAPTIVE_KEYS = (
    *(f"{end}_{name}" for name in _COEFFICIENTS for end in ("min", "max", "n")),
    "reward_step_length",
    "penalty_step_length",
    "success_threshold",
)
_PSO_KEYS = (
    *("swarm_size", "iterations", "stopping_criteria", "swarm_updater", "parameter_updater"),
    *("search_min", "search_max", "relative_change", "forced"),
    *_COEFFICIENTS,
    *_ADAPTIVE_TABLES,
)
_KINDS = {str: "text in quotes", bool: "true or false", list: "an array in square brackets", dict: "a table"}


@dataclass(frozen=True)
class System:
    """`frames` holds each listed atom's local frame, counted from 0. `properties` of None means all."""

    name: str
    atoms: int
    frames: dict[str, Frame]
    properties: tuple[str, ...] | None


@dataclass(frozen=True)
class Settings:
    """How every model is made. A leaf of `tree` with no `dims` takes all the features."""

    tree: Tree
    mean: str
    likelihood: str
    noise: float
    optimise_noise: bool
    search: tuple[float, float]
    swarm: Swarm
    notes: dict[str, str]


@dataclass(frozen=True)
class Config:
    systems: tuple[System, ...]
    settings: Settings


class _Table:
    """A TOML table whose keys are all among `known`. Asking for a key with no default makes it required."""

    def __init__(self, values: Any, name: str, known: Collection[str] | None) -> None:
        if not isinstance(values, dict):
            raise InputError(f"[{name}] must be a table; got {values!r}.")
        self.values, self.name, self.place = values, name, f"[{name}]" if name else "the file"
        for key in values:
            if known is not None and key not in known:
                raise InputError(f"In {self.place}: {unknown('key', key, known)}")

    def refuse(self, key: str, wanted: str) -> InputError:
        found = f"got {self.values[key]!r}" if key in self.values else "it is missing"
        return InputError(f"`{key}` in {self.place} must be {wanted}; {found}.")

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        if not isinstance(value := self.values.get(key, default), kind):
            raise self.refuse(key, _KINDS[kind])
        return value

    def table(self, key: str, known: Collection[str] | None) -> "_Table":
        return _Table(self.get(key, dict, {}), f"{self.name}.{key}".lstrip("."), known)

    def real(self, key: str, default: float, least: float = -math.inf, most: float = math.inf) -> float:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not (abs(value) < 1e300 and least <= value <= most):
            raise self.refuse(key, f"a number from {least:g} to {most:g}" if least > -math.inf else "a number")
        return float(value)

    def whole(self, key: str, default: int | None, least: int = 1, most: int = 100_000) -> int:
        value: Any = self.values.get(key, default)
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            raise self.refuse(key, f"a whole number from {least} to {most}")
        return int(value)

    def positions(self, key: str) -> tuple[int, ...]:
        """An array that counts from 1, counted from 0."""
        values = self.get(key, list)
        if not values or not all(type(value) is int and value > 0 for value in values):
            raise self.refuse(key, "an array of whole numbers, counted from 1")
        return tuple(value - 1 for value in values)

    def choice(self, key: str, choices: Collection[str], default: str, space: str = "_") -> str:
        return choose(f"{key} in {self.place}:", self.get(key, str, default).replace(" ", space), choices)

    def word(self, key: str, default: str | None = None) -> str:
        if not is_word(value := self.get(key, str, default)):
            raise self.refuse(key, "one word that can be part of a file name")
        return value


def is_word(name: str) -> bool:
    """Whether `name` can stand in a file name and on a line of a model."""
    return name.isprintable() and re.fullmatch(r'[^\s/\\:*?"<>|#=]{1,80}', name) is not None


def _warn(message: str) -> None:
    warnings.warn(message, PesmithWarning, stacklevel=4)


def _system(values: Any) -> System:
    table = _Table(values, "system", ("name", "natoms", "atoms", "properties", "nfeats"))
    frames: dict[str, Frame] = {}
    for entry in table.get("atoms", list):
        atom = _Table(entry, "system.atoms", ("name", "alf"))
        if (name := atom.word("name")) in frames:
            raise InputError(f"Atom {name} is listed twice in [system].")
        frames[name] = atom.positions("alf")
        if len(frames[name]) not in (2, 3):
            raise atom.refuse("alf", "three atoms, or two for a diatomic")
    if not frames:
        raise table.refuse("atoms", 'a list such as [{name="O1", alf=[1, 2, 3]}]')
    listed = table.values.get("properties", "all")
    if isinstance(listed, str) and listed.lower() != "all":
        _warn(f'As in FEREBUS, properties = "{listed}" means every column. For one, write ["{listed}"].')
    if not isinstance(listed, str | list) or not listed or not all(isinstance(p, str) for p in listed):
        raise table.refuse("properties", 'an array of column names, or "all"')
    properties = None if isinstance(listed, str) or listed == ["all"] else tuple(listed)
    return System(table.word("name", "system"), table.whole("natoms", None), frames, properties)


def _tree(text: str, tables: _Table) -> Tree:
    defined: dict[str, Leaf] = {}
    for name in tables.values:
        table = tables.table(name, ("type", "active_dimensions", "lengthscale", "theta", "c"))
        kind = table.choice("type", KERNEL_TYPES, "rbf", space="-")
        dims = table.positions("active_dimensions") if "active_dimensions" in table.values else ()
        if len(set(dims)) < len(dims):
            raise table.refuse("active_dimensions", "distinct")
        if name.lower() in defined:
            raise InputError(f"Two tables are named [kernels.{name.lower()}], but for their letter case.")
        defined[name.lower()] = Leaf(name.lower(), kind, *(((), (1.0,)) if kind == "constant" else (dims,)))
    used: list[str] = []

    def leaf(token: Token) -> Leaf:
        if token.kind == "number":
            # Only a starting value, so zero can stand too.
            found = Leaf("c", "constant", (), (min(max(float(token.text), 1e-6), 1e6),))
        elif "_" in token.text:
            fault(text, token, "A kernel's name has only letters and digits.")
        elif token.text.lower() not in defined:
            fault(text, token, unknown("kernel", token.text, defined) if defined else "Add a [kernels.*] table.")
        else:
            found = defined[token.text.lower()]
        # Each leaf has its own parameters, so it needs its own section, under a name that ichor can read.
        taken = used + [name for name in defined if token.kind == "number" or name != found.name]
        if found.name in taken or ichor_keyword(found.name):
            stem = "c" if found.type == "constant" else "k"
            found = replace(found, name=next(f"{stem}{i}" for i in count(1) if f"{stem}{i}" not in taken))
        used.append(found.name)
        return found

    tree = parse_tree(text, leaf)
    if all(found.type == "constant" for found in leaves(tree)):
        raise InputError(f"The kernel {text!r} is only a constant. Name a table of [kernels.*] in it.")
    return tree


def _adaptive(pso: _Table, spelt: str) -> Adaptive:
    tables = {name: pso.table(name, _ADAPTIVE_KEYS) for name in _ADAPTIVE_TABLES}
    preferred = (spelt, _UPDATERS[spelt], "adaptive", "unified_adaptive", "individual_adaptive")
    table = tables[next((name for name in preferred if name in tables and name in pso.values), "adaptive")]
    usual = Adaptive()
    return Adaptive(
        tuple(
            (table.real(f"min_{name}", least), table.real(f"max_{name}", most), table.whole(f"n_{name}", n))
            for name, (least, most, n) in zip(_COEFFICIENTS, usual.grids, strict=True)
        ),
        table.real("reward_step_length", usual.reward, 0, 1),
        table.real("penalty_step_length", usual.penalty, 0, 1),
        table.real("success_threshold", usual.success_threshold, 0, 1),
    )


def _swarm(pso: _Table) -> Swarm:
    spelt = pso.choice("parameter_updater", _UPDATERS, "constant")
    updater, adaptive = _UPDATERS[spelt], _adaptive(pso, spelt)
    w, c1, c2 = map(pso.real, _COEFFICIENTS, (0.789, 1.494, 1.494))
    delta = pso.table("forced", ("delta",)).real("delta", 1e-7, 0)
    change = pso.table("relative_change", ("tolerance", "stall_iterations"))
    rule = RelativeChange(change.real("tolerance", 1e-6, 0), change.whole("stall_iterations", 20, 1, 10**9))
    return Swarm(
        pso.whole("swarm_size", 50),
        pso.whole("iterations", 1000, 0, 10**9),
        adaptive if "adaptive" in updater else Random() if "random" in updater else (w, c1, c2),
        "individual" in updater,
        delta if pso.choice("swarm_updater", ("global", "default", "forced"), "global") == "forced" else None,
        None if pso.choice("stopping_criteria", ("none", "relative_change"), "none") == "none" else rule,
    )


def _notes(table: _Table) -> dict[str, str]:
    notes = {}
    for key, value in table.values.items():
        key, value = " ".join(key.split()), " ".join(str(value).split())
        if word := ichor_keyword(f"{key} {value}"):
            _warn(f"The note `{key}` is left out of the models: ichor would trip on its {word!r}. Reword it.")
        else:
            notes[key] = value
    return notes


def _config(top: _Table) -> Config:
    listed = top.values.get("system")
    if not listed:
        raise top.refuse("system", "a table")
    systems = tuple(map(_system, listed if isinstance(listed, list) else [listed]))
    model = top.table("model", ("kernel", "mean", "likelihood", "optimiser", "noise", "optimise_noise", "standardise"))
    model.choice("optimiser", ("pso",), "pso")
    if model.get("standardise", bool, False):
        _warn("`standardise` has no effect, as in FEREBUS: neither ichor nor DL_FFLUX can undo a scaling.")
    optimiser = top.table("optimiser", ("search_min", "search_max", "pso"))
    pso = optimiser.table("pso", _PSO_KEYS)
    low, high = (pso.real(k, optimiser.real(k, usual)) for k, usual in (("search_min", 0), ("search_max", 1)))
    if low > high:
        raise InputError(f"search_min ({low:g}) is above search_max ({high:g}).")
    settings = Settings(
        tree=_tree(model.get("kernel", str), top.table("kernels", None)),
        mean=model.choice("mean", MEAN_POWERS, "constant"),
        likelihood=model.choice("likelihood", LIKELIHOODS, "marginal"),
        noise=model.real("noise", 1e-10, 0),
        optimise_noise=model.get("optimise_noise", bool, False),
        search=(low, high),
        swarm=_swarm(pso),
        notes=_notes(top.table("notes", None)),
    )
    if settings.likelihood == "concentrated" and settings.mean != "constant":
        _warn(f'As in FEREBUS, the concentrated likelihood fits a constant mean: mean = "{settings.mean}" is not used.')
    return Config(systems, settings)


def read_config(path: PathLike = "ferebus.toml") -> Config:
    text = read_text(path)
    try:
        return _config(_Table(tomllib.loads(text), "", ("system", "model", "optimiser", "kernels", "notes")))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not TOML: {error}. Only FEREBUS 7's ferebus.toml is read, not pyferebus's ferebus.config."
        ) from None
    except RecursionError:
        raise InputError(f"{path} nests its arrays or tables too deeply.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
