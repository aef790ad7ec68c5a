"""Initialisers, for `nsc.compile(initializer=...)` and `literal.initialized(...)`."""

from nsc.language.initializers import Constant, Glorot, He, Longtail, Normal, Torch, Uniform

__all__ = ["Constant", "Glorot", "He", "Longtail", "Normal", "Torch", "Uniform"]
