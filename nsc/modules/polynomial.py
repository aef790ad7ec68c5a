"""Higher-order neural units: polynomials of the input, and networks of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from itertools import chain, combinations_with_replacement
from typing import Annotated, Any

import numpy as np

from nsc.errors import LimitError
from nsc.language import Combination, F, R, Transformation, V, Weight
from nsc.language.initializers import Constant, Initializer, Normal, Uniform
from nsc.language.syntax import Entry, Literal
from nsc.limits import Limits
from nsc.modules.arguments import (
    Activation,
    Activations,
    Arity,
    Flag,
    Lags,
    Name,
    OptionalLimits,
    OptionalName,
    Positive,
    Size,
    Sizes,
    one_of,
)
from nsc.modules.base import Module
from nsc.modules.extent import Extent
from nsc.modules.rules import (
    activated,
    as_scalar,
    atom,
    bias,
    leading_terms,
    rule,
)
from nsc.modules.steps import Steps

InitMode = Annotated[
    str, one_of("random", "zeros", "ones", "xavier", "kaiming_normal", "kaiming_uniform")
]
OutputType = Annotated[str, one_of("linear", "sum", "raw")]


@dataclass
class _Polynomial(Module):
    """The arguments and the rules that all the units share."""

    in_features: Size
    _: KW_ONLY
    out_features: Size = 1
    arity: Arity = 1
    bias: Flag = True
    weight_init_mode: InitMode = "random"
    weight_divisor: Positive = 100.0
    limits: OptionalLimits = None

    def count_monomials(self, width: int, order: int, outputs: int) -> int:
        """How many monomials a unit on `width` inputs has; an error if they pass the limits."""
        limits, n = self.limits or Limits(), width + self.bias
        subject = f"{type(self).__name__} of order {order} on {width} inputs"
        Extent(literals=order).check(subject)
        digits = sum(math.log10(n + k) - math.log10(k + 1) for k in range(order))
        if digits > 100:  # too many even to count quickly
            raise LimitError(f"{subject} has about 1e{digits:.0f} monomials")
        count = math.comb(n + order - 1, order)
        limits.check("monomials", count, f"{subject} has {{}} monomials")
        limits.check("weight_size", count * outputs, f"{subject} has {{}} weights")
        limits.check("weight_size", count * order, f"{subject} has {{}} factors in its monomials")
        return count

    def unit(
        self, head: Literal, body: Sequence[Literal], width: int, order: int, **output: Any
    ) -> Iterator[Entry]:
        """`head` as a polynomial of the `width` elements that the literals of `body` hold."""
        inputs = atom(f"{head.name}__input", *head.terms)
        monomials = atom(f"{head.name}__monomials", *head.terms)
        one = Weight.of(1.0, fixed=True) if self.bias else None
        yield rule(inputs, *body, combination=Combination.CONCAT, offset=one)
        columns = _factors(width + self.bias, order)
        factors = (F.take(inputs, indices) for indices in columns)
        yield rule(monomials, *factors, combination=Combination.ELPRODUCT)
        yield from self._weigh(head, monomials, len(columns[0]), **output)

    def _weigh(
        self, head: Literal, monomials: Literal, count: int, outputs: int, activation: Any
    ) -> Iterator[Entry]:
        value = monomials[outputs, count].initialized(self._initializer(count))
        if outputs == count == 1:
            column = atom(f"{head.name}__column", *head.terms)
            yield rule(column, value)
            value = as_scalar(column)
        yield rule(head, value, transformation=activation)

    def _initializer(self, monomials: int) -> Initializer:
        match self.weight_init_mode:
            case "random":
                return Uniform(low=0.0, high=1 / self.weight_divisor)
            case "zeros" | "ones":
                return Constant(float(self.weight_init_mode == "ones"))
            case "kaiming_normal":
                return Normal(std=math.sqrt(2 / self.in_features))
        fan = self.in_features + (monomials if self.weight_init_mode == "xavier" else 0)
        return Uniform(low=-math.sqrt(6 / fan), high=math.sqrt(6 / fan))


def _factors(n: int, order: int) -> list[tuple[int, ...]]:
    """For each of the `order` factors, which of the `n` inputs it is in each monomial."""
    flat = np.fromiter(chain.from_iterable(combinations_with_replacement(range(n), order)), int)
    return [tuple(column) for column in flat.reshape(-1, order).T.tolist()]


@dataclass
class _Feedforward(_Polynomial):
    """Units that read one atom of the input, or with `lags` its earlier steps."""

    _: KW_ONLY
    lags: Lags = None

    @property
    def width(self) -> int:
        return self.in_features * (len(self._lags) or 1)

    def at(self, name: str) -> Literal:
        return atom(name, *leading_terms(self.arity), *([V.T] if self.lags else []))

    def read(self, name: str) -> list[Literal]:
        """The body that reads the input. RESHAPE makes any other width an error."""
        if not self.lags:
            return [F.reshape(self.at(name), self.in_features)]
        steps, lags = [V.get(f"Z{lag}") for lag in self._lags], self._lags
        values = (atom(name, *leading_terms(self.arity), step) for step in steps)
        return [
            *(F.reshape(value, self.in_features) for value in values),
            R.special.shift(steps[0], lags[0], V.T),
            *(R.special.shift(V.T, -lag, z) for lag, z in zip(lags[1:], steps[1:], strict=True)),
        ]

    def options(self) -> dict[str, Any]:
        """The keyword arguments for a unit inside this module."""
        shared = (field.name for field in fields(_Feedforward) if field.kw_only)
        return {name: getattr(self, name) for name in shared}

    @property
    def _lags(self) -> tuple[int, ...]:
        return self.lags if isinstance(self.lags, tuple) else ()


@dataclass
class HONU(_Feedforward):
    """`output = activation(w . m(x))`, where `m` lists the monomials of degree `polynomial_order`.

    With `bias`, x starts with a constant 1, so that the lower degrees are there too. Monomials are
    in the order of itertools.combinations_with_replacement. With `lags`, `output(..., T)` reads
    the input at those distances before step T. The one weight is `out_features` x monomials.

    Args:
        in_features: the width of an input.
        polynomial_order: the degree.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        out_features: the width of an output.
        arity: how many leading terms pass from the input to the output.
        bias: whether the input starts with a constant 1, which brings the lower degrees.
        weight_init_mode: "random", "zeros", "ones", "xavier", "kaiming_normal" or
            "kaiming_uniform".
        weight_divisor: "random" weights are uniform from 0 to 1, divided by this.
        limits: bounds the number of monomials.
        lags: read the input at the steps T - 1 to T - lags, or at a list of distances.
        activation: the function of the result: a `Transformation`, or a name such as "gelu".

    Example:
        >>> template = nsc.Template(nsc.modules.HONU(1, 2, "forecast", "sales", lags=3))
    """

    polynomial_order: Size
    output_name: Name
    input_name: Name
    _: KW_ONLY
    activation: Activation = "identity"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.count_monomials(self.width, self.polynomial_order, self.out_features)

    def entries(self) -> Iterator[Entry]:
        return self.unit(
            self.at(self.output_name),
            self.read(self.input_name),
            self.width,
            self.polynomial_order,
            outputs=self.out_features,
            activation=self.activation,
        )


@dataclass
class GHONU(_Feedforward):
    """A `HONU` times a gating `HONU` of the same input. Weights: the predictor's, the gate's.

    Args:
        in_features: the width of an input.
        predictor_order: the degree of the predictor.
        gate_order: the degree of the gate.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        predictor_activation: the function of the predictor's result.
        gate_activation: the function of the gate's result.
        out_features, arity, bias, weight_init_mode, weight_divisor, limits, lags: as in `HONU`.
    """

    predictor_order: Size
    gate_order: Size
    output_name: Name
    input_name: Name
    _: KW_ONLY
    predictor_activation: Activation = "identity"
    gate_activation: Activation = "sigmoid"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._units()

    def entries(self) -> Iterator[Entry]:
        units = self._units()
        for unit in units:
            yield from unit.entries()
        factors = (self.at(unit.output_name) for unit in units)
        yield rule(self.at(self.output_name), *factors, combination=Combination.ELPRODUCT)

    def _units(self) -> list[HONU]:
        return [
            HONU(self.in_features, order, name, self.input_name, activation=f, **self.options())
            for name, order, f in [
                (f"{self.output_name}__predictor", self.predictor_order, self.predictor_activation),
                (f"{self.output_name}__gate", self.gate_order, self.gate_activation),
            ]
        ]


@dataclass
class _UnitLayer(_Feedforward):
    """A layer of units with one output each, and what joins them."""

    _: KW_ONLY
    output_type: OutputType = "linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_type != "linear" and self.out_features != 1:
            raise self.refusal("out_features", f"left at 1 with output_type {self.output_type!r}")

    def _check_units(self, orders: Sequence[int]) -> None:
        """Refuse units of these orders that are too large together, whatever each is alone."""
        name, literals = type(self).__name__, sum(orders) + len(orders) * len(self._lags)
        Extent(len(orders), literals, weights=self.out_features * len(orders)).check(name)
        factors = sum(self.count_monomials(self.width, order, 1) * order for order in orders)
        subject = f"{name} has {{}} factors in the monomials of its units"
        (self.limits or Limits()).check("weight_size", factors, subject)

    def per_unit(self, argument: str, count: int) -> tuple[Any, ...]:
        values = getattr(self, argument)
        if isinstance(values, tuple) and len(values) != count:
            raise self.refusal(argument, f"as long as the list of orders, {count}")
        return values if isinstance(values, tuple) else (values,) * count

    def options(self) -> dict[str, Any]:
        return super().options() | {"out_features": 1}

    def join(self, name: str, units: Sequence[HONU | GHONU]) -> Iterator[Entry]:
        for unit in units:
            yield from unit.entries()
        head, values = self.at(name), [self.at(unit.output_name) for unit in units]
        if self.output_type == "sum":
            yield rule(head, *values)
        elif self.output_type == "raw":
            column = Transformation.RESHAPE(len(units))
            yield rule(head, *values, combination=Combination.CONCAT, transformation=column)
        else:
            yield rule(head[self.out_features, len(units)], *values, combination=Combination.CONCAT)
            yield activated(head, offset=bias(self.out_features) if self.bias else None)


@dataclass
class HONN(_UnitLayer):
    """A layer of `HONU`s, one per order, whose outputs are mixed, added or left as a column.

    Weights: each unit's, then for the "linear" output its matrix and, with `bias`, its bias.

    Args:
        in_features: the width of an input.
        polynomial_orders: the degree of each unit.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        output_type: "linear" mixes the units by a linear layer, "sum" adds them, and "raw" leaves
            them as a column.
        activations: the function of the units' results, or a list with one for each.
        out_features, arity, bias, weight_init_mode, weight_divisor, limits, lags: as in `HONU`.
    """

    polynomial_orders: Sizes
    output_name: Name
    input_name: Name
    _: KW_ONLY
    activations: Activations = "identity"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_units(self.polynomial_orders)
        self._units()

    def entries(self) -> Iterator[Entry]:
        return self.join(self.output_name, self._units())

    def _units(self) -> list[HONU]:
        activations = self.per_unit("activations", len(self.polynomial_orders))
        return [
            HONU(
                self.in_features,
                order,
                f"{self.output_name}__unit{number}",
                self.input_name,
                activation=activations[number],
                **self.options(),
            )
            for number, order in enumerate(self.polynomial_orders)
        ]


@dataclass
class GHONN(_UnitLayer):
    """A layer of `GHONU`s, one per pair of orders, joined as in `HONN`.

    Weights: each unit's predictor and gate, then those of the "linear" output.

    Args:
        in_features: the width of an input.
        predictor_orders: the degree of each unit's predictor.
        gate_orders: the degree of each unit's gate.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        output_type: "linear" mixes the units by a linear layer, "sum" adds them, and "raw" leaves
            them as a column.
        predictor_activations: the function of the predictors' results, or a list with one for each.
        gate_activations: the same for the gates.
        out_features, arity, bias, weight_init_mode, weight_divisor, limits, lags: as in `HONU`.
    """

    predictor_orders: Sizes
    gate_orders: Sizes
    output_name: Name
    input_name: Name
    _: KW_ONLY
    predictor_activations: Activations = "identity"
    gate_activations: Activations = "sigmoid"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_units([*self.predictor_orders, *self.gate_orders])
        self._units()

    def entries(self) -> Iterator[Entry]:
        return self.join(self.output_name, self._units())

    def _units(self) -> list[GHONU]:
        count = len(self.predictor_orders)
        return [
            GHONU(
                self.in_features,
                order,
                self.per_unit("gate_orders", count)[number],
                f"{self.output_name}__unit{number}",
                self.input_name,
                predictor_activation=self.per_unit("predictor_activations", count)[number],
                gate_activation=self.per_unit("gate_activations", count)[number],
                **self.options(),
            )
            for number, order in enumerate(self.predictor_orders)
        ]


@dataclass
class RecurrentHONU(_Polynomial):
    """A `HONU` of `input(..., T)` and of its own last `feedback` outputs, the latest first.

    Steps are 1, 2, ..., and the outputs before step 1 are zeros.

    Args:
        in_features: the width of an input.
        polynomial_order: the degree.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        arity: how many terms come before the step.
        feedback: how many of its earlier outputs it reads.
        final: a predicate to derive for the last output of each sequence.
        out_features, bias, weight_init_mode, weight_divisor, limits, activation: as in `HONU`.
    """

    polynomial_order: Size
    output_name: Name
    input_name: Name
    _: KW_ONLY
    feedback: Size = 1
    activation: Activation = "identity"
    final: OptionalName = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.count_monomials(self._width, self.polynomial_order, self.out_features)

    def entries(self) -> Iterator[Entry]:
        name, outputs, memory = self.output_name, self.out_features, self._width - self.in_features
        steps, past = Steps(name, self.input_name, leading_terms(self.arity)), f"{name}__past"
        head, earlier = steps.at(name), steps.before(past)
        body = F.reshape(steps.at(self.input_name), self.in_features), earlier, *steps.link
        order = self.polynomial_order
        yield from self.unit(
            head, body, self._width, order, outputs=outputs, activation=self.activation
        )
        kept = [F.take(earlier, range(memory - outputs)), *steps.link] if self.feedback > 1 else []
        yield rule(steps.at(past), F.reshape(head, outputs), *kept, combination=Combination.CONCAT)
        yield from steps.start(past, None, memory)
        if self.final:
            yield from steps.final(self.final, name, None)
        yield from steps.checks(name, None)

    @property
    def _width(self) -> int:
        return self.in_features + self.feedback * self.out_features
