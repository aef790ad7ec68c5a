"""Linear layers, pooling and the recursive network."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from nsc import modules
from nsc.compat.nn.module.adapter import Adapted
from nsc.language import Aggregation, F, Transformation, V, Weight
from nsc.language.syntax import Entry
from nsc.modules.arguments import Activations, Aggregator, Arity, Name, Sizes
from nsc.modules.rules import activated, atom, leading_terms, rule


class Linear(Adapted, modules.Linear):
    """The input may be a matrix too, or a scalar that scales the weight."""

    def entries(self) -> Iterator[Entry]:
        terms = leading_terms(self.arity)
        head = atom(self.output_name, *terms)
        yield rule(head[self.out_channels, self.in_channels], atom(self.input_name, *terms))
        yield activated(head, self.activation)


class Pooling(Adapted, modules.Pooling):
    pass


class SumPooling(Pooling, modules.SumPooling):
    pass


class AvgPooling(Pooling, modules.AvgPooling):
    pass


@dataclass
class MaxPooling(Pooling):
    """The whole input whose elements have the largest sum."""

    aggregation: Aggregator = field(default=Aggregation.MAX, init=False)


@dataclass
class MLP(Adapted):
    """A rule holds two layers, and numbers the second's weight first.

    A last layer that is alone in its rule still gets two activations: a single one twice, or
    of a list its own and the next. Where a list has ended there is none.
    """

    units: Sizes
    output_name: Name
    input_name: Name
    activation: Activations = Transformation.RELU
    arity: Arity = 1

    def entries(self) -> Iterator[Entry]:
        if len(self.units) < 2:
            raise self.refusal("units", "a list of 2 or more widths")
        listed = isinstance(self.activation, tuple)
        functions = iter(self.activation if listed else [self.activation] * len(self.units))
        terms, count = leading_terms(self.arity), len(self.units) // 2
        x = atom(self.input_name, *terms)
        for pair in range(count):
            name = self.output_name if pair == count - 1 else f"{self.output_name}__mlp{pair}"
            head, (narrow, middle, *wide) = atom(name, *terms), self.units[2 * pair : 2 * pair + 3]
            weighted = head[wide[0], middle] if wide else head
            yield rule(weighted, x[middle, narrow], transformation=next(functions, None))
            if outer := next(functions, None):
                yield activated(head, outer)
            x = head


class RvNN(Adapted, modules.RvNN):
    """The value of the parent map is added to each node's input, unless its name is hidden."""

    def entries(self) -> Iterator[Entry]:
        name, shape = self.output_name, (self.input_size, self.input_size)
        for count in range(self.max_children + 1):
            children = V.C[1 : count + 1]
            inputs = [
                self.at(name, child)[Weight.of(shape, name=f"{name}__rvnn_{position}")]
                for position, child in enumerate(children, 1)
            ]
            family = atom(self.parent_map_name, V.P, *children)
            body = F.sum(*inputs or [self.at(self.input_name, V.P)], family)
            settings = {"transformation": self.activation, "aggregation": self.aggregation}
            yield rule(self.at(name, V.P), body, **settings)
