"""Naming states by their weights, never by their order in energy."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from pesmith.arrays import Array, Indices
from pesmith.vibration.vci import States


def name(quanta: np.ndarray, labels: Indices) -> str:
    """Such as "2ν1+ν3", for (M,) quanta in modes with those `labels`; "0" for none."""
    return "+".join(f"{n if n > 1 else ''}ν{k}" for n, k in zip(quanta, labels, strict=True) if n) or "0"


def assign(states: States) -> tuple[np.ndarray, Array]:
    """A different configuration (states, M) for each state, and its weight there.

    Each fundamental goes first to the state that has most of it, however mixed; the rest maximise the total weight.
    """
    configurations, weights = [], []
    for block in states.blocks:
        squares = np.square(block.vectors)
        likely = np.argsort(-squares.max(axis=1))[: 20 * squares.shape[1]]
        single = (block.configurations[likely].sum(axis=1) == 1) & (squares[likely].sum(axis=1) > 0.5)
        rows = likely[linear_sum_assignment(squares[likely].T * np.where(single, 100.0, 1.0), maximize=True)[1]]
        configurations.append(block.configurations[rows])
        weights.append(squares[rows, np.arange(len(rows))])
    return np.concatenate(configurations), np.concatenate(weights)
