"""The proof by itself: it accepts right cores, and stops at every fault without a simulator's help."""

import math
import re

import pytest

from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.lowering.program import Division, FirstBest
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.hardware.admission.design import admit
from rfverify.model.forest import Forest
from rfverify.model.numbers import FixedFormat
from rfverify.runners.process import ToolError
from tests.proof.cores import FORESTS, HARDWARE, argue, argue_text, edited, emitted, trial_of
from tests.support import grown


def stumps(mode, *splits, classes=4):
    """A tree for each (threshold, left leaf, right leaf)."""
    roots = range(0, 3 * len(splits), 3)
    return Forest(
        aggregation=mode,
        class_count=classes,
        tree_roots=roots,
        feature_index=[0] * 3 * len(splits),
        threshold=[threshold for threshold, _, _ in splits for _ in range(3)],
        left_child=[child for root in roots for child in (root + 1, -1, -1)],
        right_child=[child for root in roots for child in (root + 2, -1, -1)],
        leaf_value=[value for _, left, right in splits for value in (0, left, right)],
    )


AWKWARD = {
    "one leaf": trial_of(grown("average", splits=0)),
    "only leaves": trial_of(grown("soft_vote", trees=2, splits=0)),
    "one class": trial_of(grown("vote", trees=2, splits=1, classes=1)),
    "twins and idle classes": trial_of(stumps("vote", (1, 1, 3), (1, 1, 3), (math.inf, 3, 2), (0, 1, 1))),
    "the format's ends": trial_of(
        stumps("average", (-32768, -32768, 32767.99998), (32767.99999, 2**-17, 5), (-math.inf, 1, -(2**-17)))
    ),
    "per class": trial_of(FORESTS["soft_vote"], code=CodeOptions("Mixed_Case", "per-class")),
    "another format": trial_of(grown("average", trees=4, splits=2), FixedFormat(11, 2)),
}


@pytest.mark.parametrize("target", HARDWARE)
@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_forests_are_proved(shape, target):
    admit(*AWKWARD[shape].files(LANGUAGES[target]).values(), LANGUAGES[target])
    assert argue(AWKWARD[shape], target).keys() == {"trees", "combining"}


def test_a_tree_cut_into_several_cascades_is_proved():
    trial = trial_of(grown("vote", splits=62, chain=True), FixedFormat(11, 4))
    assert "tree_0_row_" in trial.files(LANGUAGES["vhdl"])["forest.vhd"]
    assert "(63 in all)" in argue(trial, "vhdl")["trees"]


def test_another_spelling_of_the_same_core_is_proved():
    text = edited(emitted(FORESTS["vote"]), r"at_most\((u_\d), ([^)]+)\)", r"!(\1 > \2)")
    text = edited(text, r"(\w+_score) > (\w+_score)", r"\2 < \1").replace("tree_", "oak_")
    assert argue_text(FORESTS["vote"], text).keys() == {"trees", "combining"}


def complaint(error):
    """A tool's output without its command line, or the proof's own reason."""
    return getattr(error, "log", "").partition("\n")[2] or str(error)


def plus(amount):
    return lambda match: f"{match[1]}{int(match[2]) + amount}"


