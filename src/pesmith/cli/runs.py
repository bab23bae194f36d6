"""What the commands that fill a run folder share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pesmith.cli import options
from pesmith.cli.running import say, say_json
from pesmith.errors import ComputationError

if TYPE_CHECKING:
    from pesmith.sampling.runs import Run

LEVELS = 'As hf/cc-pvdz, "ccsd(t)/cc-pvtz", b3lyp/def2-svp, xtb, ase:MODULE:FACTORY, file:NAME, or a model.'

_CALCULATING = {
    "forces": click.option("--forces/--no-forces", default=None, help="Compute gradients. By default, where they pay."),
    "charge": click.option("--charge", type=int, help="The molecule's charge. By default 0."),
    "spin": click.option("--spin", type=int, help="The number of unpaired electrons. By default 0."),
    "all_electron": click.option("--all-electron", is_flag=True, default=None, help="Correlate the core too."),
    "scf_cycles": click.option("--scf-cycles", type=click.IntRange(1), help="The most SCF cycles. By default 100."),
    "workers": click.option("--workers", type=int, help="Local processes (by default one a core), or queued jobs."),
    "cluster": click.option("--cluster", metavar="WHERE", help="A Dask address, slurm:cores=8,memory=16GB or pbs:..."),
    "retry": click.option("--retry", is_flag=True, default=None, help="Try the points that failed before again."),
}
calculating = options.together(*_CALCULATING.values())
folder = click.option("-o", "--output", type=Path, metavar="RUN", help="The run folder. By default NAME.run, here.")


def take_calculating(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove the `calculating` options from `settings`, and return those that were given."""
    return options.given({name: settings.pop(name) for name in _CALCULATING})


def default_folder(source: str) -> Path:
    return Path(f"{options.stem(source)}.run")


@contextmanager
def handing_over(run: Path) -> Iterator[None]:
    """Write out the geometries that wait for a program which the user runs."""
    import shlex

    from pesmith.formats.datasets import write
    from pesmith.sampling.labeller import Waiting

    try:
        yield
    except Waiting as waiting:
        write(run / "waiting.xyz", waiting.geometries)
        command = shlex.join(["pesmith", "compute", "RESULTS.xyz", "--level", waiting.level, "-o", str(run)])
        raise ComputationError(
            f"{waiting} They are in {run / 'waiting.xyz'}. Compute them, read the results with `{command}`, and "
            "then run this command again."
        ) from None


def report(run: "Run", place: Path, as_json: bool) -> None:
    tally = run.tally
    if as_json:
        say_json({**run.summary(), "run": str(place)})
    else:
        say(
            f"{tally.points} points at {run.level}: "
            f"{tally.computed} computed, {tally.reused} reused, {tally.failed} failed"
        )
        if run.setup and run.setup.computed:
            say(f"The minimum and its modes took {run.setup.computed} more.")
        say(f"Run  {place}")
    if tally.failed == tally.points:
        raise ComputationError(f"Every point failed. `pesmith show {place}` says why.")
