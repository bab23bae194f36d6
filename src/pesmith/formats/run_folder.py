"""A run folder as a data file. `water.run` gives the level of its last command; `water.run#mp2/cc-pvtz` another."""

from pathlib import Path

import numpy as np

from pesmith.errors import DataError
from pesmith.formats.contents import Contents, select
from pesmith.sampling.store import Store
from pesmith.surface.base import Surface


def split_level(path: Path) -> tuple[Path, str | None]:
    folder, mark, level = str(path).rpartition("#")
    return (Path(folder), level) if mark and not path.exists() and Path(folder).is_dir() else (path, None)


def parse(folder: Path, level: str | None, keep: slice) -> Contents:
    with Store(folder) as store:
        data = store.samples(level)
    data = data[frames := select(len(data), keep)]
    labels = {"energy": data.energies, "forces": data.forces, "dipole": data.dipoles}
    values = {name: array for name, array in labels.items() if array is not None}
    return Contents(
        frames, np.broadcast_to(data.numbers, data.positions.shape[:2]), data.positions, values, "eV", "Å", True
    )


def load_surface(folder: Path, name: str | None) -> Surface:
    """The model that active learning left at a level, unless a grid came after it; or else a fit to its points."""
    from pesmith.surface.fitting import fit
    from pesmith.surface.model_file import read_model

    with Store(folder) as store:
        data, level = store.samples(name), store.spelling(name) if name else store.fact("level")
        models, others = store.fact("models") or {}, [counts["level"] for counts in store.counts()]
        if level in models and not store.fact(f"grid {level}"):
            return read_model(folder / Path(models[level]).name)
    try:
        return fit(data)
    except DataError as error:
        hint = f" Name another level as in {folder}#{others[0]}." * (len(others) > 1)
        raise DataError(f"{folder} at {level}: {error}{hint}") from None
