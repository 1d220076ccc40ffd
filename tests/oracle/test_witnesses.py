import math
import operator
from contextlib import contextmanager, nullcontext
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

from rfverify import Forest, load, strategies
from rfverify.harness.engine.planning import for_emitted_code
from rfverify.harness.engine.stumps import stumps
from rfverify.model.numbers import FLOAT32, FLOAT64, Q16_16, FixedFormat, number_format
from rfverify.oracle.drawing.seeded_draws import drawer
from rfverify.oracle.drawing.strategies import formula_forests
from rfverify.oracle.ports import nearest
from rfverify.oracle.reference import combine, evaluate
from rfverify.oracle.witnesses import bulk, packing
from rfverify.oracle.witnesses import plan as planning
from rfverify.oracle.witnesses.coverage import measure
from rfverify.oracle.witnesses.effects import Changes, Effects
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain, Regions
from rfverify.oracle.witnesses.steering import steer
from tests.support import checked, fitted_forest, grown, rfverify, saved

UINT8 = number_format("uint8")
FORMATS = pytest.mark.parametrize(
    "numbers", [FLOAT64, FLOAT32, Q16_16, UINT8], ids=lambda numbers: numbers.name
)


def coverage_of(forest, numbers=FLOAT64, keep=slice(None)):
    plan = plan_samples(forest, Domain(numbers))
    return measure(plan.regions, plan.witnesses, plan.samples[keep])


def in_bulk(wanted=True):
    """Treat trees of any size as large ones are treated."""
    least = 1 if wanted else math.inf
    return patch.multiple(bulk, _LEAST_IN_FOREST=least, _LEAST_IN_TREE=least)


@contextmanager
def as_if_many(wanted=True):
    """Pack even a few witnesses in several batches, and draw again for any that stay hidden."""
    bits, few = (64, 1) if wanted else (packing._MOST_BITS, planning._WORTH_PACKING)
    with patch.object(packing, "_MOST_BITS", bits), patch.object(planning, "_WORTH_PACKING", few):
        yield


@FORMATS
@given(data=st.data())
def test_random_forests_are_covered(numbers, data):
    with in_bulk(data.draw(st.booleans())), as_if_many(data.draw(st.booleans())):
        assert coverage_of(data.draw(strategies.forests(numbers=numbers, version=2)), numbers).is_complete


@pytest.mark.parametrize("data", ["diabetes", "digits"])
def test_samples_made_in_bulk_cover_in_any_order_and_only_if_all_are_there(data):
    forest = fitted_forest(data, 6)
    with in_bulk():
        plan = plan_samples(forest, Domain())
    assert plan.witnesses.bulk.settled.mean() > 0.9
    for samples in (plan.samples, plan.samples[::-1]):
        assert measure(plan.regions, plan.witnesses, samples).splits_tested == len(forest.splits)
    assert not measure(plan.regions, plan.witnesses, plan.samples[::2]).is_complete


@pytest.mark.parametrize("treated", [nullcontext, in_bulk, as_if_many])
def test_features_that_straddle_one_threshold_do_not_mimic_each_other(treated):
    with treated():
        plan = plan_samples(built(*((one, 0.0, 1.0, 2.0) for one in range(7)), features=7), Domain())
    pairs = np.diff(np.sign(plan.samples[: plan.packed]), axis=0)
    is_pair = np.isin(plan.samples[: plan.packed], (0.0, 5e-324))
    pairs = np.where(is_pair[1:] & is_pair[:-1], pairs, 0)
    for one in range(7):
        crossing = pairs[pairs[:, one] != 0]
        assert ((crossing == crossing[:, [one]]).sum(axis=1) == 1).any()


