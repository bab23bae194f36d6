import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from potentials import WATER, water_set

import pesmith
from pesmith import InputError


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "water.pes"
    pesmith.fit(water_set(10)).save(path)
    return path


def rewritten(saved, path, change):
    arrays = dict(np.load(saved, allow_pickle=False))
    header = json.loads(arrays["pesmith-model"].tobytes())
    change(header, arrays)
    arrays["pesmith-model"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)
    return path


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    with pytest.raises(InputError, match="Upgrade pesmith"):
        pesmith.load(rewritten(saved, tmp_path / "new.pes", lambda header, _: header.update(format=99)))


def test_a_pickle_inside_is_never_loaded(saved, tmp_path):
    def plant(_, arrays):
        arrays[next(iter(arrays))] = np.array([{}], dtype=object)

    with pytest.raises(InputError, match="damaged"):
        pesmith.load(rewritten(saved, tmp_path / "pickled.pes", plant))


@given(place=st.floats(0, 0.999), cut=st.booleans())
def test_damage_is_reported_or_harmless(saved, place, cut):
    content, path = bytearray(saved.read_bytes()), saved.with_name("damaged.pes")
    content[at := int(place * len(content))] ^= 0x55
    path.write_bytes(content[:at] if cut else content)
    try:
        assert pesmith.load(path).predict(WATER).energy == pesmith.load(saved).predict(WATER).energy
        assert not cut
    except InputError as error:
        assert "damaged.pes" in str(error)


def test_the_old_file_survives_a_writer_that_fails(saved, monkeypatch):
    def fail(stream, **_):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    before, surface = saved.read_bytes(), pesmith.load(saved)
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(InputError, match="No space left"):
        surface.save(saved)
    assert saved.read_bytes() == before
    assert not list(saved.parent.glob(".*"))
