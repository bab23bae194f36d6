"""Conjugate gradients against the direct solver."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from springs import spring_set
from threadpoolctl import threadpool_limits

import pesmith
from pesmith.kernels import Features, RationalQuadratic
from pesmith.regression.exact import condition
from pesmith.regression.iterative import Plan, solve
from pesmith.regression.model import observe
from pesmith.regression.process import Observations, Process


def waves(n, slopes, seed=0):
    x = np.random.default_rng(seed).uniform(-1, 1, (n, 4))
    jets = np.concatenate([x[:, None], np.broadcast_to(np.eye(4), (n, 4, 4))], axis=1)
    k = np.array([1.0, 2.0, -1.5, 0.5])
    targets = np.column_stack([np.sin(x @ k) - 3000.0, np.cos(x @ k)[:, None] * k])
    return Observations(jets, targets) if slopes else Observations(jets[:, :1], targets[:, :1])


@pytest.mark.parametrize("group", [3, 99])
@pytest.mark.parametrize(("slopes", "more"), [(False, {}), (True, {"slack": 1e-4}), (True, {"mean": -3000.0})])
def test_it_gives_the_direct_solution_and_true_hold_out_errors(group, slopes, more):
    data, new = waves(120, slopes), waves(50, True, seed=1)
    process = Process(RationalQuadratic(1.5).adapt(Features.plain(data.jets[:, 0])), (1e-4, 1e-4), **more)
    direct, (found, steps) = condition(process, data), solve(process, data, Plan(30, 13, group), 50 * data.slots)
    expected = observe(direct.mean, new.jets)
    share = 0.02 if group == 99 else 0.1  # a long solve settles for less
    error = np.abs(expected - new.targets).mean(axis=0)
    assert np.all(np.abs(observe(found.mean, new.jets) - expected).mean(axis=0) < share * error)
    assert group < 99 or steps <= 8
    held = observe(condition(process, data[:108]).mean, data.jets[108:]) - data.targets[108:]
    assert np.abs(found.held_out.errors[108:] - held).mean() < share * np.abs(held).mean()
    assert found.variance.process.variance == pytest.approx(direct.variance.process.variance, rel=0.01)
    assert np.all(found.variance(new.jets[:, 0]) >= 0.98 * direct.variance(new.jets[:, 0]))


@pytest.mark.parametrize("budget", [8e6, 2e7])
def test_it_keeps_to_a_budget_that_the_matrix_would_not(budget):
    data = waves(400, True)
    process = Process(RationalQuadratic(0.7).adapt(Features.plain(data.jets[:, 0])), (1e-2, 1e-2))
    tracemalloc.start()
    with threadpool_limits(1):  # each thread holds a tile of its own
        solve(process, data, Plan.within(400, 5, budget), 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Tiles take a few MB whatever the size of the problem.
    assert peak < budget + 4e6 < 8 * data.targets.size**2


def test_a_plain_fit_takes_it_when_memory_is_short_and_still_has_error_bars():
    data, test = spring_set("CH3OH", 90), spring_set("CH3OH", 100, seed=1)
    data = replace(data, forces=data.forces + 1e-3 * np.random.default_rng(0).standard_normal(data.forces.shape))
    lean = pesmith.fit(data, memory=0.012)
    assert (lean.summary()["solver"], lean.summary()["validation"]) == ("iterative", "hold-out")
    found = lean.test(test)
    assert found.errors["forces"]["mae"] < 0.01 * test.forces.std()
    assert found.coverage95 > 0.8
    with pytest.raises(pesmith.InputError, match="raise --memory"):
        pesmith.fit(data, memory=0.001, solver="iterative")
    with pytest.raises(pesmith.InputError, match="budget is"):
        pesmith.fit(data, memory=0.012, solver="cholesky")