@pytest.mark.parametrize("numbers", [FLOAT64, Q16_16], ids=lambda numbers: numbers.name)
@pytest.mark.parametrize("data", ["diabetes", "breast_cancer", "digits"])
def test_fitted_forests_are_covered(data, numbers):
    forest = fitted_forest(data)
    coverage = coverage_of(forest, numbers)
    assert (coverage.splits_tested, coverage.leaves_reached) == (len(forest.splits), len(forest.leaves))


def test_packing_needs_a_quarter_of_a_sample_a_split_on_digits():
    forest = fitted_forest("digits")
    assert 4 * len(plan_samples(forest, Domain()).samples) <= len(forest.splits)


def test_coverage_counts_only_the_samples_given():
    assert not coverage_of(grown("average"), keep=slice(2)).is_complete
    assert coverage_of(grown("average"), keep=slice(0)).counts() == {
        "splits": 7,
        "splits_tested": 0,
        "leaves": 8,
        "leaves_reached": 0,
        "splits_masked": 0,
        "splits_masked_together": 0,
        "leaves_masked": 0,
    }


def two_splits(first, second):
    return Forest(
        aggregation="average",
        tree_roots=[0],
        feature_index=[0] * 5,
        threshold=[first, 0, second, 0, 0],
        left_child=[1, -1, 3, -1, -1],
        right_child=[2, -1, 4, -1, -1],
        leaf_value=[0, 1, 0, 2, 3],
    )


def test_rows_that_no_input_reaches_are_named():
    assert coverage_of(two_splits(1.0, 0.5)).unreachable == (3,)
    assert coverage_of(two_splits(0.1, 0.100001)).unreachable == ()
    assert coverage_of(two_splits(0.1, 0.100001), Q16_16).unreachable == (3,)


def test_a_tie_is_provoked_where_no_witness_is_one():
    ties = 0
    for seed in range(5):
        forest = grown("vote", trees=30, splits=1, features=30, classes=2, seed=seed)
        scores = evaluate(forest, plan_samples(forest, Domain()).samples).scores
        ties += (scores[:, 0] == scores[:, 1]).any()
    assert ties == 5


def test_samples_repeat_and_hold_special_values():
    samples = plan_samples(stumps("average", [(1, 2)], threshold=3), Domain()).samples.ravel()
    assert {3.0, math.nextafter(3, 4), math.inf, -math.inf, 5e-324} <= set(samples)
    assert np.isnan(samples).any()
    assert samples[-1].tobytes() == samples[-2].tobytes()


def built(*trees, mode="average", features=3, **fields):
    """A forest from nested (feature, threshold or intervals, left, right[, NaN goes left]); the rest are leaves."""
    nodes = []

    def add(node):
        nodes.append(None)
        index = len(nodes) - 1
        if isinstance(node, tuple):
            nodes[index] = (*node[:2], add(node[2]), add(node[3]), any(node[4:]), None)
        else:
            nodes[index] = (0, 0.0, -1, -1, False, node)
        return index

    roots = [add(tree) for tree in trees]
    tested, tests, left, right, nan_left, leaves = zip(*nodes, strict=True)
    values = [0.0 if leaf is None else leaf for leaf in leaves]
    if mode == "soft_vote":
        fields["leaf_probabilities"] = [(value, 0.5, 0.5 - value) for value in values]
    if mode in ("vote", "soft_vote"):
        fields["class_count"] = 3
    if fields.get("base_scores", [])[1:]:
        fields["score_index"] = [tree % len(fields["base_scores"]) for tree in range(len(trees))]
    return Forest(
        aggregation=mode,
        tree_roots=roots,
        feature_count=features,
        feature_index=tested,
        threshold=[0.0 if isinstance(test, list) else test for test in tests],
        left_intervals=[test if isinstance(test, list) else None for test in tests],
        left_child=left,
        right_child=right,
        missing_left=nan_left,
        leaf_value=values,
        **fields,
    )


def intervals_of(forest, node):
    return list(forest.set_splits.get(node, [(-math.inf, forest.threshold[node])]))


