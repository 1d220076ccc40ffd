"""Compare the reference with the library's own predictions, which checks how a model was imported."""

from importlib.util import find_spec
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.common.errors import InputError
from rfverify.harness.report import Failure, Report
from rfverify.harness.sections import Comparison
from rfverify.importers.enclosures import enclosed
from rfverify.importers.loading import Model
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.formula import worked_out
from rfverify.oracle.ports import to_bits
from rfverify.oracle.reference import evaluate
from rfverify.samples.loading import Samples

LAST_PLACES = 8
"""How far a link's result may be from the library's, whose `exp` is that of the machine's maths library."""
_SPOT_CHECKS, _SPOT_CELLS = 128, 1_000_000


class Agreement(NamedTuple):
    ours: Floats
    """In the library's columns."""
    wrong: Flags
    tied: Flags
    """The library names another class only because the probabilities of two near margins round together."""


class OwnCall(NamedTuple):
    """The user's own call on their samples."""

    accepted: Flags
    rows: Floats
    """Those that it accepts."""
    theirs: Floats
    """Its `[y, scores...]` for those."""
    agreement: Agreement


def own_call(model: Model, samples: Samples | None) -> OwnCall | None:
    """The samples go to the model as they were given. None if there are none, or it has no library to ask."""
    if not (model.own_answers and samples):
        return None
    accepted, theirs = model.own_answers.on_samples(samples, np.ones(len(samples.values), dtype=np.bool_))
    rows = samples.values[accepted]
    return OwnCall(accepted, rows, theirs, compare(model.given, rows, theirs))


def check_importer(report: Report, model: Model, witnesses: Floats, called: OwnCall | None) -> None:
    """The witnesses go to the model in a table that is built for them."""
    rows, theirs = _on_inputs(model, witnesses)
    checked = [(rows, theirs, compare(model.given, rows, theirs))]
    if called:
        checked.insert(0, (called.rows, called.theirs, called.agreement))
    section = report.sections["estimator"] = Comparison(samples=0, mismatches=0)
    ties = 0
    for rows, theirs, (ours, wrong, tied) in checked:
        if wrong.any() and not section["mismatches"]:
            first = wrong.argmax()
            cause = _disagreement(model.given, ours[first], theirs[first])
            report.failures.append(Failure(cause, sample=list(map(repr, rows[first].tolist()))))
        section["samples"] += len(rows)
        section["mismatches"] += int(wrong.sum())
        ties += int(tied.sum())
    if model.given.link:
        section |= {"last_places": LAST_PLACES, "ties": ties}
    elif (formula := model.given.formula) and any(one.operator == "exp" for one in formula.operations):
        report.notes.append(
            f"the estimator's numbers were compared within what {LAST_PLACES} last places of each exp can change"
        )
    if not section["samples"]:
        cause = "the estimator accepts none of the samples, so it was not compared; give --samples that it accepts"
        report.failures.append(Failure(cause))


def require_faithful_import(model: Model) -> None:
    """The quick part of `check_importer`, for every command: a few inputs on and beside the thresholds."""
    if not model.own_answers or (model.own_answers.takes_categories and not find_spec("pandas")):
        return
    rows, theirs = _on_inputs(model, _spot_checks(model.given))
    ours, wrong, _ = compare(model.given, rows, theirs)
    if wrong.any():
        first = wrong.argmax()
        raise InputError(
            f"the model cannot be imported exactly: on {wrong.sum():,} of {len(rows):,} inputs it answers otherwise. "
            f"For {shorten(str(rows[first].tolist()), 200)}, {_disagreement(model.given, ours[first], theirs[first])}"
        )


def _disagreement(forest: Forest, ours: Floats, theirs: Floats) -> str:
    if forest.formula and forest.class_count:  # The library does not show the sums.
        ours, theirs = (np.append(row[0], row[-forest.class_count :]) for row in (ours, theirs))
    return f"the estimator gives {theirs.tolist()} and the imported forest {ours.tolist()}"


def _on_inputs(model: Model, rows: Floats) -> tuple[Floats, Floats]:
    """The inputs that the library accepts, and its answers. One between two categories has none, so it is moved."""
    assert model.own_answers
    rows = np.concatenate([rows, model.own_answers.preprocessing.at_categories(rows)])
    accepted, theirs = model.own_answers(rows)
    return rows[accepted], theirs


