"""The JAX back end: likelihood with gradient beside GPyTorch, and FEREBUS's swarm benchmark.

Needs only JAX, NumPy and SciPy: run it as `PYTHONPATH=src python benchmarks/device.py`. GPyTorch is timed if it is
installed. With --aspirin, the rMD17 training file, the whole of pesmith is needed.
"""

import argparse
import os
import time
from importlib.util import find_spec

import numpy as np

from pesmith.kernels import RBF, Features
from pesmith.linalg import device
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process
from pesmith.regression.swarm import Swarm, fly


def median_seconds(function, repeats=3):
    function()  # compiles
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return np.median(times)


def objective(n, features=51):
    x = np.random.default_rng(0).normal(size=(n, features))
    return Objective(Process(RBF().adapt(Features.plain(x))), Observations.of_values(x, np.sin(x).sum(axis=1)))


def gpytorch_seconds(x, y, on_gpu):
    import gpytorch
    import torch

    place = {"device": "cuda" if on_gpu else "cpu", "dtype": torch.float64}
    x, y = torch.tensor(x, **place), torch.tensor(y, **place)
    kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=x.shape[1])).to(**place)
    kernel.base_kernel.lengthscale = np.sqrt(5 * x.shape[1])
    noise = gpytorch.likelihoods.GaussianLikelihood().to(**place)

    def step():
        with gpytorch.settings.max_cholesky_size(10**9):
            noise(gpytorch.distributions.MultivariateNormal(torch.zeros_like(y), kernel(x))).log_prob(y).backward()
        return kernel.raw_outputscale.grad.item()  # waits for the device

    seconds = median_seconds(step)
    torch.cuda.empty_cache()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--sizes", type=int, nargs="+", default=[2000, 5000, 10_000, 20_000, 30_000])
    parser.add_argument("--iterations", type=int, default=1000)
    parser.add_argument("--aspirin", metavar="FILE")
    given = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_ALLOCATOR", "platform")  # or JAX would keep the memory from PyTorch
    print("Device:", place := device.find(given.device))
    for n in given.sizes:
        cost = objective(n)
        with device.on(given.device):
            ours = median_seconds(lambda cost=cost: cost.value_and_gradient(cost.start))
        line = f"Likelihood and gradient, {n} points: {1e3 * ours:.0f} ms"
        if find_spec("gpytorch"):
            peer = gpytorch_seconds(cost.data.jets[:, 0], cost.data.targets[:, 0], place and place.platform == "gpu")
            line += f"; GPyTorch {1e3 * peer:.0f} ms ({peer / ours:.1f}x)"
        print(line, flush=True)

    cost, began = objective(2130), time.perf_counter()
    with device.on(given.device):
        found = fly(cost.value, (cost.start - 1, cost.start + 1), Swarm(64, given.iterations), 0, batch=cost.values)
    print(f"Swarm of 64 on 2130 points, {found.evaluations} evaluations: {time.perf_counter() - began:.1f} s")
    if given.aspirin:
        import pesmith

        surface = pesmith.fit(pesmith.read(given.aspirin, energy_unit="kcal/mol"), device=given.device)
        print(f"Aspirin: {surface.record.seconds:.0f} s", surface.record.held_out.errors)


if __name__ == "__main__":
    main()
