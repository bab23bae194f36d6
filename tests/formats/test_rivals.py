"""The files of other programs: tables, MLatom's sets, and quantum-chemistry outputs."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from ase import units
from click.testing import CliRunner
from potentials import water_set

import pesmith
from pesmith import DataError, InputError, read
from pesmith.cli import program
from pesmith.estimators import GPRegressor
from pesmith.formats.ferebus_table import read_table
from pesmith.formats.tables import read_features
from pesmith.molecule.duplicates import pair_distances

DATA = water_set(6)
HARTREES = DATA.energies / units.Hartree
# Without the opening line, by which ASE would know it.
GAUSSIAN = """ Copyright (c) 1988-2017, Gaussian, Inc.  All Rights Reserved.
                         Standard orientation:
 ---------------------------------------------------------------------
 Center     Atomic      Atomic             Coordinates (Angstroms)
 Number     Number       Type             X           Y           Z
 ---------------------------------------------------------------------
      1          1           0        0.000000    0.000000    0.370000
      2          1           0        0.000000    0.000000   -0.370000
 ---------------------------------------------------------------------
 SCF Done:  E(RHF) =  -1.12870009     A.U. after    5 cycles
 E2 =    -0.2637000000D-01 EUMP2 =    -0.11550700900000D+01
 Normal termination of Gaussian 16 at Mon Jan  1 00:00:00 2024.
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(header, *columns):
    return header + "\n" + "".join(",".join(f"{v:.14e}" for v in row) + "\n" for row in np.column_stack(columns))


