"""Fit one model to simulated trials, and print its estimates."""

from hickfit.data import Bricks, read_trials
from hickfit.fitting import condition_table, fit, participant_table
from hickfit.models import MaxMinusNext
from hickfit.workflows import demo_trials

table, _ = demo_trials(participants=4)  # simulated; pass your own file's name in its place
trials = read_trials(table, task=Bricks())

result = fit(MaxMinusNext(threshold="emphasis + (1 | participant)", impatience=0), trials)
print(result)
print(condition_table(result).round(2))
print(participant_table(result).round(2))
