"""A known fault that fits is only named as the cause once the other explanations are ruled out.

Its rivals are the known faults that predict as well, and a few wrong nodes. The code is run again, on both sides of
where each rival puts the thresholds, and those that mispredict least remain.

Say the model tests `u <= 0.12344`, and the code sends 0.12344 right. `<` explains that, and so do 4 decimals. If the
code sends 0.12342 right as well, only the decimals remain.
"""

from dataclasses import replace

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.harness.audit.arithmetic import Fault, FaultSet
from rfverify.harness.audit.calling import Caller
from rfverify.harness.audit.causes.fault_models import FaultModels
from rfverify.harness.audit.causes.faults import NO_CAST
from rfverify.harness.audit.causes.fitting import Fit
from rfverify.harness.audit.causes.locating import NodeFaults, split_visits
from rfverify.importers.folding import fold_float32_cast
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.oracle.ports import nearest
from rfverify.oracle.witnesses.regions import Domain

# A fault is blamed on the whole forest only if it shows in more nodes than this, which typing errors could explain.
FEW_NODES = 3
_FIRST_TRIED, _PROBED = 40, 200
# The share of the probes that may fail, since a second, unknown fault can spoil some.
_FAILED_PROBES = 0.1


class Rivals:
    def __init__(self, models: FaultModels, fit: Fit, noise: Floats, call: Caller) -> None:
        self.models, self.evidence = models, models.evidence
        self.fit, self.noise, self.call = fit, noise, call

    def node_faults(self, faults: FaultSet, noise: Floats) -> NodeFaults:
        """Wrong nodes in code that has these faults besides."""
        seen = self.models.walk(faults, self.evidence.samples)[1]
        evidence = replace(self.evidence, forest=self.models.faulty_forest(faults), samples=seen)
        # A wrong node changes what is rounded, so even rounding of a known kind then leaves an error.
        slack = 4 * np.where(noise > 0, np.maximum(noise, self.evidence.model_noise), 0.0)
        return NodeFaults(evidence, self.models.predict(faults, self.evidence.samples), noise, slack)

    def few_nodes_explain(self, fault: Fault) -> bool:
        """Whether the fault itself shows in only a few splits, or a few other wrong nodes would do as well."""
        samples, splits = self._turns(fault, self.fit.faults)
        # A turn that only undoes another of the fitted faults is no evidence.
        wrong = self._left(self.fit.faults, samples, splits) != self._left(frozenset(), samples, splits)
        if len(splits) and len(np.unique(splits[wrong])) <= FEW_NODES:
            return True
        noise = np.zeros_like(self.noise) if fault.is_rounding else self.noise
        nodes = self.node_faults(self.fit.faults - {fault}, noise)
        return nodes.could_explain(self.fit.support[fault], FEW_NODES)

    def _left(self, faults: FaultSet, samples: Floats, splits: Indices) -> Flags:
        """Whether code with these faults sends each sample left at its split."""
        traversal, seen = self.models.walk(faults, samples)
        return traversal.goes_left(splits, seen[np.arange(len(splits)), traversal.feature[splits]])

    def _turns(self, fault: Fault, faults: FaultSet) -> tuple[Floats, Indices]:
        """Samples that support the fault, each with a split at which `faults` turn it the other way."""
        random = np.random.default_rng(0)
        index = random.permutation(np.flatnonzero(self.fit.support[fault]))[:_PROBED]
        traversal, seen = self.models.walk(faults, samples := self.evidence.samples[index])
        which, splits = split_visits(traversal, seen)
        features = traversal.feature[splits]
        left = traversal.goes_left(splits, seen[which, features])
        traversal, seen = self.models.walk(self.fit.faults - {fault}, samples)
        turned = np.flatnonzero(left != traversal.goes_left(splits, seen[which, features]))
        some = random.permutation(turned)[: 4 * _PROBED]
        return samples[which[some]], splits[some]

    def candidates(self, fault: Fault) -> list[Fault]:
        """The known faults that fit in this one's place, itself included, after the code was asked again."""
        fitting = [(fault, self.fit.faults), *self._equally_good(fault)]
        probes = [self._probes(fault, faults) for _, faults in fitting]
        if len(pooled := np.concatenate(probes)):
            got, owner = self.call(pooled), np.repeat(np.arange(len(probes)), list(map(len, probes)))
            misses = [
                self.evidence.distance(got, self.models.predict(faults, pooled)) > self.noise.max()
                for _, faults in fitting
            ]
            fewest = min(missed.sum() for missed in misses)
            fitting = [
                fitting[place]
                for place, missed in enumerate(misses)
                if missed.sum() == fewest
                and missed[owner == place].sum() <= _FAILED_PROBES * len(probes[place])
            ]
        found = [other for other, _ in fitting]
        if any(self._looks_uncast(faults, fault) for _, faults in fitting):
            found.append(NO_CAST)
        return list({other.text: other for other in found}.values())

    def _equally_good(self, fault: Fault) -> list[tuple[Fault, FaultSet]]:
        evidence, fit = self.evidence, self.fit

        def fits(faults: FaultSet, index: Indices) -> bool:
            got, predicted = evidence.got[index], self.models.predict(faults, evidence.samples[index])
            # For a wrong branch, an answer within rounding is as good as an exact one.
            noise = 0.0 if fault.is_rounding else self.noise[index]
            theirs, ours = (evidence.distance(got, one) > noise for one in (predicted, fit.predicted[index]))
            return bool(theirs.sum() <= ours.sum())

        first, every = np.flatnonzero(self.fit.support[fault])[:_FIRST_TRIED], np.arange(len(self.noise))
        substitutes = self.models.substitutes(self.fit.faults, fault)
        return [pair for pair in substitutes if fits(pair[1], first) and fits(pair[1], every)]

    def _probes(self, fault: Fault, faults: FaultSet) -> Floats:
        """Samples on both sides of where `faults` put the thresholds, wherever the answer depends on the side.

        The audit's samples lie at the model's thresholds, where `<` looks like any threshold that is too low.
        """
        evidence, (samples, nodes) = self.evidence, self._turns(fault, faults)
        place = np.arange(len(nodes)), evidence.forest.feature_index[nodes]
        at, above = samples.copy(), samples.copy()
        at[place], above[place] = Domain(evidence.code.numbers).around(self.models.thresholds(faults)[nodes])
        usable = np.isfinite([samples[place], at[place], above[place]]).all(axis=0)
        at, above = at[usable], above[usable]
        apart = evidence.distance(self.models.predict(faults, at), self.models.predict(faults, above))
        telling = np.flatnonzero(apart > self.noise.max())[:_FIRST_TRIED]
        return np.concatenate([at[telling], above[telling]])

    def _looks_uncast(self, faults: FaultSet, fault: Fault) -> bool:
        """Whether the fault gives thresholds that a library may have stated, where those are not known."""
        evidence, thresholds = self.evidence, self.models.thresholds(faults)
        own = evidence.forest.threshold
        differs = (thresholds != self.models.thresholds(self.fit.faults - {fault})) & ~np.isnan(own)
        moved = thresholds[differs]
        return bool(
            evidence.code.numbers == FLOAT64
            and differs.any()
            and np.array_equal(evidence.stated, own, equal_nan=True)
            and (nearest(moved, FLOAT32) == moved).all()
            and (fold_float32_cast(moved) == own[differs]).all()
        )

    def cast_is_ignored(self, mismatches: Flags, established: FaultSet) -> bool:
        """Ask the code, for a model that no longer knows the thresholds which its library stated.

        Casting the inputs first must mend it. That mends thresholds that are a hair too low as well, but
        unlike those, many of the library's are float32 values, just above which the code still goes wrong.
        """
        evidence, index = self.evidence, np.flatnonzero(mismatches)[:_PROBED]
        samples = evidence.samples[index]
        cast = nearest(samples, FLOAT32)
        if evidence.code.numbers != FLOAT64 or not evidence.model_casts or np.isinf(cast).any():
            return False

        def wrong(probes: Floats) -> Flags:
            predicted = self.models.predict(established, probes)
            return evidence.distance(self.call(probes), predicted) > self.noise[index]

        return not wrong(cast).any() and bool(wrong(np.nextafter(cast, samples)).mean() > _FAILED_PROBES)
