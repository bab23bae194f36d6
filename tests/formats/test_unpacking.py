"""Compressed files, whatever they are called, and the limits on what they hold."""

import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc

import numpy as np
import pytest

from pesmith import DataError, read
from pesmith.formats.tables import read_features
from pesmith.formats.unpacking import unpack

TABLE = b"r0,r1,r2,E\n1.5,1,1,-2.5\n1.4,0.9,1,-1.25\n"
PACKERS = {"gz": gzip, "bz2": bz2, "xz": lzma}


@pytest.mark.parametrize("kind", PACKERS)
def test_compression_is_known_by_content(tmp_path, kind):
    packed = PACKERS[kind].compress(TABLE)
    for name, content in (("a.csv", packed), (f"a.{kind}", packed), (f"a.csv.{kind}", TABLE), ("pes.out", TABLE)):
        (path := tmp_path / name).write_bytes(content)
        assert read(path, atoms="HHO", energy_unit="eV").energies.tolist() == [-2.5, -1.25]
        assert read_features(path)[1].tolist() == [-2.5, -1.25]


def test_other_archives_are_named(tmp_path):
    (tmp_path / "a.csv").write_bytes(TABLE)
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        archive.add(tmp_path / "a.csv", "a.csv")
    for name, content, cause in (
        ("a.tar", tar.getvalue(), "tar xf"),
        ("a.tgz", gzip.compress(tar.getvalue()), "tar xf"),
        ("a.xyz.zst", b"\x28\xb5\x2f\xfd\0", "zstd"),
        ("a.gz.gz", gzip.compress(gzip.compress(TABLE)), "twice"),
        ("a.xlsx", b"PK\3\4", "Save the sheet as CSV"),
    ):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match=cause):
            read(tmp_path / name)


def peak_of_refusal(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=cause):
            unpack(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", PACKERS)
def test_a_bomb_is_refused_early(tmp_path, kind):
    (path := tmp_path / f"a.xyz.{kind}").write_bytes(PACKERS[kind].compress(b"0" * 2**22) * 1024)
    assert peak_of_refusal(path, "over 100 times its size") < 2**27


def test_ordinary_data_past_the_limit_are_refused_from_their_start(tmp_path, monkeypatch):
    monkeypatch.setattr("pesmith.formats.unpacking.MOST_BYTES", 2**25)
    text = " ".join(map(str, np.random.default_rng(0).normal(size=50_000))).encode()
    member, fitting = gzip.compress(text), 2**25 // len(text)
    (path := tmp_path / "a.gz").write_bytes(member * fitting)
    assert unpack(path)[1] == text * fitting
    path.write_bytes(member * (fitting + 8))
    assert peak_of_refusal(path, "would unpack to about") < 2**23
