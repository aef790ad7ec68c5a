"""The classes of atoms and their parts, for annotations and `isinstance`."""

from nsc.language.syntax import Literal as BaseRelation
from nsc.language.syntax import PredicateSettings as PredicateMetadata
from nsc.language.terms import ConstantTerm as Constant
from nsc.language.terms import Predicate, Variable

__all__ = [
    "BaseRelation",
    "Constant",
    "Predicate",
    "PredicateMetadata",
    "Variable",
    "WeightedRelation",
]


class _HasWeight(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, BaseRelation) and instance.weight is not None


class WeightedRelation(metaclass=_HasWeight):
    """Every atom with a weight counts as an instance."""
