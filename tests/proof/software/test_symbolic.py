"""Random expressions: what the terms, the cases and the solver's arithmetic make of them, against plain evaluation."""

import math
import random
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import pytest
import z3

from rfverify.harness.proof.errors import Deadline
from rfverify.harness.proof.software.equivalence.arithmetic import Arithmetic, oddities, small_whole
from rfverify.harness.proof.software.machine.pcode import compute, from_float
from rfverify.harness.proof.software.symbolic.boxes import runs
from rfverify.harness.proof.software.symbolic.cases import Cases
from rfverify.harness.proof.software.symbolic.ranges import Varies
from rfverify.harness.proof.software.symbolic.terms import Region, Terms, compared, ones, sign_bit

SIZES = 1, 2, 4, 8
INTEGER = ["ADD", "SUB", "MULT", "AND", "OR", "XOR", "AND", "OR", "XOR"]
TESTS = ["EQUAL", "NOTEQUAL", "LESS", "LESSEQUAL", "SLESS", "SLESSEQUAL", "CARRY", "SCARRY", "SBORROW"]
FLOATS = 0.0, -0.0, 1.0, -1.0, 2.0, 3.0, 0.1, -2.5, 1e-40, 5e-324, 2.0**24, 3e38, 1e308, math.inf, -math.inf


class Node(NamedTuple):
    op: str
    size: int
    args: tuple = ()
    detail: int | None = None


def edge(draw, size):
    if size >= 4 and draw.random() < 0.6:
        pattern = from_float(draw.choice(FLOATS), size)
        return pattern + draw.choice([0, 0, 0, 0, 1, -1, sign_bit(size) >> (9 if size == 4 else 12)]) & ones(
            size
        )
    return draw.choice(
        [0, 0, 1, 2, 5, 8, 255, 256, 65535, -1, -1, -8, sign_bit(size), ~sign_bit(size)]
    ) & ones(size)


