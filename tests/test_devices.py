"""The JAX back end against NumPy's. Set PESMITH_DEVICE=gpu to run these, and the contract suite, on a GPU."""

import logging
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from potentials import water_set

import pesmith
from pesmith.kernels import Features, parse_kernel
from pesmith.kernels.cyclic import CyclicRBF
from pesmith.linalg.device import on
from pesmith.regression import exact, iterative, sparse
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process
from pesmith.regression.swarm import Swarm, fly

DEVICE = os.environ.get("PESMITH_DEVICE", "jax")
KERNELS = ["rbf", "matern32 * periodic + 0.5 * linear + 2", "additive(rq, order=2)", CyclicRBF(0.5, angles=(1,))]


def problem(kernel="rq", p=3, n=37):
    rng = np.random.default_rng(0)
    jets = rng.normal(size=(n, p, 3))
    targets = np.column_stack([np.sin(jets[:, 0]).sum(1), np.einsum("nek,nk->ne", jets[:, 1:], np.cos(jets[:, 0]))])
    return Process(parse_kernel(kernel).adapt(Features.plain(jets[:, 0])), (1e-3, 1e-3)), Observations(jets, targets)


def agree(function, tolerance=1e-8):
    expected = function()
    with on(DEVICE):
        found = function()
    for a, b in zip(found, expected, strict=True):
        assert isinstance(a, np.ndarray | float)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.nanmax(np.abs(b)))


@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_likelihoods_and_gradients(kernel, p, monkeypatch):
    monkeypatch.setattr("pesmith.kernels.device_tiles._TILE", {"cpu": 900, "gpu": 900})  # several tiles, padded
    process, data = problem(kernel, p)
    objective = Objective(replace(process, slack=0.01 * (p > 1)), data)
    agree(lambda: objective.value_and_gradient(objective.start), 1e-6 if "matern32" in str(kernel) else 1e-8)


@pytest.mark.parametrize("solver", ["exact", "sparse", "iterative"])
def test_solves_and_predictions(solver):
    (process, data), x = problem(), np.random.default_rng(1).normal(size=(11, 3))

    def results():
        if solver == "iterative":
            found = iterative.solve(process, data, iterative.Plan(8, 15, 9), 60)[0]
        else:
            condition = exact.condition if solver == "exact" else partial(sparse.condition, inducing=data.jets[:9, :1])
            found = condition(process, data, cross_validate=True)
        hessians = found.mean.hessian_products(x, np.tile(np.eye(3), (11, 1, 1)))
        return (
            *found.mean.evaluate(x, True),
            hessians,
            found.variance(x),
            found.variance.covariance(x),
            found.held_out.errors,
        )

    agree(results, 1e-4 if solver == "iterative" else 1e-8)


def test_the_sparse_bound():
    process, data = problem()
    agree(lambda: sparse.bound_gradient(process, data, data.jets[:9, :1], move=True))


@pytest.mark.parametrize("forced", [None, 1e-3])
def test_a_swarm_flies_the_same_way_as_one_batch(forced):
    objective = Objective(*problem(p=1))
    box, swarm = (objective.start - 1, objective.start + 1), Swarm(6, 4, forced=forced)
    agree(lambda: [np.array(fly(objective.value, box, swarm, 0, batch=objective.values).history)])


def test_fragments_as_plain_kernels_equal_the_compiled_ones():
    with np.errstate(all="ignore"):
        process = pesmith.fit(water_set(8), descriptor="fragments").model.variance
    objective = Objective(
        Process(process.process.kernel, slack=0.01), Observations(process.jets, np.sin(process.jets.sum(2)))
    )
    agree(lambda: objective.value_and_gradient(objective.start), 1e-5)


@pytest.mark.parametrize("descriptor", ["log", "fragments"])
def test_a_whole_fit_with_forces(descriptor):
    fixed, test = {"descriptor": descriptor, "noise": 1e-8}, water_set(20, seed=1)
    ours, theirs = (pesmith.fit(water_set(12), device=device, **fixed) for device in (DEVICE, "cpu"))
    np.testing.assert_allclose(
        ours.predict(test).forces, theirs.predict(test).forces, atol=1e-3
    )  # the searches end within their tolerance
    np.testing.assert_allclose(theirs.predict(test, device=DEVICE).forces, theirs.predict(test).forces, atol=1e-7)


def test_nothing_is_compiled_again_and_no_setting_leaks(caplog):
    process, data = problem()
    objective, posterior = Objective(process, data), exact.condition(process, data)

    def work(shift, n):
        objective.value_and_gradient(objective.start + shift)
        posterior.mean.evaluate(np.full((n, 3), shift), True)
        posterior.variance(np.full((n, 3), shift))

    with on(DEVICE), caplog.at_level(logging.WARNING), jax.log_compiles():
        work(0.0, 20)
        assert "Compiling" in caplog.text
        caplog.clear()
        work(0.3, 777)
        assert "Compiling" not in caplog.text
    assert jax.numpy.ones(1).dtype == np.float32


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_a_missing_gpu_is_an_error():
    with pytest.raises(pesmith.InputError, match="finds no GPU"):
        pesmith.fit(water_set(), device="gpu")


def test_the_core_needs_only_jax_numpy_and_scipy():
    absent = dict.fromkeys(["ase", "pyscf", "numba", "sklearn", "psutil", "threadpoolctl", "loky", "click"])
    script = (
        f"import sys; sys.modules.update({absent}); from pesmith.regression import device_batch, gpr, sparse, swarm"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
