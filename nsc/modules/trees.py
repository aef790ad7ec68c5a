"""Networks that run from the leaves of a tree, or of any acyclic graph, to its root."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from nsc.language import Aggregation, C, Combination, F, R, Transformation, V, Weight
from nsc.language.syntax import Entry, Literal
from nsc.language.terms import Term
from nsc.modules.arguments import (
    Activation,
    Aggregator,
    Arity,
    Flag,
    Name,
    Relation,
    Size,
)
from nsc.modules.base import Module
from nsc.modules.extent import Extent
from nsc.modules.rules import (
    activated,
    atom,
    bias,
    check,
    hidden,
    hide,
    leading_terms,
    rule,
    sized,
    spell,
)


@dataclass
class _Tree(Module):
    """Inputs and outputs have `arity` terms before the node; the map has the first `map_arity`."""

    _: KW_ONLY
    bias: Flag = False
    map_arity: Arity = 0

    def __post_init__(self: Any) -> None:
        Module.__post_init__(self)
        if self.map_arity > self.arity:
            raise self.refusal("map_arity", f"at most arity, {self.arity}")

    def at(self: Any, name: str, *nodes: Term) -> Literal:
        return atom(name, *leading_terms(self.arity), *nodes)

    def family(self: Any, *nodes: Term) -> Literal:
        return hidden(self.parent_map_name, *leading_terms(self.map_arity), *nodes)


@dataclass
class RvNN(_Tree):
    """A recursive network: a leaf is `activation(input)`, a parent that of `sum(W_i child_i)`.

    `parent_map(P)` marks a leaf, and `parent_map(P, C1, ..., Ck)` lists a parent's children.
    Weights: one per position of a child, then the parents' bias.

    Args:
        input_size: the width of an input and of a state.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        parent_map_name: the predicate of the tree's structure.
        max_children: the most children that a parent may have.
        activation: the function of the result: a `Transformation`, or a name such as "gelu".
        aggregation: how several lists of children of one parent are joined.
        arity: how many terms come before the node.
        bias: whether to add biases.
        map_arity: how many of the leading terms the parent map has too.
    """

    input_size: Size
    output_name: Name
    input_name: Name
    parent_map_name: Relation
    max_children: Size = 2
    activation: Activation = Transformation.TANH
    aggregation: Aggregator = Aggregation.SUM
    arity: Arity = 1

    def _extent(self) -> Extent:
        children = self.max_children * (self.max_children + 1) // 2  # a rule for each count
        return Extent(literals=children, weights=self.max_children * self.input_size**2)

    def entries(self) -> Iterator[Entry]:
        name, size = self.output_name, self.input_size
        head, offset = self.at(name, V.P), [atom(f"{name}__bias")] if self.bias else []
        settings = {"transformation": self.activation, "aggregation": self.aggregation}
        yield rule(head, sized(self.at(self.input_name, V.P), size), self.family(V.P), **settings)
        for count in range(1, self.max_children + 1):
            children = V.C[1 : count + 1]
            states = (
                self.at(name, child)[Weight.of((size, size), name=f"{name}__rvnn_{position}")]
                for position, child in enumerate(children, start=1)
            )
            yield rule(head, *states, *offset, self.family(V.P, *children), **settings)
        yield from (fact[bias(size)] for fact in offset)
        # Data may lack parents of some size. A rule that never fires says that this is no slip.
        for count in range(1, self.max_children + 1):
            terms = [C.none] * (self.map_arity + 1 + count)
            yield rule(atom(self.family().name, *terms), R.special.false)


@dataclass
class TreeLSTM(_Tree):
    """The child-sum Tree-LSTM. `parent_map(P, C)` says that C is a child of P.

    A leaf needs an input; other nodes may have one. Weights: from x and from h for each of the
    input, forget and output gates and the candidate, then their four biases.

    Args:
        input_size: the width of an input.
        hidden_size: the width of the state.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        parent_map_name: the predicate of the tree's structure.
        arity: how many terms come before the node.
        bias: whether to add biases.
        map_arity: how many of the leading terms the parent map has too.
    """

    input_size: Size
    hidden_size: Size
    output_name: Name
    input_name: Name
    parent_map_name: Relation
    arity: Arity = 1

    def _extent(self) -> Extent:
        return Extent(weights=4 * self.hidden_size * (self.input_size + self.hidden_size))

    def entries(self) -> Iterator[Entry]:
        name, size, child = self.output_name, self.hidden_size, self.family(V.P, V.C)
        h, h_child, x = self.at(name, V.P), self.at(name, V.C), self.at(self.input_name, V.P)
        i, o, n, c, total = (self.at(f"{name}__{part}", V.P) for part in [*"ionc", "children"])
        f, c_child = self.at(f"{name}__f", V.P, V.C), self.at(c.name, V.C)
        for gate in (i, f, o, n):
            state, *link = (h_child, child) if gate is f else (total,)
            yield rule(gate, sized(x, self.input_size)[size, self.input_size], *link)
            yield rule(gate, state[size, size], *link)
        for gate in (i, f, o, n):
            activation = Transformation.TANH if gate is n else Transformation.SIGMOID
            yield activated(gate, activation, bias(size) if self.bias else None)
        yield rule(total, h_child, child, aggregation=Aggregation.SUM)
        yield rule(c, i, n, combination=Combination.ELPRODUCT)
        yield rule(c, f, c_child, combination=Combination.ELPRODUCT, aggregation=Aggregation.SUM)
        yield rule(h, o, F.tanh(c), combination=Combination.ELPRODUCT)
        message = f"{name} has no state for the child in {spell(child)}: a leaf needs {x.name}"
        yield check(message, hide(h), child, ~h_child)
