import time
from typing import Any

import click

from pesmith.cli import atom_models, options, table_models
from pesmith.cli.running import Command, say, say_json


@click.command(cls=Command)
@click.argument("model")
@click.argument("data")
@options.baseline
@options.reading
@options.printing
def test(model: str, data: str, baseline: str | None, unit: str | None, as_json: bool, **reading: Any) -> None:
    """Measure a surface's errors on labelled frames, or a table's model's on another table."""
    import pesmith
    from pesmith.formats.models import holds_table_model
    from pesmith.report import tables

    units, began = tables.Units.of(unit), time.perf_counter()
    if holds_table_model(model):
        table_models.refuse_molecular({"baseline": baseline, "unit": unit, **reading})
        table_models.test(model, data, as_json)
        return
    if baseline is None and atom_models.takes(model, data):
        atom_models.test(model, data, unit, as_json)
        return
    surface, frames = pesmith.load(model), pesmith.read(data, **reading)
    assessment = surface.test(frames, baseline=options.open_baseline(baseline, reading, frames.numbers, data))
    if as_json:
        say_json({**surface.summary(), **assessment.as_dict(), "seconds": time.perf_counter() - began})
    else:
        say(tables.describe_errors(assessment, units))
