import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from potentials import water_set

import pesmith
from pesmith.cli import program


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    data, path = water_set(80, spread=0.09), tmp_path_factory.mktemp("spectrum") / "water.pes"
    dipoles = 0.33 * (data.positions[:, 1:] - data.positions[:, :1]).sum(axis=1)
    pesmith.fit(pesmith.Dataset(data.numbers, data.positions, data.energies, data.forces, dipoles=dipoles)).save(path)
    return str(path)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, status=0):
    result = CliRunner().invoke(program, words, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_table_json_csv_and_report_agree(model):
    found = json.loads(run("spectrum", model, "--json", "--csv", "a.csv").stdout)
    assert found["single_points"] == 0
    assert found["levels"] == sorted(found["levels"])
    assert all(f[key] > 0 for f in found["fundamentals"] for key in ("harmonic", "frequency", "intensity", "weight"))
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [float(row["excitation_cm-1"]) for row in rows] == [0, *found["levels"]]
    page = Path("water-spectrum.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    for text in (page, run("spectrum", model, "--no-report").stdout):
        assert f"{found['levels'][0]:.2f}" in text


def test_an_exported_operator_gives_the_levels_without_watson_terms(model):
    run("export", model, "--to", "mop", "-o", "heavy.mop", "--isotopes", "2=D,3=D")
    direct = json.loads(run("spectrum", model, "--json", "--no-report", "--no-watson", "--isotopes", "2=D,3=D").stdout)
    again = json.loads(run("spectrum", "heavy.mop", "--json", "--states", "5").stdout)
    np.testing.assert_allclose(again["levels"], direct["levels"][:4], atol=0.05)
    assert direct["fundamentals"][-1]["harmonic"] < 3000
    Path("heavy.MOP.gz").write_bytes(gzip.compress(Path("heavy.mop").read_bytes()))
    assert run("show", "heavy.MOP.gz", "--json").stdout == run("show", "heavy.mop", "--json").stdout != ""


@pytest.mark.parametrize("words", [["--freeze", "x"], ["--isotopes", "1=D"], ["--unit", "x"], ["--csv", "no/a.csv"]])
def test_faults_in_the_input_exit_with_2(model, words):
    assert run("spectrum", model, *words, status=2).stderr.count("Error") == 1
