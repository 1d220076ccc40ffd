"""The entry points of `fast` for many samples, as statements. blocks.py explains the method and its tables.

Each takes whole blocks through the tables, and then does for each sample what its single twin does after the trees.
A few samples that are left over, or all if there are no such tables, go through that twin.
"""

import math
from collections.abc import Sequence

from rfverify.generators.lowering.program import Program
from rfverify.generators.software import statements as s
from rfverify.generators.software.blocks import GROUP, HIGHEST, LOWEST, BlockTable
from rfverify.generators.software.statements import (
    Assign,
    Converted,
    Function,
    Number,
    Statement,
    Variable,
    each,
)

_U = Variable("u", "input", s.ANY_LENGTH)
_COUNT, _DONE, _TAKEN, _SAMPLE, _PART = (
    Variable(name, "index") for name in ("count", "done", "taken", "sample", "part")
)
_SEARCH = Variable("search", "index")
_FRAMES = 5 * 1024  # Bytes for all that is not an array. Rust's debug builds take the most.
_LANES = 8  # Searches that run side by side, since each step waits for the one before it.


def _array(name: str, kind: s.Type, length: int, rows: int = 0) -> Variable:
    return Variable(name, kind, Number(length, "class"), rows)


def _cast(value: s.Expression, kind: s.Type) -> Converted:
    return Converted("cast", value, kind)


def _plus(place: s.Expression, offset: int) -> s.Expression:
    return place + offset if offset else place


def _cell(row: s.Expression, width: int) -> s.Expression:
    return row * width + _PART if width > 1 else row


def _each_part(width: int, *body: Statement) -> Sequence[Statement]:
    return [each(_PART, width, *body)] if width > 1 else body


def _length(one: Variable) -> int:
    return int(one.length.value) if one.length else 1


class Batches:
    def __init__(
        self, program: Program, table: BlockTable | None, entries: dict[str, Function], sums: Variable
    ) -> None:
        self.program, self.table, self._singles, self._own_sums = program, table, entries, sums
        self._sums = len(program.starts)
        self._block = _array("block", "sum", table.size * self._sums if table else 0)
        self.helpers = [_Block(program, table, self._block).function()] if table else []
        self.entries = list(map(self._entry, entries.values()))

    def _entry(self, single: Function) -> Function:
        assert single.result
        width, features = _length(single.result), self.program.forest.feature_count
        results = Variable("results", single.result.type, s.ANY_LENGTH)
        body: list[Statement] = [
            s.RequireRoom(_COUNT, [(_U, features), (results, width)]),
        ]
        if table := self.table:
            rest = _COUNT - _DONE
            one_block: list[Statement] = [
                _TAKEN.let(s.Choice(rest < table.size, rest, rest.like(table.size), "index")),
                s.Call("add_block", [_U, _DONE, _TAKEN, self._block]),
                each(_SAMPLE, _TAKEN, *self._after_trees(single, results, _DONE + _SAMPLE)),
                _DONE.set(_DONE + _TAKEN),
            ]
            blocks = s.Declare(self._block), s.While(rest >= table.least, one_block)
            body += _DONE.var(0), s.WithBlocks(blocks)
        row, own = _array("features", "input", features), single.result
        call = s.Call(single.name, [row], own.type)
        one = (
            [own.let(call), *_store(own, results, _SAMPLE)] if own.length else _store(call, results, _SAMPLE)
        )
        taking = s.Slice(row, _U, _SAMPLE * features)
        body.append(each(_SAMPLE, _COUNT, taking, *one, first=_DONE if table else 0))
        values = "a value" if width == 1 else f"{width} values"
        stack = (table.stack if table else 0) + 8 * (features + 2 * width + self._sums) + _FRAMES
        about = [
            f"The bits of `{single.name}` for `count` samples, which lie one after another in `u`.",
            f"It writes {values} for each in `results`, which must not overlap `u`.",
            f"It takes up to {math.ceil(stack / 1024)} KiB of stack more than the single call, whatever the count.",
        ]
        parameters = _U, _COUNT, results
        return Function(
            f"{single.name}_many", parameters, None, body, "\n".join(about), is_entry=True, is_batch=True
        )

    def _after_trees(self, single: Function, results: Variable, row: s.Expression) -> list[Statement]:
        """The body of a single entry point, with the sums read from the block and the result stored."""
        body: list[Statement] = []
        for statement in single.body:
            match statement:
                case s.AddTrees():  # All that came before only set the sums' starts.
                    body = [] if isinstance(single.body[-1], s.ReturnEach) else self._read_sums()
                case Assign(Variable() as scores, s.Call("scores")):
                    body += self._fetch(scores)
                case s.ReturnFirstBest(scores, _, beats):
                    best = Variable("best", "index")
                    upset = s.If(s.Binary(scores[_PART], beats, scores[best], "truth"), [best.set(_PART)])
                    body += *self._fetch(scores), best.var(0), each(_PART, _length(scores), upset, first=1)
                    body += _store(_cast(best, "decision"), results, row)
                case s.ReturnEach(value):
                    body += self._each_sum(value, results[_cell(row, self._sums)])
                case s.Return(Converted("class_if", test)):  # MISRA lets no choice be stored in an int.
                    y = Variable("y", "decision")
                    body += y.var(0), s.If(test, [y.set(1)]), *_store(y, results, row)
                case s.Return(value):
                    body += _store(value, results, row)
                case _:
                    body.append(statement)
        return body

    def _read_sums(self) -> list[Statement]:
        sums, reading = self._own_sums, self._block[_cell(_SAMPLE, self._sums)]
        if not sums.length:
            return [sums.let(reading)]
        return [s.Declare(sums), each(_PART, self._sums, Assign(sums[_PART], reading))]

    def _fetch(self, scores: Variable) -> list[Statement]:
        end = self._singles["scores"].body[-1]
        assert isinstance(end, s.ReturnEach)
        return [s.Declare(scores), *self._each_sum(end.value, scores[_PART if self._sums > 1 else 0])]

    def _each_sum(self, value: s.Expression, target: s.Element) -> Sequence[Statement]:
        reading = s.SUM.let(self._block[_cell(_SAMPLE, self._sums)])
        return _each_part(self._sums, reading, Assign(target, Converted("widen", value, "output")))


