"""A program as text, a line a node, under the rule that each stems from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields

from nsc.compiler.ir import Node, Origin, Parameter, Program, State
from nsc.compiler.schedule import Loop, Step
from nsc.language.printer import brief
from nsc.language.syntax import Rule


def describe_origin(origin: Origin) -> str:
    return brief(origin) if isinstance(origin, Rule) else str(origin)


def program_text(
    program: Program, steps: Sequence[Step], names: Sequence[str], runner: Callable[[Loop], str]
) -> str:
    """`names` are those of the parameters, and `runner` tells what runs a loop."""
    numbers: dict[Node, int] = {}
    lines: list[str] = []
    origin: Origin | None = None

    def name(node: Node) -> str:
        return f"%{numbers.setdefault(node, len(numbers))}"

    def add(node: Node, indent: str = "") -> None:
        nonlocal origin
        if node.origin is not origin and node.inputs:
            origin = node.origin
            lines.append(f"{indent}# {describe_origin(origin)}")
        arguments = [str(getattr(node.op, field.name)) for field in fields(node.op)]
        if isinstance(node.op, Parameter):
            arguments = [repr(names[node.op.number])]
        result, operation = name(node), type(node.op).__name__.lower()
        if isinstance(node.op, State):
            arguments = [name(program.feedback[node.op.number])]
        rows = "1" if node.space is None else f"s{node.space}"
        call = f"{operation}({', '.join([*map(name, node.inputs), *arguments])})"
        lines.append(f"{indent}{result}: [{rows}, {node.width}] = {call}")

    for step in steps:
        if isinstance(step, Loop):
            lines.append(f"{'for each level' if step.states else 'together'} ({runner(step)}):")
            for node in (*step.states, *step.body):
                add(node, "    ")
        else:
            add(step)
    return "\n".join([*lines, f"return {', '.join(map(name, program.outputs))}"])
