"""CSV files in which the user's text stays text."""

import re
from collections.abc import Mapping

import pandas as pd

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.rename(columns=_as_text)
    for name, column in safe.items():
        if not pd.api.types.is_numeric_dtype(column):
            risky = {value: text for value in column.unique() if (text := _as_text(value)) is not value}
            safe[name] = column.astype(object).replace(risky) if risky else column
    text = safe.to_csv(index=False, float_format="%.10g", lineterminator="\n")
    # Excel reads accents correctly only after a byte-order mark, which other programs need not see otherwise.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def sheet_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    """Each table by its path in an output folder."""
    return {f"tables/{name}.csv": csv_bytes(table) for name, table in tables.items()}


def _as_text(value: object) -> object:
    is_formula = (
        isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value) and len(value) > 1
    )
    return f"'{value}" if is_formula else value
