import numpy as np
import pytest
from potentials import central_difference

from pesmith import PesmithWarning
from pesmith.estimators import GPMCRegressor, GPRegressor, SparseGPMCRegressor
from pesmith.kernels import RBF, Features
from pesmith.regression import mcmc
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process

X = np.linspace(-2, 2, 7)[:, None]
Y = np.sin(2 * X[:, 0]) + 0.3 * X[:, 0]


@pytest.mark.parametrize("make", [GPMCRegressor, SparseGPMCRegressor])
def test_matches_quadrature_over_the_length_scale(make):
    new, r = np.array([[0.3], [2.6]]), Y - Y.mean()
    logs = np.linspace(-12, 12, 2001)
    weights, means, variances = [], [], []
    for t in logs:
        k, cross = (np.exp(-0.5 * (X - b.T) ** 2 / np.exp(2 * t)) for b in (X, new))
        inverse = np.linalg.inv(k + 0.01 * np.eye(7))
        misfit = r @ inverse @ r
        weights.append(np.linalg.det(inverse) ** 0.5 * misfit**-3.5 * np.exp(-0.5 * (t / 3) ** 2))
        means.append(Y.mean() + r @ inverse @ cross)
        # With the signal variance integrated out, the prediction is Student-t with 7 degrees of freedom.
        variances.append(misfit / 5 * (1 - np.einsum("ij,ik,kj->j", cross, inverse, cross)))
    mean = np.average(means, axis=0, weights=weights)
    std = np.sqrt(np.average(np.add(variances, (means - mean) ** 2), axis=0, weights=weights))

    fitted = make(RBF(1.0), noise=0.01, likelihood="marginal", draws=1000).fit(X, Y)
    found = fitted.predict(new, return_std=True)
    assert fitted.details_["converged"]
    assert (np.abs(found[0] - mean) < 0.15 * std).all()
    np.testing.assert_allclose(found[1], std, rtol=0.15)


def test_the_student_density_has_the_right_gradient():
    process = Process(RBF().adapt(Features.plain(X)), (1e-2, 1e-2), mean=0.0)
    density = mcmc._Density(Objective(process, Observations.of_values(X, Y), prior_width=3.0), student=True)
    u = np.random.default_rng(0).normal(size=9)
    np.testing.assert_allclose(density(u)[1], central_difference(lambda v: density(v)[0], u), atol=1e-4)


def test_a_short_chain_is_said_not_to_have_converged():
    with pytest.warns(PesmithWarning, match="have not converged"):
        assert not GPMCRegressor(draws=10).fit(X, Y).details_["converged"]


@pytest.mark.filterwarnings("ignore:The chains")
@pytest.mark.parametrize("make", [GPMCRegressor, lambda *a, **k: SparseGPMCRegressor(*a, inducing=15, **k)])
def test_student_t_names_outliers_and_ignores_them(make):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-2, 2, (60, 1)), np.linspace(-1.8, 1.8, 50)[:, None]
    clean = np.sin(2 * x[:, 0]) + 1e-3 * rng.normal(size=60)
    spoilt = clean + 0.5 * np.isin(np.arange(60), [4, 31])
    robust = make("rbf", likelihood="student-t", draws=40).fit(x, spoilt)
    errors = [
        np.std(model.predict(new) - np.sin(2 * new[:, 0])) for model in (robust, GPRegressor("rbf").fit(x, clean))
    ]
    assert robust.outliers_.tolist() == [4, 31]
    assert errors[0] < 3 * errors[1]
