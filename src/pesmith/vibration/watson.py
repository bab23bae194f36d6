"""The rotational terms of Watson's Hamiltonian for J = 0, with the inertia tensor held at equilibrium.

    Σ_a B_a π_a² - (A + B + C) / 4,      π_a = -i Σ_kl ζ_akl √(ω_l / ω_k) q_k d/dq_l

A linear molecule has two axes and no constant.
"""

import numpy as np

from pesmith.molecule.modes import Modes
from pesmith.vibration.operators import DD, DQ, QD, D, Operator

# The product of two factors on one mode, each of them none (0), q (1) or d/dq (-1).
_PRODUCTS = np.array([[0, 1, D], [1, 2, QD], [D, DQ, DD]], dtype=np.int8)


def watson_terms(modes: Modes) -> Operator:
    constants, axes = modes.rotations()
    zeta = np.einsum("klax,bx->bkl", np.cross(modes.vectors[:, None], modes.vectors), axes)
    k, m = np.nonzero(abs(zeta).max(axis=0) > 1e-6)
    strengths = zeta[:, k, m] * np.sqrt(modes.frequencies[m] / modes.frequencies[k])
    unit = np.eye(len(modes), dtype=np.int8)
    pairs = unit[k] - unit[m]
    coefficients = -(strengths.T * constants) @ strengths
    first, second = np.nonzero(abs(coefficients) > 1e-8)
    coriolis = Operator(coefficients[first, second], _PRODUCTS[pairs[first], pairs[second]])
    constant = Operator(np.array([-constants.sum() / 4 * (len(constants) == 3)]), 0 * unit[:1])
    return Operator.sum([coriolis, constant]).symmetrised(modes.flips)
