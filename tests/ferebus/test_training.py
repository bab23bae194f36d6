import numpy as np
import pytest
from ferebus_cases import config_text, make_run, plain_likelihood, plain_prediction, write_set
from potentials import central_difference

from pesmith import ComputationError, InputError, PesmithWarning
from pesmith.ferebus import iter_train, read_model, read_table, train
from pesmith.ferebus.costs import DescentCost
from pesmith.kernels import Features, parse_kernel
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process

pytestmark = pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")

IQA = 'properties = ["iqa"]'
SWARM = "[optimiser.pso]\nswarm_size = 10\niterations = 15"


@pytest.mark.parametrize("optimiser", ["lbfgs", "pso"])
@pytest.mark.parametrize("likelihood", ["marginal", "concentrated"])
@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"model": 'mean = "linear"'},
        {"model": 'mean = "quadratic"', "kernel": "k1+k2"},
        {"model": 'mean = "zero"'},
        {"kernel": "k1*k2", "k1": "active_dimensions = [1, 2, 3, 4, 5]"},
        {"kernel": "k1*k2", "k1": 'type = "linear"'},
    ],
    ids=str,
)
def test_written_models_obey_the_formulas(tmp_path, parts, likelihood, optimiser):
    model = f'{parts.get("model", "")}\nlikelihood = "{likelihood}"\nnoise = 1e-7'
    config = make_run(tmp_path, **{**parts, "model": model}, system=IQA, rest=SWARM)
    (trained,) = train(config, tmp_path, optimiser)
    model = read_model(tmp_path / "DEMO_iqa_N1.model")
    assert model.likelihood == pytest.approx(plain_likelihood(model, likelihood), abs=1e-2, rel=1e-5)
    assert trained.history[-1] == pytest.approx(model.likelihood, abs=1e-3) and min(np.diff(trained.history)) >= 0
    np.testing.assert_allclose(plain_prediction(model, model.x) + model.nugget * model.weights, model.y, atol=1e-6)


@pytest.mark.parametrize("kernel", ["2*k1", "k1+0.5", "3*(k1+1)"])
def test_numbers_are_folded_away_for_ichor(tmp_path, kernel):
    write_set(tmp_path / "DEMO_N1_VALIDATION_SET.csv", seed=1)
    (trained,) = train(make_run(tmp_path, kernel=kernel, system=IQA), tmp_path)
    assert "composition k1\n" in trained.path.read_text()
    assert np.abs(trained.errors).max() < 0.02 * np.ptp(trained.model.y)
    model = read_model(trained.path)
    np.testing.assert_allclose(plain_prediction(model, model.x) + model.nugget * model.weights, model.y, atol=1e-7)


def test_optimised_noise_finds_the_planted_one(tmp_path):
    config = make_run(tmp_path, model="optimise_noise = true")
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, (300, 1))
    table = np.c_[x, np.sin(x) + rng.normal(0, 0.01, x.shape)]
    np.savetxt(tmp_path / "DEMO_N1_TRAINING_SET.csv", table, delimiter=",", header="f1,y", comments="")
    assert train(config, tmp_path)[0].model.nugget == pytest.approx(1e-4, rel=0.25)