def expression(draw, input_size, features):
    """Operands are used again, since most rules wait for the same term in two places."""
    made = []

    def of(size, depth, *, flag=False):
        earlier = [node for node, is_flag in made if node.size == size and is_flag >= flag]
        if earlier and draw.random() < 0.3:
            return draw.choice(earlier)
        made.append((node := truth(depth - 1) if flag else value(size, depth - 1), flag))
        return node

    def pair(size, depth):
        both = [of(size, depth), draw.choice([of(size, depth), Node("CONSTANT", size, (), edge(draw, size))])]
        return tuple(draw.sample(both, 2))

    def truth(depth):
        kind = draw.randrange(6 if depth > 0 else 3)
        if kind == 0:
            return Node(f"INT_{draw.choice(TESTS)}", 1, pair(draw.choice([input_size, *SIZES]), depth))
        if kind <= 2:
            op, both = (
                draw.choice(["LESS", "LESSEQUAL", "EQUAL", "NOTEQUAL", "NAN"]),
                pair(draw.choice([4, 8]), depth),
            )
            return Node(f"FLOAT_{op}", 1, both[:1] if op == "NAN" else both)
        op, count = draw.choice(
            [("BOOL_AND", 2), ("BOOL_OR", 2), ("BOOL_XOR", 2), ("BOOL_NEGATE", 1), ("SELECT", 3)]
        )
        return Node(op, 1, tuple(of(1, depth, flag=True) for _ in range(count)))

    def resized(node, size):
        if node.size > size:
            return Node("SUBPIECE", size, (node, Node("CONSTANT", 4, (), draw.randint(0, node.size - size))))
        return Node(draw.choice(["INT_ZEXT", "INT_SEXT"]), size, (node,)) if node.size < size else node

    def value(size, depth):
        if depth <= 0:
            return resized(Node("INPUT", input_size, (), draw.randrange(features)), size)
        match draw.randrange(12 if size >= 4 else 9):
            case 0 | 1:
                return Node(f"INT_{draw.choice(INTEGER)}", size, pair(size, depth))
            case 2:
                count = Node(
                    "CONSTANT", 4, (), draw.choice([0, 1, 7, 8, 16, 31, 32, 8 * size - 1, 256, 65537])
                )
                return Node(f"INT_{draw.choice(['LEFT', 'RIGHT', 'SRIGHT'])}", size, (of(size, depth), count))
            case 3:
                return resized(of(draw.choice(SIZES), depth), size)
            case 4 if size > 1:
                return Node("PIECE", size, pair(size // 2, depth))
            case 5:
                return Node("SELECT", size, (of(1, depth, flag=True), *pair(size, depth)))
            case 6:
                constants = (Node("CONSTANT", size, (), edge(draw, size)) for _ in range(2))
                return Node("SELECT", size, (of(1, depth, flag=True), *constants))
            case 7:
                return Node(draw.choice(["INT_NEGATE", "INT_2COMP", "LZCOUNT"]), size, (of(size, depth),))
            case 9:
                return Node(
                    f"FLOAT_{draw.choice(['ADD', 'ADD', 'SUB', 'MULT', 'DIV'])}", size, pair(size, depth)
                )
            case 10:
                op, own = draw.choice([("NEG", size), ("ABS", size), ("FLOAT2FLOAT", 12 - size)])
                return Node(f"FLOAT_{op}", size, (of(own, depth),))
            case 11:
                return Node(
                    f"FLOAT_{draw.choice(['INT2FLOAT', 'TRUNC'])}", size, (of(draw.choice([4, 8]), depth),)
                )
            case _:
                flag = of(1, depth, flag=True)
                flag = Node("INT_ZEXT", size, (flag,)) if size > 1 else flag
                return draw.choice([flag, Node("INT_2COMP", size, (flag,))])

    return of(draw.choice(SIZES), draw.randint(2, 5))


def plainly(node, sample):
    """None where processors differ, as on the bits of a NaN."""
    if not node.args:
        return sample[node.detail] if node.op == "INPUT" else node.detail
    args = [plainly(arg, sample) for arg in node.args]
    if None in args:
        return None
    if node.op == "SELECT":
        return args[1] if args[0] else args[2]
    return compute(node.op, node.size, [arg.size for arg in node.args], args)


def built(terms, node):
    if not node.args:
        return terms.input(node.detail) if node.op == "INPUT" else node.detail
    args = tuple(built(terms, arg) for arg in node.args)
    return terms.make(node.op, node.size, args, tuple(arg.size for arg in node.args))


def evaluated(term, sample):
    if isinstance(term, int) or not term.args:
        return term if isinstance(term, int) else sample[term.detail] if term.op == "INPUT" else None
    args = [evaluated(arg, sample) for arg in term.args]
    if term.op == "SELECT" and args[0] is not None:
        return args[1] if args[0] else args[2]
    if None in args:
        return None
    if term.op == "ORDER":
        return int(bool(term.detail & compared(*args, term.sizes[0])))
    return compute(term.op, term.size, term.sizes, args)


def drawn(seed):
    draw = random.Random(seed)
    size, features = draw.choice(SIZES), draw.choice([1, 2])
    terms, node = Terms(size, size >= 4, (0, 1 << 8 * size)), expression(draw, size, features)
    samples = [[edge(draw, size) for _ in range(2)] for _ in range(12)]
    return terms, node, built(terms, node), samples


def check_term(seed):
    _, node, term, samples = drawn(seed)
    for sample in samples:
        assert plainly(node, sample) in (None, evaluated(term, sample)), (seed, sample)


def check_flags(seed):
    """Chains of ops on a few comparisons of floats, or on an aligned number, as in flags and addresses."""
    draw, terms = random.Random(seed), Terms(4, True, (0, 1 << 32))
    inputs = [Node("INPUT", 4, (), at) for at in range(2)]
    floats = draw.sample([*inputs, Node("CONSTANT", 4, (), edge(draw, 4))], draw.choice([2, 2, 3]))
    ways = draw.choices(["LESS", "LESSEQUAL", "EQUAL", "NOTEQUAL"], k=3)
    tests = [Node(f"FLOAT_{way}", 1, tuple(draw.choices(floats, k=2))) for way in ways]
    made = [Node("INT_ZEXT", 4, (test,)) for test in tests] if seed % 2 else inputs[:]
    for _ in range(8):
        small = Node("CONSTANT", 4, (), draw.choice([1, 2, 3, 4, 7, 8, 12, 24, ones(4)]))
        op = draw.choice([*INTEGER, "LEFT", "LEFT", "SRIGHT", *TESTS[::2]])
        args = draw.choice(made[-3:]), draw.choice([small, small, draw.choice(made)])
        node = Node(f"INT_{op}", 1 if op in TESTS else 4, args)
        made.append(Node("INT_ZEXT", 4, (node,)) if op in TESTS else node)
        term = built(terms, made[-1])
        for sample in [[edge(draw, 4), edge(draw, 4)] for _ in range(6)]:
            assert plainly(made[-1], sample) == evaluated(term, sample), (seed, sample)


def check_cases(seed):
    terms, node, term, samples = drawn(seed)
    cases = Cases(terms, 200, Deadline(600))
    with suppress(Varies):
        found = cases.each(term, {}, 200)
        for box, value in found:
            for end in (0, 1):
                for run in (0, -1):
                    sample = [[*runs(box.get(at, terms.everything))][run][end] - end for at in range(2)]
                    assert plainly(node, sample) in (None, value), (seed, sample)
        for sample in samples:
            (value,) = [
                value
                for box, value in found
                if all(any(low <= sample[at] < end for low, end in runs(own)) for at, own in box.items())
            ]
            assert plainly(node, sample) in (None, value), (seed, sample)
        assert cases.values(term, {}) == {value for _, value in found} <= cases.possible_values(term, {}), (
            seed
        )


def check_arithmetic(seed):
    """The solver may know too little of a value, but what it knows must be true."""
    terms, node, term, samples = drawn(seed)
    arithmetic, numbers = Arithmetic(), {}
    inputs = [arithmetic.variable(0, ones(terms.input_size)) for _ in range(2)]

    def number_of(term, size):
        if isinstance(term, int):
            return arithmetic.constant(term, size)
        if term not in numbers:
            args = list(map(number_of, term.args, term.sizes))
            if not args:
                numbers[term] = (
                    inputs[term.detail] if term.op == "INPUT" else arithmetic.variable(0, ones(size))
                )
            elif term.op == "SELECT":
                numbers[term] = arithmetic.select(arithmetic.is_true(args[0]), *args[1:])
            elif term.op == "ORDER":
                numbers[term] = arithmetic.order(term.sizes[0], *args, term.detail)
            else:
                numbers[term] = arithmetic.apply(term.op, size, term.sizes, args)
        return numbers[term]

    number_of(term, node.size)
    for sample in samples[:3]:
        solver = z3.SimpleSolver(ctx=arithmetic.context)
        solver.add(*arithmetic.facts, *arithmetic.later_facts)
        solver.add(*(one.value == pattern for one, pattern in zip(inputs, sample, strict=True)))
        for part, number in numbers.items():
            if (right := evaluated(part, sample)) is not None:
                solver.add((number.value - right) % (1 << 8 * part.size) == 0)
                solver.add(number.low <= number.value, number.value <= number.high)
                if part.size >= 4:
                    assert oddities([right], part.size) <= number.may_be, (seed, sample, part.op)
                    if number.whole:
                        whole = small_whole(right, part.size)
                        assert whole is not None, (seed, sample, part.op)
                        solver.add(number.whole.value == whole)
        solver.set(rlimit=1_000_000)
        assert solver.check() != z3.unsat, (seed, sample)


@pytest.mark.parametrize(
    ("check", "count"), [(check_term, 2000), (check_flags, 500), (check_cases, 150), (check_arithmetic, 150)]
)
def test_random_expressions(check, count):
    for seed in range(count):
        check(seed)


@pytest.mark.parametrize("size", [4, 8])
def test_a_comparison_after_nan_is_replaced_cuts_the_patterns_as_floats_do(size):
    """As in `fast` code, which adds zero to a feature and takes infinity for NaN."""
    draw, terms = random.Random(size), Terms(size, True, (0, 1 << 8 * size))
    cases, infinity = Cases(terms, 100, Deadline(60)), from_float(math.inf, size)
    patterns = sorted({edge(draw, size) for _ in range(2000)})
    for limit in patterns:
        ways, zero = draw.randrange(1, 15), draw.choice([0, sign_bit(size)])
        quiet = terms.binary("FLOAT_ADD", size, terms.input(0), zero)
        mended = terms.select(size, terms.binary("FLOAT_LESSEQUAL", size, quiet, infinity), quiet, infinity)
        by_itself = terms.select(
            size, terms.binary("FLOAT_EQUAL", size, *[terms.input(0)] * 2), quiet, infinity
        )
        for operand, for_nan in ((quiet, ones(size)), (mended, infinity), (by_itself, infinity)):
            child = terms.binary("INT_ADD", 1, terms.order(size, operand, limit, ways), 5)
            parts = cases.parts(child, {})
            for pattern in patterns:
                seen = for_nan if pattern & sign_bit(size) - 1 > infinity else pattern
                found = [
                    value for value, part in parts for start, end in runs(part) if start <= pattern < end
                ]
                assert found == [5 + bool(ways & compared(seen, limit, size))], (limit, ways, pattern)


def test_a_choice_within_a_choice_on_the_same_floats():
    """The inner one is dropped if its condition is the outer one's, or the opposite. NaN fails both `<` and `>=`."""
    terms = Terms(4, True, (0, 1 << 32))
    a, b, old = terms.input(0), terms.input(1), terms.input(2)
    samples = [
        [pattern, from_float(1.0, 4), 7] for pattern in (0, from_float(1.0, 4), from_float(2.0, 4), ones(4))
    ]
    for outer, inner, operands in product(range(1, 15), range(1, 15), [(a, b), (b, a)]):
        first, second = terms.order(4, a, b, outer), terms.order(4, *operands, inner)
        within = terms.select(4, second, 5, old)
        for arms in ((within, 6), (6, within)):
            term = terms.select(4, first, *arms)
            for sample in samples:
                assert evaluated(term, sample) == evaluated(arms[not evaluated(first, sample)], sample)
        if operands[0] is a and inner == outer ^ 15:
            assert terms.select(4, first, 6, within) is terms.select(4, first, 6, 5)


def test_an_index_is_ored_into_an_address_only_below_its_alignment():
    terms = Terms(1, False, (0, 256))
    stack, choice = Region("the stack", 16), terms.binary("INT_LESS", 1, terms.input(0), 5)
    start = terms.pointer(stack, 36, 8)
    within, beyond = (terms.binary("INT_OR", 8, start, terms.select(8, choice, 4, one)) for one in (8, 16))
    assert (within.op, within.detail) == ("POINTER", stack)
    assert [evaluated(within.args[0], [value]) for value in (4, 5)] == [36 | 4, 36 | 8]
    assert beyond.op != "POINTER"
