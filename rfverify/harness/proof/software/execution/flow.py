"""A function's blocks, in an order in which paths that will meet wait for each other.

Each block comes after all that lead to it, except along a loop's way back, and a loop's blocks come together. The order
only says when to merge. A wrong guess, as of where a call returns, costs time and cannot change a result.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.machine.lifting import Lifter
from rfverify.harness.proof.software.machine.pcode import CONSTANT, JUMPS, REGISTER, Op, Place
from rfverify.harness.proof.software.machine.tidying import overlap, prune

Label = tuple[int, int]
"""An instruction's address, and the index of an op in it."""

# Rust's and C++'s failed checks, and the stack protector's. The proof shows that they are never called.
_NEVER_RETURNS = re.compile(r"panic|_fail|abort|unwrap_failed|__throw_")
_GUARD_TO_LOOP = 12  # The most blocks between the two, as when a first turn is peeled off.
_MOST_GUARDED = 40


@dataclass(eq=False)
class Block:
    label: Label
    steps: list[tuple[int, tuple[Op, ...]]] = field(default_factory=list)
    """Each instruction's address and ops, less the jump that ends the block."""
    jump: Op | None = None
    address: int = 0
    """Of the last instruction."""
    taken: "Block | None" = None
    following: "Block | None" = None
    """Where it goes if there is no jump or it is not taken, and where a call returns."""
    obstacle: NotProved | None = None
    """Why it cannot be run."""
    returns: bool = False
    """Whether some way leads from here out of the function."""
    starts_inner_loop: bool = False
    """Whether it is the first of a loop that holds no other."""
    is_guard: bool = False
    """Whether it decides if a small loop is entered at all."""
    walks: set[int] = field(default_factory=set)
    """Those of its function's loops that have been seen to walk a table. All its blocks share the set."""
    number: int = 0
    loops: tuple[int, ...] = ()
    """The numbers of the first blocks of the loops around it, outermost first."""

    @property
    def successors(self) -> list["Block"]:
        return [block for block in (self.taken, self.following) if block]


class Flow:
    def __init__(self, lifter: Lifter) -> None:
        self.lifter, self.image = lifter, lifter.image
        self._functions: dict[int, Block] = {}
        self._starts = {*self.image.symbols.values(), *self.image.imports}
        named = [*self.image.symbols.items(), *((name, at) for at, name in self.image.imports.items())]
        self._dead_ends = {address: name for name, address in named if _NEVER_RETURNS.search(name)}

    def function(self, address: int) -> Block:
        """Its first block."""
        if address not in self._functions:
            blocks = self._blocks((address, 0))
            for block in blocks:
                block.walks = blocks[0].walks
            _mark_returns(blocks)
            _number(blocks[0], set(blocks), (), iter(range(len(blocks))))
            _mark_guards(in_order := sorted(blocks, key=lambda block: block.number))
            self._drop_dead_flags([block for block in in_order if block.loops])
            self._functions[address] = blocks[0]
        return self._functions[address]

    def _drop_dead_flags(self, blocks: list[Block]) -> None:
        """Half of a loop's ops set flags that nothing reads. The second pass sees along the loops' ways back."""
        stack_pointer = self.image.processor.stack_pointer  # Each value that it takes is checked.
        dead_before: dict[Block, set[Place]] = {}
        for block in blocks[::-1] * 2:
            dead: set[Place] = set()
            if block.successors and (not block.jump or block.jump.code == "CBRANCH"):
                dead = set.intersection(*(dead_before.get(one, set()) for one in block.successors))
            for index, (address, ops) in reversed(list(enumerate(block.steps))):
                whole = self.lifter.lift(address).ops
                if any(op.code in JUMPS for op in whole):  # Then these ops are only a part of it.
                    read = [place for op in whole for place in op.inputs if place[0] == REGISTER]
                    dead = {flag for flag in dead if not any(overlap(flag, place) for place in read)}
                else:
                    kept, dead = prune(ops, dead)
                    dead = {one for one in dead if one[2] == 1 and not overlap(one, stack_pointer)}
                    block.steps[index] = address, tuple(kept)
            dead_before[block] = dead

    def _blocks(self, entry: Label) -> list[Block]:
        runs: dict[Label, tuple[Block, Label | None, Label | None]] = {}
        arrivals, todo = {entry: 2}, [entry]
        while todo:
            label = todo.pop()
            _, *targets = runs[label] = self._run(label)
            for target in filter(None, targets):
                arrivals[target] = arrivals.get(target, 0) + 1
                if arrivals[target] == 1:
                    todo.append(target)
        blocks, found = [runs[entry][0]], {entry}
        for block in blocks:
            _, taken, following = runs[block.label]
            while (
                not block.jump and following and arrivals[following] == 1 and not runs[following][0].obstacle
            ):
                last, taken, following = runs[following]
                block.steps += last.steps
                block.jump, block.address = last.jump, last.address
            if name := self._dead_ends.get(self._callee(block)):
                block.obstacle = NotProved(f"{self.image.describe(block.address)} calls {name}")
                block.jump = taken = following = None
            block.taken, block.following = (runs[label][0] if label else None for label in (taken, following))
            blocks += [one for one in dict.fromkeys(block.successors) if one.label not in found]
            found.update(one.label for one in block.successors)
        return blocks

    def _callee(self, block: Block) -> int:
        """The address that the block calls, if it does, and that is plain from the block alone."""
        if not block.jump or block.jump.code not in ("CALL", "CALLIND"):
            return -1
        values: dict[Place, int | None] = {}
        for _, ops in block.steps:
            for code, output, inputs in ops:
                source = (
                    (inputs[0][1] if inputs[0][0] == CONSTANT else values.get(inputs[0])) if inputs else None
                )
                if output and code == "LOAD" and source is not None:
                    values[output] = self.image.constant(source, output[2])
                elif output:
                    values[output] = source if code == "COPY" else None
        target = block.jump.inputs[0]
        return target[1] if block.jump.code == "CALL" else values.get(target) or -1

    def _run(self, label: Label) -> tuple[Block, Label | None, Label | None]:
        """The ops of one instruction up to its next jump, and where they lead."""
        address, first = label
        block = Block(label, address=address)
        try:
            ops, after = self.lifter.lift(address)
        except NotProved as obstacle:
            block.obstacle = obstacle
            return block, None, None

        def inside(index: int) -> Label:
            return (address, index) if index < len(ops) else (after, 0)

        def label_of(target: Place) -> Label:
            return inside(target[1]) if target[0] == CONSTANT else (target[1], 0)

        jumps = [index for index, op in enumerate(ops) if op.code in JUMPS]
        stops = [
            ops[index].inputs[0][1]
            for index in jumps
            if ops[index].code in ("BRANCH", "CBRANCH") and ops[index].inputs[0][0] == CONSTANT
        ]
        joins = [index for index in stops if index > first]
        end = min([len(ops), *joins, *(index for index in jumps if index >= first)])
        block.steps.append((address, ops[first:end]))
        if end in joins or end == len(ops):
            return block, None, inside(end)
        jump = ops[end]
        target = jump.inputs[0]
        # Thumb-1 has no long jump, and uses the call instruction for one.
        is_far = jump.code == "CALL" and self.image.processor.code_bit and target[1] not in self._starts
        if jump.code == "BRANCH" or is_far:
            return block, None, label_of(target)
        block.jump = jump
        if jump.code == "CBRANCH":
            return block, label_of(target), inside(end + 1)
        return block, None, (after, 0) if jump.code in ("CALL", "CALLIND") else None


