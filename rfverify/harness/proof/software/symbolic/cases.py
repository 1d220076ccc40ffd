"""The exact value of a term, by cases: cut the inputs into boxes on each of which it is constant.

Evaluation goes on until it needs the value of a term of one feature, to choose at a SELECT or to address a LOAD. That
feature's set is then cut by the term's values, and each part carries on from there. A tree therefore takes one case for
each leaf, whether the code branches or walks a table. `table[node + (u[0] > 5)]` has two: {0: up to 5} and {0: over 5}.

Many terms are a fixed function of one other, their *core*: each class's share, and each bounds check, is a function of
the node that a walk has reached. A core is gone through once, and the functions are applied to its values.

A look-up reads a row of bits that one feature chooses among thousands. Cases for the rows of several features would
multiply, so what is read is *tabulated*: it becomes a step function of that feature, and only the bit is cut by.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, product
from operator import itemgetter
from typing import NamedTuple

from rfverify.harness.proof.errors import Deadline
from rfverify.harness.proof.software.symbolic.boxes import Box, Inputs, Patterns, from_runs, runs, split
from rfverify.harness.proof.software.symbolic.ranges import Varies, partition
from rfverify.harness.proof.software.symbolic.terms import MANY, TESTS, Steps, Term, Terms, Value, merger_in

Known = dict[Value, Value]
"""What terms come to within a box: a number, or a term of one feature, which may have its own entry."""

Decisions = tuple[tuple[Value, bool], ...]
"""Conditions, and whether each holds."""

_CLOSER_LOOKS = 200
_FEW_PLACES = 8  # A walk reaches so many nodes in three steps that test one feature.
_BoxKey = frozenset[tuple[int, Patterns]]
# Within one feature, these lead from a test to an address. Below them lies the feature, which has too many values.
INDEXING = frozenset(
    {"INT_ADD", "INT_SUB", "INT_MULT", "INT_LEFT", "INT_ZEXT", "INT_SEXT", "SUBPIECE", "PIECE"}
)


class Case(NamedTuple):
    box: Box
    value: int


class Cases:
    def __init__(self, terms: Terms, limit: int, deadline: Deadline) -> None:
        self.terms, self.deadline = terms, deadline
        self.limit = limit
        """The most cases that one tree can take. A term with more is no single tree."""
        self._partitions: dict[tuple[Term, Patterns], list[tuple[int, Patterns]] | str] = {}
        self._cores: dict[Term, Term] = {}
        self._tables: dict[tuple[Term, _BoxKey], list[Case] | Varies] = {}
        self._values: dict[tuple[Term, _BoxKey], set[int]] = {}
        self._functions: dict[Value, dict[int, Value]] = defaultdict(dict)
        self._shapes: dict[tuple[Term, Term], tuple[Value, Term, dict[int, Value]]] = {}
        self._steps: dict[Term, Value] = {}
        self._holes: dict[int, Term] = {}

    def parts(self, term: Term, box: Box) -> list[tuple[int, Patterns]]:
        """The values of a term of one feature, each with the patterns in the box that give it."""
        if term.feature == MANY:
            raise Varies(f"it depends on {unknown_in(term)}")
        within = box.get(term.feature, self.terms.everything)
        if term.op == "IN":
            return partition(self.terms, term, within)
        whole = self._partition(term, self.terms.everything)  # The same test recurs in many boxes.
        if isinstance(whole, list):
            return [(value, part) for value, patterns in whole if (part := split(within, patterns)[0])]
        if isinstance(parts := self._partition(term, within), str):
            raise Varies(parts)
        return parts

    def _partition(self, term: Term, within: Patterns) -> list[tuple[int, Patterns]] | str:
        if (term, within) not in self._partitions:
            try:
                self._partitions[term, within] = self._by_test(term, within) or partition(
                    self.terms, term, within
                )
            except Varies as error:
                self._partitions[term, within] = str(error)
        return self._partitions[term, within]

    def _by_test(self, term: Term, within: Patterns) -> list[tuple[int, Patterns]]:
        """Cut by a test inside the term first, since many terms share it. Empty if there is none that helps."""
        test: Value = self.core(term)
        if term.op == "ORDER" and isinstance(chosen := term.args[0], Term) and chosen.op == "SELECT":
            test = chosen.args[0]
        if test is term or isinstance(test, int) or test.op not in TESTS:
            return []
        found: dict[int, list[tuple[int, int]]] = defaultdict(list)
        try:
            for truth, part in self.parts(test, {term.feature: within}):
                rest = self.terms.replaced(term, {test: truth})
                cut = [(rest, part)] if isinstance(rest, int) else self.parts(rest, {term.feature: part})
                for value, patterns in cut:
                    found[value] += runs(patterns)
        except Varies:
            return []
        return [(value, from_runs(some)) for value, some in found.items()]

    def simplified(self, term: Term, box: Box, known: Known) -> Value:
        """The term as a number or a term of one feature, if it is that on the whole box. This adds to `known`."""
        stack = [term]
        try:
            while needed := self._advance(stack, known, box, {}):
                (value, _), *others = self.parts(needed, box)
                if others:
                    return term
                known[needed] = value
        except Varies:
            return term
        result = _looked_up(term, known)
        return term if isinstance(result, Term) and result.feature == MANY else result

    def at(self, value: Value, sample: list[int]) -> int:
        """Unlike a box, a sample also settles a comparison of two features."""
        box: Box = {feature: (pattern, pattern + 1) for feature, pattern in enumerate(sample)}
        known: Known = {self.terms.input(feature): pattern for feature, pattern in enumerate(sample)}
        ((_, result, _),) = self.search(value, box, known, 1)
        return result

    def each(self, value: Value, box: Box, limit: int) -> list[Case]:
        return [Case(part, result) for part, result, _ in self.search(value, box, {}, limit)]

    def each_of(self, value: Value, inputs: Inputs) -> list[tuple[Inputs, int]]:
        """Where a compiler knows that a feature is 1 it may use that as a class, so the box alone may not do."""
        found: list[tuple[Inputs, int]] = []
        todo = [inputs]
        for _ in range(_CLOSER_LOOKS):
            if not todo:
                return found
            part = todo.pop()
            try:
                found += [
                    (part.narrowed(box), result) for box, result in self.each(value, part.box, self.limit)
                ]
            except Varies:
                if not part.mergers or (isinstance(value, Term) and value.feature == MANY):
                    raise
                todo += part.parts()
        raise Varies("it takes too many values")

    def search(
        self, root: Value, box: Box, known: Known, limit: int, first: Term | None = None
    ) -> Iterator[tuple[Box, int, Decisions]]:
        """Each case, with the cuts that led to it. Until the next is asked for, `known` holds what is known in it.

        `first` is settled too, before the root. A search that starts with nothing known meets every node of the walks
        in the term, and keeps those for `values`.
        """
        if isinstance(root, int):
            yield box, root, ()
            return
        whole = frozenset(box.items())
        seen: dict[Term, set[int]] = {} if known else {core: set() for core in self._addresses(root)}
        todo: list[tuple[Box, Decisions, list[Term], int, Known]] = [(box, (), [root], len(known), {})]
        while todo:
            box, cuts, stack, count, chosen = todo.pop()
            while len(known) > count:  # A dict keeps its order, so this forgets what the last case learnt.
                known.popitem()
            known.update(chosen)
            while True:
                is_open = (
                    first and first.feature != MANY and first not in known and self._is_stepwise(first, box)
                )
                needed = (
                    first
                    if first and is_open
                    else self._advance(stack, known, box, seen) or _looked_up(root, known)
                )
                if isinstance(needed, int):
                    if (limit := limit - 1) < 0:
                        raise Varies("it has too many cases")
                    if not limit % 512:
                        self.deadline.check()
                    yield box, needed, cuts
                    break
                *others, (value, part) = self.parts(needed, box)
                for other_value, other in others:
                    test = self.terms.member(needed.feature, other)
                    within = box | {needed.feature: other}
                    todo.append(
                        (within, (*cuts, (test, True)), stack.copy(), len(known), {needed: other_value})
                    )
                    cuts += ((test, False),)
                if others:
                    box = box | {needed.feature: part}
                known[needed] = value
        self._values.update({(core, whole): values for core, values in seen.items()})

    def _advance(self, stack: list[Term], known: Known, box: Box, seen: dict[Term, set[int]]) -> Term | None:
        """Evaluate the terms on the stack, until it is empty or this term's value is needed."""
        rebuilt = self.terms.rebuilt
        while stack:
            term = stack[-1]
            if term.feature != MANY or term in known:
                stack.pop()
                continue
            if term.loads and (core := self.core(term)) is not term:
                node = _looked_up(core, known)
                if isinstance(node, int) and isinstance(value := self._applied(term, core, node), int):
                    known[stack.pop()] = value
                    if core in seen:
                        seen[core].add(node)
                    continue
                if core.feature == MANY and core not in known:
                    stack.append(core)
                    continue
            args, op, first = term.args, term.op, term.args[0] if term.args else 0
            if op == "LOAD" and term.detail.has_rows and isinstance(first, Term):
                if first.feature == MANY and first not in known:
                    stack.append(first)
                    continue
                if isinstance(place := _looked_up(first, known), Term) and place.feature != MANY:
                    load = rebuilt(term, (place,))
                    assert isinstance(load, Term)
                    known[stack.pop()] = self.tabulated(load)
                    continue
            elif op == "LOAD" and isinstance(first, Term):
                # Settling the node first spares cutting the box once for each table that is read at it.
                core = self.core(first)
                if core.feature == MANY and core not in known:
                    stack.append(core)
                    continue
                if isinstance(node := _looked_up(core, known), Term):
                    test = self.core(node)
                    if isinstance(outcome := known.get(test), int):
                        known[node] = self.terms.replaced(node, {test: outcome})
                        node = known[node]
                    elif self._is_stepwise(test, box):
                        return test
                    elif self._is_stepwise(node, box):
                        return node
                if isinstance(node, Term):
                    seen.pop(core, None)
                elif core in seen:
                    seen[core].add(node)
            elif op == "SELECT" and isinstance(first, Term):
                if first.feature == MANY and first not in known:
                    stack.append(first)
                    continue
                if isinstance(condition := _looked_up(first, known), int):
                    args = (args[1] if condition else args[2],)
                elif not first.loads:  # In a table's step, several tests may make up one choice of a child.
                    return condition
            values = []
            for arg in args:
                if isinstance(arg, Term):
                    if arg.feature == MANY and arg not in known:
                        stack.append(arg)
                        break
                    arg = known.get(arg, arg)
                    values.append(known.get(arg, arg))
                else:
                    values.append(arg)
            else:
                if len(values) < len(term.args):
                    result = values[0]
                else:
                    result = rebuilt(term, tuple(values)) if values else term
                    if isinstance(result, Term) and result.feature == MANY and values:
                        for value in values:
                            if isinstance(value, Term) and self._is_stepwise(value, box):
                                return value
                        if op == "LOAD" and isinstance(values[0], int) and result not in known:
                            stack.append(result)  # What was stored there.
                            continue
                        result = _looked_up(result, known)
                known[term] = result
                stack.pop()
        return None

    def _is_stepwise(self, term: Term, box: Box) -> bool:
        try:
            return term.feature != MANY and term.op != "INPUT" and bool(self.parts(term, box))
        except Varies:
            return False

    def core(self, term: Term) -> Term:
        """The deepest term of which this one is a fixed function."""
        if (core := self._cores.get(term)) is None:
            core = term
            is_fixed = term.op != "POINTER" and (term.op != "LOAD" or term.detail.is_constant)
            if term.op == "LOAD" and term.detail.has_rows and term.sole == MANY:
                is_fixed = False
            if is_fixed and (term.feature == MANY or term.op in INDEXING):
                cores = {self.core(arg) for arg in term.args if isinstance(arg, Term)}
                core = cores.pop() if len(cores) == 1 else term
            self._cores[term] = core
        return core

    def function(self, term: Term, core: Term, values: set[int]) -> dict[int, int]:
        """The term's value for each of these values of its core."""
        if term is core:
            return {value: value for value in values}
        found = {}
        for value in values:
            if isinstance(result := self._applied(term, core, value), Term):
                raise Varies(f"it depends on {unknown_in(result)}")
            found[value] = result
        return found

    def _applied(self, term: Term, core: Term, value: int) -> Value:
        if (term, core) not in self._shapes:
            hole = self._holes.setdefault(core.size, self.terms.junk(core.size, "a core"))
            # Each step of a walk has the same shapes, and most of the same values.
            shape = self.terms.replaced(term, {core: hole})
            self._shapes[term, core] = shape, hole, self._functions[shape]
        shape, hole, results = self._shapes[term, core]
        if (result := results.get(value)) is None:
            result = results[value] = self.terms.replaced(shape, {hole: value})
        return result

    def is_index(self, value: Value) -> bool:
        """Whether one feature decides it, as it does the result of a search, and it has many values."""
        if isinstance(value, int) or value.sole == MANY:
            return False
        try:
            return len(self.values(self.core(value), {})) > _FEW_PLACES
        except Varies:
            return False

    def tabulated(self, term: Term) -> Value:
        """A term that one feature decides, as a step function of that. Raises `Varies`."""
        if term not in self._steps:
            terms, cases = self.terms, self._table(core := self.core(term), {})
            function = self.function(term, core, {case.value for case in cases})
            steps = sorted(
                (start, function[value])
                for box, value in cases
                for start, _ in runs(box.get(term.sole, terms.everything))
            )
            starts, values = zip(*(next(alike) for _, alike in groupby(steps, itemgetter(1))), strict=True)
            given = (terms.input(term.sole),), (terms.input_size,), Steps(starts, values)
            self._steps[term] = terms.make("STEPS", term.size, *given) if values[1:] else values[0]
        return self._steps[term]

    def table(self, term: Term, box: Box) -> tuple[Term, list[Case]]:
        """The term's core and its cases; or, if the core varies too much, the term and its own."""
        core = self.core(term)
        try:
            return core, self._table(core, box)
        except Varies:
            return term, self._table(term, box)

    def _table(self, term: Term, box: Box) -> list[Case]:
        within = frozenset(box.items())
        if (cases := self._tables.get((term, within))) is None:
            try:
                cases = self.each(term, box, self.limit)
                self._values[term, within] = {case.value for case in cases}
            except Varies as error:
                cases = error
            self._tables[term, within] = cases
        if isinstance(cases, Varies):
            raise Varies(str(cases))
        return cases

    def _addresses(self, root: Term) -> Iterator[Term]:
        """The cores of those addresses that are loaded from in every case. A row's address is never settled."""
        todo, visited = [root] * root.loads, {root}
        while todo:
            term = todo.pop()
            if term.op == "LOAD" and not term.detail.has_rows and isinstance(term.args[0], Term):
                yield self.core(term.args[0])
            for arg in term.args[:1] if term.op == "SELECT" else term.args:
                if isinstance(arg, Term) and arg.loads and arg not in visited:
                    visited.add(arg)
                    todo.append(arg)

    def values(self, value: Value, box: Box) -> set[int]:
        """Exactly those that it takes in the box."""
        if isinstance(value, int):
            return {value}
        core, within = self.core(value), frozenset(box.items())
        if (core, within) not in self._values:
            core, _ = self.table(value, box)
        return set(self.function(value, core, self._values[core, within]).values())

    def possible_values(self, value: Value, box: Box) -> set[int]:
        """All that it takes in the box, and perhaps more. This reaches terms of many trees, such as the best class."""
        found: dict[tuple[Term, Inputs | None], set[int]] = {}

        def possible(term: Value, inputs: Inputs) -> set[int]:
            if isinstance(term, int):
                return {term}
            if term.op in TESTS:
                return {0, 1}
            if term.op != "SELECT" and term.feature != MANY:
                return {value for _, value in self.each_of(term, inputs)}
            if (key := (term, None if term.op == "SELECT" and term.detail else inputs)) not in found:
                self.deadline.check()
                found[key] = combined(term, inputs)
            return found[key]

        def combined(term: Term, inputs: Inputs) -> set[int]:
            if term.op == "SELECT":
                then, otherwise = term.detail[:2] if term.detail else (inputs, inputs)
                return possible(term.args[1], then) | possible(term.args[2], otherwise)
            # Each side alone is more exact, but the sides of a search for the best class double with each class.
            if len(found) < self.limit and (merger := merger_in(term)):
                sides = self.terms.on_each_side(term, merger, inputs)
                return {value for within, _, own in sides for value in possible(own, within)}
            results = set()
            for count, args in enumerate(product(*[possible(arg, inputs) for arg in term.args])):
                result = self.terms.rebuilt(term, args) if args else term
                if isinstance(result, Term) or count > self.limit:
                    raise Varies("it takes too many values")
                results.add(result)
            return results

        return possible(value, Inputs(box))


def _looked_up(term: Term, known: Known) -> Value:
    value = known.get(term, term)
    return known.get(value, value)


def unknown_in(term: Term) -> str:
    todo, visited = [term], {term}
    while todo:
        if (term := todo.pop()).op == "JUNK":
            return str(term.detail)
        if term.op == "POINTER":
            return f"the address of {term.detail.name}"
        new = [
            arg for arg in term.args if isinstance(arg, Term) and arg.feature == MANY and arg not in visited
        ]
        visited.update(new)
        todo += new
    return "two features at once"
