"""A whole fit, hyperparameters included, on the six log distances of hydronium; tested on 3000 other frames.

GPyTorch fits the constant mean, as "concentrated" does. scikit-learn takes the mean of the labels, as the default does.
"""

import time
import warnings

import peers
from common import WAVENUMBER, arguments, plain_arrays, qm22, rmse, row, timed

from pesmith.estimators import GPRegressor

FITS = {
    "pesmith": lambda kernel, x, y: GPRegressor(kernel).fit(x, y),
    "pesmith, concentrated": lambda kernel, x, y: GPRegressor(kernel, likelihood="concentrated").fit(x, y),
    "scikit-learn": lambda kernel, x, y: peers.scikit_learn(kernel, x).fit(x, y),
    "GPyTorch": lambda kernel, x, y: peers.GPyTorch(kernel, x, y).fit(),
}


def measure(fit, *problem):
    began = time.process_time()
    seconds, model = timed(lambda: fit(*problem))
    return seconds, time.process_time() - began, model


def main():
    parser = arguments(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[400, 2000, 5000])
    parser.add_argument("--kernels", nargs="+", default=["rbf", "matern52"])
    parser.add_argument("--programs", nargs="+", default=list(FITS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=float("inf"), help="stop a peer after so many times our time")
    given = parser.parse_args()
    x, y = plain_arrays(qm22(given.data, seed=given.seed))
    warnings.simplefilter("ignore")
    for name in given.programs:
        FITS[name]("rbf", x[:30], y[:30])  # imports and first calls are not timed
    row("points", "kernel", "program", "seconds", "processor seconds", "test RMSE, cm-1")
    for n in given.sizes:
        for kernel in given.kernels:
            for name in given.programs:
                runs = [measure(FITS[name], kernel, x[:n], y[:n]) for _ in range(1 + 2 * (n < 1000))]
                wall, processor, model = min(runs, key=lambda run: run[1])
                if name == "pesmith":
                    peers.allowance = given.limit * processor
                stopped = " (stopped)" * ("pesmith" not in name and processor > peers.allowance)
                error = rmse(model.predict(x[-3000:]) - y[-3000:]) / WAVENUMBER
                row(n, kernel, name + stopped, wall, processor, f"{error:.2f}")


if __name__ == "__main__":
    main()
