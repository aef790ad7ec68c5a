"""Measuring a model on labelled queries, without changing it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from nsc.batching.batch import Batch
from nsc.batching.ground import Batches, Ground
from nsc.data import Dataset
from nsc.errors import ArgumentError, TrainingError, warn
from nsc.model import Model
from nsc.model.core import Core
from nsc.model.inspection import Fault
from nsc.model.squashing import is_squashed
from nsc.module_mode import evaluating
from nsc.training.aims import Aim, Losses, MetricsByPredicate, aims_of, require_match
from nsc.training.arguments import unwrapped
from nsc.training.classification import Clues
from nsc.training.faults import loss_fault
from nsc.training.heads import Head, Scored, Tally
from nsc.training.labels import agree_on_classes, grounded, on_predicates, scorable
from nsc.training.ranks import Ranks


def evaluate(
    model: torch.nn.Module,
    data: Ground | Dataset,
    metrics: MetricsByPredicate = (),
    *,
    loss: Losses | None = None,
    loss_weights: Mapping[str, float] | None = None,
    threshold: float | Mapping[str, float] | None = None,
    batch_size: int | None = None,
    batch_by: str | int = "query",
) -> dict[str, float]:
    """Score a model in evaluation mode: a dict with the loss, if one is given, and each metric.

    Masked queries are left out, with a warning.

    Args:
        model: a compiled model. In DistributedDataParallel, it is scored on the data of all ranks.
        data: a ground dataset, or a dataset to ground.
        metrics: "accuracy", "auc", "average_precision", "f1", "mae", "r2", "rmse", a function, a
            list of these, or a dict that names them. `{"churn": ["auc"]}` scores the queries of
            one predicate, as "churn_auc".
        loss: as in `fit`. It also tells the metrics whether the values are logits.
        loss_weights: as in `fit`.
        threshold: where accuracy and F1 cut a single value: by default 0 for logits, and 0.5 for
            probabilities. A dict has one for each predicate.
        batch_size: the queries in a batch. By default all are one batch.
        batch_by: "sample", or a term's name or position, to count such groups in place of queries.

    Example:
        >>> model = nsc.compile(nsc.Template(R.y <= R.x[2.0]))
        >>> nsc.evaluate(model, nsc.Dataset([nsc.Sample(R.y[5.0], R.x[1.0])]), "rmse", loss="mse")
        {'loss': 9.0, 'rmse': 3.0}
    """
    module, inner = unwrapped(model)
    ranks = Ranks(model, model is not module)
    if not (aims := aims_of(loss, loss_weights, metrics, threshold)):
        raise ArgumentError("there is nothing to measure", hint='pass "accuracy", or loss="mse"')
    ground = grounded(inner, data, "data", learns=False)
    (ground,) = agree_on_classes(inner, [ground], ranks, learns=False)
    scorer = Scorer("data", module, inner, ground, aims, ranks, batch_size, batch_by)
    for aim in aims if loss is None and module is inner else ():
        kinds = set(map(Core(inner).memory.losses.get, scorer.predicates_of(aim)))
        aim.task.loss = kinds.pop() if len(kinds) == 1 else None
    scorer.prepare()
    return scorer.evaluate("the")


class Scorer:
    """This rank's part of a dataset, checked against the aims.

    Only data to validate on may lack the predicate of an aim. It then has no head for that.
    """

    def __init__(
        self,
        name: str,
        module: torch.nn.Module,
        model: Model,
        ground: Ground,
        aims: Sequence[Aim],
        ranks: Ranks,
        batch_size: int | None,
        batch_by: str | int,
    ) -> None:
        self.module, self.model, self.ranks = module, model, ranks
        self._name, self._batching, self._like = name, (batch_size, batch_by), Core(model).like
        self._asked = _predicates(name, ground, ranks)
        require_match(aims, name, self._asked, all_aims=name != "valid")
        aims = [aim for aim in aims if aim.predicate in (None, *self._asked)]
        if all(aim.predicate for aim in aims):
            ground = on_predicates(ground, {aim.predicate for aim in aims})
        self.ground = scorable(ground)
        self._masked, self._in_order = len(ground) - len(self.ground), self.batches(None)
        self._warn_of_ambiguous_names(aims)
        self.heads = [Head(aim, self.ground, self._like) for aim in aims]
        self.objectives = {head: head.objective for head in self.heads if head.objective}
        self.has_metrics = any(aim.metrics for aim in aims)
        shapes = {head.data.shape for head in self.heads if len(head.data)}
        self._options = {"by_predicate": True} if module is model and len(shapes) > 1 else {}
        self.batch_length = len(self._in_order[0]) if len(self.ground) else 0
        for head in self.heads if module is model and len(self.ground) else ():
            head.check(self._in_order[0].positions)

    def predicates_of(self, aim: Aim) -> list[str]:
        return self._asked if aim.predicate is None else [aim.predicate]

    def _warn_of_ambiguous_names(self, aims: Sequence[Aim]) -> None:
        named = (name for aim in aims if aim.predicate is None for name in aim.metrics)
        if len(self._asked) > 1 and (name := next((n for n in named if n in self._asked), None)):
            warn(
                f"the metric that is named {name!r} scores all queries of {self._name} together",
                hint=f'to score only those on {name}, put it in a list: {{"{name}": [...]}}',
            )

    def prepare(self) -> None:
        """Before scores are reported: say what they leave out, and show the aims the targets."""
        logic, is_bare = Core(self.model).logic, self.module is self.model
        for head in (head for head in self.heads if head.aim.metrics):
            clues = Clues()
            if len(data := head.data):
                squashed = is_bare and all(is_squashed(logic, own) for own in data.predicates)
                clues = Clues.of(data.targets, squashed)
            head.aim.task.observe(*self.ranks.gather(clues))
        left_out, scored = np.sum(self.ranks.gather((self._masked, len(self.ground))), axis=0)
        if left_out:
            warn(
                f"the scores of {self._name} leave out {left_out:,} of its "
                f"{left_out + scored:,} queries, masked as the rules cannot derive them",
                hint="give them a value by a rule; to leave them out, pass ground[ground.mask]",
            )

    def batches(self, seed: int | None) -> Sequence[Batch]:
        """Shuffled anew for each pass, if there is a seed."""
        if len(batches := self.grouped(seed)) > 1:
            return batches  # type: ignore[return-value]
        return [self.ground.whole] if len(self.ground) else []

    def grouped(self, seed: int | None) -> Batches:
        """The same, even if there is just one."""
        ground, (size, by) = self.ground, self._batching
        size = max(len(ground), 1) if size is None else size
        return ground.batches(size, by=by, shuffle=seed is not None, seed=seed)

    def score(self, batch: Batch) -> dict[Head, Scored]:
        """Call the module, for the heads that have queries in the batch."""
        output = self.module(batch, **self._options)
        return {head: own for head in self.heads if (own := head.score(output, batch.positions))}

    def loss(self, scored: Mapping[Head, Scored]) -> Tensor:
        """This rank's share of the loss of all ranks' batches joined. Each has to ask for it."""
        heads, parts = self.objectives, []
        terms = [scored[head].terms if head in scored else 0 for head in heads]
        totals = self.ranks.totals(terms, self._like.device)
        for head, own, total in zip(heads, terms, totals, strict=True):
            if own and (loss := scored[head].loss) is not None:
                factor = head.aim.weight * own / total
                parts.append(loss if factor == 1 else factor * loss)
        return reduce(torch.add, parts) if parts else self._like

    def fault(self, batch: Batch, scored: Mapping[Head, Scored]) -> Fault | None:
        """Why a value or a loss is not finite, if one is not. See `loss_fault`."""
        for head, own in scored.items():
            if not (own.values.isfinite().all() and (own.loss is None or own.loss.isfinite())):
                return loss_fault(self.model, batch, head, own)
        return None

    def evaluate(self, title: str) -> dict[str, float]:
        """`title` starts the error about a loss that is not finite."""
        tally, fault = Tally(self.heads, self.ranks), None
        with evaluating(self.module), torch.no_grad():
            for batch in self._in_order:
                tally.add(scored := self.score(batch))
                fault = fault or self.fault(batch, scored)
        stop_at_fault(f"{title} values or their loss are not finite", self.ranks.gather(fault))
        return tally.scores()


def _predicates(name: str, ground: Ground, ranks: Ranks) -> list[str]:
    """The names of those that some rank has a query with a value on."""
    queries = ground.full.queries
    own = [*queries.by_predicate(ground.rows[queries.output[ground.rows] >= 0])]
    if not (names := list(dict.fromkeys(n for theirs in ranks.gather(own) for n in theirs))):
        masked = f": all {len(ground):,} are masked" if len(ground) else ""
        raise TrainingError(f"{name} has no queries to score{masked}")
    return names


def stop_at_fault(what: str, faults: Iterable[Fault | None]) -> None:
    """Raise the first of the ranks' faults, on all of them alike."""
    for fault in filter(None, faults):
        raise TrainingError(f"{what}: {fault.message}", fault.at, fault.hint)
