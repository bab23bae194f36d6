"""The report on a model of a plain table."""

import numpy as np

from pesmith.files import PathLike
from pesmith.report import error_plots, value_tables
from pesmith.report.page import write_page
from pesmith.report.tables import figure
from pesmith.tabular import TableModel


def write_table_report(model: TableModel, path: PathLike) -> None:
    held, known = model.held_out, np.isfinite(model.held_out.std)
    # The column's own name stays out of the plots, where dollar signs would make it a formula.
    name, unit = "value", "table's unit"
    plots = [
        error_plots.parity(held.labels, held.errors, name, unit),
        error_plots.residuals(held.labels, held.errors, name, unit, unit),
        error_plots.cumulative_error({name: held.errors}, name, unit),
        *([error_plots.calibration(held.errors[known], held.std[known])] if known.any() else []),
    ]
    write_page(
        path,
        "table.html",
        f"Model of {model.target}",
        notes=model.notes,
        facts=value_tables.fit_rows(model),
        errors=value_tables.error_rows(held, model.target),
        source=value_tables.error_source(held),
        plots=plots,
        hyperparameters=[(label, figure(value)) for label, value in model.model.hyperparameters],
    )
