import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfverify.model.forest import Forest
from rfverify.oracle.drawing.strategies import forests, samples
from rfverify.oracle.petri.game import Game, Marking, Unplayable
from rfverify.oracle.petri.net import build_net
from rfverify.oracle.reference import evaluate
from tests.petri.nets import EDGES, THREE_TREES, bits, chain, edge_inputs, edited


@settings(max_examples=150)
@given(forests(version=2, max_splits=8), st.data())
def test_the_net_has_the_references_bits(forest, data):
    inputs = data.draw(samples(forest))
    assert bits(Game(build_net(forest)).outputs(inputs)) == bits(evaluate(forest, inputs).table())


@pytest.mark.parametrize("missing_left", [False, True])
def test_at_the_edges_of_binary64(missing_left):
    forest, inputs = chain(*EDGES, missing_left=missing_left), edge_inputs(1)
    assert bits(Game(build_net(forest)).outputs(inputs)) == bits(evaluate(forest, inputs).table())


@given(forests(max_splits=8, version=2), st.data(), st.randoms(use_true_random=True))
def test_any_firing_order_gives_the_references_answer(forest, data, random):
    sample = random.choice(list(data.draw(samples(forest))))
    marking = Marking(Game(build_net(forest)), sample)
    for fired in range(forest.tree_count):
        enabled = list(marking.enabled())
        assert len({one.tree for one in enabled}) == len(enabled) == forest.tree_count - fired
        with pytest.raises(ValueError, match="not enabled"):
            marking.combine()
        marking.fire(choice := random.choice(enabled))
        with pytest.raises(ValueError, match="not enabled"):
            marking.fire(choice)
    assert len(marking.collector) == forest.tree_count
    assert bits(marking.combine()) == bits(evaluate(forest, sample[None]).table()[0])
    assert not list(marking.enabled())
    with pytest.raises(ValueError, match="not enabled"):
        marking.combine()


def test_tokens_are_added_in_tree_order_not_in_order_of_arrival():
    blank = [-1] * 3
    columns = dict.fromkeys(("feature_index", "threshold", "left_child", "right_child"), blank)
    forest = Forest(aggregation="average", tree_roots=[0, 1, 2], leaf_value=[1e16, -1e16, 3.0], **columns)
    marking = Marking(Game(build_net(forest)), np.zeros(1))
    for transition in reversed(list(marking.enabled())):
        marking.fire(transition)
    assert marking.combine() == [1.0]


# Q16.16 keeps the leaves small enough that no sum overflows.
@given(forests(numbers="q16.16", max_splits=8).filter(lambda forest: forest.tree_count > 1), st.data())
def test_adding_a_tree_moves_the_mean_by_its_share(forest, data):
    inputs, trees = data.draw(samples(forest)), forest.tree_count - 1
    columns = slice(1, None) if forest.class_count else slice(1)
    before, added, after = (
        Game(build_net(forest.replace(tree_roots=roots))).outputs(inputs)[:, columns]
        for roots in (forest.tree_roots[:-1], forest.tree_roots[-1:], forest.tree_roots)
    )
    if forest.aggregation == "vote":
        assert (after == before + added).all()
    else:
        rounding = 4 * np.spacing(np.maximum(abs(before), abs(added)))
        assert (abs(after - (trees * before + added) / (trees + 1)) <= rounding).all()


@pytest.mark.parametrize("copies", [0, 2])
def test_an_input_that_meets_a_gap_or_an_overlap_stops_the_game(copies):
    net = build_net(THREE_TREES)
    game = Game(edited(net, 3, *[net.transitions[3]] * copies))
    with pytest.raises(Unplayable) as error:
        game.outputs(np.array([[3.0, 1.0]] * 70 + [[3.0, 7.0]]))
    violation = error.value.violation
    assert (violation.tree, violation.sample, violation.nodes) == (1, (3.0, 7.0), (5,) * copies)
