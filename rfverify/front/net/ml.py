"""The net's declarations and inscriptions in CPN ML, the Standard ML of CPN Tools."""

import math
import sys
from collections.abc import Iterable
from fractions import Fraction

from rfverify.model.combining import Combining
from rfverify.model.formula import Formula, Operand
from rfverify.model.steps import Argmax, Cutoff, Divide, Link
from rfverify.oracle.petri.combining import EXP_FORMS
from rfverify.oracle.petri.guards import Guard, Span
from rfverify.oracle.petri.net import Net, Transition

# NaN is unequal to itself, so a token that held one could not be found in its place again.
_TESTS = [
    "val infinity = 1.0E308 * 10.0;",
    "fun missing (u, f) = case List.nth (u, f) of Number x => false | Missing => true;",
    "fun atMost (u, f, t : real) = case List.nth (u, f) of Number x => x <= t | Missing => false;",
    "fun above (u, f, t : real) = case List.nth (u, f) of Number x => x > t | Missing => false;",
]
# Adding and taking away a number whose last place is float32's rounds to float32.
# `binade` and `scaled` take long strides first, since a checker's stack may be shallow.
_SINGLE = [
    "fun binade (x : real, p : real) = if p < 1.0E33 andalso x >= p * 65536.0 then binade (x, p * 65536.0)\n"
    "  else if p > 1.0E38 orelse x < p * 2.0 then p else binade (x, p * 2.0);",
    "fun nearest (x : real) = let val c = binade (x, 1.1754943508222875E~38) * 805306368.0 in (x + c) - c end;",
    "fun limited (x : real) = if x > 3.4028234663852886E38 then infinity else x;",
    "fun rounded (x : real) = if x > 0.0 then limited (nearest x)\n"
    "  else if x < 0.0 then ~ (limited (nearest (~ x))) else x;",
]
_DOUBLE = ["fun rounded (x : real) = x;"]
_SUM = (
    "fun sum (start : real, xs : real list) =\n"
    "  List.foldl (fn (x, total) => rounded (total + rounded x)) (rounded start) xs;"
)
_WINNER = (
    "fun winner (scores : real list) = List.foldl\n"
    "  (fn (c, best) => if List.nth (scores, c) > List.nth (scores, best) then c else best)\n"
    "  0 (List.tabulate (List.length scores, fn c => c));"
)
LEAF_COLOURS = {"number": "REAL", "class": "INT", "vector": "REALS"}


def real(value: float) -> str:
    if math.isinf(value):
        return "infinity" if value > 0 else "(~ infinity)"
    if 0 < abs(value) < sys.float_info.min:  # SML/NJ refuses subnormal literals. This product is exact.
        return f"({real(value * 2.0**100)} * {real(2.0**-100)})"
    # SML/NJ can misround digits that lie almost halfway between two doubles, as the shortest may.
    gap = abs(value - math.nextafter(value, 0))
    is_safe = 20 * abs(Fraction(repr(value)) - Fraction(value)) <= 9 * gap
    digits, _, exponent = (repr(value) if is_safe else f"{value:.18e}").partition("e")
    digits = digits if "." in digits else f"{digits}.0"
    return (f"{digits}E{int(exponent)}" if exponent else digits).replace("-", "~")


def functions(net: Net, sample: Iterable[float]) -> list[str]:
    values = _list("Missing" if math.isnan(value) else f"Number {real(value)}" for value in sample)
    combining = net.combining
    rounding = _SINGLE if combining.sum_type.bits == 32 else _DOUBLE
    return [*_TESTS, *rounding, _SUM, *_combining(combining), f"val sample = {values};"]


def _combining(combining: Combining) -> list[str]:
    """`combine` gives `y` and any scores. A classifier's probabilities follow from those, and are left out."""
    match combining.leaf:
        case "class":
            terms = "List.map (fn p => if p = c then 1.0 else 0.0) ps"
        case "vector":
            terms = "List.map (fn p => List.nth (p, c)) ps"
        case "number":
            trees = [
                [tree for tree, own in enumerate(combining.tree_sums) if own == c]
                for c in range(combining.sum_count)
            ]
            lists = _list(_list(map(str, some)) for some in trees)
            terms = f"List.map (fn t => List.nth (ps, t)) (List.nth ({lists}, c))"
    score = f"sum (List.nth ({_list(map(real, combining.starts))}, c), {terms})"
    answer, links = "scores" if combining.sum_count > 1 else "List.nth (scores, 0)", []
    for step in combining.steps:
        match step:
            case Divide(count):
                score = f"{score} / {real(float(count))}"
            case Link(function, divisor):
                score = f"{function}Link (rounded ({score} / rounded {real(divisor)}))"
                links = _links(combining.sum_type.bits)
            case Argmax():
                answer = "(winner scores, scores)"
                break
            case Cutoff(limit):
                last = f"List.nth (scores, {combining.sum_count - 1})"
                answer = f"(if {last} > {real(limit)} then 1 else 0, scores)"
                break
            case Formula():
                answer, links = _formula(step, combining.sum_count), _formula_functions()
    scores = f"List.tabulate ({combining.sum_count}, fn c => {score})"
    return [*links, _WINNER, f"fun combine ps =\n  let val scores = {scores}\n  in {answer} end;"]


