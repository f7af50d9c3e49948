import io

import pandas as pd
import pytest

from hickfit.reports.answer import is_clear
from hickfit.reports.blocks import file_name
from hickfit.reports.spreadsheets import csv_bytes
from hickfit.reports.wording import number


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.0, "0"), (0.012345, "0.0123"), (-8268.4, "−8,268"), (2.5, "2.50"), (float("nan"), "")],
)
def test_numbers(value, text):
    assert number(value) == text


def test_a_difference_must_be_both_sure_and_large():
    assert [is_clear(*each) for each in [(-30, 10), (-30, 16), (-3, 0.1)]] == [True, False, False]


def test_spreadsheets_get_text_as_text_and_numbers_as_numbers():
    table = pd.DataFrame({"=head": ["=1+1", "@x", "-left", "-2", "é"], "value": -1.5})
    read = pd.read_csv(io.BytesIO(csv_bytes(table)))
    assert read["'=head"].tolist() == ["'=1+1", "'@x", "'-left", "-2", "é"]
    assert (read["value"] == -1.5).all()


def test_a_models_name_cannot_leave_the_folder():
    names = [file_name(each) for each in ("../x", "a/b", "a%2Fb", "C:\\x", "plain name")]
    assert len(set(names)) == 5
    assert not any(set(name) & set("/\\:") or name.startswith(".") for name in names)
