"""A table as people have them, and a comparison with a pipeline that shares nothing with the importer."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from rfverify.importers.loading import load_model
from rfverify.oracle.reference import Traversal, evaluate

RANDOM, ROWS = np.random.default_rng(0), 240


def holed(values):
    return pd.Series(values).mask(RANDOM.random(ROWS) < 0.12)


FRAME = pd.DataFrame(
    {
        "age": holed(RANDOM.normal(40, 12, ROWS).round(1)),
        "port": holed(RANDOM.choice(["S", "C", "Q", "?", "Süd"], ROWS, p=[0.4, 0.3, 0.2, 0.05, 0.05])),
        "fare": RANDOM.exponential(30, ROWS) * (RANDOM.random(ROWS) < 0.8),
        "deck": RANDOM.integers(0, 5, ROWS) * 2 - 2,
        "sex": RANDOM.choice(["female", "male"], ROWS),
        "alone": RANDOM.random(ROWS) < 0.4,
    }
)
NUMBERS, TEXT = ["age", "fare"], ["port", "sex"]
NUMERIC = FRAME[["age", "fare", "deck"]]
FULL = NUMERIC.fillna(70)
TARGET = (
    FRAME.age.fillna(70) / 12
    + FRAME.port.map({"S": 0, "C": 2, "Q": -1, "?": 4, "Süd": -3}).fillna(3)
    + np.where(FRAME.fare == 0, 3, FRAME.fare / 30)
    + FRAME.deck % 4
    + (FRAME.sex == "male") * 2
    + FRAME.alone
).to_numpy(dtype=float)
SURVIVED = np.where(np.quantile(TARGET, 0.6) < TARGET + RANDOM.normal(size=ROWS), "yes", "no")


def columns(*branches, remainder="passthrough", **options):
    return make_column_transformer(*branches, remainder=remainder, **options)


def one_hot(**options):
    return OneHotEncoder(**{"handle_unknown": "ignore"} | options)


def tutorial(**options):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot())
    return columns((numbers, NUMBERS), (text, TEXT), (one_hot(), ["deck"]), **options)


def unknown_as(value, **options):
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=value, **options)


def classifier(**options):
    return RandomForestClassifier(5, max_depth=5, random_state=0, **options)


def regressor():
    return RandomForestRegressor(4, max_depth=7, max_features=0.6, random_state=0)


def as_rows(frame, forest):
    columns = []
    for name, labels in zip(frame, forest.feature_categories or [None] * frame.shape[1], strict=True):
        cells = frame[name].astype(object)
        if labels:
            cells = cells.map({label: index for index, label in enumerate(labels)})
        columns.append(pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float))
    return np.column_stack(columns)


def as_frame(rows, forest, like, dtype):
    frame = pd.DataFrame(rows.astype(dtype), columns=like.columns)
    for name, labels in zip(like, forest.feature_categories or (), strict=False):
        if labels:
            cells = frame[name].map(dict(enumerate(labels)) | {-1: "new", len(labels): "newer"})
            frame[name] = cells.astype("category" if like[name].dtype == "category" else object)
    return frame.astype({name: object for name in like if like[name].dtype == bool and dtype is np.float64})


def probes(forest, data, dtype):
    """The data, and for each split a row that reaches it: missing, and on and beside each end."""
    rows = data.astype(dtype).astype(float)
    reaching, made = np.zeros(forest.row_count, dtype=np.intp), [rows]
    for which, splits, _ in Traversal(forest).visits(rows):
        reaching[splits] = which
    for split in forest.splits.tolist():
        feature = forest.feature_index[split]
        ends = np.ravel(forest.set_splits.get(split, forest.threshold[split])).astype(dtype)
        values = [*ends, *np.nextafter(ends, dtype(np.inf)), *np.nextafter(ends, dtype(-np.inf)), 0, -7.5]
        if labels := forest.feature_categories and forest.feature_categories[feature]:
            values = range(-1, len(labels) + 1)
        values = [value for value in values if abs(value) < 1e30] + [np.nan]
        made.append(np.repeat(rows[[reaching[split]]], len(values), axis=0))
        made[-1][:, feature] = values
    return np.vstack(made)


def assert_same_answers(model, frame, input_type="float64", *, as_array=False, **reading):
    """The library's bits on the data and the probes, and an error from it on the rows that are left out."""
    loaded, dtype = load_model(model, input_type=input_type, **reading), np.dtype(input_type).type
    forest = loaded.forest
    rows = probes(forest, as_rows(frame, forest), dtype)
    accepted, theirs = loaded.own_answers(rows)
    assert accepted[: len(frame)].all()

    def fed(some):
        table = as_frame(some, forest, frame, dtype)
        return table.to_numpy() if as_array else table

    ours = evaluate(forest, rows[accepted])
    with warnings.catch_warnings(action="ignore"):
        y = model.predict(fed(rows[accepted]))
        for row in rows[~accepted][:: 1 + (~accepted).sum() // 4]:
            np.testing.assert_raises(ValueError, model.predict, fed(row[None]))
        if forest.aggregation == "soft_vote":
            order = [list(model.classes_).index(label) for label in forest.class_labels]
            assert ours.scores.tobytes() == model.predict_proba(fed(rows[accepted]))[:, order].tobytes()
    labels = np.array(forest.class_labels)[ours.y.astype(int)] if forest.class_labels else ours.y
    assert labels.tolist() == y.tolist()
    shown = 1 + ours.scores.shape[1]
    assert theirs[:, :shown].tobytes() == ours.table()[:, :shown].tobytes()
    return loaded
