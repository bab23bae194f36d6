"""What follows from VCI states: their composition, their densities and their transition moments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.vibration.matrix import Elements, ModalOperator, keys_of
from pesmith.vibration.operators import Operator
from pesmith.vibration.vci import States

_LOST = 1e-6  # of a state's weight
_LONGEST = 4000  # configurations in a state


@dataclass(frozen=True, eq=False)
class Wavefunctions:
    """For each of the `states`, its leading `configurations` (n, M) and their `coefficients`, the largest first."""

    states: States
    configurations: tuple[np.ndarray, ...]
    coefficients: tuple[Array, ...]

    @classmethod
    def of(cls, states: States) -> "Wavefunctions":
        configurations, coefficients = [], []
        for block in states.blocks:
            for vector in block.vectors.T:
                order = np.argsort(-abs(vector))[:_LONGEST]
                kept = order[: 1 + np.searchsorted(np.cumsum(vector[order] ** 2), 1 - _LOST)]
                configurations.append(block.configurations[kept])
                coefficients.append(vector[kept] / np.linalg.norm(vector[kept]))
        return cls(states, tuple(configurations), tuple(coefficients))

    @cached_property
    def _reduced(self) -> list[Array]:
        """For each mode, every state's density matrix (states, n, n) among the modals."""
        matrices = [np.empty((len(self.coefficients), n, n)) for n in self.states.counts]
        for s, (configurations, coefficients) in enumerate(zip(self.configurations, self.coefficients, strict=True)):
            for mode, n in enumerate(self.states.counts):
                others = keys_of(configurations * (np.arange(len(matrices)) != mode))
                rows = np.unique(others, return_inverse=True)[1]
                amplitudes = np.zeros((rows.max() + 1, n))
                amplitudes[rows, configurations[:, mode]] = coefficients
                matrices[mode][s] = amplitudes.T @ amplitudes
        return matrices

    def densities(self, mode: int, q: Array) -> Array:
        """(states, len(q)) the probability density along one mode, whatever the others do."""
        modals = self.states.field.functions(mode, q)[:, : self.states.counts[mode]]
        return np.maximum(((modals @ self._reduced[mode]) * modals).sum(axis=2), 0.0)

    def values(self, q: Array, terms: int = 1000) -> Array:
        """(states, n) each wavefunction at (n, M) points, from its leading `terms`."""
        modals = [np.ascontiguousarray(self.states.field.functions(mode, x).T) for mode, x in enumerate(q.T)]
        values = np.empty((len(self.coefficients), len(q)))
        for s, (configurations, coefficients) in enumerate(zip(self.configurations, self.coefficients, strict=True)):
            kept = min(terms, int((abs(coefficients) > 2e-3).sum()))
            products = np.ones((kept, len(q)))
            for own, quanta in zip(modals, configurations[:kept].T, strict=True):
                products *= own[quanta]
            values[s] = coefficients[:kept] @ products
        return values

    def basis_errors(self, frequencies: Array) -> Array:
        """(states,) rough bounds in cm-1 on what the walls of the ranges, and the end of the modals, cost each state.

        A wall feels the force (ω/2) ψ'², which dies away over about a quarter of a unit of q.
        """
        errors, field = np.zeros(len(self.coefficients)), self.states.field
        for mode, (grid, n) in enumerate(zip(field.grids, self.states.counts, strict=True)):
            slopes = self.densities(mode, grid.points[[0, -1]]).sum(axis=1) / grid.spacing**2
            height = field.modal_energies[mode][n - 1] - field.modal_energies[mode][0]
            errors += frequencies[mode] / 8 * slopes + height * self._reduced[mode][:, -1, -1]
        return errors

    def transition_moments(self, operator: Operator, least: float) -> Array:
        """(states,) between the ground state and each other, for a polynomial; its own is left at 0.

        Contributions under `least` are neglected.
        """
        states = self.states
        modal = ModalOperator.of(operator, states.field, states.counts)
        if not modal.sets:
            return np.zeros(len(states.energies))
        home = min(states.blocks, key=lambda block: block.energies.min())
        ground = home.vectors[:, home.energies.argmin()]
        order = np.argsort(-abs(ground))
        elements = Elements(modal, home.configurations[order], least / np.maximum(abs(ground[order]), 1e-30))
        others = [keys_of(block.configurations) for block in states.blocks if block is not home]
        image = elements.apply(ground[order], least, np.concatenate([elements.keys[:0], *others]))[0]
        own, *rest = np.split(image, np.cumsum([len(order), *map(len, others)]))
        parts = iter(rest)
        moments = [own @ b.vectors[order] if b is home else next(parts) @ b.vectors for b in states.blocks]
        return np.concatenate(moments) * (np.arange(len(states.energies)) != states.ground)
