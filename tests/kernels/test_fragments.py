"""The compiled kernel against the same one built from `Sum`, `Scaled` and `Averaged`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from potentials import central_difference

from pesmith.kernels import Averaged, RationalQuadratic, Scaled, Sum, fragment_sums, fragments
from pesmith.kernels.base import Want
from pesmith.kernels.coordinates import Coordinates
from pesmith.kernels.fragments import Fragment, Fragments, Layout
from pesmith.kernels.matrices import Columns
from pesmith.regression.expansion import Expansion

LAYOUT = Layout(
    (
        Fragment("one", np.array([[0], [1]]), np.array([[0], [1]]), np.array([0])),
        Fragment("three", np.array([[2, 3, 4]]), np.array([[2, 3, 4], [3, 2, 4]]), np.array([0, 0, 1])),
    ),
    6,
)


def make(seed):
    rng = np.random.default_rng(seed)
    ties = np.array([[*range(7), 4, 5], [*range(7), 7, 7]])
    return Fragments(LAYOUT, rng.normal(0.3, 0.3, 7), ties, rng.uniform(0.2, 1, 8), rng.normal(0, 0.5, 8)), rng


def plain(kernel):
    variances, alphas, scales = kernel.values
    parts = []
    for part, variance, alpha, own in zip(LAYOUT.fragments, variances, alphas, np.split(scales, [1]), strict=True):
        d = len(part.owners)
        coordinates = Coordinates(np.arange(d), np.zeros(d), part.owners, np.zeros(d))
        radial = RationalQuadratic(own, coordinates=coordinates, alpha=alpha, lowered=kernel.lowered)
        parts.append(Scaled(Averaged(radial, part.rows, part.columns), variance * len(part.rows) ** 2))
    return Sum(tuple(parts))


def jets(rng, n, p):
    return rng.standard_normal((n, p, 6)) * ((rng.random((p, 6)) < 0.5) | (np.arange(p) == 0)[:, None])


@given(st.integers(0, 999), st.sampled_from([1, 2, 4]), st.sampled_from([1, 3]), st.integers(1, 35), st.booleans())
def test_matrices_and_their_derivatives_are_those_of_the_plain_kernel(seed, pa, pb, n, lowered):
    kernel, rng = make(seed)
    assert kernel.split()[0] == pytest.approx(plain(kernel).split()[0])
    kernel = kernel.split()[1] if lowered else kernel
    a, b, weights = jets(rng, 3, pa), jets(rng, n, pb), rng.standard_normal((3 * pa, n * pb))
    ours, theirs = Columns.of(kernel, b), Columns.of(plain(kernel), b)
    assert ours.matrix(a) == pytest.approx(theirs.matrix(a), abs=1e-11)
    found = ours.gradient(a, weights, Want.THETA | Want.INPUTS)
    assert found.inputs == pytest.approx(theirs.gradient(a, weights, Want.INPUTS).inputs, abs=1e-9)
    slopes = central_difference(lambda t: np.sum(weights * Columns.of(kernel.with_theta(t), b).matrix(a)), kernel.theta)
    assert found.theta == pytest.approx(slopes, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("cold", [False, True])
@pytest.mark.parametrize("p", [1, 4])
def test_predictions_are_those_of_the_plain_kernel_with_numba_or_without(cold, p, monkeypatch):
    for module in (fragments, fragment_sums):
        monkeypatch.setattr(module, "numba_is_cold", lambda: cold)
    kernel, rng = make(0)
    centres, weights, x = jets(rng, 21, p), rng.standard_normal((21, p)), rng.standard_normal((1 if cold else 20, 6))
    ours, theirs = (Expansion.of(k.split()[1], centres, weights, 2.0) for k in (kernel, plain(kernel)))
    for found, expected in zip(ours.evaluate(x, True), theirs.evaluate(x, True), strict=True):
        assert found == pytest.approx(expected, abs=1e-11)
    rows = [Columns.of(k, centres).matrix(x[:, None]) for k in (kernel, plain(kernel))]
    assert rows[0] == pytest.approx(rows[1], abs=1e-12)
