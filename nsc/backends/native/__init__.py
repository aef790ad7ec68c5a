"""Generated machine code for the loops of a schedule on the CPU, forward and backward."""

from nsc.backends.native.kernel import Kernel, obstacle, supports

__all__ = ["Kernel", "obstacle", "supports"]
