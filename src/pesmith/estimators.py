"""The learning methods on plain arrays, with scikit-learn's conventions."""

import warnings
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pesmith.arrays import Indices
from pesmith.errors import InputError, PesmithWarning
from pesmith.kernels import Kernel
from pesmith.linalg.device import on
from pesmith.regression import gpr, methods
from pesmith.regression.model import Mean, Problem, Spread, Trained
from pesmith.regression.process import Process
from pesmith.regression.settings import Settings

__all__ = [
    "GPMCRegressor",
    "GPRegressor",
    "KernelRidgeRegressor",
    "NeuralNetworkRegressor",
    "SparseGPMCRegressor",
    "SparseGPRegressor",
    "SupportVectorRegressor",
]


class _Regressor(RegressorMixin, BaseEstimator):
    """Parameters are those of `pesmith.fit`.

    After `fit`, `hyperparameters_` and `details_` describe the model, and `outliers_` lists the rows that a
    Student-t likelihood discounted.
    """

    _method: ClassVar[str]
    _mean: Mean
    _variance: Spread

    def _pose(self, X: ArrayLike, y: ArrayLike) -> tuple[Problem, Settings, Indices]:
        given = {**self.get_params(deep=False), "method": self._method}
        seed = given["random_state"]
        given["seed"] = int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed or 0
        settings = Settings(**{field.name: given[field.name] for field in fields(Settings) if field.name in given})
        x, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        kernel, labels = given.get("kernel", "rbf"), [f"feature {j}" for j in range(x.shape[1])]
        problem, order = methods.pose_plain(x, targets.astype(float), kernel, labels, self._method, settings.seed)
        settings.require_meaningful()
        return problem, settings, order

    def _keep(self, trained: Trained, order: Indices) -> Self:
        self._mean, self._variance = trained.model.mean, trained.model.variance
        self.hyperparameters_, self.details_ = dict(trained.model.hyperparameters), dict(trained.model.details)
        self.outliers_ = np.sort(order[[] if trained.outliers is None else trained.outliers])
        for note in trained.notes:
            warnings.warn(note, PesmithWarning, stacklevel=3)
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        problem, settings, order = self._pose(X, y)
        methods.choose_method(len(order), 1, settings)
        return self._keep(methods.train(problem, self._method, settings, cross_validate=False), order)

    def predict(self, X: ArrayLike, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean (n,); on request also its standard deviation (n,) or covariance (n, n).

        These include the noise unless that was given.
        """
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        mean, variance = self._mean.evaluate(x)[0], self._variance
        noise = variance.noise if getattr(self, "noise", None) is None else 0.0
        if not return_cov:
            return (mean, np.sqrt(variance(x) + noise)) if return_std else mean
        if (covariance := variance.covariance(x)) is None:
            raise InputError("This method has no covariance. Ask for return_std.")
        return mean, covariance + noise * np.eye(len(x))


class GPRegressor(_Regressor):
    """Exact Gaussian process regression: y is normal, with covariance `variance` × (kernel + `noise`).

    Parameters
    ----------
    kernel : an expression or one of `pesmith.kernels`. Its hyperparameters are where the search starts.
    noise : the noise variance as a fraction of `variance`. By default it is learned, and is then part of the
        predicted standard deviation.
    mean, variance : the prior mean and the signal variance. By default each comes from the data, in closed form.
    likelihood : "marginal" takes the mean of y, as scikit-learn does; "concentrated" fits it by least squares.
    optimiser : "lbfgs", "basinhopping", "basinhopping+adam", "pso", "pso+lbfgs", or None to keep the kernel.
    cv_weight : from 0 to 1, the share of cross-validation error in what the optimiser minimises.
    memory : the most memory to use, in GB. By default half the machine.

    Attributes
    ----------
    kernel_, noise_, mean_, variance_ : the fitted values.
    log_marginal_likelihood_value_ : the log-likelihood of all the data at those.
    jitter_ : what had to be added to the noise before the matrix could be factorised; part of `noise_`.
    """

    _method = "gpr"

    def __init__(
        self,
        kernel: str | Kernel = "rq",
        *,
        noise: float | None = None,
        mean: float | None = None,
        variance: float | None = None,
        likelihood: str = "marginal",
        optimiser: str | None = "lbfgs",
        cv_weight: float = 0.0,
        memory: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.variance = variance
        self.likelihood = likelihood
        self.optimiser = optimiser
        self.cv_weight = cv_weight
        self.memory = memory
        self.device = device
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        problem, settings, order = self._pose(X, y)
        if self.variance is not None and not self.variance > 0:
            raise InputError(f"The variance must be positive; got {self.variance}.")
        prior = Process(problem.kernel, mean=self.mean, variance=self.variance)
        with on(settings.device):
            posterior, optimum = gpr.fit_posterior(problem, settings, False, prior, exact_variance=True)
        process = posterior.variance.process
        self.kernel_, self.noise_ = process.kernel, process.noise[0]
        self.mean_, self.variance_ = process.mean, process.variance
        self.log_marginal_likelihood_value_, self.jitter_ = posterior.log_likelihood, posterior.jitter
        return self._keep(gpr.as_trained("gpr", "cholesky", problem, posterior, optimum), order)


class SparseGPRegressor(_Regressor):
    """A Gaussian process through at most `inducing` points, tuned on the variational bound."""

    _method = "sgpr"

    def __init__(
        self,
        kernel: str | Kernel = "rq",
        *,
        inducing: int = 1000,
        optimise_inducing: bool = False,
        noise: float | None = None,
        likelihood: str = "marginal",
        optimiser: str | None = "lbfgs",
        memory: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.inducing = inducing
        self.optimise_inducing = optimise_inducing
        self.noise = noise
        self.likelihood = likelihood
        self.optimiser = optimiser
        self.memory = memory
        self.device = device
        self.random_state = random_state


class GPMCRegressor(_Regressor):
    """A Gaussian process averaged over its hyperparameters by NUTS. `likelihood` may be "student-t"."""

    _method = "gpmc"

    def __init__(
        self,
        kernel: str | Kernel = "rq",
        *,
        draws: int | None = None,
        noise: float | None = None,
        likelihood: str = "marginal",
        memory: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.draws = draws
        self.noise = noise
        self.likelihood = likelihood
        self.memory = memory
        self.device = device
        self.random_state = random_state


class SparseGPMCRegressor(_Regressor):
    """`GPMCRegressor` on the sparse bound."""

    _method = "sgpmc"

    def __init__(
        self,
        kernel: str | Kernel = "rq",
        *,
        inducing: int = 1000,
        draws: int | None = None,
        noise: float | None = None,
        likelihood: str = "marginal",
        memory: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.inducing = inducing
        self.draws = draws
        self.noise = noise
        self.likelihood = likelihood
        self.memory = memory
        self.device = device
        self.random_state = random_state


class KernelRidgeRegressor(_Regressor):
    """Kernel ridge regression, tuned by a randomised search on the leave-one-out error. `noise` is the ridge.

    With `optimiser=None` the kernel is kept as it is.
    """

    _method = "krr"

    def __init__(
        self,
        kernel: str | Kernel = "rq",
        *,
        candidates: int | None = None,
        noise: float | None = None,
        likelihood: str = "marginal",
        optimiser: str | None = "lbfgs",
        memory: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.candidates = candidates
        self.noise = noise
        self.likelihood = likelihood
        self.optimiser = optimiser
        self.memory = memory
        self.device = device
        self.random_state = random_state


class SupportVectorRegressor(_Regressor):
    """Support vector regression, tuned by a randomised search on 5-fold cross-validation."""

    _method = "svr"

    def __init__(
        self,
        kernel: str | Kernel = "rq",
        *,
        candidates: int | None = None,
        optimiser: str | None = "lbfgs",
        memory: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.candidates = candidates
        self.optimiser = optimiser
        self.memory = memory
        self.device = device
        self.random_state = random_state


class NeuralNetworkRegressor(_Regressor):
    """A committee of feed-forward networks. Training needs the extra "nn"."""

    _method = "nn"

    def __init__(
        self,
        *,
        activation: str = "elu",
        layers: int = 5,
        width: int | None = None,
        committee: int = 2,
        steps: int = 6000,
        trend: int = 3,
        learning_rate: float = 1e-2,
        batch: int = 4096,
        memory: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.activation = activation
        self.layers = layers
        self.width = width
        self.committee = committee
        self.steps = steps
        self.trend = trend
        self.learning_rate = learning_rate
        self.batch = batch
        self.memory = memory
        self.device = device
        self.random_state = random_state
