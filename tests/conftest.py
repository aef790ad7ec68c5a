"""Tests run side by side in several processes, which must all collect the same ids.

Random tests draw the same cases in every run. NSC_SEED=7 makes them draw others.
"""

import os
from random import Random

import pytest
import torch
from hypothesis import settings

from nsc.tuning import TUNING

SEED = os.environ.get("NSC_SEED")

torch.set_num_threads(1)
TUNING.check_passes = True
settings.register_profile("nsc", derandomize=SEED is None, deadline=None, database=None)
settings.load_profile("nsc")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.hypothesis_seed = SEED


def pytest_make_parametrize_id(val, argname):
    """Bytes may hold a timestamp, as gzip's and zip's do, so they are never part of an id."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def random(request):
    """A generator that depends on the test's name and on NSC_SEED alone."""
    return Random(f"{SEED} {request.node.name}")
