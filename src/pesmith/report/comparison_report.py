"""A comparison of methods as text, as CSV and as an HTML page."""

import csv
import io
from collections.abc import Callable

import numpy as np

from pesmith import units
from pesmith.files import PathLike, write_text
from pesmith.report.tables import Units, figure, table
from pesmith.surface.comparison import Comparison, Row


def _rows(comparison: Comparison, chosen: Units) -> list[list[str]]:
    name, first = chosen.small[-1], chosen.small[0]
    forces = comparison.test.forces is not None
    heading = ["method", "baseline", "frames", f"RMSD ({name})", "relative", f"MAE ({name})", f"largest ({name})"]
    lines = [[*heading, *[f"force MAE ({first}/Å)"] * forces, "95% cover", "seconds"]]
    for row in comparison.rows:
        cells = ["failed"]
        if row.tested:
            errors = row.tested.errors
            mae, rmse, most = (figure(e / units.energy(name)) for e in errors["energy"].values())
            force = figure(errors["forces"]["mae"] / units.energy(first)) if "forces" in errors else ""
            cover = f"{row.tested.coverage95 or 0:.0%}"
            cells = [rmse, f"{row.relative_rmsd:.1e}", mae, most, *[force] * forces, cover, figure(row.seconds, 2)]
        line = [row.method, row.baseline or "none", str(row.n_train), *cells]
        lines.append(line + [""] * (len(lines[0]) - len(line)))
    return lines


def _label(row: Row) -> str:
    return row.method + (f" on the baseline {row.baseline}" if row.baseline else " with no baseline")


def _remarks(comparison: Comparison) -> list[str]:
    remarks: dict[str, Row] = {}
    for row in comparison.rows:
        for text in [f"failed: {row.failure}"] if row.failure else row.notes:
            remarks.setdefault(text, row)
    return [f"{_label(row)}, {row.n_train} frames: {text}" for text, row in remarks.items()]


def recommendation(comparison: Comparison, chosen: Units) -> str:
    if (best := comparison.recommended) is None:
        return "No fit succeeded."
    name = chosen.small[-1]
    text = f"Use {_label(best)}: RMSD {figure(best.rmse / units.energy(name))} {name} from {best.n_train} frames."
    if (least := min(comparison.largest, key=lambda row: row.rmse)) is not best:
        text += f" {_label(least)} has {1 - least.rmse / best.rmse:.0%} less error, too little to tell them apart."
    plain = [row.rmse for row in comparison.largest if row.baseline is None]
    if best.baseline and plain:
        text += f" The best fit with no baseline has {figure(min(plain) / best.rmse, 2)} times the error."
    return text


def describe_comparison(comparison: Comparison, chosen: Units) -> str:
    rows = _rows(comparison, chosen)
    heading = f"Energy errors on {len(comparison.test)} frames of {comparison.test.formula} ({comparison.split})"
    return "\n\n".join([heading, table(rows, "<<" + ">" * (len(rows[0]) - 2)), *_remarks(comparison)])


def write_csv(comparison: Comparison, path: PathLike) -> None:
    """One line for each fit, in eV and Å."""
    kinds = [(kind, key) for kind in ("energy", "forces") for key in ("mae", "rmse", "max")]
    stream = io.StringIO()
    writer = csv.writer(stream)
    names = [f"{kind}_{key}_{'eV' if kind == 'energy' else 'eV_per_A'}" for kind, key in kinds]
    writer.writerow(["method", "baseline", "n_train", "seconds", *names, "relative_rmsd", "coverage95", "failure"])
    for row in comparison.rows:
        numbers: list[float | None] = [None] * (len(kinds) + 3)
        if row.tested:
            errors = [row.tested.errors.get(kind, {}).get(key) for kind, key in kinds]
            numbers = [row.seconds, *errors, row.relative_rmsd, row.tested.coverage95]
        writer.writerow([row.method, _as_text(row.baseline), row.n_train, *numbers, _as_text(row.failure)])
    write_text(path, stream.getvalue())


def _as_text(cell: str | None) -> str | None:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell and (cell[0].isspace() or cell[0] in "=+-@") else cell


def write_comparison(comparison: Comparison, path: PathLike, unit: str | None = None) -> None:
    """Write one self-contained HTML page."""
    from pesmith.report import comparison_plots as plots
    from pesmith.report.page import write_page

    chosen, worked = Units.of(unit), [row for row in comparison.rows if row.tested]
    name = chosen.small[-1]
    rmsd: Callable[[Row], float] = lambda row: row.rmse / units.energy(name)  # noqa: E731
    groups = {
        base: [row for row in worked if row.baseline == base] for base in dict.fromkeys(r.baseline for r in worked)
    }
    largest, several = comparison.largest, len({row.n_train for row in worked}) > 1
    relative = [row for row in largest if np.isfinite(row.relative_rmsd)]
    overview = [plots.by_method(largest, rmsd, "RMSD", name)] if largest else []
    overview += [plots.by_method(relative, lambda row: row.relative_rmsd, "Relative RMSD", "")] if relative else []
    overview += [plots.by_method(largest, lambda row: row.seconds, "Training time", "s")] if largest else []
    write_page(
        path,
        "comparison.html",
        f"Learning methods compared on {comparison.test.formula}",
        notes=_remarks(comparison),
        recommendation=recommendation(comparison, chosen),
        split=f"{len(comparison.test)} frames: {comparison.split}",
        rows=_rows(comparison, chosen),
        overview=overview,
        scatter=[
            plots.scatter([r for r in largest if r.baseline == b], name)
            for b in dict.fromkeys(r.baseline for r in largest)
        ],
        curves=[plots.by_size(rows, rmsd, "RMSD", name) for rows in groups.values() if several],
        times=[
            plots.by_size(rows, lambda row: row.seconds, "Training time", "s") for rows in groups.values() if several
        ],
    )
