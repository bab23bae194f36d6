"""What the benchmarks share: the data folder, timing and printing."""

import argparse
import time
from pathlib import Path

import numpy as np

import pesmith
from pesmith import units
from pesmith.molecule.duplicates import pair_distances

WAVENUMBER = units.energy("cm-1")


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data sets; see docs/benchmarks.md")
    return parser


def timed(function):
    """The seconds that one call takes, and its result."""
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def median_seconds(function, repeats):
    function()
    return float(np.median([timed(function)[0] for _ in range(repeats)]))


def h2co(folder, level="ccsdt_avtz"):
    return pesmith.read(folder / "h2co" / f"h2co_{level}_4001.npz", energy_unit="eV")


def qm22(folder, name="Hydronium", seed=0):
    """The distinct frames of a QM-22 set, shuffled."""
    from pesmith.molecule.check import check

    data = check(pesmith.read(folder / "qm22" / f"{name}.zip", energy_unit="hartree")).data
    return data[np.random.default_rng(seed).permutation(len(data))]


def plain_arrays(data):
    """Log distances and energies, for comparing engines on the same inputs."""
    return np.log(pair_distances(data.positions)), np.array(data.energies)


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)
