"""The method "nn": a committee of networks, trained by Adam on JAX and Optax.

A tenth of the points is hidden from every member, to measure errors. Each member keeps another tenth of its own
for early stopping. The members' disagreement, scaled to the measured errors, is the uncertainty.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError, InputError, require_extra
from pesmith.regression.mixture import Average, Disagreement
from pesmith.regression.model import HeldOut, Model, Problem, Trained, observe
from pesmith.regression.network import Inputs, Network, propagate
from pesmith.regression.settings import Settings

log = logging.getLogger(__name__)

_EPSILON = 1e-4
_ROUND = 50  # steps between looks at the validation loss
_PATIENCE = 4  # rounds without a gain before the rate halves
_HALVINGS = 7  # before training stops


def _make_inputs(problem: Problem) -> Inputs:
    x = problem.data.jets[:, 0]
    images = np.arange(x.shape[1])[None] if problem.images is None else problem.images
    periods = np.zeros(images.shape[1]) if problem.periods is None else problem.periods
    circles = np.flatnonzero(periods)
    source = np.append(np.arange(len(periods)), circles)
    frequency = np.divide(2 * np.pi, periods, out=np.zeros(len(periods)), where=periods != 0)[source]
    inputs = Inputs(images[:, source], frequency, 0.5 * np.pi * (np.arange(len(source)) >= len(periods)))
    values = inputs(x[:2000])[0]
    spread = values.std(axis=(0, 1))
    return replace(inputs, centre=values.mean(axis=(0, 1)), spread=np.where(spread > 1e-10, spread, 1.0))


def _first_layers(sizes: list[int], activation: str, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    # A sigmoid's slope is a quarter and its mean a half. The biases take out such a mean.
    gain, mean = {"sigmoid": (3.0, 0.5), "softplus": (1.5, 0.7)}.get(activation, (1.0, 0.0))
    layers = []
    for depth, (fan_in, fan_out) in enumerate(pairwise(sizes)):
        weights = rng.normal(size=(fan_in, fan_out)) * (gain if depth else 1.0) / np.sqrt(fan_in)
        layers.append((weights, -mean * bool(depth) * weights.sum(axis=0)))
    return layers


def _compile(settings: Settings, slope_weight: float) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
    """The optimiser, the loss on some points, and one round of steps."""
    import jax
    import jax.numpy as jnp
    import optax

    adam = optax.scale_by_adam(eps=_EPSILON)

    def loss(layers: Any, arrays: Any, points: Any) -> Any:
        inputs, tangents, targets = (array[points] for array in arrays)
        values, back = propagate(layers, settings.activation, inputs, slope_weight > 0, jnp)
        total = jnp.mean((values - targets[:, 0]) ** 2)
        if slope_weight:
            total += slope_weight * jnp.mean((jnp.einsum("ngk,negk->ne", back, tangents) - targets[:, 1:]) ** 2)
        return total

    def steps(layers: Any, state: Any, arrays: Any, batches: Any, rate: Any) -> Any:
        def step(carried: Any, points: Any) -> Any:
            updates, state = adam.update(jax.grad(loss)(carried[0], arrays, points), carried[1])
            return (jax.tree.map(lambda old, update: old - rate * update, carried[0], updates), state), None

        return jax.lax.scan(step, (layers, state), batches)[0]

    return adam, jax.jit(loss), jax.jit(steps)


def _descend(
    compiled: Any, layers: Any, arrays: Any, points: Indices, settings: Settings, rng: np.random.Generator
) -> tuple[Any, int]:
    """The layers with the least loss on a tenth of `points`, when trained on the rest; and the steps taken."""
    adam, loss, steps = compiled
    watched, used = np.split(rng.permutation(points), [len(points) // 10])
    watched = watched if len(watched) > 1 else points
    state, best, least, waited, halvings, taken = adam.init(layers), None, np.inf, 0, 0, 0
    while taken < settings.steps and halvings <= _HALVINGS:
        batches = np.array([rng.choice(used, min(len(used), settings.batch), replace=False) for _ in range(_ROUND)])
        # The rate also falls to zero by the last step, so that a run which the limit ends is still settled.
        rate = settings.learning_rate * min(0.5**halvings, 2 * (1 - taken / settings.steps))
        layers, state = steps(layers, state, arrays, batches, rate)
        taken, waited, current = taken + _ROUND, waited + 1, float(loss(layers, arrays, watched))
        log.info("Training a network: step %d, validation loss %.2e", taken, current)
        if current < least:
            best, least, waited = layers, current, 0
        if waited >= _PATIENCE + taken // (10 * _ROUND):
            halvings, waited = halvings + 1, 0
    if best is None:
        raise ComputationError("The network's training diverged. Lower --learning-rate.")
    return best, taken


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    require_extra("nn", "Training a network", "jax", "optax")
    import jax

    data, inputs, rng = problem.data, _make_inputs(problem), np.random.default_rng(settings.seed)
    (n, p), (images, size) = data.targets.shape, inputs.picks.shape
    sizes = [size, *[settings.width or 10 * size] * settings.layers, 1]
    needed = 8.0 * (
        6 * np.dot(sizes[:-1], sizes[1:]) + images * (3 * n * p * size + 8 * min(n, settings.batch) * sum(sizes))
    )
    if needed > settings.budget:
        raise InputError(
            f"These networks need about {needed / 1e9:.3g} GB; the budget is {settings.budget / 1e9:.3g} GB. "
            "Lower --width or --batch, or use fewer frames."
        )
    offset, scale = float(data.targets[:, 0].mean()), float(data.targets[:, 0].std()) or 1.0
    targets = (data.targets - offset * data.is_value.reshape(n, p)) / scale
    values, slopes = inputs(data.jets[:, 0])
    seen, unseen = np.split(np.arange(n), [max(1, n - max(1, min(n // 10, 1000)))])
    members, taken = [], []
    with jax.enable_x64(True):
        arrays = jax.device_put((values, data.jets[:, 1:, inputs.picks] * slopes[:, None], targets))
        compiled = _compile(settings, 1.0 / max(float(np.mean(targets[:, 1:] ** 2)), 1e-30) if p > 1 else 0.0)
        for _ in range(settings.committee):
            layers, count = _descend(
                compiled, _first_layers(sizes, settings.activation, rng), arrays, seen, settings, rng
            )
            layers = tuple((np.array(weights), np.array(bias)) for weights, bias in layers)
            members.append(Network(inputs, layers, settings.activation, offset, scale))
            taken.append(count)
    mean = Average(tuple(members))
    variance, held_out = _measure(mean, problem, unseen if len(unseen) else seen)
    details = {"activation": settings.activation, "layers": sizes[1:-1], "committee": len(members), "steps": taken}
    return Trained(Model("nn", "adam", mean, variance, tuple(details.items())), held_out)


def _measure(mean: Average, problem: Problem, unseen: Indices) -> tuple[Disagreement, HeldOut]:
    data = problem.data
    errors, variances = np.full(data.targets.shape, np.nan), np.full(len(data), np.nan)
    errors[unseen] = observe(mean, data.jets[unseen]) - data.targets[unseen]
    among = Disagreement(mean.members, (), 0.0)(data.jets[unseen, 0])
    # A few members often agree by chance, so their usual disagreement is a floor.
    floor = float(np.median(among)) + 1e-200
    scale = float(np.mean(errors[unseen, 0] ** 2 / (among + floor)))
    variances[unseen] = scale * (among + floor)
    return Disagreement(mean.members, (), scale * floor, scale), HeldOut(
        errors, variances, np.empty((0, 2)), "hold-out"
    )
