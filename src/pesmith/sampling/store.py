"""The run folder: every single point ever asked for, in one SQLite file with one writer."""

import json
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from pesmith import __version__
from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, InputError, PesmithWarning, unknown
from pesmith.files import PathLike
from pesmith.molecule.dataset import Dataset
from pesmith.sampling.level import Labels

FORMAT = 1
DATABASE = "points.sqlite"
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE points (
    level TEXT NOT NULL, positions BLOB NOT NULL,
    energy REAL, forces BLOB, dipole BLOB, failure TEXT, seconds REAL, is_sample INTEGER NOT NULL,
    PRIMARY KEY (level, positions)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# A later result never takes away what an earlier one gave.
_INSERT = """
INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    energy = coalesce(energy, excluded.energy), forces = coalesce(forces, excluded.forces),
    dipole = coalesce(dipole, excluded.dipole), failure = excluded.failure,
    seconds = coalesce(seconds + excluded.seconds, seconds, excluded.seconds),
    is_sample = max(is_sample, excluded.is_sample)
"""


@dataclass(frozen=True)
class Point:
    """`labels` or a `failure`; with neither it waits for a result. `seconds` is None if it took no calculation."""

    level: str
    positions: Array
    labels: Labels | None = None
    failure: str | None = None
    seconds: float | None = None


def is_run(path: PathLike) -> bool:
    return Path(path, DATABASE).is_file()


def _bytes(array: Array | None) -> bytes | None:
    return None if array is None else np.asarray(array, dtype="<f8").tobytes()


class Store:
    """The points of one molecule, keyed by level and geometry. Without a `folder` they are kept in memory.

    Giving the atomic `numbers` opens it for writing, which one process at a time may do.
    """

    def __init__(self, folder: PathLike | None, numbers: Indices | None = None) -> None:
        self.folder = None if folder is None else Path(folder)
        self._lock: Any = None
        with self._reporting():
            if self.folder is not None and numbers is not None:
                self._take(self.folder)
            elif self.folder is not None and not is_run(self.folder):
                raise InputError(f"{folder} is not a run folder: it has no {DATABASE}.")
            self._database = sqlite3.connect(self.folder / DATABASE if self.folder else ":memory:", timeout=60)
        try:
            self.numbers = self._open(numbers)
        except BaseException:
            self.close()
            raise

    def _take(self, folder: Path) -> None:
        from filelock import FileLock, Timeout

        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = FileLock(folder / "lock")
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another pesmith is writing to {folder}. Wait for it, or choose another folder."
            ) from None

    def _open(self, numbers: Indices | None) -> Indices:
        with self._reporting():
            if (version := self._database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise InputError(
                    f"{self.folder} has run format {version}; {__version__} reads up to {FORMAT}. Upgrade pesmith."
                )
            if not version and numbers is not None:
                self._database.executescript(_SCHEMA)
            known = self.fact("numbers") if version else None
        if numbers is None and known is None:
            raise DataError(f"{self.folder} holds no points yet.")
        if known is None:
            self.set_fact("numbers", known := np.asarray(numbers).tolist())
        if numbers is not None and known != numbers.tolist():
            theirs, ours = (" ".join(Dataset(z, np.empty((0, len(z), 3))).symbols) for z in (known, numbers))
            raise DataError(f"{self.folder} holds the atoms {theirs}, not {ours}. Choose another folder.")
        return np.array(known)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot use the run folder {self.folder}: {reason}. Its finished points are kept."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()
        if self._lock is not None:
            self._lock.release()

    def _query(self, sql: str, *values: Any) -> list[Any]:
        with self._reporting():
            return self._database.execute(sql, values).fetchall()

    def fact(self, name: str) -> Any:
        rows = self._query("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def set_fact(self, name: str, value: Any) -> None:
        with self._reporting(), self._database:
            self._database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def add(self, points: Iterable[Point], is_sample: bool) -> None:
        """All or nothing. Points that only served an optimisation or a Hessian are not samples."""

        def row(point: Point) -> tuple[Any, ...]:
            found = point.labels
            labels = (found.energy, _bytes(found.forces), _bytes(found.dipole)) if found else (None,) * 3
            return point.level, _bytes(point.positions), *labels, point.failure, point.seconds, is_sample

        with self._reporting(), self._database:
            self._database.executemany(_INSERT, map(row, points))

    def reserve(self, levels: list[str], positions: Array) -> None:
        """Keep these geometries' places in the order of each level. Points already there stay as they are."""
        insert = "INSERT OR IGNORE INTO points (level, positions, is_sample) VALUES (?, ?, 0)"
        self._each(insert, levels, positions)

    def release(self, levels: list[str], positions: Array) -> None:
        """Give up the places that were reserved and never filled."""
        delete = "DELETE FROM points WHERE level = ? AND positions = ? AND energy IS NULL AND failure IS NULL"
        self._each(delete, levels, positions)

    def _each(self, sql: str, levels: list[str], positions: Array) -> None:
        with self._reporting(), self._database:
            self._database.executemany(sql, ((level, _bytes(geometry)) for level in levels for geometry in positions))

    def forget(self, level: str, positions: Array) -> None:
        """Clear the labels at these geometries, and the modes and plans that may rest on them."""
        clear = "UPDATE points SET energy = NULL, forces = NULL, dipole = NULL WHERE level = ? AND positions = ?"
        with self._reporting(), self._database:
            self._database.executemany(clear, ((level, _bytes(geometry)) for geometry in positions))
            for kind in ("modes", "plan"):
                self._database.execute("DELETE FROM facts WHERE instr(name, ?) = 1", (f"{kind} {level} ",))

    def points(self, level: str, where: str = "1") -> Dataset:
        """In the order in which they were asked for, with NaN for labels that are missing."""
        rows = self._query(
            f"SELECT positions, energy, forces, dipole FROM points WHERE level = ? AND {where} ORDER BY rowid", level
        )
        positions, energies, forces, dipoles = zip(*rows, strict=True) if rows else ((),) * 4
        shape = (len(self.numbers), 3)
        try:
            return Dataset(
                self.numbers,
                _stack(positions, shape),
                np.array(energies, dtype=float),
                _stack(forces, shape) if any(forces) else None,
                dipoles=_stack(dipoles, (3,)) if any(dipoles) else None,
            )
        except (TypeError, ValueError):
            raise DataError(f"The points in {self.folder} are damaged.") from None

    def failed(self, level: str) -> Dataset:
        return self.points(level, "failure IS NOT NULL")

    def waiting(self, level: str) -> Dataset:
        return self.points(level, "failure IS NULL AND energy IS NULL")

    def finished(self, level: str) -> Dataset:
        return self.points(level, "energy IS NOT NULL")

    def spelling(self, level: str) -> str | None:
        """The key of the one level here that `level` names, in any letter case and perhaps without its charge."""
        keys = [counts["level"] for counts in self.counts()]
        near = [key for key in keys if level.lower() in (key.lower(), key.lower().split()[0])]
        return level if level in keys else near[0] if len(near) == 1 else None

    def samples(self, name: str | None = None) -> Dataset:
        """What there is to train on, by default at the level of the last command. Forces must be complete."""
        if (level := self.spelling(name) if name else self.fact("level")) is None:
            raise DataError(unknown("level", str(name), [counts["level"] for counts in self.counts()]))
        data = self.points(level, "energy IS NOT NULL AND is_sample")
        if data.forces is not None and np.isnan(data.forces).any():
            if (count := np.isfinite(data.forces[:, 0, 0]).sum()) > 1:  # the centre of a grid has them anyway
                message = f"Only {count} of the {len(data)} points at {level} have forces, so none are used."
                warnings.warn(message, PesmithWarning, stacklevel=2)
            return Dataset(data.numbers, data.positions, data.energies, dipoles=data.dipoles)
        return data

    def counts(self) -> list[dict[str, Any]]:
        """For each level. `calculations` leaves out images by symmetry and energies met on the way to another level."""
        rows = self._query(
            "SELECT level, count(energy), count(forces), count(failure), sum(energy IS NULL AND failure IS NULL),"
            " count(seconds), total(seconds) FROM points GROUP BY level ORDER BY min(rowid)"
        )
        names = ("level", "finished", "with_forces", "failed", "waiting", "calculations", "seconds")
        return [dict(zip(names, row, strict=True)) for row in rows]

    def failures(self) -> list[tuple[str, str, int]]:
        """Each level's reasons, with how many points each accounts for."""
        return self._query(
            "SELECT level, failure, count(*) FROM points WHERE failure IS NOT NULL "
            "GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 10"
        )


def _stack(blobs: Iterable[bytes | None], shape: tuple[int, ...]) -> Array:
    blank = np.full(shape, np.nan, dtype="<f8").tobytes()
    return np.frombuffer(b"".join(blob or blank for blob in blobs), dtype="<f8").reshape(-1, *shape)
