"""What the machine holds on some of the inputs, and the merging of such states where their paths meet.

At any time each input belongs to exactly one state. A state's `path` says which: those on which all its decisions hold.
Two states that decided `u[0] <= 5` each way, and hold 1 and 2 in a register, merge into one that holds
SELECT(u[0] <= 5, 1, 2).
"""

from collections import defaultdict
from dataclasses import dataclass

from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.execution.cells import Cells
from rfverify.harness.proof.software.symbolic.boxes import Box, Inputs, Sides, split
from rfverify.harness.proof.software.symbolic.cases import Decisions, Known
from rfverify.harness.proof.software.symbolic.terms import Term, Terms, Value


@dataclass(slots=True)
class State:
    registers: Cells
    temporaries: Cells
    """They last for one instruction."""
    stack: Cells
    outputs: Cells
    path: Decisions
    inputs: Inputs
    """All the state's, and perhaps others."""
    known: Known
    """It is true of the state's inputs."""

    @property
    def box(self) -> Box:
        return self.inputs.box

    def branch(self, decisions: Decisions, inputs: Inputs, known: Known) -> "State":
        """The part of the state on which these decisions hold. They may undo mergers in its registers."""
        registers, temporaries = self.registers.copy(), self.temporaries.copy()
        stack, outputs = self.stack.copy(), self.outputs.copy()
        holds = dict(decisions)
        for offset, (size, value) in self.registers.cells.items():
            while isinstance(value, Term) and value.op == "SELECT" and value.args[0] in holds:
                if value.detail:  # Its arm may hold mergers that speak for this part alone.
                    inputs = inputs.copy()
                registers.write(offset, size, value := value.args[1 if holds[value.args[0]] else 2])
        return State(registers, temporaries, stack, outputs, self.path + decisions, inputs, known.copy())

    def settle_registers(self) -> None:
        """Put in the numbers that are known, since a merger forgets what only one side knows."""
        for offset, (size, value) in list(self.registers.cells.items()):
            if isinstance(number := self.known.get(value), int):
                self.registers.write(offset, size, number)


def guard(terms: Terms, decisions: Decisions, rest: Value = 1) -> Value:
    """`rest` where all the decisions hold, and 0 elsewhere."""
    for condition, holds in reversed(decisions):
        rest = terms.select(1, condition, *((rest, 0) if holds else (0, rest)))
    return rest


def merged(terms: Terms, states: list[State], *, within_instruction: bool) -> State:
    if not (left := len(states) - 1):
        return states[0]

    def both(condition: Value, then: State, otherwise: State) -> State:
        nonlocal left
        left -= 1
        inputs = then.inputs.merged(otherwise.inputs, terms.everything)
        # States that share this object neither made nor undid a merger with sides since they parted, so they hold
        # none that speaks for only one of them.
        sides = (
            None
            if then.inputs is otherwise.inputs
            else Sides(then.inputs, otherwise.inputs, None if left else inputs)
        )
        then.registers.merge(condition, otherwise.registers, sides)
        then.stack.merge(condition, otherwise.stack, sides)
        then.outputs.merge(condition, otherwise.outputs, sides)
        if within_instruction:
            then.temporaries.merge(condition, otherwise.temporaries, sides)
        then.inputs, then.known = inputs, dict(then.known.items() & otherwise.known.items())
        return then

    def merge(group: list[State], depth: int) -> tuple[State, int, Value]:
        """Their paths agree up to `depth`. Gives their merger, how far they agree, and what holds on it after that."""
        if len(group) == 1:
            return group[0], len(group[0].path), 1
        ways: dict[tuple[Value, bool], list[State]] = defaultdict(list)
        while len(ways) < 2:
            ways.clear()
            for state in group:
                if depth == len(state.path):  # Then no input takes the others.
                    raise NotProved("the code repeats a test, and its paths could not be told apart")
                ways[state.path[depth]].append(state)
            depth += 1
        parts = [(decision, *merge(way, depth)) for decision, way in ways.items()]
        (last_condition, _), state, end, rest = parts.pop()
        either = guard(terms, state.path[depth - 1 : end], rest)
        for (condition, holds), other, end, rest in parts:
            own = guard(terms, other.path[depth - 1 : end], rest)
            if len(parts) == 1 and condition is last_condition:
                state = both(condition, other, state) if holds else both(condition, state, other)
                either = terms.select(1, condition, own if holds else either, either if holds else own)
            else:
                state = both(_told_apart(terms, other.box, state.box) or own, other, state)
                either = terms.select(1, own, 1, either)
        return state, depth - 1, either

    state, depth, rest = merge(states, 0)
    state.path = state.path[:depth] + (() if rest == 1 else ((rest, True),))
    return state


def _told_apart(terms: Terms, ours: Box, theirs: Box) -> Value | None:
    """A test of one feature that holds in our box and not in theirs. It is simpler than the decisions on the way."""
    for feature, patterns in ours.items():
        if feature in theirs and not split(patterns, theirs[feature])[0]:
            return terms.member(feature, patterns)
    return None
