"""The reference and the net take the steps in their order, also in orders that no mode has."""

from dataclasses import replace

import numpy as np
import pytest

from rfverify.harness.engine.stumps import stumps
from rfverify.model.steps import Cutoff, Divide, Link
from rfverify.oracle.petri.game import Game
from rfverify.oracle.petri.net import build_net
from rfverify.oracle.reference import evaluate


@pytest.mark.parametrize(
    ("steps", "outputs"),
    [
        ((Divide(4), Link("exp")), [1.0]),
        ((Link("exp"), Divide(4)), [0.25]),
        ((Link("exp"), Divide(4), Divide(2)), [0.125]),
        ((Cutoff(0.25), Link("sigmoid")), [0.0, 0.0, 0.5, 0.5]),
    ],
)
def test_steps_act_in_order(steps, outputs):
    forest, samples = stumps("sum", [(0, 0)]), np.zeros((1, 1))
    vars(forest)["combining"] = replace(forest.combining, steps=steps)
    assert evaluate(forest, samples).table().tolist() == [outputs]
    assert Game(build_net(forest)).outputs(samples).tolist() == [outputs]
