"""Options that several commands share."""

from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from pesmith.errors import InputError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_READING = {
    "energy_unit": click.option("--energy-unit", metavar="UNIT", help="eV, hartree, kcal/mol, kJ/mol, cm-1, ..."),
    "length_unit": click.option("--length-unit", metavar="UNIT", help="angstrom (the default) or bohr."),
    "force_unit": click.option("--force-unit", metavar="UNIT", help="As hartree/bohr. By default energy/length."),
    "gradients": click.option("--gradients", is_flag=True, help="The file holds gradients, not forces."),
    "energy_key": click.option("--energy-key", metavar="KEY", help="The name of the energies in the file."),
    "forces_key": click.option("--forces-key", metavar="KEY", help="The name of the forces in the file."),
    "dipole_unit": click.option("--dipole-unit", metavar="UNIT", help="eA, debye or au."),
    "dipole_key": click.option("--dipole-key", metavar="KEY", help="The name of the dipoles in the file."),
    "atoms": click.option("--atoms", metavar="O,H,H", help="The elements, for a file that lacks them."),
}


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


reading = together(*_READING.values())

baseline = click.option("--baseline", metavar="DATA|MODEL|LEVEL", help="The cheap level, for a model that lacks it.")

printing = together(
    click.option("--unit", metavar="UNIT", help="The energy unit of tables. By default meV and cm-1; eV for totals."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object, in eV and Å, and nothing else."),
)

device = click.option("--device", metavar="NAME", help="cpu (the default), gpu, or jax: whichever device JAX has.")

learning = together(
    device,
    click.option("--kernel", metavar="EXPR", help='As "matern52 * periodic + linear". By default rq.'),
    click.option("--descriptor", metavar="NAME", help="auto (default), fragments, log, inverse, distance or internal."),
    click.option("--symmetry", metavar="MODE", help="Exchanges of like atoms: auto (the default), all or none."),
    click.option("--forces/--no-forces", default=None, help="Train on forces. By default, if the data have them."),
    click.option("--noise", type=float, help="Noise variance over signal variance. By default it is learned."),
    click.option("--likelihood", metavar="NAME", help="concentrated (the default), marginal or student-t."),
    click.option(
        "--optimiser",
        "--optimizer",
        metavar="NAME",
        help="lbfgs (the default), basinhopping, basinhopping+adam, pso or pso+lbfgs.",
    ),
    click.option("--cv-weight", type=float, help="gpr: from 0 to 1, the share of cross-validation error in tuning."),
    click.option("--solver", metavar="NAME", help="gpr: auto (the default), cholesky or iterative."),
    click.option("--inducing", type=int, help="sgpr, sgpmc: the most inducing points. By default 1000."),
    click.option("--optimise-inducing", "--optimize-inducing", is_flag=True, help="sgpr: move the inducing points."),
    click.option("--draws", type=int, help="gpmc, sgpmc: draws from each of two chains. By default, enough."),
    click.option("--candidates", type=int, help="krr, svr: the size of the randomised search."),
    click.option("--activation", metavar="NAME", help="nn: elu (the default), selu, sigmoid, relu or softplus."),
    click.option("--layers", type=int, help="nn: hidden layers. By default 5."),
    click.option("--width", type=int, help="nn: their width. By default ten times the input's."),
    click.option("--committee", type=int, help="nn: the number of networks. By default 2."),
    click.option("--steps", type=int, help="nn: the most training steps. By default 6000."),
    click.option("--trend", type=int, help="nn: the highest degree of a polynomial beneath. By default 3; 0 for none."),
    click.option("--learning-rate", type=float, help="nn: Adam's first rate. By default 0.01."),
    click.option("--batch", type=int, help="nn: the most frames in a step. By default 4096."),
    click.option("--memory", type=float, metavar="GB", help="The most memory to use. By default half the machine."),
    click.option("--seed", type=int, help="Seeds every random choice. By default 0."),
)


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the reading options from `options`, and return them."""
    return {name: options.pop(name) for name in _READING}


def open_baseline(source: str | None, reading: dict[str, Any], numbers: Any, data: str) -> Any:
    """A model; a level, whose results are kept in `data` if that is a run folder; or data read like the other files."""
    if source is None:
        return None
    import pesmith
    from pesmith.formats.models import holds_surface
    from pesmith.formats.sources import split_slice
    from pesmith.sampling.level_surface import LevelSurface
    from pesmith.sampling.levels import names_level
    from pesmith.sampling.store import is_run

    if not Path(source).exists() and names_level(source):
        folder = split_slice(data)[0]
        return LevelSurface(source, numbers, folder if is_run(folder) else None)
    return pesmith.load(source) if holds_surface(source) else pesmith.read(source, **reading)


def stem(source: str) -> str:
    """What the outputs made from `source` are named after."""
    from pesmith.formats.sources import files_of

    path = files_of(source)[0]
    path = path if path.exists() else Path(str(path).rpartition("#")[0] or path)
    return path.stem or path.resolve().stem


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set. The defaults live in the library."""
    return {name: value for name, value in options.items() if value is not None}


def require_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy an input or another output."""
    from pesmith.files import require_writable
    from pesmith.formats.sources import files_of

    taken = {path.resolve() for source in inputs if source for path in files_of(source)}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise InputError(f"Writing {output} would overwrite another file of this command. Choose another name.")
        require_writable(output)
        taken.add(output.resolve())
