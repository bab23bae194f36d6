"""Spectra from public data: formaldehyde from the command line, the coverage of error bars, and acetonitrile."""

import json
import os
import subprocess
import sys
import warnings
from tempfile import TemporaryDirectory

import numpy as np
from common import arguments, h2co, row, timed

import pesmith


def command(folder, *words):
    """The seconds and the JSON of one command. The folder also holds Numba's cache, so a first run compiles."""
    line = [sys.executable, "-m", "pesmith", *map(str, words), "--json"]
    environment = os.environ | {"NUMBA_CACHE_DIR": folder}
    seconds, done = timed(lambda: subprocess.run(line, cwd=folder, env=environment, capture_output=True, check=True))
    return seconds, json.loads(done.stdout)


def formaldehyde(data):
    frames = f"{data / 'h2co' / 'h2co_ccsdt_avtz_4001.npz'}@:400"
    for flags in (["--no-forces"], []):
        with TemporaryDirectory() as folder:
            fitting = command(folder, "fit", frames, "--energy-unit", "eV", "-o", "h2co.pes", *flags)[0]
            (first, found), (again, _) = (command(folder, "spectrum", "h2co.pes") for _ in range(2))
        row(f"400 frames {flags}", f"fit {fitting:.1f} s", f"spectrum {first:.1f} s, compiled {again:.1f} s")
        row("", *(f"{f['frequency']:.2f} ± {f['std']:.2f}" for f in found["fundamentals"]))


def error_bars(data):
    frames = h2co(data)

    def fundamentals(training):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pesmith.PesmithWarning)
            found = pesmith.spectrum(pesmith.fit(training, forces=False))
        return np.array([(f.frequency, f.std) for f in found.fundamentals]).T

    reference = fundamentals(frames[-1600:])[0]
    frequencies, stds = np.stack([fundamentals(frames[60 * i : 60 * (i + 1)]) for i in range(10)], axis=1)
    errors = abs(frequencies - reference)
    row("ten sets of 60 energies", f"2 std cover {(errors < 2 * stds).sum()} of {errors.size}")
    row("", f"median error {np.median(errors):.2f}", f"largest {errors.max():.1f}", f"median std {np.median(stds):.2f}")


def acetonitrile(data):
    with TemporaryDirectory() as folder:
        seconds, found = command(folder, "spectrum", data / "force-fields" / "acetonitrile.mop", "--states", 70)
    errors = abs(
        [found["zero_point"], *found["levels"]] - np.loadtxt(data / "force-fields" / "acetonitrile-levels.txt")
    )
    size = f"{found['configurations']} configurations"
    row("acetonitrile, 70 states", f"{seconds:.1f} s with compilation", size, f"largest error {errors.max():.3f} cm-1")


if __name__ == "__main__":
    folder = arguments(__doc__).parse_args().data.resolve()
    for benchmark in (formaldehyde, acetonitrile, error_bars):
        benchmark(folder)
