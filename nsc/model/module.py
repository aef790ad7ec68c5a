"""The compiled template."""

from __future__ import annotations

import gc
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.analysis.lint import lint
from nsc.analysis.logic import Logic
from nsc.arrays import to_floats
from nsc.backends.dispatch import FUSE
from nsc.batching.batch import Batch
from nsc.batching.full import Selection
from nsc.batching.ground import Ground
from nsc.batching.queries import Classes, ClassOrder
from nsc.compiler.passes import PROGRAM_PASSES
from nsc.data.columns import Columns, Inputs
from nsc.data.dataset import Dataset
from nsc.data.samples import Sample
from nsc.diagnose.predicates import read_predicates
from nsc.errors import ArgumentError, DataError
from nsc.graph.optimiser import GROUND_PASSES
from nsc.language import Template
from nsc.language.initializers import Glorot, Initializer
from nsc.language.shapes import describe, tensor_shape
from nsc.language.terms import Predicate
from nsc.limits import Limits
from nsc.model import grounding, inspection, memory
from nsc.model.categories import warn_of_unseen
from nsc.model.classes import extend_classes, meet_classes, restore_classes
from nsc.model.inputs import inputs_of, meet_inputs
from nsc.model.parameters import WeightHolder
from nsc.model.prediction import Prediction
from nsc.model.runtime import BACKENDS, Runtime, require_dtype
from nsc.module_mode import ModeByThread, as_set, evaluating
from nsc.seeds import generator
from nsc.solve.solver import Solver

PASSES = (*GROUND_PASSES, *PROGRAM_PASSES, FUSE)

_NO_DATASET = (
    (list | tuple, "write nsc.Dataset(samples)"),
    (Sample, "write nsc.Dataset([sample])"),
    (Batch, "call model(batch), or predict on a part of the ground dataset: ground[positions]"),
)


def compile(
    template: Template,
    *,
    dtype: torch.dtype = torch.float32,
    backend: str = "auto",
    seed: int | None = None,
    initializer: Initializer | None = None,
    passes: bool | Iterable[str] = True,
    limits: Limits | None = None,
) -> Model:
    """Check a template and make its weights.

    `backend` says what runs recursion: generated kernels where they can ("auto"), torch
    operations ("torch"), or kernels or else an error ("native"). `passes` is False, or a list of
    names, to leave optimisations out. `limits` are also the default for grounding.
    """
    require_dtype(dtype)
    if initializer is not None and not isinstance(initializer, Initializer):
        raise ArgumentError(f"initializer must be such as nsc.init.He(), not {initializer!r}")
    _require_one_of("backend", backend, BACKENDS)
    if isinstance(passes, str) or not isinstance(passes, bool | Iterable):
        raise ArgumentError(f"passes must be True, False or a list of names, not {passes!r}")
    chosen = (PASSES if passes else ()) if isinstance(passes, bool) else tuple(passes)
    for name in chosen:
        _require_one_of("a pass", name, PASSES)
    template, limits = Template(template), _limits(limits, Limits())
    initializer, rng = initializer or Glorot(), generator(seed)
    with _collector_paused():
        model = Model(template, dtype, backend, chosen, limits, initializer, rng)
    lint(model._logic)
    return model


