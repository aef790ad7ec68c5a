"""Where the optimisers were before release 0.9."""

from nsc.compat.nn.optim import SGD, Adam, ArithmeticLR, GeometricLR, LRDecay, Optimizer

__all__ = ["SGD", "Adam", "ArithmeticLR", "GeometricLR", "LRDecay", "Optimizer"]
