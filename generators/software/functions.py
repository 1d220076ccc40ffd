"""Lower a program to the functions of its software: the entry points, and all that they call."""

from dataclasses import replace

from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering import interface
from rfverify.generators.lowering.cascades import Cascades, Routine, cascades
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import AboveLimit, Constant, Division, FirstBest, Program
from rfverify.generators.lowering.remarks import Remarks
from rfverify.generators.software import links
from rfverify.generators.software import statements as s
from rfverify.generators.software.statements import Call, Converted, Function, Number, Statement, Variable
from rfverify.generators.software.tables import Table, compact_table, fast_table
from rfverify.generators.software.walks import walk
from rfverify.model.steps import Link


class Software:
    def __init__(self, program: Program, spec: CodeSpec) -> None:
        self.program, self.remarks, self.table = program, Remarks(program), _table(program, spec)
        self.cascades = Cascades(program.adds, [])
        if not self.table:
            self.cascades = cascades(program, spec.options.layout, spec.language.limits)
        self.is_scaled = bool(interface.scale(program))
        self.u = Variable("u", "input", Number(program.forest.feature_count, "class", "FEATURE_COUNT"))
        self.sums = Variable("total", "sum")
        if arrays := program.outputs.arrays:
            self.sums = Variable(
                "sums", "sum", Number(arrays[0].length, "class", interface.sum_count(program))
            )
        self.walk = self.table and walk(self.table, self.u, self.sums)
        self.routines = [self._routine(routine) for routine in self.cascades.functions]
        self.trees = [self._add_tree(tree) for tree in self.cascades.entries]
        if self.walk:
            call = Call(self.walk.name, self.walk.parameters)
            self.trees = [call if self.sums.length else self.sums.set(call)]
        self.links: list[Function] = []
        self.entries = {entry.name: entry for entry in self._entries()}
        """The entry points, each after those that it calls."""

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
                    value = (
                        value * Converted("reciprocal", divisor, "sum") if by_reciprocal else value / divisor
                    )
                case FirstBest(beats):
                    later.append(
                        Function("predict", [u], y, [s.ReturnFirstBest(totals.let(fetch), beats)], about["y"])
                    )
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
                    p = Variable("p", "output", Number(outputs.probabilities, "class", "PROBABILITY_COUNT"))
                    filling = links.probabilities(step, scores, p, outputs.scores)
                    body = [scores.let(fetch), s.Declare(p), *filling, s.Return(p)]
                    later.append(Function("probabilities", [u], p, body, about["probabilities"]))
        return [self._summing(value, about), *later]

    def _summing(self, value: s.Expression, about: dict[str, str]) -> Function:
        """The entry point that adds up the trees, and gives this value of each sum."""
        program, sums, trees = self.program, self.sums, s.AddTrees(self.trees)
        name, result = ("scores", "scores") if program.outputs.scores else ("predict", "y")
        body: list[Statement]
        if sums.length:
            starts = [s.Assign(sums[index], sums.like(start)) for index, start in program.nonzero_starts]
            body = [s.Declare(sums), *starts, trees, s.ReturnEach(value)]
        else:
            start = sums.var(program.starts[0]) if program.nonzero_starts else s.Declare(sums)
            body = [start, trees, s.Return(Converted("widen", value, "output"))]
        return Function(name, [self.u], Variable(result, "output", sums.length), body, about[result])

    def call(self, routine: Routine) -> Call:
        return Call(routine.name, [self.u, self.sums] if self.cascades.result == "vector" else [self.u])

    def _routine(self, routine: Routine) -> Function:
        if self.cascades.result == "vector":
            return Function(routine.name, [self.u, self.sums], None, [routine])
        leaf = Variable("leaf", "class" if self.cascades.result == "class" else "sum")
        return Function(routine.name, [self.u], leaf, [routine])

    def _add_tree(self, tree: Routine) -> Statement:
        if self.cascades.result == "vector":
            return tree if tree.in_place else self.call(tree)
        is_vote, leaf = self.cascades.result == "class", tree.lines[0][2]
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


def _table(program: Program, spec: CodeSpec) -> Table | None:
    match spec.shape:
        case "nested":
            return None
        case "compact":
            table: Table = compact_table(program)
        case "fast":
            table = fast_table(program, spec.language.greatest_input(program.types.inputs))
    for name, edit in program.column_edits.items():
        table.columns[name] = replace(table.columns[name], values=edit(table.columns[name].values))
    return table
