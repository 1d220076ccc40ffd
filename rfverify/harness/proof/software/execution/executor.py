"""Run an entry point on unknown inputs, and give its results as terms.

States wait in a queue by their `Position`, and the earliest runs. So all paths through a tree reach the next tree
before any goes on, and they are merged there. What a branch does depends on its condition:

- One that tests a single feature cuts the state's box in two.
- One that leaves a loop, as at the end of a table's walk, is gone through by cases. The parts are kept apart until they
  leave the loop, so that each knows its node, and the loop is seen to end.
  The guard of a loop, such as the one over a leaf's amounts, is treated likewise.
- One that leads only to a crash becomes an obligation.
- Any other, such as a comparison of two sums, is followed both ways.

Once a loop is seen to walk a table, only states at the same node are merged in it. Each node then runs once, with known
addresses.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, takewhile

from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.claims import Entry
from rfverify.harness.proof.software.execution.cells import Cells
from rfverify.harness.proof.software.execution.flow import Block, Flow
from rfverify.harness.proof.software.execution.memory import Memory
from rfverify.harness.proof.software.execution.obligations import Obligations
from rfverify.harness.proof.software.execution.states import State, merged
from rfverify.harness.proof.software.machine.lifting import Lifter
from rfverify.harness.proof.software.machine.pcode import CONSTANT, REGISTER, Op, Place, signed
from rfverify.harness.proof.software.symbolic.boxes import Inputs
from rfverify.harness.proof.software.symbolic.cases import Cases, Decisions
from rfverify.harness.proof.software.symbolic.ranges import Varies
from rfverify.harness.proof.software.symbolic.terms import MANY, Region, Term, Value, merger_in, ones

_MOST_CALLS = 2000
_MOST_OPEN_TURNS = 300  # Of a loop whose end is not known, for each time that it is entered.
_MOST_BYTES_MOVED = 1 << 24
_SIDES_OF_A_SUM = 100  # A sum of trees has the product of their leaves.
_TURNS = 1 << 32


@dataclass(frozen=True, slots=True)
class Position:
    block: Block
    turns: tuple[int, ...]
    """For each loop around the block, how often it has come round. Parts that are kept apart count from afar."""
    caller: "Position | None"
    start: tuple[int, ...]
    """The place in the queue of the call."""

    @property
    def order(self) -> tuple[int, ...]:
        if not self.turns:
            return (*self.start, self.block.number)
        loops = chain.from_iterable(zip(self.block.loops, self.turns, strict=True))
        return (*self.start, *loops, self.block.number)

    @property
    def is_plain(self) -> bool:
        """Whether it starts an instruction outside any loop, and ends in no branch."""
        block = self.block
        return not (self.turns or block.label[1] or block.taken) and (not self.caller or self.caller.is_plain)

    def apart(self, level: int, turn: int) -> "Position":
        """In a turn of its own of the loop at that level, so that it meets no other state there."""
        turns = *self.turns[:level], turn, *self.turns[level + 1 :]
        return Position(self.block, turns, self.caller, self.start)

    def then(self, block: Block) -> "Position":
        turns: list[int] = []
        if block.loops:
            turns = [
                turn
                for ours, theirs, turn in zip(self.block.loops, block.loops, self.turns, strict=False)
                if ours == theirs
            ]
            if block.number <= self.block.number:
                if not turns:  # As when a loop's guard jumps into the middle of it.
                    raise NotProved(f"the loop at {block.label[0]:#x} is not understood")
                turns[-1] += 1
            turns += [0] * (len(block.loops) - len(turns))
        return Position(block, tuple(turns), self.caller, self.start)


class Executor:
    def __init__(
        self, lifter: Lifter, cases: Cases, features: int, most_steps: int, *, has_sets: bool
    ) -> None:
        self.lifter, self.image, self.processor = lifter, lifter.image, lifter.image.processor
        self.cases, self.terms, self.most_steps = cases, cases.terms, most_steps
        self.flow, self.obligations = Flow(lifter), Obligations(cases)
        self.memory = Memory(self.terms, self.image, self.obligations, features, has_sets=has_sets)
        self.executed: set[int] = set()
        self.stack_bytes = 0
        self._caller = Region("the caller", 1 if self.processor.link_register is None else 2)
        self._apart = count(_TURNS, _TURNS)
        self._address = 0
        self._queue: list[tuple[int, ...]] = []
        self._waiting: dict[tuple[int, ...], tuple[Position, list[State]]] = {}
        self._returned: list[State] = []
        self._open: set[Value] = set()
        """Conditions that were followed both ways, and so left the inputs as they were."""

    def run(self, entry: Entry, length: int) -> list[Value]:
        """Its results. They hold once `obligations` is discharged."""
        processor, terms, size = self.processor, self.terms, entry.size
        self.memory.output_bytes = 0 if entry.returned else size * length
        self.memory.outputs = Region("the outputs", size, range(self.memory.output_bytes + 1))
        state = self._first_state(entry)
        kept = {place: self._read(state, place) for place in processor.preserved}
        first = self.flow.function(self.image.symbols[entry.symbol])
        self._wait(Position(first, (0,) * len(first.loops), None, ()), state)
        self._returned, steps = [], 0
        while self._queue:
            position, states = self._waiting.pop(heapq.heappop(self._queue))
            block = position.block
            if block.starts_inner_loop and position.turns[-1] and _are_at_other_nodes(states):
                for state in states:
                    self._wait(position.apart(len(position.turns) - 1, next(self._apart)), state)
                continue
            # Leaves may share their last instructions. Merging only some of a tree's paths there would blur them.
            if states[1:] and block.loops and block.loops[-1] in block.walks:
                states = [
                    merged(terms, one, within_instruction=block.label[1] > 0) for one in _by_node(states)
                ]
            elif not (self._queue and position.is_plain):
                states = [self._merged(position, states)]
            for state in states:
                self._run_block(position, state)
            self.cases.deadline.check()
            if (steps := steps + 1) > self.most_steps:
                raise NotProved(f"the code may not end: it was at {self._where()} after {steps:,} blocks")
        if not self._returned:
            raise NotProved(f"{entry.symbol} does not return")
        state = merged(terms, self._returned, within_instruction=False)
        if self._stack_offset(state) != 0:
            raise NotProved(f"{entry.symbol} does not restore the stack pointer")
        for place, value in kept.items():
            if self._read(state, place) != value:
                name = next(
                    name for name, (_, at, n) in processor.registers.items() if at <= place[1] < at + n
                )
                raise NotProved(f"{entry.symbol} may change {name}, which belongs to its caller")
        if not entry.returned:
            return [state.outputs.read(size * index, size) for index in range(length)]
        low, *higher = processor.returned(entry.result_type)
        value = self._read(state, low)
        return [terms.join(value, low[2], self._read(state, higher[0]), higher[0][2]) if higher else value]

    def _merged(self, position: Position, states: list[State]) -> State:
        """Once all of a tree's paths have met, the decisions in it are forgotten."""
        state = merged(self.terms, states, within_instruction=position.block.label[1] > 0)
        if not self._queue and not self._returned:
            state.path, state.inputs, state.known = (), Inputs({}), {}
        elif states[1:] and (before := tuple(takewhile(lambda one: one[0] in self._open, state.path))):
            # Each input is in one state. If the others left before the tree, as at a majority, this has the rest.
            others = chain(*(group for _, group in self._waiting.values()), self._returned)
            if all(_have_parted(before, other.path) for other in others):
                # A new object, since `merged` would take a shared one to mean that there was no merger.
                state.path, state.inputs = before, Inputs({})
        return state

    def _first_state(self, entry: Entry) -> State:
        processor, terms, memory, word = self.processor, self.terms, self.memory, self.processor.word
        names = ("a register", "a temporary", "a place on the stack", "an output")
        registers, temporaries, stack, outputs = (Cells(terms, name) for name in names)
        state = State(registers, temporaries, stack, outputs, (), Inputs({}), {})
        back = terms.pointer(self._caller, processor.code_bit, word)
        memory.stack_top = 0 if processor.link_register else -word
        values: dict[Place, Value] = {**processor.initial, **self.image.fixed_registers}
        values[processor.stack_pointer] = terms.pointer(memory.stack, memory.stack_top & ones(word), word)
        values[processor.arguments[0]] = terms.pointer(memory.inputs, 0, word)
        if not entry.returned:
            values[processor.arguments[1]] = terms.pointer(memory.outputs, 0, word)
        if processor.link_register:
            values[processor.link_register] = back
        else:
            stack.write(-word, word, back)
        for (_, offset, size), value in values.items():
            registers.write(offset, size, value)
        return state

    def _where(self) -> str:
        return f"`{self.lifter.text(self._address)}` at {self.image.describe(self._address)}"

    def _wait(self, position: Position, state: State) -> None:
        if (order := position.order) in self._waiting:
            self._waiting[order][1].append(state)
        else:
            self._waiting[order] = position, [state]
            heapq.heappush(self._queue, order)

    def _read(self, state: State, place: Place) -> Value:
        space, offset, size = place
        if space == CONSTANT:
            return offset
        value = (state.registers if space == REGISTER else state.temporaries).read(offset, size)
        return state.known.get(value, value) if state.known else value

    def _stack_offset(self, state: State) -> int:
        pointer = self._read(state, self.processor.stack_pointer)
        if (
            isinstance(pointer, Term)
            and pointer.detail is self.memory.stack
            and isinstance(pointer.args[0], int)
        ):
            return signed(pointer.args[0], self.processor.word)
        raise NotProved(f"the stack pointer is not known after {self._where()}")

    def _run_block(self, position: Position, state: State) -> None:
        block, memory, read, make = position.block, self.memory, self._read, self.terms.make
        if block.obstacle:
            raise block.obstacle
        offset, stack_pointer = self._stack_offset(state), self.processor.stack_pointer
        for self._address, ops in block.steps:
            self.executed.add(self._address)
            memory.floor, memory.lowest_used, moves_stack = offset - self.processor.red_zone, 0, False
            for op in ops:
                code, output, inputs = op
                args = tuple([read(state, place) for place in inputs])
                if output is None:
                    self._act(state, op, args)
                    continue
                space, start, size = output
                if code == "COPY":
                    value = args[0]
                elif code == "LOAD":
                    value = memory.load(state, args[0], size, self._where)
                elif code == "UNDEFINED":
                    value = self.terms.junk(size, "a register that is left undefined")
                else:
                    value = make(code, size, args, tuple([place[2] for place in inputs]))
                (state.registers if space == REGISTER else state.temporaries).write(start, size, value)
                moves_stack = moves_stack or (
                    space == REGISTER and 0 <= start - stack_pointer[1] < stack_pointer[2]
                )
            if moves_stack or memory.lowest_used:
                offset = self._keep_stack(state, offset)
        self._address = block.address
        is_routine = self.lifter.lift(block.address).next == block.address
        if is_routine:  # It has a frame of its own.
            state.stack.forget(offset - self.processor.red_zone - self.processor.word, offset)
        self._leave(position, state)

    def _keep_stack(self, state: State, before: int) -> int:
        """An interrupt may write below the stack pointer, so nothing is kept there."""
        offset, red_zone = self._stack_offset(state), self.processor.red_zone
        written = self.memory.lowest_used
        if offset > 0 or written < min(before, offset) - red_zone:
            raise NotProved(f"{self._where()} goes beyond the function's own stack")
        if offset > before:
            state.stack.forget(before - red_zone, offset - red_zone)
        self.stack_bytes = max(self.stack_bytes, -offset, -written)
        self.memory.stack.offsets = range(-self.stack_bytes, 1)
        return offset

    def _act(self, state: State, op: Op, args: tuple[Value, ...]) -> None:
        memory, word = self.memory, self.processor.word
        if op.code == "STORE":
            memory.store(state, args[0], op.inputs[1][2], args[1], self._where)
        elif op.code == "REQUIRE":
            if not (isinstance(args[0], int) and args[0]):
                self.obligations.require(state, args[0], bool, f"{self._where()} may fault")
        else:
            length = self.obligations.settled(state, args[2])
            if not isinstance(length, int) or length > _MOST_BYTES_MOVED:
                raise NotProved(f"{self._where()} fills or copies an unknown number of bytes")
            if op.code == "APART":
                gap = self.terms.binary("INT_SUB", word, args[0], args[1])
                regions = {
                    arg.detail if isinstance(arg, Term) and arg.op == "POINTER" else None for arg in args[:2]
                }
                if len(regions) == 1 and not (
                    isinstance(gap, int) and (not gap or abs(signed(gap, word)) >= length)
                ):
                    raise NotProved(f"{self._where()} may copy between places that overlap")
                return
            size = next(size for size in (8, 4, 2, 1) if length % size == 0)
            offsets, add = range(0, length, size), self.terms.binary
            if op.code == "MOVE":
                values = [
                    memory.load(state, add("INT_ADD", word, args[1], at), size, self._where) for at in offsets
                ]
            else:
                byte = filling = self.terms.slice(args[1], 0, 1)
                for done in range(1, size):
                    filling = self.terms.join(filling, done, byte, 1)
                values = [filling] * len(offsets)
            for at, value in zip(offsets, values, strict=True):
                memory.store(state, add("INT_ADD", word, args[0], at), size, value, self._where)

    def _leave(self, position: Position, state: State) -> None:
        block, jump = position.block, position.block.jump
        if jump is None:
            assert block.following
            self._wait(position.then(block.following), state)
        elif jump.code == "CBRANCH":
            self._branch(position, state, self._read(state, jump.inputs[1]))
        elif jump.code == "CALL":
            self._enter(position, position, jump.inputs[0][1], state)
        elif isinstance(target := self._read(state, jump.inputs[0]), int):
            self._jump(position, state, target)
        elif target is self.terms.pointer(self._caller, 0, self.processor.word):
            self._returned.append(state)
        elif not self._by_cases(state, target, lambda part, address: self._jump(position, part, address)):
            raise NotProved(f"it is not known where {self._where()} leads")

    def _jump(self, position: Position, state: State, address: int) -> None:
        caller = position.caller
        if position.block.following:
            self._enter(position, position, address, state)
        elif caller and caller.block.following and caller.block.following.label == (address, 0):
            self._wait(caller.then(caller.block.following), state)
        else:  # Thumb-1's routines for `switch` return to one of its cases, and so end their call.
            has_returned = caller and position.block.jump and position.block.jump.code == "RETURN"
            self._enter(position, caller.caller if caller and has_returned else caller, address, state)

    def _enter(self, position: Position, caller: Position | None, address: int, state: State) -> None:
        if len(position.start) > 3 * _MOST_CALLS:
            raise NotProved(f"the calls at {self._where()} may not end")
        first = self.flow.function(address)
        self._wait(Position(first, (0,) * len(first.loops), caller, (*position.order, address)), state)

    def _branch(self, position: Position, state: State, condition: Value) -> None:
        block, terms = position.block, self.terms
        taken, following = block.taken, block.following
        assert taken and following
        condition = self.obligations.settled(state, condition)
        if isinstance(condition, int):
            return self._wait(position.then(taken if condition else following), state)
        if taken.returns != following.returns:
            safe, dead = (taken, following) if taken.returns else (following, taken)
            holds = condition if safe is taken else terms.binary("INT_EQUAL", 1, condition, 0)
            self.obligations.require(state, holds, bool, f"{self._where()} may lead to {_fate(dead)}")
            return self._wait(position.then(safe), state)
        depth = len(block.loops)
        leaves_loop = depth and any(one.loops[:depth] != block.loops for one in (taken, following))

        def go_on(part: State, value: int) -> None:
            start = position.apart(depth - 1, next(self._apart)) if leaves_loop else position
            self._wait(start.then(taken if value else following), part)

        def enter(part: State, value: int) -> None:
            target = position.then(taken if value else following)
            is_guarded = target.block.loops[:depth] == block.loops != target.block.loops
            self._wait(target.apart(depth, next(self._apart)) if is_guarded else target, part)

        is_of_leaf = block.is_guard and condition.loads and self.obligations.widths.is_narrow(condition)
        if is_of_leaf and not leaves_loop and self._by_cases(state, condition, enter):
            return None
        if not leaves_loop and (parts := self._by_sides(state, condition)):
            for part, value in parts:
                go_on(part, value)
            return None
        if leaves_loop and self.obligations.widths.is_narrow(condition):
            # A walk's test for its end may pass for either child, and it is the child that the next step must know.
            child = merger_in(condition, partial(_is_worth_undoing, True)) or condition
            if self._by_cases(state, condition, go_on, child):
                if condition.loads:
                    block.walks.add(block.loops[-1])
                return None
        if leaves_loop and position.turns[-1] % _TURNS > _MOST_OPEN_TURNS:
            raise NotProved(f"the loop at {self._where()} may not end")
        self._open.add(condition)
        for target, holds in ((taken, True), (following, False)):
            self._wait(position.then(target), state.branch(((condition, holds),), state.inputs, state.known))
        return None

    def _by_sides(self, state: State, condition: Term) -> list[tuple[State, int]]:
        """Cut the state by a test of one feature, or by one that is such a test on each of a few merged paths."""
        terms = self.terms
        found: list[tuple[int, Inputs, Decisions]] = []
        todo: list[tuple[Value, Inputs, Decisions]] = [(condition, state.inputs, ())]
        for step in range(self.cases.limit):
            if not todo:
                return [(state.branch(path, inputs, state.known), value) for value, inputs, path in found]
            term, inputs, path = todo.pop()
            if isinstance(term, int):
                found.append((term, inputs, path))
            elif term.feature != MANY or (path and term.sole != MANY):
                try:
                    cases = list(self.cases.search(term, inputs.box, {}, self.cases.limit))
                except Varies:
                    break
                found += [(value, inputs.narrowed(box), path + cuts) for box, value, cuts in cases]
            else:
                even_in_sums = step < _SIDES_OF_A_SUM or self.obligations.widths.is_narrow(condition)
                if not (merger := merger_in(term, partial(_is_worth_undoing, even_in_sums))):
                    break
                for within, holds, own in terms.on_each_side(term, merger, inputs):
                    # A copy, since a waiting state may have this very object, and `merged` would trust that.
                    todo.append((own, within.copy(), (*path, (merger.args[0], holds))))
        return []

    def _by_cases(
        self, state: State, term: Term, go_on: Callable[[State, int], None], first: Term | None = None
    ) -> bool:
        """Go on with a part of the state for each case of the term, unless there are too many."""
        # The path may rule out cases that the box cannot. If it makes too many, try without.
        for marked in dict.fromkeys(
            [self.obligations.reached(path, term, term.size) for path in (state.path, ())]
        ):
            known = state.known.copy()
            cases, parts = self.cases.search(marked, state.box, known, self.cases.limit, first=first), []
            try:
                for box, value, cuts in cases:
                    if value:  # Or else the state does not reach this case.
                        inputs = Inputs(box, state.inputs.mergers) if cuts else state.inputs
                        parts.append((state.branch(cuts, inputs, known), value & ones(term.size)))
            except Varies:
                continue
            for part, value in parts:
                part.settle_registers()
                go_on(part, value)
            return True
        return False


