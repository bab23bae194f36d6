import bz2
import gzip
import lzma
import pickle
import re
import subprocess
import sys
import zipfile
from contextlib import suppress

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms
from hypothesis import given
from hypothesis import strategies as st
from potentials import water_set

from pesmith import DataError, Dataset, InputError, PesmithWarning, read
from pesmith.formats.datasets import write

WATER = water_set()
KCAL = units.kcal / units.mol


def images(energy="energy", forces="forces"):
    frames = [Atoms("OHH", x, info={energy: e}) for x, e in zip(WATER.positions, WATER.energies, strict=True)]
    for atoms, values in zip(frames, WATER.forces, strict=True):
        atoms.new_array(forces, values)
    return frames


def plain(comment="{e:.10f}", symbols="OHH", energy=1.0, length=1.0, force=1.0):
    lines = []
    for i in range(len(WATER)):
        lines += ["3", comment.format(i=i, e=WATER.energies[i] / energy)]
        table = np.hstack([WATER.positions[i] / length, WATER.forces[i] / force])
        lines += [" ".join([s, *(f"{x:.10f}" for x in row)]) for s, row in zip(symbols, table, strict=True)]
    return "\n".join(lines) + "\n"


def assert_water(data, expected=WATER):
    assert data.numbers.tolist() == [8, 1, 1]
    for name in ("positions", "energies", "forces"):
        np.testing.assert_allclose(getattr(data, name), getattr(expected, name), rtol=0, atol=1e-7)


@pytest.fixture
def save(tmp_path):
    def saver(content, name="water.xyz"):
        path = tmp_path / name
        if isinstance(content, list):
            ase.io.write(path, content)
        elif isinstance(content, dict):
            path = path.with_suffix(".npz")
            np.savez(path, **content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saver


@pytest.mark.parametrize(
    "keys", [("energy", "forces"), ("REF_energy", "REF_forces"), ("energy", "force"), ("Energy", "FORCES")]
)
def test_usual_keys_give_the_same_data(save, keys):
    assert_water(read(save(images(*keys))))


def test_unknown_keys_are_listed_and_can_be_chosen(save):
    path = save(images("dft_e", "dft_forces"))
    with pytest.raises(DataError, match=r"dft_e, dft_forces.*--energy-key"):
        read(path)
    with pytest.raises(DataError, match=r"dft_forces.*--forces-key"):
        read(path, energy_key="dft_e")
    with pytest.raises(DataError, match="not one number"):
        read(path, energy_key="dft_forces")
    assert_water(read(path, energy_key="dft_e", forces_key="dft_forces"))
    assert read(path, labels=False).energies is None


def test_competing_keys_are_ambiguous(save):
    frames = images("REF_energy")
    frames[0].info["energy"] = 0.0
    with pytest.raises(DataError, match=r"REF_energy and energy.*--energy-key"):
        read(save(frames))
    assert_water(read(save(frames), energy_key="REF_energy"))


def test_missing_labels_are_nan_never_zero(save):
    frames = images()
    del frames[7].arrays["forces"], frames[19].arrays["forces"], frames[3].info["energy"]
    data = read(save(frames))
    assert np.flatnonzero(np.isnan(data.forces).all(axis=(1, 2))).tolist() == [7, 19]
    assert np.flatnonzero(np.isnan(data.energies)).tolist() == [3]


@pytest.mark.parametrize("name", ["fixed.xyz", "fixed.traj", "fixed.db"])
def test_constraints_never_alter_forces(save, tmp_path, name):
    frames = [Atoms("OHH", x, constraint=FixAtoms([0])) for x in WATER.positions[:4]]
    for atoms, energy, forces in zip(frames, WATER.energies, WATER.forces, strict=False):
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=forces)
    assert_water(read(save(frames, name)), WATER[:4])


@pytest.mark.parametrize(
    ("energy", "size", "length", "span"),
    [("eV", 1, "angstrom", 1), ("hartree", units.Hartree, "bohr", units.Bohr), ("kcal/mol", KCAL, None, 1)],
)
def test_declared_units_give_the_same_data(save, energy, size, length, span):
    path = save(plain(energy=size, length=span, force=size / span))
    assert_water(read(path, energy_unit=energy, length_unit=length))


def test_gradients_in_their_own_unit(save):
    path = save(plain(energy=units.Hartree, force=-units.Hartree / units.Bohr))
    assert_water(read(path, energy_unit="hartree", force_unit="hartree/bohr", gradients=True))


