import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase import units
from click.testing import CliRunner
from ferebus_cases import make_run, plain_prediction, write_set

from pesmith import InputError
from pesmith.cli import atom_models, program
from pesmith.ferebus import read_model, read_table

VALIDATION = "DEMO_N1_VALIDATION_SET.csv"


def run(*words):
    return CliRunner().invoke(program, list(map(str, words)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path, rest='[notes]\nmethod = "<b>"\n[optimiser.pso]\nswarm_size = 5\niterations = 5')
    write_set(tmp_path / VALIDATION, seed=1)
    return tmp_path


def validation_errors(name):
    table = read_table(VALIDATION)
    return plain_prediction(read_model(f"DEMO_{name}_N1.model"), table.x) - table.column(name)


@pytest.mark.parametrize(("words", "said"), [([], "by gradient"), (["--optimiser", "pso"], "with the config's")])
def test_a_run_names_its_method_first_and_reports_errors(words, said):
    first, energy, _, last = run("ferebus", *words).stdout.splitlines()
    assert f"marginal likelihood {said}" in first and "ferebus.html" in last
    rmse = float(energy.split("RMSE ")[1].split(",")[0])
    assert rmse == pytest.approx(2625.5 * np.sqrt(np.mean(validation_errors("iqa") ** 2)), rel=0.01)
    assert Path("ferebus.html").read_text().count("<img") == 4
    assert run("ferebus", *words).stdout.count("already trained") == 2


def test_read_opens_no_csv(folder):
    Path("DEMO_N1_TRAINING_SET.csv").unlink()
    Path("ferebus.toml").rename("other.toml")
    result = run("ferebus", "-r", "-c", "other.toml")
    assert result.exit_code == 0 and "N1 (ALF 1 2 3)" in result.stdout
    for words, named in [([], "ferebus.toml"), (["--config=other.toml"], "DEMO_N1_TRAINING_SET.csv"), (["-x"], "-x")]:
        result = run("ferebus", *words)
        assert result.exit_code == 2 and named in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_the_program_can_be_interrupted_and_go_on(folder):
    make_run(folder, rest="[optimiser.pso]\nswarm_size = 20\niterations = 100")
    command = [Path(sys.executable).with_name("ferebus"), "--optimiser", "pso", "--no-report"]
    serial = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its child
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=serial) as process:
        next(line for line in process.stdout if line.startswith("DEMO_iqa"))
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate()[1] and process.returncode == 130
    models = json.loads(run("ferebus", *command[1:], "--json").stdout)["models"]
    assert [model["reused"] for model in models] == [True, False]


def test_show_takes_a_model_or_a_folder():
    run("ferebus", "--no-report")
    assert "q00 (e) of atom N1" in run("show", "DEMO_q00_N1.model").stdout
    assert "no iqa model for atoms 2, 3, 4" in run("show", ".").stdout
    assert [model["property"] for model in json.loads(run("show", ".", "--json").stdout)["models"]] == ["iqa", "q00"]


def test_show_lists_local_frames():
    Path("w.xyz").write_text("3\n\nH 1 0 0\nO 0 0 0\nH 0 1 0\n")
    atoms = json.loads(run("show", "w.xyz", "--alf", "priority", "--json").stdout)["atoms"]
    assert atoms["H3"]["alf"] == [3, 2, 1] and atoms["O2"]["features"][0][2] == pytest.approx(np.pi / 2)
    assert "3 1 2" in run("show", "w.xyz", "--alf", "sequence").stdout


def test_one_model_on_a_table_of_features(capsys):
    run("ferebus", "--no-report")
    assert atom_models.takes("DEMO_iqa_N1.model", VALIDATION) and atom_models.takes("DEMO_q00_N1.model", "a.xyz")
    assert not atom_models.takes("DEMO_iqa_N1.model", "a.xyz") and not atom_models.takes(".", "a.xyz")
    atom_models.test("DEMO_iqa_N1.model", VALIDATION, None, True)
    largest = json.loads(capsys.readouterr().out)["errors"]["energy"]["max"]
    assert largest == pytest.approx(np.abs(validation_errors("iqa")).max() * units.Hartree, rel=1e-3)
    atom_models.predict("DEMO_q00_N1.model", VALIDATION, Path("out.csv"), None, False, {})
    found = np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_allclose(found, validation_errors("q00") + read_table(VALIDATION).column("q00"), atol=1e-7)
    with pytest.raises(InputError, match="features of H2"):
        atom_models.test("DEMO_iqa_N1.model", str(Path(VALIDATION).rename("DEMO_H2_VALIDATION_SET.csv")), None, False)


def test_predict_and_test_take_a_folder(public_data):
    models, xyz = public_data / "ferebus" / "ichor" / "ammonia", public_data / "ferebus" / "xyz" / "ammonia.xyz"
    assert run("predict", models, xyz, "-o", "out.xyz").exit_code == 0
    found = json.loads(run("test", models, "out.xyz", "--json").stdout)
    assert found["method"] == "ferebus" and found["errors"]["forces"]["max"] < 1e-5
