"""Small FEREBUS runs, and the format's formulas written out plainly to check against."""

import numpy as np

from pesmith.surface.kernel_tree import Leaf

CONFIG = """
[system]
name = "DEMO"
natoms = 4
atoms = [{{name="N1", alf=[1, 2, 3]}}]
{system}
[model]
kernel = "{kernel}"
{model}
[kernels.k1]
{k1}
[kernels.k2]
type = "periodic"
active_dimensions = [6]
{rest}
"""


def config_text(kernel="k1", system="", model="", k1='type = "rbf-cyclic"', rest=""):
    return CONFIG.format(kernel=kernel, system=system, model=model, k1=k1, rest=rest)


def write_set(path, n=70, seed=0):
    """Six features of which the last is an azimuth on both sides of ±π, and two smooth properties."""
    x = np.random.default_rng(seed).uniform(-0.4, 0.4, (n, 6)) + [1.9, 1.9, 1.8, 1.9, 1.0, np.pi]  # noqa: RUF005
    iqa = -55 + 0.1 * np.sin(x[:, :5] @ [1, 0.5, 0.8, 0.3, 0.6]) + 0.05 * np.sin(x[:, 5])
    q00 = np.cos(x[:, 0] * x[:, 1])
    x[:, 5] = (x[:, 5] + np.pi) % (2 * np.pi) - np.pi
    np.savetxt(path, np.c_[x, iqa, q00], delimiter=",", header="f1,f2,f3,f4,f5,f6,iqa,q00", comments="")


def make_run(folder, **parts):
    write_set(folder / "DEMO_N1_TRAINING_SET.csv")
    (folder / "ferebus.toml").write_text(config_text(**parts))
    return folder / "ferebus.toml"


def plain_kernel(tree, a, b):
    if not isinstance(tree, Leaf):
        return (np.sum if tree.sign == "+" else np.prod)([plain_kernel(part, a, b) for part in tree.parts], axis=0)
    dims, values = np.array(tree.dims, dtype=int), np.array(tree.values)
    d = a[:, None, dims] - b[:, dims]
    if tree.type == "constant":
        return np.full(d.shape[:2], values[0])
    if tree.type == "linear":
        return (a[:, dims] / values) @ b[:, dims].T
    if tree.type == "rbf-cyclic":
        d = np.where(dims % 3 == 2, (d + np.pi) % (2 * np.pi) - np.pi, d)
    return np.exp(-((4 * np.sin(d / 2) ** 2 if tree.type == "periodic" else d**2) @ values))


def plain_mean(mean, x):
    power = {"linear": 1, "quadratic": 2}.get(mean.type)
    return mean.value + ((x - mean.origin) ** power @ mean.beta if power else np.zeros(len(x)))


def plain_prediction(model, x):
    return plain_mean(model.mean, x) + plain_kernel(model.tree, x, model.x) @ model.weights


def plain_likelihood(model, kind):
    n, r = len(model.x), model.y - plain_mean(model.mean, model.x)
    matrix = plain_kernel(model.tree, model.x, model.x) + model.nugget * np.eye(n)
    misfit, log_det = r @ np.linalg.solve(matrix, r), np.linalg.slogdet(matrix)[1]
    return -(log_det + (n * np.log(misfit / n) if kind == "concentrated" else misfit + n * np.log(2 * np.pi))) / 2
