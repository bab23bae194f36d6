"""Every kernel's tiles and reverse passes, against finite differences."""

import numpy as np
import pytest
from potentials import central_difference

from pesmith.kernels import Averaged, Features, parse_kernel
from pesmith.kernels.base import Want

SWAP = np.array([[0, 1, 2, 3], [1, 0, 2, 3]])
EXPRESSIONS = [
    "rbf",
    "matern32",
    "matern52",
    "rq",
    "periodic(period=3)",
    "linear",
    "constant",
    "2.5 * rbf(length_scale=1.5)",
    "matern52[0,2] * periodic[1,3] + linear + 0.3",
    "(rq + linear[1]) * matern32 * rbf[2:4]",
    "additive(matern52)",
    "additive(rq, order=3)",
]


@pytest.fixture(params=[(text, twist) for text in EXPRESSIONS for twist in ("plain", "circle", "averaged")], ids=str)
def kernel(request):
    text, twist = request.param
    rng = np.random.default_rng(0)
    periods = np.array([0, 0, 0, 2.0]) * (twist == "circle")
    kernel = Averaged(parse_kernel(text), SWAP, SWAP) if twist == "averaged" else parse_kernel(text)
    kernel = kernel.adapt(Features(rng.normal(size=(20, 4)), np.array([0, 0, 1, 2]), periods))
    return kernel.with_theta(kernel.theta + rng.normal(-0.5, 0.3, kernel.size))


def tile(kernel, a, b):
    return kernel.tile(kernel.rows(a), kernel.columns(b))


def test_tile_holds_the_slopes_along_its_directions(kernel):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(3, 3, 4)), rng.normal(size=(5, 2, 4))

    def moved(t):
        return kernel(a[:, 0] + t[0] * a[:, 2], b[:, 0] + t[1] * b[:, 1])

    values = tile(kernel, a, b).values
    first = central_difference(moved, np.zeros(2))
    second = central_difference(lambda t: central_difference(moved, t, 1e-4), np.zeros(2), 1e-4)
    np.testing.assert_allclose(values[:, 0, 0], moved([0, 0]), atol=1e-13)
    np.testing.assert_allclose(values[:, 2, 0], first[..., 0], atol=1e-7)
    np.testing.assert_allclose(values[:, 0, 1], first[..., 1], atol=1e-7)
    np.testing.assert_allclose(values[:, 2, 1], second[..., 0, 1], atol=2e-5)


@pytest.mark.parametrize(("pa", "pb"), [(1, 1), (1, 2), (2, 1), (3, 2)])
def test_reverse_pass_matches_finite_differences(kernel, pa, pb):
    rng = np.random.default_rng(2)
    a, b, weights = rng.normal(size=(3, pa, 4)), rng.normal(size=(5, pb, 4)), rng.normal(size=(3, pa, pb, 5))

    def total(kernel, x):
        return (tile(kernel, np.concatenate([x[:, None], a[:, 1:]], axis=1), b).values * weights).sum()

    gradient = tile(kernel, a, b).back(weights, Want.THETA | Want.INPUTS)
    by_theta = central_difference(lambda t: total(kernel.with_theta(t), a[:, 0]), kernel.theta)
    np.testing.assert_allclose(gradient.theta, by_theta, rtol=1e-6, atol=1e-7)
    by_inputs = central_difference(lambda x: total(kernel, x), a[:, 0])
    np.testing.assert_allclose(gradient.inputs, by_inputs, rtol=1e-6, atol=1e-7)


def test_matrix_with_slopes_is_a_covariance(kernel):
    jets = np.random.default_rng(3).normal(size=(8, 3, 4))
    matrix = tile(kernel, jets, jets).values.transpose(0, 1, 3, 2).reshape(24, 24)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-6)
    assert np.linalg.eigvalsh(matrix).min() > -1e-6


def test_every_hyperparameter_has_a_name(kernel):
    assert len(kernel.describe(list("abcd"))) == kernel.size
