"""Comparing fits by how well they predict."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from arviz_stats.loo.compare import compare as compare_elpd
from arviz_stats.utils import ELPDDataLOO

from ...data import InputError
from ...data.arrays import Floats, Ints
from ...data.problems import listing
from ..fits import Fit
from .estimates import summarise
from .validation import assess

HIGH_K = 0.7
# A difference in elpd counts if it is above both of these (ArviZ warns of differences below 4).
CLEAR_ERRORS, CLEAR_SIZE = 2, 4
PREVALENCE_DRAWS = 4000

type Fits = Mapping[str, Fit] | Sequence[Fit]


def by_name(fits: Fits) -> dict[str, Fit]:
    """Fits under the names that tables will use."""
    named = dict(fits) if isinstance(fits, Mapping) else {fit.name: fit for fit in fits}
    if not named or len(named) < len(fits):
        raise InputError(
            "give one or more fits with different names, as in {'simple': fit_1, 'impatient': fit_2}."
        )
    if len({fit.trials.fingerprint() for fit in named.values()}) > 1:
        raise InputError(
            f"{listing(named)} were not all fitted to the same trials, so they cannot be compared."
        )
    return {name: fit.renamed(name) for name, fit in named.items()}


def _comparable(fits: Fits) -> dict[str, Fit]:
    named = by_name(fits)
    if len({fit.scores for fit in named.values()}) > 1:
        events = "; ".join(f"{name} scores {fit.scores}" for name, fit in named.items())
        raise InputError(f"these fits score different events, so they cannot be compared: {events}.")
    return dict(sorted(named.items(), key=lambda pair: -float(assess(pair[1])["elpd"].sum())))


def compare(fits: Fits) -> pd.DataFrame:
    """PSIS-LOO over trials, best first, with ArviZ's stacking weights.

    `se` and `dse` allow for trials being clustered in participants, and are never below ArviZ's, which treat
    trials as independent and are given as `se_trials` and `dse_trials`. `high_k` counts the trials with a
    Pareto k above 0.7, and `elpd_diff_low_k` leaves out those of either model. `new_*` are for predicting a
    participant who was not in the data.

    Example: `compare({"impatient": first_fit, "vague": second_fit})`.
    """
    named = _comparable(fits)
    results, best = {name: assess(fit) for name, fit in named.items()}, next(iter(named))
    who, rows = named[best].trials.design.participant, []
    weights = _stacking_weights(named)
    for name, result in results.items():
        elpd, unsure = result["elpd"].to_numpy(), result["pareto_k"].to_numpy() > HIGH_K
        gap = elpd - results[best]["elpd"].to_numpy()
        sure = ~unsure & ~(results[best]["pareto_k"].to_numpy() > HIGH_K)
        rows.append(
            {
                "model": name,
                "elpd": elpd.sum(),
                "se": standard_error(elpd, who),
                "elpd_diff": gap.sum(),
                "dse": standard_error(gap, who),
                "weight": weights[name],
                "p_loo": float(result["p"].sum()),
                "se_trials": standard_error(elpd),
                "dse_trials": standard_error(gap),
                "high_k": int(unsure.sum()),
                "max_k": float(result["pareto_k"].max()),
                "elpd_diff_low_k": gap[sure].sum(),
            }
        )
        if "new_elpd" in result and "new_elpd" in results[best]:
            gap = (result["new_elpd"] - results[best]["new_elpd"]).to_numpy()
            rows[-1] |= {
                "new_elpd": float(result["new_elpd"].sum()),
                "new_elpd_diff": gap.sum(),
                "new_dse": float(np.sqrt(len(gap)) * gap.std(ddof=1)),
                "new_high_k": int((result["new_pareto_k"] > HIGH_K).sum()),
            }
        rows[-1] |= {"converged": named[name].converged, "scores": named[name].scores}
    return pd.DataFrame(rows)


def standard_error(pointwise: Floats, cluster: Ints | None = None) -> float:
    """Of a sum over trials: the larger of the independent and the cluster-robust estimate."""
    variance = len(pointwise) * pointwise.var()
    if cluster is not None and (count := len(np.unique(cluster))) > 1:
        variance = max(
            variance, (np.bincount(cluster, pointwise - pointwise.mean()) ** 2).sum() * count / (count - 1)
        )
    return float(np.sqrt(variance))


def is_clear(difference: float, error: float) -> bool:
    return abs(difference) > max(CLEAR_ERRORS * error, CLEAR_SIZE)


def _stacking_weights(named: Mapping[str, Fit]) -> Mapping[str, float]:
    if len(named) == 1:
        return dict.fromkeys(named, 1.0)
    packed = {}
    for name, fit in named.items():
        result = assess(fit)
        packed[name] = ELPDDataLOO(
            elpd=float(result["elpd"].sum()),
            se=standard_error(result["elpd"].to_numpy()),
            p=float(result["p"].sum()),
            n_samples=result.sizes["sample"],
            n_data_points=result.sizes["trial"],
            scale="log",
            warning=False,
            good_k=HIGH_K,
            elpd_i=result["elpd"],
            pareto_k=result["pareto_k"],
        )
    return compare_elpd(packed, round_to="none")["weight"].to_dict()


def compare_participants(fits: Fits) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Which model fits each participant, and how common each is in the population.

    Each participant is taken to follow one model, drawn with shares that have a flat Dirichlet prior (random-
    effects model selection). The evidence is the prediction of that participant from all the others or, where
    that is not available, their trials' LOO.
    """
    named = _comparable(fits)
    results = [assess(fit) for fit in named.values()]
    design = next(iter(named.values())).trials.design
    elpd = np.column_stack([np.bincount(design.participant, result["elpd"]) for result in results])
    evidence = (
        np.column_stack([each["new_elpd"] for each in results])
        if all("new_elpd" in each for each in results)
        else elpd
    )
    shares, membership = _mixture(evidence)
    people = pd.DataFrame({
        "participant": np.repeat(design.participants, len(named)), "model": list(named) * len(elpd),
        "elpd": elpd.ravel(), "elpd_diff": (elpd - elpd.max(axis=1, keepdims=True)).ravel(),
        "probability": membership.ravel(), "converged": [fit.converged for fit in named.values()] * len(elpd),
    })  # fmt: skip
    population = pd.DataFrame(
        {
            "model": list(named),
            "best_for": np.bincount(elpd.argmax(axis=1), minlength=len(named)),
            **summarise(shares),
            "p_commonest": np.bincount(shares.argmax(axis=1), minlength=len(named)) / len(shares),
            "converged": [fit.converged for fit in named.values()],
        }
    )
    return people, population