class Model(WeightHolder, ModeByThread):
    """Made by `nsc.compile` or `nsc.load`."""

    def __init__(
        self,
        template: Template,
        dtype: torch.dtype,
        backend: str,
        passes: Collection[str],
        limits: Limits,
        initializer: Initializer,
        rng: np.random.Generator,
    ) -> None:
        modules = template.modules
        logic = Logic(template, modules, limits)
        super().__init__(logic, dtype, initializer, rng)
        self._template, self._logic, self._limits = template, logic, limits
        self._classes: Classes = {}
        self._inputs: Inputs = {}
        layers = torch.nn.ModuleList(modules).to(dtype)
        if modules:
            self._layers = layers
        self._runtime = Runtime(logic, layers, backend, passes, limits)  # type: ignore[arg-type]

    @property
    def template(self) -> Template:
        """A copy of the template that was compiled."""
        return self._template.copy()

    @property
    def classes(self) -> Mapping[str, tuple[str, ...]]:
        """For each predicate with class labels, the labels in the order of its outputs."""
        return {predicate.name: labels for predicate, labels in self._classes.items()}

    def ground(
        self, dataset: Dataset, *, missing: str = "error", limits: Limits | None = None
    ) -> Ground:
        """Derive the dataset's queries. With missing="mask", those that cannot be derived stay."""
        ground = self._ground(dataset, missing, limits, excused=self._inputs)
        self._meet(ground.order.classes, ground.inputs, learns=True)
        return ground

    def forward(self, data: Batch | Ground) -> Tensor:
        """A value per query: `[Q]`, `[Q, n]` or `[Q, m, n]`. A masked query's is NaN."""
        if torch.compiler.is_compiling():  # index arrays and kernels are not for it to trace
            return torch.compiler.disable(self._forward)(data)
        return self._forward(data)

    def _forward(self, data: Batch | Ground) -> Tensor:
        batch = self._batch(data)
        self._meet(batch.classes, batch.inputs, learns=torch.is_grad_enabled())
        values = self._outputs(batch)
        present = [number for number, value in enumerate(values) if len(value)] or [0]
        shapes = [batch.plan.layers[output].shape for output in batch.plan.outputs] or [()]
        if len(present) > 1:
            first, second = (int(np.argmax(batch.outputs == number)) for number in present[:2])
            one, other = (describe(shapes[number]) for number in present[:2])
            raise DataError(
                f"the values do not form one tensor: query {first} is {one}, "
                f"but query {second} is {other}",
                hint="use predict, or index the ground dataset by a list of like queries",
            )
        value = values[present[0]] if values else self._like.new_zeros(0, 1)
        if len(value) < len(batch):
            rows = torch.from_numpy(np.flatnonzero(batch.outputs >= 0)).to(value.device)
            value = value.new_full((len(batch), value.shape[1]), torch.nan).index_copy(
                0, rows, value
            )
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            # DistributedDataParallel waits for a gradient of every weight, used here or not.
            value = value + sum(weight.reshape(-1)[:0].sum() for weight in self.parameters())
        return value.view(len(batch), *tensor_shape(shapes[present[0]]))

    def predict(self, data: Dataset | Ground, *, missing: str = "error") -> Prediction:
        """The values of the queries, whatever their shapes, in evaluation mode.

        `missing` is as in `ground`. It calls the model once for each shape of value, and changes
        neither its mode nor its class labels.
        """
        ground = data if isinstance(data, Ground) else self._ground(data, missing, None, None)
        self._meet({}, ground.inputs, learns=False)
        outputs, values = ground.full.queries.output[ground.rows], {}
        with evaluating(self), torch.no_grad():
            for output, count in enumerate(np.bincount(outputs + 1)[1:].tolist()):
                if not count:
                    continue
                part = ground if count == len(ground) else ground[outputs == output]
                batch = replace(part.whole, classes={}, inputs={})  # so the call tells of neither
                values[output] = to_floats(self(batch)).copy()
                if not np.isfinite(values[output]).all():
                    inspection.warn_of_fault(self, batch)
        self._classes = {**ground.order.classes, **self._classes}
        return Prediction(ground.full.queries, ground.rows, values, self._classes)

    def program(self, data: Batch | Ground, *, optimised: bool = True) -> str:
        """The tensor program for this data, as text."""
        return inspection.program(self, self._batch(data), optimised)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write template, weights, class labels and column names to one file, for `nsc.load`."""
        from nsc.model.file import save

        save(self, path)

    def extra_repr(self) -> str:
        return inspection.summary(self)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Labels and column names travel as metadata, so that every entry stays a tensor."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] |= memory.written(self._classes, self._inputs)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, local_metadata: Any, *reports: Any
    ) -> None:
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *reports)
        classes, inputs = memory.read(local_metadata)
        self._classes = restore_classes(classes, self._classes)
        self._inputs = {**self._inputs, **inputs}

    @property
    def _like(self) -> Tensor:
        """A model whose only weights are those of its torch modules follows them."""
        layers = () if self._keys else self._runtime.modules
        held = (weight for layer in layers for weight in layer.parameters())
        if (first := next((w for w in held if w.is_floating_point()), None)) is None:
            return super()._like
        return torch.zeros((), dtype=first.dtype, device=first.device)

    def _solver(self, data: Dataset | Columns, limits: Limits | None = None) -> Solver:
        limits = _limits(limits, self._limits)
        if not isinstance(data, Dataset | Columns):
            hint = next((hint for kind, hint in _NO_DATASET if isinstance(data, kind)), None)
            raise ArgumentError(f"expected a Dataset, not {type(data).__name__}", hint=hint)
        return Solver(
            self._logic, data.columns(limits) if isinstance(data, Dataset) else data, limits
        )

    def _ground(
        self,
        data: Dataset | Columns,
        missing: str,
        limits: Limits | None,
        excused: Collection[Predicate] | None,
    ) -> Ground:
        _require_one_of("missing", missing, ("error", "mask"))
        solver, runtime = self._solver(data, limits), self._runtime
        columns, masked = solver.data, missing == "mask"
        grounding.check(solver, excused, self._inputs)
        full = grounding.ground(solver, runtime.shapes, runtime.passes, masked=masked)
        warn_of_unseen(self._logic, columns)
        order = ClassOrder(full.queries, extend_classes(self._classes, full.queries))
        inputs = inputs_of(columns, self._inputs, read_predicates(self._logic))
        everything, like = Selection(full, np.arange(len(full.queries))), self._like
        return Ground(everything, full.tables, order, inputs, like.dtype, like.device)

    def _meet(self, classes: Classes, inputs: Inputs, *, learns: bool) -> None:
        """Tell where some data disagrees with what the model knows, and take what is new."""
        if (met := meet_classes(self._classes, classes, learns=learns)) is not self._classes:
            self._classes = met
        if (known := meet_inputs(self._inputs, inputs, learns=learns)) is not self._inputs:
            self._inputs = known

    def _batch(self, data: Batch | Ground) -> Batch:
        if not isinstance(data, Batch | Ground):
            raise ArgumentError(
                f"a model takes a ground dataset or one of its batches, not {type(data).__name__}",
                hint="call model.ground(dataset) first",
            )
        return data.whole if isinstance(data, Ground) else data

    def _outputs(self, batch: Batch) -> list[Tensor]:
        """For each shape of query, a row for each such query of the batch."""
        if torch.is_inference_mode_enabled():  # what the batch keeps must serve training too
            with torch.inference_mode(False), torch.no_grad():
                return self._outputs(batch)
        with as_set(self) if self._modules else nullcontext():
            tensors = self._tensors()
            like = tensors[0] if tensors else self._like
            dispatcher = self._runtime.dispatcher(batch, like, self._is_training)
            kind = like.device.type
            is_mixed = kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)
            with torch.autocast(kind, enabled=False) if is_mixed else nullcontext():
                return dispatcher.for_batch(batch)(batch, tensors)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large template makes many objects and no garbage, so collecting would only cost time."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _require_one_of(name: str, value: Any, options: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def _limits(given: Limits | None, default: Limits) -> Limits:
    if given is not None and not isinstance(given, Limits):
        raise ArgumentError(f"limits must be an nsc.Limits, not {given!r}")
    return given or default
