"""PyNeuraLogic's modules: those of `nsc.modules`, with other rules where the two differ."""

from nsc.compat.nn.module.general.attention import (
    Attention,
    MultiheadAttention,
    PositionalEncoding,
)
from nsc.compat.nn.module.general.gru import GRU
from nsc.compat.nn.module.general.layers import (
    MLP,
    AvgPooling,
    Linear,
    MaxPooling,
    Pooling,
    RvNN,
    SumPooling,
)
from nsc.compat.nn.module.general.lstm import LSTM
from nsc.compat.nn.module.general.rnn import RNN
from nsc.compat.nn.module.general.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerEncoder,
)
from nsc.compat.nn.module.gnn import (
    GATv2Conv,
    GENConv,
    GINConv,
    GINEConv,
    MAGNNLinear,
    MAGNNMean,
    MetaConv,
    ResGatedGraphConv,
    RGCNConv,
    SAGEConv,
)
from nsc.compat.nn.module.module import Module
from nsc.compat.nn.module.propagation import APPNPConv, GCNConv, SGConv, TAGConv

__all__ = [
    "GRU",
    "LSTM",
    "MLP",
    "RNN",
    "APPNPConv",
    "Attention",
    "AvgPooling",
    "GATv2Conv",
    "GCNConv",
    "GENConv",
    "GINConv",
    "GINEConv",
    "Linear",
    "MAGNNLinear",
    "MAGNNMean",
    "MaxPooling",
    "MetaConv",
    "Module",
    "MultiheadAttention",
    "Pooling",
    "PositionalEncoding",
    "RGCNConv",
    "ResGatedGraphConv",
    "RvNN",
    "SAGEConv",
    "SGConv",
    "SumPooling",
    "TAGConv",
    "Transformer",
    "TransformerDecoder",
    "TransformerEncoder",
]
