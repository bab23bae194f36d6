"""The command line: a thin layer, one module for each command.

Commands import what they need when they run, so that `--help` loads no NumPy.
"""

import os
from importlib import import_module
from pkgutil import iter_modules

import click

from pesmith import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="pesmith")
def program() -> None:
    """Learn a molecule's potential energy surface from quantum-chemistry calculations.

    Start with `pesmith fit data.xyz`. Results go to standard output; progress and warnings to standard error.
    """


# A module that defines a command of its own name is a command.
for module in iter_modules(__path__):
    if isinstance(command := getattr(import_module(f"{__name__}.{module.name}"), module.name, None), click.Command):
        program.add_command(command)


def main() -> None:
    # Idle BLAS threads otherwise spin, and take the cores from the threads that build the matrix.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    program(prog_name="pesmith")
