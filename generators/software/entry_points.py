"""Lower a program to the functions of its software: the entry points, and all that they call."""

import math
from collections.abc import Sequence
from dataclasses import replace

from rfverify.common.options import Shape
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering import interface
from rfverify.generators.lowering.cascades import Cascades, Routine, cascades
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import AboveLimit, Constant, Division, FirstBest, Program
from rfverify.generators.lowering.pruning import pruned
from rfverify.generators.lowering.remarks import Remarks
from rfverify.generators.lowering.sets import needs_infinity
from rfverify.generators.software import links
from rfverify.generators.software import statements as s
from rfverify.generators.software.batches import Batches
from rfverify.generators.software.blocks import BlockTable, block_table
from rfverify.generators.software.encoder import encoder_columns
from rfverify.generators.software.formula import FormulaCode
from rfverify.generators.software.statements import Call, Converted, Function, Number, Statement, Variable
from rfverify.generators.software.tables import Column, Table, compact_table, fast_table
from rfverify.generators.software.walks import walk
from rfverify.generators.software.widths import narrowest_sum
from rfverify.model.formula import Formula
from rfverify.model.numbers import type_name
from rfverify.model.steps import Link


class Software:
    def __init__(self, whole: Program, spec: CodeSpec) -> None:
        program = whole.once(pruned)
        self.program, self.spec, self.remarks = program, spec, Remarks(program)
        greatest = spec.language.greatest_input(program.types.inputs) if spec.shape == "fast" else 0
        self.table = table = program.once(_table, spec.shape, greatest)
        has_blocks = spec.shape == "fast" and table and "set_bits" not in table.columns
        self.blocks = whole.once(_blocks, greatest, spec.language.vectorises_bytes) if has_blocks else None
        coders, reads_bits = program.encoder, spec.language.reads_bits
        self.encoder = encoder_columns(coders, reads_bits=reads_bits) if coders else {}
        self.has_ranks = any(one.cuts and not one.scale for one in coders)
        self.columns = (table.columns if table else {}) | self.encoder
        self.block_columns = list(self.blocks.columns.values()) if self.blocks else []
        self.all_columns = [*self.columns.values(), *self.block_columns]
        layout, limits = spec.options.layout, spec.language.limits
        self.cascades = Cascades(program.adds, []) if table else program.once(cascades, layout, limits)
        self.is_scaled, self.picks_best = bool(interface.scale(program)), bool(program.step(FirstBest))
        is_packed = spec.language.for_microcontrollers and not program.types.sums.is_float
        self.sum_type = narrowest_sum(program) if is_packed else type_name(program.types.sums)
        thresholds = table.columns["threshold"].values if table else program.threshold
        is_infinite = (
            bool(self.blocks)
            or math.inf in map(abs, thresholds)
            or any(map(needs_infinity, set(program.intervals)))
        )
        self.has_infinity = is_infinite and program.types.inputs.is_float

        self.u = Variable("u", "input", Number(program.forest.feature_count, "class", "FEATURE_COUNT"))
        self.p = Variable("p", "output", Number(program.outputs.probabilities, "class", "PROBABILITY_COUNT"))
        self.sums = Variable("total", "sum")
        if program.has_sum_array:
            count = Number(len(program.starts), "class", interface.sum_count(program))
            self.sums = Variable("sums", "sum", count)
        about = "\n".join(table.about) if table else ""
        self.walks = [self.adder("add_trees", walk(table, self.u, self.sums), about)] if table else []
        self.routines = [self._routine(routine) for routine in self.cascades.functions]
        self.trees = [self.adding("add_trees")] if table else list(map(self._add_tree, self.cascades.entries))
        self.links: list[Function] = []
        self.entries = {entry.name: entry._replace(is_entry=True) for entry in self._entries()}
        """The entry points, each after those that it calls."""
        self.predict_first = sorted(self.entries.values(), key=lambda entry: entry.name != "predict")
        self.batches: list[Function] = []
        """The entry points for many samples."""
        self.block_adders: list[Function] = []
        if spec.shape == "fast":
            batches = Batches(program, self.blocks, self.entries, self.sums)
            self.batches, self.block_adders = batches.entries, batches.helpers

    def adder(self, name: str, body: Sequence[Statement], about: str = "") -> Function:
        """A function that adds to the sums, or that takes the total and gives the new one."""
        result, end = (None, []) if self.sums.length else (self.sums, [s.Return(self.sums)])
        return Function(name, [self.u, self.sums], result, [*body, *end], about)

    def adding(self, name: str) -> Statement:
        """The call of such a function."""
        call = Call(name, [self.u, self.sums])
        return call if self.sums.length else self.sums.set(call)

    def _entries(self) -> list[Function]:
        program, u, sums = self.program, self.u, self.sums
        outputs, about = program.outputs, interface.descriptions(program)
        value: s.Expression = s.SUM if sums.length else sums
        scores, totals = (Variable(name, "output", sums.length) for name in ("scores", "totals"))
        y, fetch = Variable("y", "decision"), Call("scores", [u], "output")
        later: list[Function] = []
        body: list[Statement]
        for step in program.steps:
            match step:
                case Division(count, by_reciprocal):
                    divisor = Number(count, "divisor")
                    reciprocal = Converted("reciprocal", divisor, "sum")
                    value = value * reciprocal if by_reciprocal else value / divisor
                case FirstBest(beats):
                    body = [s.ReturnFirstBest(totals, fetch, beats)]
                    later.append(Function("predict", [u], y, body, about["y"]))
                case AboveLimit(limit, beats):
                    beats, limit = flush_proof(beats, limit, program.types.outputs)
                    above = s.Binary(totals[outputs.scores - 1], beats, totals.like(limit), "truth")
                    body = [totals.let(fetch), s.Return(Converted("class_if", above, "decision"))]
                    later.append(Function("predict", [u], y, body, about["y"]))
                case Link():
                    self.links += links.functions(step, program.types.sums.bits)
                    if not outputs.scores:
                        value = links.applied(step, value)
                        continue
                    filling = links.probabilities(step, scores, self.p, outputs.scores)
                    body = [scores.let(fetch), s.Declare(self.p), *filling, s.Return(self.p)]
                    later.append(Function("probabilities", [u], self.p, body, about["probabilities"]))
                case Formula() if outputs.scores:
                    code = FormulaCode(step, program.types.outputs)
                    if step.ranks:
                        body = [scores.let(fetch), *code.deciding(scores)]
                        later.append(Function("predict", [u], y, body, about["y"]))
                    body = [scores.let(fetch), *code.filling(self.p, scores)]
                    later.append(Function("probabilities", [u], self.p, body, about["probabilities"]))
                    self.links += code.functions.values()
                case Formula():
                    code, length = (
                        FormulaCode(step, program.types.outputs),
                        Number(outputs.y, "class", "OUTPUT_COUNT"),
                    )
                    y = Variable("y", "output", length if outputs.y > 1 else None)
                    body = [*self._adding_up(), *code.filling(y, sums)]
                    self.links += code.functions.values()
                    return [Function("predict", [u], y, body, about["y"])]
        return [self._summing(value, about), *later]

    def _adding_up(self) -> list[Statement]:
        sums, starts = self.sums, self.program.nonzero_starts
        if sums.length:
            return [
                s.Declare(sums),
                *(s.Assign(sums[at], sums.like(start)) for at, start in starts),
                s.AddTrees(),
            ]
        return [sums.var(self.program.starts[0]) if starts else s.Declare(sums), s.AddTrees()]

    def _summing(self, value: s.Expression, about: dict[str, str]) -> Function:
        """The entry point that adds up the trees, and gives this value of each sum."""
        program, sums = self.program, self.sums
        name, result = ("scores", "scores") if program.outputs.scores else ("predict", "y")
        end = s.ReturnEach(value) if sums.length else s.Return(Converted("widen", value, "output"))
        body = [*self._adding_up(), end]
        return Function(name, [self.u], Variable(result, "output", sums.length), body, about[result])

    def call(self, routine: Routine) -> Call:
        return Call(routine.name, [self.u, self.sums] if self.cascades.result == "vector" else [self.u])

    def _routine(self, routine: Routine) -> Function:
        if self.cascades.result == "vector":
            return self.adder(routine.name, [routine])
        leaf = Variable("leaf", "class" if self.cascades.result == "class" else "sum")
        return Function(routine.name, [self.u], leaf, [routine])

    def _add_tree(self, tree: Routine) -> Statement:
        if self.cascades.result == "vector":
            return tree if tree.in_place else self.call(tree)
        is_vote, leaf = self.cascades.result == "class", tree.leaf(tree.node)
        value = Number(leaf, "class" if is_vote else "sum") if tree.in_place else self.call(tree)
        remark = self.leaf_remark(leaf) if tree.in_place else ""
        if is_vote:
            return s.Vote(value, remark)
        return s.Add(self.sums if tree.sum is None else self.sums[tree.sum], value, remark)

    def leaf_remark(self, leaf: Constant) -> str:
        """What a leaf stands for, where its number does not say."""
        if self.cascades.result == "class":
            return self.remarks.label(int(leaf)) if self.program.forest.class_labels else ""
        return self.remarks.amount(leaf) if self.is_scaled else ""


def _table(program: Program, shape: Shape, greatest: Constant) -> Table | None:
    match shape:
        case "nested":
            return None
        case "compact":
            table: Table = compact_table(program)
        case "fast":
            table = fast_table(program, greatest)
    _plant_faults(program, table.columns)
    return table


def _blocks(whole: Program, greatest: Constant, vectorises_bytes: bool) -> BlockTable | None:
    if table := block_table(whole, whole.once(pruned), greatest, vectorises_bytes):
        _plant_faults(whole, table.columns)
    return table


def _plant_faults(program: Program, columns: dict[str, Column]) -> None:
    for name in columns.keys() & program.column_edits.keys():
        columns[name] = replace(columns[name], values=program.column_edits[name](columns[name].values))
