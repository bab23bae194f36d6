from dataclasses import replace

import numpy as np
import pytest
from potentials import water_grid, water_set

from pesmith.molecule.grid import find_grid


@pytest.mark.parametrize("coupling", [1, 2, 3])
def test_a_shuffled_and_rounded_grid_is_recognised(coupling):
    data, steps = water_grid(8, coupling)
    order = np.random.default_rng(0).permutation(len(data))
    grid = find_grid(replace(data, positions=data.positions.round(6))[order])
    np.testing.assert_array_equal(np.abs(grid.steps), np.abs(steps[order]))
    assert grid.interior().sum() == {1: 6, 2: 18, 3: 26}[coupling]


def test_scattered_frames_are_no_grid():
    assert find_grid(water_set(200)) is None
