"""Molecular dynamics on a fitted surface: a thermostat first, then constant energy.

pesmith fit methanol.xyz
python dynamics.py methanol.pes --kelvin 500 --picoseconds 10
"""

import argparse

import numpy as np
from ase import Atoms, units
from ase.md import Langevin, VelocityVerlet

import pesmith


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--kelvin", type=float, default=300.0)
    parser.add_argument("--picoseconds", type=float, default=1.0, help="at constant energy, after 1 ps of warming")
    parser.add_argument("--step", type=float, default=0.5, help="in fs")
    parser.add_argument("--trajectory", help="a file for every 100th frame")
    settings = parser.parse_args()

    surface = pesmith.load(settings.model)
    if not hasattr(surface, "record"):
        parser.error("the model holds no training frame to start from; make one with `pesmith fit`")
    atoms = Atoms(surface.numbers, surface.record.training.positions[0], calculator=surface.calculator())
    step, rng = settings.step * units.fs, np.random.default_rng(0)
    warming = Langevin(atoms, step, temperature_K=settings.kelvin, friction=0.02 / units.fs, fixcm=False, rng=rng)
    warming.run(round(1000 / settings.step))

    samples = []
    dynamics = VelocityVerlet(atoms, step, trajectory=settings.trajectory, loginterval=100)
    dynamics.attach(
        lambda: samples.append((atoms.get_total_energy(), atoms.get_temperature(), atoms.calc.results["outside"])), 10
    )
    dynamics.run(round(1000 * settings.picoseconds / settings.step))

    energy, kelvin, outside = np.array(samples).T
    drift = np.polyfit(np.linspace(0, 1, len(energy)), energy, 1)[0] / len(atoms)
    print(f"Mean temperature {kelvin.mean():.0f} K; drift {1e3 * drift:.2g} meV per atom.")
    print(f"{outside.mean():.1%} of the geometries lay outside the training data.")


if __name__ == "__main__":
    try:
        main()
    except (pesmith.Error, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
