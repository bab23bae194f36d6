import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from potentials import water_grid, water_set

import pesmith
from pesmith.cli import program
from pesmith.formats.datasets import write

DATA = water_set(60)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("water.xyz", DATA)
    write("cheap.xyz", replace(DATA, energies=0.98 * DATA.energies, forces=0.98 * DATA.forces))


def run(line, status=0):
    result = CliRunner().invoke(program, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


def test_fit_then_predict_test_and_show():
    text = run("fit water.xyz@:40")
    assert "leave-one-out" in text and "meV/Å" in text and "cm-1" in text
    assert "Worst frames" in Path("water.html").read_text()
    found = run("predict water.pes water.xyz@40: --json")
    errors = np.abs(found["energy"] - DATA.energies[40:])
    assert errors.max() < 1e-3
    assert run("test water.pes water.xyz@40: --json")["errors"]["energy"]["mae"] == pytest.approx(
        errors.mean(), abs=1e-8
    )
    run("predict water.pes water.xyz@40: -o out.xyz")
    np.testing.assert_allclose(pesmith.read("out.xyz").forces, found["forces"], atol=1e-7)
    assert "length scale" in run("show water.pes")
    assert run("show water.xyz --json")["frames"] == 60


def test_json_has_the_promised_keys():
    found = run("fit water.xyz@:40 --test water.xyz@40: --no-report --json")
    assert (found["method"], found["solver"], found["n_train"], found["n_test"]) == ("gpr", "cholesky", 40, 20)
    assert found["errors"]["forces"].keys() == {"mae", "rmse", "max"}
    assert 0 <= found["coverage95"] <= 1 and found["seconds"] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.xyz", "absent.xyz"),
        ("fit water.xyz -o absent/water.pes", "Cannot write"),
        ("fit water.xyz -o water.xyz", "overwrite"),
        ("fit water.xyz --gradients", "--gradients"),
        ("fit water.xyz --kernel rbf+*", "^"),
        ("predict water.xyz water.xyz", "not a pesmith model"),
        ("compare water.xyz --train 5,x", "whole numbers"),
        ("compare water.xyz --train 500", "Lower --train"),
        ("compare water.xyz --split grid", "n-mode grid"),
        ("compare water.xyz --baseline cheap.xyz@:5", "cheap.xyz@:5: The baseline has no energy"),
    ],
)
def test_faults_in_the_input_exit_with_2_and_write_nothing(line, message):
    assert message in run(line, 2)
    assert sorted(path.name for path in Path().iterdir()) == ["cheap.xyz", "water.xyz"]


def test_a_correction_asks_for_its_baseline():
    run("fit water.xyz@:40 --baseline cheap.xyz")
    assert "--baseline" in run("predict water.pes water.xyz@40:", 2)
    found = run("predict water.pes water.xyz@40: --baseline cheap.xyz --json")
    np.testing.assert_allclose(found["energy"], DATA.energies[40:], atol=1e-4, rtol=0)


def test_compare_survives_a_failure_and_keeps_names_as_text(monkeypatch):
    monkeypatch.setattr("pesmith.regression.krr.train", lambda *_: 1 / 0)
    Path("cheap.xyz").rename("=<b>.xyz")
    found = run("compare water.xyz --baseline =<b>.xyz --methods gpr,krr,sgpr --train 15,30 --no-forces --json")
    assert len(found["rows"]) == 12
    assert {row["method"] for row in found["rows"] if row["failure"]} == {"krr"}
    assert found["recommendation"]["baseline"] == "=<b>.xyz"
    rows = list(csv.DictReader(Path("water-compare.csv").read_text().splitlines()))
    assert {row["baseline"] for row in rows} == {"", "'=<b>.xyz"}
    assert float(rows[0]["energy_rmse_eV"]) == found["rows"][0]["errors"]["energy"]["rmse"]
    page = Path("water-compare.html").read_text()
    assert "<b>" not in page and "Learning curves" in page


def test_an_interrupted_comparison_keeps_its_finished_fits(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pesmith.regression.krr.train", interrupt)
    assert "Use gpr" in run("compare water.xyz --methods gpr,krr,svr", 130)
    assert Path("water-compare.csv").read_text().count("\n") == 3


def test_compare_leaves_out_the_interior_grid_and_ends_with_advice():
    write("grid.xyz", water_grid(8, 2)[0])
    text = run("compare grid.xyz --split grid --methods gpr --optimiser basinhopping+adam")
    assert "on 18 frames" in text and " 199 " in text
    assert text.splitlines()[-1].startswith("Use gpr")


def test_help_loads_no_numpy():
    script = "import sys; import pesmith.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
