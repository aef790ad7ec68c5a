"""The graph layers that do not scale by degrees."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nsc import modules
from nsc.compat.nn.module.adapter import Adapted, adapt, counted
from nsc.compat.nn.module.general.layers import MLP
from nsc.language import Aggregation, F, Transformation, V
from nsc.language.syntax import Entry, Rule
from nsc.modules.rules import atom, fixed, hidden, hide, rule

RELU, SUM = Transformation.RELU, Aggregation.SUM


class SAGEConv(Adapted, modules.SAGEConv):
    def entries(self) -> Iterator[Entry]:
        for entry in super().entries():  # the node itself is aggregated too, which COUNT shows
            yield entry | [self.aggregation] if isinstance(entry, Rule) else entry


class GATv2Conv(Adapted, modules.GATv2Conv):
    """Without self-loops, a node that no edge leads to has no output."""

    def entries(self) -> Iterator[Entry]:
        roles = ["right", "att"] if self.share_weights else ["left", "right", "att"]
        yield from counted(self.output_name, *[1.0] * self.add_self_loops)
        yield from adapt(super().entries(), *(f"{self.output_name}__{role}" for role in roles))

    def zero_by_default(self) -> Iterator[Entry]:
        yield from ()


class ResGatedGraphConv(Adapted, modules.ResGatedGraphConv):
    """The value of an edge multiplies its message, unless `edge_name` is hidden."""

    def entries(self) -> Iterator[Entry]:
        edge = self.edges.edge
        for entry in super().entries():
            if isinstance(entry, Rule):
                entry = replace(
                    entry, body=tuple(edge if x == hide(edge) else x for x in entry.body)
                )
            yield entry


class GINConv(Adapted, modules.GINConv):
    """The neighbours and the node have a matrix each, and the node an activated one before it."""

    def entries(self) -> Iterator[Entry]:
        graph, head, size = self.edges, self.project(self.output), self.in_channels
        neighbours = graph.neighbour(graph.nodes), hide(graph.edge)
        yield rule(head, *neighbours, aggregation=self.aggregation)
        yield rule(head, graph.nodes[size, size], transformation=self.activation)
        yield self.finish(self.activation)


class GINEConv(Adapted, modules.GINEConv):
    """A node that no edge leads to has no output."""

    def entries(self) -> Iterator[Entry]:
        x, edge = atom(self.feature_name, V.I), atom(self.edge_name, V.J, V.I)
        total = atom(f"{self.nn_name}__messages", V.I)
        edge = edge[self.in_channels, self.edge_dim] if self.edge_dim else edge
        yield rule(total, atom(x.name, V.J) + edge, transformation=RELU, aggregation=SUM)
        own = x[1 + self.eps] if self.train_eps else fixed(x, 1 + self.eps)
        yield rule(atom(self.nn_name, V.I), own, total)


class GENConv(Adapted, modules.GENConv):
    """Edge values always count, the MLP is linear, and a node without edges has no output."""

    def entries(self) -> Iterator[Entry]:
        graph, width = self.edges, self.out_channels
        eps, edge = atom(f"{self.output_name}__eps"), graph.edge
        yield eps[self.eps] if self.train_eps else fixed(eps, self.eps)
        if self.edge_dim not in (None, width):
            edge = graph.looped_edge
            yield rule(edge[width, self.edge_dim], graph.edge)
        x = graph.nodes if self.in_channels == width else self.project(graph.nodes)
        message, received, total = graph.pair("message"), graph.part("received"), graph.part("sum")
        yield rule(message, graph.neighbour(x) + edge, transformation=RELU)
        yield from adapt(self._aggregate(graph, received, message, eps))
        yield rule(total, x, received)
        units = [width, *[width * self.expansion] * (self.num_layers - 1), width]
        yield from MLP(units, self.output_name, total.name, Transformation.IDENTITY).entries()


class RGCNConv(Adapted, modules.RGCNConv):
    """Matrices apply before aggregating. Without `edge_name`, the value of an edge is added."""

    def entries(self) -> Iterator[Entry]:
        head, x = atom(self.output_name, V.I), atom(self.feature_name)
        yield rule(head, self.project(x(V.I)), aggregation=self.aggregation)
        for label in self.relations:
            name = self.edge_name
            edge = hidden(name, V.J, label, V.I) if name else atom(label.name, V.J, V.I)
            yield rule(head, F.sum(self.project(x(V.J)), edge), aggregation=self.aggregation)
        yield self.finish(head, self.activation)


class MetaConv(Adapted, modules.MetaConv):
    pass


class _OverPaths(Adapted):
    """Paths are averaged, whatever `aggregation` is."""

    def entries(self: Any) -> Iterator[Entry]:
        for entry in super().entries():  # type: ignore[safe-super]
            yield entry | [Aggregation.AVG] if isinstance(entry, Rule) else entry


class MAGNNMean(_OverPaths, modules.MAGNNMean):
    pass


class MAGNNLinear(_OverPaths, modules.MAGNNLinear):
    pass
