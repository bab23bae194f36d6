import sys
import time
from pathlib import Path

import click

from pesmith import __version__
from pesmith.cli import options
from pesmith.cli.running import Command, say, say_json
from pesmith.errors import choose

REPORT = Path("ferebus.html")

_METHODS = {
    "lbfgs": "by gradient (L-BFGS); --optimiser pso runs the config's particle swarm instead",
    "pso": "with the config's particle swarm",
}


@click.command(cls=Command)
@click.option("-c", "--config", "path", type=Path, default="ferebus.toml", metavar="FILE", show_default=True)
@click.option("-r", "--read", "only_read", is_flag=True, help="Check the config, print a summary and stop.")
@click.option("--optimiser", "--optimizer", default="lbfgs", metavar="NAME", help="lbfgs (the default) or pso.")
@click.option("--seed", type=int, default=0, help="Seeds every random choice. By default 0.")
@options.device
@click.option("--overwrite", is_flag=True, help="Train again even the models already made from the same inputs.")
@click.option("--report/--no-report", default=True, help=f"Write {REPORT} if there are validation sets. On by default.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, in the models' units, and nothing else.")
@click.version_option(__version__, "-v", "--version", message="ferebus version %(version)s (pesmith; FEREBUS 7 files)")
def ferebus(
    path: Path,
    only_read: bool,
    optimiser: str,
    seed: int,
    device: str | None,
    overwrite: bool,
    report: bool,
    as_json: bool,
) -> None:
    """Train models for FFLUX from FEREBUS 7's files.

    Reads the config and each SYSTEM_ATOM_TRAINING_SET.csv in this folder, and writes a .model file there for each
    atom and property. After an interruption, the same command goes on from the finished models.
    """
    began = time.perf_counter()
    from pesmith.ferebus import iter_train, read_config
    from pesmith.ferebus.consumers import disagreements
    from pesmith.linalg.device import on
    from pesmith.report import ferebus_tables as tables
    from pesmith.surface.assessment import statistics

    optimiser, config = choose("optimiser", optimiser, _METHODS), read_config(path)
    tell = (lambda _: None) if as_json else say
    tell(f"Maximising the {config.settings.likelihood} likelihood {_METHODS[optimiser]}.")
    if only_read:
        tell(tables.describe_config(config))
    results = []
    try:
        with on(device):
            for trained in () if only_read else iter_train(config, ".", optimiser, seed, overwrite):
                results.append(trained)
                tell(tables.describe_result(trained))
    except KeyboardInterrupt:
        say(f"Interrupted. Finished models are kept ({len(results)}); run again, without --overwrite, to go on.", True)
        sys.exit(130)
    if report := report and any(trained.errors is not None for trained in results):
        from pesmith.report.ferebus_report import write_ferebus_report

        notes = dict.fromkeys(note for trained in results for note in disagreements(trained.model))
        write_ferebus_report(REPORT, results, optimiser, list(notes))
    seconds = time.perf_counter() - began
    if as_json:
        models = [
            {
                **tables.model_facts(trained.path, trained.model),
                "reused": trained.reused,
                "errors": None if trained.errors is None else statistics(trained.errors),
            }
            for trained in results
        ]
        say_json({"optimiser": optimiser, "seconds": seconds, "models": models, "report": str(REPORT) * report or None})
    elif results:
        say(f"{len(results)} model{'s' * (len(results) > 1)} in {seconds:.1f} s." + f" Plots: {REPORT}" * report)


def main() -> None:
    """The program `ferebus`."""
    from pesmith.cli import main

    sys.argv.insert(1, "ferebus")
    main()
