from pathlib import Path
from typing import Any

import click

from pesmith.cli import options
from pesmith.cli.running import Command, say, say_json
from pesmith.errors import ComputationError, InputError


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--baseline", "baselines", multiple=True, metavar="DATA|MODEL|LEVEL", help="A cheaper level. Give any number."
)
@click.option("--methods", metavar="M,M,...", help="By default all: gpr,sgpr,gpmc,sgpmc,krr,svr,nn.")
@click.option("--train", metavar="N,N,...", help="Training sizes. By default all the frames that are not tested.")
@click.option("--test", metavar="DATA", help="The frames to test on. By default they are split off.")
@click.option("--split", metavar="KIND", default="random", help="random (the default), or grid: leave out g4 from g8.")
@click.option("-o", "--output", type=Path, metavar="NAME", help="Of the HTML and CSV files. By default DATA-compare.")
@options.learning
@options.reading
@options.printing
def compare(
    data: tuple[str, ...],
    baselines: tuple[str, ...],
    methods: str | None,
    train: str | None,
    test: str | None,
    output: Path | None,
    unit: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Find the best method and baseline for your data."""
    import pesmith
    from pesmith.report import comparison_report as report
    from pesmith.report.tables import Units
    from pesmith.surface.comparison import Interrupted

    reading, units = options.take_reading(rest), Units.of(unit)
    name = str(output or f"{options.stem(data[0])}-compare").removesuffix(".html").removesuffix(".csv")
    page, sheet = Path(f"{name}.html"), Path(f"{name}.csv")
    options.require_outputs([page, sheet], [*data, *baselines, test])
    try:
        sizes = None if train is None else [int(size) for size in train.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--train takes whole numbers, as in 50,100,200; got {train!r}.") from None
    frames = pesmith.read(data, **reading)
    status = 0
    try:
        comparison = pesmith.compare(
            frames,
            baselines={source: options.open_baseline(source, reading, frames.numbers, data[0]) for source in baselines},
            test=pesmith.read(test, **reading) if test else None,
            **options.given({"methods": methods and methods.replace(",", " ").split(), "train": sizes, **rest}),
        )
    except Interrupted as stop:
        comparison, status = stop.finished, 130
    if as_json:
        say_json({**comparison.as_dict(), "report": str(page), "csv": str(sheet)})
    else:
        say(f"{report.describe_comparison(comparison, units)}\n\nReport  {page}\nTable   {sheet}")
        say(f"\n{report.recommendation(comparison, units)}")
    report.write_csv(comparison, sheet)
    report.write_comparison(comparison, page, unit)
    if status:
        raise SystemExit(status)
    if comparison.recommended is None:
        raise ComputationError(f"Every fit failed. The first: {comparison.rows[0].failure}")
