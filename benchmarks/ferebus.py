"""`ferebus` on the FEREBUS paper's sets: likelihoods, errors, and whole commands against a Cholesky factorisation."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from common import arguments, row, timed
from scipy.linalg import lapack

KJ_PER_MOL = 2625.4996394799  # in a hartree
# The authors' log-likelihoods, and their models' validation RMSE in kJ/mol.
PUBLISHED = {
    ("water", "marginal"): (348.9146, 0.199),
    ("water", "concentrated"): (453.3619, 0.096),
    ("ammonia", "marginal"): (3002.2721, 0.115),
    ("ammonia", "concentrated"): (3655.6401, 0.128),
    ("methanol", "marginal"): (3546.6653, 0.579),
    ("methanol", "concentrated"): (4636.5229, 0.558),
    ("glycine", "marginal"): (12335.2498, 0.862),
    ("glycine", "concentrated"): (15881.4587, "-"),
}


def run(sets, config, *words):
    """The seconds, peak resident bytes of all its processes, and result of one command in a fresh folder."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        for table in sets.glob("*.csv"):
            shutil.copy(table, folder)
        Path(folder, "ferebus.toml").write_text(config)
        began, peak = time.perf_counter(), 0
        command = [Path(sys.executable).with_name("ferebus"), "--json", *words]
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        if process.returncode:
            raise SystemExit(f"ferebus failed on {sets}")
        output.seek(0)
        return seconds, peak, json.load(output)["models"]


def cholesky_seconds(n):
    """LAPACK alone, in place, on all the cores."""
    matrices = (np.asfortranarray(np.eye(n) + 0.1) for _ in range(15))
    return float(np.median([timed(lambda m=m: lapack.dpotrf(m, lower=1, overwrite_a=1, clean=0))[0] for m in matrices]))


def optima(data):
    row("set", "likelihood", "log L", "published", "RMSE (kJ/mol)", "published", "seconds")
    for (name, kind), (likelihood, rmse) in PUBLISHED.items():
        seconds, _, (model,) = run(data / "paper" / name, (data / "paper" / name / kind / "ferebus.toml").read_text())
        error = f"{model['errors']['rmse'] * KJ_PER_MOL:.4f}"
        row(name, kind, f"{model['likelihood']:.4f}", str(likelihood), error, rmse, seconds)


def glycine(data):
    sets = data / "paper" / "glycine"
    row("glycine, marginal: seconds", "Cholesky (ms)", "Cholesky times", "peak (GB)")
    for _ in range(3):
        unit = cholesky_seconds(2130)
        seconds, peak, _ = run(sets, (sets / "marginal" / "ferebus.toml").read_text())
        row(seconds, 1e3 * unit, seconds / unit, peak / 1e9)


def swarm(data):
    """The difference between two runs over the extra evaluations, as FEREBUS's own rate was measured."""
    sets = data / "paper" / "glycine"
    config, unit = (sets / "marginal" / "ferebus.toml").read_text(), cholesky_seconds(2130)
    configs = (config.replace("iterations = 10000", f"iterations = {count}") for count in (1, 5))
    (short, _, _), (long, peak, _) = (run(sets, text, "--optimiser", "pso") for text in configs)
    each = (long - short) / (4 * 64)
    row("swarm: ms an evaluation", "Cholesky (ms)", "Cholesky times", "peak (GB)")
    row(1e3 * each, 1e3 * unit, each / unit, peak / 1e9)


def water(data):
    sets = data / "examples" / "water"
    atoms = 'atoms = [{name="O1", alf=[1, 2, 3]}, {name="H2", alf=[2, 1, 3]}, {name="H3", alf=[3, 1, 2]}]'
    config = re.sub(r"(?m)^atoms = .*\n+properties = .*", atoms, (sets / "ferebus.toml").read_text())
    row("water: models", "seconds")
    for _ in range(3):
        seconds, _, models = run(sets, config)
        row(len(models), seconds)


def main():
    parts = {part.__name__: part for part in (optima, glycine, swarm, water)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    for name in given.only:
        parts[name](given.data / "ferebus")
        print()


if __name__ == "__main__":
    main()
