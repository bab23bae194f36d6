from pathlib import Path
from typing import Any

import click

from pesmith.cli import options, table_models
from pesmith.cli.running import Command, say, say_json
from pesmith.errors import InputError


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--output", type=Path, metavar="MODEL", help="By default DATA's name with .pes, in this folder.")
@click.option("--test", metavar="DATA", help="Frames to measure errors on. By default, cross-validation.")
@click.option("--report/--no-report", default=True, help="Write an HTML report beside the model. On by default.")
@click.option("--method", metavar="NAME", help="gpr (the default), sgpr, gpmc, sgpmc, krr, svr or nn.")
@click.option("--baseline", metavar="DATA|MODEL|LEVEL", help="A cheaper level. Only the difference from it is learned.")
@click.option("--target", metavar="COLUMN", help="Of a plain table: what to learn. By default energy, or the last.")
@click.option("--features", metavar="A,B,...", help="Of a plain table: what to learn from. By default the rest.")
@options.learning
@options.reading
@options.printing
def fit(
    data: tuple[str, ...],
    output: Path | None,
    test: str | None,
    report: bool,
    baseline: str | None,
    target: str | None,
    features: str | None,
    unit: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Fit a surface, and report its held-out errors.

    DATA are files of one molecule's geometries with energies, and perhaps forces. Take part of one as in
    h2co.npz@:100. Of a table whose columns are not geometries, one column is learned from the others.
    """
    import pesmith
    from pesmith.formats.tables import NoGeometries, NoHeader
    from pesmith.report import tables

    reading, units = options.take_reading(rest), tables.Units.of(unit)
    output = output or Path(f"{options.stem(data[0])}.pes")
    frames = None
    if target is None and features is None:
        try:
            frames = pesmith.read(data, **reading)
        except NoGeometries:
            if any(reading.values()):  # geometries were meant
                raise
    page = output.with_suffix(".html") if report and output.name else None
    options.require_outputs([output, page], [*data, test, baseline])
    if frames is None:
        table_models.refuse_molecular({"baseline": baseline, "unit": unit, **reading})
        names = [name.strip() for name in features.split(",")] if features else None
        try:
            summary, text = table_models.fit(
                data, output, page, target=target, features=names, test=test, **options.given(rest)
            )
        except NoHeader as error:
            if not (target or features):
                raise
            advice = "--target and --features are for tables. In a file of geometries, --energy-key names the energy."
            raise InputError(f"{error} {advice}") from None
    else:
        tested = pesmith.read(test, **reading) if test else None
        cheap = options.open_baseline(baseline, reading, frames.numbers, data[0])
        surface = pesmith.fit(frames, test=tested, baseline=cheap, **options.given(rest))
        surface.save(output)
        if page:
            pesmith.write_report(surface, page, unit=unit)
        summary, text = surface.summary(), tables.describe_fit(surface, units)
    if as_json:
        say_json({**summary, "model": str(output), "report": page and str(page)})
    else:
        say(f"{text}\n\nModel   {output}" + (f"\nReport  {page}" if page else ""))
