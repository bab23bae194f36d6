import numpy as np
import pytest
from geometries import rattled

from pesmith.molecule.frames import internal_directions


@pytest.mark.parametrize("spread", [0, 0.05])
@pytest.mark.parametrize(("name", "count"), [("CO", 1), ("CO2", 3), ("C2H2", 6), ("H2CO", 6), ("C2H6", 18)])
def test_directions_are_orthonormal_and_carry_no_momentum(name, count, spread):
    numbers, positions = rattled(name, 4, spread)
    directions = internal_directions(positions + 7)
    assert directions.shape == (4, 3 * len(numbers), count)
    assert np.allclose(directions.mT @ directions, np.eye(count), atol=1e-12)
    moves = directions.mT.reshape(4, count, -1, 3)
    assert np.allclose(moves.sum(2), 0, atol=1e-12)
    assert np.allclose(np.cross(positions[:, None], moves).sum(2), 0, atol=1e-12)
