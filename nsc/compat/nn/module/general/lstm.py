"""The LSTM and its cell."""

from nsc import modules
from nsc.compat.nn.module.adapter import Adapted


class LSTMCell(Adapted, modules.LSTMCell):
    pass


class LSTM(Adapted, modules.LSTM):
    pass