def _spot_checks(forest: Forest) -> Floats:
    """Each feature is on or just past an end of one of its splits. A quarter of the inputs have gaps."""
    sets = [(node, end) for node, pairs in forest.set_splits.items() for pair in pairs for end in pair]
    features = forest.feature_index[np.append(forest.splits, [node for node, _ in sets]).astype(np.intp)]
    ends = np.concatenate([forest.threshold[forest.splits], [end for _, end in sets]])
    usable = np.flatnonzero(np.abs(ends) < 1e30)
    usable = usable[features[usable].argsort(kind="stable")]
    tested, starts, counts = np.unique(features[usable], return_index=True, return_counts=True)
    random, count = np.random.default_rng(0), min(_SPOT_CHECKS, _SPOT_CELLS // forest.feature_count)
    values = ends[usable[starts + random.integers(counts, size=(count, len(tested)))]]
    rows = np.zeros((count, forest.feature_count))
    rows[:, tested] = np.where(random.random(values.shape) < 0.5, values, np.nextafter(values, np.inf))
    rows[::4][random.random(rows[::4].shape) < 0.2] = np.nan
    return rows


def compare(forest: Forest, samples: Floats, theirs: Floats) -> Agreement:
    """Sums and classes must have the same bits. Only what has passed through a link has a tolerance."""
    combining, ours = forest.combining, evaluate(forest, samples).table()
    tied, sums = np.zeros(len(ours), dtype=np.bool_), combining.sum_count
    if not len(ours):
        return Agreement(ours, tied, tied)
    if forest.formula:
        return Agreement(ours, _wrong_by_formula(forest, samples, ours, theirs), tied)
    if combining.link and not combining.gives_class:
        ours = np.hstack([ours, evaluate(forest.replace(link=None, link_divisor=None), samples).table()])
    if ours.shape != theirs.shape:
        return Agreement(ours, ~tied, tied)
    same = to_bits(ours, FLOAT64) == to_bits(theirs, FLOAT64)
    if combining.link:
        linked = slice(1 + sums, None) if combining.gives_class else slice(sums)
        same[:, linked] = np.isclose(
            ours[:, linked], theirs[:, linked], rtol=0, atol=link_tolerance(forest, theirs[:, linked])
        )
        if combining.decision == "argmax":
            tied = _are_tied(ours[:, 0], theirs, forest) & same[:, 1:].all(axis=1)
    return Agreement(ours, ~same.all(axis=1) & ~tied, tied)


def formula_bounds(forest: Forest, samples: Floats) -> Floats:
    """The lowest and the highest outputs with any `exp` that is right to its last places.

    Near a lookup's cut or on a steep curve those lie far apart, so they are also held to half the digits of ours.
    """
    assert forest.formula
    sums = evaluate(forest.without_formula(), samples).table()
    is_narrow = any(operation.float32 for operation in forest.formula.operations)
    eps = float(np.finfo(np.float32 if is_narrow else np.float64).eps)
    low, high = enclosed(forest.formula, np.stack([sums, sums]), LAST_PLACES * eps)[0]
    ours = worked_out(forest.formula, sums)[0]
    most = np.sqrt(eps) * np.maximum(np.abs(ours), 1)
    with np.errstate(over="ignore"):
        return np.stack([np.maximum(low, ours - most), np.minimum(high, ours + most)])


def _wrong_by_formula(forest: Forest, samples: Floats, ours: Floats, theirs: Floats) -> Flags:
    """The library does not show the sums. No tie excuses another class, since ordinary inputs can share one."""
    if ours.shape != theirs.shape:
        return np.ones(len(ours), dtype=np.bool_)
    low, high = formula_bounds(forest, samples)
    results = np.stack([ours, theirs])[:, :, -low.shape[1] :]
    wrong = ~((low <= results) & (results <= high)).all(axis=(0, 2))
    return np.asarray(wrong | (ours[:, 0] != theirs[:, 0]) if forest.class_count else wrong)


def _are_tied(our_class: Floats, theirs: Floats, forest: Forest) -> Flags:
    """Margins that are far apart are no tie, even where a sigmoid takes both to 1."""
    classes = np.column_stack([our_class, theirs[:, 0]]).astype(np.intp)
    margins, probabilities = (
        np.take_along_axis(part, classes, axis=1).T for part in np.hsplit(theirs[:, 1:], 2)
    )
    gap = (margins[0] - margins[1]) / forest.combining.link_divisor
    half_the_digits = np.sqrt(np.finfo(f"float{forest.combining.sum_type.bits}").eps)
    return np.asarray((probabilities[0] == probabilities[1]) & (gap > 0) & (gap < half_the_digits))


def link_tolerance(forest: Forest, values: Floats) -> Floats:
    """How far another `exp` may take these results. A probability's last place is that of 1, as one is 1 - p."""
    real = np.finfo(f"float{forest.combining.sum_type.bits}")
    margin = LAST_PLACES * float(real.eps)
    if forest.combining.gives_class or forest.link == "sigmoid":
        return np.full(values.shape, margin)
    # Just above the smallest normal number, our exp already gives 0.
    return np.asarray(margin * np.abs(np.nan_to_num(values, posinf=0)) + 2 * float(real.smallest_normal))
