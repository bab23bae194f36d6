"""Labels that pass the data check, but that a fit or a test shows to be wrong."""

import warnings
from dataclasses import replace

import pytest
from ase import units
from potentials import water_set

import pesmith
from pesmith import PesmithWarning

TEST = water_set(20, seed=3)


@pytest.fixture(scope="module")
def surface():
    return pesmith.fit(water_set(20))


@pytest.mark.parametrize("n", [15, 60])
def test_energies_in_reversed_order_are_noticed(n):
    data = water_set(n)
    with pytest.warns(PesmithWarning, match="hardly better than a constant.*same order"):
        pesmith.fit(replace(data, energies=data.energies[::-1], forces=None))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (replace(TEST, forces=-TEST.forces), "like gradients.*--gradients"),
        (replace(TEST, forces=TEST.forces * units.Bohr / units.Hartree), "--force-unit hartree/bohr"),
        (replace(TEST, energies=TEST.energies / units.Hartree, forces=None), "--energy-unit hartree"),
        (replace(TEST, energies=TEST.energies / units.Hartree, forces=None)[0], "--energy-unit hartree"),
        (replace(TEST, energies=TEST.energies * 23.06, forces=None), "--energy-unit kcal/mol"),
        (replace(TEST, energies=TEST.energies + 0.5), "0.5 eV above.*another level"),
    ],
)
def test_faulty_test_labels_get_their_likely_cause(surface, data, cause):
    with pytest.warns(PesmithWarning, match=cause):
        surface.test(data)


def test_sound_test_labels_get_no_warning_even_far_from_the_data(surface):
    with warnings.catch_warnings(action="error"):
        for data in (TEST, TEST[0], water_set(20, seed=4, spread=0.12)):
            surface.test(data)
