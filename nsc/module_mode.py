"""Put a torch module in training or evaluation mode for a while."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def in_mode(module: torch.nn.Module, *, training: bool) -> Iterator[None]:
    """A part that its owner left in evaluation mode, in a module that trains, stays so."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        if not (training and module.training):
            module.train(training)
        yield
    finally:
        for part, mode in modes:
            part.training = mode
