import numpy as np
import pytest
from analytic import CARBON_DIOXIDE, Analytic, carbon_dioxide, distance, morse

import pesmith
from pesmith import InputError, PesmithWarning
from pesmith.report.spectrum_tables import band_rows

HYDROGEN = np.array([[0, 0, 0], [0, 0, 0.74]])


def bond(x):
    return morse(distance(x, 0, 1), 4.7, 1.9, 0.74)


class Committee(Analytic):
    """Like a network: an uncertainty at each point, of 40 cm-1, but no covariance."""

    def uncertainty(self, positions):
        return np.full(len(positions), 0.00496)


def test_a_surface_without_a_covariance_still_tells_of_its_uncertainty():
    with pytest.warns(PesmithWarning, match="no error bars.*up to 40 cm-1.*ν1"):
        found = pesmith.spectrum(Committee([1, 1], bond), start=HYDROGEN)
    assert found.fundamentals[0].std is None


@pytest.mark.parametrize("level", [None, "ase:calculators:Water"])
@pytest.mark.parametrize(("options", "named"), [({"freeze": 1}, r"freeze=\[1\]"), ({"tolerence": 2}, "tolerence")])
def test_mistaken_keywords_are_faults_in_the_input(level, options, named):
    source = pesmith.Dataset([1, 1], [HYDROGEN]) if level else Analytic([1, 1], bond)
    with pytest.raises(InputError, match=named):
        pesmith.spectrum(source, level=level, **options)


def test_the_l_components_of_a_bend_are_no_resonance():
    found = pesmith.spectrum(Analytic([6, 8, 8], carbon_dioxide), start=CARBON_DIOXIDE, states=7)
    remarks = [row[-1] for row in band_rows(found)[1:]]
    assert any(remark.startswith("degenerate partners") for remark in remarks)
    assert all("ν3" in remark for remark in remarks if remark.startswith("resonance"))
