"""Real outputs of Gaussian and ORCA, against PySCF, ASE and the files' own summaries; and jobs pieced from them."""

import json
import lzma
import re
import warnings
from contextlib import suppress
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.units import Bohr, Hartree
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from pesmith import DataError, InputError, PesmithWarning, fit, load, read
from pesmith.cli import program

WATER, VERBOSE, ORCA = (
    lzma.decompress((Path(__file__).parent / "outputs" / f"{name}.out.xz").read_bytes()).decode().replace("\r", "")
    for name in ("gaussian-optimisation", "gaussian-verbose-optimisation", "orca-first-steps")
)
ORCA += "****ORCA TERMINATED NORMALLY****\n"
HEAD, *STEPS = re.split(r"(?= {26}Input orientation:)", WATER)
END = " Normal termination of Gaussian 09 at Thu Mar 21 12:59:07 2019.\n"
TRIPLES = """ E2 =    -0.3795333610D-01 EUMP2 =    -0.75402282127453D+02
 E4(SDQ)=  -0.32127249D-02        UMP4(SDQ)=  -0.75416013656D+02
 DE(Corr)= -0.53354848E-01 E(CORR)=     -75.417683639     Delta=-3.61D-08
 T5(CCSD)=  0.12081412D-04
 CCSD(T)= -0.75417760422D+02
"""


@pytest.fixture
def opened(tmp_path):
    def opened(text, **options):
        (tmp_path / "job.log").write_text(text)
        return read(tmp_path / "job.log", **options)

    return opened


def scf_of(step):
    """A step of the optimisation, up to the end of its SCF."""
    return re.match(r"(?s).*?SCF Done[^\n]*\n", STEPS[step])[0]


def test_gaussians_results_are_all_in_the_axes_of_its_input(opened):
    dft = pytest.importorskip("pyscf.dft")
    from pyscf import M

    data = opened(WATER)
    assert len(data) == 4
    for i in (0, 3):
        molecule = M(atom=list(zip("OHH", data.positions[i], strict=True)), basis="sto-3g", verbose=0)
        field = dft.RKS(molecule, xc="b3lypg").run()
        assert data.energies[i] == pytest.approx(field.e_tot * Hartree, abs=2e-4)
        np.testing.assert_allclose(data.forces[i], -field.Gradients().kernel() * Hartree / Bohr, atol=2e-3)
        np.testing.assert_allclose(data.dipoles[i], field.dip_moment(unit="AU", verbose=0) * Bohr, atol=1e-4)


def test_each_step_of_a_verbose_job_has_a_dipole_along_the_bisector(opened):
    data = opened(VERBOSE)
    np.testing.assert_allclose(data.dipoles[-1], np.multiply([0.4706202, 0.6659121, 0], Bohr), atol=1e-5)  # its archive
    bisectors = data.positions[:, 1:].mean(axis=1) - data.positions[:, 0]
    np.testing.assert_allclose(np.cross(data.dipoles, bisectors), 0, atol=1e-5)


def test_an_ions_dipole_moves_to_the_origin_of_the_input(opened):
    neutral, ion = opened(WATER), opened(WATER.replace("Charge =  0", "Charge = -1"))
    # The standard orientation has its origin at the centre of the nuclear charge.
    centre = np.average(neutral.positions[0], axis=0, weights=neutral.numbers)
    np.testing.assert_allclose(ion.dipoles[0] - neutral.dipoles[0], -centre, atol=1e-5)


@pytest.mark.parametrize("between", ["", HEAD])
def test_every_job_of_a_linked_or_joined_file_is_read(opened, between):
    data = opened(HEAD + between.join(scf_of(step) + END for step in range(3)))
    np.testing.assert_array_equal(data.energies, opened(WATER).energies[:3])


@pytest.mark.parametrize(
    "other",
    [
        scf_of(1).replace("RB3LYP", "RHF"),
        scf_of(1).replace(" 7 basis functions,", "13 basis functions,"),
        scf_of(1) + TRIPLES,
        scf_of(0).replace("-75.31001", "-75.32001"),  # as with a solvent
        " Charge =  2 Multiplicity = 1\n" + scf_of(1),
    ],
)
def test_jobs_at_another_level_are_left_out_and_counted(opened, other):
    with pytest.warns(PesmithWarning, match="left out 1 of its jobs"):
        data = opened(HEAD + END.join([scf_of(0), other, scf_of(2), ""]))
    np.testing.assert_array_equal(data.energies, opened(WATER).energies[[0, 2]])


def test_gaussians_highest_level_is_the_energy_and_the_scf_dipole_is_not_its_own(opened):
    text = HEAD + STEPS[0].replace(scf_of(0), scf_of(0) + TRIPLES) + END
    for key, energy in ((None, -75.417760422), ("mp", -75.416013656), ("scf", -75.3100149305)):
        assert opened(text, energy_key=key).energies == pytest.approx([energy * Hartree], abs=1e-9)
    assert opened(text).dipoles is None


