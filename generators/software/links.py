"""The links, written once in a small subset of Python and printed in each language.

Every variable has the type of the sums, apart from `index`. Capitals are constants. No inexact product feeds an
addition, so a compiler that fuses the two gets the same bits. No statement has more than one inexact operation, so
a compiler whose temporaries are wider than its variables still rounds each.
"""

import ast
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from rfverify.generators.lowering.program import Program

_EXPONENTIAL = """
inside = x
if x > HIGHEST:
    inside = HIGHEST
if x < LOWEST:
    inside = 0
power = inside / LN2
power = power + ROUNDER
power = whole(power - ROUNDER)
rest = power / LN2_LOW_INVERSE
rest = (inside - power * LN2_HIGH) - rest
square = rest * rest
{tail}
result = 2 - rest
result = result + tail
result = (rest + rest) / result
result = 1 + result
while power > STRIDE:
    result = result * TWO_TO_STRIDE
    power = power - STRIDE
while power > 0:
    result = result * 2
    power = power - 1
while power < MINUS_STRIDE:
    result = result / TWO_TO_STRIDE
    power = power + STRIDE
while power < 0:
    result = result / 2
    power = power + 1
if x < LOWEST:
    result = 0
"""
# `tail` is the continued fraction square / (6 + square / (10 + ...)), from its last term up.
_TAILS = {
    bits: f"tail = square / {last}"
    + "".join(f"\ntail = {term} + tail\ntail = square / tail" for term in range(last - 4, 2, -4))
    for bits, last in ((64, 22), (32, 14))
}
# Adding ROUNDER and taking it away again rounds to a whole number, with ties to even. Wider variables would keep the
# fraction, so a language that may have them converts as well, in `whole`. Below LOWEST, a result would be subnormal.
_CONSTANTS = {
    64: {"LN2": 0.6931471805599453, "LN2_HIGH": 0.6931471803691238, "LN2_LOW_INVERSE": 5240499823.477686}
    | {"ROUNDER": 1.5 * 2**52, "LOWEST": -708, "HIGHEST": 710},
    32: {"LN2": 0.6931471824645996, "LN2_HIGH": 0.693145751953125, "LN2_LOW_INVERSE": 699982.6875}
    | {"ROUNDER": 1.5 * 2**23, "LOWEST": -87, "HIGHEST": 89},
}
# Scaling by a power of two is exact. In strides it takes at most 63 steps, where one by one it would take 1,024.
_STRIDES = {"STRIDE": 32, "MINUS_STRIDE": -32, "TWO_TO_STRIDE": 2.0**32}
_SIGMOID = """
negative = x
if x > 0:
    negative = 0 - x
small = exponential(negative)
total = 1 + small
result = 1 / total
if x < 0:
    result = small / total
"""
_BOTH_CLASSES = """
positive = sigmoid(scores[0]{divided})
negative = 1 - positive
p[0] = negative
p[1] = positive
"""
_EACH = """
for index in range({count}):
    p[index] = {function}(scores[index]{divided})
"""
# Margins may be infinite, and the difference of two that are would be NaN.
_SOFTMAX = """
top = scores[0]
for index in range({count}):
    if scores[index] > top:
        top = scores[index]
total = 0
for index in range({count}):
    p[index] = 1
    if scores[index] < top:
        below_top = scores[index] - top
        p[index] = exponential(below_top{divided})
    total = total + p[index]
for index in range({count}):
    class_share = p[index] / total
    p[index] = class_share
"""
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Lt: "<", ast.Gt: ">"}
_PARSING = threading.Lock()
"""Builds emit side by side, and Python 3.11's ast.parse fails if two threads are in it at once."""

Words = Mapping[str, str]
"""How a language writes each kind of statement; see templates/software.j2."""


@dataclass(frozen=True)
class Body:
    """A function's statements."""

    name: str
    about: str
    tree: ast.Module
    constants: Mapping[str, float]

    @property
    def variables(self) -> Counter[str]:
        """For each variable, how many statements assign it."""
        targets = (node.targets[0] for node in ast.walk(self.tree) if isinstance(node, ast.Assign))
        return Counter(target.id for target in targets if isinstance(target, ast.Name))

    def lines(self, words: Words, literal: Callable[[float], str]) -> list[str]:
        return list(_Printer(self, words, literal).block(self.tree.body))


