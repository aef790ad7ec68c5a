"""Graph layers for several kinds of edge or node."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise

from nsc.language import Aggregation, F, Transformation, V
from nsc.language.syntax import Entry, Literal
from nsc.language.terms import ConstantTerm, Term
from nsc.modules.arguments import (
    Activation,
    Aggregator,
    Flag,
    Labels,
    Name,
    OptionalRelation,
    Relation,
    Size,
)
from nsc.modules.extent import Extent
from nsc.modules.graphs import Graph, GraphLayer
from nsc.modules.rules import activated, atom, bias, fixed, hide, rule, sized

SIGMOID, AVG = Transformation.SIGMOID, Aggregation.AVG


@dataclass
class _RelationalLayer(GraphLayer):
    in_channels: Size
    out_channels: Size
    output_name: Name
    feature_name: Name
    _: KW_ONLY
    bias: Flag = False

    def _extent(self) -> Extent:
        return Extent(weights=self.in_channels * self.out_channels)

    def project(self, literal: Literal) -> Literal:
        return literal[self.out_channels, self.in_channels]

    def finish(self, head: Literal, activation: Transformation) -> Entry:
        return activated(head, activation, bias(self.out_channels) if self.bias else None)


@dataclass
class RGCNConv(_RelationalLayer):
    """PyTorch Geometric's RGCNConv. Weights: the node's, one per relation, then the bias.

    Edges are `edge(J, relation, I)`, or `relation(J, I)` if `edge_name` is None.

    Args:
        in_channels: the width of an input.
        out_channels: the width of an output.
        output_name: the predicate that it derives.
        feature_name: the predicate of the nodes' features.
        edge_name: the predicate of the edges, or None.
        relations: the names of the relations.
        activation, aggregation, arity, node_term, edge_arity, bias: as in `GCNConv`.
    """

    edge_name: OptionalRelation
    relations: Labels
    activation: Activation = Transformation.IDENTITY
    aggregation: Aggregator = AVG

    def entries(self) -> Iterator[Entry]:
        graph = self.graph(self.output_name, self.feature_name, "")
        head, x = graph.at(self.output_name), graph.nodes
        yield rule(self.project(head), sized(x, self.in_channels))
        for relation in self.relations:
            edge = hide(_labelled(graph, self.edge_name, V.J, relation, V.I))
            yield rule(self.project(head), graph.neighbour(x), edge, aggregation=self.aggregation)
        yield self.finish(head, self.activation)


@dataclass
class MetaConv(_RelationalLayer):
    """A node's features plus an aggregate, over roles, of the mean of its neighbours in each.

    Roles are `role(J, name, I)`, or `name(J, I)` if `role_name` is None. A role's value is added
    to the message unless its name is hidden. Weights: the node's, one per role, then the bias.

    Args:
        in_channels: the width of an input.
        out_channels: the width of an output.
        output_name: the predicate that it derives.
        feature_name: the predicate of the nodes' features.
        role_name: the predicate of the edges, or None.
        roles: the names of the roles.
        aggregation: how the roles are joined.
        activation, arity, node_term, edge_arity, bias: as in `GCNConv`.
    """

    role_name: OptionalRelation
    roles: Labels
    activation: Activation = SIGMOID
    aggregation: Aggregator = AVG

    def entries(self) -> Iterator[Entry]:
        graph = self.graph(self.output_name, self.feature_name, "")
        head, x, name = graph.at(self.output_name), graph.nodes, f"{self.output_name}__roles"
        yield rule(head, atom(name, *x.terms, V.R), aggregation=self.aggregation)
        yield rule(head, self.project(sized(x, self.in_channels)))
        for role in self.roles:
            edge = _labelled(graph, self.role_name, V.J, role, V.I)
            yield rule(atom(name, *x.terms, role), self.project(graph.neighbour(x)) + edge)
        yield self.finish(head, self.activation)


@dataclass
class MAGNNMean(GraphLayer):
    """The mean of the features along a path, aggregated over the paths that start at a node.

    A path follows `relation(From, To)` through nodes of the types in `meta_paths`: `type(I, name)`,
    or `name(I)` if `type_name` is None. Their values are added unless hidden. No weights.

    Args:
        output_name: the predicate that it derives.
        feature_name: the predicate of the nodes' features.
        relation_name: the predicate of the edges.
        type_name: the predicate of the nodes' types, or None.
        meta_paths: the types of the nodes along a path.
        aggregation: how the paths are joined.
        activation, arity, node_term, edge_arity: as in `GCNConv`.
    """

    output_name: Name
    feature_name: Name
    relation_name: Relation
    type_name: OptionalRelation
    meta_paths: Labels
    activation: Activation = SIGMOID
    aggregation: Aggregator = AVG

    def entries(self) -> Iterator[Entry]:
        graph = self.graph(self.output_name, self.feature_name, self.relation_name)
        yield _over_paths(self, graph, graph.at(self.output_name))
        yield activated(graph.at(self.output_name), self.activation)


@dataclass
class MAGNNLinear(_RelationalLayer):
    """`MAGNNMean` under a linear layer. Weights: the matrix, then the bias.

    Args:
        in_channels: the width of an input.
        out_channels: the width of an output.
        output_name: the predicate that it derives.
        feature_name: the predicate of the nodes' features.
        relation_name: the predicate of the edges.
        type_name: the predicate of the nodes' types, or None.
        meta_paths: the types of the nodes along a path.
        aggregation: how the paths are joined.
        activation, arity, node_term, edge_arity, bias: as in `GCNConv`.
    """

    relation_name: Relation
    type_name: OptionalRelation
    meta_paths: Labels
    activation: Activation = SIGMOID
    aggregation: Aggregator = AVG

    def entries(self) -> Iterator[Entry]:
        graph = self.graph(self.output_name, self.feature_name, self.relation_name)
        graph = replace(graph, nodes=sized(graph.nodes, self.in_channels))
        yield _over_paths(self, graph, self.project(graph.at(self.output_name)))
        yield self.finish(graph.at(self.output_name), self.activation)


def _labelled(
    graph: Graph, name: str | None, first: Term, label: ConstantTerm, *rest: Term
) -> Literal:
    """The label is a term of the predicate `name` or, without one, the predicate itself."""
    if name is None:
        return graph.structural(label.name, first, *rest)
    return graph.structural(name, first, label, *rest)


def _over_paths(layer: MAGNNMean | MAGNNLinear, graph: Graph, head: Literal) -> Entry:
    path = [graph.node, *V.N[1 : len(layer.meta_paths)]]
    edges = (graph.structural(graph.edge_name, *step) for step in pairwise(path))
    types = (
        _labelled(graph, layer.type_name, node, label)
        for node, label in zip(path, layer.meta_paths, strict=True)
    )
    features = (fixed(graph.neighbour(graph.nodes, node), 1 / len(path)) for node in path)
    return rule(head, F.sum(*edges, *types, *features), aggregation=layer.aggregation)
