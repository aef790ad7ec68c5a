"""The classes of atoms, for annotations and `isinstance`."""

from nsc.language.syntax import Literal as BaseRelation

__all__ = ["BaseRelation", "WeightedRelation"]


class _HasWeight(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, BaseRelation) and instance.weight is not None


class WeightedRelation(metaclass=_HasWeight):
    """Every atom with a weight counts as an instance."""
