import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import kernels as sk

from pesmith import InputError
from pesmith.kernels import RBF, Linear, Matern32, Matern52, Periodic, RationalQuadratic, parse_kernel

X = np.random.default_rng(0).normal(size=(7, 3))
SCALES = [0.7, 1.3, 2.1]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (RBF(SCALES), sk.RBF(SCALES)),
        (Matern32(SCALES), sk.Matern(SCALES, nu=1.5)),
        (Matern52(SCALES), sk.Matern(SCALES, nu=2.5)),
        (RationalQuadratic(1.4, alpha=0.6), sk.RationalQuadratic(1.4, 0.6)),
        (2 * RBF(1.1) * Matern32(0.9) + Linear(1.0) + 4, 2 * sk.RBF(1.1) * sk.Matern(0.9) + sk.DotProduct(2.0)),
    ],
)
def test_values_equal_scikit_learns(ours, theirs):
    np.testing.assert_allclose(ours(X[:3], X[3:]), theirs(X[:3], X[3:]), rtol=1e-11)


def test_periodic_equals_scikit_learns_on_one_feature():
    np.testing.assert_allclose(Periodic(0.8, [1], period=3)(X), sk.ExpSineSquared(0.8, 3)(X[:, 1:2]), rtol=1e-11)


def test_products_bind_tighter_than_sums():
    expected = Matern52()(X) * Periodic()(X) + Linear()(X)
    np.testing.assert_allclose(parse_kernel("Matern52 * periodic + linear")(X), expected)


@pytest.mark.parametrize(("text", "column"), [("rbf + * rq", 6), ("rbf * matern99", 6), ("rbf rq", 4), ("rbf $", 4)])
def test_a_fault_is_marked(text, column):
    with pytest.raises(InputError) as caught:
        parse_kernel(text)
    lines = str(caught.value).splitlines()
    shown = next(i for i, line in enumerate(lines) if line.strip() == text)
    assert lines[shown + 1].index("^") - lines[shown].index(text) == column


@pytest.mark.parametrize("text", ["(" * 500 + "rbf" + ")" * 500, "rbf+" * 5000 + "rbf", "", "__import__('os')"])
def test_limits_and_nonsense_are_refused(text):
    with pytest.raises(InputError):
        parse_kernel(text)


leaves = st.sampled_from(["rbf", "matern32[0,2]", "rq", "linear", "periodic[1]"]).map(lambda t: (t, parse_kernel(t)(X)))
trees = st.recursive(
    leaves,
    lambda inner: st.builds(
        lambda a, b, add: (f"({a[0]} {'+' if add else '*'} {b[0]})", a[1] + b[1] if add else a[1] * b[1]),
        inner,
        inner,
        st.booleans(),
    ),
    max_leaves=6,
)


@given(trees)
def test_an_expression_is_the_same_arithmetic_on_matrices(tree):
    np.testing.assert_allclose(parse_kernel(tree[0])(X), tree[1], atol=1e-12)


@given(st.text("rbfq()[]+*,:=.0123e -", max_size=20))
def test_any_text_parses_or_is_refused_plainly(text):
    try:
        assert np.isfinite(parse_kernel(text)(X)).all()
    except InputError as error:
        assert str(error)
