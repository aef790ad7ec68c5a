"""Graph layers whose messages depend on the edge or on both its ends, as in PyTorch Geometric."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace

from nsc.language import Aggregation, Combination, F, Transformation
from nsc.language.syntax import Entry, Literal
from nsc.modules.arguments import (
    Activation,
    Aggregator,
    Flag,
    Name,
    Number,
    OptionalSize,
    Relation,
    Size,
)
from nsc.modules.base import Module
from nsc.modules.extent import Extent
from nsc.modules.general import MLP
from nsc.modules.graphs import Convolution, Graph, GraphLayer
from nsc.modules.rules import (
    as_scalar,
    atom,
    bias,
    fixed,
    hide,
    linear,
    rule,
    scaled,
)

IDENTITY, RELU, SUM = Transformation.IDENTITY, Transformation.RELU, Aggregation.SUM
ELPRODUCT = Combination.ELPRODUCT


@dataclass
class GATv2Conv(Convolution):
    """Neighbours' features, weighted by attention.

    Weights, per head: the target's matrix and bias, the source's matrix and bias (unless
    `share_weights`), the attention row. Then the output's bias.

    Args:
        in_channels: the width of an input.
        out_channels: the width of one head's output.
        output_name: the predicate that it derives.
        feature_name: the predicate of the nodes' features.
        edge_name: the predicate of the edges: `edge(J, I)` leads from J to I.
        share_weights: whether source and target have one matrix.
        add_self_loops: whether each node is its own neighbour.
        negative_slope: that of the leaky RELU in the attention score.
        heads: the number of attention heads.
        concat: whether the heads are concatenated, and not averaged.
        activation, arity, node_term, edge_arity, bias: as in `GCNConv`.
    """

    share_weights: Flag = False
    activation: Activation = IDENTITY
    add_self_loops: Flag = True
    negative_slope: Number = 0.2
    _: KW_ONLY
    heads: Size = 1
    concat: Flag = True

    def _extent(self) -> Extent:
        width = self.out_channels * self.heads
        return Extent(parts=self.heads, width=width, weights=self.in_channels * width)

    def entries(self) -> Iterator[Entry]:
        graph, width = self.edges, self.out_channels * (self.heads if self.concat else 1)
        edge = hide(graph.looped_edge if self.add_self_loops else graph.edge)
        if self.heads == 1:
            yield from self._head(graph, edge)
        else:
            heads = [graph.part(f"head{number}") for number in range(self.heads)]
            for head in heads:
                yield from self._head(replace(graph, owner=head.name), edge)
            combination = Combination.CONCAT if self.concat else Combination.AVG
            yield rule(self.output, *heads, combination=combination)
        whole = replace(self, out_channels=width, heads=1)
        yield from graph.add_loops() if self.add_self_loops else whole.zero_by_default()
        yield whole.finish(self.activation)

    def _head(self, graph: Graph, edge: Literal) -> Iterator[Entry]:
        target = graph.part("target")
        source = target if self.share_weights else graph.part("source")
        for side in dict.fromkeys([target, source]):
            yield from linear(side, graph.nodes, self.out_channels, self.in_channels, self.bias)
        both, attention, message = (
            graph.pair("both"),
            graph.pair("attention"),
            graph.neighbour(source),
        )
        leaky = Transformation.LEAKY_RELU(self.negative_slope)
        yield rule(both, target, message, edge, transformation=leaky)
        score = both[1, self.out_channels]
        if self.out_channels == 1:
            yield rule(graph.pair("score"), score)
            score = as_scalar(graph.pair("score"))
        yield rule(attention, score, aggregation=Aggregation.SOFTMAX(agg_terms=["J"]))
        head = graph.at(graph.owner)
        yield rule(head, attention, message, combination=Combination.PRODUCT, aggregation=SUM)


@dataclass
class ResGatedGraphConv(Convolution):
    """A node's features plus its neighbours', each gated by both ends of the edge.

    Weights: the gate's from the target (key) and from the source (query), the node's (skip) and
    the neighbours' (value). With `bias`, all but skip are followed by one, and the output's last.

    Args:
        in_channels: the width of an input.
        out_channels: the width of an output.
        output_name: the predicate that it derives.
        feature_name: the predicate of the nodes' features.
        edge_name: the predicate of the edges: `edge(J, I)` leads from J to I.
        gating_activation: the function that turns a score into a gate.
        activation, aggregation, arity, node_term, edge_arity, bias: as in `GCNConv`.
    """

    gating_activation: Activation = Transformation.SIGMOID
    activation: Activation = IDENTITY
    aggregation: Aggregator = SUM

    def entries(self) -> Iterator[Entry]:
        graph, sizes = self.edges, (self.out_channels, self.in_channels)
        key, query, value = map(graph.part, ["key", "query", "value"])
        yield from linear(key, graph.nodes, *sizes, self.bias)
        yield from linear(query, graph.nodes, *sizes, self.bias)
        yield rule(self.output, self.project(graph.nodes))
        yield from linear(value, graph.nodes, *sizes, self.bias)
        gate = self.gating_activation(key + graph.neighbour(query))
        body = gate, graph.neighbour(value), hide(graph.edge)
        yield rule(self.output, *body, combination=ELPRODUCT, aggregation=self.aggregation)
        yield self.finish(self.activation)


@dataclass
class GINEConv(GraphLayer):
    """`nn_name(I)` is `(1 + eps) x(I)` plus the sum of `relu(x(J) + edge(J, I))`, for a network.

    Weights: with `edge_dim` the edges' matrix and bias, then `1 + eps` if `train_eps`.

    Args:
        in_channels: the width of an input.
        feature_name: the predicate of the nodes' features.
        edge_name: the predicate of the edges: `edge(J, I)` leads from J to I.
        nn_name: the predicate that it derives, for a network such as an `MLP` to read.
        eps: the node's own features count `1 + eps` times.
        train_eps: whether `eps` is learned.
        edge_dim: the width of the edges' features, which then get a matrix.
        arity, node_term, edge_arity, bias: as in `GCNConv`.
    """

    in_channels: Size
    feature_name: Name
    edge_name: Relation
    nn_name: Name
    eps: Number = 0.0
    train_eps: Flag = False
    edge_dim: OptionalSize = None
    _: KW_ONLY
    bias: Flag = False

    def _extent(self) -> Extent:
        return Extent(weights=self.in_channels * (self.edge_dim or 0))

    def entries(self) -> Iterator[Entry]:
        graph = self.graph(self.nn_name, self.feature_name, self.edge_name)
        head, x, edge = graph.at(self.nn_name), graph.nodes, graph.edge
        if self.edge_dim:
            edge = edge[self.in_channels, self.edge_dim]
        offset = bias(self.in_channels) if self.bias and self.edge_dim else None
        body = graph.neighbour(x), edge
        yield rule(head, *body, transformation=RELU, aggregation=SUM, offset=offset)
        yield rule(head, scaled(x, 1 + self.eps, self.train_eps))


@dataclass
class GENConv(Convolution):
    """An MLP of a node's features plus an aggregate of `relu(x(J) + edge(J, I)) + eps`.

    SOFTMAX weighs each element of the messages by its softmax over the neighbours. Edge values
    are read only with `edge_dim`. The MLP has no normalisation.

    Weights: `eps` if `train_eps`; where their widths are not `out_channels`, the matrices for the
    edges, the sources and the targets; the MLP's. With `bias`, one follows each matrix.

    Args:
        in_channels: the width of an input.
        out_channels: the width of an output.
        output_name: the predicate that it derives.
        feature_name: the predicate of the nodes' features.
        edge_name: the predicate of the edges: `edge(J, I)` leads from J to I.
        num_layers: the layers of the MLP.
        expansion: how many times wider than the output the MLP's inner layers are.
        eps: is added to each message.
        train_eps: whether `eps` is learned.
        edge_dim: the width of the edges' features.
        aggregation, arity, node_term, edge_arity, bias: as in `GCNConv`.
    """

    aggregation: Aggregator = Aggregation.SOFTMAX
    num_layers: Size = 2
    expansion: Size = 2
    eps: Number = 1e-7
    train_eps: Flag = False
    edge_dim: OptionalSize = None

    def _extent(self) -> Extent:
        width, inner = self.out_channels, self.out_channels * self.expansion
        mlp = (self.num_layers - 1) * width * inner
        return Extent(parts=self.num_layers, weights=self.in_channels * width + mlp)

    def entries(self) -> Iterator[Entry]:
        graph, width = self.edges, self.out_channels
        eps, source, target = atom(f"{self.output_name}__eps"), graph.nodes, graph.nodes
        yield eps[self.eps] if self.train_eps else fixed(eps, self.eps)
        edge = graph.edge if self.edge_dim else hide(graph.edge)
        if self.edge_dim and self.edge_dim != width:
            edge = graph.looped_edge
            yield from linear(edge, graph.edge, width, self.edge_dim, self.bias)
        if self.in_channels != width:
            source, target = graph.part("source"), graph.part("target")
            yield from linear(source, graph.nodes, width, self.in_channels, self.bias)
            yield from linear(target, graph.nodes, width, self.in_channels, self.bias)
        message, total = graph.pair("message"), graph.part("sum")
        yield rule(message, graph.neighbour(source), edge, transformation=RELU)
        yield from self._aggregate(graph, total, message, eps)
        yield rule(total, target)
        yield from self._network(total).entries()

    def _aggregate(
        self, graph: Graph, head: Literal, message: Literal, eps: Literal
    ) -> Iterator[Entry]:
        if self.aggregation != Aggregation.SOFTMAX:
            yield rule(head, message, eps, aggregation=self.aggregation)
            return
        top, weight, mass = graph.part("top"), graph.pair("weight"), graph.part("mass")
        yield rule(top, message, aggregation=Aggregation.ELMAX)  # keeps exp from overflowing
        yield rule(weight, message, fixed(top, -1.0), transformation=Transformation.EXP)
        yield rule(mass, weight, aggregation=SUM)
        shares = weight, F.inverse(mass)
        yield rule(head, message + eps, *shares, combination=ELPRODUCT, aggregation=SUM)

    def _network(self, x: Literal) -> Module:
        width, inner = self.out_channels, self.num_layers - 1
        units, activations = [width, *[width * self.expansion] * inner, width], [RELU] * inner
        arity = len(x.terms)
        return MLP(units, self.output_name, x.name, [*activations, IDENTITY], arity, bias=self.bias)
