"""Errors and interval coverage of the default fit on public data."""

from common import WAVENUMBER, arguments, h2co, qm22, row

import pesmith


def main():
    folder = arguments(__doc__).parse_args().data
    formaldehyde = h2co(folder)
    cases = [(f"h2co, {n} energies", formaldehyde[:n], formaldehyde[-1000:], False) for n in (50, 100, 400, 1600)]
    cases.append(("h2co, 100 frames with forces", formaldehyde[:100], formaldehyde[-1000:], True))
    for seed in range(3):
        frames = qm22(folder, seed=seed)
        cases.append((f"hydronium, 2000 energies, draw {seed}", frames[:2000], frames[2000:], False))
    row("training set", "descriptor", "MAE, cm-1", "RMSE, cm-1", "95% coverage", "seconds")
    for name, training, test, forces in cases:
        surface = pesmith.fit(training, forces=forces)
        found = surface.test(test)
        mae, rmse = (found.errors["energy"][key] / WAVENUMBER for key in ("mae", "rmse"))
        row(name, surface.descriptor.name, mae, rmse, f"{found.coverage95:.1%}", surface.record.seconds)


if __name__ == "__main__":
    main()
