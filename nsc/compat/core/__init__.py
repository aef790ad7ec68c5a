"""The language, the model and its settings."""

from nsc.compat.core.constructs.factories import C, Const, Constant, R, Relation, V, Var
from nsc.compat.core.constructs.function import (
    Activation,
    Aggregation,
    Combination,
    F,
    Transformation,
)
from nsc.compat.core.constructs.rule import Metadata, Rule, RuleBody
from nsc.compat.core.model import Model, Template
from nsc.compat.core.settings import Grounder, Settings, SettingsProxy
from nsc.compat.engine.samples import BuiltDataset, GroundedDataset, Grounding, NeuralSample
from nsc.compat.engine.truth import Atom, Neuron, NeuronType
from nsc.compat.exceptions import unsupported

NeuralModule, StaticGraphDataset = Model, BuiltDataset
Builder, DatasetBuilder = (
    unsupported(name, "Java objects", "call Model.build and Model.build_dataset")
    for name in ("Builder", "DatasetBuilder")
)

__all__ = [
    "Activation",
    "Aggregation",
    "Atom",
    "BuiltDataset",
    "C",
    "Combination",
    "Const",
    "Constant",
    "F",
    "GroundedDataset",
    "Grounder",
    "Grounding",
    "Metadata",
    "Model",
    "NeuralSample",
    "Neuron",
    "NeuronType",
    "R",
    "Relation",
    "Rule",
    "RuleBody",
    "Settings",
    "SettingsProxy",
    "Template",
    "Transformation",
    "V",
    "Var",
]
