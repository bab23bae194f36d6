"""The exact and sparse processes against scikit-learn, brute force and finite differences."""

from dataclasses import replace
from decimal import Decimal, localcontext
from functools import partial

import numpy as np
import pytest
from potentials import central_difference
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from pesmith.estimators import GPRegressor, KernelRidgeRegressor, SparseGPRegressor
from pesmith.kernels import RBF, Features, Matern52, parse_kernel
from pesmith.kernels.matrices import Columns
from pesmith.regression import exact, sparse
from pesmith.regression.likelihood import hybrid_gradient, log_likelihood
from pesmith.regression.model import observe
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process


def problem(p=1, n=18, kernel="rq", **more):
    rng = np.random.default_rng(1)
    jets = rng.normal(size=(n, p, 2))
    targets = np.column_stack([np.sin(jets[:, 0]).sum(1) + 3, np.einsum("nek,nk->ne", jets[:, 1:], np.cos(jets[:, 0]))])
    process = Process(parse_kernel(kernel).adapt(Features.plain(jets[:, 0])), (1e-3, 2e-3), **more)
    return process, Observations(jets, targets + 0.02 * rng.normal(size=(n, p)))


def plain(n=40):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(n, 2))
    return x, np.sin(x).sum(axis=1) + 0.01 * rng.normal(size=n), rng.normal(size=(9, 2))


@pytest.mark.parametrize(("ours", "theirs"), [(RBF([1, 2]), sk.RBF([1, 2])), (Matern52(1.5), sk.Matern(1.5, nu=2.5))])
def test_agrees_with_scikit_learn_at_fixed_hyperparameters(ours, theirs):
    x, y, new = plain()
    found = GPRegressor(ours, noise=1e-4, mean=0.0, variance=3.0, optimiser=None).fit(x, y)
    peer = GaussianProcessRegressor(3.0 * theirs, alpha=3e-4, optimizer=None).fit(x, y)
    for option in ("return_std", "return_cov"):
        for a, b in zip(found.predict(new, **{option: True}), peer.predict(new, **{option: True}), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-9)
    assert found.log_marginal_likelihood_value_ == pytest.approx(peer.log_marginal_likelihood_value_, abs=1e-8)


@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize("mean", [None, 2.5])
@pytest.mark.parametrize("kind", ["exact", "hybrid", "sparse"])
def test_gradients_of_the_objective(p, mean, kind):
    process, data = problem(p, kernel="rq + 0.3 * matern52", mean=mean, slack=0.01 * (p > 1 and kind != "sparse"))
    stand_in = {
        "hybrid": partial(hybrid_gradient, weight=0.4),
        "sparse": partial(sparse.bound_gradient, inducing=data.jets[:5, :2]),
    }
    objective = Objective(process, data, prior_width=2.0, yardstick=data.jets[:4], stand_in=stand_in.get(kind))
    theta = objective.start + 0.1
    expected = central_difference(objective.value, theta)
    np.testing.assert_allclose(objective.value_and_gradient(theta)[1], expected, rtol=2e-4, atol=1e-4)


def test_gradients_by_each_points_noise_and_by_inducing_points():
    process, data = problem(2)
    for stand_in in (None, partial(sparse.bound_gradient, inducing=data.jets[:5, :1])):
        objective, logs = Objective(process, data, stand_in=stand_in), np.linspace(-1, 1, len(data))
        expected = central_difference(lambda t, o=objective: -o.evaluate(o.start, np.exp(t))[0], logs)
        found = objective.evaluate(objective.start, np.exp(logs))[2].noise.sum(axis=1)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    z = data.jets[:4, 0]
    expected = central_difference(lambda z: sparse.bound_gradient(process, data, z[:, None]).value, z)
    np.testing.assert_allclose(sparse.bound_gradient(process, data, z[:, None], True).inducing, expected, atol=1e-4)


@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize("solver", ["exact", "sparse"])
def test_closed_form_cross_validation_equals_refitting(p, solver):
    process, data = problem(p, variance=2.0)
    data = replace(data, scatter=np.linspace(0.5, 3, len(data)))
    condition = exact.condition if solver == "exact" else partial(sparse.condition, inducing=data.jets[:6, :1])
    held_out = condition(process, data, cross_validate=True).held_out
    for i in (0, 7):
        refit = condition(process, data[np.arange(len(data)) != i])
        np.testing.assert_allclose(
            held_out.errors[i], observe(refit.mean, data.jets[[i]])[0] - data.targets[i], atol=1e-8
        )
        if p == 1 or solver == "exact":
            expected = refit.variance(data.jets[[i], 0])[0] + refit.variance.noise * data.scatter[i]
            assert held_out.variances[i] == pytest.approx(expected, rel=1e-6)


