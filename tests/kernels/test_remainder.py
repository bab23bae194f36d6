"""A flat kernel sum, with its quadratic part taken out, against the plain formula in extended precision."""

import numpy as np
import pytest

from pesmith.kernels import Averaged, Features, Matern52, RationalQuadratic
from pesmith.regression.expansion import Expansion

SWAPS = np.array([[0, 1, 2], [1, 0, 2]])


def expansion(length, kind=RationalQuadratic):
    """Weights that interpolate a smooth function's values and slopes: huge, and of both signs."""
    rng = np.random.default_rng(0)
    jets = rng.uniform(-0.1, 0.1, (40, 2, 3))
    kernel = Averaged(kind(length), SWAPS[:1], SWAPS).adapt(Features.plain(jets[:, 0])).split()[1]
    matrix = kernel.tile(kernel.rows(jets), kernel.columns(jets)).values.transpose(0, 1, 3, 2).reshape(80, 80)
    total = jets.sum(axis=2)
    labels = np.column_stack([np.sin(9 * total[:, 0]), 9 * np.cos(9 * total[:, 0]) * total[:, 1]])
    return Expansion(kernel, jets, np.linalg.solve(matrix + 1e-16 * np.eye(80), labels.ravel()).reshape(40, 2))


def reference(sum_, x, length, alpha=2.0):
    c, t = sum_.centres[:, 0, SWAPS].astype(np.longdouble), sum_.directions[:, SWAPS]
    a, delta = sum_.weights[:, :1], x[:, None, None] - c
    u, s = -0.5 * (delta**2).sum(axis=3) / length**2, (delta * t).sum(axis=3) / length**2
    first, second = (1 - u / alpha) ** (-alpha - 1), (1 + 1 / alpha) * (1 - u / alpha) ** (-alpha - 2)
    values = a * np.expm1(-alpha * np.log1p(-u / alpha)) + first * s
    slopes = (first[..., None] * t - (a * first + second * s)[..., None] * delta) / length**2
    return values.mean(axis=2).sum(axis=1), slopes.mean(axis=2).sum(axis=1)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
def test_the_split_sum_is_the_same_function_with_less_rounding():
    sum_, x = expansion(2.0), np.random.default_rng(1).uniform(-0.1, 0.1, (50, 3))
    assert np.abs(sum_.weights).max() > 1e9
    values, slopes = reference(sum_, x, 2.0)
    found, plain = sum_.evaluate(x, True), sum_._columns.sums(x[:, None], sum_.weights, True)
    assert np.abs(found[0] - values).max() < 2 * np.abs(plain[0] - values).max()
    assert np.abs(found[1] - slopes).max() < 0.1 * np.abs(plain[1] - slopes).max()


def test_other_kernels_and_short_length_scales_are_left_whole():
    assert expansion(0.05).parts is None
    assert expansion(2.0, Matern52).parts is None
