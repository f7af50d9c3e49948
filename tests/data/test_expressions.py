import numpy as np
import pandas as pd
import pytest

from hickfit.data import InputError
from hickfit.data.expressions import evaluate, select

TABLE = pd.DataFrame(
    {"k": [2.0, 4.0, np.nan], "id": ["007", "8", "x"], "key.rt": [1.0, 2.0, 3.0], "my block": ["A", "b", "b"]}
)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("k > 2", [1]),
        ("k > 1 & key.rt < 2 | id == 'x'", [0, 2]),
        ("not missing(K) and `my block` == 'B'", [1]),
        ("id not in [7, 'x']", [1]),
        ("1 < key.rt <= 2", [1]),
        ("log2(k) % 2 == 1", [0]),
    ],
)
def test_filters(text, kept):
    assert np.flatnonzero(select(text, TABLE)).tolist() == kept


def test_where_makes_labels():
    assert evaluate("where(k > 2, 'many', 'few')", TABLE).tolist() == ["few", "many", "few"]


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('MARK').touch()",
        "open('MARK', 'w')",
        "k.to_csv('MARK')",
        "k.__class__ == 1",
        "[x for x in k]",
        "(lambda: 1)()",
        "@k",
        "k[0]",
        "'a' * 9**9**9",
        "(" * 500 + "k" + ")" * 500,
        "k" + "+k" * 900,
        "k = 2",
        "k",
    ],
)
def test_nothing_else_runs(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        select(text, TABLE)
    assert not list(tmp_path.iterdir())
