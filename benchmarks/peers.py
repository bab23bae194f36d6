"""scikit-learn and GPyTorch set up like pesmith: double precision, Cholesky, a length scale for each feature,
a learned signal and noise, the same starting point, L-BFGS, and the noise floor lowered to ours."""

import time
import warnings

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

NOISE_FLOOR = 1e-14
FIRST_NOISE = 1e-6
allowance = np.inf  # processor seconds, after which a search ends with what it has


def _watch():
    deadline = time.process_time() + allowance

    def callback(_):
        if time.process_time() > deadline:
            raise StopIteration

    return callback


def first_length_scales(x):
    return np.sqrt(5 * x.shape[1]) * x.std(axis=0)


def _gentle_lbfgs(cost, start, bounds):
    """scikit-learn's own first step is the whole gradient, which often strands it on a bound with a flat model."""
    options = {"jac": True, "method": "L-BFGS-B", "bounds": bounds, "callback": _watch()}
    scale = 1 / np.linalg.norm(cost(start)[1])
    found = minimize(lambda t: [scale * part for part in cost(t)], start, **options)
    return found.x, found.fun / scale


def scikit_learn(kernel, x, optimizer=_gentle_lbfgs):
    scales, bounds = first_length_scales(x), (1e-5, 1e7)
    base = RBF(scales, bounds) if kernel == "rbf" else Matern(scales, bounds, nu=2.5)
    total = ConstantKernel(1.0, (1e-5, 1e10)) * base + WhiteKernel(FIRST_NOISE, (NOISE_FLOOR, 1.0))
    return GaussianProcessRegressor(total, alpha=0.0, normalize_y=True, optimizer=optimizer)


class GPyTorch:
    """Hyperparameters are searched as logarithms, which suits L-BFGS better than GPyTorch's softplus."""

    def __init__(self, kernel, x, y, inducing=None):
        import gpytorch
        import torch

        def positive(floor=0.0):
            return gpytorch.constraints.GreaterThan(floor, transform=torch.exp, inv_transform=torch.log)

        class Model(gpytorch.models.ExactGP):
            def forward(self, x):
                return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

        self.torch, self.gpytorch, self.offset, self.scale = torch, gpytorch, y.mean(), y.std()
        self.x, self.y = torch.tensor(x), torch.tensor((y - self.offset) / self.scale)
        noise = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive(NOISE_FLOOR))
        make = gpytorch.kernels.RBFKernel if kernel == "rbf" else gpytorch.kernels.MaternKernel
        base = make(ard_num_dims=x.shape[1], lengthscale_constraint=positive())
        self.model = Model(self.x, self.y, noise)
        self.model.mean = gpytorch.means.ConstantMean()
        self.model.kernel = gpytorch.kernels.ScaleKernel(base, outputscale_constraint=positive())
        self.model.double()
        base.lengthscale, noise.noise = torch.tensor(first_length_scales(x)), FIRST_NOISE
        if inducing is not None:
            self.model.kernel = gpytorch.kernels.InducingPointKernel(self.model.kernel, torch.tensor(inducing), noise)
            self.model.kernel.inducing_points.requires_grad_(False)
        self.likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(noise, self.model)
        self.parameters = [p for p in self.model.parameters() if p.requires_grad]

    def _exact(self):
        return self.gpytorch.settings.max_cholesky_size(10**9)

    def cost(self, gradient):
        self.model.zero_grad()
        with self._exact(), self.torch.set_grad_enabled(gradient):
            cost = -len(self.y) * self.likelihood(self.model(self.x), self.y)
            if gradient:
                cost.backward()
        return cost.item()

    def _at(self, theta):
        self.torch.nn.utils.vector_to_parameters(self.torch.tensor(theta), self.parameters)
        try:
            cost = self.cost(gradient=True)
        except RuntimeError:  # not positive definite
            return 1e10, np.zeros(len(theta))
        return cost, np.concatenate([p.grad.numpy().ravel() for p in self.parameters])

    def fit(self, callback=None):
        from threadpoolctl import threadpool_limits

        start = self.torch.nn.utils.parameters_to_vector(self.parameters).detach().numpy()
        # SciPy's idle BLAS threads would otherwise take the cores from PyTorch's.
        with warnings.catch_warnings(action="ignore"), threadpool_limits({"libscipy_openblas": 1}):
            best = minimize(self._at, start, jac=True, method="L-BFGS-B", callback=callback or _watch()).x
        self.torch.nn.utils.vector_to_parameters(self.torch.tensor(best), self.parameters)
        return self

    def predict(self, x):
        self.model.eval()
        with self._exact(), self.torch.no_grad(), self.gpytorch.settings.skip_posterior_variances():
            mean = self.model(self.torch.tensor(x)).mean.numpy()
        self.model.train()
        return self.offset + self.scale * mean
