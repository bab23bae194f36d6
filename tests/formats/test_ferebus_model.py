import re
from dataclasses import fields

import numpy as np
import pytest
from ferebus_cases import plain_prediction
from hypothesis import given
from hypothesis import strategies as st
from potentials import central_difference

from pesmith import DataError, PesmithWarning
from pesmith.formats.ferebus_model import parse, read_model, render
from pesmith.surface.atom_model import MEAN_POWERS, AtomModel, Mean
from pesmith.surface.kernel_tree import KERNEL_TYPES, Leaf, composition, leaves, parse_tree


def random_model(seed=0, expression="k1*k2", mean="linear", types=("rbf-cyclic", "periodic")):
    rng = np.random.default_rng(seed)

    def leaf(token):
        kind = types[int(token.text[1]) - 1]
        some = tuple(rng.permutation(6)[: rng.integers(1, 7)].tolist())
        dims = {"constant": (), "rbf-cyclic": tuple(range(6))}.get(kind, some)
        return Leaf(token.text, kind, dims, tuple(rng.lognormal(-2, 1, len(dims) or 1).tolist()))

    terms = map(tuple, rng.normal(size=(2, 6 * bool(MEAN_POWERS[mean]))).tolist())
    fitted = Mean(mean, rng.normal() * (mean != "zero"), *terms)
    x, (y, weights), tree = rng.uniform(-np.pi, np.pi, (5, 6)), rng.normal(size=(2, 5)), parse_tree(expression, leaf)
    labels = ("bohr",) * 6, "Ha", rng.normal(), {"method": "B3LYP"}
    return AtomModel("DEMO", "N1", "iqa", (0, 2, 1), 4, fitted, tree, 1e-10, x, y, weights, *labels)


@given(
    st.integers(0, 10**6),
    st.sampled_from(["k1", "k1*k2", "k1+k2+k3", "k1*k2*k3", "(k1+k2)*k3", "k1+k2*k3"]),
    st.sampled_from(list(MEAN_POWERS)),
    st.tuples(*[st.sampled_from(KERNEL_TYPES)] * 3),
)
def test_writing_then_reading_loses_nothing(seed, expression, mean, types):
    model = random_model(seed, expression, mean, types)
    again = parse(render(model), "m")
    for name in {field.name for field in fields(model)} - {"tree"}:
        np.testing.assert_equal(getattr(again, name), getattr(model, name))
    assert (composition(again.tree), *leaves(again.tree)) == (composition(model.tree), *leaves(model.tree))
    x = np.random.default_rng(seed + 1).uniform(-np.pi, np.pi, (3, 6))
    values, slopes = again.evaluate(x, gradient=True)
    np.testing.assert_allclose(values, plain_prediction(model, x), rtol=1e-10, atol=1e-10)
    expected = central_difference(lambda z: plain_prediction(model, z).sum(), x)
    np.testing.assert_allclose(slopes, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"# \[metadata\]", "# metadata"),
        ("# nugget", "# jitter"),
        ("# nugget 1e-10", "# noise .1D-09"),
        ("# (version|likelihood).*\n", ""),
        ("\n\n", "\n"),
        ("\n", "\r\n"),
        ("theta", "thetas"),
        ("([xy])min", r"\1_min"),
        ("cyclic", "cylic"),
        (r"k1\*k2", "k1 * k2"),
        ("(composition.*)", r"\1\nprefactor 1.0"),
    ],
)
def test_other_writers(tmp_path, old, new):
    model = random_model()
    (tmp_path / "a.model").write_bytes(re.sub(old, new, render(model)).encode())
    again = read_model(tmp_path / "a.model")
    assert again.nugget == 1e-10
    np.testing.assert_array_equal(again.predict(model.x), model.predict(model.x))


def test_prefactor_multiplies_the_kernel():
    model = random_model(mean="zero")
    with pytest.warns(PesmithWarning, match="prefactor"):
        again = parse(render(model).replace("(k1*k2)", "(k1*k2)\nprefactor 3"), "m")
    np.testing.assert_allclose(again.predict(model.x), 3 * model.predict(model.x))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (r"\S+\n\n$", "", "cut short"),
        ("scaling.x none", "scaling.x standardise", "scaling"),
        (r"k1\*k2", "k1*k9", "k9"),
        (r"kernel\.k2", "kernel.k1", "two"),
        ("type periodic", "type matern", "matern"),
        (r"(\[weights\]\n)\S+", r"\1NaN", "Row 1"),
        ("(?s).*", "", "not a whole"),
    ],
)
def test_damage_is_named(tmp_path, old, new, said):
    (tmp_path / "a.model").write_text(re.sub(old, new, render(random_model())))
    with pytest.raises(DataError, match=said):
        read_model(tmp_path / "a.model")
