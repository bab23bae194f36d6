"""Spreading tiles over the cores.

BLAS would share out only a tile's matrix product, and NumPy's and SciPy's BLAS pools fight when both are
awake. So tiles run on Python threads, over BLAS held to one thread. Factorisations get the full pool.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (the controller sees only libraries that are already loaded)

from pesmith.linalg import device

Task = TypeVar("Task")
Result = TypeVar("Result")

# BLAS limits are process-wide, so only one thread at a time may change them.
_LIMITING = threading.Lock()
_LENT: ContextVar[int] = ContextVar("cores lent", default=1)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def cores() -> int:
    """The threads BLAS may use now, which follows OMP_NUM_THREADS and threadpoolctl."""
    return min((pool.num_threads for pool in _blas().lib_controllers), default=1)


@contextmanager
def serial_blas(lend: bool = False) -> Iterator[int]:
    """Hold BLAS to one thread. Yields the cores that this leaves to the caller; with `lend`, to nested calls too."""
    if not _LIMITING.acquire(blocking=False):
        yield _LENT.get()
        return
    try:
        free = cores()
        _LENT.set(free if lend else 1)
        with _blas().limit(limits=1):
            yield free
    finally:
        _LENT.set(1)
        _LIMITING.release()


def thread_map(function: Callable[[Task], Result], tasks: Sequence[Task], fewest: int = 2) -> list[Result]:
    """`function` of each task, in order. Fewer than `fewest` tasks are not worth starting threads for."""
    with nullcontext(1) if device.active() else serial_blas() as free:
        if free == 1 or len(tasks) < fewest:
            return [function(task) for task in tasks]
        with ThreadPoolExecutor(free) as pool:
            return list(pool.map(function, tasks))


def threads_for(rows: int, lend: bool = False) -> AbstractContextManager[object]:
    """The setting for work on matrices of this size. Small ones lose more than they gain from threads."""
    return serial_blas(lend) if rows < 600 and not device.active() else nullcontext()