def is_in(values, intervals, nan_left):
    inside = np.any([(low <= values) & (values <= high) for low, high in [*intervals, (1, 0)]], axis=0)
    return np.where(np.isnan(values), nan_left, inside)


def outputs(forest, samples, numbers, node=None, goes_left=None):
    """The bits of every output, with the test at one node replaced. The walk is the test's own."""

    def leaf(at):
        if forest.left_child[at] < 0:
            return np.full(len(samples), at)
        left = is_in(samples[:, forest.feature_index[at]], intervals_of(forest, at), forest.missing_left[at])
        return np.where(
            goes_left if at == node else left, leaf(forest.left_child[at]), leaf(forest.right_child[at])
        )

    leaves = [leaf(root) for root in forest.tree_roots]
    return combine(forest, iter(leaves), len(samples), numbers).table().view(np.uint64), np.stack(leaves)


def test_a_sample_lies_below_each_threshold():
    forest = built((2, 0.0, (2, 1.0, 1.0, 0.0), (1, 0.0, 0.0, 2.0)))
    for seed in range(20):
        plan = plan_samples(forest, Domain(), seed=seed)
        samples = plan.samples[: plan.packed]
        wrong = outputs(forest, samples, FLOAT64, 4, samples[:, 1] == 0)[0]
        assert (wrong != outputs(forest, samples, FLOAT64)[0]).any()


@pytest.mark.parametrize("dropped", [lambda values: values < 3, lambda values: values > math.nextafter(3, 4)])
def test_coverage_needs_samples_on_both_far_sides(dropped):
    plan = plan_samples(stumps("average", [(1, 2)], threshold=3), Domain())
    coverage = measure(plan.regions, plan.witnesses, plan.samples[~dropped(plan.samples[:, 0])])
    assert (coverage.splits_tested, coverage.is_complete) == (0, False)


def test_coverage_needs_the_output_to_change():
    plan = plan_samples(built((0, 0.0, 1.0, 2.0), (1, 0.0, 1e30, 0.0)), Domain())
    assert measure(plan.regions, plan.witnesses, plan.samples).splits_tested == 2
    # The first tree still gets every probe, but only beside the large leaf.
    absorbed = np.column_stack([plan.samples[:, 0], np.full((len(plan.samples), 2), -1.0)])
    coverage = measure(plan.regions, plan.witnesses, absorbed)
    assert (coverage.splits_tested, coverage.is_complete) == (0, False)


def masked(root_feature):
    return built((root_feature, 2.5, (0, 2.5, 1.0, 2.0), (2, 1.5, 1e17, 1e-9)), 1e17)


@pytest.mark.parametrize("domain", [Domain(), Domain(nan=False, largest=1e38)])
def test_a_wrong_feature_shows_though_another_tree_absorbs_the_pairs(domain):
    for seed in range(20):
        plan = plan_samples(masked(2), domain, seed=seed)
        samples = plan.samples[: plan.packed]
        assert (evaluate(masked(2), samples).y != evaluate(masked(1), samples).y).any()


def test_the_one_input_that_avoids_every_large_leaf_is_found():
    loud = [(feature, 0.0, *[1e30, 0.0][:: (-1) ** feature]) for feature in range(1, 41)]
    coverage = coverage_of(built((0, 0.0, 1.0, 2.0), *loud, features=41))
    assert (coverage.splits_tested, coverage.masked_splits, coverage.masked_leaves) == (41, (), ())


def test_an_input_is_found_on_which_a_fixed_point_mean_rounds_the_other_way():
    step = Q16_16.quantum
    others = [(feature, 0.0, 1.0, 2.0 + feature * step) for feature in range(1, 20)]
    coverage = coverage_of(built((0, 0.0, 1.0, 1.0 + step), *others, features=20), Q16_16)
    assert (coverage.splits_tested, coverage.masked_splits) == (20, ())


