"""Sizes at which plain nested ifs break compilers, and at which other exporters' indices and counters wrap."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import rfverify
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import BOTH_SIDES, stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT64
from tests.support import HOST_CELLS, ONE_RUNNER_EACH, assert_agree, grown, outcomes, witnessed


@cache
def chain(numbers):
    trial = witnessed(grown("soft_vote", splits=2_000, features=2, classes=2, chain=True), numbers)
    return replace(trial, samples=trial.samples[:: len(trial.samples) // 50])


@cache
def wide(numbers):
    """Two trees of 20,001 rows: past what one Java method or class holds, and past 16-bit row numbers."""
    forest = grown("average", trees=2, splits=10_000, features=8)
    return Trial(forest, numbers, np.random.default_rng(0).uniform(-1000, 1000, (200, 8)))


@pytest.mark.parametrize(
    ("target", "runner"), [cell for cell in HOST_CELLS if cell != ("verilog", "verilator")]
)
def test_a_2000_deep_chain_and_a_thousand_trees(target, runner):
    numbers = LANGUAGES[target].default_numbers
    agreeing = Trial(stumps("vote", [(0, 1)] * 260), numbers, BOTH_SIDES)
    # A reciprocal with 16 fraction bits is off by 2.1 on a mean of 300 here.
    thousand = Trial(stumps("average", [(300.1, -32768)] * 1_001), numbers, BOTH_SIDES)
    assert_agree(outcomes(target, runner, [chain(numbers), agreeing, thousand]))


@pytest.mark.parametrize(("target", "runner"), ONE_RUNNER_EACH)
def test_trees_of_20000_nodes(target, runner):
    assert_agree(outcomes(target, runner, [wide(LANGUAGES[target].default_numbers)]))


def test_java_holds_ten_thousand_names():
    forest = grown("vote", features=10_000).replace(feature_names=[f"x{index}" for index in range(10_000)])
    assert_agree(outcomes("java", "javac", [Trial(forest, FLOAT64, np.zeros((1, 10_000)))]))


@pytest.mark.parametrize(
    ("target", "forest", "message"),
    [
        ("matlab", lambda: grown("average", splits=15_000, chain=True), "too deep"),
        ("java", lambda: grown("soft_vote", splits=1, classes=6_000), "use --vote-layout per-class"),
    ],
)
def test_what_a_language_cannot_hold_is_refused_not_emitted(target, forest, message):
    with pytest.raises(rfverify.CannotHold, match=message):
        rfverify.emit(forest(), target)
