"""Plain tables of features, from the command line."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pesmith import InputError, PesmithWarning
from pesmith.cli import program
from pesmith.formats.feature_rows import read_rows
from pesmith.report.plots import panels
from pesmith.tabular import fit_table, load_table_model


def truth(x):
    return 100 + np.sin(x[:, 0]) * np.cos(x[:, 1] / 50)


def write(name, header, *columns):
    np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")


def run(line, status=0):
    result = CliRunner().invoke(program, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


X = np.random.default_rng(0).uniform([0, 60], [2, 120], size=(80, 2))


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("scan.csv", "index,r,Energy,angle", np.arange(80), X[:, 0], truth(X), X[:, 1])


def test_fit_test_predict_and_show():
    fitted = run("fit scan.csv@:50 --json")
    assert (fitted["target"], fitted["features"], fitted["n_train"]) == ("Energy", ["r", "angle"], 50)
    assert "Model of Energy" in Path("scan.html").read_text()
    assert run("show scan.pes --json")["errors"] == fitted["errors"]
    assert "r, angle" in run("show scan.pes")

    new = np.vstack([X[50:], [9.0, 90.0]])
    write("new.dat", "angle,r", new[:, ::-1])
    found = run("predict scan.pes new.dat -o out.csv --json")
    errors = (np.array(found["values"]) - truth(new))[:-1]
    assert abs(errors).max() < 1e-3 and found["outside"] == [False] * 30 + [True]
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, 1].tolist() == found["values"]
    assert "outside the data" in run("predict scan.pes new.dat")

    tested = run("test scan.pes scan.csv@50: --json")
    assert tested["errors"]["Energy"]["max"] == pytest.approx(abs(errors).max(), abs=1e-7)
    assert tested["coverage95"] > 0.8
    assert "trained on test frames 48, 49" in run("test scan.pes scan.csv@48:")


@pytest.mark.parametrize("options", [{"method": "sgpr", "inducing": 30}, {"method": "krr"}, {"method": "svr"}], ids=str)
def test_other_methods_learn_and_survive_saving(options):
    model = fit_table("scan.csv@:60", test="scan.csv@60:", **options)
    assert abs(model.held_out.errors).mean() < 0.01
    model.save("a.pes")
    np.testing.assert_allclose(load_table_model("a.pes").predict(X).values, model.predict(X).values, rtol=1e-12)


def test_the_choice_of_columns():
    write("atom.csv", "f1,f2,q00,iqa,q10", X, truth(X) + 1, truth(X), X[:, 0])
    model = fit_table("atom.csv@:20")
    assert (model.features, model.target) == (("f1", "f2"), "iqa")
    Path("scan.gz").write_bytes(gzip.compress(Path("scan.csv").read_bytes()))
    chosen = run("fit scan.gz@:20 --target r --features Energy,angle --no-report --json")
    assert (chosen["target"], chosen["features"]) == ("r", ["Energy", "angle"])


@pytest.mark.parametrize(
    ("header", "features", "target"),
    [
        ("a,b,F1,y", "a,b,F1", "y"),
        ("F1,a,b,y", "F1,a,b", "y"),
        ("a,f1,f2,y", "a,f1,f2", "y"),
        ("f1,q00,iqa,q10", "f1", "iqa"),
        ("a (A),b,Energy (eV),time (s)", "a (A),b,time (s)", "Energy (eV)"),
    ],
)
def test_columns_are_not_mistaken(header, features, target):
    write("a.csv", header, X, X)
    rows = read_rows("a.csv")
    assert (",".join(rows.features), rows.target) == (features, target)


def test_one_distance_and_an_angle_are_no_diatomic():
    write("a.csv", "r12,theta,energy", X, truth(X))
    assert run("fit a.csv@:10 --no-report --json")["features"] == ["r12", "theta"]
    assert "--target" in run("fit a.csv --atoms H,H --energy-unit eV", status=2)


@pytest.mark.parametrize("text", ["r (A)\n0.5\n0.7\n", "r (A)\r\n0,5\r\n0,7", "name,note,r (A)\nx,y,0.5\nz,w,0.7\n"])
def test_predictions_from_a_lone_column_of_numbers(text):
    write("one.csv", "r (A),energy", X[:15, 0], np.sin(X[:15, 0]))
    Path("new.csv").write_bytes(text.encode())
    run("fit one.csv --no-report")
    assert run("predict one.pes new.csv --json")["values"] == pytest.approx(np.sin([0.5, 0.7]), abs=1e-3)


def test_poor_fits_are_explained():
    x, rows = X[:40], np.arange(40)
    for y, cause in (
        (truth(x) + 3 * (rows == 17), "values of frame 17 disagree"),
        (truth(x) + 3 * (rows % 2), "two groups, 3 apart"),
        (np.random.default_rng(1).normal(size=40), "hardly better than a constant.*--features"),
    ):
        write("a.csv", "a,b,y", x, y)
        with pytest.warns(PesmithWarning, match=cause):
            fit_table("a.csv")
    Path("a.csv").write_text("a,kind,y\n" + "".join(f"{i},{'AB'[i % 2]},{i * i}\n" for i in range(10)))
    with pytest.warns(PesmithWarning, match="columns of text: kind"):
        fit_table("a.csv")
    assert not fit_table("a.csv", features=["a"]).notes


def test_an_axis_multiplier_lies_inside_the_plot():
    (axes,) = panels("x", "y")
    axes.plot([0, 1], [-3e-6, 3e-6])
    axes.figure.draw_without_rendering()
    multiplier = axes.yaxis.get_offset_text()
    assert multiplier.get_text() and multiplier.get_window_extent().y1 < axes.figure.bbox.y1


def test_copies_of_rows_do_not_flatter_the_errors():
    with pytest.warns(PesmithWarning, match=r"copies of rows \(20\)"):
        twice = fit_table(["scan.csv@:20"] * 2)
    assert twice.summary()["errors"] == fit_table("scan.csv@:20").summary()["errors"]


def test_mistakes_are_named():
    run("fit scan.csv@:20 --no-report")
    write("short.csv", "r,Energy", X)
    Path("cut.pes").write_bytes(Path("scan.pes").read_bytes()[:500])
    Path("units.csv").write_text("a,b,c\n1,2,3 eV\n2,1,4 eV\n3,3,5 eV\n")
    Path("blank.csv").write_text("a,b,energy\n1,2,\n2,1,\n3,3,\n")
    Path("dates.csv").write_text("day,a,y\n2024-01-05,1,2\n2024-01-06,2,3\n")
    Path("heads.csv").write_text("a,b,y\nA,deg,eV\n1,2,3\n")
    Path("pair.csv").write_text("r0,b,energy\n1,2,3\n")
    Path("a.xyz").write_text("1\nan energy of H\nH 0 0 0\n" * 3)
    for line, cause in (
        ("fit dates.csv", "--features"),
        ("fit heads.csv", "row of units (A, deg, eV)"),
        ("fit pair.csv", "--target"),
        ("fit a.xyz --target energy", "are for tables"),
        ("fit blank.csv", "energy is missing"),
        ("fit units.csv", "'3 eV' in data row 1"),
        ("fit scan.csv --target energi", "Did you mean 'Energy'"),
        ("fit scan.csv --target r --features r,angle", "both the target and a feature"),
        ("fit scan.csv --atoms OHH", "do not give geometries"),
        ("fit scan.csv --target Energy --energy-unit eV", "--energy-unit means nothing"),
        ("fit scan.csv --descriptor log", "descriptor means nothing"),
        ("fit scan.csv@:2", "at least 3 distinct rows"),
        ("predict scan.pes short.csv", "Unknown column 'angle'"),
        ("predict scan.pes scan.csv -o out.xyz", "OUT.csv"),
        ("show cut.pes", "cut off or damaged"),
        ("spectrum scan.pes", "not of a molecule"),
    ):
        assert cause in run(line, status=2)
    with pytest.raises(InputError, match="values of r, angle"):
        load_table_model("scan.pes").predict([1.0, 90.0])


def test_a_stored_model_predicts_as_it_did():
    model = load_table_model(Path(__file__).with_name("table-0.1.0.pes"))
    np.testing.assert_allclose(model.predict(X[30:]).values, truth(X[30:]), atol=2e-3)
