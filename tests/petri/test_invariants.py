from math import inf, isnan, nextafter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfverify.common.errors import CannotHold
from rfverify.model.combining import Combining
from rfverify.oracle.drawing.strategies import forests
from rfverify.oracle.petri.guards import ANYTHING, Span, at_most, more_than, narrowed
from rfverify.oracle.petri.invariants import merged, never_enabled, violations
from rfverify.oracle.petri.net import Net, Transition, build_net
from tests.petri.nets import EDGES, THREE_TREES, chain, edge_inputs, edited, holds
from tests.support import grown


def one_tree(guards, features):
    transitions = tuple(Transition(0, node, guard, (0.0,)) for node, guard in enumerate(guards))
    return Net(Combining("number", (0.0,), (0,), ()), 1, features, transitions)


def assert_shown(net, violation):
    """The input that is named does enable just the nodes that are named."""
    enabled = [one.node for one in net.subnets()[violation.tree] if holds(one.guard, violation.sample)]
    assert list(violation.nodes) == enabled
    assert len(enabled) != 1


@given(forests(version=2))
def test_a_forests_guards_merge_into_one_so_its_proof_needs_no_search(forest):
    net = build_net(forest)
    assert sorted(one.node for one in net.transitions) == forest.leaves.tolist()
    assert [merged(one.guard for one in subnet) for subnet in net.subnets()] == [[{}]] * forest.tree_count
    assert not list(violations(net))


def test_the_verdict_is_that_of_trying_every_kind_of_input():
    inputs, verdicts = edge_inputs(2).tolist(), []
    for seed in range(300):
        random, guards = Random(seed), [{}]
        for _ in range(random.randrange(7)):
            place, feature, threshold = (
                random.randrange(len(guards)),
                random.randrange(2),
                random.choice(EDGES),
            )
            missing = random.random() < 0.5
            sides = at_most(threshold, missing), more_than(threshold, not missing)
            guards[place : place + 1] = [narrowed(guards[place], feature, side) for side in sides]
        for _ in range(random.randrange(3)):
            span = random.choice((at_most, more_than))(random.choice(EDGES), random.random() < 0.5)
            place = random.randrange(len(guards))
            guards[place] = random.choice(
                (guards[place] | {random.randrange(2): span}, random.choice(guards))
            )
        if seed % 3 == 0:
            random.shuffle(guards)
        net = one_tree(guards, 2)
        found = list(violations(net))
        verdicts.append(all(sum(holds(guard, sample) for guard in guards) == 1 for sample in inputs))
        assert verdicts[-1] == (not found), seed
        for violation in found:
            assert_shown(net, violation)
    assert 100 < sum(verdicts) < 200


@pytest.mark.parametrize(
    ("left", "right", "value", "nodes"),
    [
        (at_most(1.0, True), more_than(nextafter(1.0, inf), False), nextafter(1.0, inf), ()),
        (at_most(1.0, True), Span(1.0, inf, False), 1.0, (0, 1)),
        (at_most(-0.0, True), Span(0.0, inf, False), 0.0, (0, 1)),
        (at_most(-5e-324, True), more_than(0.0, False), 0.0, ()),
        (at_most(1.0, True), Span(nextafter(1.0, inf), nextafter(inf, 0), False), inf, ()),
        (Span(nextafter(-inf, 0), 1.0, True), more_than(1.0, False), -inf, ()),
        (at_most(1.0, False), more_than(1.0, False), None, ()),
        (at_most(1.0, True), more_than(1.0, True), None, (0, 1)),
    ],
)
def test_a_fault_on_a_single_value_is_found(left, right, value, nodes):
    [violation] = violations(one_tree([{0: left}, {0: right}], 1))
    assert isnan(violation.sample[0]) if value is None else violation.sample == (value,)
    assert violation.nodes == nodes


def test_a_partition_that_no_tree_makes_is_proved_too():
    low, middle, high = at_most(0.0, True), Span(5e-324, 1.0, False), more_than(1.0, False)
    lower, upper = low.join(middle), middle.join(high)
    pinwheel = [{0: lower, 1: low}, {0: high, 1: lower}, {0: upper, 1: high}, {0: low, 1: upper}]
    assert not list(violations(one_tree([*pinwheel, {0: middle, 1: middle}], 2)))
    [hole] = violations(one_tree(pinwheel, 2))
    assert (hole.sample, hole.nodes) == ((5e-324, 5e-324), ())


@given(forests(max_splits=12, version=2), st.data())
def test_a_lost_or_doubled_transition_fails_unless_it_could_never_fire(forest, data):
    net = build_net(forest)
    index = data.draw(st.integers(0, len(net.transitions) - 1))
    victim = net.transitions[index]
    for broken in (edited(net, index), edited(net, index, victim, victim)):
        found = list(violations(broken))
        assert [violation.tree for violation in found] == [victim.tree] * (victim not in never_enabled(net))
        for violation in found:
            assert_shown(broken, violation)


def test_a_transition_that_marks_its_token_for_another_tree_fails_both():
    net = build_net(THREE_TREES)
    found = violations(edited(net, 0, net.transitions[0]._replace(tree=1)))
    assert [(violation.tree, len(violation.nodes)) for violation in found] == [(0, 0), (1, 2)]


@pytest.mark.parametrize(
    ("forest", "nodes"),
    [
        (chain(1.0, 1.0), [3]),
        (chain(1.0, nextafter(1.0, inf)), []),
        (chain(-0.0, 0.0), [3]),
        (chain(-5e-324, -0.0), []),
        (chain(-inf), []),
        (chain(inf), []),
        (chain(inf, missing_left=True), [2]),
    ],
)
def test_rules_that_can_never_fire(forest, nodes):
    assert [transition.node for transition in never_enabled(build_net(forest))] == nodes


def test_a_split_that_every_input_passes_leaves_no_condition():
    assert narrowed({}, 0, ANYTHING) == build_net(chain(inf, missing_left=True)).transitions[0].guard == {}


@pytest.mark.parametrize(
    "shape",
    [
        {"trees": 100, "splits": 275, "features": 10},
        {"splits": 2000, "chain": True},
        {"splits": 300, "chain": True, "features": 500},
    ],
)
def test_large_nets_are_proved_and_refuted(shape):
    net = build_net(grown("vote", **shape))
    assert not list(violations(net))
    broken = edited(net, len(net.transitions) // 3)
    [violation] = violations(broken)
    assert_shown(broken, violation)


def test_guards_too_long_for_memory_are_refused(monkeypatch):
    monkeypatch.setattr("rfverify.oracle.petri.net.MAX_CONDITIONS", 1000)
    with pytest.raises(CannotHold, match="over 1,000 conditions"):
        build_net(grown("vote", splits=100, chain=True, features=500))
