"""The VCI solver on acetonitrile's force field, beside SciPy's sparse eigensolver and beside pyscf-vscf.

SciPy gets the full space of oscillator states up to a number of quanta, and the building of its matrix is not timed.
pyscf-vscf (`pip install pyscf-vscf`) takes two-mode couplings on a full product grid, so both programs get those
among the four totally symmetric modes.
"""

from functools import cache
from importlib.util import find_spec
from itertools import combinations, combinations_with_replacement

import numpy as np
from ase import units
from common import arguments, row, timed
from scipy import sparse
from scipy.sparse.linalg import eigsh

import pesmith
from pesmith.formats.mop import read_mop
from pesmith.vibration.operators import ForceField


def full_matrix(field, quanta):
    """A quartic force field among all states of up to `quanta`. Products pass through two quanta more."""
    size, base = len(field.frequencies), quanta + 4
    steps = base ** np.arange(size)
    slots = combinations_with_replacement([0, *steps.tolist()], quanta + 2)
    keys = np.sort(np.fromiter(map(sum, slots), dtype=np.int64))
    states = keys[:, None] // steps % base
    inner = np.flatnonzero(states.sum(axis=1) <= quanta)
    coordinates = []
    for step, n in zip(steps, states.T, strict=True):
        upper = np.flatnonzero(n)
        lowering = sparse.csc_array(
            (np.sqrt(n[upper] / 2), (np.searchsorted(keys, keys[upper] - step), upper)), (len(keys),) * 2
        )
        coordinates.append((lowering + lowering.T).tocsc())

    @cache
    def product(*modes):
        return coordinates[modes[0]] @ product(*modes[1:]) if len(modes) > 1 else coordinates[modes[0]][:, inner]

    rights = {}
    for coefficient, powers in zip(field.potential.coefficients, field.potential.factors, strict=True):
        if len(modes := tuple(np.repeat(np.arange(size), powers))) > 2:
            rights[modes[:2]] = rights.get(modes[:2], 0) + coefficient * product(*modes[2:])
    harmonic = sparse.diags_array((states[inner] + 0.5) @ field.frequencies)
    return sum((product(*left).T @ right for left, right in rights.items()), harmonic).tocsr()


def ours(field, states):
    seconds, found = timed(lambda: pesmith.spectrum(field, states=states))
    return seconds, np.array([found.zero_point, *found.levels]), found.solution.states.size


def excitations(energies):
    energies = np.sort(energies)
    return np.array([energies[0], *energies[1:] - energies[0]])


def beside_scipy(field, published, spaces):
    for states in (4, 70):
        seconds, levels, size = ours(field, states)
        row(states, "pesmith", size, seconds, float(abs(levels - published[:states]).max()))
    for quanta in spaces:
        matrix = full_matrix(field, quanta)
        for states in (4, 70):
            seconds, energies = timed(lambda: eigsh(matrix, states, which="SA", tol=1e-7)[0])  # noqa: B023
            error = float(abs(excitations(energies) - published[:states]).max())
            row(states, f"eigsh, {quanta} quanta", matrix.shape[0], seconds, error)


def beside_pyscf_vscf(whole, states=20):
    from pyscf_vscf import vci, vscf

    lone = [k for k, omega in enumerate(whole.frequencies) if np.isclose(omega, whole.frequencies).sum() == 1]
    field = ForceField(whole.frequencies[lone], whole.potential.only(np.array(lone), 2))
    tight = pesmith.spectrum(field, states=states, tolerance=1e-3)
    reference, hartree = np.array([tight.zero_point, *tight.levels]), units.Hartree / units.invcm
    seconds, levels, size = ours(field, states)
    row(states, "pesmith, four modes", size, seconds, float(abs(levels - reference).max()))

    def peer(points, quanta):
        q = np.linspace(-5.6, 5.6, points)
        pairs = np.stack(np.meshgrid(q, q, indexing="ij"), axis=-1).reshape(-1, 2)
        singles = [field.potential.only(np.array([k]))(q[:, None]) / hartree for k in range(len(lone))]
        couplings = {
            (i, j): field.potential.only(np.array([i, j]))(pairs).reshape(points, -1) / hartree
            - singles[i][:, None]
            - singles[j]
            for i, j in combinations(range(len(lone)), 2)
        }
        lengths = units._hbar * units.J * units.s / np.sqrt(field.frequencies * units.invcm)
        model = vscf.NModePotential(tuple(np.outer(lengths, q)), (1.0,) * len(lone), tuple(singles), couplings)
        settings = vci.VCISettings(nstates=states, max_total_quanta=quanta, eigensolver_tolerance=1e-7)
        return vci.solve_vci(*vci.build_nmode_vscf_modal_basis(model, quanta + 1), settings=settings)

    for points, quanta in ((16, 6), (18, 7), (20, 8), (22, 10)):
        seconds, found = timed(lambda: peer(points, quanta))  # noqa: B023
        error = float(abs(excitations(found.energies_Eh * hartree) - reference).max())
        row(states, f"pyscf-vscf, {points} points, {quanta} quanta", len(found.configurations), seconds, error)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--quanta", type=int, nargs="*", default=[6, 7])
    given = parser.parse_args()
    force_field = read_mop(given.data / "force-fields" / "acetonitrile.mop")
    ours(force_field, 2)  # compiles
    row("states", "solver", "configurations", "seconds", "largest error, cm-1")
    beside_scipy(force_field, np.loadtxt(given.data / "force-fields" / "acetonitrile-levels.txt"), given.quanta)
    if find_spec("pyscf_vscf"):
        beside_pyscf_vscf(force_field)
