"""Find the minimum of a fitted surface, starting from its lowest training frame.

pesmith fit methanol.xyz
python optimisation.py methanol.pes minimum.xyz
"""

import argparse

from ase import Atoms
from ase.optimize import BFGS

import pesmith


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("output")
    settings = parser.parse_args()

    surface = pesmith.load(settings.model)
    if not hasattr(surface, "record"):
        parser.error("the model holds no training frame to start from; make one with `pesmith fit`")
    training = surface.record.training
    atoms = Atoms(surface.numbers, training.positions[training.energies.argmin()], calculator=surface.calculator())
    if not BFGS(atoms, logfile=None).run(fmax=1e-3, steps=1000):
        raise SystemExit("The optimisation did not converge.")
    found = surface.predict(atoms)
    print(f"Minimum: {found.energy:.4f} ± {found.energy_std:.4f} eV" + ", outside the data" * bool(found.outside))
    Atoms(atoms.numbers, atoms.positions).write(settings.output)


if __name__ == "__main__":
    try:
        main()
    except (pesmith.Error, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
