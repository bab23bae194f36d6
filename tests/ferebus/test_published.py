"""Against FEREBUS's and ichor's own results."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

import pesmith
from pesmith.ferebus import choose_frames, features, read_config, read_model, train

pytestmark = pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")


@pytest.fixture
def data(public_data):
    return public_data / "ferebus"


def reference(data, name):
    return list(csv.DictReader((data / "reference" / f"{name}.csv").read_text().splitlines()))


def numbers(text):
    return np.array(text.split(), dtype=float)


def copy_sets(config, folder):
    for table in list(config.parent.glob("*.csv")) or config.parent.parent.glob("*.csv"):
        shutil.copyfile(table, folder / table.name)


def test_predictions(data):
    rows = reference(data, "predictions")
    models = {name: read_model(data / name) for name in {row["model"] for row in rows}}
    found = [models[row["model"]].predict(numbers(row["features"])[None])[0] for row in rows]
    np.testing.assert_allclose(found, [float(row["prediction_Ha"]) for row in rows], rtol=0, atol=1e-8)


def test_likelihoods_of_a_pinned_swarm(data, tmp_path):
    for row in reference(data, "likelihood_fixed"):
        path = (data / row["training_set"]).parent / row["likelihood_type"] / "ferebus.toml"
        copy_sets(path, tmp_path)
        config = read_config(path)
        settings = replace(config.settings, search=(2, 2), swarm=replace(config.settings.swarm, size=2, iterations=1))
        model = train(replace(config, settings=settings), tmp_path, "pso")[0].model
        np.testing.assert_allclose(model.tree.values, float(row["theta_all_dims"]), rtol=1e-14)
        assert model.likelihood == pytest.approx(float(row["ferebus"]), abs=1e-7)
        assert model.mean.value == pytest.approx(float(row["mean"]), abs=1e-8)


def test_frames_and_features(data):
    rows = reference(data, "alf_features")
    files = {name: pesmith.read(data / name, labels=False) for name in {row["xyz"] for row in rows}}
    for row in rows:
        molecule = files[row["xyz"]]
        positions, frame = molecule.positions[int(row["frame"])], tuple(int(i) - 1 for i in row["alf"].split())
        assert choose_frames(molecule.numbers, positions, row["rule"])[frame[0]] == frame
        np.testing.assert_allclose(features(positions[None], frame)[0], numbers(row["features"]), rtol=0, atol=1e-12)


@pytest.mark.parametrize("likelihood", ["marginal", "concentrated"])
@pytest.mark.parametrize("name", ["water", "ammonia", "methanol"])
def test_the_published_optimum_is_reached(data, tmp_path, name, likelihood):
    (row,) = (row for row in reference(data, "models") if row["model"].startswith(f"paper/{name}/{likelihood}"))
    config = data / "paper" / name / likelihood / "ferebus.toml"
    copy_sets(config, tmp_path)
    (trained,) = train(config, tmp_path)
    assert trained.model.likelihood > float(row["likelihood_in_file"]) - 0.01
    assert 2625.5 * np.sqrt(np.mean(trained.errors**2)) < float(row["validation_rmse_kJmol"]) + 0.005


def test_the_swarm_reaches_it_too(data, tmp_path):
    config = data / "paper" / "water" / "marginal" / "ferebus.toml"
    copy_sets(config, tmp_path)
    assert train(config, tmp_path, "pso")[0].model.likelihood == pytest.approx(348.9146, abs=0.01)


@pytest.mark.parametrize("name", ["rbf", "cyclic", "product", "sum", "mean-zero", "mean-linear", "mean-quadratic"])
def test_variants_have_the_layout_of_ferebus_and_no_lower_likelihood(data, tmp_path, name):
    copy_sets(data / "variants" / name / "ferebus.toml", tmp_path)
    (ours,) = train(data / "variants" / name / "ferebus.toml", tmp_path)
    theirs = data / "variants" / name / ours.path.name

    def layout(path):
        lines = (line.split() for line in path.read_text().splitlines() if "fingerprint" not in line)
        return [(len(words), [word for word in words[:1] if word[0].isalpha() or word[0] == "["]) for words in lines]

    assert layout(ours.path) == layout(theirs)
    assert ours.model.likelihood > read_model(theirs).likelihood
    assert ours.model.mean.beta == pytest.approx(read_model(theirs).mean.beta, rel=1e-6)


def test_every_config_is_read(data):
    assert len([read_config(path) for path in data.rglob("*.toml")]) > 30