def _mark_returns(blocks: list[Block]) -> None:
    sources: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            sources[successor].append(block)
    todo = [block for block in blocks if block.jump and not block.successors]
    while todo:
        if not (block := todo.pop()).returns:
            block.returns = True
            todo += sources[block]


def _number(head: Block, blocks: set[Block], loops: tuple[int, ...], numbers: Iterator[int]) -> None:
    """Number the head, and then the other blocks of its function or loop."""
    head.number = next(numbers)
    is_loop = any(head in block.successors for block in blocks)
    head.loops = loops = (*loops, head.number) if is_loop else loops
    for component in _components(head, blocks - {head}):
        _number(component[0], set(component), loops, numbers)
    head.starts_inner_loop = is_loop and all(block.loops == loops for block in blocks)


def _mark_guards(blocks: list[Block]) -> None:
    """Compilers turn `while (c) …` into `if (c) do … while (c)`. What that `if` guards counts as one more loop."""
    wrapped: set[Block] = set()
    for head in (block for block in blocks if block.starts_inner_loop):
        for guard in blocks[max(head.number - _GUARD_TO_LOOP, 0) : head.number]:
            if head in wrapped or guard.loops != head.loops[:-1] or not (guard.taken and guard.following):
                continue
            ahead = blocks[guard.number + 1 : head.number + 2 * _MOST_GUARDED]
            ours, theirs = (_reached(first, ahead, guard.loops) for first in guard.successors)
            guarded = ours - theirs if head in ours else theirs - ours
            if (
                head in guarded
                and len(guarded) <= _MOST_GUARDED
                and guard.taken.returns == guard.following.returns
            ):
                guard.is_guard, depth = True, len(guard.loops)
                first = min(block.number for block in guarded)
                for block in guarded:
                    block.loops = (*guard.loops, first, *block.loops[depth:])
                wrapped |= guarded


def _reached(first: Block, ahead: list[Block], loops: tuple[int, ...]) -> set[Block]:
    """Those of the blocks ahead to which it leads in this turn of the loops."""
    found, targets = set(), {first}
    for block in ahead:
        if block in targets and block.loops[: len(loops)] == loops:
            found.add(block)
            targets.update(block.successors)
    return found


def _components(head: Block, blocks: set[Block]) -> list[list[Block]]:
    """Tarjan's strongly connected components, each before those that it leads to, and with its entry first."""
    index: dict[Block, int] = {}
    stack: list[Block] = []
    found = []

    def visit(block: Block) -> int:
        lowest = index[block] = len(stack)
        stack.append(block)
        for successor in block.successors:
            if successor in blocks:
                lowest = min(lowest, index[successor] if successor in index else visit(successor))
        if lowest == index[block]:
            found.append(stack[lowest:])
            index.update(dict.fromkeys(stack[lowest:], len(blocks)))
            del stack[lowest:]
        return lowest

    for successor in head.successors:
        if successor in blocks and successor not in index:
            visit(successor)
    return found[::-1]
