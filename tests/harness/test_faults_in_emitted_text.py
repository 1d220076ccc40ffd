"""Emitted code has comparisons that the model's table lacks. A fault in any one of them must show too."""

import math
import re
from functools import partial
from itertools import product

import numpy as np
import pytest

from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.lowering.plain_trees import plain_trees
from rfverify.generators.lowering.program import lower
from rfverify.generators.lowering.pruning import pruned
from rfverify.harness.engine.planning import for_emitted_code
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain
from tests.oracle.test_witnesses import built, small_forest
from tests.support import checked, rfverify, saved


def rare(usual, unusual):
    """A tree that gives `unusual` only if features 2 to 9 are just as no random sample has them."""
    for feature in range(2, 10):
        unusual = (feature, 1.0, usual, unusual) if feature % 2 else (feature, -1.0, unusual, usual)
    return unusual


def answers(text, samples):
    module = {}
    exec(text, module)
    return [module["scores"](sample) for sample in samples.tolist()]


def edited(text, old, new):
    """The text with one occurrence changed, for each occurrence."""
    return [text[: at.start()] + new + text[at.end() :] for at in re.finditer(re.escape(old), text)]


def emitted(forest, layout):
    trial = Trial(forest, FLOAT64, np.zeros((0, forest.feature_count)), CodeOptions(layout=layout))
    return trial.files(LANGUAGES["python"])["forest.py"]


@pytest.mark.parametrize(
    ("tree", "layout"),
    [((0, 7.0, 0, rare(1, 2)), "per-class"), ((0, 7.0, 0, (0, 7.0, 1, rare(0, 2))), "per-tree")],
    ids=["copied", "pruned"],
)
def test_a_split_has_witnesses_in_each_form(tree, layout):
    forest = built(tree, mode="vote", features=10)
    text = emitted(forest, layout)
    assert (faulty := edited(text, "u[0] <= 7", "u[0] < 7"))
    for seed in range(5):
        samples = for_emitted_code(plan_samples(forest, Domain(), seed=seed), layout, seed).samples
        right = answers(text, samples)
        assert all(answers(wrong, samples) != right for wrong in faulty)


def test_each_end_of_a_set_has_witnesses_against_the_wrong_feature():
    forest = built((0, [(3, 3), (6, 6), (9, 9)], 0, 1), mode="vote", features=2)
    text = emitted(forest, "per-tree")
    assert len(faulty := edited(text, "u[0]", "u[1]")) == 6
    for seed in range(40):
        plan = plan_samples(forest, Domain(), seed=seed)
        samples = plan.samples[: plan.packed]
        assert all(answers(wrong, samples) != answers(text, samples) for wrong in faulty)


def misses(faulty, right, samples, grid):
    """How many faulty functions differ from the right one on the grid, and how many of those on no sample."""
    on_samples, on_grid = right(samples), right(grid)
    noticeable = [wrong for wrong in faulty if not np.array_equal(wrong(grid), on_grid)]
    return len(noticeable), sum(np.array_equal(wrong(samples), on_samples) for wrong in noticeable)


def test_the_wrong_feature_shows_in_any_one_comparison_of_a_set():
    """Some of these ends lie where no input reaches the split, and some between intervals that touch."""
    inner = (0, [(0, math.nextafter(1, 0)), (1, 2), (4, 4), (6, 7)], 1, 2)
    grid = np.array(list(product([*np.arange(-1, 8.5, 0.5), math.nan], repeat=2)))
    for nan_left, outer in product((False, True), (0.5, 3.0, [(2.5, 3), (5, 5), (7, 7)], math.inf)):
        forest = built((0, outer, (1, 6.5, 0, (*inner, nan_left)), 0, nan_left), mode="vote", features=2)
        text = emitted(forest, "per-tree")
        faulty = [partial(answers, wrong) for wrong in edited(text, "u[0]", "u[1]")]
        plan = for_emitted_code(plan_samples(forest, Domain(), random_count=0), "per-tree")
        noticeable, missed = misses(faulty, partial(answers, text), plan.samples, grid)
        assert (noticeable > 4, missed) == (True, 0)


def walked(tree, leaves, samples):
    """The class that a table's tree gives each sample."""

    def at(place):
        if place < 0:
            return np.full(len(samples), leaves[~place])
        if place not in known:
            split = tree[place]
            values = -samples[:, split.feature] if split.negated else samples[:, split.feature]
            left = ~(values > split.threshold) if split.nan_left else values <= split.threshold
            known[place] = np.where(left, at(split.left), at(split.right))
        return known[place]

    known = {}
    return at(0)


def test_against_brute_force_a_fault_in_any_one_split_of_a_table_shows():
    near = [math.nextafter(one, way) for one in (0.0, 1.0, 2.0) for way in (-9, 9)]
    cuts = [-math.inf, -5.0, 0.0, 0.5, 1.0, 1.5, 2.0, 5.0, *near]
    grid, random = np.array(list(product([*cuts, math.inf, math.nan], repeat=3))), np.random.default_rng(0)
    for _ in range(30):
        forest = small_forest(random, "vote", [0, 1, 2], 0.5, {})
        program = pruned(lower(forest, FLOAT64))
        samples = for_emitted_code(plan_samples(forest, Domain(), random_count=0), "per-tree").samples
        for tree in plain_trees(program):
            faulty = [
                partial(walked, [*tree[:place], split._replace(**fault), *tree[place + 1 :]], program.leaf)
                for place, split in enumerate(tree)
                for fault in (
                    *({"threshold": cut} for cut in cuts),
                    *({"feature": feature} for feature in range(3)),
                    {"nan_left": not split.nan_left},
                )
            ]
            assert misses(faulty, partial(walked, tree, program.leaf), samples, grid)[1] == 0


def test_samples_are_added_only_for_what_the_others_do_not_show():
    """With two classes, a sample that shows in one score shows in the other."""
    forest = built((0, 3.0, 0, (0, 7.0, 0, (1, 2.0, 0, 1))), (1, [(1, 2)], 0, 1), mode="vote")
    plan = plan_samples(forest, Domain())
    assert len(for_emitted_code(plan, "per-class").samples) == len(plan.samples)


def test_mutate_has_the_witnesses_of_each_form():
    forest = built((0, 7.0, 0, (0, 7.0, 1, rare(0, 2))), mode="vote", features=10)
    options = saved(forest), "--target", "python", "--vote-layout", "per-class"
    verified, mutated = checked("verify", *options), checked("mutate", *options, "--mutants", "1")
    assert mutated["results"][0]["samples"] == verified["results"][0]["samples"]


def test_a_row_that_is_masked_in_one_score_is_named():
    forest = built((0, 0.0, 0.0, 1e-30), 0.25, mode="soft_vote").replace(
        leaf_probabilities=[(0, 0, 0), (0, 1, 0), (1e-30, 0, 1), (0.5, 0.5, 0)]
    )
    for layout, masked in (("per-tree", []), ("per-class", [0])):
        options = saved(forest), "--target", "python", "--vote-layout", layout
        rfverify("emit", *options, "--out", layout)
        for report in (
            checked("verify", *options),
            checked("audit", options[0], "--generator", "rfverify", "--source", f"{layout}/forest.py"),
        ):
            assert (report["verdict"], report["coverage"]["masked_splits"]) == ("pass", masked)
