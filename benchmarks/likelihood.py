"""One likelihood evaluation (RBF, 2130 points, 51 features), beside a bare Cholesky factorisation and the peers."""

import numpy as np
import peers
from common import arguments, median_seconds, row, timed
from scipy.linalg import lapack

from pesmith.kernels import RBF, Features
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process


def main():
    file = arguments(__doc__).parse_args().data / "ferebus/paper/glycine/GLYCINE_C1_TRAINING_SET.csv"
    table = np.loadtxt(file, delimiter=",", skiprows=1)
    x, y = table[:, -52:-1], table[:, -1]
    ours = Objective(Process(RBF().adapt(Features.plain(x))), Observations.of_values(x, y))
    matrix = ours.process.kernel(x) + 1e-6 * np.eye(len(x))

    def factorise():
        copy = matrix.copy().T
        return timed(lambda: lapack.dpotrf(copy, lower=1, overwrite_a=1, clean=0))[0]

    cholesky = float(np.median([factorise() for _ in range(31)]))
    learn = peers.scikit_learn("rbf", x, optimizer=None).fit(x, y)
    torch = peers.GPyTorch("rbf", x, y)
    print(f"One Cholesky factorisation: {1e3 * cholesky:.1f} ms")
    row("", "value, ms", "in factorisations", "with gradient, ms", "in factorisations")
    for name, repeats, evaluate in [
        ("pesmith", 21, lambda gradient: (ours.value_and_gradient if gradient else ours.value)(ours.start)),
        ("scikit-learn", 3, lambda gradient: learn.log_marginal_likelihood(learn.kernel_.theta, gradient)),
        ("GPyTorch", 5, torch.cost),
    ]:
        value, both = (median_seconds(lambda g=g, f=evaluate: f(g), repeats) for g in (False, True))
        row(name, round(1e3 * value), value / cholesky, round(1e3 * both), both / cholesky)


if __name__ == "__main__":
    main()
