"""Which samples fail. The answers are compared with the model's own leaves, and no fault is guessed at.

Without a tolerance every wrong bit fails. With one, only rounding is accepted, and that is measured: the leaves are
added up in the usual way that is nearest to the code's, and what is left on samples far from every threshold is the
code's noise. Another class is never rounding, and neither is an error above the noise, whatever the tolerance.

Say the code adds in float32, errs by up to 1e-7, and has one leaf that is 1e-4 too high. Sums in float32 give its other
answers exactly, so next to no noise is left, and the samples that reach that leaf fail even with a tolerance of 1.
"""

from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.harness.audit.arithmetic import Arithmetic, FaultSet, any_of, improved, roundings
from rfverify.harness.audit.evidence import Evidence
from rfverify.harness.audit.inputs import INTERIOR
from rfverify.model.numbers import FLOAT64

_COMPARED = 200


class Verdict(NamedTuple):
    failing: Flags
    rounding: Flags
    """The mismatches that a large enough tolerance accepts."""


def verdict(evidence: Evidence) -> Verdict:
    """Any bit unlike the reference's fails, unless it is rounding, keeps the class and is within the tolerance."""
    got, expected, wrong = evidence.got, evidence.expected, evidence.wrong
    rounding = wrong & ~evidence.other_class(got, expected)
    if rounding.any():
        rounding &= _is_rounding(evidence)
    if evidence.tolerance is None:
        return Verdict(wrong, rounding)
    return Verdict(wrong & ~(rounding & (evidence.error(got, expected) <= evidence.tolerance)), rounding)


def _is_rounding(evidence: Evidence) -> Flags:
    """Whether each answer is what the model's own leaves add up to, give or take the code's measured noise."""
    starts, sums = np.array(evidence.forest.combining.starts), evidence.expected
    if evidence.numbers == FLOAT64:  # Any other reference has its format's arithmetic already.
        points, arithmetic = _nearest_arithmetic(evidence, starts)
        # A lost base score can be smaller than a float32's last place, and still change its bits.
        if starts.any() and _nearest_arithmetic(evidence, 0 * starts)[0] > points:
            return np.zeros_like(evidence.wrong)
        if arithmetic.ways:
            leaves = evidence.contributions.traversal.leaves_by_tree(evidence.samples)
            sums = arithmetic.answers(leaves, np.tile(starts, (len(sums), 1)))
    noise = evidence.noise(sums, evidence.tolerance or 0.0)
    if _leans_from_base_score(evidence, sums) or _is_rescaled(evidence, sums) or _gives_whole_votes(evidence):
        sums, noise = evidence.expected, evidence.least_noise
    within = (apart := evidence.distance(evidence.got, sums)) <= noise
    if not apart[:INTERIOR].any():
        # The same leaves give the same bits, so where they give the exact sum once, they must every time.
        keys = np.random.default_rng(0).integers(2**63, size=evidence.forest.row_count)
        leaves_key = sum(map(keys.take, evidence.contributions.traversal.leaves_by_tree(evidence.samples)))
        within &= (apart == 0) | ~np.isin(leaves_key, np.extract(apart == 0, leaves_key))
    return np.asarray(within)


def _leans_from_base_score(evidence: Evidence, sums: Floats) -> bool:
    """Rounding errs both ways. A lost base score, however small, errs one way."""
    if not any(evidence.forest.combining.starts):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        errors = evidence.values(evidence.got - sums)[:INTERIOR]
    above, below = (sign * errors > evidence.least_noise[:INTERIOR, None] for sign in (1, -1))
    return bool(((above.any(axis=0) != below.any(axis=0)) & ((above | below).mean(axis=0) > 0.5)).any())


def _is_rescaled(evidence: Evidence, sums: Floats) -> bool:
    """Rounding scatters. Errors that lie on a straight line come from another divisor, or an added constant."""
    for got, right in zip(
        *(evidence.values(table[:INTERIOR]).T for table in (evidence.got, sums)), strict=True
    ):
        if len(np.unique(got)) >= 8 and (np.abs([got, right]) < 1e150).all():
            errors, terms = got - right, np.column_stack([right, np.ones_like(right)])
            scatter = np.abs(errors - terms @ np.linalg.lstsq(terms, errors)[0]).max()
            if np.abs(errors).max() > max(100 * scatter, 1e-4 * np.abs(right).max()):
                return True
    return False


def _gives_whole_votes(evidence: Evidence) -> bool:
    """Whether the answers are a hard vote's, where the model's are not, however near its leaves are to 0 and 1."""
    if not evidence.forest.combining.scores_are_probabilities:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        votes = np.array([evidence.got, evidence.expected])[:, :INTERIOR, 1:] * evidence.divisor
        in_code, in_model = np.abs(votes - np.round(votes)) <= 1e-6 * np.abs(votes)
    return bool(in_code.all() and not in_model.all())


def _nearest_arithmetic(evidence: Evidence, starts: Floats) -> tuple[int, Arithmetic]:
    """The usual way to add up and print the model's leaves that is nearest to the code's answers, and its score."""
    some = np.random.default_rng(0).permutation(np.flatnonzero(evidence.wrong))[:_COMPARED]
    index = np.union1d(np.arange(INTERIOR), some)
    leaves = list(evidence.contributions.traversal.leaves_by_tree(evidence.samples[index]))

    def points(ways: FaultSet) -> Indices:
        answers = Arithmetic(evidence, ways).answers(leaves, np.tile(starts, (len(index), 1)))
        return evidence.points(answers, index)

    # Twice, since the printing can hide how the sums were made.
    ways = improved(FaultSet(), 2 * [any_of(*lists) for lists in roundings(evidence)], points)
    return int(points(ways).sum()), Arithmetic(evidence, ways)
