"""ASE calculators for the levels ase:calculators:NAME. Each call is logged to the file that $CALLS names."""

import os
import time

import numpy as np
from ase.calculators.calculator import Calculator, CalculatorSetupError, SCFError
from potentials import water_energy, water_forces


class Water(Calculator):
    implemented_properties = ("energy", "forces")

    def __init__(self, scale=1.0, before=lambda x: None):
        super().__init__(scale=scale)
        self.scale, self.before = scale, before

    def calculate(self, atoms=None, properties=(), system_changes=()):
        super().calculate(atoms)
        self.before(x := atoms.positions)
        self.results = {"energy": self.scale * float(water_energy(x)), "forces": self.scale * water_forces(x)}
        if "CALLS" in os.environ:
            with open(os.environ["CALLS"], "a") as log:  # noqa: PTH123
                log.write(f"{self.scale} {x.tobytes().hex()}\n")


def changing():
    print("a chatty program")
    return Water(float(os.environ["SCALE"]))


def cheap():
    return Water(0.97)


def slow():
    return Water(before=lambda x: time.sleep(0.06))


def faulty():
    """Exits when the oxygen is at x = 3, and does not converge at x = 4."""

    def before(x):
        if np.isclose(x[0, 0], 3):
            os._exit(1)
        if np.isclose(x[0, 0], 4):
            raise SCFError("no convergence")

    return Water(before=before)


def unlicensed():
    def before(x):
        raise CalculatorSetupError("no licence")

    return Water(before=before)


def buggy():
    return Water(before=lambda x: {}["key"])
