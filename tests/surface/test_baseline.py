from dataclasses import replace

import numpy as np
import pytest
from potentials import water_set
from scipy.spatial.transform import Rotation

import pesmith
from pesmith import DataError, Dataset, InputError, units

ALL = water_set(260)
COSTLY, TEST = ALL[:12], ALL[200:]


def cheaper(data):
    return replace(data, energies=0.98 * (data.energies + 2080) - 2075, forces=0.98 * data.forces)


def jumbled(data):
    """Other rows, atom order and orientation."""
    turn, order = Rotation.random(rng=0).as_matrix(), [2, 0, 1]
    return Dataset(
        data.numbers[order], data.positions[:, order] @ turn + 1, data.energies, data.forces[:, order] @ turn
    )[::-1]


def test_labels_are_matched_by_geometry(tmp_path):
    pesmith.fit(COSTLY, baseline=jumbled(cheaper(ALL[:15]))).save(tmp_path / "delta.pes")
    surface, direct = pesmith.load(tmp_path / "delta.pes"), pesmith.fit(COSTLY).test(TEST).errors
    errors = surface.test(TEST, baseline=jumbled(cheaper(TEST))).errors
    assert errors["energy"]["rmse"] < direct["energy"]["rmse"] / 20
    assert errors["forces"]["rmse"] < direct["forces"]["rmse"] / 20
    for ask in (surface.predict, surface.hessian, lambda data: surface.predict(data, baseline=cheaper(TEST[1:]))):
        with pytest.raises(InputError, match="--baseline"):
            ask(TEST)


@pytest.mark.parametrize("as_surface", [False, True])
def test_many_cheap_points_make_a_self_contained_surface(tmp_path, as_surface):
    cheap = jumbled(cheaper(ALL[:100]))
    pesmith.fit(COSTLY, baseline=pesmith.fit(cheap) if as_surface else cheap).save(tmp_path / "delta.pes")
    surface = pesmith.load(tmp_path / "delta.pes")
    found, direct = surface.test(TEST), pesmith.fit(COSTLY).test(TEST)
    assert found.errors["energy"]["rmse"] < direct.errors["energy"]["rmse"] / 10
    own = surface.predict(TEST, baseline=cheaper(TEST)).energy_std
    np.testing.assert_allclose(found.energy_std, np.hypot(own, surface.baseline.surface.predict(TEST).energy_std))
    np.testing.assert_allclose(surface.hessian(TEST[0]), pesmith.fit(ALL[:100]).hessian(TEST[0]), atol=0.02)


def test_the_wrong_level_is_refused():
    surface = pesmith.fit(COSTLY, baseline=cheaper(COSTLY))
    for wrong in (ALL, TEST, pesmith.fit(ALL[:30])):
        with pytest.raises(DataError, match="not the one that the surface was trained on"):
            surface.predict(TEST, baseline=wrong)


def test_faulty_baselines_are_named():
    with pytest.raises(DataError, match="training frames 0, 1"):
        pesmith.fit(COSTLY, baseline=cheaper(ALL[2:14]))
    with pytest.raises(DataError, match="no correction to learn"):
        pesmith.fit(COSTLY, baseline=COSTLY)
    with pytest.raises(DataError, match="unit"):
        pesmith.fit(COSTLY, baseline=replace(COSTLY, energies=COSTLY.energies / 27.2, forces=None), forces=False)
    with pytest.raises(InputError, match="takes none"):
        pesmith.fit(COSTLY).predict(TEST, baseline=TEST)


def test_mp2_makes_fifty_coupled_cluster_energies_go_eight_times_further(public_data):
    costly, cheap = (
        pesmith.read(public_data / "h2co" / f"h2co_{level}_avtz_4001.npz", energy_unit="eV")
        for level in ("ccsdt", "mp2")
    )
    direct = pesmith.fit(costly[:50], forces=False).test(costly[-1000:]).errors["energy"]["mae"]
    delta = pesmith.fit(costly[:50], baseline=cheap[:50], forces=False).test(costly[-1000:], baseline=cheap)
    assert delta.errors["energy"]["mae"] < min(direct / 8, units.energy("cm-1"))
