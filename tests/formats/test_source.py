"""Exported code is compiled, run on 100 geometries and compared with Python."""

import shutil
import subprocess
from dataclasses import replace
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from click.testing import CliRunner
from potentials import water_grid, water_set
from springs import spring_set

import pesmith
from pesmith.cli import program
from pesmith.formats.source import export_source, roughness
from pesmith.kernels.cyclic import CyclicRBF
from pesmith.regression.mixture import Average

pytestmark = [
    pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("gfortran")), reason="needs gcc and gfortran"),
    pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning"),
]

C_DRIVER = """
#include <stdio.h>
double pes_energy(const double *, double *);
int pes_self_test(void);
int main(void) {
  double x[SIZE], g[SIZE];
  if (pes_self_test()) return 1;
  for (int k = 0; k < 100; k++) {
    for (int i = 0; i < SIZE; i++) if (scanf("%lf", x + i) != 1) return 2;
    printf("%.17g", pes_energy(x, g));
    for (int i = 0; i < SIZE; i++) printf(" %.17g", g[i]);
    puts("");
  }
  return 0;
}
"""
FORTRAN_DRIVER = """
program main
use pes_surface
double precision :: x(3, SIZE / 3), g(3, SIZE / 3), energy
if (.not. pes_self_test()) stop 1
do k = 1, 100
  read *, x
  call pes_energy(x, energy, g)
  print '(*(es26.17e3))', energy, g
end do
end
"""
BUILDS = {
    "c": ("c", C_DRIVER, ["gcc", "-std=c99", "-pedantic"]),
    "fortran": ("f90", FORTRAN_DRIVER, ["gfortran", "-std=f2008", "-fcheck=all"]),
}


def run(surface, language, positions, folder):
    ending, driver, compiler = BUILDS[language]
    export_source(folder / f"pes.{ending}", surface, language, name="pes")
    (folder / f"main.{ending}").write_text(driver.replace("SIZE", str(positions[0].size)))
    subprocess.run([*compiler, "-Wall", "-Werror", f"pes.{ending}", f"main.{ending}", "-lm"], cwd=folder, check=True)
    lines = "\n".join(" ".join(map(repr, x.ravel().tolist())) for x in positions)
    done = subprocess.run([folder / "a.out"], input=lines, capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), dtype=float).reshape(len(positions), -1)


@cache
def network():
    pytest.importorskip("optax")
    return pesmith.fit(spring_set("H2O2", 60), method="nn", descriptor="internal", steps=5, layers=2, width=5)


def reactivated(name):
    """The same weights under another activation, which spares training again."""
    surface = network()
    members = tuple(replace(member, activation=name, scale=1.0) for member in surface.model.mean.members)
    return replace(surface, model=replace(surface.model, mean=Average(members)))


def delta():
    costly, cheap = water_set(12), water_set(40, seed=3)
    cheap = pesmith.Dataset(
        [1, 8, 1], cheap.positions[:, [1, 0, 2]], 0.9 * cheap.energies, 0.9 * cheap.forces[:, [1, 0, 2]]
    )
    return pesmith.fit(costly, baseline=pesmith.fit(cheap, noise=1e-9), noise=1e-9)


def grid(name):
    atoms = molecule(name)
    with TemporaryDirectory() as folder:
        pytest.importorskip("tblite")
        surface = pesmith.fit(pesmith.sample(atoms, "xtb", folder, grid="g6", coupling=2, quanta=1, workers=1).data)
    assert surface.model.solver == "kronecker"
    return surface


def peroxide():
    return spring_set("H2O2", 15)


# A set noise keeps the weights small. Exact labels have a test of their own.
SURFACES = {
    "gpr": lambda: pesmith.fit(water_set(30), noise=1e-9),
    "fragments": lambda: pesmith.fit(spring_set("CH3OH", 8)),
    "algebra": lambda: pesmith.fit(
        water_set(12), kernel="matern52 * periodic + linear + 2", descriptor="inverse", optimiser=None
    ),
    "dihedrals": lambda: pesmith.fit(
        peroxide(), kernel="additive(matern32, order=2)", descriptor="internal", forces=False
    ),
    "wrapped": lambda: pesmith.fit(peroxide(), kernel=CyclicRBF(angles=(5,)), descriptor="internal", forces=False),
    "sgpr": lambda: pesmith.fit(water_set(40), method="sgpr", inducing=15, descriptor="distance"),
    "krr": lambda: pesmith.fit(water_set(20), method="krr", kernel="rbf", candidates=4, noise=1e-9, descriptor="log"),
    "svr": lambda: pesmith.fit(water_set(12), method="svr", candidates=2, descriptor="log"),
    "gpmc": lambda: pesmith.fit(water_set(8), method="gpmc", draws=10, forces=False, descriptor="log", kernel="rbf"),
    "elu": network,
    **{name: lambda name=name: reactivated(name) for name in ("selu", "sigmoid", "relu", "softplus")},
    "delta": delta,
    "water grid": lambda: grid("H2O"),
    "formaldehyde grid": lambda: grid("H2CO"),
    "ammonia grid": lambda: grid("NH3"),
}


