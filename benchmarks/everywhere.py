"""Times every command, its Python call and the calculator, on a small input and on one ten times as large.

The molecules appear in no other benchmark, and are labelled by GFN2-xTB. Each figure is one run, as a user would meet
it: wall seconds, then the processor seconds of all processes in brackets.
"""

import argparse
import os
import subprocess
import sys
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.build
import numpy as np
from common import row, timed

import pesmith
from pesmith import ferebus
from pesmith.formats.datasets import write
from pesmith.formats.source import export_source
from pesmith.report.inspection import inspect_data

CONFIG = """
system = {name = "H2S", natoms = 3, atoms = [{name = "S1", alf = [1, 2, 3]}]}
model = {kernel = "k1"}
kernels = {k1 = {type = "rbf"}}
"""


def seconds(function):
    before = sum(os.times()[:4])
    return f"{timed(function)[0]:.2f} ({sum(os.times()[:4]) - before:.2f})"


def job(task, size, line, call):
    shell = partial(subprocess.run, [sys.executable, "-m", "pesmith", *line.split()], check=True, capture_output=True)
    row(task, size, seconds(shell) if line else "", seconds(call))


def rattled(name, count):
    atoms = ase.build.molecule(name)
    noise = np.random.default_rng(0).normal(0, 0.05, (count, len(atoms), 3))
    return pesmith.Dataset(atoms.numbers, atoms.positions + noise)


def learning(n):
    """n frames of carbonyl fluoride, and a fifth as many of chloromethane, which is learned by fragments."""
    write("new.xyz", new := rattled("COF2", n))
    job("compute", f"{n} points", "compute new.xyz --level xtb", lambda: pesmith.compute(new, "xtb", "py.run"))
    write("data.xyz", data := pesmith.read("new.run"))
    job("fit, energies", f"{n} frames", "fit data.xyz --no-forces", lambda: pesmith.fit(data, forces=False))
    write("five.xyz", five := pesmith.compute(rattled("CH3Cl", n // 5), "xtb").data)
    job("fit, forces", f"{len(five)} frames", "fit five.xyz", lambda: pesmith.fit(five))
    line = f"compare data.xyz --no-forces --methods gpr,krr --train {n // 4}"
    call = partial(pesmith.compare, data, methods=["gpr", "krr"], train=[n // 4], forces=False)
    job("compare", f"{n // 4} frames", line, call)

    surface, fragments = pesmith.load("data.pes"), pesmith.load("five.pes")
    job("predict one", f"model of {n}", "predict data.pes data.xyz@0", lambda: surface.predict(data[0]))
    job("predict one", f"fragments of {len(five)}", "predict five.pes five.xyz@0", lambda: fragments.predict(five[0]))
    job("test", f"{n} frames", "test data.pes data.xyz", lambda: surface.test(data))
    job("export", f"model of {n}", "export data.pes --to c", lambda: export_source("py.c", surface, "c"))
    write("many.xyz", many := data[np.arange(100 * n) % n])
    job("read", f"{len(many)} frames", "", lambda: pesmith.read("many.xyz"))
    job("show", f"{n} frames", "show data.xyz", lambda: inspect_data("data.xyz"))
    job("predict", f"{10 * n} frames", f"predict data.pes many.xyz@:{10 * n}", lambda: surface.predict(many[: 10 * n]))
    atoms = ase.Atoms(five.numbers, calculator=fragments.calculator())

    def steps(count):
        for step in range(count):
            atoms.positions = five.positions[step % len(five)]
            atoms.get_forces()

    steps(3)
    job("calculator, 1000 steps", f"fragments of {len(five)}", "", lambda: steps(1000))


def vibrating(grid, states):
    """Hydrogen sulfide."""
    write("h2s.xyz", start := rattled("SH2", 1))
    line = f"sample h2s.xyz --level xtb --grid {grid}"
    job("sample", grid, line, lambda: pesmith.sample(start, "xtb", "h2s-py.run", grid=grid))
    line, tolerance = "spectrum h2s.xyz --level xtb -o learned.run", 4 / states
    call = partial(pesmith.spectrum, start, level="xtb", tolerance=tolerance)
    job("spectrum --level", f"to {tolerance:g} cm-1", f"{line} --tolerance {tolerance}", call)
    (surface := pesmith.fit(pesmith.read("h2s.run"))).save("h2s.pes")
    line = f"spectrum h2s.pes --states {states}"
    job("spectrum", f"{states} states", line, lambda: pesmith.spectrum(surface, states=states))

    data = pesmith.read("h2s.run")
    data = data[np.argsort(data.energies)[: 10 * states]]
    table = np.column_stack([ferebus.features(data.positions, (0, 1, 2)), data.energies / ase.units.Hartree])
    np.savetxt("H2S_S1_TRAINING_SET.csv", table, delimiter=",", header="f1,f2,f3,iqa", comments="")
    Path("ferebus.toml").write_text(CONFIG)
    job("ferebus", f"{len(table)} points", "ferebus", lambda: ferebus.train(overwrite=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only the small inputs")
    warnings.simplefilter("ignore", pesmith.PesmithWarning)
    row("Task", "Size", "Shell, s", "Python, s")
    row(*["---"] * 4)
    for frames, grid, states in [(100, "g6", 4), (1000, "g14", 40)][: 1 if parser.parse_args().small else 2]:
        with TemporaryDirectory() as folder, chdir(folder):
            learning(frames)
            vibrating(grid, states)


if __name__ == "__main__":
    main()
