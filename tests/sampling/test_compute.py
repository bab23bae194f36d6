import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from potentials import water_set
from scipy.spatial.transform import Rotation

import pesmith
from pesmith import Dataset, InputError, PesmithWarning
from pesmith.cli import program
from pesmith.formats.datasets import write
from pesmith.report.run_tables import inspect_run
from pesmith.sampling.store import Store

WATER = "ase:calculators:Water"
DATA = water_set(12)


def run(line, status=0):
    result = CliRunner().invoke(program, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


def test_the_same_command_repeats_nothing_and_the_folder_is_data(calls):
    write("water.xyz", Dataset(DATA.numbers, DATA.positions))
    run(f"compute water.xyz@:8 --level {WATER} --workers 2")
    found = run(f"compute water.xyz --level {WATER} --json")
    assert [found[key] for key in ("points", "computed", "reused", "failed")] == [12, 4, 8, 0]
    assert len(calls()) == 12
    run("export water.run --to xyz -o out.xyz")
    np.testing.assert_allclose(pesmith.read("out.xyz").forces, DATA.forces)
    assert run("show water.run --json")["finished"] == 12
    assert run("fit water.run@:10 --baseline ase:calculators:cheap --json")["n_train"] == 10
    assert "--baseline" in run("predict water.pes water.xyz", 2)
    found = run("predict water.pes water.run --baseline ase:calculators:cheap --json")
    np.testing.assert_allclose(found["energy"], DATA.energies, atol=1e-3, rtol=0)
    assert len(calls()) == 24


def test_forces_that_only_some_points_have_are_not_dropped_in_silence(calls):
    pesmith.compute(DATA, WATER, "run", forces=False, workers=1)
    pesmith.compute(DATA[:3], WATER, "run", workers=1)
    with pytest.warns(PesmithWarning, match="Only 3 of the 12 points"):
        assert pesmith.read("run").forces is None


def test_equivalent_geometries_are_computed_once(calls):
    turn = -Rotation.random(rng=0).as_matrix()
    both = Dataset(DATA.numbers, np.concatenate([DATA.positions[:3], DATA.positions[:3, [0, 2, 1]] @ turn + 2]))
    found = pesmith.compute(both, WATER)
    assert (found.tally.computed, found.tally.reused, len(calls())) == (3, 3, 3)
    np.testing.assert_allclose(found.data.forces[3:], DATA.forces[:3, [0, 2, 1]] @ turn, atol=1e-9)


def test_a_crash_and_a_failure_are_recorded_and_the_rest_finish(calls):
    positions = DATA.positions.copy()
    for frame, x in ((2, 3.0), (7, 4.0)):
        positions[frame, :, 0] += x - positions[frame, 0, 0]
    for computed in (10, 0):
        with pytest.warns(PesmithWarning, match="2 of 12 points failed"):
            found = pesmith.compute(Dataset(DATA.numbers, positions), "ase:calculators:faulty", "run", workers=2)
        assert (found.tally.computed, found.tally.failed) == (computed, 2)
    np.testing.assert_allclose(pesmith.read("run").energies, np.delete(DATA.energies, [2, 7]))
    assert "crashed" in run("show run") and "no convergence" in run("show run")


@pytest.mark.parametrize(
    ("level", "message"),
    [
        ("ase:calculators:unlicensed", "no licence"),
        ("ase:calculators:buggy", "KeyError"),
        ("ase:absent:make", "ModuleNotFoundError"),
        ("hf/cc-pvxz", "no basis set"),
        ("mp7/sto-3g", "Unknown method"),
        ("hf/sto-3g charge=1", "--spin"),
        ("hf", "METHOD/BASIS"),
    ],
)
def test_a_wrong_set_up_stops_the_batch(calls, level, message):
    with pytest.raises(InputError, match=message):
        pesmith.compute(DATA, level, workers=1)
    assert not calls()


def test_one_writer_one_molecule_and_no_newer_format(calls):
    with Store("run", DATA.numbers):
        with pytest.raises(InputError, match="Another pesmith"):
            pesmith.compute(DATA, WATER, "run")
        assert inspect_run("run")["formula"] == "H2O"
    with pytest.raises(InputError, match="holds the atoms O H H"):
        Store("run", np.array([16, 1, 1]))
    sqlite3.connect("run/points.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(InputError, match="Upgrade pesmith"):
        pesmith.read("run")


def test_geometries_go_out_and_results_come_back(calls):
    write("water.xyz", Dataset(DATA.numbers, DATA.positions))
    assert "waiting.xyz" in run("compute water.xyz --level file:molpro", 1)
    waiting = pesmith.read("water.run/waiting.xyz", labels=False)
    turn = Rotation.random(rng=1).as_matrix()
    write("results.xyz", replace(DATA, positions=(waiting.positions @ turn).round(6), forces=DATA.forces @ turn)[::-1])
    assert run("compute results.xyz --level file:molpro -o water.run --json")["computed"] == 12
    assert run("compute water.xyz --level file:molpro --json")["reused"] == 12
    np.testing.assert_allclose(pesmith.read("water.run").forces, DATA.forces, atol=1e-4)


def test_a_spectrum_that_is_killed_again_and_again_resumes_to_the_same_answer(calls):
    write("water.xyz", Dataset(DATA.numbers, DATA.positions[:1]))
    words = "spectrum water.xyz --level ase:calculators:slow --no-forces --no-report --workers 1 --json -o"
    # As the folder is made, in the first batch, during a fit, in a later batch, and as the model is saved.
    moments = [
        Path("broken/points.sqlite").exists,
        lambda: len(calls()) >= 3,
        lambda: len(set(calls())) >= 13,
        lambda: len(set(calls())) >= 22,
        lambda: any(Path("broken").glob("*model.pes*")),
    ]
    for moment in moments:
        process = subprocess.Popen([sys.executable, "-m", "pesmith", *words.split(), "broken"])
        while not moment():
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
        process.wait()
        if made := len(set(calls())):
            assert inspect_run("broken")["finished"] >= made - 1  # but for the one in flight
    resumed = run(f"{words} broken")
    assert len(calls()) <= resumed["single_points"] + len(moments)
    whole = run(f"{words} whole")
    assert resumed["single_points"] == whole["single_points"]
    np.testing.assert_allclose(resumed["levels"], whole["levels"], atol=0.05)


def test_a_dask_cluster_survives_a_killed_worker(calls):
    from distributed import LocalCluster

    data = water_set(60)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        victim = cluster.workers[0].process.process

        def kill():
            while len(calls()) < 10:
                time.sleep(0.02)
            os.kill(victim.pid, signal.SIGKILL)

        (killer := threading.Thread(target=kill, daemon=True)).start()
        found = pesmith.compute(data, "ase:calculators:slow", "run", cluster=cluster.scheduler_address)
        killer.join()
    assert victim.exitcode
    np.testing.assert_allclose(found.data.energies, data.energies)


def test_a_lost_scheduler_is_named_and_the_run_goes_on_without_it(calls):
    def start(words, log):
        stack.callback((process := subprocess.Popen([sys.executable, "-m", *words.split()], stderr=log)).wait)
        stack.callback(process.kill)
        return process

    def wait_for(condition, process):
        while not condition():
            assert process.poll() is None
            time.sleep(0.02)

    write("water.xyz", Dataset(DATA.numbers, water_set(200).positions))
    compute, dask = "compute water.xyz --level ase:calculators:slow -o run", "--host 127.0.0.1 --no-dashboard"
    with ExitStack() as stack, Path("dask.log").open("w") as log, Path("own.log").open("w") as own:
        scheduler = start(f"dask scheduler {dask} --port 0 --dashboard-address 127.0.0.1:0", log)
        wait_for(lambda: re.search(r"Scheduler at: +(\S+)\n", Path("dask.log").read_text()), scheduler)
        address = re.search(r"Scheduler at: +(\S+)", Path("dask.log").read_text())[1]
        start(f"dask worker {address} {dask} --nthreads 1 --no-nanny", log)
        client = start(f"pesmith {compute} --cluster {address}", own)
        wait_for(lambda: calls() and inspect_run("run")["finished"], client)
        scheduler.kill()
        assert client.wait(120) == 1
    assert "connection to the cluster was lost" in (said := Path("own.log").read_text()) and "Traceback" not in said
    assert run(f"{compute.replace('.xyz', '.xyz@:40')} --json")["reused"] > 0


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface as Linux does")
@pytest.mark.parametrize(
    ("kind", "submit", "cancel", "line"),
    [("slurm", "sbatch", "scancel", "#SBATCH -p short"), ("pbs", "qsub", "qdel", "#PBS -q short")],
)
def test_a_queue_runs_the_job_scripts_and_they_are_cancelled(calls, monkeypatch, kind, submit, cancel, line):
    """The queue's two commands are stand-ins that run each job here."""
    Path(submit).write_text('#!/bin/bash\ncp "$1" job.$$\nsetsid bash job.$$ >job-log 2>&1 &\necho $!\n')
    Path(cancel).write_text('#!/bin/bash\necho "$1" >>cancelled\nkill -- "-$1" 2>/dev/null || true\n')
    for name in (submit, cancel):
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    cluster = f"{kind}:cores=2,memory=2GB,queue=short,interface=lo"
    found = pesmith.compute(DATA, WATER, "run", cluster=cluster, workers=1)
    np.testing.assert_allclose(found.data.energies, DATA.energies)
    (script,) = Path().glob("job.*")
    assert line in script.read_text() and "--nthreads 1" in script.read_text()
    assert Path("cancelled").read_text().strip().isdecimal()


def test_corrected_results_replace_the_old_and_rounded_ones_are_refused(calls):
    write("water.xyz", Dataset(DATA.numbers, DATA.positions))
    run("compute water.xyz --level file:x", 1)
    with pytest.raises(InputError, match="six decimals"):
        pesmith.compute(replace(DATA, positions=DATA.positions.round(3)), "file:x", "water.run")
    pesmith.compute(replace(DATA, forces=-DATA.forces), "file:x", "water.run")
    with pytest.warns(PesmithWarning, match="replace 12"):
        assert pesmith.compute(DATA, "file:x", "water.run").tally.computed == 12
    np.testing.assert_allclose(pesmith.read("water.run").forces, DATA.forces, atol=1e-9)


def test_a_changed_calculator_is_refused_and_what_it_prints_stays_out_of_the_json(calls):
    write("water.xyz", DATA[:2])
    words = [sys.executable, "-m", "pesmith", "compute", "water.xyz", "--level", "ase:calculators:changing", "--json"]
    first, second = (
        subprocess.run(words, env={**os.environ, "SCALE": s}, capture_output=True, text=True) for s in "12"
    )
    assert json.loads(first.stdout)["computed"] == 2
    assert second.returncode == 2 and "One level must be one method" in second.stderr


def test_a_later_command_leaves_the_model_within_reach(calls):
    pesmith.sample(DATA[0], WATER, "run", thermal=300, points=10)
    pesmith.compute(DATA[0], "ase:calculators:cheap", "run")
    assert pesmith.load(f"run#{WATER}").summary() == pesmith.load("run/model.pes").summary()
    with pytest.raises(InputError, match="Name another level"):
        pesmith.load("run")