def test_every_split_of_a_fitted_forest_shows_through_a_coarse_mean():
    rows, truth = make_friedman1(30, random_state=0)
    forest = load(RandomForestRegressor(60, random_state=0).fit(rows, truth / 8))
    coverage = coverage_of(forest, FixedFormat(8, 8))
    assert (coverage.splits_tested, coverage.masked_splits) == (len(forest.splits), ())


@pytest.mark.parametrize("numbers", [FixedFormat(8, 8), FixedFormat(24, 24)], ids=lambda one: one.name)
@given(data=st.data())
def test_exchanging_a_leaf_in_an_exact_sum_is_as_adding_all_the_trees_anew(numbers, data):
    forest = data.draw(strategies.forests("average", numbers=numbers, version=2))
    samples = nearest(plan_samples(forest, Domain(numbers)).samples, numbers)
    effects, random = Effects(forest, numbers), np.random.default_rng(0)
    leaves, which = np.stack(list(effects.traversal.leaves_by_tree(samples))), np.arange(len(samples))
    other = random.choice(forest.leaves, len(samples))
    changed = leaves.copy()
    changed[effects.trees[other], which] = other
    before, after = (combine(forest, iter(one), len(samples), numbers).table() for one in (leaves, changed))
    shown = Changes(effects, samples).show(which, leaves[effects.trees[other], which], other)
    assert shown.tolist() == (before != after).any(axis=1).tolist()


def test_a_sum_that_overflows_masks_even_a_large_difference():
    assert 2 in coverage_of(built(3e38, 3e38, (0, 0.0, 1e38, 2e38)), FLOAT32).masked_splits


@pytest.mark.parametrize(
    ("leaves", "fields"),
    [
        ((1.0, 1.0 + 2**-20), {"sum_type": "float32", "base_scores": [1e3]}),
        ((-900.0, -800.0), {"link": "exp"}),
    ],
)
def test_a_narrow_sum_or_a_link_can_mask_a_split(leaves, fields):
    forest = built((0, 0.0, *leaves)).replace(aggregation="sum")
    assert coverage_of(forest).masked_splits == ()
    assert coverage_of(forest.replace(**fields)).masked_splits == (0,)


def test_audit_sees_a_fault_in_a_masked_split_and_names_the_split():
    rfverify("emit", saved(masked(1), "faulty.json"), "--target", "python", "--out", "code")
    for seed in range(3):
        report = checked(
            "audit", saved(masked(2)), "--generator", "rfverify", "--source", "code/forest.py", "--seed", seed
        )
        assert (report["exit_code"], report["coverage"]["masked_splits"]) == (1, [0, 1])
        assert report["results"][0]["mismatches"]


def test_masked_rows_are_named_and_fail_nothing():
    report = checked("verify", saved(masked(2)), "--target", "python")
    assert report["verdict"] == "pass"
    coverage = report["coverage"]
    assert (coverage["masked_splits"], coverage["masked_leaves"]) == ([0, 1], [2, 3, 6])
    assert (coverage["splits_tested"], coverage["splits_masked"], coverage["splits"]) == (1, 2, 3)
    assert (
        "Rounding masked 2 splits on every input tried, so a small fault there may pass: 0, 1."
        in report["output"]
    )


def test_a_long_path_of_splits_on_sets_is_searched_exactly():
    """Taking one interval at a time, the last split would have 3**40 regions."""
    tree = 1.0
    for feature in range(40):
        tree = (feature, [(0, 0), (2, 2), (4, 5)], tree, 2.0 + feature)
    coverage = coverage_of(built(tree, features=40))
    assert (coverage.splits_tested, coverage.leaves_reached, coverage.is_complete) == (40, 41, True)


