"""Whole commands: start-up, the README's example, and peak memory at 10,000 points."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import arguments, qm22, row, timed

from pesmith.formats.datasets import write

EXAMPLE = Path(__file__).parents[1] / "examples" / "formaldehyde.xyz"


def run(folder, *words):
    """Seconds and peak resident bytes of one command."""
    command = [Path(sys.executable).with_name("pesmith"), *words]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    seconds, (_, status, usage) = timed(lambda: os.wait4(subprocess.Popen(command, cwd=folder, **quiet).pid, 0))
    if status:
        raise SystemExit(f"{command} failed")
    return seconds, 1024 * usage.ru_maxrss


def main():
    frames = qm22(arguments(__doc__).parse_args().data)[:10_000]
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "hydronium.xyz"), frames)
        row("command", "seconds")
        for words in (["--help"], ["fit", EXAMPLE], ["predict", "formaldehyde.pes", f"{EXAMPLE}@0"]):
            row(words[0], min(run(folder, *words)[0] for _ in range(3)))
        seconds, peak = run(folder, "fit", "hydronium.xyz")
        print(f"fit, 10,000 energies: {seconds:.1f} s; peak {peak / 1e9:.2f} GB = {peak / 8e8:.2f} kernel matrices")


if __name__ == "__main__":
    main()
