"""Trajectories on surfaces fitted to rMD17: whether the molecule stays intact, and how far the energy drifts."""

import warnings
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.md import Langevin, VelocityVerlet
from common import arguments, row
from force_fields import MOLECULES, rmd17

import pesmith
from pesmith.molecule.bonds import stretch


def trajectory(surface, kelvin, picoseconds, femtoseconds):
    """At constant energy, starting with the mean energy of 2 ps under a thermostat."""
    atoms = Atoms(surface.numbers, surface.record.training.positions[0], calculator=surface.calculator())
    step, rng, warm, samples = femtoseconds * units.fs, np.random.default_rng(0), [], []
    warming = Langevin(atoms, step, temperature_K=kelvin, friction=0.02 / units.fs, fixcm=False, rng=rng)
    warming.attach(lambda: warm.append((atoms.get_total_energy(), atoms.copy())), 10)
    warming.run(round(2000 / femtoseconds))
    energies = np.array([energy for energy, _ in warm[50:]])
    start = warm[50 + np.abs(energies - energies.mean()).argmin()][1]
    atoms.positions, atoms.arrays["momenta"] = start.positions, start.get_momenta()

    def sample():
        samples.append((atoms.get_total_energy(), atoms.get_temperature(), atoms.calc.results["outside"]))
        frames.append(atoms.get_positions())

    dynamics, frames = VelocityVerlet(atoms, step), []
    dynamics.attach(sample, 10)
    dynamics.run(round(1000 * picoseconds / femtoseconds))
    energy, temperature, outside = np.array(samples).T
    drift = np.polyfit(np.linspace(0, 1, len(energy)), energy, 1)[0] / len(atoms)
    ratios, bonds = stretch(surface.numbers, np.array(frames)), surface.symmetry.bonds
    return temperature.mean(), 1e3 * drift, ratios[:, bonds].max(), ratios[:, ~bonds].min(), f"{outside.mean():.2%}"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--molecules", nargs="+", default=["ethanol", "toluene"], choices=MOLECULES)
    parser.add_argument("--train", type=int, default=200)
    parser.add_argument("--kelvin", nargs="+", type=float, default=[500.0])
    parser.add_argument("--picoseconds", type=float, default=100.0)
    parser.add_argument("--step", type=float, default=0.5, help="in fs")
    parser.add_argument("--kept", type=Path, help="the folder of `force_fields.py --keep`, to spare fitting again")
    settings = parser.parse_args()
    warnings.simplefilter("ignore", pesmith.PesmithWarning)
    row("molecule", "mean K", "drift, meV/atom", "longest bond / radii", "closest other pair / radii", "outside")
    for molecule in settings.molecules:
        training = rmd17(settings.data, molecule, "train")[: settings.train]
        name = f"{training.formula}-{len(training)}.pes"
        surface = pesmith.load(settings.kept / name) if settings.kept else pesmith.fit(training)
        for kelvin in settings.kelvin:
            row(molecule, *trajectory(surface, kelvin, settings.picoseconds, settings.step))


if __name__ == "__main__":
    main()
