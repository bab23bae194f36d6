"""Active learning at GFN2-xTB, every call counted, against a surface fitted to far more data."""

import argparse
import logging
import warnings

import numpy as np
from common import row, timed
from molecules import SINGLE_WELL, geometry
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment

import pesmith
from pesmith.molecule.modes import Modes


def dense(atoms, modes: Modes):
    """Gradients at many independent points."""
    rng, count = np.random.default_rng(12345), 300
    q = rng.uniform(0.4, 1.5, (count, 1)) * rng.standard_normal((count, len(modes)))
    return pesmith.compute(pesmith.Dataset(atoms.numbers, modes.geometries(q)), "xtb").data


def converged(atoms, found, given):
    data = pesmith.sample(atoms, "xtb", grid=given.grid).data if given.grid else dense(atoms, found.modes)
    return pesmith.spectrum(pesmith.fit(data), tolerance=found.tolerance, coupling=given.coupling)


def differences(found, reference):
    """Of each fundamental from that of the same mode, and the least overlap of two such modes.

    Modes are numbered by their harmonic frequencies, so two that nearly coincide may change places between fits.
    """
    ours, theirs = found.modes, reference.modes
    turn = orthogonal_procrustes(theirs.positions, ours.positions)[0]
    overlaps = np.abs(np.tensordot(ours.vectors, theirs.vectors @ turn, ((1, 2), (1, 2))))
    rows, same = linear_sum_assignment(overlaps, maximize=True)
    own, other = (np.array([f.frequency for f in each.fundamentals]) for each in (found, reference))
    return np.abs(own - other[same]), overlaps[rows, same].min()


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
    row("molecule", "labels", "seed", "calls", "largest error, cm-1", "within 1", "overlap", "reference std", "seconds")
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
                (errors, overlap), std = differences(found, reference), max(f.std for f in reference.fundamentals)
                within = f"{(errors < 1).sum()} of {len(errors)}"
                row(name, labels, seed, found.single_points, errors.max(), within, overlap, std, seconds)
                if given.verbose:
                    for fundamental, error in zip(found.fundamentals, errors, strict=True):
                        row(
                            "",
                            fundamental.harmonic,
                            fundamental.frequency,
                            error,
                            fundamental.std,
                            fundamental.change,
                            fundamental.weight,
                        )


if __name__ == "__main__":
    main()
