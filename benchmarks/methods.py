"""The seven methods on formaldehyde: accuracy, delta learning, outliers, and the time of a whole comparison."""

import warnings
from dataclasses import replace

import numpy as np
from common import WAVENUMBER, arguments, h2co, row, timed

import pesmith
from pesmith.regression.settings import METHODS


def report(name, surface, test, **options):
    found = surface.test(test, **options)
    mae, rmse = (found.errors["energy"][key] / WAVENUMBER for key in ("mae", "rmse"))
    chains = surface.summary().get("r_hat", "")
    row(name, mae, rmse, f"{found.coverage95:.1%}", surface.record.seconds, chains)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", default=["methods", "delta", "outliers", "compare"])
    given = parser.parse_args()
    warnings.simplefilter("ignore", pesmith.PesmithWarning)
    levels = ("ccsdt_avtz", "mp2_avtz", "B3LYP_cc-pVDZ")
    data, mp2, b3lyp = (replace(h2co(given.data, level), forces=None, dipoles=None) for level in levels)
    test = data[-1000:]
    print(f"The energies' standard deviation is {test.energies.std() / WAVENUMBER:.0f} cm-1.")
    row("fit", "MAE, cm-1", "RMSE, cm-1", "95% coverage", "seconds", "R-hat")
    if "methods" in given.parts:
        for method in METHODS:
            report(f"{method}, 400", pesmith.fit(data[:400], method=method), test)
        report("nn, 400, --trend 0", pesmith.fit(data[:400], method="nn", trend=0), test)
    if "delta" in given.parts:
        report("50", pesmith.fit(data[:50]), test)
        report("50 on MP2 labels", pesmith.fit(data[:50], baseline=mp2[:50]), test, baseline=mp2)
        report("50 on a fit to 1000 MP2", pesmith.fit(data[:50], baseline=mp2[:1000]), test)
    if "outliers" in given.parts:
        rng, shifts = np.random.default_rng(0), np.zeros(400)
        moved = np.sort(rng.choice(400, 12, replace=False))
        shifts[moved] = 500 * WAVENUMBER * rng.choice([-1, 1], 12)
        spoilt, robust = (
            replace(data[:400], energies=data.energies[:400] + shifts),
            {"method": "gpmc", "likelihood": "student-t"},
        )
        for name, options in (("default", {}), ("Student-t", robust)):
            surface = pesmith.fit(spoilt, **options)
            named = surface.summary()["outliers"]
            report(f"{name}, 12 moved: names {np.isin(named, moved).sum()} of them among {len(named)}", surface, test)
    if "compare" in given.parts:
        seconds, found = timed(lambda: pesmith.compare(data, baselines={"MP2": mp2, "B3LYP": b3lyp}, train=[200]))
        for fit in found.rows:
            row(fit.method, fit.baseline, fit.rmse / WAVENUMBER, fit.seconds)
        print(f"compare, 21 fits to 200 energies: {seconds:.0f} s")


if __name__ == "__main__":
    main()
