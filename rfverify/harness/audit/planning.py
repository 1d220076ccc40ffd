"""Choose the samples of an audit: the witnesses of each reference, the user's own, and those of `inputs`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.common.options import CodeOptions
from rfverify.harness.audit import constants, inputs
from rfverify.harness.audit.arithmetic import rounded
from rfverify.harness.audit.edited import (
    GENERATOR,
    spec_of,
)
from rfverify.harness.audit.evidence import AuditJob, is_xgboost
from rfverify.harness.audit.references import floored, references
from rfverify.harness.audit.subjects import Subject
from rfverify.harness.engine.planning import for_emitted_code
from rfverify.model.codes import on_codes
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.oracle.readings import as_compared
from rfverify.oracle.witnesses.plan import SamplePlan
from rfverify.oracle.witnesses.regions import Domain
from rfverify.oracle.witnesses.steering import champions
from rfverify.runners.foreign.base import Code
from rfverify.runners.foreign.binary import BINARY

_NAN_REPEATS = 13


@dataclass(frozen=True)
class Planned:
    job: AuditJob
    own: Floats
    plans: Sequence[SamplePlan]
    """For the first reference: without NaN, and then with it."""
    fixed_plans: dict[bool, SamplePlan]
    """For the fixed-point reference, by whether its thresholds are rounded down."""


def plan_audit(subject: Subject, own: Floats, seed: int, *, missing: bool) -> Planned:
    code, forest, random = subject.code, subject.model.forest, np.random.default_rng(seed)
    domain = _domain(code, forest, missing)
    reference, *narrow = references(code, forest)
    # Witnesses without NaN are planned separately, so that a fault on NaN is not mixed up with any other.
    domains = dict.fromkeys([replace(domain, nan=False), replace(domain, nan=domain.has_nan)])
    plans = [inputs.plan(forest, each, reference, seed) for each in domains]
    if code.generator == GENERATOR:
        options = spec_of(code).options
        plans[-1] = for_emitted_code(plans[-1], options.layout, seed, options.shape)
    elif code.generator == BINARY:  # It does not say its shape, so it may look sets up.
        plans[-1] = for_emitted_code(plans[-1], CodeOptions.layout, seed, "compact")
    lines = constants.comparisons(subject.lines, code, forest)
    pool = plans[0].samples[: plans[0].packed]
    if forest.combining.gives_class and not forest.formula:
        pool = np.concatenate([pool, champions(plans[0], own, seed)])
    more = [plan.samples for plan in plans] + [pool[plans[0].packed :]]
    # Leaves that differ in one reference can be equal in the other, so each needs its own witnesses.
    fixed_plans = {}
    if narrow and not code.numbers.is_float:
        fixed_plans[False] = inputs.plan_in(forest, domain, narrow[0], seed)
        if as_compared(forest, narrow[0]) is not forest:
            fixed_plans[True] = inputs.plan_in(floored(forest), domain, narrow[0], seed)
        more += [plan.samples for plan in fixed_plans.values()]
    elif code.numbers == FLOAT32 != reference and inputs.merges_leaves(forest, FLOAT32):
        more.append(inputs.plan_in(forest, domain, reference, seed).samples)
    if code.numbers == FLOAT64:
        more.append(inputs.patterned(pool, random))
    more.append(_with_zeros(pool, seed))
    if code.generator == GENERATOR:  # Each repeat gets a NaN with other bits.
        more.append(np.full((_NAN_REPEATS, forest.feature_count), np.nan))
    # In our own code `lines` are just the edited ones. In another tool's, look for constants that the model lacks.
    suspect = lines if code.generator == GENERATOR else constants.unknown_to(lines, forest, code.numbers)
    more.append(inputs.on_constants(suspect, pool, domain, random))
    everything = [inputs.interior(forest, domain, random), own, inputs.within(np.concatenate(more), domain)]
    job = AuditJob(forest, code, np.concatenate(everything), len(own), _stated(subject, lines), None, None)
    return Planned(job, own, plans, fixed_plans)


def _with_zeros(pool: Floats, seed: int) -> Floats:
    """Code that is fed a sparse sample may take 0 for a missing value, and no threshold points to that."""
    random = np.random.default_rng([seed, 1])
    samples = pool[random.integers(len(pool), size=inputs.INTERIOR)]
    return np.where(random.random(samples.shape) < random.random((len(samples), 1)), 0.0, samples)


def _domain(code: Code, forest: Forest, missing: bool) -> Domain:
    """scikit-learn refuses what overflows float32, so another tool's code is not blamed for it."""
    if code.generator in (GENERATOR, BINARY):
        return Domain(code.numbers, missing)
    largest, sizes = float(np.finfo(np.float32).max), np.abs(forest.threshold[forest.splits])
    if code.numbers == FLOAT64 and (np.isfinite(sizes) & (sizes >= largest)).any():
        largest = float(np.finfo(np.float64).max)
    if not code.numbers.is_float and ((sizes >= 2.0**53) & (sizes < code.numbers.highest)).any():
        raise InputError(
            "a threshold lies beyond 2**53, where samples cannot hold the integers on both sides"
        )
    return Domain(code.numbers, missing, largest)


def _stated(subject: Subject, lines: list[list[constants.SourceConstant]]) -> Floats:
    """The thresholds as the library writes them out, which is what exporters start from."""
    model, forest = subject.model, subject.model.forest
    if forest.feature_encodings:
        return on_codes(forest).threshold
    if is_xgboost(forest):
        return rounded(Domain(FLOAT32).around(forest.threshold)[1], "shortest")
    estimator = None if model.scalers else model.estimator
    members = getattr(estimator, "estimators_", [estimator])
    members = members.ravel() if isinstance(members, np.ndarray) else members
    if not all(hasattr(member, "tree_") for member in members):
        return constants.before_folding(lines, forest)
    return np.where(
        np.isnan(forest.threshold), np.nan, np.concatenate([one.tree_.threshold for one in members])
    )
