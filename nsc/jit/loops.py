"""`@native`: integer loops written in Python and run as machine code.

The subset is small. Every value is a 64-bit integer that wraps around. An array is the address of
its first element, so an array may hold other arrays (see `addresses`), and None is 0. There are
assignments, `if`, `while`, `for` over `range`, `break`, `continue`, `return`, arithmetic without
division, single comparisons, `and`, `or`, `not`, `min` and `max`. Nothing checks bounds: callers
do, before the call.
"""

import ast
import ctypes
import inspect
import textwrap
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, ParamSpec

import numpy as np

from nsc.arrays import Ints
from nsc.jit.engine import Library

P = ParamSpec("P")

_INT64 = np.dtype(np.int64)
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.RShift: "lshr",
}
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}


def address(array: Ints | None) -> int:
    """Where an array starts; 0 for None."""
    if array is None:
        return 0
    if array.dtype != _INT64 or not array.flags.c_contiguous:
        raise TypeError(f"native loops take contiguous int64 arrays, not {array.dtype}")
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # the quicker way
    except (TypeError, ValueError):  # it is read-only, or empty
        return array.ctypes.data


def addresses(arrays: Iterable[Ints | None]) -> Ints:
    """An array of arrays. The caller keeps those alive."""
    return np.array([address(array) for array in arrays], np.int64)


def native(function: Callable[P, int]) -> Callable[P, int]:
    """Compile `function` at its first call."""

    @cache
    def compiled() -> Callable[..., int]:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        assert isinstance(definition, ast.FunctionDef)
        source = _Translator(function.__globals__).function(definition)
        return Library(source, 1).function(definition.name, len(definition.args.args))

    @wraps(function)
    def call(*arguments: Any, **_: Any) -> int:
        return compiled()(
            *[address(a) if a is None or type(a) is np.ndarray else a for a in arguments]
        )

    return call


class _Translator:
    """Each variable is a stack slot; LLVM turns the slots into registers."""

    def __init__(self, constants: dict[str, Any]) -> None:
        self.constants = constants
        self.variables: dict[str, str] = {}
        self.lines: list[str] = []
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        self.names = 0

    def function(self, definition: ast.FunctionDef) -> str:
        parameters = [argument.arg for argument in definition.args.args]
        for name in parameters:
            self.store(f"%in.{name}", self.slot(name))
        self.block(definition.body)
        slots = [f"{slot} = alloca i64" for slot in self.variables.values()]
        signature = ", ".join(f"i64 %in.{name}" for name in parameters)
        head = f"define i64 @{definition.name}({signature}) nounwind {{"
        return "\n".join([head, "entry:", *slots, *self.lines, "unreachable", "}"])

    def fresh(self) -> str:
        self.names += 1
        return f"n{self.names}"

    def emit(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def slot(self, name: str) -> str:
        return self.variables.setdefault(name, f"%var.{name}")

    def store(self, value: str, place: str) -> None:
        self.lines.append(f"store i64 {value}, ptr {place}")

    def jump(self, target: str, then: str | None = None) -> None:
        """End this block, and start the block `then`."""
        self.lines += [f"br label %{target}", f"{then or self.fresh()}:"]

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Assign([target], value):
                self.store(self.value(value), self.place(target))
            case ast.AugAssign(target, operator, value):
                self.store(self.value(ast.BinOp(target, operator, value)), self.place(target))
            case ast.Return(ast.expr() as value):
                self.lines += [f"ret i64 {self.value(value)}", f"{self.fresh()}:"]
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
            case ast.If(test, body, otherwise):
                no, end = self.fresh(), self.fresh()
                self.unless(test, no)
                self.block(body)
                self.jump(end, no)
                self.block(otherwise)
                self.jump(end, end)
            case ast.While(test, body, []):
                self.loop(test, body, [])
            case ast.For(ast.Name() as counter, ast.Call(ast.Name("range"), bounds), body, []):
                stop = ast.Name(self.fresh())
                self.store(self.value(bounds[-1]), self.place(stop))
                self.store(self.value(bounds[0]) if len(bounds) > 1 else "0", self.place(counter))
                step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                self.loop(ast.Compare(counter, [ast.Lt()], [stop]), body, [step])
            case _:
                raise SyntaxError(f"not in the native subset: {ast.unparse(node)}")

    def loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        top, again, end = self.fresh(), self.fresh(), self.fresh()
        self.jump(top, top)
        self.unless(test, end)
        self.loops.append((again, end))
        self.block(body)
        self.loops.pop()
        self.jump(again, again)
        self.block(step)
        self.jump(top, end)

    def unless(self, test: ast.expr, target: str) -> None:
        """Go to `target` if the test fails, else on."""
        on = self.fresh()
        match test:
            case ast.BoolOp(ast.And(), operands):
                for operand in operands:
                    self.unless(operand, target)
            case ast.BoolOp(ast.Or(), operands):
                for operand in operands:
                    self.unless(ast.UnaryOp(ast.Not(), operand), on)
                self.jump(target, on)
            case ast.UnaryOp(ast.Not(), operand):
                self.unless(operand, on)
                self.jump(target, on)
            case ast.Compare(left, [operator], [right]):
                sides = f"{self.value(left)}, {self.value(right)}"
                holds = self.emit(f"icmp {_COMPARISONS[type(operator)]} i64 {sides}")
                self.lines += [f"br i1 {holds}, label %{on}, label %{target}", f"{on}:"]
            case _:
                self.unless(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), target)

    def place(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return self.slot(name)
            case ast.Subscript(array, index):
                start = self.emit(f"inttoptr i64 {self.value(array)} to ptr")
                return self.emit(f"getelementptr i64, ptr {start}, i64 {self.value(index)}")
        raise SyntaxError(f"not in the native subset: {ast.unparse(node)}")

    def value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int(number)):
                return str(int(number))
            case ast.Name(name) if name not in self.variables:
                return str(int(self.constants[name]))
            case ast.UnaryOp(ast.USub(), operand):
                return self.emit(f"sub i64 0, {self.value(operand)}")
            case ast.BinOp(left, operator, right):
                sides = f"{self.value(left)}, {self.value(right)}"
                return self.emit(f"{_OPERATORS[type(operator)]} i64 {sides}")
            case ast.Call(ast.Name("min" | "max" as name), [left, right]):
                a, b = self.value(left), self.value(right)
                first = self.emit(f"icmp {'slt' if name == 'min' else 'sgt'} i64 {a}, {b}")
                return self.emit(f"select i1 {first}, i64 {a}, i64 {b}")
        return self.emit(f"load i64, ptr {self.place(node)}")
