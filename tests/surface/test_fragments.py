"""Surfaces made of fragments: symmetry, derivatives, files, walls and the calculator."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet
from geometries import shuffled
from potentials import central_difference, water_set
from scipy.spatial.transform import Rotation
from springs import spring_set

import pesmith
from pesmith.molecule.bonds import automorphisms
from pesmith.molecule.check import check

TEST = spring_set("CH3OH", 30, seed=1)


@pytest.fixture(scope="module")
def methanol():
    return pesmith.fit(spring_set("CH3OH", 25))


def test_fragments_are_the_default_and_beat_one_global_kernel(methanol):
    assert methanol.summary()["descriptor"] == "fragments"
    whole = pesmith.fit(spring_set("CH3OH", 25), descriptor="log")
    assert methanol.test(TEST).errors["forces"]["mae"] < 0.5 * whole.test(TEST).errors["forces"]["mae"]
    assert pesmith.fit(water_set(10)).summary()["descriptor"] != "fragments"


def test_cross_validated_forces_are_cartesian_errors(methanol):
    ratio = methanol.record.held_out.errors["forces"]["mae"] / methanol.test(TEST).errors["forces"]["mae"]
    assert 0.3 < ratio < 3
    assert np.abs(methanol.record.held_out.force_errors.sum(axis=1)).max() < 1e-9


@pytest.mark.parametrize("scale", [1.0, 0.7, 1.5])
def test_forces_and_hessians_are_true_derivatives_inside_the_wall_too(scale):
    methanol = pesmith.fit(spring_set("CH3OH", 6), noise=1e-7)  # smooth enough for finite differences
    x = scale * TEST.positions[:1]
    assert (methanol.wall.energy(x)[0] > 0) == (scale != 1.0)
    slopes = central_difference(lambda y: methanol.evaluate(y, False)[0][0], x, 1e-4)
    assert methanol.evaluate(x, True)[1] == pytest.approx(-slopes, rel=1e-4, abs=1e-4)
    second = central_difference(lambda y: methanol.evaluate(y, True)[1].ravel(), x, 1e-4).reshape(18, 18)
    assert methanol.second_derivatives(x)[0] == pytest.approx(-second, rel=1e-4, abs=1e-3)


def test_any_numbering_turn_or_reflection_gives_the_same_energy(methanol):
    other = -shuffled(TEST.numbers, TEST.positions) @ Rotation.random(rng=0).as_matrix() + 3.0
    a, b = methanol.predict(TEST.positions), methanol.predict(other)
    assert b.energy == pytest.approx(a.energy, abs=1e-7)
    assert np.array_equal(a.outside, b.outside)


def test_three_methyl_groups_are_exactly_symmetric_without_a_warning():
    with warnings.catch_warnings(action="error"):
        surface = pesmith.fit(spring_set("isobutane", 4), descriptor="fragments", optimiser=None)
    assert surface.summary()["permutations"] == 1296
    x, swaps = spring_set("isobutane", 1, seed=1).positions, automorphisms(surface.numbers, surface.symmetry.bonds)[0]
    energies = surface.evaluate(x[0][swaps], False)[0]
    assert np.ptp(energies) < 1e-8


def test_without_symmetry_like_atoms_differ():
    surface = pesmith.fit(spring_set("CH4", 6), symmetry="none")
    x = spring_set("CH4", 1, seed=1).positions
    assert abs(surface.predict(x).energy - surface.predict(x[:, [0, 2, 1, 3, 4]]).energy) > 1e-6


def test_separate_molecules_can_be_fitted():
    first, second = water_set(20), water_set(20, seed=1)
    positions = np.concatenate([first.positions, second.positions + np.array([0, 0, 3.0])], axis=1)
    forces = np.concatenate([first.forces, second.forces], axis=1)
    surface = pesmith.fit(pesmith.Dataset([8, 1, 1] * 2, positions, first.energies + second.energies, forces))
    assert surface.record.held_out.errors["forces"]["mae"] < 0.01 * forces.std()


@pytest.mark.parametrize("options", [{"method": "krr"}, {"kernel": "rbf"}, {"symmetry": "all"}])
def test_options_that_fragments_cannot_honour_are_refused(options):
    with pytest.raises(pesmith.InputError, match="descriptor fragments needs"):
        pesmith.fit(TEST, descriptor="fragments", **options)


def test_a_new_process_predicts_one_geometry_without_numba(methanol, tmp_path):
    methanol.save(tmp_path / "m.pes")
    script = (
        "import sys, pesmith; s = pesmith.load(sys.argv[1]); p = s.predict(1.01 * s.record.training.positions[0]);"
        "assert 'numba' not in sys.modules; print(p.energy, p.energy_std, *p.forces.ravel())"
    )
    words = subprocess.run([sys.executable, "-c", script, tmp_path / "m.pes"], capture_output=True, check=True).stdout
    found = methanol.predict(1.01 * methanol.record.training.positions[0])
    assert np.array(words.split(), float) == pytest.approx(
        [found.energy, found.energy_std, *found.forces.flat], abs=1e-7
    )


@pytest.mark.parametrize("molecule", ["methanol", "water"])
def test_pushing_two_atoms_together_or_a_bond_apart_finds_no_hole(molecule, methanol):
    surface = methanol if molecule == "methanol" else pesmith.fit(water_set(25))
    training = surface.record.training
    for a, b in zip(*np.triu_indices(len(training.numbers), 1), strict=True):
        path = np.repeat(training.positions[:1], 60, axis=0)
        path[:, b] = path[:, a] + np.geomspace(0.05, 6, 60)[:, None] * (path[:, b] - path[:, a])
        found = surface.predict(path, forces=False, std=False)
        assert found.energy.min() > training.energies.min() - 2 * np.ptp(training.energies)
        assert found.energy[[0, -1]].min() > training.energies.max() + 5 and found.outside[[0, -1]].all()


def test_the_calculator_agrees_with_predict_in_any_atom_order_and_reports_leaving(methanol):
    order, frames = [3, 0, 5, 1, 2, 4], methanol.record.training.positions
    atoms = Atoms(TEST.numbers[order], calculator=methanol.calculator())
    for x in [*frames[:4], *shuffled(TEST.numbers, frames[:4]), *frames[:2]]:
        atoms.positions = x[order]
        expected = methanol.predict(atoms)
        assert atoms.get_forces() == pytest.approx(expected.forces, abs=1e-7)
        assert atoms.get_potential_energy() == pytest.approx(expected.energy, abs=1e-7)
        assert atoms.calc.get_property("energy_std", atoms) == pytest.approx(expected.energy_std)
    assert pickle.loads(pickle.dumps(atoms.calc)).get_potential_energy(atoms) == atoms.get_potential_energy()
    atoms.positions *= 1.4
    with pytest.warns(pesmith.PesmithWarning, match="outside"):
        atoms.get_forces()
    assert atoms.calc.results["outside"]
    atoms.pbc = True
    with pytest.raises(pesmith.DataError, match="free molecule"):
        atoms.get_forces()


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_ethanol_from_thirty_frames_is_accurate_and_conserves_energy(public_data):
    data = pesmith.read(public_data / "rmd17" / "rmd17_ethanol_train_01.npz", energy_unit="kcal/mol")
    surface = pesmith.fit(data[:30])
    assert surface.test(data[-100:]).errors["forces"]["mae"] < 0.04
    atoms = Atoms(data.numbers, data.positions[0], calculator=surface.calculator())
    before = atoms.get_total_energy()
    VelocityVerlet(atoms, 0.2 * units.fs).run(1000)
    assert atoms.get_total_energy() == pytest.approx(before, abs=3e-3)


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_a_moving_proton_makes_both_ends_of_malonaldehyde_alike(public_data):
    data = check(pesmith.read(public_data / "qm22" / "Malonaldehyde.zip", energy_unit="hartree")).data
    data = data[np.random.default_rng(0).permutation(len(data))]
    surface = pesmith.fit(data[:150])
    assert surface.summary()["descriptor"] == "fragments" and surface.summary()["permutations"] > 1
    assert not surface.wall.energy(data.positions[data.energies < data.energies.min() + 3.0]).any()
    assert surface.test(data[-300:]).errors["energy"]["mae"] < 0.3 * data.energies.std()


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_tuning_on_few_energies_flatters_neither_the_errors_nor_the_error_bars(public_data):
    data = pesmith.read(public_data / "rmd17" / "rmd17_salicylic_train_01.npz", energy_unit="kcal/mol")
    surface = pesmith.fit(data[:70], forces=False)
    tested = surface.test(data[700:])
    assert tested.coverage95 > 0.9
    assert surface.record.held_out.errors["energy"]["mae"] > 0.7 * tested.errors["energy"]["mae"]
