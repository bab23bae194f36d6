"""Make methanol.xyz and the training sets in ferebus/ again, with GFN2-xTB (the extra "xtb").

The column `iqa` holds xTB's own shares of the energy, which stand in for those of a real IQA partition.
"""

from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.build import molecule
from ase.io import write
from ase.md import Langevin
from tblite.ase import TBLite
from tblite.interface import Calculator

from pesmith import ferebus

HERE = Path(__file__).parent


def trajectory(formula, count, kelvin=600):
    """One frame every 100 fs, with its energy and forces."""
    atoms = molecule(formula, calculator=TBLite(verbosity=0))
    rng = np.random.default_rng(0)
    dynamics = Langevin(atoms, 0.5 * units.fs, temperature_K=kelvin, friction=0.05 / units.fs, fixcm=False, rng=rng)
    for _ in range(count):
        dynamics.run(200)
        frame = Atoms(atoms.numbers, atoms.positions, info={"energy": atoms.get_potential_energy()})
        frame.arrays["forces"] = atoms.get_forces()
        yield frame


def shares(frame):
    """Each atom's energy in hartree, and its charge."""
    xtb = Calculator("GFN2-xTB", frame.numbers, frame.positions / units.Bohr)
    xtb.set("verbosity", 0)
    result = xtb.singlepoint()
    return np.column_stack([result.get("energies"), result.get("charges")])


if __name__ == "__main__":
    write(HERE / "methanol.xyz", list(trajectory("CH3OH", 30)))
    water = list(trajectory("H2O", 60, kelvin=1500))
    positions, labels = np.array([frame.positions for frame in water]), np.array(list(map(shares, water)))
    for name, frame in ferebus.read_config(HERE / "ferebus" / "ferebus.toml").systems[0].frames.items():
        table = np.column_stack([ferebus.features(positions, frame), labels[:, frame[0]]])
        for kind, rows in (("TRAINING", table[:40]), ("VALIDATION", table[40:])):
            path = HERE / "ferebus" / f"WATER_{name}_{kind}_SET.csv"
            np.savetxt(path, rows, "%.10f", ",", header="f1,f2,f3,iqa,q00", comments="")
