"""A neural-symbolic template compiler: weighted logic rules in, a torch.nn.Module out."""

from nsc import init
from nsc.data import Dataset, Sample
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

__all__ = [
    "Aggregation",
    "C",
    "Check",
    "Combination",
    "Dataset",
    "F",
    "Metadata",
    "R",
    "Sample",
    "Template",
    "Transformation",
    "V",
    "Weight",
    "init",
]
