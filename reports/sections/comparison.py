"""Which model predicts best: for trials, for new people, and for each person."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ...fitting.analysis.comparison import CLEAR_ERRORS, CLEAR_SIZE
from ..blocks import Block, Gallery, alert, figures, fold, heading, note, table, text
from ..figures.comparison import plot_comparison, plot_gains, plot_prevalence
from ..figures.style import fit_title
from ..results import Contest, Results
from ..wording import number, together


def comparison(results: Results, gallery: Gallery) -> Iterator[Block]:
    yield note(
        "elpd is the log probability that a model gives to data that it has not seen, so higher is better. "
        f"A difference counts here if it is above {CLEAR_ERRORS} standard errors and above {CLEAR_SIZE}. "
        "The weights give the mixture of models that predicts best (stacking); they are not probabilities "
        "that a model is true."
    )
    for index, contest in enumerate(results.contests):
        yield from _contest(contest, gallery, [str(index + 1)] * (index > 0))


def _contest(contest: Contest, gallery: Gallery, suffix: list[str]) -> Iterator[Block]:
    fits, rows = contest.fits, contest.table.to_dict("records")
    unsound, several = [not row["converged"] for row in rows], len(rows) > 1
    yield table(
        f"Leave-one-out prediction of {contest.best.scores}. Standard errors allow for clustering by "
        "participant.",
        [
            "Model",
            "Difference",
            "Its SE",
            "Weight",
            "elpd",
            "Its SE",
            "Effective parameters",
            "Trials with Pareto k > 0.7",
        ],
        (
            [
                _name(contest, row),
                number(row["elpd_diff"]),
                number(row["dse"], 2),
                f"{row['weight']:.2f}",
                number(row["elpd"]),
                number(row["se"], 2),
                number(row["p_loo"], 2),
                row["high_k"],
            ]
            for row in rows
        ),
        unsound,
    )
    if any(row["high_k"] for row in rows):
        without = [f"{row['model']} {number(row['elpd_diff_low_k'])}" for row in rows[1:]]
        yield alert(
            "A trial with a Pareto k above 0.7 sways the fit too much for LOO to be exact. "
            + (f"Without those trials, the differences are {together(without)}. " if several else "")
            + (
                "If that changes a conclusion, let lapse be estimated, trim stray times with rt_range, or "
                "let fewer effects vary by participant."
            )
        )
    if not several:
        return
    ranking = "; ".join(f"{row['model']} {number(row['elpd_diff'])}" for row in rows)
    pictures = [
        gallery.add(
            plot_comparison(fits),
            f"Differences in elpd from the best model: {ranking}.",
            "comparison",
            *suffix,
        )
    ]
    for by in contest.gains["by"].unique():
        alt = (
            f"Each rival's elpd a trial, less that of {contest.best.name}, by "
            f"{'K' if by == 'k' else 'response time'}."
        )
        pictures.append(gallery.add(plot_gains(fits, by), alt, "gains", by, *suffix))
    yield figures(pictures)
    yield note(
        "Below zero, the best model predicts those trials better than its rival does. By time, a model can "
        "also gain merely by expecting such times more often."
    )
    if len(contest.best.trials.design.participants) > 1:
        yield from _people(contest, gallery, suffix)


def _name(contest: Contest, row: Any) -> str:
    return fit_title(contest.fits[row["model"]])


def _people(contest: Contest, gallery: Gallery, suffix: list[str]) -> Iterator[Block]:
    fits, rows = contest.fits, contest.table.to_dict("records")
    unsound, name = [not row["converged"] for row in rows], partial(_name, contest)

    yield heading("New participants, and individual strategies")
    pictures = []
    if "new_elpd" in contest.table and contest.table["new_elpd"].notna().all():
        yield table(
            "Predicting all of a participant's trials from the other participants, with that person's "
            "effects integrated out.",
            ["Model", "Difference", "Its SE", "elpd", "Participants with Pareto k > 0.7"],
            (
                [
                    name(row),
                    number(row["new_elpd_diff"]),
                    number(row["new_dse"], 2),
                    number(row["new_elpd"]),
                    int(row["new_high_k"]),
                ]
                for row in rows
            ),
            unsound,
        )
        if contest.table["new_high_k"].any():
            yield note(
                "A high Pareto k marks someone who moves the group's estimates a good deal. Their "
                "prediction is somewhat optimistic, so do not lean on a narrow difference."
            )
        pictures.append(
            gallery.add(
                plot_comparison(fits, True),
                "Differences in elpd for new participants, as in the table above.",
                "comparison-new-participants",
                *suffix,
            )
        )
    else:
        yield text(
            "Prediction of new participants needs three or more of them, and no group nested within "
            "participants."
        )
    shares = contest.prevalence.to_dict("records")
    yield table(
        "If each person follows one of these models, how common is each?",
        ["Model", "Best for", "Share of the population", "95% interval", "Chance of being the commonest"],
        (
            [
                name(row),
                row["best_for"],
                f"{row['mean']:.2f}",
                f"{row['lower']:.2f} to {row['upper']:.2f}",
                f"{row['p_commonest']:.2f}",
            ]
            for row in shares
        ),
        unsound,
    )
    pictures.append(
        gallery.add(
            plot_prevalence(fits),
            "The share of the population that follows each model, as in the table above.",
            "prevalence",
            *suffix,
        )
    )
    yield figures(pictures)
    people = []
    for person, own in contest.participants.groupby("participant", sort=False):
        likeliest = own.loc[own["probability"].idxmax()]
        people.append(
            [
                person,
                name(likeliest),
                f"{likeliest['probability']:.2f}",
                *(f"{gap:.1f}".replace("-", "−") for gap in own["elpd_diff"]),
            ]
        )
    caption = "Each participant's likeliest model, and each model's elpd less the best for that person."
    yield fold(
        "Each participant",
        [table(caption, ["Participant", "Likeliest model", "Its probability", *map(name, rows)], people)],
    )
