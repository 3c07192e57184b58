import numpy as np
import pytest

from pseudotrack.errors import UsageError
from pseudotrack.tables import read_table


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "a.csv", {"t": ["frame"], "x": []}, optional=["visible"])


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n0,1.5\n2,3\n",
        "\ufefft,x\r\n0,1.5\r\n2,3",
        "t,x\r0,1.5\r2,3\r",
        "t;x\n0;1,5\n2;3\n",
        "sep=;\nt;x\n0;1.5\n2;3\n",
        "t\tx\n0\t1.5\n2\t3\n",
        'My points,,\n,,\n X , Frame ,Note\n1.5,0,"a, b"\n,,\n\n3,2.0,\n',
        '"t", "x"\n"0", "1.5"\nt,x\n2,3,\n',
    ],
)
def test_as_spreadsheets_save_it(tmp_path, text):
    found = table(tmp_path, text)
    assert found.integers("t").tolist() == [0, 2]
    assert found.numbers("x").tolist() == [1.5, 3]
    assert "visible" not in found


def test_flags_and_blanks(tmp_path):
    found = table(tmp_path, "t,x,Visible\n0,,FALSE\n1,2,yes\n2,2,1.0\n")
    assert found.flags("visible").tolist() == [False, True, True]
    np.testing.assert_array_equal(found.numbers("x", blank=np.nan), [np.nan, 2, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n", "needs a header row with the columns t, x"),
        ("t,x,X\n0,1,2\n", "two columns called x"),
        ("t,x\n\n0,1,5\n", "line 3: more cells"),
        ('t,x\n0,"1,234"\n', "line 2: x must be a number"),
        ("t;x\n0;1.5\n0;1,5\n", "line 3: x must be a number"),
        ("t,x\n0,inf\n", "line 2: x must be a number"),
        ("t,x\n0.5,1\n", "line 2: t must be a whole number"),
        ('t,x,note\n0,1,"open\n1,2,\n', "line 2: a quotation mark"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        found = table(tmp_path, text)
        found.numbers("x"), found.integers("t")


def test_other_encodings_are_named(tmp_path):
    with pytest.raises(UsageError, match="not UTF-8"):
        table(tmp_path, "t,x\n0,1\n", "utf-16")
