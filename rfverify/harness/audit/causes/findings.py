"""Sort the mismatches into the three kinds, and give each its cause.

`fitting` finds known faults that reproduce the answers, and `rivals` rules out other explanations. What is left over
goes to `decisions`, to `other_trees`, and last to `locating`, which looks for one wrong node.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfverify.common.arrays import Flags
from rfverify.harness.audit.arithmetic import Fault, FaultSet
from rfverify.harness.audit.calling import Caller
from rfverify.harness.audit.causes.decisions import wrong_decision
from rfverify.harness.audit.causes.fault_models import FaultModels
from rfverify.harness.audit.causes.faults import NO_BASE, NO_CAST, READ_AS_MISSING, STATED
from rfverify.harness.audit.causes.fitting import EXCEPTIONS, Fit, fit
from rfverify.harness.audit.causes.locating import Suspect, first_divergence
from rfverify.harness.audit.causes.other_trees import other_trees, seen_in_source
from rfverify.harness.audit.causes.rivals import FEW_NODES, Rivals
from rfverify.harness.audit.causes.whole_model import proposals
from rfverify.harness.audit.evidence import Evidence
from rfverify.harness.audit.verdict import Verdict
from rfverify.harness.report import Divergence

KINDS = {"branch": "another branch or class", "rounding": "rounding", "missing": "only on NaN"}
_KIND_OF = {"nan_direction": "missing"}
_RETRIED = 200


@dataclass(frozen=True)
class Finding:
    kind: str
    cause: str | None
    """The name of a known fault that explains it."""
    text: str
    samples: Flags
    example: int
    divergence: Divergence | None = None
    candidates: Sequence[Fault] = ()
    """Known faults that fit, but that the evidence does not tell from other explanations."""
    advice: str = ""


def _either(faults: Sequence[Fault]) -> str:
    variants: dict[str, list[str]] = {}
    for fault in faults:
        variants.setdefault(fault.name, []).append(fault.text)
    return "; or ".join(
        first + ", or the like" * bool({*more} - {first}) for first, *more in variants.values()
    )


class Diagnosis:
    def __init__(self, evidence: Evidence, verdict: Verdict, call: Caller) -> None:
        self.evidence, self.call, wrong = evidence, call, evidence.wrong
        self.failing = verdict.failing
        self.models = FaultModels(evidence, call)
        self._fit()
        # Code is questioned about the whole model only if neither the listed faults nor a few nodes explain it.
        rest = self.failing & ~self.explained
        if rest.any() and not self._few_nodes_explain(rest):
            self.models.proposed = proposals(self.models, call)
            self._fit()

        rounding = verdict.rounding & ~(self.failing & self.fit.other_leaves)
        on_nan = [mask for fault, mask in self.fit.affected.items() if fault.name == "nan_direction"]
        has_nan = np.asarray(np.isnan(evidence.samples).any(axis=1))
        missing = wrong & ~rounding & self.explained & np.any(on_nan, axis=0) & has_nan
        # While a fault on finite inputs is unexplained, NaN in a sample may be beside the point.
        if has_nan[unexplained := wrong & ~self.explained].all():
            missing |= unexplained
        self.kinds = {"branch": wrong & ~rounding & ~missing, "rounding": rounding, "missing": missing}
        self.failing_kinds = [kind for kind, mask in self.kinds.items() if self.failing[mask].any()]

    def _fit(self) -> None:
        evidence, models, wrong = self.evidence, self.models, self.evidence.wrong
        self.fit = fit(models) if wrong.any() else Fit(frozenset(), evidence.expected, {}, {}, wrong)
        self.noise = evidence.noise(self.fit.predicted, evidence.tolerance or 0.0)
        self.rivals = Rivals(models, self.fit, self.noise, self.call)
        self.explained = evidence.distance(evidence.got, self.fit.predicted) <= self.noise

    def _few_nodes_explain(self, samples: Flags) -> bool:
        """A few leaves seem to explain too much if only the class shows, or if most samples differ."""
        nodes = self.rivals.node_faults(self.fit.faults, self.noise)
        is_telling = not self.evidence.shows_only_class and samples.mean() < 0.5
        return bool(is_telling) and nodes.could_explain(samples, FEW_NODES)

    def findings(self) -> list[Finding]:
        """The mismatches, grouped by kind and cause, the commonest of each kind first. Each is in some finding."""
        return sorted(self._findings(), key=lambda one: ([*KINDS].index(one.kind), -one.samples.sum()))

    def _findings(self) -> Iterator[Finding]:
        evidence = self.evidence
        class_changed = evidence.other_class(evidence.got, evidence.expected)
        fitting = {fault: self.rivals.candidates(fault) for fault in self.fit.affected}
        doubted = {fault for fault in fitting if not fitting[fault] or self._is_doubtful(fault)}
        for kind, samples in self.kinds.items():
            rest, in_doubt, candidates = samples.copy(), samples & False, list[Fault]()
            for fault, affected in sorted(self.fit.affected.items(), key=lambda item: item[0].is_rounding):
                mask = samples & self.explained & affected
                if fault.is_rounding and kind != "rounding":
                    mask &= class_changed & ~self.fit.other_leaves  # Rounding can break a tie.
                elif not fault.is_rounding and kind != _KIND_OF.get(fault.name, "branch"):
                    continue
                if mask.any() and fault in doubted:
                    candidates += fitting[fault]
                    in_doubt |= mask & (not fault.is_rounding)
                elif mask.any():
                    rest &= ~mask
                    yield self._known(kind, fault, fitting[fault], mask)
            if kind == "branch" and evidence.shows_scores:
                tie = rest & class_changed & (evidence.error(evidence.got, evidence.expected) <= self.noise)
                tie &= (evidence.got != evidence.expected)[:, 1:].any(axis=1)
                if tie.any() and (tie := tie & self._is_near_tie()).any():
                    rest &= ~tie
                    text = "the leaves are the same, but rounding gives another class at a near-tie"
                    yield Finding(kind, "rounding_at_tie", text, tie, self._example(tie))
            rest = rest if rest.any() else in_doubt  # A named cause must not hide a second fault.
            if rest.any():
                yield self._unknown(kind, rest, self.fit.faults - doubted, candidates)

    def _is_doubtful(self, fault: Fault) -> bool:
        # Beside a larger, unknown fault, one of many settings can fit some samples by chance. A class easily does.
        finite = ~np.isnan(self.evidence.samples).any(axis=1)
        left_over = (finite & ~self.explained).sum() / self.fit.support[fault].sum()
        if fault.is_rounding and left_over > 10:
            return True
        has_setting = fault in {NO_BASE, *READ_AS_MISSING}.union(*self.models.proposed)
        if has_setting and left_over > (EXCEPTIONS if self.evidence.shows_only_class else 1):
            return True
        return self.rivals.few_nodes_explain(fault)

    def _is_near_tie(self) -> Flags:
        """Whether a tie between the model's class and the code's would show as no more than rounding."""
        evidence = self.evidence
        sums = evidence.contributions.count(evidence.samples)[1]
        chosen = evidence.got[:, :1] == np.arange(sums.shape[1])
        to_tie = np.where(chosen, sums.max(axis=1, keepdims=True) - sums, 0.0)
        if evidence.forest.combining.decision == "cutoff":
            to_tie = sums[:, :1] - sums
        shift = np.abs(evidence.effect(sums, to_tie)).max(axis=1)
        return np.asarray(chosen.any(axis=1) & (shift <= 2 * self.noise))

    def _example(self, samples: Flags) -> int:
        """The sample to show. Best is one that fails, is the user's own, changes class, has no NaN and is far off."""
        evidence, index = self.evidence, np.flatnonzero(samples)
        got, expected = evidence.got[index], evidence.expected[index]
        keys = (
            evidence.error(got, expected),
            -np.isnan(evidence.samples[index]).sum(axis=1),
            evidence.other_class(got, expected),
            evidence.is_own[index],
            self.failing[index],
        )
        return int(index[np.lexsort(keys)[-1]])

    def _known(self, kind: str, fault: Fault, fitting: list[Fault], samples: Flags) -> Finding:
        example = self._example(samples)
        sample = self.evidence.samples[example]
        traversal, seen = self.models.walk(self.fit.faults & {fault, STATED}, sample)
        # Every split on a feature that is out of place goes wrong, so none of them is worth a look.
        shown = fault.name != "feature_order"
        divergence = first_divergence(self.evidence.forest, sample, traversal, seen) if shown else None
        found = Finding(kind, None, _either(fitting), samples, example, divergence)
        if len({other.name for other in fitting}) == 1:
            return replace(found, cause=fitting[0].name, advice=fitting[0].advice)
        text = f"no cause is established, since these fit alike: {found.text}"
        return replace(found, text=text, candidates=fitting)

    def _unknown(self, kind: str, samples: Flags, established: FaultSet, candidates: list[Fault]) -> Finding:
        evidence = self.evidence
        found = Finding(kind, None, "", samples, self._example(samples), candidates=candidates)
        if kind == "rounding":
            return replace(found, text=f"no branch is seen to differ, but the values do{_also(candidates)}")
        index = np.flatnonzero(samples)[::-1][:_RETRIED]
        if not np.array_equal(self.call(evidence.samples[index]), evidence.got[index], equal_nan=True):
            text = "the same input gets different answers, so the code keeps state or is not deterministic"
            return replace(found, cause="keeps_state", text=text)
        if fault := wrong_decision(evidence, samples):
            if evidence.shows_only_class:
                text = f"no cause is established, but the classes are as if {fault.text}"
                return replace(found, text=text, candidates=[fault])
            if (evidence.error(evidence.got, evidence.expected) <= self.noise)[samples].all():
                return replace(found, cause=fault.name, text=fault.text, advice=fault.advice)
        nodes = self.rivals.node_faults(established, self.noise)
        few = nodes.could_explain(samples, FEW_NODES)
        if not few and self.rivals.cast_is_ignored(samples, established):
            return replace(found, cause=NO_CAST.name, text=NO_CAST.text)
        if not few and kind == "branch" and (fault := other_trees(self.models, established, self.call)):
            return replace(found, cause=fault.name, text=fault.text, advice=fault.advice, candidates=())
        if kind == "branch" and not few and (hint := seen_in_source(self.models, established)):
            candidates = [*candidates, hint[1]]
            text = f"no cause is established, but {hint[0]}{_also(candidates)}"
            return replace(found, text=text, candidates=candidates)
        # Beside an unexplained fault on numbers, the samples with NaN are too few to point anywhere.
        is_aside = kind == "missing" and (self.kinds["branch"] & ~self.explained).any()
        return self._without_cause(found, None if is_aside else nodes.likeliest(samples), few=few)

    def _without_cause(self, found: Finding, suspect: Suspect | None, *, few: bool) -> Finding:
        """A node is pointed to only if it or `few` nodes explain it all, or it clearly explains a part."""
        candidates, most = found.candidates, found.samples.mean() > 0.5
        text = "most samples differ, and no cause is established" if most else "no cause is established"
        # Where only the class shows, a few leaves of boosted trees can be made to explain nearly anything.
        is_loose = self.evidence.shows_only_class and self.evidence.forest.combining.leaf == "number"
        explains_part = not is_loose and bool(suspect and (few or suspect.is_clear))
        if not suspect or not (suspect.explains_all or explains_part):
            text += "" if few else "; no one node explains it, nor do a few"
            return replace(found, text=text + _also(candidates))
        if most:
            text += f"{_also(candidates)}. Wrong nodes could do it too: {suspect.text}"
        else:
            text += f"; {suspect.text}{_also(candidates)}"
        return replace(found, text=text, example=suspect.sample, divergence=suspect.divergence)


def _also(candidates: Sequence[Fault]) -> str:
    return f". Possible: {_either(candidates)}" if candidates else ""


class WithoutCauses(Diagnosis):
    """The search for causes does not model a formula. Every wrong bit fails."""

    def __init__(self, evidence: Evidence, call: Caller) -> None:
        self.evidence, self.call, self.failing = evidence, call, evidence.wrong
        self.kinds = {kind: self.failing & (kind == "branch") for kind in KINDS}
        self.failing_kinds = ["branch"] * bool(self.failing.any())

    def _findings(self) -> Iterator[Finding]:
        if self.failing.any():
            text = "or other arithmetic; no cause is sought in a model with a formula"
            yield Finding("branch", None, text, self.failing, self._example(self.failing))
