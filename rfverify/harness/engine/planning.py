"""The samples for emitted code, whose trees need not be the model's node for node.

The generators' view of the trees only adds samples here. The reference still judges them by the model.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfverify.common.arrays import Flags
from rfverify.generators.lowering.program import lower
from rfverify.generators.lowering.pruning import pruned
from rfverify.model.forest import Forest
from rfverify.oracle.witnesses.plan import SamplePlan, further_witnesses, plan_samples
from rfverify.oracle.witnesses.regions import Domain, Regions

RANDOM_SAMPLES = 32


def plan_for_model(
    forest: Forest, domain: Domain, layout: str, seed: int = 0, *, runs_slowly: bool = False
) -> SamplePlan:
    """The samples that the code of a user's model is checked on."""
    plan = plan_samples(
        forest, domain, seed=seed, random_count=RANDOM_SAMPLES, runs_slowly=runs_slowly, thorough=True
    )
    return for_emitted_code(plan, layout, seed)


def for_emitted_code(plan: SamplePlan, layout: str, seed: int = 0) -> SamplePlan:
    """The plan with witnesses for the splits as the code has them. Nodes that are masked there become masked in it."""
    forest, domain = plan.regions.forest, plan.regions.domain
    # The per-class layout has a copy of each split for each score, and a fault in one copy changes only that score.
    is_copied = layout == "per-class" and forest.combining.leaf != "number"
    scores: Sequence[int | None] = range(forest.combining.sum_count) if is_copied else [None]
    forms = [(forest, score, forest.reached) for score in scores if is_copied]
    # Software leaves out the branches that no input reaches, so a sample that turns the wrong way can end elsewhere.
    if (nodes := _above_dead_branches(forest, plan.witnesses.reachable)).any():
        program = pruned(lower(forest, domain.numbers))
        shorter = forest.replace(tree_roots=program.roots, left_child=program.left, right_child=program.right)
        # Of two subtrees that are alike once pruned, one is left, and its splits stand for the other's too.
        tests = forest.tree_of_nodes() * forest.feature_count + forest.feature_index
        nodes |= np.isin(tests, tests[nodes & ~shorter.reached])
        forms += [(shorter, score, nodes) for score in scores]
    parts, random = [plan.samples[: plan.packed]], np.random.default_rng(seed)
    for form, score, nodes in forms:
        samples, masked = further_witnesses(
            Regions(form, domain, score), nodes, np.concatenate(parts), random
        )
        parts.append(samples)
        plan.witnesses.masked |= masked
    return replace(plan, samples=np.concatenate([plan.samples, *parts[1:]])) if forms else plan


def _above_dead_branches(forest: Forest, reachable: Flags) -> Flags:
    """The splits after which a wrong turn can meet a branch that no input reaches: those above it, on its feature."""
    found = np.zeros_like(reachable)
    if (forest.reached & ~reachable).any():
        left, right = forest.left_child.tolist(), forest.right_child.tolist()
        feature, is_reachable = forest.feature_index.tolist(), reachable.tolist()
        under = [0] * forest.row_count  # A bit for each feature that has a dead branch at or under the node.
        for node in forest.splits[::-1].tolist():
            under[node] = under[left[node]] | under[right[node]]
            found[node] = under[node] >> feature[node] & 1
            if not (is_reachable[left[node]] and is_reachable[right[node]]):
                under[node] |= 1 << feature[node]
    return found
