import numpy as np
import pytest
from potentials import central_difference

from pesmith.kernels import Features
from pesmith.kernels.base import Want
from pesmith.kernels.cyclic import CyclicRBF

RNG = np.random.default_rng(0)
LENGTHS = np.array([2.0, 1.5, 3.0])
KERNEL = CyclicRBF(LENGTHS, angles=[1, 2]).adapt(Features.plain(RNG.uniform(-3, 3, (20, 3))))
A, B = RNG.uniform(-7, 7, (4, 2, 3)), RNG.uniform(-7, 7, (5, 2, 3))


def tile(kernel, a, b):
    return kernel.tile(kernel.rows(a), kernel.columns(b))


def exact(a, b):
    d = a[:, None] - b
    d[..., 1:] = np.angle(np.exp(1j * d[..., 1:]))
    return np.exp(-0.5 * np.square(d / LENGTHS).sum(axis=2))


@pytest.mark.parametrize(("level", "kernel"), [(0.0, KERNEL), KERNEL.split()])
def test_tiles_and_their_reverse_pass(level, kernel):
    found = tile(kernel, A, B)
    slopes = central_difference(lambda t: exact(A[:, 0] + t[0] * A[:, 1], B[:, 0] + t[1] * B[:, 1]), np.zeros(2))
    np.testing.assert_allclose(found.values[:, 0, 0] + level, exact(A[:, 0], B[:, 0]), atol=1e-13)
    np.testing.assert_allclose(np.stack([found.values[:, 1, 0], found.values[:, 0, 1]], axis=2), slopes, atol=1e-7)

    def total(kernel, x):
        return (tile(kernel, np.stack([x, A[:, 1]], axis=1), B).values * weights).sum()

    weights = np.random.default_rng(1).normal(size=found.values.shape)
    gradient = found.back(weights, Want.THETA | Want.INPUTS)
    by_theta = central_difference(lambda t: total(kernel.with_theta(t), A[:, 0]), kernel.theta)
    np.testing.assert_allclose(gradient.theta, by_theta, rtol=1e-6)
    np.testing.assert_allclose(gradient.inputs, central_difference(lambda x: total(kernel, x), A[:, 0]), atol=1e-6)
