"""Formulas, priors and the coordinates of the sampler."""

import numpy as np
import pytest
from scipy import special, stats
from support import small_experiment

from hickfit.data import Bricks, InputError, read_trials
from hickfit.fitting.analysis.prediction import draw_prior
from hickfit.fitting.hierarchy.regression import pinned, resolve
from hickfit.fitting.hierarchy.structure import Draws, Structure
from hickfit.fitting.sampling.climbing import climb
from hickfit.fitting.sampling.density import compile_density
from hickfit.fitting.sampling.guide import first_guess
from hickfit.models import MaxMinusNext
from hickfit.models.likelihood import Resources


@pytest.fixture(scope="module")
def trials():
    frame = small_experiment(participants=9, repeats=6, ks=(2, 4, 8))[0]
    number = frame["participant"].str[1:].astype(int)
    frame = frame.assign(
        site=number % 3,
        age=20.0 + number,
        item=frame["trial"] % 4,
        twice=2 * frame["k"],
        gap=frame["trial"].where(frame.index != 4),
    )
    return read_trials(frame, Bricks())


def regression(trials, formula, **priors):
    return resolve(MaxMinusNext(threshold=formula, priors={"threshold": priors}), trials)["threshold"]


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("emphasis * log(k)", ["Intercept", "emphasis[speed]", "log(k)", "emphasis[speed]:log(k)"]),
        ("0 + emphasis", ["emphasis[accuracy]", "emphasis[speed]"]),
        (
            "emphasis / k - 1",
            ["emphasis[accuracy]", "emphasis[speed]", "emphasis[accuracy]:k", "emphasis[speed]:k"],
        ),
        ("~ C(k, 4)", ["Intercept", "C(k, 4)[2]", "C(k, 4)[8]"]),
        ("S(emphasis) + I(k^2)", ["Intercept", "S(emphasis)[accuracy]", "I(k ** 2)"]),
        ("k * age - k:age", ["Intercept", "k", "age"]),
    ],
)
def test_terms_are_those_of_r(trials, formula, names):
    assert regression(trials, formula).columns.names == names


def test_columns_hold_the_predictors(trials):
    table = trials.design.table
    matrix = regression(trials, "S(emphasis):log(k) + log(k) + scale(age)").columns.matrix
    assert matrix[:, 2] == pytest.approx(stats.zscore(table["age"], ddof=1))
    assert matrix[:, 3] == pytest.approx(np.where(table["emphasis"] == "speed", -1, 1) * np.log(table["k"]))


def test_bars_and_groups(trials):
    assert regression(trials, "(emphasis + k | participant)").effects[0].block == [0, 0, 0]
    assert regression(trials, "(emphasis + k || participant)").effects[0].block == [0, 1, 2]
    assert [
        (each.group, len(each.levels)) for each in regression(trials, "(1 | site/participant)").effects
    ] == [("site", 3), ("site:participant", 9)]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("k + twice", "cannot identify twice.*told apart from k"),
        ("(age | participant)", "cannot vary by participant"),
        ("emphsis", "Did you mean 'emphasis'"),
        ("gap", "missing or undefined on 1 trial.*row 5"),
        ("log(trial)", "undefined"),
        ("rt", "no column 'rt'"),
        ("threshold ~ k", "only the right side"),
        ("exec('1')", "not an allowed function"),
        ("k.apply(print)", "not allowed"),
        ("C(k, 3)", "no level '3'"),
    ],
)
def test_faulty_formulas_are_refused(trials, formula, message):
    with pytest.raises(InputError, match=message):
        regression(trials, formula)


def test_priors_can_be_set_and_are_printed(trials):
    chosen = {
        "Intercept": "student_t(4, 1, 0.3)",
        "emphasis": "Normal(-0.5, 0.1)",
        "sd": "exponential(3)",
        "cor": "lkj(4)",
    }
    assert regression(trials, "emphasis + (emphasis | participant)", **chosen).priors_in_force() == {
        "Intercept": "student_t(4, 1, 0.3)",
        "emphasis[speed]": "normal(-0.5, 0.1)",
        "sd(Intercept | participant)": "exponential(3)",
        "sd(emphasis[speed] | participant)": "exponential(3)",
        "cor(participant)": "lkj(4)",
    }
    for priors, message in (
        ({"speed": "normal(0, 1)"}, "matches no term"),
        ({"emphasis": "normal(0, -1)"}, "not above 0"),
        ({"emphasis": "lkj(1)"}, "not a prior"),
    ):
        with pytest.raises(InputError, match=message):
            regression(trials, "emphasis", **priors)


