"""A run folder as a data file. `water.run` gives the level of its last command; `water.run#mp2/cc-pvtz` another."""

from pathlib import Path

import numpy as np

from pesmith.formats.contents import Contents, select
from pesmith.sampling.store import Store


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