def test_the_hybrid_weighs_likelihood_against_leave_one_out_error():
    process, data = problem(2)
    squares = np.mean(exact.condition(process, data, True).held_out.errors[:, 0] ** 2)
    expected = 0.7 * log_likelihood(process, data) - 0.3 * data.targets.size / 2 * np.log(squares)
    assert hybrid_gradient(process, data, 0.3).value == pytest.approx(expected)


def test_the_bound_equals_its_dense_formula_whatever_the_chunks(monkeypatch):
    from scipy.stats import multivariate_normal

    process, data = problem(2, mean=3.0, variance=2.0)
    z, noise = data.jets[:5, :1], process.noise_rows(data)
    kuf, kuu = Columns.of(process.kernel, data.jets).matrix(z), Columns.of(process.kernel, z).matrix(z)
    q, k = kuf.T @ np.linalg.solve(kuu, kuf), Columns.of(process.kernel, data.jets).matrix(data.jets)
    expected = multivariate_normal(3.0 * data.is_value, 2.0 * (q + np.diag(noise))).logpdf(data.targets.ravel())
    whole = sparse.bound_gradient(process, data, z)
    assert whole.value == pytest.approx(expected - 0.5 * ((k - q).diagonal() / noise).sum())
    monkeypatch.setattr(sparse, "_CHUNK", 40)
    monkeypatch.setattr(sparse, "_KEPT", 0)
    np.testing.assert_allclose(sparse.bound_gradient(process, data, z).theta, whole.theta, rtol=1e-8)


@pytest.mark.parametrize("make", [SparseGPRegressor, KernelRidgeRegressor])
def test_limits_equal_the_exact_process(make):
    x, y, new = plain()
    fixed = {"kernel": Matern52([1.0, 2.0]), "noise": 1e-4, "optimiser": None}
    found, expected = (m(**fixed).fit(x, y).predict(new, return_cov=True) for m in (make, GPRegressor))
    np.testing.assert_allclose(found[0], expected[0], atol=1e-8)
    np.testing.assert_allclose(found[1], expected[1], atol=1e-8)


def test_sparse_equals_exact_with_slopes_as_inducing_observations():
    (process, data), new = problem(3, kernel="matern52"), plain()[2]
    found, expected = sparse.condition(process, data, data.jets), exact.condition(process, data)
    np.testing.assert_allclose(found.mean.evaluate(new)[0], expected.mean.evaluate(new)[0], atol=1e-7)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-6)


def test_moving_the_inducing_points_raises_the_bound():
    x, y, _ = plain(150)
    still, moved = (SparseGPRegressor("rbf", inducing=12, optimise_inducing=m).fit(x, y) for m in (False, True))
    assert moved.details_["log_likelihood"] > still.details_["log_likelihood"] + 1


def test_variance_keeps_its_digits_at_a_long_length_scale():
    x, new = np.linspace(0, 1, 8)[:, None], np.array([[0.33], [1.5]])
    found = GPRegressor(RBF(300.0), noise=1e-14, mean=0.0, variance=1.0, optimiser=None).fit(x, 2 * x[:, 0])
    std, covariance = found.predict(new, return_std=True)[1], found.predict(new, return_cov=True)[1]
    with localcontext(prec=60):
        points = [Decimal(v) for v in [*x[:, 0], *new[:, 0]]]
        k = np.array([[(-((a - b) ** 2) / 180_000).exp() for a in points] for b in points])
        for i in range(8):
            k = k - np.outer(k[i], k[i]) / (k[i, i] + Decimal("1e-14"))
    np.testing.assert_allclose(std**2, covariance.diagonal(), rtol=1e-5)
    np.testing.assert_allclose(std**2, k.diagonal()[8:].astype(float), rtol=1e-4)


def test_error_bars_from_fewer_rows_are_wider_but_the_mean_is_the_same():
    (process, data), new = problem(2), plain()[2]
    whole, part = exact.condition(process, data), exact.condition(process, data, True, variance_rows=34)
    np.testing.assert_allclose(part.mean.evaluate(new)[0], whole.mean.evaluate(new)[0])
    assert (part.variance(new) >= whole.variance(new)).all()
    assert np.median(part.variance(new) / whole.variance(new)) < 1.2


@pytest.mark.parametrize("optimiser", ["basinhopping", "basinhopping+adam", "pso", "pso+lbfgs"])
def test_every_optimiser_reaches_the_optimum(optimiser):
    x, y, _ = plain()
    best = GPRegressor("rbf").fit(x, y).log_marginal_likelihood_value_
    assert GPRegressor("rbf", optimiser=optimiser).fit(x, y).log_marginal_likelihood_value_ > best - 0.5
