"""Data for the tests of boosted models, and a comparison with the real library that skips rfverify's own."""

import warnings

import numpy as np
import pandas as pd

from rfverify.harness.fidelity.importer_check import compare
from rfverify.importers.loading import load_model
from rfverify.oracle.reference import evaluate
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain

RANDOM = np.random.default_rng(0)
COUNT = 300
CODES = RANDOM.integers(0, 6, COUNT)
X = np.column_stack(
    [RANDOM.normal(size=COUNT), CODES, RANDOM.integers(-2, 3, COUNT), RANDOM.normal(size=COUNT) * 250]
)
TARGET = X[:, 0] + np.array([2, -1, 0, 3, -2, 1])[CODES] + (X[:, 2] == 0) * 2 + X[:, 3] / 250
HOLED = np.where(RANDOM.random(X.shape) < [0.15, 0.1, 0.1, 0], np.nan, X)
TARGETS = {
    "regression": TARGET,
    "two": (np.median(TARGET) < TARGET).astype(int),
    "three": np.digitize(TARGET, np.quantile(TARGET, [0.3, 0.6])),
}
POSITIVE = np.exp(TARGET / 4)
FRAME = pd.DataFrame(
    {
        "mean size": HOLED[:, 0],
        "town": pd.Categorical.from_codes(np.nan_to_num(HOLED[:, 1], nan=-1).astype(int), list("fbadce")),
        "floor": pd.Categorical((X[:, 2] * 10).astype(int)),
        "rent": HOLED[:, 3],
    }
)
ODD_VALUES = [
    np.nan,
    0,
    -0.0,
    1e-35,
    -1e-35,
    2e-35,
    -1e-46,
    -0.5,
    -1,
    0.99999999999,
    1.7,
    40,
    2**24,
    3e9,
    -3e38,
]


def probes(forest, rows=HOLED):
    """The rows, the witnesses, and rows with each odd value in each column."""
    odd = np.repeat(rows[None, :8], len(ODD_VALUES) * rows.shape[1], axis=0)
    for block, (value, column) in zip(odd, np.ndindex(len(ODD_VALUES), rows.shape[1]), strict=True):
        block[:, column] = ODD_VALUES[value]
    return np.vstack([rows, plan_samples(forest, Domain(), seed=0, random_count=8).samples, *odd])


def assert_agrees(source, margins=None, rows=HOLED, **options):
    """The model passes `verify`'s check, and its sums have the bits of `margins`, a call to the library."""
    model = load_model(source, **options)
    samples = probes(model.forest, rows)
    accepted, theirs = model.own_answers(samples)
    assert accepted.sum() > len(rows)
    ours, wrong, _ = compare(model.forest, samples[accepted], theirs)
    assert not wrong.any(), (samples[accepted][wrong][0], ours[wrong][0], theirs[wrong][0])
    if margins:
        assert_same_sums(model.forest, samples[accepted], margins, samples[accepted])
    return model


def assert_same_sums(forest, samples, margins, as_given):
    answers = evaluate(forest.replace(link=None, link_divisor=None), samples)
    with warnings.catch_warnings(action="ignore"):
        expected = np.asarray(margins(as_given), dtype=np.float64)
    assert (answers.scores if forest.class_count else answers.y).tobytes() == expected.tobytes()


def inputs_of(frame, forest):
    """A data frame as the emitted code takes it: text as its index, with -1 for text that the model has not seen."""

    def number(value, labels):
        return (
            np.nan
            if pd.isna(value)
            else value
            if not labels
            else labels.index(value)
            if value in labels
            else -1
        )

    labels = forest.feature_categories or [None] * forest.feature_count
    return np.array([list(map(number, row, labels)) for row in frame.itertuples(index=False)], dtype=float)


def with_unseen(frame):
    changed = frame.astype({"town": object, "floor": int})
    changed.loc[::7, "town"], changed.loc[::5, "floor"] = "new", 15
    return changed.astype({"town": "category", "floor": "category"})
