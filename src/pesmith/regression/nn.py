"""The method "nn": a committee of networks, trained by Adam on JAX and Optax.

A tenth of the points is hidden from every member, to measure errors. Each member keeps another tenth of its own
for early stopping. The members' disagreement, scaled to the measured errors, is the uncertainty.

A network grows only linearly beyond its data, which a potential does not. So where the data suffice, a polynomial
of low degree is fitted first, and the networks learn what it leaves.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise, permutations
from math import comb
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError, InputError, require_extra
from pesmith.linalg import device
from pesmith.linalg.threads import thread_map
from pesmith.regression.mixture import Average, Disagreement
from pesmith.regression.model import HeldOut, Model, Problem, Trained, observe
from pesmith.regression.network import Inputs, Network, polynomial, propagate
from pesmith.regression.settings import Settings

log = logging.getLogger(__name__)

_EPSILON = 1e-4
_DECAY = 0.1  # of the weights, for each unit of learning rate
_LAST_RATE = 0.003  # of the first
_ROUND = 100  # steps between looks at the validation loss
_PATIENCE = 0.25  # of the steps allowed: so long without a gain stops training
_MOST_TERMS = 1000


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


def _fit_trend(inputs: Array, tangents: Array, targets: Array, most: int) -> Array | None:
    """Least squares, at the highest degree up to `most` that has three observations for each term."""
    size = inputs.shape[2] + 1
    degrees = [k for k in range(1, most + 1) if comb(size + k - 1, k) <= min(targets.size / 3, _MOST_TERMS)]
    if not degrees:
        return None
    terms = np.array(list(combinations_with_replacement(range(size), degrees[-1])))
    few = slice(1 + 10_000 // targets.shape[1])
    # A complex step along each direction gives the slopes of the monomials.
    stepped = inputs[few, None] + 1e-30j * np.concatenate([0 * inputs[few, None], tangents[few]], axis=1)
    stepped = np.concatenate([stepped, np.ones((*stepped.shape[:3], 1))], axis=3)
    monomials = np.stack([stepped[..., term].prod(axis=3).mean(axis=2) for term in terms], axis=2)
    design = np.concatenate([monomials[:, :1].real, 1e30 * monomials[:, 1:].imag], axis=1).reshape(-1, len(terms))
    weights = np.linalg.lstsq(design, targets[few].ravel(), rcond=1e-8)[0]
    coefficients, orders = np.zeros((size,) * degrees[-1]), list(permutations(terms.T))
    for order in orders:
        np.add.at(coefficients, order, weights / len(orders))
    return coefficients


def _first_layers(sizes: list[int], activation: str, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Small weights start from a smooth function. A sigmoid needs larger ones, and biases that take out its mean."""
    gain, mean = {"sigmoid": (3.0, 0.5), "softplus": (1.5, 0.7), "relu": (1.0, 0.0)}.get(activation, (0.5, 0.0))
    layers = []
    for depth, (fan_in, fan_out) in enumerate(pairwise(sizes)):
        weights = rng.normal(size=(fan_in, fan_out)) * (gain if depth else 0.3) / np.sqrt(fan_in)
        layers.append((weights, -mean * bool(depth) * weights.sum(axis=0)))
    return layers


def _compile(settings: Settings, slope_weight: float) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
    """The optimiser, the loss on some points, and one round of steps."""
    import jax
    import jax.numpy as jnp
    import optax

    adam = optax.scale_by_adam(eps=_EPSILON)
    decay = _DECAY / 10 if settings.activation in ("sigmoid", "softplus") else _DECAY

    def loss(layers: Any, arrays: Any, points: Any) -> Any:
        inputs, tangents, targets = (array[points] for array in arrays)
        values, back = propagate(layers, settings.activation, inputs, slope_weight > 0, jnp)
        total = jnp.mean((values - targets[:, 0]) ** 2)
        if slope_weight:
            total += slope_weight * jnp.mean((jnp.einsum("ngk,negk->ne", back, tangents) - targets[:, 1:]) ** 2)
        # The root keeps gradients well above Adam's epsilon as the fit sharpens.
        return jnp.sqrt(total + 1e-20)

    def steps(layers: Any, state: Any, arrays: Any, batches: Any, rate: Any) -> Any:
        def step(carried: Any, points: Any) -> Any:
            updates, state = adam.update(jax.grad(loss)(carried[0], arrays, points), carried[1])
            return (
                jax.tree.map(lambda old, update: old - rate * (update + decay * old), carried[0], updates),
                state,
            ), None

        return jax.lax.scan(step, (layers, state), batches)[0]

    return adam, jax.jit(loss), jax.jit(steps)


