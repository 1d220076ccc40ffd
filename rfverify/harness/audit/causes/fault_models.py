"""What code with known faults would answer. None of this takes part in a verdict."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.common.errors import MalformedForest
from rfverify.harness.audit.arithmetic import Arithmetic, Fault, FaultSet, any_of, rounded, roundings, setting
from rfverify.harness.audit.calling import Caller
from rfverify.harness.audit.causes import faults as known
from rfverify.harness.audit.evidence import Evidence, is_xgboost
from rfverify.importers.folding import fold_float32_cast
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.oracle.ports import nearest
from rfverify.oracle.reference import Traversal, combine
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.foreign.registry import ADAPTERS

# The faults that `FaultModels.walk` reads. The others act only once the leaves are reached.
_TURNING = {
    *("stated_thresholds", "rounded_thresholds", "float32_thresholds", "less_than", "less_or_equal"),
    *("float32_cast_added", "float32_cast_ignored", "category_reading", "feature_order"),
    *("nan_direction", "missing_value_ignored", "number_read_as_missing", "input_read_as_missing"),
}


class _FaultyTraversal(Traversal):
    thresholds: Floats
    nan_left: Flags
    category_reading: str | None
    ignores_marks: bool
    """Whether a number that stands for a missing value goes as the numbers on both sides of it do."""

    def leaves_by_tree(self, samples: Floats) -> Iterator[Indices]:
        """Always through `goes_left`, which the reference's quicker way with sets does not ask."""
        for which, nodes in self.blocks(len(samples)):
            yield from self.descend(samples, which, nodes).reshape(-1, len(samples))

    def goes_left(self, nodes: Indices, values: Floats, *, may_be_nan: bool = True) -> Flags:
        left = self._goes_left(nodes, values)
        if self.ignores_marks:
            marks = np.array(self.forest.missing_marks, dtype=np.float64)[self.feature.take(nodes)]
            width = 3e-7 * np.abs(marks) + 2e-35  # A float32 step, and what LightGBM counts as zero.
            near = np.abs(values - marks) < width
            low, high = (self._goes_left(nodes[near], (marks + side)[near]) for side in (-width, width))
            left[near] = np.where(low == high, low, left[near])
        return left

    def _goes_left(self, nodes: Indices, values: Floats) -> Flags:
        left = values <= self.thresholds.take(nodes)
        if self.forest.set_splits:
            read = values
            if self.category_reading:
                is_whole = (values == np.trunc(values)) | (self.category_reading == "cut")
                read = np.where(is_whole & (values >= 0), np.trunc(values), -1.0)
            in_set = super().goes_left(nodes, read)
            left = np.where(np.isnan(self.forest.threshold.take(nodes)), in_set & ~np.isnan(values), left)
        return left | (np.isnan(values) & self.nan_left.take(nodes))