def saved(text, name="a.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


DISTANCES = table("r0,r1,r2,E", pair_distances(DATA.positions), HARTREES)
HABITS = {
    "clean": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "spaces": lambda text: "# " + text.replace(",", "   "),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "minus signs": lambda text: text.replace(",-", ",−"),
    "capitals": str.upper,
    "titles": lambda text: "Water scan, second try\nmade 2024\n,,,\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n") + ",,,\n",
    "a last separator": lambda text: text.replace("\n", ",\n"),
    "Fortran": lambda text: text.replace("e", "D"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_tables_as_people_save_them(habit):
    data = read(saved(HABITS[habit](DISTANCES)), atoms="O,H,H", energy_unit="hartree")
    np.testing.assert_allclose(pair_distances(data.positions), pair_distances(DATA.positions), atol=1e-10)
    np.testing.assert_allclose(data.energies, DATA.energies, rtol=1e-13)
    features = read_table(saved(HABITS[habit](DISTANCES.replace("r0,r1,r2", "f1,f2,f3"))))
    np.testing.assert_allclose(features.x, pair_distances(DATA.positions), atol=1e-10)


def test_features_out_of_order_are_pointed_out():
    with pytest.warns(pesmith.PesmithWarning, match="order of their columns"):
        assert read_table(saved("f2,f1,iqa\n1,2,3\n")).x.tolist() == [[1, 2]]


def test_named_pairs_may_stand_in_any_order_among_five_atoms():
    positions = np.random.default_rng(0).normal(size=(3, 5, 3))
    header = ",".join(f"R{i + 1}-{j + 1}" for i, j in np.transpose(np.triu_indices(5, 1)))
    data = read(saved(table(header, pair_distances(positions))), atoms="CH4", labels=False)
    np.testing.assert_allclose(pair_distances(data.positions), pair_distances(positions), atol=1e-10)


def test_cartesian_columns_keep_their_forces():
    names = [f"{kind}{axis}{atom}" for kind in ("", "f") for atom in (1, 2, 3) for axis in "xyz"]
    text = table(",".join(["energy", *names]), DATA.energies, DATA.positions.reshape(6, 9), DATA.forces.reshape(6, 9))
    data = read(saved(text) + "@2:", atoms="OHH", energy_unit="eV")
    np.testing.assert_allclose([data.positions, data.forces], [DATA.positions[2:], DATA.forces[2:]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DISTANCES + "1.0,1.0\n", "row 7 has 2 values"),
        (DISTANCES + "1,1,1.5,oops\n", "'oops' in data row 7"),
        (DISTANCES + "#N/A,1,1,-76\n", "'#N/A' in data row 7"),
        ("r0,r1,r2,E\n1,1,1.5,(76.4)\n", "data row 1"),
        (DISTANCES + "1,1,104.5,-76\n", "No geometry has the distances of frame 6"),
        (DISTANCES + "1,,1.5,-76\n", "missing or not positive in frame 6"),
        (DISTANCES.replace("r2", "theta"), "do not give geometries.*read_features"),
        ("r0\tr1\tr2\tE\n1\t1\t1\t1,250\n", "decimals or thousands"),
        (DISTANCES.replace("r2", "r1"), "two columns named r1"),
        (DISTANCES.partition("\n")[2], "names its columns"),
    ],
)
def test_faulty_tables_are_named(text, cause):
    with pytest.raises(DataError, match=cause):
        read(saved(text), atoms="OHH", energy_unit="hartree")


def test_any_features_go_to_the_estimators():
    x = np.random.default_rng(0).uniform(size=(30, 2))
    features, y, names = read_features(saved(table("a,y,b", x[:, 0], np.sin(x).sum(axis=1), x[:, 1])), "y")
    assert names == ["a", "b"]
    assert GPRegressor().fit(features, y).predict([[0.5, 0.5]]) == pytest.approx(2 * np.sin(0.5), abs=1e-3)
    with pytest.raises(InputError, match="Choose from: a, y, b"):
        read_features("a.csv", "E")


def blocks(labels, arrays):
    rows = (
        [f"{label} {x!r} {y!r} {z!r}\n" for label, (x, y, z) in zip(labels, a, strict=True)] for a in arrays.tolist()
    )
    return "".join("3\n\n" + "".join(frame) for frame in rows)


def test_mlatoms_three_files():
    saved(blocks("OHH", DATA.positions), "xyz.dat")
    saved("".join(f"{e!r}\r\n" for e in HARTREES.tolist()), "en.dat")
    saved(gzip.compress(blocks("   ", -DATA.forces / units.Hartree).encode()), "grad.dat.gz")
    for gradients in (False, True):
        data = read("xyz.dat,en.dat,grad.dat.gz@1:", energy_unit="hartree", gradients=gradients)
        np.testing.assert_allclose(data.energies, DATA.energies[1:], rtol=1e-14)
        np.testing.assert_allclose(data.forces, DATA.forces[1:])
    saved("-76.0\n", "short.dat")
    for source, cause in (
        ("xyz.dat,short.dat", "6 geometries, but 1 energies"),
        ("xyz.dat,grad.dat.gz,en.dat", "Line 3 of the energies"),
        ("xyz.dat,absent.dat", "absent.dat: It cannot be read"),
        ("xyz.dat", "joined by commas"),
    ):
        with pytest.raises(DataError, match=cause):
            read(source, energy_unit="hartree")


def test_an_output_gives_its_highest_level_through_cclib():
    data = read(saved(GAUSSIAN, "h2.output"))
    assert (data.formula, pair_distances(data.positions).item()) == ("H2", pytest.approx(0.74))
    assert data.energies / units.Hartree == pytest.approx([-1.15507009], abs=1e-10)
    assert read("h2.output", energy_key="scf").energies / units.Hartree == pytest.approx([-1.12870009], abs=1e-10)


def test_an_output_that_ended_abnormally_gives_no_last_energy():
    with pytest.raises(DataError, match="did not end normally"):
        read(saved(GAUSSIAN.partition(" E2 =")[0], "h2.output"))


def test_a_missing_cclib_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setattr("pesmith.formats.sources.find_spec", lambda _: None)
    with pytest.raises(DataError, match=r"pip install '\.\[cclib\]'"):
        read(saved(GAUSSIAN, "h2.output"))


@pytest.mark.parametrize(("name", "atoms"), [("H2O", "H,H,O"), ("H2CO", "H,H,C,O")])
def test_pes_learns_tables_fit(public_data, name, atoms):
    path = public_data / "pes-learn" / f"{name}.dat"
    data, raw = read(path, atoms=atoms, energy_unit="hartree"), np.loadtxt(path, delimiter=",", skiprows=1)
    i, j = np.tril_indices(len(data.numbers), -1)
    lengths = np.linalg.norm(data.positions[:, i] - data.positions[:, j], axis=2)
    np.testing.assert_allclose(lengths, raw[:, :-1], atol=1e-8)
    assert pesmith.fit(data[::8]).test(data[4::8]).errors["energy"]["mae"] < 0.01 * data.energies.std()


def test_show_opens_every_public_file_as_it_is(public_data):
    stated = {"h2co": "eV", "rmd17": "kcal/mol", "qm22": "hartree", "pes-learn": "hartree"}
    files = [path for path in sorted(public_data.rglob("*.*")) if path.is_file()]
    files = [path for path in files if path.suffix not in (".md", ".log") and not path.name.startswith("LICENSE")]
    assert len(files) > 90
    for path in files:
        unit, atoms = stated.get(path.parent.name), {"H2O.dat": "HHO", "H2CO.dat": "HHCO"}.get(path.name)
        words = ["show", str(path), "--json", *["--energy-unit", unit] * bool(unit), *["--atoms", atoms] * bool(atoms)]
        result = CliRunner().invoke(program, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert not unit or "energy" in json.loads(result.stdout), path
