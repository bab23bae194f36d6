"""FEREBUS's `.model` files. They are written line for line in its layout, which ichor reads by position."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pesmith import __version__
from pesmith.arrays import Array
from pesmith.errors import DataError, InputError, PesmithWarning, choose, unknown
from pesmith.files import PathLike, write_text
from pesmith.formats.ferebus_table import default_unit, default_units
from pesmith.formats.text import number, read_text
from pesmith.kernels.grammar import Token, fault
from pesmith.surface.atom_model import ENERGY, MEAN_POWERS, AtomModel, Mean
from pesmith.surface.kernel_tree import KERNEL_TYPES, Leaf, Tree, composition, leaves, parse_tree

SUFFIX = ".model"

_SPELLINGS = {"thetas": "theta", "x_min": "xmin", "y_min": "ymin", "noise": "nugget", "jitter": "nugget"}
_BLOCKS = ("training_data.x", "training_data.y", "weights")


def _line(key: str, values: Iterable[object]) -> str:
    return " ".join([key, *map(str, values)])


def _mean_lines(mean: Mean) -> list[str]:
    if not mean.power:
        return [f"type {mean.type}", *[f"value {mean.value}"] * (mean.type == "constant")]
    return [f"type {mean.type}", _line("beta", mean.beta), _line("xmin", mean.origin), f"ymin {mean.value}"]


def _leaf_lines(leaf: Leaf) -> list[str]:
    return [
        f"[kernel.{leaf.name}]",
        f"type {leaf.type}",
        f"number_of_dimensions {len(leaf.values)}",
        _line("active_dimensions", [j + 1 for j in leaf.dims] or ["<TODO>"]),
        *["order 1.0"] * (leaf.type == "linear"),
        _line({"constant": "value", "linear": "c"}.get(leaf.type, "theta"), leaf.values),
    ]


def render(model: AtomModel) -> str:
    """The file's text. Every number keeps all its digits."""
    kernels = list(dict.fromkeys(leaves(model.tree)))
    sections = [
        [
            "# [metadata]",
            "# program pesmith",
            f"# version {__version__}",
            f"# nugget {model.nugget}",
            *[f"# likelihood {model.likelihood}"] * (model.likelihood is not None),
            *(f"# {key} = {value}" for key, value in model.notes.items()),
        ],
        [
            "[system]",
            f"name {model.system}",
            f"atom {model.atom}",
            f"property {model.property}",
            _line("ALF", [*(atom + 1 for atom in model.frame), None][:3]),
        ],
        [
            "[dimensions]",
            f"number_of_atoms {model.atoms}",
            f"number_of_features {model.x.shape[1]}",
            f"number_of_training_points {len(model.x)}",
        ],
        ["[mean]", *_mean_lines(model.mean)],
        ["[kernels]", f"number_of_kernels {len(kernels)}", f"composition {composition(model.tree)}"],
        *map(_leaf_lines, kernels),
        [
            "[training_data]",
            _line("units.x", model.x_units),
            f"units.y {model.y_unit}",
            "scaling.x none",
            "scaling.y none",
        ],
        ["[training_data.x]", *(" ".join(map(str, row)) for row in model.x.tolist())],
        ["[training_data.y]", *map(str, model.y.tolist())],
        ["[weights]", *map(str, model.weights.tolist())],
    ]
    return "".join("\n".join(lines) + "\n\n" for lines in sections)


def write_model(path: PathLike, model: AtomModel) -> None:
    write_text(path, render(model))


