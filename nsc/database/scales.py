"""Fixed rules that bring a column of numbers near 0, however it is spread."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nsc.arrays import Floats
from nsc.language import F, Transformation, Weight
from nsc.language.syntax import Entry, Literal
from nsc.modules.rules import fixed, rule

REACH = 3.0  # standard deviations, beyond which a value hardly grows
_SKEWED, _HEAVY_TAILED = 2, 20  # third and fourth moments; a normal distribution has 0 and 3


class Scale(NamedTuple):
    """`tanh((y - mean) / (REACH * std))`. With a `unit`, y is a logarithm of the number."""

    mean: float
    std: float
    unit: float | None = None  # y = log(1 + x / unit), and for a negative x, minus that of -x
    is_signed: bool = False

    @staticmethod
    def fit(numbers: Floats, *, logarithmic: bool = False) -> Scale:
        if not len(numbers) or numbers.min() == numbers.max():
            return Scale(numbers.item(0) if len(numbers) else 0.0, np.abs(numbers).max(initial=1.0))
        scores, unit = (numbers - numbers.mean()) / numbers.std(), None
        is_wide = abs((scores**3).mean()) > _SKEWED or (scores**4).mean() > _HEAVY_TAILED
        if logarithmic or is_wide:
            unit = _rounded(np.quantile(np.abs(numbers[numbers != 0]), 0.1))
            numbers = np.sign(numbers) * np.log1p(np.abs(numbers) / unit)
        return Scale(numbers.mean(), numbers.std(), unit, bool(numbers.min() < 0))

    def rules(
        self, head: Literal, number: Literal, *conditions: Literal, flagged: bool = False
    ) -> Iterator[Entry]:
        """With `flagged`, the value is a column whose second element is 0."""
        if self.unit is not None:
            logarithm, one = replace(head, name=f"{head.name}__log"), Weight.of(1, fixed=True)
            for sign in (1, -1)[: 1 + self.is_signed]:
                part = F.relu(fixed(number, _rounded(sign / self.unit)))
                own = logarithm if sign > 0 else fixed(logarithm, sign)
                yield rule(own, *conditions, part, offset=one, transformation=Transformation.LOG)
            number, conditions = logarithm, ()
        factor = _rounded(1 / (REACH * self.std))
        yield rule(
            fixed(head, [REACH, 0.0] if flagged else REACH),
            *conditions,
            fixed(number, factor),
            offset=Weight.of(round(-factor * float(self.mean), 4) + 0.0, fixed=True),
            transformation=Transformation.TANH,
        )


def _rounded(number: float) -> float:
    """Short enough to read in a rule."""
    return float(f"{number:.4g}")