@pytest.mark.parametrize("name", SURFACES)
def test_both_languages_and_the_calculator_agree_with_python(name, tmp_path):
    surface = SURFACES[name]()
    training = surface.record.training.positions
    rng = np.random.default_rng(1)
    positions = training[rng.integers(len(training), size=100)] + 0.03 * rng.standard_normal((100, *training[0].shape))
    positions[0] *= 0.6  # into the wall
    positions[1:4] = positions[1:4] @ np.linalg.qr(rng.standard_normal((3, 3))).Q * [1, 1, -1] + 2.0
    positions[4] = -positions[1]
    energies, forces = surface.evaluate(positions, True)
    expected = np.column_stack([energies, -forces.reshape(100, -1)])
    for language in BUILDS:
        assert np.abs(run(surface, language, positions, tmp_path) - expected).max() < 1e-7
    step = surface.stepper()
    for x, energy, force in zip(positions[:5], energies, forces, strict=False):
        assert step(x)[0] == pytest.approx(energy, abs=1e-7)
        assert step(x)[1] == pytest.approx(force, abs=1e-7)


@pytest.mark.parametrize("forces", [False, True])
def test_a_default_fit_to_exact_labels_agrees_despite_its_huge_weights(forces, tmp_path):
    surface, positions = pesmith.fit(water_set(60), forces=forces), water_set(100, 1).positions
    assert np.abs(surface.model.mean.weights).max() > 1e6
    energies, pulls = surface.evaluate(positions, True)
    expected = np.column_stack([energies, -pulls.reshape(100, -1)])
    for language in BUILDS:
        gaps = np.abs(run(surface, language, positions, tmp_path) - expected)
        assert gaps[:, 1:].max() < 1e-7
        assert gaps[:, 0].max() < 5 * roughness(surface, positions) < 1e-6


def test_a_pyramids_grid_has_an_energy_at_a_flat_geometry(tmp_path):
    surface = grid("NH3")
    flat = np.tile(surface.descriptor.origin * [1, 1, 0], (100, 1, 1))
    found = run(surface, "c", flat, tmp_path)
    assert found[:, 0] == pytest.approx(surface.evaluate(flat, False)[0], abs=1e-7) and np.abs(found[:, 1:]).max() < 50


def test_a_calculator_on_a_grid_of_exact_labels_goes_on_past_its_first_geometry():
    data = water_grid()[0]
    surface = pesmith.fit(data)
    atoms = Atoms(data.numbers, data.positions[0], calculator=surface.calculator())
    for positions in water_set(5, spread=0.02).positions:
        atoms.positions = positions
        assert atoms.get_forces() == pytest.approx(surface.predict(atoms).forces, abs=1e-5)


def test_formaldehyde_agrees_in_energy_and_gradient(public_data, tmp_path):
    data = pesmith.read(public_data / "h2co" / "h2co_ccsdt_avtz_4001.npz", energy_unit="eV")
    surface, positions = pesmith.fit(data[:100]), data.positions[-100:]
    energies, forces = surface.evaluate(positions, True)
    expected = np.column_stack([energies, -forces.reshape(100, -1)])
    assert np.abs(run(surface, "c", positions, tmp_path) - expected).max() < 1e-7


def test_the_command_writes_a_file_that_states_its_conventions_and_tests_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pesmith.fit(water_set(15)).save("water.pes")
    assert CliRunner().invoke(program, ["export", "water.pes", "--to", "C"]).exit_code == 0
    text = (tmp_path / "water.c").read_text()
    assert "Atom order: O1 H2 H3" in text and "eV/angstrom" in text
    for source, verdict in ((text, "passed"), (text.replace("energy + (", "energy + 1e-3 + ("), "FAILED")):
        (tmp_path / "water.c").write_text(source)
        subprocess.run(["gcc", "-DPESMITH_MAIN", "water.c", "-lm"], check=True)
        assert verdict in subprocess.run(["./a.out"], capture_output=True, text=True).stdout
    for more in (["--name", "x; y"], ["--states", "3"]):
        assert CliRunner().invoke(program, ["export", "water.pes", "--to", "fortran", *more]).exit_code == 2
    assert not (tmp_path / "water.f90").exists()


def test_a_correction_without_its_baseline_is_refused(tmp_path):
    data = water_set(15)
    surface = pesmith.fit(data, baseline=pesmith.Dataset(data.numbers, data.positions, 0.9 * data.energies))
    with pytest.raises(pesmith.InputError, match="does not contain"):
        export_source(tmp_path / "pes.c", surface, "c")
