"""A neural-symbolic template compiler: weighted logic rules in, a torch.nn.Module out."""

from nsc import init
from nsc.data import Dataset, Sample
from nsc.errors import NscError, NscWarning
from nsc.explain import ask, draw, why, why_not
from nsc.language import (
    Aggregation,
    C,
    Check,
    Combination,
    F,
    Metadata,
    R,
    Template,
    Transformation,
    V,
    Weight,
)
from nsc.limits import Limits
from nsc.model import Model, compile
from nsc.model.file import load
from nsc.training import History, evaluate, fit, fit_least_squares, polynomial

__all__ = [
    "Aggregation",
    "C",
    "Check",
    "Combination",
    "Dataset",
    "F",
    "History",
    "Limits",
    "Metadata",
    "Model",
    "NscError",
    "NscWarning",
    "R",
    "Sample",
    "Template",
    "Transformation",
    "V",
    "Weight",
    "ask",
    "compile",
    "draw",
    "evaluate",
    "fit",
    "fit_least_squares",
    "init",
    "load",
    "polynomial",
    "why",
    "why_not",
]
