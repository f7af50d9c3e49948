"""Compare two stopping rules on simulated trials whose streams were recorded, and write a report."""

from hickfit.data import Bricks, make_design
from hickfit.fitting import compare, fit
from hickfit.models import Known, MaxMinusNext, simulate
from hickfit.reports import write_report

design = make_design(Bricks(), {"participant": ["ann", "bo", "cy"] * 120, "k": [2, 4, 8, 12] * 90})
truth = MaxMinusNext(threshold=3.5, impatience=0.03, noise=0.4, lag=0.5, lag_spread=0.3)
trials = simulate(truth, design, seed=1, streams=True)

fits = {"heuristic": fit(MaxMinusNext(), trials), "ideal": fit(Known(), trials)}
print(compare(fits)[["model", "elpd_diff", "dse", "weight", "converged"]].round(1))
write_report(fits, "results/comparison.html")
