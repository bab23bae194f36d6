"""The study of Schmitz, Godtliebsen and Christiansen (2019), at levels that a small machine can afford.

Each molecule gets a g8 grid; the interior of g4 is left out for testing. All 15 are done at GFN2-xTB, and three
triatomics also at CCSD(T), with HF and MP2 as baselines. Run folders are kept, so the script resumes.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import WAVENUMBER, row
from molecules import ALL, geometry

import pesmith
from pesmith.regression.settings import METHODS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--xtb", nargs="*", default=ALL)
    parser.add_argument("--cc", nargs="*", default=["H2O", "H2S", "F2O"])
    parser.add_argument("--basis", default="cc-pvdz")
    parser.add_argument("--coupling", type=int, default=3)
    parser.add_argument("--train", type=int, default=200, help="the most training frames")
    parser.add_argument("--methods", nargs="+", default=METHODS)
    given = parser.parse_args()
    warnings.simplefilter("ignore", pesmith.PesmithWarning)
    cases = [(name, "xtb", "xtb") for name in given.xtb] + [(name, "cc", f"ccsd(t)/{given.basis}") for name in given.cc]
    results = defaultdict(list)
    row("molecule", "level", "baseline", "frames", *(f"{method}, RMSD cm-1" for method in given.methods))
    for name, kind, level in cases:
        folder, guide = given.folder / f"{name}-{kind}", level.replace("ccsd(t)", "mp2")
        try:
            data = pesmith.sample(
                geometry(name), level, folder, grid="g8", coupling=given.coupling, modes_from=guide
            ).data
        except pesmith.Error as error:
            row(name, level, f"refused: {error}")
            continue
        cheap = {low: pesmith.read(f"{folder}#{low}/{given.basis}") for low in ("hf", "mp2") if kind == "cc"}
        found = pesmith.compare(data, baselines=cheap, methods=given.methods, split="grid", train=given.train)
        for baseline in (None, *cheap):
            fits = [fit for fit in found.rows if fit.baseline == baseline]
            row(name, level, baseline, fits[0].n_train, *(fit.rmse / WAVENUMBER for fit in fits))
            for fit in fits:
                results[kind, baseline, fit.method].append((fit.rmse / WAVENUMBER, fit.relative_rmsd, fit.seconds))
    row("medians", "baseline", "method", "RMSD, cm-1", "relative RMSD", "seconds")
    for key, values in results.items():
        row(*key, *np.nanmedian(values, axis=0).tolist())


if __name__ == "__main__":
    main()
