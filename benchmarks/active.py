"""Active learning at GFN2-xTB, every call counted, against a surface fitted to far more data."""

import argparse
import logging
import warnings

import numpy as np
from common import row, timed
from molecules import SINGLE_WELL, geometry

import pesmith
from pesmith.molecule.modes import Modes


def dense(atoms, modes: Modes):
    """Gradients at many independent points."""
    rng, count = np.random.default_rng(12345), 300
    q = rng.uniform(0.4, 1.5, (count, 1)) * rng.standard_normal((count, len(modes)))
    return pesmith.compute(pesmith.Dataset(atoms.numbers, modes.geometries(q)), "xtb").data


def converged(atoms, found, given):
    """The reference's fundamentals, with their largest standard deviation."""
    data = pesmith.sample(atoms, "xtb", grid=given.grid).data if given.grid else dense(atoms, found.modes)
    best = pesmith.spectrum(pesmith.fit(data), tolerance=found.tolerance, coupling=given.coupling)
    return np.array([f.frequency for f in best.fundamentals]), max(f.std for f in best.fundamentals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("molecules", nargs="*", default=SINGLE_WELL)
    parser.add_argument("--labels", nargs="+", default=["gradients"], choices=["gradients", "energies"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--coupling", type=int, help="fix the order of the expansion, in both spectra")
    parser.add_argument("--grid", help="take the reference from this grid, such as g[16,16,8,8]")
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", pesmith.PesmithWarning)
    logging.basicConfig()
    logging.getLogger("pesmith.sampling.active").setLevel(logging.DEBUG if given.verbose else logging.WARNING)
    row("molecule", "labels", "seed", "calls", "largest error, cm-1", "within 1 cm-1", "reference std", "seconds")
    for name in given.molecules:
        atoms, reference = geometry(name), None
        for labels in given.labels:
            for seed in given.seeds:
                options = {"level": "xtb", "forces": labels == "gradients", "seed": seed}
                options |= {"coupling": given.coupling} if given.coupling else {}
                try:
                    seconds, found = timed(lambda a=atoms, o=options: pesmith.spectrum(a, **o))
                    reference = reference or converged(atoms, found, given)
                except pesmith.Error as error:
                    row(name, labels, seed, f"refused: {error}")
                    continue
                errors = np.abs([f.frequency for f in found.fundamentals] - reference[0])
                within = f"{(errors < 1).sum()} of {len(errors)}"
                row(name, labels, seed, found.single_points, errors.max(), within, reference[1], seconds)
                if given.verbose:
                    for fundamental, error in zip(found.fundamentals, errors, strict=True):
                        row("", fundamental.frequency, error, fundamental.std, fundamental.change, fundamental.weight)


if __name__ == "__main__":
    main()
