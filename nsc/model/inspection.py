"""A model in words: what runs where, its program, and where a value stopped being finite."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from nsc.analysis.clauses import DOMAIN
from nsc.analysis.expressions import Apply, walk
from nsc.arrays import owners_of
from nsc.backends.context import Setting
from nsc.backends.dispatch import FUSE, Dispatcher
from nsc.backends.executable import Executable
from nsc.batching.batch import Batch
from nsc.compiler import ir
from nsc.compiler.printer import Printer, describe_origin
from nsc.compiler.schedule import Loop
from nsc.errors import Span, warn
from nsc.language.syntax import Rule

if TYPE_CHECKING:
    from nsc.model.module import Model


@dataclass(frozen=True, slots=True)
class Fault:
    """The arguments of an error or warning about a value that is NaN or infinite."""

    message: str
    at: Span | None
    hint: str


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def summary(model: Model) -> str:
    logic, runtime = model._logic, model._runtime
    rules = sum(isinstance(entry, Rule) for entry in logic.entries)
    numbers = sum(parameter.numel() for parameter in model.parameters(recurse=False))
    weights = f"{counted(len(model.weights), 'weight')} of {counted(numbers, 'number')}"
    lines = [f"{counted(rules, 'rule')}, {weights}, {model._like.dtype}"]
    for component in logic.graph.components:
        own = [p for p in component.predicates if p in logic.graph.recursive and p != DOMAIN]
        clauses = [clause for predicate in own for clause in logic.clauses[predicate]]
        looping = [c for c in clauses if any(c.body[n].predicate in own for n in c.valued)]
        if not looping:
            continue
        values = [c.value for c in looping] + [logic.finishes[p].transformed for p in own]
        calls = any(
            isinstance(e, Apply) and e.function.name == "MODULE" for v in values for e in walk(v)
        )
        obstacle = runtime.obstacle(model._like) or ("it calls a torch module" if calls else None)
        lines.append(f"recursion through {', '.join(map(str, own))}: {_runner(obstacle)}")
    fuses = FUSE in runtime.passes and not runtime.obstacle(model._like)
    rest = "torch operations" + ", fused into kernels to train on large data" * fuses
    return "\n".join([*lines, f"{'all else' if len(lines) > 1 else 'all rules'}: {rest}"])


def program(model: Model, batch: Batch, optimised: bool) -> str:
    executable = (
        _dispatcher(model, batch).for_batch(batch) if optimised else _as_written(model, batch)
    )
    obstacle = model._runtime.obstacle(model._like) if optimised else "not optimised"

    def runner(loop: Loop) -> str:
        return _runner(obstacle or executable.obstacles[loop])

    return Printer(executable.program, model._keys, runner).text(executable.steps)


def first_fault(model: Model, batch: Batch) -> Fault | None:
    """The first operation that gave NaN or infinity on this batch, if any did."""
    executable = _dispatcher(model, batch).plain
    with torch.no_grad():
        values = executable.trace(batch, model._tensors())
    for step in executable.steps:
        nodes = step.body if isinstance(step, Loop) else (step,)
        found = []
        for position, node in enumerate(nodes):
            if len(rows := (~values[node].isfinite()).any(dim=1).nonzero()):
                levels = batch.frame.levels_of(node.space) if isinstance(step, Loop) else None
                level = 0 if levels is None else owners_of(levels)[int(rows[0])]
                found.append((level, position, bool(values[node][int(rows[0])].isnan().any())))
        if found:
            _, position, is_nan = min(found)
            return _describe(model, nodes[position], is_nan)
    return None


def warn_of_fault(model: Model, batch: Batch) -> None:
    if fault := first_fault(model, batch):
        warn(f"some values are not finite: {fault.message}", fault.at, fault.hint)


def _describe(model: Model, node: ir.Node, is_nan: bool) -> Fault:
    what, origin = "NaN" if is_nan else "infinity", node.origin
    at = origin.span if isinstance(origin, Rule) else None
    if isinstance(node.op, ir.Parameter):
        name = model._keys[node.op.number]
        return Fault(
            f"the weight {name} holds {what}", at, "lower the learning rate, or clip gradients"
        )
    place = (
        f"the rule {describe_origin(origin)}"
        if isinstance(origin, Rule)
        else f"the predicate {origin}"
    )
    hint = "scale the inputs down (nsc.modules.Standardize)"
    hint += ", or compile with dtype=torch.float64" * (model._like.dtype != torch.float64)
    if node.op in (ir.Unary("log"), ir.Unary("sqrt"), ir.Unary("reciprocal"), ir.Binary("div")):
        name = getattr(node.op, "name", "")
        function = {"log": "LOG", "sqrt": "SQRT"}.get(name, "a division")
        return Fault(f"{place} first gave {what}, from {function}", at, "keep its input positive")
    cause = "" if is_nan else f", by overflow in {model._like.dtype}"
    return Fault(f"{place} first gave {what}{cause}", at, hint)


def _runner(obstacle: str | None) -> str:
    return "native kernels" if obstacle is None else f"torch operations, as {obstacle}"


def _dispatcher(model: Model, batch: Batch) -> Dispatcher:
    return model._runtime.dispatcher(batch, model._like, model._is_training)


def _as_written(model: Model, batch: Batch) -> Executable:
    runtime, like = model._runtime, model._like
    setting = Setting(like.dtype, like.device, runtime.modules, native=False)
    lowered = runtime.lowered(batch.plan, model._is_training)
    return Dispatcher(lowered, setting, (), fuse=False).plain
