"""The plain recurrent layer and its cell."""

from nsc import modules
from nsc.compat.nn.module.adapter import Adapted


class RNNCell(Adapted, modules.RNNCell):
    pass


class RNN(Adapted, modules.RNN):
    pass
