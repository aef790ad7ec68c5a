"""Fitting a model's weights, and measuring how well they fit."""

from nsc.training.evaluation import evaluate
from nsc.training.history import History
from nsc.training.least_squares import fit_least_squares
from nsc.training.loop import fit
from nsc.training.polynomials import polynomial

__all__ = ["History", "evaluate", "fit", "fit_least_squares", "polynomial"]
