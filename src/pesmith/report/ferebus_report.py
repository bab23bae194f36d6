"""The page of a FEREBUS run: validation errors, and how the likelihood rose."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pesmith.ferebus import Trained
from pesmith.files import PathLike
from pesmith.report.error_plots import cumulative_error
from pesmith.report.ferebus_tables import RESULT_HEADING, result_row, shown_unit
from pesmith.report.page import write_page
from pesmith.report.plots import COLOURS, SHADE, Plot, embed, legend, log_axis, panels


def _climb(histories: Mapping[str, Sequence[float]], name: str, step: str) -> Plot:
    axes, below = panels(step, "Best log-likelihood", "Still to gain")
    gaps = [history[-1] - np.array(history) for history in histories.values()]
    log_axis(below, "y", np.concatenate(gaps))
    for (atom, history), gap, colour in zip(histories.items(), gaps, COLOURS, strict=False):
        axes.plot(history, color=colour, lw=1.6, label=atom, marker="o" if len(history) < 3 else "")
        below.plot(np.where(gap > 0, gap, np.nan), color=colour, lw=1.6)
    # A first guess can be so bad that it would flatten the rest of the curve.
    top, bottom = max(h[-1] for h in histories.values()), min(h[len(h) // 5] for h in histories.values())
    if 0 < (span := top - bottom) < (top - axes.get_ylim()[0]) / 30:
        axes.set_ylim(top - 10 * span, top + 0.5 * span)
    below.locator_params(axis="x", integer=True)
    for panel in (axes, below):
        panel.grid(color=SHADE, lw=0.6)
    if len(histories) > 1:
        legend(axes, "lower right")
    return embed(axes, f"Likelihood of {name}", ", ".join(histories))


def write_ferebus_report(path: PathLike, results: Sequence[Trained], optimiser: str, notes: Sequence[str] = ()) -> None:
    """A table of all the models, and plots of those with a validation set, a few atoms in each."""
    groups = defaultdict(list)
    for trained in results:
        if trained.errors is not None:
            groups[trained.model.system, trained.model.property, shown_unit(trained.model)].append(trained)
    sections = defaultdict(list)
    for (system, name, (factor, unit)), group in groups.items():
        for start in range(0, len(group), len(COLOURS)):
            few = {trained.model.atom: trained for trained in group[start : start + len(COLOURS)]}
            errors = {atom: factor * np.asarray(trained.errors) for atom, trained in few.items()}
            sections[system].append(cumulative_error(errors, name, unit, f"{', '.join(few)}, on the validation set"))
            if histories := {atom: trained.history for atom, trained in few.items() if trained.history}:
                step = "Iteration of the swarm" if optimiser == "pso" else "Iteration (one gradient each)"
                sections[system].append(_climb(histories, name, step))
    write_page(
        path,
        "ferebus.html",
        f"Models of {', '.join(dict.fromkeys(trained.model.system for trained in results))}",
        notes=notes,
        rows=[RESULT_HEADING, *map(result_row, results)],
        reused=any(trained.reused for trained in results),
        sections=sections,
    )