@FORMATS
def test_coverage_needs_both_sides_of_each_end_of_a_set(numbers):
    plan = plan_samples(built((0, [(1, 2), (4, 4)], 1.0, 2.0)), domain := Domain(numbers))
    below, above = domain.around(np.nextafter([1.0, 4.0], 0))[0], domain.around(np.array([2.0, 4.0]))[1]
    for value in (1, 2, 4, *below, *above):
        kept = plan.samples[nearest(plan.samples[:, 0], numbers) != value]
        assert measure(plan.regions, plan.witnesses, kept).splits_tested == 0
    assert measure(plan.regions, plan.witnesses, plan.samples).splits_tested == 1


def margins_of(**fields):
    """Of 24 trees that each add 8 or -8 by a feature of their own."""
    trees = [(feature, 0.0, *[8.0, -8.0][:: (-1) ** feature]) for feature in range(24)]
    forest = built(*trees, mode="sum", features=24, class_count=2, **fields)
    return evaluate(forest, plan_samples(forest, Domain()).samples).scores[:, 0]


def test_margins_are_sought_on_a_cutoff_and_beside_it():
    assert {96, 112} <= set(margins_of(cutoff=96.0))


def test_margins_are_pushed_far_out_for_a_link():
    margins = margins_of(cutoff=0.0, link="sigmoid")
    assert margins.min() < -100 < 100 < margins.max()


@pytest.mark.parametrize(
    "fields",
    [
        {"class_count": 2, "cutoff": 0.7, "base_scores": [0.4]},
        {"class_count": 3, "base_scores": [0.3, 0, -0.2]},
    ],
)
def test_steering_makes_each_split_on_a_set_decide_the_class(fields):
    sizes = np.random.default_rng(0).uniform(0.1, 0.3, 18)
    trees = [(one, [(0, 1), (3, 3)], size, -size) for one, size in enumerate(sizes)]
    forest = built(*trees, mode="sum", features=18, **fields)
    plan = plan_samples(forest, Domain())
    steering = steer([plan], plan.samples[:0])
    assert steering.splits_decisive == steering.splits == 18
    right = evaluate(forest, steering.samples).y
    for node in forest.splits:
        intervals = list(forest.left_intervals)
        intervals[node] = [(0, 1), (3, math.nextafter(3, 4))]
        assert (evaluate(forest.replace(left_intervals=intervals), steering.samples).y != right).any()


FORESTS = 16
THRESHOLDS = (0.0, 1.0, 2.0)
SETS = (
    [(0, 0), (2, 2)],
    [(0, 1)],
    [(1, 1)],
    [(-math.inf, 0), (1, 2)],
    [(0, 0), (1, math.inf)],
    [(0, math.nextafter(1, 0)), (1, 2)],
)
OPERATORS = (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt)


def small_forest(random, mode, leaves, sets, fields):
    """Trees on few values, so that splits repeat, contradict each other and share leaves."""

    def tree(depth):
        if random.random() > (0.9, 0.7, 0.4, 0)[depth]:
            return random.choice(leaves)
        test = random.choice([*THRESHOLDS, math.inf], p=[0.3, 0.3, 0.3, 0.1])
        if random.random() < sets:
            test = SETS[random.integers(len(SETS))]
        return random.integers(3), test, tree(depth + 1), tree(depth + 1), random.random() < 0.5

    return built(*(tree(0) for _ in range(random.integers(2 if fields else 1, 4))), mode=mode, **fields)


def wrong_tests(forest, node, samples, cuts, step):
    """Which samples go left, under each fault of the split."""
    values, threshold = samples[:, forest.feature_index[node]], forest.threshold[node]
    intervals, nan_left = intervals_of(forest, node), forest.missing_left[node]
    yield from (np.full(len(values), outcome) for outcome in (False, True))
    yield ~is_in(values, intervals, nan_left)
    yield is_in(values, intervals, not nan_left)
    yield from (is_in(other, intervals, nan_left) for other in samples.T)
    for index, (low, high) in enumerate(intervals):
        others = intervals[:index] + intervals[index + 1 :]
        yield from (is_in(values, [*others, (low, cut)], nan_left) for cut in cuts)
        if node in forest.set_splits:
            yield from (is_in(values, [*others, (cut, high)], nan_left) for cut in cuts)
            yield from (
                is_in(values, [*others, *ends], nan_left) for ends in ([], [(low, low), (high, high)])
            )
    if node not in forest.set_splits:
        for compare, constant in product(OPERATORS, (threshold, step(threshold, 1))):
            yield from (compare(values, constant), ~compare(values, constant))


