from typing import Any

import click

from pesmith.cli import options
from pesmith.cli.running import Command, say, say_json


@click.command(cls=Command)
@click.argument("file")
@options.reading
@options.printing
def show(file: str, unit: str | None, as_json: bool, **reading: Any) -> None:
    """Describe a data file or a model. Data go through the check that precedes a fit."""
    import pesmith
    from pesmith.formats.models import holds_surface
    from pesmith.report import inspection, tables

    units = tables.Units.of(unit)
    if holds_surface(file):
        surface = pesmith.load(file)
        say_json(surface.summary()) if as_json else say(tables.describe_surface(surface, units))
    else:
        facts = inspection.inspect_data(file, **reading)
        say_json(facts) if as_json else say(tables.describe_data(facts, units))
