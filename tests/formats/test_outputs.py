"""Real outputs of NWChem, Psi4 and xtb, against the same calculations done again at the geometries that were read."""

import lzma
from pathlib import Path

import numpy as np
import pytest
from ase.units import Bohr, Hartree

from pesmith import DataError, PesmithWarning, read

OUTPUTS = Path(__file__).parent / "outputs"


def output(name):
    return OUTPUTS / f"{name}.out.xz"


def text_of(name):
    return lzma.decompress(output(name).read_bytes()).decode()


def solved(method, positions):
    """PySCF's calculation, and its energy in eV."""
    pyscf = pytest.importorskip("pyscf")
    molecule = pyscf.M(atom=list(zip("OHH", positions, strict=True)), basis="sto-3g", verbose=0)
    found = molecule.RHF().run(conv_tol=1e-11)
    if method != "scf":
        found = found.MP2().run() if method == "mp2" else found.CCSD().run(conv_tol=1e-9)
    return found, (found.e_tot + (found.ccsd_t() if method == "ccsd(t)" else 0)) * Hartree


@pytest.mark.parametrize(
    ("name", "method", "count"),
    [
        ("nwchem-scf-gradient", "scf", 1),
        ("nwchem-mp2-optimisation", "mp2", 4),
        ("psi4-scf-optimisation", "scf", 5),
        ("psi4-mp2-gradient", "mp2", 1),
    ],
)
def test_energies_and_forces_belong_to_each_geometry(name, method, count):
    data = read(output(name))
    assert len(data) == count
    for positions, energy, forces in zip(data.positions, data.energies, data.forces, strict=True):
        found, expected = solved(method, positions)
        assert energy == pytest.approx(expected, abs=2e-5)
        np.testing.assert_allclose(forces, -found.nuc_grad_method().kernel() * Hartree / Bohr, atol=5e-4)


def test_nwchems_dipole_is_in_the_axes_of_the_geometry():
    data = read(output("nwchem-scf-gradient"))
    expected = solved("scf", data.positions[0])[0].dip_moment(unit="AU", verbose=0) * Bohr
    np.testing.assert_allclose(data.dipoles[0], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["nwchem-triples-numerical-gradient", "psi4-triples"])
def test_the_highest_level_is_the_energy_and_the_others_have_keys(name):
    for key, method in ((None, "ccsd(t)"), ("cc", "ccsd(t)"), ("mp", "mp2"), ("scf", "scf")):
        data = read(output(name), energy_key=key)
        assert data.energies == pytest.approx([solved(method, data.positions[0])[1]], abs=2e-5)


def test_a_numerical_gradient_belongs_to_the_central_geometry():
    data = read(output("nwchem-triples-numerical-gradient"))
    step = 1e-3 * np.random.default_rng(0).normal(size=(3, 3))
    ahead, behind = (solved("ccsd(t)", data.positions[0] + sign * step)[1] for sign in (1, -1))
    # NWChem steps by 0.01 bohr, which is good to about 1e-3 eV/Å.
    assert np.vdot(data.forces[0], step) == pytest.approx((behind - ahead) / 2, abs=2e-3 * np.linalg.norm(step))


def test_forces_never_go_with_another_levels_energy():
    assert read(output("nwchem-gradient-then-ccsd")).forces is None
    assert read(output("nwchem-gradient-then-frozen-core")).forces is None
    assert read(output("psi4-mp2-gradient"), energy_key="scf").forces is None
    assert read(output("psi4-mp2-gradient"), energy_key="mp").forces is not None


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nwchem-unconverged", "did not converge"),
        ("psi4-unconverged", "did not converge"),
        ("nwchem-two-functionals", "several SCF energies"),
        ("xtb-single-point", "no geometry"),
    ],
)
def test_what_gives_no_sound_frame_is_refused(name, cause):
    with pytest.raises(DataError, match=cause):
        read(output(name))


def test_a_killed_job_keeps_its_finished_steps_and_gives_no_lower_level(tmp_path):
    path, text = tmp_path / "output.dat", text_of("psi4-triples")
    path.write_text(text[: text.index("* CCSD(T) total")])
    with pytest.raises(DataError, match=r"may not have finished.*exit_printing"):
        read(path)
    path.write_text(text.replace("exiting successfully", "encountered an error"))
    with pytest.raises(DataError, match="did not finish"):
        read(path)
    text = text_of("nwchem-mp2-optimisation")
    path.write_text(text[: text.rindex("ENERGY GRADIENTS")], newline="\r\n")
    with pytest.warns(PesmithWarning, match="left out 1 of its 4"):
        np.testing.assert_array_equal(read(path).energies, read(output("nwchem-mp2-optimisation")).energies[:3])


@pytest.mark.parametrize("mark", ["Total MP2 energy", "Total CCSD energy"])
def test_an_earlier_tasks_gradient_does_not_excuse_a_killed_job(tmp_path, mark):
    text = text_of("nwchem-gradient-then-ccsd")
    (tmp_path / "a.log").write_text(text[: text.index(mark)])
    with pytest.raises(DataError, match="may not have finished"):
        read(tmp_path / "a.log")


def test_psi4s_guess_in_another_basis_is_no_result():
    data = read(output("psi4-basis-guess"))
    assert data.energies == pytest.approx([solved("scf", data.positions[0])[1]], abs=2e-5)


def test_a_python_scripts_output_needs_no_banner(tmp_path):
    text = text_of("psi4-mp2-gradient")
    (tmp_path / "a.log").write_text(text[text.index("*** tstart") : text.index("*** Psi4 exiting")])
    np.testing.assert_array_equal(read(tmp_path / "a.log").forces, read(output("psi4-mp2-gradient")).forces)


def test_xtbs_optimised_geometry_comes_through_cclib(tmp_path):
    calculator = pytest.importorskip("tblite.interface").Calculator
    data = read(output("xtb-optimisation"))
    xtb = calculator("GFN2-xTB", data.numbers, data.positions[0] / Bohr)
    xtb.set("verbosity", 0)
    assert data.energies == pytest.approx([xtb.singlepoint().get("energy") * Hartree], abs=1e-4)
