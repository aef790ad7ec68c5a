"""Infer the shape of every row, and split the stages into blocks of one shape.

Nearly always a stage is one block already, and then nothing here looks at its rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from nsc.analysis.expressions import Apply, Input
from nsc.analysis.shapes import ELEMENTWISE_FOLDS, Mismatch, Shapes, combined
from nsc.arrays import Ints, offsets_of
from nsc.errors import TemplateError
from nsc.grounding.numbering import firsts, group, number_rows, number_runs
from nsc.grounding.stages import UNION, Edge, Fold, Graph, Stage, components
from nsc.grounding.wiring import Link
from nsc.language.printer import brief
from nsc.language.shapes import Shape
from nsc.language.syntax import Rule

# Folds that take any number of entries in one operation. The others need a block per count.
OPEN_FOLDS = ELEMENTWISE_FOLDS | {UNION.name, "MAX", "MIN", "COUNT"}
LONGEST_UNROLLED = 8  # a longer run of like entries is stacked in one operation
FEW_ROUNDS = 4
UNKNOWN = -1

Labels: TypeAlias = int | Ints  # a shape's number: one for all rows, or one for each
Case: TypeAlias = tuple[tuple[int, int], ...]  # for each entry of a row, its input and its shape


@dataclass(frozen=True, slots=True)
class _Cases:
    cases: list[Case]
    of_row: Ints | None  # None if there is one


@dataclass(frozen=True, slots=True)
class Split:
    """Where the rows of a stage went."""

    blocks: dict[int, int]  # by shape
    labels: Labels
    places: Ints | None  # per row, its row in its block; None if there is one block


def split_by_shape(
    graph: Graph, shapes: Shapes, depth: Callable[[], int], describe: Callable[[Stage, int], str]
) -> tuple[Graph, Split]:
    """The new graph, and where the rows of the one root went. `depth` bounds any recursion, or
    raises if there is a cycle; it is seldom needed.
    """
    splitter = _Splitter(graph, shapes, describe)
    for members, cyclic in components(len(graph.stages), graph.edges()):
        if cyclic and not splitter.guess(members, FEW_ROUNDS):
            splitter.guess(members, depth() + 2)
        for number in members:
            splitter.label(number, guessing=False)
    splits = splitter.build()
    root = splits[graph.roots[0]]
    return Graph(
        [splitter.blocks[n] for n in range(len(splitter.blocks))], [*root.blocks.values()]
    ), root


class _Splitter:
    def __init__(self, graph: Graph, shapes: Shapes, describe: Callable[[Stage, int], str]) -> None:
        self.stages, self.rules, self.describe = graph.stages, shapes, describe
        self.shapes: list[Shape] = []
        self.labels: list[Labels] = [UNKNOWN] * len(self.stages)
        self.cases: dict[int, tuple[_Cases, list[int]]] = {}
        self.splits: list[Split] = []
        self.blocks: dict[int, Stage] = {}
        self._numbers: dict[Shape, int] = {}
        self._reserved = 0

    def guess(self, members: list[int], rounds: int) -> bool:
        """In a recursion, guess for the rows whose inputs are not known, and tell if that settles.

        The rows form no cycle, so the one stable labelling is right. A fair guess finds it in a
        few rounds, however deep they are.
        """
        for _ in range(rounds):
            before = [self.labels[number] for number in members]
            for number in members:
                self.label(number, guessing=True)
            if all(
                np.array_equal(old, self.labels[n]) for n, old in zip(members, before, strict=True)
            ):
                return all(np.all(self.labels[number] != UNKNOWN) for number in members)
        return False

    def label(self, number: int, guessing: bool) -> None:
        stage = self.stages[number]
        cases, results = self._cases(stage), []
        for position, case in enumerate(cases.cases):
            try:
                results.append(self._result(stage, case))
            except Mismatch as mismatch:
                if not guessing:
                    row = 0 if cases.of_row is None else int(np.argmax(cases.of_row == position))
                    raise self._error(stage, row, mismatch) from None
                results.append(UNKNOWN)
        results = [max(results) if result == UNKNOWN else result for result in results]
        self.cases[number] = cases, results
        uniform = cases.of_row is None or len(set(results)) == 1
        self.labels[number] = results[0] if uniform else np.array(results)[cases.of_row]

    def _result(self, stage: Stage, case: Case) -> int:
        known = [self.shapes[label] for _, label in case if label != UNKNOWN]
        if len(known) < len(case) and not (known and _is_open(stage)):
            return UNKNOWN
        if isinstance(stage.op, Fold):
            shape = self.rules.bounded(combined(stage.op.function, known))
        else:
            shape = self.rules.of(stage.op, known)
        if shape not in self._numbers:
            self._numbers[shape] = len(self.shapes)
            self.shapes.append(shape)
        return self._numbers[shape]

    def _error(self, stage: Stage, row: int, mismatch: Mismatch) -> TemplateError:
        rule = stage.origin if isinstance(stage.origin, Rule) else None
        place = brief(rule) if rule else f"the combination of the rules of {stage.origin}"
        atom = "" if stage.atoms is None else f", for {self.describe(stage, row)}"
        at = mismatch.at or (rule.span if rule else None)
        return TemplateError(f"{mismatch.message}, in {place}{atom}", at, mismatch.hint)

    def _cases(self, stage: Stage) -> _Cases:
        labels = [self.labels[source] for source, _ in stage.inputs]
        if all(isinstance(label, int) for label in labels):
            case = tuple((number, int(label)) for number, label in enumerate(labels))
            fixed = all(link.offsets is None for _, link in stage.inputs)
            if fixed or (_is_open(stage) and len({label for _, label in case} - {UNKNOWN}) < 2):
                return _Cases([case], None)
        span = len(self.shapes) + 1
        owners = np.concatenate([link.owners() for _, link in stage.inputs])
        codes = np.concatenate(
            [
                number * span + 1 + _along(link, label)
                for number, ((_, link), label) in enumerate(zip(stage.inputs, labels, strict=True))
            ]
        )
        if _is_open(stage):  # repeats tell nothing new
            distinct = firsts(*number_rows([owners, codes], len(codes)))
            owners, codes = owners[distinct], codes[distinct]
        counts, order = group(owners, stage.size)
        offsets, codes = offsets_of(counts), codes if order is None else codes[order]
        of_row, count = number_runs(offsets, codes)
        runs = (codes[offsets[row] : offsets[row + 1]].tolist() for row in firsts(of_row, count))
        cases = [tuple((code // span, code % span - 1) for code in run) for run in runs]
        return _Cases(cases, of_row if count > 1 else None)

    def build(self) -> list[Split]:
        members: list[dict[int, Ints | None]] = []
        for stage, labels in zip(self.stages, self.labels, strict=True):
            places, rows = None, dict(_partition(labels))
            if not isinstance(labels, int):
                places = np.empty(stage.size, np.int64)
                for own in rows.values():
                    assert own is not None
                    places[own] = np.arange(len(own))
            self.splits.append(Split({label: self._reserve() for label in rows}, labels, places))
            members.append(rows)
        for number, split in enumerate(self.splits):
            for label, own in members[number].items():
                self.blocks[split.blocks[label]] = self._block(number, label, own)
        return self.splits

    def _reserve(self) -> int:
        self._reserved += 1
        return self._reserved - 1

    def _block(self, number: int, label: int, rows: Ints | None) -> Stage:
        stage, (cases, _) = self.stages[number], self.cases[number]
        stage = replace(
            stage if rows is None else stage.take(rows), shape=self.shapes[label], atoms=None
        )
        if _is_open(stage):
            inputs = tuple(part for edge in stage.inputs for part in self._parts(edge))
            return _simplified(replace(stage, inputs=inputs))
        of_row = 0 if cases.of_row is None else cases.of_row if rows is None else cases.of_row[rows]
        groups = list(_partition(of_row))
        if len(groups) == 1:
            return self._for_case(stage, cases.cases[groups[0][0]])
        inputs = ()
        for case, own in groups:
            assert own is not None
            self.blocks[part := self._reserve()] = self._for_case(
                stage.take(own), cases.cases[case]
            )
            inputs += (Edge(part, Link.of(np.bincount(own, minlength=stage.size))),)
        return replace(stage, op=Fold(UNION), inputs=inputs, picks=None)

    def _parts(self, edge: Edge) -> Iterator[Edge]:
        """An edge to each block that this one reaches."""
        split, link = self.splits[edge.source], edge.link
        if not link.entries:
            return
        if split.places is None:
            yield Edge(split.blocks[int(split.labels)], link)
            return
        labels = _along(link, split.labels)
        for label in np.unique(labels).tolist():
            yield Edge(split.blocks[label], link.where(labels == label).then(split.places))

    def _for_case(self, stage: Stage, case: Case) -> Stage:
        """A stage whose rows all have the same number and shapes of entries."""
        if not isinstance(stage.op, Fold) or (
            len(case) > LONGEST_UNROLLED and _can_stack(stage, case)
        ):
            return replace(
                stage, inputs=tuple(p for edge in stage.inputs for p in self._parts(edge))
            )
        columns = [
            Edge(source, Link.pointer(np.ascontiguousarray(column)))
            for source, link in stage.inputs
            for column in link.targets().reshape(stage.size, -1).T
        ]
        inputs = tuple(part for edge in columns for part in self._parts(edge))
        return _simplified(replace(stage, inputs=inputs))


def _is_open(stage: Stage) -> bool:
    return isinstance(stage.op, Fold) and stage.op.function.name in OPEN_FOLDS


def _can_stack(stage: Stage, case: Case) -> bool:
    assert isinstance(stage.op, Fold)
    return len(set(case)) == 1 and stage.op.function.name in ("CONCAT", "SOFTMAX", "SPARSEMAX")


def _simplified(stage: Stage) -> Stage:
    """A fold of one entry from each input is an expression."""
    if not isinstance(stage.op, Fold) or any(link.offsets is not None for _, link in stage.inputs):
        return stage
    operands = tuple(Input(position) for position in range(len(stage.inputs)))
    function = stage.op.function
    return replace(stage, op=Input(0) if function == UNION else Apply(function, operands))


def _along(link: Link, labels: Labels) -> Ints:
    return np.full(link.entries, labels) if isinstance(labels, int) else labels[link.targets()]


def _partition(labels: Labels) -> Iterator[tuple[int, Ints | None]]:
    """Each label with its rows; None for all of them."""
    if isinstance(labels, int):
        yield labels, None
        return
    counts, order = group(labels, 0)
    rows = np.split(np.arange(len(labels)) if order is None else order, np.cumsum(counts)[:-1])
    yield from ((label, own) for label, own in enumerate(rows) if len(own))
