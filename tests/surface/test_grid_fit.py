from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from ase import Atoms
from potentials import central_difference, water_grid, water_set
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

import pesmith
from pesmith.regression.kronecker import Bars, GridMean, _Cost

RNG = np.random.default_rng(0)
CUTS = np.array(list(combinations(range(3), 2)))
NODES = np.array([-1.0, -0.5, 0.6, 1.2]) * [[1.0], [1.3], [0.8]]
BARS = Bars(CUTS, NODES, RNG.normal(size=(3, 4, 4)), np.array([0.9, 1.4, 0.7]), np.array([2.0, 0.5, 1.0]), 0.01)


def dense(c, a, b):
    """The kernel of cut c between points (n, 2)."""
    k = lambda x, y: np.exp(-0.5 * ((x - y) / BARS.lengths[CUTS[c]]) ** 2)  # noqa: E731
    return BARS.variances[c] * (k(a[:, None], b) - k(a[:, None], 0) * k(0, b)).prod(axis=2)


def test_equals_the_dense_solution():
    q, mean, covariance, likelihood = RNG.normal(size=(5, 3)), 0, 0, 0
    for c, cut in enumerate(CUTS):
        points, y = np.stack(np.meshgrid(*NODES[cut], indexing="ij"), axis=2).reshape(-1, 2), BARS.values[c].ravel()
        matrix, cross = dense(c, points, points) + 0.01 * np.eye(16), dense(c, q[:, cut], points)
        mean += cross @ np.linalg.solve(matrix, y)
        covariance += dense(c, q[:, cut], q[:, cut]) - cross @ np.linalg.solve(matrix, cross.T)
        likelihood += multivariate_normal(cov=matrix).logpdf(y)
        out = points[:, 1] == NODES[cut[1], 2]
        gain = np.linalg.solve(matrix[np.ix_(~out, ~out)], matrix[np.ix_(~out, out)]).T
        errors, variances = (values[c, :, 2] for values in BARS.left_out(1))
        np.testing.assert_allclose(errors, gain @ y[~out] - y[out], atol=1e-9)
        np.testing.assert_allclose(variances, (matrix[np.ix_(out, out)] - gain @ matrix[np.ix_(~out, out)]).diagonal())
    np.testing.assert_allclose(BARS.evaluate(q, False)[0], mean, atol=1e-10)
    np.testing.assert_allclose(BARS.covariance(q), covariance, atol=1e-10)
    np.testing.assert_allclose(BARS.variance(q), covariance.diagonal(), atol=1e-10)
    assert BARS.log_likelihood()[0] == pytest.approx(likelihood)


def test_gradients():
    cost, mean, q = _Cost(BARS), GridMean((BARS,), 0.0), RNG.normal(size=3)
    np.testing.assert_allclose(
        cost.value_and_gradient(cost.first)[1], central_difference(cost.value, cost.first), atol=1e-5
    )
    np.testing.assert_allclose(
        mean.evaluate(q[None], True)[1][0], central_difference(lambda x: mean.evaluate(x[None])[0][0], q), atol=1e-7
    )


def test_a_grid_gives_a_surface_like_any_other(tmp_path):
    pesmith.fit(water_grid()[0][RNG.permutation(729)]).save(tmp_path / "grid.pes")
    surface, test = pesmith.load(tmp_path / "grid.pes"), water_set(50, spread=0.02)
    assert surface.summary()["solver"] == "kronecker"
    found, x, turn = surface.test(test), test.positions[0], -Rotation.random(rng=0).as_matrix()
    assert found.errors["energy"]["rmse"] < 1e-5 and found.coverage95 > 0.8
    moved = surface.predict(Atoms("HOH", x[[2, 0, 1]] @ turn + 1))
    np.testing.assert_allclose(moved.forces, test.forces[0, [2, 0, 1]] @ turn, atol=1e-3)
    curvatures = central_difference(lambda r: surface.predict(r, std=False).forces, x, 1e-3)
    np.testing.assert_allclose(surface.hessian(x), -curvatures.reshape(9, 9), atol=3e-3)
    pesmith.write_report(surface, tmp_path / "grid.html")


def test_a_truncated_grid_says_so_and_widens_its_error_bars_off_the_cuts():
    with pytest.warns(pesmith.PesmithWarning, match="at most 2 of its modes"):
        surface = pesmith.fit(water_grid(coupling=2)[0])
    assert surface.test(water_set(100, spread=0.02)).coverage95 > 0.8


def test_a_missing_point_or_an_option_means_an_ordinary_fit():
    data = water_grid(6)[0]
    assert pesmith.fit(data[1:]).summary()["solver"] == "cholesky"
    assert pesmith.fit(data, descriptor="log").summary()["solver"] == "cholesky"
    with pytest.raises(pesmith.DataError, match="frame 5"):
        pesmith.fit(replace(data, energies=np.where(np.arange(len(data)) == 5, np.nan, data.energies)))


def test_a_geometry_past_the_last_node_of_a_mode_is_outside():
    data, steps = water_grid()
    surface, centre = pesmith.fit(data), data.positions[~steps.any(axis=1)]
    rims = data.positions[(np.abs(steps).sum(axis=1) == 4) & (np.count_nonzero(steps, axis=1) == 1)]
    assert not surface.predict(data).outside.any()
    assert surface.predict(centre + 1.2 * (rims - centre)).outside.all()
