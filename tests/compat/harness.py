"""Runs one program on neuralogic and on nsc.compat, from the same weights."""

import faulthandler
import functools
import importlib
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

_SCRATCH = tempfile.TemporaryDirectory()
_UP_TO_ROOT = "/.." * 32  # neuralogic appends one of its paths to the working directory

PATHS = (
    *("core", "dataset", "nn", "nn.module", "nn.init", "nn.optim.lr_scheduler"),
    *("nn.torch_function", "nn.module.general.rnn", "nn.module.general.gru"),
    *("nn.module.general.lstm", "utils.data", "core.builder.components"),
)


@functools.cache
def library(root):
    """All that a program would import."""
    names = {}
    for path in PATHS:
        names |= vars(importlib.import_module(f"{root}.{path}"))
    return SimpleNamespace(**names)


@functools.cache
def _started():
    jpype = pytest.importorskip("jpype")
    neuralogic = pytest.importorskip("neuralogic")
    try:
        jpype.getDefaultJVMPath()
    except jpype.JVMNotFoundException:
        pytest.skip("neuralogic needs Java")
    faulthandler.disable()  # the JVM handles SIGSEGV, and must still do so after pytest has ended
    neuralogic.logging.clear_handlers()
    neuralogic.set_jvm_options(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
    neuralogic.initialize(started_check=False)


def peer():
    _started()
    return library("neuralogic")


def build(n, entries=(), *, file=None, torch=False, **settings):
    """Weights that depend on their numbers and shapes alone, so a wrong number shows."""
    model = n.Model(model_file=file and str(file))
    for entry in entries:
        model += entry
    settings = n.Settings(**{"iso_value_compression": False, "chain_pruning": False} | settings)
    if n is not library("nsc.compat"):  # or it writes under the working directory
        for key in "outDir", "settingsExportFile", "sourcesExportFile":
            settings[key] = f"{_UP_TO_ROOT}{_SCRATCH.name}/{key}"
    model.build(settings, torch)
    drawn = {
        number: np.random.default_rng(int(number)).uniform(-1, 1, np.shape(value)).tolist()
        for number, value in model.state_dict()["weights"].items()
    }
    model.load_state_dict({"weights": drawn})
    return model


def trace(model, dataset, epochs=2, **options):
    """All that a short training run shows."""
    built = model.build_dataset(dataset, **options)
    return {
        "start": model.state_dict(),
        "outputs": model.test(built),
        "validation": model.validate(built),
        "loss": model.loss(built),
        "training": model.train(built, epochs),
        "end": model.state_dict(),
    }


def agree(program, tolerance=1e-9):
    expected = program(peer())
    assert_same(program(library("nsc.compat")), expected, tolerance)


def assert_same(actual, expected, tolerance=1e-9, path=""):
    """Equal in structure, and close in numbers."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict) and sorted(actual) == sorted(expected), path
        for key, value in expected.items():
            assert_same(actual[key], value, tolerance, f"{path}/{key}")
    elif isinstance(expected, list | tuple):
        assert type(actual) is type(expected) and len(actual) == len(expected), path
        for position, value in enumerate(expected):
            assert_same(actual[position], value, tolerance, f"{path}/{position}")
    elif isinstance(expected, float):
        assert isinstance(actual, float), path
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance), path
    else:
        assert actual == expected, path


def column(*seed, width=3):
    return np.random.default_rng([width, *seed]).normal(size=width).tolist()
