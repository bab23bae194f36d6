import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pesmith.cli import options, runs
from pesmith.cli.running import Command, say, say_json
from pesmith.errors import InputError

if TYPE_CHECKING:
    from pesmith.vibration.result import Spectrum

vibrating = options.together(
    click.option("--states", type=int, metavar="N", help="Converge the lowest N. By default, the fundamentals."),
    click.option("--tolerance", type=float, metavar="CM-1", help="How far the levels may be off. By default 1."),
    click.option("--coupling", type=int, metavar="N", help="The most modes in one term. By default, as needed."),
    click.option("--freeze", metavar="1,2", multiple=True, help="Modes to hold still, by rising frequency from 1."),
    click.option("--isotopes", metavar="3=D,1=13C", multiple=True, help="Atoms, counted from 1, and their isotopes."),
    click.option(
        "--start", metavar="GEOMETRY", help="Where to seek the minimum. By default the lowest training frame."
    ),
)


def compute_spectrum(source: str, settings: dict[str, Any], learning: dict[str, Any] | None = None) -> "Spectrum":
    """From the values of the `vibrating` options. `learning` holds the level and the other options for a geometry."""
    import pesmith
    from pesmith.formats.mop import read_mop
    from pesmith.formats.sources import is_operator_file

    frozen = " ".join(settings["freeze"]).replace(",", " ").split()
    if not all(re.fullmatch(r"[0-9]{1,4}", mode) for mode in frozen):
        raise InputError("--freeze takes mode numbers, as in --freeze 1,2.")
    parsed = {
        "freeze": [int(mode) for mode in frozen],
        "isotopes": ",".join(settings["isotopes"]) or None,
        "start": pesmith.read(settings["start"], labels=False) if settings["start"] else None,
    }
    if learning:
        if parsed["start"]:
            raise InputError("With --level, the search starts from GEOMETRY. Drop --start.")
        geometry = pesmith.read(source, labels=False, length_unit=learning.pop("length_unit", None))
        with runs.handing_over(learning["folder"]):
            return pesmith.spectrum(geometry, **options.given(settings | parsed), **learning)
    if source.lower().endswith(".xyz"):
        raise InputError(f"For a geometry, give a --level. For data, run `pesmith fit {source}` first.")
    potential = read_mop(source) if is_operator_file(source) else pesmith.load(source)
    return pesmith.spectrum(potential, **options.given(settings | parsed))


@click.command(cls=Command)
@click.argument("source", metavar="MODEL|RUN|FILE.mop|GEOMETRY")
@click.option("--level", metavar="LEVEL", help=f"Learn the surface round GEOMETRY at this level. {runs.LEVELS}")
@click.option("--baseline", metavar="LEVEL", help="With --level: a cheaper level, to be learned first.")
@click.option("--budget", type=int, metavar="N", help="With --level: the most calculations. By default 3000.")
@click.option("--seed", type=int, help="With --level: seeds every random choice. By default 0.")
@click.option("--length-unit", metavar="UNIT", help="With --level: angstrom (the default) or bohr.")
@runs.folder
@runs.calculating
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

    The source is a model from `pesmith fit`, a run folder, or a force field in a MidasCpp operator file. With
    --level it is a geometry, and calculations are made until the error bars are under the tolerance.
    """
    from pesmith import units
    from pesmith.report import spectrum_tables

    unit = units.energy_name(unit)
    page = (html or Path(f"{options.stem(source)}-spectrum.html")) if report else None
    options.require_outputs([csv, page], [source, settings["start"]])
    learning = options.given(
        {name: settings.pop(name) for name in ("level", "baseline", "budget", "seed", "length_unit")}
    )
    learning |= runs.take_calculating(settings) | options.given({"folder": settings.pop("output")})
    if "level" in learning:
        learning.setdefault("folder", runs.default_folder(source))
    elif learning:
        name = next(iter(learning)).replace("folder", "output").replace("_", "-")
        raise InputError(f"--{name} goes with a geometry and --level.")
    found = compute_spectrum(source, settings, learning)
    if csv:
        spectrum_tables.write_csv(found, csv)
    if page:
        from pesmith.report.spectrum_report import write_spectrum_report

        write_spectrum_report(found, page)
    if as_json:
        say_json({**found.summary(), "report": page and str(page)})
    else:
        say(spectrum_tables.describe_spectrum(found, unit) + (f"\n\nReport  {page}" if page else ""))
        if model := getattr(found, "model", None):
            say(f"Model   {model}")
