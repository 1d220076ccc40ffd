"""Signed sums, cut-offs, several outputs, splits on sets and integer formats: simulated, proved, and spoilt."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.hardware.admission.design import admit
from rfverify.model.numbers import number_format
from tests.proof.cores import HARDWARE, argue, edited
from tests.support import assert_agree, grown, outcomes

Q, BYTE = number_format("q10.2"), number_format("uint8-leaf6")
EVERY_BYTE = np.column_stack([np.arange(256.0), np.arange(256.0) * 37 % 256])

_TREES = grown("average", trees=4, splits=2, features=2)
PLAIN = _TREES.replace(threshold=np.floor(_TREES.threshold / 8) + 128.5)
SOFT = grown("soft_vote", trees=4, splits=2, features=2, classes=2).replace(threshold=PLAIN.threshold)
CELLS = np.round(np.random.default_rng(0).uniform(-20, 20, (PLAIN.row_count, 3)), 1)
SETS = [((-math.inf, 3.0), (7.0, 7.0), (9.1, 9.2), (99.9, 200.6)), *[None] * (PLAIN.row_count - 1)]


def summed(**fields):
    return PLAIN.replace(aggregation="sum", **fields)


FORESTS = {
    "regressor": summed(base_scores=[-12.3]),
    "margins": summed(class_count=3, score_index=[0, 1, 2, 1], base_scores=[1.5, -3, 0.4], link="softmax"),
    "an idle class wins": summed(class_count=3, leaf_vector=-np.abs(CELLS) * [1, 0, 1]),
    "positive margins": summed(class_count=3, leaf_vector=np.abs(CELLS), base_scores=[0, 2, 1]),
    "cut-off": summed(class_count=2, base_scores=[2.0], cutoff=-7.6),
    "cut-off below all": summed(class_count=2, base_scores=[2.0], cutoff=-1e9),
    "cut-off above all": summed(class_count=2, base_scores=[2.0], cutoff=1e9),
    "soft cut-off": SOFT.replace(cutoff=0.45),
    "votes": grown("vote", trees=4, splits=2, features=2).replace(threshold=PLAIN.threshold),
    "sums": summed(output_count=2, score_index=[0, 1, 1, 0], base_scores=[0, 5]),
    "means": PLAIN.replace(output_count=3, leaf_vector=CELLS),
    "means by tree": PLAIN.replace(output_count=2, score_index=[0, 1, 0, 1]),
    "few kinds of leaf": summed(
        class_count=9, leaf_vector=np.tile(CELLS, 3) * (np.tile(CELLS, 3) ** 2 > 150)
    ),
    "sets": summed(left_intervals=SETS),
}


def trial_of(name, numbers=Q, layout="per-tree"):
    return Trial(FORESTS[name], numbers, EVERY_BYTE, CodeOptions(layout=layout))


@pytest.mark.parametrize("numbers", [Q, BYTE, number_format("int16-leaf32")], ids=lambda one: one.name)
@pytest.mark.parametrize(("target", "runner"), [("vhdl", "ghdl"), ("verilog", "icarus")])
def test_simulators_give_the_references_bits(target, runner, numbers):
    trials = [trial_of(name, numbers) for name in FORESTS] + [trial_of("means", numbers, "per-class")]
    assert_agree(outcomes(target, runner, trials))


@pytest.mark.parametrize("numbers", [Q, BYTE], ids=lambda one: one.name)
@pytest.mark.parametrize("name", FORESTS)
def test_each_is_proved(name, numbers):
    trial = trial_of(name, numbers)
    for target in HARDWARE:
        admit(*trial.files(LANGUAGES[target]).values(), LANGUAGES[target])
        assert argue(trial, target).keys() == {"trees", "combining"}


def plus(amount):
    return lambda match: f"{match[1]}{int(match[2]) + amount}"


FAULTS = {
    "start": ("regressor", Q, r"(START = -\d+'sd)(\d+)", plus(1), "off by a constant"),
    "no start": ("margins", Q, r" \+ SUM_1_START", "", "score 1 is off by a constant"),
    "no sign": ("margins", Q, r"\{\{(\d+)\{sum_2\[\d+\]\}\}", r"{\1'd0", "score 2 can overflow"),
    "another's sign": ("margins", Q, r"\{sum_2\[", "{sum_1[", "score 2"),
    "unsigned duel": ("margins", Q, r"(\w+_score) >", r"$unsigned(\1) >", "y may not be"),
    "tie rule": ("margins", Q, "_score > ", "_score >= ", "y may not be"),
    "idle class left out": ("an idle class wins", Q, "class_1_score > class_0_score", "0", "y may not be 1"),
    "cut-off raised": ("cut-off", Q, r"(CUTOFF = -\d+'sd)(\d+)", plus(-1), "y may not be 1"),
    "cut-off lowered": ("cut-off", Q, r"(CUTOFF = -\d+'sd)(\d+)", plus(1), "y may not be 0"),
    "cut-off included": ("cut-off", BYTE, " > SUM", " >= SUM", "y may not be 0"),
    "cut-off unsigned": ("cut-off", Q, "sum_0 > ", "$unsigned(sum_0) > ", "y may not be"),
    "cut-off and an input": ("cut-off", Q, "sum_0 > ", "u_0 != 5 && sum_0 > ", "y may not be"),
    "cut-off of class 0": ("soft cut-off", Q, "sum_1 > ", "sum_0 > ", "y may not be"),
    "wrong kind of leaf": ("few kinds of leaf", Q, r"(tree_1 == \d+'d)(\d+)", plus(1), "equals tree 1"),
    "settled wrongly": ("cut-off below all", Q, "above = 1'b1", "above = 1'b0", "y may not be 1"),
    "tree in another sum": ("sums", Q, r"tree_0 \+ tree_3", "tree_0 + tree_2", "sum 0 equals tree 3"),
    "last output": ("means", Q, r"\{sum_2_mean\}", "sum_1_mean", "no term of sum 2"),
    "last mean": ("means", Q, r"(sum_2_product\[)(\d+)", plus(-1), "rounded mean"),
    "interval's low end": ("sets", Q, r"(at_most\(12'sd)(400)", plus(-1), "equals tree 0"),
    "interval's high end": ("sets", Q, r"(, 12'sd)(802)", plus(1), "equals tree 0"),
    "signed input": ("regressor", BYTE, r"\? limit\[7\]", "? value[7]", "equals tree"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_no_fault_is_proved(fault):
    name, numbers, pattern, replacement, reason = FAULTS[fault]
    trial = trial_of(name, numbers)
    text = edited(trial.files(LANGUAGES["verilog"])["forest.v"], pattern, replacement)
    with pytest.raises(NotProved, match=re.escape(reason)):
        argue(replace(trial, sources={"forest.v": text}))


@pytest.mark.parametrize("name", ["regressor", "margins", "cut-off"])
def test_a_narrow_signed_sum_is_not_proved(name):
    trial = trial_of(name)
    with pytest.raises(NotProved, match="overflow"):
        argue(replace(trial, mutant=replace(trial.program, sum_bits=9)), "vhdl")


def test_leaves_at_another_scale_are_not_proved():
    finer = trial_of("regressor", number_format("uint8-leaf7")).files(LANGUAGES["verilog"])
    with pytest.raises(NotProved, match="equals tree 0"):
        argue(replace(trial_of("regressor", BYTE), sources=finer))
