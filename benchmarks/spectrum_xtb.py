"""Spectra of surfaces learned from GFN2-xTB: ethene's convergence, time and memory, and what is refused.

Needs tblite (`pip install tblite`).
"""

import argparse
import logging
import resource
import warnings

import numpy as np
from ase.build import molecule
from ase.optimize import BFGS
from common import row, timed
from tblite.ase import TBLite

import pesmith
from pesmith.molecule.modes import atomic_masses, normal_modes


def labels(atoms, positions):
    atoms.positions = positions
    return atoms.get_potential_energy(), atoms.get_forces(), atoms.get_dipole_moment()


def learn(name, frames):
    """A surface from frames spread along the normal modes, to about twice the width of the ground state."""
    atoms = molecule(name)
    atoms.calc = TBLite(verbosity=0, accuracy=0.01)
    BFGS(atoms, logfile=None).run(fmax=1e-4)
    minimum = atoms.get_positions()
    steps = 0.003 * np.eye(minimum.size).reshape(-1, *minimum.shape)
    hessian = np.array([(labels(atoms, minimum - s)[1] - labels(atoms, minimum + s)[1]).ravel() / 0.006 for s in steps])
    modes = normal_modes(minimum, hessian, atomic_masses(atoms.numbers))
    rng = np.random.default_rng(0)
    widths = rng.uniform(0.4, 1.4, (frames, 1)) * np.minimum(1.0, np.sqrt(abs(modes.frequencies) / 400))
    positions = modes.geometries(widths * rng.standard_normal((frames, len(modes))))
    energies, forces, dipoles = zip(*(labels(atoms, x) for x in positions), strict=True)
    return pesmith.fit(pesmith.Dataset(atoms.numbers, positions, energies, forces, dipoles=dipoles))


def report(name, surface, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pesmith.PesmithWarning)
        try:
            seconds, found = timed(lambda: pesmith.spectrum(surface, **options))
        except pesmith.Error as error:
            return row(name, options, f"refused: {error}")
    modes = [f for f in found.fundamentals if not f.frozen]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    size = f"{found.solution.states.size} configurations, {found.solution.force_field.potential.order} modes coupled"
    row(name, options, f"{seconds:.1f} s", f"peak {peak:.2f} GB", size, f"change {max(f.change for f in modes):.2f}")
    row("", "cm-1", *(f"{f.frequency:.2f}" for f in modes))
    row("", "change", *(f"{f.change:.2f}" for f in modes))
    row("", "km/mol", *(f"{f.intensity:.3g}" for f in modes if f.intensity is not None))
    for note in found.notes:
        row("", "note", note)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("molecules", nargs="*", help="names from ase.build.molecule, each run with the defaults")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO if given.verbose else logging.WARNING)
    for name in given.molecules:
        report(name, learn(name, given.frames))
    if not given.molecules:
        ethene = learn("C2H4", given.frames)
        report("C2H4", ethene, coupling=3)
        usual, tight = report("C2H4", ethene, coupling=4), report("C2H4", ethene, coupling=4, tolerance=0.25)
        gaps = [abs(a.frequency - b.frequency) for a, b in zip(usual.fundamentals, tight.fundamentals, strict=True)]
        row("largest difference of a fundamental from the tighter run, cm-1", max(gaps))
        report("C2H4", ethene)