def test_a_killed_gaussian_job_gives_no_lower_level_and_is_named(opened):
    with pytest.raises(DataError, match="did not finish"):
        opened(HEAD + scf_of(0) + TRIPLES.partition(" T5")[0])
    for cut in (scf_of(2), scf_of(2).rpartition(" SCF Done")[0]):
        with pytest.warns(PesmithWarning, match="left out 1 of its 3 geometries"):
            assert len(opened(HEAD + STEPS[0] + STEPS[1] + cut)) == 2


def test_an_unconverged_scf_counts_only_once_another_has_converged(opened):
    done = scf_of(0).splitlines(keepends=True)[-1]
    first = HEAD + scf_of(0).replace(
        done, " >>>>>>>>>> Convergence criterion not met.\n" + done.replace("75.3", "75.2")
    )
    with pytest.raises(DataError, match="did not converge"):
        opened(first + END)
    assert opened(first + done + END).energies[0] == opened(WATER).energies[0]


@pytest.mark.parametrize("kind", ["internal", "RHF -> UHF"])
def test_a_second_scf_counts_after_an_instability_and_is_otherwise_refused(opened, kind):
    again = " SCF Done:  E(UB3LYP) =  -75.4000000000     a.u. after    9 cycles\n"
    data = opened(HEAD + scf_of(0) + f" The wavefunction has an {kind} instability.\n" + again + END)
    assert data.energies == pytest.approx([-75.4 * Hartree])
    with pytest.raises(DataError, match="several SCF energies"):
        opened(HEAD + scf_of(0) + again + END)


def test_one_states_energy_never_takes_anothers_forces(opened):
    first, second = (f" Total Energy, E(TD-HF/TD-KS) =  {energy}\n" for energy in (-74.9, -74.8))
    with pytest.warns(PesmithWarning, match="left out 1 of its jobs"):
        data = opened(HEAD + scf_of(0) + first + END + STEPS[0].replace(scf_of(0), scf_of(0) + second) + END)
    assert data.energies == pytest.approx([-74.9 * Hartree]) and data.forces is None


@pytest.mark.parametrize(("mark", "count"), [("Input orientation", 2), ("SCF Done", 4)])
def test_a_cut_that_loses_no_result_is_still_named(opened, mark, count):
    cut = WATER.rindex(mark) if count == 4 else len(HEAD + STEPS[0] + STEPS[1]) + 200
    with pytest.warns(PesmithWarning, match="a job in it did not finish"):
        assert len(opened(WATER[:cut])) == count


def test_files_at_different_levels_are_refused_and_frames_are_named_by_their_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a": WATER, "b": WATER, "c": VERBOSE, "d": HEAD + scf_of(0) + TRIPLES + END}.items():
        Path(name).write_text(text)
    with pytest.raises(DataError, match=r"c: .*not that of a: the SCF method is B97D, not B3LYP"):
        read(["a", "c"])
    with pytest.raises(DataError, match=r"the highest method is CC\(T\), not SCF"):
        read(["a", "d"])
    with pytest.raises(DataError, match="the highest method"):
        read(["a", "d"], energy_key="energy")
    assert len(read(["a", "d"], energy_key="scf")) == 5
    with pytest.warns(PesmithWarning, match="Left out frame b@1: duplicates of frame a@1"):
        fit(read(["a", "b@1"])).save("model.pes")
    shown = CliRunner().invoke(program, ["show", "a", "b@1", "--json"])
    assert "Left out frame b@1" in json.loads(shown.stdout)["notes"][0]
    assert load("model.pes").record.training.files is None


def test_the_displacements_of_a_numerical_hessian_are_no_results(opened):
    displaced = STEPS[1][STEPS[1].index(" SCF Done") :]
    found, expected = opened(HEAD + STEPS[0] + 3 * displaced + END), opened(WATER)[:1]
    np.testing.assert_array_equal(found.energies, expected.energies)
    np.testing.assert_array_equal(found.forces, expected.forces)
    with pytest.warns(PesmithWarning, match="did not finish"):
        np.testing.assert_array_equal(opened(HEAD + STEPS[0] + displaced).forces, expected.forces)


def test_forces_in_unknown_axes_and_pieced_energies_are_not_taken(opened):
    with pytest.warns(PesmithWarning, match="NoSymm"):
        assert opened(WATER.replace("Input orientation", "")).forces is None
    with pytest.raises(DataError, match="several calculations"):
        opened(HEAD + scf_of(0) + " Counterpoise corrected energy =     -75.3\n" + END)


@pytest.mark.filterwarnings("ignore:Geometry optimization did not converge")
@pytest.mark.parametrize("mark", ["ORCA GEOMETRY RELAXATION STEP", "a scan has no such line"])
def test_each_of_orcas_geometries_has_its_own_energy_and_forces(opened, tmp_path, mark):
    (tmp_path / "orca.out").write_text(
        ORCA[: ORCA.rindex("ORCA GEOMETRY RELAXATION STEP")] + "ORCA TERMINATED NORMALLY"
    )
    data, images = opened(ORCA.replace("ORCA GEOMETRY RELAXATION STEP", mark)), ase.io.read(tmp_path / "orca.out", ":")
    np.testing.assert_array_equal(data.positions, [atoms.positions for atoms in images])
    np.testing.assert_allclose(data.energies, [atoms.get_potential_energy() for atoms in images], rtol=1e-14)
    np.testing.assert_allclose(data.forces, [atoms.get_forces() for atoms in images], rtol=1e-12)