@dataclass(frozen=True)
class LinkCode:
    functions: list[Body]
    """Each takes `x` and gives `result`. The link is the last, and the others are what it calls."""
    probabilities: Body | None
    """It reads the array `scores` and fills the array `p`."""


def link_code(program: Program, bits: int) -> LinkCode:
    if program.link is None:
        return LinkCode([], None)
    constants = {**_CONSTANTS[bits], **_STRIDES, "DIVISOR": program.link_divisor}

    def body(name: str, about: str, source: str) -> Body:
        with _PARSING:
            return Body(name, about, ast.parse(source), constants)

    about = "e to the power x. Maths libraries differ in the last bit, so every target uses these steps."
    functions = [body("exponential", about, _EXPONENTIAL.format(tail=_TAILS[bits]))]
    outputs, about = program.outputs, "the probability of each class"
    match program.link:
        case "exp":
            about, source = "the anomaly score", _EACH
        case "sigmoid":
            functions.append(
                body("sigmoid", "1 / (1 + e to the power -x), in a form that cannot overflow.", _SIGMOID)
            )
            source = _EACH if outputs.scores > 1 else _BOTH_CLASSES
        case "softmax":
            source = _SOFTMAX
    if not outputs.probabilities:
        return LinkCode(functions, None)
    divided = "" if program.link_divisor == 1 else " / DIVISOR"
    source = source.format(count=outputs.scores, function=functions[-1].name, divided=divided)
    return LinkCode(functions, body("probabilities", about, source))


class _Printer:
    def __init__(self, body: Body, words: Words, literal: Callable[[float], str]) -> None:
        self.constants, self.words, self.literal = body.constants, words, literal
        self.undeclared = body.variables

    def block(self, statements: list[ast.stmt]) -> Iterator[str]:
        words = self.words
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    kind = {0: "assign", 1: "declare_constant"}.get(self.undeclared.pop(name, 0), "declare")
                    yield words.get(kind, words["assign"]) % (name, self.expression(value))
                case ast.Assign([ast.Subscript() as element], value):
                    yield words["assign"] % (self._element(element), words["widen"] % self.expression(value))
                case ast.If(test, inner):
                    yield from self._nested(words["test"] % self.expression(test), inner, "end")
                case ast.While(test, inner):
                    yield from self._nested(words["while"] % self.expression(test), inner, "end_while")
                case ast.For(_, ast.Call(_, [ast.Constant(int(count))]), inner):
                    yield from self._nested(
                        words["for"] % {"count": count, "last": count - 1}, inner, "end_for"
                    )
                case _:
                    raise NotImplementedError(ast.dump(statement))

    def _nested(self, head: str, inner: list[ast.stmt], end: str) -> Iterator[str]:
        yield head
        yield from (self.words["indent"] + line for line in self.block(inner))
        if last := self.words.get(end, self.words["end"]):
            yield last

    def expression(self, node: ast.expr, *, is_operand: bool = False) -> str:
        match node:
            case ast.Constant(int(value)):
                return self.literal(value)
            case ast.Name(name):
                return self.literal(self.constants[name]) if name.isupper() else name
            case ast.Subscript():
                return self.words["narrow"] % self._element(node)
            case ast.Call(ast.Name("whole"), [argument]):
                return self.words.get("whole", "%s") % self.expression(argument)
            case ast.Call(ast.Name(name), [argument]):
                return f"{self.words['function'] % name}({self.expression(argument)})"
            case ast.Compare(left, [operator], [right]):
                return f"{self.expression(left)} {_OPERATORS[type(operator)]} {self.expression(right)}"
            case ast.BinOp(left, operator, right):
                first, second = (self.expression(side, is_operand=True) for side in (left, right))
                text = f"{first} {_OPERATORS[type(operator)]} {second}"
                # Python has no float32 arithmetic, and rounds each result instead.
                return (self.words.get("round") or ("(%s)" if is_operand else "%s")) % text
        raise NotImplementedError(ast.dump(node))

    def _element(self, node: ast.Subscript) -> str:
        index = ast.unparse(node.slice)
        place = int(index) + int(self.words["base"]) if index.isdigit() else self.words.get("index", index)
        return self.words["element"] % (self.words.get(array := ast.unparse(node.value), array), place)
