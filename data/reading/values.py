"""Cells of text as numbers, truth values and labels."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ..arrays import Flags, Floats
from ..problems import InputError
from .files import TextTable

MISSING = ("", "na", "n/a", "#n/a", "nan", "none", "null", "<na>", "undefined", ".", "-", "--", "[]")
TRUE = ("true", "t", "yes", "y", "correct", "wahr", "vrai", "waar", "verdadero")
FALSE = ("false", "f", "no", "n", "incorrect", "error", "wrong", "falsch", "faux", "onwaar", "falso")
COMMA_DECIMAL = r"[+-]?(\d+|\d{1,3}(\.\d{3})+)?,\d+([eE][+-]?\d+)?"
COMMA_THOUSANDS = r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"
POINT_THOUSANDS = r"[+-]?[1-9]\d{0,2}\.\d{3}"


def is_missing(text: pd.Series) -> Flags:
    return text.str.lower().isin(MISSING).to_numpy(bool)


def labels(text: pd.Series, known: Collection[str] = ()) -> np.ndarray:
    """Labels of alternatives, with "" for none. 2.0 is 2, and PsychoPy's ['left'] is left."""
    text = text.str.replace(r"^\[['\"]?([^,]*?)['\"]?\]$", r"\1", regex=True)
    text = text.where(text.isin(known), text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True))
    return np.where(is_missing(text) & ~text.isin(known).to_numpy(bool), "", text.to_numpy(object))


def numbers(table: TextTable, column: str, decimal: str | None) -> Floats:
    """A column's numbers, with NaN for missing cells. Any other text is refused."""
    values = _parse(table, column, decimal)
    stray = np.isnan(values) & ~is_missing(table.cells[column])
    table.refuse(stray, column, "is not a number. Write a plain number, or leave the cell empty.")
    return values


def truths(table: TextTable, column: str) -> Floats:
    """A column of right and wrong as 1 and 0, with NaN for missing cells."""
    values = _truths(table.cells[column])
    stray = np.isnan(values) & ~is_missing(table.cells[column])
    table.refuse(stray, column, "is neither right nor wrong. Write 1/0, TRUE/FALSE or yes/no.")
    return values


def holds_truths(text: pd.Series) -> bool:
    return bool((~np.isnan(_truths(text)) | is_missing(text)).all())


def typed(table: TextTable, column: str, decimal: str | None) -> pd.Series:
    """A column as numbers if every cell is one, as 1 and 0 for TRUE and FALSE, and otherwise as text."""
    text = table.cells[column]
    missing = is_missing(text)
    if column in table.level_orders:
        return pd.Series(pd.Categorical(text.where(text != ""), categories=table.level_orders[column]))
    if (text.str.lower().isin(["true", "false"]) | missing).all():
        return pd.Series(_truths(text))
    values = _parse(table, column, decimal)
    # Codes such as 007, and digits beyond what a float holds, would not come back unchanged.
    if (~np.isnan(values) | missing).all() and not text.str.fullmatch(r"0\d+|\d{16,}").any():
        return pd.Series(values)
    # Among words, "none" is a level like any other.
    return text.where(~missing | (text.str.lower() == "none"))


def _truths(text: pd.Series) -> Floats:
    words = pd.Series(labels(text), dtype="str").str.lower()
    return np.select([words.isin([*TRUE, "1"]), words.isin([*FALSE, "0"])], [1.0, 0.0], np.nan)


def _parse(table: TextTable, column: str, decimal: str | None) -> Floats:
    text = table.cells[column].str.replace("−", "-").str.replace(r"^\[([^,]*)\]$", r"\1", regex=True)
    grouped = text.str.fullmatch("[+-]?[1-9]\\d{0,2}([ \u00a0\u202f'’]\\d{3})+([.,]\\d+)?")
    text = text.where(~grouped, text.str.replace("[ \u00a0\u202f'’]", "", regex=True))
    comma, thousands = text.str.fullmatch(COMMA_DECIMAL), text.str.fullmatch(COMMA_THOUSANDS)
    # Each file of a glob may have been saved with its own conventions.
    with_commas = np.full(len(text), decimal == ",")
    for file in set(table.file[(comma | thousands).to_numpy(bool)]) if decimal is None else ():
        here = table.file == file
        if (comma & ~thousands)[here].any():
            with_commas |= here
        elif not (text.str.contains(".", regex=False) | (thousands & ~comma))[here].any():
            raise InputError(
                f"{table.where(here & thousands.to_numpy(bool), column)}: the comma in "
                f"'{text[here & thousands].iloc[0]}' could mark decimals or thousands. "
                'Say which mark is the decimal one, with decimal = "," or decimal = "." under [data].'
            )
    european = with_commas & (comma | text.str.fullmatch(POINT_THOUSANDS)).to_numpy(bool)
    text = text.where(~european, text.str.replace(".", "").str.replace(",", "."))
    text = text.where(~thousands | with_commas, text.str.replace(",", ""))
    is_number = text.str.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
    values = text.where(is_number).astype(float).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)
