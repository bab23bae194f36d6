import math
import re

import pytest
from ferebus_cases import config_text
from hypothesis import given
from hypothesis import strategies as st

from pesmith import InputError, PesmithWarning
from pesmith.ferebus import read_config
from pesmith.regression.swarm import Random, RelativeChange, Swarm
from pesmith.surface.kernel_tree import Leaf, composition, leaves, parse_tree


@pytest.fixture
def read(tmp_path):
    def read(text=None, **parts):
        (tmp_path / "c.toml").write_bytes((text or config_text(**parts)).encode())
        return read_config(tmp_path / "c.toml")

    return read


def test_defaults_are_those_of_ferebus(read):
    settings = read().settings
    assert (settings.mean, settings.likelihood, settings.noise) == ("constant", "marginal", 1e-10)
    assert (settings.search, settings.swarm) == ((0, 1), Swarm(50, 1000, (0.789, 1.494, 1.494)))


def test_line_ends_and_letter_case_change_nothing(read):
    assert read("\ufeff" + config_text("K1 ", k1='type = "RBF Cyclic"').replace("\n", "\r\n")) == read()


def test_swarm_settings(read):
    pso = """[optimiser]\nsearch_max = 3\nsearch_min = -1\n[optimiser.pso]\nsearch_max = 2\nswarm_size = 8.0
    parameter_updater = "Random Individual"\nswarm_updater = "forced"\nstopping_criteria = "relative change"
    [optimiser.pso.relative_change]\nstall_iterations = 7\n[optimiser.pso.forced]\ndelta = 0.5"""
    settings = read(rest=pso, model="noise = 0").settings
    assert settings.swarm == Swarm(8, 1000, Random(), True, 0.5, RelativeChange(1e-6, 7))
    assert (settings.search, settings.noise) == ((-1, 2), 0)


@pytest.mark.parametrize("table", ["uapso", "adaptive", "individual_adaptive"])
def test_adaptive_options_fall_back_from_table_to_table(read, table):
    pso = f'[optimiser.pso]\nparameter_updater = "uapso"\n[optimiser.pso.{table}]\nn_inertia_weight = 3'
    assert read(rest=pso).settings.swarm.coefficients.grids[0] == (0, 1, 3)


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ({"model": 'likelyhood = "marginal"'}, "'likelyhood'. Did you mean 'likelihood'"),
        ({"model": 'mean = "median"'}, "median"),
        ({"model": "noise = -1"}, "noise"),
        ({"k1": 'type = "matern"'}, "matern"),
        ({"k1": "active_dimensions = [0, 1]"}, "active_dimensions"),
        ({"kernel": "k1*k3"}, "'k3'"),
        ({"kernel": "k1 k2"}, "Expected"),
        ({"kernel": "k1)"}, "Expected"),
        ({"kernel": "k1-k2"}, "subtracted"),
        ({"kernel": "2"}, "only a constant"),
        ({"rest": '[optimiser.pso]\nstopping_criteria = "sign_test"'}, "sign_test"),
        ({"rest": "[optimizer]"}, "optimizer"),
        ({"text": "mean_type = zero"}, "pyferebus"),
    ],
)
def test_faults_are_named(read, parts, named):
    with pytest.raises(InputError, match=re.escape(named)):
        read(**parts)


def test_notes_that_ichor_would_misread_are_left_out(read):
    with pytest.warns(PesmithWarning, match="filename"):
        notes = read(rest='[notes]\ncharge = 0\nfilename = "a"').settings.notes
    assert notes == {"charge": "0"}


@pytest.mark.parametrize(
    ("text", "written"),
    [("k1*k2*k1", "(k1*(k2*k3))"), ("k1 + k2 + +k2", "((k1+k2)+k3)"), ("2*k1+1e-1", "((c*k1)+c1)")],
)
def test_every_leaf_gets_its_own_name(read, text, written):
    assert composition(read(kernel=text).settings.tree) == written


VALUES = {"a": 2, "b1": 3, "k2": 7}
# Each expression is drawn with its value, and with only the brackets that precedence needs.
EXPRESSIONS = st.recursive(
    st.sampled_from(sorted(VALUES.items())),
    lambda inner: st.one_of(
        st.builds(lambda a, b: (f"{a[0]} +{b[0]}", a[1] + b[1]), inner, inner),
        st.builds(
            lambda a, b: ("* ".join(f"({t})" if "+" in t else t for t in (a[0], b[0])), a[1] * b[1]), inner, inner
        ),
        st.builds(lambda a: (f"+( {a[0]})", a[1]), inner),
    ),
    max_leaves=12,
)


def parse(text):
    return parse_tree(text, lambda token: Leaf(token.text, "rbf"))


def value(tree):
    if isinstance(tree, Leaf):
        return VALUES[tree.name]
    return (sum if tree.sign == "+" else math.prod)(map(value, tree.parts))


@given(EXPRESSIONS)
def test_expressions_keep_their_value_and_order_when_written(drawn):
    text, expected = drawn
    written = composition(parse(text))
    assert value(parse(text)) == value(parse(written)) == expected
    assert [leaf.name for leaf in leaves(parse(written))] == re.findall(r"\w+", text)
    assert " " not in written and composition(parse(written)) == written


@given(st.text("k12e.+-*/()[], _", max_size=12))
def test_any_text_is_parsed_whole_or_refused(text):
    try:
        tree = parse(text)
    except InputError:
        return
    assert re.sub(r"[+*() ]", "", composition(tree)) == re.sub(r"[+*() ]", "", text)
