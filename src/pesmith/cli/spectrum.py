import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pesmith.cli import options
from pesmith.cli.running import Command, say, say_json
from pesmith.errors import InputError

if TYPE_CHECKING:
    from pesmith.vibration.result import Spectrum

vibrating = options.together(
    click.option("--states", type=int, metavar="N", help="Converge the lowest N. By default, the fundamentals."),
    click.option("--tolerance", type=float, metavar="CM-1", help="How far the levels may still move. By default 1."),
    click.option("--coupling", type=int, metavar="N", help="The most modes in one term. By default, as needed."),
    click.option("--freeze", metavar="1,2", multiple=True, help="Modes to hold still, by rising frequency from 1."),
    click.option("--isotopes", metavar="3=D,1=13C", multiple=True, help="Atoms, counted from 1, and their isotopes."),
    click.option(
        "--start", metavar="GEOMETRY", help="Where to seek the minimum. By default the lowest training frame."
    ),
)


def compute_spectrum(source: str, settings: dict[str, Any]) -> "Spectrum":
    """The spectrum of a model or an operator file, from the values of the `vibrating` options."""
    import pesmith
    from pesmith.formats.mop import is_operator_file, read_mop
    from pesmith.vibration.spectrum import spectrum

    frozen = " ".join(settings["freeze"]).replace(",", " ").split()
    if not all(re.fullmatch(r"[0-9]{1,4}", mode) for mode in frozen):
        raise InputError("--freeze takes mode numbers, as in --freeze 1,2.")
    parsed = {
        "freeze": [int(mode) for mode in frozen],
        "isotopes": ",".join(settings["isotopes"]) or None,
        "start": pesmith.read(settings["start"], labels=False) if settings["start"] else None,
    }
    potential = read_mop(source) if is_operator_file(source) else pesmith.load(source)
    return spectrum(potential, **options.given(settings | parsed))


@click.command(cls=Command)
@click.argument("source", metavar="MODEL|FILE.mop")
@vibrating
@click.option("--watson/--no-watson", default=True, help="Include the Coriolis and Watson terms. On by default.")
@click.option("--csv", type=Path, metavar="FILE", help="Also write the levels as a table.")
@click.option("--html", type=Path, metavar="FILE", help="The report. By default NAME-spectrum.html, in this folder.")
@click.option("--report/--no-report", default=True, help="Write the HTML report. On by default.")
@click.option("--unit", metavar="UNIT", default="cm-1", help="The energy unit of the printed tables. By default cm-1.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, in cm-1, and nothing else.")
def spectrum(
    source: str, csv: Path | None, html: Path | None, report: bool, unit: str, as_json: bool, **settings: Any
) -> None:
    """Compute anharmonic vibrational levels and intensities.

    The source is a model from `pesmith fit`, or a force field in a MidasCpp operator file.
    """
    from pesmith import units
    from pesmith.report import spectrum_tables

    unit = units.energy_name(unit)
    page = (html or Path(f"{Path(source).stem}-spectrum.html")) if report else None
    options.require_outputs([csv, page], [source, settings["start"]])
    found = compute_spectrum(source, settings)
    if csv:
        spectrum_tables.write_csv(found, csv)
    if page:
        from pesmith.report.spectrum_report import write_spectrum_report

        write_spectrum_report(found, page)
    if as_json:
        say_json({**found.summary(), "report": page and str(page)})
    else:
        say(spectrum_tables.describe_spectrum(found, unit) + (f"\n\nReport  {page}" if page else ""))
