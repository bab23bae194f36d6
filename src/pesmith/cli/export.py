from pathlib import Path
from typing import Any

import click

from pesmith.cli import options
from pesmith.cli.running import Command, say
from pesmith.cli.spectrum import compute_spectrum, vibrating


@click.command(cls=Command)
@click.argument("model")
@click.option("--to", "kind", type=click.Choice(["mop"], case_sensitive=False), required=True, help="The format.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="By default MODEL's name with the format's ending.")
@vibrating
def export(model: str, kind: str, output: Path | None, **settings: Any) -> None:
    """Write a surface for another program.

    mop is a MidasCpp operator file: the n-mode expansion that converges the levels, as in `pesmith spectrum`.
    """
    from pesmith.formats.mop import export_mop

    output = output or Path(f"{Path(model).stem}.{kind}")
    options.require_outputs([output], [model, settings["start"]])
    export_mop(output, compute_spectrum(model, settings))
    say(f"Wrote {output}")