@pytest.mark.parametrize(
    "comment",
    [
        "{e:.10f} 0.1 0.2 0.3",
        " i = {i}, time = 0.5, E = {e:.10f}",
        "energy: {e:.10f} gnorm: 0.1 xtb: 6.6.1",
        "Coordinates from ORCA-job water E {e:.10f}",
        "0.5 E={e:.14e}",
    ],
)
def test_energy_on_a_plain_comment_line_needs_its_unit(save, comment):
    assert_water(read(save(plain(comment)), energy_unit="eV"))
    with pytest.raises(DataError, match="--energy-unit"):
        read(save(plain(comment)))


@pytest.mark.parametrize("comment", ["{i} {e}", "Geom{i}", "", "-76,4"])
def test_counters_and_titles_are_not_energies(save, comment):
    with pytest.raises(DataError, match="No energies"):
        read(save(plain(comment)), energy_unit="eV")
    assert len(read(save(plain(comment)), labels=False)) == 40


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: "\n" + text.replace("\n3\n", "\n \n\n3\n") + "\n\n",
        lambda text: re.sub(r"-?\d+\.\d+", lambda m: f"{float(m[0]):.14E}".replace("E", "D"), text),
        lambda text: text.replace("\nO", "\n8").replace("\nH", "\nh"),
        lambda text: text.replace("\nH", "\nH1"),
        str.rstrip,
    ],
)
def test_files_as_people_save_them(save, change, extended):
    text = save(images()).read_text() if extended else plain()
    assert_water(read(save(change(text)), energy_unit="eV"))


@pytest.mark.parametrize("lost", [3, 20, 100, 250])
def test_a_cut_off_last_frame_is_named(save, lost):
    path = save(plain()[:-lost])
    with pytest.raises(DataError, match=r"frame 39 .* cut off"):
        read(path, energy_unit="eV")
    assert_water(read(f"{path}@:-1", energy_unit="eV"), WATER[:-1])


@pytest.mark.parametrize("line", ["H 0.1 ****** 0.3 0 0 0", "Qq 0 0 0 0 0 0", "H 0 0 0", ""])
def test_a_bad_line_is_named(save, line):
    lines = plain().split("\n")
    lines[38] = line
    with pytest.raises(DataError, match="Line 39, an atom of frame 7"):
        read(save("\n".join(lines)), energy_unit="eV")


def test_slices_join_and_keep_their_frame_numbers(save):
    path = save(images(), "me@home.xyz")
    data = read([f"{path}@:2", f"{path}@-2:", f"{path}@10:15:4", f"{path}@-1"])
    assert data.frames.tolist() == [0, 1, 38, 39, 10, 14, 39]
    assert_water(data, read(path)[data.frames])
    with pytest.raises(DataError, match="none of its 40"):
        read(f"{path}@40:")


def test_compressed_files_open_as_they_are(save, tmp_path, monkeypatch):
    content = save(images()).read_bytes()
    for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
        assert_water(read(save(module.compress(content), f"water.xyz.{suffix}")))
        with pytest.raises(DataError, match="cannot be read"):
            read(save(module.compress(content)[:-50], f"water.xyz.{suffix}"))
    with zipfile.ZipFile(tmp_path / "water.zip", "w") as archive:
        archive.writestr("data/water.xyz", content)
    assert_water(read(tmp_path / "water.zip"))
    monkeypatch.setattr("pesmith.formats.unpacking.MOST_BYTES", 100)
    with pytest.raises(DataError, match="Split it"):
        read(tmp_path / "water.zip")


def test_another_atom_order_is_remapped_with_its_forces(save):
    frames = images()
    frames[5] = frames[5][[1, 2, 0]]
    with pytest.warns(PesmithWarning, match="frame 5 .* O,H,H"):
        assert_water(read(save(frames)))
    with pytest.warns(PesmithWarning, match="second"):
        assert_water(read([save(images()), save(frames[5:6], "second.xyz")])[40], WATER[5])


def test_other_molecules_and_periodic_cells_are_refused(save):
    frames = images()
    frames[4].symbols[0] = "S"
    with pytest.raises(DataError, match=r"frame 4 \(H2S\)"):
        read(save(frames))
    frames[4] = frames[4][:2]
    with pytest.raises(DataError, match="unlike frame 4"):
        read(save(frames))
    frames = images()
    frames[2].cell = [9, 9, 9]
    assert_water(read(save(frames)))
    frames[2].pbc = True
    for name in ("box.xyz", "box.traj"):
        with pytest.raises(DataError, match="periodic cell in frame 2"):
            read(save(frames, name))


