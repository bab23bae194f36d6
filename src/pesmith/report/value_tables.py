"""Models of one value from plain features, their errors and their predictions, as text."""

from pesmith.arrays import Indices
from pesmith.report.tables import figure, held_out_source, method_rows, table
from pesmith.surface.assessment import statistics
from pesmith.tabular import TableModel, ValueErrors, Values

UNIT = "as in the table"


def error_source(held_out: ValueErrors) -> str:
    return held_out_source(held_out.kind, len(held_out.errors), "point")


def error_rows(held_out: ValueErrors, name: str, unit: str = UNIT) -> list[list[str]]:
    return [["", "MAE", "RMSE", "largest", "unit"], [name, *map(figure, statistics(held_out.errors).values()), unit]]


def describe_errors(held_out: ValueErrors, name: str, unit: str = UNIT) -> str:
    text = f"Held-out errors ({error_source(held_out)})\n{table(error_rows(held_out, name, unit), '<>>><')}"
    if held_out.coverage95 is not None:
        text += f"\nThe 95% intervals cover {held_out.coverage95:.1%} of these values."
    return text


def fit_rows(model: TableModel) -> list[tuple[str, str]]:
    return [
        ("Target", model.target),
        ("Features", ", ".join(model.features)),
        ("Trained on", f"{len(model.x)} rows, in {figure(model.seconds, 2)} s"),
        *method_rows(model.summary()),
    ]


def describe_fit(model: TableModel) -> str:
    return f"{table(fit_rows(model), '<<')}\n\n{describe_errors(model.held_out, model.target)}"


def describe_model(model: TableModel) -> str:
    values = [(name, figure(value)) for name, value in model.model.hyperparameters]
    parts = [describe_fit(model), *([f"Hyperparameters\n{table(values, '<>')}"] if values else [])]
    return "\n\n".join(parts + [f"Note: {note}" for note in model.notes])


def describe_values(places: Indices, found: Values, heading: str, factor: float = 1.0) -> str:
    rows = [
        [str(place), figure(factor * value, 11), figure(factor * std, 2), "outside the data" * bool(outside)]
        for place, value, std, outside in zip(places, found.values, found.std, found.outside, strict=True)
    ]
    return table([["frame", heading, "std", ""], *rows], ">>><")


def values_csv(places: Indices, found: Values) -> str:
    rows = zip(places, found.values, found.std, found.outside, strict=True)
    return "frame,value,std,outside\n" + "".join(f"{i},{value},{std},{int(out)}\n" for i, value, std, out in rows)
