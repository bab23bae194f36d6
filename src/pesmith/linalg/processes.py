"""Spreading whole factorisations over the cores.

SciPy's LAPACK holds the GIL, so this takes processes. They are started afresh, never forked, and do not run
the user's script again. BLAS has one thread wherever a task runs, so results do not depend on the cores.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

from pesmith.errors import ComputationError
from pesmith.linalg import device
from pesmith.linalg.memory import default_budget
from pesmith.linalg.threads import cores, serial_blas

Map = Callable[[Iterable[Any]], Iterator[Any]]

_START_UP = 0.6  # seconds for a process to import NumPy and SciPy
_ROUND_TRIP = 0.01  # seconds of work below which a batch is not worth sending
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}

_function: Callable[[Any], Any]


def worth_starting(rows: int, at_once: float, batches: float = 1) -> int:
    """The processes to use for `batches` of `at_once` likelihood evaluations on `rows` observations."""
    seconds = at_once * (2e-4 + 5e-9 * rows**2 + 6e-12 * rows**3)
    if device.active() or seconds < _ROUND_TRIP or seconds * batches < 2 * _START_UP:
        return 1
    return max(1, min(cores(), int(default_budget() / (1e8 + 16 * rows**2))))


def _end_with(parent: int) -> None:
    """A killed parent cannot stop its processes, and a task may last for hours."""
    import psutil

    while psutil.pid_exists(parent):
        time.sleep(0.5)
    os._exit(1)


def _install(function: Callable[[Any], Any], parent: int) -> None:
    global _function
    _function = function
    serve(parent)


def serve(parent: int) -> None:
    """What every worker process does first."""
    os.dup2(2, 1)  # whatever it prints must not land among the results
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _call(task: Any) -> Any:
    with serial_blas():
        return _function(task)


@contextmanager
def process_map(function: Callable[[Any], Any], processes: int) -> Iterator[Map]:
    """A map of `function` over tasks, in order. `function` is sent to each process once."""
    if processes == 1:
        with serial_blas():
            yield lambda tasks: map(function, tasks)
        return
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(processes, initializer=_install, initargs=(function, os.getpid()), env=_ONE_THREAD)

    def spread(tasks: Iterable[Any]) -> Iterator[Any]:
        return (future.result() for future in [pool.submit(_call, task) for task in tasks])

    try:
        yield spread
    except BrokenExecutor:
        raise ComputationError(
            "A worker process was killed, probably for want of memory. Set OMP_NUM_THREADS=1 to use none."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)
