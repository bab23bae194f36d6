from pathlib import Path
from typing import Any

import click

from pesmith.cli import options
from pesmith.cli.running import Command, say
from pesmith.cli.spectrum import compute_spectrum, vibrating
from pesmith.errors import InputError

_ENDINGS = {"c": "c", "fortran": "f90", "mop": "mop", "xyz": "xyz"}


@click.command(cls=Command)
@click.argument("model")
@click.option(
    "--to", "kind", type=click.Choice(list(_ENDINGS), case_sensitive=False), required=True, help="Its format."
)
@click.option("-o", "--output", type=Path, metavar="FILE", help="By default MODEL's name with the format's ending.")
@click.option("--name", metavar="NAME", help="c, fortran: the routines are NAME_energy and so on. By default pesmith.")
@vibrating
@options.reading
def export(model: str, kind: str, output: Path | None, name: str | None, **settings: Any) -> None:
    """Write a surface for another program.

    c and fortran are one source file with no dependencies, which gives the energy and its gradient and has a
    self-test. Its first lines state the atom order and the units.

    mop is a MidasCpp operator file: the n-mode expansion that converges the levels, as in `pesmith spectrum`.

    xyz is extended XYZ, from a run folder or any other data.
    """
    import pesmith
    from pesmith.formats.datasets import write
    from pesmith.formats.mop import export_mop
    from pesmith.formats.source import export_source

    reading, named = options.take_reading(settings), {"name": name}
    for option, value in {"mop": named | reading, "xyz": named | settings}.get(kind, settings | reading).items():
        if value not in (None, (), False):
            raise InputError(f"--{option.replace('_', '-')} means nothing to --to {kind}. Drop it.")
    output = output or Path(f"{options.stem(model)}.{_ENDINGS[kind]}")
    options.require_outputs([output], [model, settings["start"]])
    if kind == "mop":
        export_mop(output, compute_spectrum(model, settings))
    elif kind == "xyz":
        write(output, pesmith.read(model, **reading))
    else:
        export_source(output, pesmith.load(model), kind, "pesmith" if name is None else name)
    say(f"Wrote {output}")
