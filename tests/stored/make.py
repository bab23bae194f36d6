"""Stores this version's files, for every later one to open: python tests/stored/make.py"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
SMALL = {
    "gpr": {},
    "sgpr": {"inducing": 15},
    "gpmc": {"draws": 10},
    "sgpmc": {"draws": 10, "inducing": 15},
    "krr": {"candidates": 20},
    "svr": {"candidates": 6},
    "nn": {"steps": 200, "layers": 2, "width": 8},
}


def main():
    from potentials import water_grid, water_set
    from springs import spring_set

    import pesmith

    folder = TESTS / "stored" / pesmith.__version__
    folder.mkdir()  # an existing one is never made again
    water, many = water_set(20), water_set(40)
    surfaces = {name: pesmith.fit(water, method=name, forces=False, **small) for name, small in SMALL.items()}
    bonds = water.positions[:, 1:].sum(axis=1) - 2 * water.positions[:, 0]
    surfaces["forces-and-dipoles"] = pesmith.fit(replace(water, dipoles=0.33 * bonds)[:10])
    surfaces["grid"] = pesmith.fit(water_grid(6, 2)[0])
    surfaces["fragments"] = pesmith.fit(spring_set("CH4", 5))
    cheap = replace(many, energies=0.98 * many.energies, forces=None)
    surfaces["delta"] = pesmith.fit(many[:10], baseline=cheap, forces=False)
    expected = {}
    for name, surface in surfaces.items():
        surface.save(folder / f"{name}.pes")
        data = spring_set("CH4", 1, seed=7) if name == "fragments" else water_set(1, seed=7, spread=0.02)
        found = surface.predict(data.positions[0])
        expected[name] = {
            "positions": data.positions[0].tolist(),
            "truth": data.energies[0],
            **{key: getattr(found, key).tolist() for key in ("energy", "energy_std", "forces")},
        }
    (folder / "expected.json").write_text("{\n" + json.dumps(expected)[1:].replace("}, ", "},\n") + "\n")
    pesmith.compute(water[:4], "ase:calculators:Water", folder / "water.run", workers=1)
    (folder / "water.run" / "lock").unlink(missing_ok=True)


if __name__ == "__main__":
    sys.path.insert(0, str(TESTS))
    os.environ["PYTHONPATH"] = str(TESTS)
    main()
