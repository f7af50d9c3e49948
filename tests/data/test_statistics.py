"""Descriptive statistics against the same ones worked out plainly with pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import small_experiment

from hickfit.data import Bricks, describe, read_trials
from hickfit.data.statistics.base import loftus_masson

CELL = ["participant", "emphasis", "k"]


@pytest.fixture(scope="module")
def frame():
    return small_experiment(ks=(2, 4, 8), repeats=25)[0].sample(frac=0.8, random_state=0).sort_values(CELL)


@pytest.fixture(scope="module")
def described(frame):
    table = describe(read_trials(frame, Bricks()), by="emphasis")

    def values(name, group=False, series=""):
        rows = table[
            (table["statistic"] == name)
            & ((table["participant"] == "") == group)
            & (table["series"] == series)
        ]
        return rows["observed"].to_numpy()

    return values


def test_means_and_quantiles(frame, described):
    cells = frame.groupby(CELL)
    assert described("mean_time") == pytest.approx(cells["rt"].mean().to_numpy())
    assert described("sd_time") == pytest.approx(cells["rt"].std().to_numpy())
    assert described("quantiles", series="30%") == pytest.approx(cells["rt"].quantile(0.3).to_numpy())
    assert described("accuracy", group=True) == pytest.approx(
        cells["correct"].mean().groupby(CELL[1:]).mean().to_numpy(float)
    )


def test_hicks_line(frame, described):
    means = frame.groupby(CELL)["rt"].mean().unstack()
    slope, intercept = np.polyfit([1, 2, 3], means.to_numpy().T, 1)
    assert described("hick_slope") == pytest.approx(slope)
    assert described("hick_intercept") == pytest.approx(intercept)


def test_information_from_the_confusion_matrix(frame, described):
    def mutual(own):
        counts = pd.crosstab(own["target"], own["choice"]).to_numpy()
        return sum(stats.entropy(counts.sum(axis=axis), base=2) for axis in (0, 1)) - stats.entropy(
            counts.ravel(), base=2
        )

    assert described("information", group=True) == pytest.approx(
        [mutual(own) for _, own in frame.groupby(CELL[1:])]
    )


def test_information_from_accuracy_alone():
    frame = pd.DataFrame({"rt": 1.13, "k": np.repeat([4, 8], 8), "correct": [1] * 8 + [1] + [0] * 7})
    rows = describe(read_trials(frame, Bricks())).query("statistic == 'information' and participant == ''")
    assert rows["observed"].to_numpy() == pytest.approx([2, 0], abs=1e-12)


def test_leads_and_tallest_columns(frame, described):
    def heights(row, back=0):
        bricks = np.array([[int(digit) for digit in step] for step in row.stream.split()]).reshape(-1, row.k)
        return bricks[: len(bricks) - back].sum(axis=0)

    rows = list(frame.itertuples())
    frame = frame.assign(
        lead=[np.diff(np.sort(heights(row))[-2:])[0] for row in rows],
        now=[heights(row)[int(row.choice) - 1] == heights(row).max() for row in rows],
        before=[
            heights(row, 2)[int(row.choice) - 1] == heights(row, 2).max()
            if len(row.stream.split()) > 2
            else np.nan
            for row in rows
        ],
    )
    assert described("lead_at_response") == pytest.approx(frame.groupby(CELL)["lead"].mean().to_numpy())
    assert described("tallest_chosen") == pytest.approx(frame.groupby(CELL)["now"].mean().to_numpy())
    assert described("tallest_by_lag")[2::7] == pytest.approx(
        frame.groupby(CELL[:2])["before"].mean().to_numpy(float)
    )


def test_loftus_masson_for_two_cells_is_the_paired_standard_error():
    values = np.random.default_rng(0).normal(size=(12, 2)) + 50 * np.arange(12)[:, None]
    assert loftus_masson(values) == pytest.approx([stats.sem(values[:, 0] - values[:, 1]) / 2**0.5] * 2)


def test_loftus_masson_between_participants_is_the_pooled_standard_error():
    first, second = np.random.default_rng(0).normal(size=(2, 10))
    values = np.full((20, 2), np.nan)
    values[:10, 0], values[10:, 1] = first, second
    assert loftus_masson(values) == pytest.approx(
        [np.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 20)] * 2
    )