class _Sections:
    """A file's lines by section: the words after each key, or the rows of a block of numbers."""

    def __init__(self, text: str) -> None:
        self.keys: dict[str, dict[str, list[str]]] = {"metadata": {}}
        self.rows: dict[str, list[list[str]]] = {name: [] for name in _BLOCKS}
        self.notes: dict[str, str] = {}
        section = "metadata"
        for line in filter(None, map(str.strip, text.split("\n"))):
            words = line.lstrip("#").split()
            if line[0] == "#" and "=" in line:
                key, _, value = line.lstrip("#").partition("=")
                self.notes[key.strip()] = value.strip()
            elif heading := re.fullmatch(r"\[(.+)\]", line):
                section = heading[1].strip().lower()
                if self.keys.setdefault(section, {}):
                    raise DataError(f"It has two [{section}] sections. Train the model again.")
            elif section in _BLOCKS and line[0] != "#":
                self.rows[section].append(words)
            elif words:
                key = _SPELLINGS.get(words[0].lower(), words[0].lower())
                self.keys["metadata" if line[0] == "#" else section].setdefault(key, words[1:])

    def get(self, section: str, key: str) -> list[str]:
        return self.keys.get(section, {}).get(key.lower(), [])

    def words(self, section: str, key: str) -> list[str]:
        if not (words := self.get(section, key)):
            raise DataError(f"It has no `{key}` line in [{section}], so it is not a whole FEREBUS model.")
        return words

    def numbers(self, section: str, key: str, count: int = 1) -> tuple[float, ...]:
        values = tuple(map(number, self.words(section, key)))
        if len(values) != count or not np.isfinite(values).all():
            raise DataError(f"The `{key}` line in [{section}] must hold {count} number{'s' * (count > 1)}.")
        return values

    def counts(self, section: str, key: str) -> list[int]:
        words = [word for word in self.words(section, key) if word != "None"]
        if not words or not all(re.fullmatch(r"0*[1-9][0-9]{0,8}", word) for word in words):
            raise DataError(f"The `{key}` line in [{section}] must hold whole numbers from 1 up.")
        return list(map(int, words))

    def block(self, name: str, height: int, width: int) -> Array:
        rows = self.rows[name]
        if len(rows) != height or any(len(row) != width for row in rows):
            raise DataError(
                f"[{name}] should have {height} rows of {width}, and has {sum(map(len, rows))} values in "
                f"{len(rows)} rows. The file may have been cut short."
            )
        values = np.array([list(map(number, row)) for row in rows])
        for row, _ in np.argwhere(~np.isfinite(values))[:1]:
            raise DataError(f"Row {row + 1} of [{name}] holds something that is not a number.")
        return values

    def mean(self, features: int) -> Mean:
        kind = choose("mean", self.words("mean", "type")[0], MEAN_POWERS)
        if MEAN_POWERS[kind]:
            beta, origin = (self.numbers("mean", key, features) for key in ("beta", "xmin"))
            return Mean(kind, self.numbers("mean", "ymin")[0], beta, origin)
        return Mean(kind, 0.0 if kind == "zero" else self.numbers("mean", "value")[0])

    def leaf(self, name: str, features: int) -> Leaf:
        section = f"kernel.{name}"
        kind = choose("kernel type", self.words(section, "type")[0].replace("cylic", "cyclic"), KERNEL_TYPES)
        if kind == "constant":
            return Leaf(name, kind, (), self.numbers(section, "value"))
        if self.get(section, "active_dimensions") in ([], ["<TODO>"]):
            dims = tuple(range(min(features + 1, self.counts(section, "number_of_dimensions")[0])))
        else:
            dims = tuple(j - 1 for j in self.counts(section, "active_dimensions"))
        if max(dims) >= features or len(set(dims)) < len(dims):
            raise DataError(f"The active dimensions of [{section}] must be distinct and at most {features}.")
        values = self.numbers(section, "c" if kind == "linear" else "theta", len(dims))
        if min(values) < 0:
            raise DataError(f"[{section}] has a negative parameter.")
        order = self.numbers(section, "order")[0] if kind == "linear" else 1
        if order == 0:  # as FEREBUS always has it
            return Leaf(name, "constant", (), (sum(1 / max(c, 1e-300) for c in values),))
        if order != 1:
            raise DataError(f"[{section}] has order {order:g}; only 0 and 1 can be read.")
        return Leaf(name, kind, dims, values)

    def tree(self, features: int) -> Tree:
        text = " ".join(self.words("kernels", "composition"))
        names = [section.removeprefix("kernel.") for section in self.keys if section.startswith("kernel.")]

        def leaf(token: Token) -> Leaf:
            if token.text.lower() not in names:
                fault(text, token, unknown("kernel", token.text, names))
            return self.leaf(token.text.lower(), features)

        return parse_tree(text, leaf)