class FaultModels:
    """The faults that a kind of code can have, and what code with some of them would answer."""

    def __init__(self, evidence: Evidence, call: Caller) -> None:
        self.evidence, self.forest = evidence, evidence.forest
        self.proposed: Sequence[FaultSet] = ()
        """Faults of the whole model, once the code has been questioned about those."""
        self._decide = call.decide
        self._is_xgboost = is_xgboost(self.forest)
        self._operators = known.AT_MOST if self._is_xgboost else [known.LESS_THAN]
        self._traversal = _FaultyTraversal(self.forest)
        self._digits: dict[tuple[bool, str | None], Floats] = {}
        self._points: dict[bytes, dict[FaultSet, Indices]] = {}

    @cached_property
    def links(self) -> list[Fault]:
        """A link can be added to margins, and be left out or exchanged where its results show."""
        evidence, combining = self.evidence, self.forest.combining
        shows = evidence.is_linked.any() if combining.link else not evidence.shows_only_class
        has_margins = self.forest.aggregation == "sum" or not combining.gives_class
        return known.other_links(combining) if shows and has_margins and evidence.numbers == FLOAT64 else []

    @cached_property
    def _choices(self) -> list[list[list[Fault]]]:
        """For each family, lists of faults that exclude each other. The thresholds' family is apart."""
        evidence, combining, labels = self.evidence, self.forest.combining, self.forest.class_labels
        numeric_labels = labels and not any(isinstance(label, str) for label in labels)
        choices = [
            [known.NAN_WAYS],
            [known.marks_as_numbers({mark for mark in self.forest.missing_marks or () if mark is not None})],
            [known.READ_AS_MISSING],
            [known.SENTINELS if evidence.code.numbers == FLOAT64 else []],
            [[known.LAST_WINS] if combining.decision == "argmax" else []],
            [known.CATEGORY_READINGS if self.forest.set_splits else []],
            [[known.LABEL] if numeric_labels else []],
        ]
        if evidence.numbers == FLOAT64:
            soft, counts = combining.scores_are_probabilities, combining.leaf == "class"
            choices += [
                [[known.HARD_VOTE] if soft else [], known.COUNTERS if soft or counts else []],
                [[known.UNDIVIDED] if evidence.divisor != 1 else [known.SHARES] if counts else []],
                [[known.NO_BASE] if any(combining.starts) else [], self.links],
            ]
        return choices + roundings(evidence)

    @property
    def families(self) -> list[list[FaultSet]]:
        """An explanation takes one member of each. Faults that only show together are in one family."""
        # A proposal often makes sense only beside a fault that shows on every sample as well.
        beside = any_of([fault for fault in (known.NO_BASE, known.HARD_VOTE) if fault in self.possible])
        whole = [one | other for other in beside for one in (frozenset[Fault](), *self.proposed)]
        return [whole, *self._listed] if self.proposed else self._listed

    @cached_property
    def _listed(self) -> list[list[FaultSet]]:
        listed = [list(self._threshold_faults()), *(any_of(*lists) for lists in self._choices)]
        # Faults that show on most samples go first, or lesser ones would be bent to explain a part of them.
        listed.sort(
            key=lambda family: {known.HARD_VOTE, known.NO_BASE, *self.links}.isdisjoint(chain(*family))
        )
        return listed

    @cached_property
    def possible(self) -> FaultSet:
        return frozenset(chain.from_iterable(chain.from_iterable(self._choices)))

    def substitutes(self, faults: FaultSet, fault: Fault) -> Iterator[tuple[Fault, FaultSet]]:
        """Each other known fault, with the set in which it takes the place of `fault`."""
        rest, evidence = faults - {fault}, self.evidence
        taken = {each.name for each in faults if each != fault}
        proposed = sorted(set(chain(*self.proposed)), key=lambda one: one.text)
        for other in chain(*chain(*self._choices), proposed):
            if other.name not in taken:
                yield other, rest | {other}
        # An exporter starts from the library's thresholds. Other code may start from a forest file's.
        origins = [rest | {known.STATED}] if evidence.model_casts else []
        if not origins or evidence.code.generator not in ADAPTERS:
            origins.append(rest - {known.STATED})
        cast = known.NO_CAST if evidence.model_casts else known.CAST
        for other in (*self._operators, cast, known.SINGLE_THRESHOLDS, *known.THRESHOLD_DIGITS):
            if other.name not in taken and (other != known.NO_CAST or evidence.code.numbers == FLOAT64):
                yield from ((other, origin | {other}) for origin in origins)

    def _threshold_faults(self) -> Iterator[FaultSet]:
        """One for each distinct behaviour on the code's feature type."""
        evidence, seen = self.evidence, set()
        origins = [frozenset[Fault](), frozenset([known.CAST])]
        if evidence.model_casts:
            origins = [frozenset([known.STATED]), origins[0], frozenset([known.STATED, known.NO_CAST])]
            origins = origins if evidence.code.numbers == FLOAT64 else origins[:2]
            if self._is_xgboost and evidence.code.generator in ADAPTERS:
                # The forest's thresholds lie just below XGBoost's, so rounding them would mimic `<=`.
                origins.remove(frozenset())
        sets = [
            origin | rest
            for rest in any_of(known.THRESHOLD_DIGITS, [known.SINGLE_THRESHOLDS], self._operators)
            for origin in origins
        ]
        for faults in sorted([frozenset[Fault](), *sets], key=lambda faults: len(faults - {known.STATED})):
            last_left = Domain(evidence.code.numbers).around(self.thresholds(faults))[0]
            if (key := hash(last_left[self.forest.splits].tobytes())) not in seen:
                seen.add(key)
                yield faults

    def thresholds(self, faults: FaultSet) -> Floats:
        key = known.STATED in faults, setting(faults, "rounded_thresholds")
        if key not in self._digits:
            self._digits[key] = rounded(self.evidence.stated if key[0] else self.forest.threshold, key[1])
        spec = "float32" if known.SINGLE_THRESHOLDS in faults else setting(faults, "less_or_equal")
        thresholds = rounded(self._digits[key], spec)
        if known.LESS_THAN in faults:
            if (numbers := self.evidence.numbers) != FLOAT64:  # Our own code has them rounded down.
                thresholds = np.nan_to_num(Domain(numbers).around(thresholds)[0], nan=-np.inf)
            with np.errstate(over="ignore"):
                thresholds = np.nextafter(thresholds, -np.inf)
        casts = known.CAST in faults or (known.STATED in faults and known.NO_CAST not in faults)
        if known.STATED in faults and self._is_xgboost and faults.isdisjoint(known.AT_MOST):
            thresholds = np.nextafter(nearest(thresholds, FLOAT32) if casts else thresholds, -np.inf)
        return fold_float32_cast(thresholds) if casts else thresholds

    def _nan_left(self, faults: FaultSet) -> Flags:
        own = self.forest.missing_left
        ways = {"right": np.zeros_like(own), "left": np.ones_like(own), "opposite": ~own}
        return ways.get(setting(faults, "nan_direction"), own)

    def _amounts(self, faults: FaultSet) -> Floats:
        amounts = self.evidence.amounts
        return np.eye(amounts.shape[1])[amounts.argmax(axis=1)] if known.HARD_VOTE in faults else amounts

    def _starts(self, faults: FaultSet) -> Floats:
        starts = np.array(self.forest.combining.starts) * (known.NO_BASE not in faults)
        return np.asarray(starts + (setting(faults, "other_base_score") or 0.0))

    def faulty_forest(self, faults: FaultSet) -> Forest:
        """The forest with those of the faults that its table can express."""
        changes: dict[str, Any] = (
            {"leaf_probabilities": self._amounts(faults)} if known.HARD_VOTE in faults else {}
        )
        if self.forest.base_scores is not None:
            changes["base_scores"] = self._starts(faults).tolist()
        if self.forest.aggregation == "sum" and (count := setting(faults, "fewer_trees")):
            kept = self.forest.tree_of_nodes() < count
            if self.forest.leaf_vector is None:
                changes["leaf_value"] = self.forest.leaf_value * kept
            else:
                changes["leaf_vector"] = self.forest.leaf_vector * kept[:, None]
        return self.forest.replace(
            threshold=self.thresholds(faults), missing_left=self._nan_left(faults), **changes
        )

    def walk(self, faults: FaultSet, samples: Floats) -> tuple[Traversal, Floats]:
        """A traversal with the faults, valid until the next call, and the samples as it reads them."""
        self._traversal.thresholds, self._traversal.nan_left = self.thresholds(faults), self._nan_left(faults)
        self._traversal.category_reading = setting(faults, "category_reading")
        self._traversal.ignores_marks = any(fault.name == "missing_value_ignored" for fault in faults)
        if moves := setting(faults, "feature_order"):
            features, inputs = np.array(moves).T
            given, samples = samples, samples.copy()
            samples[..., features] = given[..., inputs]
        if (number := setting(faults, "number_read_as_missing")) is not None:
            samples = np.where(samples == number, np.nan, samples)
        if (value := setting(faults, "input_read_as_missing")) is not None:
            samples = np.where(samples.view(np.uint64).astype(np.uint32) == 0xFFFF_FFFF, value, samples)
        if setting(faults, "nan_direction") == "zero":
            samples = np.where(np.isnan(samples), 0.0, samples)
        return self._traversal, samples

    def predict(self, faults: FaultSet, samples: Floats) -> Floats:
        """What code with these faults would show."""
        return self._shown(faults, self._leaves(faults, samples), len(samples))

    def scorer(self, index: Indices) -> Callable[[FaultSet], Indices]:
        """The points that a set of faults earns on a few of the samples.

        Most sets send those to the same leaves, and a fit with proposals tries most sets for the second time.
        """
        samples, earned = self.evidence.samples[index], self._points.setdefault(index.tobytes(), {})

        @lru_cache(2)
        def leaves(turning: FaultSet) -> bytes:
            return b"".join(ends.tobytes() for ends in self._leaves(turning, samples))

        @lru_cache(8)
        def points_at(ends: bytes, others: FaultSet) -> Indices:
            by_tree = np.frombuffer(ends, np.intp).reshape(self.forest.tree_count, len(samples))
            return self.evidence.points(self._shown(others, by_tree, len(samples)), index)

        def points(faults: FaultSet) -> Indices:
            if faults not in earned:
                turning = frozenset(fault for fault in faults if fault.name in _TURNING)
                earned[faults] = points_at(leaves(turning), faults - turning)
            return earned[faults]

        return points

    def _leaves(self, faults: FaultSet, samples: Floats) -> Iterator[Indices]:
        traversal, seen = self.walk(faults, samples)
        return traversal.leaves_by_tree(seen)

    def _shown(self, faults: FaultSet, leaves_by_tree: Iterable[Indices], count: int) -> Floats:
        evidence, forest = self.evidence, self.forest
        trees = setting(faults, "fewer_trees") or forest.tree_count
        leaves, arithmetic = islice(leaves_by_tree, trees), Arithmetic(evidence, faults)
        if evidence.numbers == FLOAT64:
            with np.errstate(over="ignore", invalid="ignore"):
                scores = self._scores(arithmetic, leaves, count)
                table = arithmetic.printed(self._linked(arithmetic, scores))
        else:
            if trees < forest.tree_count:
                forest = _first_trees(forest, trees)
            answers = combine(forest, leaves, count, evidence.numbers)
            scores, table = answers.scores, answers.table()[:, evidence.columns]
        if known.LAST_WINS in faults:
            table[:, 0] = scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1)
        if known.LABEL in faults:
            table[:, 0] = np.array(forest.class_labels, dtype=np.float64)[table[:, 0].astype(np.intp)]
        return table

    def _scores(self, arithmetic: Arithmetic, leaves_by_tree: Iterator[Indices], count: int) -> Floats:
        faults = arithmetic.ways
        trees = setting(faults, "fewer_trees") or self.forest.tree_count
        divisor = trees if known.SHARES in faults else self.evidence.divisor_of(trees)
        divisor = 1 if known.UNDIVIDED in faults else divisor
        starts = np.tile(self._starts(faults), (count, 1))
        scores = arithmetic.scores(leaves_by_tree, self._amounts(faults), starts, divisor)
        if top := setting(faults, "wrapped_counter"):
            scores = scores - 256 * np.floor((np.round(scores * divisor) + 256 - top) / 256) / divisor
        return scores

    def _linked(self, arithmetic: Arithmetic, scores: Floats) -> Floats:
        """What the code shows for these sums, with the model's link or another."""
        evidence, width = self.evidence, arithmetic.width
        other = next((fault.setting for fault in self.links if fault in arithmetic.ways), None)
        if other is None:
            return evidence.table(scores, arithmetic.link, width)
        values = scores.astype(width.name)
        values = arithmetic.link(other.link, values, 1.0) if other.link else values
        table = evidence.table(scores, lambda *_: values, width)
        if not self.forest.combining.link:
            table[:, -values.shape[1] :] = values
        if other.decides:
            table[:, 0] = self._decide(evidence.columns[1:], table[:, 1:])
        return table


def _first_trees(forest: Forest, count: int) -> Forest:
    """The others' nodes stay, unreached. A mean of several outputs is only cut between rounds."""
    try:
        return forest.replace(
            tree_roots=forest.tree_roots[:count],
            score_index=forest.score_index and forest.score_index[:count],
        )
    except MalformedForest:
        return forest
