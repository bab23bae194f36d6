"""What every command does alike: progress, warnings, errors and the exit status."""

import json
import logging
import shutil
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from pesmith.errors import Error, InputError, PesmithWarning


class _Progress(logging.Handler):
    """One line that is rewritten in a terminal. In a log, each new kind of step, and a repeated one now and then.

    A record marked `keep` always gets a line of its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self.began = time.monotonic()
        self.last_shown, self.last_kind = 0.0, None
        self.kinds: set[object] = set()
        self.terminal = sys.stderr.isatty()

    def emit(self, record: logging.LogRecord) -> None:
        elapsed, kind = time.monotonic() - self.began, record.msg
        fresh = kind != self.last_kind and (self.terminal or (elapsed > 1.0 and kind not in self.kinds))
        if getattr(record, "keep", False):
            say(f"[{elapsed:5.0f} s] {record.getMessage()}", err=True)
            self.last_shown = elapsed
            return
        if not fresh and elapsed - self.last_shown < (0.1 if self.terminal else 5.0):
            return
        self.last_shown, self.last_kind = elapsed, kind  # type: ignore[assignment]
        self.kinds.add(kind)
        line = f"[{elapsed:5.0f} s] {record.getMessage()}"
        if self.terminal:
            line = f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}"
        click.echo(line, err=True, nl=not self.terminal)


def say(text: str, err: bool = False) -> None:
    """Print a line, after wiping the progress line from a terminal."""
    if sys.stderr.isatty():
        click.echo("\r\x1b[K", err=True, nl=False)
    click.echo(text, err=err)


def say_json(result: dict[str, Any]) -> None:
    """Print strict JSON, with null for a number that is not finite."""
    say(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None)))


@contextmanager
def _reporting() -> Iterator[None]:
    logger, progress = logging.getLogger("pesmith"), _Progress()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(progress)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", PesmithWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}", err=True)
            yield
    finally:
        logger.removeHandler(progress)
        logger.setLevel(level)


class Command(click.Command):
    """Exits with 2 for a fault in the input and 1 for a failed computation, with a message and no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _reporting():
                return super().invoke(ctx)
        except Error as error:
            say(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            say("Interrupted. Earlier files are unharmed, and a run folder keeps its finished points.", err=True)
            ctx.exit(130)
        except BrokenPipeError:  # click ends quietly, as a pipe into `head` expects
            raise
        except OSError as error:
            say(f"Error: {error.filename or 'cannot read or write'}: {error.strerror or error}.", err=True)
            ctx.exit(1)
        except MemoryError:
            say("Error: out of memory. Use fewer frames, or state what is free with --memory.", err=True)
            ctx.exit(1)
