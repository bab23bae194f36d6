import warnings
from pathlib import Path
from typing import Any

import click

from pesmith.cli import atom_models, options, table_models
from pesmith.cli.running import Command, say, say_json
from pesmith.errors import PesmithWarning


@click.command(cls=Command)
@click.argument("model")
@click.argument("geometries")
@click.option("-o", "--output", type=Path, metavar="OUT.xyz", help="Write extended XYZ, with forces, in eV and Å.")
@options.device
@options.baseline
@options.reading
@options.printing
def predict(
    model: str,
    geometries: str,
    device: str | None,
    baseline: str | None,
    output: Path | None,
    unit: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Predict energies, their error bars and forces.

    A model of a table takes another table in the place of GEOMETRIES, and writes CSV.
    """
    import pesmith
    from pesmith.formats.datasets import write
    from pesmith.formats.models import holds_table_model
    from pesmith.linalg.device import on
    from pesmith.report import tables

    units = tables.Units.of(unit)
    options.require_outputs([output], [model, geometries, baseline])
    if holds_table_model(model):
        table_models.refuse_molecular({"baseline": baseline, "unit": unit, **reading})
        with on(device):
            table_models.predict(model, geometries, output, as_json)
        return
    if baseline is None and atom_models.takes(model, geometries):
        with on(device):
            atom_models.predict(model, geometries, output, unit, as_json, reading)
        return
    surface, data = pesmith.load(model), pesmith.read(geometries, labels=False, **reading)
    found = surface.predict(
        data,
        forces=as_json or output is not None,
        device=device,
        baseline=options.open_baseline(baseline, reading, data.numbers, geometries),
    )
    if found.outside.any():
        where = data.name(found.outside)
        warnings.warn(f"Outside the training data, and not to be trusted: {where}.", PesmithWarning, stacklevel=1)
    if output:
        labelled = pesmith.Dataset(data.numbers, data.positions, found.energy, found.forces)
        write(output, labelled, energy_std=found.energy_std, outside=found.outside)
    if as_json:
        say_json({name: None if values is None else values.tolist() for name, values in vars(found).items()})
    elif output:
        say(f"Wrote {len(data)} frame{'s' * (len(data) > 1)} to {output}")
    else:
        say(tables.describe_prediction(data, found, units))
