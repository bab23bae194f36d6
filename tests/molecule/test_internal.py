import numpy as np
import pytest
from ase import Atoms
from geometries import rattled

from pesmith.molecule.descriptors import make_descriptor
from pesmith.molecule.internal import values
from pesmith.molecule.symmetry import find_symmetry


def internals(numbers, positions, mode="auto"):
    return make_descriptor("internal", numbers, positions, find_symmetry(numbers, positions, mode).permutations)


def test_values_agree_with_ase():
    for chain in np.random.default_rng(0).standard_normal((10, 4, 3)):
        atoms = Atoms("C4", chain)
        a, b, t = np.radians([atoms.get_angle(0, 1, 2), atoms.get_angle(1, 2, 3), atoms.get_dihedral(0, 1, 2, 3)])
        assert values("r", chain[:2]) == pytest.approx(atoms.get_distance(0, 1))
        assert values("angle", chain[:3]) == pytest.approx(a)
        assert values("cos", chain[:3]) == pytest.approx(np.cos(a))
        assert values("dihedral", chain) % (2 * np.pi) == pytest.approx(t)
        assert values("twist_cos", chain) == pytest.approx(np.sin(a) * np.sin(b) * np.cos(t))
        assert values("twist_sin", chain) == pytest.approx(np.sin(a) * np.sin(b) * np.sin(t))


@pytest.mark.parametrize("name", ["H2CO", "NH3", "CH3CH2OH", "C6H6", "isobutane", "cyclobutane", "CH3COOH"])
def test_bent_molecules_get_3n_minus_6_bonds_angles_and_dihedrals(name):
    numbers, positions = rattled(name)
    descriptor = internals(numbers, positions)
    kinds = [kind for kind, _ in descriptor.coordinates]
    assert [kinds.count(kind) for kind in ("r", "angle", "dihedral")] == [len(numbers) - k for k in (1, 2, 3)]
    assert len(kinds) == 3 * len(numbers) - 6
    assert (descriptor.periods == 2 * np.pi * (np.array(kinds) == "dihedral")).all()


@pytest.mark.parametrize("name", ["ethanol", "toluene", "aspirin"])
def test_hot_trajectories_need_no_extra_coordinates(public_data, name):
    data = np.load(public_data / "rmd17" / f"rmd17_{name}_train_01.npz")
    assert len(internals(data["nuclear_charges"], data["coords"]).labels) == data["coords"][0].size - 6


@pytest.mark.parametrize("name", ["CO2", "HCN", "C2H2", "NCCN", "CH3CN", "C3H4_D2d", "2-butyne", "H2CO", "C6H6"])
def test_derivatives_are_smooth_at_exactly_linear_and_planar_geometries(name):
    descriptor = internals(*rattled(name))
    exact, near = rattled(name, 1, 0)[1], rattled(name, 1, 1e-7)[1]
    assert np.allclose(descriptor.jacobian(exact), descriptor.jacobian(near), atol=1e-4)
    gradient = np.ones_like(descriptor.features(exact))
    assert np.allclose(descriptor.curvature(exact, gradient), descriptor.curvature(near, gradient), atol=1e-3)


def test_a_straight_geometry_outside_the_data_has_finite_derivatives():
    descriptor = internals(*rattled("H2O2"))
    assert np.isfinite(descriptor.jacobian(rattled("C2H2", 1, 0)[1])).all()


def test_long_chains_and_clusters_have_full_rank():
    chain = np.outer(1.25 * np.arange(7), [0, 0, 1]) + 0.03 * np.random.default_rng(0).normal(size=(9, 7, 3))
    water_numbers, water = rattled("H2O")
    dimer = np.hstack([water, water[::-1] + np.array([3, 1, 0])])
    for numbers, positions in [(np.array([1, 6, 6, 6, 6, 6, 7]), chain), (np.tile(water_numbers, 2), dimer)]:
        descriptor = internals(numbers, positions)
        jacobians = descriptor.jacobian(positions)[:, descriptor.columns[0]]
        assert (np.linalg.matrix_rank(jacobians, tol=1e-9) == 3 * len(numbers) - 6).all()


def test_without_exchanges_or_dihedrals_there_is_one_image():
    descriptor = internals(*rattled("H2O"), "none")
    assert descriptor.labels == ("r(H2,O1)", "r(H3,O1)", "angle(H3,O1,H2)")
    assert descriptor.rows.tolist() == descriptor.columns.tolist() == [[0, 1, 2]]
