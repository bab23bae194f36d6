import numpy as np
import pytest

from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.regression import swarm
from pesmith.regression.swarm import Adaptive, Coefficients, Random, RelativeChange, Swarm, fly

BOX = (np.zeros(3), np.ones(3))
CENTRE = np.array([0.3, 1.5, -0.5])  # outside the box, which is only where particles start


def bowl(p):
    return 1.0 + float(np.square(p - CENTRE).sum())


@pytest.mark.parametrize("forced", [None, 1e-7])
@pytest.mark.parametrize("individual", [False, True])
@pytest.mark.parametrize("rule", [(0.729, 1.494, 1.494), Random(), Adaptive()], ids=lambda rule: type(rule).__name__)
def test_every_updater_finds_the_minimum(rule, individual, forced):
    found = fly(bowl, BOX, Swarm(20, 80, rule, individual, forced), seed=0)
    np.testing.assert_allclose(found.theta, CENTRE, atol=0.05)
    assert found.evaluations == 20 * 81 and max(np.diff(found.history)) <= 0


def test_the_seed_decides_the_flight():
    first, same, other = (fly(bowl, BOX, Swarm(5, 10), seed).history for seed in (1, 1, 2))
    assert first == same != other


def test_relative_change_stops_after_its_stall():
    found = fly(lambda p: 1.0, BOX, Swarm(4, 100, stopping=RelativeChange(1e-6, 7)), 0)
    assert found.converged and len(found.history) == 8
    assert len(fly(bowl, BOX, Swarm(4, 0), 0).history) == 2


def test_failed_particles_are_drawn_again_but_not_for_ever():
    def cost(p, edge=0.5):
        if p[0] > edge:
            raise NotPositiveDefinite
        return bowl(p)

    assert fly(cost, BOX, Swarm(20, 60), 0).cost < 1.01
    with pytest.raises(NotPositiveDefinite):
        fly(lambda p: cost(p, -1), BOX, Swarm(5, 5), 0)


def test_rules_for_the_coefficients():
    w, c1, c2 = Coefficients(Random()).draw(np.random.default_rng(0).random((100, 3)))
    assert (c1 + c2 < 24 * (1 - w**2) / (7 - 5 * w)).all()
    learner = Coefficients(Adaptive(((0, 1, 3),) * 3, reward=0.1, penalty=0.2))
    learner.learn(np.zeros(3, dtype=int), 0.5)
    np.testing.assert_allclose(learner.chances[0], [0.4, 0.3, 0.3])
    learner.learn(np.zeros(3, dtype=int), 0.4)
    np.testing.assert_allclose(learner.chances[0], [0.32, 0.34, 0.34])


@pytest.mark.parametrize("forced", [None, 1e-3])
def test_processes_change_nothing(monkeypatch, forced):
    settings = Swarm(6, 8, Adaptive(), True, forced)
    alone = fly(np.linalg.norm, BOX, settings, 3)
    monkeypatch.setattr(swarm, "worth_starting", lambda *_: 2)
    assert fly(np.linalg.norm, BOX, settings, 3).history == alone.history
