import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from pesmith import estimators

QUICK = [
    estimators.SparseGPRegressor(inducing=30),
    estimators.GPMCRegressor(draws=10),
    estimators.SparseGPMCRegressor(draws=10, inducing=30),
    estimators.KernelRidgeRegressor(candidates=15),
    estimators.SupportVectorRegressor(candidates=4),
    estimators.NeuralNetworkRegressor(steps=800, layers=2, trend=0),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [estimators.GPRegressor(), QUICK[0], QUICK[3], QUICK[4]], ids=repr)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.filterwarnings("ignore:The chains")
@pytest.mark.parametrize("estimator", QUICK, ids=repr)
def test_learns_a_smooth_function_in_a_pipeline(estimator):
    from sklearn.base import clone
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x = np.random.default_rng(0).uniform(-1, 1, (140, 2))
    y = np.sin(2 * x[:, 0]) * np.cos(x[:, 1]) - 76.0
    mean, std = make_pipeline(StandardScaler(), clone(estimator)).fit(x[:80], y[:80]).predict(x[80:], return_std=True)
    assert np.std(mean - y[80:]) < 0.08 * y.std()
    assert np.mean(np.abs(mean - y[80:]) < 3 * std) > 0.7
