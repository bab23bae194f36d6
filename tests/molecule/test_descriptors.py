import json

import numpy as np
import pytest
from geometries import rattled
from hypothesis import given
from hypothesis import strategies as st
from potentials import central_difference
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

from pesmith.errors import DataError, InputError
from pesmith.molecule.descriptors import DESCRIPTORS, make_descriptor
from pesmith.molecule.symmetry import find_symmetry
from pesmith.records import flatten, rebuild

MOLECULES = ["CO", "H2O", "CO2", "C2H2", "H2CO", "NH3", "CH3CN", "C3H4_D2d", "CH3CH2OH"]


def described(name, molecule, seed=0):
    numbers, positions = rattled(molecule, seed=seed)
    return make_descriptor(name, numbers, positions, find_symmetry(numbers, positions).permutations), positions


def kernel(descriptor, first, second):
    """A kernel built as the descriptor prescribes, with a different length scale for each orbit."""
    a, b = descriptor.features(np.array([first, second]))
    gaps = a[descriptor.rows][:, None] - b[descriptor.columns]
    gaps = np.where(descriptor.periods > 0, np.sin(gaps / 2), gaps)
    return np.exp(-(gaps**2 / (1 + descriptor.orbits)).sum(-1)).mean()


@pytest.mark.parametrize("molecule", MOLECULES)
@pytest.mark.parametrize("name", DESCRIPTORS)
def test_derivatives_match_finite_differences(name, molecule):
    descriptor, positions = described(name, molecule)
    positions = positions[:2]
    jacobians = descriptor.jacobian(positions)
    gradients = np.random.default_rng(0).standard_normal(jacobians.shape[:2])
    pulls, curvatures = descriptor.pull(positions, gradients), descriptor.curvature(positions, gradients)
    for x, g, jacobian, pull, curvature in zip(positions, gradients, jacobians, pulls, curvatures, strict=True):
        slopes = central_difference(lambda y: descriptor.features(y[None])[0], x)
        assert np.allclose(jacobian, slopes.reshape(len(g), -1), atol=1e-7)
        assert np.allclose(pull.ravel(), g @ jacobian, atol=1e-12)
        second = central_difference(lambda y, g=g: g @ descriptor.jacobian(y[None])[0], x)
        assert np.allclose(curvature, second.reshape(x.size, -1), atol=1e-6)


@pytest.mark.parametrize("molecule", MOLECULES)
@pytest.mark.parametrize("name", DESCRIPTORS)
def test_the_kernel_features_fix_every_internal_direction(name, molecule):
    descriptor, positions = described(name, molecule)
    ranks = np.linalg.matrix_rank(descriptor.jacobian(positions)[:, descriptor.columns[0]], tol=1e-9)
    assert (ranks == max(1, positions[0].size - 6)).all()


@pytest.mark.parametrize("name", DESCRIPTORS)
@given(molecule=st.sampled_from(MOLECULES), seed=st.integers(0, 1000))
def test_rotation_translation_reflection_and_exchange_change_nothing(name, molecule, seed):
    descriptor, (x, y, *_) = described(name, molecule, seed)
    rng = np.random.default_rng(seed)
    moved = x[rng.choice(descriptor.permutations)] @ ortho_group.rvs(3, random_state=rng) + rng.normal(size=3)
    before, after = descriptor.features(np.array([x, moved]))[:, descriptor.columns]
    same = np.isclose(before[:, None], after, atol=1e-9).all(-1)
    assert same.any(0).all() and same.any(1).all()
    expected = pytest.approx(kernel(descriptor, x, y), rel=1e-9)
    assert kernel(descriptor, moved, y) == expected
    assert kernel(descriptor, y, moved) == expected


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_columns_are_the_features_of_the_permuted_geometries(name):
    descriptor, positions = described(name, "CH3CH2OH")
    images = descriptor.features(positions[0, descriptor.permutations])[:, descriptor.columns[0]]
    assert np.allclose(descriptor.features(positions)[0, descriptor.columns[:12]], images)


def test_distances_agree_with_scipy_and_like_pairs_share_an_orbit():
    for name, function in [
        ("Log-Distances", np.log),
        ("inverse-distance", np.reciprocal),
        ("distances", abs),
    ]:
        descriptor, positions = described(name, "H2O")
        assert np.allclose(descriptor.features(positions)[0], function(pdist(positions[0])))
        assert descriptor.labels == ("r(O1,H2)", "r(O1,H3)", "r(H2,H3)")
        assert descriptor.orbits.tolist() == [0, 0, 1]


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_a_stored_descriptor_comes_back_the_same(name):
    descriptor, positions = described(name, "CH3CN")
    arrays = {}
    loaded = rebuild(json.loads(json.dumps(flatten(descriptor, arrays, "descriptor"))), arrays)
    assert (loaded.features(positions) == descriptor.features(positions)).all()
    assert loaded.labels == descriptor.labels


def test_bad_requests_are_explained():
    with pytest.raises(InputError, match="Did you mean 'inverse'"):
        described("invers", "H2O")
    with pytest.raises(DataError, match="single atom"):
        described("log", "H")