@pytest.mark.parametrize("atoms", ["O,H,H", "OHH", "OH2", "o h h", "8,1,1"])
def test_atoms_names_the_elements_of_a_file_without_them(save, atoms):
    for content in (plain(symbols="   "), {"R": WATER.positions, "E": WATER.energies, "F": WATER.forces}):
        assert_water(read(save(content), energy_unit="eV", atoms=atoms))
        with pytest.raises(DataError, match="--atoms"):
            read(save(content), energy_unit="eV")


@pytest.mark.parametrize("atoms", ["S,H,H", "O,H", "O,H,Q", ""])
def test_wrong_atoms_are_refused(save, atoms):
    with pytest.raises(InputError, match="--atoms"):
        read(save(images()), atoms=atoms)


def test_sgdml_states_its_own_units(save):
    arrays = {"z": [8, 1, 1], "R": WATER.positions, "E": WATER.energies[:, None] / KCAL}
    path = save(arrays | {"F": WATER.forces / KCAL, "e_unit": b"kcal/mol", "r_unit": "Ang", "notes": {}})
    assert_water(read(path))
    assert_water(read(path, energy_unit="kcal"))
    for option in ({"energy_unit": "eV"}, {"length_unit": "bohr"}):
        with pytest.raises(DataError, match="contradicts"):
            read(path, **option)


def test_rmd17_and_padded_physnet_need_a_unit_and_hint_at_it(save):
    rmd17 = {"nuclear_charges": [8, 1, 1], "coords": WATER.positions, "energies": WATER.energies}
    pad = [(0, 0), (0, 2), (0, 0)]
    physnet = {"N": [3] * 40, "Z": [[8, 1, 1, 0, 0]] * 40, "R": np.pad(WATER.positions, pad)}
    physnet |= {"E": WATER.energies, "F": np.pad(WATER.forces, pad)}
    for arrays, hint in ((rmd17 | {"forces": WATER.forces}, "kcal/mol"), (physnet, "eV")):
        assert_water(read(save(arrays), energy_unit="eV"))
        with pytest.raises(DataError, match=f"--energy-unit.* {hint}"):
            read(save(arrays))


def test_unusable_files_get_a_message(save, tmp_path):
    for path, message in (
        (tmp_path / "absent.xyz", "No such file"),
        (tmp_path, "not a run folder"),
        (save("", "empty.xyz"), "empty"),
        (save("hello", "notes.txt"), "ASE cannot"),
        (save(pickle.dumps([1]), "old.traj"), "pickle"),
        (save(pickle.dumps([1]), "fake.npz"), "not a whole"),
        (save({"x": [1]}), "keys are: x"),
        (save(plain() + "\0"), "UTF-8"),
    ):
        with pytest.raises(InputError, match=message):
            read(path)


@given(st.booleans(), st.integers(0, 700), st.integers(0, 30), st.text('0123.-=:" \nHeDR', max_size=6))
def test_a_damaged_file_never_gives_a_traceback(tmp_path_factory, extended, at, lost, added):
    path = tmp_path_factory.mktemp("damaged") / "water.xyz"
    write(path, WATER[:3])
    text = path.read_text() if extended else plain()
    path.write_text(text[:at] + added + text[at + lost :])
    with suppress(DataError):
        read(path, energy_unit="eV")


@given(st.integers(0, 1000), st.integers(-12, 12))
def test_written_files_read_back_exactly_here_and_in_ase(tmp_path_factory, seed, power):
    rng = np.random.default_rng(seed)
    positions, forces = rng.standard_normal((2, 2, 3, 3)) * 10.0**power
    energies, std = rng.standard_normal((2, 2))
    path = tmp_path_factory.mktemp("written") / "out.xyz"
    write(path, Dataset([17, 1, 8], positions, energies, forces), energy_std=std)
    ours, theirs = read(path), ase.io.read(path, -1)
    assert (ours.positions == positions).all() and (ours.forces == forces).all()
    assert (theirs.positions == positions[1]).all() and (theirs.get_forces() == forces[1]).all()
    assert theirs.get_potential_energy() == energies[1] == ours.energies[1]
    assert theirs.info["energy_std"] == std[1]


def test_plain_xyz_does_not_import_ase_io(save):
    code = "import sys, pesmith; pesmith.read(sys.argv[1], labels=False); assert 'ase.io' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, save(plain())], check=True)
