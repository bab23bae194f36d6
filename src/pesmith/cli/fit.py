from pathlib import Path
from typing import Any

import click

from pesmith.cli import options
from pesmith.cli.running import Command, say, say_json


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--output", type=Path, metavar="MODEL", help="By default DATA's name with .pes, in this folder.")
@click.option("--test", metavar="DATA", help="Frames to measure errors on. By default, cross-validation.")
@click.option("--report/--no-report", default=True, help="Write an HTML report beside the model. On by default.")
@click.option("--method", metavar="NAME", help="gpr (the default), sgpr, gpmc, sgpmc, krr, svr or nn.")
@click.option("--baseline", metavar="DATA|MODEL|LEVEL", help="A cheaper level. Only the difference from it is learned.")
@options.learning
@options.reading
@options.printing
def fit(
    data: tuple[str, ...],
    output: Path | None,
    test: str | None,
    report: bool,
    baseline: str | None,
    unit: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Fit a surface, and report its held-out errors.

    DATA are files of one molecule's geometries with energies, and perhaps forces. Take part of one as in
    h2co.npz@:100.
    """
    import pesmith
    from pesmith.report import tables

    reading, units = options.take_reading(rest), tables.Units.of(unit)
    output = output or Path(f"{options.stem(data[0])}.pes")
    frames = pesmith.read(data, **reading)
    page = output.with_suffix(".html") if report and output.name else None
    options.require_outputs([output, page], [*data, test, baseline])
    tested, cheap = (
        pesmith.read(test, **reading) if test else None,
        options.open_baseline(baseline, reading, frames.numbers, data[0]),
    )
    surface = pesmith.fit(frames, test=tested, baseline=cheap, **options.given(rest))
    surface.save(output)
    if page:
        pesmith.write_report(surface, page, unit=unit)
    if as_json:
        say_json({**surface.summary(), "model": str(output), "report": page and str(page)})
    else:
        say(tables.describe_fit(surface, units))
        say(f"\nModel   {output}" + (f"\nReport  {page}" if page else ""))
