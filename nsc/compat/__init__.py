"""PyNeuraLogic's API, of its releases 0.7 to 0.9, on nsc: import this in place of `neuralogic`."""

from nsc.compat import paths
from nsc.compat.core import C, Const, F, Model, R, Relation, Settings, Template, V, Var
from nsc.compat.environment import (
    get_default_graphviz_path,
    initial_seed,
    initialize,
    is_initialized,
    manual_seed,
    seed,
    set_graphviz_path,
    set_jvm_options,
    set_jvm_path,
    set_max_memory_size,
    shutdown,
)
from nsc.compat.exceptions import (
    BackendError,
    ConfigurationError,
    DatasetError,
    ModelError,
    NeuraLogicError,
)
from nsc.compat.logging import LogHandler, add_log_handler

__version__ = "0.9.2"  # the release whose numbers this package gives

__all__ = [
    "BackendError",
    "C",
    "ConfigurationError",
    "Const",
    "DatasetError",
    "F",
    "LogHandler",
    "Model",
    "ModelError",
    "NeuraLogicError",
    "R",
    "Relation",
    "Settings",
    "Template",
    "V",
    "Var",
    "add_log_handler",
    "get_default_graphviz_path",
    "initial_seed",
    "initialize",
    "is_initialized",
    "manual_seed",
    "seed",
    "set_graphviz_path",
    "set_jvm_options",
    "set_jvm_path",
    "set_max_memory_size",
    "shutdown",
]

paths.register()
