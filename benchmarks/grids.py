"""Grids: the exact process on ethene's g16, the cost of the run folder, and formaldehyde's g8 and ADGA at xTB."""

import argparse
import resource
import tempfile
import time
import warnings

import numpy as np
from ase.calculators.calculator import Calculator
from common import WAVENUMBER, row, timed
from molecules import geometry

import pesmith
from pesmith.molecule.duplicates import pair_distances
from pesmith.molecule.modes import atomic_masses, normal_modes
from pesmith.sampling.grids import grid_points
from pesmith.sampling.reference import guess_hessian


class Free(Calculator):
    """Costs nothing, so that only the overhead is timed."""

    implemented_properties = ("energy",)

    def calculate(self, *_):
        self.results = {"energy": 0.0}


def exact_process():
    """The labels are a sum of Morse bonds between all atoms, since 918,209 calculations would take hours."""
    atoms = geometry("C2H4")
    modes = normal_modes(atoms.positions, guess_hessian(atoms.numbers, atoms.positions), atomic_masses(atoms.numbers))
    rest = pair_distances(modes.positions[None])

    def labelled(q):
        positions = modes.geometries(q)
        energies = (5 / rest**4 * (1 - np.exp(-2 * (pair_distances(positions) - rest))) ** 2).sum(axis=1)
        return pesmith.Dataset(atoms.numbers, positions, energies)

    data = labelled(grid_points(12, (16, 16, 16)))
    seconds, surface = timed(lambda: pesmith.fit(data))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    rng = np.random.default_rng(0)
    on_cuts = rng.uniform(-3, 3, (1000, 12)) * (rng.random((1000, 12)).argsort(axis=1) < 3)
    found = surface.test(labelled(on_cuts))
    error = (
        f"RMSE between nodes {found.errors['energy']['rmse'] / WAVENUMBER:.2g} cm-1, coverage {found.coverage95:.0%}"
    )
    row(f"{len(data)} points", surface.summary()["solver"], f"{seconds:.1f} s", f"peak {peak:.2f} GB", error)


def overhead(n=100_000):
    atoms = geometry("H2CO")
    data = pesmith.Dataset(atoms.numbers, atoms.positions + 0.05 * np.random.default_rng(0).normal(size=(n, 4, 3)))
    with tempfile.TemporaryDirectory() as folder:
        for name in ("first run", "the same again"):
            seconds, run = timed(lambda: pesmith.compute(data, "ase:grids:Free", folder))
            row(name, run.tally, f"{1e3 * seconds / n:.3f} ms a point")


def formaldehyde():
    for options in ({"grid": "g8"}, {"adga": True}):
        began = time.perf_counter()
        run = pesmith.sample(geometry("H2CO"), "xtb", **options)
        found = pesmith.spectrum(pesmith.fit(run.data), coupling=3)
        levels = (f"{fundamental.frequency:.2f}" for fundamental in found.fundamentals)
        row(options, run.tally, f"modes: {run.setup.computed}", *levels, f"{time.perf_counter() - began:.0f} s")


def water():
    """CCSD(T)/cc-pVTZ on an MP2 baseline, against learning it directly to a fifth of the tolerance."""
    with tempfile.TemporaryDirectory() as folder:
        for options in ({"baseline": "mp2/cc-pvtz"}, {"tolerance": 0.2}):
            seconds, found = timed(
                lambda o=options: pesmith.spectrum(geometry("H2O"), level="ccsd(t)/cc-pvtz", folder=folder, **o)
            )
            levels = (f"{f.frequency:.2f} ± {f.std:.2f}" for f in found.fundamentals)
            row(options, f"{found.single_points} + {found.baseline_points} points", *levels, f"{seconds:.0f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (exact_process, overhead, formaldehyde, water)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    warnings.simplefilter("ignore", pesmith.PesmithWarning)
    for name in parser.parse_args().parts:
        parts[name]()
