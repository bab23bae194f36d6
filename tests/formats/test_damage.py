"""Whatever is done to a file, it opens or is refused with a message; and input past a limit is refused unread."""

import io
import json
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress
from functools import partial

import ase.io
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pesmith
from pesmith import InputError
from pesmith.ferebus import read_config, read_table
from pesmith.formats.ferebus_model import read_model

ATOMS = "O 0 0 0\nH 0.76 0.59 0\nH -0.76 0.59 0\n"
MOP = "#0 MidasOperator\n#1 ModeNames\nA B\n#1 ScaleFactors\n0.2 0.1\n#1 OperatorTerms\n2e-2 Q^2(A)\n5e-3 Q^2(B)\n"
SAMPLES = {
    "a.xyz": (pesmith.read, 2 * f'3\nProperties=species:S:1:pos:R:3 energy=-1.5 dipole="0 1 0" pbc="F F F"\n{ATOMS}'),
    "a.dat": (partial(pesmith.read, atoms="HHO", energy_unit="eV"), "r0,r1,r2,E\n1.5,1,1,-2\n1.4,0.9,1,-1\n"),
    "a.csv": (read_table, "f1,f2,f3,iqa\n1.5,1,1,-2\n1.4,0.9,1,-1\n"),
    "a.mop": (pesmith.read_mop, MOP + "-1e-4 Q^1(A) Q^2(B)\n#0 MidasOperatorEnd\n"),
    "b.mop": (pesmith.read_mop, "SCALING FREQUENCIES N_FRQS=2\n0.04\n0.01\nDALTON_FOR_MIDAS\n2D-2 1 1\n5e-3 2 2\n"),
}
SCRAPS = st.sampled_from(["", "\n", " ", "0", "-1", "9" * 12, "1e999", "nan", "²", "\0", *'"=,;:[]()#*+.x'])
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), SCRAPS), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    from ferebus_cases import config_text, make_run, write_set

    from pesmith.ferebus import train

    folder = tmp_path_factory.mktemp("damage")
    config = make_run(folder, kernel="k1*k2", system='properties = ["iqa"]')
    write_set(folder / "DEMO_N1_TRAINING_SET.csv", n=4)
    with warnings.catch_warnings(action="ignore"):
        model = train(config, folder)[0].path.read_text()
    return folder, SAMPLES | {"a.model": (read_model, model), "a.toml": (read_config, config_text())}


@pytest.mark.parametrize("name", [*SAMPLES, "a.model", "a.toml"])
@settings(max_examples=150)
@given(edits=EDITS)
def test_any_edit_opens_or_is_refused(samples, name, edits):
    folder, (reader, text) = samples[0], samples[1][name]
    for place, length, scrap in edits:
        at = int(place * len(text))
        text = text[:at] + scrap + text[at + length :]
    (folder / name).write_text(text)
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        reader(folder / name)


@pytest.mark.parametrize(
    "comment",
    [
        'energy=-1.5 dipole="0 1 2" note="a \\"b\\" energy=7" flag',
        "energy = -1.5e0 dipole={0 1 2} note='x y'",
        'dipole=[0, 1, 2] "energy"="-1.5" empty=""',
    ],
)
def test_comment_lines_mean_what_they_do_to_ase(tmp_path, comment):
    (path := tmp_path / "a.xyz").write_text(f"3\nProperties=species:S:1:pos:R:3 {comment}\n{ATOMS}")
    ours, theirs = pesmith.read(path), ase.io.read(path)
    assert ours.energies[0] == theirs.get_potential_energy() == -1.5
    np.testing.assert_array_equal(ours.dipoles[0], theirs.get_dipole_moment())


def overstated(path, member, content):
    """A small archive whose directory says that its member unpacks to 3 GiB."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, content)
        archive.infolist()[0].file_size = 3 * 2**30


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    for name in ("huge.xyz", "huge.mop", "huge.model"):
        with (tmp_path / name).open("wb") as stream:
            stream.truncate(4 * 2**30)
    overstated(tmp_path / "bomb.zip", "a.xyz", "3")
    overstated(tmp_path / "bomb.npz", "R.npy", "3")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**10, 3, 3)})
    with zipfile.ZipFile(tmp_path / "shape.npz", "w") as archive:
        archive.writestr("R.npy", header.getvalue())
    nested = np.frombuffer(b'{"format": 1, "surface": ' + b"[" * 10**5, np.uint8)
    np.savez(tmp_path / "nested.npz", **{"surface.x": [0], "pesmith-model": nested})
    (tmp_path / "nested.npz").rename(tmp_path / "nested.pes")
    (tmp_path / "count.xyz").write_text(f"999999999\n\n{ATOMS}")
    (tmp_path / "comment.xyz").write_text(f"3\npbc=F {'a=[ ' * 10**5}\n{ATOMS}")
    (tmp_path / "nested.toml").write_text("a = " + "[" * 10**5)
    script = """
import json, os, resource
from click.testing import CliRunner
from pesmith.cli import program
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
print(json.dumps({name: CliRunner().invoke(program, ["show", name]).exit_code for name in os.listdir()}))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True, timeout=120)
    assert json.loads(done.stdout) == {path.name: 2 for path in tmp_path.iterdir()}
