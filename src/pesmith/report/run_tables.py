"""What a run folder holds. It may be read while another process fills it."""

from typing import Any

from pesmith.files import PathLike
from pesmith.report.tables import figure, molecule_row, table
from pesmith.sampling.store import Store


def inspect_run(folder: PathLike) -> dict[str, Any]:
    """The first counts are those of the last command's level."""
    with Store(folder) as store:
        levels, level, atoms = store.counts(), store.fact("level"), store.points("", "0")
        own = next((counts for counts in levels if counts["level"] == level), {})
        return {
            "formula": atoms.formula,
            "atoms": atoms.symbols,
            "level": level,
            "points": sum(own.get(name, 0) for name in ("finished", "failed", "waiting")),
            **{name: own.get(name, 0) for name in ("finished", "failed", "waiting")},
            "levels": levels,
            "failures": [dict(zip(("level", "reason", "points"), row, strict=True)) for row in store.failures()],
            "models": store.fact("models") or {},
        }


def describe_run(facts: dict[str, Any]) -> str:
    rows = [molecule_row(facts), ("Level", str(facts["level"]))]
    names = ["level", "finished", "with_forces", "failed", "waiting", "calculations"]
    counts = [[*(str(level[name]) for name in names), figure(level["seconds"])] for level in facts["levels"]]
    parts = [
        table(rows + [("Model", f"{name} at {level}") for level, name in facts["models"].items()], "<<"),
        table([[*(name.replace("_", " ") for name in names), "seconds"], *counts], "<>>>>>>"),
    ]
    return "\n\n".join(parts + [f"{f['points']} failed at {f['level']}: {f['reason']}" for f in facts["failures"]])
