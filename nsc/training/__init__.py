"""Fitting a model's weights, and measuring how well they fit."""

from nsc.training.evaluation import evaluate
from nsc.training.history import History
from nsc.training.loop import fit

__all__ = ["History", "evaluate", "fit"]
