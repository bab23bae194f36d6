"""Running single points in other processes, here or on a Dask cluster. Workers never see the store."""

import logging
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError, InputError, require_extra
from pesmith.linalg.memory import default_budget
from pesmith.linalg.processes import serve
from pesmith.linalg.threads import cores
from pesmith.sampling.level import Labels, Level, PointFailed, SetupError

log = logging.getLogger(__name__)

_LOST = "The connection to the cluster was lost. Finished points are kept: run the same command again to go on."
# Quick points travel in groups that take this long. A kill loses no more than that.
_GROUP_SECONDS = 0.05


@dataclass(frozen=True)
class Outcome:
    """`results` by level, or a `failure`. It is `unexplained` unless the level itself reported no convergence."""

    results: dict[str, Labels]
    seconds: float
    failure: str | None = None
    unexplained: bool = False


def _label(level: Level, numbers: Indices, positions: Array, forces: bool, threads: int | None) -> list[Outcome]:
    if threads:
        from threadpoolctl import threadpool_limits

        level.check(numbers, positions[0])  # loads the libraries whose threads are to be set
        threadpool_limits(threads)
    outcomes = []
    for geometry in positions:
        began = time.perf_counter()
        try:
            results = level.label(numbers, geometry, forces)
            own = results[level.key]
            if not np.isfinite(own.energy + (0.0 if own.forces is None else own.forces.sum())):
                raise PointFailed("The result is not finite.")
            outcomes.append(Outcome(results, time.perf_counter() - began))
        except SetupError:
            raise
        except Exception as error:
            known = isinstance(error, PointFailed)
            reason = str(error) if known else f"{type(error).__name__}: {error}"
            outcomes.append(Outcome({}, time.perf_counter() - began, reason[:500], not known))
    return outcomes


class Pool(Protocol):
    @property
    def capacity(self) -> int:
        """How many tasks to keep in flight."""

    def submit(self, *task: Any) -> Future[list[Outcome]]: ...
    def is_crash(self, error: BaseException) -> bool: ...
    def close(self) -> None: ...


