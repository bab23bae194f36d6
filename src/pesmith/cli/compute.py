from pathlib import Path
from typing import Any

import click

from pesmith.cli import options, runs
from pesmith.cli.running import Command
from pesmith.errors import DataError


@click.command(cls=Command)
@click.argument("geometries", nargs=-1, required=True)
@click.option("--level", required=True, metavar="LEVEL", help=runs.LEVELS)
@runs.folder
@runs.calculating
@options.reading
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else.")
def compute(geometries: tuple[str, ...], level: str, output: Path | None, as_json: bool, **rest: Any) -> None:
    """Run single points, and keep them in a run folder.

    The same command again resumes, and repeats nothing. At a level file:NAME, a file with energies is read as
    that level's results.
    """
    import pesmith

    settings, output = runs.take_calculating(rest), output or runs.default_folder(geometries[0])
    data = pesmith.read(geometries, labels=False, **rest)
    if level.lower().startswith("file:"):
        try:
            data = pesmith.read(geometries, **rest)
        except DataError as error:
            click.echo(f"Taken as geometries without results. {error}", err=True)
    with runs.handing_over(output):
        runs.report(pesmith.compute(data, level, output, **settings), output, as_json)