def _are_at_other_nodes(states: list[State]) -> bool:
    """Whether states that come round a loop together seem to be walking a table, each with its own index."""
    first, last = states[0].registers.cells, states[-1].registers.cells
    return states[0].inputs is not states[-1].inputs and any(
        cell != last[at] and isinstance(cell[1], int) and isinstance(last[at][1], int)
        for at, cell in first.items()
        if at in last and cell[0] > 1
    )


def _by_node(states: list[State]) -> list[list[State]]:
    """Those that hold the same numbers. A flag, of one byte, says nothing of the node."""
    groups: dict[frozenset[object], list[State]] = defaultdict(list)
    for state in states:
        registers = [one for one in state.registers.cells.items() if one[1][0] > 1]
        cells = chain(registers, state.stack.cells.items())
        groups[frozenset([one for one in cells if isinstance(one[1][1], int)])].append(state)
    return list(groups.values())


def _have_parted(ours: Decisions, theirs: Decisions) -> bool:
    """Whether they took the two ways of one condition."""
    return any(a[0] is b[0] and a[1] != b[1] for a, b in zip(ours, theirs, strict=False))


def _is_worth_undoing(even_in_sums: bool, merger: Term, user: Term) -> bool:
    if user.op == "LOAD" and user.detail.is_constant:
        # Not a walk's first step, or trees that step side by side would multiply.
        return merger.feature == MANY
    return even_in_sums or user.op not in ("INT_ADD", "FLOAT_ADD")


def _fate(block: Block) -> str:
    todo, visited = [block], {block}
    while todo:
        if (block := todo.pop()).obstacle:
            return f"where {block.obstacle}"
        todo += [one for one in block.successors if one not in visited]
        visited.update(block.successors)
    return "a loop without an end"
