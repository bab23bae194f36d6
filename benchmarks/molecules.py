"""Rough geometries of the 15 molecules of Schmitz, Godtliebsen and Christiansen, J. Chem. Phys. 150, 244113 (2019)."""

import numpy as np
from ase import Atoms
from ase.build import molecule


def _bent(symbols, first, second, angle):
    """The middle atom comes first."""
    turn = np.radians(angle)
    return Atoms(symbols, [[0, 0, 0], [first, 0, 0], [second * np.cos(turn), second * np.sin(turn), 0]])


def _chain(symbols, lengths, angles, dihedral):
    a, b, twist = np.radians([*angles, dihedral])
    first = lengths[0] * np.array([np.cos(a), np.sin(a), 0])
    last = lengths[2] * np.array([-np.cos(b), np.sin(b) * np.cos(twist), np.sin(b) * np.sin(twist)])
    return Atoms(symbols, [first, [0, 0, 0], [lengths[1], 0, 0], last + np.array([lengths[1], 0, 0])])


def _difluoroethene():
    half = np.array([[0.66, 0, 0], [1.33, 1.16, 0], [1.28, -0.88, 0]])
    return Atoms("CFHCFH", np.vstack([half, -half]))


_BUILDERS = {
    "H2O": lambda: molecule("H2O"),
    "H2S": lambda: molecule("SH2"),
    "Cl2O": lambda: _bent("OCl2", 1.70, 1.70, 111),
    "F2O": lambda: molecule("F2O"),
    "ClNO": lambda: molecule("ClNO"),
    "NOF": lambda: _bent("NOF", 1.14, 1.50, 110),
    "H2CO": lambda: molecule("H2CO"),
    "NO2H": lambda: Atoms("NO2H", [[0, 0, 0], [1.09, -0.53, 0], [-1.09, -0.53, 0], [0, 1.04, 0]]),
    "SOCl2": lambda: Atoms("SOCl2", [[0, 0, 0], [0, 1.44, 0], [1.55, -0.62, 1.22], [-1.55, -0.62, 1.22]]),
    "cis-HNO2": lambda: _chain("HONO", (0.98, 1.39, 1.18), (104, 114), 0),
    "H2S2": lambda: _chain("HSSH", (1.34, 2.06, 1.34), (98, 98), 90),
    "C2H4": lambda: molecule("C2H4"),
    "trans-CHFCHF": _difluoroethene,
    "NH3": lambda: molecule("NH3"),
    "H2O2": lambda: molecule("H2O2"),
}
ALL = list(_BUILDERS)
SINGLE_WELL = ALL[:-2]


def geometry(name):
    return _BUILDERS[name]()
