"""Streams as people store them: text in one cell, or a second table with a row a step."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Ints, offsets_of, unroll
from ..columns import find_column
from ..limits import MAX_STEPS
from ..problems import InputError, listing
from ..streams import Streams
from .files import TextTable, read_table
from .options import StepsTable
from .values import is_missing, labels, numbers

SEPARATORS = re.compile(r"[\s,;|\[\]'\"]+")


def attach_steps(table: TextTable, steps: StepsTable) -> TextTable:
    """The table with a `stream` column, gathered from a table of steps."""
    values = (steps.value,) if isinstance(steps.value, str) else steps.value
    long = read_table(steps.file, [*steps.on, steps.step, *values])

    def keys(of: TextTable) -> pd.MultiIndex:
        names = [find_column(name, of.cells.columns) for name in steps.on]
        return pd.MultiIndex.from_arrays([labels(of.cells[name]) for name in names])

    trials, first_key = keys(table), find_column(steps.on[0], table.cells.columns)
    table.refuse(
        trials.duplicated(),
        first_key,
        f"repeats an earlier trial's {listing(steps.on)}. Add a column to `on` that tells trials apart.",
    )
    step_column = find_column(steps.step, long.cells.columns)
    trial, number = trials.get_indexer(keys(long)), numbers(long, step_column, None)
    order = np.lexsort((number, trial))[np.count_nonzero(trial < 0) :]
    long, trial, number = long.take(order), trial[order], number[order]
    lengths = np.bincount(trial, minlength=len(table))
    origin = 0 if (number == 0).any() else 1
    long.refuse(
        number != unroll(lengths)[1] + origin,
        step_column,
        f"is out of sequence. Number each trial's steps from {origin}, with no gaps or repeats.",
    )
    cells = [labels(long.cells[find_column(name, long.cells.columns)]) for name in values]
    text = np.sum(cells, axis=0)
    long.refuse(text == "", find_column(values[0], long.cells.columns), "gives no evidence for this step.")
    # The final space marks even a single step as one whole symbol.
    streams = [" ".join(each) + " " * bool(len(each)) for each in np.split(text, offsets_of(lengths)[1:-1])]
    return replace(table, cells=table.cells.assign(stream=pd.Series(streams, dtype="str")))


def split_symbols(table: TextTable, column: str, known: Sequence[str]) -> tuple[np.ndarray, Ints]:
    """The symbols of all streams, end to end, and each stream's length. `122` and `1 2 2` are alike."""
    whole = set(known)
    streams = [
        list(filter(None, SEPARATORS.split(text))) if SEPARATORS.search(text) or text in whole else list(text)
        for text in _clean(table, column)
    ]
    lengths = np.array([len(stream) for stream in streams], np.int64)
    _check_length(table, column, lengths)
    symbols = np.array([symbol for stream in streams for symbol in stream], object)
    _check_leading_zeros(table, column, "0" in symbols)
    return symbols, lengths


def parse_bricks(table: TextTable, column: str, k: Ints) -> Streams:
    """Streams written as one group of K zeros and ones a step."""
    groups = [list(filter(None, SEPARATORS.split(text))) for text in _clean(table, column)]
    digits = ["".join(each) for each in groups]
    counts = np.array([len(text) for text in digits], np.int64)
    stray = np.array([bool(text.strip("01")) for text in digits])
    table.refuse(stray, column, "is not a stream of bricks. Write a 0 or 1 for each column: 0100 1101 0001.")
    sizes = [set(map(len, each)) for each in groups]
    ragged = np.array(
        [len(each) > 1 and size not in ({1}, {n}) for each, size, n in zip(groups, sizes, k, strict=True)]
    )
    table.refuse(
        ragged | (counts % k != 0), column, "does not have K digits for every step. Check it against k."
    )
    lengths = counts // k
    _check_length(table, column, lengths)
    _check_leading_zeros(table, column, True)
    bits = np.frombuffer("".join(digits).encode(), np.uint8) - ord("0")
    widths = np.repeat(k, lengths)
    starts, steps = offsets_of(widths)[:-1], np.zeros(len(widths), np.uint32)
    for position in range(k.max()):
        has = widths > position
        steps[has] |= bits[starts[has] + position].astype(np.uint32) << position
    return Streams(steps, lengths)


def _clean(table: TextTable, column: str) -> list[str]:
    text = table.cells[column]
    rounded = text.str.fullmatch(r"\d([.,]\d+)?[eE]\+\d+|\d{16,}\.0").to_numpy(bool)
    table.refuse(
        rounded,
        column,
        "is a stream that a spreadsheet has rounded to a number, so its steps are lost. "
        "Go back to the original file, and import this column as text.",
    )
    # Spreadsheets dress a stream of digits as a number: 122112.0, or 122,112.
    text = text.str.replace(r"^(\d{2,})[.,]0+$", r"\1", regex=True)
    grouped = text.str.fullmatch(r"\d{1,3}([,.]\d{3}){2,}")
    text = text.where(~grouped, text.str.replace(r"[,.]", "", regex=True))
    return text.where(~is_missing(text), "").tolist()


def _check_length(table: TextTable, column: str, lengths: Ints) -> None:
    table.refuse(lengths > MAX_STEPS, column, f"has more than {MAX_STEPS:,} steps, the limit.")


def _check_leading_zeros(table: TextTable, column: str, zero_is_a_symbol: bool) -> None:
    text = table.cells[column]
    digits = text[text.str.fullmatch(r"\d+")]
    if zero_is_a_symbol and digits.nunique() >= 40 and not digits.str.startswith("0").any():
        raise InputError(
            f"{table.file[0]}, column '{column}': no stream starts with 0, so a spreadsheet has probably "
            "dropped leading zeros. Go back to the original file, and import this column as text."
        )
