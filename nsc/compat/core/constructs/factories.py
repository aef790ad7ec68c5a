"""Relations, variables and constants by attribute."""

from nsc.language.factories import C, Constants, R, Relations, V, Variables

Relation, Var, Const, Constant = R, V, C, C
AtomFactory, VariableFactory, ConstantFactory = Relations, Variables, Constants

__all__ = [
    "AtomFactory",
    "C",
    "Const",
    "Constant",
    "ConstantFactory",
    "R",
    "Relation",
    "V",
    "Var",
    "VariableFactory",
]
