"""Ways in which such programs have failed their users, where the right result takes a whole job to show."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from potentials import WATER, water_set
from scipy.spatial.transform import Rotation

import pesmith
from pesmith import Dataset, PesmithWarning, units
from pesmith.formats.datasets import write
from pesmith.formats.source import export_source
from pesmith.sampling.labeller import Labeller, Waiting
from pesmith.sampling.store import Store

DATA, TEST = water_set(), water_set(20, seed=1, spread=0.03)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


def test_declared_units_give_the_same_predictions():
    found = []
    for unit in ("eV", "hartree", "kcal/mol"):
        size = units.energy(unit)
        write("a.xyz", replace(DATA, energies=DATA.energies / size, forces=DATA.forces / size))
        found.append(pesmith.fit(pesmith.read("a.xyz", energy_unit=unit)).predict(TEST).energy)
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-5, rtol=0)


def test_copies_among_the_inducing_points_are_reported_and_harmless():
    x = DATA.positions[0]
    positions = np.concatenate([DATA.positions, [x, x @ Rotation.random(rng=0).as_matrix(), x[[0, 2, 1]]]])
    data = Dataset(DATA.numbers, positions, np.append(DATA.energies, [DATA.energies[0]] * 3))
    with pytest.warns(PesmithWarning, match="frames 40, 41, 42: duplicates of frame 0"):
        surface = pesmith.fit(data, method="sgpr", inducing=43)
    assert surface.test(TEST).errors["energy"]["mae"] < 1e-3


@pytest.mark.parametrize(
    "threshold", ["regression.gpr._TUNING_ROWS", "regression.gpr._DIRECT_ROWS", "regression.staged._FIRST_ROWS"]
)
def test_results_agree_on_both_sides_of_a_threshold(monkeypatch, threshold):
    found = []
    for rows in (4 * len(DATA) + 4, 4 * len(DATA) - 4):
        monkeypatch.setattr(f"pesmith.{threshold}", rows)
        surface = pesmith.fit(DATA)
        assert surface.summary()["solver"] in ("cholesky", "iterative")
        found.append(surface.predict(TEST).energy)
    np.testing.assert_allclose(*found, atol=2e-5, rtol=0)


@pytest.mark.parametrize("mode", [{"forces": True}, {"baseline": "ase:calculators:cheap"}], ids=["forces", "baseline"])
def test_active_learning_interrupted_in_its_second_round_ends_as_an_unbroken_run(monkeypatch, mode):
    def run(folder):
        with warnings.catch_warnings(action="ignore"):
            start = Dataset(DATA.numbers, [WATER])
            return pesmith.spectrum(start, level="ase:calculators:Water", folder=folder, workers=1, **mode)

    def interrupted(*args, **options):
        batches.append(label(*args, **options))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return batches[-1]

    label, batches = Labeller.label, []
    monkeypatch.setenv("CALLS", str(log := Path("calls").resolve()))
    monkeypatch.setattr(Labeller, "label", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run("broken")
    resumed, calls = run("broken"), log.read_text().splitlines()
    whole = run("whole")
    assert len(calls) == len(set(calls))
    assert resumed.single_points == whole.single_points
    np.testing.assert_allclose(resumed.levels, whole.levels, atol=0.05)


def test_a_levels_name_stays_text_in_the_run_folder():
    level = "file:x');DROP/**/TABLE/**/points;--"
    pesmith.compute(DATA[:3], level, "a.run")
    with pytest.raises(Waiting):
        pesmith.compute(Dataset(DATA.numbers, DATA.positions[:4]), level, "a.run")
    with Store("a.run") as store:
        np.testing.assert_array_equal(store.samples(level).energies, DATA.energies[:3])


def test_a_name_that_is_no_identifier_stays_out_of_exported_source():
    with pytest.raises(pesmith.InputError, match="name"):
        export_source("a.c", pesmith.fit(DATA[:8]), "c", name="x(){} /*")
    assert not Path("a.c").exists()
