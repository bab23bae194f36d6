"""Make formaldehyde.xyz: 120 geometries with MP2/cc-pVDZ (frozen core) energies, forces and dipoles.

Needs PySCF (`pip install pyscf`). The geometries are random displacements along the normal modes.
"""

from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import CalculationFailed, Calculator
from ase.optimize import BFGS
from pyscf import gto, mp, scf

FRAMES = 120
HIGHEST = 11_000 * units.invcm  # in the harmonic approximation; true energies spread a little further


def solve(molecule, field=(0, 0, 0), guess=None):
    """MP2 in a uniform electric field, which acts on the electrons alone."""
    reference = scf.RHF(molecule)
    core = reference.get_hcore() + np.tensordot(field, molecule.intor("int1e_r"), 1)
    reference.get_hcore = lambda *_: core
    reference.run(guess, conv_tol=1e-12, conv_tol_grad=1e-8, max_cycle=200)
    if not reference.converged:
        raise CalculationFailed("The SCF did not converge.")
    return mp.MP2(reference, frozen=2).run()


def dipole(molecule, guess, step=5e-4):
    """The relaxed dipole in atomic units, by finite fields: PySCF's MP2 density is unrelaxed."""
    slopes = [solve(molecule, f, guess).e_tot - solve(molecule, -f, guess).e_tot for f in step * np.eye(3)]
    return molecule.atom_charges() @ molecule.atom_coords() - np.array(slopes) / (2 * step)


class MP2(Calculator):
    implemented_properties = ("energy", "forces", "dipole")

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms, properties, system_changes)
        geometry = list(zip(atoms.symbols, atoms.positions / units.Bohr, strict=True))
        molecule = gto.M(atom=geometry, unit="bohr", basis="cc-pvdz", verbose=0)
        correlated = solve(molecule)
        self.results = {
            "energy": correlated.e_tot * units.Hartree,
            "forces": -correlated.nuc_grad_method().kernel() * units.Hartree / units.Bohr,
        }
        if "dipole" in properties:
            self.results["dipole"] = dipole(molecule, correlated._scf.make_rdm1()) * units.Bohr


def displaced(atoms, step, label="forces"):
    moved = Atoms(atoms.symbols, atoms.positions + step.reshape(-1, 3), calculator=MP2())
    moved.calc.get_property(label, moved)
    return moved


def normal_modes(atoms, step=0.005):
    """The six vibrations as Cartesian displacements, (6, 12), each scaled to 1 eV of harmonic energy."""
    steps = step * np.eye(12)
    slopes = [displaced(atoms, -dx).get_forces() - displaced(atoms, dx).get_forces() for dx in steps]
    hessian = np.reshape(slopes, (12, 12)) / (2 * step)
    weights = np.repeat(atoms.get_masses(), 3) ** -0.5
    curvatures, vectors = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(weights, weights))
    modes = vectors.T[6:] * weights * np.sqrt(2 / curvatures[6:, None])
    return modes * np.sign(modes @ np.sqrt(np.arange(12)))[:, None]  # eigenvectors have no fixed sign


def main():
    start = [[0, 0, 0], [0, 0, 1.21], [0, 0.94, -0.59], [0, -0.94, -0.59]]
    minimum = Atoms("COHH", start, calculator=MP2())
    BFGS(minimum, logfile=None).run(fmax=1e-4)
    modes = normal_modes(minimum)

    rng = np.random.default_rng(0)
    directions = rng.standard_normal((FRAMES, 6))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    amplitudes = np.sqrt(rng.uniform(0, HIGHEST, (FRAMES, 1)))
    frames = [displaced(minimum, step, "dipole") for step in amplitudes * directions @ modes]
    ase.io.write(Path(__file__).with_name("formaldehyde.xyz"), frames)


if __name__ == "__main__":
    main()
