"""The samples for emitted code, whose trees need not be the model's node for node.

The generators' view of the trees only adds samples here. The reference still judges them by the model.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags
from rfverify.common.memory import collector_paused
from rfverify.generators.languages import Language
from rfverify.generators.lowering.lookups import lookups
from rfverify.generators.lowering.program import Program, lower
from rfverify.generators.lowering.pruning import pruned
from rfverify.model.forest import Forest
from rfverify.oracle.ports import nearest
from rfverify.oracle.witnesses.plan import SamplePlan, further_witnesses, plan_samples
from rfverify.oracle.witnesses.regions import Domain, Regions
from rfverify.oracle.witnesses.shared import shared_witnesses
from rfverify.oracle.witnesses.sweep import Sweep

RANDOM_SAMPLES = 32


@collector_paused()
def plan_for_model(
    forest: Forest,
    domain: Domain,
    layout: str,
    seed: int = 0,
    *,
    runs_slowly: bool = False,
    shape: str = "nested",
    languages: Collection[Language] = (),
) -> SamplePlan:
    """The samples that the code of a user's model is checked on, in this shape and these languages."""
    shape, has_core = shape_to_plan(shape, languages), any(language.is_hardware for language in languages)
    tables = unswept = _tables(forest, domain, shape)
    # A core compares a value with each end of a set, so it needs the witnesses for those.
    looked_up = tables.looked_up if tables and not has_core else None
    plan = plan_samples(
        forest,
        domain,
        seed=seed,
        random_count=RANDOM_SAMPLES,
        runs_slowly=runs_slowly,
        thorough=True,
        looked_up=looked_up,
    )
    if tables and looked_up is not None:  # Only the trees that the code has otherwise are left to sweep.
        unswept = tables._replace(looked_up=looked_up & _in_changed_trees(forest, tables.program))
    return _with_shared(
        _with_sweeps(_for_pruned_code(plan, layout, seed), unswept, seed), tables, shape, seed
    )


def shape_to_plan(shape: str, languages: Collection[Language]) -> str:
    """Software's tables need samples of their own. A core of any shape has no such tables."""
    return "nested" if languages and all(language.is_hardware for language in languages) else shape


def for_emitted_code(plan: SamplePlan, layout: str, seed: int = 0, shape: str = "nested") -> SamplePlan:
    """The plan with witnesses for the splits as the code has them. Nodes that are masked there become masked in it."""
    tables = _tables(plan.regions.forest, plan.regions.domain, shape)
    return _with_shared(_with_sweeps(_for_pruned_code(plan, layout, seed), tables, seed), tables, shape, seed)


class _Tables(NamedTuple):
    program: Program
    looked_up: Flags


def _tables(forest: Forest, domain: Domain, shape: str) -> _Tables | None:
    """What software's tables are made from, if they look up any sets."""
    if shape == "nested" or not forest.set_splits:
        return None
    program = pruned(lower(forest, domain.numbers))
    nodes = [node for lookup in lookups(program) for node in lookup.splits]
    return _Tables(program, np.isin(np.arange(forest.row_count), nodes)) if nodes else None


def _as_pruned(forest: Forest, program: Program) -> Forest:
    return forest.replace(tree_roots=program.roots, left_child=program.left, right_child=program.right)


def _in_changed_trees(forest: Forest, program: Program) -> Flags:
    trees = forest.tree_of_nodes()
    is_changed = (forest.left_child != program.left) | (forest.right_child != program.right)
    return np.isin(trees, [*trees[is_changed], *np.flatnonzero(forest.tree_roots != program.roots)])


def _with_sweeps(plan: SamplePlan, tables: _Tables | None, seed: int) -> SamplePlan:
    if not (tables and tables.looked_up.any()):
        return plan
    regions = Regions(_as_pruned(plan.regions.forest, tables.program), plan.regions.domain)
    sweep = Sweep(regions, tables.looked_up, np.random.default_rng(seed))
    plan.witnesses.masked |= sweep.masked
    return replace(plan, samples=np.concatenate([plan.samples, sweep.samples]))


def _with_shared(plan: SamplePlan, tables: _Tables | None, shape: str, seed: int) -> SamplePlan:
    """The calls for many samples, which only `fast` has, store each of a feature's cuts once."""
    if not tables and shape != "fast":
        return plan
    looked_up = tables.looked_up if tables else np.zeros_like(plan.witnesses.masked)
    earlier, random = nearest(plan.samples, plan.regions.domain.numbers), np.random.default_rng(seed)
    more, masked = shared_witnesses(plan.regions, earlier, looked_up, random, shares_cuts=shape == "fast")
    plan.witnesses.masked_together |= masked
    return replace(plan, samples=np.concatenate([plan.samples, more]))


def _for_pruned_code(plan: SamplePlan, layout: str, seed: int) -> SamplePlan:
    forest, domain = plan.regions.forest, plan.regions.domain
    # The per-class layout has a copy of each split for each score, and a fault in one copy changes only that score.
    is_copied = layout == "per-class" and forest.combining.leaf != "number"
    scores = range(forest.combining.sum_count if is_copied else 0)
    forms = [(plan.regions.for_score(score), forest.reached) for score in scores]
    # Software leaves out the branches that no input reaches, so a sample that turns the wrong way can end elsewhere.
    if (nodes := _above_dead_branches(forest, plan.witnesses.reachable)).any():
        shorter = _as_pruned(forest, pruned(lower(forest, domain.numbers)))
        # Of two subtrees that are alike once pruned, one is left, and its splits stand for the other's too.
        tests = forest.tree_of_nodes() * forest.feature_count + forest.feature_index
        nodes |= np.isin(tests, tests[nodes & ~shorter.reached])
        regions = Regions(shorter, domain)
        forms += [(regions.for_score(score), nodes) for score in scores] or [(regions, nodes)]
    parts, random = [plan.samples[: plan.packed]], np.random.default_rng(seed)
    for regions, nodes in forms:
        samples, masked = further_witnesses(regions, nodes, np.concatenate(parts), random)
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