class LocalPool:
    """Each worker is an executor of its own, so a crash is known to be that worker's and harms no other."""

    def __init__(self, workers: int | None) -> None:
        self.capacity = workers or cores()
        self._tasks: dict[Any, Future[Any]] = {}

    def _start(self) -> Any:
        from loky import ProcessPoolExecutor

        env = {f"{name}_NUM_THREADS": str(max(1, cores() // self.capacity)) for name in ("OMP", "OPENBLAS", "MKL")}
        env["PYSCF_MAX_MEMORY"] = os.environ.get("PYSCF_MAX_MEMORY", str(int(default_budget() / 1e6 / self.capacity)))
        return ProcessPoolExecutor(1, initializer=serve, initargs=(os.getpid(),), env=env)

    def submit(self, *task: Any) -> Future[list[Outcome]]:
        worker = next((worker for worker, last in self._tasks.items() if last.done()), None) or self._start()
        try:
            self._tasks[worker] = worker.submit(_label, *task, None)
        except BrokenExecutor:
            self._tasks.pop(worker)
            return self.submit(*task)
        return self._tasks[worker]

    def is_crash(self, error: BaseException) -> bool:
        return isinstance(error, BrokenExecutor)

    def close(self) -> None:
        for worker in self._tasks:
            worker.shutdown(kill_workers=True)
        self._tasks.clear()


def queue_cluster(description: str) -> Any:
    """A dask-jobqueue cluster with no jobs yet, from "slurm:cores=8,memory=16GB,queue=short" or the same for pbs."""
    import dask_jobqueue

    kind, _, rest = description.partition(":")
    pairs = (item.partition("=") for item in rest.split(",") if item)
    settings: dict[str, Any] = {k.strip(): int(v) if v.isdecimal() else v.strip() for k, _, v in pairs}
    # A job runs one point at a time on all its cores. Dask would otherwise restart a worker that uses its memory.
    fixed: dict[str, Any] = {"processes": 1, "worker_extra_args": ["--nthreads", "1", "--memory-limit", "0"]}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    make = dask_jobqueue.SLURMCluster if kind.lower() == "slurm" else dask_jobqueue.PBSCluster
    try:
        return make(**fixed | settings, scheduler_options=quiet)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot use --cluster {description} (as in {kind}:cores=8,memory=16GB): {error}") from None


def _is_news(record: logging.LogRecord) -> bool:
    """Dask logs a traceback for each connection that breaks. One plain error says the same."""
    from asyncio import CancelledError  # every worker process imports this module

    return not (record.exc_info and isinstance(record.exc_info[1], OSError | CancelledError))


class DaskPool:
    """Dask reruns the points of a worker that dies, and gives one up after it has killed several."""

    def __init__(self, cluster: str, jobs: int | None) -> None:
        require_extra("cluster", "--cluster", "distributed", "dask_jobqueue")
        if not re.fullmatch(r"(slurm|pbs)(:.*)?|(\w+://)?[^\s/]+:\d+", cluster, re.IGNORECASE):
            raise InputError(f"Cannot use --cluster {cluster}. Write tcp://HOST:PORT, slurm:SETTINGS or pbs:SETTINGS.")
        import dask
        from distributed import Client

        self._threads, self._jobs = None, jobs or 1
        with ExitStack() as stack:
            for handler in logging.getLogger("distributed").handlers:
                handler.addFilter(_is_news)
                stack.callback(handler.removeFilter, _is_news)
            target: Any = cluster
            if cluster.partition(":")[0].lower() in ("slurm", "pbs"):
                # A long calculation holds the GIL, and its worker must not be dropped for silence.
                stack.enter_context(dask.config.set({"distributed.scheduler.worker-ttl": None}))
                target = stack.enter_context(queue_cluster(cluster))
                self._threads = target._dummy_job.worker_cores
                if not shutil.which(command := target.job_cls.submit_command):
                    raise InputError(f"--cluster {cluster} needs the command {command}. Run pesmith on a login node.")
                target.adapt(minimum_jobs=0, maximum_jobs=self._jobs, wait_count=120)
            try:
                self._client = stack.enter_context(Client(target, timeout=20, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot reach the Dask scheduler at {cluster}: {error}") from None
            self._executor, self._stack = self._client.get_executor(pure=False), stack.pop_all()
        self._counted, self._slots = -np.inf, 0

    @property
    def capacity(self) -> int:
        if time.monotonic() > self._counted + 2.0:
            with self._connected():
                self._counted, self._slots = time.monotonic(), sum(self._client.nthreads().values())
            if not self._slots:
                log.info("Waiting for the cluster's workers", extra={"keep": True})
        return 2 * max(self._slots, self._jobs, 8)

    def submit(self, *task: Any) -> Future[list[Outcome]]:
        with self._connected():
            return self._executor.submit(_label, *task, self._threads)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Dask has no one class for this
            if isinstance(error, OSError) or self._client.status != "running":
                raise ComputationError(_LOST) from None
            raise

    def is_crash(self, error: BaseException) -> bool:
        from distributed import KilledWorker

        return isinstance(error, KilledWorker)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._stack.close()


def run(pool: Pool, level: Level, numbers: Indices, positions: Array, forces: bool) -> Iterator[dict[int, Outcome]]:
    """The outcomes by place in `positions`, as they arrive."""
    waiting, suspects = deque(range(len(positions))), deque[int]()
    flying: dict[Future[list[Outcome]], list[int]] = {}
    size = 1
    while waiting or suspects or flying:
        while (waiting or suspects) and len(flying) < pool.capacity:
            group = [suspects.popleft()] if suspects else [waiting.popleft() for _ in range(min(size, len(waiting)))]
            flying[pool.submit(level, numbers, positions[group], forces)] = group
        arrived: dict[int, Outcome] = {}
        stop = None
        for future in wait(flying, return_when=FIRST_COMPLETED).done:
            group, error = flying.pop(future), ComputationError(_LOST) if future.cancelled() else future.exception()
            if error is None:
                arrived.update(zip(group, future.result(), strict=True))
                slowest = max(outcome.seconds for outcome in future.result())
                size = max(1, min(2 * size, 256, int(_GROUP_SECONDS / max(slowest, 1e-6))))
            elif not pool.is_crash(error):
                stop = error
            elif len(group) > 1:
                suspects.extend(group)
            else:
                arrived[group[0]] = Outcome({}, 0.0, "The worker process crashed or was killed.", True)
        yield arrived
        if stop is not None:
            raise stop
