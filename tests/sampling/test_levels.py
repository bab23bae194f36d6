import numpy as np
import pytest
from potentials import WATER, water_set

import pesmith
from pesmith import Dataset, PesmithWarning, units
from pesmith.sampling import labeller, workers
from pesmith.sampling.levels import parse_level
from pesmith.sampling.store import Store

OHH = np.array([8, 1, 1])
BENT = WATER + 0.04 * np.random.default_rng(0).normal(size=(3, 3))


@pytest.mark.parametrize(
    "name",
    ["hf/sto-3g", "b3lyp/sto-3g", "mp2/6-31g", "ccsd/6-31g", "ccsd(t)/6-31g", "ccsd(t)/6-31g charge=1 spin=1", "xtb"],
)
def test_forces_match_central_differences(name):
    level, step = parse_level(name), 1e-3 * np.random.default_rng(1).normal(size=(3, 3))
    ahead, behind = (level.label(OHH, BENT + s, False)[level.key].energy for s in (step, -step))
    found = level.label(OHH, BENT, True)
    assert list(found) == [*level.passes, level.key]
    work = np.sum(found[level.key].forces * step)
    assert work == pytest.approx((behind - ahead) / 2, abs=3e-7)


def test_hydrogen_has_its_textbook_energy_and_pulls_together():
    level, numbers = parse_level("HF/STO-3G"), np.array([1, 1])
    near, far = (level.label(numbers, np.array([[0, 0, 0], [0, 0, r]]), True)[level.key] for r in (0.740848, 1.0))
    assert near.energy / units.energy("hartree") == pytest.approx(-1.1167, abs=1e-4)  # Szabo and Ostlund
    assert far.forces[0, 2] > 0 > far.forces[1, 2]


def test_one_coupled_cluster_point_also_stores_the_cheaper_levels(tmp_path):
    # PySCF has run on this process's threads first, which hangs workers that are forked.
    direct = parse_level("mp2/sto-3g").label(OHH, water_set(4).positions[0], False)["mp2/sto-3g"].energy
    pesmith.compute(water_set(4), "ccsd(t)/sto-3g", tmp_path, workers=2)
    assert pesmith.compute(water_set(4), "hf/sto-3g", tmp_path, forces=False).tally.computed == 0
    assert pesmith.read(f"{tmp_path}#MP2/sto-3g").energies[0] == pytest.approx(direct, abs=1e-8)


def test_cheaper_levels_keep_the_order_of_the_geometries_whichever_worker_is_quickest(tmp_path, monkeypatch):
    def last_first(*task):
        arrived = {i: outcome for group in workers.run(*task) for i, outcome in group.items()}
        return ({i: arrived[i]} for i in sorted(arrived, reverse=True))

    monkeypatch.setattr(labeller, "run", last_first)
    asked = water_set(4).positions
    pesmith.compute(Dataset(OHH, asked), "ccsd(t)/sto-3g", tmp_path, workers=1)
    for method in ("hf", "mp2", "ccsd", "ccsd(t)"):
        np.testing.assert_array_equal(pesmith.read(f"{tmp_path}#{method}/sto-3g").positions, asked)


def test_a_failed_point_leaves_nothing_waiting_at_the_cheaper_levels(tmp_path):
    with pytest.warns(PesmithWarning, match="1 of 1 points failed"):
        pesmith.compute(Dataset(OHH, [2.2 * WATER]), "mp2/6-31g", tmp_path, scf_cycles=2)
    with Store(tmp_path) as store:
        assert [(row["level"], row["failed"], row["waiting"]) for row in store.counts()] == [("mp2/6-31g", 1, 0)]


def test_frozen_core_density_fitting_and_dipoles():
    found = {}
    for name in ("mp2/cc-pvdz", "mp2/cc-pvdz all-electron", "ri-mp2/cc-pvdz", "hf/cc-pvdz"):
        level = parse_level(name)
        found[name] = level.label(OHH, WATER, False)[level.key]
    frozen, whole, fitted, field = found.values()
    assert 0.03 < frozen.energy - whole.energy < 0.1
    assert 0 < abs(fitted.energy - frozen.energy) < 5e-3
    np.testing.assert_allclose(field.dipole / 0.2081943, [0, 2.06, 0], atol=0.02)  # debye


def test_an_unconverged_point_is_failed(tmp_path):
    with pytest.warns(PesmithWarning, match="1 of 1 points failed"):
        found = pesmith.compute(Dataset(OHH, [2.2 * WATER]), "hf/6-31g", tmp_path, scf_cycles=2)
    assert (found.tally.failed, len(found.data)) == (1, 0)
    assert pesmith.compute(Dataset(OHH, [2.2 * WATER]), "hf/6-31g", tmp_path, retry=True).tally.computed == 1
