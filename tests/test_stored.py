"""The files of every release open, and give what they gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from potentials import water_energy, water_forces

import pesmith
from pesmith.formats.source import source_text
from pesmith.regression.settings import METHODS

STORED = Path(__file__).parent / "stored"


def name(path):
    return path.relative_to(STORED).as_posix()


def test_every_method_is_stored():
    assert {path.stem for path in STORED.glob("*/*.pes")} >= {*METHODS, "grid", "fragments", "delta"}


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.pes")), ids=name)
def test_a_model_predicts_as_it_did(path):
    then = json.loads(path.with_name("expected.json").read_text())[path.stem]
    surface = pesmith.load(path)
    now = surface.predict(then["positions"])
    assert now.energy == pytest.approx(then["energy"], abs=1e-6)
    assert now.energy_std == pytest.approx(then["energy_std"], rel=0.02)
    np.testing.assert_allclose(now.forces, then["forces"], atol=1e-5)
    assert abs(now.energy - then["truth"]) < 0.05
    assert surface.summary()["n_train"] > 0


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.pes")), ids=name)
def test_a_model_of_every_kind_follows_a_trajectory_and_exports(path):
    surface = pesmith.load(path)
    atoms = Atoms(surface.numbers, surface.record.training.positions[0], calculator=surface.calculator())
    for seed in range(3):
        atoms.rattle(0.005, seed)
        np.testing.assert_allclose(atoms.get_forces(), surface.predict(atoms).forces, atol=1e-4)
    assert "double pesmith_energy(" in source_text(surface, "c")


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.run")), ids=name)
def test_a_run_folder_is_data_and_repeats_nothing(path, tmp_path):
    data = pesmith.read(copy := shutil.copytree(path, tmp_path / path.name))
    np.testing.assert_allclose(data.energies, water_energy(data.positions), rtol=1e-14)
    np.testing.assert_allclose(data.forces, water_forces(data.positions), atol=1e-12)
    tally = pesmith.compute(data, "ase:calculators:Water", copy).tally
    assert (tally.reused, tally.computed) == (4, 0)
