"""The sentences with which a plan answers."""

import pandas as pd

from hickfit.fitting.recovery.summaries import share_interval
from hickfit.reports.recovery.planning import _clear, _enough


def choice(*rows):
    """From (participants, trials, model, times picked, times clearly), each of 20 repeats."""
    table = pd.DataFrame(rows, columns=["participants", "trials", "model", "count", "clear"])
    table[["lower", "upper"]] = [share_interval(count, 20) for count in table["count"]]
    return table.assign(repeats=20, share=table["count"] / 20)


def test_a_design_is_enough_only_for_its_worst_model_and_if_larger_ones_are_too():
    table = choice(
        (4, 16, "a", 20, 0), (4, 16, "b", 20, 20), (8, 16, "a", 20, 3), (8, 16, "b", 10, 10),
        (16, 16, "a", 18, 5), (16, 16, "b", 20, 20), (32, 16, "a", 20, 17), (32, 16, "b", 20, 20),
    )  # fmt: skip
    assert "is 16 participants with 16 trials each. At worst it was right in 18 of 20" in _enough(table, 0.8)
    assert "above 80% from 32 participants" in _enough(table, 0.8)
    assert "has that chance from 32 participants" in _clear(table, 0.8)
    assert "No design" in _clear(table, 0.9) and "17 of 20 experiments from “a”" in _clear(table, 0.9)
