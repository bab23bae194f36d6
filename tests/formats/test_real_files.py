"""Mistakes that would otherwise pass for data."""

import numpy as np
import pytest
from potentials import water_set

import pesmith
from pesmith import DataError
from pesmith.molecule.duplicates import pair_distances

DATA = water_set(10, spread=0.02)
ROWS = np.column_stack([pair_distances(DATA.positions), DATA.energies])
TABLE = "r0,r1,r2,E\n" + "".join(",".join(f"{v:.8f}" for v in row) + "\n" for row in ROWS)


def read(path, text, atoms="O,H,H"):
    path.write_text(text)
    return pesmith.read(path, atoms=atoms, energy_unit="eV")


def test_a_wrong_order_of_elements_is_refused_with_the_right_one(tmp_path):
    with pytest.raises(DataError, match="suggest --atoms O,H,H"):
        read(tmp_path / "water.dat", TABLE, "H,H,O")


def test_a_last_number_cut_short_is_refused_but_a_missing_line_end_is_not(tmp_path):
    np.testing.assert_allclose(read(tmp_path / "water.dat", TABLE[:-1]).energies, DATA.energies)
    with pytest.raises(DataError, match="seems cut off"):
        read(tmp_path / "water.dat", TABLE[:-8])