@pytest.mark.parametrize(
    ("mode", "numbers", "leaves", "fields"),
    [
        ("average", FLOAT64, [0, 1, 2], {}),
        ("average", FLOAT64, [0, 1e-9, 1, 2, 1e17, -1e17], {}),
        ("average", FLOAT32, [0, 1, 2, 1e9, 3e38], {}),
        ("average", FixedFormat(8, 8), [0, 1 / 256, 2 / 256, 1], {}),
        ("vote", Q16_16, [0, 1, 2], {}),
        ("soft_vote", FLOAT64, [0, 1e-20, 2e-20, 0.25], {}),
        (
            "sum",
            FLOAT64,
            [0, 1e-6, 1, -2],
            {"base_scores": [0.5, 99], "class_count": 2, "sum_type": "float32"},
        ),
        ("average", number_format("int8"), [0, 1e-9, 1e-4, 1, -2], {}),
        ("sum", FLOAT32, [0, 1e-7, 1, -2], {"link": "exp"}),
        ("sum", FLOAT64, [0, 1e-9, 1, 20], {"link": "sigmoid"}),
        ("sum", Q16_16, [0, 1e-9, 1, -2], {"base_scores": [0.5, -3], "output_count": 2}),
    ],
)
def test_against_brute_force_a_fault_that_can_change_an_output_is_found_or_its_split_is_named(
    mode, numbers, leaves, fields
):
    def step(value, way):
        if not numbers.is_float:
            return value + way * numbers.quantum
        return float(np.nextafter(np.dtype(numbers.name).type(value), way * math.inf))

    # A value in every interval that these trees and faults can tell apart.
    cuts = [*THRESHOLDS, *(step(one, way) for one in THRESHOLDS for way in (-1, 1)), 0.5, -5.0, 5.0]
    domain, random = Domain(numbers), np.random.default_rng(0)
    grid = np.array(
        list(
            product(
                [*cuts, 1.5, step(step(1.0, -1), -1), *domain.ends] + [math.nan] * domain.has_nan, repeat=3
            )
        )
    )
    noticeable = missed = 0
    for seed in range(FORESTS):
        forest = small_forest(random, mode, leaves, 0.5 * (seed % 2), fields)
        with in_bulk(seed % 4 > 1), as_if_many(seed % 3 == 0):
            plan = plan_samples(forest, domain, seed=seed)
        witnesses = nearest(plan.samples[: plan.packed], numbers)
        coverage = measure(plan.regions, plan.witnesses, witnesses)
        assert coverage.is_complete
        everything = np.concatenate([witnesses, nearest(grid, numbers)])
        right, right_leaves = outputs(forest, everything, numbers)
        for node in forest.splits:
            # A fault changes the output of just those samples that it misroutes and on which the way matters.
            (left, left_leaves), (other, other_leaves) = (
                outputs(forest, everything, numbers, node, way) for way in (True, False)
            )
            is_clear = plan.regions.effects.is_clear(left_leaves, other_leaves).any(axis=0)
            for goes_left in wrong_tests(forest, node, everything, cuts, step):
                differs = (np.where(goes_left[:, None], left, other) != right).any(axis=1)
                noticeable += differs.any()
                if differs.any() and not differs[: len(witnesses)].any():
                    assert node in coverage.masked_splits, (seed, node)
                    assert not (differs & is_clear).any(), (seed, node)
                    missed += 1
        assert set(right_leaves.ravel()) == set(right_leaves[:, : len(witnesses)].ravel())
    assert missed < noticeable / 100


