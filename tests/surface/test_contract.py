"""What every method's surface must do."""

import json
import os
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from ase import Atoms
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from potentials import central_difference, water_set
from scipy.spatial.transform import Rotation

import pesmith
from pesmith.linalg.device import on
from pesmith.regression.settings import METHODS

QUICK = {"gpmc": {"draws": 10}, "sgpmc": {"draws": 10, "inducing": 40}, "sgpr": {"inducing": 60}}
QUICK |= {"svr": {"candidates": 6}, "nn": {"steps": 300, "layers": 2}, "krr": {"candidates": 30}}
TEST = water_set(60, seed=9, spread=0.04)

DEVICES = ("cpu", os.environ.get("PESMITH_DEVICE", "jax"))

pytestmark = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(params=DEVICES)
def fitted(request):
    """Gives each method's surface as fitted on one device, and runs the test's predictions there too."""
    with on(request.param):
        yield partial(_fitted, device=request.param)


@cache
def _fitted(method, device):
    with warnings.catch_warnings(action="ignore"):
        return pesmith.fit(
            water_set(80 if method == "svr" else 30), method=method, device=device, **QUICK.get(method, {})
        )


def test_is_accurate_and_knows_it(fitted, method):
    found, own = fitted(method).test(TEST), fitted(method).summary()
    assert found.errors["energy"]["rmse"] < 0.02 * TEST.energies.std()
    assert found.errors["forces"]["rmse"] < 0.05 * TEST.forces.std()
    assert found.coverage95 > 0.75
    assert own["method"] == method
    assert own["errors"]["energy"]["rmse"] > 0.1 * found.errors["energy"]["mae"]


def test_forces_and_hessians_are_derivatives(fitted, method):
    surface, x = fitted(method), TEST.positions[0]
    slopes = central_difference(lambda r: surface.predict(r, std=False).energy, x, 3e-4)
    curvatures = central_difference(lambda r: surface.predict(r, std=False).forces, x, 3e-4)
    np.testing.assert_allclose(surface.predict(x).forces, -slopes, atol=2e-3)
    np.testing.assert_allclose(surface.hessian(x), -curvatures.reshape(9, 9), atol=2e-2)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 10**6), order=st.permutations([0, 1, 2]))
def test_is_invariant_to_rotation_translation_reflection_and_numbering(fitted, method, seed, order):
    surface, x = fitted(method), TEST.positions[seed % 60]
    turn = Rotation.random(rng=seed).as_matrix() * (-1) ** seed
    before, after = surface.predict(x), surface.predict(Atoms(TEST.numbers[order], x[order] @ turn + seed % 7))
    assert after.energy == pytest.approx(before.energy, abs=1e-6)
    np.testing.assert_allclose(after.forces, before.forces[order] @ turn, atol=1e-5)


def test_a_batch_equals_single_geometries_and_the_calculator(fitted, method):
    surface = fitted(method)
    batch, atoms = surface.predict(TEST), Atoms(TEST.numbers, TEST.positions[5], calculator=surface.calculator())
    assert atoms.get_potential_energy() == pytest.approx(batch.energy[5], abs=1e-6)
    np.testing.assert_allclose(atoms.get_forces(), batch.forces[5], atol=1e-5)


def test_loads_in_a_new_process_without_the_training_libraries(fitted, method, tmp_path):
    fitted(method).save(tmp_path / "water.pes")
    script = (
        "import sys, json; sys.modules.update(jax=None, optax=None, mici=None, sklearn=None); import pesmith;"
        f"p = pesmith.load('water.pes').predict({TEST.positions[:3].tolist()});"
        "print(json.dumps([p.energy.tolist(), p.energy_std.tolist(), p.forces.tolist()]))"
    )
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    expected = fitted(method).predict(TEST.positions[:3])
    for found, value in zip(json.loads(output), (expected.energy, expected.energy_std, expected.forces), strict=True):
        np.testing.assert_allclose(found, value, atol=1e-6, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_learns_a_correction_and_predicts_totals(method):
    def cheaper(data):
        bond = np.linalg.norm(data.positions[:, 1:] - data.positions[:, :1], axis=2)
        return replace(data, energies=data.energies + 7.0 + 0.05 * (bond**2).sum(axis=1), forces=None)

    data = replace(water_set(30), forces=None)
    surface = pesmith.fit(data, baseline=cheaper(data), method=method, **QUICK.get(method, {}))
    assert surface.test(TEST, baseline=cheaper(TEST)).errors["energy"]["rmse"] < 5e-4
    with pytest.raises(pesmith.InputError, match="--baseline"):
        surface.predict(TEST)


def test_has_a_report(method, tmp_path):
    pesmith.write_report(_fitted(method, device="cpu"), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/svg") >= 7
    assert f"{method} (solver" in page
