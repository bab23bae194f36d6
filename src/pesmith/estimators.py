"""The learning methods on plain arrays, with scikit-learn's conventions."""

import warnings
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pesmith.arrays import Array
from pesmith.errors import InputError, PesmithWarning
from pesmith.kernels import Features, Kernel, parse_kernel
from pesmith.regression import gpr
from pesmith.regression.model import Problem
from pesmith.regression.process import Observations, Process, shuffle
from pesmith.regression.settings import Settings

__all__ = ["GPRegressor"]


class _Regressor(RegressorMixin, BaseEstimator):
    def _pose(self, X: ArrayLike, y: ArrayLike, **fixed: Any) -> tuple[Problem, Settings]:
        given = {**self.get_params(deep=False), **fixed}
        seed = given["random_state"]
        given["seed"] = int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed or 0
        settings = Settings(**{field.name: given[field.name] for field in fields(Settings) if field.name in given})
        x, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        data = Observations.of_values(x, targets.astype(float))[shuffle(x, settings.seed)]
        kernel = parse_kernel(given.get("kernel", "rbf")).adapt(Features.plain(x))
        return Problem(data, kernel, [f"feature {j}" for j in range(x.shape[1])]), settings

    def _features(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)


class GPRegressor(_Regressor):
    """Exact Gaussian process regression: y is normal, with covariance `variance` × (kernel + `noise`).

    Parameters
    ----------
    kernel : an expression or one of `pesmith.kernels`. Its hyperparameters are where the search starts.
    noise : the noise variance as a fraction of `variance`. By default it is learned, and is then part of the
        predicted standard deviation.
    mean, variance : the prior mean and the signal variance. By default each is fitted in closed form.
    likelihood : "concentrated" fits the mean by generalised least squares; "marginal" takes the mean of y.
    optimiser : "lbfgs", "basinhopping", "pso", "pso+lbfgs", or None to keep the kernel as it is.
    memory : the most memory to use, in GB. By default half the machine.

    Attributes
    ----------
    kernel_, noise_, mean_, variance_ : the fitted values.
    log_marginal_likelihood_value_ : the log-likelihood of all the data at those.
    jitter_ : what had to be added to the noise before the matrix could be factorised; part of `noise_`.
    """

    def __init__(
        self,
        kernel: str | Kernel = "rq",
        *,
        noise: float | None = None,
        mean: float | None = None,
        variance: float | None = None,
        likelihood: str = "concentrated",
        optimiser: str | None = "lbfgs",
        memory: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.variance = variance
        self.likelihood = likelihood
        self.optimiser = optimiser
        self.memory = memory
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        problem, settings = self._pose(X, y)
        if self.variance is not None and not self.variance > 0:
            raise InputError(f"The variance must be positive; got {self.variance}.")
        prior = Process(problem.kernel, mean=self.mean, variance=self.variance)
        self._posterior, optimum = gpr.fit_posterior(problem, settings, False, prior, exact_variance=True)
        process = self._posterior.variance.process
        self.kernel_, self.noise_ = process.kernel, process.noise[0]
        self.mean_, self.variance_ = process.mean, process.variance
        self.log_marginal_likelihood_value_, self.jitter_ = self._posterior.log_likelihood, self._posterior.jitter
        for note in gpr.notes_on(self.jitter_, optimum):
            warnings.warn(note, PesmithWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean (n,); on request also its standard deviation (n,) or covariance (n, n)."""
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        x = self._features(X)
        mean, variance = self._posterior.mean.evaluate(x)[0], self._posterior.variance
        noise = variance.noise if self.noise is None else 0.0
        if return_cov:
            return mean, variance.covariance(x) + noise * np.eye(len(x))
        return (mean, np.sqrt(variance(x) + noise)) if return_std else mean