def test_zeros_of_two_signs_differ_where_the_sum_starts_at_minus_zero():
    """Only the one input with all other features at 1 shows the root's way."""
    hidden = 0.0
    for feature in range(1, 9):
        hidden = (feature, [(1, 1)], hidden, -0.0)
    forest = built((0, 3.0, -0.0, hidden), mode="sum", features=9, base_scores=[-0.0])
    plan = plan_samples(forest, Domain())
    samples = plan.samples[: plan.packed]
    wrong = outputs(forest, samples, FLOAT64, 0, samples[:, 0] < 3)[0]
    assert (wrong != outputs(forest, samples, FLOAT64)[0]).any()


def test_integer_sums_are_pushed_to_their_extremes():
    trees = [(feature, 127.0, *[1.0, 0.0][:: (-1) ** feature]) for feature in range(24)]
    forest = built(*trees, mode="sum", features=24)
    sums = evaluate(forest, plan_samples(forest, Domain(UINT8)).samples, UINT8).y / 2**15
    assert sums.min() < 4 < 20 < sums.max()


def test_a_scale_beyond_binary64_is_no_obstacle():
    forest = built((0, 0.0, 0.0, -5e-324), mode="sum", class_count=2, cutoff=1e-310)
    assert coverage_of(forest, UINT8).splits_tested == 1


def test_a_very_wide_forest_is_covered_by_samples_that_change_few_features():
    plan = plan_samples(grown("average", trees=1, splits=60, features=5_000), Domain(Q16_16))
    packed = plan.samples[: plan.packed]
    assert measure(plan.regions, plan.witnesses, packed).is_complete
    assert (packed[1:] != packed[:-1]).mean() < 0.15
    assert (packed != packed[0]).any(axis=0).mean() > 0.99


def test_a_slow_runner_gets_fewer_samples_that_cover_as_much():
    forest = fitted_forest("digits", trees=8)
    with in_bulk():
        usual, fewer = (plan_samples(forest, Domain(), runs_slowly=slowly) for slowly in (False, True))
    assert len(fewer.samples) < 0.8 * len(usual.samples)
    assert measure(fewer.regions, fewer.witnesses, fewer.samples) == measure(
        usual.regions, usual.witnesses, usual.samples
    )


def test_a_copy_of_a_split_for_one_sum_is_witnessed_through_a_formula_of_several_sums():
    draw = drawer(formula_forests(FLOAT64))
    forests = [draw(f"2027/sum/float64/formula/{index}") for index in range(5, 100, 6)]
    hidden = [one for one in forests if not one.class_count and one.combining.leaf == "vector"]
    assert any(one.combining.sum_count > one.combining.outputs().y for one in hidden)
    for forest in hidden:
        plan = plan_samples(forest, Domain(), seed=0)
        assert len(for_emitted_code(plan, "per-class").samples) >= len(plan.samples)


@given(data=st.data())
def test_climbing_from_a_node_gives_the_box_that_descending_to_it_does(data):
    forest = data.draw(strategies.forests(version=2))
    regions = Regions(forest, Domain())
    descended = {node: box.copy() for node, box in regions.reachable()}
    for node in data.draw(st.permutations(range(forest.row_count))):
        assert regions.reaching(node) == descended.get(node)


def test_in_bulk_the_samples_of_the_pairs_meet_most_far_probes():
    forest = fitted_forest("diabetes", trees=30)
    with in_bulk():
        plan = plan_samples(forest, Domain(nan=False))
        with patch.object(bulk, "_WALKS_PER_SPLIT", 0):
            all_packed = plan_samples(forest, Domain(nan=False))
    assert plan.packed < 0.8 * all_packed.packed
    assert all(measure(one.regions, one.witnesses, one.samples).is_complete for one in (plan, all_packed))
