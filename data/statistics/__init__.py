"""Descriptive statistics, applied alike to observed and simulated trials."""

from .base import Statistic, describe

__all__ = ["Statistic", "describe"]