def _store(value: s.Expression, results: Variable, row: s.Expression) -> Sequence[Statement]:
    if not (isinstance(value, Variable) and value.length):
        return [Assign(results[row], value)]
    width = _length(value)
    return _each_part(width, Assign(results[_cell(row, width)], value[_PART if width > 1 else 0]))


class _Block:
    """The function that adds up the trees for one block. Loops that are to be vectorised run over all of it."""

    def __init__(self, program: Program, table: BlockTable, block: Variable) -> None:
        self.program, self.table, self.block = program, table, block
        self.values = _array("values", "input", table.size)
        self.nodes, self.places = _array("nodes", "index", table.size), _array("places", "whole", table.size)
        self.ranks = _array("ranks", "rank", table.size, table.rows)
        self.leaves = _array("leaves", "leaf", table.size, GROUP)

    def _at(self, name: str, place: s.Expression) -> s.Element:
        column = self.table.columns[f"block_{name}"]
        return s.Element(column, place, column.kind)

    def _each_sample(self, *body: Statement) -> s.For:
        return each(_SAMPLE, self.table.size, *body)

    def function(self) -> Function:
        table, block, starts = self.table, self.block, self.program.starts
        group = Variable("group", "index")
        body = [
            s.Declare(self.ranks),
            *self._ranking(),
            self._each_sample(
                *_each_part(
                    len(starts),
                    Assign(
                        block[_cell(_SAMPLE, len(starts))],
                        self._at("start", _PART if starts[1:] else _PART.like(0)),
                    ),
                )
            ),
            s.Declare(self.leaves),
            each(group, table.groups, *self._selecting(group), *self._adding(group)),
        ]
        rule = (
            "Each split of a symmetric tree gives one bit of the leaf's number."
            if table.is_symmetric
            else "A tree begins as one leaf. Each split cuts a leaf in two, and the leaves after that move up by one."
        )
        about = [
            f"Adds up the trees for the `taken` samples from number `done` on, which are at most {table.size}.",
            "A search finds each input's place among its feature's cuts, and the splits compare that place's rank.",
            rule,
            "Each sum gets its leaves in the model's order of trees.",
        ]
        return Function("add_block", [_U, _DONE, _TAKEN, block], None, body, "\n".join(about), is_batch=True)

    def _ranking(self) -> list[Statement]:
        table, at, values = self.table, self._at, self.values
        feature = Variable("feature", "index")
        read = _U[(_DONE + _SAMPLE) * self.program.forest.feature_count + feature]
        one_search: list[Statement] = [
            feature.let(at("feature", _SEARCH)),
            each(_SAMPLE, _TAKEN, Assign(values[_SAMPLE], read)),
            *self._searching(),
            self._placing(),
            *self._filling_rows(),
        ]
        return [
            *map(s.Declare, (values, self.nodes, self.places)),
            self._each_sample(Assign(values[_SAMPLE], values.like(0))),
            each(_SEARCH, table.searches, *one_search),
        ]

    def _searching(self) -> list[Statement]:
        at = self._at
        lot, first, size, span = (Variable(name, "index") for name in ("lot", "first", "size", "span"))
        lanes = {Variable(f"node_{lane}", "index"): _plus(lot * _LANES, lane) for lane in range(_LANES)}

        def step(node: Variable) -> Assign:
            above = self.values[lanes[node]] > at("cut", first + node)
            return node.set(node + node + Converted("one_if", above, "offset"))

        side_by_side: list[Statement] = [
            *(node.var(1) for node in lanes),
            span.var(1),
            s.While(span < size, [*map(step, lanes), span.set(span + span)]),
            *(Assign(self.nodes[lane], node) for node, lane in lanes.items()),
        ]
        return [
            first.let(at("first_cut", _SEARCH)),
            size.let(at("first_cut", _SEARCH + 1) - first),
            each(lot, self.table.size // _LANES, *side_by_side),
        ]

    def _placing(self) -> Statement:
        """A sample's place is the last node of its search, or 0 for NaN."""
        at, value, node = self._at, self.values[_SAMPLE], Variable("node", "index")
        changes: list[Statement] = []
        if "block_zero" in self.table.columns:
            changes.append(
                s.If(value >= 0, [s.If(node < at("zero", _SEARCH), [node.set(at("zero", _SEARCH))])])
            )
        if "block_mask" in self.table.columns:
            changes.append(node.set(s.Binary(node, "&", at("mask", _SEARCH), "index")))
        place: s.Expression = _cast(node, "whole")
        if self.program.types.inputs.is_float:
            place = s.Choice(value <= math.inf, place, place.like(0), "whole")
        reading = (node.var if changes else node.let)(self.nodes[_SAMPLE])
        return self._each_sample(reading, *changes, Assign(self.places[_SAMPLE], place))

    def _filling_rows(self) -> list[Statement]:
        at, place = self._at, self.places[_SAMPLE]
        row, end = Variable("row", "index"), Variable("end", "index")
        base, nan, rank = (Variable(name, "whole") for name in ("base", "nan_rank", "rank"))
        constants = [base.let(at("base", row))]
        steps = [
            rank.var(place - base),
            rank.set(s.Choice(rank < LOWEST, rank.like(LOWEST), rank, "whole")),
            rank.set(s.Choice(rank > HIGHEST, rank.like(HIGHEST), rank, "whole")),
        ]
        if self.program.types.inputs.is_float:
            constants.append(nan.let(at("nan", row)))
            steps.append(rank.set(s.Choice(place > 0, rank, nan, "whole")))
        filling = self._each_sample(*steps, Assign(self.ranks[row][_SAMPLE], _cast(rank, "rank")))
        return [
            end.let(at("first_row", _SEARCH + 1)),
            each(row, end, *constants, filling, first=at("first_row", _SEARCH)),
        ]

    def _selecting(self, group: Variable) -> list[Statement]:
        """One loop has all the group's passes. gcc -O3 would jam those of one tree together, and not vectorise them."""
        table, at = self.table, self._at
        member, turn, end = (Variable(name, "index") for name in ("member", "turn", "end"))
        leaf, kept = Variable("leaf", "leaf"), self.leaves[member][_SAMPLE]
        constants: list[Statement] = [member.let(at("member", turn))]
        steps: list[Statement] = []
        for split in range(table.splits):
            row, limit = Variable(f"row_{split}", "index"), Variable(f"limit_{split}", "rank")
            place = _plus(turn * table.splits, split)
            constants += row.let(at("row", place)), limit.let(at("limit", place))
            above = Converted("count", self.ranks[row][_SAMPLE] > limit, "leaf")
            if table.is_symmetric:
                steps.append(leaf.set(_cast(leaf + leaf + above, "leaf")))
                continue
            parted = Variable(f"parted_{split}", "leaf")
            constants.append(parted.let(at("parted", place)))
            moves = Converted("count", _cast(leaf + above, "leaf") > parted, "leaf")
            steps.append(leaf.set(_cast(leaf + moves, "leaf")))
        one_pass = *constants, self._each_sample(leaf.var(kept), *steps, Assign(kept, leaf))
        return [
            each(member, GROUP, self._each_sample(Assign(kept, leaf.like(table.first_leaf)))),
            end.let(at("first_pass", group + 1)),
            each(turn, end, *one_pass, first=at("first_pass", group)),
        ]

    def _adding(self, group: Variable) -> list[Statement]:
        table, at, sums = self.table, self._at, len(self.program.starts)
        constants: list[Statement] = []
        numbers: list[Statement] = []
        place = _cell(_SAMPLE, sums)
        if "block_score" in table.columns:
            owner = Variable("owner", "index")
            constants.append(owner.let(at("score", group)))
            place = _SAMPLE * sums + owner
        total = Variable("running", "sum")
        adding: list[Statement] = [total.var(self.block[place])]
        for member in range(GROUP):
            first, leaf = Variable(f"first_{member}", "index"), Variable(f"leaf_{member}", "whole")
            constants.append(first.let(at("first_leaf", _plus(group * GROUP, member))))
            number: s.Expression = _cast(self.leaves[member][_SAMPLE], "whole")
            numbers.append(leaf.let(_plus(number, -table.first_leaf)))
            adding.append(s.Add(total, at("amount", _cell(first + _cast(leaf, "index"), table.width))))
        adding.append(Assign(self.block[place], total))
        # With a count that it knows, gcc vectorises the look-ups, which makes them slower.
        return [*constants, each(_SAMPLE, _TAKEN, *numbers, *_each_part(table.width, *adding))]
