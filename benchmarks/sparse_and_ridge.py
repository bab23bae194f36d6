"""SGPR beside GPyTorch's, and KRR beside scikit-learn's randomised search, on hydronium's log distances."""

import resource
import time
import warnings

import numpy as np
from common import WAVENUMBER, arguments, plain_arrays, qm22, rmse, row, timed

from pesmith.estimators import KernelRidgeRegressor, SparseGPRegressor
from pesmith.regression import krr, sgpr


def sparse(x, y, test_x, test_y, limit):
    row("program", "points", "seconds", "test RMSE, cm-1")
    for n in (3000, 30_000):
        seconds, model = timed(lambda n=n: SparseGPRegressor("rbf").fit(x[:n], y[:n]))
        error = rmse(model.predict(test_x) - test_y)
        row("pesmith", n, seconds, error / WAVENUMBER)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")

    import peers

    # The peer gets our inducing points, is stopped as soon as it matches our error, and is not charged for the tests.
    problem, settings, _ = model._pose(x[:n], y[:n])
    peer = peers.GPyTorch("rbf", x[:n], y[:n], sgpr.choose_inducing(problem.data, settings)[:, 0])
    began, unpaid, errors = time.perf_counter(), [], []

    def look(_):
        seconds, predicted = timed(lambda: peer.predict(test_x))
        unpaid.append(seconds)
        errors.append(rmse(predicted - test_y))
        if errors[-1] <= 1.02 * error or time.perf_counter() - began - sum(unpaid) > limit:
            raise StopIteration

    peer.fit(callback=look)
    row("GPyTorch, its best so far", n, time.perf_counter() - began - sum(unpaid), min(errors) / WAVENUMBER)


def ridge(x, y, test_x, test_y):
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import RandomizedSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer

    row("program", "points", "seconds", "test RMSE, cm-1")
    for n in (400, 1500):
        seconds, model = timed(lambda n=n: KernelRidgeRegressor("rbf").fit(x[:n], y[:n]))
        row("pesmith", n, seconds, rmse(model.predict(test_x) - test_y) / WAVENUMBER)
        tried = np.exp(krr.search(*model._pose(x[:n], y[:n])[:2])[2][:, :-1])
        candidates = [{"scale__kw_args": [{"by": c[:-1]}], "ridge__alpha": [c[-1]]} for c in tried]
        steps = [("scale", FunctionTransformer(divide)), ("ridge", KernelRidge(kernel="rbf", gamma=0.5))]
        centre, offset = x[:n].mean(axis=0), y[:n].mean()
        for jobs in (1, 2):
            search = RandomizedSearchCV(
                Pipeline(steps), candidates, n_iter=len(tried), scoring="neg_mean_squared_error", n_jobs=jobs
            )
            seconds, _ = timed(lambda s=search, n=n, c=centre, o=offset: s.fit(x[:n] - c, y[:n] - o))
            error = rmse(search.predict(test_x - centre) + offset - test_y) / WAVENUMBER
            row(f"scikit-learn, 5-fold, {jobs} jobs", n, seconds, error)


def divide(x, by):
    return x / by


def main():
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", default=["sparse", "ridge"])
    parser.add_argument("--limit", type=float, default=300, help="the most seconds for GPyTorch")
    given = parser.parse_args()
    x, y = plain_arrays(qm22(given.data))
    warnings.simplefilter("ignore")
    if "sparse" in given.parts:
        sparse(x, y, x[30_000:], y[30_000:], given.limit)
    if "ridge" in given.parts:
        ridge(x, y, x[30_000:], y[30_000:])


if __name__ == "__main__":
    main()