def test_writing_out_the_defaults_changes_nothing(trials):
    model = MaxMinusNext(threshold="emphasis + log(k) + (emphasis | participant)")
    before, after = Structure(model, trials), Structure(pinned(model, trials), trials)
    assert (before.coefficient_priors, before.sd_priors) == (after.coefficient_priors, after.sd_priors)
    assert (before.matrix != after.matrix).nnz == 0


def test_correlations_have_the_lkj_marginal(trials):
    structure = Structure(MaxMinusNext(threshold="(emphasis + C(k) | participant)"), trials)
    for correlations in draw_prior(structure, np.random.default_rng(0), 3000).correlation.T:
        assert (
            stats.kstest(correlations / 2 + 0.5, stats.beta(3, 3).cdf).pvalue > 1e-3
        )  # η − 1 + d/2, for η = 2 and d = 4


@pytest.fixture(scope="module")
def crossed(trials):
    priors = {"threshold": {"emphasis": "student_t(4, 0, 1)", "sd(item)": "lognormal(-2, 0.5)"}}
    model = MaxMinusNext(
        threshold="emphasis + log(k) + (emphasis + log(k) | participant) + (1 | item)", priors=priors
    )
    structure = Structure(model, trials)
    likelihood = model.build_likelihood(trials, structure.cells, Resources())
    guide = climb(first_guess(structure, model.starts(trials)), likelihood)
    return (
        structure,
        likelihood,
        guide,
        compile_density(guide, likelihood),
        guide.draw(np.random.default_rng(0), 3),
    )


def jacobian(function, point):
    return np.array(
        [(function(point + nudge) - function(point - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(len(point))]
    )


def test_the_sampled_density_is_the_textbook_posterior(crossed):
    """Priors, centred normal effects and the likelihood, by SciPy, times a numerical Jacobian."""
    structure, likelihood, guide, density, points = crossed

    def textbook(point):
        latent, sd, correlation = guide.unfold(point)
        total = likelihood(structure.values(latent))[0]
        for prior, value in zip(
            structure.coefficient_priors + structure.sd_priors,
            [*latent[: structure.coefficients], *sd],
            strict=True,
        ):
            total += prior.distribution().logpdf(value)
        for group, covariance in zip(structure.groups, structure.covariances(sd, correlation), strict=True):
            total += (
                stats.multivariate_normal(cov=covariance)
                .logpdf(latent[group.start : group.end].reshape(-1, group.width))
                .sum()
            )
            total += np.log(np.linalg.det(covariance) / np.prod(np.diag(covariance)))  # LKJ(2)
        return total + np.linalg.slogdet(jacobian(lambda at: np.concatenate(guide.unfold(at)), point))[1]

    gaps = [density(point)[0] - textbook(point) for point in points]
    assert np.ptp(gaps) < 1e-5


def test_the_gradient_is_the_densitys(crossed):
    *_, density, points = crossed
    assert density(points[0])[1] == pytest.approx(
        jacobian(lambda at: density(at)[0], points[0]), rel=1e-4, abs=1e-4
    )


def test_points_and_labels_can_be_recovered(crossed):
    structure, _, guide, _, points = crossed
    draws = guide.unfold(points)
    assert guide.locate(Draws(*(part[0] for part in draws))) == pytest.approx(points[0])
    assert np.hstack(structure.flatten(structure.label(draws))) == pytest.approx(np.hstack(draws))


def test_labelled_coefficients_are_lme4s(crossed, trials):
    structure, _, guide, _, points = crossed
    draw, table = guide.unfold(points[0]), trials.design.table
    named = structure.label(draw)
    columns = np.column_stack([np.ones(len(table)), table["emphasis"] == "speed", np.log(table["k"])])
    own = named["threshold"] + named["threshold_participant"][trials.design.participant]
    expected = np.exp((columns * own).sum(axis=1) + named["threshold_item"][table["item"].astype(int), 0])
    assert structure.values(draw.latent)[structure.cells.index, 0] == pytest.approx(expected)
    assert structure.values(draw.latent)[0, 5] == pytest.approx(special.expit(named["lapse"][0]))