def ichor_wraps_otherwise(leaf: Leaf) -> bool:
    """ichor wraps every third *active* feature of `rbf-cyclic`. Feature 3 lies in [0, π], so is immaterial."""
    azimuths = {j for j in leaf.dims if j % 3 == 2}
    return leaf.type == "rbf-cyclic" and azimuths - {2} != set(leaf.dims[2::3]) - {2}


def parse(text: str, name: str) -> AtomModel:
    file = _Sections(text)
    atoms, d, n = (
        file.counts("dimensions", f"number_of_{what}")[0] for what in ("atoms", "features", "training_points")
    )
    for key in ("scaling.x", "scaling.y"):
        if (scaling := " ".join(file.get("training_data", key))).lower() not in ("", "none"):
            raise DataError(f"It says `{key} {scaling}`, but holds no scales. Train it again without scaling.")
    x, y, weights = (file.block(block, n, width) for block, width in zip(_BLOCKS, (d, 1, 1), strict=True))
    tree = file.tree(d)
    if any(map(ichor_wraps_otherwise, leaves(tree))):
        _warn(f"{name}: features 3, 6, 9, ... of its rbf-cyclic kernel are wrapped here; ichor wraps others.")
    factor = file.numbers("kernels", "prefactor")[0] if file.get("kernels", "prefactor") else 1.0
    if factor <= 0:
        raise DataError("Its prefactor is not positive.")
    if factor != 1:
        _warn(f"{name}: its kernel is multiplied by the prefactor {factor:g} here; ichor 4 ignores that line.")
    nugget = file.numbers("metadata", "nugget")[0] if file.get("metadata", "nugget") else 1e-10
    likelihood = number(" ".join(file.get("metadata", "likelihood")))
    quantity = file.words("system", "property")[0]
    return AtomModel(
        system=file.words("system", "name")[0],
        atom=file.words("system", "atom")[0],
        property=quantity,
        frame=tuple(atom - 1 for atom in file.counts("system", "ALF")),
        atoms=atoms,
        mean=file.mean(d),
        tree=tree,
        nugget=nugget / factor,
        x=x,
        y=y[:, 0],
        weights=weights[:, 0] * factor,
        x_units=tuple(file.get("training_data", "units.x")) or default_units(d),
        y_unit=" ".join(file.get("training_data", "units.y")) or default_unit(quantity),
        likelihood=likelihood if np.isfinite(likelihood) else None,
        notes=file.notes,
    )


def _warn(message: str) -> None:
    warnings.warn(message, PesmithWarning, stacklevel=4)


def read_model(path: PathLike) -> AtomModel:
    """A model by FEREBUS or any other writer of its format."""
    text = read_text(path)
    try:
        return parse(text, str(path))
    except InputError as error:
        raise DataError(f"Cannot read {path}. {error}") from None


def model_files(path: PathLike) -> list[Path]:
    """The `.model` file that `path` is, or those in the folder that it is; otherwise none."""
    path = Path(path)
    if not path.is_dir():
        return [path] * (path.suffix.lower() == SUFFIX)
    # Hidden files are such as macOS leaves beside each real one.
    return sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == SUFFIX and file.is_file())


def read_energy_models(folder: PathLike) -> list[AtomModel]:
    """The `iqa` models in a folder. The others, 25 for each of these, are not parsed."""
    other = re.compile(rf"^[ \t]*property[ \t]+(?!{ENERGY}\s)\S", re.IGNORECASE | re.MULTILINE)
    if not (files := [file for file in model_files(folder) if not other.search(read_text(file))]):
        raise InputError(f"{folder} has no model of the property {ENERGY}, the atomic energy. Train those.")
    return list(map(read_model, files))
