"""`fit`, `test`, `predict` and `show` for a plain table of features."""

import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pesmith.cli.running import say, say_json
from pesmith.errors import InputError, PesmithWarning, name_frames

if TYPE_CHECKING:
    from pesmith.arrays import Indices
    from pesmith.tabular import Values


def refuse_molecular(options: dict[str, Any]) -> None:
    """`options` are those that only geometries and their energies can use."""
    for name in filter(options.get, options):
        raise InputError(
            f"--{name.replace('_', '-')} means nothing to a table of features, whose columns are taken as they stand. "
            "Drop it."
        )


def require_csv(output: Path | None, what: str) -> None:
    if output and output.suffix.lower() != ".csv":
        raise InputError(f"These are values of {what}, which are written as CSV. Use -o OUT.csv.")


def deliver(places: "Indices", found: "Values", output: Path | None) -> dict[str, Any]:
    """Warn of rows outside the data, and write `output`. Returns the values for JSON."""
    from pesmith.files import write_text
    from pesmith.report.value_tables import values_csv

    if found.outside.any():
        message = f"Outside the training data, and not to be trusted: {name_frames(places[found.outside])}."
        warnings.warn(message, PesmithWarning, stacklevel=1)
    if output:
        write_text(output, values_csv(places, found))
    return {name: values.tolist() for name, values in vars(found).items()}


def fit(data: tuple[str, ...], output: Path, page: Path | None, **options: Any) -> tuple[dict[str, Any], str]:
    """Save the model and its report. Returns its summary, as facts and as text."""
    from pesmith.report.value_tables import describe_fit
    from pesmith.tabular import fit_table

    model = fit_table(data, **options)
    model.save(output)
    if page:
        from pesmith.report.value_report import write_table_report

        write_table_report(model, page)
    return model.summary(), describe_fit(model)


def test(path: str, source: str, as_json: bool) -> None:
    from pesmith.report.value_tables import describe_errors
    from pesmith.tabular import load_table_model

    began, model = time.perf_counter(), load_table_model(path)
    found = model.test(model.read(source))
    if as_json:
        say_json({**model.summary(), **found.as_dict(model.target), "seconds": time.perf_counter() - began})
    else:
        say(describe_errors(found, model.target))


def predict(path: str, source: str, output: Path | None, as_json: bool) -> None:
    from pesmith.report.value_tables import describe_values
    from pesmith.tabular import load_table_model

    model = load_table_model(path)
    require_csv(output, model.target)
    rows = model.read(source, labels=False)
    found = model.predict(rows.x)
    facts = deliver(rows.places, found, output)
    if as_json:
        say_json({"target": model.target, **facts})
    elif output:
        say(f"Wrote {len(rows.x)} values of {model.target} to {output}")
    else:
        say(describe_values(rows.places, found, model.target))


def show(path: str, as_json: bool) -> None:
    from pesmith.report.value_tables import describe_model
    from pesmith.tabular import load_table_model

    model = load_table_model(path)
    say_json(model.summary()) if as_json else say(describe_model(model))
