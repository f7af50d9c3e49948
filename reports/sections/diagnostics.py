"""Whether each fit converged, and how exact its likelihood is."""

from collections.abc import Iterator

from ...fitting import convergence
from ..blocks import Block, alert, note, table
from ..results import Results
from ..wording import number


def diagnostics(results: Results) -> Iterator[Block]:
    fits = results.ranked
    yield table(
        f"A fit has converged if R-hat is at most {convergence.MOST_R_HAT}, both effective sample sizes "
        f"(ESS) are at least {convergence.FEWEST_EFFECTIVE} and nothing diverged.",
        [
            "Model",
            "Converged",
            "Largest R-hat",
            "Smallest bulk ESS",
            "Smallest tail ESS",
            "Divergences",
            "Draws",
            "Seconds",
        ],
        (
            [
                fit.name,
                "yes" if fit.converged else "NO",
                f"{found.r_hat_max:.3f}",
                number(found.ess_bulk_min, 1),
                number(found.ess_tail_min, 1),
                found.divergences,
                f"{found.draws:,}",
                number(fit.seconds, 2),
            ]
            for fit in fits
            for found in [fit.diagnostics]
        ),
        (not fit.converged for fit in fits),
    )
    for name, reason in results.failures.items():
        yield alert(f"{name} could not be fitted: {reason}")
    for fit in fits:
        yield from (
            alert(f"{fit.name}: {fault}. {remedy}") for fault, remedy in fit.diagnostics.faults.items()
        )
    yield note(
        "R-hat says whether the chains agree, and ESS how many independent draws they are worth: if either "
        "fails, raise max_draws. A divergence marks a region that the sampler could not explore: simplify "
        "the formulas or narrow a prior."
    )
    approximate = [fit for fit in fits if fit.plan is not None]
    if not approximate:
        yield note("Every likelihood here is exact.")
        return
    yield table(
        "The error of likelihoods that are not exact",
        [
            "Model",
            "Numerical error (total variation)",
            "Simulations for each condition",
            "Monte Carlo shift (posterior SDs)",
        ],
        (
            [
                fit.name,
                f"{fit.diagnostics.interpolation_error:.4f}",
                *(
                    (f"{streams:,}", f"{fit.diagnostics.monte_carlo_shift:.3f}")
                    if (streams := (fit.plan or {}).get("streams"))
                    else ("", "")
                ),
            ]
            for fit in approximate
        ),
    )
    yield note(
        "Numerical error is the share of probability that interpolation or quadrature misplaces. The shift "
        "is the most that a group-level mean moves between half of the simulations and all of them. "
        f"hickfit refines a likelihood until these are below {convergence.MOST_VARIATION} and "
        f"{convergence.MOST_SHIFT}. If one is not, fix a parameter with a number."
    )
