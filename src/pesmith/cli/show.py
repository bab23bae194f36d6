from pathlib import Path
from typing import Any

import click

from pesmith.cli import atom_models, options, table_models
from pesmith.cli.running import Command, say, say_json


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--alf", metavar="RULE", help="List atomic local frames and their features: sequence or priority.")
@options.reading
@options.printing
def show(files: tuple[str, ...], alf: str | None, unit: str | None, as_json: bool, **reading: Any) -> None:
    """Describe a data file, a model, a run folder, an operator file or one of FEREBUS's files.

    Data, of one file or of several joined, go through the check that precedes a fit.
    A run may be shown while it is being filled.
    """
    import pesmith
    from pesmith.formats.models import holds_atom_models, holds_surface, holds_table_model
    from pesmith.formats.tables import NoGeometries, NoHeader
    from pesmith.report import inspection, tables

    units, file = tables.Units.of(unit), files[0]
    if alf:
        from pesmith.report.ferebus_tables import describe_frames, frame_facts

        facts = frame_facts(pesmith.read(files, labels=False, **reading), alf)
        say_json(facts) if as_json else say(describe_frames(facts))
    elif len(files) > 1:
        facts = inspection.inspect_data(files, **reading)
        say_json(facts) if as_json else say(tables.describe_data(facts, units))
    elif Path(file).is_dir() and not holds_atom_models(file):
        from pesmith.report.run_tables import describe_run, inspect_run

        facts = inspect_run(file)
        say_json(facts) if as_json else say(describe_run(facts))
    elif holds_table_model(file):
        table_models.show(file, as_json)
    elif holds_atom_models(file):
        atom_models.show(file, as_json)
    elif holds_surface(file):
        surface = pesmith.load(file)
        say_json(surface.summary()) if as_json else say(tables.describe_surface(surface, units))
    elif (known := inspection.inspect_other(file)) is not None:
        say_json(known) if as_json else say(tables.describe_facts(known))
    else:
        try:
            facts = inspection.inspect_data(file, **reading)
        except (NoGeometries, NoHeader):
            if (known := inspection.inspect_table(file)) is None:
                raise
            say_json(known) if as_json else say(tables.describe_facts(known))
        else:
            say_json(facts) if as_json else say(tables.describe_data(facts, units))
