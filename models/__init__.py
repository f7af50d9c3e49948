"""Models: their parameters, simulators and likelihoods."""

from .base import Model
from .simulation import simulate
from .visible.custom import StoppingRule
from .visible.known import Known
from .visible.max_minus import MaxMinusAverage, MaxMinusNext
from .visible.vague import Vague

__all__ = ["Known", "MaxMinusAverage", "MaxMinusNext", "Model", "StoppingRule", "Vague", "simulate"]
