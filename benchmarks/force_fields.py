"""The default fit on rMD17 beside sGDML: force errors on the 1000 test frames, time, memory and one calculator call.

Each fit runs in a process of its own. sGDML (`pip install sgdml`) searches its length scale as its own command does,
from 10 upwards until the error rises, but on 200 of the test frames, which favours it.
"""

import logging
import os
import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from ase import Atoms
from common import arguments, median_seconds, row, timed

import pesmith
from pesmith import units

MOLECULES = ("aspirin", "benzene", "ethanol", "malonaldehyde", "salicylic", "toluene")
SGDML_MEMORY = 14  # GiB; if its estimate for the direct solver is larger, it iterates


def rmd17(folder, molecule, part):
    return pesmith.read(folder / "rmd17" / f"rmd17_{molecule}_{part}_01.npz", energy_unit="kcal/mol")


def spent(function):
    """The seconds on the clock and on the processor, with those of finished child processes; and the result."""
    before = sum(os.times()[:4])
    seconds, result = timed(function)
    return (seconds, sum(os.times()[:4]) - before), result


def call_seconds(calculator, frames):
    """One call for forces through ASE, at a new geometry each time."""
    atoms, geometries = Atoms(frames.numbers, frames.positions[0], calculator=calculator), iter(frames.positions)

    def call():
        atoms.positions = next(geometries)
        atoms.get_forces()

    return median_seconds(call, 200)


def ours(training, test, settings):
    seconds, surface = spent(lambda: pesmith.fit(training))
    if settings.keep:
        surface.save(settings.keep / f"{training.formula}-{len(training)}.pes")
    found = surface.test(test)
    remark = f"{surface.model.solver}; 95% intervals cover {found.coverage95:.1%}"
    return found.errors["forces"]["mae"], seconds, surface.calculator(), remark


def sgdml(training, test, settings):
    from sgdml.intf.ase_calc import SGDMLCalculator
    from sgdml.predict import GDMLPredict
    from sgdml.train import GDMLTrain

    kcal, n = units.energy("kcal/mol"), len(training)
    data = {"type": "d", "name": np.array("rmd17"), "theory": np.array("PBE"), "z": training.numbers}
    data |= {"R": np.array(training.positions), "E": training.energies / kcal, "F": training.forces / kcal}

    def error(model, frames):
        forces = GDMLPredict(model).predict(frames.positions.reshape(len(frames), -1))[1]
        return np.abs(kcal * forces.ravel() - frames.forces.ravel()).mean()

    def search():
        trainer = GDMLTrain(max_memory=SGDML_MEMORY)
        task, best = trainer.create_task(data, n, data, 0, sig=10), (np.inf, None)
        for sigma in settings.sigma or range(10, 100, 10):
            model = trainer.train(task | {"sig": sigma})
            if (found := error(model, test[:200])) > best[0]:
                break
            best = found, model
        return best[1]

    logging.disable(logging.WARNING)
    seconds, model = spent(search)
    remark = f"sigma {model['sig']}, {model['solver_name']}"
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "model.npz"), **model)
        return error(model, test), seconds, SGDMLCalculator(Path(folder, "model.npz")), remark


def measure(program, molecule, n, settings):
    warnings.filterwarnings("ignore", "This geometry lies outside")
    if settings.verbose:
        logging.basicConfig(format="%(relativeCreated)8.0f ms  %(message)s")
        logging.getLogger("pesmith").setLevel(logging.INFO)
    training, test = rmd17(settings.data, molecule, "train")[:n], rmd17(settings.data, molecule, "test")
    error, seconds, calculator, remark = {"pesmith": ours, "sgdml": sgdml}[program](training, test, settings)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    row(molecule, n, program, 1e3 * float(error), *seconds, memory, 1e3 * call_seconds(calculator, test), remark)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--molecules", nargs="+", default=MOLECULES, choices=MOLECULES)
    parser.add_argument("--train", nargs="+", type=int, default=[50, 200])
    parser.add_argument("--programs", nargs="+", default=["pesmith", "sgdml"], choices=["pesmith", "sgdml"])
    parser.add_argument("--sigma", nargs="+", type=int, help="the only length scales for sGDML to try")
    parser.add_argument("--keep", type=Path, help="a folder for the fitted surfaces")
    parser.add_argument("--verbose", action="store_true")
    settings = parser.parse_args()
    row("molecule", "frames", "program", "force MAE, meV/Å", "fit, s", "CPU, s", "memory, GB", "one call, ms", "")
    for molecule in settings.molecules:
        for n in settings.train:
            for program in settings.programs:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    pool.submit(measure, program, molecule, n, settings).result()


if __name__ == "__main__":
    main()
