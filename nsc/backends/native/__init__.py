"""Generated machine code for the regions of a schedule on the CPU, forward and backward."""

from nsc.backends.native.kernel import Kernel, obstacle, routine_for
from nsc.backends.native.operations import supports

__all__ = ["Kernel", "obstacle", "routine_for", "supports"]
