"""From a learned surface to a program, and running one through Numba."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.molecule.dataset import Dataset
from pesmith.regression.expansion import Expansion
from pesmith.regression.kronecker import Bars, GridMean
from pesmith.regression.mixture import Average
from pesmith.regression.model import Mean
from pesmith.regression.network import Network, polynomial
from pesmith.surface.base import Surface
from pesmith.surface.learned import LearnedSurface
from pesmith.surface.program import routines
from pesmith.surface.program.kernel_tables import kernel_tables
from pesmith.surface.program.tape import Tape

# Entries of a kernel, over all its centres, beyond which NumPy's matrix products beat scalar loops.
_SCALAR_WORK = 100_000

Call = tuple[Callable[..., float], tuple[Any, ...]]
Piece = tuple[float, Mean, Array]  # a share, a function, and its traced features


@dataclass(frozen=True)
class Program:
    """E = offset + v[direct] + Σ routine(v, g, *arguments) over `calls`, where v is the tape's values.

    `numbers` starts v: the 3N coordinates go in its first places. `steps` are the arguments of `run_tape`.
    """

    numbers: Array
    steps: tuple[int, Indices, Indices, Indices]
    direct: int
    offset: float
    calls: list[Call]

    @classmethod
    def of(cls, surface: Surface, call: Callable[[Piece, Tape], Call] | None = None) -> "Program":
        """`call` may choose another routine for each piece, which then takes in any trend."""
        tape = Tape(3 * len(surface.numbers))
        pieces, direct = _trace(surface, tape.inputs.reshape(1, -1, 3))
        for share, mean, x in pieces:
            if call is None and isinstance(mean, Network) and mean.trend is not None:
                direct = direct + share * polynomial(mean.trend, mean.inputs(x[None])[0])[0][0]
        calls = [(call or _call)(piece, tape) for piece in pieces]
        offset = sum(share * mean.offset for share, mean, _ in pieces)  # type: ignore[attr-defined]
        node = tape.node(direct)
        operations, firsts, seconds = np.array(tape.steps).T.copy()
        return cls(np.array(tape.numbers), (len(operations), operations, firsts, seconds), node, offset, calls)


def _trace(surface: Surface, positions: Array) -> tuple[list[Piece], Any]:
    """The learned functions of a surface and its baselines, and the traced sum of their walls and quadratic parts."""
    if not isinstance(surface, LearnedSurface):
        raise InputError("Only a surface from `pesmith fit`, on baselines from `pesmith fit`, can be written as code.")
    mean, x = surface.model.mean, surface.descriptor.features(positions)[0]
    members = mean.members if isinstance(mean, Average) else (mean,)
    pieces: list[Piece] = []
    direct = 0.0 if surface.wall is None else surface.wall.energy(positions)[0]
    for member in members:
        if isinstance(member, Expansion) and member.parts:
            member, quadratic = member.parts
            direct = direct + quadratic.evaluate(x[None])[0][0] / len(members)
        if isinstance(member, GridMean):  # a piece for each order
            pieces += [(1.0, GridMean((bars,), member.offset * (bars.order == 1)), x) for bars in member.orders]
        else:
            pieces.append((1.0 / len(members), member, x))
    if surface.baseline is None:
        return pieces, direct
    cheap = surface.baseline.require_surface("code that stands alone")
    places = cheap.arrange(Dataset(surface.numbers, surface.record.training.positions[:1]))[1]
    more, other = _trace(cheap, positions if places is None else positions[:, places[0].argsort()])
    return pieces + more, direct + other


def _call(piece: Piece, tape: Tape) -> Call:
    share, mean, x = piece
    if isinstance(mean, Expansion):
        return routines.kernel_sum, kernel_tables(mean, x, share, tape)
    if isinstance(mean, GridMean):
        return routines.grid_sum, _grid_tables(mean.orders[0], tape.nodes(x))
    if not isinstance(mean, Network):
        raise InputError(f"A model of the kind {type(mean).__name__} cannot be written as code.")
    inputs = mean.inputs(x[None])[0][0]
    offsets = np.cumsum([0, inputs.shape[1], *(weights.shape[1] for weights, _ in mean.layers)])
    parameters = np.concatenate([np.vstack([bias, weights]).T.ravel() for weights, bias in mean.layers])
    activation, factor = getattr(routines, mean.activation.upper()), share * mean.scale / len(inputs)
    return routines.network_sum, (
        len(inputs),
        tape.nodes(inputs),
        len(mean.layers),
        offsets,
        parameters,
        activation,
        factor,
    )


def _grid_tables(bars: Bars, inputs: Indices) -> tuple[Any, ...]:
    (vectors, weights), (modes, size) = bars.expansion, bars.nodes.shape
    places = np.indices(weights.shape[1:]).ravel()
    functions = modes, inputs, size, bars.nodes.ravel(), bars.lengths, vectors.ravel()
    return *functions, *bars.cuts.shape, bars.cuts.ravel(), weights[0].size, places, weights.ravel()


@cache
def _compiled(routine: Callable[..., Any]) -> Callable[..., Any]:
    from pesmith.linalg.lanes import compiled

    return compiled(routine)


def _vectorised(
    function: Callable[[Array], tuple[Any, Array]], v: Array, g: Array, nodes: Indices, share: float
) -> float:
    value, slopes = function(v[nodes])
    g += np.bincount(nodes, share * slopes, len(g))
    return share * value


def _quickest(piece: Piece, tape: Tape) -> Call:
    share, mean, x = piece
    if isinstance(mean, Expansion) and mean.compiled:
        return partial(_vectorised, mean.compiled.at), (tape.nodes(x), share)
    if isinstance(mean, Expansion) and mean.centres[:, 0].size * np.prod(mean.kernel.images) < _SCALAR_WORK:
        return _compiled(routines.kernel_sum), kernel_tables(mean, x, share, tape)

    if isinstance(mean, GridMean):
        return _compiled(routines.grid_sum), _call(piece, tape)[1]

    def in_numpy(features: Array) -> tuple[Any, Array]:
        values, slopes = mean.evaluate(features[None], True)
        return values[0] - mean.offset, slopes[0]  # type: ignore[attr-defined]

    return partial(_vectorised, in_numpy), (tape.nodes(x), share)


def stepper(surface: LearnedSurface) -> Callable[[Array], tuple[float, Array]] | None:
    """Energy and forces at one geometry (N, 3), compiled. None for a surface that is not all ours."""
    if surface.baseline is not None and surface.baseline.labels is not None:
        return None
    try:
        program = Program.of(surface, _quickest)
    except InputError:
        return None
    forward, backward = _compiled(routines.run_tape), _compiled(routines.reverse_tape)

    def step(positions: Array) -> tuple[float, Array]:
        v, g = program.numbers.copy(), np.zeros(len(program.numbers))
        v[: positions.size], g[program.direct] = positions.ravel(), 1.0
        forward(v, *program.steps)
        energy = v[program.direct] + sum(routine(v, g, *arguments) for routine, arguments in program.calls)
        backward(v, g, *program.steps)
        return float(program.offset + energy), -g[: positions.size].reshape(-1, 3)

    return step