def _mixture(evidence: Floats) -> tuple[Floats, Floats]:
    """Gibbs draws of the population's shares, and each participant's chance of following each model."""
    rng = np.random.default_rng(0)
    likelihood = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    shares = [np.ones(evidence.shape[1])]
    membership = np.zeros(evidence.shape)
    warm_up = PREVALENCE_DRAWS // 10
    for step in range(warm_up + PREVALENCE_DRAWS):
        chances = likelihood * shares[-1] / (likelihood @ shares[-1])[:, None]
        shares.append(rng.dirichlet(1 + rng.multinomial(1, chances).sum(axis=0)))
        membership += chances * (step >= warm_up) / PREVALENCE_DRAWS
    return np.array(shares[-PREVALENCE_DRAWS:]), membership


def gains(fits: Fits) -> pd.DataFrame:
    """Each model's elpd less the best model's, per trial, by K and by fifth of response time."""
    named = _comparable(fits)
    (best, *others), trials = named, next(iter(named.values())).trials
    fifth = np.searchsorted(np.nanquantile(trials.rt, [0.2, 0.4, 0.6, 0.8]), trials.rt)
    parts = [
        ("time", np.median(trials.rt[own]), own)
        for at in range(5)
        if (own := trials.responded & (fifth == at)).any()
    ]
    if len(ks := np.unique(trials.design.k)) > 1:
        parts += [("k", k, trials.design.k == k) for k in ks]
    rows = []
    for name in others:
        gap = (assess(named[name])["elpd"] - assess(named[best])["elpd"]).to_numpy()
        for by, value, own in parts:
            error = standard_error(gap[own], trials.design.participant[own]) / own.sum()
            rows.append(
                (
                    name,
                    best,
                    by,
                    value,
                    own.sum(),
                    gap[own].mean(),
                    error,
                    named[name].converged and named[best].converged,
                )
            )
    return pd.DataFrame(
        rows, columns=["model", "against", "by", "value", "trials", "elpd_diff", "dse", "converged"]
    )