def _descend(
    compiled: Any, layers: Any, arrays: Any, points: Indices, settings: Settings, rng: np.random.Generator
) -> tuple[Any, int]:
    """The layers with the least loss on a tenth of `points`, when trained on the rest; and the steps taken."""
    adam, loss, steps = compiled
    watched, used = np.split(rng.permutation(points), [len(points) // 10])
    watched = watched if len(watched) > 1 else points
    state, best, least, best_at, taken = adam.init(layers), None, np.inf, 0, 0
    while taken < settings.steps and taken - max(best_at, settings.steps / 3) < _PATIENCE * settings.steps:
        batches = np.array([rng.choice(used, min(len(used), settings.batch), replace=False) for _ in range(_ROUND)])
        rate = settings.learning_rate * _LAST_RATE ** (taken / settings.steps)
        layers, state = steps(layers, state, arrays, batches, rate)
        taken, current = taken + _ROUND, float(loss(layers, arrays, watched))
        log.info("Training a network: step %d, validation loss %.2e", taken, current)
        if current < least:
            best, least, best_at = layers, current, taken
    if best is None:
        raise ComputationError("The network's training diverged. Lower --learning-rate.")
    return best, taken


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    require_extra("nn", "Training a network", "jax", "optax")
    import jax

    data, inputs = problem.data, _make_inputs(problem)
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
    values, slopes = inputs(data.jets[:, 0])
    tangents = data.jets[:, 1:, inputs.picks] * slopes[:, None]
    seen, unseen = np.split(np.arange(n), [max(1, n - max(1, min(n // 10, 1000)))])
    offset = float(data.targets[seen, 0].mean())
    targets = data.targets - offset * data.is_value.reshape(n, p)
    if (trend := _fit_trend(values[seen], tangents[seen], targets[seen], settings.trend)) is not None:
        base, base_slopes = polynomial(trend, values)
        targets -= np.column_stack([base, np.einsum("ngk,negk->ne", base_slopes, tangents)])
    scale = float(targets[seen, 0].std()) or 1.0
    targets /= scale
    compiled = _compile(settings, 1.0 / max(float(np.mean(targets[seen, 1:] ** 2)), 1e-30) if p > 1 else 0.0)

    place = device.active() or jax.devices("cpu")[0]

    def train_member(index: int) -> tuple[Network, int]:
        rng = np.random.default_rng([settings.seed, index])
        with jax.enable_x64(True), jax.default_device(place):
            arrays, first = jax.device_put((values, tangents, targets)), _first_layers(sizes, settings.activation, rng)
            best, count = _descend(compiled, first, arrays, seen, settings, rng)
        layers = tuple((np.array(weights), np.array(bias)) for weights, bias in best)
        return Network(inputs, layers, settings.activation, offset, scale, trend), count

    members, taken = zip(*thread_map(train_member, range(settings.committee)), strict=True)
    mean = Average(tuple(members))
    variance, held_out = _measure(mean, problem, unseen if len(unseen) else seen)
    details = {
        "activation": settings.activation,
        "layers": sizes[1:-1],
        "committee": len(members),
        "steps": list(taken),
    }
    details["trend"] = 0 if trend is None else trend.ndim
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
    held_out = HeldOut(errors, variances, np.empty((0, 2)), "hold-out")
    return Disagreement(mean.members, (), scale * floor, scale), held_out
