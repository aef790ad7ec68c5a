"""Tests run side by side in several processes, which must all collect the same ids."""

import torch

torch.set_num_threads(1)


def pytest_make_parametrize_id(val, argname):
    """Bytes may hold a timestamp, as gzip's and zip's do, so they are never part of an id."""
    return argname if isinstance(val, bytes) else None
