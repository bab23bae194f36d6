import gzip

import numpy as np
import pytest

from pesmith import DataError
from pesmith.formats.mop import read_mop, write_mop
from pesmith.formats.sources import is_operator_file

HARTREE = 219474.63
CURRENT = """#0 MidasOperator
#1 ModeNames
A B
#1 ScaleFactors
0.2 0.1
#1 OperatorTerms
 2.0e-02 Q^2(A)    // a comment
 5.0e-03 Q^2(B)
-1.0e-04 Q^1(A) Q^2(B)
#0 MidasOperatorEnd
"""
OLDER = "SCALING FREQUENCIES N_FRQS=2\n0.04\n0.01\nDALTON_FOR_MIDAS title\n2.0D-02 1 1\n5.0d-3 2 2\n-1e-4 2 1 2\n"
UNSCALED = """/* over
two lines */ #0MIDASMOPINPUT
#1MODENAMES
A B
#1CONSTANTS
k 8.0e-4
#1OPERATORTERMS
k q^2(A)
5.0e-05 Q^1(B) Q(B)
-2.0e-07 Q^2(B) Q^1(A)
#0MIDASMOPINPUTEND"""


def read(tmp_path, text):
    (tmp_path / "a.mop").write_bytes(text.encode())
    return read_mop(tmp_path / "a.mop")


@pytest.mark.parametrize("text", [CURRENT, OLDER, UNSCALED, "\ufeff" + CURRENT.replace("\n", "\r\n\r\n")])
def test_every_layout_gives_the_same_force_field(tmp_path, text):
    field = read(tmp_path, text)
    np.testing.assert_allclose(field.frequencies, HARTREE * np.array([0.01, 0.04]), rtol=1e-6)
    assert field.potential(np.array([[2.0, 3.0]]))[0] == pytest.approx(HARTREE * (0.02 + 0.18 - 0.0012), rel=1e-6)


def test_a_compressed_file_is_an_operator_file(tmp_path):
    (path := tmp_path / "a.MOP.gz").write_bytes(gzip.compress(OLDER.encode()))
    assert is_operator_file(path) and not is_operator_file("a.mop.pes")
    np.testing.assert_array_equal(read_mop(path).frequencies, read(tmp_path, OLDER).frequencies)


def test_what_is_written_reads_back(tmp_path):
    field, q = read(tmp_path, OLDER), np.random.default_rng(0).standard_normal((5, 2))
    write_mop(tmp_path / "b.mop", field, "two\nlines")
    np.testing.assert_allclose(read_mop(tmp_path / "b.mop").potential(q), field.potential(q), rtol=1e-13)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        (CURRENT.replace("Q^2(B)\n-", "DDQ^2(B)\n-"), "Line 8"),
        (CURRENT.replace("Q^1(A)", "Q^1(C)"), "Line 9"),
        (CURRENT.replace("Q^1(A)", "Q^99(A)"), "Line 9"),
        (CURRENT.replace("ScaleFactors", "Functions"), "Line 4"),
        (CURRENT.replace("0.2 0.1", "0.2"), "scale factors"),
        (CURRENT.replace("5.0e-03", "nan"), "Line 8"),
        (CURRENT[:-22], "cut off"),
        (OLDER.replace("2 1 2", "3 1 2"), "Line 7"),
        (OLDER.replace("=2", "=3"), "Expected 3 frequencies"),
        (OLDER.replace("5.0d-3 2 2\n", ""), "no harmonic term"),
    ],
)
def test_what_is_not_understood_is_named(tmp_path, text, reason):
    with pytest.raises(DataError, match=reason):
        read(tmp_path, text)