def _formula(formula: Formula, sums: int) -> str:
    def read(operand: Operand) -> str:
        return operand if isinstance(operand, str) else real(operand)

    results = formula.ranks or formula.outputs
    lines = [f"val v{place} = finite (List.nth (scores, {place}))" for place in range(sums)]
    for name, one in formula.needed(sums, results).items():
        tables = [_list(map(real, part)) for part in (one.cuts, one.table) if part]
        arguments = ", ".join([*map(read, one.operands), *tables])
        lines.append(f"val {name} = {'single' if one.float32 else 'finite'} ({one.operator}Of ({arguments}))")
    listed = _list(map(read, results))
    answer = f"(winner {listed}, scores)" if formula.ranks else listed if results[1:] else read(results[0])
    return "let " + "\n  ".join(lines) + f"\n  in {answer} end"


def _formula_functions() -> list[str]:
    """A formula is in float64, whatever the type of the sums, so it does without `rounded`."""
    largest, largest_single = real(sys.float_info.max), "3.4028234663852886E38"
    return [
        *(text.replace("rounded", "narrowed") for text in _SINGLE),
        "fun minOf (a : real, b : real) = if b < a then b else a;",
        "fun maxOf (a : real, b : real) = if b > a then b else a;",
        f"fun finite (x : real) = maxOf (minOf (x, {largest}), ~ {largest});",
        f"fun single (x : real) = narrowed (maxOf (minOf (x, {largest_single}), ~ {largest_single}));",
        *(text.replace("rounded ", "") for text in _links(64)),
        "fun expOf (a : real) = expLink a;",
        "fun addOf (a : real, b : real) = a + b;",
        "fun subtractOf (a : real, b : real) = a - b;",
        "fun multiplyOf (a : real, b : real) = a * b;",
        "fun divideOf (a : real, b : real) = if b < 0.0 orelse b > 0.0 then a / b else 0.0;",
        "fun lookupOf (a : real, cuts : real list, table : real list) =\n"
        "  List.nth (table, List.foldl (fn (cut, below) => if a > cut then below + 1 else below) 0 cuts);",
    ]


def _links(bits: int) -> list[str]:
    ln2, high, inverse, terms, lowest, highest = EXP_FORMS[bits]
    fraction = real(float(terms[0]))
    for term in (*(real(float(term)) for term in terms[1:]), "rounded (2.0 - r)"):
        fraction = f"rounded ({term} + rounded (s / {fraction}))"
    return [
        "fun scaled (e : real, k : real) = if k > 32.0 then scaled (rounded (e * 4294967296.0), k - 32.0)\n"
        "  else if k > 0.0 then scaled (rounded (e * 2.0), k - 1.0)\n"
        "  else if k < ~32.0 then scaled (e / 4294967296.0, k + 32.0)\n"
        "  else if k < 0.0 then scaled (e / 2.0, k + 1.0) else e;",
        f"fun expLink (z : real) = if z < {real(float(lowest))} then 0.0 else\n"
        f"  let val x = if z > {real(float(highest))} then {real(float(highest))} else z\n"
        f"      val k = (rounded (x / {real(ln2)}) + 6755399441055744.0) - 6755399441055744.0\n"
        f"      val r = rounded (rounded (x - k * {real(high)}) - rounded (k / {real(inverse)}))\n"
        "      val s = rounded (r * r)\n"
        f"  in scaled (rounded (1.0 + rounded ((r + r) / {fraction})), k) end;",
        "fun sigmoidLink (z : real) = if z < 0.0 then rounded (expLink z / rounded (1.0 + expLink z))\n"
        "  else rounded (1.0 / rounded (1.0 + expLink (~ z)));",
    ]


def guard(conditions: Guard) -> str:
    return "[" + (",\n ".join(_condition(*item) for item in conditions.items()) or "true") + "]"


def token(net: Net, transition: Transition) -> str:
    first = transition.colour[0]
    if net.combining.leaf == "vector":
        return f"({transition.tree}, {_list(map(real, transition.colour))})"
    return f"({transition.tree}, {int(first) if net.combining.leaf == 'class' else real(first)})"


def variables(net: Net) -> list[str]:
    """The variables that bind each tree's token."""
    return [f"p{tree}" for tree in range(net.tree_count)]


def collected(net: Net) -> str:
    return " ++\n".join(f"1`({tree}, {name})" for tree, name in enumerate(variables(net)))


def combined(net: Net) -> str:
    return f"combine {_list(variables(net))}"


def _condition(feature: int, span: Span) -> str:
    missing = f"missing (u, {feature})"
    if not span.has_numbers:
        return missing if span.missing else "false"
    clauses = []
    for low, high in span.intervals:
        tests = [] if low == -math.inf else [f"above (u, {feature}, {real(math.nextafter(low, -math.inf))})"]
        if high < math.inf or not tests:
            tests.append(f"atMost (u, {feature}, {real(high)})")
        clauses.append(" andalso ".join(tests))
    return " orelse ".join([*clauses, missing] if span.missing else clauses)


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"
