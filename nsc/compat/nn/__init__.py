"""Modules, losses, initialisers, optimisers and training loops."""

from nsc.compat.nn import module as _modules
from nsc.compat.nn.evaluator import get_evaluator, get_neuralogic_layer
from nsc.compat.nn.init import Constant, Glorot, He, Initializer, Longtail, Normal, Torch, Uniform
from nsc.compat.nn.loss import MSE, CrossEntropy, ErrorFunction, SoftEntropy
from nsc.compat.nn.metrics import Metric, compute_metrics
from nsc.compat.nn.module import *  # noqa: F403
from nsc.compat.nn.optim import SGD, Adam, Optimizer
from nsc.compat.nn.torch_function import NeuraLogic
from nsc.compat.nn.trainer import (
    CheckpointCallback,
    EarlyStoppingCallback,
    ProgressCallback,
    Trainer,
    TrainerCallback,
    TrainerHistory,
)

__all__ = [
    "MSE",
    "SGD",
    "Adam",
    "CheckpointCallback",
    "Constant",
    "CrossEntropy",
    "EarlyStoppingCallback",
    "ErrorFunction",
    "Glorot",
    "He",
    "Initializer",
    "Longtail",
    "Metric",
    "NeuraLogic",
    "Normal",
    "Optimizer",
    "ProgressCallback",
    "SoftEntropy",
    "Torch",
    "Trainer",
    "TrainerCallback",
    "TrainerHistory",
    "Uniform",
    "compute_metrics",
    "get_evaluator",
    "get_neuralogic_layer",
]
__all__ += _modules.__all__
