"""Infrared intensities in km/mol, from a dipole in e Å."""

import numpy as np
from ase import units as ase

from pesmith.arrays import Array
from pesmith.vibration.expansion import Function, expand
from pesmith.vibration.solution import Solution

# A = π N_A ν |μ|² / (3 ε₀ ħ c), with ν in cm-1 and μ in e Å
_STRENGTH = np.pi * ase._Nav * 100 * (ase._e * 1e-10) ** 2 / (3 * ase._eps0 * ase._hbar * ase._c) / 1000
_STEP = 0.02


def harmonic_intensities(dipole: Function, frequencies: Array) -> Array:
    """(M,) in the double-harmonic approximation, in which <0|q|1>² is 1/2."""
    steps = _STEP * np.eye(len(frequencies))
    slopes = (dipole(steps) - dipole(-steps)) / (2 * _STEP)
    return _STRENGTH * frequencies * np.square(slopes).sum(axis=1) / 2


def intensities(dipole: Function, solution: Solution) -> Array:
    """(states,) of the bands from the ground state, with the dipole expanded to at most three modes."""
    components = expand(dipole, solution.ranges, min(3, solution.force_field.potential.order))
    largest = max(abs(component.coefficients).max(initial=0.0) for component in components)
    squares = np.zeros(len(solution.changes))
    for component in components:
        squares += solution.wavefunctions.transition_moments(component, 1e-7 * largest) ** 2
    return _STRENGTH * solution.states.levels * squares
