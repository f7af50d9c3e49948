"""Fit a race to simulated choices, and see whether it reproduces their times."""

from pathlib import Path

from hickfit.data import Choice, make_design
from hickfit.fitting import fit, predictive_checks
from hickfit.models import Race, simulate
from hickfit.reports import plot_check

design = make_design(Choice(), {"k": [2, 4, 8] * 200})
trials = simulate(Race(threshold=4, quality=1.5, rate=12, lag=0.3, lag_spread=0.2), design, seed=1)

result = fit(Race(), trials)
group = predictive_checks(result).query("participant == '' and statistic == 'mean_time'")
print(group[["x", "observed", "lower", "upper", "outside"]].round(2))

Path("results").mkdir(exist_ok=True)
plot_check(result, "quantiles").savefig("results/quantiles.pdf")