def test_descent_variables_have_the_right_gradient():
    x = np.random.default_rng(0).normal(size=(20, 2))
    process = Process(parse_kernel("rbf + constant").adapt(Features.plain(x)), (1e-3, 0.0))
    cost = DescentCost(Objective(process, Observations.of_values(x, np.sin(x[:, 0]))), np.arange(5) < 2)
    z = cost.variables(cost.objective.start - 0.7)
    np.testing.assert_allclose(cost.theta(z), cost.objective.start - 0.7)
    np.testing.assert_allclose(cost.value_and_gradient(z)[1], central_difference(cost.value, z), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"k1": ""}, "wraps the azimuths"),
        ({"kernel": "k1+k2"}, "will not evaluate a sum"),
        ({"kernel": "k1*k2"}, "exactly one kernel for each feature"),
        ({"model": 'mean = "linear"'}, "only a constant mean"),
        ({"k1": 'type = "linear"', "model": "noise = 1e-4"}, "can load a linear kernel"),
    ],
)
def test_a_model_that_others_would_read_otherwise_is_announced(tmp_path, parts, said):
    with pytest.warns(PesmithWarning, match=said):
        train(make_run(tmp_path, system=IQA, **parts), tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("parts", [{}, {"kernel": "k1*k2", "k1": "active_dimensions = [1, 2, 3, 4, 5]"}])
def test_safe_models_are_written_in_silence(tmp_path, parts):
    train(make_run(tmp_path, system=IQA, **parts), tmp_path)


def test_cyclic_kernel_on_some_features_is_written_as_ichor_wraps_it(tmp_path):
    config = make_run(tmp_path, system=IQA, k1='type = "rbf-cyclic"\nactive_dimensions = [1, 6]', model="noise = 1e-3")
    leaf = train(config, tmp_path)[0].model.tree
    assert leaf.dims == tuple(range(6)) and np.flatnonzero(leaf.values).tolist() == [0, 5]


def test_several_systems_atoms_and_properties(tmp_path):
    other = '[[system]]\nname = "B"\nnatoms = 4\natoms = [{name="N1", alf=[1,2,3]}, {name="H2", alf=[2,1,3]}]\n'
    config = make_run(tmp_path)
    config.write_text(other + 'properties = ["q00"]' + config_text().replace("[system]", "[[system]]"))
    for atom in ("N1", "H2"):
        write_set(tmp_path / f"B_{atom}_TRAINING_SET.csv")
    results = train(config, tmp_path)
    assert [r.path.stem for r in results] == ["B_q00_N1", "B_q00_H2", "DEMO_iqa_N1", "DEMO_q00_N1"]
    np.testing.assert_array_equal(results[0].model.weights, results[3].model.weights)


def test_a_run_goes_on_from_its_finished_models(tmp_path):
    config = make_run(tmp_path)
    run = iter_train(config, tmp_path)
    first = next(run)
    run.close()
    assert list(tmp_path.glob("*.model")) == [first.path]
    resumed = train(config, tmp_path)
    texts = [trained.path.read_text() for trained in resumed]
    assert [trained.reused for trained in resumed] == [True, False]
    again = train(config, tmp_path, overwrite=True)
    assert [trained.path.read_text() for trained in again if not trained.reused] == texts


@pytest.mark.parametrize("change", ["data", "config", "model", "cut"])
def test_a_stale_model_is_trained_again(tmp_path, change):
    config = make_run(tmp_path, system=IQA)
    (old,) = train(config, tmp_path)
    text = old.path.read_text()
    if change == "data":
        write_set(tmp_path / "DEMO_N1_TRAINING_SET.csv", seed=5)
    elif change == "config":
        config.write_text(config_text(system=IQA, model="noise = 1e-9"))
    else:
        old.path.write_text(text[:-200] if change == "cut" else text.replace("value -5", "value -6"))
    assert not train(config, tmp_path)[0].reused


@pytest.mark.parametrize(
    ("parts", "named"),
    [({"system": 'properties = ["iqa", "q0"]'}, "'q0'"), ({"k1": "active_dimensions = [7]"}, "dimension 7")],
)
def test_faults_are_found_before_any_model_is_made(tmp_path, parts, named):
    with pytest.raises(InputError, match=named):
        train(make_run(tmp_path, **parts), tmp_path)
    assert not list(tmp_path.glob("*.model"))


@pytest.mark.parametrize("optimiser", ["lbfgs", "pso"])
def test_a_singular_matrix_is_a_failure_and_no_hang(tmp_path, optimiser):
    config = make_run(tmp_path, model="noise = 0", rest=SWARM)
    (tmp_path / "DEMO_N1_TRAINING_SET.csv").write_text("f1,y\n1,1\n1,2\n1,3\n")
    with pytest.raises(ComputationError, match="DEMO_y_N1"):
        train(config, tmp_path, optimiser)


def test_a_property_that_never_varies(tmp_path):
    config = make_run(tmp_path)
    (tmp_path / "DEMO_N1_TRAINING_SET.csv").write_text("f1,y\n1,0.1\n2,0.1\n3,0.1\n")
    model = read_model(train(config, tmp_path)[0].path)
    assert model.likelihood is None and model.predict([[1.5]]) == 0.1


def test_tables_as_people_save_them(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(b'\xef\xbb\xbf,f1/ang,"f2",iqa\r\n0, 1.5D0,.2E1,-1\r\n\r\n')
    table = read_table(path)
    assert (table.x.tolist(), table.x_units, table.units) == ([[1.5, 2]], ("ang", "bohr"), {"iqa": "Ha"})
    for text, said in [("f1_O1,iqa\n1,2", "no feature"), ("f1,y\n1", "row 1"), ("f1,y\nx,2", "'x'"), ("", "no feat")]:
        path.write_text(text)
        with pytest.raises(InputError, match=said):
            read_table(path)


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [("alf=[1, 2, 3]", "alf=[2, 1, 3]", "first number"), ("natoms = 4", "natoms = 3", "3N - 6"), ("3]", "9]", "ALF")],
)
def test_a_config_whose_models_could_not_take_geometries_overwrites_nothing(tmp_path, right, wrong, named):
    config = make_run(tmp_path, system=IQA)
    (good,) = train(config, tmp_path)
    before = good.path.read_text()
    config.write_text(config.read_text().replace(right, wrong, 1))
    with pytest.raises(InputError, match=named):
        train(config, tmp_path)
    assert good.path.read_text() == before
    good.path.unlink()
    with pytest.warns(PesmithWarning, match=named):
        train(config, tmp_path)