ONE_VALUE = "u[31:0] == 32'd123457"
FAULTS = {
    "threshold": ("soft_vote", r"(at_most\(u_\d, -?32'sd)(\d+)", plus(1), "equals tree 0"),
    "feature": ("vote", r"u\[32 ", "u[31 ", "equals tree"),
    "leaf": ("average", r"(tree_2 = -?\d+'sd)(\d+)", plus(1), "equals tree 2, at its leaf, node"),
    "tree counted twice": ("average", r"tree_0 \+ tree_1", "tree_0 + tree_0", "equals tree 1"),
    "tree too many": ("average", r"tree_0 \+ tree_1", "tree_0 + tree_1 + tree_1", "no tree's"),
    "difference": ("average", r"tree_0 \+ tree_1", "tree_0 - tree_1", "equals tree 0"),
    "bit lost on a wire": ("average", r"tree_0 \+", "{tree_0[$bits(tree_0) - 1:1], 1'b0} +", "equals tree 0"),
    "offset": ("average", r"(OFFSET = \d+'d)(\d+)", plus(1), "rounded mean"),
    "reciprocal": ("average", r"(RECIPROCAL = \d+'d)(\d+)", plus(-1), "rounded mean"),
    "base": ("average", r"(BASE = -?\d+'sd)(\d+)", plus(1), "rounded mean"),
    "shift": ("average", r"(mean = sum_0_product\[)(\d+)", plus(-1), "rounded mean"),
    "tie rule": ("vote", "_score > ", "_score >= ", "y may not be 0"),
    "last tie rule": ("soft_vote", "class_2_score > ", "class_2_score >= ", "y may not be"),
    "signed duel": ("vote", r"(\w+_score) > (\w+_score)", r"$signed(\1) > $signed(\2)", "y may not be"),
    "class index": ("vote", "class_2_index = 2'd2", "class_2_index = 2'd3", "y may not be 2"),
    "duel of wrong scores": ("vote", "class_1_score = sum_1", "class_1_score = sum_2", "y may not be"),
    "score packing": ("vote", r"(scores\[32 \+: 32\] = .*)sum_1", r"\1sum_2", "score 1"),
    "score fraction": ("vote", r"sum_1, 16'd0", "sum_1, 16'd1", "fraction of score 1"),
    "score plus one": ("soft_vote", r"sum_1 = ", "sum_1 = 1'd1 + ", "off by a constant"),
    "one value in a tree": ("vote", r"if \(at_most", f"if (({ONE_VALUE}) ^ at_most", "equals tree 0"),
    "one value at y": ("average", "assign y = ", f"assign y = {ONE_VALUE} ? 0 : ", "slice of a product"),
    "one value at the class": ("vote", "assign y = ", f"assign y = {ONE_VALUE} ? 0 : ", "y may not be"),
    "one value at the sum": ("average", "dividend = ", f"dividend = {ONE_VALUE} ? 0 : ", "equals tree"),
    "X": ("vote", "assign y = ", f"assign y = {ONE_VALUE} ? 32'bx : ", "X or Z"),
    "X in a cascade": ("average", r"(tree_2 = .*;)", rf"\1 if ({ONE_VALUE}) tree_2 = 'bx;", "X or Z"),
    "latch": ("average", r"tree_2 = .*;", "", "logic loop"),
    "register": ("average", r"always @\*", "always @(posedge u[0])", "a register"),
    "divider": ("average", r"\* RECIPROCAL", "/ 3", "a divider"),
    "variable multiplier": ("average", r"\* RECIPROCAL", "* u_0", "two variables"),
    "two multipliers": ("average", r"\* RECIPROCAL", "* RECIPROCAL * 3", "2 multipliers"),
    "undriven": ("vote", r"assign scores\[32 .*", "", "no driver|undriven|X or Z"),
    "second driver": ("vote", "endmodule", f"assign y[0] = {ONE_VALUE};\nendmodule", "(?i)driver"),
    "extra port": ("vote", r"module forest \(", "module forest (input wire clock,", "the ports are not"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_no_fault_is_proved(fault):
    mode, pattern, replacement, reason = FAULTS[fault]
    text = edited(emitted(FORESTS[mode]), pattern, replacement)
    with pytest.raises((NotProved, ToolError)) as caught:
        argue_text(FORESTS[mode], text)
    assert re.search(reason, complaint(caught.value))


@pytest.mark.parametrize("target", HARDWARE)
@pytest.mark.parametrize(
    ("forest", "knobs", "reason"),
    [
        (FORESTS["average"], {"steps": (Division(3, by_reciprocal=True),)}, "rounded mean"),
        (FORESTS["average"], {"sum_bits": 20}, "overflow"),
        (FORESTS["vote"], {"sum_bits": 1}, "overflow"),
        (FORESTS["vote"], {"steps": (FirstBest(">="),)}, "y may not be"),
    ],
)
def test_no_faulty_lowering_is_proved(forest, knobs, reason, target):
    with pytest.raises(NotProved, match=reason):
        argue_text(forest, emitted(forest, target, **knobs), target)


def test_a_latch_in_vhdl_is_not_proved():
    text = edited(emitted(FORESTS["average"], "vhdl"), r"tree_2 <= .*;", "null;")
    with pytest.raises((NotProved, ToolError)) as caught:
        argue_text(FORESTS["average"], text, "vhdl")
    assert re.search("latch|loop|X or Z", complaint(caught.value))


def test_the_proof_keeps_its_deadline():
    with pytest.raises(NotProved, match="did not finish"):
        argue(trial_of(FORESTS["vote"]), seconds=0)
