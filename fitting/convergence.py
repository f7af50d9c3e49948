"""Whether draws can be trusted."""

from dataclasses import dataclass, field, replace
from typing import Any

import arviz_stats.base
import numpy as np

from ..data.arrays import Floats
from .hierarchy.structure import Draws, Structure

array_stats: Any = arviz_stats.base.array_stats  # pyright: ignore[reportPrivateImportUsage]

MOST_R_HAT, FEWEST_EFFECTIVE = 1.01, 400
MOST_EFFECT_R_HAT = 1.05
MOST_SHIFT = 0.1  # posterior SDs that Monte Carlo error in a likelihood may move a group-level mean
MOST_VARIATION = 0.01  # total variation between a tabulated distribution and the exact one


@dataclass(frozen=True)
class Diagnostics:
    """R-hat and ESS are the worst over group-level parameters; `r_hat_effects` is over participants' effects.

    The last three fields describe a likelihood that is not exact. `monte_carlo_shift` is the most that a
    group-level mean moves, in posterior SDs, between half of the simulations and all of them. `outside` has
    the parameters whose draws left the table.
    """

    r_hat_max: float
    ess_bulk_min: float
    ess_tail_min: float
    divergences: int
    r_hat_effects: float
    draws: int
    interpolation_error: float = 0.0
    monte_carlo_shift: float = 0.0
    outside: dict[str, float] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return not self.faults

    @property
    def mixed(self) -> bool:
        """Whether nothing is left that more draws would mend."""
        return replace(self, divergences=0, outside={}, interpolation_error=0).converged

    @property
    def faults(self) -> dict[str, str]:
        """What stops the fit from being trusted, each with what to do about it."""
        simplify = "Simplify the formulas, fix a weakly measured parameter, or narrow its prior."
        longer = f"Raise max_draws. If that does not help: {simplify[0].lower()}{simplify[1:]}"
        effective = min(self.ess_bulk_min, self.ess_tail_min)
        checks = [
            (not self.r_hat_max <= MOST_R_HAT, f"R-hat is {self.r_hat_max:.3f}, above {MOST_R_HAT}", longer),
            (
                not effective >= FEWEST_EFFECTIVE,
                f"the effective sample size is {effective:.0f}, below {FEWEST_EFFECTIVE}",
                longer,
            ),
            (self.divergences > 0, f"{self.divergences:,} transition(s) diverged", simplify),
            (
                not self.r_hat_effects <= MOST_EFFECT_R_HAT,
                f"chains disagree about some participant's effects (R-hat {self.r_hat_effects:.2f})",
                "Look for a participant whose data the model cannot describe, in the participants' table.",
            ),
            (
                bool(self.outside),
                f"{', '.join(self.outside)} pressed on the edge of the range that the likelihood can cover",
                "Fix that parameter with a number, or narrow its prior.",
            ),
            (
                self.interpolation_error > MOST_VARIATION,
                f"the likelihood's numerical error is {self.interpolation_error:.3f}, above {MOST_VARIATION}",
                "Fix a parameter with a number, so that the others can be covered more finely.",
            ),
        ]
        return {fault: remedy for failed, fault, remedy in checks if failed}


def group_level(structure: Structure, draws: Draws) -> Floats:
    """Coefficients, SDs and correlations, along the last axis."""
    coefficients = draws.latent[..., : structure.coefficients] @ structure.uncentre
    return np.concatenate([coefficients, draws.sd, draws.correlation], axis=-1)


def diagnose(structure: Structure, draws: Draws, divergences: int) -> Diagnostics:
    """From draws shaped (chains, draws, …)."""
    shared, effects = group_level(structure, draws), draws.latent[..., structure.coefficients :]
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(all="ignore"):  # a chain that never moved has no variance, and fails as NaN
        return Diagnostics(
            r_hat_max=float(np.max(array_stats.rhat(shared, **axes))),
            ess_bulk_min=float(np.min(array_stats.ess(shared, method="bulk", **axes))),
            ess_tail_min=float(np.min(array_stats.ess(shared, method="tail", prob=(0.05, 0.95), **axes))),
            divergences=divergences,
            r_hat_effects=float(np.max(array_stats.rhat(effects, method="split", **axes)))
            if effects.size
            else 1.0,
            draws=shared.shape[0] * shared.shape[1],
        )
