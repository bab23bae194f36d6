from pathlib import Path
from typing import Any

import click

from pesmith.cli import options, runs
from pesmith.cli.running import Command


@click.command(cls=Command)
@click.argument("geometry")
@click.option("--level", required=True, metavar="LEVEL", help=runs.LEVELS)
@runs.folder
@click.option("--grid", metavar="g8", help="A static grid: g8, or g[16,8,4] for fewer points in the higher cuts.")
@click.option("--adga", is_flag=True, help="A grid that the vibrational density refines.")
@click.option("--thermal", type=float, metavar="KELVIN", help="Frames for dynamics, where the surface is least sure.")
@click.option("--coupling", type=int, metavar="N", help="--grid, --adga: the most modes in a cut. By default 3.")
@click.option("--quanta", type=int, metavar="V", help="--grid: reach the turning points of this state. By default 10.")
@click.option("--modes-from", metavar="LEVEL", help="--grid, --adga: a cheaper level for the minimum and its modes.")
@click.option("--points", type=int, metavar="N", help="--thermal: how many to compute. By default 200.")
@click.option("--seed", type=int, help="--thermal: seeds every random choice. By default 0.")
@runs.calculating
@options.reading
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else.")
def sample(geometry: str, level: str, output: Path | None, as_json: bool, **rest: Any) -> None:
    """Choose geometries round a minimum, and compute them.

    The run folder is DATA for fit and compare, and a source for spectrum. The same command again resumes.
    """
    import pesmith

    start, output = (
        pesmith.read(geometry, labels=False, **options.take_reading(rest)),
        output or runs.default_folder(geometry),
    )
    with runs.handing_over(output):
        runs.report(pesmith.sample(start, level, output, **options.given(rest)), output, as_json)
