"""Ctrl-C, a kill, a full disk and an unwritable folder, at the moment that each command writes."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from ferebus_cases import make_run
from potentials import water_set

import pesmith
from pesmith.cli import program
from pesmith.formats.datasets import write

WRITERS = {
    "fit water.xyz -o old.pes --no-report": "old.pes",
    "predict water.pes water.xyz -o old.xyz": "old.xyz",
    "compare water.xyz --methods gpr --train 12": "water-compare.csv",
    "spectrum bond.mop --csv old.csv --no-report": "old.csv",
    "export water.pes --to c -o old.c": "old.c",
    "ferebus --overwrite": "DEMO_iqa_N1.model",
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")


@pytest.fixture(scope="module")
def surface():
    return pesmith.fit(water_set(20))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, surface):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    write("water.xyz", water_set(20))
    surface.save("water.pes")
    make_run(tmp_path, system='properties = ["iqa"]')
    Path("bond.mop").write_text("SCALING FREQUENCIES N_FRQS=1\n0.01\nDALTON_FOR_MIDAS\n0.005 1 1\n")
    for name in WRITERS.values():
        Path(name).write_text("earlier results")


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


def in_a_process(line, prelude):
    script = f"import os, resource, signal\n{prelude}\nfrom pesmith.cli import main\nmain()"
    return subprocess.run([sys.executable, "-B", "-c", script, *line.split()], capture_output=True, text=True)


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize(
    ("target", "fault", "status", "message"),
    [
        ("os.fsync", KeyboardInterrupt(), 130, "Interrupted"),
        ("os.fsync", OSError(errno.ENOSPC, "No space left on device"), 2, "No space left"),
        ("pathlib.Path.touch", OSError(errno.EACCES, "Permission denied"), 2, "Permission denied"),
    ],
    ids=["Ctrl-C", "full disk", "unwritable"],
)
def test_earlier_results_survive_and_the_message_is_plain(monkeypatch, line, target, fault, status, message):
    def fail(*_, **__):
        raise fault

    before = files()
    monkeypatch.setattr(target, fail)
    result = CliRunner().invoke(program, line.split(), catch_exceptions=False)
    assert result.exit_code == status and message in result.stderr
    assert files() == before


@posix
def test_a_kill_while_writing_leaves_the_old_file():
    done = in_a_process("fit water.xyz -o old.pes", "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)")
    assert done.returncode == -signal.SIGKILL
    assert Path("old.pes").read_text() == "earlier results"


@posix
def test_a_run_folder_that_cannot_grow_keeps_its_points_and_goes_on():
    write("many.xyz", water_set(200, seed=1))
    line = "compute many.xyz --level ase:calculators:Water --workers 1"
    pesmith.compute(pesmith.read("many.xyz@:5"), "ase:calculators:Water", "many.run", workers=1)
    done = in_a_process(line, "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))")
    assert done.returncode in (1, 2) and "many.run" in done.stderr and "Traceback" not in done.stderr
    tally = pesmith.compute(pesmith.read("many.xyz"), "ase:calculators:Water", "many.run", workers=1).tally
    assert tally.reused >= 5 and tally.reused + tally.computed == 200


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_named():
    done = in_a_process("show water.xyz", "os.dup2(os.open('/dev/full', os.O_WRONLY), 1)")
    assert done.returncode and "No space left" in done.stderr and "Traceback" not in done.stderr


def test_a_prediction_loads_neither_the_training_libraries_nor_ases_readers():
    heavy = "{'ase.io', 'jax', 'matplotlib', 'numba', 'scipy.optimize', 'scipy.spatial', 'sklearn'}"
    prelude = f"import atexit, sys; atexit.register(lambda: print({heavy} & set(sys.modules)))"
    assert in_a_process("predict water.pes water.xyz@0", prelude).stdout.endswith("set()\n")