def test_orcas_unfinished_and_unconverged_steps_are_named(opened):
    loose = ORCA.replace("-613.865073604224", "-613.865073604224 (Wavefunction not fully converged!)")
    for text in (ORCA[: ORCA.rindex("FINAL SINGLE")], ORCA[: ORCA.rindex("CARTESIAN GRADIENT") + 200], loose):
        with pytest.warns(PesmithWarning, match="left out 1 of its 3"):
            assert len(opened(text)) == 2


def test_orcas_last_job_counts_at_one_geometry_and_mixed_levels_are_refused(opened):
    later = "FINAL SINGLE POINT ENERGY      -614.000000000000\n"
    with pytest.warns(PesmithWarning, match="the last was taken"):
        data = opened(ORCA[: ORCA.index("ORCA GEOMETRY RELAXATION STEP")] + later + "ORCA TERMINATED NORMALLY")
    assert data.energies == pytest.approx([-614 * Hartree]) and data.forces is None
    with pytest.raises(DataError, match="one level of theory"):
        opened(ORCA + later)
    with pytest.raises(DataError, match="both Gaussian and ORCA"):
        opened(WATER + ORCA)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("wB97M-V exchange", "B97M-V exchange", "functional is B97M-V, not wB97M-V"),
        ("Functional name", "", "functional is none"),
        ("....  475", "....  13", "basis functions is 13"),
        ("\nFINAL SINGLE", "\nE(CCSD(T))   ...  -614.0\nFINAL SINGLE", r"correlated method is CCSD\(T\), not none"),
    ],
)
def test_orcas_levels_are_told_apart_between_files_and_within_one(opened, tmp_path, old, new, named):
    (first := tmp_path / "a.out").write_text(ORCA)
    (second := tmp_path / "b.out").write_text(ORCA.replace(old, new))
    with pytest.raises(DataError, match=named):
        read([first, second])
    with pytest.raises(DataError, match="one level of theory"):
        opened(ORCA + second.read_text())


def test_a_killed_run_of_orca_is_named_even_before_a_finished_one(opened):
    with pytest.warns(PesmithWarning, match="left out 1 of its 6"):
        assert np.isfinite(opened(ORCA[: ORCA.rindex("CARTESIAN GRADIENT")] + ORCA).forces).all()


def test_an_optimisation_by_orca_has_forces_on_every_frame(opened):
    before, mark, after = ORCA.rpartition("CARTESIAN COORDINATES (ANGSTROEM)")
    closing = "FINAL ENERGY EVALUATION AT THE STATIONARY POINT\n" + mark + after.replace("CARTESIAN GRADIENT", "")
    np.testing.assert_array_equal(opened(before + closing).forces, opened(ORCA).forces[:2])


def test_orcas_mp2_gradient_is_read(opened):
    text = re.sub(r"CARTESIAN GRADIENT\n-+\n\n", "The final MP2 gradient\n", ORCA)
    text = re.sub(r"(?m)^ *(\d+) +\w+ +:", r" \1:", text)
    np.testing.assert_array_equal(opened(text).forces, opened(ORCA).forces)


def test_an_ions_dipole_moves_from_orcas_origin_to_that_of_the_geometry(opened):
    for origin in (
        "Position of electric origin             ...    -0.700000    -0.400000     0.300000",
        "The origin for moment calculation is the CENTER OF MASS  = (-0.700000, -0.400000  0.300000)",
    ):
        text = re.sub(r"(Total Charge.*)0", r"\g<1>2", ORCA) + f"{origin}\nTotal Dipole Moment    :  1.0  2.0  3.0\n"
        np.testing.assert_allclose(opened(text).dipoles[-1], np.multiply([-0.4, 1.2, 3.6], Bohr))


@pytest.mark.parametrize("text", [VERBOSE, ORCA], ids=["gaussian", "orca"])
@settings(max_examples=60)
@given(place=st.floats(0, 1), shift=st.integers(0, 500), length=st.sampled_from([1, 9, 70, 10**9]))
def test_any_gap_in_a_result_opens_or_is_refused(tmp_path_factory, text, place, shift, length):
    marks = [found.start() for found in re.finditer("orientation|SCF Done|Forces|Dipole|CARTESIAN|FINAL", text)]
    at, path = marks[int(place * (len(marks) - 1))] + shift, tmp_path_factory.getbasetemp() / "gap.log"
    path.write_text(text[:at] + text[at + length :])
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        data = read(path)
        assert data.forces is None or data.forces.shape == data.positions.shape
