"""From a Python function on integers to LLVM IR.

The subset has assignments, `if`, `while`, `for` over a `range` whose step is a literal, `break`,
`continue` and `return`; `+ - * // % & | ^`, shifts by a literal, `min` and `max` of two, and
calls of other native functions; and in conditions, single comparisons, `and`, `or` and `not`.
An index must not be negative, nor a divisor 0. Anything else is a `SyntaxError`.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_SHIFTS = {ast.RShift: "ashr", ast.LShift: "shl"}
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}


def translate(function: Callable[..., Any], guard: int | None) -> str:
    """The function, and those that it calls.

    `guard` is the address of a function of an array and an index. If there is one, it is asked
    before each access, and the code returns at once when it gives 0.
    """
    definitions, waiting = [], [function]
    for each in waiting:
        translator = _Translator(each, guard)
        definitions.append(translator.definition(is_entry=each is function))
        waiting += [callee for callee in translator.callees if callee not in waiting]
    return "\n".join(definitions)


def _refusal(node: ast.AST) -> SyntaxError:
    return SyntaxError(f"not in the native subset: {ast.unparse(node)}")


def _literal(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(int(number)):
            return int(number)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
    return None


class _Translator:
    """Each variable is a stack slot; LLVM turns the slots into registers."""

    def __init__(self, function: Callable[..., Any], guard: int | None) -> None:
        self.function, self.guard = function, guard
        self.variables = list(function.__code__.co_varnames)
        self.callees: dict[Callable[..., Any], None] = {}
        self.lines: list[str] = []
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        self.names = 0

    def definition(self, is_entry: bool) -> str:
        tree = ast.parse(textwrap.dedent(inspect.getsource(self.function))).body[0]
        match tree:
            case ast.FunctionDef(name, ast.arguments([], listed, None, [], [], None, []), body):
                parameters = [argument.arg for argument in listed]
            case _:
                raise _refusal(tree)
        for parameter in parameters:
            self.store(f"%in.{parameter}", f"%var.{parameter}")
        self.block(body)
        slots = [f"%var.{variable} = alloca i64" for variable in self.variables]
        signature = ", ".join(f"i64 %in.{parameter}" for parameter in parameters)
        linkage, inline = ("", "") if is_entry else ("internal ", " alwaysinline")
        head = f"define {linkage}i64 @{name}({signature}) nounwind{inline} {{"
        return "\n".join([head, "entry:", *slots, *self.lines, "ret i64 0", "}"])

    def fresh(self) -> str:
        self.names += 1
        return f"n.{self.names}"

    def temporary(self, value: str) -> ast.Name:
        self.variables.append(name := self.fresh())
        self.store(value, f"%var.{name}")
        return ast.Name(name)

    def emit(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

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
            case ast.Expr(ast.Call() as call):
                self.value(call)
            case ast.Assign([target], value):
                self.store(self.value(value), self.place(target))
            case ast.AugAssign(target, sign, value):
                place = self.place(target)
                old = self.temporary(self.emit(f"load i64, ptr {place}"))
                self.store(self.value(ast.BinOp(old, sign, value)), place)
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
            case ast.For(ast.Name() as target, ast.Call(ast.Name("range"), bounds, []), body, []):
                step = _literal(bounds[2]) if len(bounds) == 3 else 1
                if not step or not 0 < len(bounds) <= 3:
                    raise _refusal(node.iter)
                ends = bounds[:2] if len(bounds) > 1 else [ast.Constant(0), *bounds]
                counter, stop = (self.temporary(self.value(end)) for end in ends)
                self.loop(
                    ast.Compare(counter, [ast.Lt() if step > 0 else ast.Gt()], [stop]),
                    [ast.Assign([target], counter), *body],
                    [ast.AugAssign(counter, ast.Add(), ast.Constant(step))],
                )
            case _:
                raise _refusal(node)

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
            case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
                sides = f"{self.value(left)}, {self.value(right)}"
                holds = self.emit(f"icmp {_COMPARISONS[type(sign)]} i64 {sides}")
                self.lines += [f"br i1 {holds}, label %{on}, label %{target}", f"{on}:"]
            case _:
                self.unless(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), target)

    def place(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name) if name in self.variables:
                return f"%var.{name}"
            case ast.Subscript(array, position) if (_literal(position) or 0) >= 0:
                start, index = self.value(array), self.value(position)
                if self.guard is not None:
                    ask = f"call i64 inttoptr (i64 {self.guard} to ptr)(i64 {start}, i64 {index})"
                    outside = ast.UnaryOp(ast.Not(), self.temporary(self.emit(ask)))
                    self.statement(ast.If(outside, [ast.Return(ast.Constant(0))], []))
                pointer = self.emit(f"inttoptr i64 {start} to ptr")
                return self.emit(f"getelementptr i64, ptr {pointer}, i64 {index}")
        raise _refusal(node)

    def value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int(number)):
                return self.constant(number, node)
            case ast.Name(name) if name not in self.variables:
                return self.constant(self.function.__globals__.get(name), node)
            case ast.UnaryOp(ast.USub(), operand):
                return self.emit(f"sub i64 0, {self.value(operand)}")
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                sides = f"{self.value(left)}, {self.value(right)}"
                return self.emit(f"{_OPERATORS[type(sign)]} i64 {sides}")
            case ast.BinOp(left, sign, ast.Constant(int(bits))) if type(sign) in _SHIFTS:
                if bits >= 64:
                    raise _refusal(node)
                return self.emit(f"{_SHIFTS[type(sign)]} i64 {self.value(left)}, {int(bits)}")
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as sign, right):
                return self.divided(self.value(left), self.value(right))[isinstance(sign, ast.Mod)]
            case ast.Call(ast.Name(name), operands, []):
                return self.call(name, [self.value(operand) for operand in operands], node)
        return self.emit(f"load i64, ptr {self.place(node)}")

    def constant(self, number: Any, node: ast.expr) -> str:
        if not isinstance(number, int) or not -(1 << 63) <= number < 1 << 63:
            raise _refusal(node)
        return str(int(number))

    def divided(self, a: str, b: str) -> tuple[str, str]:
        """The quotient and the remainder. Python rounds down, and the processor toward zero."""
        quotient, rest = self.emit(f"sdiv i64 {a}, {b}"), self.emit(f"srem i64 {a}, {b}")
        opposite = self.emit(f"ashr i64 {self.emit(f'xor i64 {rest}, {b}')}, 63")
        inexact = self.emit(f"icmp ne i64 {rest}, 0")
        down = self.emit(f"select i1 {inexact}, i64 {opposite}, i64 0")  # -1 or 0
        more = self.emit(f"and i64 {down}, {b}")
        return self.emit(f"add i64 {quotient}, {down}"), self.emit(f"add i64 {rest}, {more}")

    def call(self, name: str, operands: list[str], node: ast.expr) -> str:
        callee = getattr(self.function.__globals__.get(name), "__wrapped__", None)
        if callee and callee is not self.function and callee.__code__.co_argcount == len(operands):
            self.callees[callee] = None
            listed = ", ".join(f"i64 {operand}" for operand in operands)
            return self.emit(f"call i64 @{callee.__name__}({listed})")
        if name not in ("min", "max") or len(operands) != 2:
            raise _refusal(node)
        a, b = operands
        first = self.emit(f"icmp {'slt' if name == 'min' else 'sgt'} i64 {a}, {b}")
        return self.emit(f"select i1 {first}, i64 {a}, i64 {b}")
