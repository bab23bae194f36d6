"""How soon the default fit reaches the force error that sGDML has after n frames, and what a call then costs.

pesmith takes ever more frames until it is at least as accurate; that last fit is timed. Each program first fits five
frames, so that neither is charged for its imports.
"""

import warnings
from argparse import Namespace

from common import arguments, row
from force_fields import MOLECULES, call_seconds, ours, rmd17, sgdml

PLAIN = Namespace(keep=None, sigma=None)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--molecules", nargs="+", default=MOLECULES, choices=MOLECULES)
    parser.add_argument("--train", nargs="+", type=int, default=[50, 200], help="sGDML's numbers of frames")
    settings = parser.parse_args()
    warnings.simplefilter("ignore")
    row("molecule", "frames", "force MAE, meV/Å", "fit, s", "sooner", "one call, ms", "faster", "(pesmith / sGDML)")
    for molecule in settings.molecules:
        training, test = (rmd17(settings.data, molecule, part) for part in ("train", "test"))
        for program in (ours, sgdml):
            program(training[:5], test[:10], PLAIN)
        n = 4
        for theirs in sorted(settings.train):
            goal, (slow, _), peer, _ = sgdml(training[:theirs], test, PLAIN)
            while (found := ours(training[:n], test, PLAIN))[0] > goal:
                n = max(n + 1, int(n * found[0] / goal))  # the error never falls faster than 1 / n for long
            error, (quick, _), calculator, _ = found
            calls = [1e3 * call_seconds(each, test) for each in (calculator, peer)]
            pairs = (n, theirs), (1e3 * error, 1e3 * goal), (quick, slow), calls
            frames, errors, times, costs = (f"{a:.3g} / {b:.3g}" for a, b in pairs)
            row(molecule, frames, errors, times, slow / quick, costs, calls[1] / calls[0])


if __name__ == "__main__":
    main()
