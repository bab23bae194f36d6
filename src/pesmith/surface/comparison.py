"""Methods by baselines by training sizes, on one split of one data set."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError, Error, InputError, PesmithWarning, choose
from pesmith.molecule.check import check
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.duplicates import match
from pesmith.molecule.grid import find_grid
from pesmith.regression.settings import METHODS
from pesmith.surface.assessment import Assessment, require_test_data, require_test_labels
from pesmith.surface.base import Surface
from pesmith.surface.baseline import look_up, require_labels, require_same_molecule
from pesmith.surface.fitting import fit
from pesmith.surface.options import FitOptions

log = logging.getLogger(__name__)

SPLITS = ("random", "grid")
_MOST_TESTED = 2000
# A method counts as tied with the best within this factor. The quickest of those is recommended.
_TIE = 1.2


@dataclass(frozen=True)
class Row:
    """One fit. A failed one has a `failure` and no `tested`.

    `relative_rmsd` is the energy RMSE over the standard deviation of what was learned: the test energies, less
    the baseline's.
    """

    method: str
    baseline: str | None
    n_train: int
    seconds: float = np.nan
    tested: Assessment | None = None
    relative_rmsd: float = np.nan
    notes: tuple[str, ...] = ()
    failure: str | None = None

    @property
    def rmse(self) -> float:
        return self.tested.errors["energy"]["rmse"] if self.tested else np.inf

    def as_dict(self) -> dict[str, Any]:
        measured = self.tested.as_dict() if self.tested else {"errors": None}
        return {**{name: value for name, value in vars(self).items() if name != "tested"}, **measured}


@dataclass(frozen=True)
class Comparison:
    """`split` says in words how the `test` frames were chosen."""

    rows: tuple[Row, ...]
    split: str
    test: Dataset

    @property
    def largest(self) -> list[Row]:
        """The fits that worked, at the largest size at which any did."""
        worked = [row for row in self.rows if row.tested]
        return [row for row in worked if row.n_train == max(other.n_train for other in worked)]

    @property
    def recommended(self) -> Row | None:
        """The quickest of the nearly best. Times within a second and a factor of two tie, and the earlier wins."""
        tied = [row for row in self.largest if row.rmse <= _TIE * min(other.rmse for other in self.largest)]
        quick = [row for row in tied if row.seconds <= 1.0 + 2.0 * min(other.seconds for other in tied)]
        return quick[0] if quick else None

    def as_dict(self) -> dict[str, Any]:
        best = self.recommended
        return {
            "split": self.split,
            "n_test": len(self.test),
            "rows": [row.as_dict() for row in self.rows],
            "recommendation": best and {"method": best.method, "baseline": best.baseline},
        }


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a comparison. `finished` holds the fits up to then."""

    def __init__(self, finished: Comparison) -> None:
        self.finished = finished


def compare(
    data: Dataset,
    *,
    baselines: Mapping[str, Dataset | Surface] | None = None,
    methods: Sequence[str] = METHODS,
    train: Sequence[int] | int | None = None,
    test: Dataset | None = None,
    split: str = "random",
    **options: Any,
) -> Comparison:
    """Fit each of `methods`, with no baseline and with each of the named `baselines`, at each size in `train`.

    All are tested on the same frames: `test`; or a random share; or, with `split="grid"`, the interior of the grid
    of half the density. Smaller training sets are parts of larger ones. A baseline's labels must cover both sets.
    `options` are those of `fit`, and each goes to the methods that it concerns.
    """
    settings = FitOptions.of(options)
    names = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    chosen, train = (
        list(dict.fromkeys(choose("method", name, METHODS) for name in names)),
        np.ravel(() if train is None else train).tolist(),
    )
    if not chosen or settings.method or any(not isinstance(n, int) or n < 3 for n in train):
        raise InputError("compare needs a list of methods, and training sizes that are whole numbers from 3.")
    if not isinstance(baselines, Mapping | None):
        raise InputError('Give each baseline a name, as in baselines={"MP2": cheap}.')
    pool, test, description = _split(data, test, choose("split", split, SPLITS), max(train or [0]), settings)
    sizes = sorted({int(n) for n in train or [len(pool)]})
    if sizes[-1] > len(pool):
        raise InputError(f"Only {len(pool)} frames are left for training, not {sizes[-1]}. Lower --train.")
    levels: dict[str | None, Dataset | Surface | None] = {None: None}
    for name, source in (baselines or {}).items():
        try:
            require_same_molecule(data, source)
            if isinstance(source, Dataset):
                require_labels(pool[: sizes[-1]], "training", source)
                require_labels(test, "test", source)
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
        levels[name] = source

    rows: list[Row] = []
    for size, level, method in (cases := list(product(sizes, levels, chosen))):
        log.info("Fit %d of %d: %s on %d frames", len(rows) + 1, len(cases), method, size)
        row = Row(method, level, size)
        try:
            rows.append(_attempt(row, pool[:size], test, levels[level], settings.for_method(method)))
        except KeyboardInterrupt:
            raise Interrupted(Comparison((*rows, replace(row, failure="interrupted")), description, test)) from None
    return Comparison(tuple(rows), description, test)


def _split(
    data: Dataset, test: Dataset | None, split: str, most: int, options: FitOptions
) -> tuple[Dataset, Dataset, str]:
    """The shuffled frames to train on, those to test on, and how they were told apart."""
    checked = check(data, forces=options.forces is not False)
    grid = find_grid(data) if checked.duplicates or split == "grid" else None
    for note in checked.notes if grid is None else checked.grid_notes:
        warnings.warn(note, PesmithWarning, stacklevel=3)
    frames = checked.data[np.random.default_rng(options.seed).permutation(len(checked.data))]
    if test is not None:
        if split != "random":
            raise InputError("Give --test or --split grid, not both.")
        require_test_data(data, test)
        return frames[match(frames, test).index < 0], test, "given test frames"
    if split == "random":
        count = min(_MOST_TESTED, len(frames) - most if 0 < most < len(frames) else max(1, len(frames) // 5))
        return frames[count:], frames[:count], "a random split"
    if grid is None or not grid.interior().any():
        raise DataError("--split grid needs an n-mode grid with at least 8 points an axis, all in one orientation.")
    left_out = match(frames, data[grid.interior()]).index >= 0
    return frames[~left_out], frames[left_out], "the interior of the half grid, left out"


def _attempt(row: Row, data: Dataset, test: Dataset, baseline: Dataset | Surface | None, options: FitOptions) -> Row:
    # Only the labels at the training frames, so that no surface is fitted to the cheap level.
    cheap = look_up(data, baseline) if isinstance(baseline, Dataset) else baseline
    if row.method == "svr":
        options = replace(options, forces=False)
    try:
        with warnings.catch_warnings(action="ignore", category=PesmithWarning):
            surface = fit(data, baseline=cheap, **vars(options))
            if isinstance(baseline, Dataset):
                assert surface.baseline is not None
                surface = replace(surface, baseline=replace(surface.baseline, labels=look_up(test, baseline)))
            tested = surface.test(test)
    except Exception as error:  # one method's failure must not lose the others
        failure = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return replace(row, failure=failure)
    learned: Array = require_test_labels(test)
    if surface.baseline is not None:
        learned = learned - surface.baseline.evaluate(surface.arrange(test)[0], False)[0]
    row = replace(row, seconds=surface.record.seconds, tested=tested, notes=surface.record.notes)
    return replace(row, relative_rmsd=row.rmse / (float(learned.std()) or np.nan))
