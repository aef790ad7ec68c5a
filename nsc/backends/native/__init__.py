"""Generated machine code for recursive components on the CPU, forward and backward."""

from nsc.backends.native.kernel import Kernel, obstacle

__all__ = ["Kernel", "obstacle"]
